"""A project's GPU clusters and quota, and the fabrics that they are on."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.responses import Response

from hwprofiles.console import refusals
from hwprofiles.console.context import FORM, Page, RequestContext
from hwprofiles.console.forms import changes
from hwprofiles.console.forms.fields import WHOLE_FORM, text_of, whole_number
from hwprofiles.engine.gpu_clusters.fabrics import default_fabric, fabric_of, fabrics_in
from hwprofiles.engine.gpu_clusters.quota import ProjectQuota, quota_of, shortage
from hwprofiles.engine.gpu_clusters.removal import Scope, plan_removal
from hwprofiles.engine.gpu_clusters.requests import NAME_RULE, check_name, check_profile_name
from hwprofiles.kube.errors import NotFoundError
from hwprofiles.model.api import RESOURCE_QUOTA
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.fabric import Fabric
from hwprofiles.model.gpu_cluster import GPU_CLUSTER, QUOTA_NAME, GpuCluster
from hwprofiles.model.objects import Json
from hwprofiles.model.request_ids import has_answered
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import counted, quoted
from hwprofiles.operations import gpu_clusters, workloads
from hwprofiles.operations.gpu_clusters import Force, RequestRefusedError, StillWaitingError
from hwprofiles.operations.gpu_quota import require_admin, set_quota

LIST = "/projects/{project}/gpu-clusters"
# A pool answers at once. A cloud takes minutes, and the cluster's page follows it from there.
_ANSWER_SECONDS = 10
_STILL_WAITING = "The request stands, and this page shows how it goes."


def list_fabrics(ctx: RequestContext) -> Response:
    return ctx.render("fabrics.html", fabrics=fabrics_in(gpu_clusters.read_project(ctx.client, "", [Fabric])))


def list_clusters(ctx: RequestContext, project: str) -> Response:
    snapshot = gpu_clusters.read_project(ctx.client, project)
    return ctx.render(
        "gpu_clusters.html",
        clusters=sorted(snapshot.all(GpuCluster, project), key=lambda cluster: cluster.name),
        quota=_quota(ctx, project, snapshot),
        has_fabrics=bool(fabrics_in(snapshot)),
        may_set_quota=ctx.client.can("patch", RESOURCE_QUOTA, project, QUOTA_NAME),
    )


def edit_quota(ctx: RequestContext, project: str) -> Response:
    require_admin(ctx.client, project)
    quota = _quota(ctx, project, gpu_clusters.read_project(ctx.client, project))
    current = {"gpu_clusters": str(quota.gpu_clusters.limit), "nodes": str(quota.nodes.limit)}
    typed = changes.typed_in(ctx, current)
    limits = {name: whole_number(text) for name, text in typed.items()}
    for name in (name for name, limit in limits.items() if limit is None):
        ctx.errors.add(name, "Give a whole number, 0 or more.")
    if ctx.is_post and not ctx.errors and ctx.action != "edit":
        write = partial(set_quota, ctx.client, project, gpu_clusters=limits["gpu_clusters"], nodes=limits["nodes"])
        with ctx.showing_refusals():
            preview = ctx.preview(others=[write(dry_run=True)])
            if question := ctx.ask_about(preview, f"Save the quota of {project}?", "Save"):
                return question
            try:
                write()
                return ctx.done("The quota is saved.", LIST.format(project=project))
            except StillWaitingError as error:
                return ctx.tell("warning", str(error), LIST.format(project=project))
    return ctx.render("gpu_quota.html", quota=quota, typed=typed, shown=current)


def create_cluster(ctx: RequestContext, project: str) -> Response:
    ctx.require("create", GPU_CLUSTER, project)
    client, errors = ctx.client, ctx.errors
    snapshot = gpu_clusters.read_project(client, project)
    name, description = text_of(ctx.form, "name"), text_of(ctx.form, "description")
    default = default_fabric(snapshot)
    chosen = snapshot.get(Fabric, ctx.form.get("fabric", default.name if default else ""))
    warned_of = ctx.form.get("warned_of", "")
    if ctx.is_post:
        for finding in check_name(name):
            errors.add("name", finding.message)
        existing = snapshot.get(GpuCluster, name, project)
        if existing and not has_answered(existing.written, ctx.request_id):
            errors.add("name", f"The project has a GPU cluster {quoted(name)} already. Choose another name.")
        if not existing and warned_of != name:
            for finding in check_profile_name(GpuCluster(name=name, namespace=project), snapshot):
                errors.add("name", f"{finding.message} To keep this name, send the form again.")
                warned_of = name
        if chosen is None:
            errors.add("fabric", "Pick a fabric.")
        nodes = _counts(ctx, chosen)
        if chosen and not errors:
            with ctx.showing_refusals():
                request: Json = {"description": description, "fabric": chosen.name, "nodes": nodes}
                cluster = gpu_clusters.create(client, project, name, **request, request_id=ctx.request_id)
                return _when_granted(ctx, cluster, nodes, f"GPU cluster {quoted(name)} is created.")
    quota = _quota(ctx, project, snapshot)
    return ctx.render(
        "new_gpu_cluster.html",
        fabrics=fabrics_in(snapshot),
        chosen=chosen,
        quota=quota,
        shortage=shortage(project, snapshot, clusters=quota.gpu_clusters.used + 1),
        name_rule=NAME_RULE,
        warned_of=warned_of,
    )


def show_cluster(ctx: RequestContext, project: str, name: str) -> Response:
    """Its form adds nodes."""
    snapshot = gpu_clusters.read_project(ctx.client, project)
    cluster = gpu_clusters.named(snapshot, project, name)
    fabric = fabric_of(cluster, snapshot)
    nodes = _counts(ctx, fabric)
    if ctx.is_post and not (nodes or ctx.errors):
        ctx.errors.add(WHOLE_FORM, "Say how many nodes to add.")
    if ctx.is_post and not ctx.errors:
        with ctx.showing_refusals():
            grown = gpu_clusters.add_nodes(ctx.client, project, name, nodes, request_id=ctx.request_id)
            return _when_granted(ctx, grown, nodes, f"Added {counted(sum(nodes.values()), 'node')}.")
    return ctx.render("gpu_cluster.html", cluster=cluster, fabric=fabric, quota=_quota(ctx, project, snapshot))


def remove_node(ctx: RequestContext, project: str, name: str) -> Response:
    """A pool releases the named `node`, and a cloud some of a `platform`. With `withdraw`, only a request is meant."""
    ctx.require("update", GPU_CLUSTER, project)
    node, platform = ctx.query.get("node", ""), ctx.query.get("platform", "")
    client, count = ctx.client, whole_number(ctx.query.get("count", "")) or 1
    nodes, members = ({}, [node]) if node else ({platform: count}, [])
    scope = Scope.PENDING if "withdraw" in ctx.query else Scope.MEMBERS
    cluster = gpu_clusters.get(client, project, name)
    if has_answered(cluster.written, ctx.request_id):  # The form was sent before.
        return ctx.done(ctx.form.get("result", "That change is made."), _url(cluster))
    try:
        removal = plan_removal(cluster, nodes, members, scope)
    except RefusedError as error:  # For example, the request was met after the page was shown.
        return ctx.tell("warning", f"Nothing was changed. {error}", _url(cluster))

    def remove(force: Force) -> Response:
        shrunk = gpu_clusters.remove_nodes(
            client, project, name, nodes, members=members, scope=scope, force=force, request_id=ctx.request_id
        )
        try:
            gpu_clusters.await_release(client, shrunk, _ANSWER_SECONDS)
        except StillWaitingError:
            return ctx.tell("info", _STILL_WAITING, _url(shrunk))
        return ctx.done(removal.result, _url(shrunk))

    verb = "Withdraw" if scope is Scope.PENDING else "Remove"
    title = f"{verb} {node or counted(count, f'{platform} node')} from {name}?"
    return _confirmed(ctx, cluster, remove, title=title, lead=removal.effect, verb=verb, result=removal.result)


def delete_cluster(ctx: RequestContext, project: str, name: str) -> Response:
    ctx.require("delete", GPU_CLUSTER, project)
    cluster = (gpu_clusters.find if ctx.is_post else gpu_clusters.get)(ctx.client, project, name)

    def delete(force: Force) -> Response:
        outcome = "is deleted"
        if cluster and cluster.uid != ctx.form.get("uid"):
            raise RefusedError(f"This {quoted(name)} is newer than the one that you saw. Look at it first.")
        with suppress(NotFoundError):  # The form was sent before.
            if cluster and gpu_clusters.delete(ctx.client, project, name, force=force).finalizers:
                outcome = "is being deleted, with its machines"
        return ctx.done(f"GPU cluster {quoted(name)} {outcome}.", LIST.format(project=project))

    if cluster is None:
        return delete(False)
    lead = "Its nodes are given back to the fabric, and its hardware profile goes."
    users = workloads.survey(ctx.client, [project], ctx.snapshot_of(project)).using(project, name).workloads
    return _confirmed(ctx, cluster, delete, title=f"Delete {name}?", lead=lead, verb="Delete", users=users)


def _confirmed(ctx: RequestContext, cluster: GpuCluster, act: Callable[[Force], Response], **context: Any) -> Response:
    """Force is offered only once the work in the way has been named, and overrides only that work."""
    work: tuple[str, ...] = ()
    if ctx.is_post:
        try:
            return act(ctx.form.get("work", "").split() if ctx.action == "force" else False)
        except RefusedError as error:
            work = error.work if isinstance(error, RequestRefusedError) else ()
            ctx.errors.add(WHOLE_FORM, refusals.explained(error, ctx.settings))
    return ctx.render("gpu_cluster_confirm.html", cluster=cluster, url=_url(cluster), work=work, **context)


def _quota(ctx: RequestContext, project: str, snapshot: Snapshot) -> ProjectQuota:
    """With the nodes as the console's own account sees them."""
    overview = ctx.reading(project).snapshot
    return quota_of(project, overview.with_tables(snapshot.collections))


def _counts(ctx: RequestContext, fabric: Fabric | None) -> dict[str, int]:
    counts = {}
    for platform in fabric.platform_names if fabric else ():
        field = f"nodes:{fabric and fabric.name}:{platform}"
        count = whole_number(text_of(ctx.form, field) or "0")
        if count is None:
            ctx.errors.add(field, "Give a whole number of nodes.")
        elif count:
            counts[platform] = count
    return counts


def _when_granted(ctx: RequestContext, cluster: GpuCluster, nodes: dict[str, int], notice: str) -> Response:
    try:
        if nodes:
            gpu_clusters.await_nodes(ctx.client, cluster, nodes, _ANSWER_SECONDS, request_id=ctx.request_id)
    except StillWaitingError:
        return ctx.tell("info", _STILL_WAITING, _url(cluster))
    return ctx.done(notice, _url(cluster))


def _url(cluster: GpuCluster) -> str:
    return f"{LIST.format(project=cluster.namespace)}/{cluster.name}"


ROUTES = [
    Page("/fabrics", list_fabrics),
    Page(LIST, list_clusters),
    Page("/projects/{project}/gpu-quota", edit_quota, FORM),
    Page("/projects/{project}/new/gpu-cluster", create_cluster, FORM),
    Page(LIST + "/{name}", show_cluster, FORM),
    Page(LIST + "/{name}/remove-node", remove_node, FORM),
    Page(LIST + "/{name}/delete", delete_cluster, FORM),
]
