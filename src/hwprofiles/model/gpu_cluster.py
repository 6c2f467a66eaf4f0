"""A project's nodes on one fabric, and the labels and taint that make a node a member."""

import re
from collections.abc import Mapping
from typing import Annotated, ClassVar, Self

import msgspec
from msgspec import Struct

from hwprofiles.model import names
from hwprofiles.model.api import ApiKind, At, Stored
from hwprofiles.model.finding import Finding, Fix, Severity
from hwprofiles.model.node import Node
from hwprofiles.model.objects import Json, condition_in, map_at, text_at
from hwprofiles.model.taints import Taint

GPU_CLUSTER = ApiKind("hwprofiles.dev", ("v1",), "GpuCluster", "gpuclusters")
INFINIBAND = "infiniband"

FORCE = "hwprofiles.dev/force"
FINALIZER = "hwprofiles.dev/cloud-resources"
PLATFORM_LABEL = "hwprofiles.dev/platform"
MEMBER_LABELS = (names.GPU_CLUSTER, names.PROJECT_LABEL, PLATFORM_LABEL)

QUOTA_NAME = "hwprofiles"
CLUSTERS_KEY = f"count/{GPU_CLUSTER.resource}"
NODES_KEY = "hwprofiles.dev/nodes"

GRANTED = "Granted"
READY = "Ready"

Counts = Mapping[str, int]
"""Nodes by platform."""


class Membership(Struct, frozen=True):
    """All that we put on a node. The default is a node that belongs to no cluster."""

    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()

    @classmethod
    def on(cls, node: Node) -> Self:
        labels = {key: node.labels[key] for key in MEMBER_LABELS if key in node.labels}
        return cls(labels, tuple(taint for taint in node.taints if taint.key == names.GPU_CLUSTER))


NO_MEMBERSHIP = Membership()


class Member(Struct, frozen=True, rename="camel"):
    name: str
    platform: str = ""
    ready: bool = True
    gpus: int = 0
    free_gpus: int = 0


class StoredFinding(Struct, frozen=True):
    """A Finding as a status stores it."""

    code: str
    message: str
    severity: Severity = Severity.ERROR

    @property
    def finding(self) -> Finding:
        """A command at the end of its message becomes a `Fix` again."""
        parts = re.fullmatch(r"(.*\.) (.*?): ((?:hwp|kubectl) .*)", self.message)
        fix = Fix(f"{parts[2]}.", parts[3]) if parts else None
        return Finding(self.code, parts[1] if parts else self.message, severity=self.severity, fix=fix)


class GpuClusterStatus(Struct, frozen=True, rename="camel"):
    observed_generation: int = 0
    source: str = ""
    granted: dict[str, int] = {}
    """What the quota has been charged for. A member that disappears is replaced up to here without asking again."""
    delivered: dict[str, int] = {}
    """The last grant that was met in full, to which a cloud goes back when it can meet only part of the next."""
    members: tuple[Member, ...] = ()
    nodes: int = 0
    ready_nodes: int = 0
    gpus: int = 0
    ready_gpus: int = 0
    free_gpus: int = 0
    profile: str = ""
    problems: tuple[StoredFinding, ...] = ()
    conditions: tuple[Json, ...] = ()

    @property
    def findings(self) -> list[Finding]:
        return [problem.finding for problem in self.problems]


class _Request(Struct):
    platform: str
    count: Annotated[int, msgspec.Meta(ge=0)]


class _ClusterSpec(Struct, rename="camel"):
    description: str | None = None
    interconnect_type: str | None = None
    fabric: str | None = None
    nodes: list[_Request] | None = None
    release_nodes: list[str] | None = None


class GpuCluster(Stored, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = GPU_CLUSTER

    uid: Annotated[str, At("metadata", "uid")] = ""
    version: Annotated[str, At("metadata", "resourceVersion")] = ""
    generation: Annotated[int, At("metadata", "generation")] = 0
    created: Annotated[str, At("metadata", "creationTimestamp")] = ""
    deleted: Annotated[str, At("metadata", "deletionTimestamp")] = ""
    force: Annotated[str, At("metadata", "annotations", FORCE)] = ""
    """`true`, or the generation whose change or deletion is forced, which then cannot force a later one."""
    finalizers: Annotated[tuple[str, ...], At("metadata", "finalizers")] = ()
    description: str = ""
    interconnect_type: str = INFINIBAND
    fabric: str = ""
    wanted: dict[str, int] = {}
    release_nodes: tuple[str, ...] = ()
    status: GpuClusterStatus = GpuClusterStatus()
    written: Annotated[Json, At()] = {}

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        spec = msgspec.convert(raw.get("spec") or {}, _ClusterSpec)
        return cls.read(
            raw,
            description=spec.description or "",
            interconnect_type=spec.interconnect_type or INFINIBAND,
            fabric=spec.fabric or "",
            wanted={request.platform: request.count for request in spec.nodes or () if request.count},
            release_nodes=tuple(spec.release_nodes or ()),
            status=msgspec.convert(map_at(raw, "status"), GpuClusterStatus),
        )

    @property
    def is_deleted(self) -> bool:
        return bool(self.deleted)

    @property
    def is_forced(self) -> bool:
        """For the controller, which may come to a forced change only after later ones."""
        return self.force == "true" or self.force.isdecimal()

    def forces(self, stored: "GpuCluster") -> bool:
        """For admission: whether it may replace `stored`, or be deleted, in spite of running work."""
        return self.force in ("true", str(stored.generation))

    @property
    def taint(self) -> Taint:
        return Taint(names.GPU_CLUSTER, self.uid, "NoSchedule")

    @property
    def selector(self) -> dict[str, str]:
        return {names.GPU_CLUSTER: self.name, names.PROJECT_LABEL: self.namespace}

    def membership(self, platform: str) -> Membership:
        return Membership(self.selector | {PLATFORM_LABEL: platform}, (self.taint,))

    @property
    def is_observed(self) -> bool:
        """Whether the status is for this generation of the spec."""
        return bool(self.status.conditions) and self.status.observed_generation == self.generation

    def condition(self, condition_type: str) -> Json:
        return condition_in(self.status.conditions, condition_type)

    @property
    def state(self) -> str:
        """One word for a list: Ready, or why not."""
        if self.is_deleted:
            return "Deleting"
        return text_at(self.condition(READY), "reason") if self.is_observed else "Pending"
