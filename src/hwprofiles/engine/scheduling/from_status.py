"""Predictions for someone who may not list nodes, from the `status.room` of the pods' profiles.

A status says what the nodes have at least and at most. We make up a cluster for each, predict on both as on any
other, and give the verdict on which the two agree.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from hwprofiles.engine.profiles.menu import visible_from
from hwprofiles.engine.profiles.summary import accelerators_of
from hwprofiles.engine.quotas.queues import placed_by_flavor
from hwprofiles.engine.scheduling.evaluation import SchedulingContext
from hwprofiles.engine.scheduling.prediction import FitCode, Gap, Prediction, Verdict
from hwprofiles.engine.scheduling.profile_quota import without_our_queue
from hwprofiles.engine.scheduling.room.labels import PUBLIC_KEYS
from hwprofiles.engine.scheduling.room.made_up_cluster import NEW_NODES, MadeUpClusters, can_be_made_up
from hwprofiles.engine.scheduling.room.profile_nodes import ProfileNodes, current_status, placement_shape
from hwprofiles.engine.scheduling.shape import PodSet
from hwprofiles.model.finding import Finding
from hwprofiles.model.objects import condition_in, list_at, text_at
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_manifest import StoredStatus
from hwprofiles.model.profile_room import ProfileRoom, room_in
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import listed, quoted

Answer = Callable[[Sequence[PodSet], SchedulingContext], Prediction]

_FROM_STATUS = Finding(FitCode.PROFILE_STATUS, "The verdict comes from the profile's status, which may be seconds old.")
_MAY_NEVER_FIT = Finding(
    Gap.NODES, "Whether it would fit once others have left cannot be told from the profile's status."
)
_MAY_LOSE_ROOM = Finding(
    Gap.WAITING_PODS, "Other pods already wait for these nodes, and may get the room that it frees."
)
# A role without a profile, such as a Ray head, is looked for on the nodes of so many profiles without accelerators.
_MOST_CPU_PROFILES = 3
_POOL_MAY_GROW = Finding(Gap.POOLS, "A node pool may start a node for it, but the Settings say too little about it.")
_POOL_CAUSES: dict[str, str] = {
    FitCode.POOL_CAN_GROW: "A node pool can start a node for it.",
    FitCode.POOL_UNFIT: "The nodes that a pool can start are too small for it. Ask for less.",
}


def from_status(
    unseen: Prediction, pod_sets: Sequence[PodSet], context: SchedulingContext, answer: Answer
) -> Prediction:
    """`unseen` is what `answer` gives without nodes."""
    snapshot = context.snapshot
    profiles = list({each.profile.key: each.profile for each in pod_sets if each.profile}.values())
    stored = current_status(profiles[-1], snapshot) if profiles else None
    if unseen.verdict is Verdict.UNFIT or stored is None:
        return unseen
    pod_sets = [replace(each, shape=without_our_queue(each.shape, snapshot)) for each in pod_sets]
    statuses, others = _statuses_for(pod_sets, profiles, context)
    least = most = None
    if statuses:
        if made_up := MadeUpClusters([*statuses, *others], context).least(pod_sets):
            least = answer(*made_up)
        is_ready = least and least.verdict is Verdict.READY
        if not is_ready and (made_up := MadeUpClusters(statuses, context).most(pod_sets)):
            most = answer(*made_up)
            most = most if len(made_up[0]) == len(pod_sets) else replace(most, placed=None)
    if agreed := _agreed(least, most, any(each.room.has_unknown_pools for each in statuses)):
        told = (each for reason in agreed.reasons for each in _without_nodes(reason, stored, pod_sets))
        gaps = (*(_POOL_MAY_GROW if each.code == Gap.POOLS else each for each in agreed.not_considered), _FROM_STATUS)
        return replace(agreed, pods=unseen.pods, reasons=tuple(dict.fromkeys(told)), not_considered=gaps, room={})
    if too_many := _above_any_node(pod_sets, stored, snapshot, profiles[-1]):
        return Prediction(Verdict.UNFIT, unseen.pods, 0, (too_many,), (_FROM_STATUS,))
    waiting = [_MAY_LOSE_ROOM] if context.ended and any(each.room.has_waiting_pods for each in statuses) else []
    reasons = (*unseen.reasons, *_last_found(stored)) if unseen.verdict is Verdict.UNKNOWN else unseen.reasons
    return replace(unseen, reasons=reasons, not_considered=(*waiting, *unseen.not_considered))


def _statuses_for(
    pod_sets: Sequence[PodSet], profiles: Sequence[Profile], context: SchedulingContext
) -> tuple[list[ProfileNodes], list[ProfileNodes]]:
    """Those of the pods' profiles, and those in which to look for a role that has no profile."""
    snapshot = context.snapshot
    menu = () if all(each.profile for each in pod_sets) else visible_from(context.project or "", snapshot)
    for_cpus = (each for each in menu if each not in profiles and not accelerators_of(each, snapshot.settings))
    own, others = list(_rooms(profiles, snapshot)), list(islice(_rooms(for_cpus, snapshot), _MOST_CPU_PROFILES))
    shapes = [*(each.shape for each in pod_sets), *(placement_shape(profile) for profile, _ in (*own, *others))]

    def read(rooms: Iterable[tuple[Profile, ProfileRoom]]) -> list[ProfileNodes]:
        return list(filter(can_be_made_up, (ProfileNodes(*each, shapes, context) for each in rooms)))

    return read(own), read(others)


def _rooms(profiles: Iterable[Profile], snapshot: Snapshot) -> Iterator[tuple[Profile, ProfileRoom]]:
    for profile in profiles:
        if (stored := current_status(profile, snapshot)) and (room := room_in(stored.status)):
            yield placed_by_flavor(profile, snapshot), room


def _last_found(stored: StoredStatus) -> list[Finding]:
    if stored.verdict in ("", Verdict.UNKNOWN):
        return []
    subject = f"At its default size, the profile {quoted(stored.name)} is {stored.verdict}"
    ready = condition_in(list_at(stored.status, "conditions"), "Ready")
    return [Finding(FitCode.PROFILE_STATUS, f"{subject}: {text_at(ready, 'message')}")]


def _agreed(least: Prediction | None, most: Prediction | None, has_unknown_pools: bool) -> Prediction | None:
    if least and least.verdict is Verdict.READY:
        return least
    if most is None or (most.verdict is Verdict.UNFIT and has_unknown_pools):
        return None
    is_exact = least is not None and least.placed == most.placed
    if least and least.verdict is most.verdict:
        return least if is_exact else replace(least, placed=None)
    if most.verdict not in (Verdict.BUSY, Verdict.UNFIT):
        return None
    gaps = (_MAY_NEVER_FIT,) if most.verdict is Verdict.BUSY else ()
    placed = most.placed if is_exact or most.placed == 0 else None
    return replace(most, placed=placed, largest_now=None, not_considered=(*gaps, *most.not_considered))


def _without_nodes(reason: Finding, stored: StoredStatus, pod_sets: Sequence[PodSet]) -> list[Finding]:
    """The names of the nodes and pools were made up."""
    if reason.code == FitCode.NO_NODES:
        return _last_found(stored) or [Finding(FitCode.PROFILE_STATUS, "No node is open to its profile.")]
    if NEW_NODES in reason.cause:  # The pool is another role's.
        return []
    if reason.code == FitCode.SELECTOR and (labels := _unreadable_labels(pod_sets)):
        cause = f"No node of its profile has {listed(labels)}. Change the node selector, or use another profile."
        return [Finding(reason.code, cause)]
    return [replace(reason, cause=_POOL_CAUSES.get(reason.code, reason.cause), nodes=())]


def _unreadable_labels(pod_sets: Sequence[PodSet]) -> list[str]:
    """What the pods select beside their profiles' labels, if the status cannot say which values the nodes have."""
    own = {
        label
        for each in pod_sets
        for label in each.shape.selector.items()
        if not (each.profile and label in each.profile.node_selector.items())
    }
    return [] if all(key in PUBLIC_KEYS for key, _ in own) else sorted(map("=".join, own))


def _above_any_node(
    pod_sets: Sequence[PodSet], stored: StoredStatus, snapshot: Snapshot, profile: Profile
) -> Finding | None:
    """A Queue profile has no `room`, since its flavors pick the nodes. Its `maxAccelerators` covers them all."""
    most, accelerators = stored.status.get("maxAccelerators"), accelerators_of(profile, snapshot.settings)
    if not (profile.queue and isinstance(most, int) and len(accelerators) == 1):
        return None
    resource = accelerators[0].resource
    if all(each.shape.requests.get(resource, 0) <= most for each in pod_sets if each.profile == profile):
        return None
    return Finding(FitCode.TOO_LARGE, f"No node of its profile has more than {most} {resource}. Ask for fewer.")
