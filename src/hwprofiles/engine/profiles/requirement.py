"""What the profiles require of everyone: which workloads must name one, and which claim templates are reserved."""

from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.model import names
from hwprofiles.model.profile import Profile
from hwprofiles.model.settings import RequireProfile
from hwprofiles.model.snapshot import Snapshot


def required_profile(snapshot: Snapshot) -> RequireProfile:
    """An audience would keep nobody out if a workload could get the same accelerators by naming no profile."""
    if chosen := snapshot.settings.require_profile:
        return chosen
    with_audience = snapshot.select(Profile, _names_audience)
    return "Accelerators" if any(restricts_accelerators(each, snapshot) for each in with_audience) else "Never"


def restricts_accelerators(profile: Profile, snapshot: Snapshot) -> bool:
    """The devices of a claim template can differ by project, so they count as accelerators."""
    is_accelerator = DeviceNames(snapshot).is_accelerator
    has_accelerator = profile.claim_template or any(is_accelerator(each.resource, profile) for each in profile.ranges)
    return bool(has_accelerator) and _names_audience(profile)


def _names_audience(profile: Profile) -> bool:
    """Also one that cannot be read, which must not open the hardware to everyone."""
    return names.PROJECTS in profile.annotations or names.PROJECT_SELECTOR in profile.annotations


def has_unlimited_template(profile: Profile, snapshot: Snapshot) -> bool:
    """Its ResourceClaimTemplate passes as it stands, as Open Data Hub's do, because it has no range beside it."""
    if not profile.claim_template:
        return False
    devices = DeviceNames(snapshot)
    resources = (allowed.resource for allowed in profile.ranges)
    return not any(devices.class_of(resource) and devices.is_accelerator(resource, profile) for resource in resources)


def with_unlimited_template(snapshot: Snapshot) -> list[Profile]:
    return [each for each in snapshot.select(Profile, _has_template) if has_unlimited_template(each, snapshot)]


def _has_template(profile: Profile) -> bool:
    return bool(profile.claim_template)
