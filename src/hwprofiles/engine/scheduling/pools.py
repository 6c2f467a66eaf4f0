"""Nodes that do not exist yet, but that an autoscaler can start: the Settings' `nodePools`, and Karpenter's."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import reduce

from msgspec import Struct
from msgspec.structs import replace

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.clouds import INSTANCE_TYPE
from hwprofiles.engine.hardware.index import Group
from hwprofiles.engine.scheduling.dra.requests import DeviceRequests
from hwprofiles.engine.scheduling.karpenter import allows, named_types, node_requirements
from hwprofiles.engine.scheduling.placement import pods_within, times_within
from hwprofiles.engine.scheduling.prediction import UNLIMITED, FitCode, Gap
from hwprofiles.engine.scheduling.shape import PodShape
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.model.amounts import Amounts, added, as_quantity, greater_of, rounded_down, spelled
from hwprofiles.model.dra import class_resource
from hwprofiles.model.finding import Finding
from hwprofiles.model.karpenter import NODES, POOL_LABEL, KarpenterPool
from hwprofiles.model.names import NVIDIA_GPU
from hwprofiles.model.node import Node
from hwprofiles.model.settings import NodePool
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.taints import Taint
from hwprofiles.model.text import counted, listed, quoted

_REGISTERED, _INITIALIZED = "karpenter.sh/registered", "karpenter.sh/initialized"
_USUAL_LABELS = {"kubernetes.io/os": "linux"}
_GIVEN_TO_NODES = re.compile(r"topology\.|failure-domain\.|kubernetes\.io/arch$|node\.kubernetes\.io/instance-type$")
# The devices that Karpenter's cloud providers give their instance types. Any other takes a NodeOverlay.
_KNOWN_TO_KARPENTER = re.compile(
    r"nvidia\.com/gpu|amd\.com/gpu|habana\.ai/gaudi|aws\.amazon\.com/neuron(core)?|vpc\.amazonaws\.com/.+"
)


class PoolOffer(Struct, frozen=True):
    """What one pool with the right labels can do for a pod."""

    reason: Finding | None = None
    """None where it cannot be told whether the pool has the pod's devices at all."""
    room: int = 0
    """How many such pods its new nodes could take in all."""
    sizes: Sequence[tuple[Amounts, int]] = ()
    """What each sort of node that it can start has free, however much the pod asks for, and how many it can start."""
    gap: Finding | None = None
    labels: Mapping[str, str] | None = None
    """Those of its new nodes. None where Karpenter picks them."""


class _NewNode(Struct, frozen=True):
    node: Node
    free: Amounts
    """Beside the DaemonSets that run on such nodes today."""
    is_stated: bool = False
    """It comes from the Settings, and so has only some of its labels."""

    def pods_of(self, shape: PodShape) -> int:
        pods = pods_within(self.free, shape.requests)
        return min(pods, 1) if shape.is_one_on_each_node else pods


class Pools:
    """One of the Settings' pools with the label of a Karpenter NodePool only states a size of that one's nodes."""

    def __init__(self, snapshot: Snapshot, capacity: Capacity) -> None:
        self._capacity = capacity
        self._snapshot = snapshot
        self._karpenter = {pool.name: pool for pool in snapshot.all(KarpenterPool)}
        self._listed = snapshot.settings.node_pools

    @property
    def nodes(self) -> list[Node]:
        """One for each pool, with the labels, taints and resources that are certain."""
        started = (
            Node(name=pool.name, labels=pool.labels, taints=pool.taints, allocatable=pool.limits)
            for pool in self._karpenter.values()
        )
        return [*map(Node.from_pool, self._listed), *started]

    def offers(self, shape: PodShape) -> list[PoolOffer]:
        if shape.shared_gpus:
            shape = replace(shape, requests=greater_of(shape.requests, {NVIDIA_GPU: shape.shared_gpus}))
        own = (pool for pool in self._listed if pool.labels.get(POOL_LABEL) not in self._karpenter)
        offers = (
            *((self._offer_for_claims if shape.claims else self._listed_offer)(pool, shape) for pool in own),
            *(self._karpenter_offer(pool, shape) for pool in self._karpenter.values()),
        )
        return [offer for offer in offers if offer]

    def gaps(self) -> Iterator[Finding]:
        if POOL_LABEL in self._capacity.index.label_keys:
            if (availability := self._snapshot.availability(KarpenterPool)) is Availability.FORBIDDEN:
                yield Finding(Gap.POOLS, "Karpenter's NodePools could not be listed, so new nodes are not counted.")
            elif availability is Availability.NOT_GIVEN:
                yield Finding(Gap.POOLS, "The files hold none of Karpenter's NodePools, so new nodes are not counted.")

    def _offer_for_claims(self, pool: NodePool, shape: PodShape) -> PoolOffer | None:
        """A pool states how many devices of each class its nodes have, and nothing else about them."""
        requests = DeviceRequests(shape, self._snapshot)
        if requests.obstacles or any(claim.allocation and claim.allocation.node_terms for claim in requests.allocated):
            return None
        wanted, is_plain = shape.requests, not requests.unknown
        for request in requests.claimed:
            first = request.alternatives[0]
            names = DeviceNames(self._snapshot).names_of(class_resource(first.device_class))
            wanted = added(wanted, {next(filter(pool.allocatable.__contains__, names), names[0]): first.count or 1})
            is_plain &= not (first.selectors or first.other_fields)
        offer = self._listed_offer(pool, replace(shape, requests=wanted))
        if offer and offer.room and not (is_plain and not any(each.has_constraints for each in requests.to_allocate)):
            message = f"Whether the devices of the node pool {quoted(pool.name)} meet its claims is not evaluated."
            return PoolOffer(gap=Finding(Gap.POOLS, message))
        return offer

    def _listed_offer(self, pool: NodePool, shape: PodShape) -> PoolOffer | None:
        new = self._stated(pool)
        if not set(shape.devices) <= new.free.keys():
            return None
        if not shape.accepts(_USUAL_LABELS | pool.labels):
            return self._offer_by_unstated_labels(pool, shape)
        subject, size = f"The node pool {quoted(pool.name)}", sum(len(each.nodes) for each in self._groups_of(pool))
        if taints := shape.untolerated(new.node.taints):
            return self._tainted(subject, taints[0])
        nodes = UNLIMITED if pool.max_nodes is None else pool.max_nodes - size
        sizes = [(new.free, nodes)] if nodes > 0 else []
        if not new.pods_of(shape):
            return PoolOffer(_too_small(subject, shape, [new]), sizes=sizes, labels=pool.labels)
        if nodes <= 0:
            return PoolOffer(
                Finding(FitCode.POOL_AT_MAXIMUM, f"{subject} is at its maximum of {counted(size, 'node')}.")
            )
        has = counted(size, "node") + ("" if pool.max_nodes is None else f" of at most {pool.max_nodes}")
        reason = Finding(FitCode.POOL_CAN_GROW, f"{subject} can start a node for it; it has {has}.")
        return PoolOffer(reason, nodes * new.pods_of(shape), sizes, labels=pool.labels)

    def _offer_by_unstated_labels(self, pool: NodePool, shape: PodShape) -> PoolOffer | None:
        """Its nodes get a zone, an architecture and an instance type, whether or not the Settings say which."""
        unstated = {key for key in shape.label_keys if _GIVEN_TO_NODES.match(key)} - pool.labels.keys()
        rules = [
            replace(rule, terms=tuple(tuple(each for each in term if each.key not in unstated) for term in rule.terms))
            for rule in shape.node_rules
        ]
        relaxed = replace(
            shape,
            selector={key: value for key, value in shape.selector.items() if key not in unstated},
            node_rules=tuple(rule for rule in rules if all(rule.terms)),
        )
        if not unstated or not (offer := self._listed_offer(pool, relaxed)) or not offer.room:
            return None
        message = (
            f"The node pool {quoted(pool.name)} could start a node for it, but the Settings do not state its "
            f"{listed(sorted(unstated))}. Add that to the pool's labels."
        )
        return PoolOffer(gap=Finding(Gap.POOLS, message))

    def _karpenter_offer(self, pool: KarpenterPool, shape: PodShape) -> PoolOffer | None:
        if not (alternatives := node_requirements(pool, shape)):
            return None
        subject, types = f"Karpenter's NodePool {quoted(pool.name)}", named_types(alternatives)
        known = [
            new
            for new in self._known_nodes(pool, types or ())
            if any(allows(each, new.node.labels, is_partial=new.is_stated) for each in alternatives)
        ]
        unseen = sorted((types or set()) - {new.node.labels.get(INSTANCE_TYPE, "") for new in known})
        # A stated size without an instance type stands for all of them.
        is_complete = (types is not None and not unseen) or any(
            new.is_stated and INSTANCE_TYPE not in new.node.labels for new in known
        )
        offered = {*pool.limits, *pool.used, *(taint.key for taint in pool.taints)}.union(*(new.free for new in known))
        is_meant = offered.issuperset(shape.devices) or _selects_hardware(shape, pool)
        if taints := shape.untolerated(pool.taints):
            return self._tainted(subject, taints[0]) if is_meant else None
        if pool.inactive:
            return _refusal(f"{subject} {pool.inactive}, so it starts no node for a pod.") if is_meant else None
        if shape.claims:
            message = f"{subject} starts no node for it: by default, Karpenter ignores pods with ResourceClaims."
            return _refusal(message)
        if unknown := listed(each for each in shape.devices if not _KNOWN_TO_KARPENTER.fullmatch(each)):
            message = f"{subject} starts a node for {unknown} only if a NodeOverlay adds that, which is not evaluated."
            return PoolOffer(gap=Finding(Gap.POOLS, message)) if is_meant else None
        fitting = [new for new in known if new.pods_of(shape)]
        left = {resource: limit - pool.used.get(resource, 0) for resource, limit in pool.limits.items()}
        sizes = [(new.free, nodes) for new in known if (nodes := _nodes_within(left, new))]
        if room := max((_nodes_within(left, new) * new.pods_of(shape) for new in fitting), default=0):
            return PoolOffer(Finding(FitCode.POOL_CAN_GROW, f"{subject} can start a node for it."), room, sizes)
        if is_complete and not fitting:
            return PoolOffer(_too_small(subject, shape, known), sizes=sizes) if is_meant else None
        least = {**(_counted(fitting[0]) if is_complete else shape.requests), NODES: 1}
        if short := next((resource for resource, amount in left.items() if amount < least.get(resource, 0)), ""):
            return PoolOffer(_at_limit(subject, pool, short, least.get(short, 0)), sizes=sizes) if is_meant else None

        which = listed(unseen) if unseen else "the instance types that it allows"
        gap = Finding(
            Gap.POOL_SIZES,
            f"{subject}: the size of {which} is not known, so whether a new node holds the pod is not evaluated. "
            f"To state it, add a pool with the label {POOL_LABEL}={pool.name} to the Settings' nodePools.",
        )
        if not is_meant:
            return PoolOffer(sizes=sizes, gap=gap)
        message = f"{subject} can start a node for it, if one of its instance types is large enough."
        return PoolOffer(Finding(FitCode.POOL_CAN_GROW, message), _within(left, shape.requests), sizes, gap)

    def _tainted(self, subject: str, taint: Taint) -> PoolOffer:
        is_reserved = taint.key in self._snapshot.settings.reserved_taints
        advice = "Only a profile may tolerate a reserved taint." if is_reserved else "To run there, tolerate it."
        return _refusal(f"{subject} has the taint {taint}. {advice}")

    def _known_nodes(self, pool: KarpenterPool, types: Container[str]) -> Iterator[_NewNode]:
        """The API has no catalogue of instance types, so their sizes come from nodes that exist, or the Settings."""
        yield from (self._stated(each) for each in self._listed if each.labels.get(POOL_LABEL) == pool.name)
        for group in self._capacity.index.groups([POOL_LABEL, INSTANCE_TYPE, _REGISTERED, _INITIALIZED]):
            node = group.sample
            # Until it is initialized, a node's devices may be missing from its allocatable.
            is_starting = _REGISTERED in node.labels and _INITIALIZED not in node.labels
            is_its_sort = node.labels.get(POOL_LABEL) == pool.name or node.labels.get(INSTANCE_TYPE) in types
            if is_its_sort and node.is_ready and not is_starting:
                yield _NewNode(node, self._beside_daemons(node, [group]))

    def _stated(self, pool: NodePool) -> _NewNode:
        node = Node.from_pool(pool)
        return _NewNode(node, self._beside_daemons(node, self._groups_of(pool)), is_stated=True)

    def _groups_of(self, pool: NodePool) -> list[Group]:
        return self._capacity.index.labelled(pool.labels) if pool.labels else []

    def _beside_daemons(self, node: Node, groups: Sequence[Group]) -> Amounts:
        daemons: Amounts = reduce(greater_of, map(self._capacity.most_used_by_daemons, groups), {})
        return {resource: max(0, amount - daemons.get(resource, 0)) for resource, amount in node.allocatable.items()}


def _selects_hardware(shape: PodShape, pool: KarpenterPool) -> bool:
    """Whether the pod asks for this pool or for a sort of machine, and so is taken to know what it has."""
    return any(key in pool.labels or key == INSTANCE_TYPE or "gpu" in key for key in shape.label_keys)


def _counted(new: _NewNode) -> Amounts:
    """Limits count a node's capacity, of which we know only the allocatable part. CPUs come whole."""
    allocatable = new.node.allocatable
    return {**allocatable, "cpu": -(-allocatable.get("cpu", 0) // 1000) * 1000, NODES: 1}


def _nodes_within(left: Amounts, new: _NewNode) -> int:
    return _within(left, {resource: amount for resource, amount in _counted(new).items() if amount})


def _within(left: Amounts, each: Amounts) -> int:
    """A pool that is over any of its limits starts nothing."""
    return 0 if min(left.values(), default=0) < 0 else times_within(left, each)


def _refusal(message: str) -> PoolOffer:
    return PoolOffer(Finding(FitCode.POOL_UNFIT, message))


def _too_small(subject: str, shape: PodShape, nodes: Sequence[_NewNode]) -> Finding:
    def lacking(new: _NewNode) -> list[str]:
        return [resource for resource, amount in shape.requests.items() if new.free.get(resource, 0) < amount]

    nearest = min(nodes, key=lambda new: (len(lacking(new)), -new.free.get(lacking(new)[0], 0)))
    resource = lacking(nearest)[0]
    most = as_quantity(resource, rounded_down(resource, nearest.free.get(resource, 0)))
    asked = spelled(resource, shape.requests[resource])
    return Finding(FitCode.POOL_UNFIT, f"{subject} is too small for {asked}: at most {most} fits. Ask for less.")


def _at_limit(subject: str, pool: KarpenterPool, resource: str, needed: int) -> Finding:
    limit, used = pool.limits[resource], as_quantity(resource, pool.used.get(resource, 0))
    if needed > limit:
        message = f"{subject} has a limit of {spelled(resource, limit)}, and a node for it takes at least"
        return Finding(FitCode.POOL_UNFIT, f"{message} {as_quantity(resource, needed)}. Raise its limits.")
    message = f"{subject} uses {used} of its limit of {spelled(resource, limit)}, which leaves no node for it."
    return Finding(FitCode.POOL_AT_MAXIMUM, f"{message} Wait, or raise its limits.")
