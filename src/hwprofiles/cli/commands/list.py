"""`hwp list`: the menu."""

import sys

import click
from msgspec.structs import replace

from hwprofiles.cli import output
from hwprofiles.cli.options import Target, memory_amount, output_option, target_options
from hwprofiles.cli.profile_lookup import Profiles
from hwprofiles.engine.admission.suitable import has_queue
from hwprofiles.engine.hardware import gpu_memory
from hwprofiles.engine.hardware.gpu_memory import GpuMemory
from hwprofiles.engine.profiles import menu, summary
from hwprofiles.engine.profiles.menu import in_menu_order
from hwprofiles.model import names
from hwprofiles.model.api import HARDWARE_PROFILE
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.dra import class_in
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.kueue import LocalQueue
from hwprofiles.model.profile import Profile, Range
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.settings import Settings
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import counted, quoted, some_of
from hwprofiles.operations.snapshot import extended

_WIDE_COLUMNS = ("SCOPE", "PROJECTS", "FOR", "PLACEMENT", "DESCRIPTION")


@click.command()
@click.option(
    "--gpu-memory",
    "wanted",
    metavar="AMOUNT",
    type=memory_amount,
    help="Only the enabled profiles whose pods can have so much GPU memory, and with how many GPUs.",
)
@target_options(files=True, all_namespaces=True)
@output_option()
def command(target: Target, wanted: Quantity | None, output_format: str) -> None:
    """List the profiles that a project can pick from.

    These are the project's own and the global ones that it may use, in the menu's order. An amount such as
    "8 (4-32)" is the default, and the range that a workload may ask for. GPU memory is that of each accelerator.

    \b
    Examples:
      hwp list -n team-a
      hwp list -A -o wide
      hwp list --gpu-memory 160Gi
      hwp list --from profiles/
    """
    found = Profiles.load(target, Namespace)
    manifests = {(manifest.namespace, manifest.name): manifest for manifest in found.manifests}
    profiles = in_menu_order(filter(found.is_for_project, (each.profile for each in found.manifests)), found.settings)
    if others := len(manifests) - len(profiles):
        output.note(f"Left out {counted(others, 'profile')} that {quoted(target.project)} may not use. -A shows all.")
    _warn_if_project_is_forbidden(target)
    is_table = output_format not in ("json", "yaml")
    snapshot = found.with_hardware(profiles) if is_table or wanted else found.snapshot
    if wanted:
        holding = _holding(profiles, wanted, snapshot, target.project)
        if is_table:
            output.print_rows(_holding_row(*entry, found.settings) for entry in holding)
            return
        profiles = [profile for profile, _, _ in holding]
    if not is_table:
        output.print_objects((manifests[each.namespace, each.name].body for each in profiles), output_format)
    elif not manifests:
        output.note("No profiles. `hwp discover` proposes some from the nodes, and `hwp create` makes one.")
    elif profiles:
        rows = [_row(profile, snapshot, target.project) for profile in profiles]
        if output_format == "wide":
            output.print_rows(rows)
        else:
            has_namesakes = len({profile.name for profile in profiles}) < len(profiles)
            needs_namespace = has_namesakes or target.all_namespaces
            dispensable = ["DISPLAY NAME"] if needs_namespace else ["DISPLAY NAME", "NAMESPACE"]
            if_filled = {column: any(row[column] for row in rows) for column in ("GPU MEMORY", "PRICE")}
            output.print_rows(rows, only_if=if_filled | dict.fromkeys(_WIDE_COLUMNS, False), dispensable=dispensable)
        if not target.is_everywhere:
            _warn_of_missing_queues([each for each in profiles if each.queue], target, snapshot)
        if sys.stdout.isatty():
            output.note(f"Pick one with the annotation {names.PROFILE_NAME}: NAME")


def _warn_if_project_is_forbidden(target: Target) -> None:
    """Everyone may read the global profiles, so a mistyped project would otherwise look like an empty one."""
    if target.namespace and not target.is_offline and not target.client.can("list", HARDWARE_PROFILE, target.project):
        output.warn(f'You may not read the profiles of project "{target.project}", so these are only the global ones.')


def _warn_of_missing_queues(queued: list[Profile], target: Target, snapshot: Snapshot) -> None:
    snapshot = extended(snapshot, target.source, [LocalQueue] if queued else [], [target.project])
    for profile in (each for each in queued if not has_queue(each, target.project, snapshot)):
        output.warn(
            f"Project {quoted(target.project)} has no LocalQueue {quoted(profile.queue)}, so it cannot use profile "
            f"{quoted(profile.name)}. Ask {snapshot.settings.whom_to_ask}."
        )


def _holding(
    profiles: list[Profile], wanted: Quantity, snapshot: Snapshot, project: str
) -> list[tuple[Profile, GpuMemory, int]]:
    settings = snapshot.settings
    enabled = [profile for profile in profiles if menu.state_of(profile, settings) is menu.ProfileState.ENABLED]
    memories = [(profile, gpu_memory.gpu_memory(profile, snapshot, project)) for profile in enabled]
    if unknown := [profile.name for profile, memory in memories if not memory and _accelerators(profile, settings)]:
        output.note(
            f"The GPU memory of {some_of(unknown)} is not known. An admin can set it: "
            "hwp update NAME --accelerator-memory 80Gi"
        )
    if holding := gpu_memory.holding(enabled, wanted, snapshot, project):
        return holding
    totals = [(memory.each * memory.most, profile.name) for profile, memory in memories if memory and memory.most]
    largest = f" The most is {max(totals)[0]}, with {quoted(max(totals)[1])}." if totals else ""
    raise RefusedError(f"No profile gives one pod {wanted} of GPU memory.{largest}")


def _holding_row(profile: Profile, memory: GpuMemory, count: int, settings: Settings) -> output.Row:
    amounts = {"GPUS": count, "EACH": memory.each, "TOTAL": memory.each * count}
    price = summary.price(profile, settings) or None
    return {"NAME": profile.name, "NAMESPACE": profile.namespace, **amounts, "PRICE": price}


def _accelerators(profile: Profile, settings: Settings) -> str:
    parts = [
        f"{summary.amounts(allowed)} {class_in(allowed.resource) or allowed.resource}"
        for allowed in summary.accelerators_of(profile, settings)
    ]
    return ", ".join(parts) or (f"from the template {profile.claim_template}" if profile.claim_template else "")


def _over_all_counts(profile: Profile, resource: str, settings: Settings) -> Range | None:
    """The default goes with the default count of accelerators, and the maximum with the most."""
    allowed, usual = profile.range_of(resource), settings.sized(profile).range_of(resource)
    return replace(allowed, default=usual.default) if allowed and usual else None


def _row(profile: Profile, snapshot: Snapshot, project: str) -> output.Row:
    settings, on_gpu = snapshot.settings, gpu_memory.gpu_memory(profile, snapshot, project)
    cpu, memory = (_over_all_counts(profile, resource, settings) for resource in ("cpu", "memory"))
    return {
        "NAME": profile.name,
        "DISPLAY NAME": profile.display_name,
        "NAMESPACE": profile.namespace,
        "CPU": summary.amounts(cpu) if cpu else None,
        "MEMORY": summary.amounts(memory) if memory else None,
        "ACCELERATORS": _accelerators(profile, settings) or None,
        "GPU MEMORY": str(on_gpu.each) if on_gpu else None,
        "STATE": menu.state_of(profile, settings),
        "PRICE": summary.price(profile, settings) or None,
        "SCOPE": "global" if menu.is_global(profile, settings) else "project",
        "PROJECTS": summary.audience(profile) if menu.is_global(profile, settings) else profile.namespace,
        "FOR": summary.purposes(profile),
        "PLACEMENT": summary.placement(profile),
        "DESCRIPTION": profile.description,
    }
