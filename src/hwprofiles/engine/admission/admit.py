"""Admission of a workload: the one answer behind the webhook, `render`, `lint`, `diff` and the console.

1. Revert what we added, which leaves what the user wrote.
2. On an update, replay the stored record. If that gives the stored template, it keeps what it was admitted with.
3. Inject today's profile into every other template, and validate it.
4. Write the queue labels, the pods' metadata and the new record.
"""

from dataclasses import dataclass
from enum import Enum

from msgspec.structs import replace

from hwprofiles.engine.admission import changes, children, fields, pod_metadata, validation, warnings
from hwprofiles.engine.admission.checked import checked_value
from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.fields import queue
from hwprofiles.engine.admission.fields.base import Source
from hwprofiles.engine.admission.fields.deadline import deadline_violations
from hwprofiles.engine.admission.frozen import frozen_changes
from hwprofiles.engine.admission.request import Decision, Injected, Request, enforced, malformed, stored_workload
from hwprofiles.engine.admission.reservations import note_claims
from hwprofiles.engine.admission.resolution import default_bindings, profile_of, promote_coordinators, resolve
from hwprofiles.engine.admission.revert import copy_record, follow_undo, revert_template, revert_to_users_manifest
from hwprofiles.engine.admission.suitable import other_hardware
from hwprofiles.engine.admission.trust import Trust, drop_old_placement, gpu_cluster_violations, is_restored, trust_in
from hwprofiles.engine.profiles.time_limit import stop_at_problem
from hwprofiles.engine.quotas.queues import as_queued_for
from hwprofiles.engine.workloads.binding import Binding, binding_of, object_binding_of, stored_binding_of
from hwprofiles.engine.workloads.catalog import kind_of
from hwprofiles.engine.workloads.deadline import is_longer
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.engine.workloads.kinds import Fixed, Kind
from hwprofiles.engine.workloads.paths import MalformedError, Place
from hwprofiles.engine.workloads.record import Applied, Record, keep_main_containers, record_of
from hwprofiles.engine.workloads.templates import Template, Workload
from hwprofiles.model import names
from hwprofiles.model.finding import Finding, Severity, errors_in, warning
from hwprofiles.model.objects import clone, map_at
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import listed, quoted


def admit(request: Request, snapshot: Snapshot) -> Decision:
    """The request's manifest is never changed. An object of a kind that we don't know passes as it is."""
    kind = kind_of(request.manifest, snapshot)
    if kind is None or (trust := trust_in(request, kind, snapshot)) is Trust.UNTOUCHED:
        return Decision(request.manifest)
    try:
        if trust is Trust.OPERATORS_CHILD:
            return _completed(request, kind, snapshot)
        admission = _Admission(request, kind, snapshot, takes_default=True)
        decision = admission.decide()
        if decision.allowed or not admission.new_default:
            return decision
        return _without_default(admission.new_default, decision, _Admission(request, kind, snapshot).decide())
    except MalformedError as error:
        return malformed(request, error)


def _completed(request: Request, kind: Kind, snapshot: Snapshot) -> Decision:
    child, old = Workload(clone(request.manifest), kind), stored_workload(request.old, kind)
    owner = children.owner_of(request, snapshot)
    if owner and children.needs_owner(request, snapshot):
        children.complete(child, old, owner, request.namespace, snapshot)
    children.note_runtimes_claims(child, old, owner, snapshot)
    return Decision(child.manifest)


def _without_default(name: str, refused: Decision, decision: Decision) -> Decision:
    causes = " ".join(finding.message for finding in errors_in(refused.findings))
    message = f"it cannot have the project's default profile, {quoted(name)}: {causes}"
    told = Finding(Code.DEFAULT_NOT_APPLIED, message, severity=Severity.WARNING if decision.allowed else Severity.ERROR)
    return replace(decision, findings=(told, *decision.findings))


def _creator_of(workload: Workload, old: Workload | None, user: str) -> str:
    """Who first bound it. A refresh is how an admin moves other people's work, so its sender never counts."""
    if old is None:
        return user
    if any(map(binding_of, old.templates)):
        return old.metadata.annotation(names.CREATED_BY)
    return "" if changes.is_refreshed(workload, old) else user


def _apply_api_defaults(workload: Workload) -> None:
    """The API server sets these before admission. A rendered manifest needs them, or it would be stored differently."""
    if not workload.kind.is_built_in or not workload.templates:
        return
    template = workload.templates[0]
    if workload.kind.is_pod:
        for container in template.containers():
            requests, limits = container.resources / "requests", (container.resources / "limits").map()
            own = requests.map()
            requests.update({name: each for name, each in limits.items() if each is not None and own.get(name) is None})
        return

    labels = template.metadata.labels.map() if template.metadata else {}
    pod_labels = {key: value for key, value in labels.items() if not key.startswith(names.PROFILE_LABEL)}
    for path in workload.kind.labels_from_pods:
        if pod_labels and not map_at(workload.manifest, *path):
            Place(workload.manifest, (), path).set(dict(pod_labels))


class _Action(Enum):
    KEPT = "keeps what it was admitted with, and is not validated"
    REPLAYED = "a pod or job that its user changed: validated, but too late to inject"
    INJECTED = "gets today's profile and is validated, or is validated as having none"
    UNRESOLVED = "names a profile that it cannot have"


@dataclass
class _Plan:
    """What admission does with one template."""

    template: Template
    binding: Binding | None
    earlier: Binding | None
    before: Template | None = None
    earlier_applied: Applied | None = None
    refresh: bool = False
    action: _Action = _Action.INJECTED
    profile: Profile | None = None
    applied: Applied | None = None

    @property
    def continues(self) -> bool:
        """The same profile as before, or none as before, and no refresh."""
        if self.binding is None:
            return self.before is not None and self.earlier is None
        return self.binding.continues(self.earlier) and not self.refresh

    @property
    def is_queued(self) -> bool:
        return self.applied.queued if self.applied else bool(self.profile and self.profile.queue)


class _Admission:
    def __init__(self, request: Request, kind: Kind, snapshot: Snapshot, *, takes_default: bool = False) -> None:
        self.new_default = ""
        """The project's default profile, if this request is the first to get it, or now asks for other hardware."""
        self._takes_default = takes_default
        self._request = request
        self._project = request.namespace
        self._snapshot = snapshot
        self._workload = Workload(clone(request.manifest), kind)
        self._old = stored_workload(request.old, kind)
        self._stored = record_of(self._old)
        self._record = Record.blank(self._workload)
        self._creator = _creator_of(self._workload, self._old, request.user)
        self._findings: list[Finding] = []

    def decide(self) -> Decision:
        if self._old and self._old.kind.is_pod and self._old.metadata.annotation(names.CREATED_BY):
            # Usage charges a hub's pod to the user that the hub named, whom nobody may exchange later.
            pod_metadata.copy_keys(self._old.metadata, self._workload.metadata, [names.HUB_USER])
        if self._old and changes.is_only_terminating(self._workload, self._old):
            pod_metadata.copy_all_our_keys(self._old, self._workload)
            return Decision(self._workload.manifest)
        if is_restored(self._request, self._snapshot) and not drop_old_placement(self._workload):
            return self._as_restored()
        if self._old:
            follow_undo(self._workload, self._old, self._project, self._snapshot)
            keep_main_containers(self._old, self._stored)
        keep_main_containers(self._workload, record_of(self._workload) or self._stored)
        if any(template.annotation(names.PROFILE_NAME) for template in self._workload.templates):
            _apply_api_defaults(self._workload)
        revert_to_users_manifest(self._workload, self._request.manifest, self._old)
        if owner := children.owner_of(self._request, self._snapshot):
            children.follow_owners_profile(self._workload, owner)
        plans = self._plans()
        for plan in plans:
            self._keep_or_inject(plan)
        self._set_queue_labels(plans)
        self._findings += warnings.object_binding_warnings(self._workload, self._old, self._project, self._snapshot)
        if not any(plan.binding for plan in plans) and not object_binding_of(self._workload):
            self._findings += warnings.misspelled_bindings(self._workload)
        self._write_metadata(plans)
        self._warn_of_roles(plans)
        for plan in plans:
            self._validate(plan)
            # Validate the overrides again when another template changes.
            if any(other.action is not _Action.KEPT for other in plans):
                self._findings += validation.validate_overrides(plan.template, self._project, self._snapshot)
        is_rebound = any(plan.before and not plan.continues and plan.action is _Action.INJECTED for plan in plans)
        if self._workload.kind.has_time_limit and any(plan.binding for plan in plans):
            problem = stop_at_problem(self._workload.manifest)
            if problem and not (self._old and stop_at_problem(self._old.manifest) == problem):
                path = ("metadata", "annotations", names.STOP_AT)
                self._findings.append(Finding(Code.INVALID_STOP_TIME, problem, path))
        if self._old and is_rebound:
            self._findings += frozen_changes(self._workload, self._old, self._snapshot)

        injected = tuple(Injected(plan.template, plan.profile) for plan in plans if plan.profile)
        return Decision(self._workload.manifest, enforced(self._findings, self._project, self._snapshot), injected)

    def _as_restored(self) -> Decision:
        (self._workload.metadata.annotations / names.CHECKED).clear()
        findings = gpu_cluster_violations(self._workload, self._project, self._snapshot)
        return Decision(self._workload.manifest, tuple(findings))

    def _plans(self) -> list[_Plan]:
        context = self._workload, self._old, self._project, self._snapshot
        promote_coordinators(*context)
        defaults = default_bindings(*context) if self._takes_default else {}
        plans = [self._plan(each, defaults.get(each.title) or binding_of(each)) for each in self._workload.templates]
        if defaults and not any(plan.earlier and plan.earlier.defaulted for plan in plans):
            _apply_api_defaults(self._workload)
            self.new_default = next(iter(defaults.values())).name
            message = (
                "it asks for an accelerator and names no profile, so it gets the project's default, "
                f"{quoted(self.new_default)}. To pick another, add the annotation {names.PROFILE_NAME}."
            )
            self._findings.append(warning(Code.PROFILE_DEFAULTED, message, ("metadata", "annotations")))
        return plans

    def _warn_of_roles(self, plans: list[_Plan]) -> None:
        injected = [(each.template, each.profile, each.applied) for each in plans if each.profile and each.applied]
        if injected:
            self._findings += children.roles_from_elsewhere(self._workload)
            self._findings += warnings.knative_warnings(self._workload, (each[1] for each in injected), self._snapshot)
        for template, profile, _ in injected:
            self._findings += warnings.no_gpu_warnings(template, profile, self._project, self._snapshot)
        if len(injected) > 1:
            self._findings += warnings.defaulted_accelerators(injected, self._project, self._snapshot)

    def _plan(self, template: Template, binding: Binding | None) -> _Plan:
        stored = self._stored
        before = self._old.template(template.title) if self._old else None
        if before is None:
            return _Plan(template, binding, earlier=self._binding_to_join(binding))
        earlier_applied = stored.applied_to(before) if stored else None
        refresh = changes.asks_for_refresh(template, before)
        return _Plan(template, binding, stored_binding_of(before, stored), before, earlier_applied, refresh)

    def _binding_to_join(self, binding: Binding | None) -> Binding | None:
        """A template that is added to a workload is no new binding to a profile that another of its templates has."""
        stored = (stored_binding_of(other, self._stored) for other in (self._old.templates if self._old else ()))
        return next((earlier for earlier in stored if binding and binding.continues(earlier)), None)

    def _keep_or_inject(self, plan: _Plan) -> None:
        template, before, binding = plan.template, plan.before, plan.binding
        if before and plan.continues:
            plan.applied = self._replay(template, plan.earlier_applied)
            if self._is_as_admitted(plan, before):
                plan.action = _Action.KEPT
                # Applying a Pod again reorders its tolerations, which Kubernetes would refuse.
                if plan.applied and template.tolerations != before.tolerations:
                    (template.spec / "tolerations").set(clone((before.spec / "tolerations").get()))
                self._warn_if_gone(plan)
                return
            if self._workload.kind.fixed is not Fixed.NOTHING:
                plan.action = _Action.REPLAYED
            elif plan.applied:
                revert_template(template, plan.applied)
                plan.applied = None
        if binding is None:
            return

        found = resolve(binding, plan.earlier, self._project, self._snapshot, afresh=plan.refresh)
        if isinstance(found, Finding):
            plan.action = _Action.UNRESOLVED
            self._findings.append(found)
            return
        plan.profile = found
        if plan.action is _Action.INJECTED:
            plan.applied = self._inject(plan, binding, found)

    def _is_as_admitted(self, plan: _Plan, before: Template) -> bool:
        if plan.applied and changes.gains_container(plan.template, before):
            return False
        if plan.applied and is_longer(plan.template, plan.applied.max_runtime):
            return False
        owns_queue = self._stored is not None and any(applied.queued for applied in self._stored.templates.values())
        if changes.is_unchanged(plan.template, before, owns_queue=owns_queue):
            return True
        profile = profile_of(plan.earlier, self._project, self._snapshot) if plan.applied else None
        return bool(plan.applied) and changes.lacks_only_additions(
            plan.template, before, profile, owns_queue=owns_queue
        )

    def _replay(self, template: Template, earlier: Applied | None) -> Applied | None:
        if earlier is None:
            return None
        applied = Applied(earlier.profile, earlier.namespace, earlier.container)
        for field in fields.INJECTED:
            field.replay(template, earlier, applied)
        return applied

    def _inject(self, plan: _Plan, binding: Binding, profile: Profile) -> Applied:
        plan.template.is_accelerator = lambda resource: DeviceNames(self._snapshot).is_accelerator(resource, profile)
        if binding.defaulted and (asked := other_hardware(plan.template, profile, self._snapshot)):
            self.new_default = profile.name
            message = f"{plan.template.describe()} asks for nodes with {listed(map(str, asked))}, which its nodes lack."
            self._findings.append(Finding(Code.DEFAULT_NOT_APPLIED, message))
        applied = Applied(profile.name, profile.namespace)
        earlier = plan.earlier_applied if plan.continues else None
        source = Source(profile, binding, self._project, self._snapshot, earlier, plan.before, self._creator)
        for field in fields.INJECTED:
            self._findings += field.inject(plan.template, source, applied)
        return applied

    def _warn_if_gone(self, plan: _Plan) -> None:
        if plan.earlier and profile_of(plan.earlier, self._project, self._snapshot) is None:
            message = (
                f"profile {plan.earlier} no longer exists. The workload keeps what it has, "
                "but needs another profile before its resources or placement can change."
            )
            self._findings.append(warning(Code.PROFILE_GONE, message, ("metadata", "annotations")))

    def _set_queue_labels(self, plans: list[_Plan]) -> None:
        stored_labels = self._old.queue_labels if self._old else {}
        queued = [plan for plan in plans if plan.is_queued]
        wanted = [
            queue.labels_of(
                as_queued_for(plan.profile, self._workload, self._creator, self._project, self._snapshot),
                self._workload.queue_labels,
                stored_labels,
            )
            if plan.profile and plan.action is _Action.INJECTED
            else stored_labels
            for plan in queued
        ]
        if not wanted:
            return
        if any(labels != wanted[0] for labels in wanted):
            message = (
                "its templates have profiles with different queues or priorities, but Kueue queues a workload as one. "
                f"Use profiles with the same queue and priority, or set {names.REFRESH} if a profile was edited."
            )
            self._findings.append(Finding(Code.QUEUE_CONFLICT, message, ("metadata", "annotations")))
        self._findings += queue.set_labels(self._workload, wanted[0], self._record)
        for plan in queued:
            if plan.applied:
                self._findings += queue.correct_pod_labels(plan.template, wanted[0], stored_labels, plan.applied)

    def _write_metadata(self, plans: list[_Plan]) -> None:
        workload, record = self._workload, self._record
        if self._old and all(plan.continues for plan in plans):
            # A ReplicaSet has its owner's, from a controller that would only copy them again.
            pod_metadata.copy_keys(self._old.metadata, workload.metadata, pod_metadata.OUR_ANNOTATIONS)
        for plan in plans:
            if plan.before and plan.action in (_Action.KEPT, _Action.REPLAYED):
                pod_metadata.copy_our_keys(plan.before, plan.template)
        for plan in plans:
            if plan.applied:
                plan.applied.defaulted = bool(plan.binding and plan.binding.defaulted)
                if plan.template.metadata:
                    plan.template.metadata.annotations.update(plan.applied.annotations)
                record.templates[plan.template.title] = plan.applied
                self._name_namespace_on_object(plan.binding, plan.applied)
            if plan.profile and plan.action is _Action.INJECTED:
                pod_metadata.label_pods(plan.template, plan.profile, self._creator)
            if plan.action is _Action.INJECTED:
                note_claims(plan.template, plan.profile, self._project, self._snapshot)
            if plan.applied and plan.action is _Action.INJECTED:
                copy_record(plan.template, plan.applied)

        place = workload.metadata.annotations
        if record.templates:
            self._name_default_on_object(plans)
            (place / names.CREATED_BY).set(self._creator or None)
            (place / names.RECORD).set(record.encode())
        if workload.kind.is_pod and self._old is None and record.templates:
            (place / names.CHECKED).set(checked_value(workload.manifest))

    def _name_default_on_object(self, plans: list[_Plan]) -> None:
        """That is where people and dashboards look. It would bind every worker, so all must have the default."""
        workers = [plan.applied for plan in plans if not plan.template.coordinates]
        if workers and all(each and each.defaulted for each in workers) and (applied := workers[0]):
            for key, value in ((names.PROFILE_NAME, applied.profile), (names.PROFILE_NAMESPACE, applied.namespace)):
                if not self._workload.metadata.annotation(key):
                    (self._workload.metadata.annotations / key).set(value)
                    self._record.annotations[key] = value

    def _name_namespace_on_object(self, binding: Binding | None, applied: Applied) -> None:
        """Open Data Hub's dashboard looks for the profile's namespace beside its name."""
        metadata = self._workload.metadata
        if binding and binding.level is metadata and not metadata.annotation(names.PROFILE_NAMESPACE):
            (metadata.annotations / names.PROFILE_NAMESPACE).set(applied.namespace)
            self._record.annotations[names.PROFILE_NAMESPACE] = applied.namespace

    def _validate(self, plan: _Plan) -> None:
        is_new = self._old is None
        if plan.binding and plan.profile:
            self._findings += validation.validate_bound(
                plan.template, plan.binding, plan.profile, self._project, self._snapshot, is_new=is_new
            )
            if plan.before and plan.action is _Action.REPLAYED:
                self._findings += validation.validate_changed_selector(plan.template, plan.before, plan.profile)
                self._findings += deadline_violations(plan.template, plan.applied)
        elif not plan.binding and plan.action is not _Action.KEPT:
            self._findings += validation.validate_unbound(plan.template, self._project, self._snapshot, is_new=is_new)
