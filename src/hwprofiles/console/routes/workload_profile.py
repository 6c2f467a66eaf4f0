"""Giving a workload another profile or size, with a dry run and a prediction first."""

from contextlib import suppress
from typing import NamedTuple

from starlette.responses import Response

from hwprofiles.console import refusals
from hwprofiles.console.context import FORM, Page, RequestContext
from hwprofiles.console.forms import changes
from hwprofiles.console.forms.fields import Fields, replicas_in
from hwprofiles.console.picker import Picker
from hwprofiles.console.routes.workloads import ONE, ask_about_volumes
from hwprofiles.console.wording import decimal
from hwprofiles.console.workload import WorkloadView, would_stay_down
from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.launch import workbench
from hwprofiles.engine.scheduling.prediction import Prediction
from hwprofiles.engine.simulation.move import Move, own_size
from hwprofiles.engine.simulation.simulation import Simulation
from hwprofiles.engine.workloads import volumes
from hwprofiles.engine.workloads.revisions import Restart
from hwprofiles.engine.workloads.templates import Workload
from hwprofiles.kube.client import polls
from hwprofiles.kube.errors import NotFoundError
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.objects import Json, text_at
from hwprofiles.model.profile import WORKBENCH
from hwprofiles.model.request_ids import has_answered
from hwprofiles.model.text import listed, quoted
from hwprofiles.operations import launch
from hwprofiles.operations import move as moving
from hwprofiles.operations.move import Rebinding

_RECREATION_SECONDS = 3


def _find(ctx: RequestContext, project: str, kind: str, name: str) -> WorkloadView:
    """A form that is sent twice can find its workbench between deletion and creation."""
    for _ in polls(_RECREATION_SECONDS) if ctx.action == "recreate" else ():
        with suppress(NotFoundError):
            return WorkloadView.find(ctx, project, kind, name)
    return WorkloadView.find(ctx, project, kind, name)


class _Outcome(NamedTuple):
    rebinding: Rebinding | None = None
    needs_recreation: bool = False
    prediction: Prediction | None = None
    stays_down: bool = False


class _Change:
    """What the form asks for."""

    def __init__(self, ctx: RequestContext, row: WorkloadView) -> None:
        self._ctx, self._row = ctx, row
        self._current = next(map(str, row.assessment.profiles), "")
        self._size_now = own_size(row.tree) if row.is_sized_here else None
        self.has_replicas = row.is_sized_here and row.replicas is not None
        state: Json = {"profile": self._current, "size": list(self._size_now or ()), "replicas": row.replicas}
        self.shown = state | changes.shown_in(ctx.form)
        self._read_form()
        sent = {
            "profile": self.picker.key,
            "size": list(self.size) if row.is_sized_here else [],
            "replicas": self.new_replicas or row.replicas,
        }
        undone = listed(field for field, now in state.items() if self.shown[field] != now != sent[field])
        self.conflict = undone and f"Someone else changed the {undone} of {quoted(row.tree.name)} meanwhile."
        """Empty unless sending the form would undo what someone else has changed since it was opened."""
        if self.conflict and not ctx.is_live_update:
            ctx.form = ctx.typed = _without_untouched(ctx.form, self.shown, state)
            self.shown = state
            ctx.errors.clear()
            self._read_form()

    def _read_form(self) -> None:
        ctx, row = self._ctx, self._row
        self.picker = Picker(ctx, row.tree.namespace, row.purpose, row.snapshot, None, self._current, self._size_now)
        self.size = size = self.picker.check(ctx.errors)
        self.typed_replicas = ctx.typed.get("replicas", str(row.replicas or 1)).strip()
        self.replicas = replicas_in(self.typed_replicas, ctx.errors) if self.has_replicas else row.replicas or 1
        # Against what the form first showed, so that someone else's scaling is not undone.
        is_scaled = self.has_replicas and self.replicas != self.shown["replicas"]
        self.new_replicas = self.replicas if is_scaled else None
        self.new_size = size if row.is_sized_here and (size != self._size_now or is_scaled) else None
        self.keeps_profile = self.picker.key == self._current

    def preview(self, move: Move) -> _Outcome:
        """A workbench that admission will not change is recreated, if a new one like it would be admitted."""
        rebinding, row, after = None, self._row, None
        if row.purpose == WORKBENCH:
            simulation = Simulation.of_change(row.tree, Capacity(), row.snapshot)
            recreated = simulation.submit(move.recreated(), as_new=True).workload
            if recreated and not row.is_stopped:
                self._require_quota(recreated)
            after = recreated if move.submit(simulation).is_frozen else None
        if after and row.tree.creator not in ("", self._ctx.viewer.name):
            raise RefusedError(
                "Kueue does not let it change in place, and whoever recreates it is charged for it. "
                f"Ask {row.tree.creator}, who created it, to change it."
            )
        if after is None:
            rebinding = self.apply(move, dry_run=True)
            after = rebinding.after
        prediction = row.predict(after, recreated=rebinding is None)
        restarts = rebinding is None or rebinding.restart is not Restart.NONE
        return _Outcome(rebinding, rebinding is None, prediction, restarts and would_stay_down(row.tree, prediction))

    def _require_quota(self, changed: Workload) -> None:
        """A workbench that runs would give up its pod for one that the quota refuses."""
        tree = self._row.tree
        before, after = (workbench.shape_of(each.manifest, each.kind) for each in (tree, changed))
        if after != before:
            launch.require_quota(self._ctx.client, tree.namespace, after, before if tree.pods else None)

    def lost_volumes(self, rebinding: Rebinding) -> list[str]:
        if self.new_replicas is not None and self.new_replicas < (self._row.replicas or 0):
            return volumes.deleted_by_scaling(rebinding.tree.manifest, rebinding.tree.kind, self.new_replicas)
        return rebinding.lost_volumes

    def apply(self, move: Move, *, dry_run: bool) -> Rebinding:
        if self.keeps_profile and move.size is None:
            rebinding = moving.refresh(self._ctx.client, self._row.assessment, dry_run=dry_run)
        else:
            rebinding = moving.change_profile(self._ctx.client, move, self._row.snapshot, dry_run=dry_run)
        if rebinding.error:
            raise RefusedError(refusals.in_plain_words(rebinding.error, self._ctx.settings))
        return rebinding


def _without_untouched(form: Fields, shown: Json, state: Json) -> Fields:
    """The form as it would be had the person begun from `state`: what they did not touch follows the workload."""
    first = {"profile": str(shown["profile"]), "replicas": str(shown["replicas"])}

    def is_touched(name: str, text: str) -> bool:
        side, _, rest = name.partition(":")
        if side not in ("request", "limit"):
            return text != first.get(name)
        was = text_at(shown, "size", int(side == "limit"), rest.partition(":")[2])
        return decimal(text) != decimal(was)

    return Fields([("profile", state["profile"]), *(each for each in form.multi_items() if is_touched(*each))])


def change_profile(ctx: RequestContext, project: str, kind: str, name: str) -> Response:
    row = _find(ctx, project, kind, name)
    ctx.require("patch", row.api, project)
    if not row.can_change_profile:
        advice = "Delete it, and create it again."
        raise RefusedError(f"A {row.api.kind} keeps the hardware that it was created with. {advice}")
    if ctx.settings.disable_hardware_profiles:
        raise NotFoundError(404, "Hardware profiles are switched off in the console.")
    change, outcome, is_sent = _Change(ctx, row), _Outcome(), ctx.action in ("change", "recreate")
    if (profile := change.picker.chosen) and not ctx.errors and not (change.conflict and ctx.is_live_update):
        title = quoted(profile.display_name)
        recreated = f"{quoted(name)} is recreated with {title}."
        if has_answered(row.tree.manifest, ctx.request_id):
            return ctx.done(recreated, row.url)
        with ctx.showing_refusals():
            outcome = change.preview(move := Move(row.tree, profile, None, change.new_size, change.new_replicas))
            if change.conflict:
                pass  # The page shows the change anew, from what the workload has now.
            # The room may have gone since the page said that it would start.
            elif is_sent and outcome.stays_down and "warned" not in ctx.form:
                ctx.errors.add("profile", "It might not start again now. To go on all the same, send the form again.")
            elif outcome.needs_recreation and ctx.action == "recreate":
                lost = launch.volumes_deleted_with(ctx.client, row.tree)
                if question := ask_about_volumes(ctx, row, "Recreate", lost):
                    return question
                launch.recreate(ctx.client, move, ctx.request_id)
                return ctx.done(recreated, row.url)
            elif outcome.rebinding and ctx.action == "change":
                if question := ask_about_volumes(ctx, row, "Change", change.lost_volumes(outcome.rebinding)):
                    return question
                rebinding = change.apply(move, dry_run=False)
                return ctx.done(f"{quoted(name)} is changed, and has {title}.", row.url, rebinding.warnings)
    return ctx.render(
        "workload_profile.html",
        422 if is_sent else 200,
        row=row,
        change=change,
        picker=change.picker,
        size=None if ctx.errors else change.size,
        replicas=change.replicas or 1,
        **outcome._asdict(),
    )


ROUTES = [Page(f"{ONE}/profile", change_profile, FORM)]
