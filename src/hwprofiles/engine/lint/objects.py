"""Chooses the checks for an object by its kind."""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

from msgspec.structs import replace

from hwprofiles.engine.lint import misplaced, schema
from hwprofiles.engine.lint.codes import LintCode
from hwprofiles.engine.lint.gpu_cluster import lint_fabric, lint_gpu_cluster
from hwprofiles.engine.lint.placeholders import name_placeholders
from hwprofiles.engine.lint.profile import lint_profile
from hwprofiles.engine.profiles import recommend
from hwprofiles.engine.profiles.settings import SettingsCode, check_settings, dropped_defaults
from hwprofiles.model import names
from hwprofiles.model.api import FABRIC, HARDWARE_PROFILE, SETTINGS, ApiKind
from hwprofiles.model.finding import FieldPath, Finding, Fix, warning
from hwprofiles.model.gpu_cluster import GPU_CLUSTER
from hwprofiles.model.images import RUNTIME_KINDS, Runtime, RuntimeImage, read_tags
from hwprofiles.model.objects import Json, dig, group_of
from hwprofiles.model.profile import ReadingCode
from hwprofiles.model.profile_quota import PROFILE_QUOTA
from hwprofiles.model.settings import Settings
from hwprofiles.model.text import quoted

_RUNTIME_KINDS = {(kind.api.group, kind.api.kind): kind for kind in RUNTIME_KINDS}


def lint_alone(manifest: Json) -> list[Finding]:
    """What can be said of an object without seeing the others."""
    identity = group_of(manifest["apiVersion"]), manifest["kind"]
    if misplaced.is_profile(manifest):
        return [*_check_api(manifest, HARDWARE_PROFILE), *lint_profile(manifest)]
    for api, check in (
        (RuntimeImage.api, partial(schema.check, kind=RuntimeImage.api.kind)),
        (PROFILE_QUOTA, partial(schema.check, kind=PROFILE_QUOTA.kind)),
        (FABRIC, lint_fabric),
        (GPU_CLUSTER, lint_gpu_cluster),
    ):
        if is_kind(manifest, api):
            return name_placeholders(manifest, [*_check_api(manifest, api), *check(manifest)], only_refused=True)
    if is_kind(manifest, SETTINGS):
        return [*_check_api(manifest, SETTINGS), *_lint_settings(manifest)]
    if identity in ((names.DASHBOARD_GROUP, "AcceleratorProfile"), (names.DASHBOARD_GROUP, "HardwareProfile")):
        message = f"{manifest['kind']} in {names.DASHBOARD_GROUP} is retired, and gives no profile."
        return [warning(LintCode.LEGACY_KIND, message, ("apiVersion",), Fix("Convert it.", "hwp migrate"))]
    # Other vendors have a kind of this name too, so only a near miss of the group counts.
    group = folded(identity[0])
    if resembles_profile_kind(manifest["kind"]) and ("opendatahub" in group or "hwprofiles" in group or not group):
        return list(_check_api(manifest, HARDWARE_PROFILE))
    for api in (RuntimeImage.api, PROFILE_QUOTA, FABRIC, GPU_CLUSTER, SETTINGS):
        if "hwprofiles" in group and folded(manifest["kind"]) in (folded(api.kind), api.plural):
            return list(_check_api(manifest, api))
    return []


def is_kind(manifest: Json, api: ApiKind) -> bool:
    return bool(manifest["kind"] == api.kind and group_of(manifest["apiVersion"]) == api.group)


def resembles_profile_kind(kind: str) -> bool:
    return folded(kind).removesuffix("s") == "hardwareprofile"


@lru_cache(maxsize=256)
def folded(text: str) -> str:
    """Without what a typo adds: case, width, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).lower()))


def runtime_kind_of(manifest: Json) -> type[Runtime] | None:
    return _RUNTIME_KINDS.get((group_of(manifest["apiVersion"]), manifest["kind"]))


def lint_recommendations(manifest: Json, kind: type[Runtime], offered: set[str] | None) -> Iterator[Finding]:
    """`offered` is every identifier of the given profiles, or None if no profile was given."""
    written = dig(manifest, *kind.tags_path)
    if kind is not RuntimeImage and isinstance(written, str) and read_tags(written) is None:
        message = (
            f"{quoted(written)} is not a JSON array, so it recommends nothing. Write it like '[\"nvidia.com/gpu\"]'."
        )
        yield warning(LintCode.UNREADABLE_RECOMMENDATION, message, kind.tags_path)
    for tag in kind.from_wire(manifest).recommended_accelerators:
        if offered is not None and offered.isdisjoint(recommend.identifiers_for(tag)):
            fix = recommend.meant_accelerator(tag, offered) or " Add a profile for it, or remove it."
            message = f"No given profile offers the recommended accelerator {quoted(tag)}.{fix}"
            yield warning(LintCode.ACCELERATOR_NOT_OFFERED, message, kind.tags_path)


def patch_directive(value: Any, path: FieldPath = ()) -> FieldPath | None:
    """Where a document has a `$patch` key, which only a strategic merge patch may."""
    if isinstance(value, dict) and "$patch" in value:
        return (*path, "$patch")
    children = value.items() if isinstance(value, dict) else enumerate(value)
    found = (patch_directive(item, (*path, step)) for step, item in children if isinstance(item, dict | list))
    return next(filter(None, found), None)


def _check_api(manifest: Json, api: ApiKind) -> Iterator[Finding]:
    if manifest["apiVersion"] not in (f"{api.group}/{version}" for version in api.versions):
        message = f"No cluster serves {api.kind} in {quoted(manifest['apiVersion'])}. Use {api.api_version}."
        yield Finding(LintCode.UNKNOWN_API, message, ("apiVersion",))
    if manifest["kind"] != api.kind:
        yield Finding(LintCode.UNKNOWN_API, f"There is no kind {quoted(manifest['kind'])}. Use {api.kind}.", ("kind",))


def _lint_settings(manifest: Json) -> list[Finding]:
    structural = schema.check(manifest, SETTINGS.kind)
    if not any(finding.code in (LintCode.INVALID_VALUE, ReadingCode.MISSING_FIELD) for finding in structural):
        problems = check_settings(manifest)
        dropped = () if problems else dropped_defaults(Settings.from_wire(manifest))
        return [*structural, *problems, *(finding for finding, _ in dropped)]
    code = SettingsCode.INVALID_SETTINGS
    return [replace(each, code=code) if each.code == LintCode.INVALID_VALUE else each for each in structural]
