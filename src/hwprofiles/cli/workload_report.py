"""What `workloads`, `diff` and `refresh` have in common."""

from collections.abc import Iterable, Sequence

from hwprofiles.cli import output
from hwprofiles.cli.fit_options import as_json
from hwprofiles.cli.options import Target, without_gc
from hwprofiles.engine.inventory.assessment import Assessment
from hwprofiles.engine.scheduling.prediction import Gap, Prediction, Verdict
from hwprofiles.engine.simulation.changes import Change
from hwprofiles.engine.workloads.binding import ProfileName
from hwprofiles.engine.workloads.owner_tree import OwnerTree
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.finding import Finding
from hwprofiles.model.objects import Json
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted
from hwprofiles.operations import workloads
from hwprofiles.operations.workloads import Keep, Survey


def survey(
    target: Target, snapshot: Snapshot | None = None, *, keep: Keep | None = None, with_finished: bool = False
) -> Survey:
    with output.progress() as report:
        found = workloads.survey(
            target.source,
            target.projects,
            snapshot,
            report,
            keep=keep,
            with_finished=with_finished,
            while_reading=without_gc,
        )
    require_listable(found, target.projects)
    return found


def require_listable(found: Survey, projects: Sequence[str]) -> None:
    """Ends the command where no workload could be listed, and otherwise warns of what could not."""
    if found.is_blind:
        where = f"in project {quoted(projects[0])}" if projects else "across the cluster"
        raise RefusedError(f"You may not list workloads {where}. Name one of your projects with -n.")
    for caveat in found.caveats:
        output.warn(caveat)


def change_lines(changes: Sequence[Change]) -> list[str]:
    """A request and a limit that change alike are one line. Templates are named only where several change."""
    templates = {change.template for change in changes if change.template}
    amounts: dict[tuple[str | None, ...], list[Change]] = {}
    for change in changes:
        field = "amount" if change.container else change.field
        likeness = (change.template, change.container, field, change.key, change.before, change.after)
        amounts.setdefault(likeness, []).append(change)
    lines = []
    for change, *twins in amounts.values():
        line = change.line(change.key if twins else change.subject)
        lines.append(f"{change.template}: {line}" if change.template and len(templates) > 1 else line)
    return lines


def prediction_line(prediction: Prediction | None) -> str:
    """Empty unless something would, or may, keep a changed workload's pods from starting."""
    if prediction is None:
        return ""
    if not prediction.reasons or prediction.verdict.would_start:
        doubts = (gap.message for gap in prediction.not_considered if gap.code == Gap.ORDER)
        return next((f"its new pods may not all start. {message}" for message in doubts), "")
    outcome = "may not" if prediction.verdict is Verdict.UNKNOWN else "would not"
    return f"its new pods {outcome} all start. {prediction.reasons[0].message}"


def prediction_as_json(prediction: Prediction | None) -> Json | None:
    if prediction is None:
        return None
    return {
        "verdict": prediction.verdict,
        "pods": prediction.pods,
        "placed": prediction.placed,
        "reasons": as_json(prediction.reasons),
        "notConsidered": as_json(prediction.not_considered),
    }


def print_entry(title: str, lines: Iterable[str]) -> None:
    output.say(title)
    for line in dict.fromkeys(lines):
        for part in line.split("\n"):
            output.say(f"  {part}")


def identity_as_json(tree: OwnerTree) -> Json:
    return {
        "apiVersion": tree.manifest["apiVersion"],
        "kind": tree.kind.name,
        "namespace": tree.namespace,
        "name": tree.name,
        "pods": tree.pods,
    }


def usage_as_json(assessment: Assessment) -> Json:
    return identity_as_json(assessment.tree) | {
        "controller": assessment.tree.controller or None,
        "state": assessment.state,
        "profiles": _profiles_as_json(assessment.profiles),
        "reasons": findings_as_json(assessment.reasons),
        "refresh": {
            "profiles": _profiles_as_json(assessment.refreshed_to),
            "changes": assessment.changes,
            "frozen": bool(assessment.frozen),
        },
        "ifCreated": {"verdict": assessment.verdict, "reasons": findings_as_json(assessment.objections)},
        "oversizedPods": [
            {"names": pods.names, "reasons": findings_as_json(pods.findings)} for pods in assessment.oversized
        ],
    }


def findings_as_json(findings: Iterable[Finding]) -> list[Json]:
    return [{"code": finding.code, "message": finding.message} for finding in findings]


def refresh_lines(assessment: Assessment) -> list[str]:
    """What stands in the way of a refresh, and what one would change."""
    lines = [reason.message for reason in assessment.reasons]
    replacements = [str(profile) for profile in assessment.refreshed_to if profile not in assessment.profiles]
    if replacements:
        lines.append(f"a refresh would move it to {', '.join(replacements)}, which now comes first for that name.")
    lines += change_lines(assessment.changes)
    if assessment.frozen:
        lines.append(f"it cannot be refreshed: delete the {assessment.tree.kind.name} and create it again.")
    return lines


def _profiles_as_json(profiles: Iterable[ProfileName]) -> list[Json]:
    return [{"name": profile.name, "namespace": profile.namespace or None} for profile in profiles]
