"""Creating, changing and deleting GPU clusters, with no more rights than `edit` in the project."""

import secrets
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from hwprofiles.engine.gpu_clusters.codes import HEALTH_CODES, ClusterCode
from hwprofiles.engine.gpu_clusters.fabrics import default_fabric
from hwprofiles.engine.gpu_clusters.removal import Scope, plan_removal
from hwprofiles.engine.gpu_clusters.requests import check_profile_name, check_request, models_for, work_in_the_way
from hwprofiles.engine.gpu_clusters.scale_down import surplus, workload_of
from hwprofiles.engine.profiles.menu import scope_of
from hwprofiles.kube.client import Client, polls
from hwprofiles.kube.errors import ConflictError, ForbiddenError, NotFoundError, retry_on_conflict
from hwprofiles.model.api import NAMESPACE, Stored
from hwprofiles.model.errors import HwpError, RefusedError
from hwprofiles.model.fabric import Fabric
from hwprofiles.model.finding import Finding, errors_in
from hwprofiles.model.gpu_cluster import FINALIZER, FORCE, GPU_CLUSTER, GRANTED, INFINIBAND, Counts, GpuCluster
from hwprofiles.model.objects import Json, clone, map_at, name_of, text_at
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile import Profile
from hwprofiles.model.quota import ResourceQuota
from hwprofiles.model.request_ids import answering, forgetting, has_answered
from hwprofiles.model.settings import Settings
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.text import did_you_mean, quoted, some_of
from hwprofiles.operations.models import Models
from hwprofiles.operations.snapshot import read_table

MODELS: Models = (Fabric, GpuCluster, ResourceQuota, Profile, Pod)
"""All that it takes to show a project its clusters, its quota and the fabrics."""

Force = bool | Collection[str]
"""True overrides any running work. A collection overrides only these workloads, which the user has been shown."""

_CONTROLLER_SECONDS = 60  # A cloud may take long, but a running controller updates the status at once.


class RequestRefusedError(RefusedError):
    def __init__(self, findings: Sequence[Finding], work: Sequence[str] = ()) -> None:
        super().__init__("\n".join(finding.message for finding in findings))
        self.findings = tuple(findings)
        self.work = tuple(work)
        """The workloads that are in the way, as `Force` takes them."""


class StillWaitingError(RefusedError):
    """The request stands, and may yet be met."""


def validate(client: Client, old: GpuCluster | None, new: GpuCluster | None, project: str) -> list[Finding]:
    """What admission says to this change, from a fresh reading."""
    return check_request(old, new, read_project(client, project, models_for(old)))


def read_project(client: Client, project: str, models: Models = MODELS) -> Snapshot:
    stored = Snapshot({Settings: read_table(client, Settings)})
    scopes: dict[type[Stored], Sequence[str]] = {Profile: scope_of(project, stored.settings)}
    tables = {model: read_table(client, model, scopes.get(model, (project,))) for model in models}
    return require(stored.with_tables(tables), models)


def require(snapshot: Snapshot, models: Models) -> Snapshot:
    """Returns the snapshot, unless one of these kinds is not installed or may not be read."""
    for model in models:
        if snapshot.availability(model) is Availability.NOT_INSTALLED:
            raise HwpError(f"This cluster has no {model.api.kind} CRD. Install hwprofiles first.")
        if snapshot.availability(model) is Availability.FORBIDDEN:
            whom = snapshot.settings.whom_to_ask
            raise ForbiddenError(403, f"You may not list {model.api.plural} there. Check the project, or ask {whom}.")
    return snapshot


def lacks_free_nodes(client: Client, old: GpuCluster | None, new: GpuCluster) -> bool:
    return any(finding.code == ClusterCode.NOT_ENOUGH_NODES for finding in validate(client, old, new, new.namespace))


def name_warnings(client: Client, project: str, name: str) -> list[Finding]:
    """What a new cluster of this name would mean for the profiles that have it already."""
    snapshot = read_project(client, project, (GpuCluster, Profile))
    is_new = snapshot.get(GpuCluster, name, project) is None
    return list(check_profile_name(GpuCluster(name=name, namespace=project), snapshot)) if is_new else []


def project_with_uid(client: Client, uid: str) -> str:
    try:
        candidates = client.items(NAMESPACE)
    except ForbiddenError:
        # A project's member may get that namespace, but may not list namespaces.
        candidates = []
        with suppress(ForbiddenError, NotFoundError):
            candidates = [client.get(NAMESPACE, client.connection.namespace)]
    for namespace in candidates:
        if text_at(namespace, "metadata", "uid") == uid:
            return name_of(namespace)
    raise NotFoundError(404, f"No project that you can list has the UID {quoted(uid)}. Give its name with -n instead.")


def find(client: Client, project: str, name: str) -> GpuCluster | None:
    stored = client.find(GPU_CLUSTER, name, project)
    return None if stored is None else GpuCluster.from_wire(stored)


def get(client: Client, project: str, name: str) -> GpuCluster:
    return find(client, project, name) or named(read_project(client, project, (GpuCluster,)), project, name)


def named(snapshot: Snapshot, project: str, name: str) -> GpuCluster:
    if cluster := snapshot.get(GpuCluster, name, project):
        return cluster
    names = [other.name for other in snapshot.all(GpuCluster, project)]
    hint = did_you_mean(name, names)
    way_out = hint or (f" It has {some_of(names)}." if names else " It has none.")
    raise NotFoundError(404, f"The project {quoted(project)} has no GPU cluster {quoted(name)}.{way_out}")


def create(
    client: Client,
    project: str,
    name: str = "",
    *,
    description: str = "",
    fabric: str = "",
    nodes: Counts | None = None,
    request_id: str = "",
    dry_run: bool = False,
) -> GpuCluster:
    """Without a name it makes one up, and without a fabric it takes the default."""
    snapshot = read_project(client, project, models_for(None))
    name = name or f"gpu-cluster-{secrets.token_hex(3)}"
    # Kubernetes charges the quota even for a creation that then fails, and recounts only minutes later.
    if existing := snapshot.get(GpuCluster, name, project):
        if has_answered(existing.written, request_id):
            return existing
        message = f"The project {quoted(project)} has a GPU cluster {quoted(name)} already. Choose another name."
        raise ConflictError(409, message)
    if not fabric and (default := default_fabric(snapshot)):
        fabric = default.name
    spec = {"description": description, "interconnectType": INFINIBAND, "fabric": fabric, "nodes": _listed(nodes or {})}
    body = GPU_CLUSTER.manifest(name, project, spec={field: value for field, value in spec.items() if value})
    # Warnings are left to the API server, which passes on admission's.
    if errors := errors_in(check_request(None, GpuCluster.from_wire(body), snapshot)):
        raise RequestRefusedError(errors)
    try:
        return GpuCluster.from_wire(client.create(GPU_CLUSTER, answering(body, request_id), dry_run=dry_run))
    except RefusedError:
        if (rival := find(client, project, name)) and has_answered(rival.written, request_id):
            return rival
        raise


def describe(client: Client, project: str, name: str, description: str, *, dry_run: bool = False) -> GpuCluster:
    return _change(client, project, name, lambda _: {"description": description}, dry_run=dry_run)


def add_nodes(
    client: Client,
    project: str,
    name: str,
    nodes: Counts,
    *,
    fabric: str = "",
    request_id: str = "",
    dry_run: bool = False,
) -> GpuCluster:
    """Stores the request, and `await_nodes` waits for it. `fabric` is where the caller expects the cluster to be."""

    def grown(cluster: GpuCluster) -> Json:
        if fabric and fabric != cluster.fabric:
            raise RefusedError(
                f"The GPU cluster {quoted(name)} exists on {cluster.fabric}, and never changes its fabric. "
                f"For one on {quoted(fabric)}, choose another name."
            )
        return {"nodes": _listed(Counter(cluster.wanted) + Counter(nodes)), "releaseNodes": _pending_releases(cluster)}

    return _change(client, project, name, grown, request_id=request_id, dry_run=dry_run)


def remove_nodes(
    client: Client,
    project: str,
    name: str,
    nodes: Counts | None = None,
    *,
    members: Sequence[str] = (),
    scope: Scope = Scope.ANY,
    force: Force = False,
    request_id: str = "",
    dry_run: bool = False,
) -> GpuCluster:
    """Removes so many `nodes` of each platform and these `members`, as `plan_removal` says. See `await_release`."""

    def shrunk(cluster: GpuCluster) -> Json:
        removal = plan_removal(cluster, nodes or {}, members, scope)
        return {"nodes": _listed(removal.wanted), "releaseNodes": [*cluster.release_nodes, *removal.named]}

    return _change(client, project, name, shrunk, force=force, request_id=request_id, dry_run=dry_run)


def delete(client: Client, project: str, name: str, *, force: Force = False, dry_run: bool = False) -> GpuCluster:
    cluster = get(client, project, name)
    is_forced = not cluster.is_deleted and _check_change(client, _unforced(cluster), None, force)
    if is_forced:
        patch = {"metadata": {"annotations": {FORCE: str(cluster.generation)}}}
        client.patch(GPU_CLUSTER, name, project, patch, dry_run=dry_run)
    # A dry run has stored no annotation, so admission would refuse what the real run may do.
    if not (is_forced and dry_run):
        client.delete(GPU_CLUSTER, name, project, dry_run=dry_run, options={"preconditions": {"uid": cluster.uid}})
    return cluster


def _check_change(client: Client, old: GpuCluster, new: GpuCluster | None, force: Force) -> bool:
    """Raises what admission would refuse. Returns whether the change is to be forced."""
    snapshot = read_project(client, old.namespace, models_for(old))
    work = {workload_of(pod) for pod in work_in_the_way(old, new, snapshot)}
    is_forced = force if isinstance(force, bool) else bool(work) and work <= set(force)
    errors = errors_in(check_request(old, new, snapshot))
    if errors := [each for each in errors if not (is_forced and each.code == ClusterCode.RUNNING_WORK)]:
        raise RequestRefusedError(errors, sorted(work))
    return is_forced


def wait(client: Client, cluster: GpuCluster, seconds: float, report: Callable[[str], object] = str) -> GpuCluster:
    """Returns the cluster once the controller has met its request, or has found that it cannot. See `unmet`."""
    started = time.monotonic()
    for _ in polls(seconds):
        current = get(client, cluster.namespace, cluster.name)
        if current.status.observed_generation < cluster.generation:
            if time.monotonic() - started > _CONTROLLER_SECONDS:
                raise _out_of_time(cluster, _CONTROLLER_SECONDS, _doing(current))
        elif {finding.code for finding in unmet(current)} != {ClusterCode.PROVISIONING}:
            return current
        report(_doing(current))
    raise _out_of_time(cluster, seconds, _doing(current))


def unmet(cluster: GpuCluster) -> list[Finding]:
    """Why the cluster does not have the nodes that it asks for."""
    if cluster.condition(GRANTED).get("status") != "False":
        return []
    return [finding for finding in cluster.status.findings if finding.code not in HEALTH_CODES]


def await_nodes(
    client: Client,
    cluster: GpuCluster,
    nodes: Counts,
    seconds: float,
    report: Callable[[str], object] = str,
    request_id: str = "",
) -> GpuCluster:
    """Waits for the `nodes` that `create` or `add_nodes` asked for, and reverts the request if it cannot be met.

    A cluster that was created with them goes too. A timeout reverts nothing.
    """

    def without_them(stored: GpuCluster) -> Json:
        return {"nodes": _listed(Counter(stored.wanted) - Counter(nodes))}

    current = wait(client, cluster, seconds, report)
    is_granted = all(current.status.delivered.get(platform, 0) >= cluster.wanted[platform] for platform in nodes)
    if request_id and not has_answered(current.written, request_id):
        raise RefusedError("The request could not be met, and was reverted.")  # By another run for the same request.
    if not unmet(current) or is_granted:
        return current
    if current.generation == 1 and not current.status.members:
        with suppress(NotFoundError):
            delete(client, cluster.namespace, cluster.name)
        outcome = "The GPU cluster was not kept."
    else:
        _change(client, cluster.namespace, cluster.name, without_them, request_id=request_id, reverts=True)
        outcome = "The request was reverted."
    raise RequestRefusedError([*unmet(current), Finding(unmet(current)[0].code, outcome)])


def await_release(
    client: Client, cluster: GpuCluster, seconds: float, report: Callable[[str], object] = str
) -> GpuCluster:
    current = wait(client, cluster, seconds, report)
    if surplus(current, current.status.members, current.wanted, ()):
        reasons = [finding.message for finding in unmet(current)]
        raise StillWaitingError("\n".join([*reasons, "The request stands, and the nodes go as soon as they can."]))
    return current


def await_deletion(client: Client, cluster: GpuCluster, seconds: float, report: Callable[[str], object] = str) -> None:
    """A cloud's cluster stays until its machines are gone."""
    for _ in polls(seconds):
        current = find(client, cluster.namespace, cluster.name)
        if current is None or current.uid != cluster.uid:
            return
        doing = _doing(current)
        report(doing)
    raise _out_of_time(cluster, seconds, doing)


def _doing(cluster: GpuCluster) -> str:
    reasons = unmet(cluster) if cluster.is_observed else []
    return reasons[0].message if reasons else "The controller has not answered yet."


def request_stands(cluster: GpuCluster) -> str:
    return f"The request stands; follow it with: hwp gpu-cluster get {cluster.name} -n {cluster.namespace}"


def _out_of_time(cluster: GpuCluster, seconds: float, doing: str) -> StillWaitingError:
    return StillWaitingError(f"No result after {seconds:g} s. {doing} {request_stands(cluster)}")


def _change(
    client: Client,
    project: str,
    name: str,
    fields: Callable[[GpuCluster], Json],
    *,
    force: Force = False,
    request_id: str = "",
    reverts: bool = False,
    dry_run: bool = False,
) -> GpuCluster:
    """With a `request_id`, a change is made at most once, and reverted at most once."""

    def attempt() -> GpuCluster:
        cluster = get(client, project, name)
        if request_id and has_answered(cluster.written, request_id) != reverts:
            return cluster
        if cluster.is_deleted:
            raise RefusedError(f"The GPU cluster {quoted(name)} is being deleted, and can no longer be changed.")
        body = clone((forgetting if reverts else answering)(cluster.written, request_id))
        body["spec"] = {field: value for field, value in (map_at(body, "spec") | fields(cluster)).items() if value}
        if _check_change(client, cluster, _unforced(GpuCluster.from_wire(body)), force):
            body["metadata"]["annotations"] = map_at(body, "metadata", "annotations") | {FORCE: str(cluster.generation)}
        return GpuCluster.from_wire(client.replace(GPU_CLUSTER, body, dry_run=dry_run))

    message = f"The GPU cluster {quoted(name)} keeps being changed by someone else. Try again."
    return retry_on_conflict(attempt, ConflictError(409, message))


def _unforced(cluster: GpuCluster) -> GpuCluster:
    """Only the controller takes the annotation off. While it is down, that is still there from an earlier change."""
    return cluster if cluster.is_observed else replace(cluster, force="")


def _pending_releases(cluster: GpuCluster) -> list[str]:
    """Nodes that have been given back may be granted again."""
    return [member.name for member in cluster.status.members if member.name in cluster.release_nodes]


def _listed(nodes: Counts) -> list[Json]:
    return [{"platform": platform, "count": count} for platform, count in nodes.items()]


def remove_finalizers(client: Client) -> Iterator[GpuCluster]:
    """Yields each GPU cluster that had ours. Its machines run on, and a later installation takes them up again."""
    snapshot = require(Snapshot({GpuCluster: read_table(client, GpuCluster)}), [GpuCluster])
    for cluster in snapshot.all(GpuCluster):
        if FINALIZER in cluster.finalizers:
            others = [name for name in cluster.finalizers if name != FINALIZER]
            patch = {"metadata": {"resourceVersion": cluster.version, "finalizers": others}}
            client.patch(GPU_CLUSTER, cluster.name, cluster.namespace, patch)
            yield cluster
