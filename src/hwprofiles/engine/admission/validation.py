"""The checks of one template, the same before and after other webhooks have had their turn."""

from collections.abc import Iterable, Iterator

from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.guards import ACCELERATOR_TOKEN, Guards
from hwprofiles.engine.admission.limits import Limits, invalid_amounts
from hwprofiles.engine.admission.resolution import profile_of
from hwprofiles.engine.profiles import summary
from hwprofiles.engine.profiles.menu import default_of
from hwprofiles.engine.profiles.requirement import required_profile
from hwprofiles.engine.workloads.binding import Binding, binding_of
from hwprofiles.engine.workloads.claims import claim_entries
from hwprofiles.engine.workloads.kserve import RUNTIME_MODELS, MultiNodeModel
from hwprofiles.engine.workloads.templates import Template
from hwprofiles.model import names
from hwprofiles.model.amounts import Phase
from hwprofiles.model.finding import Finding, warning
from hwprofiles.model.profile import Profile, Range
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.taints import Toleration
from hwprofiles.model.text import listed, quoted


def validate_bound(
    template: Template, binding: Binding, profile: Profile, project: str, snapshot: Snapshot, *, is_new: bool
) -> Iterator[Finding]:
    main = template.main_container()
    if main is None and (chosen := template.annotation(names.MAIN_CONTAINER)) and not template.overrides_workers:
        running = [quoted(container.name) for container in template.containers() if container.phase is Phase.RUNNING]
        message = (
            f"{names.MAIN_CONTAINER} names {quoted(chosen)}, but {template.describe()} has no such container. "
            f"Name {listed(running, 'or') or 'one that it has'}, or remove the annotation."
        )
        yield Finding(Code.CONTAINER_NOT_FOUND, message, ("metadata", "annotations", names.MAIN_CONTAINER))
        return
    limits = Limits(template, profile, project, snapshot, defaulted=_is_default(template, binding, project, snapshot))
    yield from invalid_amounts(template, limits.amounts)
    yield from validate_overrides(template, project, snapshot)
    yield from limits.violations(main)
    if template.row.is_multi_node_model:
        yield from _validate_multi_node(limits)
    yield from _guarded(Guards(template, profile, project, snapshot), is_new=is_new)


def validate_unbound(template: Template, project: str, snapshot: Snapshot, *, is_new: bool) -> Iterator[Finding]:
    yield from validate_overrides(template, project, snapshot)
    guards = Guards(template, None, project, snapshot)
    violations = _guarded(guards, is_new=is_new)
    yield from violations
    if claim_entries(template) and (required_profile(snapshot) != "Never" or default_of(project, snapshot)):
        yield from guards.missing_claims()
    if required_profile(snapshot) != "Always" or any(o.code is Code.PROFILE_REQUIRED for o in violations):
        return

    # A coordinator needs no profile of its own, but may be no larger than the workers' allows.
    workers = _workers_binding(template) if template.coordinates else None
    if workers is None:
        yield guards.missing_profile()
    elif profile := profile_of(workers, project, snapshot):
        yield from Limits(template, profile, project, snapshot).totals_above_maximum(skip=set())


def validate_changed_selector(template: Template, before: Template, profile: Profile) -> Iterator[Finding]:
    """A waiting job's selector can be changed when it is too late for the profile to be merged in again."""
    if template.node_selector != before.node_selector:
        yield from _off_profiles_nodes(template, profile, profile.node_selector)


def _is_default(template: Template, binding: Binding, project: str, snapshot: Snapshot) -> bool:
    """A copy of a defaulted template has no record. Its annotation claims only what naming no profile would give."""
    is_projects_default = default_of(project, snapshot) == binding.name
    return binding.defaulted or (is_projects_default and bool(template.annotation(names.DEFAULTED)))


def validate_overrides(template: Template, project: str, snapshot: Snapshot) -> Iterator[Finding]:
    if not template.overrides_workers:
        return
    own, workers = binding_of(template), _workers_binding(template)
    # Pods with another profile, or none, would get this one's placement without its limits.
    for theirs in (binding_of(other) for other in template.workload.templates if not other.coordinates):
        if own and not (theirs and own.continues(theirs._replace(namespace=theirs.namespace or own.namespace))):
            message = (
                f"{template.describe()} names profile {own} for pods that have "
                f"{f'profile {theirs}' if theirs else 'none'}. Remove the annotation from this patch."
            )
            yield Finding(Code.PROFILE_CONFLICT, message, own.path)
    if profile := profile_of(workers, project, snapshot):
        yield from _off_profiles_nodes(template, profile, profile.node_selector.keys() & template.node_selector.keys())


def _off_profiles_nodes(template: Template, profile: Profile, keys: Iterable[str]) -> Iterator[Finding]:
    for key in sorted(keys):
        if template.node_selector.get(key) != (value := profile.node_selector[key]):
            message = (
                f"{template.describe()} would leave the nodes of profile {quoted(profile.name)}, which sets the node "
                f"selector {key} to {quoted(value)}. Keep that value, or recreate the workload with another profile."
            )
            yield Finding(Code.SELECTOR_CHANGED, message, (template.spec / "nodeSelector" / key).path)


def _guarded(guards: Guards, *, is_new: bool) -> list[Finding]:
    binding = _workers_binding(guards.template) if guards.template.coordinates else None
    workers = profile_of(binding, guards.project, guards.snapshot)
    violations = list(guards.violations(is_new=is_new, workers=workers))
    # The profile that an accelerator needs also grants the toleration that is named after it, so that is one problem.
    needing_profile = (each.token for each in violations if each.finding.code is Code.PROFILE_REQUIRED)
    implied = {str(Toleration.for_resource(token.removeprefix(ACCELERATOR_TOKEN))) for token in needing_profile}
    return [finding for token, finding in violations if finding.code is not Code.RESERVED_TAINT or token not in implied]


def _workers_binding(template: Template) -> Binding | None:
    bindings = (binding_of(other) for other in template.workload.templates if not other.coordinates)
    return next(filter(None, bindings), None)


def _validate_multi_node(limits: Limits) -> Iterator[Finding]:
    """The GPUs that KServe itself gives the pods of a multi-node model.

    With the backend `mp`, every pod gets `tensorParallelSize` GPUs, whatever its container asks for. With Ray, the
    default backend, no pod gets more than its container asks for, or one if that is none.
    """
    template, profile, snapshot = limits.template, limits.profile, limits.snapshot
    model, subject = MultiNodeModel.of(template.anchor.node), f"profile {quoted(profile.name)}"
    path = (*template.spec.path, "tensorParallelSize")
    runtimes = model.runtimes(limits.project, snapshot)
    ranges = summary.accelerators_of(profile, snapshot.settings)
    if not ranges and any(runtime.multi_node for runtime in runtimes):
        message = f"KServe gives GPUs to every pod of a model with workerSpec, and {subject} offers none. Use another."
        yield Finding(Code.UNLISTED_ACCELERATOR, message, template.spec.path)
    asked = limits.amounts.resources
    for allowed in [each for each in ranges if each.resource in asked] or ranges:
        advice = f"{subject} allows {allowed}. Lower it and raise pipelineParallelSize, or use another profile."
        for runtime in runtimes:
            if runtime.multi_node and runtime.multi_node.backend == "mp":
                size = model.tensor_parallel_size or runtime.multi_node.tensor_parallel_size
                if _is_above(size, allowed):
                    message = (
                        f"tensorParallelSize is {size}, and the runtime {quoted(runtime.name)} has the backend mp, so "
                        f"KServe would give every pod {size} {allowed.resource}; {advice}"
                    )
                    yield Finding(Code.ABOVE_MAX, message, path)
        if not runtimes and _is_above(size := model.tensor_parallel_size or 0, allowed):
            message = (
                f"tensorParallelSize is {size}, and its runtime was not found. If that has the backend mp, KServe "
                f"gives every pod {size} {allowed.resource}; {advice} With another backend, create the runtime first."
            )
            is_read = all(map(snapshot.knows, RUNTIME_MODELS))
            yield Finding(Code.ABOVE_MAX, message, path) if is_read else warning(Code.OPERATOR_ABOVE_MAX, message, path)


def _is_above(count: int, allowed: Range) -> bool:
    return allowed.maximum is not None and count > allowed.maximum.units
