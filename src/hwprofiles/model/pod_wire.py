"""The parts of a pod that we decode. A large cluster has 150,000 pods, so the rest is skipped."""

from typing import Any

from msgspec import Struct, field

from hwprofiles.model.amounts import WireAmounts
from hwprofiles.model.objects import Json
from hwprofiles.model.pod_rules import REQUIRED


class Resources(Struct, gc=False):
    requests: WireAmounts | None = None
    limits: WireAmounts | None = None


class _Port(Struct, gc=False, rename="camel"):
    container_port: int | str | None = None
    host_port: int | None = None
    host_ip: str | None = field(name="hostIP", default=None)
    protocol: str | None = None


class _AntiAffinity(Struct, gc=False):
    required: list[Json] | None = field(name=REQUIRED, default=None)


class _Affinity(Struct, gc=False, rename="camel"):
    pod_anti_affinity: _AntiAffinity | None = None
    node_affinity: Json | None = None


class Container(Struct, gc=False, rename="camel"):
    name: str = ""
    resources: Resources | None = None
    restart_policy: str | None = None
    ports: list[_Port] | None = None


class _Toleration(Struct, gc=False):
    key: str | None = None
    operator: str | None = None
    value: str | None = None
    effect: str | None = None


class _Gate(Struct, gc=False):
    name: str = ""


class _ClaimName(Struct, gc=False, rename="camel"):
    resource_claim_name: str | None = None


class PodSpec(Struct, gc=False, rename="camel"):
    node_name: str | None = None
    containers: list[Container] | None = None
    init_containers: list[Container] | None = None
    resources: Resources | None = None
    overhead: WireAmounts | None = None
    tolerations: list[_Toleration] | None = None
    runtime_class_name: str | None = None
    affinity: _Affinity | None = None
    host_network: bool | None = None
    resource_claims: list[_ClaimName] | None = None
    node_selector: dict[str, Any] | None = None
    scheduling_gates: list[_Gate] | None = None
    priority: int | None = None
    scheduler_name: str | None = None


class _Granted(Struct, gc=False):
    requests: WireAmounts | None = None


class ContainerStatus(Struct, gc=False):
    name: str = ""
    resources: _Granted | None = None


class _PodCondition(Struct, gc=False):
    reason: str | None = None


class PodStatus(Struct, gc=False, rename="camel"):
    phase: str = ""
    start_time: str | None = None
    nominated_node_name: str | None = None
    conditions: list[_PodCondition] | None = None
    resources: _Granted | None = None
    container_statuses: list[ContainerStatus] | None = None
    init_container_statuses: list[ContainerStatus] | None = None
    resource_claim_statuses: list[_ClaimName] | None = None


class Owner(Struct, gc=False, rename="camel"):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    controller: bool | None = None


class PodMetadata(Struct, gc=False, rename="camel"):
    name: str = ""
    namespace: str | None = None
    labels: dict[str, str | float | bool | None] | None = None
    uid: str | None = None
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    annotations: Json | None = None
    owner_references: list[Owner] | None = None


class WirePod(Struct, gc=False):
    metadata: PodMetadata = field(default_factory=PodMetadata)
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus | None = None
