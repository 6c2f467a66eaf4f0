"""`hwp queue`: what waits for a quota, and lending through Kueue."""

from collections.abc import Sequence

import click

from hwprofiles.cli import output
from hwprofiles.cli.options import (
    Target,
    dry_run_option,
    manifest_output_option,
    output_option,
    stacked,
    target_options,
    yes_option,
)
from hwprofiles.cli.profile_lookup import Profiles
from hwprofiles.engine.lending.arrangement import Arrangement
from hwprofiles.engine.lending.switching import plan_disabling, plan_enabling
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.profiles.edit import edited
from hwprofiles.engine.profiles.export import exported
from hwprofiles.engine.profiles.managed_by import managed_by_warning
from hwprofiles.engine.quotas.queues import is_queue_of
from hwprofiles.engine.quotas.quota import Quotas
from hwprofiles.engine.sharing.audience import projects_in
from hwprofiles.engine.workloads.owner_tree import OwnerTree
from hwprofiles.engine.workloads.templates import Workload
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.kueue import ResourceFlavor
from hwprofiles.model.kueue_workload import QueuedWork
from hwprofiles.model.objects import name_of
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_manifest import ProfileManifest
from hwprofiles.model.snapshot import Availability
from hwprofiles.model.text import counted, listed, quoted
from hwprofiles.operations import lending, profile_quota, workloads
from hwprofiles.operations.preview import Preview

_switching_options = stacked(yes_option, dry_run_option, manifest_output_option, target_options())


@click.group()
def command() -> None:
    """Show what waits for a quota, or lend idle GPUs between projects."""


@command.command("list")
@output_option()
@target_options(files=True, all_namespaces=True)
def list_waiting(target: Target, output_format: str) -> None:
    """List the workloads that wait for a quota, the next to start first.

    \b
    Examples:
      hwp queue list -n vision
      hwp queue list -A -o wide
    """
    quotas = profile_quota.read(target.source, target.projects, target.snapshot([Profile]))
    if quotas.snapshot.availability(Pod) is Availability.FORBIDDEN:
        raise RefusedError(f"You may not list the pods {target.where}. Name one of your projects with -n.")
    rows = profile_quota.waiting(target.projects, quotas)
    if output_format in ("json", "yaml"):
        output.print_report({"waiting": rows}, output_format)
        return
    if not rows:
        output.note(f"Nothing waits for a quota {target.where}.")
        return
    cells = (
        {
            "PROJECT": row.project,
            "PROFILE": row.profile,
            "POSITION": row.position,
            "WORKLOAD": f"{row.kind.lower()}/{row.name}",
            "PERSON": row.person,
            "GPUS": row.accelerators,
            "SINCE": row.since,
            "REASON": row.reason if output_format == "wide" else row.code,
        }
        for row in rows
    )
    output.print_rows(cells, only_if={"PROJECT": target.is_everywhere})
    if output_format != "wide":
        output.note("-o wide gives each reason in full.")


@command.command()
@click.argument("name", metavar="PROFILE")
@click.option(
    "--fixed-nodes/--autoscaled",
    "is_fixed",
    default=None,
    help="Whether to give it a Topology. It goes by the nodes and pools otherwise.",
)
@_switching_options
def enable(
    target: Target, name: str, is_fixed: bool | None, yes: bool, dry_run: bool, output_format: str | None
) -> None:
    """Lend a profile's idle GPUs between projects, through Kueue.

    Its selector and tolerations move into a ResourceFlavor, and the controller keeps a queue for each project from its
    quota. --gpus is then a guarantee, and --borrow says how many more a project may take. Nothing restarts.

    \b
    Examples:
      hwp queue enable a100
      hwp queue enable a100 --dry-run -o yaml
    """
    manifest, snapshot = Profiles.load(target).to_change(name), lending.read(target.client)
    profile, users = manifest.profile, _users_of(target, manifest)
    plan = plan_enabling(profile, (tree.kind for tree in users), snapshot, is_fixed=is_fixed)
    changed = edited(manifest.body, plan.edit)
    after = snapshot.with_objects(Profile.from_wire(changed), ResourceFlavor.from_wire(plan.manifests[-1]))
    arrangement = Arrangement(Profile.from_wire(changed), Quotas(after))
    oversold = arrangement.oversold()
    for note in filter(None, (*plan.notes, managed_by_warning(manifest.body), oversold.message if oversold else "")):
        output.warn(note)
    if not output_format:
        made = listed(f"the {each['kind']} {quoted(name_of(each))}" for each in plan.manifests)
        output.say(f"This makes {made}, and a queue for each project:")
        rows = (
            (
                quota.project,
                quota.limits.gpus or 0,
                "any" if quota.with_borrowing is None else quota.limits.borrow or 0,
                held.used,
            )
            for quota, held in arrangement.held.items()
            if menu.is_in_audience(profile, quota.project, after) and quota.project in projects_in(after)
        )
        output.print_table(("PROJECT", "GUARANTEED", "MAY BORROW", "HOLDS NOW"), rows)
        _name(
            users,
            "These go on outside the queue, within their project's share. "
            "Until they are created again, they can neither borrow nor take GPUs back:",
        )
    if _goes_ahead(f"Lend profile {quoted(name)}?", yes, dry_run):
        lending.enable(target.client, profile, plan, snapshot)
        output.note(
            f"Profile {quoted(name)} is lent. Let a project borrow: hwp quota set PROJECT --profile {name} --borrow N"
        )
    if output_format:
        output.print_objects([*plan.manifests, exported(changed)], output_format)


@command.command()
@click.argument("name", metavar="PROFILE")
@_switching_options
def disable(target: Target, name: str, yes: bool, dry_run: bool, output_format: str | None) -> None:
    """Make a lent profile place by node again. Its quotas stay, without borrowing, and running pods go on.

    \b
    Example:
      hwp queue disable a100
    """
    manifest, snapshot = Profiles.load(target).to_change(name), lending.read(target.client)
    profile, edit = manifest.profile, plan_disabling(manifest.profile, snapshot)
    changed = edited(manifest.body, edit)
    for warning in Preview(target.client, [Profile.from_wire(changed)]).warnings:
        output.warn(warning.message)
    if not output_format:
        queued = [
            tree
            for tree in _users_of(target, manifest)
            if any(is_queue_of(profile, each.queue) for each in Workload(tree.manifest, tree.kind).templates)
        ]
        pending = {(work.namespace, work.owner_name) for work in snapshot.all(QueuedWork) if work.is_pending}
        waiting = [tree for tree in queued if (tree.namespace, tree.name) in pending]
        _name(waiting, "These wait in its queue, and would be left waiting. Create them again afterwards:")
        _name(
            [tree for tree in queued if tree not in waiting],
            "These go on, but cannot leave the queues. Their new pods may wait until you create them again:",
        )
    if _goes_ahead(f"Stop lending profile {quoted(name)}?", yes, dry_run):
        is_gone = lending.disable(target.client, profile, edit, snapshot)
        output.note(f"Profile {quoted(name)} places by node again.")
        if not is_gone:
            output.note(
                f"Its flavor stays. Once nothing uses it: kubectl delete resourceflavor,topology {profile.flavor}"
            )
    if output_format:
        output.print_objects([exported(changed)], output_format)


def _users_of(target: Target, manifest: ProfileManifest) -> list[OwnerTree]:
    with output.progress() as report:
        found = workloads.survey_for(
            target.client, [manifest.namespace], progress=report, keep=workloads.naming(manifest.name)
        )
    for caveat in found.caveats:
        output.warn(caveat)
    return [each.tree for each in found.using(manifest.namespace, manifest.name).workloads]


def _name(trees: Sequence[OwnerTree], heading: str) -> None:
    if trees:
        output.say(heading)
    for tree in trees:
        output.say(f"  {tree.title} ({counted(tree.pods, 'pod')})")


def _goes_ahead(question: str, yes: bool, dry_run: bool) -> bool:
    if dry_run:
        output.note("Dry run: nothing was changed.")
    elif not yes:
        output.confirm(question, "changed")
    return not dry_run
