"""`hwp fit` on a dump of the largest cluster, beside merely loading that dump with Python's `json`."""

import sys
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median

import msgspec

from benchmarks.harness.cluster import LARGEST, Cluster
from benchmarks.harness.programs import HWP, finish
from benchmarks.harness.results import Result, duration, memory
from benchmarks.harness.run import Run, interleaved, require

_LOAD = "import json, sys; json.load(open(sys.argv[1]))"


def measure(run: Run) -> Iterator[Result]:
    cluster, dump = Cluster(run.scaled(LARGEST)), run.folder / "cluster.json"
    _write(cluster, dump)
    arms = {
        "fit": partial(finish, HWP, "fit", "--from", dump, "-o", "json"),
        "load": partial(finish, sys.executable, "-c", _LOAD, dump),
    }
    runs = interleaved(arms, rounds=run.scaled(3))
    answers = msgspec.json.decode(runs["fit"][0].output)["profiles"]
    require(sum(answer["fitsNow"] is not None for answer in answers) == cluster.profiles, "a profile has no answer")

    sizes = f"{cluster.nodes:,} nodes, {cluster.pods:,} pods and {cluster.profiles} profiles"
    ours, theirs = (median(each.seconds for each in runs[arm]) for arm in arms)
    ratio = ours / theirs
    what = f"`hwp fit --from` on {sizes} ({memory(dump.stat().st_size)})"
    yield Result(what, duration(ours), f"`json.load`: {duration(theirs)}", ratio, "under 0.3", ratio < 0.3)
    ours, theirs = (max(each.peak_memory for each in runs[arm]) for arm in arms)
    yield Result(
        "Its peak memory", memory(ours), f"`json.load`: {memory(theirs)}", ours / theirs, "under 1", ours < theirs
    )


def _write(cluster: Cluster, path: Path) -> None:
    """With its keys in kubectl's order, so that the reader meets the items before it learns that this is a List."""
    items = chain.from_iterable(kind.between(0, kind.size) for kind in cluster.contents().values())
    with path.open("wb") as dump:
        dump.write(b'{"apiVersion":"v1","items":[' + next(items))
        dump.writelines(b",\n" + item for item in items)
        dump.write(b'],"kind":"List","metadata":{"resourceVersion":""}}\n')
