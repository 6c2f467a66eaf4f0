"""`hwp workloads`: who uses which profile, and what a stricter setting would refuse."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

import click
from msgspec.structs import replace

from hwprofiles.cli import output, profile_lookup
from hwprofiles.cli.options import Target, duration, output_option, target_options
from hwprofiles.cli.workload_report import print_entry, refresh_lines, survey, usage_as_json
from hwprofiles.engine.inventory import listing
from hwprofiles.engine.inventory.assessment import Admissibility, Assessment, BindingState
from hwprofiles.engine.profiles import menu, time_limit
from hwprofiles.engine.profiles.settings import problems_of
from hwprofiles.engine.quotas.queues import is_lent
from hwprofiles.engine.quotas.report import quota_in_words, uses_in
from hwprofiles.engine.usage.charges import Tariff
from hwprofiles.engine.usage.idle import IdleGpus, idle_gpus
from hwprofiles.engine.workloads.owner_tree import OwnerTree
from hwprofiles.manifests import reader
from hwprofiles.model import names
from hwprofiles.model.amounts import spelled
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.dra import AnyResourceClaim
from hwprofiles.model.errors import HwpError, RefusedError
from hwprofiles.model.fabric import Fabric
from hwprofiles.model.gpu_cluster import GpuCluster
from hwprofiles.model.node import Node
from hwprofiles.model.objects import Json
from hwprofiles.model.profile import Profile
from hwprofiles.model.settings import Settings
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import counted, listed, quoted
from hwprofiles.model.times import rfc3339
from hwprofiles.operations import profile_quota
from hwprofiles.operations.models import ADMISSION_MODELS
from hwprofiles.operations.snapshot import from_documents
from hwprofiles.operations.usage import stop_time_of
from hwprofiles.operations.workloads import naming

_PRICE_MODELS = (Node, Fabric, GpuCluster, AnyResourceClaim)
_MOST_EXPLAINED = 20
_MOST_OTHERS = 3


@click.command()
@target_options(files=True, all_namespaces=True)
@profile_lookup.profile_option("Only this profile's users.")
@click.option("--mine", is_flag=True, help="Only those that you created with a profile.")
@click.option("--all", "with_finished", is_flag=True, help="Also those that have succeeded or failed.")
@click.option("--idle", is_flag=True, help="Only those with idle GPUs: since when, and what that has cost.")
@click.option("--older-than", metavar="DURATION", help="Only those created longer ago than this, such as 12h or 7d.")
@click.option(
    "--sort-by", type=click.Choice(list(listing.ORDERS)), default="name", help="The oldest or largest come first."
)
@click.option("--suggest", is_flag=True, help="Show the profiles that suit each workload that needs one.")
@click.option(
    "--max-profiles",
    type=click.IntRange(1, 10**6),
    default=20,
    show_default=True,
    metavar="N",
    help="With --suggest, list at most so many for each workload in JSON and YAML.",
)
@click.option("--refused", is_flag=True, help="Only what Deny would or might refuse; exit with status 1 if any.")
@click.option("--settings", "file", metavar="FILE", help="Try out these Settings in place of the cluster's.")
@click.option("--enforcement", type=click.Choice(["Deny", "Warn"]), help="Try out this enforcement.")
@click.option(
    "--require-profile", type=click.Choice(["Never", "Accelerators", "Always"]), help="Try out this requireProfile."
)
@click.option("--reserve-taint", "taints", metavar="KEY", multiple=True, help="Try out one more of reservedTaints.")
@output_option()
def command(
    target: Target,
    profile: str | None,
    mine: bool,
    with_finished: bool,
    idle: bool,
    older_than: str | None,
    sort_by: str,
    suggest: bool,
    max_profiles: int,
    refused: bool,
    output_format: str,
    **trial: Any,
) -> int:
    """List workloads with their profiles, and what a stricter setting would refuse.

    \b
    current        a refresh would change nothing
    outdated       a refresh would change its amounts, placement or queue
    out-of-range   today's profile would refuse its amounts
    disabled       its profile takes no new workloads
    deleted        its profile does not exist
    broken         its profile cannot be applied to it
    not-applied    it names a profile that was never applied
    no-profile     it names none
    unknown        its profile could not be read

    PHASE is running, waiting, stopped, without-pods, succeeded or failed. ACCELERATORS is what its placed pods hold.
    IF CREATED is what admission would say to the workload today; "warned" is what only Warn lets in. Nothing is
    written, and nothing of hwprofiles needs to be installed.

    \b
    Examples:
      hwp workloads -n team-a
      hwp workloads --mine --all
      hwp workloads -A --idle
      hwp workloads -A --profile a100
      hwp workloads -A --suggest
      hwp workloads -A --older-than 7d --sort-by accelerators
      hwp workloads -A --refused --require-profile Accelerators --reserve-taint nvidia.com/gpu
    """
    least_age = duration(older_than, "--older-than") if older_than is not None else None
    snapshot = target.snapshot((*ADMISSION_MODELS, *(_PRICE_MODELS if idle else [Node] if suggest else ())))
    snapshot = snapshot.with_objects(_tried_settings(snapshot, **trial)).for_one_request()
    me = _own_name(target) if mine else ""

    def is_wanted(tree: OwnerTree) -> bool:
        is_user = not profile or naming(profile)(tree)
        return is_user and (not mine or tree.creator == me) and (not idle or bool(tree.idle_pods))

    found = survey(target, snapshot, keep=is_wanted, with_finished=with_finished)
    users = [assessment for assessment in found.workloads if profile is None or assessment.names_profile(profile)]
    if not users:
        _require_known(target, profile, snapshot)
    users = listing.arranged(users, snapshot, datetime.now(UTC), older_than=least_age, order=sort_by)
    shown = [assessment for assessment in users if assessment.verdict is not Admissibility.ADMITTED or not refused]

    if output_format in ("json", "yaml"):
        rows = [usage_as_json(each) | _activity_as_json(each.tree, snapshot) for each in shown]
        if idle:
            rows = [row | {"idle": gpus} for row, gpus in zip(rows, _idle_gpus(shown, snapshot), strict=True)]
        if suggest:
            suggested = (_suggestions_as_json(each, snapshot, max_profiles) for each in shown)
            rows = [row | more for row, more in zip(rows, suggested, strict=True)]
        output.print_report({"workloads": rows, "notRead": found.gaps}, output_format)
    elif shown and idle:
        _print_idle(shown, snapshot, with_namespace=target.is_everywhere)
    elif shown and suggest:
        _print_suggestions(shown, snapshot, with_namespace=target.is_everywhere)
    elif shown:
        _print_table(shown, target, snapshot, is_wide=output_format == "wide")
        _explain(shown, snapshot, limit=None if refused or output_format == "wide" else _MOST_EXPLAINED)
        _note_lending(target, snapshot)
    elif refused:
        output.note(f"None of {counted(len(users), 'workload')} would be refused.")
    else:
        wanted = (mine and "of yours", idle and "with idle GPUs", older_than and f"older than {older_than}")
        which = filter(None, (*wanted, profile and f"use {quoted(profile)}", target.where))
        output.note(f"No workloads {' '.join(map(str, which))}.")
        if idle:
            output.note("Only measured GPUs count as idle. `hwp doctor` says whether the readings reach the pods.")
    return int(refused and bool(shown))


def _note_lending(target: Target, snapshot: Snapshot) -> None:
    """No one workload is the borrower. Kueue takes back from the lowest priority, and then from the newest."""
    for project in target.projects if snapshot.select(Profile, is_lent) else ():
        for use in uses_in(project, profile_quota.read(target.source, [project], snapshot)):
            if (use.borrowed or use.lent) and (profile := snapshot.get(Profile, use.name, use.namespace)):
                output.note(quota_in_words(profile, [use]))


def _own_name(target: Target) -> str:
    if target.is_offline:
        raise HwpError("--mine asks the cluster who you are, so it cannot be used with files.")
    return target.user


def _idle_gpus(assessments: list[Assessment], snapshot: Snapshot) -> list[IdleGpus | None]:
    tariff, now = Tariff(snapshot), datetime.now(UTC)
    return [idle_gpus(assessment.tree.idle_pods, tariff, now) for assessment in assessments]


def _print_idle(assessments: list[Assessment], snapshot: Snapshot, *, with_namespace: bool) -> None:
    # Where a pod's profile has no price, its node decides.
    no_price = "unpriced" if snapshot.knows(Node) else "?"
    rows = []
    for assessment, gpus in zip(assessments, _idle_gpus(assessments, snapshot), strict=True):
        if gpus:
            tree, held = assessment.tree, ", ".join(spelled(*each) for each in gpus.accelerators.items())
            whose = (tree.idle_pods[0].person or "-", ", ".join(profile.name for profile in assessment.profiles) or "-")
            cost = no_price if gpus.cost is None else f"{gpus.cost:,.2f}"
            times = (rfc3339(gpus.since.timestamp()), cost, _stops_at(tree, snapshot) or "-")
            rows.append((tree.namespace, tree.reference, *whose, held, *times))
    columns = ("NAMESPACE", "WORKLOAD", "PERSON", "PROFILE", "IDLE", "SINCE", f"COST ({snapshot.settings.currency})")
    first = 0 if with_namespace else 1
    output.print_table((*columns, "STOPS AT")[first:], (row[first:] for row in rows))


def _require_known(target: Target, profile: str | None, snapshot: Snapshot) -> None:
    """People delete a profile or turn on a guard after an empty answer, so a mistyped name must be an error."""
    is_one_live_project = not target.is_offline and not target.all_namespaces
    if is_one_live_project and snapshot.knows(Namespace) and not snapshot.get(Namespace, target.project):
        raise RefusedError("Name a project that exists, or pass -A.")
    if profile and snapshot.knows(Profile):
        menu.matching(profile, snapshot.all(Profile), target.where)


def _tried_settings(snapshot: Snapshot, file: str | None, taints: tuple[str, ...], **trial: Any) -> Settings:
    settings = snapshot.settings
    if file:
        given = from_documents(reader.read([file]), ()).all(Settings)
        if not given:
            raise HwpError(f"There are no Settings in {file}. Pass a manifest of kind Settings.")
        settings = given[-1]
    settings = replace(settings, **{field: value for field, value in trial.items() if value})
    settings = replace(settings, reserved_taints=(*settings.reserved_taints, *taints))
    if (file or taints) and (problems := problems_of(settings)):
        raise HwpError(f"The cluster would refuse these Settings: {' '.join(problem.message for problem in problems)}")
    return settings


def _print_table(assessments: list[Assessment], target: Target, snapshot: Snapshot, *, is_wide: bool) -> None:
    now = datetime.now(UTC)
    rows = [_row(assessment, snapshot, now) for assessment in assessments]
    only_if = dict.fromkeys(("PROFILE NAMESPACE", "CONTROLLER"), is_wide)
    only_if |= {"NAMESPACE": target.is_everywhere, "STOPS AT": is_wide or any(row["STOPS AT"] for row in rows)}
    cells = ({column: cell or None for column, cell in row.items()} for row in rows)
    output.print_rows(cells, only_if=only_if, dispensable=() if is_wide else ("PODS", "CREATED BY"))


def _row(assessment: Assessment, snapshot: Snapshot, now: datetime) -> dict[str, str]:
    tree, oversized = assessment.tree, sum(len(pods.names) for pods in assessment.oversized)
    return {
        "NAMESPACE": tree.namespace,
        "WORKLOAD": tree.reference,
        "PROFILE": ", ".join(profile.name for profile in assessment.profiles),
        "STATE": assessment.state,
        "PODS": f"{tree.pods} ({oversized} too large)" if oversized else str(tree.pods),
        "IF CREATED": assessment.verdict,
        "PHASE": tree.phase,
        "ACCELERATORS": ", ".join(spelled(*held) for held in tree.accelerators(snapshot).items()),
        "AGE": listing.age_in_words(tree, now),
        "CREATED BY": tree.creator,
        "STOPS AT": _stops_at(tree, snapshot),
        "PROFILE NAMESPACE": ", ".join(profile.namespace or "-" for profile in assessment.profiles),
        "CONTROLLER": tree.controller,
    }


def _explain(assessments: list[Assessment], snapshot: Snapshot, limit: int | None) -> None:
    entries = [(assessment, lines) for assessment in assessments if (lines := _remarks(assessment, snapshot))]
    for assessment, lines in entries[:limit]:
        output.say()
        print_entry(f"{assessment.tree.title}:", lines)
    if left_out := len(entries) - len(entries[:limit]):
        output.note(f"{left_out} more have remarks, which -o wide shows.")

    refreshable = Counter(
        u.state for u in assessments if u.state in (BindingState.OUTDATED, BindingState.NOT_APPLIED) and not u.frozen
    )
    if refreshable:
        counts = listed(f"{count} {state}" for state, count in refreshable.items())
        output.note(f"{counts}: `hwp refresh KIND/NAME` or `hwp refresh --profile NAME` applies today's profile.")


def _remarks(assessment: Assessment, snapshot: Snapshot) -> list[str]:
    tree, lines = assessment.tree, refresh_lines(assessment)
    lines += time_limit.remarks(tree.manifest, stop_time_of(tree, snapshot))
    if tree.is_rollout_stuck:
        still = f"{counted(tree.old_pods, 'pod')} still {'has' if tree.old_pods == 1 else 'have'} the old template"
        lines.insert(0, f"its rollout is stuck: a new pod cannot start, and {still}. See `hwp why {tree.reference}`.")
    lines += [f"if created: {finding.message}" for finding in assessment.objections if finding.message not in lines]
    if assessment.objections and assessment.tree.controller:
        lines.append(
            f"{assessment.tree.controller} made it and is not checked itself, so a replacement is validated as new."
        )
    for pods in assessment.oversized:
        others = f" and {len(pods.names) - 1} more" if len(pods.names) > 1 else ""
        lines += [f"pod/{pods.names[0]}{others}, unlike the template: {found.message}" for found in pods.findings]
    return lines


def _activity_as_json(tree: OwnerTree, snapshot: Snapshot) -> Json:
    return {
        "phase": tree.phase,
        "rolloutStuck": tree.is_rollout_stuck,
        "accelerators": tree.accelerators(snapshot),
        "created": tree.created or None,
        "createdBy": tree.creator or None,
        "stopsAt": _stops_at(tree, snapshot) or None,
        "idleSince": min((pod.idle_since for pod in tree.idle_pods), default=None),
    }


def _stops_at(tree: OwnerTree, snapshot: Snapshot) -> str:
    stop = stop_time_of(tree, snapshot)
    return rfc3339(stop.at.timestamp()) if stop and not stop.why_not else ""


def _suggestions_as_json(assessment: Assessment, snapshot: Snapshot, most: int) -> Json:
    found = listing.suggestions(assessment, snapshot, most + 1)
    profiles = None if found is None else [{"name": each.name, "namespace": each.namespace} for each in found[:most]]
    return {"suggestions": profiles, "hasMoreSuggestions": len(found or ()) > most}


def _print_suggestions(assessments: list[Assessment], snapshot: Snapshot, *, with_namespace: bool) -> None:
    rows, suited, unsuited = [], 0, 0
    for assessment in assessments:
        found = listing.suggestions(assessment, snapshot, _MOST_OTHERS + 2)
        best, *others = ["-"] if found is None else [profile.name for profile in found] or ["none suits"]
        more = ["and more"] if len(others) > _MOST_OTHERS else []
        suited += bool(found)
        unsuited += found == []
        tree, own = assessment.tree, ", ".join(profile.name for profile in assessment.profiles)
        also = ", ".join((*others[:_MOST_OTHERS], *more))
        rows.append((tree.namespace, tree.reference, own or "-", assessment.state, best, also or "-"))

    columns = ("NAMESPACE", "WORKLOAD", "PROFILE", "STATE", "SUGGESTED", "ALSO SUITABLE")
    first = 0 if with_namespace else 1
    output.print_table(columns[first:], (row[first:] for row in rows))
    if suited:
        output.note(f"Put the name in the annotation {names.PROFILE_NAME}, or use `hwp refresh KIND/NAME --to`.")
    if unsuited:
        output.note(
            f"No profile admits {counted(unsuited, 'workload')} as written. `hwp refresh KIND/NAME --to PROFILE "
            "--dry-run` says why not, and `hwp discover` proposes more profiles."
        )
