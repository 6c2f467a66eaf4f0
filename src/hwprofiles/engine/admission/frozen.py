"""Changes of profile that Kubernetes or Kueue would refuse. We refuse them first, since their errors hide the cause."""

from collections.abc import Iterator

from hwprofiles.engine.admission import fields
from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.fields.base import Part
from hwprofiles.engine.workloads.kinds import Fixed, PassesOn, Queueing
from hwprofiles.engine.workloads.revisions import pod_metadata_of
from hwprofiles.engine.workloads.templates import Template, Workload
from hwprofiles.model import names
from hwprofiles.model.cluster import is_at_least
from hwprofiles.model.finding import Finding
from hwprofiles.model.kueue import LocalQueue
from hwprofiles.model.objects import dig, is_true, list_at, map_at, text_at
from hwprofiles.model.snapshot import Snapshot

_JOBS_MUTABLE_SINCE = 36  # MutablePodResourcesForSuspendedJobs is on by default from Kubernetes 1.36.
_POD_LEVEL = ("resources", "resourceClaims")


def frozen_changes(workload: Workload, old: Workload, snapshot: Snapshot) -> Iterator[Finding]:
    """For an update that switches, removes or refreshes a profile."""
    pairs = [(template, before) for template in workload.templates if (before := old.template(template.title))]
    cause = _frozen_by_operator(workload, old) or _frozen_by_kubernetes(pairs, old, snapshot)
    if not cause and snapshot.knows(LocalQueue):
        cause = _frozen_by_kueue(pairs, workload, old)
    if cause:
        message = (
            f"its profile cannot be changed, removed or refreshed, because {cause}. "
            f"Delete the {workload.kind.name} and recreate it with the profile that you want."
        )
        yield Finding(Code.FROZEN, message, ("metadata", "annotations"))


def _frozen_by_operator(workload: Workload, old: Workload) -> str:
    is_same = [each.node for each in workload.components] == [each.node for each in old.components]
    return "" if is_same else "its operator fixes its components when it is created"


def _frozen_by_kubernetes(pairs: list[tuple[Template, Template]], old: Workload, snapshot: Snapshot) -> str:
    fixed, kind = old.kind.fixed, old.kind.name
    if fixed is Fixed.NOTHING:
        return ""
    is_mutable = fixed is Fixed.JOB and old.kind.is_built_in and is_at_least(snapshot, _JOBS_MUTABLE_SINCE)
    is_waiting = old.kind.is_suspended(old.manifest) and not dig(old.manifest, "status", "startTime")
    for template, before in pairs:
        is_moved = not fields.agree(template, before, Part.PLACEMENT)
        is_resized = not fields.agree(template, before, Part.AMOUNTS)
        if is_resized and not is_mutable:
            return f"Kubernetes fixes a {kind}'s resources when it is created"
        if any((template.spec / field).get() != (before.spec / field).get() for field in _POD_LEVEL):
            return f"Kubernetes fixes a {kind}'s claims and pod-level resources when it is created"
        if not fields.agree(template, before, Part.PRIORITY):
            return f"Kubernetes fixes a {kind}'s priority class when it is created"
        if fixed is Fixed.POD and _leaves_profile(template, before):
            return "a pod's time limit, price and creator go by the profile that it was created with"
        if not fields.agree(template, before, Part.DEADLINE):
            return f"a {kind}'s pods keep the activeDeadlineSeconds that it was created with"
        if fixed is Fixed.POD and is_moved:
            return f"Kubernetes fixes a {kind}'s placement when it is created"
        is_changed = is_moved or is_resized or pod_metadata_of(template) != pod_metadata_of(before)
        if is_mutable and is_changed and not _is_idle(old):
            return f"Kubernetes lets a {kind}'s pod template change only while it is suspended and has no pods"
        if fixed is Fixed.JOB and is_changed and not is_mutable and not is_waiting:
            return f"Kubernetes fixes a {kind}'s pod template once it has started"
    return ""


def _frozen_by_kueue(pairs: list[tuple[Template, Template]], workload: Workload, old: Workload) -> str:
    queueing, kind = old.kind.queueing, old.kind.name
    labels, old_labels = workload.queue_labels, old.queue_labels
    queue, old_queue = labels.get(names.QUEUE_LABEL), old_labels.get(names.QUEUE_LABEL)
    if queueing is Queueing.NONE or not (queue or old_queue):
        return ""
    is_same = all(
        fields.agree(template, before, Part.AMOUNTS, Part.PLACEMENT, Part.PRIORITY) for template, before in pairs
    )
    if queueing is Queueing.POD_GROUP and not is_same:
        return f"Kueue fixes the resources and placement of a queued {kind}, also of one that joins a queue"
    if is_same and labels != old_labels and old.kind.passes_on is PassesOn.METADATA_ONCE:
        return "its operator passes on a new queue only together with new resources or placement"
    if old_queue and not queue and queueing in (Queueing.EACH_POD, Queueing.POD_GROUP):
        return f"Kueue never lets a {kind} leave the queues"
    if names.PRIORITY_LABEL in old_labels and names.PRIORITY_LABEL not in labels:
        return "Kueue never lets a priority be removed"
    gains_priority = names.PRIORITY_LABEL in labels and names.PRIORITY_LABEL not in old_labels
    if (queue != old_queue or gains_priority) and not _is_held(old):
        return f"Kueue fixes the queue and priority of a running {kind}"
    is_relabelled = any(pod_metadata_of(template) != pod_metadata_of(before) for template, before in pairs)
    if queueing is Queueing.SUSPEND and is_relabelled and not _is_held(old):
        return f"Kueue would give an admitted {kind}'s pods their old labels and annotations back"
    return ""


def _leaves_profile(template: Template, before: Template) -> bool:
    had, has = (
        [each.workload.metadata.label(key) for key in (names.PROFILE_LABEL, names.PROFILE_NAMESPACE_LABEL)]
        for each in (before, template)
    )
    return any(had) and had != has


def _is_idle(job: Workload) -> bool:
    status = map_at(job.manifest, "status")
    has_stopped = not status.get("startTime") or is_true(job.manifest, "Suspended")
    return job.kind.is_suspended(job.manifest) and has_stopped and not status.get("active")


def _is_held(workload: Workload) -> bool:
    if workload.kind.queueing is Queueing.SUSPEND:
        return workload.kind.is_suspended(workload.manifest)
    if workload.kind.queueing is Queueing.GATE:
        gates = list_at(workload.manifest, "spec", "schedulingGates")
        return any(text_at(gate, "name") == names.KUEUE_GATE for gate in gates)
    return not dig(workload.manifest, "status", "readyReplicas")
