"""The console's picker and list of 200 profiles at 1,000 nodes, beside the same at 10."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.harness import objects
from benchmarks.harness.cluster import LARGEST, Cluster, Items, stored
from benchmarks.harness.console import Console
from benchmarks.harness.results import Result, compared, duration, memory
from benchmarks.harness.run import Run, interleaved
from benchmarks.harness.stand_in import stand_in
from hwprofiles.model.api import POD
from hwprofiles.model.images import RuntimeImage

_PAGES = {"picker": f"/projects/{objects.project_name(0)}/new/workbench", "list": "/settings/hardware-profiles"}
_IMAGES = {RuntimeImage.api: Items(1, lambda _: stored(objects.runtime_image()))}
_SECONDS_THAT_FITS_ARE_KEPT = 5


def measure(run: Run) -> Iterator[Result]:
    """A console keeps the fits that it has worked out. These are the slowest pages: the first after a change."""
    nodes = run.scaled(1000)
    with ExitStack() as stack:
        large, small = (_Console(Cluster(size), run.folder / str(size), stack) for size in (nodes, 10))
        arms = {
            f"{size} {page}": partial(console.load, path)
            for size, console in (("large", large), ("small", small))
            for page, path in _PAGES.items()
        }
        rounds = []
        for _ in range(run.scaled(5)):
            large.change()
            small.change()
            time.sleep(_SECONDS_THAT_FITS_ARE_KEPT)
            rounds.append(interleaved(arms, rounds=1))
        peaks = [console.server.peak_memory for console in (small, large)]

    for page in _PAGES:
        ours, beside = (median(each[f"{size} {page}"][0] for each in rounds) for size in ("large", "small"))
        what = f"The console's {page} with 200 profiles, first after a change among {nodes:,} nodes"
        yield compared(what, duration(ours), f"10 nodes: {duration(beside)}", ours / beside, at_most=3)

    with ExitStack() as stack:
        peak = _Console(Cluster(run.scaled(LARGEST)), run.folder / "largest", stack).server.peak_memory
    smaller = f"10 nodes: {memory(peaks[0])}; {nodes:,} nodes: {memory(peaks[1])}"
    yield Result(f"Its peak memory at {run.scaled(LARGEST):,} nodes", memory(peak), smaller)


class _Console:
    def __init__(self, cluster: Cluster, folder: Path, stack: ExitStack) -> None:
        self._cluster = cluster
        self._changes = 0
        self._api = stack.enter_context(stand_in(cluster.contents() | _IMAGES, folder))
        self._console = Console(self._api.kubeconfig, folder / "log", stack)
        self.server = self._console.server
        self._api.wait_until_taken(POD)
        for path in _PAGES.values():
            self.load(path)

    def change(self) -> None:
        self._changes += 1
        self._api.announce(POD, "ADDED", [self._cluster.pod(self._cluster.pods + self._changes)])
        self._api.wait_until_taken(POD)

    def load(self, path: str) -> float:
        return self._console.load(path, objects.profile_name(self._cluster.profiles - 1))
