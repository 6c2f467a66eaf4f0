"""The time that we add to the creation of a Pod that names a profile, beside OPA's and that of CEL policies."""

from collections.abc import Iterator
from functools import partial
from statistics import median

from benchmarks.harness.arena import CEL, NOBODY, OPA, OURS, Creations, arena, bound_pod
from benchmarks.harness.results import Result, duration, within_budget
from benchmarks.harness.run import Run, interleaved


def measure(run: Run) -> Iterator[Result]:
    with arena(run.folder, with_mutating_policies=True) as cluster:
        cluster.add_opa()
        cluster.add_cel()
        caller = cluster.caller()
        arms = {arm: partial(Creations(partial(bound_pod, arm)).seconds, caller) for arm in (NOBODY, OURS, OPA, CEL)}
        interleaved(arms, rounds=50)
        calls_before = cluster.calls_to_us
        samples = interleaved(arms, rounds=run.scaled(1500))
        calls = (cluster.calls_to_us - calls_before) / len(samples[OURS])

    plain = median(samples[NOBODY])
    ours, opa, cel = (median(samples[arm]) - plain for arm in (OURS, OPA, CEL))
    what = f"Median time added to a Pod with a profile, which takes {duration(plain)} without admission"
    yield within_budget(what, duration(ours), f"OPA: {duration(opa)}", ours / opa, budget=0.76)
    yield within_budget(
        "The same, beside the floor", duration(ours), f"CEL policies: {duration(cel)}", ours / cel, budget=1.95
    )
    yield Result("Calls to us for each such Pod", f"{calls:g}")
