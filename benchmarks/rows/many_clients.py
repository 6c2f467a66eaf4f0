"""The slowest creations of Pods that name a profile, while 32 clients create them as fast as they can."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from statistics import quantiles

from benchmarks.harness.arena import NOBODY, OPA, OURS, Creations, arena, bound_pod
from benchmarks.harness.caller import Answer, Caller
from benchmarks.harness.results import Result, compared, duration, none_of
from benchmarks.harness.run import Run, interleaved, require

CLIENTS = 32
_CREATIONS_PER_BURST = 15


def measure(run: Run) -> Iterator[Result]:
    with arena(run.folder) as cluster, ThreadPoolExecutor(CLIENTS) as threads:
        cluster.add_opa()
        callers = [cluster.caller() for _ in range(CLIENTS)]

        def burst(creations: Creations) -> list[Answer]:
            return list(chain.from_iterable(threads.map(partial(_one_after_another, creations), callers)))

        arms = {arm: partial(burst, Creations(partial(bound_pod, arm))) for arm in (NOBODY, OURS, OPA)}
        bursts = interleaved(arms, rounds=run.scaled(10), warm_up=1)

    answers = {arm: list(chain.from_iterable(taken)) for arm, taken in bursts.items()}
    require(all(answer.is_success for answer in (*answers[NOBODY], *answers[OPA])), "another arm's requests failed")
    plain = _p99(answers[NOBODY])
    ours, opa = _p99(answers[OURS]) - plain, _p99(answers[OPA]) - plain
    what = f"Time added at p99 with {CLIENTS} clients, which is {duration(plain)} without admission"
    yield compared(what, duration(ours), f"OPA: {duration(opa)}", ours / opa, at_most=1)
    yield none_of("Failed requests", sum(not answer.is_success for answer in answers[OURS]), len(answers[OURS]))


def _one_after_another(creations: Creations, caller: Caller) -> list[Answer]:
    return [creations.attempt(caller) for _ in range(_CREATIONS_PER_BURST)]


def _p99(answers: list[Answer]) -> float:
    return quantiles((answer.seconds for answer in answers), n=100)[-1]
