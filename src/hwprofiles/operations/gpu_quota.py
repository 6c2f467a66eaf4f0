"""Setting a project's quota of GPU clusters and nodes, which lives in its ResourceQuota `hwprofiles`."""

import time
from collections.abc import Callable

from hwprofiles.kube.client import Client
from hwprofiles.kube.errors import ForbiddenError, NotFoundError
from hwprofiles.model.api import RESOURCE_QUOTA
from hwprofiles.model.gpu_cluster import CLUSTERS_KEY, NODES_KEY, QUOTA_NAME, GpuCluster
from hwprofiles.model.objects import map_at
from hwprofiles.model.quota import ResourceQuota
from hwprofiles.model.text import quoted
from hwprofiles.operations.gpu_clusters import StillWaitingError, read_project
from hwprofiles.operations.snapshot import from_cluster

# Kubernetes looks for new kinds to count every 30 s, so the first quota after installing can take that long.
_COUNTING_SECONDS = 75
_NUDGE_SECONDS = 2
_POLL_SECONDS = 0.1


def require_admin(client: Client, project: str) -> None:
    if not client.can("patch", RESOURCE_QUOTA, project, QUOTA_NAME):
        whom = from_cluster(client, ()).settings.whom_to_ask
        raise ForbiddenError(403, f"Only a platform admin may set a quota. Ask {whom}.")


def set_quota(
    client: Client,
    project: str,
    *,
    gpu_clusters: int | None = None,
    nodes: int | None = None,
    dry_run: bool = False,
    report: Callable[[str], object] = str,
) -> ResourceQuota:
    """Leaves a limit that is not given as it is, and returns once the API server enforces the new ones."""
    require_admin(client, project)
    snapshot = read_project(client, project, (GpuCluster, ResourceQuota))
    hard = {key: str(limit) for key, limit in ((CLUSTERS_KEY, gpu_clusters), (NODES_KEY, nodes)) if limit is not None}
    body = RESOURCE_QUOTA.manifest(QUOTA_NAME, project, spec={"hard": hard})
    try:
        if snapshot.get(ResourceQuota, QUOTA_NAME, project):
            stored = client.patch(RESOURCE_QUOTA, QUOTA_NAME, project, body, dry_run=dry_run)
        else:
            # Unlike a plain creation, this can be allowed for one name alone.
            stored = client.apply(RESOURCE_QUOTA, body, dry_run=dry_run)
    except NotFoundError as error:
        raise NotFoundError(404, f"There is no project {quoted(project)}. Create the namespace first.") from error
    if not dry_run:
        _await_counting(client, project, report)
    return ResourceQuota.from_wire(stored)


def _await_counting(client: Client, project: str, report: Callable[[str], object]) -> None:
    """The API server goes by a quota's status, which kube-controller-manager writes."""
    started = nudged = time.monotonic()
    while True:
        stored = client.get(RESOURCE_QUOTA, QUOTA_NAME, project)
        hard = map_at(stored, "spec", "hard")
        is_counted = hard.get(CLUSTERS_KEY, "0") == "0" or CLUSTERS_KEY in map_at(stored, "status", "used")
        if is_counted and hard == map_at(stored, "status", "hard"):
            return
        if time.monotonic() - started > _COUNTING_SECONDS:
            raise StillWaitingError("The quota is stored, but not yet in force. Is kube-controller-manager running?")
        if not is_counted and time.monotonic() - nudged > _NUDGE_SECONDS:
            _trigger_recount(client, project, hard[CLUSTERS_KEY])
            nudged = time.monotonic()
        report("Waiting for Kubernetes to count against the quota")
        time.sleep(_POLL_SECONDS)


def _trigger_recount(client: Client, project: str, limit: str) -> None:
    """A quota that is older than Kubernetes' knowledge of the kind is counted when a limit changes, or in 5 minutes.

    Going by way of zero harms nobody, since no cluster can be created before the count anyway.
    """
    try:
        client.patch(RESOURCE_QUOTA, QUOTA_NAME, project, {"spec": {"hard": {CLUSTERS_KEY: "0"}}})
    finally:
        client.patch(RESOURCE_QUOTA, QUOTA_NAME, project, {"spec": {"hard": {CLUSTERS_KEY: limit}}})
