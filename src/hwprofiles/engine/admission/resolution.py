"""Which profile each template gets: the one that it names, the object's or the project's default, if it may."""

from hwprofiles.engine.admission.changes import asks_for_refresh, is_refreshed, is_unchanged
from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.devices import Devices
from hwprofiles.engine.admission.suitable import pick_one, suitable_profiles
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.profiles.menu import find_profile
from hwprofiles.engine.profiles.validation import problems_of
from hwprofiles.engine.workloads.binding import Binding, binding_of, object_binding_of, stored_binding_of
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.engine.workloads.record import record_of
from hwprofiles.engine.workloads.templates import Workload
from hwprofiles.model import names
from hwprofiles.model.finding import Finding
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import did_you_mean, listed, quoted


def profile_of(binding: Binding | None, project: str, snapshot: Snapshot) -> Profile | None:
    """The profile that it names, whether or not the project may use it."""
    return find_profile(binding.name, binding.namespace, project, snapshot) if binding else None


def resolve(
    binding: Binding, earlier: Binding | None, project: str, snapshot: Snapshot, *, afresh: bool = False
) -> Profile | Finding:
    """A binding that continues an earlier one stays with that profile, unless it is looked up `afresh`."""
    profile = find_profile(binding.name, binding.namespace, project, snapshot)
    if earlier and binding.continues(earlier):
        admitted_with = find_profile(binding.name, earlier.namespace, project, snapshot)
        # Any member can name a GPU cluster, so its profile never takes a workload over from another.
        profile = admitted_with if profile and profile.belongs_to_gpu_cluster else profile
        profile = profile if afresh else admitted_with or profile
    if profile is None:
        known = (candidate.name for candidate in menu.offered_to(project, None, snapshot))
        advice = did_you_mean(binding.name, known) or _alternatives(binding, None, project, snapshot)
        message = menu.no_such_profile(binding.spelling, menu.in_scope_of(project)) + advice
        return Finding(Code.PROFILE_NOT_FOUND, message, binding.path)
    if problems := problems_of(profile):
        message = (
            f"profile {quoted(profile.name)} cannot be applied: {problems[0].message} "
            f"Ask {snapshot.settings.whom_to_ask} to fix it."
        )
        return Finding(Code.PROFILE_BROKEN, message, binding.path)
    is_new = not earlier or earlier.name != profile.name or earlier.namespace not in ("", profile.namespace)
    is_new = is_new or (not (earlier and earlier.is_recorded) and not menu.is_in_audience(profile, project, snapshot))
    if is_new and (unavailable := _why_unavailable(profile, binding.purpose, project, snapshot)):
        code, cause = unavailable
        message = f"profile {quoted(profile.name)} {cause}{_alternatives(binding, profile, project, snapshot)}"
        return Finding(code, message, binding.path)
    return profile


def _alternatives(binding: Binding, refused: Profile | None, project: str, snapshot: Snapshot) -> str:
    templates = [binding.template] if binding.template else []
    suitable = suitable_profiles(
        binding.workload, project, snapshot, instead_of=refused, templates=templates, any_hardware=refused is None
    )
    return f" {pick_one(suitable, snapshot.settings)}"


def _why_unavailable(profile: Profile, purpose: str, project: str, snapshot: Snapshot) -> tuple[Code, str] | None:
    if not menu.is_in_audience(profile, project, snapshot):
        return (
            Code.NOT_FOR_PROJECT,
            f"is not for project {quoted(project)}. Ask {snapshot.settings.whom_to_ask} for access.",
        )
    match menu.state_of(profile, snapshot.settings, purpose):
        case menu.ProfileState.SCOPE_OFF:
            return Code.PROJECT_SCOPED_OFF, "is project-scoped, and this cluster has project-scoped profiles disabled."
        case menu.ProfileState.DISABLED:
            return Code.PROFILE_DISABLED, menu.why_disabled(profile)
        case menu.ProfileState.HIDDEN:
            advice = (
                f", and this workload is for {quoted(purpose)}"
                if purpose
                else f". If this is one, say so in {names.PURPOSE}"
            )
            return Code.PROFILE_HIDDEN, f"is visible only for {listed(sorted(profile.visibility))}{advice}."
    return None


def promote_coordinators(workload: Workload, old: Workload | None, project: str, snapshot: Snapshot) -> None:
    """A role that asks for one of the accelerators of the object's profile is no coordinator."""
    coordinators = [each for each in workload.templates if each.coordinates and each.metadata]
    if not coordinators or (binding := object_binding_of(workload)) is None:
        return
    profile = profile_of(binding, project, snapshot)
    range_for = DeviceNames(snapshot).range_for
    is_same_profile = old is not None and binding.continues(object_binding_of(old))
    for template in coordinators:
        asked = Devices(template, profile, project, snapshot).accelerators
        before = old.template(template.title) if old and is_same_profile else None
        if before and binding_of(before):
            template.coordinates = not asked
        elif not before or not is_unchanged(template, before) or asks_for_refresh(template, before):
            template.coordinates = not (profile and any(range_for(profile, name) for name in asked))


def default_bindings(workload: Workload, old: Workload | None, project: str, snapshot: Snapshot) -> dict[str, Binding]:
    """By template, for a workload that names no profile. It keeps its default until a refresh finds another."""
    if old is None and not menu.default_of(project, snapshot):
        return {}
    record = record_of(old)
    stored = [binding for each in (old.templates if old else ()) if (binding := stored_binding_of(each, record))]
    earlier = next((binding for binding in stored if binding.defaulted), None)
    name = menu.default_of(project, snapshot)
    if earlier and not (name and old and is_refreshed(workload, old)):
        name = earlier.name
    if not name or object_binding_of(workload) or any(map(binding_of, workload.templates)):
        return {}
    if (
        old
        and not stored
        and any(Devices(template, None, project, snapshot).accelerators for template in old.templates)
    ):
        return {}  # It is older than the label.
    # Templates that share their metadata share their profile too.
    asking = [
        each.metadata.annotations.path
        for each in workload.templates
        if each.metadata and Devices(each, None, project, snapshot).accelerators
    ]
    namespace = earlier.namespace if earlier and earlier.name == name else ""
    return {
        each.title: Binding(name, namespace, each.purpose, each.metadata, workload, each, defaulted=True)
        for each in workload.templates
        if each.metadata and each.metadata.annotations.path in asking
    }
