"""Settings > Hardware profiles: the list, one profile, and what takes no form."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from starlette.responses import Response

from hwprofiles.console import refusals, wording
from hwprofiles.console.overview import Reading
from hwprofiles.console.routes.settings import change_settings
from hwprofiles.console.visit import ACTION, FORM, Page, Visit, redirect
from hwprofiles.engine.discover.proposal import propose
from hwprofiles.engine.fit import profile_fit
from hwprofiles.engine.lint.codes import LintCode
from hwprofiles.engine.lint.profile import lint_profile
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.profiles.edit import ProfileEdit, edited
from hwprofiles.engine.profiles.export import exported, fingerprint
from hwprofiles.engine.profiles.managed_by import managed_by_warning
from hwprofiles.engine.profiles.quota import quotas_counting, quotas_for
from hwprofiles.engine.profiles.validation import problems_of
from hwprofiles.kube.errors import ForbiddenError, NotFoundError
from hwprofiles.manifests.writer import to_yaml
from hwprofiles.model import names
from hwprofiles.model.api import HARDWARE_PROFILE, NODE, ApiKind
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.objects import Json, map_at, name_of, namespace_of
from hwprofiles.model.profile import Profile, profile_label
from hwprofiles.model.snapshot import Availability
from hwprofiles.model.text import counted, quoted
from hwprofiles.operations import profiles, workloads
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


def require_profile_pages(visit: Visit) -> None:
    if visit.viewer.settings.disable_hardware_profiles:
        raise NotFoundError(404, "The profile pages are switched off. An admin can switch them on in Cluster settings.")


def stored_profile(visit: Visit, namespace: str, name: str) -> Json:
    require_profile_pages(visit)
    found: Json | None = visit.viewer.client.find(HARDWARE_PROFILE, name, namespace)
    if found is None:
        raise NotFoundError(
            404, f"There is no profile {quoted(name)} in {quoted(namespace)}. It may have been deleted."
        )
    return found


def readable_profiles(visit: Visit) -> list[Profile]:
    viewer = visit.viewer
    places = () if viewer.can("list", HARDWARE_PROFILE) else (*visit.projects, *viewer.settings.global_namespaces)
    snapshot = from_cluster(viewer.client, [Profile], places)
    if snapshot.availability(Profile) is Availability.FORBIDDEN:
        raise ForbiddenError(403, refusals.no_right("list", HARDWARE_PROFILE.plural, "", viewer.settings))
    if not snapshot.knows(Profile):
        raise NotFoundError(404, f"This cluster has no HardwareProfile CRD. Tell {viewer.settings.whom_to_ask}.")
    return menu.in_menu_order(snapshot.all(Profile), viewer.settings)


def writable_namespaces(visit: Visit, api: ApiKind = HARDWARE_PROFILE) -> list[str]:
    """Where the viewer may create one, the global namespaces first."""
    viewer = visit.viewer
    existing = set(visit.site.overview.namespaces())
    global_namespaces = [name for name in viewer.settings.global_namespaces if viewer.can("create", api, name)]
    return [
        *([name for name in global_namespaces if name in existing] or global_namespaces[:1]),
        *(name for name in visit.projects if viewer.can("create", api, name)),
    ]


def add_once(visit: Visit, manifest: Json, *, dry_run: bool = False) -> profiles.Saved:
    """A form that is sent twice finds the very profile that it asks for, which is no refusal."""
    try:
        return profiles.add(visit.viewer.client, manifest, dry_run=dry_run)
    except profiles.NameTakenError:
        stored = stored_profile(visit, namespace_of(manifest), name_of(manifest))
        contents = [exported(each) for each in (stored, manifest)]
        for content in contents:
            map_at(content, "metadata", "annotations").pop(names.MODIFIED_DATE, None)
        if any(contents[0][part] != contents[1][part] for part in ("metadata", "spec")):
            raise
        return profiles.Saved(stored, [], changed=False)


def list_profiles(visit: Visit) -> Response:
    require_profile_pages(visit)
    everything, reading = readable_profiles(visit), visit.site.overview.reading()
    pods: Counter[tuple[str, str]] = Counter()
    for (namespace, label, _project), count in reading.capacity.profile_pods.items():
        pods[namespace, label] += count
    rows = [
        ProfileRow(
            profile,
            wording.availability(reading.fit(profile), sees_nodes=visit.viewer.sees_nodes, profile=profile),
            [problem.message for problem in problems_of(profile)],
            pods[profile.namespace, profile_label(profile.name)],
            profile.annotations.get(names.MODIFIED_DATE, profile.created),
        )
        for profile in everything
        if _passes_filters(profile, visit)
    ]
    is_offering = not everything and visit.viewer.is_admin and visit.viewer.sees_nodes
    return visit.render(
        "profiles.html",
        rows=rows,
        total=len(everything),
        none_usable=bool(everything)
        and not any(menu.state_of(each, visit.viewer.settings) is menu.ProfileState.ENABLED for each in everything),
        **(_proposal(visit, reading) if is_offering else {"proposed": []}),
    )


def show_profile(visit: Visit, namespace: str, name: str) -> Response:
    manifest = stored_profile(visit, namespace, name)
    profile = Profile.from_wire(manifest)
    reading = visit.site.overview.reading()
    limited = sorted({quota.namespace for quota in quotas_counting(profile, None, reading.snapshot)})
    return visit.render(
        "profile.html",
        profile=profile,
        fit=reading.fit(profile),
        gpu_memory=reading.gpu_memory(profile),
        quotas=[
            (project, quota)
            for project in filter(visit.viewer.may_enter, limited)
            for quota in quotas_for(profile, project, reading.snapshot)
        ],
        findings=[finding for finding in lint_profile(exported(manifest)) if finding.code != LintCode.PLACEHOLDER],
        managed_by=managed_by_warning(manifest),
        users=workloads.users_of(visit.viewer.client, namespace, name, visit.projects),
        yaml=to_yaml([exported(manifest)]),
    )


def download_profile(visit: Visit, namespace: str, name: str) -> Response:
    manifest = exported(stored_profile(visit, namespace, name))
    headers = {"Content-Disposition": f'attachment; filename="{manifest["metadata"]["name"]}.yaml"'}
    return Response(to_yaml([manifest]), headers=headers, media_type="application/yaml")


def switch_profile(visit: Visit, namespace: str, name: str) -> Response:
    require_profile_pages(visit)
    enabled = visit.form.get("enabled") == "true"
    saved = profiles.rewrite(
        visit.viewer.client, namespace, name, partial(edited, edit=ProfileEdit(disabled=not enabled))
    )
    title = quoted(Profile.from_wire(saved.manifest).display_name)
    text = f"{title} is enabled." if enabled else f"{title} is disabled. Workloads that use it keep running."
    return visit.done(text, visit.back(LIST), list(filter(None, [managed_by_warning(saved.manifest)])))


def move_profile(visit: Visit, namespace: str, name: str) -> Response:
    """Puts it where the profile `to` stands, which is what both dragging and the arrows mean."""
    require_profile_pages(visit)
    order = [f"{profile.namespace}/{profile.name}" for profile in readable_profiles(visit)]
    moved, target = f"{namespace}/{name}", visit.form.get("to", "")
    changed = RefusedError("The menu has changed meanwhile, so nothing was moved. Look at it, then try again.")
    if moved not in order or target not in order:
        raise changed
    place, now = order.index(target), order.index(moved)
    if visit.form.get("from", str(now)) != str(now):
        if abs(place - now) != 1:
            raise changed
        place = now  # The form was sent before, and has put it beside its target.
    order.remove(moved)
    order.insert(place, moved)
    unseen = [entry for entry in visit.viewer.settings.profile_order or () if entry not in order]
    is_complete = visit.viewer.can("list", HARDWARE_PROFILE)
    change_settings(visit.viewer.client, {"profileOrder": order if is_complete else order + unseen})
    return visit.done(f"{quoted(name)} is now number {place + 1} on the menu.", LIST)


def delete_profile(visit: Visit, namespace: str, name: str) -> Response:
    visit.require("delete", HARDWARE_PROFILE, namespace)
    require_profile_pages(visit)
    if visit.is_post:
        try:
            with suppress(NotFoundError):  # The form was sent before.
                profiles.delete(visit.viewer.client, namespace, name, based_on=visit.form.get("based_on", ""))
        except profiles.ChangedMeanwhileError as error:
            visit.notify("danger", str(error))
            return redirect(visit.here)
        return visit.done(f"{quoted(name)} is deleted.", LIST)
    manifest = stored_profile(visit, namespace, name)
    profile = Profile.from_wire(manifest)
    users = workloads.users_of(visit.viewer.client, namespace, name, visit.projects)
    return visit.render(
        "profile_delete.html",
        profile=profile,
        based_on=fingerprint(manifest),
        managed_by=managed_by_warning(manifest),
        effects=users.effect_of(deleted=[profile]),
        survey=users,
    )


def discover_profiles(visit: Visit) -> Response:
    require_profile_pages(visit)
    visit.require("list", NODE)
    proposal = _proposal(visit, visit.site.overview.reading())
    if not visit.is_post:
        return visit.render("discover.html", **proposal)
    chosen = [manifest for manifest in proposal["manifests"] if name_of(manifest) in visit.form.getlist("name")]
    if not chosen:
        visit.notify("warning", "Nothing was added. Tick at least one profile.")
        return redirect(visit.here)
    for dry_run in (True, False):
        for manifest in chosen:
            add_once(visit, manifest, dry_run=dry_run)
    return visit.done(f"Added {counted(len(chosen), 'profile')}.", LIST)


def _proposal(visit: Visit, reading: Reading) -> Json:
    """Those whose name is taken are not `proposed`."""
    visit.require("create", HARDWARE_PROFILE, namespace := next(iter(writable_namespaces(visit)), ""))
    # Without a namespace it says nothing of replacing profiles, which the console never does.
    proposal = propose(reading.capacity, reading.snapshot, "")
    manifests = [each | {"metadata": each["metadata"] | {"namespace": namespace}} for each in proposal.profiles]
    proposed = [
        {"profile": profile, "fit": profile_fit.fit(profile, reading.capacity, reading.snapshot)}
        for profile in map(Profile.from_wire, manifests)
        if reading.snapshot.get(Profile, profile.name, namespace) is None
    ]
    return {"manifests": manifests, "proposed": proposed, "skipped": proposal.skipped, "notes": proposal.notes}


def _passes_filters(profile: Profile, visit: Visit) -> bool:
    search, state, purpose, scope = (visit.query.get(name, "") for name in ("search", "state", "purpose", "scope"))
    settings = visit.viewer.settings
    resources = (allowed.resource for allowed in profile.ranges)
    text = " ".join((profile.display_name, profile.name, profile.namespace, profile.description, *resources))
    return (
        search.strip().casefold() in text.casefold()
        and (not state or menu.state_of(profile, settings) == state)
        and (not purpose or profile.serves(purpose))
        and (not scope or menu.is_global(profile, settings) == (scope == "global"))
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
