"""Validates a template's amounts and devices against a profile's ranges."""

from collections.abc import Iterator
from dataclasses import dataclass

from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.devices import Devices
from hwprofiles.engine.admission.suitable import or_use
from hwprofiles.engine.workloads.amounts import Amounts, Pair
from hwprofiles.engine.workloads.claims import claim_entries
from hwprofiles.engine.workloads.templates import SIDES, Container, Template
from hwprofiles.model import names, syntax
from hwprofiles.model.dra import class_in
from hwprofiles.model.finding import Finding, warning
from hwprofiles.model.lazy import Lazy
from hwprofiles.model.objects import text_at
from hwprofiles.model.profile import Profile, Range
from hwprofiles.model.quantity import ZERO, Quantity, QuantityError
from hwprofiles.model.text import counted, listed, printable, quoted


def invalid_amounts(template: Template, amounts: Amounts) -> Iterator[Finding]:
    """What no pod can have. The API server would not notice it in a custom resource until its operator made one."""
    blocks = [(container, container.resources, pairs) for container, pairs in amounts.by_container]
    for container, resources, pairs in (*blocks, (None, template.spec / "resources", amounts.pod_level)):
        for side in SIDES if pairs else ():
            for resource, value in (resources.map().get(side) or {}).items():
                try:
                    problem = value is not None and _impossible(resource, Quantity.parse(value), pairs[resource])
                except QuantityError as error:
                    problem = f"has an unreadable {side[:-1]} of {printable(resource)}: {error}"
                if problem:
                    message = f"{template.describe(container)} {problem}"
                    yield Finding(Code.INVALID_AMOUNT, message, (resources / side / resource).path)


def _impossible(resource: str, amount: Quantity, pair: Pair) -> str:
    name = printable(resource)
    if amount.nanos < 0:
        return f"asks for {amount} {name}. Ask for 0 or more."
    if not amount.is_whole and syntax.is_device(resource):
        return f"asks for {amount} {name}, but devices come whole. Ask for a whole number."
    if pair.request is None or pair.limit is None or pair.request == pair.limit:
        return ""
    if not syntax.may_overcommit(resource):
        return f"requests {pair.request} {name} with a limit of {pair.limit}. Make the two equal, or give only one."
    if pair.request > pair.limit:
        return f"requests {pair.request} {name}, above its limit of {pair.limit}. Raise the limit, or give only one."
    return ""


@dataclass
class Limits(Devices):
    profile: Profile
    defaulted: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        is_sized = self.profile.max_per_accelerator and not self.awaits_count
        self._sized = self.profile.sized_for(self.accelerator_count) if is_sized else self.profile

    @property
    def _name(self) -> str:
        return f"profile {quoted(self.profile.name)}"

    def violations(self, main: Container | None) -> Iterator[Finding]:
        over_in_main: set[str] = set()
        main_path = main.resources.path if main else None
        for container, pairs in self.amounts.by_container:
            is_main = container.resources.path == main_path
            for resource, pair in pairs.items():
                allowed = self.names.range_for(self._sized, resource)
                if pair.limit is not None and not pair.limit and allowed and (not is_main or not allowed.minimum):
                    yield from self._limit_of_zero(container, allowed)
                if not (is_main and allowed):
                    if pair.most and self.is_accelerator(resource):
                        yield self._misplaced_accelerator(container, resource, pair, main if allowed else None)
                elif allowed.resource not in self._added_up:
                    for finding in self._outside(container, resource, allowed, pair):
                        if finding.code is Code.ABOVE_MAX:
                            over_in_main.add(allowed.resource)
                        yield finding

        if len(self.amounts.by_container) > 1 or self.amounts.pod_level or main is None:
            yield from self.totals_above_maximum(skip=over_in_main.union(self._added_up))
        if self.claimed or self._added_up:
            yield from self.of_claims()
        yield from self._unserved_names()
        if self.claimed:
            yield from self.missing_claims()
            yield from self._unused_by_main_container(main)

    def of_claims(self) -> Iterator[Finding]:
        """Claims and annotations belong to the pod, so they count together with all that it asks for by name."""
        subject = self.template.describe()
        for each in self.unlisted() if self.claimed else ():
            problem = "does not offer. Remove it"
            if self.range_for(each.resource):
                problem = "cannot count. Ask for an exact number, with no admin access"
            message = f"{subject} asks for {each}, which {self._name} {problem}{self._or_use}."
            yield Finding(Code.UNLISTED_ACCELERATOR, message, each.path)
        for allowed in self._added_up.values():
            named, claimed = self.named_of(allowed), self.claimed_of(allowed)
            total = Quantity.from_units(sum(named.values()) + sum(each.most or 0 for each in claimed))
            is_open = self.awaits_claim(allowed) or any(each.most is None for each in claimed)
            if allowed.allows(total) or (is_open and total < allowed.minimum):
                continue
            parts = [*(f"{number} {name}" for name, number in named.items() if number), *map(str, claimed)]
            asked = f"{total} in all ({listed(parts)})" if len(parts) > 1 else listed(parts) or f"0 {allowed.resource}"
            code, advice = (Code.BELOW_MIN, "more") if total < allowed.minimum else (Code.ABOVE_MAX, "fewer")
            message = f"{subject} asks for {asked}; {self._name} allows {allowed}. Ask for {advice}{self._or_use}."
            yield Finding(code, message, claimed[0].path if claimed else self.template.spec.path)

    @Lazy
    def _added_up(self) -> dict[str, Range]:
        """The ranges whose devices are not simply one amount of the main container."""
        if not self.claimed and not any(map(class_in, self.amounts.resources)):
            return {}
        return {
            allowed.resource: allowed
            for allowed in self._sized.ranges
            if "/" in allowed.resource
            and (self.claimed_of(allowed) or self.awaits_claim(allowed) or len(self.named_of(allowed)) > 1)
        }

    def totals_above_maximum(self, skip: set[str]) -> Iterator[Finding]:
        has_sidecars = len(self.amounts.by_container) > 1
        for allowed in self._sized.ranges:
            resource = allowed.resource
            if allowed.maximum is None or resource in skip or self.is_accelerator(resource):
                continue
            allowance = self.snapshot.settings.allowance(resource) if has_sidecars else ZERO
            if (total := self.amounts.most(resource)) > allowed.maximum + allowance:
                extra = f", and {allowance} more for sidecars" if allowance else ""
                message = (
                    f"{self.template.describe()} asks for {total} {resource} in all ({self._shares(resource)}); "
                    f"{self._name} allows up to {allowed.maximum}{self._for_count(allowed)}{extra}. "
                    f"Ask for less{self._or_use}."
                )
                yield Finding(Code.TOTAL_ABOVE_MAX, message, self.template.spec.path)

    def _outside(self, container: Container, resource: str, allowed: Range, pair: Pair) -> Iterator[Finding]:
        for side, amount in (("limits", pair.limit), ("requests", pair.request)):
            if amount is None or allowed.allows(amount):
                continue
            is_one_amount = pair.request == pair.limit or None in pair
            asked = "asks for" if is_one_amount else "requests" if side == "requests" else "has a limit of"
            fewer = "fewer" if syntax.is_device(resource) else "less"
            code, advice = (Code.BELOW_MIN, "more") if amount < allowed.minimum else (Code.ABOVE_MAX, fewer)
            message = (
                f"{self.template.describe(container)} {asked} {amount} {resource}; "
                f"{self._name} allows {allowed}{self._for_count(allowed)}. Ask for {advice}{self._or_use}."
            )
            path = (container.resources / side / resource).path
            # Charts often ask for very little, and their users did not pick this profile.
            is_lenient = self.defaulted and code is Code.BELOW_MIN and allowed.resource in ("cpu", "memory")
            yield warning(Code.BELOW_DEFAULTS_MIN, message, path) if is_lenient else Finding(code, message, path)
            if is_one_amount:
                return

    def _limit_of_zero(self, container: Container, allowed: Range) -> Iterator[Finding]:
        has_pod_limit = self.amounts.pod_level.get(allowed.resource, Pair()).limit
        if allowed.resource in ("cpu", "memory") and allowed.maximum is not None and not has_pod_limit:
            message = (
                f"{self.template.describe(container)} has a {allowed.resource} limit of 0, which Kubernetes takes for "
                f"no limit; {self._name} allows up to {allowed.maximum}. Remove the limit, or raise it."
            )
            yield Finding(Code.ABOVE_MAX, message, (container.resources / "limits" / allowed.resource).path)

    def _misplaced_accelerator(
        self, container: Container, resource: str, pair: Pair, main: Container | None
    ) -> Finding:
        asked = f"{self.template.describe(container)} asks for {self.amounts.in_words(container, resource, pair.most)}"
        written = self.amounts.written_as(container, resource)
        path = (container.resources / ("requests" if pair.limit is None else "limits") / written[0]).path
        it = "it" if written == [resource] else listed(written)
        if main is None:
            message = f"{asked}, which {self._name} does not offer. Remove {it}{self._or_use}."
            return Finding(Code.UNLISTED_ACCELERATOR, message, path)
        message = (
            f"{asked}, but {self._name} gives accelerators only to the main container, {quoted(main.name)}. "
            f"Move {it} there, or name another main container in {names.MAIN_CONTAINER}."
        )
        return Finding(Code.SIDECAR_ACCELERATOR, message, path)

    def _unused_by_main_container(self, main: Container | None) -> Iterator[Finding]:
        """Accelerators that take the place of the profile's default, and that the main container would not get."""
        template = self.template
        own = {text_at(entry, "name") for entry in claim_entries(template)}
        for each in {each.source: each for each in self.claimed_accelerators if each.resource}.values():
            asks = f"{template.describe()} asks for {each}"
            if not each.entry and text_at(template.spec.get(), "schedulerName") in ("", "default-scheduler"):
                message = f"{asks}, which Kubernetes' scheduler ignores. Set schedulerName, or remove the annotation."
                yield warning(Code.DEVICE_UNUSED, message, each.path)
            elif main and each.entry in own and not _uses(main, each.entry):
                message = (
                    f"{asks}, but the main container, {quoted(main.name)}, would not get them. "
                    f"Add {{name: {printable(each.entry)}}} to its resources.claims."
                )
                if any(_uses(other, each.entry) for other in template.containers()):
                    yield Finding(Code.SIDECAR_ACCELERATOR, message, each.path)
                else:
                    yield warning(Code.DEVICE_UNUSED, message, each.path)

    def _unserved_names(self) -> Iterator[Finding]:
        """Kubernetes would leave the pod waiting for ever, or in 1.34 run it without the device."""
        for resource in self.amounts.resources:
            if not (name := class_in(resource)) or not self.amounts.most(resource) or self.names.serves_class_names:
                continue
            asks, path = f"{self.template.describe()} would ask for {printable(resource)}", self.template.spec.path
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

    def _for_count(self, allowed: Range) -> str:
        """Names the number of accelerators, where more of them would raise the maximum."""
        whole, count = self.profile.range_of(allowed.resource), max(self.accelerator_count, 1)
        return f" with {counted(count, 'accelerator')}" if whole and whole.maximum != allowed.maximum else ""

    def _shares(self, resource: str) -> str:
        by_container = self.amounts.by_container
        shares = [f"{quoted(c.name)} {pairs[resource].most}" for c, pairs in by_container if resource in pairs]
        if pod_level := self.amounts.pod_level.get(resource):
            shares.append(f"at pod level {pod_level.most}")
        return ", ".join(shares)

    @Lazy
    def _or_use(self) -> str:
        return or_use(self.template, self.profile, self.project, self.snapshot)


def _uses(container: Container, entry: str) -> bool:
    return any(text_at(use, "name") == entry for use in (container.resources / "claims").items())
