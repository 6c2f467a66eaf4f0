"""What a check is given, and what it answers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, StrEnum
from functools import cached_property
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from hwprofiles.engine.hardware.accelerators import gives
from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.census import Census
from hwprofiles.engine.profiles.menu import ProfileState, state_of
from hwprofiles.engine.scheduling.pools import Pools
from hwprofiles.engine.scheduling.prediction import Prediction, Verdict
from hwprofiles.engine.scheduling.profile_fit import fit
from hwprofiles.engine.sharing.audience import projects_in
from hwprofiles.model.api import ApiKind, Stored
from hwprofiles.model.finding import Finding, Fix, Severity
from hwprofiles.model.node import Node
from hwprofiles.model.objects import Json
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile import Profile
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.snapshot import Availability, Snapshot, Table
from hwprofiles.model.syntax import is_device

Reach = frozenset[tuple[str, str]]
"""Accelerators, each as the name of a node or pool and a resource."""


class Answer(Enum):
    """What became of a dry run that only our webhook knows to refuse."""

    REFUSED = "refused"
    ADMITTED = "admitted"
    CALL_FAILED = "call failed"
    NOT_TRIED = "not tried"


class Probe(Struct, frozen=True):
    answer: Answer
    detail: str = ""


class Certificate(Struct, frozen=True):
    issued: datetime
    expires: datetime
    is_trusted: bool = True
    """Signed by one of the authorities in the webhooks' configuration."""


class Lease(Struct, frozen=True):
    holder: str = ""
    renewed: datetime | None = None
    annotations: dict[str, str] = {}


class Live(Struct, frozen=True, kw_only=True):
    """What only a cluster can tell. None stands for what the caller may not read."""

    now: datetime
    served: dict[tuple[str, str], ApiKind]
    """Our own kinds and the workloads', by group and kind."""
    probe: Probe
    authorities: tuple[Certificate, ...] = ()
    serving: tuple[Certificate, ...] | None = None
    lease: Lease | None = None
    settings_lag: bool = False
    """The status of Settings is still about an earlier version of them."""


class NotCheckedError(Exception):
    """Ends a check whose inputs could not be read. Its text says why."""


@dataclass(frozen=True)
class Facts:
    snapshot: Snapshot
    live: Live | None = None
    project: str | None = None
    """Set where the caller may read only this project's profiles and the global ones."""
    _reaches: dict[object, Reach] = field(default_factory=dict, init=False)
    _parts: dict[object, tuple[Capacity, Snapshot]] = field(default_factory=dict, init=False)

    @cached_property
    def capacity(self) -> Capacity:
        return Capacity.of(self.snapshot)

    @cached_property
    def profiles(self) -> list[Profile]:
        return sorted(self.snapshot.all(Profile), key=lambda profile: (profile.namespace, profile.name))

    @cached_property
    def enabled_profiles(self) -> list[Profile]:
        return [each for each in self.profiles if state_of(each, self.snapshot.settings) is ProfileState.ENABLED]

    @cached_property
    def projects(self) -> list[str]:
        return projects_in(self.snapshot)

    @cached_property
    def census(self) -> Census:
        return Census(self.capacity, self.snapshot)

    @cached_property
    def nodes_and_pools(self) -> list[Node]:
        return [*self.snapshot.all(Node), *Pools(self.snapshot, self.capacity).nodes]

    @property
    def accelerators(self) -> set[str]:
        """Those that some node has."""
        return self.census.resources

    def reach(self, profile: Profile) -> Reach:
        """The accelerators that the profile gives. Projects often have copies of one, so those share the result."""
        selector = frozenset(profile.node_selector.items())
        listed = frozenset((allowed.resource, allowed.resource_type) for allowed in profile.ranges)
        key = (bool(profile.queue), profile.flavor, bool(profile.claim_template), selector, profile.tolerations, listed)
        if key not in self._reaches:
            self._reaches[key] = frozenset(
                (node.name, resource)
                for node in self._candidates(profile)
                for resource in self.census.offered_by(node).union(filter(is_device, node.allocatable))
                if gives(profile, node, resource, self.snapshot)
            )
        return self._reaches[key]

    def giving(self, accelerators: Iterable[tuple[str, str]]) -> list[Profile]:
        """The profiles whose `reach` has any of these, in the order of `profiles`."""
        by_reach, reaches = self._by_reach
        found = {reach for accelerator in accelerators for reach in reaches.get(accelerator, ())}
        return sorted((each for reach in found for each in by_reach[reach]), key=attrgetter("namespace", "name"))

    @cached_property
    def _by_reach(self) -> tuple[dict[Reach, list[Profile]], dict[tuple[str, str], list[Reach]]]:
        by_reach: dict[Reach, list[Profile]] = {}
        for profile in self.profiles:
            by_reach.setdefault(self.reach(profile), []).append(profile)
        reaches: dict[tuple[str, str], list[Reach]] = {}
        for reach in by_reach:
            for accelerator in reach:
                reaches.setdefault(accelerator, []).append(reach)
        return by_reach, reaches

    def fit(self, profile: Profile, amounts: Mapping[str, Quantity] | None = None) -> Prediction:
        """Tries the profile's own nodes first, so that a profile for each project does not cost all nodes each time.

        The verdict says only whether its pods could ever run, because the other pods are left out there.
        """
        selector = frozenset(profile.node_selector.items())
        if selector and not profile.queue:
            if selector not in self._parts:
                nodes = [node for node in self._candidates(profile) if self.capacity.node(node.name) is node]
                daemons = (pod for node in nodes for pod in self._daemons.get(node.name, ()))
                self._parts[selector] = Capacity(nodes, daemons), self.snapshot.with_tables({Node: Table(nodes)})
            answer = fit(profile, *self._parts[selector], amounts=amounts, with_size=False)
            if answer.verdict in (Verdict.READY, Verdict.BUSY):
                return answer
        return fit(profile, self.capacity, self.snapshot, amounts=amounts, with_size=False)

    def _candidates(self, profile: Profile) -> list[Node]:
        """The nodes and pools that have the rarest of the labels that it selects."""
        labels = () if profile.queue else profile.node_selector.items()
        return min((self._nodes_by_label.get(label, []) for label in labels), key=len, default=self.nodes_and_pools)

    @cached_property
    def _daemons(self) -> dict[str, list[Pod]]:
        by_node: dict[str, list[Pod]] = {}
        for pod in self.snapshot.all(Pod):
            if pod.stays_with_node:
                by_node.setdefault(pod.node, []).append(pod)
        return by_node

    @cached_property
    def _nodes_by_label(self) -> dict[tuple[str, str], list[Node]]:
        index: dict[tuple[str, str], list[Node]] = {}
        for node in self.nodes_and_pools:
            for label in node.labels.items():
                index.setdefault(label, []).append(node)
        return index

    def require(self, *models: type[Stored]) -> None:
        if why := self.why_unknown(*models):
            raise NotCheckedError(why)

    def require_cluster(self, why: str = "It needs a cluster, not files.") -> Live:
        if self.live is None:
            raise NotCheckedError(why)
        return self.live

    def why_unknown(self, *models: type[Stored]) -> str:
        """Empty where all of these kinds could be read."""
        for model in models:
            match self.snapshot.availability(model):
                case Availability.FORBIDDEN:
                    scope = " across the cluster" if model.api.namespaced else ""
                    return f"You may not list {model.api.plural}{scope}."
                case Availability.NOT_INSTALLED:
                    return f"The cluster does not serve {model.api.plural}."
                case Availability.NOT_GIVEN:
                    return f"The files hold no {model.api.plural}."
        return ""


class CheckStatus(StrEnum):
    OK = "ok"
    WARNING = "warning"
    ERROR = "error"
    NOT_CHECKED = "not-checked"


class Outcome(Struct, frozen=True):
    status: CheckStatus
    summary: str
    problems: tuple[Finding, ...] = ()


def error(cause: str, fix: str, *manifests: Json, run: str = "") -> Finding:
    """These findings have no code, because the name of the check identifies them."""
    return Finding("", cause, fix=Fix(fix, run, manifests))


def warning(cause: str, fix: str, *manifests: Json, run: str = "") -> Finding:
    return replace(error(cause, fix, *manifests, run=run), severity=Severity.WARNING)


def outcome(problems: Iterable[Finding], if_none: str) -> Outcome:
    found = tuple(sorted(problems, key=lambda problem: not problem.is_error))
    if not found:
        return Outcome(CheckStatus.OK, if_none)
    more = f" And {len(found) - 1} more." if len(found) > 1 else ""
    return Outcome(CheckStatus(found[0].severity), found[0].cause + more, found)
