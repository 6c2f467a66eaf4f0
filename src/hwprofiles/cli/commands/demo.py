"""`hwp demo`: the main job, on a sandbox of its own."""

import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import click

from hwprofiles.cli import output
from hwprofiles.cli.commands import console
from hwprofiles.cli.commands.sandbox import SIMULATED
from hwprofiles.kube.client import Client
from hwprofiles.sandbox import demo, lifecycle
from hwprofiles.sandbox.folder import Folder
from hwprofiles.sandbox.recognition import SAMPLE_ADMIN


@click.command()
@click.option("--once", is_flag=True, help="Exit after the demo, instead of keeping the sandbox up until Ctrl-C.")
@click.option(
    "--dir",
    "path",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Keep the sandbox's objects in this folder. By default they go with the demo.",
)
def command(once: bool, path: Path | None) -> None:
    """See a profile injected and enforced, on a local Kubernetes.

    Starts a sandbox, runs real kubectl commands against it and shows their answers. It needs no cluster, root or
    Docker; the first run downloads Kubernetes.
    """
    with lifecycle.termination_as_interrupt(), demo.sandbox(path, output.note) as folder:
        output.say(f"This is a real Kubernetes control plane. {SIMULATED}")
        demo.play(folder)
        output.say()
        if not once:
            with suppress(KeyboardInterrupt):
                _stay_up(folder)
    output.note(f"The demo is over. For a sandbox to keep, run `{_own_name()} sandbox up`.")


def _stay_up(folder: Folder) -> None:
    """Ends only by an interrupt."""
    output.note("The sandbox stays up until Ctrl-C. To try it yourself, in another terminal:")
    output.say(
        folder.shell_line() + ("" if shutil.which("hwp") else f":{shlex.quote(str(Path(sys.executable).parent))}")
    )
    output.note("Or in the console, as a sample admin and a sample data scientist:")
    console.serve(Client.connect(folder.kubeconfig), port=0, opens_browser=False, first_user=SAMPLE_ADMIN)


def _own_name() -> str:
    """`make demo` runs us from an environment that is not on PATH."""
    return "hwp" if shutil.which("hwp") else shlex.quote(str(Path(sys.executable).with_name("hwp")))
