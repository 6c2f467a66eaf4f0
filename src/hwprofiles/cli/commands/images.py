"""`hwp images`: images and runtimes, with the profiles that suit them."""

from typing import Any

import click

from hwprofiles.cli import output
from hwprofiles.cli.options import Target, dry_run_option, output_option, target_options
from hwprofiles.engine.profiles import recommend
from hwprofiles.engine.profiles.recommend import meant_accelerator
from hwprofiles.model.errors import HwpError, RefusedError
from hwprofiles.model.images import RUNTIME_KINDS, Runtime
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import did_you_mean, listed, quoted
from hwprofiles.operations import images


class _ListsByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_bare = not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names)
        return super().parse_args(ctx, ["list", *args] if is_bare and not ctx.resilient_parsing else args)


@click.group(cls=_ListsByDefault)
def command() -> None:
    """List images and runtimes, and set their recommended accelerators.

    These are RuntimeImages and, where installed, KServe's ServingRuntimes and OpenShift AI's ImageStreams and
    Templates. A profile suits one if it lists any of its recommended accelerators.

    \b
    Examples:
      hwp images -n team-a
      hwp images recommend vllm nvidia.com/gpu
    """


@command.command("list")
@target_options(files=True, all_namespaces=True)
@output_option()
def list_images(target: Target, output_format: str) -> None:
    """List them with the profiles that suit them. This is the default."""
    snapshot = _load(target)
    runtimes = (
        recommend.runtimes_in(snapshot) if target.is_everywhere else recommend.runtimes_for(target.project, snapshot)
    )
    entries = [_entry(runtime, target.project, snapshot) for runtime in runtimes]
    if output_format in ("json", "yaml"):
        output.print_report({"images": entries}, output_format)
    elif entries and output_format == "wide":
        output.print_rows(map(_row, entries))
    elif entries:
        only_if = {"DISPLAY NAME": False, "IMAGE": False}
        output.print_rows(map(_row, entries), only_if=only_if, dispensable=["KIND", "NAMESPACE"])
    else:
        output.note("No images or runtimes. `kubectl explain runtimeimage.spec` says how to add one.")


@command.command("recommend")
@click.argument("reference", metavar="[KIND/]NAME")
@click.argument("accelerators", metavar="[ACCELERATOR]...", nargs=-1)
@click.option("--none", is_flag=True, help="Recommend no accelerator.")
@dry_run_option
@target_options()
def set_recommended(target: Target, reference: str, accelerators: tuple[str, ...], none: bool, dry_run: bool) -> None:
    """Make these the recommended accelerators of an image or runtime.

    \b
    Examples:
      hwp images recommend jupyter-cuda nvidia.com/gpu nvidia.com/mig-1g.10gb
      hwp images recommend servingruntime/triton -n team-a --none
    """
    if none == bool(accelerators):
        raise click.UsageError("Name the accelerators, such as nvidia.com/gpu, or else pass --none.")
    snapshot = _load(target)
    runtime = _named(reference, target, snapshot)
    images.recommend(target.client, runtime, accelerators, dry_run=dry_run)
    offered = {allowed.resource for profile in snapshot.all(Profile) for allowed in profile.ranges}
    for accelerator in accelerators:
        if accelerator not in offered:
            output.warn(f"No profile here offers {accelerator}.{meant_accelerator(accelerator, offered)}")
    outcome = f"recommends {listed(accelerators) or 'no accelerator'}{' (dry run)' if dry_run else ''}"
    output.say(f"{_reference(runtime)} {outcome}")


def _load(target: Target) -> Snapshot:
    if target.is_offline:
        return target.snapshot([Profile, *RUNTIME_KINDS])
    return images.load(target.client, None if target.all_namespaces else target.project)


def _reference(runtime: Runtime) -> str:
    return f"{runtime.api.kind.lower()}/{runtime.name}"


def _named(reference: str, target: Target, snapshot: Snapshot) -> Runtime:
    known = recommend.runtimes_for(target.project, snapshot)
    found = [runtime for runtime in known if reference.lower() in (runtime.name, _reference(runtime))]
    choices = listed((_reference(each) + (each.namespace and f" -n {each.namespace}") for each in found), "or")
    if not found:
        suggestion = did_you_mean(reference.rpartition("/")[2], (runtime.name for runtime in known))
        raise RefusedError(f"There is no image or runtime {quoted(reference)}.{suggestion or ' See `hwp images -A`.'}")
    meant = [runtime for runtime in found if target.namespace in (None, runtime.namespace)]
    if len(meant) != 1:
        raise HwpError(f"Say which one you mean: {choices}.")
    return meant[0]


def _entry(runtime: Runtime, project: str, snapshot: Snapshot) -> dict[str, Any]:
    is_shared = runtime.namespace in ("", *snapshot.settings.global_namespaces)
    suited = recommend.suited_profiles(runtime, project if is_shared else runtime.namespace, snapshot)
    return {
        "kind": runtime.api.kind,
        "name": runtime.name,
        "namespace": runtime.namespace,
        "displayName": runtime.display_name,
        "description": runtime.description,
        "purpose": runtime.purpose,
        "images": runtime.images,
        "recommendedAccelerators": runtime.recommended_accelerators,
        "profiles": [{"name": profile.name, "namespace": profile.namespace} for profile in suited],
    }


def _row(entry: dict[str, Any]) -> output.Row:
    unmatched = "none" if entry["recommendedAccelerators"] else None
    return {
        "NAME": entry["name"],
        "KIND": entry["kind"],
        "NAMESPACE": entry["namespace"] or None,
        "FOR": entry["purpose"],
        "RECOMMENDED": ", ".join(entry["recommendedAccelerators"]) or None,
        "PROFILES": ", ".join(profile["name"] for profile in entry["profiles"]) or unmatched,
        "DISPLAY NAME": entry["displayName"],
        "IMAGE": ", ".join(entry["images"]),
    }
