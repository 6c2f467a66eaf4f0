"""The console's pages that list workloads, beside `kubectl get pods,deploy,rs` for the same scope."""

from collections.abc import Iterator
from contextlib import ExitStack
from statistics import median

from benchmarks.harness import objects
from benchmarks.harness.busy_cluster import BusyCluster
from benchmarks.harness.console import Console
from benchmarks.harness.results import Result, compared, duration
from benchmarks.harness.run import Run, interleaved


def measure_in(cluster: BusyCluster, run: Run) -> Iterator[Result]:
    """The first profile is one of those for which Deployments wait."""
    project, workload = cluster.projects[0], "waiting-a100-0"
    profile = f"/settings/hardware-profiles/{objects.GLOBAL_NAMESPACE}/{objects.profile_name(0)}"
    with ExitStack() as stack:
        console = Console(cluster.site.folder.kubeconfig, run.folder / "console.log", stack)
        arms = {
            "project": lambda: console.load(f"/projects/{project}", workload),
            "profile": lambda: console.load(profile, workload),
            "kubectl -n": lambda: cluster.kubectl_get(project).seconds,
            "kubectl -A": lambda: cluster.kubectl_get().seconds,
        }
        times = {arm: median(taken) for arm, taken in interleaved(arms, rounds=run.scaled(7), warm_up=1).items()}

    in_project = cluster.deployments // len(cluster.projects)
    for page, what, beside, target in (
        ("project", f"A project's page with {in_project} Deployments", "kubectl -n", 2.5),
        ("profile", f"A profile's page among {cluster.deployments} Deployments", "kubectl -A", 0.5),
    ):
        ours, theirs = times[page], times[beside]
        yield compared(what, duration(ours), f"`{beside}`: {duration(theirs)}", ours / theirs, at_most=target)
