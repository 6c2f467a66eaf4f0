"""`hwp sandbox`: a real Kubernetes control plane on this machine."""

import shlex
import sys
from pathlib import Path
from typing import Any

import click

from hwprofiles.cli import output
from hwprofiles.cli.options import output_option, repeatable
from hwprofiles.model.errors import RefusedError
from hwprofiles.sandbox import lifecycle
from hwprofiles.sandbox.folder import Folder, default_folder
from hwprofiles.sandbox.lifecycle import inspect
from hwprofiles.sandbox.programs import PROGRAMS

SIMULATED = "The nodes are simulated: the real scheduler places pods, but no container starts."

folder_option = click.option(
    "--dir",
    "path",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    envvar="HWP_SANDBOX_DIR",
    show_envvar=True,
    help="The sandbox's folder. By default ~/.local/state/hwprofiles/sandbox.",
)


@click.group("sandbox")
def command() -> None:
    """Run a local Kubernetes with hwprofiles installed.

    The API server, scheduler and controllers are real, and listen on loopback only. The nodes are simulated: pods are
    placed and reported Running, but no container starts. It needs no root or Docker, and leaves ~/.kube alone.
    """


@command.command()
@folder_option
@click.option("--empty", is_flag=True, help="Leave out the sample nodes, projects and profiles.")
@click.option("--bare", is_flag=True, help="Leave out hwprofiles too, for trying `helm install`.")
@click.option(
    "--kubernetes-version",
    "kubernetes",
    metavar="VERSION",
    envvar="HWP_KUBERNETES_VERSION",
    show_envvar=True,
    help="The Kubernetes of a new sandbox, 1.30 or later.",
)
@click.option(
    "--programs",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help=f"Download nothing, and run the programs in this folder: {', '.join(PROGRAMS)}.",
)
@click.option(
    "--admission-plugin",
    "plugins",
    metavar="NAME",
    multiple=True,
    help="Turn on an admission plugin, such as ExtendedResourceToleration. Repeatable; `none` turns them off again.",
)
@repeatable("--set", "chart_values", metavar="KEY=VALUE", help="Set a value of the Helm chart.")
def up(path: Path | None, plugins: tuple[str, ...], **flags: Any) -> None:
    """Start the sandbox, or those of its processes that have stopped.

    A sandbox remembers its flags and its objects. The shell line that points kubectl at it goes to standard output,
    so `eval "$(hwp sandbox up)"` does both.
    """
    folder = Folder(path or default_folder())
    chosen_plugins = tuple(name for name in plugins if name != "none") if plugins else None
    options = lifecycle.SandboxOptions(admission_plugins=chosen_plugins, **flags)
    with lifecycle.termination_as_interrupt():
        lifecycle.up(folder, options, output.note)
    output.note(f"The sandbox is ready. {SIMULATED}")
    if sys.stdout.isatty():  # Otherwise a shell is evaluating the line already.
        output.note("To use it in this shell:")
    output.say(folder.shell_line())
    flag = f" --dir {shlex.quote(str(path))}" if path else ""
    output.note(f"Stop it with `hwp sandbox down{flag}`.")


@command.command()
@folder_option
def down(path: Path | None) -> None:
    """Stop the sandbox. Its objects are kept for the next start."""
    folder = Folder(path or default_folder())
    if lifecycle.down(folder):
        output.note(f"Stopped. The sandbox's objects are kept in {folder.path}; delete that folder to start afresh.")
    else:
        output.note(f"No sandbox is running in {folder.path}.")


@command.command()
@folder_option
@output_option("table", "json", "yaml")
def status(path: Path | None, output_format: str) -> None:
    """Show the sandbox's processes. Exits with 1 unless all are running and ready."""
    found = inspect(Folder(path or default_folder()))
    if output_format == "table":
        rows = [(process.name, process.state, process.pid or "-", process.log) for process in found.processes]
        output.print_table(("NAME", "STATE", "PID", "LOG"), rows)
        output.note(f"Kubernetes {found.kubernetes}, with its kubeconfig in {found.kubeconfig}.")
        output.note(SIMULATED)
    else:
        output.print_report(found, output_format)
    if not found.ready:
        raise RefusedError("The sandbox is not ready. `hwp sandbox up` starts what has stopped.")
