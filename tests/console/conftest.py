"""The console's tests have a sandbox with samples to themselves, which no other test's CRDs or nodes can change.

console             `hwp console` on it, as a process: the address that it printed
own_console         the same in this process
owner, admin, scientist   Visitors there, as the kubeconfig's user and as the two sample accounts
served              `hwp serve console` as the chart installs it, with tokens and under its own account
member              a Visitor there whose only right is `edit` in `project`
browser             a Browser at `console`, as the sample admin
install             installs a CRD until the test ends
"""

import os
import threading
from contextlib import closing
from pathlib import Path

import pytest

from hwprofiles.console.server import LocalConsole
from hwprofiles.kube.client import Client
from hwprofiles.model.api import CRD
from hwprofiles.sandbox import processes
from hwprofiles.sandbox.folder import Folder, SandboxState
from tests.console.browser import Browser
from tests.console.servers import local_console, signed_in_to, token_for
from tests.console.visitor import Visitor
from tests.support.cluster import Cluster
from tests.support.sandboxes import CONTROL_PLANE, discard_sandbox, start_sandbox
from tests.support.waiting import eventually
from tools.browser import start_browser


@pytest.fixture(scope="package")
def sandbox(tmp_path_factory):
    """With HWP_TEST_SANDBOX=DIR it is kept, in DIR-console."""
    kept = os.environ.get("HWP_TEST_SANDBOX")
    folder = Folder(Path(f"{kept}-console").resolve() if kept else tmp_path_factory.mktemp("console-sandbox"))
    if kept:
        processes.stop(folder, set(processes.known_names(folder)) - CONTROL_PLANE)
    port = SandboxState().port("console")
    values = ("console.enabled=true", "console.replicas=1", f"console.port={port}")
    try:
        start_sandbox(folder, empty=False, chart_values=values)
        yield folder, port
    finally:
        if not kept:
            discard_sandbox(folder)


@pytest.fixture
def cluster(sandbox):
    with closing(Cluster(sandbox[0])) as cluster:
        yield cluster


@pytest.fixture(scope="package")
def served(sandbox):
    return f"http://127.0.0.1:{sandbox[1]}"


@pytest.fixture(scope="package")
def console(sandbox):
    with local_console(sandbox[0].kubeconfig) as address:
        yield address


@pytest.fixture
def own_console(cluster):
    """In this process, so that a test can come between it and the API server."""
    console = LocalConsole(Client.connect(cluster.kubeconfig))
    serving = threading.Thread(target=console.serve)
    serving.start()
    yield console.url
    console.stop()
    serving.join()


@pytest.fixture
def owner(console):
    return signed_in_to(console)


@pytest.fixture
def admin(console):
    return signed_in_to(console, "Sample admin")


@pytest.fixture
def scientist(console):
    return signed_in_to(console, "Sample data scientist")


@pytest.fixture
def member(cluster, project, served):
    return Visitor(served, {"Authorization": f"Bearer {token_for(cluster, project, 'edit')}"})


@pytest.fixture(scope="package")
def driver():
    with start_browser() as driver:
        yield driver


@pytest.fixture
def browser(driver, console):
    browser = Browser(driver, console)
    browser.act_as("Sample admin")
    yield browser
    driver.get("about:blank")  # A live page would go on asking.


@pytest.fixture
def install(cluster):
    installed = []

    def install_one(definition):
        spec = definition["spec"]
        cluster.client.create(CRD, definition)
        installed.append(definition)
        eventually(lambda: cluster.client.discover(spec["group"], spec["names"]["kind"]))

    yield install_one
    for definition in installed:
        cluster.client.delete(CRD, definition["metadata"]["name"])
    for definition in installed:
        eventually(lambda spec=definition["spec"]: not cluster.client.discover(spec["group"], spec["names"]["kind"]))
