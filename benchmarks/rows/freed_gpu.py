"""How soon a freed GPU reaches the next pod: beside Kueue or a ResourceQuota, and among many waiting pods."""

import re
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks.harness import objects
from benchmarks.harness.results import Result, compared, duration, memory_under
from benchmarks.harness.run import Run, interleaved, require, wait_until
from benchmarks.harness.sharing import Site, new_site, site_in
from hwprofiles.model.api import POD, RESOURCE_QUOTA
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile_quota import ProfileQuota, QuotaLimits
from hwprofiles.operations.snapshot import read_table
from hwprofiles.sandbox import processes
from hwprofiles.sandbox.installation import CONTROLLER

_LIMIT = 4
_HANDOVERS = 11
_WAITING_IN_EACH = 10
# A controller that is refused tries again ever more slowly, so how long the Jobs have waited matters.
_WAITED_SECONDS = 70


class Line:
    """A project whose Jobs of one GPU each wait under a limit."""

    def __init__(self, site: Site, held_by: str) -> None:
        self._site, self._placed = site, threading.Event()
        self._project = profile = site.add_profile(nodes=1)
        site.add_project(profile, profile, None if held_by == "ResourceQuota" else QuotaLimits(gpus=_LIMIT))
        if held_by == "ResourceQuota":
            spec = {"hard": {f"requests.{objects.GPU}": _LIMIT}}
            site.client.create(RESOURCE_QUOTA, RESOURCE_QUOTA.manifest("gpus", profile, spec=spec))
            wait_until(lambda: "used" in site.client.get(RESOURCE_QUOTA, "gpus", profile)["status"], "its first count")
        else:
            site.await_quota(profile, profile)
        if held_by == "Kueue":
            site.lend(profile)
        self._pods = site.watch(Pod, self._see, profile)
        for number in range(_LIMIT + _HANDOVERS + 2):
            site.submit(profile, profile, f"job-{number}")
        wait_until(lambda: len(self._running()) == _LIMIT, f"{_LIMIT} pods under {held_by}")

    def hand_over(self) -> float:
        """From a running pod's end until the next has a node."""
        wait_until(lambda: len(self._running()) == _LIMIT, "the limit to be reached")
        time.sleep(1.5)  # Until the controllers are done with the last one.
        self._placed.clear()
        ended, started = self._running()[0], time.perf_counter()
        self._site.client.patch(
            POD, ended.name, self._project, {"status": {"phase": "Succeeded"}}, subresource="status"
        )
        require(self._placed.wait(120), "no pod got the freed GPU")
        return time.perf_counter() - started

    def _running(self) -> list[Pod]:
        return [pod for pod in self._pods.all() if pod.phase == "Running"]

    def _see(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.node and not (old and old.node):
            self._placed.set()


def measure(run: Run) -> Iterator[Result]:
    with site_in(run.sandbox) if run.sandbox else new_site(run.folder / "peer") as site:
        peer = "Kueue" if site.has_kueue else "ResourceQuota"
        lines = {held_by: Line(site, held_by) for held_by in ("ours", peer)}
        time.sleep(0 if site.has_kueue else run.scaled(_WAITED_SECONDS))
        samples = interleaved({held_by: line.hand_over for held_by, line in lines.items()}, _HANDOVERS)
    ours, theirs = median(samples["ours"]), median(samples[peer])
    beside = f"{'Kueue' if peer == 'Kueue' else 'a ResourceQuota, as there is no Kueue'}: {duration(theirs)}"
    yield compared(
        "From a pod's end until the next in line has its GPU", duration(ours), beside, ours / theirs, at_most=0.25
    )

    projects = run.scaled(1000)
    with new_site(run.folder / "large") as site:
        before, among = Line(site, "ours"), Line(site, "ours")
        small = median(before.hand_over() for _ in range(_HANDOVERS))
        _fill(site, projects)
        large = median(among.hand_over() for _ in range(_HANDOVERS))
        status = Path(f"/proc/{processes.running_pid(site.folder, CONTROLLER)}/status").read_text()
    what = f"The same with {projects:,} projects and {projects * _WAITING_IN_EACH:,} waiting pods"
    yield compared(what, duration(large), f"two projects: {duration(small)}", large / small, at_most=2)
    yield memory_under(
        "The controller's peak memory there", int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024, mebibytes=300
    )


def _fill(site: Site, count: int) -> None:
    """Each project has one pod that runs, and others that wait for it."""
    profile = site.add_profile(nodes=count // 100 + 1, gpus_per_node=100)
    projects = [site.add_project(objects.project_name(number), profile, QuotaLimits(gpus=1)) for number in range(count)]
    site.await_quota(projects[-1], profile)

    def fill(project: str) -> None:
        for number in range(1 + _WAITING_IN_EACH):
            site.client.create(POD, objects.new_pod(project, number, profile=profile, gpus=1))

    def is_counted() -> bool:
        quotas = [quota.status for quota in read_table(site.client, ProfileQuota).all() if quota.name == profile]
        time.sleep(1)
        return [(each.used, each.waiting) for each in quotas] == [(1, _WAITING_IN_EACH)] * count

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fill, projects))
    wait_until(is_counted, "every project's status")
