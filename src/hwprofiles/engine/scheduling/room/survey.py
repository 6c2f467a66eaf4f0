"""Writes a profile's `status.room`. `profile_nodes` reads it."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import NamedTuple, Self

from msgspec.structs import replace

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.device_selectors import SelectorError
from hwprofiles.engine.hardware.index import Group
from hwprofiles.engine.hardware.resource_slices import DevicePools, Offer
from hwprofiles.engine.profiles.menu import visible_from
from hwprofiles.engine.quotas.queues import placed_by_flavor
from hwprofiles.engine.scheduling.dra.requests import DeviceRequests, as_admitted
from hwprofiles.engine.scheduling.pools import Pools
from hwprofiles.engine.scheduling.prediction import UNLIMITED
from hwprofiles.engine.scheduling.room.anti_affinity import ClusterTerms
from hwprofiles.engine.scheduling.room.digests import ProjectNames
from hwprofiles.engine.scheduling.room.labels import written_labels
from hwprofiles.engine.scheduling.shape import PodShape
from hwprofiles.engine.scheduling.waiting_pods import awaited_nodes, placeable, placement_of
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.model.amounts import PODS, Amounts, added, written
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.dra import Attribute, Device, DeviceClass, SemanticVersion, class_resource
from hwprofiles.model.node import Node
from hwprofiles.model.objects import Json
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_room import (
    MOST_GROUPS,
    DeviceCount,
    DeviceKind,
    NewNodes,
    NodeGroup,
    ProfileRoom,
)
from hwprofiles.model.settings import Settings
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.syntax import is_device
from hwprofiles.model.taints import Taint

HIDDEN = "(hidden)"
"""Stands for a taint's key or value. No real one has brackets."""

_MOST_DEVICE_KINDS = 24
_IDENTIFIES_A_DEVICE = re.compile(r"uuid|serial|index|minor|pci|bus|numa|card|render", re.IGNORECASE)

_DeviceKey = tuple[str, Device, bool, bool]
"""The driver, the device without its name, whether it is tainted, and whether it is not evaluated."""
_Row = tuple[int, ...]
"""One node's amounts, three times over: free after the waiting pods, free now, and beside its DaemonSets."""


class PublicNames(NamedTuple):
    """The labels and taints that some profiles name. Whoever may read those profiles knows them already."""

    labels: frozenset[tuple[str, str]]
    taints: frozenset[tuple[str, str]]
    """Keys and values. Each key is also there with an empty value."""

    @classmethod
    def of(cls, profiles: Iterable[Profile], snapshot: Snapshot) -> Self:
        placed = [placed_by_flavor(each, snapshot) for each in profiles]
        tolerations = [each for profile in placed for each in profile.tolerations]
        taints = {(each.key, each.value) for each in tolerations if each.operator in ("", "Equal")}
        labels = (pair for profile in placed for pair in profile.node_selector.items())
        return cls(frozenset(labels), frozenset(taints.union((each.key, "") for each in tolerations)))

    def shown_taint(self, taint: Taint, *, is_for_device: bool) -> Taint:
        if not (is_for_device or (taint.key, "") in self.taints):
            return Taint(HIDDEN, HIDDEN, taint.effect)
        return taint if not taint.value or (taint.key, taint.value) in self.taints else replace(taint, value=HIDDEN)


def is_named_after_device(taint: Taint, resources: Container[str], settings: Settings) -> bool:
    """The ExtendedResourceToleration plugin may let a pod past it."""
    return taint.key in resources or settings.is_accelerator(taint.key)


class _Likeness(NamedTuple):
    """What the nodes of one group have in common."""

    free_devices: tuple[int, ...]
    resources: tuple[str, ...]
    taints: tuple[Taint, ...]
    ports: tuple[tuple[bool, str], ...]
    devices: tuple[DeviceCount, ...]
    is_contested: bool


class Rooms:
    """For one round over the profiles. What their rooms share is worked out once."""

    def __init__(self, capacity: Capacity, snapshot: Snapshot) -> None:
        self._capacity, self._snapshot = capacity, snapshot
        self._projects = ProjectNames(snapshot.all(Namespace), snapshot)
        self._terms = ClusterTerms(capacity, snapshot, self._projects)
        self._public: dict[str, PublicNames] = {}
        self._surveyed: dict[object, ProfileRoom] = {}

    def of(self, profile: Profile) -> ProfileRoom:
        snapshot, namespace = self._snapshot, profile.namespace
        if namespace not in self._public:
            self._public[namespace] = PublicNames.of(visible_from(namespace, snapshot), snapshot)
        public, shape = self._public[namespace], PodShape.of_profile(profile, settings=snapshot.settings)
        shape = as_admitted(replace(shape, namespace=namespace), snapshot)
        names = DeviceNames(snapshot)
        classes = {*filter(None, map(names.class_of, shape.bounds)), *DeviceRequests(shape, snapshot).classes}
        if profile.claim_template:  # Each project has its own template, which may name any class.
            known = (each.name for each in snapshot.all(DeviceClass))
            classes |= {name for name in known if names.is_accelerator(class_resource(name))}
        needed = tuple(name for name, (least, _) in shape.bounds.items() if least and is_device(name) and not classes)

        # Many profiles select the same nodes.
        key = (*shape.selector.items(), shape.tolerations, needed, frozenset(classes), public)
        if key not in self._surveyed:
            room, nodes = _Survey(shape, needed, sorted(classes), public, self._capacity, snapshot).room()
            labels = written_labels(nodes, shape.selector, public.labels, self._projects)
            self._surveyed[key] = replace(room, labels=labels, anti_affinity=self._terms.on(nodes))
        return self._with_pools(self._surveyed[key], shape, public)

    def _with_pools(self, room: ProfileRoom, shape: PodShape, public: PublicNames) -> ProfileRoom:
        tolerates = bool(self._capacity.tolerates_devices)
        offers = Pools(self._snapshot, self._capacity).offers(shape.tolerating_devices() if tolerates else shape)
        new_nodes, labels = [], []
        for offer in offers:
            for place, (free, nodes) in enumerate(sorted(offer.sizes, key=lambda size: -size[0].get("cpu", 0))):
                new = NewNodes(allocatable=written(free), count=_limit(nodes), shares_limit=place > 0)
                new_nodes.append(replace(new, has_labels=offer.labels is not None))
                labels.append(offer.labels or {})
        new_nodes += (NewNodes(count=_limit(each.room), has_labels=False) for each in offers if each.gap and each.room)
        return replace(
            room,
            new_nodes=tuple(new_nodes),
            new_labels=written_labels(labels, shape.selector, public.labels, self._projects),
            has_unknown_pools=any(offer.reason is None for offer in offers),
            tolerates_devices=tolerates,
        )


class _Survey:
    def __init__(
        self,
        shape: PodShape,
        needed: Sequence[str],
        classes: Sequence[str],
        public: PublicNames,
        capacity: Capacity,
        snapshot: Snapshot,
    ) -> None:
        self._shape, self._needed, self._capacity, self._snapshot = shape, needed, capacity, snapshot
        self._public = public
        self._classes = [found for name in classes if (found := snapshot.get(DeviceClass, name))]
        self._pools = DevicePools(snapshot) if self._classes else None
        self._kinds: dict[_DeviceKey, int] = {}
        self._is_complete = True
        self._ports = capacity.cached("host ports", lambda: _ports_by_node(capacity))
        self._contested = set[str]()
        self._awaited: dict[str, Amounts] = {}
        for waiting in placeable(capacity, snapshot):
            may_close_nodes = waiting.shape.claims or waiting.shape.host_ports
            for node, room in placement_of(waiting, capacity, snapshot).room.items():
                self._awaited[node] = added(
                    self._awaited.get(node, {}), waiting.shape.requests, min(room, waiting.pods)
                )
                self._contested.update([node] if room and may_close_nodes else ())

    def room(self) -> tuple[ProfileRoom, list[Mapping[str, str]]]:
        """Returns the room, and the labels of its nodes in the order of its groups."""
        shape, alike = self._shape, dict[_Likeness, dict[_Row, list[Node]]]()
        settings, has_tainted, has_waiting = self._snapshot.settings, False, False
        for group in self._capacity.index.labelled(shape.selector):
            node = group.sample
            if not node.allocatable.keys() >= {PODS, *self._needed}:
                continue
            for_devices = [each for each in node.taints if is_named_after_device(each, node.allocatable, settings)]
            if any(each not in for_devices for each in shape.untolerated(node.taints)):
                has_tainted = True
                continue
            has_waiting |= not awaited_nodes(self._capacity, self._snapshot).isdisjoint(group.names)
            taints = {self._public.shown_taint(each, is_for_device=each in for_devices) for each in node.taints}
            for each, likeness, row in self._rows(group, tuple(sorted(taints, key=str))):
                alike.setdefault(likeness, {}).setdefault(row, []).append(each)
        kept = sorted(alike, key=_most_free_first)[:MOST_GROUPS]
        parts = _split([_Part(likeness, alike[likeness]) for likeness in kept])
        room = ProfileRoom(
            version=1,
            nodes=tuple(part.as_group() for part in parts),
            needed=tuple(self._needed),
            device_classes=tuple(each.name for each in self._classes),
            device_kinds=tuple(map(_as_kind, self._kinds)),
            is_complete=self._is_complete and len(kept) == len(alike),
            has_tainted_nodes=has_tainted,
            has_waiting_pods=has_waiting,
        )
        # Nodes with similar names have similar labels, so in this order the masks pack well.
        return room, [each.labels for part in parts for each in sorted(part.nodes, key=attrgetter("name"))]

    def _rows(self, group: Group, taints: tuple[Taint, ...]) -> Iterator[tuple[Node, _Likeness, _Row]]:
        sample, capacity = group.sample, self._capacity
        resources = tuple(sorted(sample.allocatable, key=lambda name: (not is_device(name), name)))
        devices = sum(map(is_device, resources))
        now, ever = (
            zip(*(capacity.free(group, name, ever=each) for name in resources), strict=True) for each in (False, True)
        )
        for node, free, allocatable in zip(group.nodes, now, ever, strict=False):
            least = free
            if taken := self._awaited.get(node.name):
                least = tuple(max(0, has - taken.get(name, 0)) for name, has in zip(resources, free, strict=True))
            ports = tuple(self._ports.get(node.name, ()))
            is_contested = node.name in self._contested or bool(node.hami_register)
            likeness = _Likeness(free[:devices], resources, taints, ports, self._devices(node), is_contested)
            yield node, likeness, (*least, *free, *allocatable)

    def _devices(self, node: Node) -> tuple[DeviceCount, ...]:
        if (pools := self._pools) is None:
            return ()
        try:
            offers = {offer.id: offer for each in self._classes for offer in pools.offers(node, each.selectors)}
        except SelectorError:
            self._is_complete, offers = False, {}
        total, free = Counter[int](), Counter[int]()
        for offer in offers.values():
            key = _key_of(offer, pools)
            if key not in self._kinds and len(self._kinds) == _MOST_DEVICE_KINDS:
                self._is_complete = False
                continue
            kind = self._kinds.setdefault(key, len(self._kinds))
            total[kind] += 1
            free[kind] += offer.id not in pools.holders
        return tuple(DeviceCount(kind=kind, total=total[kind], free=free[kind]) for kind in sorted(total))


def _ports_by_node(capacity: Capacity) -> dict[str, list[tuple[bool, str]]]:
    ports: dict[str, list[tuple[bool, str]]] = {}
    for node, stays, port in sorted((node, stays, str(port)) for port, node, stays in capacity.host_ports):
        ports.setdefault(node, []).append((stays, port))
    return ports


class _Part:
    """Nodes that are alike but for their amounts."""

    def __init__(self, likeness: _Likeness, rows: Mapping[_Row, list[Node]]) -> None:
        self.likeness, self.rows = likeness, rows
        self.nodes = list(chain.from_iterable(rows.values()))
        columns = list(zip(*rows, strict=True))
        self.least, self.most = list(map(min, columns)), list(map(max, columns))
        spreads = [(most - least) / (most or 1) for least, most in zip(self.least, self.most, strict=True)]
        self.widest = spreads.index(max(spreads))
        has_no_device_free = likeness.free_devices and not any(likeness.free_devices)
        self.inexactness = max(spreads) * (1 if has_no_device_free else len(self.nodes))

    def halves(self) -> list["_Part"]:
        middle = (self.least[self.widest] + self.most[self.widest]) // 2
        sides = ([row for row in self.rows if (row[self.widest] > middle) is side] for side in (True, False))
        return [_Part(self.likeness, {row: self.rows[row] for row in rows}) for rows in sides]

    def as_group(self) -> NodeGroup:
        likeness = self.likeness

        def third(bounds: list[int], place: int) -> Amounts:
            return dict(zip(likeness.resources, bounds[place * len(likeness.resources) :], strict=False))

        free, allocatable = third(self.least, 0), third(self.least, 2)
        return NodeGroup(
            count=len(self.nodes),
            allocatable=written(allocatable),
            free=written(free),
            allocatable_at_most=written(dict(sorted(third(self.most, 2).items() - allocatable.items()))),
            free_at_most=written(dict(sorted(third(self.most, 1).items() - free.items()))),
            taints=likeness.taints,
            host_ports=tuple(port for stays, port in likeness.ports if not stays),
            daemon_host_ports=tuple(port for stays, port in likeness.ports if stays),
            devices=likeness.devices,
            contested=likeness.is_contested,
        )


def _split(parts: list[_Part]) -> list[_Part]:
    """Halves the part whose nodes differ the most, until all are exact or there are no more groups."""
    while 0 < len(parts) < MOST_GROUPS and (worst := max(parts, key=lambda part: part.inexactness)).inexactness:
        place = parts.index(worst)
        parts[place : place + 1] = worst.halves()
    return parts


def _most_free_first(likeness: _Likeness) -> tuple[int, str]:
    return -sum(likeness.free_devices) - sum(each.free for each in likeness.devices), repr(likeness)


def _key_of(offer: Offer, pools: DevicePools) -> _DeviceKey:
    is_plain = offer.source.node and pools.is_complete(offer.source) and not offer.device.other_fields
    return offer.source.driver, _anonymous(offer.device), bool(pools.taints_of(offer)), not is_plain


@lru_cache(maxsize=2**16)
def _anonymous(device: Device) -> Device:
    kept = (each for each in device.attributes if each[1] is not None and not _IDENTIFIES_A_DEVICE.search(each[0]))
    return Device(name="", attributes=tuple(kept), capacity=device.capacity)


def _as_kind(key: _DeviceKey) -> DeviceKind:
    def typed(value: Attribute) -> Json:
        if isinstance(value, SemanticVersion):
            return {"version": value.text}
        return {"bool" if isinstance(value, bool) else "int" if isinstance(value, int) else "string": value}

    driver, device, is_tainted, is_not_evaluated = key
    body = {
        "attributes": {name: typed(value) for name, value in device.attributes},
        "capacity": {name: {"value": amount} for name, amount in device.capacity},
    }
    return DeviceKind(driver=driver, device=body, tainted=is_tainted, not_evaluated=is_not_evaluated)


def _limit(count: int) -> int | None:
    return None if count >= UNLIMITED // 2 else count
