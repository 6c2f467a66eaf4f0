import json
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from hwprofiles.kube.client import Client
from hwprofiles.kube.errors import NotInstalledError
from hwprofiles.kube.kubeconfig import Connection
from hwprofiles.model.api import CRD, ApiKind
from hwprofiles.model.errors import HwpError
from hwprofiles.sandbox.folder import LOOPBACK
from tests.support.cluster import unique
from tests.support.waiting import eventually

WIDGET = ApiKind("example.com", ("v2", "v1"), "Widget", "widgets")


class _StaleDiscovery(BaseHTTPRequestHandler):
    """Discovery names a kind that answers 404. A real API server cannot be held in that state."""

    def do_GET(self):
        is_list = "/widgets" in self.path
        self.server.lists += is_list
        # A client that never gives up gets an answer in the end, so that the test fails and does not hang.
        self.send_response(404 if is_list and self.server.lists < 20 else 200)
        self.end_headers()
        self.wfile.write(json.dumps({} if is_list else {"resources": [{"name": "widgets"}]}).encode())


def test_a_lasting_404_for_a_kind_that_discovery_names_is_tried_once_more_and_then_reported():
    with HTTPServer((LOOPBACK, 0), _StaleDiscovery) as server:
        server.lists = 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        client = Client(Connection(server=f"http://{LOOPBACK}:{server.server_port}"))
        try:
            with closing(client), pytest.raises(NotInstalledError, match=r"widgets\.example\.com"):
                list(client.pages(WIDGET))
        finally:
            server.shutdown()

    assert server.lists == 2


def test_closing_a_client_ends_its_watches_before_their_sockets_go(cluster):
    client, ended = Client.connect(cluster.kubeconfig), threading.Event()
    is_open = threading.Event()

    def watch():
        with (
            suppress(HwpError),
            client._transport.open("GET", "/api/v1/namespaces", params={"watch": "1"}, headers=()) as response,
        ):
            is_open.set()
            response.read()
        ended.set()

    threading.Thread(target=watch, daemon=True).start()
    assert is_open.wait(30)

    client.close()

    assert ended.wait(5)


def test_an_object_is_found_after_the_version_that_we_knew_is_dropped(cluster):
    group = f"{unique('tests')}.example.com"
    api, schema = ApiKind(group, ("v1", "v2"), "Thing", "things", False), {"openAPIV3Schema": {"type": "object"}}
    versions = [{"name": name, "served": True, "storage": name == "v2", "schema": schema} for name in api.versions]
    spec = {"group": group, "scope": "Cluster", "names": {"kind": "Thing", "plural": "things"}, "versions": versions}
    cluster.create(CRD.manifest("", metadata={"name": api.resource}, spec=spec))
    eventually(lambda: cluster.client.discover(group, "Thing", "v1"))
    cluster.client.create(api, api.manifest("one"))
    assert cluster.client.get(api, "one")["apiVersion"] == f"{group}/v1"

    cluster.client.patch(CRD, api.resource, "", [{"op": "replace", "path": "/spec/versions/0/served", "value": False}])
    eventually(lambda: not cluster.client.discover(group, "Thing", "v1"))

    assert eventually(lambda: cluster.client.find(api, "one"))["apiVersion"] == f"{group}/v2"
    assert cluster.client.find(api, "another") is None
