"""Sorts nodes into the kinds of hardware that each deserve a profile, and finds labels that tell them apart."""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from hwprofiles.engine.discover.device_classes import product_of
from hwprofiles.engine.hardware.accelerators import model_labels, model_of
from hwprofiles.engine.hardware.clouds import CAPACITY_TYPE_LABELS, CLOUD_MODEL_LABELS, INSTANCE_TYPE, POOL_LABELS
from hwprofiles.engine.hardware.resource_slices import Offer
from hwprofiles.engine.hardware.sharing import (
    AMD_PARTITIONS,
    GKE_CLIENTS,
    GKE_PARTITION,
    GKE_STRATEGY,
    MIG_SLICE,
    NVIDIA_STRATEGY,
    Strategy,
    partition_in,
    partition_of,
    sharing_of,
)
from hwprofiles.model.node import Node

# GKE starts a node of these sorts only for a pod that selects them, and AMD's cards can be partitioned anew.
_VARIANTS = (GKE_PARTITION, GKE_STRATEGY, GKE_CLIENTS, "cloud.google.com/gke-tpu-topology", *AMD_PARTITIONS)
_HAMI_NODES = "gpu"  # Its chart runs the device plugin where this label is "on".
_CLOUD_LABELS = (*POOL_LABELS, "topology.k8s.aws/zone-id", "k8s.io/cloud-provider-aws")
# For two kinds under one model label, as the A100's 40 and 80 GB. Those that an autoscaler knows come first.
_TIE_BREAKERS = (
    "karpenter.k8s.aws/instance-gpu-memory",
    "eks.amazonaws.com/instance-gpu-memory",
    INSTANCE_TYPE,
    *POOL_LABELS,
)

Selector = tuple[tuple[str, str], ...]


class NodeType(Struct, frozen=True):
    resource: str
    """The accelerator; empty for a CPU pool."""
    model: str
    partition: str = ""
    sharing: Strategy | None = None
    selector: Selector = ()
    spot: Selector = ()
    """The label that marks its nodes as spot capacity."""
    is_offered: bool = False
    """Whether a profile gives these nodes already. It is set only when such nodes are to be left out."""

    def has_hardware_of(self, other: "NodeType") -> bool:
        return replace(self, spot=()) == replace(other, spot=())


def accelerator_kind(node: Node, resource: str, offers: Sequence[Offer] = ()) -> NodeType:
    """`offers` are its devices, if they come from DRA. They are all of one sort."""
    labels, sharing = node.labels, sharing_of(node, resource)
    model = (product_of(offers[0]) if offers else "") or model_of(node, resource)
    partition = partition_in(offers[0].device) if offers else partition_of(node, resource)
    # A label that the GPU operator sets appears minutes after the node, so an autoscaler cannot start one for it.
    in_cloud = not labels.keys().isdisjoint(_CLOUD_LABELS)
    early = (*CLOUD_MODEL_LABELS, *([INSTANCE_TYPE] if in_cloud else []))
    key = _first_of((*early, *model_labels(resource), INSTANCE_TYPE, *POOL_LABELS), node)
    selector = tuple((name, labels[name]) for name in (key, *_VARIANTS) if name in labels)
    plain_model = MIG_SLICE.sub("", model).removesuffix("-SHARED").rstrip("-")
    # The instance type or the pool stands in for a model that nothing names.
    plain_model = plain_model or ("" if key in model_labels(resource) else labels.get(key, ""))
    return NodeType(resource, plain_model, partition, sharing.strategy if sharing else None, selector)


def cpu_kind(node: Node) -> NodeType:
    key = _first_of((*POOL_LABELS, INSTANCE_TYPE), node)
    return NodeType("", node.labels[key], selector=((key, node.labels[key]),)) if key else NodeType("", "")


def with_capacity_type(kind: NodeType, node: Node) -> NodeType:
    marks = [(key, node.labels[key]) for key, spot in CAPACITY_TYPE_LABELS.items() if node.labels.get(key) in spot]
    return replace(kind, spot=tuple(marks[:1]))


def capacity_type_selector(kind: NodeType, members: list[Node], spot_nodes: list[Node]) -> dict[str, str]:
    """Selects the spot nodes for a spot type. For any other type, it excludes the `spot_nodes` of that hardware."""
    if kind.spot or not spot_nodes:
        return dict(kind.spot)
    for key in (*CAPACITY_TYPE_LABELS, *POOL_LABELS):
        values = {node.labels.get(key, "") for node in members}
        if len(values) == 1 and (value := values.pop()) and all(node.labels.get(key) != value for node in spot_nodes):
            return {key: value}
    return {}


def narrowed(kind: NodeType, members: list[Node], others: Iterable[Node]) -> tuple[dict[str, str], list[Node]]:
    """The type's selector, narrowed to exclude nodes of other types, and the other nodes that it still selects."""
    selector = dict(kind.selector)
    also_selected = [node for node in others if selector.items() <= node.labels.items()]
    vendor_labels = (*model_labels(kind.resource), f"{kind.resource}.replicas", NVIDIA_STRATEGY, _HAMI_NODES)
    in_cloud = not members[0].labels.keys().isdisjoint(_CLOUD_LABELS)
    for key in (*_TIE_BREAKERS, *vendor_labels) if in_cloud else (*vendor_labels, *_TIE_BREAKERS):
        value = members[0].labels.get(key)
        remaining = [node for node in also_selected if node.labels.get(key) == value]
        if value and len(remaining) < len(also_selected) and all(node.labels.get(key) == value for node in members):
            selector[key], also_selected = value, remaining
    return selector, also_selected


def _first_of(keys: Iterable[str], node: Node) -> str:
    return next((key for key in keys if node.labels.get(key)), "")
