"""When a workbench is stopped for having run, or been idle, as long as its profile allows."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec import Struct

from hwprofiles.engine.workloads import volumes
from hwprofiles.engine.workloads.catalog import NOTEBOOK
from hwprofiles.engine.workloads.kinds import Kind
from hwprofiles.engine.workloads.paths import MalformedError
from hwprofiles.engine.workloads.stopping import is_stopped
from hwprofiles.engine.workloads.templates import Workload
from hwprofiles.model import names
from hwprofiles.model.objects import Json, controller_of, dig, list_at, text_at
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile import WORKBENCH, Profile, profile_label
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted
from hwprofiles.model.times import moment, rfc3339

# Between the API server's clock and ours.
_CLOCK_TOLERANCE = timedelta(minutes=5)
# By whether it is the limit for idle GPUs.
_LIMITS = {False: names.STOP_WORKBENCHES_AFTER, True: names.STOP_IDLE_WORKBENCHES_AFTER}
NOTES = {False: names.STOP_WORKBENCHES_SINCE, True: names.STOP_IDLE_WORKBENCHES_SINCE}


class TimeLimit(Struct, frozen=True):
    """A profile's limit that is in force. Only a controller that stops workbenches notes it on the profile."""

    profile: str
    duration: timedelta
    written: str
    """The duration as the admin spelt it."""
    since: datetime
    is_for_idle: bool = False

    @property
    def rule(self) -> str:
        """The rest of a sentence about the profile."""
        when = "whose GPUs have been idle for" if self.is_for_idle else "after"
        return f"{quoted(self.profile)} stops workbenches {when} {self.written}"

    def ends(self, started: datetime) -> datetime:
        return max(started, self.since) + self.duration


class StopTime(Struct, frozen=True):
    at: datetime
    limit: TimeLimit
    volumes_at_stake: Sequence[str] = ()
    """The volumes that stopping it would delete. If there are any, it is not stopped."""
    idle_warning: str = ""
    """Set while its GPUs are idle under a limit for that, also where the other limit ends first."""
    longest_extension: timedelta = timedelta()
    """The longer of the profile's limits. Each counts an extension only up to its own length."""

    @property
    def why_not(self) -> str:
        """Empty if it will be stopped."""
        if not self.volumes_at_stake:
            return ""
        return (
            f"Profile {self.limit.rule}, but not this one, because that would delete "
            f"{volumes.in_words(self.volumes_at_stake)}. Stop it yourself when you are done, or give it volumes that "
            "are retained."
        )

    @property
    def reason(self) -> str:
        at = rfc3339(self.at.timestamp())
        return f"It was stopped at {at}, because profile {self.limit.rule}. Its volumes are kept."


def limit_of(profile: Profile, *, idle: bool = False) -> TimeLimit | None:
    """None also while the controller has yet to note a new or shorter limit."""
    noted, _, seconds = profile.annotations.get(NOTES[idle], "").partition("/PT")
    since, duration, seconds = moment(noted), _duration_in(profile, idle), seconds.removesuffix("S")
    if not (since and duration and seconds.isdecimal()) or duration.total_seconds() < float(seconds):
        return None
    # A profile that was restored or copied brings the note along.
    since = max(since, moment(profile.created) or since)
    return TimeLimit(profile.name, duration, profile.annotations[_LIMITS[idle]].strip(), since, idle)


def limits_of(profile: Profile) -> list[TimeLimit]:
    return [limit for idle in _LIMITS if (limit := limit_of(profile, idle=idle))]


def note_for(profile: Profile, now: datetime, *, idle: bool = False) -> str | None:
    """What the annotation in `NOTES` must say, as an ISO 8601 interval. A new or shorter limit starts now."""
    if (duration := _duration_in(profile, idle)) is None:
        return None
    since = limit.since if (limit := limit_of(profile, idle=idle)) else now
    return f"{rfc3339(since.timestamp())}/PT{duration.total_seconds():.0f}S"


def stop_time(
    manifest: Json, kind: Kind, pod: Pod | None, snapshot: Snapshot, now: datetime, idle_since: str = ""
) -> StopTime | None:
    """The earliest stop. None unless it is a running workbench under a limit. Time without a node does not count.

    The limits are those of the profile which its pod has, since a StatefulSet need not replace its pod at once.
    """
    if pod is None or not (first := moment(pod.started)) or not _is_running_workbench(manifest, kind):
        return None
    profiles = snapshot.all(Profile, pod.profile_namespace)
    limits = next((limits_of(each) for each in profiles if profile_label(each.name) == pod.profile), [])
    wanted = moment(text_at(manifest, "metadata", "annotations", names.STOP_AT))
    ends, warning = [], ""
    for limit in limits:
        if start := moment(idle_since) if limit.is_for_idle else first:
            extended = [min(wanted, (_time_of_extension(manifest, now) or first) + limit.duration)] if wanted else []
            ends.append((max([limit.ends(start), *extended]), limit))
            if limit.is_for_idle:
                warning = (
                    f"Its GPUs have been idle since {rfc3339(start.timestamp())}, and profile {limit.rule}. Use them, "
                    "or extend the workbench, to keep it running."
                )
    if not ends:
        return None
    at, limit = min(ends, key=lambda end: end[0])
    longest = max(each.duration for each in limits)
    return StopTime(at, limit, volumes.deleted_by_scaling(manifest, kind), warning, longest)


def remarks(manifest: Json, stop: StopTime | None) -> list[str]:
    """Why a workbench will not stop at the time that its user may expect."""
    if stop is None or stop.why_not:
        return [stop.why_not] if stop else []
    problem = stop_at_problem(manifest)
    return list(filter(None, (stop.idle_warning, problem and f"Its annotation {problem}")))


def stop_at_problem(manifest: Json) -> str:
    if (text := text_at(manifest, "metadata", "annotations", names.STOP_AT)) and not moment(text):
        return f"{names.STOP_AT} is {quoted(text)}, which is no time. Write it like 2027-03-14T18:00:00Z."
    return ""


def _duration_in(profile: Profile, idle: bool) -> timedelta | None:
    return profile.stop_idle_workbenches_after if idle else profile.stop_workbenches_after


def _is_running_workbench(manifest: Json, kind: Kind) -> bool:
    """A Notebook, or a StatefulSet that is a workbench and that no controller owns."""
    is_owned = controller_of(manifest) is not None
    if not kind.has_time_limit or (kind is not NOTEBOOK and is_owned) or is_stopped(manifest, kind) is not False:
        return False
    try:
        return any(template.purpose == WORKBENCH for template in Workload(manifest, kind).templates)
    except MalformedError:
        return False


def _time_of_extension(manifest: Json, now: datetime) -> datetime | None:
    """The API server records when a field's manager last wrote. Its user can forge that, but not into the future."""
    times = (
        moment(text_at(entry, "time"))
        for entry in list_at(manifest, "metadata", "managedFields")
        if dig(entry, "fieldsV1", "f:metadata", "f:annotations", f"f:{names.STOP_AT}") is not None
    )
    return max((time for time in times if time and time <= now + _CLOCK_TOLERANCE), default=None)
