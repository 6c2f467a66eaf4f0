"""A pod, as far as it takes up room."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar, Self

from msgspec import Struct
from msgspec.structs import replace

from hwprofiles.model import names
from hwprofiles.model.amounts import Amounts, shared
from hwprofiles.model.api import DEPLOYMENT, POD, STATEFUL_SET, ApiKind, Stored
from hwprofiles.model.gpu_shares import GpuShare, hami_share, kai_share
from hwprofiles.model.names import NVIDIA_GPU
from hwprofiles.model.node import UNREACHABLE
from hwprofiles.model.objects import Json, group_of, text_at
from hwprofiles.model.pod_rules import AffinityTerm, HostPort, affinity_terms
from hwprofiles.model.pod_totals import allow_for_resize, charge_of
from hwprofiles.model.pod_wire import Owner, PodMetadata, PodSpec, PodStatus, WirePod
from hwprofiles.model.selectors import Selector, node_affinity
from hwprofiles.model.settings import HAMI_SHARES
from hwprofiles.model.taints import Toleration

_FINISHED = ("Succeeded", "Failed")
_LONGEST_PERSON = 253
_MANAGED_BY_KUEUE = "kueue.x-k8s.io/managed"
_KUEUES_LABELS = (names.QUEUE_LABEL, names.POD_SET_LABEL)


_NO_OWNER, _NO_STATUS = Owner(), PodStatus()


class Unplaced(Struct, frozen=True, gc=False):
    """What decides where and when a pod without a node may go."""

    uid: str = ""
    created: str = ""
    priority: int = 0
    selector: Mapping[str, str] = {}
    affinity: tuple[Selector, ...] = ()
    """The terms of its required node affinity."""
    tolerations: tuple[Toleration, ...] = ()
    gates: tuple[str, ...] = ()
    claim_entries: int = 0
    """Those of its spec. A claim from a template has no name until it is made."""


class Pod(Stored, frozen=True, kw_only=True, gc=False):
    api: ClassVar[ApiKind] = POD
    wire: ClassVar[Any] = WirePod
    field_selector: ClassVar[str] = ",".join(f"status.phase!={phase}" for phase in _FINISHED)

    node: str = ""
    phase: str = ""
    requests: Amounts = {}
    """What the scheduler charges its node, with its one slot of `pods`."""
    profile: str = ""
    """The label's value, which is cut for a long name."""
    profile_namespace: str = ""
    owner_api_version: str = ""
    owner_kind: str = ""
    owner_name: str = ""
    person: str = ""
    is_person_verified: bool = False
    """Admission wrote the name. A hub's user is only what the hub's service account says."""
    started: str = ""
    """Kept only for a pod with devices, and for one that `may_be_workbench`."""
    idle_since: str = ""
    """Since when the controller has measured all its GPUs as idle."""
    was_given_tolerations: bool | None = None
    """Whether the API server made it tolerate the taints named after its devices. None if this pod cannot tell."""
    labels: Mapping[str, str] = {}
    """Shared between the pods of a workload, so never changed in place."""
    anti_affinity: tuple[AffinityTerm, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    is_terminating: bool = False
    nominated_node: str = ""
    claims: tuple[str, ...] = ()
    """The ResourceClaims that it names, and those made from its templates."""
    shared_gpus: int = 0
    """The GPUs of which it asks for a share in an annotation."""
    quota_note: str = ""
    shares: tuple[GpuShare, ...] = ()
    queued_flavor: str = ""
    """The label of a lent profile's flavor, if Kueue has marked the pod, or is going to act on it."""
    unplaced: Unplaced | None = None
    """None once it has a node."""

    @classmethod
    def from_wire(cls, raw: WirePod) -> Self:
        metadata, spec, status = raw.metadata, raw.spec, raw.status or _NO_STATUS
        labels, profile, profile_namespace = _read_labels(tuple(metadata.labels.items()) if metadata.labels else ())
        owner, annotations = _controller_among(metadata.owner_references), metadata.annotations or {}
        if status.container_statuses:
            allow_for_resize(spec, status)
        requests, devices = charge_of(spec)
        # What few pods have is added below: CPython passes more than 15 keywords through a dict, which is slow.
        pod = cls(
            name=metadata.name,
            namespace=shared(metadata.namespace or ""),
            node=shared(spec.node_name or ""),
            phase=shared(status.phase),
            requests=requests,
            profile=profile,
            profile_namespace=profile_namespace,
            owner_api_version=shared(owner.api_version),
            owner_kind=shared(owner.kind),
            owner_name=owner.name,
            was_given_tolerations=_was_given_tolerations(spec, devices, labels) if devices else None,
            labels=labels,
            host_ports=host_ports_of(spec),
            is_terminating=metadata.deletion_timestamp is not None,
            nominated_node=status.nominated_node_name or "",
        )
        # Admission never sees a pod without a profile, so on that one anyone may write any creator.
        if creator := profile and text_at(annotations, names.CREATED_BY):
            hub_user = "" if owner.kind else hub_user_in(annotations, creator)
            pod = replace(pod, person=shared(hub_user or creator[:_LONGEST_PERSON]), is_person_verified=not hub_user)
        if spec.affinity and (repels := spec.affinity.pod_anti_affinity):
            pod = replace(pod, anti_affinity=affinity_terms(repels.required or (), pod.namespace, labels))
        if spec.resource_claims:
            pod = replace(pod, claims=_claim_names(spec, status))
        if annotations and (note := text_at(annotations, names.QUOTA_NOTE)):
            pod = replace(pod, quota_note=note)
        if annotations and (share := kai_share(annotations, spec)):
            # A pod that also asks for a GPU by name gets all of it.
            pod = replace(pod, shared_gpus=share.count, shares=() if NVIDIA_GPU in requests else (share,))
        if devices and not HAMI_SHARES.isdisjoint(devices):
            pod = replace(pod, shares=tuple(filter(None, map(hami_share, spec.containers or ()))))
        if (started := status.start_time) and (devices or pod.claims or pod.shares or pod.may_be_workbench):
            idle_since = text_at(annotations, names.IDLE_SINCE)
            # A mark from before its start was copied from another pod.
            pod = replace(pod, started=shared(started), idle_since=idle_since if idle_since >= started else "")
        if names.FLAVOR in labels and (names.SUSPENDING_PARENT in annotations or labels.keys() & _KUEUES_LABELS):
            pod = replace(pod, queued_flavor=labels[names.FLAVOR])
        return pod if spec.node_name else replace(pod, unplaced=_unplaced(metadata, spec))

    @property
    def devices(self) -> dict[str, int]:
        """Those that it asks for by name or as a share. Quotas and usage count these, and its claims."""
        named = {resource: amount for resource, amount in self.requests.items() if "/" in resource}
        if not (self.shared_gpus or self.shares):
            return named
        in_shares = max(self.shared_gpus, sum(share.count for share in self.shares))
        return named | {NVIDIA_GPU: max(named.get(NVIDIA_GPU, 0), in_shares)}

    @property
    def may_be_workbench(self) -> bool:
        owner = (self.owner_api_version, self.owner_kind)
        return bool(self.profile) and owner == (STATEFUL_SET.api_version, STATEFUL_SET.kind)

    @property
    def is_finished(self) -> bool:
        return self.phase in _FINISHED

    @property
    def stays_with_node(self) -> bool:
        """A DaemonSet's pod, or the mirror of a static pod: its room never becomes free."""
        return self.owner_kind in ("DaemonSet", "Node")

    def belongs_to(self, api: ApiKind, name: str) -> bool:
        """Whether this workload is the pod itself, its owner, or the Deployment of its ReplicaSet."""
        kind = api.kind
        if api == DEPLOYMENT:
            kind, name = "ReplicaSet", f"{name}-{self.labels.get('pod-template-hash')}"
        owner = (group_of(self.owner_api_version), self.owner_kind, self.owner_name)
        return (api.group, kind, name) in ((POD.group, POD.kind, self.name), owner)


def host_ports_of(spec: PodSpec) -> tuple[HostPort, ...]:
    """On the host's network, the API server makes every container port a host port."""
    containers = spec.containers or []
    if spec.init_containers:
        containers = [*containers, *(init for init in spec.init_containers if init.restart_policy == "Always")]
    found: tuple[HostPort, ...] = ()
    for container in containers:
        for port in container.ports or ():
            if (number := port.host_port or (spec.host_network and port.container_port)) and isinstance(number, int):
                found += (HostPort(number, port.protocol or "TCP", port.host_ip or ""),)
    return found


@lru_cache(maxsize=2**13)
def _read_labels(written: tuple[tuple[str, object], ...]) -> tuple[Mapping[str, str], str, str]:
    """One copy for all pods that have the same, with the profile that they name and its namespace."""
    labels = {shared(key): shared(value) for key, value in written if isinstance(value, str)}
    return labels, labels.get(names.PROFILE_LABEL, ""), labels.get(names.PROFILE_NAMESPACE_LABEL, "")


def hub_user_in(annotations: Json, creator: str) -> str:
    """For a pod without a controller. A person could otherwise name someone else as the hub's user."""
    is_from_hub = creator.startswith(names.SERVICE_ACCOUNT_PREFIX)
    return text_at(annotations, names.HUB_USER)[:_LONGEST_PERSON] if is_from_hub else ""


def _unplaced(metadata: PodMetadata, spec: PodSpec) -> Unplaced:
    tolerations = ((each.key, each.operator, each.value, each.effect) for each in spec.tolerations or ())
    return Unplaced(
        metadata.uid or "",
        shared(metadata.creation_timestamp or ""),
        spec.priority or 0,
        _read_labels(tuple((spec.node_selector or {}).items()))[0],
        node_affinity({"affinity": {"nodeAffinity": spec.affinity.node_affinity}}) if spec.affinity else (),
        _read_tolerations(tuple(tolerations)),
        tuple(shared(gate.name) for gate in spec.scheduling_gates or ()),
        len(spec.resource_claims or ()),
    )


@lru_cache(maxsize=2**10)
def _read_tolerations(written: tuple[tuple[str | None, ...], ...]) -> tuple[Toleration, ...]:
    return tuple(Toleration(key or "", how or "", value or "", effect or "") for key, how, value, effect in written)


def _claim_names(spec: PodSpec, status: PodStatus) -> tuple[str, ...]:
    entries = (*(spec.resource_claims or ()), *(status.resource_claim_statuses or ()))
    return tuple(dict.fromkeys(entry.resource_claim_name for entry in entries if entry.resource_claim_name))


def _controller_among(owners: Sequence[Owner] | None) -> Owner:
    for owner in owners or ():
        if owner.controller:
            return owner
    return owners[0] if owners else _NO_OWNER


def _was_given_tolerations(spec: PodSpec, devices: Sequence[str], labels: Mapping[str, str]) -> bool | None:
    """ExtendedResourceToleration runs after the plugin that adds `unreachable`; a user's own come before."""
    keys = [toleration.key for toleration in spec.tolerations or ()]
    if UNREACHABLE.key not in keys:
        return None  # No API server has seen this pod, or it tolerates everything.
    if not all(device in keys for device in devices):
        return False
    if labels.get(names.PROFILE_LABEL) or labels.get(_MANAGED_BY_KUEUE) or spec.runtime_class_name:
        return None  # Each of these appends tolerations too.
    added_later = keys[keys.index(UNREACHABLE.key) :]
    return True if any(device in added_later for device in devices) else None
