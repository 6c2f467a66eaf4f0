"""Top-level workloads, each with the objects and pods that it owns."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum

import msgspec

from hwprofiles.engine.workloads import revisions
from hwprofiles.engine.workloads.catalog import POD_KIND, kind_of
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.engine.workloads.kinds import Kind
from hwprofiles.engine.workloads.stopping import is_stopped
from hwprofiles.model import names
from hwprofiles.model.amounts import Amounts, added
from hwprofiles.model.api import POD, STATEFUL_SET
from hwprofiles.model.dra import Allocation, ResourceClaim, class_resource
from hwprofiles.model.objects import (
    Json,
    condition_of,
    controller_of,
    dig,
    group_of,
    is_true,
    list_at,
    name_of,
    namespace_of,
    packed,
    strings_at,
    text_at,
)
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot

Key = tuple[str, str, str, str]


class WorkloadPhase(StrEnum):
    """A part of our JSON output. `hwp why` tells more."""

    RUNNING = "running"
    """All its pods have a node."""
    WAITING = "waiting"
    """For a node, for its queue, or for pods that cannot be created."""
    STOPPED = "stopped"
    WITHOUT_PODS = "without-pods"
    SUCCEEDED = "succeeded"
    FAILED = "failed"


@dataclass
class SimilarPods:
    """Pods of one size and profile. A large cluster's pods do not fit in memory, so one stands for them all."""

    sample: Json
    names: list[str] = field(default_factory=list)


@dataclass
class OwnerTree:
    manifest: Json
    kind: Kind
    pods: int = 0
    """How many have not finished. A bare pod counts itself."""
    pod_names: list[str] = field(default_factory=list)
    bound_pods: dict[bytes, SimilarPods] = field(default_factory=dict)
    placed_pods: int = 0
    devices: Amounts = field(default_factory=dict)
    """The extended resources that its placed pods hold."""
    claims: set[str] = field(default_factory=set)
    """The ResourceClaims of those pods."""
    first_pod: Pod | None = None
    """Of the pods that a time limit can apply to, the one that started first."""
    idle_pods: list[Pod] = field(default_factory=list)
    """Those whose GPUs the controller has measured as idle."""
    lacks_pods: bool = False
    """It, or something that it owns, is queued or has pods still to create."""
    newest_revision: str = ""
    old_pods: int = 0
    """The placed pods that have an older template than its newest ReplicaSet."""
    has_refused_pods: bool = False
    """The scheduler or the API server has turned down a pod of the newest template."""

    @property
    def name(self) -> str:
        return name_of(self.manifest)

    @property
    def namespace(self) -> str:
        return namespace_of(self.manifest)

    @property
    def reference(self) -> str:
        """As kubectl takes it."""
        return self.kind.reference(self.name)

    @property
    def title(self) -> str:
        return f"{self.reference} in {self.namespace}"

    @property
    def controller(self) -> str:
        """Its controlling owner, if that is of a kind that we don't check or could not read."""
        owner = controller_of(self.manifest)
        return f"{text_at(owner, 'kind')}/{text_at(owner, 'name')}" if owner else ""

    @property
    def created(self) -> str:
        return text_at(self.manifest, "metadata", "creationTimestamp")

    @property
    def creator(self) -> str:
        """Anyone can write the annotation, so it counts only beside admission's record."""
        annotations = strings_at(self.manifest, "metadata", "annotations")
        return annotations.get(names.CREATED_BY, "") if names.RECORD in annotations else ""

    @property
    def phase(self) -> WorkloadPhase:
        if ending := self.kind.ending(self.manifest):
            return WorkloadPhase(ending.value)
        if not self.placed_pods and is_stopped(self.manifest, self.kind):
            return WorkloadPhase.STOPPED
        if self.pods:
            is_running = self.placed_pods == self.pods and not self.is_rollout_stuck
            return WorkloadPhase.RUNNING if is_running else WorkloadPhase.WAITING
        return WorkloadPhase.WAITING if self.lacks_pods else WorkloadPhase.WITHOUT_PODS

    @property
    def idle_since(self) -> str:
        """Since when all its placed pods have been idle. Empty if any is not."""
        is_all = self.idle_pods and len(self.idle_pods) == self.placed_pods
        return max(pod.idle_since for pod in self.idle_pods) if is_all else ""

    @property
    def is_rollout_stuck(self) -> bool:
        return self.has_refused_pods and self.old_pods > 0

    def accelerators(self, snapshot: Snapshot) -> dict[str, int]:
        """What its placed pods hold."""
        held = Counter(self.devices)
        for claim in filter(None, (snapshot.get(ResourceClaim, name, self.namespace) for name in self.claims)):
            held.update(class_resource(each.device_class) for each in (claim.allocation or Allocation()).devices)
        if not held:
            return {}
        device_names, profiles = DeviceNames(snapshot), snapshot.all(Profile)
        return {name: count for name, count in sorted(held.items()) if device_names.is_accelerator(name, *profiles)}

    def count(self, pod: Json) -> None:
        self.pods += 1
        self.pod_names.append(name_of(pod))
        if not text_at(pod, "spec", "nodeName"):
            return
        self.placed_pods += 1
        with suppress(msgspec.ValidationError, ValueError):  # The assessment reports a malformed pod.
            slim = Pod.from_wire(msgspec.convert(pod, Pod.wire))
            self.claims.update(slim.claims)
            if slim.idle_since:
                self.idle_pods.append(slim)
            is_first = slim.started and (self.first_pod is None or slim.started < self.first_pod.started)
            if is_first and slim.may_be_workbench:
                self.first_pod = slim
            if devices := slim.devices:
                self.devices = added(self.devices, devices)

    def adopt(self, pod: Json) -> None:
        self.count(pod)
        if revisions.is_outdated(pod, self.newest_revision):
            self.old_pods += bool(text_at(pod, "spec", "nodeName"))
        elif self.newest_revision:
            self.has_refused_pods |= condition_of(pod, "PodScheduled").get("reason") == "Unschedulable"
        binding = [
            text_at(pod, "metadata", "annotations", key) for key in (names.PROFILE_NAME, names.PROFILE_NAMESPACE)
        ]
        if binding[0]:
            holders = (dig(pod, "spec"), *list_at(pod, "spec", "containers"), *list_at(pod, "spec", "initContainers"))
            likeness = msgspec.json.encode([binding, [dig(holder, "resources") for holder in holders]])
            self.bound_pods.setdefault(likeness, SimilarPods(pod)).names.append(name_of(pod))


class _LonePod(OwnerTree):
    """Held as JSON, at a sixth of the memory. Where their owners cannot be seen, all of a cluster's pods are such."""

    @property
    def manifest(self) -> Json:
        return msgspec.json.decode(self._json, type=dict)

    @manifest.setter
    def manifest(self, manifest: Json) -> None:
        self._json = packed(manifest)


def owner_trees(
    others: Iterable[Json], pods: Iterable[Json], snapshot: Snapshot, *, with_finished: bool = False
) -> list[OwnerTree]:
    """What is being deleted is left out. `pods` is read once, and may be a stream."""
    owners = Owners(others)
    trees = {key: OwnerTree(body, kind) for key, body in owners.objects.items() if (kind := kind_of(body, snapshot))}
    roots = {key: trees[owners.root_of(tree.manifest) or key] for key, tree in trees.items()}
    found = [tree for key, tree in trees.items() if roots[key] is tree]
    for key, tree in trees.items():
        is_queued = tree.kind.is_suspended(tree.manifest) and is_stopped(tree.manifest, tree.kind) is None
        roots[key].lacks_pods |= is_queued or tree.kind.lacks_pods(tree.manifest)
    _note_revisions((roots[key], tree.manifest) for key, tree in trees.items() if roots[key].kind.rolls_out)
    for pod in pods:
        if _is_being_deleted(pod) or ((has_ended := POD_KIND.ending(pod)) and not with_finished):
            continue
        if (owner := next(iter(owners.above(pod)), None)) is None:
            found.append(_LonePod(pod, POD_KIND))
            if not has_ended:
                found[-1].count(pod)
        elif not has_ended:
            roots[owner].adopt(pod)
    present = (tree for tree in found if not _is_being_deleted(tree.manifest))
    shown = (tree for tree in present if with_finished or not tree.kind.ending(tree.manifest))
    return sorted(shown, key=lambda tree: (tree.namespace, tree.kind.name, tree.name))


def _note_revisions(members: Iterable[tuple[OwnerTree, Json]]) -> None:
    by_root: dict[int, tuple[OwnerTree, list[Json]]] = {}
    for root, manifest in members:
        if manifest is not root.manifest:
            by_root.setdefault(id(root), (root, []))[1].append(manifest)
    for root, replica_sets in by_root.values():
        root.newest_revision = revisions.newest_hash(replica_sets)
        newest = (each for each in replica_sets if not revisions.is_outdated(each, root.newest_revision))
        root.has_refused_pods = any(is_true(each, "ReplicaFailure") for each in newest)


def _is_being_deleted(manifest: Json) -> bool:
    return bool(dig(manifest, "metadata", "deletionTimestamp"))


class Owners:
    """Objects that may own others. `namespace` is for those from files that give none."""

    def __init__(self, objects: Iterable[Json], namespace: str = "") -> None:
        self._namespace = namespace
        self.objects = {self.key_of(body): body for body in objects}

    def key_of(self, body: Json, reference: Json | None = None) -> Key:
        """Of an object, or of the owner that one of its references names."""
        typed, name = (body, name_of(body)) if reference is None else (reference, text_at(reference, "name"))
        namespace = text_at(body, "metadata", "namespace") or self._namespace
        return group_of(text_at(typed, "apiVersion")), text_at(typed, "kind"), namespace, name

    def above(self, body: Json) -> dict[Key, Json]:
        """Its owners, and theirs, nearest first. Anyone can write references, so they may run in a circle."""
        found: dict[Key, Json] = {}
        children = [body]
        for child in children:
            for reference in list_at(child, "metadata", "ownerReferences"):
                owner = self.objects.get(key := self.key_of(child, reference))
                if owner is None and (reference := _stateful_set_of(reference)):
                    owner = self.objects.get(key := self.key_of(child, reference))
                # A manifest in a file has no UID, and then the name must do.
                uids = {text_at(reference, "uid"), text_at(owner, "metadata", "uid")} - {""}
                if owner and key not in found and len(uids) < 2:
                    found[key] = owner
                    children.append(owner)
        return found

    def root_of(self, body: Json) -> Key | None:
        """The topmost of its owners. Objects that own each other have none."""
        above = self.above(body)
        return next((key for key, owner in above.items() if not self.above(owner)), None)


def _stateful_set_of(reference: Json) -> Json | None:
    """A LeaderWorkerSet's leader pod owns its workers. Pods are too many to hold, but its name leads to its owner."""
    stateful_set, _, ordinal = text_at(reference, "name").rpartition("-")
    if text_at(reference, "kind") != POD.kind or not ordinal.isdecimal():
        return None
    return {"apiVersion": STATEFUL_SET.api_version, "kind": STATEFUL_SET.kind, "name": stateful_set}
