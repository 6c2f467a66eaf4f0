"""A rolling update replaces pods one after another, so the new ones need room while old ones are still there."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from hwprofiles.engine.scheduling.evaluation import Evaluation, SchedulingContext
from hwprofiles.engine.scheduling.predict import predict_pods
from hwprofiles.engine.scheduling.prediction import FitCode, Gap, Prediction, Verdict
from hwprofiles.engine.scheduling.shape import PodSet
from hwprofiles.engine.workloads.kinds import Queueing
from hwprofiles.engine.workloads.templates import Workload
from hwprofiles.model.amounts import added
from hwprofiles.model.finding import Finding
from hwprofiles.model.objects import Json, dig
from hwprofiles.model.pod import Pod
from hwprofiles.model.selectors import selects
from hwprofiles.model.text import quoted

_WAY_OUT = "Set the Deployment's strategy.type to Recreate, or raise rollingUpdate.maxUnavailable (to 1 for one pod)."
BLOCKED = Finding(
    FitCode.ROLLOUT,
    "Its new pod needs the room that its own old pod holds, and the rolling update keeps the old pod until the new "
    f"one is ready, so it never ends by itself. {_WAY_OUT}",
)
MAY_BE_BLOCKED = Finding(
    FitCode.ROLLOUT,
    f"The rolling update keeps its old pod until the new one is ready. If the old one holds the room: {_WAY_OUT}",
)
_MAY_STALL = Finding(
    Gap.ORDER, "Its new pods fit once all old ones have ended, but may not while these are replaced one by one."
)
_DEFAULT_SHARE = "25%"


def max_unavailable(workload: Workload, pods: int) -> int | None:
    """How many old pods end before any new one is ready. None if the kind's operator decides that."""
    kind, spec = workload.kind, workload.manifest.get("spec")
    if not kind.is_built_in:
        return 1 if kind.queueing is Queueing.POD_GROUP else None  # Such an operator makes StatefulSets.
    if not kind.rolls_out or dig(spec, "strategy", "type") == "Recreate":
        return pods
    if not kind.children:
        return 1  # It has no ReplicaSets to run old and new side by side.
    rolling: Json = dig(spec, "strategy", "rollingUpdate") or {}
    unavailable = _hundredths(dig(rolling, "maxUnavailable"), pods) // 100
    return unavailable or int(not _hundredths(dig(rolling, "maxSurge"), pods))


def _hundredths(written: object, pods: int) -> int:
    if isinstance(written, int):
        return written * 100
    percent = str(written or _DEFAULT_SHARE).removesuffix("%")
    return int(percent) * pods if percent.isdecimal() else 0


def rolled_out(
    workload: Workload,
    pod_sets: Sequence[PodSet],
    old: Sequence[Pod],
    context: SchedulingContext,
    freed: SchedulingContext,
) -> Prediction:
    """`context` still has the `old` pods, and in `freed` they have ended."""
    in_the_end = predict_pods(pod_sets, freed)
    unavailable = max_unavailable(workload, in_the_end.pods)
    if not context.capacity.knows_use:
        is_decided = unavailable != 0 or in_the_end.verdict in (Verdict.BUSY, Verdict.UNFIT)
        return in_the_end if is_decided else _without_nodes(in_the_end, predict_pods(pod_sets, context))
    # Waiting pods get their chance only where an old pod ends before a new one has a node.
    if in_the_end.may_lose_room and unavailable == 0:
        beside = predict_pods(pod_sets, context)
        if beside.verdict is Verdict.READY or not beside.placed:
            alone = predict_pods(pod_sets, dataclasses.replace(freed, counts_waiting=False))
            rolled = _one_by_one(alone, workload, pod_sets, old, context)
            return rolled if rolled.verdict is not Verdict.READY or beside.verdict is Verdict.READY else in_the_end
    return _one_by_one(in_the_end, workload, pod_sets, old, context)


def _one_by_one(
    in_the_end: Prediction,
    workload: Workload,
    pod_sets: Sequence[PodSet],
    old: Sequence[Pod],
    context: SchedulingContext,
) -> Prediction:
    """Whether the rollout gets as far as `in_the_end`, the prediction with all `old` pods gone."""
    running, pods = [pod for pod in old if pod.node], in_the_end.pods
    unavailable = max_unavailable(workload, pods)
    ends_first = unavailable is not None and unavailable >= pods
    if in_the_end.verdict is not Verdict.READY or ends_first or not pod_sets:
        return in_the_end
    beside = Evaluation(pod_sets, context)
    keeps_old_pods = running and not unavailable
    if keeps_old_pods and (held := _held_volume(in_the_end, beside, running, by_operator=unavailable is None)):
        return held
    is_plain = _is_plain(beside, running, has_waiting=len(old) > len(running) and not workload.kind.children)
    if not running and in_the_end.pods <= beside.quota.pods_now.low:
        return in_the_end
    ended_first = unavailable if unavailable and is_plain else 0
    if beside.placed.low + ended_first >= pods and not _spreads_over(beside, running):
        return in_the_end
    if unavailable is None:
        message = (
            f"Its new pods fit only once the old ones have ended, which the {workload.kind.name}'s operator decides."
        )
        return replace(in_the_end, not_considered=(Finding(Gap.ORDER, message), *in_the_end.not_considered))
    if unavailable == 0 and beside.placed.high == 0 and len(running) <= pods:
        first_pod = [replace(pod_sets[0], count=1)]
        if beside.verdict is Verdict.SCALABLE or Evaluation(first_pod, context).verdict.would_start:
            return replace(in_the_end, verdict=Verdict.SCALABLE, placed=0, reasons=beside.reasons())
        return replace(in_the_end, verdict=Verdict.BUSY, placed=0, reasons=(BLOCKED,))
    if is_plain and _spare_at_worst(beside, running) + unavailable > max(0, pods - len(running)):
        return in_the_end
    return _unknown(in_the_end, _MAY_STALL)


def _unknown(in_the_end: Prediction, gap: Finding) -> Prediction:
    return replace(in_the_end, verdict=Verdict.UNKNOWN, placed=None, not_considered=(gap, *in_the_end.not_considered))


def _without_nodes(in_the_end: Prediction, beside: Prediction) -> Prediction:
    """A member does not know the old pods' nodes, but only whether the new ones fit `beside` them, and without them."""
    if beside.verdict is Verdict.UNKNOWN or beside.verdict.would_start:
        return beside
    if beside.placed == 0 and in_the_end.verdict is Verdict.READY:
        return replace(in_the_end, verdict=Verdict.BUSY, placed=0, reasons=(BLOCKED,))
    if beside.placed == 0:
        return replace(beside, reasons=(MAY_BE_BLOCKED, *beside.reasons))
    return replace(_unknown(in_the_end, _MAY_STALL), reasons=(MAY_BE_BLOCKED,))


def _held_volume(
    in_the_end: Prediction, beside: Evaluation, running: Sequence[Pod], *, by_operator: bool
) -> Prediction | None:
    """An old pod keeps a claim for itself (ReadWriteOncePod), or for its node (ReadWriteOnce)."""
    for pod_set in beside.pod_sets:
        reached = {node for node, pods in beside.placement(pod_set.shape).room.items() if pods}
        own = {pod.node for pod in running}
        for claim, modes in pod_set.access_modes.items():
            is_for_one_pod = "ReadWriteOncePod" in modes
            if not is_for_one_pod and (modes != ("ReadWriteOnce",) or reached <= own):
                continue
            held = f"Its own old pod holds the {modes[0]} claim {quoted(claim)} until the new one is ready"
            if not by_operator and (is_for_one_pod or reached.isdisjoint(own)):
                reason = Finding(FitCode.ROLLOUT, f"{held}, and the new one cannot mount it till then. {_WAY_OUT}")
                return replace(in_the_end, verdict=Verdict.BUSY, placed=None, reasons=(reason,))
            return _unknown(in_the_end, Finding(Gap.ORDER, f"{held}, so the rollout may never end. {_WAY_OUT}"))
    return None


def _is_plain(beside: Evaluation, running: Sequence[Pod], *, has_waiting: bool) -> bool:
    """Whether the end of an old pod can only add room for any new one. One that `has_waiting` may take it first."""
    shape = beside.pod_sets[0].shape
    is_contested = has_waiting and any(pod.node in beside.placement(shape).room for pod in running)
    return len(beside.pod_sets) == 1 and not (shape.affinity or shape.spread or is_contested)


def _spreads_over(beside: Evaluation, running: Sequence[Pod]) -> bool:
    """Then the skew changes with each old pod that ends."""
    spread = (each for pod_set in beside.pod_sets for each in pod_set.shape.spread)
    return any(selects(each.selector, pod.labels) for each in spread for pod in running)


def _spare_at_worst(beside: Evaluation, running: Sequence[Pod]) -> int:
    """The room for new pods less the old pods that have ended, in whatever order they end."""
    shape = beside.pod_sets[0].shape
    placement = beside.placement(shape)
    if shape.has_pod_rules or shape.queue or placement.has_dra:
        return -len(running)
    by_node: dict[str, list[Pod]] = {}
    for pod in running:
        by_node.setdefault(pod.node, []).append(pod)
    spare = sum(pods for node, pods in placement.room.items() if node not in by_node)
    for node, pods in by_node.items():
        is_open = node in placement.room and node not in placement.closed
        freed = (added({}, pods[0].requests, -ended) for ended in range(len(pods) + 1))
        spare += min((placement.times_on(node, each) if is_open else 0) - ended for ended, each in enumerate(freed))
    return min(spare, beside.quota.pods_now.low)
