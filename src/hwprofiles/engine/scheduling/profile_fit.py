"""How many pods of a profile fit: one pod set of the default size, with no limit to its count."""

from collections.abc import Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.profiles.menu import is_global, is_in_audience
from hwprofiles.engine.profiles.validation import problems_of
from hwprofiles.engine.scheduling.dra.requests import as_admitted
from hwprofiles.engine.scheduling.evaluation import Evaluation, SchedulingContext
from hwprofiles.engine.scheduling.from_status import from_status
from hwprofiles.engine.scheduling.largest import largest_pod
from hwprofiles.engine.scheduling.pod_sets import in_project
from hwprofiles.engine.scheduling.prediction import UNLIMITED, FitCode, Gap, Prediction, Verdict
from hwprofiles.engine.scheduling.quota import with_defaults
from hwprofiles.engine.scheduling.shape import PodSet, PodShape
from hwprofiles.model.finding import Finding
from hwprofiles.model.names import CREATED_BY
from hwprofiles.model.profile import Profile
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted

_OWN_CONSTRAINTS = Finding(
    Gap.CONSTRAINTS, "A workload's own affinity, topology spread, host ports and volumes may rule out more nodes."
)


def fit(
    profile: Profile,
    capacity: Capacity,
    snapshot: Snapshot,
    project: str | None = None,
    *,
    amounts: Mapping[str, Quantity] | None = None,
    with_size: bool = True,
    user: str = "",
) -> Prediction:
    """For pods of the profile's default size, or with `amounts` in place of some defaults.

    A project's own profile is evaluated in that project. `with_size` adds the largest sizes, a search for DRA.
    What `user` holds counts against a quota's limit for each person.
    """
    if problems := problems_of(profile):
        reasons = (
            Finding(FitCode.INVALID_PROFILE, f"The profile is invalid: {problem.message}") for problem in problems
        )
        return Prediction(Verdict.UNFIT, UNLIMITED, 0, tuple(reasons))
    if profile.namespace and not is_global(profile, snapshot.settings):
        project = project or profile.namespace
    if project and not is_in_audience(profile, project, snapshot):
        message = f"The profile is not for project {quoted(project)}. Ask {snapshot.settings.whom_to_ask} for access."
        return Prediction(Verdict.UNFIT, UNLIMITED, 0, (Finding(FitCode.NOT_FOR_PROJECT, message),))

    shape = PodShape.of_profile(profile, amounts, snapshot.settings)
    shape = replace(shape, namespace=project or "", annotations={CREATED_BY: user} if user else {})
    shape = with_defaults(as_admitted(shape, snapshot), project, snapshot)
    pod_set = in_project(PodSet(shape, UNLIMITED, profile=profile), snapshot)
    context, answer = SchedulingContext(project, capacity, snapshot), partial(_count, with_size=with_size)
    seen = answer([pod_set], context)
    return seen if capacity.knows_use else from_status(seen, [pod_set], context, answer)


def _count(pod_sets: Sequence[PodSet], context: SchedulingContext, *, with_size: bool) -> Prediction:
    evaluation = Evaluation(pod_sets, context)
    verdict = evaluation.verdict
    room: dict[str, int] = {}
    for route in evaluation.queue.routes:
        room |= evaluation.placement(route.shape).room
    has_size_now = context.capacity.knows_use and not evaluation.queue.is_stopped
    return Prediction(
        verdict,
        UNLIMITED,
        None if verdict is Verdict.UNKNOWN else evaluation.placed.low if verdict is Verdict.READY else 0,
        evaluation.reasons(),
        (*evaluation.gaps(), _OWN_CONSTRAINTS),
        largest_pod(evaluation, ever=False) if with_size and has_size_now else None,
        largest_pod(evaluation, ever=True) if with_size else None,
        room,
    )
