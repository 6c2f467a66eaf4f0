"""Which taints are reserved, and the ways other than its own tolerations in which a pod comes to tolerate them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.model import names
from hwprofiles.model.api import Stored
from hwprofiles.model.cluster import AnyFabric
from hwprofiles.model.kueue import ClusterQueue, LocalQueue, ResourceFlavor
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.taints import Toleration

QUEUE_MODELS: tuple[type[Stored], ...] = (LocalQueue, ClusterQueue, ResourceFlavor)


class FlavorGrant(NamedTuple):
    """A toleration that Kueue adds to work that asks the queue for any of these resources."""

    flavor: str
    resources: tuple[str, ...]
    toleration: Toleration


def reserved_keys(snapshot: Snapshot) -> frozenset[str]:
    gpu_clusters = [names.GPU_CLUSTER] if snapshot.all(AnyFabric) else []
    return frozenset((*snapshot.settings.reserved_taints, *gpu_clusters))


def tolerates_reserved(toleration: Toleration, reserved: frozenset[str]) -> bool:
    return bool(reserved) and (toleration.is_wildcard or toleration.key in reserved)


def are_queues_unreadable(snapshot: Snapshot) -> bool:
    return Availability.FORBIDDEN in map(snapshot.availability, QUEUE_MODELS)


def flavor_grants(queue: LocalQueue | None, snapshot: Snapshot) -> Iterator[FlavorGrant]:
    cluster_queue = snapshot.get(ClusterQueue, queue.cluster_queue) if queue else None
    for group in cluster_queue.resource_groups if cluster_queue else ():
        for name in group.flavors:
            flavor = snapshot.get(ResourceFlavor, name)
            for toleration in flavor.tolerations if flavor else ():
                yield FlavorGrant(name, group.resources, toleration)


def granted_by(profile: Profile, project: str, snapshot: Snapshot) -> list[Toleration]:
    names_of = DeviceNames(snapshot).names_of
    return [
        *profile.tolerations,
        *(Toleration.for_resource(name) for each in profile.ranges for name in names_of(each.resource)),
        *granted_by_queue(profile, project, snapshot),
    ]


def granted_by_queue(profile: Profile, project: str, snapshot: Snapshot) -> list[Toleration]:
    queue = snapshot.get(LocalQueue, profile.queue, project) if profile.queue else None
    return [grant.toleration for grant in flavor_grants(queue, snapshot)]


def narrowed(own: Toleration, granted: Iterable[Toleration]) -> list[Toleration]:
    """The user's toleration with each effect for which the profile grants it."""
    forms = ((each, replace(own, effect=each.effect, toleration_seconds=each.toleration_seconds)) for each in granted)
    return [form for each, form in forms if each.covers(form)]
