"""A workload's pods as the API server would store them, with all that it adds to their templates."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from hwprofiles.engine.profiles.menu import find_profile
from hwprofiles.engine.quotas.gate import least_together
from hwprofiles.engine.scheduling import containers, unchecked
from hwprofiles.engine.scheduling.prediction import UNLIMITED, FitCode, Gap
from hwprofiles.engine.scheduling.shape import Effect, NodeRule, PodSet, PodShape
from hwprofiles.engine.workloads.amounts import Amounts, pairs_at
from hwprofiles.engine.workloads.claims import annotated_devices
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.engine.workloads.kinds import PassesOn
from hwprofiles.engine.workloads.templates import Template, Workload
from hwprofiles.model import names
from hwprofiles.model.amounts import PODS, Phase, count
from hwprofiles.model.api import Stored
from hwprofiles.model.cluster import (
    OPENSHIFT_NODE_SELECTOR,
    PLUGIN_NODE_SELECTOR,
    PLUGIN_TOLERATIONS,
    Namespace,
    PriorityClass,
    RuntimeClass,
)
from hwprofiles.model.kueue import LocalQueue
from hwprofiles.model.objects import Json, clone, dig, int_at, list_at, map_at, name_of, text_at
from hwprofiles.model.pod_rules import AffinityTerm, Spread
from hwprofiles.model.quota import LimitRange, ResourceQuota
from hwprofiles.model.selectors import equal_to, parse_selector
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.syntax import is_device
from hwprofiles.model.taints import tolerations_at
from hwprofiles.model.text import listed, quoted
from hwprofiles.model.volume import Volume, VolumeClaim

# Without a profile to give the minimum: less than this part of the CPU or memory asked for is no longer the same job.
_SMALLEST_PART = 8
_PARTIAL_ADMISSION = "kueue.x-k8s.io/job-min-parallelism"


def pod_sets_of(workload: Workload, project: str, snapshot: Snapshot, *, even_stopped: bool = False) -> list[PodSet]:
    """Raises ValueError if its amounts are unreadable. With `even_stopped`, one that has no pods counts one of each."""
    found = []
    for template in workload.templates:
        if template.replicas == 0 and not (even_stopped and not any(each.replicas for each in workload.templates)):
            continue
        pod = as_pod(template)
        if workload.kind.is_pod and dig(workload.manifest, "status", "phase"):
            pod["metadata"] |= {"name": workload.name, "uid": dig(workload.manifest, "metadata", "uid")}
            pod["status"] = map_at(workload.manifest, "status")
        for claims, pods in _own_claims(workload, template.replicas or 1, project, snapshot):
            pod_set = pod_set_of(pod, pods, project, snapshot, own_claims=claims)
            shape = _shrinkable(pod_set, template, DeviceNames(snapshot))
            name = template.title if not claims else f"{template.title} with {listed(claims)}"
            pod_set = replace(pod_set, shape=shape, name=name, together=least_together(template, pods))
            found.append(_with_template_rules(pod_set, template, snapshot))
    return found


def pod_set_of(pod: Json, pods: int, project: str, snapshot: Snapshot, *, own_claims: Sequence[str] = ()) -> PodSet:
    """`pod` is a template, or a stored pod, to which nothing more is added."""
    is_stored = bool(dig(pod, "metadata", "uid"))
    pods = min(pods, UNLIMITED - 1)
    pod_set = PodSet(PodShape.of_pod(pod, project), pods) if is_stored else _as_created(pod, pods, project, snapshot)
    name, namespace = (pod_set.shape.annotations.get(key, "") for key in (names.PROFILE_NAME, names.PROFILE_NAMESPACE))
    volumes = list_at(pod, "spec", "volumes")
    claims = [claim for each in volumes if (claim := text_at(each, "persistentVolumeClaim", "claimName"))]
    shared = filter(None, (snapshot.get(VolumeClaim, claim, project) for claim in claims))
    pod_set = replace(
        pod_set,
        profile=find_profile(name, namespace, project, snapshot) if name else None,
        access_modes={claim.name: claim.access_modes for claim in shared},
    )
    for message in unchecked.in_pod(pod):
        pod_set = pod_set.with_unchecked(Gap.CONSTRAINTS, message)
    for claim in (*claims, *own_claims):
        pod_set = _with_volume(pod_set, claim, snapshot)
    if any(dig(volume, "ephemeral") for volume in volumes):
        message = "Where its ephemeral volumes can be provisioned is not evaluated."
        pod_set = pod_set.with_unchecked(Gap.VOLUMES, message, Effect.NONE)
    if dig(pod, "spec", "nodeName") and not is_stored:
        message = "It names its node, so the kubelet decides, and not the scheduler."
        pod_set = pod_set.with_unchecked(Gap.CONSTRAINTS, message, Effect.NONE)
    return pod_set


def plain_shape(template: Template, project: str, snapshot: Snapshot) -> PodShape | None:
    """A quick way to what `EmptyNodes` needs of `pod_set_of`. None unless amounts, selector and tolerations decide."""
    # Volumes bear on it too, wherever they were read. The admission server does not read them.
    spec, namespace = template.spec.map(), snapshot.get(Namespace, project)
    priority = spec.get("priorityClassName")
    if (
        not spec.keys().isdisjoint(("affinity", "nodeName", "overhead", "runtimeClassName"))
        or (priority and snapshot.get(PriorityClass, str(priority)) is None)
        or (namespace and namespace.placement)
        or snapshot.all(LimitRange, project)
        or snapshot.knows(VolumeClaim)
    ):
        return None
    requests = {resource: count(resource, amount) for resource, amount in Amounts(template).requests().items()}
    return PodShape(
        requests=requests | {PODS: 1},
        selector=template.node_selector,
        tolerations=tuple(template.tolerations),
        queue=template.queue,
        namespace=project,
    )


def in_project(pod_set: PodSet, snapshot: Snapshot) -> PodSet:
    """With the selector and the tolerations that its namespace gives every pod, and the default priority class."""
    shape = pod_set.shape
    project = snapshot.get(Namespace, shape.namespace)
    placement = project.placement if project else {}
    if not shape.priority_class:
        defaults = (each for each in snapshot.all(PriorityClass) if each.is_default)
        if default := min(defaults, key=lambda each: each.value, default=None):
            shape = replace(shape, priority_class=default.name)
    with suppress(ValueError, RecursionError):
        given = tolerations_at(json.loads(placement.get(PLUGIN_TOLERATIONS, "[]")))
        shape = replace(shape, tolerations=shape.tolerations + given)
    pod_set, priority = replace(pod_set, shape=shape), shape.priority_class
    is_known = not priority or priority.startswith("system-") or snapshot.get(PriorityClass, priority)
    if not is_known and snapshot.knows(PriorityClass):
        message = f"Its PriorityClass {quoted(priority)} does not exist, so its pods are refused."
        pod_set = pod_set.with_obstacle(FitCode.POD_REFUSED, message)
    for key in filter(placement.__contains__, (OPENSHIFT_NODE_SELECTOR, PLUGIN_NODE_SELECTOR)):
        source = f"The annotation {key} of the project {quoted(shape.namespace)}"
        try:
            pod_set = pod_set.with_rule(NodeRule(FitCode.NAMESPACE_SELECTOR, source, (parse_selector(placement[key]),)))
        except ValueError as error:
            pod_set = pod_set.with_obstacle(FitCode.NAMESPACE_SELECTOR, f"{source} cannot be read: {error}.")
    if by_plugin := [key for key in (PLUGIN_NODE_SELECTOR, PLUGIN_TOLERATIONS) if key in placement]:
        message = f"The API server is taken to run the admission plugin that reads the project's {listed(by_plugin)}."
        pod_set = pod_set.with_unchecked(Gap.CONSTRAINTS, message, Effect.NONE)
    return pod_set


def _as_created(template: Json, pods: int, project: str, snapshot: Snapshot) -> PodSet:
    pod: Json = clone(template)
    spec, runtime_class = map_at(pod, "spec"), text_at(pod, "spec", "runtimeClassName")
    if runtime := snapshot.get(RuntimeClass, runtime_class):
        spec["overhead"] = runtime.overhead
    if spec.get("nodeName"):
        # The kubelet, which then decides in the scheduler's place, minds only NoExecute taints.
        spec["tolerations"] = [*list_at(spec, "tolerations"), {"operator": "Exists", "effect": "NoSchedule"}]
    refusals = containers.fill_in(spec, snapshot.all(LimitRange, project))
    pod_set = PodSet(PodShape.of_pod(pod, project), pods)
    for refusal in dict.fromkeys(refusals):
        pod_set = pod_set.with_obstacle(FitCode.LIMIT_RANGE, refusal)
    return in_project(_with_runtime_class(pod_set, runtime_class, snapshot), snapshot)


def _with_runtime_class(pod_set: PodSet, name: str, snapshot: Snapshot) -> PodSet:
    subject, runtime = f"Its RuntimeClass {quoted(name)}", snapshot.get(RuntimeClass, name)
    if not name:
        return pod_set
    if runtime is None and snapshot.knows(RuntimeClass):
        return pod_set.with_obstacle(FitCode.POD_REFUSED, f"{subject} does not exist, so its pods are refused.")
    if runtime is None:
        message = f"{subject} was not read. It may add a selector or overhead."
        return pod_set.with_unchecked(Gap.CONSTRAINTS, message, _unread(RuntimeClass, snapshot))
    shape = replace(pod_set.shape, tolerations=pod_set.shape.tolerations + runtime.tolerations)
    terms = (equal_to(runtime.node_selector),) if runtime.node_selector else ()
    return replace(pod_set, shape=shape).with_rule(NodeRule(FitCode.NODE_AFFINITY, subject, terms))


def _own_claims(workload: Workload, pods: int, project: str, snapshot: Snapshot) -> Iterator[tuple[list[str], int]]:
    """A StatefulSet's pod finds its claims by its ordinal, so a pod whose claims exist is a set of its own."""
    prefixes = [
        f"{name_of(each)}-{workload.name}-" for each in list_at(workload.manifest, "spec", "volumeClaimTemplates")
    ]
    start = int_at(workload.manifest, "spec", "ordinals", "start")
    by_ordinal: dict[int, list[str]] = {}
    for claim in snapshot.all(VolumeClaim, project) if prefixes else ():
        prefix, _, ordinal = claim.name.rpartition("-")
        if f"{prefix}-" in prefixes and ordinal.isdecimal() and start <= int(ordinal) < start + pods:
            by_ordinal.setdefault(int(ordinal), []).append(claim.name)
    yield from ((by_ordinal[ordinal], 1) for ordinal in sorted(by_ordinal))
    if rest := pods - len(by_ordinal):
        yield [], rest


def _with_volume(pod_set: PodSet, name: str, snapshot: Snapshot) -> PodSet:
    subject, claim = f"claim {quoted(name)}", snapshot.get(VolumeClaim, name, pod_set.shape.namespace)
    if claim is None and snapshot.availability(VolumeClaim) is Availability.KNOWN:
        return pod_set.with_obstacle(FitCode.VOLUME, f"The {subject} does not exist. Create it, or fix the name.")
    if claim is None:
        message = f"The {subject} was not read. Its volume may be tied to some nodes."
        return pod_set.with_unchecked(Gap.VOLUMES, message, _unread(VolumeClaim, snapshot))
    if claim.is_terminating:
        return pod_set.with_obstacle(FitCode.VOLUME, f"The {subject} is being deleted. Create another.")
    if "ReadWriteOncePod" in claim.access_modes and pod_set.count > 1:
        message = f"The {subject} is ReadWriteOncePod, so only one of its {pod_set.count} pods can have it."
        first = "Whether its first pod would be placed is not evaluated."
        pod_set = pod_set.with_obstacle(FitCode.VOLUME, message).with_unchecked(Gap.VOLUMES, first, Effect.ANY)
    elif "ReadWriteOncePod" in claim.access_modes:
        message = f"Whether another pod has the ReadWriteOncePod {subject} is not known."
        pod_set = pod_set.with_unchecked(Gap.VOLUMES, message, Effect.NONE)
    elif claim.access_modes == ("ReadWriteOnce",) and pod_set.count > 1:
        message = f"The {subject} is ReadWriteOnce. Pods that are placed on other nodes than the first cannot mount it."
        pod_set = pod_set.with_unchecked(Gap.VOLUMES, message)
    if not claim.volume:
        message = f"The {subject} is not bound yet. Its storage class decides where it can be."
        return pod_set.with_unchecked(Gap.VOLUMES, message, Effect.NONE)
    if (volume := snapshot.get(Volume, claim.volume)) is None:
        message = f"The volume of the {subject} was not read. It may be tied to some nodes."
        return pod_set.with_unchecked(Gap.VOLUMES, message)
    for terms in (volume.node_affinity, volume.zones):
        pod_set = pod_set.with_rule(NodeRule(FitCode.VOLUME, f"The volume of the {subject}", terms))
    return pod_set


def _unread(model: type[Stored], snapshot: Snapshot) -> Effect:
    """Files are taken to hold all that matters. What we may not read is there all the same."""
    return Effect.FEWER if snapshot.availability(model) is Availability.FORBIDDEN else Effect.NONE


def _with_template_rules(pod_set: PodSet, template: Template, snapshot: Snapshot) -> PodSet:
    """With what only the workload tells, and a pod by itself does not."""
    workload, kind = template.workload, template.workload.kind
    shares = (each.most or 1 for each in annotated_devices(template) if each.resource == names.NVIDIA_GPU)
    pod_set = replace(pod_set, shape=replace(pod_set.shape, shared_gpus=max(shares, default=0)))
    for message in unchecked.in_template(template):
        pod_set = pod_set.with_unchecked(Gap.CONSTRAINTS, message)
    if not template.queue and snapshot.get(LocalQueue, "default", pod_set.shape.namespace):
        message = 'It names no queue, but Kueue may put it in the LocalQueue "default", which is not counted.'
        pod_set = pod_set.with_unchecked(Gap.QUEUE, message)
    if keys := _operators_labels(pod_set.shape, workload):
        message = f"Its affinity or spread selects pods by {listed(keys)}, which its operator may add to its own."
        pod_set = pod_set.with_unchecked(Gap.CONSTRAINTS, message, Effect.ANY)
    if kind.passes_on is PassesOn.NOT_TO_ALL or template.row.inline_containers:
        message = f"The {kind.name}'s runtime or configuration may add to its pods."
        pod_set = pod_set.with_unchecked(Gap.CONSTRAINTS, message, Effect.NONE)
    if list_at(workload.manifest, "spec", "volumeClaimTemplates"):
        message = "Where volumes that it does not have yet can be provisioned is not evaluated."
        pod_set = pod_set.with_unchecked(Gap.VOLUMES, message, Effect.NONE)
    if template.queue and kind.is_gang and not workload.metadata.annotation(_PARTIAL_ADMISSION):
        pod_set = replace(pod_set, together=pod_set.count // max(1, kind.gangs(workload.manifest)))
    if (least := workload.metadata.annotation(_PARTIAL_ADMISSION)[:9]).isdecimal():
        pod_set = replace(pod_set, min_count=int(least))
    return pod_set


def within_object_quota(pod_set: PodSet, workload: Workload, snapshot: Snapshot) -> PodSet:
    """For a workload that is still to be created: a ResourceQuota may count objects of its kind."""
    key = f"count/{workload.kind.api.resource}"
    for quota in snapshot.all(ResourceQuota, pod_set.shape.namespace) if not workload.kind.is_pod else ():
        if key in quota.hard and (quota.used or {}).get(key, 0) >= quota.hard[key]:
            message = (
                f"The ResourceQuota {quoted(quota.name)} allows {quota.hard[key]} of {key}, so one more is refused."
            )
            code = FitCode.QUOTA_IN_USE if quota.hard[key] else FitCode.QUOTA_TOO_SMALL
            return pod_set.with_obstacle(code, message)
    return pod_set


def _operators_labels(shape: PodShape, workload: Workload) -> list[str]:
    """An operator's own labels have a domain in their key. They say whether the pods' rules are about each other."""
    rules: list[AffinityTerm | Spread] = [*shape.affinity, *shape.anti_affinity, *shape.spread]
    keys = {each.key for rule in rules for each in rule.selector if "/" in each.key} - shape.labels.keys()
    return [] if workload.kind.is_built_in else sorted(key for key in keys if not key.startswith("app.kubernetes.io/"))


def _shrinkable(pod_set: PodSet, template: Template, device_names: DeviceNames) -> PodShape:
    """With bounds from what its profile allows up to what it asks for. Only the main container shrinks."""
    main, profile = template.main_container(), pod_set.profile
    in_main = {name: count(name, pair.requested) for name, pair in pairs_at(main.resources).items()} if main else {}
    bounds = {}
    for name, asked in pod_set.shape.requests.items():
        allowed, own = device_names.range_for(profile, name) if profile else None, in_main.get(name, 0)
        least = count(name, allowed.minimum) if allowed else 1 if is_device(name) else own // _SMALLEST_PART
        if name != PODS:
            bounds[name] = asked - own + min(own, max(1, least)), asked
    return replace(pod_set.shape, bounds=bounds)


def as_pod(template: Template) -> Json:
    """Some kinds keep their main container outside the pod's spec."""
    manifest = template.workload.manifest
    spec: Json = template.spec.map() | {"containers": [], "initContainers": []}
    for container in template.containers():
        field = "containers" if container.phase is Phase.RUNNING else "initContainers"
        policy = "Always" if container.phase is Phase.SIDECAR else None
        ports = dig(manifest, *container.resources.path[:-1], "ports")
        spec[field].append({"resources": container.resources.map(), "restartPolicy": policy, "ports": ports})
    own = template.metadata
    binding = {key: template.annotation(key) for key in (names.PROFILE_NAME, names.PROFILE_NAMESPACE, names.PURPOSE)}
    annotations = (own.annotations.map() if own else {}) | binding
    # Affinity or spread may select the labels that Kubernetes' controllers add. A new revision's hash is new.
    added = {key: value.format(name=name_of(manifest)) for key, value in template.workload.kind.pod_labels}
    labels = (own.labels.map() if own else {}) | added | template.workload.queue_labels
    return {"metadata": {"annotations": annotations, "labels": labels}, "spec": spec}
