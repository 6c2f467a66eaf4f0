"""Lints one profile."""

from collections.abc import Iterator
from functools import lru_cache

from hwprofiles.engine.hardware.accelerators import leads_to_accelerators
from hwprofiles.engine.lint import misplaced, schema
from hwprofiles.engine.lint.codes import LintCode
from hwprofiles.engine.lint.placeholders import name_placeholders
from hwprofiles.engine.profiles.validation import ProfileCode, check_profile
from hwprofiles.model import names
from hwprofiles.model.dra import class_resource
from hwprofiles.model.finding import FieldPath, Finding, Fix, format_path, warning
from hwprofiles.model.objects import Json, dig, json_or_none, map_at
from hwprofiles.model.profile import (
    CLAIM_TEMPLATE_PATH,
    COUNT_FIELDS,
    DEFAULT_LIMITS_PATH,
    PURPOSES,
    Profile,
    ReadingCode,
)
from hwprofiles.model.profile_annotations import SETTING_ANNOTATIONS, amounts_in
from hwprofiles.model.quantity import ZERO, Quantity
from hwprofiles.model.settings import ACCELERATOR_RESOURCES, Settings
from hwprofiles.model.syntax import is_device, matches_any
from hwprofiles.model.text import did_you_mean, listed, quoted

_ANNOTATIONS = ("metadata", "annotations")
_NODE = ("spec", "scheduling", "node")
_KNOWN_ANNOTATIONS = (
    names.DISPLAY_NAME,
    names.DESCRIPTION,
    names.DISABLED,
    names.VISIBILITY,
    *SETTING_ANNOTATIONS,
)

# Resources that every model of a vendor's GPUs offers alike, each with the label that tells the models apart.
_MODEL_LABELS = {
    "nvidia.com/gpu": "nvidia.com/gpu.product",
    "nvidia.com/gpu.shared": "nvidia.com/gpu.product",
    "amd.com/gpu": "amd.com/gpu.product-name",
    "gpu.intel.com/i915": "gpu.intel.com/product",
    "gpu.intel.com/xe": "gpu.intel.com/product",
}
# Labels that nodes of every model carry, and that therefore pick none.
_GENERAL_LABELS = ("kubernetes.io/os", "node-role.kubernetes.io/worker", "nvidia.com/gpu.present")
# Real devices whose names are one letter from a commoner one's.
_LOOKALIKES = ("nvidia.com/pgpu", "nvidia.com/vgpu", "amd.com/npu")

_LEAST_MEMORY = Quantity.parse("1M")  # No container starts in less.
_MOST_CPUS = Quantity.parse("10000")  # Several times the largest machine.


def lint_profile(manifest: Json) -> list[Finding]:
    profile = Profile.from_wire(manifest)
    misplaced_fields = [found.finding for found in misplaced.find(manifest)]
    misplaced_paths = {finding.path for finding in misplaced_fields}
    # The schema's only bounds are on the names of the queue and the claim template, which `problems_of` checks too.
    faults = schema.check(manifest, Profile.api.kind, ProfileCode.INVALID_QUEUE)
    structural = [
        finding
        for finding in faults
        if finding.path not in misplaced_paths and finding.code != ProfileCode.INVALID_QUEUE
    ]
    refusals = [finding for finding in check_profile(manifest) if not _is_duplicate(finding, structural)]
    mistakes = _likely_mistakes(manifest, profile)
    if any(str(path[-1]).startswith("nodeSelector") for path in misplaced_paths):
        mistakes = [finding for finding in mistakes if finding.code != LintCode.NO_GPU_MODEL]
    return name_placeholders(manifest, [*misplaced_fields, *structural, *refusals, *mistakes])


def _is_duplicate(refusal: Finding, structural: list[Finding]) -> bool:
    """The webhook would complain of a malformed field too, but the API server never lets it see one."""
    for fault in structural:
        is_within = refusal.path[: len(fault.path)] == fault.path
        if fault.code == LintCode.INVALID_VALUE and (is_within or fault.path == (*refusal.path, "type")):
            return True
        if fault.code == ReadingCode.MISSING_FIELD and refusal.path in (fault.path, (*fault.path, "localQueueName")):
            return True
    return False


def _likely_mistakes(manifest: Json, profile: Profile) -> list[Finding]:
    """What a cluster accepts, though its author probably meant something else."""
    return [
        *_check_annotations(profile),
        *_check_visibility(profile),
        *_check_ranges(manifest, profile),
        *_check_identifiers(profile),
        *_check_placement(manifest, profile),
        *_check_devices(profile),
        *_check_server_fields(manifest),
    ]


def _check_server_fields(manifest: Json) -> Iterator[Finding]:
    if saved := [field for field in schema.SERVER_FIELDS if dig(manifest, "metadata", field)]:
        cause = f"The cluster sets {listed(saved)}, and old values can make an apply fail."
        yield warning(LintCode.SERVER_FIELD, cause, ("metadata", saved[0]), Fix("Save it without them.", "hwp export"))


def check_unit(resource: str, written: object, path: FieldPath) -> Iterator[Finding]:
    amount = Quantity.parse_or_none(written)
    if amount is None or amount <= ZERO:
        return
    number = str(written).strip().rstrip("kKMGTmiun")
    if resource in ("memory", "ephemeral-storage") and amount < _LEAST_MEMORY:
        is_milli = str(written).endswith("m")
        meaning = f"{number} thousandths of a byte" if is_milli else f"only {amount.units} bytes"
        likely = f"{number}Mi" if is_milli or amount.units >= 256 else f"{number}Gi"
        yield warning(LintCode.SUSPICIOUS_UNIT, f"{resource} of {written} is {meaning}. Did you mean {likely}?", path)
    elif resource == "cpu" and amount > _MOST_CPUS:
        message = f"cpu of {written} is {amount.units:,} cores. Did you mean {number}m, or {number}?"
        yield warning(LintCode.SUSPICIOUS_UNIT, message, path)


def _check_annotations(profile: Profile) -> Iterator[Finding]:
    for key in profile.annotations:
        if meant := _meant_annotation(key, profile):
            message = f"Nothing reads the annotation {quoted(key)}. Did you mean {meant}?"
            yield warning(LintCode.MISSPELLED_ANNOTATION, message, (*_ANNOTATIONS, key))
    disabled = profile.annotations.get(names.DISABLED, "false")
    if disabled not in ("true", "false"):
        message = f'{names.DISABLED} is {quoted(disabled)}, and anything but "false" disables. Write "true" or "false".'
        yield warning(LintCode.UNCLEAR_DISABLED, message, (*_ANNOTATIONS, names.DISABLED))


def _meant_annotation(key: str, profile: Profile) -> str | None:
    prefix, _, name = key.partition("/")
    if prefix != "opendatahub.io" or key in (*_KNOWN_ANNOTATIONS, names.MODIFIED_DATE):
        return None
    unused = {known.partition("/")[2]: known for known in _KNOWN_ANNOTATIONS if known not in profile.annotations}
    return next((known for word, known in unused.items() if name == word or did_you_mean(name, [word])), None)


def _check_visibility(profile: Profile) -> Iterator[Finding]:
    text = profile.annotations.get(names.VISIBILITY) or "[]"
    path = (*_ANNOTATIONS, names.VISIBILITY)
    values = json_or_none(text)
    effect = f"The profile is for {listed(sorted(profile.visibility)) or 'every purpose'}."
    if not isinstance(values, list):
        message = f"The visibility {quoted(text)} is not a JSON array. {effect} Write it like '[\"workbench\"]'."
        yield warning(LintCode.UNKNOWN_VISIBILITY, message, path)
    elif unknown := [quoted(value) for value in values if value not in PURPOSES]:
        message = f"The visibility {listed(unknown)} means nothing. {effect} Use {listed(PURPOSES, 'or')}."
        yield warning(LintCode.UNKNOWN_VISIBILITY, message, path)


def _check_ranges(manifest: Json, profile: Profile) -> Iterator[Finding]:
    for allowed in profile.ranges:
        path = ("spec", "identifiers", allowed.position)
        if "/" not in allowed.resource:
            for field in COUNT_FIELDS:
                yield from check_unit(allowed.resource, dig(manifest, *path, field), (*path, field))
        due = {"cpu": "CPU", "memory": "Memory"}.get(allowed.resource)
        if allowed.resource_type not in ("", due) and (due or allowed.resource_type in ("CPU", "Memory")):
            fix = f"Use {due}." if due else "Use Accelerator, or leave it out."
            message = f"{quoted(allowed.resource)} has the resourceType {quoted(allowed.resource_type)}. {fix}"
            yield warning(LintCode.WRONG_RESOURCE_TYPE, message, (*path, "resourceType"))
    for resource, limit in profile.default_limits.items():
        yield from check_unit(resource, str(limit), DEFAULT_LIMITS_PATH)
    for key in (names.DEFAULT_PER_ACCELERATOR, names.MAX_PER_ACCELERATOR):
        for resource, share in (amounts_in(profile.annotations.get(key, "")) or {}).items():
            yield from check_unit(resource, share, (*_ANNOTATIONS, key))


def _check_identifiers(profile: Profile) -> Iterator[Finding]:
    for allowed in profile.ranges:
        if meant := _meant_accelerator(allowed.resource):
            message = f"No usual device plugin offers {quoted(allowed.resource)}. Did you mean {quoted(meant)}?"
            yield warning(
                LintCode.MISSPELLED_RESOURCE, message, ("spec", "identifiers", allowed.position, "identifier")
            )


@lru_cache(maxsize=256)
def _meant_accelerator(resource: str) -> str | None:
    """Only a typo of one letter counts: admins do name devices of their own, such as nvidia.com/gpu-a100."""
    if "/" not in resource or resource in _LOOKALIKES or matches_any(resource, ACCELERATOR_RESOURCES):
        return None
    named = (known for known in ACCELERATOR_RESOURCES if not known.endswith("*"))
    return next((known for known in named if _with_one_dropped(known) & _with_one_dropped(resource.lower())), None)


def _with_one_dropped(word: str) -> set[str]:
    """Two words share one of these if a letter was added, left out, mistyped or moved."""
    return {word, *(word[:index] + word[index + 1 :] for index in range(len(word)))}


def _check_placement(manifest: Json, profile: Profile) -> Iterator[Finding]:
    for index, toleration in enumerate(profile.tolerations):
        if toleration.is_wildcard and toleration.operator == "Exists":
            message = "A toleration without a key opens every tainted node, broken ones too. Name the taint's key."
            yield warning(LintCode.TOLERATES_EVERYTHING, message, (*_NODE, "tolerations", index))
    selector = map_at(manifest, *_NODE, "nodeSelector")
    for key, value in selector.items():
        if value is None:
            path = (*_NODE, "nodeSelector", key)
            message = f'{format_path(path)} has no value, so the cluster drops it. Write the label\'s value, or "".'
            yield warning(LintCode.EMPTY_SELECTOR, message, path)

    if "kueue" in profile.scheduling_blocks or any(key not in _GENERAL_LABELS for key in selector):
        return
    for allowed in profile.ranges:
        if label := _MODEL_LABELS.get(allowed.resource):
            message = (
                f"The profile asks for {allowed.resource} but picks no model, so a workload may get any such GPU. "
                f"If the cluster has several models, add a node selector such as {label}, or use a queue."
            )
            yield warning(LintCode.NO_GPU_MODEL, message, ("spec", "identifiers", allowed.position, "identifier"))


def _check_devices(profile: Profile) -> Iterator[Finding]:
    """Any device's name may be a DeviceClass's, or an accelerator by the Settings, and the profile does not tell."""
    devices = [allowed for allowed in profile.ranges if is_device(allowed.resource)]
    if profile.claim_template:
        if not devices:
            message = (
                f"No range holds the ResourceClaimTemplate {quoted(profile.claim_template)}, so only those who may "
                "write profiles can create it in a project. To let projects create it, add the identifier "
                f"{class_resource('CLASS')} for its class."
            )
            yield warning(LintCode.CLAIM_UNBOUNDED, message, CLAIM_TEMPLATE_PATH)
    elif leads_to_accelerators(profile, Settings()) and not any(allowed.default for allowed in devices):
        message = (
            "The profile sends pods to GPU nodes, but by default gives them no GPU. They take CPU and memory that the "
            "GPUs need, and a CUDA image may see every card. Give it a default of 1, or keep it off those nodes."
        )
        path = ("spec", "identifiers", devices[0].position, "defaultCount") if devices else (*_NODE, "tolerations")
        yield warning(LintCode.NO_GPU_BY_DEFAULT, message, path)
