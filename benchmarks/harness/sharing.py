"""Projects, a profile and its nodes in a sandbox, for the measurements of quotas and lending."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TypeVar

from benchmarks.harness import objects
from benchmarks.harness.programs import HWP, finish
from benchmarks.harness.run import wait_until
from hwprofiles.engine.launch.job import JOB
from hwprofiles.kube.cache import Cache
from hwprofiles.kube.client import Client
from hwprofiles.kube.reflector import Reflector
from hwprofiles.model import names
from hwprofiles.model.api import Stored
from hwprofiles.model.kueue import ClusterQueue
from hwprofiles.model.objects import Json, name_of, namespace_of
from hwprofiles.model.profile_quota import PROFILE_QUOTA, ProfileQuota, QuotaLimits
from hwprofiles.sandbox import lifecycle
from hwprofiles.sandbox.folder import Folder

M = TypeVar("M", bound=Stored)


class Site:
    """It deletes what it has created."""

    def __init__(self, folder: Folder, stack: ExitStack) -> None:
        self.folder = folder
        self.client = stack.enter_context(closing(Client.connect(folder.kubeconfig)))
        self.has_kueue = self.client.discover(ClusterQueue.api.group, ClusterQueue.api.kind) is not None
        self._stack = stack

    def add_profile(self, nodes: int, gpus_per_node: int = 8) -> str:
        """With nodes of its own."""
        name, profile = f"bench-{secrets.token_hex(3)}", objects.profile(0)
        profile["metadata"]["name"] = name
        profile["spec"]["scheduling"]["node"]["nodeSelector"] = {objects.POOL_LABEL: name}
        for number in range(nodes):
            node = objects.node(0)
            node["metadata"]["name"] = node_name = f"{name}-{number}"
            node["metadata"]["labels"] |= {objects.POOL_LABEL: name, "kubernetes.io/hostname": node_name}
            node["status"]["allocatable"] |= {objects.GPU: str(gpus_per_node), "cpu": "1000", "memory": "8Ti"}
            self.create(node)
        self.create(profile)
        return name

    def add_project(self, name: str, profile: str = "", limits: QuotaLimits | None = None) -> str:
        self.create(objects.namespace(name))
        if limits:
            quota = ProfileQuota(name=profile, namespace=name, profile=profile, limits=limits)
            self.client.create(PROFILE_QUOTA, quota.as_manifest())
        return name

    def await_quota(self, project: str, profile: str) -> None:
        def is_in_force() -> bool:
            return (
                ProfileQuota.from_wire(self.client.get(PROFILE_QUOTA, profile, project)).ready.get("status") == "True"
            )

        wait_until(is_in_force, f"the quota of {project}")

    def lend(self, profile: str) -> None:
        finish(HWP, "queue", "enable", profile, "--yes", f"--kubeconfig={self.folder.kubeconfig}")
        self._stack.callback(
            finish,
            self.folder.path / "bin/kubectl",
            "delete",
            "resourceflavor,topology",
            profile,
            "--wait=false",
            f"--kubeconfig={self.folder.kubeconfig}",
        )

    def submit(self, project: str, profile: str, name: str, gpus: int = 1, pods: int = 1) -> None:
        pod = objects.new_pod(project, gpus=gpus)["spec"] | {"restartPolicy": "Never"}
        metadata = {"name": name, "namespace": project, "annotations": {names.PROFILE_NAME: profile}}
        spec = {"parallelism": pods, "completions": pods, "template": {"spec": pod}}
        self.client.create(JOB, {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})

    def watch(self, model: type[M], listener: Callable[[M | None, M | None], object], project: str = "") -> Cache[M]:
        cache = Cache(model)
        cache.on_change(listener)
        reflector = Reflector(self.client, cache, project)
        reflector.start()
        self._stack.callback(reflector.stop)
        cache.synced.wait()
        return cache

    def create(self, body: Json) -> None:
        api = self.client.api_of(body)
        self.client.create(api, body)
        self._stack.callback(self.client.delete, api, name_of(body), namespace_of(body))


@contextmanager
def site_in(path: Path) -> Iterator[Site]:
    """In a sandbox that is running."""
    with ExitStack() as stack:
        yield Site(Folder(path.resolve()), stack)


@contextmanager
def new_site(path: Path) -> Iterator[Site]:
    lifecycle.up(folder := Folder(path), lifecycle.SandboxOptions(empty=True), lambda _: None)
    try:
        yield (site := Site(folder, ExitStack()))  # Nothing needs deleting from a sandbox that is thrown away.
        site.client.close()
    finally:
        lifecycle.down(folder)
