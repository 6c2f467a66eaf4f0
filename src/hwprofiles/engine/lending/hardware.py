"""The nodes and pools behind a lent profile's flavor."""

from functools import cached_property

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.census import Census
from hwprofiles.engine.hardware.clouds import POOL_LABELS
from hwprofiles.engine.quotas.quota import Quota
from hwprofiles.model import names
from hwprofiles.model.karpenter import KarpenterPool
from hwprofiles.model.node import Node
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted

_PLENTY = 1_000_000  # Stands for the accelerators of a pool that has no limit.
# The node labels by which Nebius, Google Cloud and AWS describe a network, the widest first.
_NETWORK_LEVELS = (
    *(f"topology.nebius.com/{level}" for level in ("gpu-cluster-id", "tier-2", "tier-1")),
    *(f"cloud.google.com/gce-topology-{level}" for level in ("block", "subblock", "host")),
    *(f"topology.k8s.aws/network-node-layer-{level}" for level in (1, 2, 3)),
)


class FlavorHardware:
    def __init__(self, quota: Quota, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._names = quota.names
        self._resource = quota.resource
        self.nodes = list(filter(quota.is_on, snapshot.all(Node)))
        wanted = quota.node_labels.items()
        self._listed = [pool for pool in snapshot.settings.node_pools if wanted <= pool.labels.items()]
        self._karpenters = [
            pool
            for pool in snapshot.all(KarpenterPool)
            if all(_gives_label(pool, key, value) for key, value in wanted)
            or any(pool.labels.items() <= node.labels.items() for node in self.nodes)
        ]

    @cached_property
    def total(self) -> int:
        """The accelerators that there are, or that the pools we know of can start."""
        rows = Census(Capacity(self.nodes), self._snapshot).by_node
        listed = (
            Quantity.parse(amount).units * (_PLENTY if pool.max_nodes is None else pool.max_nodes)
            for pool in self._listed
            for name, amount in pool.allocatable.items()
            if name in self._names
        )
        could_start = sum(listed) + sum(pool.limits.get(self._resource, _PLENTY) for pool in self._karpenters)
        return min(_PLENTY, max(sum(row.total for row in rows if row.resource in self._names), could_start))

    @cached_property
    def other_resources(self) -> set[str]:
        """All else that a pod could ask these nodes for. Kueue admits nothing that its queue does not cover."""
        offered = {name for node in self.nodes for name in node.allocatable}
        offered.update(name for pool in self._listed for name in pool.allocatable)
        return (offered | {"cpu", "memory", "ephemeral-storage"}) - self._names - {"pods"}

    @property
    def has_pools(self) -> bool:
        return bool(self._listed or self._karpenters)

    @property
    def why_autoscaled(self) -> str:
        """Empty for nodes that nothing suggests an autoscaler keeps."""
        if pools := [pool.name for pool in self._listed] + [pool.name for pool in self._karpenters]:
            return f"an autoscaler starts nodes in the pool {quoted(pools[0])}"
        if any(key in node.labels for node in self.nodes for key in POOL_LABELS):
            return "its nodes are in a cloud's node pool, which may have an autoscaler"
        return "" if self.nodes else "it has no nodes now"

    @property
    def levels(self) -> list[str]:
        """Kueue leaves out a node that lacks one of a Topology's levels."""
        shared = (key for key in _NETWORK_LEVELS if self.nodes and all(key in node.labels for node in self.nodes))
        return [*shared, names.HOSTNAME_LABEL]


def _gives_label(pool: KarpenterPool, key: str, value: str) -> bool:
    rules = [rule for rule in pool.requirements if rule.key == key]
    return pool.labels.get(key) == value or (bool(rules) and all(rule.holds_for({key: value}) for rule in rules))
