"""`hwp refresh`: move workloads to today's profile, or to another, after a preview."""

from collections.abc import Callable, Iterator

import click

from hwprofiles.cli import output, profile_lookup
from hwprofiles.cli.options import Target, dry_run_option, output_option, target_options, yes_option
from hwprofiles.cli.workload_report import change_lines, identity_as_json, prediction_as_json, prediction_line, survey
from hwprofiles.engine.inventory.assessment import Assessment
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.scheduling.prediction import Prediction, Verdict
from hwprofiles.engine.workloads import volumes
from hwprofiles.engine.workloads.revisions import Restart
from hwprofiles.model.names import PROFILE_NAME
from hwprofiles.model.objects import Json
from hwprofiles.model.profile import Profile
from hwprofiles.model.text import counted, did_you_mean, listed, quoted
from hwprofiles.operations.move import Rebinding, Result
from hwprofiles.operations.refresh import Mover, RefreshStep, Room
from hwprofiles.operations.why import kind_named
from hwprofiles.operations.workloads import Survey, naming


@click.command()
@click.argument("references", metavar="[KIND/NAME]...", nargs=-1)
@profile_lookup.profile_option("All users of this profile in the project, or with -A in every project.")
@profile_lookup.profile_option("Move them to this profile. With --profile, the default is its successor.", "--to")
@click.option("--force", is_flag=True, help="Also move workloads that no node of the other profile could take.")
@yes_option
@dry_run_option
@target_options(all_namespaces=True)
@output_option("table", "json", "yaml")
def command(
    target: Target,
    references: tuple[str, ...],
    profile: str | None,
    to: str | None,
    force: bool,
    yes: bool,
    dry_run: bool,
    output_format: str,
) -> int:
    """Move workloads to today's profile, after showing what would restart.

    What the profile once added is replaced, and what the workload's author wrote is kept. One that fails does not
    stop the others, and makes the exit status 1.

    It warns of new pods that would not start, such as one that needs its own old pod's GPU, or whose GPU would go to a
    pod that already waits. Before a move to another profile, it says how many of the pods fit there. It leaves alone
    the workloads that must be recreated, and those that their own selector or size would strand.

    \b
    Examples:
      hwp refresh deployment/web -n team-a
      hwp refresh --profile a100 -A --dry-run
      hwp refresh --profile v100 --to a10g -A
    """
    if bool(references) == bool(profile):
        raise click.UsageError("Name workloads as KIND/NAME, or a profile with --profile, but not both.")
    if references and target.all_namespaces:
        raise click.UsageError("-A goes with --profile. Name the workloads' project with -n.")
    found = survey(target, keep=naming(profile) if profile else None)
    if to:
        menu.matching(to, found.snapshot.all(Profile), target.where)
    chosen, missing = (_users(found, profile, target), []) if profile else _named(found, references, target.project)

    is_table = output_format == "table"
    say = output.say if is_table else output.note
    mover = Mover(target.client, found.snapshot, profile, to, target.projects, force)
    steps = [mover.preview(assessment) for assessment in chosen]
    due = [step for step in steps if step.rebinding.result is Result.MOVED]
    for step in steps:
        if references or step.rebinding.result is not Result.UNCHANGED or step.rebinding.warnings:
            _preview(step, say)
    room = mover.room_for(due)
    for line in _room_in_words(steps, room, mover):
        say(line)
    if due and not dry_run:
        if not yes:
            output.confirm(_question(due), "refreshed")
        for step in due:
            mover.carry_out(step)
            _announce(step.rebinding, say)
        moved = [step.assessment for step in due if step.plan and step.rebinding.result is Result.MOVED]
        if any(each.profiles for each in moved):
            output.note("Where a manifest names the old profile, change it too, or the next apply asks for that again.")
        if not all(each.profiles for each in moved):
            output.note(f"Where a manifest names no profile, add the annotation {PROFILE_NAME}: {to}")

    rebindings = [step.rebinding for step in steps]
    if is_table:
        output.say(_summary(rebindings, len(missing), dry_run))
    else:
        result = {"dryRun": dry_run, "workloads": list(map(_as_json, steps)), "room": room}
        output.print_report(result | {"notFound": missing, "notRead": found.gaps}, output_format)
    return int(bool(missing) or any(rebinding.error for rebinding in rebindings))


def _users(found: Survey, profile: str, target: Target) -> list[Assessment]:
    users = [assessment for assessment in found.workloads if assessment.names_profile(profile)]
    if not users:
        menu.matching(profile, found.snapshot.all(Profile), target.where)
    if not users and not target.all_namespaces:
        output.note(f"Nothing in project {quoted(target.project)} uses {quoted(profile)}. -A looks in every project.")
    return users


def _named(found: Survey, references: tuple[str, ...], project: str) -> tuple[list[Assessment], list[str]]:
    by_name = {(assessment.tree.kind.api, assessment.tree.name): assessment for assessment in found.workloads}
    chosen, missing = {}, []
    for reference in dict.fromkeys(references):
        kind, _, name = reference.partition("/")
        if not kind or not name:
            raise click.UsageError(f"{quoted(reference)} is not KIND/NAME. Write it like deployment/web.")
        key = kind_named(kind, found.snapshot.settings), name
        if key in by_name:
            chosen[key] = by_name[key]
            continue
        advice = did_you_mean(reference, (assessment.tree.reference for assessment in found.workloads))
        output.refuse(
            f"project {quoted(project)} has no unfinished, top-level workload {quoted(reference)}."
            f"{advice or ' `hwp workloads` lists those that it has.'}"
        )
        missing.append(reference)
    return list(chosen.values()), missing


def _room_in_words(steps: list[RefreshStep], room: Room | None, mover: Mover) -> Iterator[str]:
    plans = [step.plan for step in steps if step.plan]
    if room and room.pods:
        there = listed(sorted({quoted(plan.move.target.name) for plan in plans}))
        if room.fits_now is None:
            cause = (
                "Kueue admits them" if any(plan.move.target.queue for plan in plans) else "it depends on their order"
            )
            cause = cause if mover.sees_use else "you may not list the nodes, and all pods and quotas"
            yield f"Whether the {counted(room.pods, 'pod')} fit on {there} is not evaluated: {cause}."
        else:
            rest = "" if room.fits_now == room.pods else " The rest would wait for room or quota."
            yield f"{room.fits_now} of {counted(room.pods, 'pod')} would fit on {there} now.{rest}"
    if stranded := [plan.move.tree.title for plan in plans if plan.stranded]:
        yield f"Would be stranded: {', '.join(stranded)}."
    if fixed := [plan.move.tree.title for plan in plans if plan.must_be_recreated]:
        yield f"Must be recreated: {', '.join(fixed)}."


def _preview(step: RefreshStep, say: Callable[[str], None]) -> None:
    rebinding, title = step.rebinding, step.rebinding.tree.title
    if rebinding.result is Result.MOVED:
        destination = f"moves to {quoted(step.plan.move.target.name)} and " if step.plan else ""
        say(f"{title}: {destination}{_restart_in_words(rebinding)}")
        for line in change_lines(rebinding.changes) or ["its amounts, placement and queue stay as they are"]:
            say(f"  {line}")
    else:
        _announce(rebinding, say)
    lost = f"the restart deletes {volumes.in_words(rebinding.lost_volumes)}." if rebinding.lost_volumes else ""
    for warning in filter(None, (*rebinding.warnings, lost, _prediction_in_words(step.prediction))):
        output.warn(f"{title}: {warning}")


def _prediction_in_words(prediction: Prediction | None) -> str:
    if prediction and prediction.may_lose_room:
        outcome = "may" if prediction.verdict is Verdict.UNKNOWN else "would"
        return f"its new pods {outcome} have to wait. {prediction.summary} Refresh it when nothing else waits."
    return prediction_line(prediction)


def _announce(rebinding: Rebinding, say: Callable[[str], None]) -> None:
    if rebinding.error:
        first, *rest = rebinding.error.split("\n")
        output.refuse(f"{rebinding.tree.title}: {first}")
        for line in rest:
            output.note(f"  {line}")
    else:
        say(f"{rebinding.tree.title}: {_result_in_words(rebinding)}")


def _result_in_words(rebinding: Rebinding) -> str:
    return "refreshed" if rebinding.result is Result.MOVED else rebinding.result


def _restart_in_words(rebinding: Rebinding) -> str:
    pods = counted(rebinding.tree.pods, "pod")
    if rebinding.restart is Restart.NONE or not rebinding.tree.pods:
        return "restarts nothing; new pods get the change"
    return f"restarts {pods}" if rebinding.restart is Restart.ROLLING else f"its operator may restart {pods}"


def _question(due: list[RefreshStep]) -> str:
    pods = sum(step.rebinding.tree.pods for step in due if step.rebinding.restart is not Restart.NONE)
    restarts = f", restarting up to {counted(pods, 'pod')}" if pods else ""
    losing = sum(bool(step.prediction and step.prediction.may_lose_room) for step in due)
    risk = f"Pods that already wait may take the room of {counted(losing, 'workload')}. " if losing else ""
    return f"{risk}Refresh {counted(len(due), 'workload')}{restarts}?"


def _summary(rebindings: list[Rebinding], missing: int, dry_run: bool) -> str:
    moved, unchanged, failed = (sum(rebinding.result is result for rebinding in rebindings) for result in Result)
    if dry_run:
        return f"{moved} would be refreshed, {unchanged} unchanged, {failed + missing} would fail (dry run)."
    return f"{moved} refreshed, {unchanged} unchanged, {failed + missing} failed."


def _as_json(step: RefreshStep) -> Json:
    rebinding, plan = step.rebinding, step.plan
    return identity_as_json(rebinding.tree) | {
        "result": _result_in_words(rebinding),
        "changes": rebinding.changes,
        "restart": rebinding.restart,
        "lostVolumes": rebinding.lost_volumes,
        "warnings": rebinding.warnings,
        "error": rebinding.error or None,
        "to": {"name": plan.move.target.name, "namespace": plan.move.target.namespace} if plan else None,
        "prediction": prediction_as_json(step.prediction),
        "stranded": bool(plan and plan.stranded),
        "mustBeRecreated": plan.must_be_recreated if plan else bool(step.assessment.frozen),
    }
