"""The devices that a template asks for other than by resource name: in claims, and in annotations."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hwprofiles.engine.workloads import cel
from hwprofiles.engine.workloads.templates import Template
from hwprofiles.model.dra import DeviceRequest, ResourceClaim, ResourceClaimTemplate, class_in, class_resource
from hwprofiles.model.finding import FieldPath
from hwprofiles.model.gpu_shares import (
    KAI_COUNT,
    KAI_FRACTION,
    KAI_MEMORY,
    KAI_SHARE_KEY,
    KAI_SHARE_PREFIX,
    KAI_SHARE_SUFFIXES,
    is_kai_share,
)
from hwprofiles.model.names import NVIDIA_GPU
from hwprofiles.model.objects import Json, text_at
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.text import counted, printable, quoted

_KAI_SHARES = (KAI_FRACTION, KAI_MEMORY)
KSERVE_CLASS, _KSERVE_COUNT = "serving.kserve.io/exp-dra-device-class", "serving.kserve.io/exp-dra-device-count"
_KSERVE_ENTRY = "managed-device"
KSERVE_KIND = "LLMInferenceService"
"""The one kind whose operator turns that annotation into a claim."""
ASKING_ANNOTATIONS = (*_KAI_SHARES, KSERVE_CLASS)
DEVICE_ANNOTATIONS = (*ASKING_ANNOTATIONS, KAI_COUNT, _KSERVE_COUNT)
_is_device_key = re.compile("|".join((*map(re.escape, DEVICE_ANNOTATIONS), KAI_SHARE_KEY))).fullmatch
_HAS_KAI_SUFFIX = cel.any_of(*(f"key.endsWith('{suffix}')" for suffix in KAI_SHARE_SUFFIXES))
IS_ANY_KAI_SHARE = f"entries.exists(key, key.startsWith('{KAI_SHARE_PREFIX}') && {_HAS_KAI_SUFFIX})"
"""`is_kai_share` as a condition for `cel.has_any_key`."""


class Claimed(NamedTuple):
    resource: str
    """For a class, Kubernetes' own name. Empty where the claim cannot be read."""
    most: int | None
    """The most devices that the pod could get. None where that cannot be told."""
    source: str
    """In words, such as `the ResourceClaimTemplate "gpus"`."""
    path: FieldPath
    entry: str = ""
    """Its name in the pod's `resourceClaims`."""
    claim_template: str = ""
    is_missing: bool = False
    """Its claim or template may yet be created."""

    def __str__(self) -> str:
        """Such as `2 devices of the class gpu.nvidia.com through the ResourceClaimTemplate "gpus"`."""
        if not self.resource:
            return f"devices that cannot be counted through {self.source}"
        if name := printable(class_in(self.resource)):
            devices = "any number of devices" if self.most is None else counted(self.most, "device")
            return f"{devices} of the class {name} through {self.source}"
        return f"a share of {self.most or 'any number of'} {self.resource} through {self.source}"


def claimed_devices(
    template: Template, project: str, snapshot: Snapshot, generated: Mapping[str, str] | None = None
) -> list[Claimed]:
    """`generated` is for a pod that exists: the claims that were made from its templates, by their entries' names."""
    found = list(annotated_devices(template))
    for index, entry in enumerate(claim_entries(template)):
        made = (generated or {}).get(text_at(entry, "name"), "")
        found += devices_of(entry, (*template.spec.path, "resourceClaims", index), project, snapshot, made)
    return found


def has_kai_share(annotations: str) -> str:
    """As CEL, for an optional map."""
    return cel.has_any_key(annotations, (), IS_ANY_KAI_SHARE)


def claim_entries(template: Template) -> list[Json]:
    return (template.spec / "resourceClaims").items()


def devices_of(entry: Json, path: FieldPath, project: str, snapshot: Snapshot, made: str = "") -> Iterator[Claimed]:
    """Those of one entry of `resourceClaims`."""
    claim, claim_template = made or text_at(entry, "resourceClaimName"), text_at(entry, "resourceClaimTemplateName")
    name = text_at(entry, "name")
    found: ResourceClaim | ResourceClaimTemplate | None = None
    if claim:
        source, found = f"the ResourceClaim {quoted(claim)}", snapshot.get(ResourceClaim, claim, project)
    elif claim_template:
        source = f"the ResourceClaimTemplate {quoted(claim_template)}"
        found = snapshot.get(ResourceClaimTemplate, claim_template, project)
    else:
        source = f"the claim {quoted(name)}"
    if found is None:
        may_come = snapshot.availability(ResourceClaim) is not Availability.NOT_INSTALLED
        yield Claimed(
            "", None, source, path, name, claim_template, is_missing=may_come and bool(claim or claim_template)
        )
        return
    for request in found.requests:
        for device_class, count in _most_of_each_class(request).items():
            yield Claimed(class_resource(device_class), count, source, path, name, claim_template)


def _most_of_each_class(request: DeviceRequest) -> dict[str, int | None]:
    """The scheduler may take any alternative. Admin access reaches devices that others hold, so no count covers it."""
    most: dict[str, int | None] = {}
    for each in request.alternatives:
        so_far = most.get(each.device_class, 0)
        is_open = so_far is None or each.count is None or each.admin_access
        most[each.device_class] = None if is_open else max(so_far or 0, each.count or 0)
    return most


def annotated_devices(template: Template) -> Iterator[Claimed]:
    """A share counts as the GPU that it is part of."""
    kind = template.workload.kind
    # Operators may hand an object's annotations to its pods. Kubernetes' own controllers do not.
    levels = template.own_levels if kind.is_built_in else template.levels
    written = {
        key: (value, (*level.annotations.path, key))
        for level in reversed(levels)
        for key in filter(_is_device_key, level.annotations.map())
        # The match conditions see only that a container's key is there.
        if (value := level.annotation(key).strip()) or key not in DEVICE_ANNOTATIONS
    }
    if not written:
        return

    def claimed(resource: str, key: str, count_key: str) -> Claimed:
        count = written[count_key][0].removeprefix("+") if count_key in written else "1"
        source = f"the annotation {printable(key)}"
        is_number = count.isascii() and count.isdigit() and len(count) < 10
        return Claimed(resource, max(int(count), 1) if is_number else None, source, written[key][1])

    if key := next((key for key in sorted(written) if key in _KAI_SHARES or is_kai_share(key)), None):
        yield claimed(NVIDIA_GPU, key, KAI_COUNT)
    if KSERVE_CLASS in written and kind.name == KSERVE_KIND:
        yield claimed(class_resource(written[KSERVE_CLASS][0]), KSERVE_CLASS, _KSERVE_COUNT)._replace(
            entry=_KSERVE_ENTRY
        )
