"""Fills in the amounts that the user left out. What the user wrote is never changed or respelt."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.devices import Devices
from hwprofiles.engine.admission.field_ownership import FieldOwnership
from hwprofiles.engine.admission.fields.base import InjectedField, Part, Slot, Source
from hwprofiles.engine.admission.fields.sidecar_limits import add_sidecar_limits, add_to_sidecar
from hwprofiles.engine.workloads.amounts import Amounts, Pair, default_of, default_within_pod, pairs_at
from hwprofiles.engine.workloads.paths import Place
from hwprofiles.engine.workloads.record import AddedAmounts, Applied, Record
from hwprofiles.engine.workloads.template_cel import TemplateCel
from hwprofiles.engine.workloads.templates import CONTAINER_LISTS, SIDES, Container, Template
from hwprofiles.model import names
from hwprofiles.model.amounts import Phase, as_quantity
from hwprofiles.model.finding import Finding, warning
from hwprofiles.model.objects import Json, list_at, map_at, text_at
from hwprofiles.model.profile import Profile, Range
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.quota import LimitRange
from hwprofiles.model.settings import count_of_accelerators
from hwprofiles.model.text import quoted

# "LimitRanger plugin set: cpu, memory request for container a; cpu limit for init container b"
_PREFIX = "LimitRanger plugin set: "
_CLAUSE = re.compile(r"(?P<resources>.+) (?P<side>request|limit) for container (?P<container>\S+)")


class Resources(InjectedField):
    part = Part.AMOUNTS
    checked = {
        "object.spec.containers.map(c, [c.name, c.resources])": lambda spec: [
            [text_at(each, "name"), _resources(each)] for each in list_at(spec, "containers")
        ],
        "object.spec.?initContainers.orValue([]).map(c, [c.?restartPolicy.orValue(''), c.resources])": lambda spec: [
            [text_at(each, "restartPolicy"), _resources(each)] for each in list_at(spec, "initContainers")
        ],
        "object.spec.?resources.orValue({})": lambda spec: _resources(spec),
    }

    def value(self, template: Template) -> object:
        amounts = Amounts(template)
        return [(each.name, each.phase, pairs) for each, pairs in amounts.by_container if pairs], amounts.pod_level

    def cel(self, template: TemplateCel) -> list[str]:
        # The lists stay apart, since init containers add up differently.
        lists = ", ".join(template.non_null_spec(name, "[]") for name in CONTAINER_LISTS)
        return [
            *template.spec("resources"),
            *template.inline_resources,
            *template.operators_sidecars("o"),
            f"[{lists}].map(l, dyn(l).map(c, [c.?name, c.?restartPolicy, c.?resources]))",
        ]

    def inject(self, template: Template, source: Source, applied: Applied) -> Iterable[Finding]:
        if main := template.main_container():
            applied.container = main.name
            _fill_in(template, main, source, applied)
        yield from _container_warnings(template, main, source.profile)
        yield from add_sidecar_limits(template, source, applied)

    def replay(self, template: Template, earlier: Applied, applied: Applied) -> None:
        if main := recorded_container(template, earlier):
            applied.container, applied.added_container = main.name, earlier.added_container
            for side in SIDES:
                _add(template, main, applied, side, _lacking(main, side, earlier))
        for container, added in _sidecars(template, earlier):
            for side in SIDES:
                for resource, amount in _lacking(container, side, added).items():
                    add_to_sidecar(container, side, resource, amount, applied)

    def revert(self, template: Template, applied: Applied, ownership: FieldOwnership) -> None:
        for sidecar, added in _sidecars(template, applied):
            _remove(template, sidecar, added, ownership)
        if (container := recorded_container(template, applied)) is None:
            return
        _remove(template, container, applied, ownership)
        # Beside other containers it stays, or one of those would take its place.
        if applied.added_container and (template.spec / "containers").get() == [{"name": applied.container}]:
            template.optional_container.clear()

    def is_intact(self, template: Template, applied: Applied, record: Record) -> bool:
        """A later webhook may change an amount, which is then validated as it stands."""
        main = template.main_container()
        pairs = pairs_at(main.resources) if main else {}
        return all(pairs.get(resource, Pair()).limit is not None for resource in applied.limits)

    def slots(self, template: Template) -> Mapping[Slot, object]:
        return {
            Slot(template.title, side, resource, container.name): amount
            for container, pairs in Amounts(template).by_container
            for resource, pair in pairs.items()
            for side, amount in zip(SIDES, pair, strict=True)
        }


def _container_warnings(template: Template, main: Container | None, profile: Profile) -> Iterator[Finding]:
    usual = template.usual_container_name
    if (main and usual in ("", main.name)) or template.annotation(names.MAIN_CONTAINER) or not profile.ranges:
        return
    if main is None:
        message = (
            f"{template.describe()} has no container, so profile {quoted(profile.name)} gives it placement "
            "but no resources. Add a container or model to it."
        )
        yield warning(Code.NOTHING_TO_APPLY_TO, message, template.spec.path)
        return

    has_choice = sum(container.phase is Phase.RUNNING for container in template.containers()) > 1
    # Where the operator brings the main container itself, any other in the manifest is likely a sidecar.
    if has_choice or template.row.container_is_optional:
        message = (
            f"no container is named {quoted(usual)}, so profile {quoted(profile.name)} goes to the first, "
            f"{template.describe(main)}. Name the right one in {names.MAIN_CONTAINER}."
        )
        yield warning(Code.CONTAINER_GUESSED, message, main.resources.path[:-1])


def _sidecars(template: Template, applied: Applied) -> list[tuple[Container, AddedAmounts]]:
    return [(each, applied.sidecars[each.name]) for each in template.containers() if each.name in applied.sidecars]


def _lacking(container: Container, side: str, added: AddedAmounts) -> dict[str, str]:
    written = (container.resources / side).map()
    return {resource: amount for resource, amount in added.amounts(side).items() if written.get(resource) is None}


def _remove(template: Template, container: Container, added: AddedAmounts, ownership: FieldOwnership) -> None:
    """An amount stays if the user has since written the same."""
    declared = _container(ownership.declared_template(template), container.name)
    for side in SIDES:
        for resource, amount in added.amounts(side).items():
            place = container.resources / side / resource
            is_declared = declared is not None and _holds(declared.resources / side / resource, amount)
            if _holds(place, amount) and not is_declared and not ownership.applied_server_side(place.path):
                place.clear()


def _fill_in(template: Template, container: Container, source: Source, applied: Applied) -> None:
    """Accelerators come first, since the other defaults may follow their number."""
    profile, earlier = source.profile, source.earlier
    if template.workload.kind.is_pod:
        _drop_limit_range_defaults(template, container, profile)
    written, pod_level = pairs_at(container.resources), pairs_at(template.spec / "resources")
    devices = Devices(template, profile, source.project, source.snapshot)
    devices.include_profiles_claim()

    def missing(allowed: Range, profile: Profile, earlier: Applied | None) -> dict[str, Pair]:
        # A side that is there but is no quantity stays as it is, for `limits` to report.
        if own := {name: written[name] for name in devices.names.names_of(allowed.resource) if name in written}:
            if (
                source.binding.defaulted
                and allowed.resource in ("cpu", "memory")
                and own[allowed.resource].limit is None
            ):
                return {allowed.resource: Pair(limit=_highest_limit(allowed, written, pod_level, source))}
            return {name: _other_side(pair) for name, pair in own.items()}
        if devices.claimed and (devices.claimed_of(allowed) or devices.awaits_claim(allowed)):
            return {}
        name = devices.names.to_write(allowed.resource) or allowed.resource
        default = _earlier_default(name, allowed, earlier) or default_of(allowed, profile)
        return {name: default_within_pod(devices.amounts, name, default) if pod_level else default}

    following: set[str] = set()
    if profile.default_per_accelerator or profile.max_per_accelerator:
        defaults = {
            name: pair.most.units
            for allowed in profile.ranges
            if devices.is_accelerator(allowed.resource)
            for name, pair in missing(allowed, profile, earlier).items()
            if name not in written
        }
        if defaults.get(names.NVIDIA_GPU) and container in devices.amounts.gpus_from_hami:
            defaults[names.NVIDIA_GPU] -= 1  # HAMi then adds none.
        accelerators = devices.accelerator_count + count_of_accelerators(defaults)
        stored = Devices(source.before, profile, source.project, source.snapshot) if source.before else None
        if stored and max(stored.accelerator_count, 1) != max(accelerators, 1):
            following.update(profile.default_per_accelerator, profile.max_per_accelerator)
        profile = profile.sized_for(accelerators)
    added: dict[str, Pair] = {}
    for allowed in profile.ranges:
        added |= missing(allowed, profile, None if allowed.resource in following else earlier)
    for index, side in enumerate(SIDES):
        amounts = {name: str(amount.as_stored()) for name, pair in added.items() if (amount := pair[index]) is not None}
        _add(template, container, applied, side, amounts)


def _highest_limit(
    allowed: Range, written: dict[str, Pair], pod_level: dict[str, Pair], source: Source
) -> Quantity | None:
    """For a project's default. Charts request very little, and a limit that low would kill a model server."""
    resource = allowed.resource
    in_project = (each.maximum.get(resource) for each in source.snapshot.all(LimitRange, source.project))
    bounds = [
        allowed.maximum,
        pod_level.get(resource, Pair()).limit,
        *(as_quantity(resource, most) for most in in_project if most),
    ]
    lowest = min(filter(None, bounds), default=None)
    return lowest and max(lowest, written[resource].requested)


def _other_side(pair: Pair) -> Pair:
    return Pair(pair.limit if pair.request is None else None, pair.request if pair.limit is None else None)


def _add(template: Template, container: Container, applied: Applied, side: str, amounts: dict[str, str]) -> None:
    if amounts:
        note_added_container(template, applied)
        (container.resources / side).update(amounts)
        applied.amounts(side).update(amounts)


def note_added_container(template: Template, applied: Applied) -> None:
    """Before writing to the main container, which the manifest may have left to the operator."""
    if not template.row.inline_containers and template.row.container_is_optional:
        applied.added_container |= not (template.spec / "containers").items()


def _earlier_default(resource: str, allowed: Range, earlier: Applied | None) -> Pair | None:
    """A template keeps the defaults that it last got from this profile, while they are allowed."""
    if earlier is None:
        return None
    request, limit = (Quantity.parse_or_none(earlier.amounts(side).get(resource)) for side in SIDES)
    if request is None or limit is None or not (allowed.allows(request) and allowed.allows(limit)):
        return None
    return Pair(request, limit)


def recorded_container(template: Template, applied: Applied) -> Container | None:
    """The container that got the amounts, or the main one if it has been renamed."""
    return _container(template, applied.container) or template.main_container()


def _container(template: Template | None, name: str) -> Container | None:
    return next((each for each in template.containers() if each.name == name), None) if template else None


def _holds(place: Place, amount: str) -> bool:
    """The API server respells amounts, so they are compared as quantities."""
    value = Quantity.parse_or_none(place.get())
    return value is not None and value == Quantity.parse_or_none(amount)


def _resources(holder: Any) -> Json:
    """As the API server stores them."""
    return {
        side: {name: str(Quantity.parse_or_none(value)) for name, value in block.items()}
        if isinstance(block, dict)
        else block
        for side, block in map_at(holder, "resources").items()
        if block
    }


def _drop_limit_range_defaults(template: Template, container: Container, profile: Profile) -> None:
    """Also removes them from the plugin's annotation, or we would drop a copy's own amounts as defaults."""
    metadata = template.workload.metadata
    note = metadata.annotation(names.LIMIT_RANGER)
    if not note.startswith(_PREFIX):
        return
    clauses = []
    for clause in note.removeprefix(_PREFIX).split("; "):
        match = _CLAUSE.fullmatch(clause)
        if match is None or match["container"] != container.name:
            clauses.append(clause)
            continue
        kept = []
        for resource in match["resources"].split(", "):
            if profile.range_of(resource):
                (container.resources / f"{match['side']}s" / resource).clear()
            else:
                kept.append(resource)
        if kept:
            clauses.append(f"{', '.join(kept)} {match['side']} for container {container.name}")
    (metadata.annotations / names.LIMIT_RANGER).set(_PREFIX + "; ".join(clauses) if clauses else None)
