"""The devices that DRA drivers publish now, and which of them are allocated."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import product
from typing import NamedTuple

from msgspec import Struct

from hwprofiles.engine.hardware.device_selectors import SelectorError, selected
from hwprofiles.model.dra import (
    AllocatedDevice,
    AnyResourceClaim,
    Device,
    DeviceClass,
    DeviceId,
    DeviceTaintRule,
    ResourceSlice,
)
from hwprofiles.model.node import Node
from hwprofiles.model.pod import Pod
from hwprofiles.model.selectors import NODE_NAME, Selector, selects
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.taints import Taint

# The names that NVIDIA's, AMD's and Intel's drivers use.
MODEL_ATTRIBUTES = ("productName", "model")
PARTITION_ATTRIBUTES = ("profile", "partitionProfile")


class Offer(NamedTuple):
    """One device, with the slice that publishes it."""

    device: Device
    source: ResourceSlice

    @property
    def id(self) -> DeviceId:
        return self.source.driver, self.source.pool, self.device.name

    @property
    def is_countable(self) -> bool:
        """It belongs to one node and goes to one claim, whatever is done with the others."""
        return bool(self.source.node) and not (self.device.consumes_counters or self.device.allows_multiple_allocations)

    @property
    def model(self) -> str:
        attributes = dict(self.device.attributes)
        parts = (
            next(filter(None, map(attributes.get, names)), "") for names in (MODEL_ATTRIBUTES, PARTITION_ATTRIBUTES)
        )
        return " ".join(part for part in parts if isinstance(part, str)).strip()


class DevicePools:
    """Of each pool, only the newest generation counts."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        pools: dict[tuple[str, str], list[ResourceSlice]] = {}
        for each in snapshot.all(ResourceSlice):
            pools.setdefault((each.driver, each.pool), []).append(each)
        self._by_node: dict[str, list[ResourceSlice]] = {}
        self._incomplete: set[tuple[str, str]] = set()
        for pool, slices in pools.items():
            generation = max(each.generation for each in slices)
            newest = [each for each in slices if each.generation == generation]
            if len(newest) != newest[0].slices_in_pool:
                self._incomplete.add(pool)
            for each in newest:
                self._by_node.setdefault(each.node, []).append(each)

    def slices_of(self, node: Node) -> list[ResourceSlice]:
        """Its own, and those that it reaches together with other nodes."""
        common = (each for each in self._by_node.get("", ()) if reaches(node, each.node_terms))
        return [*self._by_node.get(node.name, ()), *common]

    def offers(self, node: Node, selectors: tuple[str, ...] = ()) -> Iterator[Offer]:
        """Raises SelectorError."""
        for source in self.slices_of(node):
            yield from (Offer(device, source) for device in selected(selectors, source))

    def taints_of(self, offer: Offer) -> tuple[Taint, ...]:
        """The driver's own, and those of DeviceTaintRules."""
        rules = (rule for key in product(*(("", part) for part in offer.id)) for rule in self._rules.get(key, ()))
        ruled = (taint for rule in rules if self._is_selected(offer, rule) for taint in rule.taints)
        return (*offer.device.taints, *ruled) if self._rules else offer.device.taints

    def _is_selected(self, offer: Offer, rule: DeviceTaintRule) -> bool:
        device_class = self._snapshot.get(DeviceClass, rule.device_class)
        if rule.device_class and device_class is None:
            return False
        selectors = (device_class.selectors if device_class else ()) + rule.selectors
        try:
            return not selectors or offer.device in selected(selectors, offer.source)
        except SelectorError:
            return True  # It may be tainted, so nobody is told that it is free.

    @cached_property
    def _rules(self) -> dict[tuple[str, ...], list[DeviceTaintRule]]:
        rules: dict[tuple[str, ...], list[DeviceTaintRule]] = {}
        for rule in self._snapshot.all(DeviceTaintRule):
            rules.setdefault(rule.device, []).append(rule)
        return rules

    def is_complete(self, source: ResourceSlice) -> bool:
        return (source.driver, source.pool) not in self._incomplete

    @cached_property
    def holders(self) -> dict[DeviceId, str]:
        """For each allocated device, the project of its claim."""
        return {
            allocated.device: claim.namespace
            for claim in self._snapshot.all(AnyResourceClaim)
            for allocated in claim.held
        }


class _Uses(Struct, frozen=True):
    """A test for `Snapshot.select`, which keeps its result."""

    namespace: str
    claim: str

    def __call__(self, pod: Pod) -> bool:
        return self.claim in pod.claims and pod.namespace == self.namespace and bool(pod.node) and not pod.is_finished


def claimed_by(namespace: str, pod: str, claims: Iterable[str], snapshot: Snapshot) -> Iterator[AllocatedDevice]:
    """A claim that several pods share counts for the first of them, so that no device counts twice."""
    for name in claims:
        claim = snapshot.get(AnyResourceClaim, name, namespace)
        users = claim.reserved_for if claim else ()
        if claim and claim.is_reserved_for_group and not users:
            users = tuple(each.name for each in snapshot.select(Pod, _Uses(namespace, name))[:1])
        if claim and users[:1] == (pod,):
            yield from claim.held


def reaches(node: Node, terms: tuple[Selector, ...]) -> bool:
    return not terms or any(selects(term, node.labels | {NODE_NAME: node.name}) for term in terms)
