"""A project's workloads and the volumes that they left: their state, and what can be done to each."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import urlencode

from starlette.responses import Response

from hwprofiles.console import refusals
from hwprofiles.console.context import ACTION, FORM, Page, RequestContext, redirect
from hwprofiles.console.rendering import in_utc
from hwprofiles.console.workload import WorkloadView, would_stay_down
from hwprofiles.engine.inventory import listing
from hwprofiles.engine.launch import workbench
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.quotas.report import of_profile, quota_in_words
from hwprofiles.engine.why.evidence import Evidence, ProjectObjects
from hwprofiles.engine.why.explain import explain
from hwprofiles.engine.why.explanation import Explanation, RunState
from hwprofiles.engine.workloads import volumes
from hwprofiles.kube.errors import NotFoundError
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.objects import Json, dig
from hwprofiles.model.profile import MODEL_SERVING, WORKBENCH
from hwprofiles.model.text import quoted
from hwprofiles.operations import launch, move, usage, why, workloads

ONE = "/projects/{project}/workloads/{kind}/{name}"
_ROWS_SHOWN = 100


def ask_about_volumes(ctx: RequestContext, row: WorkloadView, verb: str, lost: list[str]) -> Response | None:
    return ctx.ask_first(f"{verb} {row.tree.name} and lose its files?", verb, lost, row.url, "workload_volumes.html")


def list_workloads(ctx: RequestContext, project: str) -> Response:
    survey = workloads.survey(ctx.client, [project], ctx.snapshot_of(project))
    found = [assessment for assessment in survey.workloads if ctx.search in assessment.tree.reference]
    if (order := ctx.query.get("order", "")) in listing.ORDERS:
        found = listing.arranged(found, survey.snapshot, datetime.now(UTC), older_than=None, order=order)
    rows = [WorkloadView(ctx, assessment) for assessment in found]
    if order not in listing.ORDERS:
        rows.sort(key=lambda row: (not row.purpose, row.tree.name))
    groups: dict[str, list[tuple[WorkloadView, Explanation]]] = {WORKBENCH: [], MODEL_SERVING: [], "": []}
    for row, state in zip(rows, _states_of(ctx, project, rows[:_ROWS_SHOWN]), strict=False):
        groups.get(row.purpose, groups[""]).append((row, state))
    reading = ctx.reading(project)
    snapshot, uses = reading.snapshot, reading.quota_uses(project)
    return ctx.render(
        "workloads.html",
        groups=groups,
        total=len(survey.workloads),
        left_out=max(0, len(found) - _ROWS_SHOWN),
        caveats=survey.caveats,
        quotas=[
            (profile, limits, quota_in_words(profile, uses))
            for profile in menu.visible_from(project, snapshot)
            if (limits := of_profile(profile, uses))
        ],
        default_name=menu.default_of(project, snapshot),
        default=menu.default_among(menu.offered_to(project, None, snapshot), project, snapshot),
        kept_volumes=launch.kept_volumes(ctx.client, project, [each.tree for each in survey.workloads]),
        may_create={
            purpose: ctx.viewer.can("create", launch.kind_for(ctx.client, purpose, project), project)
            for purpose in (WORKBENCH, MODEL_SERVING)
        },
    )


def _states_of(ctx: RequestContext, project: str, rows: Sequence[WorkloadView]) -> list[Explanation]:
    """Without what would start instead, which takes long."""
    where, roots = ctx.simulation_of(project), [row.tree.manifest for row in rows]
    made, _ = why.read_made_for(ctx.client, {row.api for row in rows}, project, where.snapshot)
    objects = ProjectObjects([*made, *roots], project, where.snapshot)

    def state_of(root: Json) -> Explanation:
        try:
            return explain(Evidence(root, objects), project, where.capacity, where.snapshot, with_ways_out=False)
        except ValueError as error:
            return Explanation(RunState.WITHOUT_PODS, f"could not be looked at. {error}")

    return list(map(state_of, roots))


def show_workload(ctx: RequestContext, project: str, kind: str, name: str) -> Response:
    row = WorkloadView.find(ctx, project, kind, name)
    prediction = row.predict(row.assessment.refreshed)
    return ctx.render(
        "workload.html",
        row=row,
        explanation=row.explain(),
        prediction=prediction,
        stays_down=would_stay_down(row.tree, prediction),
        token=launch.token_of(ctx.client, project, name) if row.has_token and not row.is_locked else "",
    )


def open_workbench(ctx: RequestContext, project: str, kind: str, name: str) -> Response:
    row = WorkloadView.find(ctx, project, kind, name)
    address = workbench.address(ctx.settings.workbench_url, project, name)
    if address and row.has_token:
        address += f"{'&' if '?' in address else '?'}{urlencode({'token': launch.token_of(ctx.client, project, name)})}"
    return redirect(address or f"{row.url}#connect")


def stop_workload(ctx: RequestContext, project: str, kind: str, name: str) -> Response:
    row = WorkloadView.find(ctx, project, kind, name)
    if question := ask_about_volumes(ctx, row, "Stop", volumes.deleted_by_scaling(row.tree.manifest, row.tree.kind)):
        return question
    launch.set_stopped(ctx.client, row.tree, stop=True)
    return ctx.done(f"{quoted(name)} is stopping, which frees its hardware.", ctx.back(row.url))


def start_workload(ctx: RequestContext, project: str, kind: str, name: str) -> Response:
    row = WorkloadView.find(ctx, project, kind, name)
    if row.purpose == WORKBENCH and row.is_stopped:
        try:
            launch.require_quota(ctx.client, project, workbench.shape_of(row.tree.manifest, row.tree.kind))
        except RefusedError as error:
            return ctx.tell("danger", f"{quoted(name)} was not started. {error}", ctx.back(row.url))
    launch.set_stopped(ctx.client, row.tree, stop=False)
    return ctx.done(f"{quoted(name)} is starting.", ctx.back(row.url))


def extend_workbench(ctx: RequestContext, project: str, kind: str, name: str) -> Response:
    row = WorkloadView.find(ctx, project, kind, name)
    if row.is_stopped:
        text = f"{quoted(name)} has stopped already. Start it to get its full time again."
        return ctx.tell("warning", text, ctx.back(row.url))
    until = usage.extend(ctx.client, row.tree, row.snapshot)
    return ctx.done(f"{quoted(name)} runs on until {in_utc(until)}.", ctx.back(row.url))


def refresh_workload(ctx: RequestContext, project: str, kind: str, name: str) -> Response:
    row = WorkloadView.find(ctx, project, kind, name)
    if "warned" not in ctx.form and would_stay_down(row.tree, row.predict(row.assessment.refreshed)):
        return ctx.tell("warning", f"{quoted(name)} was not refreshed, because it might not start again now.", row.url)
    lost = move.refresh(ctx.client, row.assessment, dry_run=True).lost_volumes
    if question := ask_about_volumes(ctx, row, "Refresh", lost):
        return question
    rebinding = move.refresh(ctx.client, row.assessment)
    if rebinding.result is move.Result.FAILED:
        cause = refusals.in_plain_words(rebinding.error, ctx.settings)
        return ctx.tell("danger", f"{quoted(name)} was not refreshed: {cause}", row.url)
    return ctx.done(f"{quoted(name)} has its profile as it is today.", row.url, rebinding.warnings)


def delete_workload(ctx: RequestContext, project: str, kind: str, name: str) -> Response:
    client = ctx.client
    if not ctx.is_post:
        row = WorkloadView.find(ctx, project, kind, name)
        ctx.require("delete", row.api, project)
        volume = launch.volume_of(client, project, name) if row.has_token else None
        return ctx.render("workload_delete.html", row=row, volume=volume)

    with suppress(NotFoundError):  # The form was sent before.
        row = WorkloadView.find(ctx, project, kind, name)
        ctx.require("delete", row.api, project)
        if ctx.form.get("uid") != dig(row.tree.manifest, "metadata", "uid"):
            text = f"This {quoted(name)} is newer than the one that you saw, so it was not deleted."
            return ctx.tell("warning", text, row.url)
        if question := ask_about_volumes(ctx, row, "Delete", launch.volumes_deleted_with(client, row.tree)):
            return question
        launch.delete(client, row.tree.manifest)
    volume = launch.volume_of(client, project, name) if "volume_uid" in ctx.form else None
    if volume and "volume" in ctx.form and ctx.form["volume_uid"] == volume["metadata"]["uid"]:
        launch.delete(client, volume)
        volume = None
    kept = " Its volume is kept: a new workbench of that name gets it back." if volume else ""
    return ctx.done(f"{quoted(name)} is deleted.{kept}", f"/projects/{project}")


def delete_volume(ctx: RequestContext, project: str, name: str) -> Response:
    """`name` is that of the workbench that left it behind."""
    ctx.require("delete", workbench.VOLUME_CLAIM, project)
    ours = workloads.survey(ctx.client, [project], ctx.snapshot_of(project), keep=launch.is_our_workbench).workloads
    volume = launch.volume_of(ctx.client, project, name)
    if volume and name not in launch.kept_volumes(ctx.client, project, [each.tree for each in ours]):
        raise RefusedError(f"The volume of {quoted(name)} is in use. Delete what uses it first.")
    if not ctx.is_post:
        if volume is None:
            raise NotFoundError(404, f"Project {quoted(project)} keeps no volume of {quoted(name)}.")
        return ctx.render("volume_delete.html", name=name, volume=volume)
    if volume:
        if ctx.form.get("uid") != volume["metadata"]["uid"]:
            raise RefusedError(f"This volume of {quoted(name)} is newer than the one that you saw, so it was kept.")
        launch.delete(ctx.client, volume)
    return ctx.done(f"The volume of {quoted(name)} is deleted.", f"/projects/{project}")


ROUTES = [
    Page("/projects/{project}", list_workloads),
    Page(ONE, show_workload),
    Page(f"{ONE}/open", open_workbench),
    Page(f"{ONE}/stop", stop_workload, ACTION),
    Page(f"{ONE}/start", start_workload, ACTION),
    Page(f"{ONE}/extend", extend_workbench, ACTION),
    Page(f"{ONE}/refresh", refresh_workload, ACTION),
    Page(f"{ONE}/delete", delete_workload, FORM),
    Page("/projects/{project}/volumes/{name}/delete", delete_volume, FORM),
]
