"""Two clusters that are made up from profiles' `status.room`: one with the least room that is there, one with the most.

Profiles may share nodes. A node that an earlier status has is left out of the later ones.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import lru_cache

import msgspec
from msgspec.structs import asdict, replace

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.profiles.menu import is_global
from hwprofiles.engine.scheduling.dra.requests import DeviceRequests
from hwprofiles.engine.scheduling.evaluation import SchedulingContext
from hwprofiles.engine.scheduling.room.profile_nodes import ProfileNodes, SeenGroup, identity
from hwprofiles.engine.scheduling.room.survey import HIDDEN
from hwprofiles.engine.scheduling.shape import PodSet
from hwprofiles.model.amounts import Amounts, added, amounts_of, written
from hwprofiles.model.dra import AllocatedDevice, Allocation, AnyResourceClaim, Device, ResourceClaim, ResourceSlice
from hwprofiles.model.karpenter import KarpenterPool
from hwprofiles.model.node import Node
from hwprofiles.model.pod import Pod
from hwprofiles.model.pod_rules import AffinityTerm, HostPort
from hwprofiles.model.profile_room import DeviceKind, Holder
from hwprofiles.model.selectors import Requirement, equal_to
from hwprofiles.model.settings import NodePool
from hwprofiles.model.snapshot import Snapshot, Table
from hwprofiles.model.taints import Taint, Toleration

NEW_NODES = "hwprofiles.dev/new-nodes"
"""The label and the taint that keep a made-up pool for one pod set."""
_IDENTITY = "identity of the pod"
"""The label by which a made-up pod's anti-affinity selects the pods in question."""
_DOMAIN = "topology domain"
"""A label that differs on every made-up node. The status has spread each anti-affinity over its domains already."""


class _Nodes(msgspec.Struct, frozen=True):
    groups: Sequence[SeenGroup]
    device_kinds: tuple[DeviceKind, ...] = ()
    tolerates_devices: bool = False

    @classmethod
    def of(cls, status: ProfileNodes, groups: Sequence[SeenGroup]) -> "_Nodes":
        return cls(groups, status.room.device_kinds, status.room.tolerates_devices)


def can_be_made_up(status: ProfileNodes) -> bool:
    """False if some amount, port or device in it cannot be read."""
    try:
        _cluster(msgspec.json.encode([_Nodes.of(status, status.groups)]), (), False)
        for group in status.room.nodes:
            amounts_of(group.allocatable_at_most)
            amounts_of(group.free_at_most)
    except (ValueError, IndexError):
        return False
    return True


class MadeUpClusters:
    def __init__(self, statuses: Sequence[ProfileNodes], context: SchedulingContext) -> None:
        def rank(each: ProfileNodes) -> tuple[bool, int]:
            """The status that shows the most comes first. That of a project's own profile shows more labels."""
            return is_global(each.profile, context.snapshot.settings), -len(each.room.device_classes)

        self._statuses = sorted(statuses, key=rank)
        self._context = context

    def least(self, pod_sets: Sequence[PodSet]) -> tuple[list[PodSet], SchedulingContext] | None:
        """Pods that fit here do fit. None if they have rules about which the statuses say nothing."""
        if any(each.may_close_more for each in self._statuses):
            return None
        for pod_set in pod_sets:
            shape, own = pod_set.shape, self._status_of(pod_set)
            is_hidden = own and not (own.shows_labels_for(shape) and own.shows_devices_for(shape))
            if is_hidden or shape.affinity or shape.anti_affinity or shape.spread or shape.queue:
                return None
        rooms, ended = [], sum(each.count for each in self._context.ended)
        reaching = list(pod_sets)  # Those that may reach the nodes of a later status.
        for status in self._statuses:
            groups = [each for each in self._new_groups(status, is_most=False) if not each.contested]
            # A node is left out for all roles or for none, since one role may take another's room there.
            for pod_set in reaching:
                groups = status.decided_for(pod_set.shape, groups)
            reaching = [each for each in reaching if not status.holds_all_nodes_for(each.shape)]
            groups = _without_roomiest(groups, ended if status.room.has_waiting_pods else 0)
            rooms.append(_Nodes.of(status, groups))
        return self._placed_in([*rooms, *self._rooms_of_ended(pod_sets)], pod_sets, is_most=False)

    def most(self, pod_sets: Sequence[PodSet]) -> tuple[list[PodSet], SchedulingContext] | None:
        """Pods that do not fit here do not fit. The sets that may reach other nodes are left out."""
        if not (relaxed := [found for each in pod_sets if (found := self._relaxed(each))]):
            return None
        claimed = (
            request for each in relaxed for request in DeviceRequests(each.shape, self._context.snapshot).claimed
        )
        tolerates = any(each.tolerations for request in claimed for each in request.alternatives)
        rooms = []
        for status in self._statuses:
            kinds = tuple(replace(kind, tainted=kind.tainted and not tolerates) for kind in status.room.device_kinds)
            rooms.append(replace(_Nodes.of(status, self._new_groups(status, is_most=True)), device_kinds=kinds))
        return self._placed_in(rooms, relaxed, is_most=True)

    def _status_of(self, pod_set: PodSet) -> ProfileNodes | None:
        key = pod_set.profile and pod_set.profile.key
        return next((each for each in self._statuses if each.profile.key == key), None)

    def _new_groups(self, status: ProfileNodes, *, is_most: bool) -> list[SeenGroup]:
        """Without the nodes of earlier statuses. Where that is hidden, the least has them once and the most twice."""
        groups = status.groups
        for earlier in self._statuses[: self._statuses.index(status)]:
            if earlier.room.is_complete and all(
                earlier.is_shared_with(status, each) is False for each in earlier.groups
            ):
                continue
            if not is_most:
                groups = [each for each in groups if status.is_shared_with(earlier, each) is False]
                continue
            has_classes = {*status.room.device_classes} <= {*earlier.room.device_classes}
            if earlier.room.is_complete and has_classes and earlier.shows_labels_for(status.placement):
                groups = [each for each in groups if not status.is_shared_with(earlier, each)]
        return groups

    def _relaxed(self, pod_set: PodSet) -> PodSet | None:
        """Without the rules about which the statuses say nothing."""
        shape, own = pod_set.shape, self._status_of(pod_set)
        if own is None or not own.holds_all_nodes_for(shape):
            return None

        def is_shown(rule: Requirement) -> bool:
            return rule.key in own.profile.node_selector or all(each.shows(rule) for each in self._statuses)

        selector = {rule.key: rule.values[0] for rule in equal_to(shape.selector) if is_shown(rule)}
        rules = [rule for rule in shape.node_rules if all(is_shown(each) for term in rule.terms for each in term)]
        may_get_any_label = any(not new.has_labels for new in own.room.new_nodes)
        hidden = {
            Toleration(taint.key, "Equal", HIDDEN): None
            for status in self._statuses
            for group in status.groups
            for taint in group.taints
            if status.hides_taint_for(shape, taint)
        }
        shape = replace(shape, selector=selector, node_rules=() if may_get_any_label else tuple(rules))
        shape = replace(shape, tolerations=(*shape.tolerations, *hidden), affinity=(), anti_affinity=(), spread=())
        return replace(pod_set, shape=shape)

    def _rooms_of_ended(self, pod_sets: Sequence[PodSet]) -> Iterator[_Nodes]:
        """Its old pods leave room that nothing else takes, unless others wait or their nodes are cordoned by now."""
        status, *others = self._statuses
        suits_all = all(status.is_tolerated_by(each.shape) and not each.shape.node_rules for each in pod_sets)
        suits_all &= not any(each.closed_to for each in status.groups)
        if others or status.room.has_waiting_pods or status.room.has_tainted_nodes or not suits_all:
            return
        for old in self._context.ended:
            if self._status_of(old) and status.holds_all_nodes_for(old.shape):
                amounts, labels = written(old.shape.requests), dict(old.shape.selector)
                yield _Nodes([SeenGroup(count=old.count, allocatable=amounts, free=amounts, labels=labels)])

    def _placed_in(
        self, rooms: Sequence[_Nodes], pod_sets: Sequence[PodSet], *, is_most: bool
    ) -> tuple[list[PodSet], SchedulingContext]:
        context, snapshot = self._context, self._context.snapshot
        freed: Amounts = {}
        for old in context.ended if is_most else ():
            freed = added(freed, old.shape.requests, old.count)
        capacity, slices, held = _cluster(msgspec.json.encode(rooms), tuple(freed.items()), is_most)
        own_claims = (AnyResourceClaim(**asdict(each)) for each in snapshot.all(ResourceClaim, context.project))
        claims = Table([*held, *own_claims])
        snapshot = snapshot.with_tables({ResourceSlice: slices, AnyResourceClaim: claims, KarpenterPool: Table()})
        pools: list[NodePool] = []
        tolerating = []
        for number, pod_set in enumerate(pod_sets):
            pools += self._pools(pod_set, str(number), is_most=is_most)
            tolerations = (*pod_set.shape.tolerations, Toleration(NEW_NODES, "Equal", str(number)))
            labels = {**pod_set.shape.labels, _IDENTITY: identity(pod_set.shape)}
            tolerating.append(replace(pod_set, shape=replace(pod_set.shape, tolerations=tolerations, labels=labels)))
        snapshot = snapshot.with_objects(replace(snapshot.settings, node_pools=tuple(pools)))
        return tolerating, dataclasses.replace(context, capacity=capacity, snapshot=snapshot)

    def _pools(self, pod_set: PodSet, number: str, *, is_most: bool) -> Iterator[NodePool]:
        """Each pod set gets its own. A prediction takes the pools of all sets to share their limits in any case."""
        if (status := self._status_of(pod_set)) is None:
            return
        shape, selector = pod_set.shape, status.profile.node_selector
        for place, new in enumerate(status.room.new_nodes):
            has_labels = new.has_labels or shape.label_keys <= selector.keys()
            if is_most or (has_labels and status.is_tolerated_by(shape) and not new.shares_limit):
                own = status.labels_of_new(place) if new.has_labels else shape.selector
                labels = {**own, **selector, NEW_NODES: str(place)}
                taints, size = (Taint(NEW_NODES, number, "NoSchedule"),), new.allocatable or written(shape.requests)
                yield NodePool(status.profile.name, labels, taints, dict(size), new.count)


def _without_roomiest(groups: Sequence[SeenGroup], nodes: int) -> list[SeenGroup]:
    """A waiting pod may take all of a node on which an old pod ends. The groups come with the most room first."""
    left = []
    for group in groups:
        left.append(replace(group, count=max(0, group.count - nodes)))
        nodes = max(0, nodes - group.count)
    return left


@lru_cache(maxsize=16)  # The search for a smaller size asks about the same cluster many times.
def _cluster(
    encoded: bytes, freed: tuple[tuple[str, int], ...], is_most: bool
) -> tuple[Capacity, Table[ResourceSlice], list[AnyResourceClaim]]:
    """`freed` is what the pods that end first hold. Their nodes are not known, so every node gets it."""
    rooms = msgspec.json.decode(encoded, type=list[_Nodes])
    nodes: list[Node] = []
    pods, slices, held = [], [], []
    for room, group in ((each, group) for each in rooms for group in each.groups):
        allocatable = amounts_of(group.allocatable | (group.allocatable_at_most if is_most else {}))
        free = added(amounts_of(group.free | (group.free_at_most if is_most else {})), dict(freed))
        used = {name: amount - free.get(name, 0) for name, amount in allocatable.items() if amount > free.get(name, 0)}
        ports, daemon_ports = (tuple(map(HostPort.parse, each)) for each in (group.host_ports, group.daemon_host_ports))
        devices = list(_devices(group, room, is_freed=bool(freed)))
        terms = _avoiding(group, Holder.RUNS) + (() if is_most else _avoiding(group, Holder.WAITS))
        leaving = Pod(name="") if freed else Pod(name="", host_ports=ports, anti_affinity=terms)
        terms = _avoiding(group, Holder.STAYS_WITH_NODE)
        daemon = Pod(name="", owner_kind="DaemonSet", host_ports=daemon_ports, anti_affinity=terms)
        for name in (f"node-{len(nodes)}" for _ in range(group.count)):
            labels = {**group.labels, _DOMAIN: name} if group.closed_to else group.labels
            nodes.append(Node(name=name, labels=labels, taints=group.taints, allocatable=allocatable))
            pods.append(replace(leaving, name=name, node=name, requests=used))
            pods.append(replace(daemon, name=f"{name}-daemon", node=name))
            for driver in dict.fromkeys(driver for driver, _, _ in devices):
                own = tuple(device for each, device, _ in devices if each == driver)
                slices.append(ResourceSlice(name=f"{name}-{driver}", driver=driver, node=name, pool=name, devices=own))
            taken = [AllocatedDevice((driver, name, each.name), "") for driver, each, is_held in devices if is_held]
            held += [AnyResourceClaim(name=name, allocation=Allocation(tuple(taken)))] if taken else []
    capacity = Capacity.of(Snapshot({Node: Table(nodes), Pod: Table(pods)}), rooms[0].tolerates_devices)
    return capacity, Table(slices), held


def _avoiding(group: SeenGroup, holder: Holder) -> tuple[AffinityTerm, ...]:
    avoided = (each for each, its_holder in group.closed_to if its_holder is holder)
    return tuple(AffinityTerm(_DOMAIN, equal_to({_IDENTITY: each}), (), ()) for each in avoided)


def _devices(group: SeenGroup, room: _Nodes, *, is_freed: bool) -> Iterator[tuple[str, Device, bool]]:
    """Each with its driver, and whether it is held."""
    for each in group.devices:
        kind = room.device_kinds[each.kind]
        device = replace(
            Device.from_json(kind.device),
            taints=(Taint(HIDDEN, "", "NoSchedule"),) if kind.tainted else (),
            other_fields=("notEvaluated",) if kind.not_evaluated else (),
        )
        for number in range(each.total):
            yield kind.driver, replace(device, name=f"{each.kind}-{number}"), number >= each.free and not is_freed
