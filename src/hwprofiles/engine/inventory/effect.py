"""What writing or deleting profiles would do to workloads. None restarts: each keeps what it has until refreshed."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.inventory.assessment import Admissibility, Assessment, BindingState, assess
from hwprofiles.engine.profiles.requirement import required_profile
from hwprofiles.engine.workloads.binding import ProfileName
from hwprofiles.model.api import Stored
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot

_CANNOT_REFRESH = (BindingState.OUT_OF_RANGE, BindingState.BROKEN, BindingState.DELETED)


class Edit(StrEnum):
    NEW = "new"
    CHANGED = "changed"
    UNCHANGED = "unchanged"
    """In every field that affects workloads. Its display name or description may differ."""
    REFUSED = "refused"


class Effect(NamedTuple):
    before: Assessment
    after: Assessment

    @property
    def breaks_refresh(self) -> bool:
        """It could be refreshed or created again, and no longer could."""
        return self.after.state in _CANNOT_REFRESH and self.before.state not in _CANNOT_REFRESH

    @property
    def shuts_out(self) -> bool:
        """Its project leaves the profile's audience."""
        return _is_shut_out(self.after) and not _is_shut_out(self.before)

    @property
    def needs_profile(self) -> bool:
        """It names no profile, and would need one from now on."""
        was_needed, is_needed = (any(found.code is Code.PROFILE_REQUIRED for found in each.objections) for each in self)
        return is_needed and not was_needed

    @property
    def breaks(self) -> bool:
        """It could be refreshed and created again, and one of the two would now be refused."""
        was_refused, is_refused = (each.verdict is Admissibility.REFUSED for each in self)
        return self.breaks_refresh or (is_refused and not was_refused)

    @property
    def is_noticeable(self) -> bool:
        before, after = (
            (assessment.state, assessment.changes, assessment.reasons, assessment.refreshed_to) for assessment in self
        )
        return before != after or self.before.verdict is not self.after.verdict or self.shuts_out or self.needs_profile


def _is_shut_out(assessment: Assessment) -> bool:
    return any(finding.code is Code.NOT_FOR_PROJECT for finding in assessment.objections)


def edit_of(profile: Profile, snapshot: Snapshot) -> Edit:
    def relevant_fields(of: Profile) -> object:
        ranges = {each.resource: (each.minimum, each.default, each.maximum, each.resource_type) for each in of.ranges}
        placement = of.node_selector, {each.identity for each in of.tolerations}, of.queue, of.priority_class
        sharing = set(of.projects), set(of.project_selector), of.pod_priority_class, of.replaced_by
        sizes = of.default_limits, of.default_per_accelerator, of.max_per_accelerator, of.claim_template
        limits = of.max_runtime, of.stop_workbenches_after, of.stop_idle_workbenches_after, of.default_quota
        return ranges, sizes, placement, sharing, limits, of.flavor, of.visibility, of.disabled

    stored = snapshot.get(Profile, profile.name, profile.namespace)
    if stored is None:
        return Edit.NEW
    return Edit.UNCHANGED if relevant_fields(stored) == relevant_fields(profile) else Edit.CHANGED


def effects(
    assessments: Iterable[Assessment],
    snapshot: Snapshot,
    written: Sequence[Profile] = (),
    deleted: Sequence[Profile] = (),
    others: Sequence[Stored] = (),
) -> list[Effect]:
    """One for every workload that uses any of these profiles or would once refreshed, and any other that notices."""
    touched = {ProfileName(profile.namespace, profile.name) for profile in (*written, *deleted)}
    touched_names = {profile.name for profile in touched}
    later = snapshot.with_objects(*written, *others).without_objects(*deleted)
    concerns_all = snapshot.settings != later.settings or required_profile(snapshot) != required_profile(later)
    projects = {each.name for each in others if isinstance(each, Namespace)}
    found = []
    for before in assessments:
        names_one = any(profile.name in touched_names for profile in before.profiles)
        if concerns_all or names_one or before.tree.namespace in projects:
            effect = Effect(before, after := assess(before.tree, later))
            if effect.is_noticeable or touched.intersection((*before.profiles, *after.profiles, *after.refreshed_to)):
                found.append(effect)
    return found
