"""What the entry point does for every command."""

import json
import pkgutil
import re
import subprocess
import sys

import click
import pytest

from hwprofiles.cli import commands, main, output
from tests.support.manifests import as_yaml
from tests.support.profiles import small_profile

SUMMARIES = {name: summary for section in main.SECTIONS.values() for name, summary in section.items()}


def test_the_table_of_commands_holds_the_first_sentence_of_each_commands_help():
    found = {name: main.hwp.get_command(click.Context(main.hwp), name) for name in SUMMARIES}

    assert {name: re.split(r"(?<=\.)\s", command.help)[0] for name, command in found.items()} == SUMMARIES


def test_no_command_is_missing_from_the_table():
    context = click.Context(main.hwp)
    used = {main.hwp.get_command(context, name).callback.__module__.rpartition(".")[2] for name in SUMMARIES}

    assert {module.name for module in pkgutil.iter_modules(commands.__path__)} == used


@pytest.mark.parametrize("command", ["refresh", "quota set"])
def test_a_command_takes_the_short_flag_for_help(command):
    # In a process of its own, since click keeps the help option that it first made for a command.
    call = [sys.executable, "-m", "hwprofiles", *command.split(), "-h"]

    assert subprocess.run(call, capture_output=True, text=True, check=True).stdout.startswith(f"Usage: hwp {command} ")


def test_help_imports_no_command():
    script = "import sys; from hwprofiles.cli import main; main.run(['--help']); print(*sys.modules, file=sys.stderr)"

    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)

    assert all(f"  {name} " in result.stdout for name in SUMMARIES)
    assert [module for module in result.stderr.split() if module.startswith("hwprofiles.cli.")] == [
        "hwprofiles.cli.main"
    ]


@pytest.mark.parametrize("command", [["export"], ["images", "list"]], ids=" ".join)
def test_the_last_value_of_a_repeated_flag_wins_with_a_warning(hwp, command):
    result = hwp(*command, "--from", "-", "-o", "yaml", "--output=json", stdin=as_yaml(small_profile()), check=True)

    assert json.loads(result.stdout)
    assert result.stderr.count("Warning: --output takes one value, so only the last one counts.") == 1


def test_a_flag_that_is_meant_to_repeat_gets_no_warning(hwp):
    result = hwp("lint", "-", "--exclude", "a", "--exclude", "b", stdin=as_yaml(small_profile()), check=True)

    assert "Warning" not in result.stderr


@pytest.mark.parametrize(("closed", "empty"), [("<&-", "</dev/null"), (">&-", ">/dev/null"), ("2>&-", "2>/dev/null")])
def test_a_closed_stream_counts_as_an_empty_one(closed, empty):
    def export(redirection):
        command = ["sh", "-c", f'exec "$0" -m hwprofiles export --from - {redirection}', sys.executable]
        result = subprocess.run(command, input=as_yaml(small_profile()), capture_output=True, text=True)
        assert "a bug in hwp" not in result.stderr
        return result.returncode, result.stdout, result.stderr

    assert export(closed) == export(empty)


def test_a_server_imports_no_other_server(tmp_path):
    call = ["serve", "admission", "--kubeconfig", str(tmp_path / "missing")]
    script = f"import sys; from hwprofiles.cli import main; main.run({call}); print(*sys.modules)"

    words = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()

    assert {"hwprofiles.admission", "hwprofiles.console", "hwprofiles.controller"} & {*words} == {
        "hwprofiles.admission"
    }


def test_a_report_in_json_spells_out_what_would_drive_a_terminal(capsys):
    output.print_report({"name": "a\x9b\u202eb"}, "json")

    assert '"a\\u009b\\u202eb"' in capsys.readouterr().out
