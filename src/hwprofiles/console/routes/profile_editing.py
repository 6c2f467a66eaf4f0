"""Creating, editing and duplicating a profile: one form, with the fit and the YAML beside it."""

import copy
import difflib
from dataclasses import dataclass, field

from starlette.responses import Response

from hwprofiles.console.context import FORM, Page, RequestContext
from hwprofiles.console.forms import changes
from hwprofiles.console.forms.fields import WHOLE_FORM, slug
from hwprofiles.console.forms.profile import ProfileForm
from hwprofiles.console.overview import Reading
from hwprofiles.console.routes.profiles import (
    LIST,
    ONE,
    add_once,
    readable_profiles,
    stored_profile,
    writable_namespaces,
)
from hwprofiles.console.wording import SCOPE_OFF
from hwprofiles.engine.lint.codes import LintCode
from hwprofiles.engine.lint.profile import lint_profile
from hwprofiles.engine.profiles import edit as editing
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.profiles.export import exported
from hwprofiles.engine.profiles.managed_by import managed_by_warning
from hwprofiles.engine.scheduling import profile_fit
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.kube.errors import NotFoundError
from hwprofiles.manifests.writer import to_yaml
from hwprofiles.model import syntax
from hwprofiles.model.api import HARDWARE_PROFILE
from hwprofiles.model.dra import DeviceClass, class_resource
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.finding import Finding, errors_in
from hwprofiles.model.kueue import LocalQueue, WorkloadPriorityClass
from hwprofiles.model.objects import Json
from hwprofiles.model.profile import Profile
from hwprofiles.model.text import quoted, some_of
from hwprofiles.operations import profiles
from hwprofiles.operations.snapshot import read_table

_CREATE = "Create hardware profile"
_MOST_SUGGESTIONS = 200


def create_profile(ctx: RequestContext) -> Response:
    namespaces = writable_namespaces(ctx)
    asked = ctx.query.get("namespace", "")
    accelerators = [name for name in ctx.query.get("identifiers", "").split(",") if name not in ("", "cpu", "memory")]
    form = ProfileForm.blank(asked if asked in namespaces else namespaces[0], accelerators)
    return _Editor(ctx, _CREATE, form, namespaces).answer()


def duplicate_profile(ctx: RequestContext, namespace: str, name: str) -> Response:
    source, namespaces = stored_profile(ctx, namespace, name), writable_namespaces(ctx)
    form = ProfileForm.showing(source)
    title = Profile.from_wire(source).display_name
    taken = {each.name for each in readable_profiles(ctx)}
    titles = (f"{title} copy{f' {number}' if number > 1 else ''}" for number in range(1, len(taken) + 2))
    free = (each for each in titles if slug(each, syntax.LONGEST_LABEL) not in taken)
    form.name, form.display_name = "", next(free, f"{title} copy")
    return _Editor(ctx, f"Duplicate {title}", form, namespaces, source=source).answer()


def edit_profile(ctx: RequestContext, namespace: str, name: str) -> Response:
    ctx.require("update", HARDWARE_PROFILE, namespace)
    try:
        stored = stored_profile(ctx, namespace, name)
    except NotFoundError:
        if not ctx.is_post or ctx.is_live_update:
            raise
        ctx.errors.add(WHOLE_FORM, "Someone deleted this profile while you were editing. You can create it again.")
        return _Editor(ctx, _CREATE, ProfileForm(), writable_namespaces(ctx), target=f"{LIST}/new").show()
    title = f"Edit {Profile.from_wire(stored).display_name}"
    return _Editor(ctx, title, ProfileForm.showing(stored), [], stored=stored).answer()


@dataclass
class _Editor:
    ctx: RequestContext
    title: str
    form: ProfileForm
    namespaces: list[str]
    source: Json | None = None
    """What is being duplicated."""
    stored: Json | None = None
    """What is being edited."""
    target: str = ""
    shown: Json = field(default_factory=dict)
    """What the form said of that profile before the person typed."""

    def __post_init__(self) -> None:
        ctx = self.ctx
        if ctx.is_post:
            self.form = ProfileForm.sent(ctx.form)
        if self.stored:
            self.form.name, self.form.namespace = (self.stored["metadata"][key] for key in ("name", "namespace"))
        if original := self.stored or (self.source and editing.copied(self.source, "", "")):
            self.shown = changes.shown_in(ctx.form) if ctx.is_post else self._as_shown(original)

    def answer(self) -> Response:
        ctx, form = self.ctx, self.form
        if ctx.action not in ("review", "save"):
            return self.show(focus=form.change_rows(ctx.action))
        form.drop_idle_rows(self.shown)
        ctx.errors = form.errors(errors_in(self._lint(form)))
        if ctx.errors:
            return self.show()
        with ctx.showing_refusals():
            try:
                if self.stored is None:
                    return self._create(self._manifest(form))
                if ctx.action == "review":
                    return self._review(self.stored)
                return self._done(profiles.rewrite(ctx.client, form.namespace, form.name, self._edited), "saved")
            except profiles.NameTakenError:
                ctx.errors.add("name", f"There is a profile {quoted(form.resource_name)} here already.")
        return self.show()

    def _as_shown(self, manifest: Json) -> Json:
        return ProfileForm.showing(manifest).written(self.ctx.settings)

    def _lint(self, form: ProfileForm) -> list[Finding]:
        """Of what the form alone says, so that each path leads back to a field."""
        blank = editing.blank(form.resource_name, form.namespace)
        return lint_profile(exported(changes.merged({}, form.written(self.ctx.settings), blank)))

    def _manifest(self, form: ProfileForm) -> Json:
        name = form.resource_name
        start = (
            editing.copied(self.source, name, form.namespace) if self.source else editing.blank(name, form.namespace)
        )
        return form.applied_to(self.stored or start, self.shown, self.ctx.settings)

    def _edited(self, current: Json) -> Json:
        settings = self.ctx.settings
        edited = self.form.applied_to(current, self.shown, settings)
        if subjects := self.form.clashes_with(current, self.shown, settings):
            self.form, self.shown = ProfileForm.showing(edited), self._as_shown(current)
            raise RefusedError(
                f"Someone else changed this profile meanwhile, and the two changes clash in {some_of(subjects)}. The "
                "form now has your changes on top of theirs. Review it again to see how it differs from the profile."
            )
        return edited

    def _create(self, manifest: Json) -> Response:
        ctx, profile = self.ctx, Profile.from_wire(manifest)
        add_once(ctx, manifest, dry_run=True)
        question = ctx.ask_about(ctx.preview([profile]), f"Create {quoted(profile.display_name)}?", "Create")
        return question or self._done(add_once(ctx, manifest), "created")

    def _done(self, saved: profiles.Saved, outcome: str) -> Response:
        profile = Profile.from_wire(saved.manifest)
        warnings = [finding.for_console for finding in saved.warnings]
        warnings += [SCOPE_OFF] if menu.is_switched_off_by_scope(profile, self.ctx.settings) else []
        return self.ctx.done(f"{quoted(profile.display_name)} is {outcome}.", LIST, warnings)

    def _review(self, stored: Json) -> Response:
        ctx, manifest = self.ctx, self._edited(stored)
        profile = Profile.from_wire(manifest)
        preview = ctx.preview([profile])
        texts = [to_yaml([exported(each)]).splitlines() for each in (stored, manifest)]
        return ctx.render(
            "profile_review.html",
            profile=profile,
            difference=list(difflib.unified_diff(texts[0], texts[1], lineterm="", n=4))[3:],
            managed_by=managed_by_warning(stored),
            preview=preview,
            broken=sum(effect.breaks for effect in preview.effects),
            yaml=to_yaml([exported(manifest)]),
        )

    def show(self, focus: str = "") -> Response:
        ctx, reading = self.ctx, self.ctx.reading()
        draft = copy.copy(self.form)
        draft.drop_idle_rows(self.shown)
        draft.name = draft.resource_name or "unnamed"
        manifest = exported(self._manifest(draft))
        findings = [finding for finding in self._lint(draft) if finding.code != LintCode.PLACEHOLDER]
        is_ours = bool(self.stored) or draft.namespace in self.namespaces  # A fit reveals the project's quota.
        problems = [message for messages in draft.errors(errors_in(findings)).values() for message in messages]
        profile = Profile.from_wire(manifest)
        page = ctx.render(
            "profile_form.html",
            title=self.title,
            target=self.target or ctx.request.url.path,
            form=self.form,
            shown=self.shown,
            is_scope_off=menu.is_switched_off_by_scope(profile, ctx.settings),
            successors=[each for each in readable_profiles(ctx) if each.name != draft.name],
            focus=focus,
            is_new=self.stored is None,
            namespaces=self.namespaces,
            managed_by=managed_by_warning(self.stored) if self.stored else "",
            fit=profile_fit.fit(profile, reading.capacity, reading.snapshot) if is_ours and not problems else None,
            problems=problems,
            advice=[finding.for_console for finding in findings if not finding.is_error],
            yaml=to_yaml([manifest]),
            suggestions=_suggestions(ctx, reading, self.form),
        )
        # A browser gives back what was typed, after Back from the review, only on a page that it may keep.
        page.headers["Cache-Control"] = "private, no-cache"
        return page


def _suggestions(ctx: RequestContext, reading: Reading, form: ProfileForm) -> Json:
    viewer, index = ctx.viewer, reading.capacity.index
    taints = {taint for group in index.groups(()) for taint in group.sample.taints if not taint.transient_state}
    from_nodes = {
        "labels": sorted(index.label_keys)[:_MOST_SUGGESTIONS],
        "label_values": {row.key: sorted(index.values_of(row.key))[:_MOST_SUGGESTIONS] for row in form.selectors},
        "taints": sorted({taint.key for taint in taints}),
        "taint_values": sorted({taint.value for taint in taints} - {""})[:_MOST_SUGGESTIONS],
    }
    is_global = form.namespace in viewer.settings.global_namespaces or not syntax.is_namespace_name(form.namespace)
    queues = read_table(viewer.client, LocalQueue, () if is_global else [form.namespace]).all()
    device_names = DeviceNames(reading.snapshot)
    listed = {name for row in form.resources for name in device_names.names_of(row.identifier)}
    classes = (class_resource(each.name) for each in reading.snapshot.all(DeviceClass))
    priorities = sorted(read_table(viewer.client, WorkloadPriorityClass).all(), key=lambda each: -each.value)
    return {
        **{name: values if viewer.sees_nodes else type(values)() for name, values in from_nodes.items()},
        "identifiers": sorted({"cpu", "memory", *filter(syntax.is_container_resource, index.resources), *classes}),
        "accelerators": sorted(reading.census.resources - listed),
        "has_kueue": reading.snapshot.knows(LocalQueue),
        "queues": sorted({queue.name for queue in queues}),
        "priorities": [(each.name, f"{each.name} ({each.value}) {each.description}".strip()) for each in priorities],
    }


ROUTES = [
    Page(f"{LIST}/new", create_profile, FORM),
    Page(f"{ONE}/edit", edit_profile, FORM),
    Page(f"{ONE}/duplicate", duplicate_profile, FORM),
]
