"""The admission server with 10,000 profiles, beside one with 10. Reviews go straight to it, so nothing dilutes them."""

import base64
import itertools
from collections.abc import Iterator
from contextlib import ExitStack, closing
from statistics import median

import msgspec

from benchmarks.harness import objects
from benchmarks.harness.caller import Caller, admin_tls, wait_until_ready
from benchmarks.harness.cluster import LARGEST, Cluster, Items, stored
from benchmarks.harness.programs import HWP, port_for, serving
from benchmarks.harness.results import Result, compared, duration, memory, memory_under, none_of
from benchmarks.harness.run import Run, interleaved, require
from benchmarks.harness.stand_in import stand_in
from hwprofiles.engine.webhooks.configuration import MUTATE_PATH
from hwprofiles.model.api import NODE, SECRET
from hwprofiles.model.names import SYSTEM_NAMESPACE
from hwprofiles.operations.certificates import CERTIFICATE, KEY
from hwprofiles.sandbox.credentials import ensure_certificates
from hwprofiles.sandbox.folder import LOOPBACK, Folder

_PER_PROJECT = 10


def measure(run: Run) -> Iterator[Result]:
    rounds, projects, nodes = run.scaled(3000), run.scaled(1000), run.scaled(LARGEST)
    clusters = {
        "few": Cluster(10, global_profiles=0, projects=1, profiles_per_project=_PER_PROJECT),
        "many": Cluster(10, global_profiles=0, projects=projects, profiles_per_project=_PER_PROJECT),
        "largest": Cluster(nodes, global_profiles=0, projects=projects, profiles_per_project=_PER_PROJECT),
    }
    with ExitStack() as stack:
        arms = {name: _Admission(cluster, Folder(run.folder / name), stack) for name, cluster in clusters.items()}
        few, many, largest = arms.values()
        interleaved({name: arm.review for name, arm in arms.items()}, rounds=50)
        requests_before, cpu_before = len(many.api.requests), many.server.cpu_seconds
        samples = interleaved({name: arm.review for name, arm in arms.items()}, rounds)
        requests = len(many.api.requests) - requests_before
        cpu = many.server.cpu_seconds - cpu_before
        after_change = median(largest.review_after_node_change() for _ in range(run.scaled(20)))

        ours, beside = median(samples["many"]), median(samples["few"])
        what = f"A review with {clusters['many'].profiles:,} profiles in {projects:,} namespaces"
        yield compared(what, duration(ours), f"10 profiles: {duration(beside)}", ours / beside, at_most=1.1)
        yield none_of("API requests for those reviews", requests, rounds)
        yield memory_under("The admission server's peak memory", many.server.peak_memory, mebibytes=150)
        yield Result(
            f"The same with {nodes:,} nodes too",
            memory(largest.server.peak_memory),
            f"10 nodes and 10 profiles: {memory(few.server.peak_memory)}",
        )
        yield Result("Its processor time for one review", duration(cpu / rounds))
        yield Result(
            f"The first review after one of {nodes:,} nodes has changed",
            duration(after_change),
            f"any other: {duration(median(samples['largest']))}",
        )


class _Admission:
    def __init__(self, cluster: Cluster, folder: Folder, stack: ExitStack) -> None:
        folder.pki.mkdir(parents=True)
        ensure_certificates(folder)
        contents = cluster.contents() | {SECRET: Items(1, lambda _: _tls_secret(folder))}
        self.api = stack.enter_context(stand_in(contents, folder.path))
        port, health_port = port_for(folder.path.name), port_for(f"{folder.path.name}-health")
        addresses = (f"--host={LOOPBACK}", f"--port={port}", f"--health-port={health_port}")
        command = (HWP, "serve", "admission", f"--kubeconfig={self.api.kubeconfig}", *addresses)
        self.server = stack.enter_context(serving(*command, log=folder.path / "log"))
        wait_until_ready(self.server, health_port)
        self._caller = stack.enter_context(closing(Caller(port, admin_tls(folder))))
        self._cluster = cluster
        self._numbers = itertools.count()

    def review(self) -> float:
        """Each names another profile, for as long as there are any."""
        number = next(self._numbers)
        project, profile = divmod(number % self._cluster.profiles, _PER_PROJECT)
        namespace = objects.project_name(project)
        request = {
            "uid": "00000000-0000-4000-8000-000000000000",
            "kind": {"version": "v1", "kind": "Pod"},
            "operation": "CREATE",
            "namespace": namespace,
            "userInfo": {"username": "sample-user"},
            "object": objects.new_pod(namespace, number, profile=objects.profile_name(profile)),
        }
        answer = self._caller.post(MUTATE_PATH, msgspec.json.encode({"request": request})).checked()
        require(b'"patch"' in answer.body, f"a pod got no patch: {answer.body!r}")
        return answer.seconds

    def review_after_node_change(self) -> float:
        node = objects.node(next(self._numbers) % self._cluster.nodes)
        node["spec"]["unschedulable"] = True
        self.api.announce(NODE, "MODIFIED", [stored(node)])
        self.api.wait_until_taken(NODE)
        return self.review()


def _tls_secret(folder: Folder) -> bytes:
    files = {CERTIFICATE: "server.crt", KEY: "server.key"}
    data = {key: base64.b64encode((folder.pki / file).read_bytes()).decode() for key, file in files.items()}
    return stored({"metadata": {"name": "hwprofiles-tls", "namespace": SYSTEM_NAMESPACE}, "data": data})
