"""Other pods that already wait for a node. The scheduler tries them before a newer pod of the same priority.

Most of them fit nowhere, and so take nothing. That changes when a restart frees the room that they wait for.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.index import Group
from hwprofiles.engine.scheduling.neighbours import PodRange
from hwprofiles.engine.scheduling.packing import MANY_NODES, Batch, must_take_room, placed_after
from hwprofiles.engine.scheduling.placement import Placement, largest_among
from hwprofiles.engine.scheduling.prediction import FitCode, Gap
from hwprofiles.engine.scheduling.shape import NodeRule, PodShape
from hwprofiles.model.cluster import PriorityClass
from hwprofiles.model.dra import AnyResourceClaim
from hwprofiles.model.finding import Finding
from hwprofiles.model.pod import Pod, Unplaced
from hwprofiles.model.snapshot import Snapshot

# Each costs a pass over the nodes. So many kinds of pod fit and still wait only while the scheduler is behind.
_MOST_SHAPES = 32


class WaitingSet(NamedTuple):
    """Pods that the scheduler cannot tell apart."""

    shape: PodShape
    pods: int
    priority: int


class Competition(NamedTuple):
    """What the waiting pods leave of the room for some new ones."""

    placed: PodRange
    waiting: int = 0
    """How many may take some of that room."""

    @property
    def reason(self) -> Finding:
        pods = "Another pod already waits" if self.waiting == 1 else f"{self.waiting} other pods already wait"
        return Finding(FitCode.PODS_WAITING, f"{pods} for the same room, and would get it first.")

    @property
    def gap(self) -> Finding:
        pods = "Another pod already waits" if self.waiting == 1 else f"{self.waiting} other pods already wait"
        return Finding(Gap.WAITING_PODS, f"{pods} for a node, and may get the same room first.")


def compete(batches: Sequence[Batch], alone: PodRange, capacity: Capacity, snapshot: Snapshot) -> Competition:
    """`alone` is how many of the batches' pods would be placed if no others waited."""
    if not (alone.high and capacity.waiting):
        return Competition(alone)
    least = min(_least_priority_ahead(batch.placement.shape, snapshot) for batch in batches)
    sets = placeable(capacity, snapshot)
    ahead = capacity.cached(("ahead", least), lambda: [each for each in sets if each.priority >= least])
    if len(ahead) > _MOST_SHAPES:
        return Competition(PodRange(0, alone.high), sum(each.pods for each in ahead))
    nodes = {node for batch in batches for node, pods in batch.placement.room.items() if pods}
    earlier = [Batch(placement_of(each, capacity, snapshot), each.pods) for each in ahead]
    earlier = [each for each in earlier if any(pods and node in nodes for node, pods in each.placement.room.items())]
    if not earlier or (lost := alone.low - placed_after(earlier, batches)) <= 0:
        return Competition(alone)
    is_certain = alone.low - lost < MANY_NODES and any(must_take_room(each, batches) for each in earlier)
    placed = PodRange(alone.low - lost, alone.high - lost if is_certain else alone.high)
    return Competition(placed, sum(each.pods for each in earlier))


def waiting_sets(capacity: Capacity, snapshot: Snapshot) -> list[WaitingSet]:
    def group() -> list[WaitingSet]:
        alike: dict[object, list[Pod]] = {}
        for pod in capacity.waiting.values():
            rules = pod.unplaced or Unplaced()
            claims = (snapshot.get(AnyResourceClaim, name, pod.namespace) for name in pod.claims)
            needs = *pod.requests.items(), *(claim and claim.requests for claim in claims), pod.shared_gpus
            placement = *rules.selector.items(), rules.affinity, rules.tolerations, pod.anti_affinity, pod.host_ports
            alike.setdefault((pod.namespace, rules.priority, needs, placement), []).append(pod)
        return [_as_set(pods) for pods in alike.values()]

    return capacity.cached("waiting sets", group)


def placeable(capacity: Capacity, snapshot: Snapshot) -> list[WaitingSet]:
    """Those that some node may have room for now."""
    sets = waiting_sets(capacity, snapshot)
    return capacity.cached("placeable", lambda: [each for each in sets if any(_groups_for(each.shape, capacity))])


def awaited_nodes(capacity: Capacity, snapshot: Snapshot) -> set[str]:
    """Those that some waiting pod may get once others have left."""

    def find() -> set[str]:
        shapes = (each.shape for each in waiting_sets(capacity, snapshot))
        groups = {group for shape in shapes for group in _groups_for(shape, capacity, ever=True)}
        return {name for group in groups for name in group.names}

    return capacity.cached("awaited nodes", find)


def placement_of(waiting: WaitingSet, capacity: Capacity, snapshot: Snapshot) -> Placement:
    if waiting.shape.claims:  # Claims change while the nodes and pods stay the same.
        return Placement(waiting.shape, capacity, snapshot)
    return capacity.cached(("placement", id(waiting)), lambda: Placement(waiting.shape, capacity, snapshot))


def _as_set(pods: Sequence[Pod]) -> WaitingSet:
    pod, rules = pods[0], pods[0].unplaced or Unplaced()
    shape = PodShape(
        requests={**pod.requests, **pod.devices},  # A share takes a whole card, if no other pod shares one.
        selector=rules.selector,
        tolerations=rules.tolerations,
        namespace=pod.namespace,
        labels=pod.labels,
        node_rules=(NodeRule(FitCode.NODE_AFFINITY, "Its node affinity", rules.affinity),) if rules.affinity else (),
        anti_affinity=pod.anti_affinity,
        host_ports=pod.host_ports,
        claims=tuple({"resourceClaimName": name} for name in pod.claims),
    )
    return WaitingSet(shape, len(pods), rules.priority)


def _groups_for(shape: PodShape, capacity: Capacity, *, ever: bool = False) -> Iterator[Group]:
    """Those in which some node may have room. A resource that they lack may still come from DRA."""
    for group in capacity.index.labelled(shape.selector, shape.label_keys):
        node = group.sample
        if shape.may_run_on(node):
            bounds = {name: (amount, amount) for name, amount in shape.requests.items() if name in node.allocatable}
            has_all = all(name in bounds or name not in capacity.index.resources for name in shape.requests)
            if bounds and has_all and largest_among(capacity.roomiest(group, tuple(bounds), ever=ever), bounds):
                yield group


def _least_priority_ahead(shape: PodShape, snapshot: Snapshot) -> float:
    """A pod of lower priority may get freed room too, but is then evicted. The scheduler evicts none for a claim."""
    own = snapshot.get(PriorityClass, shape.priority_class)
    if shape.claims or (shape.priority_class and (own is None or own.preemption_policy == "Never")):
        return -math.inf
    return own.value if own else 0
