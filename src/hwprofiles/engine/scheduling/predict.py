"""Would these pods be placed? From the nodes, or for someone who may not list those, from the profiles' status."""

from collections.abc import Sequence

from hwprofiles.engine.scheduling.evaluation import Evaluation, SchedulingContext
from hwprofiles.engine.scheduling.from_status import from_status
from hwprofiles.engine.scheduling.prediction import Prediction, Verdict
from hwprofiles.engine.scheduling.shape import PodSet


def predict_pods(pod_sets: Sequence[PodSet], context: SchedulingContext) -> Prediction:
    if not pod_sets:
        return Prediction(Verdict.READY, 0, 0)
    seen = _evaluated(pod_sets, context)
    return seen if context.capacity.knows_use else from_status(seen, pod_sets, context, _evaluated)


def _evaluated(pod_sets: Sequence[PodSet], context: SchedulingContext) -> Prediction:
    evaluation = Evaluation(pod_sets, context)
    low, high = evaluation.placed
    return Prediction(
        evaluation.verdict, evaluation.needed, low if low == high else None, evaluation.reasons(), evaluation.gaps()
    )
