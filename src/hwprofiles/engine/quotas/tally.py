"""What a project's pods hold of a quota's hardware, whatever profile they name and however they ask for it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hwprofiles.engine.quotas.queues import is_queued
from hwprofiles.engine.quotas.quota import Quota, Quotas, person_in
from hwprofiles.model import names
from hwprofiles.model.dra import AnyResourceClaim, DeviceRequest, ResourceClaim, class_resource
from hwprofiles.model.node import Node
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile_quota import read_note
from hwprofiles.model.snapshot import Snapshot

UNCOUNTABLE = 10**6
"""Stands for a claim that takes all the devices of a node, which no quota has room for."""


class Ask(NamedTuple):
    """What some pods ask of one quota."""

    devices: int
    claims: dict[str, int]
    """By name, since pods may share a claim."""
    group: str = ""
    group_total: int = 0


@dataclass
class Tally:
    used: int = 0
    reserved: int = 0
    """Kept for the pods that a started group is still to get."""
    outside: Counter[str] = field(default_factory=Counter)
    """By person, the part of `used` that did not come through a lent profile's queue."""
    people: Counter[str] = field(default_factory=Counter)
    """With what is reserved."""
    claims: set[str] = field(default_factory=set)
    groups: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each started group: what its pods hold, and what is charged for it."""
    replica_sets: dict[str, Counter[str]] = field(default_factory=dict)
    """For each Deployment, what the pods of each of its ReplicaSets hold."""

    @property
    def charged(self) -> int:
        return self.used + self.reserved

    def new_devices(self, ask: Ask) -> int:
        return ask.devices + sum(count for name, count in ask.claims.items() if name not in self.claims)

    def cost_of(self, ask: Ask) -> int:
        """A group is charged in full when its first pod starts, so that no two groups are ever half-started."""
        held, charged = self.groups.get(ask.group, (0, 0))
        return max(0, max(held + self.new_devices(ask), ask.group_total) - charged)

    def add(self, ask: Ask, person: str) -> None:
        cost, devices = self.cost_of(ask), self.new_devices(ask)
        self.used += devices
        self.reserved += cost - devices
        self.people[person] += cost
        self.claims.update(ask.claims)
        if ask.group:
            held, charged = self.groups.get(ask.group, (0, 0))
            self.groups[ask.group] = held + devices, charged + cost


def deployment_of(pod: Pod) -> str:
    """A Deployment names its ReplicaSets after itself and a hash of the template."""
    return pod.owner_name.rpartition("-")[0] if pod.owner_kind == "ReplicaSet" else ""


def is_gated(pod: Pod) -> bool:
    return pod.unplaced is not None and names.QUOTA_GATE in pod.unplaced.gates


def ask_of(pods: Sequence[Pod], quota: Quota, quotas: Quotas) -> Ask | None:
    """For one pod, or for pods of one group. None if they neither have nor could get the quota's hardware."""
    devices, claims, total, note = 0, dict[str, int](), 0, None
    for pod in pods:
        named = sum(count for resource, count in pod.devices.items() if resource in quota.names)
        claimed = {name: count for name in pod.claims if (count := _claimed(name, quota, quotas.snapshot))}
        if (named or claimed) and is_on_hardware(pod, quota, quotas):
            note, devices = read_note(pod.quota_note), devices + named
            claims |= claimed
            total = max(total, sum(count for name, count in note.group_devices.items() if name in quota.names))
    return Ask(devices, claims, note.group, total) if note else None


def count(quota: Quota, quotas: Quotas, started: Iterable[Pod]) -> Tally:
    """A pod counts from when it loses our gate, for every quota that it could draw on, until it is gone."""
    tally = Tally()
    for pod in started:
        if ask := ask_of([pod], quota, quotas):
            if quota.is_lent and not is_queued(pod, quotas.snapshot):
                tally.outside[person_in(pod.person)] += tally.new_devices(ask)
            if deployment := deployment_of(pod):
                tally.replica_sets.setdefault(deployment, Counter())[pod.owner_name] += tally.new_devices(ask)
            tally.add(ask, person_in(pod.person))
    return tally


def has_started(pod: Pod) -> bool:
    """Or could be placed at any moment. Kueue's own gate keeps a pod in its queue."""
    gates = pod.unplaced.gates if pod.unplaced else ()
    return not pod.is_finished and names.QUOTA_GATE not in gates and names.KUEUE_GATE not in gates


def find_claim(name: str, project: str, snapshot: Snapshot) -> ResourceClaim | None:
    return snapshot.get(AnyResourceClaim, name, project) or snapshot.get(ResourceClaim, name, project)


def is_on_hardware(pod: Pod, quota: Quota, quotas: Quotas) -> bool:
    """A node that we do not know of may be one of the quota's."""
    if pod.unplaced:
        return quotas.could_reach(quota, pod.unplaced.selector, pod.unplaced.affinity)
    node = quotas.snapshot.get(Node, pod.node)
    return node is None or quota.is_on(node)


def _claimed(name: str, quota: Quota, snapshot: Snapshot) -> int:
    claim = find_claim(name, quota.project, snapshot)
    if claim is None or claim.allocation:
        return sum(class_resource(each.device_class) in quota.names for each in claim.held) if claim else 0

    def most(request: DeviceRequest) -> int:
        own = (each for each in request.alternatives if class_resource(each.device_class) in quota.names)
        return max((each.count or UNCOUNTABLE for each in own), default=0)

    return sum(map(most, claim.requests))
