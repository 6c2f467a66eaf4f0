"""How much memory each of a profile's accelerators has, and how many of them hold a model."""

import dataclasses
import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from hwprofiles.engine.hardware.accelerators import is_open_to, model_of
from hwprofiles.engine.hardware.clouds import cloud_memory, instance_gpu, memory_in_name, memory_of_model
from hwprofiles.engine.hardware.device_selectors import SelectorError
from hwprofiles.engine.hardware.resource_slices import DevicePools, Offer
from hwprofiles.engine.hardware.sharing import AMD_GPU, Strategy, hami_cards, most_for_one_pod, partition_of, sharing_of
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.model.amounts import GI, MI
from hwprofiles.model.dra import DeviceClass, ResourceClaimTemplate, class_resource
from hwprofiles.model.karpenter import KarpenterPool
from hwprofiles.model.names import NVIDIA_GPU
from hwprofiles.model.node import Node
from hwprofiles.model.objects import Json
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_manifest import StoredStatus
from hwprofiles.model.quantity import Notation, Quantity
from hwprofiles.model.settings import HAMI_MEMORY, HAMI_RESOURCES
from hwprofiles.model.snapshot import Snapshot

_AMD_VRAM = re.compile(r"([0-9]{1,4})G")


class GpuMemory(Struct, frozen=True):
    resource: str
    """The profile's identifier. Empty where its ResourceClaimTemplate decides the count."""
    each: Quantity
    least: int
    most: int | None
    """How many one pod can have: within the profile's range, and on one node."""

    def count_for(self, wanted: Quantity) -> int | None:
        """The fewest that have so much memory together; None if one pod cannot have that many."""
        count = max(self.least, 1, -(-wanted.nanos // self.each.nanos))
        return count if self.most is None or count <= self.most else None


class _Request(Struct, frozen=True):
    """The accelerator that a profile gives."""

    resource: str
    least: int
    most: int | None
    selectors: tuple[str, ...] | None = None
    """None if no DeviceClass stands behind it."""


def gpu_memory(profile: Profile, snapshot: Snapshot, project: str = "") -> GpuMemory | None:
    """From the nodes, else from the profile's status, else from its annotation. None if none of them tells."""
    ask = _request_of(profile, snapshot, project)
    if ask is None:
        return None
    status = _current_status(profile, snapshot)
    each, on_node = _on_nodes(profile, ask, snapshot)
    each = each or Quantity.parse_or_none(status.get("acceleratorMemory")) or profile.accelerator_memory
    if not each or each.nanos < 0:
        return None
    limits = (ask.most, on_node or status.get("maxAccelerators"))
    most = min((limit for limit in limits if isinstance(limit, int)), default=None)
    return GpuMemory("" if profile.claim_template else ask.resource, each, ask.least, most)


def holding(
    profiles: Iterable[Profile], wanted: Quantity, snapshot: Snapshot, project: str = ""
) -> list[tuple[Profile, GpuMemory, int]]:
    """Those whose pods can have so much, with the count that it takes: the fewest first, then the least memory."""
    memories = ((profile, gpu_memory(profile, snapshot, project)) for profile in profiles)
    found = [(profile, each, count) for profile, each in memories if each and (count := each.count_for(wanted))]
    return sorted(found, key=lambda entry: (entry[2], entry[1].each))


def needs_nodes(profile: Profile, snapshot: Snapshot) -> bool:
    """Whether they could tell more than its status, which knows nothing of a project's ResourceClaimTemplate."""
    has_accelerator = _request_of(profile, snapshot, "") is not None
    return bool(profile.claim_template) or (has_accelerator and not _current_status(profile, snapshot))


def status_fields(profile: Profile, snapshot: Snapshot) -> Json:
    """The figures from the nodes, for people who may not list nodes."""
    ask = _request_of(profile, snapshot, "")
    each, most = _on_nodes(profile, ask, snapshot) if ask else (None, 0)
    return ({"acceleratorMemory": str(each)} if each else {}) | ({"maxAccelerators": most} if most else {})


def memory_on(node: Node, resource: str) -> int:
    """In bytes, of one that a pod gets; 0 if the node does not tell. A share counts as its part of the card."""
    sharing = sharing_of(node, resource)
    if sharing is None:
        return _unshared_memory(node, resource)
    if sharing.strategy is Strategy.HAMI:
        return min(hami_cards(node))  # A pod that asks for no gpumem gets all of it.
    whole = _unshared_memory(node, resource.removesuffix(".shared"))
    return whole // sharing.shares_per_card if sharing.shares_per_card else 0


def memory_of(offer: Offer) -> int:
    amount = Quantity.parse_or_none(dict(offer.device.capacity).get("memory"))
    return amount.units if amount else 0


def as_sold(memory: int) -> Quantity:
    """To the nearest Gi, since a card of 80 GB reports 81559Mi. Small shares keep their Mi."""
    step = GI if memory >= 4 * GI else MI
    return Quantity.from_units((memory + step // 2) // step * step, Notation.BINARY)


def _current_status(profile: Profile, snapshot: Snapshot) -> Json:
    stored = snapshot.get(StoredStatus, profile.name, profile.namespace)
    return stored.status if stored and stored.is_current else {}


def _unshared_memory(node: Node, resource: str) -> int:
    labels, is_amd = node.labels, resource.startswith("amd.com/")
    if (mebibytes := labels.get(f"{resource}.memory", "")).isdecimal():
        return int(mebibytes) * MI
    if is_amd and (
        vram := _AMD_VRAM.fullmatch(labels.get(f"{AMD_GPU}.vram") or labels.get(f"beta.{AMD_GPU}.vram", ""))
    ):
        return int(vram[1]) * GI
    partition, model = partition_of(node, resource), model_of(node, resource)
    if partition:
        return cloud_memory(node) if partition == instance_gpu(node).fraction else memory_in_name(partition)
    if resource != NVIDIA_GPU and not is_amd:
        return memory_in_name(model)
    return memory_in_name(model) or cloud_memory(node) or (memory_of_model(model) if is_amd else 0)


def _request_of(profile: Profile, snapshot: Snapshot, project: str) -> _Request | None:
    device_names = DeviceNames(snapshot)
    template = snapshot.get(ResourceClaimTemplate, profile.claim_template or "", project or profile.namespace)
    for request in template.requests if template else ():
        first, *others = request.alternatives
        device_class = snapshot.get(DeviceClass, first.device_class)
        resource = class_resource(first.device_class)
        if device_class and first.count and not others and device_names.is_accelerator(resource, profile):
            return _Request(resource, first.count, first.count, device_class.selectors + first.selectors)
    for allowed in profile.ranges:
        if allowed.resource not in HAMI_RESOURCES and device_names.is_accelerator(allowed.resource, profile):
            device_class = snapshot.get(DeviceClass, device_names.class_of(allowed.resource))
            least, most = (allowed.default,) * 2 if profile.claim_template else (allowed.minimum, allowed.maximum)
            selectors = device_class.selectors if device_class else None
            return _Request(allowed.resource, least.units, None if most is None else most.units, selectors)
    return _Request("", 1, 1) if profile.claim_template else None


def _on_nodes(profile: Profile, ask: _Request, snapshot: Snapshot) -> tuple[Quantity | None, int]:
    """The least memory that a pod may land on, and the most accelerators that it can have on one node."""
    try:
        found = set(_offered(profile, ask, snapshot))
    except SelectorError:
        found = set()
    memories, most = {memory for memory, _ in found}, max((count for _, count in found), default=0)
    if snapshot.all(KarpenterPool):
        most = 0  # It may start a larger node than any that runs.
    if share := profile.range_of(HAMI_MEMORY):
        memories = {share.default.units * MI}
    # Kueue's flavors choose among the nodes, so the least of them all would say little.
    if not memories or min(memories) <= 0 or (profile.queue and len(set(map(as_sold, memories))) > 1):
        return None, most
    return as_sold(min(memories)), most


def _offered(profile: Profile, ask: _Request, snapshot: Snapshot) -> Iterator[tuple[int, int]]:
    placement = bool(profile.queue), tuple(profile.node_selector.items()), profile.tolerations
    is_new_size = _FirstOfEachSize(ask.resource, placement, profile)
    new_nodes = list(map(Node.from_pool, snapshot.settings.node_pools))
    for node in (*snapshot.select(Node, is_new_size), *filter(is_new_size, new_nodes)):
        yield _size_on(node, ask.resource)
    if ask.selectors is not None:
        pools = DevicePools(snapshot)
        for node in (*snapshot.all(Node), *new_nodes):
            if ask.resource not in node.allocatable and is_open_to(profile, node, ask.resource):
                offers = list(pools.offers(node, ask.selectors))
                yield from ((memory_of(offer), len(offers)) for offer in offers)


@dataclasses.dataclass(frozen=True)
class _FirstOfEachSize:
    """A test for `Snapshot.select`, so that profiles with the same placement share one pass over the nodes."""

    resource: str
    placement: object
    profile: Profile = dataclasses.field(compare=False)
    seen: set[tuple[int, int]] = dataclasses.field(compare=False, default_factory=set)

    def __call__(self, node: Node) -> bool:
        known = len(self.seen)
        if self.resource in node.allocatable and is_open_to(self.profile, node, self.resource):
            self.seen.add(_size_on(node, self.resource))
        return len(self.seen) > known


def _size_on(node: Node, resource: str) -> tuple[int, int]:
    return memory_on(node, resource), most_for_one_pod(node, resource) or node.allocatable[resource]
