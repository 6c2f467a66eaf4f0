"""What a workload pays that names no profile and needs none: only the API server's look at our match conditions."""

from collections.abc import Iterator
from functools import partial
from statistics import median

from benchmarks.harness.arena import NEVER, NOBODY, OURS, PROFILE, Arena, Creations, arena
from benchmarks.harness.objects import GPU, namespace, new_deployment, new_pod
from benchmarks.harness.results import Result, duration, none_of, within_budget
from benchmarks.harness.run import Run, interleaved, wait_until
from hwprofiles.model.names import DEFAULT_PROFILE_LABEL

_KINDS = {"Pod": new_pod, "Deployment": new_deployment}


def measure(run: Run) -> Iterator[Result]:
    rounds = run.scaled(1000)
    with arena(run.folder) as cluster:
        yield from _compare(cluster, rounds, "", {"Pod": 1.17, "Deployment": 1.18})
        cluster.configure(requireProfile="Accelerators", reservedTaints=[GPU])
        wait_until(lambda: cluster.refuses(new_pod(OURS, gpus=1)), "the guards to refuse a GPU without a profile")
        cluster.apply(namespace(OURS, {DEFAULT_PROFILE_LABEL: PROFILE}))
        wait_until(lambda: not cluster.refuses(new_pod(OURS, gpus=1)), "the project's default to apply")
        suffix = ", with the guards and a project default"
        yield from _compare(cluster, rounds, suffix, {"Pod": 1.28, "Deployment": 1.30})


def _compare(cluster: Arena, rounds: int, suffix: str, budgets: dict[str, float]) -> Iterator[Result]:
    cluster.copy_webhooks_as_never_called()
    caller, calls_before = cluster.caller(), cluster.calls_to_us
    for kind, manifest_in in _KINDS.items():
        arms = {arm: partial(Creations(partial(manifest_in, arm)).seconds, caller) for arm in (NOBODY, OURS, NEVER)}
        samples = interleaved(arms, rounds, warm_up=50)
        plain, ours, never = (median(samples[arm]) for arm in arms)
        what = f"Creating a {kind} without a profile{suffix}"
        yield within_budget(
            what, duration(ours), f"no admission: {duration(plain)}", ours / plain, budget=budgets[kind]
        )
        yield Result("The same if our match conditions were just `false`", duration(never), ratio=never / plain)
    yield none_of("Calls to us for those", cluster.calls_to_us - calls_before, rounds * len(_KINDS))
