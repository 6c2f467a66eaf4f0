"""The Cohorts, ClusterQueues and LocalQueues of one lent profile.

One Cohort holds the GPUs that nobody is guaranteed. Under it, each project has a ClusterQueue with its guarantee. A
project that limits each person has a Cohort with its guarantee instead, and under that a ClusterQueue for each person.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from hwprofiles.engine.lending.hardware import FlavorHardware
from hwprofiles.engine.profiles.exemption import is_exempt
from hwprofiles.engine.quotas import queues, tally
from hwprofiles.engine.quotas.codes import QuotaCode
from hwprofiles.engine.quotas.quota import Quota, Quotas, default_for, resolve
from hwprofiles.engine.quotas.tally import Tally
from hwprofiles.engine.sharing.audience import audience_of
from hwprofiles.model import names, syntax
from hwprofiles.model.amounts import is_bytes
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.dra import class_in
from hwprofiles.model.finding import Finding, Fix, warning
from hwprofiles.model.kueue import ClusterQueue, Cohort, KueueObject, LocalQueue, WorkloadPriorityClass
from hwprofiles.model.kueue_config import quota_rules
from hwprofiles.model.kueue_workload import QueuedWork
from hwprofiles.model.node import Node
from hwprofiles.model.objects import Json
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile import Profile, profile_label
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted

_INTERACTIVE = 10_000
_MOST_RESOURCES = 64  # Kueue's limit for one resource group.


def kueue_manifest(model: type[KueueObject], name: str, namespace: str = "", **fields: object) -> Json:
    metadata = {
        "name": name,
        **({"namespace": namespace} if namespace else {}),
        "labels": {names.MANAGED_BY: "hwprofiles"},
    }
    return {"apiVersion": model.api.api_version, "kind": model.api.kind, "metadata": metadata, **fields}


def counted_as(resource: str, snapshot: Snapshot) -> str:
    """The name under which Kueue counts it. Empty for a DeviceClass that its configuration does not map."""
    if not (device_class := class_in(resource)):
        return resource
    rules = quota_rules(snapshot)
    return rules.device_classes.get(device_class, "") if rules else ""


class Arrangement:
    def __init__(self, profile: Profile, quotas: Quotas) -> None:
        self.profile = profile
        self._snapshot = snapshot = quotas.snapshot
        self._audience = set(audience_of(profile, snapshot))
        projects = sorted(self._audience | {each.name for each in snapshot.all(Namespace)})
        self.held: dict[Quota, Tally] = {}
        for project in projects:
            found = quotas.for_profile(profile, project)
            # A project outside the audience has no quota, but what it holds takes room.
            quota = found[0] if found else resolve(default_for(profile, project), snapshot)
            if isinstance(quota, Quota) and not is_exempt(project, snapshot):
                self.held[quota] = tally.count(quota, quotas, filter(tally.has_started, snapshot.all(Pod, project)))

    @cached_property
    def hardware(self) -> FlavorHardware:
        return FlavorHardware(next(iter(self.held)), self._snapshot)

    @property
    def guaranteed(self) -> int:
        return sum(map(self._guarantee, self.held))

    def oversold(self) -> Finding | None:
        if not self.held or not self._snapshot.knows(Node) or self.guaranteed <= self.hardware.total:
            return None
        cause = (
            f"The guarantees for profile {quoted(self.profile.name)} add up to {self.guaranteed}, and its "
            f"nodes and pools have {self.hardware.total}. A project within its guarantee may have to wait."
        )
        return warning(QuotaCode.OVERSOLD, cause, fix=Fix("Lower some of them.", "hwp quota get -A"))

    def lent(self) -> dict[str, int]:
        """By project. Borrowers first take what nobody is guaranteed, and then from each owner by what is idle."""
        idle = {quota.project: max(0, self._guarantee(quota) - held.used) for quota, held in self.held.items()}
        all_idle, used = sum(idle.values()), sum(held.used for held in self.held.values())
        lent = min(all_idle, used + all_idle - max(self.hardware.total, self.guaranteed)) if self.held else 0
        shares = {}
        for project, own in idle.items():
            shares[project] = -(-lent * own // all_idle) if lent > 0 and own else 0
            lent, all_idle = lent - shares[project], all_idle - own
        return shares

    def manifests(self) -> Iterator[Json]:
        if not self.held or not (resource := counted_as(next(iter(self.held)).resource, self._snapshot)):
            return
        description = "Workbenches and models, which give way only after batch work."
        yield kueue_manifest(
            WorkloadPriorityClass, queues.INTERACTIVE_PRIORITY, value=_INTERACTIVE, description=description
        )
        # What a project holds outside the queue takes room that Kueue does not count.
        taken = sum(max(self._guarantee(quota), held.outside.total()) for quota, held in self.held.items())
        spare = {resource: {"nominalQuota": max(0, self.hardware.total - taken)}}
        yield kueue_manifest(Cohort, self._name(), spec={"resourceGroups": [self._group(spare)]})
        for quota, held in self.held.items():
            if quota.project in self._audience:
                yield from self._of_project(quota, held, resource)

    def _of_project(self, quota: Quota, held: Tally, resource: str) -> Iterator[Json]:
        outside, most, per_person = held.outside.total(), quota.with_borrowing, quota.limits.per_person
        nominal = max(0, self._guarantee(quota) - outside)
        share = {"nominalQuota": nominal}
        if most is not None:
            share["borrowingLimit"] = max(0, most - outside - nominal)
        people = self._queues_of_people(quota)
        if per_person is None and not people:
            yield from self._queue(quota, self.profile.queue, self._name(), {resource: share})
            return
        cohort = self._name(quota.project)
        yield kueue_manifest(
            Cohort, cohort, spec={"parentName": self._name(), "resourceGroups": [self._group({resource: share})]}
        )
        held_outside = Counter[str]()
        for person, count in held.outside.items():
            held_outside[queues.queue_of(person, self.profile)] += count
        for queue in (self.profile.queue, *sorted(people)):
            limit = {} if per_person is None else {"borrowingLimit": max(0, per_person - held_outside[queue])}
            yield from self._queue(quota, queue, cohort, {resource: {"nominalQuota": 0, **limit}})

    def _queues_of_people(self, quota: Quota) -> set[str]:
        """Admission names one in a workload, and we make it when we see that. It stays while the limit does."""
        snapshot, project, flavor = self._snapshot, quota.project, profile_label(self.profile.flavor)
        work = snapshot.all(QueuedWork, project)
        # Only admission gives the flavor's label, so nobody gets a queue by naming one.
        named = {
            each.queue for each in work if any(pods.pod.labels.get(names.FLAVOR) == flavor for pods in each.pending)
        }
        named.update(
            pod.labels.get(names.QUEUE_LABEL, "") for pod in snapshot.all(Pod, project) if pod.queued_flavor == flavor
        )
        kept = {queue.name for queue in snapshot.all(LocalQueue, project) if queue.is_ours}
        named |= kept if quota.limits.per_person is not None else kept.intersection(each.queue for each in work)
        return {name for name in named if queues.is_queue_of(self.profile, name)} - {self.profile.queue}

    def _queue(self, quota: Quota, local_name: str, cohort: str, share: Json) -> Iterator[Json]:
        name = self._name(quota.project, *([] if local_name == self.profile.queue else [local_name.rpartition("-")[2]]))
        offered = self.hardware.other_resources.union(each.resource for each in self.profile.ranges)
        # A pool that has no nodes yet may offer more than we know of, such as EFA devices.
        wanted = sorted(self._requested_in(quota.project) - offered)
        others = [each for each in (*sorted(offered), *wanted) if each not in quota.names and each not in share]
        # Each queue has its own, since Kueue takes nothing back for work that borrows any resource.
        plenty = {
            each: {"nominalQuota": "64Pi" if is_bytes(each) else "1G", "lendingLimit": 0}
            for each in others[: _MOST_RESOURCES - len(share)]
        }
        spec = {
            "cohortName": cohort,
            "namespaceSelector": {"matchLabels": {names.NAMESPACE_NAME_LABEL: quota.project}},
            "preemption": {"reclaimWithinCohort": "Any"},
            "resourceGroups": [self._group(share | plenty)],
        }
        yield kueue_manifest(ClusterQueue, name, spec=spec)
        local = {"clusterQueue": name, "stopPolicy": "Hold" if quota.is_budget_spent else "None"}
        yield kueue_manifest(LocalQueue, local_name, quota.project, spec=local)

    def _requested_in(self, project: str) -> set[str]:
        work = (
            each for each in self._snapshot.all(QueuedWork, project) if queues.is_queue_of(self.profile, each.queue)
        )
        pods = [pods.pod for each in work for pods in each.pending]
        pods += (pod for pod in self._snapshot.all(Pod, project) if pod.queued_flavor and pod.unplaced)
        return {name for pod in pods for name in pod.requests} - {"pods"}

    def _guarantee(self, quota: Quota) -> int:
        return (quota.limits.gpus or 0) if quota.project in self._audience else 0

    def _group(self, quotas: Json) -> Json:
        resources = [{"name": name, **quota} for name, quota in quotas.items()]
        return {"coveredResources": list(quotas), "flavors": [{"name": self.profile.flavor, "resources": resources}]}

    def _name(self, *parts: str) -> str:
        """Kueue copies a ClusterQueue's name into a label."""
        return syntax.shortened(".".join(("hwprofiles", self.profile.flavor, *parts)), syntax.LONGEST_LABEL)


def arrangements(quotas: Quotas) -> list[Arrangement]:
    """Of profiles that name the same flavor, the first decides."""
    lent = sorted(quotas.snapshot.select(Profile, queues.is_lent), key=lambda profile: profile.key, reverse=True)
    return [Arrangement(profile, quotas) for profile in {profile.flavor: profile for profile in lent}.values()]
