"""Reverts what a record lists in a workload, which leaves what its user wrote.

This only removes or restores values that are then validated, so it is safe to do for a record that anyone wrote.
"""

from hwprofiles.engine.admission import fields, pod_metadata
from hwprofiles.engine.admission.changes import is_unchanged
from hwprofiles.engine.admission.field_ownership import FieldOwnership
from hwprofiles.engine.admission.fields.base import Part
from hwprofiles.engine.admission.resolution import profile_of
from hwprofiles.engine.workloads.binding import binding_of
from hwprofiles.engine.workloads.record import Applied, Record, record_of
from hwprofiles.engine.workloads.templates import Template, Workload
from hwprofiles.model import names
from hwprofiles.model.objects import Json
from hwprofiles.model.snapshot import Snapshot


def revert(workload: Workload, record: Record, ownership: FieldOwnership | None = None) -> None:
    """Without `ownership`, all that equals the record counts as ours."""
    ownership = ownership or FieldOwnership({}, {}, workload.kind)
    declared = ownership.declared
    annotations, labels = (declared.metadata.annotations.map(), declared.queue_labels) if declared else ({}, {})
    ownership.revert_entries(workload.metadata.annotations, record.annotations, {}, annotations)
    ownership.revert_entries(workload.queue_metadata.labels, record.labels, record.displaced_labels, labels)
    for template in workload.templates:
        if applied := record.applied_to(template):
            revert_template(template, applied, ownership)


def revert_template(template: Template, applied: Applied, ownership: FieldOwnership | None = None) -> None:
    for field in reversed(fields.INJECTED):
        field.revert(template, applied, ownership or FieldOwnership({}, {}, template.workload.kind))


def revert_to_users_manifest(workload: Workload, arrived: Json, old: Workload | None) -> None:
    """`workload` is a copy of `arrived`, and loses all that we added."""
    ownership = FieldOwnership(arrived, old.manifest, workload.kind) if old else None
    records = _records_describing(workload, old, ownership) if old and ownership else [record_of(workload)]
    for record in filter(None, records):
        revert(workload, record, ownership)
    pod_metadata.strip_our_keys(workload)


def _records_describing(workload: Workload, old: Workload, ownership: FieldOwnership) -> list[Record | None]:
    incoming, stored = record_of(workload), record_of(old)
    if incoming == stored or all(_is_as_stored(template, old) for template in workload.templates):
        # Whatever was done to the record itself, the templates are the ones that the stored record describes.
        return [stored]
    if incoming is None:
        # `kubectl replace` sends the user's manifest without our additions, so there is nothing to revert.
        return [stored] if pod_metadata.has_our_keys(workload) else []
    if ownership.declares_record:
        # An exported manifest is merged into the stored object, so the additions of both may be there.
        return [incoming, stored]
    # `rollout undo` brings back an old template together with the record that describes it.
    return [incoming]


def _is_as_stored(template: Template, old: Workload) -> bool:
    before = old.template(template.title)
    return before is not None and fields.agree(template, before, Part.BINDING) and is_unchanged(template, before)


def copy_record(template: Template, applied: Applied) -> None:
    """`kubectl rollout undo` brings back only the template of some kinds, so that keeps a copy of the record."""
    if template.workload.kind.undoes_template_only and template.metadata:
        copy = Record.blank(template.workload)
        copy.templates[template.title] = applied
        (template.metadata.annotations / names.RECORD).set(copy.encode())


def follow_undo(workload: Workload, old: Workload, project: str, snapshot: Snapshot) -> None:
    """Gives the object the binding and the record of the template that came back, as a Deployment would have them."""
    record = record_of(workload)
    if not workload.kind.undoes_template_only or record != record_of(old):
        return
    for template in workload.templates:
        before = old.template(template.title)
        applied = (
            _applied_in_revision(template, project, snapshot)
            if before and _is_another_revision(template, before)
            else None
        )
        if applied is None:
            continue
        record = record or Record.blank(workload)
        record.templates[template.title] = applied
        own = workload.metadata
        if names.PROFILE_NAME in applied.annotations:  # So its user had named the profile on the object.
            if applied.defaulted:
                record.annotations[names.PROFILE_NAME] = applied.profile
            else:
                record.annotations.pop(names.PROFILE_NAME, None)
            if not own.annotation(names.PROFILE_NAMESPACE) or names.PROFILE_NAMESPACE in record.annotations:
                record.annotations[names.PROFILE_NAMESPACE] = applied.namespace
            (own.annotations / names.PROFILE_NAME).set(applied.profile)
            (own.annotations / names.PROFILE_NAMESPACE).set(applied.namespace)
        (own.annotations / names.RECORD).set(record.encode())


def _is_another_revision(template: Template, before: Template) -> bool:
    own, stored = template.metadata, before.metadata
    if own is None or stored is None:
        return False
    if copy := own.annotation(names.RECORD):
        return copy != stored.annotation(names.RECORD)
    return own.label(names.PROFILE_LABEL) != stored.label(names.PROFILE_LABEL)


def _applied_in_revision(template: Template, project: str, snapshot: Snapshot) -> Applied | None:
    if copy := record_of(template.workload, template.metadata):
        return copy.applied_to(template)
    # Release 0.1.0 wrote no copy. What equals the profile's values of today is then taken for ours.
    binding = binding_of(template) if template.metadata and template.metadata.label(names.PROFILE_LABEL) else None
    profile = profile_of(binding, project, snapshot)
    if profile is None:
        return None
    requests = {allowed.resource: str(allowed.default) for allowed in profile.ranges}
    is_on_object = template.workload.metadata.annotation(names.PROFILE_NAME)
    return Applied(
        profile.name,
        profile.namespace,
        requests=requests,
        limits=requests | {resource: str(limit) for resource, limit in profile.default_limits.items()},
        node_selector=profile.node_selector,
        tolerations=list(profile.tolerations),
        annotations={names.PROFILE_NAME: profile.name, names.PROFILE_NAMESPACE: profile.namespace}
        if is_on_object
        else {},
    )
