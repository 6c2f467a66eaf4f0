"""The entry point: finds the command, and turns every failure into a message and an exit status."""

import gc
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from hwprofiles import __version__
from hwprofiles.model.errors import HwpError
from hwprofiles.model.text import did_you_mean, printable, quoted

# `hwp --help` prints this table, so that it imports no command. Each summary is the first sentence of its help.
SECTIONS = {
    "Try it": {
        "demo": "See a profile injected and enforced, on a local Kubernetes.",
        "sandbox": "Run a local Kubernetes with hwprofiles installed.",
        "console": "Open the web console, with your kubeconfig.",
    },
    "Profiles": {
        "list": "List the profiles that a project can pick from.",
        "describe": "Show a profile in full, and how to use it.",
        "create": "Add a profile to the menu.",
        "update": "Change a profile.",
        "duplicate": "Copy a profile, under a new name or into a project.",
        "enable": "Let new workloads use a profile again.",
        "disable": "Keep new workloads from using a profile.",
        "delete": "Delete a profile, after naming its users and asking.",
        "images": "List images and runtimes, and set their recommended accelerators.",
    },
    "Files and Git": {
        "export": "Print profiles as clean manifests for Git.",
        "lint": "Check profiles, and workloads against them, without a cluster.",
        "render": "Print workloads as admission would leave them, or why it would refuse.",
        "diff": "Show what applying these profiles would do to running workloads.",
        "migrate": "Turn Open Data Hub's older kinds into profiles.",
    },
    "Run work": {
        "run": "Run a command as a Job, on one node or several, and follow its logs.",
        "logs": "Follow a Job's logs from their start, and exit with its result.",
    },
    "Will it run?": {
        "fit": "Say whether each profile can run, how many more fit now, and what is in the way.",
        "why": "Say why a workload is not running, and what would work.",
        "discover": "Propose profiles from the nodes that are there.",
        "workloads": "List workloads with their profiles, and what a stricter setting would refuse.",
        "refresh": "Move workloads to today's profile, after showing what would restart.",
        "doctor": "Check the installation, the menu and the guards, and say how to fix what is wrong.",
    },
    "Sharing": {
        "quota": "Show or set a project's quota of accelerators, GPU clusters and nodes.",
        "queue": "Show what waits for a quota, or lend idle GPUs between projects.",
        "usage": "Show who held how many accelerator-hours, how busy they were, and what they cost.",
    },
    "GPU clusters": {
        "gpu-cluster": "Give a project nodes of its own on an InfiniBand fabric.",
        "fabric": "Show the InfiniBand fabrics.",
    },
    "More": {
        "completion": "Print a shell's completion script.",
        "serve": "Run one of the in-cluster processes.",
    },
}
_IN_PROFILES_MODULE = ("create", "update", "duplicate", "enable", "disable", "delete")
_MAY_LEAD = ("--kubeconfig", "--context", "--as", "--as-group", "-n", "--namespace")
_DRY_RUNS = {"--dry-run=server": ["--dry-run"], "--dry-run=client": ["--dry-run"], "--dry-run=none": []}
# A command keeps most of what it reads. At Python's 700, walking that again and again takes a fifth of the time.
_ALLOCATIONS_PER_COLLECTION = 100_000
_SERVERS = {"serve", "console", "demo"}
_INTERRUPTED = 130
_PIPE_CLOSED = 141


class _Commands(click.Group):
    """Imports a command only when it is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(name for section in SECTIONS.values() for name in section)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module, attribute = ("profiles", cmd_name) if cmd_name in _IN_PROFILES_MODULE else (cmd_name, "command")
        module = module.replace("-", "_")
        command: click.Command = getattr(importlib.import_module(f"hwprofiles.cli.commands.{module}"), attribute)
        command.name = cmd_name
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        known = self.list_commands(ctx)
        if args[0] not in known and not ctx.resilient_parsing:
            ctx.fail(f"There is no command {quoted(args[0])}.{did_you_mean(args[0], known)}")
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _warn_of_repeats(ctx, command, rest)
        return name, command, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, summaries in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:<11}", summary) for name, summary in summaries.items()])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message="hwp %(version)s")
def hwp() -> None:
    """Hardware profiles for any Kubernetes cluster.

    An admin publishes a menu of hardware, a data scientist picks from it, and the cluster injects and enforces it.
    """


def run(arguments: Sequence[str]) -> int:
    try:
        status = hwp.main(_as_kubectl_reads(list(arguments)), prog_name="hwp", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        click.echo("Interrupted.", err=True)
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output once more on its way out, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (HwpError, OSError) as error:
        click.echo(f"Error: {_shown(str(error))}", err=True)
        return getattr(error, "exit_status", HwpError.exit_status)
    except Exception as error:
        if os.environ.get("HWP_DEBUG"):
            raise
        click.echo(f"Error: a bug in hwp ({type(error).__name__}: {_shown(str(error))}).", err=True)
        click.echo("Please report it, with what the same command prints under HWP_DEBUG=1.", err=True)
        return 2
    return status if isinstance(status, int) else 0


def main() -> NoReturn:
    # As for kubectl, a closed stream is an empty one.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    if _SERVERS.isdisjoint(sys.argv):
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        # The HTTP library imports trio wherever that is installed, which takes a quarter of a command's start.
        sys.modules.setdefault("trio", None)  # type: ignore[arg-type]
    status = run(sys.argv[1:])
    gc.freeze()  # Python would otherwise walk and free all of it on its way out.
    sys.exit(status)


def _warn_of_repeats(ctx: click.Context, command: click.Command, args: list[str]) -> None:
    while isinstance(command, click.Group) and args and (inner := command.get_command(ctx, args[0])):
        command, args = inner, args[1:]
    _, _, given = command.make_parser(click.Context(command, ctx, resilient_parsing=True)).parse_args(list(args))
    for option in dict.fromkeys(given):
        if isinstance(option, click.Option) and given.count(option) > 1 and not (option.multiple or option.is_flag):
            click.echo(f"Warning: {max(option.opts, key=len)} takes one value, so only the last one counts.", err=True)


def _shown(message: str) -> str:
    return "\n".join(map(printable, message.split("\n")))


def _as_kubectl_reads(arguments: list[str]) -> list[str]:
    """kubectl takes `-n team list` as well as `list -n team`, and gives `--dry-run` a value."""
    leading: list[str] = []
    while arguments and arguments[0].partition("=")[0] in _MAY_LEAD:
        length = 1 if "=" in arguments[0] else 2
        leading, arguments = leading + arguments[:length], arguments[length:]
    end = arguments.index("--") if "--" in arguments else len(arguments)
    options = [spelt for argument in arguments[:end] for spelt in _DRY_RUNS.get(argument, [argument])]
    return options + leading + arguments[end:]
