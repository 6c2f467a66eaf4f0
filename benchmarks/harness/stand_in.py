"""A stand-in for the API server of a cluster that no sandbox can hold. It lists in pages, and it watches.

It ignores selectors, allows everyone everything, and keeps no write but the first of a Lease.
"""

import queue
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from benchmarks.harness.cluster import Items
from benchmarks.harness.run import wait_until
from hwprofiles.model.api import CRD, ApiKind
from hwprofiles.model.objects import Json, text_at
from hwprofiles.sandbox.folder import LOOPBACK

_PATH = re.compile(
    r"/(?:api|apis/(?P<group>[^/]+))/[^/]+"
    r"(?:/namespaces/(?P<namespace>[^/]+)(?=/))?(?:/(?P<plural>[^/]+))?(?:/(?P<name>[^/]+))?(?:/status)?"
)
_BUILT_IN_GROUPS = ("", "apps", "batch", "admissionregistration.k8s.io", "node.k8s.io", CRD.group)
_NOTHING = Items(0, bytes)
_EXPIRED = b'{"type":"ERROR","object":{"code":410,"reason":"Expired"}}\n'
_END = b""


class StandIn(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, contents: Mapping[ApiKind, Items], kubeconfig: Path) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.contents = contents
        self.kubeconfig = kubeconfig
        self.requests: list[str] = []
        """The paths of reads and writes. A cache's look for a kind that is not installed, once a minute, is neither."""
        self.lease: Json | None = None
        self.watches_begun: dict[str, int] = defaultdict(int)
        self.events: dict[str, queue.SimpleQueue[bytes]] = defaultdict(queue.SimpleQueue)

    def announce(self, api: ApiKind, event_type: str, items: Iterable[bytes]) -> None:
        for item in items:
            self.events[api.plural].put(b'{"type":"%s","object":%s}\n' % (event_type.encode(), item))

    def wait_until_taken(self, api: ApiKind) -> None:
        """Ends the watch. The watcher begins another when it has dealt with all that came before."""
        self._await_new_watch(api, _END)

    def force_new_list(self, api: ApiKind) -> None:
        self._await_new_watch(api, _EXPIRED)

    def _await_new_watch(self, api: ApiKind, last_event: bytes) -> None:
        wait_until(lambda: self.watches_begun[api.plural], f"a watch of {api.plural}")
        begun = self.watches_begun[api.plural]
        self.events[api.plural].put(last_event)
        wait_until(lambda: self.watches_begun[api.plural] > begun, f"a new watch of {api.plural}")


@contextmanager
def stand_in(contents: Mapping[ApiKind, Items], folder: Path) -> Iterator[StandIn]:
    folder.mkdir(exist_ok=True)
    with StandIn(contents, folder / "kubeconfig") as server:
        kubeconfig = {
            "current-context": "stand-in",
            "contexts": [{"name": "stand-in", "context": {"cluster": "stand-in", "user": "anyone"}}],
            "clusters": [{"name": "stand-in", "cluster": {"server": f"http://{LOOPBACK}:{server.server_port}"}}],
            "users": [{"name": "anyone", "user": {}}],
        }
        server.kubeconfig.write_bytes(msgspec.json.encode(kubeconfig))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
            for events in list(server.events.values()):
                events.put(_END)


class _Handler(BaseHTTPRequestHandler):
    server: StandIn
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # Its clients are killed when they have been measured.
            super().handle()

    def do_GET(self) -> None:
        address = urlsplit(self.path)
        query, match = dict(parse_qsl(address.query)), _PATH.fullmatch(address.path)
        parts = match.groupdict("") if match else {}
        if "watch" in query:
            self._watch(parts["plural"])
            return
        body = self._read(query, **parts) if parts else None
        if address.path == "/apis":
            versions = {api.group: [{"version": api.versions[0]}] for api in self.server.contents}
            groups = [{"name": name, "versions": versions.get(name, [])} for name in {*versions, *_BUILT_IN_GROUPS}]
            body = msgspec.json.encode({"groups": groups})
        if parts.get("name") or (parts.get("plural") and body):
            self.server.requests.append(address.path)
        self._answer(body)

    def do_POST(self) -> None:
        self.server.requests.append(urlsplit(self.path).path)
        body = msgspec.json.decode(self.rfile.read(int(self.headers["Content-Length"])))
        if "/leases" in self.path:
            self.server.lease = self.server.lease or body
        elif "/selfsubject" in self.path:
            body["status"] = {"allowed": True, "userInfo": {"username": "anyone"}}
        self._answer(msgspec.json.encode(body))

    do_PUT = do_PATCH = do_POST  # noqa: N815 - the names are http.server's

    def log_message(self, *_: Any, **__: Any) -> None:
        """Request logs would hide the results."""

    def _read(self, query: dict[str, str], group: str, namespace: str, plural: str, name: str) -> bytes | None:
        kinds = {api.plural: api for api in self.server.contents if api.group == group}
        if plural == "leases":
            return msgspec.json.encode(self.server.lease) if self.server.lease else None
        if not plural:
            found = [{"name": api.plural, "kind": api.kind, "namespaced": api.namespaced} for api in kinds.values()]
            return msgspec.json.encode({"resources": found})
        if plural not in kinds and group not in _BUILT_IN_GROUPS:
            return None
        items = self.server.contents[kinds[plural]] if plural in kinds else _NOTHING
        if name:
            return next(_having(_in_namespace(items, namespace), "name", name), None)
        return _page(_in_namespace(items, namespace), int(query.get("continue", 0)), int(query["limit"]))

    def _watch(self, plural: str) -> None:
        events = self.server.events[plural]
        self.server.watches_begun[plural] += 1
        self.send_response(HTTPStatus.OK)
        self.send_header("Connection", "close")
        self.end_headers()
        while (event := events.get()) is not _END:
            self.wfile.write(event)
            if event is _EXPIRED:
                return

    def _answer(self, body: bytes | None) -> None:
        self.send_response(HTTPStatus.NOT_FOUND if body is None else HTTPStatus.OK)
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        self.wfile.write(body or b"")


def _page(items: Items, start: int, limit: int) -> bytes:
    end = start + limit
    metadata = msgspec.json.encode({"resourceVersion": "1", "continue": str(end) if end < items.size else ""})
    return b'{"metadata":%s,"items":[%s]}' % (metadata, b",".join(items.between(start, end)))


def _in_namespace(items: Items, namespace: str) -> Items:
    if not namespace:
        return items
    found = list(_having(items, "namespace", namespace))
    return Items(len(found), found.__getitem__)


def _having(items: Items, field: str, value: str) -> Iterator[bytes]:
    every = items.between(0, items.size)
    return (item for item in every if text_at(msgspec.json.decode(item), "metadata", field) == value)
