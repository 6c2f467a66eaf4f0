"""How many new pods a project's quotas for profiles would let go."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from hwprofiles.engine.quotas.codes import QuotaCode
from hwprofiles.engine.quotas.line import Line, line_of
from hwprofiles.engine.quotas.queues import lent_through
from hwprofiles.engine.quotas.quota import Quota, Quotas, person_in
from hwprofiles.engine.quotas.waiting import budget_spent, held_by, too_small
from hwprofiles.engine.scheduling.dra.requests import DeviceRequests
from hwprofiles.engine.scheduling.kueue.flavor_search import with_flavors
from hwprofiles.engine.scheduling.kueue.topology import TopologyRequest
from hwprofiles.engine.scheduling.prediction import UNLIMITED, Gap
from hwprofiles.engine.scheduling.shape import PodSet, PodShape
from hwprofiles.model import names
from hwprofiles.model.dra import class_resource
from hwprofiles.model.finding import Finding, Fix
from hwprofiles.model.kueue import ResourceFlavor
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile_quota import ProfileQuota
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted


class ProjectLine:
    """The search for a smaller size asks about one project many times, and its line is worked out once."""

    def __init__(self, project: str, snapshot: Snapshot) -> None:
        self._project = project
        self.quotas = Quotas.shared(snapshot)

    @cached_property
    def line(self) -> Line:
        return line_of(self._project, self.quotas)


class Demand(NamedTuple):
    """What some pod sets ask of one quota."""

    quota: Quota
    sizes: list[tuple[int, int]]
    """An amount and a count for each pod set, the smallest first."""
    at_once: int
    """The least that must fit for anything to start."""
    person: str
    """Empty where it is not known who would create them."""
    is_queued: bool

    @property
    def most(self) -> int | None:
        return self.quota.most(queued=self.is_queued)

    @property
    def subject(self) -> str:
        return f"{self.quota.resource} of profile {quoted(self.quota.profile.name)}"


def demands_of(pod_sets: Sequence[PodSet], project: str, quotas: Quotas) -> Iterator[Demand]:
    by_quota: dict[Quota, list[tuple[PodSet, int]]] = {}
    for each in pod_sets:
        for quota in quotas.within_reach(project, each.shape.selector, each.shape.node_affinity):
            if (amount := _asked(each.shape, quota, quotas)) is not None:
                by_quota.setdefault(quota, []).append((each, amount))
    for quota, asking in by_quota.items():
        if quota.has_limits or quota.is_lent:
            together = sum(amount * each.together for each, amount in asking)
            at_once = max(together, *(amount for _, amount in asking))
            creator = asking[0][0].shape.annotations.get(names.CREATED_BY)
            sizes = sorted((amount, each.count) for each, amount in asking)
            yield Demand(quota, sizes, at_once, person_in(creator) if creator else "", asking[0][0].shape.is_lent)


def never_fits(demand: Demand, snapshot: Snapshot) -> Finding | None:
    if demand.most is None or demand.at_once <= demand.most:
        return None
    return Finding(QuotaCode.TOO_SMALL, too_small(demand.quota, demand.at_once, snapshot, queued=demand.is_queued))


def borrows(demand: Demand, used: int) -> bool:
    needs = demand.at_once if demand.sizes[-1][1] == UNLIMITED else sum(amount * pods for amount, pods in demand.sizes)
    return demand.is_queued and used + needs > (demand.quota.limits.gpus or 0)


def without_our_queue(shape: PodShape, snapshot: Snapshot) -> PodShape:
    """A member cannot read Kueue's objects, and we know what ours hold. Only Kueue's own steps evaluate a topology."""
    profile = lent_through(shape.queue, shape.namespace, snapshot) if shape.queue else None
    flavor = snapshot.get(ResourceFlavor, profile.flavor) if profile else None
    if flavor is None or TopologyRequest.of(shape.annotations).levels:
        return shape
    return replace(with_flavors(shape, [flavor]), queue="", is_lent=True)


def limits_on(demand: Demand, line: Line, snapshot: Snapshot) -> Iterator[tuple[int, Finding]]:
    """What each of the quota's limits leaves, and how to say so."""
    quota, held, limits = demand.quota, line.tallies[demand.quota], demand.quota.limits
    see_line = Fix("See the line.", f"hwp queue list -n {quota.project}")
    if quota.is_budget_spent:
        yield 0, Finding(QuotaCode.BUDGET, budget_spent(quota, snapshot))
    if demand.is_queued and (most := quota.with_borrowing) is not None:
        cause = f"The project holds {held.used} {demand.subject}, and may hold {most}. Work beyond that waits."
        yield max(0, most - held.used), Finding(QuotaCode.FULL, cause)
    elif limits.gpus is not None:
        ahead = (
            line.waiting_for(quota, QuotaCode.FULL, QuotaCode.BEHIND)
            if snapshot.knows(Pod)
            else quota.stored.status.waiting
        )
        waiting = f", and {ahead} more {'is' if ahead == 1 else 'are'} waited for" if ahead else ""
        holds = f"The project holds {held.charged} of its {limits.gpus} {demand.subject}{waiting}."
        reason = Finding(QuotaCode.FULL, f"{holds} Pods beyond that wait.", fix=see_line if ahead else None)
        yield max(0, limits.gpus - held.charged - ahead), reason
    if limits.per_person is not None:
        own = held.people[demand.person]
        has = f", and {held_by(demand.person, held)}" if own else ""
        cause = f"Each person may hold {limits.per_person} {demand.subject}{has}. Pods beyond that wait."
        yield max(0, limits.per_person - own), Finding(QuotaCode.PERSON, cause)


def returned(ending: Demand) -> ProfileQuota:
    """For someone who may not list pods: the status once these have ended."""
    status, total = ending.quota.stored.status, sum(amount * pods for amount, pods in ending.sizes)
    held = min(total, status.people.get(ending.person, status.used))
    people = dict(Counter(status.people) - Counter({ending.person: held}))
    after = replace(status, used=status.used - held, waiting=max(0, status.waiting - (total - held)), people=people)
    return replace(ending.quota.stored, status=after)


def unknown_person(demand: Demand, line: Line) -> Iterator[Finding]:
    if demand.quota.limits.per_person is not None and not demand.person and +line.tallies[demand.quota].people:
        message = f"We do not know who asks, so what you already hold of the {demand.subject} was not checked"
        yield Finding(Gap.QUOTA, f"{message} against the limit for each person. That limit applies all the same.")


def _asked(shape: PodShape, quota: Quota, quotas: Quotas) -> int | None:
    """None for a pod that asks for none of the quota's resource, or gets it through another queue."""
    named = [amount for resource, amount in shape.requests.items() if resource in quota.names]
    claimed = DeviceRequests(shape, quotas.snapshot).per_pod if shape.claims else {}
    named += (amount for device_class, amount in claimed.items() if class_resource(device_class) in quota.names)
    is_elsewhere = lent_through(shape.queue, quota.project, quotas.snapshot) or (shape.is_lent and not quota.is_lent)
    return None if is_elsewhere or not (named or quota.names & shape.bounds.keys()) else sum(named)
