"""Quotas: what each project holds of each profile and what waits, and the form in which an admin sets one."""

from collections import Counter
from collections.abc import Iterable
from datetime import date
from itertools import chain
from typing import Any

from starlette.responses import Response

from hwprofiles.console.context import FORM, Page, RequestContext
from hwprofiles.console.forms import changes
from hwprofiles.console.forms.fields import Errors, whole_number
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.quotas.quota import accelerators_in, why_not_countable
from hwprofiles.engine.quotas.report import QuotaUse, of_profile
from hwprofiles.engine.sharing.migration import all_uses
from hwprofiles.model.objects import Json
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_quota import PROFILE_QUOTA, QuotaLimits
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted
from hwprofiles.operations import profile_quota

LIST = "/quotas"
_MOST_PROJECTS = 50
_MOST_PROFILES = 12
_MOST_WAITING = 100


def list_quotas(ctx: RequestContext) -> Response:
    if chosen := ctx.query.get("project", ""):
        ctx.enter(chosen)
    reading, may_set = ctx.reading(chosen or None), ctx.viewer.can("patch", PROFILE_QUOTA)
    projects, wanted = [chosen] if chosen else [each for each in ctx.projects if ctx.search in each], ""
    if not projects:  # What names no project is looked for among the profiles.
        projects, wanted = list(ctx.projects), ctx.search
    quotas = reading.quotas
    if projects and not quotas.snapshot.knows(Pod):
        quotas = profile_quota.read(ctx.client, projects[:_MOST_PROJECTS])
    snapshot, shown = quotas.snapshot, projects[:_MOST_PROJECTS]
    uses = {project: all_uses(project, quotas) for project in shown}
    profiles = _columns(chain(*uses.values()), wanted, may_set, snapshot)
    left_out = profiles[_MOST_PROFILES:] if len(shown) > 1 else []
    profiles = menu.in_menu_order(profiles[: len(profiles) - len(left_out)], snapshot.settings)
    waiting = profile_quota.waiting(shown, quotas) if shown else []
    if wanted:
        names = {each.name for each in profiles}
        waiting = [row for row in waiting if row.profile in names]
    return ctx.render(
        "quotas.html",
        profiles=profiles,
        rows={project: [of_profile(profile, uses[project]) for profile in profiles] for project in shown},
        more_projects=len(projects) - len(shown),
        more_profiles=len(left_out),
        waiting=waiting[:_MOST_WAITING],
        more_waiting=max(0, len(waiting) - _MOST_WAITING),
        has_search=not chosen and bool(len(ctx.projects) > 12 or left_out or ctx.search),
        may_set=may_set,
    )


def edit_quota(ctx: RequestContext, project: str, namespace: str, name: str) -> Response:
    profile, resource = f"{namespace}/{name}", ctx.query.get("resource", "")
    if ctx.action == "remove":
        removal = profile_quota.plan_removal(ctx.client, project, profile)
        preview = ctx.preview(deleted_quotas=removal.quotas)
        if question := ctx.ask_about(preview, f"Remove the quota of {project}?", "Remove", ctx.here):
            return question
        profile_quota.remove(ctx.client, removal)
        return ctx.done(f"{project} no longer has a quota of its own for {quoted(name)}. {preview.released}", LIST)
    quota, _ = profile_quota.plan(ctx.client, project, profile, resource, {})
    current = _as_typed(quota.limits)
    typed = changes.typed_in(ctx, current)
    limits = _read(typed, ctx.errors)
    if ctx.is_post and not ctx.errors and ctx.action != "edit":
        with ctx.showing_refusals():
            planned, snapshot = profile_quota.plan(ctx.client, project, profile, resource, limits)
            preview = ctx.preview(others=[planned.stored])
            if question := ctx.ask_about(preview, f"Save the quota of {project}?", "Save"):
                return question
            profile_quota.store(ctx.client, [planned], snapshot)
            return ctx.done(f"The quota is saved, and in force. {preview.released}", LIST)
    return ctx.render("quota_form.html", quota=quota, typed=typed, shown=current)


def _columns(uses: Iterable[QuotaUse], wanted: str, may_set: bool, snapshot: Snapshot) -> list[Profile]:
    """The profiles that have a quota, the most used first, and then those that an admin could give one."""
    busy = Counter[str]()
    for use in uses:
        busy[f"{use.namespace}/{use.name}"] += use.used + use.waiting
    matching = (each for each in snapshot.all(Profile) if wanted in f"{each.name} {each.display_name}".casefold())
    profiles = (
        profile
        for profile in menu.in_menu_order(matching, snapshot.settings)
        if profile.key in busy
        or (may_set and menu.is_global(profile, snapshot.settings) and _can_be_limited(profile, snapshot))
    )
    return sorted(profiles, key=lambda profile: (profile.key not in busy, -busy[profile.key]))


def _can_be_limited(profile: Profile, snapshot: Snapshot) -> bool:
    has_one = len(accelerators_in(profile, profile.namespace, snapshot)) == 1
    return has_one and not (profile.disabled or why_not_countable(profile, snapshot))


def _as_typed(limits: QuotaLimits) -> dict[str, str]:
    budget = limits.budget
    values = {"gpus": limits.gpus, "per_person": limits.per_person, "borrow": limits.borrow}
    written: Json = values | {"budget": budget and budget.gpu_hours, "since": budget and budget.since}
    return {field: "" if value is None else str(value) for field, value in written.items()}


def _read(typed: dict[str, str], errors: Errors) -> dict[str, Any]:
    limits: dict[str, Any] = {field: whole_number(text) for field, text in typed.items() if field != "since"}
    for field in (field for field, limit in limits.items() if limit is None and typed[field]):
        errors.add(field, "Give a whole number, or leave it empty.")
    try:
        since = date.fromisoformat(typed["since"]) if typed["since"] else None
    except ValueError:
        since = None
        errors.add("since", "Give a day as YYYY-MM-DD, or leave it empty.")
    return limits | {"budget_since": None if limits["budget"] is None else since}


ROUTES = [Page(LIST, list_quotas), Page(LIST + "/{project}/{namespace}/{name}", edit_quota, FORM)]
