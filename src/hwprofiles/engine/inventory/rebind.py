"""The annotations that give a stored workload another profile, or none. Admission does the rest.

Writing the spec ourselves would make us the owner of its tolerations and selector, and the user's next server-side
apply would conflict.
"""

from collections.abc import Collection

from hwprofiles.engine.admission.admit import admit
from hwprofiles.engine.admission.binding import binding_of, find_profile, stored_binding_of
from hwprofiles.engine.admission.record import record_of
from hwprofiles.engine.admission.request import Request
from hwprofiles.engine.admission.revert import revert
from hwprofiles.engine.inventory.assessment import ProfileName
from hwprofiles.engine.workloads.templates import Metadata, Template, Workload
from hwprofiles.model import names
from hwprofiles.model.finding import FieldPath
from hwprofiles.model.objects import Json, clone, json_patch, namespace_of, text_at
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot

_BINDING = (names.PROFILE_NAME, names.PROFILE_NAMESPACE)


def rebinding_patch(
    stored: Workload, profile: Profile | None, snapshot: Snapshot, source: ProfileName | None = None
) -> list[Json]:
    return json_patch(stored.manifest, rebound(stored, profile, snapshot, source).manifest)


def rebound(stored: Workload, profile: Profile | None, snapshot: Snapshot, source: ProfileName | None) -> Workload:
    """A profile goes to the `moved_templates`. None takes every template's away."""
    moved = moved_templates(stored, source, snapshot) if profile else stored.templates
    titles = {template.title for template in moved}

    def arrives(edited: Workload) -> bool:
        decision = admit(Request(edited.manifest, namespace_of(stored.manifest), old=stored.manifest), snapshot)
        return is_bound_to(Workload(decision.manifest, stored.kind), profile, titles)

    # A workload that follows its project's default goes on doing so, since its manifest cannot name a profile.
    record = record_of(stored)
    if profile and record and any(applied.defaulted for applied in record.templates.values()):
        refreshed = _copy(stored)
        (refreshed.metadata.annotations / names.REFRESH).set(text_at(stored.manifest, "metadata", "resourceVersion"))
        if arrives(refreshed):
            return refreshed
    edited = _rebound(stored, profile, titles, source, disown=False)
    return edited if not profile or arrives(edited) else _rebound(stored, profile, titles, source, disown=True)


def moved_templates(stored: Workload, source: ProfileName | None, snapshot: Snapshot) -> list[Template]:
    """Those on the source profile, or without one all that do work."""
    return templates_on(stored, source.namespace, source.name, snapshot) if source else _workers(stored)


def templates_on(stored: Workload, namespace: str, name: str, snapshot: Snapshot) -> list[Template]:
    record, project = record_of(stored), namespace_of(stored.manifest)

    def is_on_it(template: Template) -> bool:
        binding = stored_binding_of(template, record)
        if binding is None or binding.name != name:
            return False
        return (find_profile(name, binding.namespace, project, snapshot) or binding).namespace == namespace

    return list(filter(is_on_it, stored.templates))


def is_bound_to(workload: Workload, profile: Profile | None, titles: Collection[str] | None = None) -> bool:
    """Whether admission has applied this very profile to these templates, or all that do work; or left none bound."""
    record = record_of(workload)
    if profile is None:
        return record is None and not any(map(binding_of, workload.templates))
    templates = _workers(workload) if titles is None else [each for each in workload.templates if each.title in titles]
    applied = [record and record.applied_to(template) for template in templates]
    wanted = (profile.namespace, profile.name)
    return bool(applied) and all(entry and (entry.namespace, entry.profile) == wanted for entry in applied)


def _rebound(
    stored: Workload, profile: Profile | None, titles: Collection[str], source: ProfileName | None, *, disown: bool
) -> Workload:
    users_own, edited = _copy(stored), _copy(stored)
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
            (level.annotations / names.PROFILE_NAME).set(profile.name if profile else None)
            (level.annotations / names.PROFILE_NAMESPACE).set(profile.namespace if profile else None)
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


def _copy(workload: Workload) -> Workload:
    return Workload(clone(workload.manifest), workload.kind)
