"""Current profiles from Open Data Hub's older kinds, under the names that its own migration gives them."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar

from msgspec import Struct

from hwprofiles.engine.lint.misplaced import as_selector
from hwprofiles.engine.lint.profile import lint_profile
from hwprofiles.engine.profiles.edit import ProfileEdit, RangeEdit, blank, edited
from hwprofiles.engine.profiles.export import disowned, exported
from hwprofiles.model import names
from hwprofiles.model.api import ApiKind, At, Stored
from hwprofiles.model.finding import Finding, errors_in
from hwprofiles.model.objects import Json, dig, list_at, map_at, name_of, namespace_of, text_at
from hwprofiles.model.profile import ACCELERATOR, MODEL_SERVING, WORKBENCH
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.settings import DashboardConfig, Settings
from hwprofiles.model.taints import Toleration, tolerations_at
from hwprofiles.model.text import quoted

_MIGRATED_FROM = "opendatahub.io/migrated-from"

# What Open Data Hub's migration gives where no size sets a value.
_NOTEBOOK_RANGES = (RangeEdit("cpu", "1", "1", "30"), RangeEdit("memory", "8Gi", "8Gi", "120Gi"))
_SERVING_RANGES = (RangeEdit("cpu", "1", "1"), RangeEdit("memory", "1Gi", "1Gi"))


class Legacy(Stored, frozen=True, kw_only=True):
    body: Annotated[Json, At()]

    @property
    def spec(self) -> Json:
        return map_at(self.body, "spec")

    def __str__(self) -> str:
        return f"{self.api.kind} {self.key}"


class AcceleratorProfile(Legacy, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = ApiKind(
        names.DASHBOARD_GROUP, ("v1", "v1alpha"), "AcceleratorProfile", "acceleratorprofiles"
    )


class DashboardProfile(Legacy, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = ApiKind(names.DASHBOARD_GROUP, ("v1alpha1",), "HardwareProfile", "hardwareprofiles")


class DashboardSizes(Legacy, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = DashboardConfig.api


LEGACY_KINDS: tuple[type[Legacy], ...] = (AcceleratorProfile, DashboardProfile, DashboardSizes)


class Migrated(Struct, frozen=True):
    origin: str
    manifest: Json
    problems: list[Finding]
    """Why a cluster would refuse it. The older kinds were never checked."""

    @property
    def identity(self) -> tuple[str, str]:
        return namespace_of(self.manifest), name_of(self.manifest)


def migrate(objects: Sequence[Legacy], settings: Settings) -> list[Migrated]:
    """In the order of namespace and name. Two results may share a name; the caller decides what then."""
    configs = [each for each in objects if isinstance(each, DashboardSizes)]
    made: list[tuple[str, Json]] = []
    for old in objects:
        if isinstance(old, DashboardProfile):
            made.append((str(old), _from_dashboard_profile(old)))
        elif isinstance(old, AcceleratorProfile):
            made += ((str(old), manifest) for manifest in _from_accelerator_profile(old, configs))
        else:
            made += _from_sizes(old, settings)
    for namespace in dict.fromkeys(config.namespace for config in configs):
        made.append((f"{DashboardSizes.api.kind} in {namespace}", _custom_serving(namespace)))
    results = (Migrated(origin, exported(manifest), errors_in(lint_profile(manifest))) for origin, manifest in made)
    return sorted(results, key=lambda result: result.identity)


def _successor(old: Legacy, name: str, edit: ProfileEdit) -> Json:
    """A profile with the old one's texts and state. Its own annotations win, as in Open Data Hub."""
    texts = ProfileEdit(
        display_name=str(old.spec.get("displayName") or ""),
        description=str(old.spec.get("description") or ""),
        disabled=str(old.spec.get("enabled", True)).lower() != "true",
    )
    manifest = edited(edited(blank(name, old.namespace), texts), edit)
    inherited = disowned({"apiVersion": "", "kind": "", **old.body})["metadata"]
    manifest["metadata"]["annotations"] |= map_at(inherited, "annotations")
    manifest["metadata"]["labels"] = map_at(inherited, "labels")
    return manifest


def _from_dashboard_profile(old: DashboardProfile) -> Json:
    written = old.spec.get("nodeSelector") or old.spec.get("nodeSelectors") or {}
    # Placement and identifiers are carried over as written, so that a malformed one is reported and not dropped.
    node = {"nodeSelector": as_selector(written) or written, "tolerations": old.spec.get("tolerations")}
    node = {key: value for key, value in node.items() if value}
    manifest = _successor(old, old.name, ProfileEdit())
    manifest["metadata"]["annotations"][_MIGRATED_FROM] = f"{old.api.resource}/{old.name}"
    manifest["spec"]["identifiers"] = old.spec.get("identifiers") or []
    if node:
        manifest["spec"]["scheduling"] = {"type": "Node", "node": node}
    return manifest


def _from_accelerator_profile(old: AcceleratorProfile, configs: list[DashboardSizes]) -> Iterator[Json]:
    accelerator = RangeEdit(text_at(old.spec, "identifier"), "1", "1", resource_type=ACCELERATOR)
    sizes = [size for config in configs for size in list_at(config.spec, "notebookSizes")]
    notebooks = ProfileEdit(
        visibility=(WORKBENCH,),
        ranges=(accelerator, *(_across(sizes, fallback) for fallback in _NOTEBOOK_RANGES)),
        tolerations=tuple(each for config in configs for each in _notebook_toleration(config)),
    )
    serving = ProfileEdit(visibility=(MODEL_SERVING,), ranges=(accelerator, *_SERVING_RANGES))
    for suffix, edit in (("notebooks", notebooks), ("serving", serving)):
        yield _with_tolerations_of(old, _successor(old, f"{old.name}-{suffix}", edit))


def _with_tolerations_of(old: AcceleratorProfile, manifest: Json) -> Json:
    """As written, so that a malformed one is reported and not dropped."""
    written = old.spec.get("tolerations")
    if not written:
        return manifest
    if isinstance(written, list):
        own = {toleration.identity for toleration in tolerations_at(written)}
        added = tolerations_at(manifest, "spec", "scheduling", "node", "tolerations")
        written = written + [toleration.to_json() for toleration in added if toleration.identity not in own]
    manifest["spec"]["scheduling"] = {"type": "Node", "node": {"tolerations": written}}
    return manifest


def _across(sizes: list[Json], fallback: RangeEdit) -> RangeEdit:
    """From the smallest request of any size to the largest limit."""

    def amounts(side: str) -> list[Quantity]:
        parsed = (Quantity.parse_or_none(dig(size, "resources", side, fallback.resource)) for size in sizes)
        return [amount for amount in parsed if amount is not None]

    requests, limits = amounts("requests"), amounts("limits")
    if not requests and not limits:
        return fallback
    least = str(min(requests or limits))
    return RangeEdit(fallback.resource, least, least, str(max(limits)) if limits else "")


def _notebook_toleration(config: Legacy) -> tuple[Toleration, ...]:
    """As the dashboard wrote it on notebooks. A bare key would stop tolerating a taint that has a value."""
    controller = map_at(config.spec, "notebookController")
    setting = map_at(controller, "notebookTolerationSettings")
    key = text_at(setting, "key")
    is_on = controller.get("enabled") is True and setting.get("enabled") is True and key
    return (Toleration(key, "Exists", effect="NoSchedule"),) if is_on else ()


def _from_sizes(config: Legacy, settings: Settings) -> Iterator[tuple[str, Json]]:
    lists = (
        ("notebookSizes", "notebooks", WORKBENCH, _notebook_toleration(config)),
        ("modelServerSizes", "serving", MODEL_SERVING, ()),
    )
    for field, suffix, purpose, tolerations in lists:
        for size in list_at(config.spec, field):
            title = str(dig(size, "name") or "")
            ranges, limits = _size_ranges(map_at(size, "resources"), settings)
            edit = ProfileEdit(
                display_name=title,
                disabled=False,
                visibility=(purpose,),
                ranges=ranges,
                default_limits=limits,
                tolerations=tolerations,
            )
            manifest = edited(blank(f"containersize-{_slug(title)}-{suffix}", config.namespace), edit)
            yield f"the size {quoted(title)} in {field}", manifest


def _size_ranges(resources: Json, settings: Settings) -> tuple[tuple[RangeEdit, ...], dict[str, str]]:
    """The ranges, and the default limits that give a workload the size's own request and limit."""
    requests, limits = map_at(resources, "requests"), map_at(resources, "limits")
    ranges, default_limits = [], {}
    for resource in sorted({*requests, *limits}, key=lambda name: (name not in ("cpu", "memory"), name)):
        limit = str(limits.get(resource, ""))
        request = str(requests.get(resource, limit))
        kind = ACCELERATOR if settings.is_accelerator(resource) else ""
        ranges.append(RangeEdit(resource, request, request, limit, kind))
        low, high = Quantity.parse_or_none(request), Quantity.parse_or_none(limit)
        if resource in ("cpu", "memory") and low is not None and high is not None and high > low:
            default_limits[resource] = limit
    return tuple(ranges), default_limits


def _slug(title: str) -> str:
    """Open Data Hub's rule, and then only what a name may hold: its own migration fails on "Small (2 CPUs)"."""
    return re.sub(r"[^a-z0-9.-]", "", title.lower().replace(" ", "-"))


def _custom_serving(namespace: str) -> Json:
    """For model servers that had no size."""
    edit = ProfileEdit(
        display_name="custom-serving", disabled=False, visibility=(MODEL_SERVING,), ranges=_SERVING_RANGES
    )
    manifest = edited(blank("custom-serving", namespace), edit)
    manifest["metadata"]["annotations"]["opendatahub.io/managed"] = "false"
    return manifest
