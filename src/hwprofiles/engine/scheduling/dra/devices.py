"""For how many pods each node has devices, where its allocatable does not tell: with DRA, and with shared GPUs."""

from collections.abc import Container, Iterator, Sequence
from functools import cached_property

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.device_selectors import SelectorError
from hwprofiles.engine.hardware.index import Group
from hwprofiles.engine.hardware.resource_slices import DevicePools, Offer, reaches
from hwprofiles.engine.hardware.sharing import Strategy, sharing_of
from hwprofiles.engine.scheduling.dra.allocator import PodCount, Want, pods_served
from hwprofiles.engine.scheduling.dra.requests import DeviceRequests, not_read
from hwprofiles.engine.scheduling.prediction import FitCode, Gap
from hwprofiles.engine.scheduling.shape import PodShape
from hwprofiles.model.dra import (
    MOST_IN_A_CLAIM,
    AnyResourceClaim,
    DeviceAlternative,
    DeviceClass,
    DeviceId,
    DeviceRequest,
    ResourceClaim,
    ResourceSlice,
)
from hwprofiles.model.finding import Finding
from hwprofiles.model.names import NVIDIA_GPU
from hwprofiles.model.node import Node
from hwprofiles.model.settings import HAMI_RESOURCES
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.taints import Taint
from hwprofiles.model.text import counted, listed, quoted, some_of

_MOST_PODS_OF_A_CLAIM = 256
_DEVICE_FEATURES = {
    "consumesCounters": "they are partitions that may overlap (partitionable devices)",
    "allowMultipleAllocations": "several claims may share each (consumable capacity)",
    "bindingConditions": "they have binding conditions",
}


class DeviceRoom:
    """Its findings grow as nodes are asked about, so that only the nodes open to the pod count."""

    def __init__(self, shape: PodShape, capacity: Capacity, snapshot: Snapshot) -> None:
        self._shape = shape
        self._capacity = capacity
        self._snapshot = snapshot
        self._requests = requests = DeviceRequests(shape, snapshot)
        self._of_hami = [resource for resource in shape.requests if resource in HAMI_RESOURCES]
        self.most = min((_MOST_PODS_OF_A_CLAIM - len(each.reserved_for) for each in requests.allocated), default=None)
        """A limit for all nodes together."""
        self.unknown = dict.fromkeys(requests.unknown)
        """With any of these, there is no verdict."""
        self.uncounted: dict[Finding, None] = {}
        """Why some devices are left out of the count. More pods may fit than it says, but not fewer."""
        self.partly_counted: set[str] = set()
        """The nodes of those devices."""
        self.gaps = dict.fromkeys(self._evictions())
        """What could keep the pod from starting although the devices are there."""
        self.remarks: dict[Finding, None] = {}

    def bears_on(self, group: Group) -> bool:
        """False where the allocatable tells all, so that most pods need no look at each node."""
        is_shared = (
            self._shape.shared_gpus or self._of_hami or not group.shared_resources.isdisjoint(self._shape.requests)
        )
        return bool(self._shape.claims or self._requests.obstacles or self.served(group.sample) or is_shared)

    def served(self, node: Node) -> list[str]:
        """The requested resources that are not to be looked for in this node's allocatable."""
        return [name for name in (*self._requests.by_name, *self._of_hami) if name not in node.allocatable]

    def times(self, node: Node, *, ever: bool) -> int | None:
        """`ever` is with every claim released. None where devices set no limit that we know."""
        if self._requests.obstacles or self._claim_out_of_reach(node) or self._has_too_few_cards(node):
            return 0
        if self._shape.shared_gpus and not ever and not self._has_card_to_share(node):
            return 0
        try:
            count, uncounted = self._count_shares(node) or self._count(node, ever)
        except SelectorError as error:  # The scheduler then gives up on the pod, whatever the other nodes have.
            self.unknown.setdefault(Finding(Gap.DRA, f"Some devices are not evaluated, because {error}."))
            return None
        if uncounted and not (ever and count):
            self.uncounted.setdefault(uncounted)
            self.partly_counted.add(node.name)
        return None if uncounted and ever else count

    def reason(self, nodes: Sequence[str], *, ever: bool) -> Finding:
        """For nodes whose `times` is 0."""
        if self._requests.obstacles:
            return self._requests.obstacles[0]
        known = list(filter(None, map(self._capacity.node, nodes)))
        subject = f"{counted(len(nodes), 'node')} {'has' if len(nodes) == 1 else 'have'}"
        if claims := {claim.name for claim in map(self._claim_out_of_reach, known) if claim}:
            message = (
                f"The ResourceClaim {quoted(min(claims))} already has its devices, which keeps the pod off "
                f"{counted(len(nodes), 'node')}. A ResourceClaimTemplate gives each pod its own."
            )
            return Finding(FitCode.CLAIM_ELSEWHERE, message)
        if self._shape.shared_gpus:
            if ever:
                message = f"{subject} fewer than the {counted(self._shape.shared_gpus, 'GPU')} that it wants to share."
                return Finding(FitCode.NOT_OFFERED, message)
            message = f"{subject} no GPU that is free or shared. Wait for other pods to end."
            return Finding(FitCode.IN_USE, message)
        if any(map(self._has_too_few_cards, known)):
            asked = self._shape.requests[NVIDIA_GPU]
            message = f"{subject} fewer than {asked} GPUs, and HAMi gives each share from another. Ask for fewer."
            return Finding(FitCode.TOO_LARGE, message)
        wanted = listed(dict.fromkeys(_in_words(request) for node in known for request in self._requests_on(node)))
        taints = some_of({taint.key for node in known for taint in self._blocking_taints(node)})
        tainted = f" Some devices have the taint {taints}, which is not tolerated." if taints else ""
        if ever:
            message = f"{subject} too few devices in ResourceSlices for {wanted}.{tainted}"
            return Finding(FitCode.DEVICES_NOT_OFFERED, f"{message} Ask for others, or check the driver.")
        message = f"{subject} too few free devices for {wanted}.{tainted} Wait for other pods to end."
        return Finding(FitCode.IN_USE, message)

    @cached_property
    def _pools(self) -> DevicePools:
        return DevicePools(self._snapshot)

    def _claim_out_of_reach(self, node: Node) -> ResourceClaim | None:
        claims = self._requests.allocated
        return next((c for c in claims if c.allocation and not reaches(node, c.allocation.node_terms)), None)

    def _evictions(self) -> Iterator[Finding]:
        """The scheduler does not look at the taints of a claim that has its devices, but NoExecute evicts the pod."""
        for claim in self._requests.allocated:
            held = {each.device for each in claim.held}
            sources = (each for each in self._snapshot.all(ResourceSlice) if any(each.pool == id_[1] for id_ in held))
            offers = (Offer(device, source) for source in sources for device in source.devices)
            if any(self._pools.taints_of(offer) for offer in offers if offer.id in held):
                message = f"A device of the ResourceClaim {quoted(claim.name)} has a taint, which may evict its pods."
                yield Finding(Gap.DRA, message)

    def _has_too_few_cards(self, node: Node) -> bool:
        sharing, asked = sharing_of(node, NVIDIA_GPU), self._shape.requests.get(NVIDIA_GPU, 0)
        is_too_few_for_hami = sharing is not None and sharing.strategy is Strategy.HAMI and asked > sharing.most
        return is_too_few_for_hami or node.allocatable.get(NVIDIA_GPU, 0) < self._shape.shared_gpus

    def _has_card_to_share(self, node: Node) -> bool:
        is_one_free = self._capacity.used(node.name).get(NVIDIA_GPU, 0) < node.allocatable[NVIDIA_GPU]
        return is_one_free or node.name in self._capacity.gpu_shares

    def _count_shares(self, node: Node) -> tuple[int, Finding] | None:
        """None where each share is one of the node's allocatable."""
        shared = {name: sharing for name in self._shape.requests if (sharing := sharing_of(node, name))}
        if self._of_hami or any(sharing.strategy is Strategy.HAMI for sharing in shared.values()):
            message = "HAMi's scheduler hands out shares of each GPU's memory and cores, which are not counted."
            return 0, Finding(Gap.SHARED_GPUS, message)
        for name, sharing in shared.items():
            message = f"On some nodes, each {name} is a share of a GPU ({sharing.strategy}), and is counted as one."
            self.remarks.setdefault(Finding(Gap.SHARED_GPUS, message))
        return None

    def _requests_on(self, node: Node) -> list[DeviceRequest]:
        by_name = (request for name, request in self._requests.by_name.items() if name not in node.allocatable)
        return [*self._requests.claimed, *by_name]

    def _count(self, node: Node, ever: bool) -> tuple[int | None, Finding | None]:
        """The pods that surely get their devices, and why more may."""
        requests = self._requests_on(node)
        if not requests or self._requests.unknown or not self._can_read(ever):
            return None, None
        alternatives = [each for request in requests for each in request.alternatives]
        usable = {each: self._usable(node, each, ever) for each in alternatives}
        left_out = {
            offer.id: why for offers in usable.values() for offer in offers if (why := self._why_left_out(offer))
        }

        def served(without: Container[DeviceId]) -> PodCount:
            def want(each: DeviceAlternative) -> Want:
                devices = {offer.id for offer in usable[each] if offer.id not in without}
                return Want(devices, each.count or (len(self._offers(node, each)) if each.takes_all else 0) or 1)

            return pods_served([list(map(want, request.alternatives)) for request in requests])

        # Sharing aside, what is not evaluated can only lower the count, so it matters only where there is room.
        is_shared = any(offer.device.allows_multiple_allocations for offers in usable.values() for offer in offers)
        if (count := served(())) == (0, True) and not is_shared:
            return 0, None
        if cause := next(self._unsupported(node, requests), ""):
            count = PodCount(0, is_exact=False)
        elif cause := next(iter(left_out.values()), ""):
            # Among alternatives, a device that is left out may change which one the scheduler takes.
            count = served(left_out) if len(alternatives) == len(requests) else PodCount(0, is_exact=False)
        elif not count.is_exact:
            cause = "requests match the same ones, so the count depends on which the scheduler takes"
        return count.least, Finding(Gap.DRA, f"Some devices are not evaluated, because {cause}.") if cause else None

    def _can_read(self, ever: bool) -> bool:
        slices, claims = self._snapshot.availability(ResourceSlice), self._snapshot.availability(AnyResourceClaim)
        if slices is not Availability.KNOWN:
            self.unknown.setdefault(not_read(ResourceSlice, slices))
            return False
        if claims is Availability.FORBIDDEN and not ever:
            self.unknown.setdefault(not_read(AnyResourceClaim, claims))
            return False
        if claims is Availability.NOT_GIVEN:
            self.remarks.setdefault(
                Finding(Gap.DRA, "The files hold no ResourceClaims, so every device is counted as free.")
            )
        return True

    def _offers(self, node: Node, alternative: DeviceAlternative) -> list[Offer]:
        device_class = self._snapshot.get(DeviceClass, alternative.device_class)
        return list(self._pools.offers(node, device_class.selectors + alternative.selectors)) if device_class else []

    def _untolerated(self, offer: Offer, alternative: DeviceAlternative) -> list[Taint]:
        taints = self._pools.taints_of(offer)
        return [taint for taint in taints if not any(each.tolerates(taint) for each in alternative.tolerations)]

    def _blocking_taints(self, node: Node) -> Iterator[Taint]:
        for alternative in (each for request in self._requests_on(node) for each in request.alternatives):
            for offer in self._offers(node, alternative):
                yield from self._untolerated(offer, alternative)

    def _usable(self, node: Node, alternative: DeviceAlternative, ever: bool) -> list[Offer]:
        def is_free(offer: Offer) -> bool:
            is_shareable = alternative.admin_access or offer.device.allows_multiple_allocations
            return ever or is_shareable or offer.id not in self._pools.holders

        offers = self._offers(node, alternative)
        return [offer for offer in offers if is_free(offer) and not self._untolerated(offer, alternative)]

    def _why_left_out(self, offer: Offer) -> str:
        if not self._pools.is_complete(offer.source):
            return "their driver has not published all the ResourceSlices of their pool"
        if not offer.source.node:
            return "several nodes can reach them"
        fields = offer.device.other_fields
        return _DEVICE_FEATURES.get(fields[0], f"they have the field {quoted(fields[0])}") if fields else ""

    def _unsupported(self, node: Node, requests: list[DeviceRequest]) -> Iterator[str]:
        """What the requests ask for that is not evaluated, whichever devices they get."""
        too_many = f"the pod asks for more than the {MOST_IN_A_CLAIM} that one claim may have"
        for each in (each for request in requests for each in request.alternatives):
            if each.count is None and not each.takes_all:
                yield "a request has an allocationMode that is not known"
            if each.admin_access:
                yield "a request asks for adminAccess"
            if each.takes_all and not all(map(self._pools.is_complete, self._pools.slices_of(node))):
                yield "their driver has not published all the ResourceSlices of their pool"
            if each.takes_all and len(self._offers(node, each)) > MOST_IN_A_CLAIM:
                yield too_many
            for field in each.other_fields:
                is_part = field == "capacity"
                yield "a request asks for part of a device" if is_part else f"a request has the field {quoted(field)}"
        if sum(max(each.count or 0 for each in request.alternatives) for request in requests) > MOST_IN_A_CLAIM:
            yield too_many
        for claim in self._requests.to_allocate:
            if claim.has_constraints:
                yield f"the {claim.api.kind} {quoted(claim.name)} has constraints"
            if isinstance(claim, ResourceClaim) and claim.owner_kind != "Pod":
                yield f"all pods of the ResourceClaim {quoted(claim.name)} go to whichever node the first one takes"


def _in_words(request: DeviceRequest) -> str:
    def one(each: DeviceAlternative) -> str:
        subject = f"{each.count or 'all'} of the class {quoted(each.device_class)}"
        return f"{subject} with the claim's selectors" if each.selectors else subject

    return listed(map(one, request.alternatives), "or")
