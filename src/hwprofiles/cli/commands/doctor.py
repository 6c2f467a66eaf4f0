"""`hwp doctor`: checks the installation and the menu."""

from collections import Counter

import click
from msgspec.structs import asdict

from hwprofiles.cli import output
from hwprofiles.cli.options import Target, output_option, target_options
from hwprofiles.engine.doctor.checks import examine
from hwprofiles.engine.doctor.facts import CheckStatus, Facts, Outcome
from hwprofiles.manifests import writer
from hwprofiles.model.finding import Finding, Fix
from hwprofiles.model.installation import PodManifest
from hwprofiles.model.objects import Json
from hwprofiles.model.text import counted
from hwprofiles.operations.doctor import facts_of
from hwprofiles.operations.models import DOCTOR_MODELS


@click.command()
@target_options(files=True)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@output_option("table", "json", "yaml")
def command(target: Target, strict: bool, output_format: str) -> int:
    """Check the installation, the menu and the guards, and say how to fix what is wrong.

    Nothing is written. A check that your rights or the files do not allow says so. One dry run, in the project that -n
    names, proves that the webhook answers. The exit status is 1 if a check finds an error.

    \b
    Examples:
      hwp doctor
      hwp doctor -o json --strict
      hwp doctor --from profiles/ --from nodes.json
    """
    snapshot = target.snapshot((*DOCTOR_MODELS, PodManifest) if target.is_offline else DOCTOR_MODELS, projects=())
    facts = (
        Facts(snapshot.for_one_request()) if target.is_offline else facts_of(target.client, snapshot, target.project)
    )
    outcomes = examine(facts)

    if output_format == "table":
        _print(outcomes)
    else:
        checks = [
            {"name": name, **asdict(found), "problems": [*map(_as_json, found.problems)]}
            for name, found in outcomes.items()
        ]
        output.print_report({"checks": checks}, output_format)
    failing = (CheckStatus.ERROR, CheckStatus.WARNING) if strict else (CheckStatus.ERROR,)
    return int(any(found.status in failing for found in outcomes.values()))


def _print(outcomes: dict[str, Outcome]) -> None:
    rows = (
        (name, found.status, f"{counted(len(found.problems), 'problem')}, below." if found.problems else found.summary)
        for name, found in outcomes.items()
    )
    output.print_table(("CHECK", "STATUS", "DETAIL"), rows)
    for name, found in outcomes.items():
        for problem in found.problems:
            _print_problem(name, problem)

    counts = Counter(found.status for found in outcomes.values())
    output.say()
    output.say(", ".join(f"{counts[status]} {status}" for status in CheckStatus) + ".")


def _as_json(problem: Finding) -> Json:
    fix = problem.fix or Fix("")
    return {"severity": problem.severity, "message": problem.cause, "mend": str(fix), "manifests": fix.manifests}


def _print_problem(check: str, problem: Finding) -> None:
    output.say()
    output.say(f"{problem.severity} ({check}): {problem.cause}")
    output.say(f"  {problem.fix}")
    if problem.fix and problem.fix.manifests:
        output.say()
        for line in writer.to_yaml(problem.fix.manifests).splitlines():
            output.say(f"    {line}")
