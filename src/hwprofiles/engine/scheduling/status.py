"""A profile's `status`. Everyone may read a global profile, so it holds counts and no project's or workload's name."""

from hwprofiles.engine.hardware.accelerators import is_open_to
from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.gpu_memory import status_fields
from hwprofiles.engine.profiles.summary import accelerators_of
from hwprofiles.engine.quotas.queues import placed_by_flavor
from hwprofiles.engine.scheduling.prediction import FitCode, Prediction, Verdict
from hwprofiles.engine.scheduling.profile_fit import fit
from hwprofiles.engine.scheduling.room.survey import Rooms
from hwprofiles.model.finding import Fix
from hwprofiles.model.network import is_network_device
from hwprofiles.model.node import Node
from hwprofiles.model.objects import Json, condition, list_at, set_conditions
from hwprofiles.model.profile import Profile, profile_label
from hwprofiles.model.profile_manifest import StoredStatus
from hwprofiles.model.profile_room import packed_room
from hwprofiles.model.snapshot import Snapshot


class Statuses:
    """For one round over the profiles. What their statuses share is worked out once."""

    def __init__(self, capacity: Capacity, snapshot: Snapshot) -> None:
        self._capacity, self._snapshot = capacity, snapshot
        self._rooms = Rooms(capacity, snapshot)
        self._use: dict[tuple[str, str], list[int]] = {}
        """By a profile's namespace and label: how many pods each project that uses it has."""
        for (namespace, label, _), pods in capacity.profile_pods.items():
            self._use.setdefault((namespace, label), []).append(pods)

    def of(self, profile: Profile, before: Json, now: str) -> Json:
        """Equal to `before` when nothing has changed."""
        capacity, snapshot = self._capacity, self._snapshot
        answer = fit(profile, capacity, snapshot, with_size=False)
        problems = [reason.message for reason in answer.reasons if reason.code == FitCode.INVALID_PROFILE]
        pods = self._use.get((profile.namespace, profile_label(profile.name)), [])

        is_refused = any(reason.code in (FitCode.INVALID_PROFILE, FitCode.POD_REFUSED) for reason in answer.reasons)
        placed = placed_by_flavor(profile, snapshot)
        has_room = capacity.knows_use and not (placed.queue or is_refused)

        valid = (
            (False, "Invalid", " ".join(problems)) if problems else (True, "Valid", "The profile can work as written.")
        )
        is_ready = None if answer.verdict is Verdict.UNKNOWN else answer.verdict.would_start
        conditions = (
            condition("Valid", *valid),
            condition("Ready", is_ready, answer.verdict.title(), _for_everyone(answer)),
        )
        return {
            "observedGeneration": profile.generation,
            "verdict": str(answer.verdict),
            **({} if answer.placed is None else {"fitsNow": answer.placed}),
            **status_fields(profile, snapshot),
            **({"networkDevices": devices} if (devices := network_devices(placed, snapshot)) else {}),
            **({"room": packed_room(self._rooms.of(placed))} if has_room else {}),
            "pods": sum(pods),
            "projects": len(pods),
            "conditions": set_conditions(list_at(before, "conditions"), conditions, profile.generation, now),
        }


def network_devices(profile: Profile, snapshot: Snapshot) -> list[str]:
    """The RDMA resources on the nodes that the profile reaches. From its status, for those who may not list nodes."""
    if not snapshot.all(Node):
        stored = snapshot.get(StoredStatus, profile.name, profile.namespace)
        return [each for each in list_at(stored and stored.status, "networkDevices") if isinstance(each, str)]
    wanted = [each.resource for each in accelerators_of(profile, snapshot.settings)]
    nodes = (
        node
        for node in snapshot.select(Node, _has_network_device)
        if any(name in node.allocatable and is_open_to(profile, node, name) for name in wanted)
    )
    return sorted({name for node in nodes for name in node.allocatable if is_network_device(name)})


def _has_network_device(node: Node) -> bool:
    return any(map(is_network_device, node.allocatable))


def _for_everyone(answer: Prediction) -> str:
    """Nodes' labels and taints may hold a project's name."""
    first = answer.reasons[0].code if answer.reasons and answer.verdict in (Verdict.BUSY, Verdict.UNFIT) else ""
    if first in (FitCode.SELECTOR, FitCode.TAINT, FitCode.POOL_UNFIT):
        return f"{FitCode(first).meaning} {Fix('A platform admin can see the details.', 'hwp fit')}"
    return answer.summary


def is_urgent(status: Json, before: Json) -> bool:
    """Whether someone may be waiting for this change, as opposed to counts that have moved."""
    return any(status[field] != before.get(field) for field in ("observedGeneration", "verdict"))
