"""Results go to standard output and all else to standard error. Users' text is never markup or control codes."""

import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import click
import msgspec
from rich.cells import cell_len

from hwprofiles.manifests import writer
from hwprofiles.model.errors import HwpError, RefusedError
from hwprofiles.model.objects import Json
from hwprofiles.model.text import printable

Row = Mapping[str, object]

_COLUMN_GAP = 3
_TERMINAL_COLUMN_GAP = 2


def print_objects(objects: Iterable[Json], output_format: str) -> None:
    """Kubernetes objects: YAML documents, or with `json` one List."""
    click.echo(writer.to_json(objects) if output_format == "json" else writer.to_yaml(objects), nl=False)


def print_report(report: object, output_format: str) -> None:
    """One of our own JSON documents (maps or msgspec structs), as `json` or `yaml`."""
    encoded = msgspec.json.encode(report)
    if output_format == "json":
        click.echo(writer.escape_controls(msgspec.json.format(encoded, indent=2).decode()))
    else:
        print_objects([msgspec.json.decode(encoded)], output_format)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned plain text in a pipe. On a terminal, long cells wrap so that the table fits."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    if sys.stdout.isatty():
        _print_wrapped(headers, cells)
        return
    widths = [max(map(cell_len, column)) + _COLUMN_GAP for column in zip(headers, *cells, strict=True)]
    for row in (headers, *cells):
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        click.echo("".join(padded).rstrip())


def print_rows(
    rows: Iterable[Row], *, only_if: Mapping[str, bool] | None = None, dispensable: Sequence[str] = ()
) -> None:
    """A table whose headers are the rows' keys. A cell that is None shows as a dash.

    `only_if` says whether to show each of the columns that it names. On a terminal, the `dispensable` columns are
    dropped in their order until the rest fits.
    """
    rows = list(rows)
    headers = [header for header in rows[0] if not only_if or only_if.get(header, True)]
    columns = {header: ["-" if row[header] is None else str(row[header]) for row in rows] for header in headers}
    for header in dispensable if sys.stdout.isatty() else ():
        widths = [max(map(len, (name, *cells))) for name, cells in columns.items()]
        if sum(widths) + _TERMINAL_COLUMN_GAP * (len(widths) - 1) <= shutil.get_terminal_size().columns:
            break
        del columns[header]
    print_table(list(columns), zip(*columns.values(), strict=True))


def _print_wrapped(headers: Sequence[str], cells: list[list[str]]) -> None:
    # These take 30 ms to import, which every command in a script would pay.
    from rich import console, table, text  # noqa: PLC0415

    wrapped = table.Table(box=None, pad_edge=False, padding=(0, 1))
    for index, header in enumerate(headers):
        wrapped.add_column(text.Text(header), no_wrap=index == 0, overflow="fold")
    for row in cells:
        wrapped.add_row(*map(text.Text, row))
    console.Console().print(wrapped)


def say(line: str = "") -> None:
    """One line of the result."""
    click.echo(printable(line))


def note(line: str) -> None:
    click.echo(printable(line), err=True)


def warn(message: str) -> None:
    click.echo(f"{click.style('Warning:', fg='yellow')} {printable(message)}", err=True)


def refuse(message: str) -> None:
    click.echo(f"{click.style('Refused:', fg='red')} {printable(message)}", err=True)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yields a function that shows one changing line on a terminal, and nothing in a pipe."""

    def show(line: str) -> None:
        if sys.stderr.isatty():
            click.echo(f"\r\x1b[K{printable(line)}", nl=False, err=True)

    try:
        yield show
    finally:
        show("")


def confirm(question: str, done: str) -> None:
    """Returns only on a yes. `done` finishes the sentence "Nothing was …"."""
    click.echo(f"{question} [y/N] ", nl=False, err=True)
    answer = sys.stdin.readline()
    if not answer:
        click.echo(err=True)
        raise HwpError(f"Nobody answered, so nothing was {done}. In a script, add --yes.")
    if answer.strip().lower() not in ("y", "yes"):
        raise RefusedError(f"Nothing was {done}.")
