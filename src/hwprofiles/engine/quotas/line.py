"""Decides which of a project's gated pods may go to the scheduler, and why the others wait.

The order is: a group that has started, the higher priority, the person who holds the fewest, the older workload.
Whatever lacks room in a quota keeps all later work out of that quota, so small pods cannot starve a large one.
Whatever waits for its person's limit, or could never fit, holds up nobody else.
"""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from hwprofiles.engine.profiles import menu
from hwprofiles.engine.quotas import tally
from hwprofiles.engine.quotas.codes import QuotaCode
from hwprofiles.engine.quotas.quota import Quota, Quotas, accelerators_in, names_of, person_in
from hwprofiles.engine.quotas.tally import Ask, Tally
from hwprofiles.model import names
from hwprofiles.model.node import Node
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile import Profile, profile_label
from hwprofiles.model.profile_quota import EndedPod, QuotaNote, read_note
from hwprofiles.model.snapshot import Availability, Snapshot

_NO_LIMIT = 2**31
_RANKS = {QuotaCode.NEXT: 0, QuotaCode.FULL: 1, QuotaCode.BEHIND: 1, QuotaCode.PERSON: 2}


@dataclass(eq=False)
class Entry:
    """One pod, or the pods that must run together."""

    pods: list[Pod]
    person: str
    note: QuotaNote
    asks: dict[Quota, Ask]
    code: QuotaCode = QuotaCode.NEXT
    held_by: Quota | None = None
    accelerators: int = 0


class Line(NamedTuple):
    entries: list[Entry]
    """The next to start first."""
    tallies: dict[Quota, Tally]
    """Once the entries that are `NEXT` have started."""

    @property
    def released(self) -> list[Pod]:
        return [pod for entry in self.entries if entry.code is QuotaCode.NEXT for pod in entry.pods]

    def waiting_for(self, quota: Quota, *codes: QuotaCode) -> int:
        """The accelerators that wait for one of these reasons, or for any."""
        held = (each for each in self.entries if each.code in codes or (not codes and each.code is not QuotaCode.NEXT))
        return sum(entry.accelerators for entry in held if quota in entry.asks)


def line_of(project: str, quotas: Quotas, let_go: Collection[str] = ()) -> Line:
    """`let_go` has the UIDs of pods that have lost their gate, although the snapshot may not show it yet."""
    started, gated, ended = [], [], {each.name for each in quotas.snapshot.all(EndedPod, project)}
    for pod in quotas.snapshot.all(Pod, project):
        if pod.name in ended:
            continue
        if tally.has_started(pod) or (pod.unplaced and pod.unplaced.uid in let_go):
            started.append(pod)
        elif pod.unplaced and tally.is_gated(pod) and names.KUEUE_GATE not in pod.unplaced.gates:
            gated += [] if pod.is_terminating or pod.is_finished else [pod]
    holding = [pod for pod in started if pod.devices or pod.claims]
    tallies = {quota: _tally(quota, quotas, holding) for quota in quotas.of(project)}
    entries = list(_entries(_batches(gated, started), project, quotas))
    in_turn = _in_turn([entry for entry in entries if entry.code is QuotaCode.NEXT], tallies)
    stuck = [entry for entry in entries if entry.code is not QuotaCode.NEXT]
    order = _decide(in_turn, tallies)
    return Line([*sorted(order, key=lambda entry: _RANKS.get(entry.code, len(_RANKS))), *stuck], tallies)


def _decide(in_turn: Iterable[Entry], tallies: dict[Quota, Tally]) -> Iterator[Entry]:
    closed: set[Quota] = set()
    closed_to_person: set[tuple[Quota, str]] = set()
    for entry in in_turn:
        costs = {quota: cost for quota, ask in entry.asks.items() if (cost := tallies[quota].cost_of(ask))}
        causes = {
            quota: _cause(entry, quota, cost, tallies[quota], closed, closed_to_person) for quota, cost in costs.items()
        }
        for code in (QuotaCode.TOO_SMALL, QuotaCode.BUDGET, QuotaCode.PERSON, QuotaCode.FULL, QuotaCode.BEHIND):
            if holding := [quota for quota, cause in causes.items() if cause is code]:
                entry.code, entry.held_by = code, holding[0]
                if code is QuotaCode.FULL:
                    closed.update(each for each in holding if _could_fit_beside_its_own(entry, each, tallies[each]))
                closed_to_person.update((quota, entry.person) for quota in holding if code is QuotaCode.PERSON)
                break
        else:
            for quota, ask in entry.asks.items():
                tallies[quota].add(ask, entry.person)
        yield entry


def _could_fit_beside_its_own(entry: Entry, quota: Quota, held: Tally) -> bool:
    """Its group's pods stay, and so may the old ones of a rolling update. If they leave too little, no wait helps."""
    pod, ask = entry.pods[0], entry.asks[quota]
    _, of_its_group = held.groups.get(ask.group, (0, 0))
    revisions = held.replica_sets.get(tally.deployment_of(pod), Counter())
    old = revisions.total() - revisions[pod.owner_name]
    return old + of_its_group + held.cost_of(ask) <= (quota.limits.gpus or 0)


def _cause(
    entry: Entry, quota: Quota, cost: int, held: Tally, closed: set[Quota], closed_to_person: set[tuple[Quota, str]]
) -> QuotaCode | None:
    gpus, per_person = (_NO_LIMIT if limit is None else limit for limit in (quota.limits.gpus, quota.limits.per_person))
    _, of_its_group = held.groups.get(entry.asks[quota].group, (0, 0))
    if (of_its_group if entry.note.group else 0) + cost > min(gpus, per_person):
        return QuotaCode.TOO_SMALL
    if quota.is_budget_spent:
        return QuotaCode.BUDGET
    if held.people[entry.person] + cost > per_person or (quota, entry.person) in closed_to_person:
        return QuotaCode.PERSON
    if held.charged + cost > gpus:
        return QuotaCode.FULL
    return QuotaCode.BEHIND if quota in closed else None


def _in_turn(entries: Sequence[Entry], tallies: dict[Quota, Tally]) -> Iterator[Entry]:
    """Each entry counts as held once it has had its turn, so two people with long lines take turns."""
    held = {quota: Counter(each.people) for quota, each in tallies.items()}
    started = {group for each in tallies.values() for group in each.groups}

    def rank(entry: Entry) -> tuple[bool, int, int, str, str, str]:
        pod, note = entry.pods[0], entry.note
        priority, created = (pod.unplaced.priority, pod.unplaced.created) if pod.unplaced else (0, "")
        holds = sum(held[quota][entry.person] for quota in entry.asks)
        return note.group not in started, -priority, holds, note.created or created, note.since, pod.name

    lines: dict[object, deque[Entry]] = {}
    for entry in sorted(entries, key=rank):
        lines.setdefault((entry.person, *entry.asks), deque()).append(entry)
    heads = [(rank(line[0]), line) for line in lines.values()]
    heapq.heapify(heads)
    while heads:
        _, line = heapq.heappop(heads)
        yield (entry := line.popleft())
        for quota in entry.asks if entry.code in _RANKS else ():
            held[quota][entry.person] += entry.accelerators
        if line:
            heapq.heappush(heads, (rank(line[0]), line))


def _batches(gated: Iterable[Pod], started: Iterable[Pod]) -> Iterable[tuple[list[Pod], QuotaNote]]:
    """The pods that a group lacks start together. One beyond its size, as an autoscaler adds it, waits by itself."""
    has: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for pod in started:
        if pod.quota_note and (group := read_note(pod.quota_note).group):
            has[group].update(pod.devices)
    batches: dict[str, tuple[list[Pod], QuotaNote]] = {}
    for pod in sorted(gated, key=lambda pod: read_note(pod.quota_note).since):
        if (note := read_note(pod.quota_note)).group:
            counted = pod.devices.keys() & note.group_devices.keys()
            if counted and all(has[note.group][name] >= note.group_devices[name] for name in counted):
                note = replace(note, group="")
            else:
                has[note.group].update(pod.devices)
        batches.setdefault(note.group or pod.name, ([], note))[0].append(pod)
    return batches.values()


def _entries(batches: Iterable[tuple[list[Pod], QuotaNote]], project: str, quotas: Quotas) -> Iterator[Entry]:
    for pods, note in batches:
        asks = {quota: ask for quota in quotas.of(project) if (ask := tally.ask_of(pods, quota, quotas))}
        entry = Entry(pods, person_in(pods[0].person), note, asks)
        entry.accelerators = max((ask.devices + sum(ask.claims.values()) for ask in asks.values()), default=0)
        if any(has_left_audience(pod, quotas.snapshot) for pod in pods):
            entry.code, entry.accelerators = QuotaCode.LEFT_AUDIENCE, sum(sum(pod.devices.values()) for pod in pods)
        elif quotas.of(project) and not all(_has_all_claims(pod, quotas.snapshot) for pod in pods):
            entry.code = QuotaCode.CLAIM
        yield entry


def has_left_audience(pod: Pod, snapshot: Snapshot) -> bool:
    """Whether the pod gets its accelerators through a profile that is no longer for its project."""
    for profile in snapshot.select(Profile, is_restricted):
        is_its_own = (profile.namespace, profile_label(profile.name)) == (pod.profile_namespace, pod.profile)
        if is_its_own and not menu.is_in_audience(profile, pod.namespace, snapshot):
            given = (
                name for each in accelerators_in(profile, pod.namespace, snapshot) for name in names_of(each, snapshot)
            )
            return bool(pod.unplaced and pod.unplaced.claim_entries) or not pod.devices.keys().isdisjoint(given)
    return False


def is_restricted(profile: Profile) -> bool:
    return profile.has_audience


def _has_all_claims(pod: Pod, snapshot: Snapshot) -> bool:
    entries = pod.unplaced.claim_entries if pod.unplaced else 0
    return len(pod.claims) >= entries and all(tally.find_claim(name, pod.namespace, snapshot) for name in pod.claims)


def _tally(quota: Quota, quotas: Quotas, started: Sequence[Pod]) -> Tally:
    """Without the nodes, the totals are the controller's."""
    counted, status, snapshot = tally.count(quota, quotas, started), quota.stored.status, quotas.snapshot
    is_counted = snapshot.knows(Node) and snapshot.knows(Pod)
    if not is_counted and (status.conditions or snapshot.availability(Node) is Availability.FORBIDDEN):
        counted.used, counted.people = status.used, Counter(status.people)
    return counted
