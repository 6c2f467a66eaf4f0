"""The quotas of release 0.2.0, each a ResourceQuota on the PriorityClass of a profile's pods, and their successors."""

from typing import NamedTuple

from hwprofiles.engine.profiles import menu, summary
from hwprofiles.engine.quotas.quota import Quota, Quotas
from hwprofiles.engine.quotas.report import QuotaUse, uses_in
from hwprofiles.model.profile import Profile
from hwprofiles.model.quota import QuotaScope, ResourceQuota
from hwprofiles.model.snapshot import Snapshot


class OldQuota(NamedTuple):
    profile: Profile
    resource: str
    stored: ResourceQuota

    @property
    def key(self) -> str:
        return f"requests.{self.resource}"

    @property
    def use(self) -> QuotaUse:
        limit, used = self.stored.hard[self.key], (self.stored.used or {}).get(self.key, 0)
        return QuotaUse(self.profile.name, self.profile.namespace, self.resource, limit, used, needs_migration=True)


def old_quotas(project: str | None, snapshot: Snapshot) -> list[OldQuota]:
    """Of one project, or of all. A ResourceQuota with more scopes than the class is somebody's own, and is left out."""
    scoped = [quota for quota in snapshot.all(ResourceQuota, project) if quota.scopes]
    return [
        OldQuota(profile, allowed.resource, quota)
        for quota in sorted(scoped, key=lambda quota: quota.key)
        for profile in menu.visible_from(quota.namespace, snapshot)
        if quota.scopes == (QuotaScope("PriorityClass", "In", (profile.pod_priority_class,)),)
        for allowed in summary.accelerators_of(profile, snapshot.settings)
        if f"requests.{allowed.resource}" in quota.hard
    ]


def replaced_by(quota: Quota, snapshot: Snapshot) -> list[OldQuota]:
    found = old_quotas(quota.project, snapshot)
    return [old for old in found if (old.profile, old.resource) == (quota.profile, quota.resource)]


def has_own_class(profile: Profile) -> bool:
    """Whether 0.2.0 made the profile's class only so that a quota could count it."""
    return profile.pod_priority_class.startswith(("hwprofiles-", "hwprofiles."))


def all_uses(project: str, quotas: Quotas) -> list[QuotaUse]:
    """Of the project's quotas in both forms."""
    return [*uses_in(project, quotas), *(old.use for old in old_quotas(project, quotas.snapshot))]


def counted_classes(quota: ResourceQuota) -> set[str]:
    scopes = (scope for scope in quota.scopes if (scope.name, scope.operator) == ("PriorityClass", "In"))
    return {name for scope in scopes for name in scope.values}
