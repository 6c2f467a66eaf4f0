"""How many pods of a profile fit: one pod set of the default size, with no limit to its count."""

from collections.abc import Mapping

from msgspec.structs import replace

from hwprofiles.engine.fit.answer import Fit, FitCode, Gap, Reason, Verdict
from hwprofiles.engine.fit.capacity import Capacity
from hwprofiles.engine.fit.dra.requests import as_admitted
from hwprofiles.engine.fit.largest import largest_pod
from hwprofiles.engine.fit.outlook import Outlook, SchedulingContext
from hwprofiles.engine.fit.pod_sets import in_project
from hwprofiles.engine.fit.quota import with_defaults
from hwprofiles.engine.fit.shape import UNLIMITED, PodSet, PodShape
from hwprofiles.engine.profiles.menu import is_global, is_in_audience
from hwprofiles.engine.profiles.validation import problems_of
from hwprofiles.model.profile import Profile
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted

_OWN_CONSTRAINTS = Reason(
    Gap.CONSTRAINTS, "A workload's own affinity, topology spread, host ports and volumes may rule out more nodes."
)


def fit(
    profile: Profile,
    capacity: Capacity,
    snapshot: Snapshot,
    project: str | None = None,
    *,
    amounts: Mapping[str, Quantity] | None = None,
    tolerates_devices: bool | None = None,
    with_size: bool = True,
) -> Fit:
    """For pods of the profile's default size, or with `amounts` in place of some defaults.

    A project's own profile is evaluated in that project. `with_size` adds the largest sizes, a search for DRA.
    """
    if problems := problems_of(profile):
        reasons = (
            Reason(FitCode.INVALID_PROFILE, f"The profile is invalid: {problem.message}") for problem in problems
        )
        return Fit(Verdict.UNFIT, 0, tuple(reasons))
    if profile.namespace and not is_global(profile, snapshot.settings):
        project = project or profile.namespace
    if project and not is_in_audience(profile, project, snapshot):
        message = f"The profile is not for project {quoted(project)}. Ask {snapshot.settings.whom_to_ask} for access."
        return Fit(Verdict.UNFIT, 0, (Reason(FitCode.NOT_FOR_PROJECT, message),))

    shape = replace(PodShape.of_profile(profile, amounts, snapshot.settings), namespace=project or "")
    shape = with_defaults(as_admitted(shape, snapshot), project, snapshot)
    pod_set = in_project(PodSet(shape, UNLIMITED, profile=profile), snapshot)
    outlook = Outlook([pod_set], SchedulingContext(project, capacity, snapshot, tolerates_devices))
    verdict = outlook.verdict
    room: dict[str, int] = {}
    for route in outlook.queue.routes:
        room |= outlook.placement(route.shape).room
    return Fit(
        verdict,
        None if verdict is Verdict.UNKNOWN else outlook.placed.low if verdict is Verdict.READY else 0,
        outlook.reasons(),
        (*outlook.gaps(), _OWN_CONSTRAINTS),
        largest_pod(outlook, ever=False) if with_size and capacity.knows_use and not outlook.queue.is_stopped else None,
        largest_pod(outlook, ever=True) if with_size else None,
        room,
        outlook.quota.pods_now.low,
    )
