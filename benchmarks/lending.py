"""Replays a slice of a trace of training jobs through a real Kueue, with fixed quotas and with lending.

The trace's clock stands still while the cluster reacts. If it ran on, each second that a controller takes would count
as many minutes of waiting.
"""

import csv
import io
import math
import tarfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import click

from benchmarks.harness.results import Result, compared, describe_machine, duration, note, table
from benchmarks.harness.run import require, wait_until
from benchmarks.harness.sharing import Site, site_in
from hwprofiles.model.api import POD
from hwprofiles.model.kueue_workload import QueuedWork
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile_quota import QuotaLimits

_HOUR = 3600
_STEP_HOURS = 0.5
_GPUS_PER_NODE = 8
_LOAD = 0.7
# Kueue and the Job controller each collect changes for a second before they act on them.
_QUIET_SECONDS = 3
_SUCCEEDED = {"status": {"phase": "Succeeded"}}


class Job(NamedTuple):
    team: str
    name: str
    submitted: float
    hours: float
    """Both are in the trace's hours."""
    gpus: int


class Outcome(NamedTuple):
    delay: float
    """In the trace's hours: from submission to end, less the job's duration. It includes work that was lost."""
    seconds_to_start: float
    """The real time from the step that let it start until its pod ran."""
    was_within_guarantee: bool
    gave_way: int


class _Run(NamedTuple):
    pods: set[str]
    since: float
    seconds_to_start: float


@click.command()
@click.argument("trace", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("sandbox", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--first-day", default=28, show_default=True)
@click.option("--days", default=2, show_default=True)
@click.option("--every", default=5, show_default=True, help="Take one job in so many.")
@click.option("--whole-nodes", is_flag=True, help="Run each job as one pod, and not as one pod for each GPU.")
def main(trace: Path, sandbox: Path, first_day: int, days: int, every: int, whole_nodes: bool) -> None:
    """TRACE is an archive with a CSV file for each team. SANDBOX is the folder of one beside which Kueue runs."""
    jobs, machine = _read(trace, first_day * 24, days * 24)[::every], describe_machine()
    teams = {team: [job for job in jobs if job.team == team] for team in sorted({job.team for job in jobs})}
    shares = {
        team: max(*(job.gpus for job in own), math.ceil(sum(job.gpus * job.hours for job in own) / (days * 24) / _LOAD))
        for team, own in teams.items()
    }
    note(f"{len(jobs)} jobs of {len(teams)} teams, with guarantees of {sum(shares.values())} GPUs")
    with ThreadPoolExecutor() as threads:
        fixed, lent = threads.map(partial(_replay, sandbox, jobs, shares, whole_nodes), (None, 10_000))

    def delays(chosen: list[Job]) -> tuple[float, float]:
        return mean(lent[job].delay for job in chosen), mean(fixed[job].delay for job in chosen)

    ours, beside = delays(jobs)
    what = f"Mean delay of {len(jobs)} jobs, with lending"
    results = [compared(what, f"{ours:.2f} h", f"fixed quotas: {beside:.2f} h", ours / beside, at_most=0.25)]
    within = [job for job in jobs if lent[job].was_within_guarantee]
    for team, own in teams.items():
        ours, beside = delays(chosen := [job for job in within if job.team == team])
        what = f"The {len(chosen)} of {team}'s {len(own)} jobs that were within its {shares[team]} GPUs"
        results.append(
            Result(what, f"{ours:.2f} h", f"fixed quotas: {beside:.2f} h", None, "no longer", ours <= beside)
        )
    ours, beside = (max(outcomes[job].seconds_to_start for job in within) for outcomes in (lent, fixed))
    results.append(
        Result("The slowest start of those, in real time", duration(ours), f"fixed quotas: {duration(beside)}")
    )
    results.append(Result("Times that a job gave way", str(sum(each.gave_way for each in lent.values()))))
    click.echo(f"{table(results)}\n\n{machine}")
    raise SystemExit(any(result.is_met is False for result in results))


def _read(trace: Path, start: int, hours: int) -> list[Job]:
    """Shorter jobs would be lost in the rounding to steps, and longer ones would outlast the slice."""
    jobs = []
    with tarfile.open(trace) as archive:
        for member in archive:
            if member.name.endswith(".csv") and (content := archive.extractfile(member)):
                for number, line in enumerate(csv.DictReader(io.TextIOWrapper(content))):
                    submitted, length = int(line["submission_time"]) / _HOUR - start, int(line["duration"]) / _HOUR
                    jobs.append(Job(Path(member.name).stem, f"job-{number}", submitted, length, int(line["num_gpu"])))
    chosen = (job for job in jobs if 0 <= job.submitted < hours and 1 <= job.hours <= 12 and job.gpus <= _GPUS_PER_NODE)
    in_order = sorted(chosen, key=lambda job: (job.submitted, job))
    return [job._replace(submitted=_in_steps(job.submitted), hours=_in_steps(job.hours)) for job in in_order]


def _in_steps(hours: float) -> float:
    return round(hours / _STEP_HOURS) * _STEP_HOURS


class _Activity:
    """When the pods and Workloads of some projects last changed, and when each pod began to run."""

    def __init__(self, site: Site, projects: set[str]) -> None:
        self._projects = projects
        self._changed_at = 0.0
        self._running_since: dict[str, float] = {}
        self._pods = site.watch(Pod, self._note)
        site.watch(QueuedWork, self._note)

    def await_quiet(self) -> None:
        self._changed_at = time.monotonic()
        wait_until(lambda: time.monotonic() - self._changed_at > _QUIET_SECONDS, "the cluster to stop changing")

    def running_pods(self, project: str, job: str) -> dict[str, float]:
        """By name, with the time since which each runs."""
        pods = (pod for pod in self._pods.all(project) if pod.owner_name == job and not pod.is_terminating)
        return {pod.name: self._running_since[pod.key] for pod in pods if pod.phase == "Running"}

    def _note(self, old: Pod | QueuedWork | None, new: Pod | QueuedWork | None) -> None:
        if (changed := new or old) and changed.namespace in self._projects:
            self._changed_at = time.monotonic()
            if isinstance(new, Pod) and new.phase == "Running":
                self._running_since.setdefault(new.key, self._changed_at)


def _replay(
    sandbox: Path, jobs: list[Job], shares: dict[str, int], as_one_pod: bool, borrow: int | None
) -> dict[Job, Outcome]:
    """A job that gives way begins again from its start."""
    with site_in(sandbox) as site:
        require(site.has_kueue, "the sandbox has no Kueue")
        projects = {team: f"{'lent' if borrow else 'fixed'}-{int(time.time())}-{team}" for team in shares}
        profile = site.add_profile(math.ceil(sum(shares.values()) / _GPUS_PER_NODE))
        for team, share in shares.items():
            site.add_project(projects[team], profile, QuotaLimits(share, borrow=borrow))
        site.lend(profile)
        for project in projects.values():
            site.await_quota(project, profile)
        activity, to_submit = _Activity(site, set(projects.values())), list(reversed(jobs))
        is_within: dict[Job, bool] = {}
        """For each job that was submitted and has not ended."""
        running, outcomes, gave_way = dict[Job, _Run](), dict[Job, Outcome](), Counter[Job]()
        while to_submit or is_within:
            require(to_submit or running, f"{len(is_within)} jobs never started")
            ends = (run.since + job.hours for job, run in running.items())
            now, began = min([*ends, *(job.submitted for job in to_submit[-1:])]), time.monotonic()
            for job in [job for job, run in running.items() if run.since + job.hours == now]:
                run = running.pop(job)
                for pod in run.pods:
                    site.client.patch(POD, pod, projects[job.team], _SUCCEEDED, subresource="status")
                outcomes[job] = Outcome(
                    run.since - job.submitted, run.seconds_to_start, is_within.pop(job), gave_way[job]
                )
            while to_submit and to_submit[-1].submitted == now:
                job = to_submit.pop()
                wanted = job.gpus + sum(each.gpus for each in is_within if each.team == job.team)
                is_within[job] = wanted <= shares[job.team]
                pods = 1 if as_one_pod else job.gpus
                site.submit(projects[job.team], profile, job.name, job.gpus // pods, pods)
            activity.await_quiet()
            for job in is_within:
                since = activity.running_pods(projects[job.team], job.name)
                if job in running and running[job].pods != since.keys():
                    gave_way[job] += 1
                    del running[job]
                if job not in running and len(since) == (1 if as_one_pod else job.gpus):
                    running[job] = _Run(set(since), now, max(since.values()) - began)
    return outcomes


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.lending")
