"""Admits a manifest, and then predicts its pods. Every command and page that asks "would it run?" asks here."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Self

from msgspec.structs import replace

from hwprofiles.engine.admission.admit import admit
from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.request import Decision, Request
from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.scheduling.evaluation import SchedulingContext
from hwprofiles.engine.scheduling.largest import largest_for_all
from hwprofiles.engine.scheduling.pod_sets import pod_sets_of, within_object_quota
from hwprofiles.engine.scheduling.predict import predict_pods
from hwprofiles.engine.scheduling.prediction import Gap, Prediction, Verdict
from hwprofiles.engine.scheduling.quota import with_quota_returned
from hwprofiles.engine.scheduling.rollout import rolled_out
from hwprofiles.engine.scheduling.shape import PodSet, first_pods
from hwprofiles.engine.workloads.catalog import kind_of
from hwprofiles.engine.workloads.kinds import Queueing
from hwprofiles.engine.workloads.owner_tree import OwnerTree
from hwprofiles.engine.workloads.revisions import Restart, restart_between
from hwprofiles.engine.workloads.templates import Workload
from hwprofiles.model.finding import Finding, errors_in
from hwprofiles.model.objects import Json, dig, map_at
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot


@dataclasses.dataclass(frozen=True)
class Simulation:
    project: str
    capacity: Capacity
    snapshot: Snapshot
    stored: Workload | None = None
    """The workload as it is now, where the question is about changing it."""
    own_pods: Sequence[str] = ()
    placed_pods: int = 0
    """How many of those have a node."""
    user: str = ""
    """Who would create it. A quota's limit for each person counts what they hold."""

    @classmethod
    def of_change(cls, tree: OwnerTree, capacity: Capacity, snapshot: Snapshot) -> Self:
        stored = Workload(tree.manifest, tree.kind)
        return cls(tree.namespace, capacity, snapshot, stored, tree.pod_names, tree.placed_pods, tree.creator)

    def submit(self, manifest: Json, *, as_new: bool = False) -> "Submission":
        """As an update of the stored workload, if there is one."""
        if self.stored and not as_new:
            return Submission(self, admit(Request(manifest, self.project, old=self.stored.manifest), self.snapshot))
        fresh = {key: value for key, value in manifest.items() if key != "status"}
        fresh["metadata"] = {key: value for key, value in map_at(manifest, "metadata").items() if key != "uid"}
        return Submission(self, admit(Request(fresh, self.project, user=self.user), self.snapshot), is_new=True)

    def predict(self, admitted: Workload, *, recreated: bool = False, with_size: bool = False) -> Prediction:
        """For a workload that we or the cluster have admitted. Raises ValueError if its amounts are unreadable.

        Its own pods are replaced as its kind does that, or all at once if it is `recreated`. `with_size` also looks for
        a smaller size, if it would not start.
        """
        project, snapshot, stored, kind = self.project, self.snapshot, self.stored, admitted.kind
        pod_sets = pod_sets_of(admitted, project, snapshot)
        if not (stored or self.own_pods or dig(admitted.manifest, "metadata", "uid")):
            pod_sets = [within_object_quota(each, admitted, snapshot) for each in pod_sets]
        queues_templates = kind.is_gang and kind.queueing is not Queueing.POD_GROUP
        gangs = kind.gangs(admitted.manifest)
        context = SchedulingContext(project, self.capacity, snapshot, kind.is_gang, gangs, queues_templates)
        pods = [pod for name in self.own_pods if (pod := snapshot.get(Pod, name, project)) and not pod.is_finished]
        old_sets = pod_sets_of(stored, project, snapshot) if stored else []
        # Someone who may not list all pods still knows how many of them are their own.
        present = len(pods) if snapshot.knows(Pod) else len(self.own_pods)
        placed = sum(bool(pod.node) for pod in pods) if snapshot.knows(Pod) else self.placed_pods
        freed = context.without(pods, first_pods(old_sets or pod_sets, present), self.own_pods) if present else context
        freed = dataclasses.replace(freed, ended=first_pods(old_sets or pod_sets, placed) if placed else ())
        if own_waiting := [pod for pod in pods if not pod.node]:
            context = dataclasses.replace(context, capacity=self.capacity.without(own_waiting))

        def answer(sets: Sequence[PodSet]) -> Prediction:
            if recreated or not (stored and present):
                return predict_pods(sets, freed)
            has_same_shapes = [each.shape for each in sets] == [each.shape for each in old_sets]
            if has_same_shapes and restart_between(stored, admitted) is Restart.NONE:
                return _scaled(sets, present, placed, context, freed)
            return rolled_out(admitted, sets, pods, context, freed)

        prediction = answer(pod_sets)
        if with_size and prediction.verdict not in (Verdict.READY, Verdict.UNKNOWN):
            size = largest_for_all(pod_sets, lambda sets: answer(sets).verdict is Verdict.READY, snapshot)
            prediction = replace(prediction, largest_now=size)
        fewer = sum(each.count for each in old_sets) - prediction.pods
        return replace(prediction, ending=max(0, min(fewer, present - prediction.pods)))


def _scaled(
    pod_sets: Sequence[PodSet], present: int, placed: int, context: SchedulingContext, freed: SchedulingContext
) -> Prediction:
    """The pods that have a node stay there, and only the others are to be placed."""
    pods = sum(each.count for each in pod_sets)
    anew = predict_pods(pod_sets, dataclasses.replace(freed, counts_waiting=pods > placed))
    if not (placed and pods) or anew.verdict is Verdict.UNFIT:
        return anew
    if len(pod_sets) > 1:
        gap = Finding(Gap.CONSTRAINTS, "Its running pods are counted as if they were placed again.")
        return replace(anew, not_considered=(*anew.not_considered, gap))
    if pods <= placed:
        return Prediction(Verdict.READY, pods, pods)
    waiting = replace(pod_sets[0], count=present - placed)
    snapshot = with_quota_returned(context.snapshot, context.project or "", [waiting])
    more = predict_pods([replace(waiting, count=pods - placed)], dataclasses.replace(context, snapshot=snapshot))
    return replace(more, pods=pods, placed=None if more.placed is None else more.placed + placed)


@dataclasses.dataclass(frozen=True)
class Submission:
    """Admission's answer to a manifest."""

    simulation: Simulation
    decision: Decision
    is_new: bool = False

    @cached_property
    def workload(self) -> Workload | None:
        """As admitted. None if it is refused."""
        kind = kind_of(self.decision.manifest, self.simulation.snapshot)
        return Workload(self.decision.manifest, kind) if kind and self.decision.allowed else None

    @property
    def profile(self) -> Profile | None:
        return next((each.profile for each in self.decision.injected if not each.template.coordinates), None)

    @property
    def is_frozen(self) -> bool:
        """Whether the update is refused because only a new workload can have it."""
        return any(finding.code is Code.FROZEN for finding in self.decision.findings)

    def prediction(self, *, with_size: bool = False) -> Prediction:
        """A refused workload is unfit, with admission's own codes."""
        if self.workload:
            return self.simulation.predict(self.workload, recreated=self.is_new, with_size=with_size)
        refusals = errors_in(self.decision.findings)
        reasons = (Finding(each.code, f"It would be refused: {each.cause}", fix=each.fix) for each in refusals)
        return Prediction(Verdict.UNFIT, 0, 0, tuple(reasons))
