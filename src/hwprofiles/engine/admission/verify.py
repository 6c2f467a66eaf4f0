"""The check of the final object, after every mutating webhook has had its turn. It changes nothing."""

from collections.abc import Iterator

from hwprofiles.engine.admission import fields
from hwprofiles.engine.admission.changes import asks_for_refresh, is_only_terminating, is_unchanged
from hwprofiles.engine.admission.children import owner_of
from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.fields.claims import dropped_claims
from hwprofiles.engine.admission.fields.deadline import deadline_violations
from hwprofiles.engine.admission.fields.priority import dropped_class
from hwprofiles.engine.admission.guards import ACCELERATOR_TOKEN, QUEUE_TOKEN, Guards, Violation
from hwprofiles.engine.admission.open_data_hub import SWITCHING, is_only_merged, is_switching
from hwprofiles.engine.admission.pod_metadata import granted_to
from hwprofiles.engine.admission.request import Decision, Request, enforced, malformed, stored_workload
from hwprofiles.engine.admission.reserved_taints import are_queues_unreadable, reserved_keys
from hwprofiles.engine.admission.resolution import profile_of, resolve
from hwprofiles.engine.admission.trust import Trust, gpu_cluster_violations, is_restored, trust_in
from hwprofiles.engine.admission.validation import validate_bound, validate_unbound
from hwprofiles.engine.workloads.binding import stored_binding_of
from hwprofiles.engine.workloads.catalog import KINDS, kind_of
from hwprofiles.engine.workloads.paths import MalformedError
from hwprofiles.engine.workloads.record import keep_main_containers, record_of
from hwprofiles.engine.workloads.templates import Template, Workload
from hwprofiles.model import names
from hwprofiles.model.finding import FieldPath, Finding
from hwprofiles.model.kueue import ResourceFlavor
from hwprofiles.model.objects import Json, list_at, map_at, text_at
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted

_PRUNABLE = ("priorityClassName", "resourceClaims", "activeDeadlineSeconds")
_SHIPPED = frozenset(kind.api.resource for kind in KINDS)


def verify(request: Request, snapshot: Snapshot) -> Decision:
    kind = kind_of(request.manifest, snapshot)
    if kind is None or (trust := trust_in(request, kind, snapshot)) is Trust.UNTOUCHED:
        return Decision(request.manifest)
    try:
        workload, old = Workload(request.manifest, kind), stored_workload(request.old, kind)
        for each in filter(None, (workload, old)):
            keep_main_containers(each, record_of(each))
        if is_only_terminating(workload, old):
            return Decision(request.manifest)
        if is_switching(request.manifest):
            message = f"its change of profile was not completed. Try again, without the annotation {SWITCHING}."
            findings = [Finding(Code.NOT_APPLIED, message)]
        elif trust is Trust.OPERATORS_CHILD:
            findings = list(_child_violations(workload, old, request, snapshot))
        elif is_restored(request, snapshot):
            findings = list(gpu_cluster_violations(workload, request.namespace, snapshot))
        else:
            findings = [
                finding
                for template in workload.templates
                for finding in _problems(template, old, request.namespace, snapshot)
            ]
    except MalformedError as error:
        return malformed(request, error)
    return Decision(request.manifest, enforced(findings, request.namespace, snapshot))


def unchecked_queue(request: Request, decision: Decision, snapshot: Snapshot) -> Finding | None:
    """For the admission server. While it cannot read Kueue's objects, any queue may lead to a reserved taint."""
    if not (are_queues_unreadable(snapshot) and decision.allowed and reserved_keys(snapshot)):
        return None
    kind = kind_of(request.manifest, snapshot)
    if kind is None or trust_in(request, kind, snapshot) is not Trust.NONE:
        return None
    workload, old = Workload(decision.manifest, kind), stored_workload(request.old, kind)
    record = record_of(workload)
    if record and any(applied.queued for applied in record.templates.values()):
        return None
    for template in workload.templates:
        if template.queue and not (old and (before := old.template(template.title)) and is_unchanged(template, before)):
            message = (
                f"its queue {quoted(template.queue)} may lead to a reserved taint, and hwprofiles cannot read Kueue's "
                "objects now. Use a profile that has the queue, or try again later."
            )
            return next(iter(enforced([Finding(Code.RESERVED_TAINT, message)], request.namespace, snapshot)))
    return None


def _problems(template: Template, old: Workload | None, project: str, snapshot: Snapshot) -> Iterator[Finding]:
    # The mutating webhook sees every object that has a record, and writes it anew. So this one is ours.
    record = record_of(template.workload)
    binding = stored_binding_of(template, record)
    before = old.template(template.title) if old else None
    earlier = stored_binding_of(before, record_of(old)) if before else None
    continues = binding.continues(earlier) if binding else earlier is None
    applied = record.templates.get(template.title) if record else None
    yield from deadline_violations(template, applied)
    if before and continues and not asks_for_refresh(template, before):
        if is_unchanged(template, before):
            return
        if (profile := profile_of(binding, project, snapshot)) and is_only_merged(template, before, profile):
            return
    if binding is None:
        yield from validate_unbound(template, project, snapshot, is_new=old is None)
        return

    is_applied = record and applied and all(field.is_intact(template, applied, record) for field in fields.INJECTED)
    if not continues and not is_applied:
        message = (
            f"another admission webhook named or undid profile {binding} after hwprofiles had its turn, so it is not "
            f"applied. Name the profile in the manifest itself, or tell {snapshot.settings.whom_to_ask}."
        )
        yield Finding(Code.NOT_APPLIED, message, binding.path)
    elif isinstance(found := resolve(binding, binding, project, snapshot), Finding):
        yield found
    else:
        yield from validate_bound(template, binding, found, project, snapshot, is_new=old is None)
        if applied:
            yield from dropped_class(template, applied)
            yield from dropped_claims(template, applied)


def _child_violations(
    workload: Workload, old: Workload | None, request: Request, snapshot: Snapshot
) -> Iterator[Finding]:
    """What an operator has merged in from elsewhere, such as a runtime that a user may write.

    Whatever the stored owner has itself was admitted, or is older than the guard, and may be handed down.
    """

    def violations(template: Template) -> Iterator[Violation]:
        return Guards(template, None, request.namespace, snapshot).violations()

    owner = owner_of(request, snapshot)
    admitted = [template for stored in (old, owner) if stored for template in stored.templates]
    inherited = {violation.token for template in admitted for violation in violations(template)}
    inherited.update(token for template in admitted for token in granted_to(template))
    has_bound_owner = any(template.annotation(names.PROFILE_NAME) for template in admitted)

    for template in workload.templates:
        allowed = inherited.union(granted_to(template))
        if QUEUE_TOKEN in allowed:
            allowed.update(str(item) for flavor in snapshot.all(ResourceFlavor) for item in flavor.tolerations)
        is_bound = has_bound_owner or bool(template.annotation(names.PROFILE_NAME))
        for violation in violations(template):
            if violation.token not in allowed and not (is_bound and violation.token.startswith(ACCELERATOR_TOKEN)):
                yield violation.finding


def may_lose_fields(request: Request, snapshot: Snapshot) -> Workload | None:
    """The workload, if we gave it a prunable field and Settings added its kind. The table of kinds covers the rest."""
    kind = kind_of(request.manifest, snapshot)
    workload = stored_workload(request.manifest, kind) if kind and kind.api.resource not in _SHIPPED else None
    record = record_of(workload)
    applied = record.templates.values() if record else ()
    return workload if any(each.priority_class or each.claims or each.added_deadline for each in applied) else None


def without_pruned_fields(workload: Workload, crd: Json) -> Json:
    """The API server drops what a schema has no place for only after the last webhook, so we read the CRD to know."""
    version = text_at(workload.manifest, "apiVersion").rpartition("/")[2]
    versions = list_at(crd, "spec", "versions")
    schema = next((map_at(each, "schema", "openAPIV3Schema") for each in versions if each["name"] == version), {})
    stored = workload.copy()
    for place in (template.spec / field for template in stored.templates for field in _PRUNABLE):
        if not _keeps(schema, place.path):
            place.clear()
    return stored.manifest


def _keeps(schema: Json, path: FieldPath) -> bool:
    if not path:
        return True
    step, rest = path[0], path[1:]
    inner = schema.get("items") if isinstance(step, int) else map_at(schema, "properties").get(step)
    inner = schema.get("additionalProperties") if inner is None else inner
    if isinstance(inner, dict):
        return _keeps(inner, rest)
    return schema.get("x-kubernetes-preserve-unknown-fields") is True
