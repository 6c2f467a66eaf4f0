"""Which nodes a menu can be made from, what they offer, and why the others are left out."""

import re
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from hwprofiles.engine.discover.device_classes import ClassSplit, OffersByResource, sorts_in_words
from hwprofiles.engine.hardware.accelerators import sign_of_gpu
from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.census import Census
from hwprofiles.engine.scheduling.node_reasons import CONTROL_PLANE_TAINTS
from hwprofiles.model import names
from hwprofiles.model.amounts import MI, PODS
from hwprofiles.model.dra import ResourceSlice, class_in, class_resource
from hwprofiles.model.node import Node
from hwprofiles.model.objects import Json
from hwprofiles.model.settings import Settings
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.syntax import is_extended_resource
from hwprofiles.model.text import listed, some_of

_ACCELERATOR_WORD = re.compile(r"[gnthxil]pu|mlu|dcu|gcu|ascend|fpga|spyre", re.IGNORECASE)
# Schedulers that share GPUs publish their memory or compute as resources. Those are measures, not devices.
_MEASURE_WORD = re.compile(r"mem|milli|core|ratio|percent|monitoring|tiles", re.IGNORECASE)
# How clouds and distributions keep a pool for the cluster's own components.
_SYSTEM_TAINTS = (
    "CriticalAddonsOnly",
    "components.gke.io/gke-managed-components",
    "node-role.kubernetes.io/infra",
    "node-role.kubernetes.io/etcd",
)
_OVERLAPPING = "the DRA devices overlap or are shared, so a count of them says little; write a profile with spec.dra"
_LEAST_USEFUL = {"cpu": 100, "memory": 128 * MI, PODS: 1}


class NodeSurvey(Struct, frozen=True):
    nodes: list[Node]
    """The usable ones, with their DRA devices in their allocatable under the name of the class."""
    offers: dict[str, OffersByResource]
    """Those devices, by node and resource."""
    mixed: dict[str, list[Node]]
    """By resource: the nodes on which its class gives several sorts of device, and no narrower class exists."""
    missing_classes: list[Json]
    accelerators: set[str]
    skipped: dict[str, list[str]]
    """Node names by the reason, which completes the sentence "Skipped, because ..."."""
    notes: list[str]


def survey(capacity: Capacity, snapshot: Snapshot) -> NodeSurvey:
    census = Census(capacity, snapshot)
    known, not_counted, settings = census.resources, set(census.not_counted), snapshot.settings
    guessed = {name for name in capacity.index.resources - known if _is_named_like_accelerator(name)}
    guessed = {name for name in guessed if not _MEASURE_WORD.search(name.partition("/")[2])}
    accelerators = known | guessed
    dra_nodes = {each.node for each in snapshot.all(ResourceSlice) if _ACCELERATOR_WORD.search(each.driver)}

    classes = ClassSplit({node: found for node, found in census.offers.items() if node not in not_counted}, snapshot)

    nodes, skipped = [], dict[str, list[str]]()
    offers: dict[str, OffersByResource] = {}
    mixed: dict[str, list[Node]] = {}
    notes = [
        f"{name} is taken for an accelerator by its name. Add it to the Settings' acceleratorResources to guard it."
        for name in sorted(guessed)
    ]
    for node in capacity.index.nodes:
        left_out = []
        # Where a device plugin runs beside the driver, both offer the same cards.
        if node.name in census.offers and accelerators.isdisjoint(node.allocatable):
            offers[node.name], unsplit = classes.split(census.offers[node.name])
            counts = {resource: len(devices) for resource, devices in offers[node.name].items()}
            node = replace(node, allocatable={**node.allocatable, **counts})
            for resource, devices in unsplit.items():
                mixed.setdefault(resource, []).append(node)
                sorts = some_of(sorts_in_words(devices))
                left_out.append(f"the class {class_in(resource)} gives any of {sorts}, so each needs a DeviceClass")
        reasons = list(_reasons_to_skip(node, capacity))
        reasons += [_OVERLAPPING] if node.name in not_counted else []
        if not offers.get(node.name):
            reasons += (*left_out, *_reasons_without_accelerator(node, capacity, accelerators, dra_nodes, settings))
        if reasons:
            skipped.setdefault(reasons[0], []).append(node.name)
        else:
            nodes.append(node)
            notes += (f"Some devices are left out, because {cause}." for cause in left_out)

    labelled = (node for node in nodes if node.name not in census.offers and "nvidia.com/gpu.product" in node.labels)
    if any(names.NVIDIA_GPU not in node.allocatable for node in labelled):
        notes.append("Some nodes' labels count GPUs that are allocatable only in slices or shares; those are proposed.")
    accelerators |= {resource for by_resource in offers.values() for resource in by_resource}
    missing = list(classes.missing_classes())
    return NodeSurvey(nodes, offers, mixed, missing, accelerators, skipped, list(dict.fromkeys(notes)))


def usable(node: Node, resource: str, capacity: Capacity) -> int:
    """What the node has beside its DaemonSets."""
    return max(0, node.allocatable.get(resource, 0) - capacity.used_by_daemons(node.name).get(resource, 0))


def _is_named_like_accelerator(resource: str) -> bool:
    return is_extended_resource(resource) and _ACCELERATOR_WORD.search(resource.partition("/")[2]) is not None


def _reasons_to_skip(node: Node, capacity: Capacity) -> Iterator[str]:
    keys = {taint.key for taint in node.taints}
    if keys.intersection(CONTROL_PLANE_TAINTS):
        yield "tainted for the control plane"
    if kept := sorted(keys.intersection(_SYSTEM_TAINTS)):
        yield f"kept for the cluster's own components by the taint {kept[0]}"
    if names.GPU_CLUSTER in keys:
        yield "part of a GPU cluster, which has a profile of its own"
    if node.is_cordoned:
        yield "cordoned"
    if not node.is_ready:
        yield "not ready"
    if passing := [taint.key for taint in node.taints if taint.transient_state]:
        yield f"out of use for now, with the taint {passing[0]}"
    if node.labels.get("kubernetes.io/os", "linux") != "linux":
        yield "not running Linux"
    if lacking := [resource for resource, least in _LEAST_USEFUL.items() if usable(node, resource, capacity) < least]:
        yield f"next to no {listed(lacking, 'or')} is allocatable beside the DaemonSets"


def _reasons_without_accelerator(
    node: Node, capacity: Capacity, accelerators: set[str], dra_nodes: set[str], settings: Settings
) -> Iterator[str]:
    """Such a node must not become a CPU pool."""
    if any(usable(node, resource, capacity) for resource in accelerators.intersection(node.allocatable)):
        return
    if accelerators.intersection(node.allocatable):
        yield "DaemonSets hold all the accelerators"
    if node.name in dra_nodes:
        yield (
            "no DeviceClass that is known as an accelerator selects the DRA devices; "
            f"add {class_resource('CLASS')} to the Settings' acceleratorResources"
        )
    if measures := sorted(filter(_is_named_like_accelerator, node.allocatable)):
        yield f"accelerators are offered only as {listed(measures)}; add that to the Settings' acceleratorResources"
    if sign := sign_of_gpu(node, settings):
        yield f"{sign} tells of GPUs, but none is allocatable; check the driver and the device plugin"
