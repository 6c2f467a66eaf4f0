"""`hwp workloads` on a sandbox in use beside kubectl, and how `hwp doctor` grows with the projects."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import msgspec

from benchmarks.harness import objects
from benchmarks.harness.busy_cluster import BusyCluster, busy_cluster
from benchmarks.harness.cluster import Cluster, stored
from benchmarks.harness.programs import HWP, finish
from benchmarks.harness.results import Result, compared, duration
from benchmarks.harness.run import Run, interleaved, require
from benchmarks.rows import pages
from hwprofiles.model.profile_quota import ProfileQuota, QuotaLimits


def measure(run: Run) -> Iterator[Result]:
    with busy_cluster(run) as cluster:
        yield _workloads(cluster, run)
        yield from pages.measure_in(cluster, run)
    yield _doctor(run)


def _workloads(cluster: BusyCluster, run: Run) -> Result:
    ours = partial(finish, HWP, "workloads", "-A", f"--kubeconfig={cluster.site.folder.kubeconfig}")
    runs = interleaved({"hwp": ours, "kubectl": partial(cluster.kubectl_get)}, rounds=run.scaled(7), warm_up=1)
    require(runs["hwp"][0].output.count(b" deployment/") == cluster.deployments, "a Deployment is not listed")
    seconds, beside = (median(each.seconds for each in runs[arm]) for arm in ("hwp", "kubectl"))
    what = f"`hwp workloads -A` with {cluster.deployments:,} Deployments"
    kubectl = f"`kubectl get pods,deploy,rs -A`: {duration(beside)}"
    return compared(what, duration(seconds), kubectl, seconds / beside, at_most=1.5)


def _doctor(run: Run) -> Result:
    many, few = run.scaled(500), run.scaled(250)
    dumps = {projects: _write(projects, run.folder / f"{projects}.json") for projects in (many, few)}
    arms = {str(projects): partial(finish, HWP, "doctor", "--from", dump) for projects, dump in dumps.items()}
    runs = interleaved(arms, rounds=run.scaled(3))
    require(b"profile-quotas" in runs[str(many)][0].output, "the quotas were not checked")
    ours, beside = (median(each.cpu_seconds for each in runs[arm]) for arm in arms)
    what = f"`hwp doctor --from` on {many} projects, each with a quota, a profile, a node and its pods"
    return compared(what, duration(ours), f"{few} projects: {duration(beside)}", ours / beside, at_most=2.2)


def _write(projects: int, path: Path) -> Path:
    cluster = Cluster(nodes=projects, global_profiles=20, projects=projects, profiles_per_project=1)
    items = [item for kind in cluster.contents().values() for item in kind.between(0, kind.size)]
    profile, limits = f"{objects.GLOBAL_NAMESPACE}/{objects.profile_name(0)}", QuotaLimits(gpus=4)
    for project in map(objects.project_name, range(projects)):
        items.append(stored(ProfileQuota(name="a100", namespace=project, profile=profile, limits=limits).as_manifest()))
    path.write_bytes(msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": list(map(msgspec.Raw, items))}))
    return path
