"""Admission of a pod that a quota must count: it gets the scheduling gate, and a note of its place in line."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from hwprofiles.engine.quotas.codes import QuotaCode
from hwprofiles.engine.quotas.line import has_left_audience
from hwprofiles.engine.quotas.queues import is_queued
from hwprofiles.engine.quotas.quota import Quota, Quotas
from hwprofiles.engine.quotas.tally import is_on_hardware
from hwprofiles.engine.workloads.amounts import Amounts
from hwprofiles.engine.workloads.binding import binding_of
from hwprofiles.engine.workloads.catalog import kind_of
from hwprofiles.engine.workloads.claims import claimed_devices
from hwprofiles.engine.workloads.kinds import Queueing
from hwprofiles.engine.workloads.templates import Template, Workload
from hwprofiles.model import names
from hwprofiles.model.dra import DeviceClass, class_in
from hwprofiles.model.finding import Finding
from hwprofiles.model.objects import Json, clone, controller_of, dig, list_at, map_at, name_of, namespace_of, text_at
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile_quota import QuotaNote, read_note
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted

# The pods of these kinds are owned by Jobs, StatefulSets or Deployments in between, and name the workload in a label.
_NAMED_IN_LABELS = {
    "jobset.sigs.k8s.io/jobset-name": ("jobset.x-k8s.io/v1alpha2", "JobSet"),
    "leaderworkerset.sigs.k8s.io/name": ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"),
    "serving.kserve.io/inferenceservice": ("serving.kserve.io/v1beta1", "InferenceService"),
}


def must_wait(manifest: Json, project: str, quotas: Quotas) -> bool:
    """Raises ValueError for a pod that the API server is going to refuse."""
    pod = msgspec.structs.replace(Pod.from_wire(msgspec.convert(manifest, Pod.wire)), namespace=project)
    if is_queued(pod, quotas.snapshot):
        return False
    has_claims = bool(list_at(manifest, "spec", "resourceClaims"))

    def could_draw_on(quota: Quota) -> bool:
        # A claim or its template can still be replaced, so only the controller can tell what it is for.
        could_claim = has_claims and has_device_class(quota, quotas.snapshot)
        return (could_claim or not quota.names.isdisjoint(pod.devices)) and is_on_hardware(pod, quota, quotas)

    limited = (quota for quota in quotas.of(project) if quota.has_limits)
    return any(map(could_draw_on, limited)) or has_left_audience(pod, quotas.snapshot)


def has_device_class(quota: Quota, snapshot: Snapshot) -> bool:
    return any(snapshot.get(DeviceClass, class_in(name)) for name in quota.names)


def cannot_wait(manifest: Json) -> Iterator[Finding]:
    """For a pod that `must_wait`, once every mutating webhook has seen it."""
    if node := text_at(manifest, "spec", "nodeName"):
        cause = (
            f"a quota must count it, and a pod with a nodeName cannot wait. Select {quoted(node)} by its label instead."
        )
        yield Finding(QuotaCode.NOT_GATED, cause, ("spec", "nodeName"))
    elif {"name": names.QUOTA_GATE} not in list_at(manifest, "spec", "schedulingGates"):
        cause = (
            "a quota must count it, but it has no gate. Try again. "
            "If another webhook adds its accelerators, ask for them in its manifest."
        )
        yield Finding(QuotaCode.NOT_GATED, cause, ("spec", "schedulingGates"))


def gated(manifest: Json, note: QuotaNote) -> Json:
    pod: Json = clone(manifest)
    gates = [gate for gate in list_at(pod, "spec", "schedulingGates") if gate != {"name": names.QUOTA_GATE}]
    pod["spec"]["schedulingGates"] = [*gates, {"name": names.QUOTA_GATE}]
    pod["metadata"]["annotations"] = map_at(pod, "metadata", "annotations") | {names.QUOTA_NOTE: note.encode()}
    return pod


def workload_of(manifest: Json) -> Json | None:
    """A reference to the owner that says how old the pod's workload is, and which pods must run together."""
    for label, (api_version, kind) in _NAMED_IN_LABELS.items():
        if name := text_at(manifest, "metadata", "labels", label):
            return {"apiVersion": api_version, "kind": kind, "name": name}
    return controller_of(manifest)


def note_for(manifest: Json, owner: Json | None, now: str, snapshot: Snapshot) -> QuotaNote:
    if owner is None:
        named = controller_of(manifest) or {"kind": "Pod", "name": name_of(manifest)}
        return QuotaNote(text_at(named, "kind"), text_at(named, "name"), since=now)
    top = controller_of(owner) or {"kind": owner["kind"], "name": name_of(owner)}
    note = QuotaNote(top["kind"], top["name"], text_at(owner, "metadata", "creationTimestamp"), now)
    try:
        group, devices = _group_of(manifest, owner, snapshot)
    except ValueError:
        return note
    return msgspec.structs.replace(note, group=group, group_devices=devices)


def must_run_together(workload: Workload) -> bool:
    """The pods of Kubernetes' own kinds are independent, but for a Job's that find each other by host name."""
    spec = map_at(workload.manifest, "spec")
    if (workload.kind.api.group, workload.kind.name) == ("batch", "Job"):
        return spec.get("completionMode") == "Indexed" and bool(text_at(spec, "template", "spec", "subdomain"))
    return workload.kind.is_gang and not workload.kind.is_built_in


def pods_together(workload: Workload, pods: int) -> int:
    """Of one template's pods, how many are in one group."""
    return pods // max(1, workload.kind.gangs(workload.manifest)) if must_run_together(workload) else 0


def least_together(template: Template, pods: int) -> int:
    """Of the template's pods, how many must fit for the workload to start. Kueue admits all of them or none."""
    together = pods_together(template.workload, pods)
    if template.queue:
        return together
    return 0 if _role_of(template).get("dependsOn") else min(together, _smallest_size(template, pods))


def replaced_claim(pod: Json, claim: Json) -> Iterator[Finding]:
    """When the scheduler reserves a claim. One that waits to be allocated can be replaced with a larger one."""
    counted = read_note(text_at(pod, "metadata", "annotations", names.QUOTA_NOTE)).claims
    is_named = Pod.from_wire(msgspec.convert(pod, Pod.wire)).claims
    if counted is not None and name_of(claim) in is_named and text_at(claim, "metadata", "uid") not in counted:
        cause = f"it was replaced after the quota counted it for the pod {quoted(name_of(pod))}. Create the pod again."
        yield Finding(QuotaCode.CLAIM, cause)


def _group_of(pod: Json, owner: Json, snapshot: Snapshot) -> tuple[str, dict[str, int]]:
    """The roles on another profile are a group of their own, since they draw on another quota."""
    kind, project = kind_of(owner, snapshot), namespace_of(owner)
    if kind is None or not must_run_together(workload := Workload(owner, kind)):
        return "", {}
    profile, roles = text_at(pod, "metadata", "annotations", names.PROFILE_NAME), []
    for template in workload.templates:
        asked = Counter[str]()
        if (binding.name if (binding := binding_of(template)) else "") == profile:
            asked.update({name: amount.units for name, amount in Amounts(template).requests().items() if "/" in name})
            for claimed in claimed_devices(template, project, snapshot):
                asked[claimed.resource] += claimed.most or 0
        pods = pods_together(workload, _smallest_size(template, template.replicas or 0))
        roles.append((_role_of(template), {name: count * pods for name, count in asked.items() if name}))
    index = ""
    if kind.queueing is Queueing.POD_GROUP:  # A LeaderWorkerSet numbers its groups in the names of their pods.
        index = name_of(pod).removeprefix(f"{name_of(owner)}-").partition("-")[0]
    return f"{owner['metadata']['uid']}/{index}/{profile}", _most_at_once(roles)


def _role_of(template: Template) -> Json:
    """What holds the template, such as a JobSet's replicated job or a Ray cluster's worker group."""
    return map_at(template.workload.manifest, *template.anchor.path[:-1])


def _smallest_size(template: Template, pods: int) -> int:
    """A Ray cluster is scaled while it runs, and works with its minimum. A RayJob waits for all that it asks for."""
    manifest, path = template.workload.manifest, template.anchor.path
    if "workerGroupSpecs" not in path:
        return pods
    is_autoscaled = dig(manifest, *path[: path.index("workerGroupSpecs")], "enableInTreeAutoscaling") is True
    is_for_a_job = template.kind.is_job or text_at(controller_of(manifest), "kind") == "RayJob"
    if is_for_a_job and not is_autoscaled:
        return pods
    least, hosts = (_role_of(template).get(field) for field in ("minReplicas", "numOfHosts"))
    return min(pods, least * (hosts if isinstance(hosts, int) else 1)) if isinstance(least, int) else 0


def _most_at_once(roles: Sequence[tuple[Json, dict[str, int]]]) -> dict[str, int]:
    """A JobSet's job never runs beside one that it waits to complete, be it through other jobs."""
    total, ended_before = Counter[str](), dict[str, set[str]]()
    for role, devices in roles:
        total.update(devices)
        ended = ended_before[text_at(role, "name")] = set()
        for earlier in list_at(role, "dependsOn"):
            ended |= ended_before.get(name := text_at(earlier, "name"), set())
            ended |= {name} if text_at(earlier, "status") == "Complete" else set()
    if not any(ended_before.values()):
        return dict(total)
    most, asked = Counter(dict.fromkeys(total, 0)), {text_at(role, "name"): devices for role, devices in roles}
    for name, ended in ended_before.items():
        beside = Counter[str]()
        for other, devices in asked.items():
            beside.update({} if other in ended or name in ended_before[other] else devices)
        most.update(beside - most)
    return dict(most)
