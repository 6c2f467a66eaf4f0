"""Sorts the nodes for one shape, as the scheduler would: which take it, how often, and what rules out the rest."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import compress

from msgspec import Struct

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.index import Group
from hwprofiles.engine.scheduling.dra.devices import DeviceRoom
from hwprofiles.engine.scheduling.neighbours import Neighbours, PodRange, Room, placed_within
from hwprofiles.engine.scheduling.prediction import UNLIMITED
from hwprofiles.engine.scheduling.shape import Bounds, NodeRule, PodShape
from hwprofiles.model.amounts import Amounts
from hwprofiles.model.node import Node
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.taints import Taint


class Shortage(Struct):
    """The nodes that have too little of one resource, and the most that any of them has."""

    nodes: list[str] = []
    most: int = 0
    most_allocatable: int = 0


class Placement:
    """A node with the wrong labels or no such device is ruled out for that alone; any other, for all that applies.

    With `ever`, the nodes have only their DaemonSets' pods.
    """

    def __init__(self, shape: PodShape, capacity: Capacity, snapshot: Snapshot, *, ever: bool = False) -> None:
        self.shape = shape
        self.capacity = capacity
        self.ever = ever
        self._snapshot = snapshot
        self.room: dict[str, int] = {}
        """The nodes that could hold one, each with how many more it takes, apart from `neighbours.limits`."""
        self.open_groups: list[Group] = []
        """Those whose labels and taints let the pod in, whatever its size."""
        self.not_offering: dict[str, list[Group]] = {}
        self.ruled_out: dict[NodeRule, list[str]] = {}
        self.tainted: dict[Taint, list[str]] = {}
        self.too_small: dict[str, Shortage] = {}
        self.in_use: dict[str, Shortage] = {}
        has_devices = shape.claims or shape.devices or shape.shared_gpus
        self.devices = DeviceRoom(shape, capacity, snapshot) if has_devices else None
        self.without_devices: dict[bool, list[str]] = {}
        """By whether they would `ever` lack them."""
        self._by_devices: dict[str, int] = {}
        self._served: dict[str, Collection[str]] = {}
        for group in capacity.index.labelled(shape.selector, shape.label_keys):
            self._sort(group)
        self.neighbours = Neighbours(shape, self.room, capacity, snapshot, ever=ever)
        self.closed = {node for nodes in self.neighbours.closed.values() for node in nodes}
        self.room.update(dict.fromkeys(self.closed, 0))

    def of(self, shape: PodShape) -> "Placement":
        return Placement(shape, self.capacity, self._snapshot, ever=self.ever)

    @cached_property
    def mislabelled(self) -> dict[str, list[str]]:
        """The nodes that its node selector rules out, by the first key in which they differ."""
        found: dict[str, list[str]] = {}
        for group in self.capacity.index.groups(self.shape.label_keys):
            if (key := self.shape.unmatched_key(group.sample.labels)) is not None:
                found.setdefault(key, []).extend(group.names)
        return found

    @cached_property
    def placed(self) -> PodRange:
        """If pods of this shape alone were created until one found no room."""
        low, high = placed_within(self.neighbours.limits, self.room, self.room)
        most = self.devices.most if self.devices else None
        return PodRange(low, high) if most is None else PodRange(min(low, most), min(high, most))

    @cached_property
    def room_on_each_node(self) -> Room | None:
        """With the limits of its pods about each other. None if one of those reaches beyond a node."""
        room: Room = self.room
        for limit in self.neighbours.limits:
            if not limit.is_one_for_each or (capped := limit.on_each_node(room, room)) is None:
                return None
            room = capped[0]
        return room

    @property
    def has_dra(self) -> bool:
        """Whether some node's room depends on more than its allocatable."""
        return bool(self._by_devices or self._served or self.without_devices)

    def free_on(self, name: str, resource: str) -> int:
        node, taken = self.capacity.node(name), self.capacity.taken(ever=self.ever).get(name, {})
        return node.allocatable.get(resource, 0) - taken.get(resource, 0) if node else 0

    def times_on(self, node: str, taken: Amounts) -> int:
        """The room of a node in `room`, if these amounts were taken from it."""
        counted = self.shape.requests.keys() - self._served.get(node, ())
        free = {resource: self.free_on(node, resource) - taken.get(resource, 0) for resource in counted}
        times = times_within(free, self.shape.requests)
        return min(times, self._by_devices.get(node, times))

    def sizes(self, bounds: Bounds, *, ever: bool) -> Iterator[tuple[int, ...]]:
        """For each group of nodes, the largest size that one of them has room for."""
        for group in self.open_groups:
            columns = self.capacity.roomiest(group, tuple(bounds), ever=ever)
            if (size := largest_among(columns, bounds)) is not None:
                yield size

    def _sort(self, group: Group) -> None:
        shape, sample = self.shape, group.sample
        taints = shape.untolerated(sample.taints)
        rule = next((rule for rule in shape.node_rules if not rule.holds_for(sample.labels, sample.name)), None)
        if not (taints or rule):
            self.open_groups.append(group)
        devices = self.devices if self.devices and self.devices.bears_on(group) else None
        served = devices.served(sample) if devices else ()
        requests = {resource: amount for resource, amount in shape.requests.items() if resource not in served}
        if lacking := [resource for resource in requests if resource not in sample.allocatable]:
            self.not_offering.setdefault(lacking[0], []).append(group)
            return
        if rule:
            self.ruled_out.setdefault(rule, []).extend(group.names)
            return
        for taint in taints:
            self.tainted.setdefault(taint, []).extend(group.names)
        large_enough = self._note_too_small(group, requests)
        if not taints and any(large_enough):
            self._note_room(group, requests, large_enough)
            for node in compress(group.nodes, large_enough) if devices else ():
                self._note_devices(node, served)

    def _note_too_small(self, group: Group, requests: Amounts) -> list[bool]:
        large_enough = [True] * len(group.nodes)
        for resource, amount in requests.items():
            free = self.capacity.free(group, resource, ever=True)
            if min(free) >= amount:
                continue
            is_short = [has < amount for has in free]
            shortage = _note(self.too_small, resource, group, free, is_short)
            allocatable = max(node.allocatable[resource] for node in compress(group.nodes, is_short))
            shortage.most_allocatable = max(shortage.most_allocatable, allocatable)
            large_enough = [enough and not short for enough, short in zip(large_enough, is_short, strict=True)]
        return large_enough

    def _note_room(self, group: Group, requests: Amounts, large_enough: list[bool]) -> None:
        times_over = []
        for resource, amount in requests.items():
            free = self.capacity.free(group, resource, ever=self.ever)
            times_over.append([has // amount for has in free])
            if min(free) < amount:
                is_short = [enough and has < amount for enough, has in zip(large_enough, free, strict=True)]
                if any(is_short):
                    _note(self.in_use, resource, group, free, is_short)
        room = map(min, zip(*times_over, strict=True))
        self.room.update(compress(zip(group.names, room, strict=True), large_enough))

    def _note_devices(self, node: Node, served: Collection[str]) -> None:
        if served:
            self._served[node.name] = served
        if self.devices is None or (times := self.devices.times(node, ever=self.ever)) is None:
            return
        self._by_devices[node.name] = times
        self.room[node.name] = min(self.room[node.name], times)
        if times == 0 and node.name not in self.devices.partly_counted:
            never = self.ever or self.devices.times(node, ever=True) == 0
            self.without_devices.setdefault(never, []).append(node.name)
            if never:
                del self.room[node.name]


def _note(shortages: dict[str, Shortage], resource: str, group: Group, free: list[int], short: list[bool]) -> Shortage:
    shortage = shortages.setdefault(resource, Shortage())
    shortage.nodes += compress(group.names, short)
    shortage.most = max(shortage.most, max(compress(free, short)))
    return shortage


def largest_among(columns: Iterable[list[int]], bounds: Bounds) -> tuple[int, ...] | None:
    """The best node's amounts, cut to the bounds; `columns` holds what the nodes have of each resource in turn.

    Earlier resources count for more. None if no node has the least of everything.
    """
    columns = list(columns)
    candidates: Iterable[int] = range(len(columns[0]))
    for column, (least, most) in zip(columns, bounds.values(), strict=True):
        if most is not None and most < least:
            return None
        if min(column) < least:
            candidates = [node for node in candidates if column[node] >= least]
    size = []
    for column, (_, most) in zip(columns, bounds.values(), strict=True):
        best = max(map(column.__getitem__, candidates), default=None)
        if best is None:
            return None
        size.append(best if most is None else min(best, most))
        candidates = [node for node in candidates if column[node] >= size[-1]]
    return tuple(size)


def times_within(available: Mapping[str, int], requests: Amounts) -> int:
    """How many pods these amounts are enough for. A resource that they leave out sets no limit."""
    counts = (max(0, amount) // requests[resource] for resource, amount in available.items() if resource in requests)
    return min(counts, default=UNLIMITED)


def pods_within(free: Amounts, requests: Amounts) -> int:
    """How many pods fit where a resource that is left out is not there at all."""
    return max(0, min(free.get(resource, 0) // amount for resource, amount in requests.items()))
