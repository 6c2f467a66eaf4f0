"""The queues of a lent profile: which work comes through them, and which queue a person's work goes to."""

import hashlib
import re

from msgspec.structs import replace

from hwprofiles.engine.profiles import menu
from hwprofiles.engine.quotas.quota import OTHERS, Quota, Quotas, person_in
from hwprofiles.engine.workloads.claims import devices_of
from hwprofiles.engine.workloads.kinds import Queueing
from hwprofiles.engine.workloads.templates import Workload
from hwprofiles.model.kueue import ResourceFlavor
from hwprofiles.model.kueue_workload import QueuedWork
from hwprofiles.model.objects import controller_of
from hwprofiles.model.pod import Pod, hub_user_in
from hwprofiles.model.profile import Profile, profile_label
from hwprofiles.model.profile_quota import ProfileQuota
from hwprofiles.model.snapshot import Snapshot

INTERACTIVE_PRIORITY = "hwprofiles-interactive"
"""The WorkloadPriorityClass by which batch work gives way before workbenches and models."""
LONGEST_QUEUE = 54
"""It leaves room in a label for a person's suffix."""

_PERSONS_QUEUE = re.compile(r"(.+)-[0-9a-f]{8}")


def is_lent(profile: Profile) -> bool:
    return bool(profile.flavor and profile.queue)


def is_queued(pod: Pod, snapshot: Snapshot) -> bool:
    """Whether Kueue holds the pod in our place."""
    lent = snapshot.select(Profile, is_lent) if pod.queued_flavor else ()
    return any(profile_label(profile.flavor) == pod.queued_flavor for profile in lent)


def placed_by_flavor(profile: Profile, snapshot: Snapshot) -> Profile:
    """A lent profile as the Node profile that it was. Any other as it is."""
    flavor = snapshot.get(ResourceFlavor, profile.flavor) if is_lent(profile) else None
    return (
        replace(profile, queue="", node_selector=flavor.node_labels, tolerations=flavor.tolerations)
        if flavor
        else profile
    )


def queue_of(person: str, profile: Profile) -> str:
    """Service accounts share the project's own queue."""
    if person_in(person) == OTHERS:
        return profile.queue
    return f"{profile.queue[:LONGEST_QUEUE].rstrip('.')}-{hashlib.sha256(person.encode()).hexdigest()[:8]}"


def is_queue_of(profile: Profile, queue: str) -> bool:
    persons = _PERSONS_QUEUE.fullmatch(queue)
    return queue == profile.queue or (persons is not None and persons[1] == profile.queue[:LONGEST_QUEUE].rstrip("."))


def lent_through(queue: str, project: str | None, snapshot: Snapshot) -> Profile | None:
    lent = (profile for profile in snapshot.select(Profile, is_lent) if is_queue_of(profile, queue))
    return next(
        (each for each in lent if not project or each.namespace in menu.scope_of(project, snapshot.settings)), None
    )


def as_queued_for(profile: Profile, workload: Workload, creator: str, project: str, snapshot: Snapshot) -> Profile:
    """With the queue and the priority that this workload gets."""
    if not is_lent(profile):
        return profile
    # Admission resolves the quotas again for its warnings. Most projects have no limit for each person.
    written = (profile.default_quota, *(each.limits for each in snapshot.all(ProfileQuota, project)))
    may_have_limit = any(each and each.per_person is not None for each in written)
    quotas = Quotas.shared(snapshot).for_profile(profile, project) if may_have_limit else ()
    has_limit = any(quota.limits.per_person is not None for quota in quotas)
    keeps_running = workload.kind.queueing in (Queueing.EACH_POD, Queueing.POD_GROUP)
    is_interactive = keeps_running or any(template.purpose for template in workload.templates)
    if workload.kind.is_pod and not controller_of(workload.manifest):
        creator = hub_user_in(workload.metadata.annotations.map(), creator) or creator
    return replace(
        profile,
        queue=queue_of(creator, profile) if has_limit else profile.queue,
        priority_class=profile.priority_class or (INTERACTIVE_PRIORITY if is_interactive else ""),
    )


def pending_for(quota: Quota, snapshot: Snapshot) -> list[QueuedWork]:
    """In the order in which Kueue tries them."""
    found = snapshot.all(QueuedWork, quota.project) if quota.is_lent else ()
    pending = (work for work in found if work.is_pending and is_queue_of(quota.profile, work.queue))
    return sorted(pending, key=lambda work: (-work.priority, work.created, work.name))


def asked_by(work: QueuedWork, quota: Quota, snapshot: Snapshot) -> int:
    total = 0
    for each in work.pending:
        entries = ({"resourceClaimTemplateName": name} for name in each.claim_templates)
        claimed = [
            (one.resource, one.most or 0)
            for entry in entries
            for one in devices_of(entry, (), work.namespace, snapshot)
        ]
        total += each.count * sum(count for name, count in (*each.pod.devices.items(), *claimed) if name in quota.names)
    return total


def person_of(work: QueuedWork, snapshot: Snapshot) -> str:
    pod = snapshot.get(Pod, work.owner_name if work.owner_kind == "Pod" else f"{work.owner_name}-0", work.namespace)
    return max((each.pod.person for each in work.pending), default="") or (pod.person if pod else "")
