"""The workloads that wait for a quota, and why each does."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from hwprofiles.engine.quotas import queues
from hwprofiles.engine.quotas.codes import QuotaCode
from hwprofiles.engine.quotas.line import Entry, Line, line_of
from hwprofiles.engine.quotas.quota import OTHERS, Quota, Quotas, person_in
from hwprofiles.engine.quotas.tally import UNCOUNTABLE, Tally
from hwprofiles.model.finding import Finding, Fix
from hwprofiles.model.kueue_workload import QueuedWork
from hwprofiles.model.profile import profile_label
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import listed, quoted

_MOST_HOLDERS = 5

TAKES_BACK = Finding(
    QuotaCode.TAKES_BACK,
    "It is within the project's guarantee, so Kueue takes GPUs back for it from those who borrow them.",
)


class Waiting(Struct, frozen=True):
    """A part of our JSON output: the pods of one workload that wait for the same reason."""

    project: str
    profile: str
    kind: str
    name: str
    person: str
    accelerators: int
    position: int
    since: str
    reason: str
    code: str
    pods: tuple[str, ...] = ()


def waiting_in(project: str, quotas: Quotas) -> list[Waiting]:
    """In the order in which they would start. Each profile's line has its own positions."""
    line, positions = line_of(project, quotas), Counter[str]()
    rows = []
    for row in (*_gated(project, line, quotas.snapshot), *_queued(project, line, quotas.snapshot)):
        positions[row.profile] += 1
        rows.append(replace(row, position=positions[row.profile]))
    return rows


def _gated(project: str, line: Line, snapshot: Snapshot) -> Iterator[Waiting]:
    by_workload: dict[tuple[str, str, str], list[Entry]] = {}
    for entry in line.entries:
        workload = _profile_of(entry), entry.note.kind or "Pod", entry.note.name or entry.pods[0].name
        by_workload.setdefault(workload, []).append(entry)
    for workload, entries in by_workload.items():
        first, pods = entries[0], [pod for entry in entries for pod in entry.pods]
        asked = sum(entry.accelerators for entry in entries)
        since = min(pod.unplaced.created for pod in pods if pod.unplaced)
        reason, names = " ".join(_why(first, line, snapshot)), tuple(pod.name for pod in pods)
        yield Waiting(project, *workload, first.person, asked, 0, since, reason, first.code, names)


def _queued(project: str, line: Line, snapshot: Snapshot) -> Iterator[Waiting]:
    for quota, held in line.tallies.items():
        for work in queues.pending_for(quota, snapshot):
            workload = quota.profile.name, work.owner_kind, work.owner_name
            person, asked = person_in(queues.person_of(work, snapshot)), queues.asked_by(work, quota, snapshot)
            why = why_queued(work, quota, held, snapshot)
            yield Waiting(project, *workload, person, asked, 0, work.created, why.cause, why.code)


def why_queued(work: QueuedWork, quota: Quota, held: Tally, snapshot: Snapshot) -> Finding:
    """From what a member can read. Kueue's own messages name cohorts and UIDs."""
    needs, person = queues.asked_by(work, quota, snapshot), person_in(queues.person_of(work, snapshot))
    limits, most = quota.limits, quota.most(queued=True)
    if most is not None and needs > most:
        return Finding(QuotaCode.TOO_SMALL, too_small(quota, needs, snapshot, queued=True))
    if quota.is_budget_spent:
        return Finding(QuotaCode.BUDGET, budget_spent(quota, snapshot))
    if limits.per_person is not None and held.people[person] + needs > limits.per_person:
        return Finding(QuotaCode.PERSON, _person_is_at_limit(quota, person, held))
    in_use = f"The project holds {held.used} {_hardware_of(quota)}, of which {limits.gpus or 'none'} are guaranteed"
    if quota.with_borrowing is not None and held.used + needs > quota.with_borrowing and not work.gave_way:
        return Finding(QuotaCode.FULL, f"{in_use}, and may hold {quota.with_borrowing}. It needs {needs} at once.")
    if held.used + needs > (limits.gpus or 0):
        if work.gave_way:
            cause = "It ran on borrowed GPUs, and gave way to their owner. It starts again when some are idle."
            return Finding(QuotaCode.GAVE_WAY, f"{cause} {in_use}.")
        return Finding(QuotaCode.IN_QUEUE, f"{in_use}. It needs {needs} more, and waits for idle ones to borrow.")
    if not quota.stored.status.lent:
        return Finding(QuotaCode.IN_QUEUE, "It is within the project's guarantee, and waits for room on the nodes.")
    if work.was_turned_down and needs > 1:
        cause = (
            "It is within the project's guarantee, but that is of GPUs and not of whole nodes. Kueue takes back the "
            "newest borrowed GPUs, and those are spread over several nodes. Run smaller pods, or ask "
            f"{snapshot.settings.whom_to_ask} to stop the borrowed work on one node."
        )
        return Finding(QuotaCode.SCATTERED, cause)
    return TAKES_BACK


def as_findings(rows: Sequence[Waiting], pods: set[str]) -> Iterator[Finding]:
    """One for each line that any of these pods stands in."""
    in_line = (QuotaCode.FULL, QuotaCode.BEHIND, QuotaCode.PERSON)
    for row in {row.profile: row for row in reversed(rows) if not pods.isdisjoint(row.pods)}.values():
        place = f" It is number {row.position} in line." if row.code in in_line else ""
        yield Finding(row.code, row.reason + place, fix=Fix("See the line.", f"hwp queue list -n {row.project}"))


def too_small(quota: Quota, needs: int, snapshot: Snapshot, *, queued: bool = False) -> str:
    most = quota.most(queued=queued)
    asks = "It asks for all of a node's devices" if needs >= UNCOUNTABLE else f"It needs {needs} at once"
    whose = "each person" if most == quota.limits.per_person != quota.limits.gpus else "the project"
    limit = f"{whose} may hold {most} {_hardware_of(quota)}"
    return f"{asks}, and {limit}. Ask for fewer, or ask {snapshot.settings.whom_to_ask} for more."


def budget_spent(quota: Quota, snapshot: Snapshot) -> str:
    hours = quota.limits.budget.gpu_hours if quota.limits.budget else 0
    budget = f"{hours} GPU-hours of profile {quoted(quota.profile.name)}"
    return f"The project has used its budget of {budget}. Ask {snapshot.settings.whom_to_ask} for more."


def _hardware_of(quota: Quota) -> str:
    return f"{quota.resource} of profile {quoted(quota.profile.name)}"


def _person_is_at_limit(quota: Quota, person: str, held: Tally) -> str:
    return f"Each person may hold {quota.limits.per_person} {_hardware_of(quota)}, and {held_by(person, held)}."


def held_by(person: str, held: Tally) -> str:
    return f"{'work that names no person' if person == OTHERS else person} has {held.people[person]}"


def _profile_of(entry: Entry) -> str:
    quota = entry.held_by or next(iter(entry.asks), None)
    return quota.profile.name if quota else entry.pods[0].profile


def _why(entry: Entry, line: Line, snapshot: Snapshot) -> Iterator[str]:
    quota, profile, contact = entry.held_by, quoted(entry.pods[0].profile), snapshot.settings.whom_to_ask
    if quota is None:
        yield {
            QuotaCode.LEFT_AUDIENCE: f"Profile {profile} is no longer for this project. Ask {contact}.",
            QuotaCode.CLAIM: "One of its ResourceClaims does not exist yet, so the quota cannot count it.",
        }.get(entry.code, "It fits its quota. If it stays gated, check that hwprofiles' controller runs.")
        return
    held = line.tallies[quota]
    needs = held.cost_of(entry.asks[quota])
    if entry.code is QuotaCode.TOO_SMALL:
        yield too_small(quota, needs, snapshot)
    elif entry.code is QuotaCode.BUDGET:
        yield budget_spent(quota, snapshot)
    elif entry.code is QuotaCode.PERSON:
        yield _person_is_at_limit(quota, entry.person, held)
    else:
        holders = [held_by(person, held) for person, _ in (+held.people).most_common()]
        more = [f"{len(holders) - _MOST_HOLDERS} others have the rest"] if len(holders) > _MOST_HOLDERS else []
        who = f": {listed([*holders[:_MOST_HOLDERS], *more])}" if holders else ""
        yield f"The project holds {held.charged} of its {quota.limits.gpus} {_hardware_of(quota)}{who}."
        is_first = entry.code is QuotaCode.FULL
        yield f"It needs {needs} at once." if is_first else "The rest is kept for work that is ahead of it."
    if entry.pods[0].profile != profile_label(quota.profile.name):
        yield "That quota applies because its pods could get the same hardware."
