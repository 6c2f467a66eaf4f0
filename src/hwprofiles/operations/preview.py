"""What a change of policy would do, for every command and form that makes one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from msgspec.structs import replace

from hwprofiles.engine.doctor import change
from hwprofiles.engine.doctor.checks import CHECKS
from hwprofiles.engine.gpu_clusters.quota import quota_of
from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.inventory.assessment import names_one_of
from hwprofiles.engine.inventory.effect import Edit, Effect, edit_of, effects
from hwprofiles.engine.profiles.requirement import required_profile
from hwprofiles.engine.quotas.quota import Quotas
from hwprofiles.engine.scheduling.prediction import Prediction
from hwprofiles.engine.sharing import audience
from hwprofiles.engine.sharing.effects import QuotaEffects
from hwprofiles.engine.simulation.move import prediction_for
from hwprofiles.model import names
from hwprofiles.model.api import Stored
from hwprofiles.model.cluster import Namespace, PriorityClass
from hwprofiles.model.dra import AnyResourceClaim
from hwprofiles.model.fabric import Fabric
from hwprofiles.model.finding import Finding, warning
from hwprofiles.model.gpu_cluster import QUOTA_NAME, GpuCluster
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_manifest import StoredStatus
from hwprofiles.model.profile_quota import ProfileQuota
from hwprofiles.model.quota import ResourceQuota
from hwprofiles.model.settings import Settings
from hwprofiles.model.snapshot import Availability, Snapshot, Table
from hwprofiles.model.text import counted, quoted, some_of
from hwprofiles.operations import profile_quota, workloads
from hwprofiles.operations.models import FIT_MODELS, PREDICT_MODELS, SHARING_MODELS, Models
from hwprofiles.operations.snapshot import Source, extended, load
from hwprofiles.operations.workloads import Survey

OTHER_MODELS: Models = (PriorityClass, Namespace, Settings, ProfileQuota, ResourceQuota)
_ALL_OR_NONE = (PriorityClass, Namespace)
_OUR_LABELS = (names.DEFAULT_PROFILE_LABEL, names.ENFORCEMENT_LABEL)
# Whether a policy can work does not depend on what runs now.
_POLICY_MODELS: Models = (
    *(model for model in FIT_MODELS if model not in (Pod, AnyResourceClaim)),
    *SHARING_MODELS,
    Fabric,
)


@dataclass(frozen=True)
class Preview:
    """Each part is read only when it is asked for."""

    source: Source
    written: Sequence[Profile] = ()
    deleted: Sequence[Profile] = ()
    others: Sequence[Stored] = ()
    """Objects of `OTHER_MODELS` that are written too."""
    deleted_quotas: Sequence[ProfileQuota | ResourceQuota] = ()
    projects: Sequence[str] = ()
    """Where to look for workloads, for someone who may not look everywhere."""
    progress: Callable[[str], object] | None = None
    checks: Sequence[str] = tuple(CHECKS)
    """Those of `hwp doctor` that the warnings come from."""

    @cached_property
    def survey(self) -> Survey:
        profiles = (*self.written, *self.deleted)
        namespaces = [profile.namespace for profile in profiles]
        if self.others:
            namespaces += load(self.source, ()).settings.global_namespaces
        concerns_others = self.others or any(profile.has_audience for profile in self.written)
        keep = None if concerns_others else partial(names_one_of, profile_names={each.name for each in profiles})
        return workloads.survey_for(self.source, namespaces, self.projects, self.progress, keep=keep)

    @cached_property
    def effects(self) -> list[Effect]:
        before = self.survey.snapshot
        return effects(self.survey.workloads, before, self.written, self.deleted, self._others_in(before))

    @property
    def affected(self) -> list[Effect]:
        return [effect for effect in self.effects if effect.is_noticeable]

    @cached_property
    def predictions(self) -> list[Prediction | None]:
        """For each of the `effects`, once its workload is refreshed."""
        projects = sorted({after.tree.namespace for _, after in self.effects if after.refreshed and after.tree.pods})
        if not projects:
            return [None] * len(self.effects)
        # The stored status is about the profiles as they were.
        snapshot = self._applied_to(self.survey.snapshot).with_tables({StoredStatus: Table()})
        snapshot = extended(snapshot, self.source, PREDICT_MODELS, projects)
        capacity, snapshot = Capacity.of(snapshot), snapshot.for_one_request()
        return [
            prediction_for(after.tree, after.refreshed, capacity, snapshot) if after.refreshed else None
            for _, after in self.effects
        ]

    def edit_of(self, profile: Profile) -> Edit:
        return edit_of(profile, self.survey.snapshot) if self._is_written(profile) else Edit.REFUSED

    def shut_out_of(self, profile: Profile) -> list[str]:
        return audience.shut_out(profile, self.survey.snapshot, self._in_use) if self._is_written(profile) else []

    def _is_written(self, profile: Profile) -> bool:
        return profile in self._written_by_key.get(profile.key, ())

    @cached_property
    def _written_by_key(self) -> dict[str, list[Profile]]:
        found: dict[str, list[Profile]] = {}
        for profile in self.written:
            found.setdefault(profile.key, []).append(profile)
        return found

    @cached_property
    def _in_use(self) -> set[str]:
        return {assessment.tree.namespace for assessment in self.survey.workloads}

    @cached_property
    def warnings(self) -> list[Finding]:
        """What lint and doctor would find after the change and do not find now, and what goes with a profile."""
        if not (self.written or self.deleted or self.others or self.deleted_quotas):
            return []
        found = [warning("quotas", text) for each in self._quota_effects for text in each.warnings()]
        found += (warning("quotas", text) for text in self._over_cluster_quotas())
        before = self._policy
        if not before.knows(Profile):
            return found
        after = self._applied_to(before)
        found += change.warnings_of(before, after, (*self.written, *self.deleted), self.checks)
        is_first_audience = required_profile(before) == "Never" != required_profile(after)
        if before.settings != after.settings:
            if titles := [effect.after.tree.title for effect in self.effects if effect.breaks]:
                found.append(warning("guards", _could_not_be_created(titles)))
        elif is_first_audience:
            titles = [effect.after.tree.title for effect in self.effects if effect.needs_profile]
            rule = "With this first audience, a new workload in any project needs a profile to get an accelerator."
            affected = _could_not_be_created(titles, " without one") if titles else "No workload is without one today."
            found += (warning("guards", text) for text in (f"{rule} {affected}", *self.survey.caveats))
        return found

    @property
    def broken(self) -> str:
        """A sentence if the changed profiles would refuse some of their workloads, for where those are not listed."""
        if not any(edit_of(profile, self._policy) is Edit.CHANGED for profile in self.written):
            return ""
        titles = [effect.after.tree.title for effect in self.effects if effect.breaks or effect.shuts_out]
        return _could_not_be_created(titles) if titles else ""

    @property
    def released(self) -> str:
        """A sentence if pods that wait for a quota would go to the scheduler."""
        pods = sum(each.released for each in self._quota_effects)
        return f"This lets {counted(pods, 'waiting pod')} go to the scheduler." if pods else ""

    @cached_property
    def _policy(self) -> Snapshot:
        stored = load(self.source, _POLICY_MODELS)
        if stored.availability(Profile) is Availability.FORBIDDEN:
            return stored.with_tables(load(self.source, [Profile], self.projects).collections)
        return stored

    @cached_property
    def _quota_effects(self) -> list[QuotaEffects]:
        """Of the projects whose own quota changes, and under a changed default of all that hold or wait for any."""
        own = (each for each in self.others if isinstance(each, ProfileQuota))
        projects = sorted({each.namespace for each in (*own, *self.deleted_quotas)})
        stored = ((each, self._policy.get(Profile, each.name, each.namespace)) for each in self.written)
        has_new_default = any(old and old.default_quota != new.default_quota for new, old in stored)
        if not (projects or has_new_default):
            return []
        before = self._quotas_of(() if has_new_default else projects)
        after = Quotas(self._applied_to(before.snapshot))
        busy = {pod.namespace for pod in before.snapshot.all(Pod) if has_new_default and (pod.devices or pod.claims)}
        return [QuotaEffects(project, before, after) for project in sorted(busy.union(projects))]

    def _over_cluster_quotas(self) -> Iterator[str]:
        projects = [
            each.namespace for each in self.others if isinstance(each, ResourceQuota) and each.name == QUOTA_NAME
        ]
        if not projects:
            return
        before = extended(self._quotas_of(projects).snapshot, self.source, [GpuCluster], projects)
        after = self._applied_to(before)
        for project in projects:
            old, new = quota_of(project, before), quota_of(project, after)
            for noun, was, limit in (
                ("GPU cluster", old.gpu_clusters, new.gpu_clusters),
                ("node", old.nodes, new.nodes),
            ):
                if limit.used > limit.limit != was.limit:
                    yield (
                        f"Project {quoted(project)} has {counted(limit.used, noun)}, and its quota would be "
                        f"{limit.limit}. It keeps what it has been granted, and gets no more."
                    )

    def _quotas_of(self, projects: Sequence[str]) -> Quotas:
        """Someone who may not list all quotas may still read those of these projects."""
        return profile_quota.read(self.source, projects, self._policy if self._policy.knows(ProfileQuota) else None)

    def _applied_to(self, snapshot: Snapshot) -> Snapshot:
        written = snapshot.with_objects(*self.written, *self._others_in(snapshot))
        return written.without_objects(*self.deleted, *self.deleted_quotas)

    def _others_in(self, snapshot: Snapshot) -> list[Stored]:
        """A few classes or namespaces would pass for all that there are, where the rest could not be read."""
        known = (each for each in self.others if snapshot.knows(type(each)) or type(each) not in _ALL_OR_NONE)
        return [_as_applied(each, snapshot) for each in known]


def _as_applied(written: Stored, snapshot: Snapshot) -> Stored:
    """A quota keeps its status, and a namespace the labels that others gave it. Ours are all in its manifest."""
    if isinstance(written, ProfileQuota) and (quota := snapshot.get(ProfileQuota, written.name, written.namespace)):
        return replace(written, status=quota.status)
    if not isinstance(written, Namespace):
        return written
    stored = snapshot.get(Namespace, written.name)
    kept = {key: value for key, value in (stored.labels if stored else {}).items() if key not in _OUR_LABELS}
    return replace(written, labels=kept | written.labels)


def _could_not_be_created(titles: list[str], which: str = "") -> str:
    return f"{counted(len(titles), 'workload')}{which} will go on, but could not be created again: {some_of(titles)}."
