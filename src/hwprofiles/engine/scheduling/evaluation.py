"""Evaluates some pod sets in the steps that their pods would take: quota, queue, nodes and pools.

Each step either decides the verdict or lets the pods pass. The reasons of the step that decides come first.
"""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.quotas.waiting import TAKES_BACK
from hwprofiles.engine.scheduling.dra.devices import DeviceRoom
from hwprofiles.engine.scheduling.dra.requests import DeviceRequests
from hwprofiles.engine.scheduling.kueue.flavors import assign, partially_admitted
from hwprofiles.engine.scheduling.kueue.queue import Route
from hwprofiles.engine.scheduling.neighbours import PodRange
from hwprofiles.engine.scheduling.node_reasons import reasons_for
from hwprofiles.engine.scheduling.packing import Batch, placed_together
from hwprofiles.engine.scheduling.placement import Placement
from hwprofiles.engine.scheduling.pools import PoolOffer, Pools
from hwprofiles.engine.scheduling.prediction import UNLIMITED, FitCode, Gap, Verdict, add_to_files
from hwprofiles.engine.scheduling.profile_quota import ProjectLine, without_our_queue
from hwprofiles.engine.scheduling.quota import QuotaRoom, with_quota_returned
from hwprofiles.engine.scheduling.shape import Effect, PodSet, PodShape
from hwprofiles.engine.scheduling.waiting_pods import Competition, compete
from hwprofiles.model.cluster import PriorityClass
from hwprofiles.model.dra import AnyResourceClaim
from hwprofiles.model.finding import Finding, distinct
from hwprofiles.model.pod import Pod
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.text import counted, listed, quoted

# These say what other nodes are like, which matters less than a pool with the right labels.
_ABOUT_OTHER_NODES = (FitCode.SELECTOR, FitCode.NOT_OFFERED, FitCode.NO_NODES)


@dataclasses.dataclass(frozen=True)
class SchedulingContext:
    """Where pods are to run, and how they get there."""

    project: str | None
    capacity: Capacity
    snapshot: Snapshot
    is_gang: bool = False
    gangs: int = 1
    queues_templates: bool = False
    """Kueue reads the templates and not the pods, so it does not see what the API server adds to those."""
    pods_exist: bool = False
    """Then the project's quota counts them already, and they have all their tolerations."""
    counts_waiting: bool = True
    """Whether other pods that already wait go first."""
    ended: Sequence[PodSet] = ()
    """The running pods that have ended to make way for these."""

    @cached_property
    def project_line(self) -> ProjectLine:
        project, snapshot = self.project or "", self.snapshot
        return snapshot.once((ProjectLine, project), lambda: ProjectLine(project, snapshot))

    def without(
        self, pods: Collection[Pod], pod_sets: Sequence[PodSet], unseen: Iterable[str] = ()
    ) -> "SchedulingContext":
        """Once these pods of the project have ended. `pod_sets` says what its quotas charge for them.

        `unseen` names those that the caller knows of, but may not list.
        """
        names = {pod.name for pod in pods}.union(unseen)
        snapshot = with_quota_returned(self.snapshot, self.project or "", pod_sets, names)
        released = [
            replace(claim, allocation=None, reserved_for=())
            for claim in snapshot.all(AnyResourceClaim, self.project)
            if claim.reserved_for and names.issuperset(claim.reserved_for)
        ]
        return dataclasses.replace(
            self, capacity=self.capacity.without(pods), snapshot=snapshot.with_objects(*released)
        )


class Evaluation:
    """A pod set of `UNLIMITED` pods asks how many fit, and is ready if one does."""

    def __init__(self, pod_sets: Sequence[PodSet], context: SchedulingContext) -> None:
        capacity, snapshot = context.capacity, context.snapshot
        self.context = context
        pod_sets = [replace(each, shape=without_our_queue(each.shape, snapshot)) for each in pod_sets]
        self._tolerates = False if context.pods_exist else capacity.tolerates_devices
        if self._tolerates and not context.queues_templates:
            pod_sets = [replace(each, shape=each.shape.tolerating_devices()) for each in pod_sets]
        if len(pod_sets) == 1 and context.is_gang:
            pod_sets = [partially_admitted(pod_sets[0], context.project, capacity, snapshot)]
        self.pod_sets = pod_sets
        self._is_open_ended = any(each.count == UNLIMITED for each in pod_sets)
        self.needed = 1 if self._is_open_ended else sum(each.count for each in pod_sets)
        if context.pods_exist:
            self.quota = QuotaRoom(pod_sets, context.project, Snapshot({}))
        else:
            self.quota = QuotaRoom(pod_sets, context.project, snapshot, context.project_line)
        self.queue = assign(pod_sets, context.project, capacity, snapshot, is_gang=context.is_gang, gangs=context.gangs)
        self.pools = Pools(snapshot, capacity)
        self._placements: list[Placement] = []
        self._offers: dict[Placement, list[PoolOffer]] = {}
        self._obstacles = [reason for each in pod_sets for reason in each.all_obstacles]
        for shape in (each.shape for each in pod_sets if each.shape.claims and not capacity.knows_use):
            self._obstacles += DeviceRequests(shape, snapshot).obstacles  # Otherwise the nodes' reasons name them.
        self._sees_nodes = capacity.node_availability is Availability.KNOWN
        self._admitted = sum(route.count for route in self.queue.admitted)
        self._alone = self._together(self.queue.admitted, ever=False)
        self.competition = Competition(self._alone)
        if context.counts_waiting and not context.pods_exist:
            batches = [Batch(self.placement(route.shape), route.count) for route in self.queue.admitted]
            self.competition = compete(batches, self._alone, capacity, snapshot)
        self._on_nodes = self.competition.placed

    def placement(self, shape: PodShape, *, ever: bool = False) -> Placement:
        if self._tolerates and self.context.queues_templates:
            shape = shape.tolerating_devices()
        for known in self._placements:
            if known.ever == ever and known.shape == shape:
                return known
        self._placements.append(Placement(shape, self.context.capacity, self.context.snapshot, ever=ever))
        return self._placements[-1]

    def offers(self, shape: PodShape) -> list[PoolOffer]:
        if (placement := self.placement(shape)) not in self._offers:
            self._offers[placement] = self.pools.offers(placement.shape)
        return self._offers[placement]

    def _together(self, routes: Sequence[Route], *, ever: bool) -> PodRange:
        return placed_together([Batch(self.placement(route.shape, ever=ever), route.count) for route in routes])

    @cached_property
    def placed(self) -> PodRange:
        if self.queue.is_stopped:
            return PodRange(0, 0)
        if self._obstacles:
            is_about_all = all(each.all_obstacles and not each.not_evaluated(Effect.ANY) for each in self.pod_sets)
            return PodRange(0, 0 if is_about_all else self.needed - 1)
        if self.verdict is Verdict.UNKNOWN or not self.context.capacity.knows_use or self._undecided:
            return PodRange(0, self.needed if self.verdict is not Verdict.UNFIT or self.needed > 1 else 0)
        allowed, (low, high) = self.quota.pods_now, self._on_nodes
        # Which pods the quota lets through matters only if they differ, and some of them have no room.
        is_sure = len(self.pod_sets) == 1 or low == self._admitted or allowed.low >= self.needed
        return PodRange(min(low, allowed.low) if is_sure and not self._may_hold_back else 0, min(high, allowed.high))

    @cached_property
    def _undecided(self) -> list[Finding]:
        """What could not be evaluated, and may change the count either way."""
        is_short = self._on_nodes.low < self.needed
        return [
            *(reason for each in self.pod_sets for reason in each.not_evaluated(Effect.ANY)),
            *(reason for each in self._devices for reason in (*each.unknown, *(each.uncounted if is_short else ()))),
        ]

    @cached_property
    def _may_hold_back(self) -> list[Finding]:
        """What was not evaluated, and could keep the pods from starting. With any of it, they are never `ready`."""
        found = [gap for each in self.pod_sets for gap in each.not_evaluated(Effect.FEWER)]
        found += (*self.queue.gaps, *(gap for each in self._devices for gap in each.gaps))
        if self.context.ended and self.context.counts_waiting and (pending := self.queue.pending):
            message = (
                f"Kueue has {counted(pending, 'pending Workload')}, which may get the quota that its old pods free."
            )
            found.insert(0, Finding(Gap.WAITING_PODS, message))
        return found

    @cached_property
    def _devices(self) -> list[DeviceRoom]:
        placements = (self.placement(route.shape) for route in (*self.queue.admitted, *self.queue.routes))
        return [each.devices for each in placements if each.devices]

    @property
    def verdict(self) -> Verdict:
        return self._decision[0]

    def reasons(self) -> tuple[Finding, ...]:
        """The deciding cause first."""
        verdict, deciding = self._decision
        if verdict is Verdict.READY and not self._is_open_ended:
            return ()
        if self.quota.takes_back and verdict in (Verdict.BUSY, Verdict.UNKNOWN) and not self._limits():
            return distinct((TAKES_BACK, *deciding(), *self._hardware_reasons()))
        others = (self._refusals, self._hardware_reasons, self._queue_reasons, self._limits)
        return distinct(reason for reasons in (deciding, *others) for reason in reasons())

    @cached_property
    def _decision(self) -> tuple[Verdict, Callable[[], Iterable[Finding]]]:
        steps = (
            (self._can_be_created, self._refusals),
            (self._has_queue, self._queue_reasons),
            (self._has_hardware, self._hardware_reasons),
            (self._is_within_limits, self._tightest_limit),
            (self._has_room_now, self._tightest_limit),
            (self._can_scale_up, self._pool_reasons),
        )
        return next((verdict, reasons) for decide, reasons in steps if (verdict := decide()))

    def _can_be_created(self) -> Verdict | None:
        """Whether the API server would take the pods at all."""
        if not self.quota.ever or any(reason.code != FitCode.QUOTA_IN_USE for reason in self._obstacles):
            return Verdict.UNFIT
        return Verdict.BUSY if self._obstacles else None

    def _has_queue(self) -> Verdict | None:
        """Whether Kueue could ever admit them. Pods without a queue pass."""
        if not self.queue.is_known:
            return Verdict.UNKNOWN
        return None if self._has_routes else Verdict.UNFIT

    def _has_hardware(self) -> Verdict | None:
        """Whether the nodes or pools could hold them if other pods left."""
        if self._undecided:
            return Verdict.UNKNOWN
        if not self._sees_nodes or self._could_ever:
            return None
        may_grow = any(offer.reason is None for route in self.queue.routes for offer in self.offers(route.shape))
        return Verdict.UNKNOWN if may_grow else Verdict.UNFIT

    def _is_within_limits(self) -> Verdict | None:
        """Whether what is left of the quota and of the queue lets them through now."""
        capacity = self.context.capacity
        is_held = self.quota.pods_now.high < self.needed or self.queue.is_stopped
        only_pools_given = capacity.node_availability is Availability.NOT_GIVEN and self._could_ever
        if capacity.knows_use or only_pools_given:
            return Verdict.BUSY if is_held or self._admitted < self.needed else None
        # Waiting for quota is certain for a workload. A profile's status would say more about its nodes.
        return Verdict.BUSY if is_held and (self._could_ever or not self._is_open_ended) else Verdict.UNKNOWN

    def _has_room_now(self) -> Verdict | None:
        if self._on_nodes.low >= self.needed and not self._may_hold_back:
            return Verdict.READY
        return Verdict.UNKNOWN if self._on_nodes.high >= self.needed else None

    def _can_scale_up(self) -> Verdict:
        if not self._pools_suffice:
            return Verdict.BUSY
        return Verdict.UNKNOWN if self._may_hold_back or self._is_beyond_pools else Verdict.SCALABLE

    @property
    def _is_beyond_pools(self) -> bool:
        return any(each.shape.has_rules_beyond_a_node and self._new_room(each.shape) for each in self.pod_sets)

    @property
    def _has_routes(self) -> bool:
        return {each.name for each in self.pod_sets} <= {route.pod_set for route in self.queue.routes}

    def _new_room(self, shape: PodShape) -> int:
        return min(UNLIMITED, sum(offer.room for offer in self.offers(shape)))

    @cached_property
    def _could_ever(self) -> bool:
        routes = self.queue.routes
        if self._alone.high >= self.needed or not self._has_routes:
            return self._has_routes
        if self._is_open_ended:
            return any(self.placement(route.shape).room or self._new_room(route.shape) for route in routes)
        if len(routes) == len(self.pod_sets) and not any(self._new_room(route.shape) for route in routes):
            return self._together(routes, ever=True).high >= self.needed
        total = max if self.context.is_gang and self.context.gangs == 1 else sum
        return all(
            total([self._most_ever(route) for route in routes if route.pod_set == each.name]) >= each.count
            for each in self.pod_sets
        )

    def _most_ever(self, route: Route) -> int:
        return min(route.count, self.placement(route.shape, ever=True).placed.high + self._new_room(route.shape))

    @property
    def _pools_suffice(self) -> bool:
        routes = self.queue.admitted
        if self._is_open_ended:
            return any(self._new_room(route.shape) for route in routes)
        lost = self._alone.low - self._on_nodes.low
        short = [
            (max(0, route.count - self.placement(route.shape).placed.low) + lost, self._new_room(route.shape))
            for route in routes
        ]
        share = sum(pods / room if room else 2 for pods, room in short if pods > 0)
        return share <= 1 and any(room for _, room in short)

    def _refusals(self) -> list[Finding]:
        return [*self._obstacles, *self.quota.refusals]

    def _queue_reasons(self) -> list[Finding]:
        return self.queue.reasons

    def _limits(self) -> list[Finding]:
        if not self.quota.ever:
            return []
        waiting = [self.competition.reason] if self._on_nodes.high < self._alone.high else []
        return [*self.quota.reasons_below(self._on_nodes.high), *self._queue_limits, *waiting]

    @property
    def _queue_limits(self) -> list[Finding]:
        """Any queue runs out for `UNLIMITED` pods. That is no reason where the nodes run out before it does."""
        nodes_run_out = self._is_open_ended and 0 < self._on_nodes.high < self._admitted
        return [] if nodes_run_out else self.queue.limits

    def _tightest_limit(self) -> Iterator[Finding]:
        """The quota and the queue come before the nodes, unless the nodes allow fewer pods still."""
        yield from (reason for reason in self.queue.reasons if reason.code == FitCode.QUEUE_STOPPED)
        yield from self._flavors_without_room()
        nodes_decide = self._on_nodes.high < min(self.quota.pods_now.high, self._admitted) and not self._queue_limits
        if not (self._lacks_room and nodes_decide):
            yield from self._limits()

    def _pool_reasons(self) -> Iterator[Finding]:
        if self.verdict is Verdict.SCALABLE:
            yield from (reason for reason in self._of_pools if reason.code == FitCode.POOL_CAN_GROW)
        yield from self._tightest_limit()

    @cached_property
    def _of_pools(self) -> list[Finding]:
        return [offer.reason for route in self.queue.routes for offer in self.offers(route.shape) if offer.reason]

    @property
    def _lacks_room(self) -> bool:
        return self._alone.high < min(self._admitted, self.needed) or not self._could_ever

    def _hardware_reasons(self) -> Iterator[Finding]:
        """The nodes that nearly suit, then the pools, and last the nodes that are of another sort."""
        yield from self._flavors_without_room()
        is_explained = self._sees_nodes and not self._obstacles and not self._undecided
        is_wanted = self._lacks_room or self.verdict is Verdict.READY
        nodes = list(self._node_reasons()) if is_explained and is_wanted else []
        yield from (reason for reason in nodes if reason.code not in _ABOUT_OTHER_NODES)
        stuck = [reason for reason in self._of_pools if reason.code != FitCode.POOL_CAN_GROW]
        yield from stuck if self._lacks_room else ()
        if len(stuck) == len(self._of_pools):
            yield from (each for each in nodes if each.code in _ABOUT_OTHER_NODES and not (stuck and each.nodes))

    def _flavors_without_room(self) -> Iterator[Finding]:
        """Kueue counts quota and not nodes, so it may pick a flavor without room although another has some."""
        has_choice = len(self.queue.routes) > len(self.pod_sets)
        for route in self.queue.admitted if has_choice and self.context.capacity.knows_use else ():
            room = self.placement(route.shape).placed.high + self._new_room(route.shape)
            if room < (1 if self._is_open_ended else route.count):
                pods = f"the next {counted(route.count, 'pod')}" if self._is_open_ended else "it"
                message = (
                    f"Kueue would admit {pods} to the flavor {route.name}, which has quota but "
                    f"{f'nodes with room for only {room}' if room else 'no node with room'}. "
                    "Lower that quota to what its nodes hold."
                )
                yield Finding(FitCode.FLAVOR_WITHOUT_ROOM, message)
            if room:
                return

    def _node_reasons(self) -> Iterator[Finding]:
        ever = not (self._could_ever or self._is_open_ended)
        routes = self.queue.routes if ever or self._is_open_ended else self.queue.admitted
        placements = [(route, self.placement(route.shape, ever=ever)) for route in routes]
        short = [(route, each) for route, each in placements if each.placed.high < route.count]
        when = "even if other pods left" if ever else "now"
        if placements and not (short or self._is_open_ended):
            message = f"The nodes have room for each role of its {self.needed} pods, but not for all together, {when}."
            yield Finding(FitCode.ROOM_FOR_SOME, f"{message} Run fewer, or ask for less.")
        reserved = () if self._is_open_ended else self.context.snapshot.settings.reserved_taints
        for route, placement in short:
            reasons = reasons_for(placement, self.pools.nodes, reserved)
            if not self._is_open_ended:
                reasons = [*_shortfall(placement, route.count, when), *reasons]
            yield from (self._under(route, reason) for reason in reasons)

    def _under(self, route: Route, reason: Finding) -> Finding:
        has_roles = len({each.name for each in self.pod_sets}) > 1
        prefix = (f"{route.pod_set}: " if has_roles else "") + (f"Flavor {route.name}: " if route.flavors else "")
        return replace(reason, cause=prefix + reason.cause)

    def gaps(self) -> tuple[Finding, ...]:
        """What makes the verdict unknown comes first."""
        return tuple(dict.fromkeys(self._gaps()))

    def _gaps(self) -> Iterator[Finding]:
        capacity, (low, high) = self.context.capacity, self._on_nodes
        if not self.queue.is_known:
            yield from self.queue.gaps
        yield from self._undecided
        if self.competition.waiting and low < high:
            yield self.competition.gap
        yield from self._may_hold_back
        if self.verdict is Verdict.UNKNOWN and self._on_nodes.high < self.needed and self._is_beyond_pools:
            message = "A pool can start nodes, but its pod affinity and topology spread are not evaluated for those."
            yield Finding(Gap.CONSTRAINTS, message)
        if capacity.node_availability is Availability.NOT_GIVEN:
            yield Finding(Gap.NODES, "The files hold no nodes.", fix=add_to_files("nodes,pods"))
        elif not self._sees_nodes:
            yield Finding(Gap.NODES, "The nodes could not be read, which takes the right to list them.")
        elif capacity.pod_availability is Availability.FORBIDDEN:
            yield Finding(Gap.PODS, "The nodes' use could not be read, which takes the right to list all pods.")
        elif self._alone.low < self._alone.high and (self._is_open_ended or self.verdict is Verdict.UNKNOWN):
            message = f"Between {low} and {high} pods would be placed, depending on the nodes that the scheduler picks."
            yield Finding(Gap.ORDER, message)
        for route in self.queue.routes if self.verdict is not Verdict.READY else ():
            yield from (offer.gap for offer in self.offers(route.shape) if offer.gap)
            yield from self.pools.gaps()
        if self._sees_nodes and capacity.pod_availability is Availability.NOT_GIVEN:
            yield Finding(Gap.PODS, "The files hold no pods, so every node is counted as empty.")
        yield from self.queue.remarks
        yield from self.quota.gaps
        for each in self.pod_sets:
            yield from each.not_evaluated(Effect.NONE)
            yield from self._gaps_of(each.shape)
        for placement in self._placements:
            yield from (*placement.devices.uncounted, *placement.devices.remarks) if placement.devices else ()

    def _gaps_of(self, shape: PodShape) -> Iterator[Finding]:
        blocking = {taint.key for placement in self._placements for taint in placement.tainted}
        if self._tolerates is None and (named := blocking.intersection(shape.devices)):
            message = (
                f"An API server with the ExtendedResourceToleration plugin tolerates the taint {listed(sorted(named))} "
                "by itself. Nothing shows that this one has it."
            )
            yield Finding(Gap.DEVICE_TOLERATION, message)
        priority = self.context.snapshot.get(PriorityClass, shape.priority_class)
        may_preempt = priority and priority.value > 0 and priority.preemption_policy != "Never"
        waits_for_nodes = self.verdict is Verdict.BUSY and self._on_nodes.high < min(self._admitted, self.needed)
        if priority and may_preempt and not priority.is_default and waits_for_nodes:
            message = f"With the priority class {quoted(shape.priority_class)}, it may evict pods of lower priority."
            yield Finding(Gap.PREEMPTION, message)


def _shortfall(placement: Placement, pods: int, when: str) -> Iterator[Finding]:
    """Why nodes that have room do not take all the pods."""
    most, room = placement.placed.high, placement.room
    limits = [limit for limit in placement.neighbours.limits if limit.placed(room, room).high < sum(room.values())]
    share = f"{f'only {most}' if most else 'none'} of the {pods} pods" if pods > 1 else "no pod"
    if limits:
        limit = min(limits, key=lambda limit: limit.placed(room, room).high)
        yield Finding(limit.code, f"{limit.message} That leaves room for {share} {when}.")
    elif most:
        yield Finding(FitCode.ROOM_FOR_SOME, f"The nodes have room for {share} {when}. Run fewer, or ask for less.")
