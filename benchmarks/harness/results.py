"""Results, and the table that docs/reference/performance.md shows."""

import os
import platform
from collections.abc import Iterable
from dataclasses import dataclass

import click

MIB = 2**20
_NOISE = 0.05  # How far a ratio differs between two runs of the same code.
_VERDICTS = {True: "met", False: "**not met**", None: ""}


@dataclass(frozen=True)
class Result:
    what: str
    ours: str
    beside: str = ""
    ratio: float | None = None
    target: str = ""
    is_met: bool | None = None
    """None for a figure that has no target."""


def compared(what: str, ours: str, beside: str, ratio: float, *, at_most: float) -> Result:
    return Result(what, ours, beside, ratio, f"at most {at_most:g}", ratio <= at_most)


def within_budget(what: str, ours: str, beside: str, ratio: float, *, budget: float) -> Result:
    """For a ratio that must not get worse than it has been."""
    target = f"at most {budget:.2f}, and {_NOISE:.0%} for noise"
    return Result(what, ours, beside, ratio, target, ratio <= budget * (1 + _NOISE))


def memory_under(what: str, size: int, *, mebibytes: int) -> Result:
    return Result(what, memory(size), target=f"under {mebibytes} MiB", is_met=size < mebibytes * MIB)


def none_of(what: str, count: int, among: int) -> Result:
    return Result(what, f"{count:,} in {among:,}", target="none", is_met=count == 0)


def duration(seconds: float) -> str:
    if abs(seconds) >= 1:
        return f"{seconds:.1f} s"
    if abs(seconds) >= 0.01:
        return f"{seconds * 1e3:.0f} ms"
    return f"{seconds * 1e3:.2f} ms" if abs(seconds) >= 0.0001 else f"{seconds * 1e6:.0f} µs"


def memory(size: int) -> str:
    return f"{size / MIB:,.0f} MiB"


def table(results: Iterable[Result]) -> str:
    lines = ["| What | hwprofiles | Beside | Ratio | Target | |", "|---|---|---|---|---|---|"]
    for result in results:
        ratio = "" if result.ratio is None else f"{result.ratio:.2f}"
        cells = (result.what, result.ours, result.beside, ratio, result.target, _VERDICTS[result.is_met])
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def describe_machine() -> str:
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{platform.system()} {platform.machine()}, {len(os.sched_getaffinity(0))} cores, {gibibytes:.0f} GiB, "
        f"Python {platform.python_version()}. Load at the start: {os.getloadavg()[0]:.1f}."
    )


def note(message: str) -> None:
    click.echo(message, err=True)
