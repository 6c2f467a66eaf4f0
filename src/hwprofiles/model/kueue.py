"""Kueue's queues, flavors and quotas, read alike from v1beta2 and v1beta1."""

import re
from typing import Any, ClassVar, Self

from msgspec import Struct

from hwprofiles.model import names
from hwprofiles.model.api import ApiKind, Stored
from hwprofiles.model.objects import (
    Json,
    condition_of,
    dig,
    int_at,
    list_at,
    map_at,
    name_of,
    namespace_of,
    strings_at,
    text_at,
)
from hwprofiles.model.quantity import ZERO, Quantity
from hwprofiles.model.taints import Taint, Toleration, taints_at, tolerations_at


def _api(kind: str, plural: str, *, namespaced: bool = False) -> ApiKind:
    return ApiKind("kueue.x-k8s.io", ("v1beta2", "v1beta1"), kind, plural, namespaced)


KUEUE_WORKLOAD = _api("Workload", "workloads", namespaced=True)
_UNSEEN_CAUSES = re.compile("AdmissionCheck|MultiKueue|Terminating")


class FlavorQuota(Struct, frozen=True):
    nominal: Quantity
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None


class ResourceGroup(Struct, frozen=True):
    """Resources that a pod must take from one flavor."""

    resources: tuple[str, ...]
    flavors: dict[str, dict[str, FlavorQuota]]
    """Quota by flavor and resource, in the order that Kueue tries the flavors."""


class KueueObject(Stored, frozen=True, kw_only=True):
    generation: int = 0
    is_ours: bool = False
    """Then the controller keeps it, for a profile that is lent."""
    is_deleted: bool = False

    @staticmethod
    def metadata_of(raw: Json) -> Json:
        return {
            "name": name_of(raw),
            "namespace": namespace_of(raw),
            "generation": int_at(raw, "metadata", "generation"),
            "is_ours": text_at(raw, "metadata", "labels", names.MANAGED_BY) == "hwprofiles",
            "is_deleted": bool(dig(raw, "metadata", "deletionTimestamp")),
        }


class LocalQueue(KueueObject, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = _api("LocalQueue", "localqueues", namespaced=True)

    cluster_queue: str = ""
    stopped: bool = False

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        return cls(
            **cls.metadata_of(raw),
            cluster_queue=text_at(raw, "spec", "clusterQueue"),
            stopped=_is_stopped(raw),
        )


class ClusterQueue(KueueObject, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = _api("ClusterQueue", "clusterqueues")

    resource_groups: tuple[ResourceGroup, ...] = ()
    cohort: str = ""
    namespace_selector: Json | None = None
    """A label selector. None admits no namespace, and an empty one all."""
    stopped: bool = False
    inactive: str = ""
    """Kueue's own message, where it admits nothing for a cause that the objects we read do not show."""
    has_admission_checks: bool = False
    avoids_borrowing: bool = False
    """A later flavor that needs no borrowing is preferred to an earlier one that does."""
    preempts: bool = False
    preempts_first: bool = False
    """It may preempt in one flavor although another has room."""
    is_strict: bool = False
    """No pending Workload may pass the first."""
    pending: int = 0
    reserved: dict[tuple[str, str], Quantity] = {}
    """What admitted workloads hold, by flavor and resource."""

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        spec = map_at(raw, "spec")
        selector, fungibility = spec.get("namespaceSelector"), map_at(spec, "flavorFungibility")
        active = condition_of(raw, "Active")
        policies = (text_at(spec, "preemption", field) for field in ("withinClusterQueue", "reclaimWithinCohort"))
        preempts = any(policy not in ("", "Never") for policy in policies)
        stops_search = fungibility.get("whenCanPreempt") in ("MayStopSearch", "Preempt")
        return cls(
            **cls.metadata_of(raw),
            resource_groups=_resource_groups(spec),
            cohort=text_at(spec, "cohortName") or text_at(spec, "cohort"),
            namespace_selector=selector if isinstance(selector, dict) else None,
            stopped=_is_stopped(raw),
            inactive=text_at(active, "message") if _UNSEEN_CAUSES.search(text_at(active, "reason")) else "",
            has_admission_checks=bool(
                spec.get("admissionChecks") or dig(spec, "admissionChecksStrategy", "admissionChecks")
            ),
            avoids_borrowing=fungibility.get("whenCanBorrow") == "TryNextFlavor",
            preempts=preempts,
            preempts_first=preempts and (stops_search or fungibility.get("preference") == "PreemptionOverBorrowing"),
            is_strict=spec.get("queueingStrategy") == "StrictFIFO",
            pending=int_at(raw, "status", "pendingWorkloads"),
            reserved={
                (text_at(flavor, "name"), text_at(resource, "name")): _amount(resource, "total") or ZERO
                for flavor in list_at(raw, "status", "flavorsReservation")
                for resource in list_at(flavor, "resources")
            },
        )


class Cohort(KueueObject, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = _api("Cohort", "cohorts")

    parent: str = ""
    resource_groups: tuple[ResourceGroup, ...] = ()

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        spec = map_at(raw, "spec")
        return cls(**cls.metadata_of(raw), parent=text_at(spec, "parentName"), resource_groups=_resource_groups(spec))


class ResourceFlavor(KueueObject, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = _api("ResourceFlavor", "resourceflavors")

    node_labels: dict[str, str] = {}
    node_taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    """Kueue adds these to the pods that it admits under this flavor."""
    topology: str = ""

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        spec = map_at(raw, "spec")
        return cls(
            **cls.metadata_of(raw),
            node_labels=strings_at(spec, "nodeLabels"),
            node_taints=taints_at(spec, "nodeTaints"),
            tolerations=tolerations_at(spec, "tolerations"),
            topology=text_at(spec, "topologyName"),
        )


class Topology(KueueObject, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = _api("Topology", "topologies")

    levels: tuple[str, ...] = ()
    """Node labels, widest first."""

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        levels = tuple(text_at(level, "nodeLabel") for level in list_at(raw, "spec", "levels"))
        return cls(**cls.metadata_of(raw), levels=levels)


class WorkloadPriorityClass(KueueObject, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = _api("WorkloadPriorityClass", "workloadpriorityclasses")

    value: int = 0
    description: str = ""

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        return cls(**cls.metadata_of(raw), value=int_at(raw, "value"), description=text_at(raw, "description"))


def _is_stopped(raw: Json) -> bool:
    return text_at(raw, "spec", "stopPolicy") in ("Hold", "HoldAndDrain")


def _amount(raw: Any, field: str) -> Quantity | None:
    return Quantity.parse_or_none(dig(raw, field))


def _resource_groups(spec: Json) -> tuple[ResourceGroup, ...]:
    return tuple(
        ResourceGroup(
            resources=tuple(map(str, list_at(group, "coveredResources"))),
            flavors={text_at(flavor, "name"): _quotas(flavor) for flavor in list_at(group, "flavors")},
        )
        for group in list_at(spec, "resourceGroups")
    )


def _quotas(flavor: Any) -> dict[str, FlavorQuota]:
    return {
        text_at(entry, "name"): FlavorQuota(
            _amount(entry, "nominalQuota") or ZERO, _amount(entry, "borrowingLimit"), _amount(entry, "lendingLimit")
        )
        for entry in list_at(flavor, "resources")
    }
