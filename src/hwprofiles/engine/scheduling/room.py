"""Writes a profile's `status.room`. `made_up_cluster` reads it."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

from msgspec.structs import replace

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.clouds import CAPACITY_TYPE_LABELS, CLOUD_MODEL_LABELS, INSTANCE_TYPE
from hwprofiles.engine.hardware.device_selectors import SelectorError
from hwprofiles.engine.hardware.index import Group
from hwprofiles.engine.hardware.resource_slices import DevicePools, Offer
from hwprofiles.engine.quotas.queues import placed_by_flavor
from hwprofiles.engine.scheduling.dra.requests import DeviceRequests, as_admitted
from hwprofiles.engine.scheduling.pools import Pools
from hwprofiles.engine.scheduling.prediction import UNLIMITED
from hwprofiles.engine.scheduling.shape import PodShape
from hwprofiles.engine.scheduling.waiting_pods import awaited_nodes, placeable, placement_of
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.model.amounts import PODS, Amounts, added, written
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

# Kubernetes, the clouds and the vendors set these from the hardware, so they name no project and no node.
PUBLIC_LABELS = (
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "kubernetes.io/arch",
    "kubernetes.io/os",
    "nvidia.com/gpu.product",
    "nvidia.com/gpu.memory",
    "amd.com/gpu.product-name",
    INSTANCE_TYPE,
    *CLOUD_MODEL_LABELS,
    *CAPACITY_TYPE_LABELS,
)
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

    def shown_labels(self, labels: Mapping[str, str]) -> dict[str, str]:
        return {key: labels[key] for key in PUBLIC_LABELS if key in labels} | dict(sorted(self.labels & labels.items()))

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
    labels: tuple[tuple[str, str], ...]
    taints: tuple[Taint, ...]
    ports: tuple[tuple[bool, str], ...]
    devices: tuple[DeviceCount, ...]
    is_contested: bool


def room_of(profile: Profile, public: PublicNames, capacity: Capacity, snapshot: Snapshot) -> ProfileRoom:
    shape = as_admitted(
        replace(PodShape.of_profile(profile, settings=snapshot.settings), namespace=profile.namespace), snapshot
    )
    names = DeviceNames(snapshot)
    classes = {*filter(None, map(names.class_of, shape.bounds)), *DeviceRequests(shape, snapshot).classes}
    if profile.claim_template:  # Each project has its own template, which may name any class.
        classes |= {each.name for each in snapshot.all(DeviceClass) if names.is_accelerator(class_resource(each.name))}
    needed = tuple(name for name, (least, _) in shape.bounds.items() if least and is_device(name) and not classes)

    def survey() -> ProfileRoom:
        return _Survey(shape, needed, sorted(classes), public, capacity, snapshot).room()

    # Many profiles select the same nodes. Devices change while the nodes and pods stay the same, so those are not kept.
    key = ("room", *shape.selector.items(), shape.tolerations, needed, public)
    room = survey() if classes else capacity.cached(key, survey)
    tolerates = bool(capacity.tolerates_devices)
    offers = Pools(snapshot, capacity).offers(shape.tolerating_devices() if tolerates else shape)
    new_nodes = []
    for offer in offers:
        labels = None if offer.labels is None else public.shown_labels(offer.labels)
        for place, (free, nodes) in enumerate(sorted(offer.sizes, key=lambda size: -size[0].get("cpu", 0))):
            new = NewNodes(allocatable=written(free), labels=labels, count=_limit(nodes), shares_limit=place > 0)
            new_nodes.append(new)
    new_nodes += (NewNodes(count=_limit(offer.room)) for offer in offers if offer.gap and offer.room)
    is_unknown = any(offer.reason is None for offer in offers)
    return replace(room, new_nodes=tuple(new_nodes), has_unknown_pools=is_unknown, tolerates_devices=tolerates)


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
        self._contested = capacity.cached("avoided nodes", lambda: set(_avoided_nodes(capacity))).copy()
        self._awaited: dict[str, Amounts] = {}
        for waiting in placeable(capacity, snapshot):
            for node, room in placement_of(waiting, capacity, snapshot).room.items():
                self._awaited[node] = added(
                    self._awaited.get(node, {}), waiting.shape.requests, min(room, waiting.pods)
                )
                self._contested.update([node] if room and (waiting.shape.claims or waiting.shape.host_ports) else ())

    def room(self) -> ProfileRoom:
        shape, alike = self._shape, dict[_Likeness, Counter[_Row]]()
        settings, has_tainted, has_waiting = self._snapshot.settings, False, False
        for group in self._capacity.index.groups(shape.selector):
            node = group.sample
            if shape.unmatched_key(node.labels) or not node.allocatable.keys() >= {PODS, *self._needed}:
                continue
            for_devices = [each for each in node.taints if is_named_after_device(each, node.allocatable, settings)]
            if any(each not in for_devices for each in shape.untolerated(node.taints)):
                has_tainted = True
                continue
            has_waiting |= not awaited_nodes(self._capacity, self._snapshot).isdisjoint(group.names)
            taints = {self._public.shown_taint(each, is_for_device=each in for_devices) for each in node.taints}
            for likeness, row in self._rows(group, tuple(sorted(taints, key=str))):
                alike.setdefault(likeness, Counter())[row] += 1
        # Where the groups do not suffice for both, exact amounts matter more than labels.
        if not (has_labels := sum(map(len, alike.values())) <= MOST_GROUPS or len(alike) <= MOST_GROUPS // 4):
            merged: dict[_Likeness, Counter[_Row]] = {}
            for likeness, rows in alike.items():
                merged.setdefault(likeness._replace(labels=()), Counter()).update(rows)
            alike = merged
        kept = sorted(alike, key=_most_free_first)[:MOST_GROUPS]
        parts = _split([_Part(likeness, sorted(alike[likeness].elements())) for likeness in kept])
        return ProfileRoom(
            nodes=tuple(part.as_group(shape.selector) for part in parts),
            needed=tuple(self._needed),
            device_classes=tuple(each.name for each in self._classes),
            device_kinds=tuple(map(_as_kind, self._kinds)),
            has_labels=has_labels,
            is_complete=self._is_complete and len(kept) == len(alike),
            has_tainted_nodes=has_tainted,
            has_waiting_pods=has_waiting,
        )

    def _rows(self, group: Group, taints: tuple[Taint, ...]) -> Iterator[tuple[_Likeness, _Row]]:
        sample, capacity = group.sample, self._capacity
        resources = tuple(sorted(sample.allocatable, key=lambda name: (not is_device(name), name)))
        devices = sum(map(is_device, resources))
        shown = capacity.cached(("shown labels", self._public.labels), dict[str, tuple[tuple[str, str], ...]])
        now, ever = (
            zip(*(capacity.free(group, name, ever=each) for name in resources), strict=True) for each in (False, True)
        )
        for node, free, allocatable in zip(group.nodes, now, ever, strict=False):
            least = free
            if taken := self._awaited.get(node.name):
                least = tuple(max(0, has - taken.get(name, 0)) for name, has in zip(resources, free, strict=True))
            if node.name not in shown:
                shown[node.name] = tuple(self._public.shown_labels(node.labels).items())
            labels, ports = shown[node.name], tuple(self._ports.get(node.name, ()))
            is_contested = node.name in self._contested or bool(node.hami_register)
            likeness = _Likeness(free[:devices], resources, labels, taints, ports, self._devices(node), is_contested)
            yield likeness, (*least, *free, *allocatable)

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


def _avoided_nodes(capacity: Capacity) -> Iterator[str]:
    """The nodes that some pod's anti-affinity may close to the pods of another workload."""
    domains: dict[str, set[str | None]] = {}
    for key, name in capacity.avoiding_others:
        if (node := capacity.node(name)) and key in node.labels:
            domains.setdefault(key, set()).add(node.labels[key])
    for key, values in domains.items():
        yield from (node.name for node in capacity.index.nodes if node.labels.get(key) in values)


class _Part:
    """Nodes that are alike but for their amounts."""

    def __init__(self, likeness: _Likeness, rows: list[_Row]) -> None:
        self.likeness, self.rows = likeness, rows
        columns = list(zip(*rows, strict=True))
        self.least, self.most = list(map(min, columns)), list(map(max, columns))
        spreads = [(most - least) / (most or 1) for least, most in zip(self.least, self.most, strict=True)]
        self.widest = spreads.index(max(spreads))
        has_no_device_free = likeness.free_devices and not any(likeness.free_devices)
        self.inexactness = max(spreads) * (1 if has_no_device_free else len(rows))

    def halves(self) -> list["_Part"]:
        middle = (self.least[self.widest] + self.most[self.widest]) // 2
        sides = ([row for row in self.rows if (row[self.widest] > middle) is side] for side in (True, False))
        return [_Part(self.likeness, rows) for rows in sides]

    def as_group(self, selected: Container[str]) -> NodeGroup:
        """Without the labels that its profile selects, which all its nodes have."""
        likeness = self.likeness

        def third(bounds: list[int], place: int) -> Amounts:
            return dict(zip(likeness.resources, bounds[place * len(likeness.resources) :], strict=False))

        free, allocatable = third(self.least, 0), third(self.least, 2)
        return NodeGroup(
            count=len(self.rows),
            allocatable=written(allocatable),
            free=written(free),
            allocatable_at_most=written(dict(sorted(third(self.most, 2).items() - allocatable.items()))),
            free_at_most=written(dict(sorted(third(self.most, 1).items() - free.items()))),
            labels={key: value for key, value in likeness.labels if key not in selected},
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
