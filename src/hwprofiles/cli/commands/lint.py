"""`hwp lint`: its report for people, for scripts, for code scanning and for GitHub's pull requests."""

from pathlib import Path
from urllib.parse import quote

import click

from hwprofiles import __version__
from hwprofiles.cli import output
from hwprofiles.cli.options import PATH, output_option, repeatable
from hwprofiles.manifests import writer
from hwprofiles.model.finding import format_path
from hwprofiles.model.objects import Json
from hwprofiles.model.text import counted, listed, printable
from hwprofiles.operations import lint
from hwprofiles.operations.lint import Placed, Report


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, type=PATH)
@click.option("-f", "--filename", "--from", "more", metavar="PATH", multiple=True, type=PATH, help="The same as PATH.")
@click.option("-k", "--kustomize", "kustomizations", metavar="DIR", multiple=True, help="Build this kustomization too.")
@click.option("-n", "--namespace", metavar="PROJECT", help="The project of objects that name none.")
@repeatable("--exclude", metavar="GLOB", help="Leave these files or folders out.")
@click.option("--fix", is_flag=True, help="Move misplaced fields to where they belong, keeping comments.")
@click.option("--dry-run", is_flag=True, help="With --fix: name the files that would change, and write none.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@output_option("text", "json", "yaml", "sarif", "github")
def command(
    paths: tuple[str, ...],
    more: tuple[str, ...],
    kustomizations: tuple[str, ...],
    namespace: str | None,
    exclude: tuple[str, ...],
    fix: bool,
    dry_run: bool,
    strict: bool,
    output_format: str,
) -> int:
    """Check profiles, and workloads against them, without a cluster.

    PATH is a file, a folder or - for standard input. Errors are what a cluster would refuse or silently drop, and
    make the exit status 1. Warnings are likely mistakes. Other kinds of object pass.

    \b
    Examples:
      hwp lint profiles/ workloads/
      hwp lint --fix profiles/
      hwp lint -k overlays/production -o github
      helm template my-chart | hwp lint -
    """
    sources = (*paths, *more)
    if not sources and not kustomizations:
        raise click.UsageError("Name the files or folders to check, as in: hwp lint .")
    if fix and "-" in sources:
        raise click.UsageError("--fix changes files, so it cannot work on standard input.")

    def check() -> Report:
        with output.progress() as progress:
            return lint.lint(sources, kustomizations, namespace, exclude, progress)

    report = check()
    if fix and (fixed := lint.fix(report, dry_run=dry_run)):
        for file, count in fixed.items():
            output.note(f"{file}: {'would fix' if dry_run else 'fixed'} {counted(count, 'misplaced field')}")
        report = check()
    if output_format in ("json", "yaml"):
        output.print_report(_as_json(report.findings), output_format)
    else:
        write = {"text": _as_text, "sarif": _as_sarif, "github": _as_github}[output_format]
        click.echo(write(report.findings), nl=False)
    if fix and not dry_run and lint.fixable_files(report):
        output.note("Some fields could not be moved: they are built by kustomize, or shared through a YAML anchor.")
    output.note(_summary(report))
    if report.has_unreadable_input:
        return 2
    return 1 if report.errors or (strict and report.findings) else 0


def _summary(report: Report) -> str:
    counts = [counted(count, noun) for noun, count in report.checked.items() if count]
    checked = f"Checked {listed(counts or ['0 profiles', '0 workloads'])}"
    if not report.findings:
        return f"{checked}: no findings."
    return f"{checked}: {counted(report.errors, 'error')}, {counted(len(report.findings) - report.errors, 'warning')}."


def _as_text(findings: list[Placed]) -> str:
    lines = []
    for placed in findings:
        finding = placed.finding
        severity = click.style(finding.severity, fg="red" if finding.is_error else "yellow", bold=True)
        where = f" at {format_path(finding.path)}" if finding.path else ""
        lines.append(f"{printable(placed.file)}:{placed.line}: {severity} [{finding.code}]{printable(where)}\n")
        lines.append(f"  {printable(finding.message)}\n")
    return "".join(lines)


def _as_sarif(findings: list[Placed]) -> str:
    codes = {placed.finding.code: getattr(placed.finding.code, "meaning", "") for placed in findings}
    rules = [{"id": code, "shortDescription": {"text": meaning or code}} for code, meaning in sorted(codes.items())]
    run = {
        "tool": {"driver": {"name": "hwp lint", "version": __version__, "rules": rules}},
        "results": [_sarif_result(placed) for placed in findings],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return writer.value_to_json({"$schema": schema, "version": "2.1.0", "runs": [run]})


def _as_github(findings: list[Placed]) -> str:
    """Workflow commands, which GitHub Actions shows on the lines of a pull request."""
    return "".join(
        f"::{placed.finding.severity} file={_github_property(placed.file)},line={placed.line},"
        f"title={placed.finding.code}::{printable(placed.finding.message).replace('%', '%25')}\n"
        for placed in findings
    )


def _as_json(findings: list[Placed]) -> Json:
    entries = [
        {
            "severity": placed.finding.severity,
            "code": placed.finding.code,
            "file": printable(placed.file),
            "line": placed.line,
            "path": format_path(placed.finding.path),
            "message": placed.finding.message,
        }
        for placed in findings
    ]
    return {"findings": entries}


def _sarif_result(placed: Placed) -> Json:
    path = Path(placed.file)
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    location: Json = {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": placed.line}}}
    if placed.finding.path:
        location["logicalLocations"] = [{"fullyQualifiedName": format_path(placed.finding.path)}]
    return {
        "ruleId": placed.finding.code,
        "level": placed.finding.severity,
        "message": {"text": placed.finding.message},
        "locations": [location],
    }


def _github_property(text: str) -> str:
    return printable(text).replace("%", "%25").replace(":", "%3A").replace(",", "%2C")
