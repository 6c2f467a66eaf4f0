"""Who held the accelerators, for how long and at what cost: in the whole cluster, or in one project."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace
from starlette.responses import Response

from hwprofiles.console.chart import DEMAND_SERIES, Point, chart_of, demand_bars
from hwprofiles.console.context import Page, RequestContext
from hwprofiles.console.overview import StaleError
from hwprofiles.engine.usage.charges import Tariff
from hwprofiles.engine.usage.idle import IdleGpus, idle_gpus
from hwprofiles.engine.usage.report import (
    DEMAND,
    GROUPINGS,
    LABEL_PREFIX,
    UsageQuery,
    UsageReport,
    UsageTotal,
    project_titles,
    total_of,
    usage_query,
)
from hwprofiles.kube.errors import ForbiddenError
from hwprofiles.model.api import POD
from hwprofiles.model.errors import HwpError
from hwprofiles.model.pod import Pod
from hwprofiles.model.text import quoted
from hwprofiles.model.usage import USAGE_RECORD
from hwprofiles.operations.usage import read_usage, read_usage_for_member

_MEASURES = {
    "accelerator_hours": "Accelerator-hours",
    "busy_hours": "Busy hours",
    "cost": "Cost",
    "pod_hours": "Pod-hours",
}
_DEMAND_COLUMNS = {
    "available_hours": "Available",
    "held_hours": "Held",
    "busy_hours": "Busy",
    "waiting_for_quota_hours": "Waited for quota",
    "waiting_for_hardware_hours": "Waited for hardware",
}
_ROWS_SHOWN = 20


def show_usage(ctx: RequestContext, project: str = "") -> Response:
    splits = {name: name.capitalize() for name in (*(() if project else ["project"]), "profile", "model")}
    splits |= {LABEL_PREFIX + key: key for key in ctx.settings.usage_labels}
    by, measure = ctx.query.get("by") or next(iter(splits)), ctx.query.get("measure") or next(iter(_MEASURES))
    resource = ctx.query.get("resource", "")
    form: dict[str, Any] = {"splits": splits, "by": by, "measures": _MEASURES, "measure": measure}
    try:
        if unknown := [chosen for chosen, choices in ((by, splits), (measure, _MEASURES)) if chosen not in choices]:
            raise HwpError(f"This page cannot show usage by {quoted(unknown[0])}. Choose from the lists.")
        query = _query(ctx, project, ("day", by))
    except HwpError as error:
        return ctx.render("usage.html", 422, problem=str(error), resources=[], resource="", **form)

    over_time, by_person, *by_model = _read(ctx, query, ("person", "project"), *(() if project else [DEMAND]))
    totals, people = (
        [total for total in report.usage if resource in ("", total.resource)] for report in (over_time, by_person)
    )
    projects = project_titles(by_person.usage)

    def title_of(total: UsageTotal) -> str:
        if total.labels:
            return total.labels[splits[by]] or f"No {splits[by]}"
        return (projects[total.project, total.project_uid] if by == "project" else getattr(total, by)) or f"No {by}"

    points = (Point(total.day or "", title_of(total), getattr(total, measure) or 0) for total in totals)
    return ctx.render(
        "usage.html",
        problem="",
        query=query,
        report=over_time,
        resource=resource,
        resources=sorted(filter(None, {resource, *(total.resource for total in over_time.usage)})),
        chart=chart_of(points, query, over_time.gaps),
        sum=total_of(totals),
        largest=_largest(_without_days(totals, title_of), measure),
        people=_largest((total for total in people if total.person), measure),
        idle=_idle_now(ctx, project),
        demand=demand_bars([row for each in by_model for row in each.demand if resource in ("", row.resource)]),
        demand_columns=_DEMAND_COLUMNS,
        demand_series=DEMAND_SERIES,
        projects=projects,
        title_of=title_of,
        total_of=total_of,
        most=_ROWS_SHOWN,
        **form,
    )


def download_usage(ctx: RequestContext, project: str = "") -> Response:
    """Split in every way, so that a spreadsheet can add it up in any."""
    query = _query(ctx, project, (*GROUPINGS, *(LABEL_PREFIX + key for key in ctx.settings.usage_labels)))
    name = "-".join(filter(None, ("usage", project, str(query.first_day), str(query.last_day))))
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(_read(ctx, query)[0].as_csv(query.label_keys), headers=headers, media_type="text/csv")


def _query(ctx: RequestContext, project: str, by: Iterable[str]) -> UsageQuery:
    since, until = (ctx.query.get(name, "").strip() for name in ("since", "until"))
    return replace(usage_query(since, until, by, datetime.now(UTC)), project=project)


def _read(ctx: RequestContext, query: UsageQuery, *also_by: tuple[str, ...]) -> list[UsageReport]:
    viewer, own = ctx.viewer, ctx.app.own_client
    if viewer.can("list", USAGE_RECORD):
        return read_usage(viewer.client, query, viewer.settings.currency, also_by)
    if not query.project:
        advice = "Yours is on your project's page."
        raise ForbiddenError(403, f"Only platform admins see the usage of all projects. {advice}")
    if not own.can("list", USAGE_RECORD):
        raise ForbiddenError(
            403,
            "This console runs with your own rights, and only platform admins read the records of usage. "
            f"Use the console that runs in the cluster, or ask {viewer.settings.whom_to_ask}.",
        )
    return read_usage_for_member(own, viewer.client, query, viewer.settings.currency, also_by)


def _idle_now(ctx: RequestContext, project: str) -> list[tuple[Pod, IdleGpus]]:
    """The largest first. The history is shown also while the console's reading of the pods is not current."""
    if not ctx.viewer.can("list", POD, project):
        return []
    try:
        snapshot = ctx.reading(project or None).snapshot
    except StaleError:
        return []
    tariff, now = Tariff(snapshot), datetime.now(UTC)
    marked = (pod for pod in snapshot.all(Pod, project or None) if pod.idle_since)
    idle = [(pod, gpus) for pod in marked if (gpus := idle_gpus([pod], tariff, now))]
    return sorted(idle, key=lambda each: -each[1].accelerator_hours)


def _without_days(totals: Iterable[UsageTotal], title_of: Callable[[UsageTotal], str]) -> Iterable[UsageTotal]:
    groups: dict[object, list[UsageTotal]] = {}
    for total in totals:
        groups.setdefault((title_of(total), total.resource), []).append(total)
    return (total_of(days, like=days[0]) for days in groups.values())


def _largest(totals: Iterable[UsageTotal], measure: str) -> list[UsageTotal]:
    return sorted(totals, key=lambda total: (getattr(total, measure) or 0, total.cost), reverse=True)


ROUTES = [
    Page("/usage", show_usage),
    Page("/usage/csv", download_usage),
    Page("/projects/{project}/usage", show_usage),
    Page("/projects/{project}/usage/csv", download_usage),
]
