"""What each node has, and what its pods have taken."""

import copy
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from operator import gt
from typing import Any, Self, TypeVar

from hwprofiles.engine.hardware.index import Group, NodeIndex
from hwprofiles.model.amounts import Amounts, added, greater_of
from hwprofiles.model.lazy import looked_up
from hwprofiles.model.names import NVIDIA_GPU
from hwprofiles.model.node import Node
from hwprofiles.model.pod import Pod
from hwprofiles.model.pod_rules import AffinityTerm, HostPort
from hwprofiles.model.snapshot import Availability, Snapshot

K = TypeVar("K")
T = TypeVar("T")

_NOTHING: Amounts = {}


class Capacity:
    """Each update costs the same in a cluster of any size. While one thread updates it, others read a `copy`."""

    def __init__(self, nodes: Iterable[Node] = (), pods: Iterable[Pod] = ()) -> None:
        self.node_availability = Availability.KNOWN
        self.pod_availability = Availability.KNOWN
        self._nodes = {node.name: node for node in nodes}
        self._index: NodeIndex | None = None
        # By node name, whether or not the node is known: a pod's event may come before its node's.
        self._used: dict[str, Amounts] = {}
        self._used_by_daemons: dict[str, Amounts] = {}
        self.devices_held: dict[tuple[str, str, str], int] = {}
        """By project, node and resource."""
        self.profile_pods: dict[tuple[str, str, str], int] = {}
        """Unfinished pods by their profile's namespace, their profile label, and their project."""
        # How many pods show that the API server does, or does not, add tolerations for devices.
        self._pods_by_toleration: dict[bool, int] = {}
        self._given_toleration: bool | None = None
        self._anti_affinity: dict[tuple[AffinityTerm, str, bool], int] = {}
        self.host_ports: dict[tuple[HostPort, str, bool], int] = {}
        """Those that are taken, each with its node and whether its pod stays with the node."""
        self.waiting: dict[tuple[str, str], Pod] = {}
        """The pods that the scheduler is trying to place, by namespace and name."""
        self.gpu_shares: dict[str, int] = {}
        """By node: the pods that asked for a share of a GPU in an annotation."""
        self._nominated: dict[str, Amounts] = {}
        self.gone: frozenset[tuple[str, str]] = frozenset()
        """The namespaces and names of the pods that `without` took away."""
        self._cache: dict[object, Any] = {}
        for pod in pods:
            self._count(pod, 1)

    @classmethod
    def of(cls, snapshot: Snapshot, tolerates_devices: bool | None = None) -> Self:
        """`tolerates_devices` replaces what the cluster shows."""
        capacity = cls(snapshot.all(Node), snapshot.all(Pod))
        capacity._given_toleration = tolerates_devices
        capacity.node_availability = snapshot.availability(Node)
        capacity.pod_availability = snapshot.availability(Pod)
        return capacity

    def update_node(self, old: Node | None, new: Node | None) -> None:
        if old:
            self._nodes.pop(old.name, None)
        if new:
            self._nodes[new.name] = new
        self._index = None
        self._cache = {}

    def update_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            self._count(old, -1)
        if new:
            self._count(new, 1)
        self._cache = {}

    def copy(self) -> Self:
        other = copy.copy(self)
        other._index = self.index
        vars(other).update({name: dict(value) for name, value in vars(self).items() if isinstance(value, dict)})
        other._cache = {}
        return other

    def without(self, pods: Iterable[Pod]) -> Self:
        """As it would be once these pods have ended."""
        other = self.copy()
        leaving = {(pod.namespace, pod.name): pod for pod in pods}
        for key in leaving.keys() - self.gone:
            other._count(leaving[key], -1)
        other.gone = self.gone.union(leaving)
        other._pods_by_toleration = self._pods_by_toleration.copy()
        return other

    @property
    def index(self) -> NodeIndex:
        if self._index is None:
            self._index = NodeIndex(self._nodes.values())
        return self._index

    @property
    def knows_use(self) -> bool:
        """Files without pods describe an empty cluster. Pods that we may not see are there all the same."""
        return self.node_availability is Availability.KNOWN and self.pod_availability is not Availability.FORBIDDEN

    def node(self, name: str) -> Node | None:
        return self._nodes.get(name)

    def used(self, node: str) -> Amounts:
        return self._used.get(node, _NOTHING)

    def used_by_daemons(self, node: str) -> Amounts:
        return self._used_by_daemons.get(node, _NOTHING)

    def taken(self, *, ever: bool) -> Mapping[str, Amounts]:
        """By node, what a new pod cannot have now, or could not `ever` have."""
        return self._used_by_daemons if ever else self.cached("taken", self._taken_now)

    def _taken_now(self) -> Mapping[str, Amounts]:
        """The scheduler keeps room for a pod that is evicting others, and a share of a GPU keeps the whole card."""
        taken = self._used | {node: greater_of(self.used(node), {NVIDIA_GPU: 1}) for node in self.gpu_shares}
        return taken | {node: added(taken.get(node, _NOTHING), amounts) for node, amounts in self._nominated.items()}

    def free(self, group: Group, resource: str, *, ever: bool = False) -> list[int]:
        """For each of the group's nodes, what is free now, or would `ever` be with only its DaemonSets left."""

        def column() -> list[int]:
            taken = self.taken(ever=ever)
            return [
                max(0, node.allocatable.get(resource, 0) - taken.get(node.name, _NOTHING).get(resource, 0))
                for node in group.nodes
            ]

        return self.cached((group, resource, ever), column)

    def roomiest(self, group: Group, resources: tuple[str, ...], *, ever: bool = False) -> list[list[int]]:
        """`free` for each resource. It drops most nodes that another node beats or equals in every resource."""

        def columns() -> list[list[int]]:
            kept: list[tuple[int, ...]] = []
            free = [self.free(group, resource, ever=ever) for resource in resources]
            for amounts in sorted(set(zip(*free, strict=True)), reverse=True):
                if not kept or any(map(gt, amounts, kept[-1])):
                    kept.append(amounts)
            return list(map(list, zip(*kept, strict=True)))

        return self.cached((group, resources, ever), columns)

    def most_used_by_daemons(self, group: Group) -> Amounts:
        return self.cached(group, lambda: reduce(greater_of, map(self.used_by_daemons, group.names), _NOTHING))

    def cached(self, key: object, compute: Callable[[], T]) -> T:
        """A result that depends only on the nodes and pods, kept until one of them changes."""
        return looked_up(self._cache, key, compute)

    @property
    def anti_affinity(self) -> Mapping[AffinityTerm, list[tuple[str, bool]]]:
        """For each required term of a placed pod: the nodes of such pods, and whether the pod stays with its node."""

        def by_term() -> dict[AffinityTerm, list[tuple[str, bool]]]:
            found: dict[AffinityTerm, list[tuple[str, bool]]] = {}
            for term, node, stays in self._anti_affinity:
                found.setdefault(term, []).append((node, stays))
            return found

        return self.cached("anti-affinity", by_term)

    @property
    def tolerates_devices(self) -> bool | None:
        """Whether the API server runs ExtendedResourceToleration; None if nothing tells, or pods disagree."""
        if self._given_toleration is not None:
            return self._given_toleration
        if len(self._pods_by_toleration) == 1:
            return True in self._pods_by_toleration
        return True if self.index.is_managed_cluster else None

    def _count(self, pod: Pod, sign: int) -> None:
        if pod.is_finished:
            return
        if pod.profile:
            _tally(self.profile_pods, (pod.profile_namespace, pod.profile, pod.namespace), sign)
        if pod.was_given_tolerations is not None:
            _tally(self._pods_by_toleration, pod.was_given_tolerations, sign)
        if not pod.node:
            self._count_waiting(pod, sign)
            return
        _charge(self._used, pod.node, pod, sign)
        if pod.shared_gpus:
            _tally(self.gpu_shares, pod.node, sign)
        if pod.stays_with_node:
            _charge(self._used_by_daemons, pod.node, pod, sign)
        for port in pod.host_ports:
            _tally(self.host_ports, (port, pod.node, pod.stays_with_node), sign)
        for term in pod.anti_affinity:
            _tally(self._anti_affinity, (term, pod.node, pod.stays_with_node), sign)
        for resource in pod.requests:
            if "/" in resource:
                _tally(self.devices_held, (pod.namespace, pod.node, resource), sign * pod.requests[resource])

    def _count_waiting(self, pod: Pod, sign: int) -> None:
        if pod.nominated_node:
            _charge(self._nominated, pod.nominated_node, pod, sign)
        elif sign < 0:
            self.waiting.pop((pod.namespace, pod.name), None)
        elif pod.unplaced and not (pod.unplaced.gates or pod.is_terminating or pod.stays_with_node):
            self.waiting[pod.namespace, pod.name] = pod


def _tally(counts: dict[K, int], key: K, change: int) -> None:
    counts[key] = counts.get(key, 0) + change
    if not counts[key]:
        del counts[key]


def _charge(by_node: dict[str, Amounts], node: str, pod: Pod, sign: int) -> None:
    # A new value each time, since copies share the old one.
    total = by_node[node] = added(by_node.get(node, _NOTHING), pod.requests, sign)
    if sign < 0 and not any(total.values()):
        del by_node[node]
