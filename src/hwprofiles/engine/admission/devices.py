"""Counts a template's devices, however it asks for them: by either name of a class, in claims, or in annotations."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.profiles.requirement import has_unlimited_template
from hwprofiles.engine.workloads.amounts import Amounts
from hwprofiles.engine.workloads.claims import Claimed, claim_entries, claimed_devices, devices_of
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.engine.workloads.templates import Template
from hwprofiles.model.finding import Finding, warning
from hwprofiles.model.lazy import Lazy
from hwprofiles.model.objects import text_at
from hwprofiles.model.profile import Profile, Range
from hwprofiles.model.settings import count_of_accelerators
from hwprofiles.model.snapshot import Snapshot


@dataclass
class Devices:
    template: Template
    profile: Profile | None
    project: str
    snapshot: Snapshot
    generated: Mapping[str, str] | None = None
    """For a pod that exists: the claims that were made from its templates."""

    def __post_init__(self) -> None:
        self.names = DeviceNames(self.snapshot)

    @Lazy
    def claimed(self) -> list[Claimed]:
        return claimed_devices(self.template, self.project, self.snapshot, self.generated)

    def include_profiles_claim(self) -> None:
        """For a template that has not been given its profile yet."""
        name = self.profile.claim_template if self.profile else None
        if name and all(text_at(each, "resourceClaimTemplateName") != name for each in claim_entries(self.template)):
            entry = {"resourceClaimTemplateName": name}
            self.claimed.extend(devices_of(entry, self.template.spec.path, self.project, self.snapshot))

    @Lazy
    def amounts(self) -> Amounts:
        return Amounts(self.template)

    def is_accelerator(self, resource: str) -> bool:
        return self.names.is_accelerator(resource, *filter(None, [self.profile]))

    def range_for(self, resource: str) -> Range | None:
        return self.names.range_for(self.profile, resource) if self.profile else None

    @Lazy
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

    @property
    def awaits_count(self) -> bool:
        """Whether a claim that does not exist yet has to say how many of the profile's accelerators there are."""
        if not (self.profile and any(each.is_missing for each in self.claimed)):
            return False
        return bool(self.profile.claim_template) or any(map(self.awaits_claim, self.profile.ranges))

    @property
    def unlimited_entry(self) -> str | None:
        """Open Data Hub's profiles have no range beside `spec.dra`, so one claim from that template passes as it is."""
        profile = self.profile
        if not (profile and has_unlimited_template(profile, self.snapshot)):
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
            message = f"{self.template.describe()} needs {each.source}, which does not exist yet. It will wait until "
            if each.entry == self.unlimited_entry:
                message += "someone who may write profiles creates that in this project."
            else:
                message += "you create that, and its devices will be counted then."
            for allowed in self.profile.ranges if self.profile else ():
                if allowed.default and self.awaits_claim(allowed) and not self.named_of(allowed):
                    message += f" If it is for other devices, ask for {allowed.resource} yourself: no default is added."
            if self.profile and self.profile.default_per_accelerator:
                message += " They do not raise the defaults for each accelerator until you refresh the workload."
            yield warning(Code.CLAIM_MISSING, message, each.path)


def most_by_resource(claimed: Iterable[Claimed]) -> dict[str, int | None]:
    totals: dict[str, int | None] = {}
    for each in claimed:
        so_far = totals.get(each.resource, 0)
        totals[each.resource] = None if so_far is None or each.most is None else so_far + each.most
    return totals
