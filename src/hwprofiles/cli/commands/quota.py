"""`hwp quota`: how many of a profile's accelerators, GPU clusters and nodes a project may have."""

from datetime import date
from functools import partial
from typing import Any

import click
import msgspec

from hwprofiles.cli import output, profile_lookup
from hwprofiles.cli.options import Decorator, Target, dry_run_option, output_option, target_options
from hwprofiles.engine.gpu_clusters.quota import ProjectQuota, occupied_in_words, quota_of
from hwprofiles.engine.quotas.budget import budget_warning
from hwprofiles.engine.quotas.quota import Quotas
from hwprofiles.engine.quotas.report import QuotaUse, uses_of_other_queues
from hwprofiles.engine.sharing.migration import all_uses, has_own_class
from hwprofiles.model import names
from hwprofiles.model.fabric import Fabric
from hwprofiles.model.gpu_cluster import QUOTA_NAME, GpuCluster
from hwprofiles.model.kueue import ClusterQueue, LocalQueue
from hwprofiles.model.node import Node
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile_quota import ProfileQuota
from hwprofiles.model.quota import ResourceQuota
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted
from hwprofiles.operations import gpu_quota, profile_quota
from hwprofiles.operations.gpu_clusters import require
from hwprofiles.operations.models import SHARING_MODELS
from hwprofiles.operations.preview import Preview
from hwprofiles.operations.snapshot import extended, read_table

_LIMIT = click.IntRange(0, 1_000_000)
_MODELS = (GpuCluster, ResourceQuota)
_NO_LIMIT = "none"
_DRY_RUN = "Dry run: nothing was changed."


def _limit_option(flag: str, help_text: str) -> Decorator:
    def read(ctx: click.Context, parameter: click.Parameter, text: str | None) -> int | str | None:
        return text if text in (None, _NO_LIMIT) else _LIMIT(text, parameter, ctx)

    return click.option(flag, metavar="N", callback=read, help=help_text)


def _day(ctx: click.Context, parameter: click.Parameter, text: str | None) -> date | str | None:
    return text if text in (None, _NO_LIMIT) else click.DateTime(["%Y-%m-%d"])(text, parameter, ctx).date()


@click.group()
def command() -> None:
    """Show or set a project's quota of accelerators, GPU clusters and nodes."""


@command.command()
@click.argument("project", required=False)
@output_option()
@target_options(files=True, all_namespaces=True)
def get(target: Target, project: str | None, output_format: str) -> None:
    """Show a project's quota and how much of it is used. With -A, every project that has a quota or a cluster."""
    target.namespace = project or target.namespace
    snapshot = target.snapshot((*_MODELS, LocalQueue, ClusterQueue))
    require(snapshot, (GpuCluster, ResourceQuota))
    quotas, projects = profile_quota.read(target.source, target.projects, snapshot), [target.project]
    if target.all_namespaces and not project:
        holders = {quota.namespace for quota in snapshot.all(ResourceQuota) if quota.name == QUOTA_NAME}
        holders |= {cluster.namespace for cluster in snapshot.all(GpuCluster)}
        holders |= {
            each.namespace
            for each in snapshot.all(LocalQueue)
            if any(uses_of_other_queues(each.namespace, quotas.snapshot))
        }
        projects = sorted(holders.union(profile_quota.projects_with_quotas(quotas)))
    _show(_quotas_of(target, projects, snapshot), quotas, output_format)


@command.command("set")
@click.argument("project")
@profile_lookup.profile_option("The profile whose hardware is limited.")
@_limit_option("--gpus", "How many of its accelerators all of the project's pods may hold.")
@_limit_option("--per-person", "How many of them one person may hold.")
@_limit_option("--borrow", "How many more, while others leave them idle. It needs `hwp queue enable`.")
@_limit_option("--budget", "GPU-hours, by default for each month. New pods wait once they are used.")
@click.option(
    "--budget-since", metavar="DAY", callback=_day, help="One budget from this day on, or `none` for monthly."
)
@click.option("--resource", metavar="NAME", default="", help="Which accelerator, if the profile has several.")
@click.option("--gpu-clusters", type=_LIMIT, metavar="N", help="How many GPU clusters. It starts at zero.")
@click.option("--nodes", type=_LIMIT, metavar="N", help="How many nodes, in all of them together. It starts at zero.")
@click.option("-y", "--yes", is_flag=True, expose_value=False, help="Don't ask.")
@dry_run_option
@output_option()
@target_options(namespace=False)
def set_quota(
    target: Target,
    project: str,
    profile: str | None,
    resource: str,
    gpu_clusters: int | None,
    nodes: int | None,
    dry_run: bool,
    output_format: str,
    **limits: int | date | str | None,
) -> None:
    """Set a project's quota, as a platform admin. Lowering it takes nothing away.

    A quota for a profile counts its hardware, whichever way a pod gets it, and pods beyond it wait their turn. Limits
    that you do not name stay as they are, and `none` removes one. --dry-run -o yaml prints the manifest for Git.

    \b
    Examples:
      hwp quota set vision --profile h100 --gpus 16 --per-person 4
      hwp quota set vision --gpu-clusters 1 --nodes 4
    """
    changes: dict[str, Any] = {
        key: None if value == _NO_LIMIT else value for key, value in limits.items() if value is not None
    }
    is_for_clusters = gpu_clusters is not None or nodes is not None
    stored: ProfileQuota | ResourceQuota
    if profile and changes and not is_for_clusters:
        quota, snapshot = profile_quota.plan(target.client, project, profile, resource, changes)
        _tell(Preview(target.client, others=[stored := quota.stored], projects=[project]))
        profile_quota.store(target.client, [quota], snapshot, dry_run=dry_run)
    elif is_for_clusters and not (profile or resource or changes):
        write = partial(gpu_quota.set_quota, target.client, project, gpu_clusters=gpu_clusters, nodes=nodes)
        _tell(Preview(target.client, others=[stored := write(dry_run=True)], projects=[project]))
        with output.progress() as report:
            write(dry_run=dry_run, report=report)
    else:
        raise click.UsageError("Give --profile with a limit, such as --gpus; or else --gpu-clusters, --nodes or both.")
    if dry_run and isinstance(stored, ProfileQuota) and output_format in ("json", "yaml"):
        output.print_objects([stored.as_manifest()], output_format)
    else:
        after = target.snapshot((*_MODELS, ProfileQuota), [project])
        after = after.with_objects(stored) if dry_run else after
        _show(_quotas_of(target, [project], after), profile_quota.read(target.client, [project], after), output_format)
    if dry_run:
        output.note(_DRY_RUN)


@command.command()
@click.argument("project")
@profile_lookup.profile_option("The profile for which the project then has the default quota, or none.", required=True)
@dry_run_option
@target_options(namespace=False)
def delete(target: Target, project: str, profile: str, dry_run: bool) -> None:
    """Remove a project's own quota for a profile. The pods that waited only for it start.

    \b
    Example:
      hwp quota delete vision --profile h100
    """
    removal = profile_quota.plan_removal(target.client, project, profile)
    _tell(Preview(target.client, deleted_quotas=removal.quotas, projects=[project]))
    profile_quota.remove(target.client, removal, dry_run=dry_run)
    found = removal.profile
    output.say(f"{project} {'would have no' if dry_run else 'no longer has a'} quota for profile {quoted(found.name)}.")
    if found.default_quota:
        output.note(f"The profile's default applies: {found.annotations[names.DEFAULT_QUOTA]}.")
    if dry_run:
        output.note(_DRY_RUN)


@command.command()
@dry_run_option
@target_options(files=True)
def migrate(target: Target, dry_run: bool) -> None:
    """Convert the quotas of release 0.2.0, each a ResourceQuota on a PriorityClass, to ProfileQuotas.

    Each old quota goes only when its successor is in force, and nothing restarts. Without -n, it converts every
    project's. With --from, it prints the ProfileQuotas, and names what to remove from the files.

    \b
    Examples:
      hwp quota migrate
      hwp quota migrate --from policy/ > quotas.yaml
    """
    projects = [target.namespace] if target.namespace else []
    snapshot = target.snapshot(SHARING_MODELS, projects)
    planned = profile_quota.plan_migration(snapshot, projects)
    if not planned:
        output.note("There is no quota to convert.")
    elif target.is_offline:
        output.print_objects([quota.stored.as_manifest() for _, quota in planned], "yaml")
        output.note("Apply these first. Once `kubectl get profilequotas -A` shows them Ready, remove from the files:")
        for old, _ in planned:
            output.note(f"  {old.key} in the ResourceQuota {old.stored.key}")
        for key in sorted({old.profile.key for old, _ in planned if has_own_class(old.profile)}):
            output.note(f"  {names.POD_PRIORITY_CLASS} on the profile {key}")
    else:
        profile_quota.store(target.client, [quota for _, quota in planned], snapshot, dry_run=dry_run)
        for old, quota in planned:
            becomes = "would become" if dry_run else "is now"
            output.say(
                f"The ResourceQuota {old.stored.key} {becomes} the ProfileQuota {quota.stored.name}, "
                f"with {quota.limits.gpus} {quota.resource}."
            )
        if dry_run:
            output.note(_DRY_RUN)


def _tell(preview: Preview) -> None:
    for warning in preview.warnings:
        output.warn(warning.message)
    if preview.released:
        output.note(preview.released)


def _quotas_of(target: Target, projects: list[str], snapshot: Snapshot) -> list[ProjectQuota]:
    """Pods are read only of projects that may have nodes, and nodes only if some may still be occupied."""
    if holders := [name for name in projects if snapshot.get(ResourceQuota, QUOTA_NAME, name)]:
        snapshot = (
            extended(snapshot, target.source, [Pod])
            if target.is_offline
            else snapshot.with_tables({Pod: read_table(target.client, Pod, holders)})
        )
    if any(quota_of(name, snapshot).still_occupied for name in holders):
        snapshot = extended(snapshot, target.source, [Node, Fabric])
    return [quota_of(name, snapshot) for name in projects]


def _show(of_clusters: list[ProjectQuota], quotas: Quotas, output_format: str) -> None:
    by_project = {
        each.project: [*all_uses(each.project, quotas), *uses_of_other_queues(each.project, quotas.snapshot)]
        for each in of_clusters
    }
    uses = [(project, use) for project, found in by_project.items() for use in found]
    if output_format in ("json", "yaml"):
        entries = [msgspec.to_builtins(quota) | {"profiles": by_project[quota.project]} for quota in of_clusters]
        output.print_report({"quotas": entries}, output_format)
    else:
        if not uses or any(
            share.used or share.limit for each in of_clusters for share in (each.gpu_clusters, each.nodes)
        ):
            _print_clusters(of_clusters)
            if uses:
                output.say()
        if uses:
            _print_profiles(uses)
    if any(use.needs_migration for _, use in uses):
        output.warn("A quota of release 0.2.0 counts only some pods, and keeps no order. Run: hwp quota migrate")


def _print_clusters(quotas: list[ProjectQuota]) -> None:
    rows = (
        (each.project, *(f"{share.used} of {share.limit}" for share in (each.gpu_clusters, each.nodes)))
        for each in quotas
    )
    output.print_table(("PROJECT", "GPU CLUSTERS", "NODES"), rows)
    for quota in (quota for quota in quotas if quota.still_occupied):
        output.note(f"{quota.project}: {occupied_in_words(quota.still_occupied)}")


def _print_profiles(uses: list[tuple[str, QuotaUse]]) -> None:
    """A column that no quota fills is left out."""
    rows = [
        {
            "PROJECT": project,
            "PROFILE": use.name,
            "RESOURCE": use.resource,
            "IN USE": str(use.used) if use.limit is None else f"{use.used} of {use.limit}",
            "WAITING": str(use.waiting),
            "PER PERSON": "" if use.per_person is None else str(use.per_person),
            "BORROWED": f"{use.borrowed} of {'any' if use.borrow is None else use.borrow}" if use.is_lent else "",
            "LENT": str(use.lent) if use.is_lent else "",
            "GPU-HOURS": ""
            if use.budget_hours is None
            else f"{use.used_hours or 0:.0f} of {use.budget_hours} {use.budget_period}",
            "FROM": f"ClusterQueue {use.cluster_queue}" if use.cluster_queue else "default" * use.is_default,
        }
        for project, use in uses
    ]
    headers = [header for header in rows[0] if any(row[header] for row in rows)]
    output.print_table(headers, ([row[header] or "-" for header in headers] for row in rows))
    for project, use in uses:
        if words := budget_warning(use.name, use.budget_hours, use.used_hours):
            output.warn(f"{project} {words}")
