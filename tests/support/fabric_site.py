"""A fabric in the shared sandbox."""

from contextlib import suppress
from functools import partial

import pytest

from hwprofiles.kube.errors import ForbiddenError, NotFoundError
from hwprofiles.model.api import FABRIC, NODE, VALIDATING_WEBHOOKS
from hwprofiles.model.gpu_cluster import FORCE, GPU_CLUSTER, GpuCluster
from hwprofiles.model.names import GPU_CLUSTER as MEMBER_LABEL
from hwprofiles.model.names import WEBHOOK_CONFIGURATION
from hwprofiles.operations import gpu_quota
from tests.support.cluster import unique
from tests.support.gpu_clusters import PLATFORM, cluster_manifest, fabric_manifest
from tests.support.profiles import GPU
from tests.support.waiting import eventually


class Site:
    """One fabric, and what a test does on it."""

    def __init__(self, cluster, platforms=("a", "b"), **spec):
        self.cluster = cluster
        self.client = cluster.client
        self.fabric = unique("fabric")
        self.client.create(FABRIC, fabric_manifest(self.fabric, platforms, **spec))
        cluster.cleanup.callback(self._clear)

    def add_nodes(self, count, platform="a", **more):
        labels = {"fabric": self.fabric, PLATFORM: platform}
        options = {"allocatable": {GPU: 8, "rdma/ib": 8}, "labels": labels, **more}
        return sorted(self.cluster.make_node(**options) for _ in range(count))

    def allow(self, project, gpu_clusters=5, nodes=50):
        gpu_quota.set_quota(self.client, project, gpu_clusters=gpu_clusters, nodes=nodes)

    def ask(self, project, name="train", **nodes):
        return GpuCluster.from_wire(
            self.client.create(GPU_CLUSTER, cluster_manifest(name, project, self.fabric, nodes))
        )

    def read(self, project, name="train"):
        return GpuCluster.from_wire(self.client.get(GPU_CLUSTER, name, project))

    def reach(self, state, project, name="train"):
        def probe():
            current = self.read(project, name)
            assert current.state == state, current.status
            return current

        return eventually(probe)

    def holders(self):
        """The name of the cluster that has it, by node."""
        taken = self.client.items(NODE, labels=f"fabric={self.fabric},{MEMBER_LABEL}")
        return {node["metadata"]["name"]: node["metadata"]["labels"][MEMBER_LABEL] for node in taken}

    def _clear(self):
        for stored in map(GpuCluster.from_wire, self.client.items(GPU_CLUSTER)):
            if stored.fabric == self.fabric:
                eventually(partial(self._try_to_delete, stored))
        self.client.delete(FABRIC, self.fabric)
        if not self.client.items(FABRIC):
            # Until then the next test's pods would still meet the guards.
            eventually(lambda: not reserves_the_taint(self.client))

    def _try_to_delete(self, stored):
        """A controller that is still busy with an earlier change takes the annotation as meant for that one."""
        metadata = {"annotations": {FORCE: "true"}, "finalizers": None}
        with suppress(NotFoundError, ForbiddenError):
            self.client.patch(GPU_CLUSTER, stored.name, stored.namespace, {"metadata": metadata})
            self.client.delete(GPU_CLUSTER, stored.name, stored.namespace)
        left = self.client.find(GPU_CLUSTER, stored.name, stored.namespace)
        return left is None or GpuCluster.from_wire(left).is_deleted


def reserves_the_taint(client):
    return f"'{MEMBER_LABEL}'" in str(client.get(VALIDATING_WEBHOOKS, WEBHOOK_CONFIGURATION)["webhooks"])


@pytest.fixture
def make_site(cluster):
    return lambda *platforms, **spec: Site(cluster, platforms or ("a", "b"), **spec)


@pytest.fixture
def site(make_site, project):
    """The default fabric, on which `project` has quota."""
    made = make_site(default=True, rdmaResource="rdma/ib")
    made.allow(project)
    return made


@pytest.fixture
def await_guards(cluster):
    def wait():
        eventually(lambda: reserves_the_taint(cluster.client))
        cluster.wait_for_webhook_configurations()

    return wait
