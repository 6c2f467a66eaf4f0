"""The first page, and who holds the cluster's accelerators: one's projects, and the capacity by model and node."""

from collections import Counter, defaultdict

from starlette.responses import Response

from hwprofiles.console import wording
from hwprofiles.console.context import Page, RequestContext, redirect
from hwprofiles.console.routes.profiles import LIST

_OTHERS = ""
_NODES_SHOWN = 60


def home(ctx: RequestContext) -> Response:
    return redirect(LIST if ctx.viewer.is_admin and not ctx.settings.disable_hardware_profiles else "/projects")


def list_projects(ctx: RequestContext) -> Response:
    held = _held_by_project(ctx)
    projects = {project: held[project] for project in ctx.projects if ctx.search in project}
    return ctx.render("projects.html", projects=projects, knows_use=ctx.reading().capacity.knows_use)


def show_capacity(ctx: RequestContext) -> Response:
    reading = ctx.reading()
    nodes = [row for row in reading.census.by_node if ctx.search in f"{row.node} {row.model}".casefold()]
    return ctx.render(
        "capacity.html",
        is_known=reading.capacity.knows_use,
        models=reading.census.by_model,
        not_counted=reading.census.not_counted,
        nodes=nodes[:_NODES_SHOWN],
        nodes_found=len(nodes),
        projects=sorted(_held_by_project(ctx).items(), key=lambda row: (row[0] == _OTHERS, -row[1].total(), row[0])),
    )


def _held_by_project(ctx: RequestContext) -> dict[str, Counter[str]]:
    """By model. The projects that the viewer may not enter are added up as one."""
    held: dict[str, Counter[str]] = defaultdict(Counter)
    for row in ctx.reading().census.by_project:
        project = row.project if ctx.sees_project(row.project) else _OTHERS
        held[project][wording.accelerator(row.model, row.resource)] += row.used
    return held


ROUTES = [Page("/", home), Page("/projects", list_projects), Page("/capacity", show_capacity)]
