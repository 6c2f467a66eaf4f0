"""Checks of kinds that are no workloads. `engine.webhooks.configuration` has the webhooks that lead here."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial

from hwprofiles.admission.review import ReviewRequest
from hwprofiles.engine.admission.request import Decision
from hwprofiles.engine.admission.reservations import (
    POD_GROUPS,
    check_claim_template,
    check_reservation,
    newly_reserved,
    uses_claim_in_group,
)
from hwprofiles.engine.gpu_clusters import fabrics
from hwprofiles.engine.gpu_clusters.codes import ClusterCode
from hwprofiles.engine.profiles.settings import check_settings
from hwprofiles.engine.profiles.validation import check_profile
from hwprofiles.engine.quotas.gate import replaced_claim
from hwprofiles.kube.client import Client
from hwprofiles.model.api import FABRIC, HARDWARE_PROFILE, POD, SETTINGS, ApiKind
from hwprofiles.model.dra import ResourceClaim, ResourceClaimTemplate
from hwprofiles.model.errors import HwpError
from hwprofiles.model.fabric import Fabric
from hwprofiles.model.finding import Finding
from hwprofiles.model.gpu_cluster import GPU_CLUSTER, GpuCluster
from hwprofiles.model.objects import Json, name_of, text_at
from hwprofiles.operations.gpu_clusters import read_project, validate
from hwprofiles.operations.live import LiveCluster

Check = Callable[[ReviewRequest], Iterable[Finding]]
"""Runs on a worker thread, so it may ask the API server. If that fails, the request is refused."""


def object_checks(live: LiveCluster, client: Client) -> dict[tuple[str, str], Check]:
    checks: dict[ApiKind, Check] = {
        HARDWARE_PROFILE: lambda review: check_profile(review.object or {}, review.old_object),
        SETTINGS: lambda review: check_settings(review.object or {}),
        FABRIC: partial(check_fabric, client),
        ResourceClaim.api: partial(check_claim, live, client),
        ResourceClaimTemplate.api: lambda review: check_claim_template(review.for_engine(), live.snapshot),
        GPU_CLUSTER: partial(check_gpu_cluster, client),
    }
    return {(api.group, api.kind): check for api, check in checks.items()}


def check_claim(live: LiveCluster, client: Client, review: ReviewRequest) -> list[Finding]:
    """The scheduler shows a refusal on the pod, and tries again."""
    users, snapshot = newly_reserved(review.object or {}, review.old_object), live.rereading(client)
    pods = (pod for user in users for pod in _pods_of(user, client, review))
    checked = ((*check_reservation(pod, snapshot).findings, *replaced_claim(pod, review.object or {})) for pod in pods)
    return [finding for findings in checked for finding in findings]


def _pods_of(user: Json, client: Client, claim: ReviewRequest) -> list[Json]:
    name = text_at(user, "name")
    if text_at(user, "resource") == POD_GROUPS:
        waiting = client.items(POD, claim.namespace, fields="status.phase=Pending")
        return [pod for pod in waiting if uses_claim_in_group(pod, claim.name, name)]
    pod = client.find(POD, name, claim.namespace)
    return [pod] if pod and text_at(pod, "metadata", "uid") == text_at(user, "uid") else []


def check_gpu_cluster(client: Client, review: ReviewRequest) -> list[Finding]:
    old, new = (GpuCluster.from_wire(body) if body else None for body in (review.old_object, review.object))
    return validate(client, old, new, review.namespace)


def check_fabric(client: Client, review: ReviewRequest) -> list[Finding]:
    snapshot = read_project(client, "", (Fabric, GpuCluster))
    if review.object:
        return list(fabrics.check_fabric(Fabric.from_wire(review.object), snapshot))
    return list(fabrics.check_fabric_deletion(name_of(review.old_object or {}), snapshot))


async def in_thread(subject: Json, decide: Callable[[], Decision]) -> Decision:
    """For a decision that reads from the API server."""
    try:
        return await asyncio.to_thread(decide)
    except HwpError as error:
        message = f"hwprofiles could not read what it needs to validate this. Try again. ({error})"
        return Decision(subject, (Finding(ClusterCode.NOT_CHECKED, message),))
