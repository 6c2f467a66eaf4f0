"""Moving the workloads of a profile to another one, as `hwp refresh --profile --to` does."""

from typing import NamedTuple

from starlette.responses import Response

from hwprofiles.console import refusals
from hwprofiles.console.context import FORM, Page, RequestContext, redirect
from hwprofiles.console.routes.profiles import ONE, stored_profile
from hwprofiles.console.workload import would_stay_down
from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.scheduling.prediction import Prediction
from hwprofiles.engine.simulation.move import Move, MovePlan, plan_move, pods_that_fit, prediction_for
from hwprofiles.engine.simulation.simulation import Simulation
from hwprofiles.engine.workloads import volumes
from hwprofiles.engine.workloads.binding import ProfileName
from hwprofiles.engine.workloads.owner_tree import OwnerTree
from hwprofiles.model.api import HARDWARE_PROFILE
from hwprofiles.model.finding import errors_in
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import counted, quoted, some_of
from hwprofiles.operations import move as moving
from hwprofiles.operations import workloads
from hwprofiles.operations.models import PREDICT_MODELS
from hwprofiles.operations.profile_users import users_of
from hwprofiles.operations.snapshot import extended

# Each takes a few requests to move, and a proxy waits about a minute for the answer.
_MOST_AT_ONCE = 100


class _Row(NamedTuple):
    tree: OwnerTree
    plan: MovePlan
    obstacle: str = ""
    """Why it cannot be moved here."""
    prediction: Prediction | None = None

    @property
    def stays_down(self) -> bool:
        return would_stay_down(self.tree, self.prediction)


def move_workloads(ctx: RequestContext, namespace: str, name: str) -> Response:
    """Only the ticked workloads move, so none that came after the page was shown."""
    ctx.require("update", HARDWARE_PROFILE, namespace)
    client, reading = ctx.client, ctx.reading()
    profile = Profile.from_wire(stored_profile(ctx, namespace, name))
    users, url = users_of(client, profile, reading.snapshot, ctx.projects), ONE.format(namespace=namespace, name=name)
    others = (each for each in menu.visible_from(namespace, users.snapshot) if each.key != profile.key)
    targets = {each.key: each for each in others if not each.disabled}
    successors = (each.key for each in menu.successors_of(profile, namespace, users.snapshot) if each.key in targets)
    target = targets.get(ctx.typed.get("to", next(successors, "")))

    movable: list[_Row] = []
    stuck: list[_Row] = []
    snapshot = reading.snapshot.with_tables(users.snapshot.collections)
    if target:
        snapshot = extended(snapshot, client, PREDICT_MODELS)
        for each in users.workloads:
            row = _row(ctx, Move(each.tree, target, ProfileName(namespace, name)), reading.capacity, snapshot)
            (stuck if row.obstacle else movable).append(row)
            if len(movable) == _MOST_AT_ONCE:
                break
    ticked = ctx.form.getlist("workload")
    chosen = [row for row in movable if not ctx.is_post or row.tree.manifest["metadata"]["uid"] in ticked]
    pods = sum(row.plan.pods for row in chosen)
    room = pods_that_fit([row.plan for row in chosen], reading.capacity, snapshot) if pods else None
    if ctx.is_post and target:
        cautions = [f"Only {room} of their {pods} pods would fit now."] if room is not None and room < pods else []
        if titles := [row.tree.title for row in chosen if row.stays_down]:
            cautions.append(f"These run now, and might not start again: {some_of(titles)}.")
        question = f"Move {counted(len(chosen), 'workload')} to {quoted(target.display_name)}?"
        asked = ctx.ask_first(question, "Move", cautions, url)
        return asked or _carry_out(ctx, chosen, target, users.snapshot, url)
    return ctx.render(
        "profile_moving.html",
        profile=profile,
        url=url,
        targets=targets,
        target=target,
        users=users,
        rows=[*movable, *stuck][:_MOST_AT_ONCE],
        pods=pods,
        room=room,
    )


def _row(ctx: RequestContext, move: Move, capacity: Capacity, snapshot: Snapshot) -> _Row:
    tree, plan = move.tree, plan_move(move, capacity, snapshot)
    if not ctx.viewer.can("patch", workloads.api_of(ctx.client, tree), tree.namespace):
        return _Row(tree, plan, "You may not change it.")
    if plan.must_be_recreated:
        return _Row(tree, plan, "It keeps the hardware that it was created with, so it has to be created again.")
    submitted = move.submit(Simulation.of_change(tree, capacity, snapshot))
    if submitted.workload is None:
        return _Row(tree, plan, " ".join(each.for_console for each in errors_in(submitted.decision.findings)))
    if plan.stranded:
        return _Row(
            tree, plan, plan.stranded if ctx.viewer.sees_nodes else "No node of that profile could take its pods."
        )
    if plan.pods and (lost := volumes.deleted_with_pods(tree.manifest, tree.kind)):
        return _Row(tree, plan, f"Its restart would delete {volumes.in_words(lost)}. Change it on its own page.")
    return _Row(tree, plan, prediction=prediction_for(tree, submitted.workload, capacity, snapshot))


def _carry_out(ctx: RequestContext, rows: list[_Row], target: Profile, snapshot: Snapshot, url: str) -> Response:
    """One that fails does not stop the others."""
    if not rows:
        return ctx.tell("info", "No ticked workload is left to move.", url)
    results = [moving.change_profile(ctx.client, row.plan.move, snapshot) for row in rows]
    failed = [each for each in results if each.error]
    told = (
        f"Moved {len(results) - len(failed)} of {counted(len(results), 'workload')} to {quoted(target.display_name)}."
    )
    ctx.notify("warning" if failed else "success", f"{told} Where a manifest names the old profile, change it too.")
    for each in failed:
        ctx.notify("danger", f"{each.tree.title}: {refusals.in_plain_words(each.error, snapshot.settings)}")
    return redirect(url)


ROUTES = [Page(f"{ONE}/workloads", move_workloads, FORM)]
