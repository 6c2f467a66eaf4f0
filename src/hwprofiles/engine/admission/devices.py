"""Counts a template's devices, however it asks for them: by either name of a class, in claims, or in annotations."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.profiles.device_names import DeviceNames
from hwprofiles.engine.workloads.amounts import Amounts
from hwprofiles.engine.workloads.claims import Claimed, claim_entries, claimed_devices, devices_of
from hwprofiles.engine.workloads.templates import Container, Template
from hwprofiles.model.dra import class_in
from hwprofiles.model.finding import Finding, Severity, warning
from hwprofiles.model.objects import text_at
from hwprofiles.model.profile import Profile, Range
from hwprofiles.model.settings import count_of_accelerators
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import counted, printable, quoted


class Devices:
    def __init__(
        self,
        template: Template,
        profile: Profile | None,
        project: str,
        snapshot: Snapshot,
        generated: Mapping[str, str] | None = None,
    ) -> None:
        self.names = DeviceNames(snapshot)
        self.claimed = claimed_devices(template, project, snapshot, generated)
        self._template = template
        self._profile = profile
        self._project = project
        self._snapshot = snapshot

    def include_profiles_claim(self) -> None:
        """For a template that has not been given its profile yet."""
        name = self._profile.claim_template if self._profile else None
        if name and all(text_at(each, "resourceClaimTemplateName") != name for each in claim_entries(self._template)):
            entry = {"resourceClaimTemplateName": name}
            self.claimed += devices_of(entry, self._template.spec.path, self._project, self._snapshot)

    @cached_property
    def amounts(self) -> Amounts:
        return Amounts(self._template)

    def is_accelerator(self, resource: str) -> bool:
        return self.names.is_accelerator(resource, *filter(None, [self._profile]))

    def range_for(self, resource: str) -> Range | None:
        return self.names.range_for(self._profile, resource) if self._profile else None

    @cached_property
    def named_accelerators(self) -> dict[str, int]:
        names = (name for name in self.amounts.resources if "/" in name and self.is_accelerator(name))
        return {name: amount.units for name in names if (amount := self.amounts.most(name))}

    @property
    def claimed_accelerators(self) -> list[Claimed]:
        """A claim that cannot be read might be for any device."""
        known = (each for each in self.claimed if not each.is_missing)
        return [each for each in known if not each.resource or self.is_accelerator(each.resource)]

    @property
    def accelerators(self) -> list[str]:
        """Their resource names."""
        return [*self.named_accelerators, *(each.resource for each in self.claimed_accelerators)]

    @property
    def accelerator_count(self) -> int:
        return count_of_accelerators(self.named_accelerators) + sum(
            each.most or 0 for each in self.claimed_accelerators
        )

    def claimed_of(self, allowed: Range) -> list[Claimed]:
        return [each for each in self.claimed if self._counts_in(allowed, each.resource)]

    def named_of(self, allowed: Range) -> dict[str, int]:
        written = (name for name in self.amounts.resources if self._counts_in(allowed, name))
        return {name: self.amounts.most(name).units for name in written}

    def _counts_in(self, allowed: Range, resource: str) -> bool:
        found = self.range_for(resource) if "/" in resource else None
        return found is not None and found.resource == allowed.resource

    def awaits_claim(self, allowed: Range) -> bool:
        """Whether a claim or template that does not exist yet may bring devices of this range."""
        return any(each.is_missing for each in self.claimed) and bool(self.names.class_of(allowed.resource))

    def sized(self, profile: Profile) -> Profile:
        """The profile with the maximums for so many accelerators, unless a claim has yet to say how many."""
        if not profile.max_per_accelerator:
            return profile
        is_open = any(each.is_missing for each in self.claimed) and (
            profile.claim_template or any(map(self.awaits_claim, profile.ranges))
        )
        return profile if is_open else profile.sized_for(self.accelerator_count)

    @property
    def unlimited_entry(self) -> str | None:
        """Open Data Hub's profiles have no range beside `spec.dra`, so one claim from that template passes as it is."""
        profile = self._profile
        if not (profile and profile.claim_template):
            return None
        if any(self.names.class_of(each.resource) and self.is_accelerator(each.resource) for each in profile.ranges):
            return None
        return next((each.entry for each in self.claimed if each.claim_template == profile.claim_template), None)

    def unlisted(self) -> list[Claimed]:
        """Accelerators that the profile has no range for, and claims on its ranges that cannot be counted."""
        without_range = (each for each in self.claimed_accelerators if not self.range_for(each.resource))
        return [
            *(each for each in without_range if each.entry != self.unlimited_entry or not each.resource),
            *(each for each in self.claimed if each.most is None and self.range_for(each.resource)),
        ]

    def missing_claims(self) -> Iterator[Finding]:
        """Only a warning, because Helm creates them after the workload."""
        for each in (each for each in self.claimed if each.is_missing):
            message = (
                f"{self._template.describe()} needs {each.source}, which does not exist yet. It will wait until "
                "you create that, and its devices will be counted then."
            )
            ranges = self._profile.ranges if self._profile else ()
            for allowed in (r for r in ranges if r.default and self.awaits_claim(r) and not self.named_of(r)):
                message += f" If it is for other devices, ask for {allowed.resource} yourself: no default is added."
            if self._profile and self._profile.default_per_accelerator:
                message += " They do not raise the defaults for each accelerator until you refresh the workload."
            yield warning(Code.CLAIM_MISSING, message, each.path)

    def out_of_reach(self, main: Container | None) -> Iterator[Finding]:
        """Accelerators that take the place of the profile's default, and that the main container would not get."""
        template = self._template
        own = {text_at(entry, "name") for entry in claim_entries(template)}
        for each in {each.source: each for each in self.claimed_accelerators if each.resource}.values():
            asks = f"{template.describe()} asks for {in_words(each)}"
            if not each.entry and text_at(template.spec.get(), "schedulerName") in ("", "default-scheduler"):
                message = f"{asks}, which Kubernetes' scheduler ignores. Set schedulerName, or remove the annotation."
                yield warning(Code.DEVICE_UNUSED, message, each.path)
            elif main and each.entry in own and not _uses(main, each.entry):
                others = [other for other in template.containers() if _uses(other, each.entry)]
                message = (
                    f"{asks}, but the main container, {quoted(main.name)}, would not get them. "
                    f"Add {{name: {printable(each.entry)}}} to its resources.claims."
                )
                code, severity = (
                    (Code.SIDECAR_ACCELERATOR, Severity.ERROR) if others else (Code.DEVICE_UNUSED, Severity.WARNING)
                )
                yield Finding(code, message, each.path, severity)

    def unserved_names(self) -> Iterator[Finding]:
        """Kubernetes would leave the pod waiting for ever, or in 1.34 run it without the device."""
        for resource in self.amounts.resources:
            if not (name := class_in(resource)) or not self.amounts.most(resource) or self.names.serves_class_names:
                continue
            asks, path = f"{self._template.describe()} would ask for {printable(resource)}", self._template.spec.path
            if self.names.serves_class_names is None:
                message = f"{asks}, which only Kubernetes 1.36 and later turn into devices. Before that, use a claim."
                yield warning(Code.DEVICE_NAME_UNSERVED, message, path)
                continue
            instead = (
                f"Ask for {other} instead."
                if (other := self.names.to_write(resource))
                else f"Create a ResourceClaimTemplate with deviceClassName: {printable(name)}, list it in the pod's "
                "resourceClaims, and name that entry in the container's resources.claims."
            )
            message = f"{asks}, which this cluster does not turn into devices. {instead}"
            yield Finding(Code.DEVICE_NAME_UNSERVED, message, path)


def _uses(container: Container, entry: str) -> bool:
    return any(text_at(use, "name") == entry for use in (container.resources / "claims").items())


def in_words(claimed: Claimed) -> str:
    """Such as `2 devices of the class gpu.nvidia.com through the ResourceClaimTemplate "gpus"`."""
    if not claimed.resource:
        return f"devices that cannot be counted through {claimed.source}"
    if name := printable(class_in(claimed.resource)):
        devices = f"{'any number of devices' if claimed.most is None else counted(claimed.most, 'device')} of the class"
        return f"{devices} {name} through {claimed.source}"
    return f"a share of {claimed.most or 'any number of'} {claimed.resource} through {claimed.source}"


def most_by_resource(claimed: Iterable[Claimed]) -> dict[str, int | None]:
    totals: dict[str, int | None] = {}
    for each in claimed:
        so_far = totals.get(each.resource, 0)
        totals[each.resource] = None if so_far is None or each.most is None else so_far + each.most
    return totals
