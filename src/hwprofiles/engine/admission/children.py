"""Completes what an operator makes with what its owner was admitted with, where the operator does not pass that on."""

from collections.abc import Iterator

from msgspec.structs import replace

from hwprofiles.engine.admission import fields, pod_metadata
from hwprofiles.engine.admission.changes import is_unchanged
from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.devices import Devices
from hwprofiles.engine.admission.fields.base import Part
from hwprofiles.engine.admission.pod_metadata import copy_keys
from hwprofiles.engine.admission.request import Request, stored_workload
from hwprofiles.engine.admission.reservations import CLAIMS_TOKEN, has_noted_claims
from hwprofiles.engine.admission.trust import checked_owner
from hwprofiles.engine.profiles.requirement import required_profile
from hwprofiles.engine.workloads.amounts import Amounts
from hwprofiles.engine.workloads.catalog import kind_of
from hwprofiles.engine.workloads.claims import claim_entries
from hwprofiles.engine.workloads.deadline import DEADLINE, is_longer
from hwprofiles.engine.workloads.kinds import Kind, PassesOn
from hwprofiles.engine.workloads.record import Applied, record_of
from hwprofiles.engine.workloads.templates import Template, Workload
from hwprofiles.model import names, syntax
from hwprofiles.model.finding import Finding, format_path, warning
from hwprofiles.model.objects import dig, text_at
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted

COMPLETED_KINDS = ("StatefulSet", "Deployment", "JobSet", "LeaderWorkerSet")
"""What those operators make."""
QUEUED_KINDS = ("RayJob",)
"""What is made of a kind whose operator does not pass on the queue."""

_BINDING = (names.PROFILE_NAME, names.PROFILE_NAMESPACE)


def needs_owner(request: Request, snapshot: Snapshot) -> bool:
    is_completed = request.manifest.get("kind") in (*COMPLETED_KINDS, *QUEUED_KINDS)
    reference = checked_owner(request.manifest, snapshot.settings) if is_completed else None
    kind = kind_of(reference, snapshot) if reference else None
    passes_on = kind.passes_on if kind else PassesOn.EVERYTHING
    if passes_on is PassesOn.NOT_THE_QUEUE:
        return request.old is None
    return passes_on is PassesOn.NOT_TO_ALL or (passes_on is PassesOn.METADATA_ONCE and request.old is not None)


def brings_claims(request: Request, kind: Kind) -> bool:
    child = stored_workload(request.manifest, kind)
    return child is not None and any(claim_entries(each) and not has_noted_claims(each) for each in child.templates)


def owner_of(request: Request, snapshot: Snapshot) -> Workload | None:
    kind = kind_of(request.owner, snapshot) if request.owner else None
    return stored_workload(request.owner, kind) if kind else None


def complete(child: Workload, old: Workload | None, owner: Workload, project: str, snapshot: Snapshot) -> None:
    """For a trusted operator's child."""
    match owner.kind.passes_on:
        case PassesOn.METADATA_ONCE:
            annotations = (*fields.ANNOTATIONS, *pod_metadata.OUR_ANNOTATIONS)
            for own in filter(None, (template.metadata for template in child.templates)):
                copy_keys(owner.metadata, own, annotations, (*fields.LABELS, *pod_metadata.OUR_LABELS))
        case PassesOn.NOT_THE_QUEUE:
            copy_keys(owner.queue_metadata, child.queue_metadata, (), fields.LABELS)
        case PassesOn.NOT_TO_ALL:
            _place_like_owner(child, old, owner, project, snapshot)


def note_runtimes_claims(child: Workload, old: Workload | None, owner: Workload | None, snapshot: Snapshot) -> None:
    """Marks the claims that the operator has merged in, or they would count as older than the guard."""
    stored = [template for each in (old, owner) if each for template in each.templates]
    is_older = any(claim_entries(template) and not has_noted_claims(template) for template in stored)
    if required_profile(snapshot) != "Never" and not is_older:
        for template in filter(claim_entries, child.templates):
            pod_metadata.grant(template, [CLAIMS_TOKEN])


def _place_like_owner(child: Workload, old: Workload | None, owner: Workload, project: str, snapshot: Snapshot) -> None:
    record = record_of(owner)
    admitted = [(each, applied) for each in owner.templates if record and (applied := record.applied_to(each))]
    for template in child.templates if admitted else ():
        before = old.template(template.title) if old else None
        if before and is_unchanged(template, before):
            continue  # It is complete, or was stored as it is and would only restart.
        name = template.metadata.annotation(names.PROFILE_NAME) if template.metadata else ""
        source, applied = next((pair for pair in admitted if pair[1].profile == name), admitted[0])
        if (
            not name
            and not Devices(template, None, project, snapshot).accelerators
            and not _shares_devices(template, source)
        ):
            continue
        if not name and template.metadata and source.metadata:
            # The operator has given this role the other's accelerators, so it belongs on the other's nodes.
            applied = replace(applied, node_selector=source.node_selector, tolerations=source.tolerations)
            annotations = (*_BINDING, names.GRANTED, names.CREATED_BY)
            copy_keys(source.metadata, template.metadata, annotations, pod_metadata.OUR_LABELS)
        if is_longer(template, applied.max_runtime):  # The runtime's own, which its user may have written.
            (template.spec / DEADLINE).clear()
        for field in fields.INJECTED:
            if field.part in (Part.PLACEMENT, Part.PRIORITY, Part.DEADLINE):
                field.replay(template, applied, Applied(applied.profile, applied.namespace))


def _shares_devices(template: Template, source: Template) -> bool:
    """A resource may be an accelerator only because its profile says so, and the profile may be gone by now."""
    shared = Amounts(template).requests().keys() & Amounts(source).requests().keys()
    return any(map(syntax.is_extended_resource, shared))


def follow_owners_profile(child: Workload, owner: Workload) -> None:
    """For an untrusted operator's child. It is then validated as if it had named the profile itself."""
    if owner.kind.passes_on is PassesOn.METADATA_ONCE:
        for own in filter(None, (template.metadata for template in child.templates)):
            copy_keys(owner.metadata, own, fields.ANNOTATIONS, fields.LABELS)


def roles_from_elsewhere(workload: Workload) -> Iterator[Finding]:
    """For a workload that gets a profile."""
    path = workload.kind.more_roles_from
    if path and dig(workload.manifest, *path):
        message = (
            f"{format_path(path)} can bring roles that this manifest does not have, such as worker and prefill. Those "
            "get no amounts from the profile. To have them filled in, write each role here too, even if it is empty."
        )
        yield warning(Code.NOT_PASSED_ON, message, path)
    for component in workload.components:
        if not workload.kind.wrapped_kind(component.node) and dig(workload.manifest, *component.path[:-1], "podSets"):
            message = (
                f"{format_path(component.path)} is a {quoted(text_at(component.node, 'kind'))}, which hwprofiles does "
                f"not read inside this {workload.kind.name}, so its pods do not get the profile. Create it by itself."
            )
            yield warning(Code.NOT_PASSED_ON, message, component.path)
