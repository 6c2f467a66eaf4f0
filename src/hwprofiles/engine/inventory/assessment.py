"""A workload's state: what admission would say today to a refresh of it, and to its creation."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum

from msgspec import Struct
from msgspec.json import encode

from hwprofiles.engine.admission.admit import admit
from hwprofiles.engine.admission.codes import WARNINGS_UNDER_WARN, Code
from hwprofiles.engine.admission.limits import Limits
from hwprofiles.engine.admission.pod_metadata import copy_keys
from hwprofiles.engine.admission.request import Decision, Request
from hwprofiles.engine.admission.reserved_taints import QUEUE_MODELS, reserved_keys
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.profiles.exemption import is_exempt
from hwprofiles.engine.profiles.menu import find_profile
from hwprofiles.engine.simulation.changes import Change, changes_between
from hwprofiles.engine.simulation.rebind import with_refresh
from hwprofiles.engine.workloads.binding import Binding, ProfileName, binding_of, object_binding_of, stored_binding_of
from hwprofiles.engine.workloads.catalog import kind_of
from hwprofiles.engine.workloads.owner_tree import OwnerTree
from hwprofiles.engine.workloads.paths import MalformedError
from hwprofiles.engine.workloads.record import keep_main_containers, record_of
from hwprofiles.engine.workloads.templates import Template, Workload
from hwprofiles.model.api import Stored
from hwprofiles.model.cluster import RuntimeClass
from hwprofiles.model.finding import DocumentedCode, Finding
from hwprofiles.model.names import CREATED_BY
from hwprofiles.model.objects import Json, dig, list_at
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted


class BindingState(DocumentedCode):
    """Where several hold, the first counts."""

    UNKNOWN = "unknown", "Its profile could not be read."
    DELETED = "deleted", "Its profile does not exist. It keeps what it has."
    BROKEN = "broken", "Its profile cannot be applied to it, because one of the two has a fault."
    OUT_OF_RANGE = "out-of-range", "Today's profile would refuse its amounts."
    NOT_APPLIED = "not-applied", "It names a profile that was never applied, as when it is older than the installation."
    OUTDATED = "outdated", "A refresh would change its amounts, placement or queue."
    DISABLED = "disabled", "Its profile takes no new workloads. A refresh would change nothing."
    CURRENT = "current", "A refresh would change nothing."
    NO_PROFILE = "no-profile", "It names no profile."


class Admissibility(StrEnum):
    """What admission would say if the workload were created today."""

    ADMITTED = "admitted"
    WARNED = "warned"
    """Admitted only because `Warn` is in force."""
    REFUSED = "refused"
    UNKNOWN = "unknown"


_CAUSES = {
    BindingState.BROKEN: {
        Code.PROFILE_BROKEN,
        Code.MALFORMED,
        Code.INVALID_AMOUNT,
        Code.CONTAINER_NOT_FOUND,
        Code.QUEUE_CONFLICT,
    },
    BindingState.OUT_OF_RANGE: {
        Code.BELOW_MIN,
        Code.ABOVE_MAX,
        Code.TOTAL_ABOVE_MAX,
        Code.UNLISTED_ACCELERATOR,
        Code.SIDECAR_ACCELERATOR,
    },
}


_TOO_MUCH = _CAUSES[BindingState.OUT_OF_RANGE] - {Code.BELOW_MIN}


class OversizedPods(Struct, frozen=True):
    """Pods past the profile's maximum although their template is not, through a sidecar, LimitRange or runtime."""

    names: tuple[str, ...]
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class Assessment:
    tree: OwnerTree
    state: BindingState
    profiles: tuple[ProfileName, ...] = ()
    """Those that it was admitted with, or names. Each template may have its own."""
    reasons: tuple[Finding, ...] = ()
    """Why it is in this state, where `changes` does not say."""
    changes: tuple[Change, ...] = ()
    """What a refresh would change."""
    refreshed_to: tuple[ProfileName, ...] = ()
    """What a refresh would bind it to. A project's new profile takes over from a global one of its name."""
    frozen: str = ""
    """Why it would have to be recreated, not refreshed."""
    objections: tuple[Finding, ...] = ()
    """What `Deny` would refuse it for, were it created today."""
    oversized: tuple[OversizedPods, ...] = ()
    refreshed: Workload | None = None
    """As a refresh would leave it, if that changes it and is allowed."""

    @property
    def verdict(self) -> Admissibility:
        if self.state is BindingState.UNKNOWN:
            return Admissibility.UNKNOWN
        if not self.objections:
            return Admissibility.ADMITTED
        return Admissibility.REFUSED if any(finding.is_error for finding in self.objections) else Admissibility.WARNED

    def uses(self, namespace: str, name: str) -> bool:
        return ProfileName(namespace, name) in self.profiles

    def names_profile(self, spelling: str) -> bool:
        """By `NAME` or `NAMESPACE/NAME`."""
        return any(spelling in (profile.name, str(profile)) for profile in self.profiles)


def assess(tree: OwnerTree, snapshot: Snapshot) -> Assessment:
    project = tree.namespace
    try:
        workload = Workload(tree.manifest, tree.kind)
        bindings = list(_bindings(workload))
    except MalformedError:
        findings = admit(Request(tree.manifest, project), snapshot).findings
        return Assessment(tree, BindingState.BROKEN, reasons=findings, objections=findings)

    created = admit(Request(_as_submitted(tree), project), snapshot)
    objections = tuple(found for found in created.findings if found.is_error or found.code in WARNINGS_UNDER_WARN)
    if not bindings:
        return Assessment(tree, BindingState.NO_PROFILE, objections=objections)

    is_current = not objections and _is_reproduced(workload, created)
    refreshed = created if is_current else admit(Request(with_refresh(workload), project, old=tree.manifest), snapshot)
    causes: dict[BindingState, dict[Finding, None]] = {}
    for state, reason in _causes(workload, bindings, refreshed, snapshot):
        causes.setdefault(state, {})[reason] = None
    is_resolved = all(
        finding.code not in (Code.PROFILE_NOT_FOUND, Code.PROFILE_BROKEN) for finding in refreshed.findings
    )
    after = Workload(refreshed.manifest, tree.kind) if is_resolved and not is_current else None
    changes = changes_between(workload, after) if after else ()
    holding = {*causes, BindingState.OUTDATED if changes else BindingState.CURRENT}
    return Assessment(
        tree,
        state=next(state for state in BindingState if state in holding),
        profiles=tuple(dict.fromkeys(_name_of(binding, project, snapshot) for binding in bindings)),
        reasons=tuple(reason for state in BindingState for reason in causes.get(state, ())),
        changes=changes,
        refreshed_to=tuple(dict.fromkeys(ProfileName(to.namespace, to.name) for _, to in refreshed.injected)),
        frozen=next((found.message for found in refreshed.findings if found.code is Code.FROZEN and is_resolved), ""),
        refreshed=after if changes and refreshed.allowed else None,
        objections=objections,
        oversized=tuple(_oversized_pods(tree, workload, snapshot)),
    )


def assess_all(found: list[OwnerTree], snapshot: Snapshot) -> list[Assessment]:
    """Skips workloads in exempt namespaces, unless they name a profile, which has no effect there."""
    assessments = (assess(tree, snapshot) for tree in found)
    return [
        assessment
        for assessment in assessments
        if assessment.profiles or not is_exempt(assessment.tree.namespace, snapshot)
    ]


def names_one_of(tree: OwnerTree, profile_names: Collection[str]) -> bool:
    """Far quicker than an assessment, for leaving out the workloads that a question is not about."""
    written = encode(tree.manifest)
    if not any(encode(name)[1:-1] in written for name in profile_names):
        return False
    try:
        return any(binding.name in profile_names for binding in _bindings(Workload(tree.manifest, tree.kind)))
    except MalformedError:
        return False


def read_by_guards(found: list[OwnerTree], snapshot: Snapshot) -> list[type[Stored]]:
    """The kinds through which these workloads' pods could come to tolerate a reserved taint."""
    models: list[type[Stored]] = []
    for tree in found if reserved_keys(snapshot) else ():
        with suppress(MalformedError):
            for template in Workload(tree.manifest, tree.kind).templates:
                models += [RuntimeClass] if template.spec.map().get("runtimeClassName") else []
                models += QUEUE_MODELS if template.queue else ()
    return list(dict.fromkeys(models))


def _is_reproduced(stored: Workload, created: Decision) -> bool:
    """Whether creating it today gives the stored object, record included. Then a refresh would give that too.

    A refresh differs in knowing which of our values the user has declared since. That changes another value only
    where we give a limit above the request.
    """
    record = record_of(stored)
    if stored.kind.is_pod or not (record and created.injected):
        return False
    has_default_limits = any(each.profile.default_limits for each in created.injected)
    if has_default_limits or any(each.defaulted or each.sidecars for each in record.templates.values()):
        return False
    again = created.injected[0].template.workload
    # The request for its creation had no user.
    copy_keys(stored.metadata, again.metadata, [CREATED_BY])
    for old, new in zip(stored.templates, again.templates, strict=False):
        if old.metadata and new.metadata:
            copy_keys(old.metadata, new.metadata, [CREATED_BY])
    return again.manifest == stored.manifest


def _bindings(workload: Workload) -> Iterator[Binding]:
    record = record_of(workload)
    in_templates = [binding for template in workload.templates if (binding := stored_binding_of(template, record))]
    yield from in_templates or filter(None, [object_binding_of(workload)])


def _name_of(binding: Binding, project: str, snapshot: Snapshot) -> ProfileName:
    profile = find_profile(binding.name, binding.namespace, project, snapshot)
    return ProfileName(profile.namespace if profile else binding.namespace, binding.name)


def _causes(
    workload: Workload, bindings: list[Binding], refreshed: Decision, snapshot: Snapshot
) -> Iterator[tuple[BindingState, Finding]]:
    project = workload.manifest["metadata"]["namespace"]
    for binding in bindings:
        profile = find_profile(binding.name, binding.namespace, project, snapshot)
        if profile is None:
            message = (
                f"{menu.no_such_profile(binding.spelling, menu.in_scope_of(project))} "
                "The workload keeps what it has, but needs another profile before its amounts or placement can change."
            )
            yield BindingState.DELETED, Finding(Code.PROFILE_GONE, message)
        elif profile.disabled:
            message = f"profile {quoted(profile.name)} is disabled, so the workload could not be created again."
            yield BindingState.DISABLED, Finding(Code.PROFILE_DISABLED, message)

    for state, codes in _CAUSES.items():
        yield from ((state, finding) for finding in refreshed.findings if finding.code in codes)
    if cause := _why_not_applied(workload, project, snapshot):
        yield BindingState.NOT_APPLIED, Finding(Code.NOT_APPLIED, cause)


def _why_not_applied(workload: Workload, project: str, snapshot: Snapshot) -> str:
    record = record_of(workload)
    bound = [template for template in workload.templates if stored_binding_of(template, record)]
    if is_exempt(project, snapshot):
        return f"the namespace {quoted(project)} is exempt, so profiles have no effect there."
    if not bound:
        return "it has no pod template that does work, so there is nothing to apply its profile to."
    if record is None or not all(map(record.applied_to, bound)):
        return "hwprofiles has not applied its profile: it was admitted before the installation, or past the webhook."
    return ""


def _as_submitted(tree: OwnerTree) -> Json:
    """A pod's nodeName is the scheduler's, unless a field manager owns it: binding a pod records none."""
    manifest = tree.manifest
    managers = list_at(manifest, "metadata", "managedFields")
    is_users = any(dig(manager, "fieldsV1", "f:spec", "f:nodeName") is not None for manager in managers)
    if is_users or not tree.kind.is_pod or not dig(manifest, "status") or not dig(manifest, "spec", "nodeName"):
        return manifest
    return {**manifest, "spec": {key: value for key, value in manifest["spec"].items() if key != "nodeName"}}


def _oversized_pods(tree: OwnerTree, workload: Workload, snapshot: Snapshot) -> Iterator[OversizedPods]:
    project, record = tree.namespace, record_of(workload)
    mains = {applied.container for applied in record.templates.values()} if record else set()
    keep_main_containers(workload, record)
    for pods in tree.bound_pods.values():
        try:
            kind = kind_of(pods.sample, snapshot)
            templates = Workload(pods.sample, kind).templates if kind else []
            for template in templates:
                # Pods of a workload that release 0.1.0 admitted may not name their main container.
                template.admitted_container = next(
                    (each.name for each in template.containers() if each.name in mains), ""
                )
            findings = [finding for template in templates for finding in _excess(template, project, snapshot)]
        except MalformedError:
            continue  # Only a file can hold such a pod.
        # Where the template itself is too large, the workload's state says so already.
        if findings and not any(_excess(template, project, snapshot) for template in workload.templates):
            yield OversizedPods(tuple(pods.names), tuple(findings))


def _excess(template: Template, project: str, snapshot: Snapshot) -> list[Finding]:
    binding = binding_of(template)
    profile = binding and find_profile(binding.name, binding.namespace, project, snapshot)
    if not binding or not profile:
        return []
    violations = Limits(template, profile, project, snapshot).violations(template.main_container())
    return [finding for finding in violations if finding.code in _TOO_MUCH]
