"""The quotas that are in force in a project: its own ProfileQuotas, and the defaults of its other profiles."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from hwprofiles.engine.hardware.selection import ruled_out_by
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.profiles.exemption import is_exempt
from hwprofiles.engine.profiles.recommend import usual_class
from hwprofiles.engine.quotas.codes import QuotaCode
from hwprofiles.engine.workloads.claims import devices_of
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.model import names, syntax
from hwprofiles.model.dra import class_in, class_resource
from hwprofiles.model.finding import Finding
from hwprofiles.model.kueue import ResourceFlavor
from hwprofiles.model.node import Node
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_quota import ProfileQuota, QuotaLimits
from hwprofiles.model.selectors import Selector
from hwprofiles.model.settings import HAMI_RESOURCES
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.text import listed, quoted

OTHERS = "service accounts"
"""A project's service accounts are one person, together with the pods that name no creator."""


def person_in(name: str) -> str:
    return OTHERS if not name or name.startswith("system:") else name


@dataclass(frozen=True, eq=False)
class Quota:
    project: str
    profile: Profile
    resource: str
    names: frozenset[str]
    """Every name under which a pod can get that resource, those of DeviceClasses among them."""
    node_labels: Mapping[str, str]
    limits: QuotaLimits
    stored: ProfileQuota
    """It holds the status. For a default quota it may not exist yet."""

    @property
    def is_lent(self) -> bool:
        """Then Kueue holds the pods that come through the profile's queue, and the gate only the others."""
        return bool(self.profile.flavor and self.profile.queue)

    @property
    def has_limits(self) -> bool:
        return self.limits != QuotaLimits()

    def most(self, *, queued: bool) -> int | None:
        """That one person can ever hold, through the queue or through the gate."""
        limits = (self.with_borrowing if queued else self.limits.gpus, self.limits.per_person)
        return min((each for each in limits if each is not None), default=None)

    @property
    def with_borrowing(self) -> int | None:
        """The most that the project can hold through the queue. Without a guarantee, it may borrow without limit."""
        gpus, borrow = self.limits.gpus, self.limits.borrow
        return borrow if gpus is None else gpus + (borrow or 0)

    @property
    def may_borrow(self) -> bool:
        return self.with_borrowing != (self.limits.gpus or 0)

    @property
    def is_budget_spent(self) -> bool:
        budget = self.limits.budget
        return budget is not None and (self.stored.status.used_hours or 0) >= budget.gpu_hours

    @property
    def budget_key(self) -> str:
        """Empty without a budget. When it changes, the hours are counted anew."""
        budget = self.limits.budget
        return f"{self.profile.key} {self.resource} {budget.since or 'monthly'}" if budget else ""

    @property
    def is_budget_counted(self) -> bool:
        count = self.stored.status.budget
        return self.budget_key == (count.of if count else "")

    def is_on(self, node: Node) -> bool:
        """A GPU cluster's nodes have a quota of their own."""
        return self.node_labels.items() <= node.labels.items() and names.GPU_CLUSTER not in node.labels


class Quotas:
    """Keeps its answers, so make a new one when a node, profile or quota has changed."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._by_project: dict[str, list[Quota]] = {}
        self._by_profile: dict[str, dict[str, list[Quota]]] = {}
        """By project and profile: all of a project's own quotas, and the defaults that were asked for."""
        self._defaults: dict[object, Quota | Finding] = {}
        self._reaches: dict[object, bool] = {}
        self._within_reach: dict[str, dict[object, list[Quota]]] = {}

    @classmethod
    def shared(cls, snapshot: Snapshot) -> "Quotas":
        """The same one for all the workloads of one request."""
        return snapshot.once("quotas", lambda: cls(snapshot))

    def of(self, project: str) -> list[Quota]:
        if project not in self._by_project:
            defaults = (self.for_profile(each, project) for each in self.snapshot.select(Profile, has_default))
            own = (each for each in chain(*self._own(project).values()) if not each.stored.is_default)
            self._by_project[project] = [
                *sorted(own, key=lambda quota: quota.stored.name),
                *(each for each in chain(*defaults) if each.stored.is_default),
            ]
        return self._by_project[project]

    def forget(self, projects: Iterable[str]) -> None:
        self._defaults = {}
        for project in projects:
            for answers in (self._by_project, self._by_profile, self._within_reach):
                answers.pop(project, None)

    def for_profile(self, profile: Profile, project: str) -> list[Quota]:
        known = self._own(project)
        if profile.key not in known and (default := self._default(profile, project)):
            known[profile.key] = [default]
        return known.get(profile.key, [])

    def could_reach(self, quota: Quota, selector: Mapping[str, str], affinity: Sequence[Selector]) -> bool:
        """Whether a pod that has no node yet could get the quota's hardware. Tolerations can be added at any time."""
        key = tuple(quota.node_labels.items()), quota.resource, tuple(selector.items()), tuple(affinity)
        if key not in self._reaches:
            elsewhere = ruled_out_by(selector, affinity, quota.node_labels, [quota.resource], self.snapshot)
            self._reaches[key] = names.GPU_CLUSTER not in selector and not elsewhere
        return self._reaches[key]

    def within_reach(self, project: str, selector: Mapping[str, str], affinity: Sequence[Selector]) -> list[Quota]:
        """Those of the project's quotas that such a pod `could_reach`."""
        known, key = self._within_reach.setdefault(project, {}), (tuple(selector.items()), tuple(affinity))
        if key not in known:
            known[key] = [quota for quota in self.of(project) if self.could_reach(quota, selector, affinity)]
        return known[key]

    def overlap(self, one: Quota, other: Quota) -> bool:
        """Whether both may count the same accelerator of the same node."""
        return not one.names.isdisjoint(other.names) and self.could_reach(one, other.node_labels, ())

    def _own(self, project: str) -> dict[str, list[Quota]]:
        if project not in self._by_profile:
            snapshot, found = self.snapshot, dict[str, list[Quota]]()
            stored = () if is_exempt(project, snapshot) else snapshot.all(ProfileQuota, project)
            for each in sorted((each for each in stored if not each.is_default), key=lambda each: each.name):
                if isinstance(quota := resolve(each, snapshot), Quota):
                    found.setdefault(quota.profile.key, []).append(quota)
            self._by_profile[project] = found
        return self._by_profile[project]

    def _default(self, wanted: Profile, project: str) -> Quota | None:
        snapshot = self.snapshot
        profile = snapshot.get(Profile, wanted.name, wanted.namespace)
        if not (profile and has_default(profile) and profile.namespace in menu.scope_of(project, snapshot.settings)):
            return None
        if is_exempt(project, snapshot) or not menu.is_in_audience(profile, project, snapshot):
            return None
        blank = default_for(profile, project)
        kept = snapshot.get(ProfileQuota, blank.name, project)
        stored = kept if kept and kept.is_default else blank
        # Only a ResourceClaimTemplate, or a quota that someone has edited, makes it differ between projects.
        key = (stored.profile, stored.resource, project if profile.claim_template else "")
        if key not in self._defaults:
            self._defaults[key] = resolve(stored, snapshot)
        found = self._defaults[key]
        return replace(found, project=project, stored=stored) if isinstance(found, Quota) else None


def has_default(profile: Profile) -> bool:
    """Under lending, a project that has no quota may borrow, and has a status like any other."""
    return bool(profile.default_quota or profile.flavor)


def default_for(profile: Profile, project: str) -> ProfileQuota:
    name = syntax.shortened(f"default.{profile.namespace}.{profile.name}")
    return ProfileQuota(name=name, namespace=project, profile=profile.key, is_default=True)


def resolve(stored: ProfileQuota, snapshot: Snapshot) -> Quota | Finding:
    """A finding says why the quota has no effect."""
    namespace, _, name = stored.profile.rpartition("/")
    profile = menu.find_profile(name, namespace, stored.namespace, snapshot)
    if profile is None:
        missing = menu.not_found(
            stored.profile, menu.visible_from(stored.namespace, snapshot), menu.in_scope_of(stored.namespace)
        )
        return Finding(QuotaCode.PROFILE_MISSING, str(missing), ("spec", "profile"))
    if problem := why_not_countable(profile, snapshot):
        return Finding(QuotaCode.NOT_COUNTABLE, problem, ("spec", "profile"))
    device_names, offered = DeviceNames(snapshot), accelerators_in(profile, stored.namespace, snapshot)
    wanted = [each for each in offered if not stored.resource or stored.resource in device_names.names_of(each)]
    if len(wanted) != 1 and (offered or not (stored.resource and profile.claim_template)):
        cause = f"has {listed(offered)}. Name one as the quota's resource" if offered else "has no accelerator"
        return Finding(QuotaCode.NOT_COUNTABLE, f"Profile {quoted(name)} {cause}.", ("spec", "resource"))
    resource = wanted[0] if wanted else stored.resource
    flavor = snapshot.get(ResourceFlavor, profile.flavor)
    limits = (profile.default_quota or QuotaLimits()) if stored.is_default else stored.limits
    labels = flavor.node_labels if flavor else profile.node_selector
    return Quota(stored.namespace, profile, resource, names_of(resource, snapshot), labels, limits, stored)


def why_not_countable(profile: Profile, snapshot: Snapshot) -> str:
    subject = f"Profile {quoted(profile.name)}"
    if profile.belongs_to_gpu_cluster:
        return f"{subject} is a GPU cluster's. Limit the project's nodes instead."
    if profile.has_foreign_queue:
        return f"{subject} sends its work to a queue that someone else keeps, and Kueue holds the quota there."
    sees_flavors = snapshot.availability(ResourceFlavor) in (Availability.KNOWN, Availability.NOT_INSTALLED)
    if profile.flavor and sees_flavors and not snapshot.get(ResourceFlavor, profile.flavor):
        return f"{subject} has its hardware in the ResourceFlavor {quoted(profile.flavor)}, which does not exist."
    return ""


def accelerators_in(profile: Profile, project: str, snapshot: Snapshot) -> list[str]:
    """Those of its ranges, or else of its ResourceClaimTemplate. HAMi's memory and cores only measure a share."""
    is_accelerator = DeviceNames(snapshot).is_accelerator
    resources = [each.resource for each in profile.ranges if each.resource not in HAMI_RESOURCES]
    if found := [each for each in resources if is_accelerator(each, profile)]:
        return found
    claimed = devices_of({"resourceClaimTemplateName": profile.claim_template}, (), project, snapshot)
    return sorted({each.resource for each in claimed if each.resource and is_accelerator(each.resource, profile)})


def names_of(resource: str, snapshot: Snapshot) -> frozenset[str]:
    """A vendor's device plugin and its DeviceClass hand out the same GPUs, even where nothing links their names."""
    device, _, vendor = class_in(resource).partition(".")
    twin = f"{vendor}/{device}" if vendor else class_resource(usual_class(resource))
    return frozenset((*DeviceNames(snapshot).names_of(resource), twin))
