"""The commands that write profiles: create, update, duplicate, enable, disable and delete."""

from collections.abc import Callable, Sequence
from functools import partial

import click

from hwprofiles.cli import output, profile_flags, profile_lookup
from hwprofiles.cli.options import (
    Target,
    dry_run_option,
    manifest_output_option,
    repeatable,
    stacked,
    target_options,
    yes_option,
)
from hwprofiles.cli.profile_lookup import Profiles
from hwprofiles.engine.profiles.edit import ProfileEdit, blank, copied, edited
from hwprofiles.engine.profiles.export import exported, fingerprint
from hwprofiles.model.names import REPLACED_BY
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_manifest import ProfileManifest
from hwprofiles.model.text import counted
from hwprofiles.operations import profiles
from hwprofiles.operations.preview import Preview
from hwprofiles.operations.workloads import Survey

Write = Callable[..., profiles.Saved]
"""It takes `dry_run`."""

_MOST_NAMED = 20
_writing_options = stacked(dry_run_option, manifest_output_option, target_options())


@click.command()
@click.argument("name")
@profile_flags.edit_options(removing=False)
@click.option("--local", is_flag=True, help="Only print the manifest. Needs no cluster.")
@_writing_options
def create(target: Target, name: str, edit: ProfileEdit, local: bool, dry_run: bool, output_format: str | None) -> None:
    """Add a profile to the menu.

    It is global unless -n names a project.

    \b
    Examples:
      hwp create small --cpu 1:2:4 --memory 2Gi:4Gi:8Gi
      hwp create a100 --display-name "NVIDIA A100" --cpu 4:8:32 --memory 16Gi:32Gi:128Gi \\
          --accelerator nvidia.com/gpu=1:1:8 --node-selector accelerator=nvidia-a100 \\
          --toleration nvidia.com/gpu:NoSchedule
      hwp create batch -n team-a --accelerator nvidia.com/gpu=1 --queue gpus --priority low
    """
    if not (edit.ranges or edit.node_selector or edit.tolerations or edit.queue or edit.claim_template):
        raise click.UsageError("This profile would give nothing. Add a resource, as in --cpu 1:2:4, or a placement.")
    if local:
        manifest = edited(blank(name, target.namespace or ""), edit)
        _report([profiles.Saved(manifest, profiles.review(manifest))], "", output_format or "yaml")
        return
    namespace = target.namespace or next(iter(target.snapshot([]).settings.global_namespaces), target.project)
    write = partial(profiles.add, target.client, edited(blank(name, namespace), edit))
    _save(target, [write], "created", dry_run, output_format)


@click.command()
@click.argument("name", shell_complete=profile_lookup.complete_names)
@profile_flags.edit_options(removing=True)
@_writing_options
def update(target: Target, name: str, edit: ProfileEdit, dry_run: bool, output_format: str | None) -> None:
    """Change a profile.

    What the flags don't name stays as it is, and an empty value, as in --description "", removes. Running workloads
    keep what they were admitted with, until `hwp refresh` updates them.

    \b
    Examples:
      hwp update a100 --accelerator nvidia.com/gpu=1:2:8 --description "For training."
      hwp update a100 --clear-placement --queue gpus
      hwp update a100 --memory 16Gi:32Gi:64Gi --dry-run -o yaml | hwp diff -f -
    """
    if edit == ProfileEdit():
        raise click.UsageError("Say what to change, for example with --cpu or --description.")
    seen = Profiles.load(target).to_change(name)
    write = partial(profiles.update, target.client, seen.namespace, name, edit, based_on=fingerprint(seen.body))
    _save(target, [write], "updated", dry_run, output_format)


@click.command()
@click.argument("name", shell_complete=profile_lookup.complete_names)
@click.argument("new_name", required=False)
@repeatable("--to", "destinations", metavar="PROJECT", help="The project, or global namespace, that gets a copy.")
@profile_flags.edit_options(removing=True)
@_writing_options
def duplicate(
    target: Target,
    name: str,
    new_name: str | None,
    destinations: tuple[str, ...],
    edit: ProfileEdit,
    dry_run: bool,
    output_format: str | None,
) -> None:
    """Copy a profile, under a new name or into a project.

    The copy goes to --to, or else to -n, or else beside the original. The flags of `hwp update` change it on the way.

    \b
    Examples:
      hwp duplicate a100 a100-large --accelerator nvidia.com/gpu=4:8:8
      hwp duplicate a100 --to team-a --to team-b
      hwp duplicate llm-serving -n team-a --to team-b
    """
    source = Profiles.load(target).to_read(name)
    namespaces, new_name = dict.fromkeys(destinations or [target.namespace or source.namespace]), new_name or name
    if source.namespace in namespaces and new_name == name:
        raise click.UsageError("Give the copy a NEW_NAME, or another project with --to.")
    copies = (edited(copied(source.body, new_name, namespace), edit) for namespace in namespaces)
    writes = [partial(profiles.add, target.client, manifest) for manifest in copies]
    _save(target, writes, "created", dry_run, output_format)


@click.command()
@profile_lookup.names_argument
@_writing_options
def enable(target: Target, names: tuple[str, ...], dry_run: bool, output_format: str | None) -> None:
    """Let new workloads use a profile again.

    \b
    Example:
      hwp enable a100 l40s
    """
    _save(target, _switching(target, names, disabled=False), "enabled", dry_run, output_format)


@click.command()
@profile_lookup.names_argument
@profile_flags.replaced_by_option
@_writing_options
def disable(
    target: Target, names: tuple[str, ...], replaced_by: str | None, dry_run: bool, output_format: str | None
) -> None:
    """Keep new workloads from using a profile.

    Workloads that use it already go on, and can still be stopped, scaled and restarted.

    \b
    Examples:
      hwp disable a100 l40s
      hwp disable v100 --replaced-by a10g
    """
    writes = _switching(target, names, disabled=True, replaced_by=replaced_by)
    _save(target, writes, "disabled", dry_run, output_format)


@click.command()
@profile_lookup.names_argument
@yes_option
@_writing_options
def delete(target: Target, names: tuple[str, ...], yes: bool, dry_run: bool, output_format: str | None) -> None:
    """Delete a profile, after naming its users and asking.

    Workloads that use it keep what they were admitted with. To keep a way back, `hwp disable` or `hwp export` it first.

    \b
    Examples:
      hwp delete a100
      hwp delete llm-serving -n team-a --yes
    """
    found = Profiles.load(target)
    manifests = [found.to_change(name) for name in dict.fromkeys(names)]
    with output.progress() as report:
        deleted = [manifest.profile for manifest in manifests]
        preview = Preview(target.client, deleted=deleted, projects=[target.project], progress=report)
        survey = preview.survey
    for manifest in manifests:
        _name_users(manifest, survey.using(manifest.namespace, manifest.name))
    for message in (*(warning.message for warning in preview.warnings), *survey.caveats):
        output.warn(message)
    if not (yes or dry_run):
        output.confirm(f"Delete {', '.join(manifest.key for manifest in manifests)}?", "deleted")
    for manifest in manifests:
        seen = fingerprint(manifest.body)
        profiles.delete(target.client, manifest.namespace, manifest.name, based_on=seen, dry_run=dry_run)
        tell = output.note if output_format else output.say
        tell(f"profile {manifest.key} deleted{' (dry run)' if dry_run else ''}")
    if output_format:
        output.print_objects([exported(manifest.body) for manifest in manifests], output_format)


def _switching(target: Target, names: Sequence[str], *, disabled: bool, replaced_by: str | None = None) -> list[Write]:
    annotations = {} if replaced_by is None else {REPLACED_BY: replaced_by}
    writes: list[Write] = []
    for manifest in map(Profiles.load(target).to_change, dict.fromkeys(names)):
        change = None if manifest.profile.disabled == disabled else disabled
        edit = ProfileEdit(disabled=change, annotations=annotations)
        writes.append(partial(profiles.update, target.client, manifest.namespace, manifest.name, edit))
    return writes


def _save(target: Target, writes: Sequence[Write], verb: str, dry_run: bool, output_format: str | None) -> None:
    """Every write is tried first, so that a typo in the last one changes nothing."""
    results = [write(dry_run=True) for write in writes]
    written = [Profile.from_wire(each.manifest) for each in results if each.changed]
    preview = Preview(target.client, written, projects=[target.project])
    for message in filter(None, (*(warning.message for warning in preview.warnings), preview.broken)):
        output.warn(message)
    _report(results if dry_run else [write(dry_run=False) for write in writes], verb, output_format, dry_run)


def _report(results: Sequence[profiles.Saved], verb: str, output_format: str | None, dry_run: bool = False) -> None:
    for saved in results:
        profile = Profile.from_wire(saved.manifest)
        for message in dict.fromkeys(finding.message for finding in saved.warnings):
            output.warn(message)
        if profile.belongs_to_gpu_cluster and saved.changed:
            output.warn(
                "This is a GPU cluster's profile, and the controller puts back its ranges, placement and description."
            )
        if not output_format:
            outcome = verb if saved.changed else "unchanged"
            output.say(f"profile {profile.key} {outcome}{' (dry run)' if dry_run else ''}")
    if output_format:
        output.print_objects([exported(saved.manifest) for saved in results], output_format)


def _name_users(manifest: ProfileManifest, survey: Survey) -> None:
    users = sorted(f"{assessment.tree.namespace}/{assessment.tree.reference}" for assessment in survey.workloads)
    if users:
        output.note(f"{manifest.name} is used by {counted(len(users), 'workload')}:")
        for user in users[:_MOST_NAMED]:
            output.note(f"  {user}")
        if len(users) > _MOST_NAMED:
            output.note(f"  and {len(users) - _MOST_NAMED} more, which `hwp workloads -A` lists")
        output.note("What runs goes on running, but no new workload can name the profile.")
    else:
        output.note(f"No workload {'that you can see ' if survey.gaps else ''}uses {manifest.name}.")
    if manifest.profile.belongs_to_gpu_cluster:
        output.warn(f"{manifest.name} is a GPU cluster's profile, and comes back until `hwp gpu-cluster delete`.")
