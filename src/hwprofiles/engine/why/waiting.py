"""Why pods wait for a node or in a queue: from `predict` where we may read enough, else from scheduler messages."""

import dataclasses
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from hwprofiles.engine.quotas.codes import QuotaCode
from hwprofiles.engine.quotas.queues import lent_through
from hwprofiles.engine.quotas.waiting import as_findings, why_queued
from hwprofiles.engine.scheduling import rollout
from hwprofiles.engine.scheduling.evaluation import SchedulingContext
from hwprofiles.engine.scheduling.pod_sets import pod_set_of, pod_sets_of
from hwprofiles.engine.scheduling.predict import predict_pods
from hwprofiles.engine.scheduling.prediction import FitCode, Prediction, Verdict
from hwprofiles.engine.scheduling.shape import PodSet
from hwprofiles.engine.scheduling.unchecked import KUEUE_GATES
from hwprofiles.engine.simulation import alternatives
from hwprofiles.engine.simulation.alternatives import Alternative
from hwprofiles.engine.simulation.simulation import Simulation
from hwprofiles.engine.why import scheduler_messages
from hwprofiles.engine.why.evidence import Evidence
from hwprofiles.engine.why.explanation import Stage, WhyCode
from hwprofiles.engine.workloads import revisions
from hwprofiles.engine.workloads.catalog import POD_KIND, kind_of
from hwprofiles.engine.workloads.templates import Workload
from hwprofiles.model.finding import Finding
from hwprofiles.model.kueue_workload import QueuedWork
from hwprofiles.model.names import CREATED_BY
from hwprofiles.model.objects import Json, condition_of, dig, int_at, is_true, list_at, map_at, name_of, text_at
from hwprofiles.model.pod import Pod
from hwprofiles.model.text import quoted

# The Job controller caps its backoff at a minute. The others use client-go's default, which is 1000 s.
_LONGEST_BACKOFF = {"Job": "a minute"}
_USUAL_LONGEST_BACKOFF = "17 minutes"


class WaitingPods:
    """Each public method adds its causes to a stage, and returns the new stage."""

    def __init__(self, evidence: Evidence, workload: Workload, context: SchedulingContext) -> None:
        self.evidence = evidence
        self.workload = workload
        self._project = context.project or ""
        self.context = context
        self._snapshot = context.snapshot
        self._pods = [pod for pod in evidence.pods if not POD_KIND.ending(pod)]
        self._pod_names = [name_of(pod) for pod in self._pods if dig(pod, "metadata", "uid") or dig(pod, "status")]
        placed = sum(bool(dig(pod, "spec", "nodeName")) for pod in self._pods)
        creator = workload.metadata.annotation(CREATED_BY)
        self._simulation = Simulation(
            self._project, context.capacity, context.snapshot, None, self._pod_names, placed, creator
        )

    def unscheduled(self, stage: Stage, pods: Sequence[Json]) -> Stage:
        # Their queue, if any, has admitted them.
        pod_sets = [replace(each, shape=replace(each.shape, queue="")) for each in self._grouped(pods)]
        context = dataclasses.replace(self.context, pods_exist=bool(dig(pods[0], "metadata", "uid")))
        answer = predict_pods(pod_sets, context)
        message = text_at(condition_of(pods[0], "PodScheduled"), "message")
        reported = list(scheduler_messages.from_scheduler(message, pod_sets[0].shape)) if message else []
        causes = [
            Finding(WhyCode.PREEMPTING, f"Pods of lower priority are leaving {node} to make room for it.")
            for node in {text_at(pod, "status", "nominatedNodeName") for pod in pods} - {""}
        ]
        if answer.verdict in (Verdict.READY, Verdict.UNKNOWN):
            causes += (*reported, *(each for each in answer.reasons if each.code == FitCode.PROFILE_STATUS))
            if any(reason.code == FitCode.IN_USE for reason in reported) and self._old_pods():
                causes.append(rollout.MAY_BE_BLOCKED)
            events = self.evidence.events_of(pods[:1])
            failed = [event.message for event in events if event.reason == "FailedResourceClaimCreation"]
            if failed and not message:  # The scheduler reports on a pod only once it has its claims.
                causes.insert(0, Finding(FitCode.CLAIM_MISSING, f"Its ResourceClaim cannot be created: {failed[-1]}"))
            elif not message:
                scheduler = quoted(text_at(pods[0], "spec", "schedulerName") or "default-scheduler")
                message = (
                    f"The scheduler {scheduler} has not looked at it yet. If that lasts, check that it is running."
                )
                causes.append(Finding(WhyCode.NOT_YET_SCHEDULED, message))
        else:
            causes += self._deciding_reasons(answer, pod_sets, context)
            unexplained = scheduler_messages.BEYOND_PREDICTION - {reason.code for reason in causes}
            causes += (each for each in reported if each.code in unexplained)
        causes += scheduler_messages.from_autoscalers(self.evidence.events_of(pods[:1]))
        return self._with(stage, answer, pod_sets, causes)

    def queued(self, stage: Stage, entry: Json) -> Stage:
        """`entry` is Kueue's Workload."""
        work = QueuedWork.from_wire(entry)
        if work.is_pending and (profile := lent_through(work.queue, self._project, self._snapshot)):
            snapshot = self.evidence.project.quotas.snapshot
            for quota, held in self.evidence.project.line.tallies.items():
                if quota.profile.key == profile.key:
                    return self._held(stage, [why_queued(work, quota, held, snapshot)], self._pod_sets_of(entry))
        # Once it has quota, the remaining quota no longer includes its own share, so counting would mislead.
        if not is_true(entry, "QuotaReserved"):
            pod_sets = self._pod_sets_of(entry)
            context = dataclasses.replace(
                self.context, is_gang=True, queues_templates=not self._pod_names, pods_exist=bool(self._pod_names)
            )
            stage = self._in_queue(stage, text_at(entry, "spec", "queueName"), pod_sets, context)
        return replace(stage, causes=(*stage.causes, *_from_kueue(entry)))

    def gated(self, stage: Stage, pod: Json, queue: str) -> Stage:
        """A pod that its queue holds back."""
        return self._in_queue(stage, queue, [self._pod_set(pod)], dataclasses.replace(self.context, pods_exist=True))

    def held_by_quota(self, stage: Stage, pods: Sequence[Json]) -> Stage:
        causes = list(as_findings(self.evidence.project.waiting, set(map(name_of, pods))))
        if any(cause.code in (QuotaCode.FULL, QuotaCode.PERSON) for cause in causes) and self._old_pods():
            causes.append(rollout.MAY_BE_BLOCKED)
        return self._held(stage, causes, self._grouped(pods))

    def _held(self, stage: Stage, causes: list[Finding], pod_sets: Sequence[PodSet]) -> Stage:
        """With what would still keep the pods from a node, once their quota has room."""
        answer = predict_pods(pod_sets, dataclasses.replace(self.context, pods_exist=True))
        causes += answer.reasons if answer.verdict is Verdict.UNFIT else ()
        return replace(self._with(stage, answer, pod_sets, causes), without_room=pod_sets)

    def _pod_sets_of(self, entry: Json) -> list[PodSet]:
        queue = text_at(entry, "spec", "queueName")
        found = (
            (self._pod_set(map_at(each, "template"), dig(each, "count")), each)
            for each in list_at(entry, "spec", "podSets")
        )
        return [
            replace(
                own,
                shape=replace(own.shape, queue=queue),
                name=text_at(each, "name"),
                min_count=int_at(each, "minCount"),
            )
            for own, each in found
        ]

    def without_pods(self, stage: Stage) -> Stage:
        answer = self._simulation.predict(self.workload)
        pod_sets = pod_sets_of(self.workload, self._project, self._snapshot)
        return replace(self._with(stage, answer, pod_sets, answer.reasons), prediction=answer)

    def over_quota(self, stage: Stage, maker: Json) -> Stage:
        """`maker` is the Job, ReplicaSet or the like whose pods a ResourceQuota has refused."""
        pod_set, kind = self._pod_set(map_at(maker, "spec", "template")), text_at(maker, "kind")
        answer = predict_pods([pod_set], self.context)
        causes = self._deciding_reasons(answer, [pod_set], self.context)
        message = (
            f"The {kind} controller backs off: it tries again after a pause that doubles, up to "
            f"{_LONGEST_BACKOFF.get(kind, _USUAL_LONGEST_BACKOFF)}, so pods may start that long after the quota has "
            "room. A quota is no queue, and what has waited longest does not go first."
        )
        return self._with(stage, answer, [pod_set], [*causes, Finding(WhyCode.BACKOFF, message)])

    def ways_out(self, pod_sets: Sequence[PodSet]) -> tuple[Alternative | None, tuple[Alternative, ...]]:
        own = pod_sets_of(self.workload, self._project, self._snapshot)
        current = next(filter(None, (each.profile for each in (*pod_sets, *own))), None)
        is_stored = self._pod_names or dig(self.workload.manifest, "metadata", "uid")
        simulation = dataclasses.replace(self._simulation, stored=self.workload if is_stored else None)
        return alternatives.ways_out(simulation, self.workload, current)

    def _with(self, stage: Stage, answer: Prediction, pod_sets: Sequence[PodSet], causes: Sequence[Finding]) -> Stage:
        return replace(
            stage,
            causes=(*stage.causes, *causes),
            not_considered=answer.not_considered,
            without_room=None if answer.verdict is Verdict.READY else pod_sets,
        )

    def _pod_set(self, pod: Json, pods: object = 1) -> PodSet:
        return pod_set_of(pod, pods if isinstance(pods, int) else 1, self._project, self._snapshot)

    def _grouped(self, pods: Sequence[Json]) -> list[PodSet]:
        """Pods that differ only in their metadata are one set, under the first one's name."""
        found: dict[str, PodSet] = {}
        for pod in pods:
            own = replace(self._pod_set(pod), name=name_of(pod))
            likeness = repr(replace(own.shape, labels={}, annotations={}))
            found[likeness] = replace(known, count=known.count + 1) if (known := found.get(likeness)) else own
        return list(found.values())

    def _in_queue(self, stage: Stage, queue: str, pod_sets: Sequence[PodSet], context: SchedulingContext) -> Stage:
        pod_sets = [replace(each, shape=replace(each.shape, queue=queue or each.shape.queue)) for each in pod_sets]
        answer = predict_pods(pod_sets, context)
        return self._with(stage, answer, pod_sets, answer.reasons)

    def _deciding_reasons(
        self, answer: Prediction, pod_sets: Sequence[PodSet], context: SchedulingContext
    ) -> Sequence[Finding]:
        """Waiting for others to end does not help where the workload's own pods hold the room."""
        if answer.verdict is not Verdict.BUSY or not self._pods:
            return answer.reasons
        if (old := self._old_pods()) and self._fits_without(old, pod_sets[0], context):
            return (rollout.BLOCKED,)
        # With its queue, it would be counted a second time.
        whole = None if self.workload.queue_labels else self._simulation.predict(self.workload)
        return whole.reasons if whole and whole.verdict is Verdict.UNFIT else answer.reasons

    def _old_pods(self) -> list[Json]:
        """The running pods of an older template, if the rolling update ends none of them before a new one is ready."""
        members = self.evidence.members
        newest = revisions.newest_hash(member for member in members if member.get("kind") == "ReplicaSet")
        placed = [pod for pod in self._pods if dig(pod, "spec", "nodeName")]
        old = [pod for pod in placed if revisions.is_outdated(pod, newest)]
        for member in members if old else ():
            if (kind := kind_of(member, self._snapshot)) and kind.rolls_out:
                owner = Workload(member, kind)
                pods = sum(template.replicas or 0 for template in owner.templates)
                return old if len(placed) <= pods - (rollout.max_unavailable(owner, pods) or 0) else []
        return []

    def _fits_without(self, old: Sequence[Json], waiting: PodSet, context: SchedulingContext) -> bool:
        ending = [found for pod in old if (found := self._snapshot.get(Pod, name_of(pod), self._project))]
        freed = dataclasses.replace(context.without(ending, self._grouped(old)), ended=self._grouped(old))
        return predict_pods([replace(waiting, count=1)], freed).verdict is Verdict.READY


def gates_of(pod: Json) -> list[str]:
    return [text_at(gate, "name") for gate in list_at(pod, "spec", "schedulingGates")]


def is_kueues(gate: str) -> bool:
    return gate.startswith(KUEUE_GATES)


def _from_kueue(entry: Json) -> Iterator[Finding]:
    subject = f"Kueue's Workload {quoted(name_of(entry))}"
    waiting_checks = [check for check in list_at(entry, "status", "admissionChecks") if dig(check, "state") != "Ready"]
    if dig(entry, "spec", "active") is False:
        yield Finding(WhyCode.NOT_ADMITTED, f"{subject} is deactivated. Set its spec.active to true to queue it again.")
    elif is_true(entry, "QuotaReserved"):
        for check in waiting_checks:
            state = f"{quoted(text_at(check, 'name'))} is {text_at(check, 'state')}"
            yield Finding(
                WhyCode.NOT_ADMITTED,
                f"It has quota, but the admission check {state}. {text_at(check, 'message')}".strip(),
            )
    elif message := text_at(condition_of(entry, "QuotaReserved"), "message"):
        yield Finding(WhyCode.NOT_ADMITTED, f"Kueue says: {message}")
    else:
        yield Finding(
            WhyCode.NOT_ADMITTED, f"{subject} waits its turn in {quoted(text_at(entry, 'spec', 'queueName'))}."
        )
    if (evicted := condition_of(entry, "Evicted")).get("status") == "True":
        yield Finding(
            WhyCode.NOT_ADMITTED, f"Kueue evicted it ({text_at(evicted, 'reason')}): {text_at(evicted, 'message')}"
        )
