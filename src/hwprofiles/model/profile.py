"""A HardwareProfile: ranges of resources, and either nodes or a queue."""

import re
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Self

from msgspec import Struct
from msgspec.structs import replace

from hwprofiles.model import names, syntax
from hwprofiles.model.api import HARDWARE_PROFILE, ApiKind, At, Stored
from hwprofiles.model.finding import DocumentedCode, FieldPath, Finding, format_path
from hwprofiles.model.objects import Json, dig, json_or_none, list_at, map_at, strings_at, text_at
from hwprofiles.model.profile_annotations import READERS, amounts_in
from hwprofiles.model.profile_quota import QuotaLimits
from hwprofiles.model.quantity import Quantity, QuantityError
from hwprofiles.model.selectors import Selector
from hwprofiles.model.taints import Toleration, tolerations_at
from hwprofiles.model.text import quoted

WORKBENCH = "workbench"
MODEL_SERVING = "model-serving"
PURPOSES = (WORKBENCH, MODEL_SERVING)
ACCELERATOR = "Accelerator"
COUNT_FIELDS = {"minCount": "minimum", "defaultCount": "default", "maxCount": "maximum"}
NO_PRIORITY = "None"  # What Open Data Hub's form stores when no priority is chosen.

DEFAULT_LIMITS_PATH = ("metadata", "annotations", names.DEFAULT_LIMITS)
_SCHEDULING = ("spec", "scheduling")
CLAIM_TEMPLATE_PATH = ("spec", "dra", "resourceClaimTemplateName")
_ACRONYM = re.compile(r"[cgtnhx]pus?|mig|amd|nvidia|llm|hpc|rdma|x+[sl]|[a-z]{1,3}[0-9]+[a-z]?")


class ReadingCode(DocumentedCode):
    NOT_A_QUANTITY = "not-a-quantity", "An amount is not a Kubernetes quantity."
    MISSING_FIELD = "missing-field", "A required field is missing."
    INVALID_DEFAULT_LIMITS = "invalid-default-limits", "The default-limits annotation is unreadable or out of range."
    INVALID_ANNOTATION = "invalid-annotation", "An annotation of hwprofiles.dev on a profile cannot be read."


class Range(Struct, frozen=True, gc=False):
    """One entry of `spec.identifiers`."""

    resource: str
    minimum: Quantity
    default: Quantity
    maximum: Quantity | None = None
    resource_type: str = ""
    display_name: str = ""
    position: int = 0
    """Its index in the manifest, for field paths."""

    def allows(self, amount: Quantity) -> bool:
        return self.minimum.nanos <= amount.nanos and (self.maximum is None or amount.nanos <= self.maximum.nanos)

    def nearest(self, amount: Quantity) -> Quantity:
        return max(self.minimum, amount if self.maximum is None else min(amount, self.maximum))

    def __str__(self) -> str:
        if self.maximum is None:
            return f"{self.minimum} or more"
        return f"exactly {self.minimum}" if self.minimum == self.maximum else f"{self.minimum} to {self.maximum}"


class Profile(Stored, frozen=True, kw_only=True, weakref=True):
    """Reading one never fails: Open Data Hub's CRD stores anything, and a broken profile must still be shown."""

    api: ClassVar[ApiKind] = HARDWARE_PROFILE

    ranges: tuple[Range, ...] = ()
    default_limits: dict[str, Quantity] = {}
    default_per_accelerator: dict[str, Quantity] = {}
    max_per_accelerator: dict[str, Quantity] = {}
    """Neither is in `ranges` until `sized_for` puts it there."""
    accelerator_memory: Quantity | None = None
    claim_template: str | None = None
    """A ResourceClaimTemplate in each workload's own namespace."""
    node_selector: Annotated[dict[str, str], At(*_SCHEDULING, "node", "nodeSelector")] = {}
    tolerations: Annotated[tuple[Toleration, ...], At(*_SCHEDULING, "node", "tolerations", read=tolerations_at)] = ()
    queue: Annotated[str, At(*_SCHEDULING, "kueue", "localQueueName")] = ""
    priority_class: str = ""
    scheduling_type: Annotated[str, At(*_SCHEDULING, "type")] = ""
    scheduling_blocks: frozenset[str] = frozenset()
    """Which of `node` and `kueue` are present, even if empty."""
    visibility: frozenset[str] = frozenset()
    """The purposes that it serves; none means all."""
    projects: tuple[str, ...] = ()
    project_selector: Selector = ()
    """Its audience. With neither of the two, that is every project."""
    default_quota: QuotaLimits | None = None
    flavor: str = ""
    """The ResourceFlavor of its hardware. With one, we keep its queues."""
    pod_priority_class: str = ""
    replaced_by: str = ""
    hourly_price: Decimal | None = None
    """For each accelerator, or for each pod if the profile has none."""
    stop_workbenches_after: timedelta | None = None
    stop_idle_workbenches_after: timedelta | None = None
    max_runtime: timedelta | None = None
    labels: Annotated[dict[str, str], At("metadata", "labels")] = {}
    annotations: dict[str, str] = {}
    generation: Annotated[int, At("metadata", "generation")] = 0
    created: Annotated[str, At("metadata", "creationTimestamp")] = ""
    unreadable: tuple[Finding, ...] = ()
    """What could not be read, and is missing from the fields above."""

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        annotations, scheduling = strings_at(raw, "metadata", "annotations"), map_at(raw, *_SCHEDULING)
        annotations.pop(names.LAST_APPLIED, None)
        unreadable: list[Finding] = []
        entries = enumerate(list_at(raw, "spec", "identifiers"))
        ranges = [_read_range(entry, position, unreadable) for position, entry in entries]
        default_limits = _read_default_limits(annotations.get(names.DEFAULT_LIMITS, ""), unreadable)
        ours = _read_annotations(annotations, unreadable)
        priority_class = text_at(scheduling, "kueue", "priorityClass")
        return cls.read(
            raw,
            ranges=tuple(allowed for allowed in ranges if allowed is not None),
            default_limits=default_limits,
            claim_template=None if dig(raw, *CLAIM_TEMPLATE_PATH) is None else text_at(raw, *CLAIM_TEMPLATE_PATH),
            priority_class="" if priority_class == NO_PRIORITY else priority_class,
            scheduling_blocks=frozenset(block for block in ("node", "kueue") if scheduling.get(block) is not None),
            visibility=_read_visibility(annotations.get(names.VISIBILITY, "")),
            annotations=annotations,
            unreadable=tuple(unreadable),
            **ours,
        )

    @property
    def display_name(self) -> str:
        return self.annotations.get(names.DISPLAY_NAME, "").strip() or readable_name(self.name)

    @property
    def description(self) -> str:
        return self.annotations.get(names.DESCRIPTION, "")

    @property
    def disabled(self) -> bool:
        """As in Open Data Hub, any value but exactly "false" disables."""
        return self.annotations.get(names.DISABLED, "false") != "false"

    @property
    def belongs_to_gpu_cluster(self) -> bool:
        return names.GPU_CLUSTER in self.labels

    @property
    def has_audience(self) -> bool:
        return bool(self.projects or self.project_selector)

    @property
    def has_foreign_queue(self) -> bool:
        """Someone else keeps its queue, so its quota and its nodes are up to them."""
        return bool(self.queue and not self.flavor)

    def serves(self, purpose: str) -> bool:
        return not self.visibility or purpose in self.visibility

    def range_of(self, resource: str) -> Range | None:
        return next((allowed for allowed in self.ranges if allowed.resource == resource), None)

    def sized_for(self, accelerators: int) -> Self:
        """With the defaults and maximums of a pod that has so many accelerators. None counts as one."""
        if not (self.default_per_accelerator or self.max_per_accelerator):
            return self
        ranges = {allowed.resource: self._sized_range(allowed, max(accelerators, 1)) for allowed in self.ranges}
        limits = {
            resource: max(ranges[resource].nearest(limit), ranges[resource].default) if resource in ranges else limit
            for resource, limit in self.default_limits.items()
        }
        return replace(self, ranges=tuple(ranges.values()), default_limits=limits)

    def _sized_range(self, allowed: Range, accelerators: int) -> Range:
        def total(shares: dict[str, Quantity]) -> Quantity | None:
            if (share := shares.get(allowed.resource)) is None:
                return None
            amount = share * accelerators
            is_part_of_device = syntax.is_device(allowed.resource) and not amount.is_whole
            # A part of a device is rounded down, but to none only where the range's own default is none.
            fewest = min(allowed.default.units, 1)
            return Quantity.from_units(max(amount.units - 1, fewest)) if is_part_of_device else amount

        if most := total(self.max_per_accelerator):
            allowed = replace(allowed, maximum=allowed.nearest(most))
        return replace(allowed, default=allowed.nearest(total(self.default_per_accelerator) or allowed.default))


def profile_label(name: str) -> str:
    return syntax.shortened_label(name)


def readable_name(name: str) -> str:
    """`gpu-high-performance-profile` reads as "GPU High Performance"."""
    words = [word for word in re.split(r"[-_]", name) if word]
    if len(words) > 1 and words[-1] == "profile":
        words.pop()
    return " ".join(word.upper() if _ACRONYM.fullmatch(word) else word[0].upper() + word[1:] for word in words)


def _read_range(entry: Any, position: int, problems: list[Finding]) -> Range | None:
    path = ("spec", "identifiers", position)
    resource = text_at(entry, "identifier")
    known_problems = len(problems)
    for required in ("identifier", "minCount", "defaultCount"):
        if dig(entry, required) is None:
            problems.append(Finding(ReadingCode.MISSING_FIELD, f"{format_path(path)} has no {required}. Add it.", path))

    amounts: dict[str, Quantity | None] = {}
    for field in COUNT_FIELDS:
        value = dig(entry, field)
        if value is not None and (field, value) != ("maxCount", ""):
            amounts[field] = _read_amount(value, resource, (*path, field), problems)

    minimum, default = amounts.get("minCount"), amounts.get("defaultCount")
    if minimum is None or default is None or len(problems) > known_problems:
        return None
    resource_type, display_name = text_at(entry, "resourceType"), text_at(entry, "displayName")
    return Range(resource, minimum, default, amounts.get("maxCount"), resource_type, display_name, position)


def _read_amount(value: object, resource: str, path: FieldPath, problems: list[Finding]) -> Quantity | None:
    try:
        return Quantity.parse(value)
    except QuantityError as error:
        field, rest = str(path[-1]), f"of {quoted(resource)}: {error}"
        in_form = f"the {COUNT_FIELDS.get(field, 'default limit')} {rest}"
        message = f"{field} {rest}" if field in COUNT_FIELDS else in_form
        problems.append(Finding(ReadingCode.NOT_A_QUANTITY, message, path, resource=resource, in_form=in_form))
        return None


def _read_default_limits(text: str, problems: list[Finding]) -> dict[str, Quantity]:
    if not text.strip():
        return {}
    if (limits := amounts_in(text)) is None:
        message = f'{names.DEFAULT_LIMITS} is {quoted(text)}. Write it like {{"cpu": "4", "memory": "8Gi"}}.'
        problems.append(Finding(ReadingCode.INVALID_DEFAULT_LIMITS, message, DEFAULT_LIMITS_PATH))
        return {}
    amounts = {
        resource: _read_amount(value, resource, DEFAULT_LIMITS_PATH, problems) for resource, value in limits.items()
    }
    return {resource: amount for resource, amount in amounts.items() if amount is not None}


def _read_annotations(annotations: dict[str, str], problems: list[Finding]) -> dict[str, Any]:
    fields = {}
    for key, (field, read) in READERS.items():
        try:
            if key in annotations:
                fields[field] = read(annotations[key].strip())
        except ValueError as error:
            message, path = f"{key} is {quoted(annotations[key])}. {error}", ("metadata", "annotations", key)
            problems.append(Finding(ReadingCode.INVALID_ANNOTATION, message, path, in_form=str(error)))
    return fields


def _read_visibility(text: str) -> frozenset[str]:
    """As in Open Data Hub, a value that is unreadable or names nothing known means everywhere."""
    values = json_or_none(text) if text else None
    return frozenset(purpose for purpose in PURPOSES if isinstance(values, list) and purpose in values)
