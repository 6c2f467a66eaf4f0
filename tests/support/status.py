"""Profiles with the status that the controller would write."""

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.scheduling.status import Statuses
from hwprofiles.model.objects import name_of
from hwprofiles.model.profile import Profile
from tests.support.dra import snapshot_of


def with_statuses(profiles, *cluster):
    """`cluster` has the nodes, pods and all else that the controller sees."""
    profiles = [each | {"metadata": each["metadata"] | {"generation": 1}} for each in profiles]
    snapshot = snapshot_of(*cluster, *profiles)
    wanted = Statuses(Capacity.of(snapshot), snapshot)
    read = (snapshot.get(Profile, name_of(each), each["metadata"]["namespace"]) for each in profiles)
    return [each | {"status": wanted.of(own, {}, "now")} for each, own in zip(profiles, read, strict=True)]


def with_status(profile, *cluster):
    return with_statuses([profile], *cluster)[0]
