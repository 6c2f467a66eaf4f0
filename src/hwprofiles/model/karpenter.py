"""Karpenter's NodePool: which nodes it may start, and how much of them."""

from typing import Annotated, Any, ClassVar, Self

from hwprofiles.model.amounts import Amounts, count
from hwprofiles.model.api import ApiKind, At, Stored
from hwprofiles.model.objects import Json, condition_of, dig, list_at, map_at, name_of, strings_at, text_at
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.selectors import Requirement, Selector, label_selector
from hwprofiles.model.taints import Taint, taints_at

POOL_LABEL = "karpenter.sh/nodepool"
NODES = "nodes"
"""Stands beside the resources in a pool's limits and status."""


def _amounts(written: Any) -> Amounts:
    quantities = {resource: Quantity.parse_or_none(amount) for resource, amount in map_at(written).items()}
    return {resource: count(resource, quantity) for resource, quantity in quantities.items() if quantity is not None}


class KarpenterPool(Stored, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = ApiKind("karpenter.sh", ("v1",), "NodePool", "nodepools", namespaced=False)

    labels: dict[str, str] = {}
    """Those that each of its nodes gets."""
    requirements: Selector = ()
    taints: tuple[Taint, ...] = ()
    """Without `startupTaints`, which pods need not tolerate."""
    limits: Annotated[Amounts, At("spec", "limits", read=_amounts)] = {}
    used: Annotated[Amounts, At("status", "resources", read=_amounts)] = {}
    """The capacity of the nodes that it has started."""
    inactive: str = ""
    """Why Karpenter starts none of its nodes for a pending pod, to follow the pool's name in a sentence."""

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        template = map_at(raw, "spec", "template")
        labels = strings_at(template, "metadata", "labels") | {POOL_LABEL: name_of(raw)}
        if node_class := map_at(template, "spec", "nodeClassRef"):
            key = f"{text_at(node_class, 'group')}/{text_at(node_class, 'kind').lower()}"
            labels[key] = text_at(node_class, "name")
        written = label_selector({"matchExpressions": list_at(template, "spec", "requirements")})
        requirements = tuple(map(_standard, written))
        taints = tuple(taint for taint in taints_at(template, "spec", "taints") if taint.blocks_scheduling)
        return cls.read(raw, labels=labels, requirements=requirements, taints=taints, inactive=_why_inactive(raw))


def _standard(requirement: Requirement) -> Requirement:
    """Karpenter has two operators that Kubernetes lacks."""
    step, bound = {"Gte": -1, "Lte": 1}.get(requirement.operator), "".join(requirement.values)[:18]
    if step and bound.isdecimal():
        return Requirement(requirement.key, requirement.operator[:2], (str(int(bound) + step),))
    return requirement


def _why_inactive(raw: Json) -> str:
    if dig(raw, "metadata", "deletionTimestamp"):
        return "is being deleted"
    if dig(raw, "spec", "replicas") is not None:
        return "has a fixed number of replicas"
    # A manifest that was never applied has no conditions.
    if (ready := condition_of(raw, "Ready")) and ready.get("status") not in ("True", True):
        return f"is not ready ({text_at(ready, 'message') or text_at(ready, 'reason') or 'no reason is given'})"
    return ""
