"""Explains what rules nodes out, and how to fix it."""

import json
from collections.abc import Container, Iterable, Iterator, Sequence

from msgspec.structs import replace

from hwprofiles.engine.hardware.index import Group, NodeIndex
from hwprofiles.engine.scheduling.placement import Placement, Shortage
from hwprofiles.engine.scheduling.prediction import FitCode
from hwprofiles.engine.scheduling.shape import NodeRule
from hwprofiles.model import names
from hwprofiles.model.amounts import PODS, as_quantity, rounded_down, spelled
from hwprofiles.model.finding import Finding, Fix
from hwprofiles.model.node import Node
from hwprofiles.model.syntax import is_device
from hwprofiles.model.taints import Taint, Toleration
from hwprofiles.model.text import counted, did_you_mean, quoted, some_of

_TAINTS_SHOWN = 8  # Some clusters taint each node in its own way.

_UNCORDON = Fix("An admin can end that when the work there is done.", "kubectl uncordon NODE")
_DESCRIBE = Fix("An admin can see the cause.", "kubectl describe node NODE")
CONTROL_PLANE_TAINTS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


def toleration_for(taint: Taint) -> Toleration:
    return Toleration(taint.key, "Equal" if taint.value else "Exists", taint.value, taint.effect)


def reasons_for(placement: Placement, pools: Sequence[Node], reserved: Container[str]) -> list[Finding]:
    """The nodes that came nearest first.

    `pools` are nodes to come, whose labels and resources are no typos. Admission would refuse the pod a toleration of
    the `reserved` taints, so none is advised.
    """
    requests, index = placement.shape.requests, placement.capacity.index
    if not index.nodes:
        return [Finding(FitCode.NO_NODES, "The cluster has no nodes. Add some, or list its nodePools in the Settings.")]
    sizes = [_too_small(resource, requests[resource], short) for resource, short in placement.too_small.items()]
    taints = list(_taints(placement.tainted, reserved))
    meant = [reason for reason in taints if reason.code != FitCode.TAINT or _toleration_would_help(reason, placement)]
    # A toleration is enough only if it opens a node that is large enough.
    small = {node for reason in sizes for node in reason.nodes}
    opening = [reason for reason in meant if not small.issuperset(reason.nodes)]
    near = [
        *(_in_use(resource, requests[resource], short) for resource, short in _devices_first(placement.in_use)),
        *_without_devices(placement, ever=False),
        *(
            Finding(code, f"{_nodes(nodes, 'is', 'are')} ruled out by {cause}.", nodes=tuple(nodes))
            for (code, cause), nodes in placement.neighbours.closed.items()
        ),
        *opening,
        *sizes,
        *(reason for reason in meant if reason not in opening),
        *(_ruled_out(rule, nodes) for rule, nodes in placement.ruled_out.items()),
    ]
    not_offering = placement.not_offering.items()
    if placement.room or near:
        # The other nodes were never meant for it, unless their labels tell of devices that they fail to offer.
        failing = ((resource, _failing(resource, groups)) for resource, groups in not_offering)
        return [*near, *(_not_offered(resource, [Group(nodes)], index, pools) for resource, nodes in failing if nodes)]
    if others := [
        *(reason for reason in taints if reason not in meant),
        *_without_devices(placement, ever=True),
        *(_not_offered(resource, groups, index, pools) for resource, groups in not_offering),
    ]:
        return others
    selector = placement.shape.selector
    # A label that no node has comes first: it is likely a typo.
    missed_keys = sorted(placement.mislabelled, key=lambda key: selector[key] in _values_of(key, index, pools))
    return [_mislabelled(key, selector[key], placement.mislabelled[key], index, pools) for key in missed_keys]


def _without_devices(placement: Placement, *, ever: bool) -> Iterator[Finding]:
    if placement.devices and (nodes := placement.without_devices.get(ever)):
        yield replace(placement.devices.reason(nodes, ever=ever), nodes=tuple(nodes))


def _ruled_out(rule: NodeRule, nodes: list[str]) -> Finding:
    message = f"{rule}, which rules out {counted(len(nodes), 'node')} that would suit it."
    return Finding(rule.code, message, nodes=tuple(nodes))


def _failing(resource: str, groups: Iterable[Group]) -> list[Node]:
    """The nodes that have a device's labels, and offer no device of its vendor."""
    vendor = resource.partition("/")[0] + "/"
    without = (group for group in groups if not any(name.startswith(vendor) for name in group.sample.allocatable))
    return [node for group in without for node in group.nodes if f"{resource}.product" in node.labels]


def _toleration_would_help(reason: Finding, placement: Placement) -> bool:
    """Not for the control plane, a GPU cluster, or nodes kept for a device that the pod does not ask for."""
    node = placement.capacity.node(reason.nodes[0])
    return node is not None and not any(
        taint.key in (*CONTROL_PLANE_TAINTS, names.GPU_CLUSTER)
        or (taint.key in node.allocatable and not placement.shape.devices)
        for taint in placement.shape.untolerated(node.taints)
    )


def _devices_first(shortages: dict[str, Shortage]) -> list[tuple[str, Shortage]]:
    return sorted(shortages.items(), key=lambda item: (-len(item[1].nodes), not is_device(item[0])))


def _nodes(nodes: Sequence[str], one: str, many: str) -> str:
    return f"1 node {one}" if len(nodes) == 1 else f"{len(nodes)} nodes {many}"


def _in_use(resource: str, amount: int, shortage: Shortage) -> Finding:
    nodes = tuple(shortage.nodes)
    if resource == PODS:
        message = (
            f"{_nodes(nodes, 'has', 'have')} no pod slot left. Wait for pods to end, or raise the kubelet's maxPods."
        )
        return Finding(FitCode.NO_POD_SLOTS, message, nodes=nodes)
    if shortage.most == 0:
        message = f"{_nodes(nodes, 'has', 'have')} no {resource} free. Wait for other pods to end."
    else:
        most = as_quantity(resource, rounded_down(resource, shortage.most))
        message = (
            f"{_nodes(nodes, 'has', 'have')} less than {spelled(resource, amount)} free: at most {most}. "
            "Ask for less, or wait for other pods to end."
        )
    return Finding(FitCode.IN_USE, message, nodes=nodes)


def _too_small(resource: str, amount: int, shortage: Shortage) -> Finding:
    nodes = tuple(shortage.nodes)
    if resource == PODS:
        message = f"{_nodes(nodes, 'has', 'have')} no pod slot beside the DaemonSets. Raise the kubelet's maxPods."
        return Finding(FitCode.NO_POD_SLOTS, message, nodes=nodes)
    most = as_quantity(resource, rounded_down(resource, shortage.most))
    limit = "fits beside the DaemonSets" if shortage.most < shortage.most_allocatable else "is allocatable"
    message = f"{_nodes(nodes, 'is', 'are')} too small for {spelled(resource, amount)}: at most {most} {limit}."
    return Finding(FitCode.TOO_LARGE, f"{message} Ask for less, or add larger nodes.", nodes=nodes)


def _taints(tainted: dict[Taint, list[str]], reserved: Container[str]) -> Iterator[Finding]:
    by_state: dict[str, dict[str, None]] = {}
    lasting: dict[Taint, list[str]] = {}
    for taint, nodes in tainted.items():
        if taint.transient_state:
            by_state.setdefault(taint.transient_state, {}).update(dict.fromkeys(nodes))
        else:
            # One GPU cluster is as closed as another, and its UID means nothing to a reader.
            lasting.setdefault(Taint(taint.key) if taint.key == names.GPU_CLUSTER else taint, []).extend(nodes)

    for state, members in by_state.items():
        subject = f"{_nodes(list(members), 'is', 'are')} {state} ({some_of(members)})."
        code, fix = (FitCode.CORDONED, _UNCORDON) if state == "cordoned" else (FitCode.NOT_READY, _DESCRIBE)
        yield Finding(code, subject, nodes=tuple(members), fix=fix)

    ranked = sorted(lasting.items(), key=lambda item: -len(item[1]))
    for taint, nodes in ranked[:_TAINTS_SHOWN]:
        yield Finding(FitCode.TAINT, _lasting_taint(taint, nodes, reserved), nodes=tuple(nodes))
    if rest := tuple(dict.fromkeys(node for _, nodes in ranked[_TAINTS_SHOWN:] for node in nodes)):
        keys = some_of({taint.key for taint, _ in ranked[_TAINTS_SHOWN:]})
        yield Finding(
            FitCode.TAINT, f"{_nodes(rest, 'has', 'have')} other taints that are not tolerated: {keys}.", nodes=rest
        )


def _lasting_taint(taint: Taint, nodes: Sequence[str], reserved: Container[str]) -> str:
    if taint.key == names.GPU_CLUSTER:
        return f"{_nodes(nodes, 'belongs', 'belong')} to a GPU cluster, which only its own profile can use."
    subject = f"{_nodes(nodes, 'has', 'have')} the taint {taint}"
    if taint.key in CONTROL_PLANE_TAINTS:
        return f"{subject}, which keeps workloads off the control plane."
    if taint.key in reserved:
        return f"{subject}. Only a profile may tolerate a reserved taint."
    fields = ", ".join(f"{field}: {_as_yaml(value)}" for field, value in toleration_for(taint).to_json().items())
    return f"{subject}. To run there, add this toleration: {{{fields}}}."


def _as_yaml(text: str) -> str:
    """So that a pasted toleration keeps "true" and "1" as text."""
    is_plain = text[0].isalpha() and text.lower() not in ("true", "false", "yes", "no", "on", "off", "y", "n", "null")
    return text if is_plain else json.dumps(text)


def _not_offered(resource: str, groups: list[Group], index: NodeIndex, pools: Sequence[Node]) -> Finding:
    nodes = tuple(name for group in groups for name in group.names)
    known = index.resources.union(*(pool.allocatable for pool in pools))
    message = (
        f"{_nodes(nodes, 'offers', 'offer')} no {resource}." if resource in known else f"No node offers {resource}."
    )
    offered = {name for group in groups for name in group.sample.allocatable}
    slices = {name for name in offered if name.startswith("nvidia.com/mig-")}
    are_all_sliced = all(not slices.isdisjoint(group.sample.allocatable) for group in groups)
    if resource.startswith("nvidia.com/") and slices and (are_all_sliced or resource not in known):
        message += f" GPUs that are split into MIG slices go by other names: ask for {some_of(slices, 'or')}."
    elif f"{resource}.shared" in offered:
        message += f" Shared GPUs go by another name: ask for {resource}.shared."
    elif failing := [node.name for node in _failing(resource, groups)]:
        message += f" Labels tell of such GPUs, but none is allocatable: check the device plugin on {some_of(failing)}."
    elif resource not in known:
        message += _nearest(resource, known) or " Check the name, and that its device plugin is running."
    return Finding(FitCode.NOT_OFFERED, message, nodes=nodes)


def _values_of(key: str, index: NodeIndex, pools: Sequence[Node]) -> set[str]:
    return index.values_of(key) | {pool.labels[key] for pool in pools if key in pool.labels}


def _mislabelled(key: str, value: str, nodes: list[str], index: NodeIndex, pools: Sequence[Node]) -> Finding:
    values = _values_of(key, index, pools)
    if value in values:
        message = f"{_nodes(nodes, 'lacks', 'lack')} the label {key}={value}."
    elif key == names.GPU_CLUSTER:
        message = f"The GPU cluster {quoted(value)} has no nodes yet. Add some to it first."
    elif values:
        advice = _nearest(value, values) or f" Nodes have {key}={some_of(values, 'or')}."
        message = f"No node has the label {key}={value}.{advice}"
    else:
        keys = index.label_keys.union(*(pool.labels for pool in pools))
        advice = _nearest(key, keys) or " Label the nodes, or change the selector."
        message = f"No node has the label {key}={value}, nor any other value of {key}.{advice}"
    return Finding(FitCode.SELECTOR, message, nodes=tuple(nodes))


def _nearest(word: str, candidates: Iterable[str]) -> str:
    """`a100` means `nvidia-a100` sooner than `h100`, although that is fewer letters away."""
    containing = [candidate for candidate in candidates if word and word.lower() in candidate.lower()]
    if containing:
        return f" Did you mean {quoted(min(containing, key=lambda text: (len(text), text)))}?"
    return did_you_mean(word, candidates)
