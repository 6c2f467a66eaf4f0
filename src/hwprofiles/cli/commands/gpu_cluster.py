"""`hwp gpu-cluster`: a project's own nodes on an InfiniBand fabric."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import click

from hwprofiles.cli import output
from hwprofiles.cli.options import (
    Decorator,
    Target,
    bundled,
    dry_run_option,
    kubectl_options,
    output_option,
    repeatable,
    seconds_option,
    stacked,
)
from hwprofiles.engine.gpu_clusters.removal import plan_removal
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.gpu_cluster import GpuCluster
from hwprofiles.model.objects import Json
from hwprofiles.model.text import counted, quoted
from hwprofiles.operations import gpu_clusters

_COUNT = click.IntRange(1, 100_000)


def _target(folder_name: str | None, folder_id: str | None, **flags: Any) -> Target:
    target = Target(**flags)
    if folder_id and target.is_offline:
        raise click.UsageError("--folder-id needs a cluster. With --from, name the project with -n.")
    by_uid = gpu_clusters.project_with_uid(target.client, folder_id) if folder_id else None
    named = {name for name in (target.namespace, folder_name, by_uid) if name}
    if len(named) > 1:
        raise click.UsageError("-n, --folder-name and --folder-id name different projects. Give only one.")
    target.namespace = next(iter(named), None)
    return target


def project_options(**which: bool) -> Decorator:
    """kubectl's flags, and the two other ways to name a project."""
    by_name = click.option("--folder-name", metavar="PROJECT", help="Another spelling of -n.")
    by_uid = click.option("--folder-id", metavar="UID", help="The project, by its namespace's UID.")
    return bundled("target", _target, by_name, by_uid, kubectl_options(**which))


creation_options = stacked(
    click.option(
        "--interconnect-type",
        type=click.Choice(["infiniband"], case_sensitive=False),
        expose_value=False,
        help="The only one, and the default.",
    ),
    click.option(
        "--fabric",
        "--interconnect-physical-cluster",
        "fabric",
        metavar="FABRIC",
        default="",
        help="The default fabric if not given. It never changes.",
    ),
    click.option("--description", metavar="TEXT", default="", help="What tells this cluster from others."),
    click.option("-y", "--yes", is_flag=True, help="Don't ask about a name that a profile has already."),
)
waiting_options = stacked(
    click.option("--no-wait", is_flag=True, help="Return once the request is stored. It stands until it can be met."),
    seconds_option("--timeout", type=click.FloatRange(0), default=1800, help="How long to wait."),
)
force_option = click.option("--force", is_flag=True, help="Go on even if work is running there.")
writing_options = stacked(dry_run_option, output_option("text", "json", "yaml"), project_options())
platform_option = partial(repeatable, "--platform", "platforms", metavar="PLATFORM")


@click.group()
def command() -> None:
    """Give a project nodes of its own on an InfiniBand fabric.

    Workloads get there by naming the profile that has the cluster's name.

    \b
    Examples:
      hwp gpu-cluster create training --fabric fabric-4
      hwp gpu-cluster add-nodes training --platform h100-c --count 2
      hwp gpu-cluster get training
    """


@command.command()
@click.argument("name", default="")
@creation_options
@writing_options
def create(target: Target, name: str, dry_run: bool, output_format: str, **creation: Any) -> None:
    """Create a GPU cluster without nodes. Without NAME, one is made up."""
    cluster = _create(target, name, dry_run=dry_run, **creation)
    _show_result(cluster, f"created on {cluster.fabric}", output_format, dry_run)
    if not dry_run:
        output.note(
            f"Next: hwp gpu-cluster add-nodes {cluster.name} -n {cluster.namespace} --platform PLATFORM --count N"
        )


@command.command("list")
@output_option()
@project_options(files=True, all_namespaces=True)
def list_clusters(target: Target, output_format: str) -> None:
    """List GPU clusters."""
    found = gpu_clusters.require(target.snapshot([GpuCluster]), [GpuCluster]).all(
        GpuCluster, None if target.is_everywhere else target.project
    )
    clusters = sorted(found, key=lambda cluster: (cluster.namespace, cluster.name))
    if output_format in ("json", "yaml"):
        output.print_objects(map(_manifest, clusters), output_format)
    elif not clusters:
        where = "" if target.is_everywhere else f" in {target.project}"
        output.note(f"No GPU clusters{where}. See `hwp gpu-cluster create -h`.")
    else:
        output.print_rows(
            map(_row, clusters), only_if={"PROJECT": target.is_everywhere, "MEMBERS": output_format == "wide"}
        )


@command.command()
@click.argument("name")
@output_option()
@project_options(files=True)
def get(target: Target, name: str, output_format: str) -> None:
    """Show a GPU cluster: its nodes, its GPUs, and why a request is not met."""
    cluster = gpu_clusters.named(
        gpu_clusters.require(target.snapshot([GpuCluster]), [GpuCluster]), target.project, name
    )
    if output_format in ("json", "yaml"):
        output.print_objects([_manifest(cluster)], output_format)
    else:
        _describe(cluster)


@command.command()
@click.argument("name")
@click.option("--description", metavar="TEXT", required=True, help="Empty removes it.")
@writing_options
def update(target: Target, name: str, description: str, dry_run: bool, output_format: str) -> None:
    """Change a GPU cluster's description. Its name and fabric never change."""
    cluster = gpu_clusters.describe(target.client, target.project, name, description, dry_run=dry_run)
    _show_result(cluster, "updated", output_format, dry_run)


@command.command("add-nodes")
@click.argument("name")
@platform_option(help="See `hwp fabric list`.", required=True)
@click.option("--count", "counts", metavar="N", type=_COUNT, multiple=True, help="One for each --platform; 1 if none.")
@click.option("--create", "may_create", is_flag=True, help="Create the cluster if it does not exist.")
@creation_options
@waiting_options
@writing_options
def add_nodes(
    target: Target,
    name: str,
    platforms: tuple[str, ...],
    counts: tuple[int, ...],
    may_create: bool,
    no_wait: bool,
    timeout: float,
    dry_run: bool,
    output_format: str,
    **creation: Any,
) -> None:
    """Add nodes: all of them, or none. A request that cannot be met is reverted.

    \b
    Examples:
      hwp gpu-cluster add-nodes training --platform h100-c --count 2 --create --fabric fabric-4
      hwp gpu-cluster add-nodes mixed --platform h100-a --count 2 --platform h100-b --count 1
    """
    nodes = _by_platform(platforms, counts)
    if (creation["fabric"] or creation["description"]) and not may_create:
        raise click.UsageError("--fabric and --description describe a new cluster. Add --create, or leave them out.")
    client, project = target.client, target.project
    existing = gpu_clusters.find(client, project, name)
    if may_create and existing is None:
        cluster = _create(target, name, nodes=nodes, dry_run=dry_run, **creation)
    else:
        cluster = gpu_clusters.add_nodes(client, project, name, nodes, fabric=creation["fabric"], dry_run=dry_run)
    if dry_run and not no_wait and gpu_clusters.lacks_free_nodes(client, existing, cluster):
        raise RefusedError("The request could not be met now. With --no-wait it would stand until it can be.")
    if no_wait or dry_run:
        _show_result(cluster, f"asks for {_in_words(cluster.wanted)}", output_format, dry_run)
        return
    with _waiting_for(cluster) as tell:
        cluster = gpu_clusters.await_nodes(client, cluster, nodes, timeout, tell)
    _show_nodes(cluster, output_format)
    if cluster.status.profile:
        output.note(f"To run there, annotate a workload with opendatahub.io/hardware-profile-name: {cluster.name}")


@command.command("remove-nodes")
@click.argument("name")
@click.argument("members", metavar="[NODE]...", nargs=-1)
@repeatable("--node", "more_members", metavar="NODE", help="The same as naming NODE.")
@platform_option(help="Needed with --count if the cluster has several.")
@click.option("--count", "counts", metavar="N", type=_COUNT, multiple=True, help="So many, the idle ones first.")
@force_option
@waiting_options
@writing_options
def remove_nodes(
    target: Target,
    name: str,
    members: tuple[str, ...],
    more_members: tuple[str, ...],
    platforms: tuple[str, ...],
    counts: tuple[int, ...],
    force: bool,
    no_wait: bool,
    timeout: float,
    dry_run: bool,
    output_format: str,
) -> None:
    """Give nodes back, by name or by number. Refused where the project's work is running.

    A number counts nodes that are only asked for first. Giving back a node also withdraws a pending request for its
    platform.

    \b
    Examples:
      hwp gpu-cluster remove-nodes training h100-c-2
      hwp gpu-cluster remove-nodes training --platform h100-c --count 1
    """
    members += more_members
    if not (members or platforms or counts):
        raise click.UsageError("Name the nodes to give back, or say how many with --count.")
    before = gpu_clusters.get(target.client, target.project, name)
    if counts and not platforms:
        wanted = before.wanted
        if len(wanted) != 1:
            raise click.UsageError(f"The cluster asks for {_in_words(wanted)}. Say which to give back with --platform.")
        platforms = tuple(wanted)
    nodes = _by_platform(platforms, counts)
    cluster = gpu_clusters.remove_nodes(
        target.client, target.project, name, nodes, members=members, force=force, dry_run=dry_run
    )
    if (removal := plan_removal(before, nodes, members)).withdrawn:
        output.note(removal.effect)
    if no_wait or dry_run:
        _show_result(cluster, f"asks for {_in_words(cluster.wanted)}", output_format, dry_run)
        return
    with _waiting_for(cluster) as tell:
        cluster = gpu_clusters.await_release(target.client, cluster, timeout, tell)
    _show_nodes(cluster, output_format)


@command.command()
@click.argument("name")
@force_option
@waiting_options
@click.option("-y", "--yes", is_flag=True, expose_value=False, help="Taken as by `hwp delete`; this never asks.")
@dry_run_option
@project_options()
def delete(target: Target, name: str, force: bool, no_wait: bool, timeout: float, dry_run: bool) -> None:
    """Delete a GPU cluster and its profile, and give its nodes back. Refused while the project's work runs there."""
    cluster = gpu_clusters.delete(target.client, target.project, name, force=force, dry_run=dry_run)
    if not (no_wait or dry_run):
        with _waiting_for(cluster) as tell:
            gpu_clusters.await_deletion(target.client, cluster, timeout, tell)
    _show_result(cluster, "deleted", "text", dry_run)


def _create(target: Target, name: str, *, yes: bool, dry_run: bool, **spec: Any) -> GpuCluster:
    warnings = gpu_clusters.name_warnings(target.client, target.project, name)
    for finding in warnings:
        target.warn_once(finding.message)
    # Only a terminal is asked, so a script needs no --yes.
    if warnings and not (yes or dry_run) and sys.stdin.isatty():
        output.confirm(f"Create the GPU cluster {quoted(name)} all the same?", "created")
    return gpu_clusters.create(target.client, target.project, name, dry_run=dry_run, **spec)


@contextmanager
def _waiting_for(cluster: GpuCluster) -> Iterator[Callable[[str], object]]:
    try:
        with output.progress() as tell:
            yield tell
    except KeyboardInterrupt:
        output.note(gpu_clusters.request_stands(cluster))
        raise


def _by_platform(platforms: tuple[str, ...], counts: tuple[int, ...]) -> dict[str, int]:
    if counts and len(counts) != len(platforms):
        raise click.UsageError("Give one --count for each --platform, in the same order.")
    nodes: Counter[str] = Counter()
    for platform, count in zip(platforms, counts or [1] * len(platforms), strict=True):
        nodes[platform] += count
    return nodes


def _in_words(nodes: dict[str, int]) -> str:
    return ", ".join(counted(count, f"{platform} node") for platform, count in nodes.items()) or "no nodes"


def _manifest(cluster: GpuCluster) -> Json:
    metadata = {field: value for field, value in cluster.written["metadata"].items() if field != "managedFields"}
    return cluster.written | {"metadata": metadata}


def _show_result(cluster: GpuCluster, what: str, output_format: str, dry_run: bool = False) -> None:
    if output_format == "text":
        output.say(f"GPU cluster {cluster.key} {what}{' (dry run)' if dry_run else ''}")
    else:
        output.print_objects([_manifest(cluster)], output_format)


def _show_nodes(cluster: GpuCluster, output_format: str) -> None:
    status = cluster.status
    has = f"has {counted(status.nodes, 'node')} and {counted(status.gpus, 'GPU')}"
    names = ", ".join(member.name for member in status.members)
    _show_result(cluster, f"{has}: {names}" if names else "has no nodes", output_format)
    for problem in status.findings:
        output.warn(problem.message)


def _row(cluster: GpuCluster) -> dict[str, object]:
    status = cluster.status
    return {
        "PROJECT": cluster.namespace,
        "NAME": cluster.name,
        "FABRIC": cluster.fabric,
        "NODES": f"{status.ready_nodes}/{sum(cluster.wanted.values())}",
        "READY GPUS": status.ready_gpus,
        "FREE GPUS": status.free_gpus,
        "STATE": cluster.state,
        "MEMBERS": ",".join(member.name for member in status.members),
        "DESCRIPTION": cluster.description,
    }


def _describe(cluster: GpuCluster) -> None:
    status = cluster.status
    facts = {
        "Name": cluster.name,
        "Project": cluster.namespace,
        "Description": cluster.description,
        "Fabric": f"{cluster.fabric or 'the default'} ({cluster.interconnect_type})",
        "State": cluster.state,
        "Asks for": _in_words(cluster.wanted),
        "GPUs": f"{status.ready_gpus} ready, {status.free_gpus} free",
        "Profile": status.profile,
    }
    for label, value in facts.items():
        if value:
            output.say(f"{label + ':':<13}{value}")
    if status.members:
        output.say()
        rows = [(m.name, m.platform, "yes" if m.ready else "no", m.gpus, m.free_gpus) for m in status.members]
        output.print_table(("NODE", "PLATFORM", "READY", "GPUS", "FREE"), rows)
    for problem in status.findings:
        output.say()
        output.say(f"{problem.severity.title()}: {problem.message}")
