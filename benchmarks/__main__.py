"""Runs the benchmarks, and prints their results as a Markdown table."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from benchmarks.harness.results import Result, describe_machine, note, table
from benchmarks.harness.run import Run
from benchmarks.rows import (
    bound_pod,
    commands,
    console,
    controller,
    fit,
    freed_gpu,
    large_menu,
    lint,
    many_clients,
    many_profiles,
    shared_profile,
    start_up,
    unbound_workload,
    usage,
    yaml_dump,
)
from hwprofiles.model.errors import HwpError
from hwprofiles.sandbox.lifecycle import termination_as_interrupt

ROWS: dict[str, Callable[[Run], Iterator[Result]]] = {
    "bound-pod": bound_pod.measure,
    "many-clients": many_clients.measure,
    "shared-profile": shared_profile.measure,
    "freed-gpu": freed_gpu.measure,
    "unbound-workload": unbound_workload.measure,
    "many-profiles": many_profiles.measure,
    "fit": fit.measure,
    "yaml-dump": yaml_dump.measure,
    "large-menu": large_menu.measure,
    "controller": controller.measure,
    "usage": usage.measure,
    "lint": lint.measure,
    "start-up": start_up.measure,
    "console": console.measure,
    "commands": commands.measure,
}


@click.command(epilog=f"Rows: {', '.join(ROWS)}.")
@click.argument("rows", metavar="[ROW]...", nargs=-1, type=click.Choice(list(ROWS)))
@click.option("--quick", is_flag=True, help="A tenth of the sizes and rounds: shows that a row runs, and no more.")
@click.option(
    "--sandbox", type=click.Path(exists=True, path_type=Path), help="A running one with Kueue, for freed-gpu."
)
def main(rows: tuple[str, ...], quick: bool, sandbox: Path | None) -> None:
    """Measure these rows, or all. Exits with 1 if a target is not met."""
    # An installed package has its bytecode. Without it, every start would compile the source.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    machine = describe_machine()
    results: list[Result] = []
    try:
        for name in rows or ROWS:
            results += _measure(name, quick, sandbox)
    except HwpError as error:
        raise click.ClickException(str(error)) from error
    finally:
        click.echo(f"{table(results)}\n\n{machine}")
    raise SystemExit(any(result.is_met is False for result in results))


def _measure(name: str, is_quick: bool, sandbox: Path | None) -> list[Result]:
    note(f"Measuring {name}")
    started = time.monotonic()
    with termination_as_interrupt(), tempfile.TemporaryDirectory(prefix="hwp-bench-") as folder:
        results = list(ROWS[name](Run(Path(folder), is_quick, sandbox)))
    note(f"  took {time.monotonic() - started:.0f} s")
    return results


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
