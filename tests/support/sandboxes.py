"""The shared sandbox, private ones, and a project in which to work."""

import os
import shutil
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from hwprofiles.sandbox import controlplane, lifecycle, processes
from hwprofiles.sandbox.folder import Folder
from tests.support.cluster import Cluster

CONTROL_PLANE = {controlplane.ETCD, controlplane.API_SERVER, *controlplane.CLIENTS}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test needs a cluster if it uses, however indirectly, a fixture whose name ends in "sandbox".

    Each of the two processes has a shared sandbox. One takes the tests that install operators' CRDs, because every
    installed kind makes each later change of Settings slower: the API server compiles its match conditions again.
    """
    items.sort(key=lambda item: "every_crd" in item.fixturenames)
    for item in items:
        if any(name.endswith("sandbox") for name in item.fixturenames):
            item.add_marker(pytest.mark.cluster)
        if "shared_sandbox" in item.fixturenames:
            has_operators = "operators_kinds_in_edit" in item.fixturenames
            item.add_marker(pytest.mark.xdist_group("operators" if has_operators else "shared"))
        elif item.get_closest_marker("cluster"):
            item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Keeps `make test-unit` free of clusters, whichever way a new test starts one."""

    def refuse(*_args, **_options):
        pytest.fail('This test starts a sandbox. Mark it `cluster`, or end the name of its fixture in "sandbox".')

    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("cluster"):
            patch.setattr(lifecycle, "up", refuse)
        return (yield)


def start_sandbox(folder, **options):
    options = {"kubernetes": os.environ.get("HWP_KUBERNETES_VERSION"), "empty": True, **options}
    lifecycle.up(folder, lifecycle.SandboxOptions(**options), print)


def discard_sandbox(folder):
    """Keeps the logs, for whoever looks into a failure."""
    lifecycle.down(folder)
    shutil.rmtree(folder.data, ignore_errors=True)


@pytest.fixture(scope="session")
def shared_sandbox(tmp_path_factory):
    if kept := os.environ.get("HWP_TEST_SANDBOX"):
        folder = Folder(Path(kept, os.environ.get("PYTEST_XDIST_WORKER", "gw0")).resolve())
        processes.stop(folder, set(processes.known_names(folder)) - CONTROL_PLANE)
        start_sandbox(folder)
        yield folder
    else:
        folder = Folder(tmp_path_factory.mktemp("sandbox"))
        start_sandbox(folder)
        yield folder
        discard_sandbox(folder)


@pytest.fixture(scope="session")
def shared_cluster(shared_sandbox):
    with closing(Cluster(shared_sandbox)) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_sandbox):
    with closing(Cluster(shared_sandbox)) as cluster:
        yield cluster


@pytest.fixture
def project(cluster):
    return cluster.make_project()


@pytest.fixture
def user(cluster, project):
    return cluster.make_user("edit", project)


@pytest.fixture
def private_sandbox(tmp_path_factory):
    with ExitStack() as cleanup:

        def start(**options):
            folder = Folder(tmp_path_factory.mktemp("private-sandbox"))
            cleanup.callback(discard_sandbox, folder)
            start_sandbox(folder, **options)
            cluster = Cluster(folder)
            # Nothing needs undoing in a sandbox that is thrown away.
            cleanup.callback(cluster.client.close)
            return cluster

        yield start
