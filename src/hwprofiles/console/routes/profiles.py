"""Settings > Hardware profiles: the list, one profile, and what takes no form."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace
from starlette.responses import Response

from hwprofiles.console import refusals, wording
from hwprofiles.console.context import ACTION, FORM, Page, RequestContext
from hwprofiles.engine.discover.proposal import Proposal, propose
from hwprofiles.engine.lint.codes import LintCode
from hwprofiles.engine.lint.profile import lint_profile
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.profiles.edit import ProfileEdit, edited
from hwprofiles.engine.profiles.export import exported, fingerprint
from hwprofiles.engine.profiles.managed_by import managed_by_warning
from hwprofiles.engine.profiles.validation import problems_of
from hwprofiles.engine.quotas.report import of_profile
from hwprofiles.kube.errors import ForbiddenError, NotFoundError
from hwprofiles.manifests.writer import to_yaml
from hwprofiles.model import names
from hwprofiles.model.api import HARDWARE_PROFILE, NODE, SETTINGS, ApiKind
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.objects import Json, name_of, namespace_of
from hwprofiles.model.profile import Profile, profile_label
from hwprofiles.model.request_ids import answering, has_answered
from hwprofiles.model.settings import Settings
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.text import counted, quoted
from hwprofiles.operations import profiles
from hwprofiles.operations.profile_quota import projects_with_quotas
from hwprofiles.operations.profile_users import users_of
from hwprofiles.operations.settings import change_settings
from hwprofiles.operations.snapshot import from_cluster

LIST = "/settings/hardware-profiles"
ONE = LIST + "/{namespace}/{name}"


@dataclass(frozen=True)
class ProfileRow:
    profile: Profile
    availability: wording.Badge
    problems: list[str]
    pods: int
    modified: str


def stored_profile(ctx: RequestContext, namespace: str, name: str) -> Json:
    found: Json | None = ctx.client.find(HARDWARE_PROFILE, name, namespace)
    if found is None or not on_own_menus(ctx, [Profile.from_wire(found)]):
        raise NotFoundError(
            404, f"There is no profile {quoted(name)} in {quoted(namespace)}. It may have been deleted."
        )
    return found


def readable_profiles(ctx: RequestContext) -> list[Profile]:
    viewer = ctx.viewer
    places = () if viewer.can("list", HARDWARE_PROFILE) else (*ctx.projects, *viewer.settings.global_namespaces)
    snapshot = from_cluster(viewer.client, [Profile], places)
    if snapshot.availability(Profile) is Availability.FORBIDDEN:
        raise ForbiddenError(403, refusals.no_right("list", HARDWARE_PROFILE.plural, "", viewer.settings))
    if not snapshot.knows(Profile):
        raise NotFoundError(404, f"This cluster has no HardwareProfile CRD. Tell {viewer.settings.whom_to_ask}.")
    return menu.in_menu_order(on_own_menus(ctx, snapshot.all(Profile)), snapshot.settings)


def on_own_menus(ctx: RequestContext, found: list[Profile]) -> list[Profile]:
    """Without those that are for none of the viewer's projects, unless the viewer keeps the menu."""
    viewer = ctx.viewer
    if not any(each.has_audience for each in found) or viewer.can("list", HARDWARE_PROFILE) or viewer.is_admin:
        return found
    labels = Snapshot.of(*ctx.app.overview.namespaces())
    return [
        each
        for each in found
        if not (each.has_audience and menu.is_global(each, viewer.settings))
        or any(menu.is_in_audience(each, project, labels) for project in ctx.projects)
    ]


def writable_namespaces(ctx: RequestContext, api: ApiKind = HARDWARE_PROFILE) -> list[str]:
    """Where the viewer may create one, the global namespaces first. Raises if that is nowhere."""
    existing = {each.name for each in ctx.app.overview.namespaces()}
    shared = [name for name in ctx.settings.global_namespaces if ctx.viewer.can("create", api, name)]
    found = [name for name in shared if name in existing] or shared[:1]
    found += (name for name in ctx.projects if ctx.viewer.can("create", api, name))
    ctx.require("create", api, next(iter(found), ""))
    return found or ["default"]


def add_once(ctx: RequestContext, manifest: Json, *, dry_run: bool = False) -> profiles.Saved:
    """A form that is sent twice finds the profile that it created itself, which is no refusal."""
    try:
        return profiles.add(ctx.client, answering(manifest, ctx.request_id), dry_run=dry_run)
    except profiles.NameTakenError:
        stored = stored_profile(ctx, namespace_of(manifest), name_of(manifest))
        if not has_answered(stored, ctx.request_id):
            raise
        return profiles.Saved(stored, [], changed=False)


def list_profiles(ctx: RequestContext) -> Response:
    everything, reading = readable_profiles(ctx), ctx.reading()
    pods: Counter[tuple[str, str]] = Counter()
    for (namespace, label, _project), count in reading.capacity.profile_pods.items():
        pods[namespace, label] += count
    rows = [
        ProfileRow(
            profile,
            wording.availability(reading.fit(profile), sees_nodes=ctx.viewer.sees_nodes, profile=profile),
            [problem.message for problem in problems_of(profile)],
            pods[profile.namespace, profile_label(profile.name)],
            profile.annotations.get(names.MODIFIED_DATE, profile.created),
        )
        for profile in everything
        if _passes_filters(profile, ctx)
    ]
    ordered = [profile.key for profile in _in_settings(everything, ctx.settings)]
    is_offering = not everything and ctx.viewer.is_admin and ctx.viewer.sees_nodes
    return ctx.render(
        "profiles.html",
        rows=rows,
        total=len(everything),
        ordered=ordered,
        places={key: place for place, key in enumerate(ordered)},
        none_usable=bool(everything)
        and not any(menu.state_of(each, ctx.settings) is menu.ProfileState.ENABLED for each in everything),
        **(_with_fits(ctx, _proposal(ctx)) if is_offering else {"proposed": []}),
    )


def show_profile(ctx: RequestContext, namespace: str, name: str) -> Response:
    manifest = stored_profile(ctx, namespace, name)
    profile = Profile.from_wire(manifest)
    reading = ctx.reading()
    limited = reading.once("projects with quotas", lambda: projects_with_quotas(reading.quotas))
    return ctx.render(
        "profile.html",
        profile=profile,
        fit=reading.fit(profile),
        gpu_memory=reading.gpu_memory(profile),
        quotas=[
            (project, quota)
            for project in filter(ctx.sees_project, limited)
            for quota in of_profile(profile, reading.quota_uses(project))
        ],
        findings=[finding for finding in lint_profile(exported(manifest)) if finding.code != LintCode.PLACEHOLDER],
        managed_by=managed_by_warning(manifest),
        users=users_of(ctx.client, profile, reading.snapshot, ctx.projects),
        yaml=to_yaml([exported(manifest)]),
    )


def download_profile(ctx: RequestContext, namespace: str, name: str) -> Response:
    manifest = exported(stored_profile(ctx, namespace, name))
    headers = {"Content-Disposition": f'attachment; filename="{manifest["metadata"]["name"]}.yaml"'}
    return Response(to_yaml([manifest]), headers=headers, media_type="application/yaml")


def switch_profile(ctx: RequestContext, namespace: str, name: str) -> Response:
    enabled = ctx.form.get("enabled") == "true"
    switch = partial(edited, edit=ProfileEdit(disabled=not enabled))
    switched = Profile.from_wire(switch(stored_profile(ctx, namespace, name)))
    ctx.require("update", HARDWARE_PROFILE, namespace)
    title, verb = quoted(switched.display_name), "Enable" if enabled else "Disable"
    if question := ctx.ask_about(ctx.preview([switched]), f"{verb} {title}?", verb, ctx.back(LIST)):
        return question
    saved = profiles.rewrite(ctx.client, namespace, name, switch)
    text = f"{title} is enabled." if enabled else f"{title} is disabled. Workloads that use it keep running."
    return ctx.done(text, ctx.back(LIST), list(filter(None, [managed_by_warning(saved.manifest)])))


def move_profile(ctx: RequestContext, namespace: str, name: str) -> Response:
    """Puts it where the profile `to` stands, which is what both dragging and the arrows mean."""
    ctx.require("patch", SETTINGS)
    moved, target, place = f"{namespace}/{name}", ctx.form.get("to", ""), 0
    changed = RefusedError("The menu has changed meanwhile, so nothing was moved. Look at it, then try again.")

    def reordered() -> Json:
        nonlocal place
        settings = from_cluster(ctx.client, ()).settings
        order = [profile.key for profile in _in_settings(readable_profiles(ctx), settings)]
        if moved not in order or target not in order:
            raise changed
        place, now = order.index(target), order.index(moved)
        if ctx.form.get("from", str(now)) != str(now):
            if abs(place - now) != 1:
                raise changed
            place = now  # The form was sent before, and has put it beside its target.
        order.remove(moved)
        order.insert(place, moved)
        unseen = [entry for entry in settings.profile_order or () if entry not in order]
        return {"profileOrder": order if ctx.viewer.can("list", HARDWARE_PROFILE) else order + unseen}

    change_settings(ctx.client, reordered)
    return ctx.done(f"{quoted(name)} is now number {place + 1} on the menu.", LIST)


def _in_settings(found: list[Profile], settings: Settings) -> list[Profile]:
    """Everyone may read the Settings, so a project's own profile is ordered only where they name it already."""
    named = set(settings.profile_order or ())
    return [each for each in found if menu.is_global(each, settings) or each.key in named]


def delete_profile(ctx: RequestContext, namespace: str, name: str) -> Response:
    ctx.require("delete", HARDWARE_PROFILE, namespace)
    if ctx.is_post:
        try:
            with suppress(NotFoundError):  # The form was sent before.
                profiles.delete(ctx.client, namespace, name, based_on=ctx.form.get("based_on", ""))
        except profiles.ChangedMeanwhileError as error:
            return ctx.tell("danger", str(error), ctx.here)
        return ctx.done(f"{quoted(name)} is deleted.", LIST)
    manifest = stored_profile(ctx, namespace, name)
    profile = Profile.from_wire(manifest)
    return ctx.render(
        "profile_delete.html",
        profile=profile,
        based_on=fingerprint(manifest),
        managed_by=managed_by_warning(manifest),
        preview=ctx.preview(deleted=[profile]),
    )


def discover_profiles(ctx: RequestContext) -> Response:
    ctx.require("list", NODE)
    proposal = _proposal(ctx)
    if not ctx.is_post:
        return ctx.render("discover.html", **_with_fits(ctx, proposal))
    chosen = [manifest for manifest in proposal.profiles if name_of(manifest) in ctx.form.getlist("name")]
    listed = ctx.client.items(HARDWARE_PROFILE, writable_namespaces(ctx)[0])
    added = [each for each in listed if has_answered(each, ctx.request_id)]  # The form was sent before.
    chosen = [each for each in chosen if name_of(each) not in map(name_of, added)]
    if not (chosen or added):
        return ctx.tell(
            "warning", "Nothing was added. Tick at least one of the profiles that are proposed now.", ctx.here
        )
    preview = ctx.preview(list(map(Profile.from_wire, chosen)))
    if question := ctx.ask_about(preview, f"Add {counted(len(chosen), 'profile')}?", "Add", LIST):
        return question
    for dry_run in (True, False):
        for manifest in chosen:
            add_once(ctx, manifest, dry_run=dry_run)
    return ctx.done(f"Added {counted(len(chosen) + len(added), 'profile')}.", LIST)


def _proposal(ctx: RequestContext) -> Proposal:
    """With its profiles in the first namespace that the viewer may write."""
    reading, namespace = ctx.reading(), writable_namespaces(ctx)[0]
    proposal = propose(reading.capacity, reading.snapshot, "", only_new=True)
    manifests = [each | {"metadata": each["metadata"] | {"namespace": namespace}} for each in proposal.profiles]
    return replace(proposal, profiles=manifests)


def _with_fits(ctx: RequestContext, proposal: Proposal) -> Json:
    found = map(Profile.from_wire, proposal.profiles)
    return {"proposal": proposal, "proposed": [(profile, ctx.reading().fit(profile)) for profile in found]}


def _passes_filters(profile: Profile, ctx: RequestContext) -> bool:
    state, purpose, scope = (ctx.query.get(name, "") for name in ("state", "purpose", "scope"))
    resources = (allowed.resource for allowed in profile.ranges)
    text = " ".join((profile.display_name, profile.name, profile.namespace, profile.description, *resources))
    return (
        ctx.search in text.casefold()
        and (not state or menu.state_of(profile, ctx.settings) == state)
        and (not purpose or profile.serves(purpose))
        and (not scope or menu.is_global(profile, ctx.settings) == (scope == "global"))
    )


ROUTES = [
    Page(LIST, list_profiles),
    Page(f"{LIST}/discover", discover_profiles, FORM),
    Page(ONE, show_profile),
    Page(f"{ONE}/yaml", download_profile),
    Page(f"{ONE}/enabled", switch_profile, ACTION),
    Page(f"{ONE}/move", move_profile, ACTION),
    Page(f"{ONE}/delete", delete_profile, FORM),
]
