"""Whether Karpenter can give a node the labels that both a NodePool and a pod require."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain, islice, product

from msgspec.structs import replace

from hwprofiles.engine.hardware.clouds import INSTANCE_TYPE
from hwprofiles.engine.scheduling.shape import PodShape
from hwprofiles.model.karpenter import KarpenterPool
from hwprofiles.model.selectors import Selector, equal_to, selects

_ZONE = "topology.kubernetes.io/zone"
_REGION = "topology.kubernetes.io/region"
_ALIASES = {
    "beta.kubernetes.io/arch": "kubernetes.io/arch",
    "beta.kubernetes.io/os": "kubernetes.io/os",
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
    "failure-domain.beta.kubernetes.io/region": _REGION,
    "failure-domain.beta.kubernetes.io/zone": _ZONE,
    "topology.ebs.csi.aws.com/zone": _ZONE,
    "topology.disk.csi.azure.com/zone": _ZONE,
}
# The labels that follow from the instance type: Kubernetes' own, and those of Karpenter's cloud providers.
_OF_INSTANCE = re.compile(r"kubernetes\.io/arch|[a-z0-9.]+/(instance|sku)-.+")
# These and the above are all that Karpenter sets without the NodePool naming them.
_WELL_KNOWN = re.compile(
    r"karpenter\.[a-z0-9.]+/.+|topology\.(kubernetes\.io|k8s\.aws)/(zone|region|zone-id)|kubernetes\.io/os"
    r"|node\.kubernetes\.io/windows-build|eks\.amazonaws\.com/compute-type|kubernetes\.azure\.com/.+"
)
_MOST_ALTERNATIVES = 64


def node_requirements(pool: KarpenterPool, shape: PodShape) -> list[Selector]:
    """For each of the pod's alternatives that the pool can meet, all that a new node's labels must satisfy."""
    own = _normalized((*equal_to(pool.labels), *pool.requirements))
    defined = {requirement.key for requirement in own}
    choices = islice(product(*(filter(None, rule.terms) for rule in shape.node_rules)), _MOST_ALTERNATIVES)
    alternatives = (own + _normalized((*equal_to(shape.selector), *chain(*terms))) for terms in choices)
    return [each for each in alternatives if all(_values(each, key, defined) for key in {rule.key for rule in each})]


def named_types(alternatives: Sequence[Selector]) -> set[str] | None:
    """The instance types that are allowed, if every alternative lists them."""
    types = set[str]()
    for requirements in alternatives:
        if not any(each.key == INSTANCE_TYPE and each.operator == "In" for each in requirements):
            return None
        types.update(filter(None, _values(requirements, INSTANCE_TYPE, set())))
    return types


def allows(requirements: Selector, labels: Mapping[str, str], *, is_partial: bool) -> bool:
    """Whether another node of this one's instance type would do. Its zone and capacity type may differ."""
    about_instance = (each for each in requirements if _OF_INSTANCE.fullmatch(each.key))
    return all(each.holds_for(labels) or (is_partial and each.key not in labels) for each in about_instance)


def _values(requirements: Selector, key: str, defined: set[str]) -> list[str | None]:
    """Some values that satisfy all requirements on the key, and all if one lists them. None is the label's absence."""
    on_key = tuple(each for each in requirements if each.key == key)
    candidates: list[str | None] = [None]
    if key in defined or _OF_INSTANCE.fullmatch(key) or _WELL_KNOWN.fullmatch(key):
        named = [value for each in on_key for value in each.values]
        beside = [
            str(int(value) + step) for value in named if value.isdecimal() and len(value) < 19 for step in (-1, 1)
        ]
        candidates += (*named, *beside, "any other value")
    return [value for value in candidates if selects(on_key, {} if value is None else {key: value})]


def _normalized(requirements: Selector) -> Selector:
    return tuple(replace(each, key=_ALIASES.get(each.key, each.key)) for each in requirements)
