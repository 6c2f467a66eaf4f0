"""Groups nodes that differ only in size as far as a pod is concerned, so that 5,000 nodes take few checks."""

from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache

from hwprofiles.engine.hardware.sharing import sharing_of
from hwprofiles.model.node import Node
from hwprofiles.model.selectors import NODE_NAME

# Profiles share a few sets of selector keys. Workloads may bring any, so the number kept is bounded.
_GROUPINGS_KEPT = 64
# GKE, EKS and AKS all run the ExtendedResourceToleration plugin.
_MANAGED_CLUSTER_LABELS = (
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "eks.amazonaws.com/compute-type",
    "kubernetes.azure.com/cluster",
)


class Group:
    """Nodes with the same taints, the same kinds of resource, and the same values of the labels asked about.

    Their amounts may differ: machines of one type report memory that is a few Ki apart.
    """

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.sample = nodes[0]
        self.names = [node.name for node in nodes]

    @cached_property
    def shared_resources(self) -> set[str]:
        """Those that some of these nodes offer as shares of a GPU."""
        devices = [resource for resource in self.sample.allocatable if "/" in resource]
        return {resource for resource in devices if any(sharing_of(node, resource) for node in self.nodes)}


class NodeIndex:
    """Never changes: when a node does, make a new one. Threads may share it."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.name)
        self._grouped = lru_cache(maxsize=_GROUPINGS_KEPT)(self._group)
        self._by_values = lru_cache(maxsize=_GROUPINGS_KEPT)(self._sorted_by_values)

    def groups(self, label_keys: Iterable[str]) -> list[Group]:
        keys = set(label_keys)
        return self._grouped((NODE_NAME,) if NODE_NAME in keys else tuple(sorted(self.label_keys & keys)))

    def labelled(self, labels: Mapping[str, str], more_keys: Iterable[str] = ()) -> list[Group]:
        """The groups that have these labels, told apart by `more_keys` too."""
        keys = tuple(sorted(labels))
        return self._by_values(keys, frozenset(more_keys)).get(tuple(map(labels.get, keys)), [])

    def _sorted_by_values(self, keys: tuple[str, ...], more_keys: frozenset[str]) -> dict[object, list[Group]]:
        found: dict[object, list[Group]] = {}
        for group in self.groups(more_keys.union(keys)):
            found.setdefault(tuple(map(group.sample.labels.get, keys)), []).append(group)
        return found

    def values_of(self, key: str) -> set[str]:
        return {group.sample.labels[key] for group in self.groups([key]) if key in group.sample.labels}

    @cached_property
    def label_keys(self) -> frozenset[str]:
        return frozenset[str]().union(*(node.labels for node in self.nodes))

    @cached_property
    def resources(self) -> frozenset[str]:
        return frozenset[str]().union(*(node.allocatable for node in self.nodes))

    @property
    def is_managed_cluster(self) -> bool:
        return not self.label_keys.isdisjoint(_MANAGED_CLUSTER_LABELS)

    @cached_property
    def _alike_but_for_labels(self) -> list[list[Node]]:
        alike: dict[object, list[Node]] = {}
        for node in self.nodes:
            alike.setdefault((node.taints, frozenset(node.allocatable)), []).append(node)
        return list(alike.values())

    def _group(self, keys: tuple[str, ...]) -> list[Group]:
        if NODE_NAME in keys:
            return [Group([node]) for node in self.nodes]
        groups: list[Group] = []
        for nodes in self._alike_but_for_labels:
            by_values: dict[object, list[Node]] = {}
            for node in nodes:
                by_values.setdefault(tuple(map(node.labels.get, keys)), []).append(node)
            groups += map(Group, by_values.values())
        return groups
