"""Kueue's queues, flavors and quotas, read alike from v1beta2 and v1beta1."""

import re
from typing import Annotated, Any, ClassVar, Self

from msgspec import Struct

from hwprofiles.model import names
from hwprofiles.model.api import ApiKind, At, Stored
from hwprofiles.model.objects import (
    Json,
    condition_of,
    dig,
    list_at,
    map_at,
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


def _amount(raw: Any, field: str) -> Quantity | None:
    return Quantity.parse_or_none(dig(raw, field))


def _resource_groups(spec: Any) -> tuple[ResourceGroup, ...]:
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


def _is_held(stop_policy: object) -> bool:
    return stop_policy in ("Hold", "HoldAndDrain")


class KueueObject(Stored, frozen=True, kw_only=True):
    generation: Annotated[int, At("metadata", "generation")] = 0
    is_ours: Annotated[bool, At("metadata", "labels", names.MANAGED_BY, read=lambda name: name == "hwprofiles")] = False
    """Then the controller keeps it, for a profile that is lent."""
    is_deleted: Annotated[bool, At("metadata", "deletionTimestamp", read=bool)] = False


class LocalQueue(KueueObject, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = _api("LocalQueue", "localqueues", namespaced=True)

    cluster_queue: Annotated[str, At("spec", "clusterQueue")] = ""
    stopped: Annotated[bool, At("spec", "stopPolicy", read=_is_held)] = False


class ClusterQueue(KueueObject, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = _api("ClusterQueue", "clusterqueues")

    resource_groups: Annotated[tuple[ResourceGroup, ...], At("spec", read=_resource_groups)] = ()
    cohort: str = ""
    namespace_selector: Json | None = None
    """A label selector. None admits no namespace, and an empty one all."""
    stopped: Annotated[bool, At("spec", "stopPolicy", read=_is_held)] = False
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
    pending: Annotated[int, At("status", "pendingWorkloads")] = 0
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
        return cls.read(
            raw,
            cohort=text_at(spec, "cohortName") or text_at(spec, "cohort"),
            namespace_selector=selector if isinstance(selector, dict) else None,
            inactive=text_at(active, "message") if _UNSEEN_CAUSES.search(text_at(active, "reason")) else "",
            has_admission_checks=bool(
                spec.get("admissionChecks") or dig(spec, "admissionChecksStrategy", "admissionChecks")
            ),
            avoids_borrowing=fungibility.get("whenCanBorrow") == "TryNextFlavor",
            preempts=preempts,
            preempts_first=preempts and (stops_search or fungibility.get("preference") == "PreemptionOverBorrowing"),
            is_strict=spec.get("queueingStrategy") == "StrictFIFO",
            reserved={
                (text_at(flavor, "name"), text_at(resource, "name")): _amount(resource, "total") or ZERO
                for flavor in list_at(raw, "status", "flavorsReservation")
                for resource in list_at(flavor, "resources")
            },
        )


class Cohort(KueueObject, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = _api("Cohort", "cohorts")

    parent: Annotated[str, At("spec", "parentName")] = ""
    resource_groups: Annotated[tuple[ResourceGroup, ...], At("spec", read=_resource_groups)] = ()


class ResourceFlavor(KueueObject, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = _api("ResourceFlavor", "resourceflavors")

    node_labels: Annotated[dict[str, str], At("spec", "nodeLabels")] = {}
    node_taints: Annotated[tuple[Taint, ...], At("spec", "nodeTaints", read=taints_at)] = ()
    tolerations: Annotated[tuple[Toleration, ...], At("spec", "tolerations", read=tolerations_at)] = ()
    """Kueue adds these to the pods that it admits under this flavor."""
    topology: Annotated[str, At("spec", "topologyName")] = ""


class Topology(KueueObject, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = _api("Topology", "topologies")

    levels: tuple[str, ...] = ()
    """Node labels, widest first."""

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        return cls.read(raw, levels=tuple(text_at(level, "nodeLabel") for level in list_at(raw, "spec", "levels")))


class WorkloadPriorityClass(KueueObject, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = _api("WorkloadPriorityClass", "workloadpriorityclasses")

    value: Annotated[int, At("value")] = 0
    description: Annotated[str, At("description")] = ""
