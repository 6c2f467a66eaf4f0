"""`hwp discover`: a menu proposed from the nodes."""

from collections import Counter

import click
from msgspec.structs import replace

from hwprofiles.cli import output
from hwprofiles.cli.options import Target, output_option, target_options
from hwprofiles.engine.discover.proposal import propose
from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.model.dra import DeviceClass
from hwprofiles.model.objects import Json, name_of
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import counted, quoted, some_of
from hwprofiles.operations.discover import DISCOVER_MODELS, require_all_profiles, require_nodes, settings_with
from hwprofiles.operations.preview import Preview


@click.command()
@target_options(files=True)
@click.option("--node-pools", is_flag=True, help="Also print the Settings, with nodePools like these nodes added.")
@click.option(
    "--device-classes", is_flag=True, help="Also print a DeviceClass for each DRA device size that needs one."
)
@click.option("--new", "only_new", is_flag=True, help="Only hardware that no enabled profile or Fabric offers yet.")
@output_option("yaml", "json")
def command(target: Target, node_pools: bool, device_classes: bool, only_new: bool, output_format: str) -> None:
    """Propose profiles from the nodes that are there.

    There is one for each GPU model, partition size, shared GPU, device class and CPU pool. Nothing is written to the
    cluster. The profiles are global, or with -n a project's own.

    \b
    Examples:
      hwp discover > menu.yaml
      hwp discover --node-pools | kubectl apply -f -
      hwp discover --new
      hwp discover --from nodes.json
    """
    # Hardware that one project has to itself is not new, and a global profile would open it to all.
    snapshot = target.snapshot(DISCOVER_MODELS, projects=() if only_new and not target.namespace else None)
    require_nodes(snapshot)
    if only_new:
        require_all_profiles(snapshot)
    capacity = Capacity.of(snapshot)
    namespace = target.namespace or next(iter(snapshot.settings.global_namespaces), target.project)
    proposal = propose(capacity, snapshot, namespace, only_new=only_new)
    classes = proposal.missing_classes if device_classes else []
    if classes:
        snapshot = snapshot.with_objects(*map(DeviceClass.from_wire, classes))
        proposal = propose(capacity, snapshot, namespace, only_new=only_new)
    settings = [settings_with(proposal.node_pools, snapshot)] if node_pools else []
    output.print_objects([*classes, *proposal.profiles, *settings], output_format)

    _warn_of_reopening(target, proposal.profiles, namespace, snapshot)
    _note_repeated_nodes(target)
    for reason, nodes in proposal.skipped.items():
        output.note(f"Skipped {counted(len(nodes), 'node')} ({some_of(nodes)}): {reason}.")
    for note in proposal.notes:
        output.note(note)
    if not capacity.knows_use:
        output.note("You may not list all pods, so what the DaemonSets take is not allowed for.")
    output.note(
        f"Proposed {counted(len(proposal.profiles), 'profile')} from {counted(len(capacity.index.nodes), 'node')}."
    )
    if proposal.missing_classes and not device_classes:
        output.note("Add --device-classes to get a DeviceClass and a profile for each sort of DRA device.")
    if node_pools:
        output.note("Each new pool's maxNodes is its size today. Raise it to what your autoscaler allows.")
    elif proposal.profiles:
        output.note("If an autoscaler starts these nodes, add --node-pools, so that an empty pool counts as scalable.")


def _warn_of_reopening(target: Target, manifests: list[Json], namespace: str, snapshot: Snapshot) -> None:
    """A proposed profile has no audience, so it would give every project the nodes that another keeps for some."""
    if manifests and any(profile.has_audience for profile in snapshot.all(Profile)):
        proposed = [replace(Profile.from_wire(each), namespace=namespace) for each in manifests]
        for found in Preview(target.source, proposed, projects=[target.project], checks=["audiences"]).warnings:
            if found.code == "audiences":
                output.warn(found.message)


def _note_repeated_nodes(target: Target) -> None:
    documents = [each for each in target.documents if each.kind == "Node"] if target.is_offline else []
    nodes = [(name_of(document.body), document.file) for document in documents]
    to_come = Counter(name for name, _ in nodes)
    for name, file in nodes:
        to_come[name] -= 1
        if to_come[name]:
            output.note(f"Skipped the node {quoted(name)} in {file}: a later one has the same name.")
