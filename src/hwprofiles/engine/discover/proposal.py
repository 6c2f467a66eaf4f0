"""Turns the kinds of hardware in a cluster into manifests."""

import re
from collections.abc import Iterable
from itertools import chain

from msgspec import Struct
from msgspec.structs import asdict, replace

from hwprofiles.engine.discover import sizes
from hwprofiles.engine.discover.device_classes import free_name
from hwprofiles.engine.discover.node_types import (
    NodeType,
    accelerator_kind,
    capacity_type_selector,
    cpu_kind,
    narrowed,
    with_capacity_type,
)
from hwprofiles.engine.discover.survey import NodeSurvey, survey, usable
from hwprofiles.engine.hardware.accelerators import gives, is_open_to
from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.clouds import CAPACITY_TYPE_LABELS, INSTANCE_TYPE, POOL_LABELS
from hwprofiles.engine.hardware.gpu_memory import as_sold, memory_of, memory_on
from hwprofiles.engine.hardware.sharing import Strategy
from hwprofiles.engine.profiles.edit import ProfileEdit, blank, edited
from hwprofiles.engine.profiles.menu import ProfileState, state_of
from hwprofiles.engine.profiles.summary import accelerators_of
from hwprofiles.engine.scheduling.node_reasons import toleration_for
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.model import names
from hwprofiles.model.amounts import MI, written
from hwprofiles.model.dra import class_in, class_resource
from hwprofiles.model.fabric import Fabric
from hwprofiles.model.node import Node
from hwprofiles.model.objects import Json
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.taints import Taint
from hwprofiles.model.text import counted, listed, quoted, some_of

_POOL_IDENTITY = (*POOL_LABELS, INSTANCE_TYPE, *CAPACITY_TYPE_LABELS, "kubernetes.io/os", "kubernetes.io/arch")


class Proposal(Struct, frozen=True):
    profiles: list[Json]
    node_pools: list[Json]
    """Entries of `Settings.spec.nodePools`, on whose nodes the profiles fit."""
    skipped: dict[str, list[str]]
    """Node names by the reason."""
    notes: list[str]
    missing_classes: list[Json]
    """DeviceClasses with which more devices would get a profile."""


def propose(capacity: Capacity, snapshot: Snapshot, namespace: str, *, only_new: bool = False) -> Proposal:
    """With `only_new`, it leaves out the hardware that an enabled profile or a Fabric offers, and replaces nothing."""
    found, device_names = survey(capacity, snapshot), DeviceNames(snapshot)
    existing = snapshot.all(Profile) if only_new else []
    enabled = [profile for profile in existing if state_of(profile, snapshot.settings) is ProfileState.ENABLED]
    for_cpus = [each for each in enabled if not (each.claim_template or accelerators_of(each, snapshot.settings))]

    def is_offered(node: Node, resource: str) -> bool:
        if not resource:
            return any(is_open_to(profile, node, "") for profile in for_cpus)
        in_pool = only_new and any(fabric.platform_of(node) for fabric in snapshot.all(Fabric))
        return in_pool or any(gives(profile, node, resource, snapshot) for profile in enabled)

    kinds: dict[NodeType, list[Node]] = {}
    for node in found.nodes:
        offered = [name for name in found.accelerators.intersection(node.allocatable) if usable(node, name, capacity)]
        offers = found.offers.get(node.name, {})
        for kind in [accelerator_kind(node, name, offers.get(name, ())) for name in offered] or [cpu_kind(node)]:
            kind = replace(with_capacity_type(kind, node), is_offered=is_offered(node, kind.resource))
            kinds.setdefault(kind, []).append(node)

    profiles: dict[str, Json] = {}
    notes, taken = list(found.notes), {profile.name for profile in existing}
    selected_by: dict[str, dict[str, str]] = {node.name: {} for node in found.nodes}
    for kind in sorted(kinds, key=lambda kind: (bool(kind.resource), _title(kind), kind.resource, kind.selector)):
        members = kinds[kind]
        rivals = [other for other in kinds if other.resource == kind.resource and not other.has_hardware_of(kind)]
        others = chain(found.mixed.get(kind.resource, ()), *(kinds[other] for other in rivals))
        selector, also_selected = narrowed(kind, members, others)
        # DRA devices name their own model, so without a selector there is no other model that we could have missed.
        is_told_apart = bool(selector or class_in(kind.resource)) and not also_selected
        spot_nodes = [node for other in kinds if other.spot and other.has_hardware_of(kind) for node in kinds[other]]
        selector |= capacity_type_selector(kind, members, spot_nodes)
        for node in members:
            selected_by[node.name] |= selector
        if kind.is_offered:
            continue
        taken.add(name := free_name(_title(kind), taken))
        if kind.resource:
            ranges, annotations = sizes.accelerator_sizes(kind, members, capacity, found.offers)
        else:
            ranges, annotations = sizes.cpu_ranges(members, capacity), {}
        spot_remark = " On spot nodes, which the cloud may take back at any time." if kind.spot else ""
        edit = ProfileEdit(
            display_name=_title(kind),
            description=_description(kind) + spot_remark,
            annotations=annotations | _memory_annotation(kind, members, found),
            ranges=tuple(ranges),
            claim_template=name if device_names.to_write(kind.resource) is None else None,
            node_selector=selector,
            tolerations=tuple(map(toleration_for, _taints_of(members))),
        )
        profiles[name] = edited(blank(name, namespace), edit)
        if device_class := class_in(kind.resource):
            notes += _dra_notes(name, device_class, device_names)
        notes += _warnings(name, kind, members, is_told_apart=is_told_apart)
        if not kind.spot and any(_is_open(node, selector, _taints_of(members)) for node in spot_nodes):
            notes.append(f"No label keeps {quoted(name)} off spot nodes. Label its other nodes, and select that label.")
        if snapshot.get(Profile, name, namespace):
            notes.append(f"A profile {quoted(name)} exists already, and applying this proposal would replace it.")
    pools = _pools(found.nodes, selected_by, capacity, device_names)
    return Proposal(list(profiles.values()), pools, found.skipped, notes, found.missing_classes)


def _memory_annotation(kind: NodeType, members: list[Node], found: NodeSurvey) -> dict[str, str]:
    """So that the menu still shows it when the pool has scaled to zero. With HAMi, each pod names its own."""
    offers = [offer for node in members for offer in found.offers.get(node.name, {}).get(kind.resource, ())]
    least = min(map(memory_of, offers) if offers else (memory_on(node, kind.resource) for node in members))
    is_known = kind.resource and least >= MI and kind.sharing is not Strategy.HAMI
    return {names.ACCELERATOR_MEMORY: str(as_sold(least))} if is_known else {}


def _dra_notes(name: str, device_class: str, device_names: DeviceNames) -> Iterable[str]:
    resource = class_resource(device_class)
    written = device_names.to_write(resource)
    if written is None:
        yield (
            f"This cluster gives devices of the class {device_class} only to claims, so each project that uses "
            f"{quoted(name)} needs a ResourceClaimTemplate of that name."
        )
    elif written == resource and device_names.serves_class_names is None:
        yield f"{quoted(name)} asks for {resource}, which needs Kubernetes 1.36. Before that, add spec.dra to it."


def _is_open(node: Node, selector: dict[str, str], tolerated: list[Taint]) -> bool:
    return selector.items() <= node.labels.items() and all(taint in tolerated for taint in node.taints)


def _title(kind: NodeType) -> str:
    hardware = _hardware_title(kind)
    return f"{hardware} spot" if kind.spot and "spot" not in hardware else hardware


def _hardware_title(kind: NodeType) -> str:
    if not kind.resource:
        return f"CPU {re.sub('^cpu[-_]?', '', kind.model)}".strip()
    if device_class := class_in(kind.resource):
        return " ".join(filter(None, (re.sub("[-_]", " ", kind.model) or device_class, kind.partition, "DRA")))
    vendor, _, device = kind.resource.removesuffix(".shared").partition("/")
    model = re.sub("[-_]", " ", kind.model) or f"{vendor.split('.')[-2:][0]} {'' if kind.partition else device}".strip()
    # Neuron offers one chip under several names, as devices and as cores.
    unit = device if kind.model and device.startswith("neuron") else ""
    variants = (unit, kind.partition, "shared" if kind.sharing else "")
    return " ".join(filter(None, (model, *variants)))


def _taints_of(nodes: Iterable[Node]) -> list[Taint]:
    return sorted({taint for node in nodes for taint in node.taints}, key=str)


def _warnings(name: str, kind: NodeType, members: list[Node], *, is_told_apart: bool) -> Iterable[str]:
    if kind.resource and not is_told_apart:
        yield (
            f"No label tells the nodes of {quoted(name)} from other models with {kind.resource}. "
            "Label them, for example accelerator=MODEL, and run this again."
        )
    if kind.sharing:
        yield f"The GPUs of {quoted(name)} are shared ({kind.sharing}), so its count is of shares, not of cards."
    for resource in () if kind.partition or kind.sharing or not kind.resource else sizes.network_devices(members):
        if lacking := [node.name for node in members if resource not in node.allocatable]:
            yield (
                f"{quoted(name)} gives no {resource} by default, because it is missing on {some_of(lacking)}. "
                "Jobs on several nodes then use TCP, unless they ask for it."
            )
    if partial := [str(taint) for taint in _taints_of(members) if not all(taint in node.taints for node in members)]:
        yield (
            f"{quoted(name)} tolerates {listed(partial)}, which only some of its {counted(len(members), 'node')} have. "
            "If those are kept for someone, take the toleration out."
        )


def _description(kind: NodeType) -> str:
    if not kind.resource:
        return "CPU and memory, without an accelerator."
    if kind.sharing:
        return f"A share of an accelerator that other workloads use at the same time ({kind.sharing})."
    if kind.partition:
        return f"One {kind.partition} partition of a GPU, with memory and compute of its own."
    return "Whole accelerators. Each comes with its share of the node's CPU and memory."


def _pools(
    nodes: list[Node], selected_by: dict[str, dict[str, str]], capacity: Capacity, device_names: DeviceNames
) -> list[Json]:
    alike: dict[object, tuple[dict[str, str], list[Node]]] = {}
    for node in nodes:
        labels = {key: node.labels[key] for key in _POOL_IDENTITY if key in node.labels} | selected_by[node.name]
        # Machines of one type differ a little in memory, but not in CPUs or devices.
        counts = frozenset(item for item in node.allocatable.items() if item[0] == "cpu" or "/" in item[0])
        alike.setdefault((frozenset(labels.items()), frozenset(node.taints), counts), (labels, []))[1].append(node)

    pools: dict[str, Json] = {}
    for labels, members in alike.values():
        titles = (*map(labels.get, (*POOL_LABELS, INSTANCE_TYPE)), *selected_by[members[0].name].values())
        name = free_name(next(filter(None, titles), ""), pools)
        least = {
            device_names.to_write(key) or key: min(node.allocatable.get(key, 0) for node in members)
            for key in members[0].allocatable
        }
        taints = [{field: text for field, text in asdict(taint).items() if text} for taint in members[0].taints]
        pools[name] = {
            "name": name,
            "labels": labels,
            **({"taints": taints} if taints else {}),
            "allocatable": written({key: amount for key, amount in sorted(least.items()) if amount}),
            # We know only of the nodes that exist. A higher guess would call a profile scalable when it is not.
            "maxNodes": sum(len(group.nodes) for group in capacity.index.labelled(labels)) if labels else len(members),
        }
    return list(pools.values())
