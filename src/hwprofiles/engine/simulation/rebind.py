"""The annotations that give a stored workload another profile. Admission does the rest.

Writing the spec ourselves would make us the owner of its tolerations and selector, and the user's next server-side
apply would conflict.
"""

from collections.abc import Collection

from msgspec.structs import replace

from hwprofiles.engine.admission.admit import admit
from hwprofiles.engine.admission.request import Request
from hwprofiles.engine.admission.revert import revert, revert_template
from hwprofiles.engine.profiles.menu import find_profile
from hwprofiles.engine.workloads.binding import ProfileName, binding_of, stored_binding_of
from hwprofiles.engine.workloads.record import Applied, record_of
from hwprofiles.engine.workloads.templates import Metadata, Template, Workload
from hwprofiles.model import names
from hwprofiles.model.finding import FieldPath
from hwprofiles.model.objects import Json, namespace_of, text_at
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot

_BINDING = (names.PROFILE_NAME, names.PROFILE_NAMESPACE)


def rebound(stored: Workload, profile: Profile, snapshot: Snapshot, source: ProfileName | None = None) -> Workload:
    """The profile goes to the `moved_templates`."""
    titles = {template.title for template in moved_templates(stored, source, snapshot)}

    def arrives(edited: Workload) -> bool:
        decision = admit(Request(edited.manifest, namespace_of(stored.manifest), old=stored.manifest), snapshot)
        return is_bound_to(Workload(decision.manifest, stored.kind), profile, titles)

    # A workload that follows its project's default goes on doing so, since its manifest cannot name a profile.
    record = record_of(stored)
    if record and any(applied.defaulted for applied in record.templates.values()):
        refreshed = stored.copy()
        (refreshed.metadata.annotations / names.REFRESH).set(text_at(stored.manifest, "metadata", "resourceVersion"))
        if arrives(refreshed):
            return refreshed
    edited = _rebound(stored, profile, titles, source, disown=False)
    return edited if arrives(edited) else _rebound(stored, profile, titles, source, disown=True)


def moved_templates(stored: Workload, source: ProfileName | None, snapshot: Snapshot) -> list[Template]:
    """Those on the source profile, or without one all that do work."""
    if source is None:
        return _workers(stored)
    record, project = record_of(stored), namespace_of(stored.manifest)

    def is_on_it(template: Template) -> bool:
        binding = stored_binding_of(template, record)
        if binding is None or binding.name != source.name:
            return False
        return (
            find_profile(source.name, binding.namespace, project, snapshot) or binding
        ).namespace == source.namespace

    return list(filter(is_on_it, stored.templates))


def is_bound_to(workload: Workload, profile: Profile, titles: Collection[str] | None = None) -> bool:
    """Whether admission has applied this very profile to these templates, or all that do work."""
    record = record_of(workload)
    templates = _workers(workload) if titles is None else [each for each in workload.templates if each.title in titles]
    applied = [record and record.applied_to(template) for template in templates]
    wanted = (profile.namespace, profile.name)
    return bool(applied) and all(entry and (entry.namespace, entry.profile) == wanted for entry in applied)


def _rebound(
    stored: Workload, profile: Profile, titles: Collection[str], source: ProfileName | None, *, disown: bool
) -> Workload:
    users_own, edited = stored.copy(), stored.copy()
    if record := record_of(stored):
        revert(users_own, record)
    if disown:
        _disown_annotations(edited)

    def is_moved(level: Metadata) -> bool:
        """A level that names another profile serves other templates."""
        name = level.annotation(names.PROFILE_NAME)
        return name == source.name if source and name else any(map(level.annotation, _BINDING))

    templates = [template for template in users_own.templates if template.title in titles]
    levels = [users_own.metadata, *(level for template in templates for level in template.levels)]
    places = {level.annotations.path for level in levels if is_moved(level)}
    if not templates or not all(map(binding_of, templates)):
        places.add(users_own.metadata.annotations.path)
    for path, level in _levels(edited).items():
        if path in places:
            (level.annotations / names.PROFILE_NAME).set(profile.name)
            (level.annotations / names.PROFILE_NAMESPACE).set(profile.namespace)
    return edited


def _disown_annotations(workload: Workload) -> None:
    """Reverts the binding that we wrote, and removes it from the record.

    Admission would otherwise take a namespace that equals the one it once filled in for its own, drop it, and find a
    project's profile before the global one that was picked.
    """
    record = record_of(workload)
    if record is None:
        return
    additions = [(workload.metadata, record.annotations)]
    for template in workload.templates:
        if template.metadata and (applied := record.applied_to(template)):
            additions.append((template.metadata, applied.annotations))
    for metadata, added in additions:
        for key in _BINDING:
            if added.pop(key, None):
                (metadata.annotations / key).clear()
    (workload.metadata.annotations / names.RECORD).set(record.encode())


def _levels(workload: Workload) -> dict[FieldPath, Metadata]:
    inner = (level for template in workload.templates for level in template.levels)
    return {level.annotations.path: level for level in (workload.metadata, *inner)}


def _workers(workload: Workload) -> list[Template]:
    return [template for template in workload.templates if not template.coordinates]


def as_written(stored: Workload, profile: Profile | None) -> Workload:
    """What a controller made has no record of its own, so there all that equals the profile's values is taken out."""
    if profile is None or record_of(stored):
        return stored
    workload = stored.copy()
    defaults = {allowed.resource: str(allowed.default) for allowed in profile.ranges}
    limits = defaults | {resource: str(limit) for resource, limit in profile.default_limits.items()}
    for template in workload.templates:
        main = template.main_container()
        added = Applied(profile.name, profile.namespace, main.name if main else "", requests=defaults, limits=limits)
        revert_template(template, replace(added, node_selector=profile.node_selector))
    return workload


def with_refresh(workload: Workload) -> Json:
    refreshed = workload.copy()
    (refreshed.metadata.annotations / names.REFRESH).set(f"not {workload.metadata.annotation(names.REFRESH)}")
    return refreshed.manifest
