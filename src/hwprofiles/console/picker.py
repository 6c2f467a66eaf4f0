"""The profiles that a person may pick here, for this purpose, and the size that they give the one they picked."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hwprofiles.console import wording
from hwprofiles.console.context import RequestContext
from hwprofiles.console.forms.fields import Errors, text_of
from hwprofiles.engine.hardware.gpu_memory import GpuMemory
from hwprofiles.engine.profiles import menu, recommend, summary
from hwprofiles.engine.quotas.report import quota_in_words
from hwprofiles.engine.scheduling.prediction import Verdict
from hwprofiles.engine.simulation.move import Size
from hwprofiles.engine.usage import charges
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.model import syntax
from hwprofiles.model.amounts import count
from hwprofiles.model.images import Runtime
from hwprofiles.model.objects import strings_at
from hwprofiles.model.profile import Profile, Range
from hwprofiles.model.profile_annotations import amounts_in
from hwprofiles.model.quantity import Quantity, QuantityError
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted

_SEARCHABLE_FROM = 8


def successor_on_offer(profile: Profile, project: str, purpose: str, snapshot: Snapshot) -> Profile | None:
    """Of a disabled profile: the first of its successors that may be picked here."""
    if not (profile.disabled and profile.replaced_by):
        return None
    offered = menu.offered_to(project, purpose, snapshot)
    return next((each for each in menu.successors_of(profile, project, snapshot) if each in offered), None)


def is_same_device(resource: str, other: str, names: DeviceNames) -> bool:
    return len({names.class_of(each) or recommend.usual_class(each) for each in (resource, other)}) == 1


class Choice(NamedTuple):
    key: str
    profile: Profile
    availability: wording.Badge
    is_recommended: bool
    quota: str
    gpu_memory: GpuMemory | None
    replaces: list[str]
    """The titles of retired profiles."""


class SizeRow(NamedTuple):
    allowed: Range
    request: str
    limit: str
    usual_request: str
    usual_limit: str
    grows_with_accelerators: bool

    @property
    def has_own_limit(self) -> bool:
        """Kubernetes wants a device's request and limit to be equal, so those get one field."""
        return syntax.may_overcommit(self.allowed.resource)


class Picker:
    def __init__(
        self,
        ctx: RequestContext,
        project: str,
        purpose: str,
        snapshot: Snapshot,
        runtime: Runtime | None = None,
        current: str = "",
        own_size: Size | None = None,
    ) -> None:
        """`current` and `own_size` are those of a workload that exists."""
        self.purpose = purpose
        self._current = current
        offered_size = amounts_in(ctx.query.get("size", "")) if own_size is not None and not ctx.is_post else None
        self._own_size = Size(strings_at(offered_size), {}) if offered_size else own_size or Size()
        self._ctx = ctx
        self._project = project
        self._runtime = runtime
        self._reading = ctx.reading(project)
        self._settings = snapshot.settings
        self._device_names = DeviceNames(self._reading.snapshot)
        self.offered = {profile.key: profile for profile in menu.offered_to(project, purpose, snapshot)}
        self.search = text_of(ctx.form, "search")
        self.is_searching = bool(self.search or text_of(ctx.form, "searched"))
        self.is_searchable = len(self.offered) >= _SEARCHABLE_FROM
        self._retired = {
            profile.key: (profile, successor)
            for profile in menu.visible_from(project, snapshot)
            if (successor := successor_on_offer(profile, project, purpose, snapshot))
        }
        self.default = menu.default_among(self.offered.values(), project, snapshot)
        preferred = ctx.query.get("profile", current or (self.default.key if self.default else ""))
        if preferred in self._retired:
            preferred = self._retired[preferred][1].key
        # A workload whose profile is no longer offered is moved only to its successor, or to one that is picked.
        first = preferred if preferred in self.offered else "" if current else next(iter(self.offered), "")
        self.key = ctx.form.get("profile", "" if ctx.is_post else first)
        self.chosen = self.offered.get(self.key)

    @property
    def groups(self) -> dict[str, list[Choice]]:
        groups: dict[str, list[Choice]] = {"This project's profiles": [], "Global profiles": []}
        own, shared = groups.values()
        for key, profile in self.offered.items():
            text = f"{profile.display_name} {profile.name} {profile.description}"
            if key == self.key or self.search.casefold() in text.casefold():
                fit = self._reading.fit(profile, self._project, self._ctx.viewer.name)
                availability = wording.availability(fit, sees_nodes=self._ctx.viewer.sees_nodes, profile=profile)
                suits_image = self._runtime is not None and recommend.is_recommended(profile, self._runtime)
                is_recommended = suits_image and fit.verdict is not Verdict.UNFIT
                group = shared if menu.is_global(profile, self._settings) else own
                quota = quota_in_words(profile, self._reading.quota_uses(self._project))
                replaces = [old.display_name for old, successor in self._retired.values() if successor.key == key]
                memory = self._reading.gpu_memory(profile, self._project)
                group.append(Choice(key, profile, availability, is_recommended, quota, memory, replaces))
        return {title: choices for title, choices in groups.items() if choices}

    @property
    def sizes(self) -> list[SizeRow]:
        """Each field's name holds the profile, so amounts typed for one never apply to another."""
        if self.chosen is None:
            return []
        # Ranges and defaults follow the count of accelerators. A count that is not allowed leaves them as they are.
        counts = {
            row.allowed.resource: typed
            for row in self._rows_of(self.chosen)
            if (typed := _amount(row.request, row, "", Errors())) is not None
        }
        return list(self._rows_of(self._settings.sized(self.chosen, counts)))

    def _rows_of(self, profile: Profile) -> Iterator[SizeRow]:
        form = self._ctx.typed
        for allowed in profile.ranges:
            if profile.claim_template and self._device_names.class_of(allowed.resource):
                continue  # The template says how many.
            resource, (own_request, own_limit) = allowed.resource, self._own_amounts(allowed)
            request = form.get(f"request:{self.key}:{resource}", own_request).strip()
            limit = form.get(f"limit:{self.key}:{resource}", own_limit).strip()
            usual_request = limit if limit and syntax.may_overcommit(resource) else wording.decimal(allowed.default)
            usual_limit = request or wording.decimal(profile.default_limits.get(resource, allowed.default))
            whole = self.offered[self.key].range_of(resource) or allowed
            yield SizeRow(allowed, request, limit, usual_request, usual_limit, allowed.maximum != whole.maximum)

    @property
    def typed_for_others(self) -> list[tuple[str, str]]:
        """Sent on unseen, so that they are still there when the person picks that profile again."""
        sides = (f"request:{self.key}:", f"limit:{self.key}:")
        amounts = (field for field in self._ctx.typed.items() if field[0].startswith(("request:", "limit:")))
        return [(name, text) for name, text in amounts if not name.startswith(sides)]

    @property
    def field_titles(self) -> dict[str, str]:
        return {
            f"{side}-{index}": f"{wording.resource_title(row.allowed)} {side if row.has_own_limit else 'amount'}"
            for index, row in enumerate(self.sizes)
            for side in ("request", "limit")
        }

    def _written_as(self, allowed: Range) -> str:
        return self._device_names.to_write(allowed.resource) or allowed.resource

    def _own_amounts(self, allowed: Range) -> list[str]:
        """A workload takes the request and the limit that its user set along to any profile that allows them."""
        texts = [side.get(self._written_as(allowed)) or self._of_same_device(allowed, side) for side in self._own_size]
        amounts = (Quantity.parse_or_none(text) for text in texts if text)
        is_allowed = all(amount is not None and allowed.allows(amount) for amount in amounts)
        texts = list(map(wording.decimal, texts))
        return texts if is_allowed or self.key == self._current else ["", ""]

    def _of_same_device(self, allowed: Range, amounts: Mapping[str, str]) -> str:
        """A count of GPUs goes along between a device plugin's name for them and their DeviceClass."""
        same = (text for name, text in amounts.items() if is_same_device(name, allowed.resource, self._device_names))
        return "" if self.key == self._current else next(same, "")

    def check(self, errors: Errors) -> Size:
        """The requests and the limits that the person set."""
        if self.key in self._retired:
            old, new = (quoted(profile.display_name) for profile in self._retired[self.key])
            errors.add("profile", f"{old} is retired. Its successor is {new}.")
        elif self.chosen is None and self.key:
            errors.add("profile", "That profile is not on offer here. Pick one from the list.")
        elif self.chosen is None and self.offered:
            errors.add("profile", "Pick a hardware profile.")
        requests, limits = {}, {}
        for index, row in enumerate(self.sizes):
            resource = self._written_as(row.allowed)
            request = _amount(row.request, row, f"request-{index}", errors)
            limit = _amount(row.limit, row, f"limit-{index}", errors) if row.has_own_limit else request
            if request is not None and limit is not None and limit < request:
                errors.add(f"limit-{index}", f"The limit is below the request of {wording.decimal(request)}. Raise it.")
            if request is not None:
                requests[resource] = str(request)
            if limit is not None:
                limits[resource] = str(limit)
        return Size(requests, limits)

    def hourly_cost(self, size: Size, replicas: int = 1) -> str:
        """Of the chosen profile at this size. Empty where it has no price."""
        profile, settings = self.chosen, self._settings
        if profile is None:
            return ""
        ranges = summary.accelerators_of(profile, settings)
        accelerators = sum(count(each.resource, self._amount_of(each, size)) for each in ranges)
        cost = charges.hourly_cost(profile, settings, accelerators)
        return "" if cost is None else wording.money(cost * replicas, settings.currency)

    def gpu_memory(self, size: Size) -> Quantity | None:
        """Of all the accelerators of one pod of this size."""
        memory = self._reading.gpu_memory(self.chosen, self._project) if self.chosen else None
        if memory is None or self.chosen is None:
            return None
        allowed = self.chosen.range_of(memory.resource)
        return memory.each * (self._amount_of(allowed, size).units if allowed else memory.least)

    def _amount_of(self, allowed: Range, size: Size) -> Quantity:
        """A request that is left out equals the limit."""
        text = (size.limits | size.requests).get(self._written_as(allowed))
        return Quantity.parse(text) if text else allowed.default


def _amount(text: str, row: SizeRow, field: str, errors: Errors) -> Quantity | None:
    allowed = row.allowed
    if not text:
        return None
    try:
        amount = Quantity.parse(text)
    except QuantityError as error:
        errors.add(field, str(error))
        return None
    if row.grows_with_accelerators and amount > allowed.nearest(amount):
        bounds = wording.decimal(allowed)
        errors.add(
            field, f"With so many accelerators, this profile allows {bounds}. Ask for that, or for more of them."
        )
    elif not allowed.allows(amount):
        errors.add(field, f"This profile allows {wording.decimal(allowed)}. Ask for that, or pick another profile.")
    elif syntax.is_device(allowed.resource) and not amount.is_whole:
        errors.add(field, "Devices come whole. Use a whole number.")
    else:
        return amount
    return None
