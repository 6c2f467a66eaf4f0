"""The manual's links lead somewhere, and what it names exists."""

import re
import shlex
from pathlib import Path

import pytest
import yaml

from hwprofiles.console.app import AREAS
from hwprofiles.engine.doctor.checks import CHECKS
from tests.support.manifests import as_yaml
from tests.support.profiles import small_profile

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def section_of(page, heading):
    return (ROOT / "docs" / page).read_text().partition(f"# {heading}\n")[2].partition("\n## ")[0]


def first_column(section):
    return re.findall(r"`(.+?)`", " ".join(re.findall(r"^\| (.*?) \|", section, re.M)))


def links_in(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", prose_of(page))
    return [target.partition("#")[::2] for target in targets if "://" not in target]


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_heading_that_exist(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links_in(page)
        if not (target := page.parent / file if file else page).exists()
        or (anchor and anchor not in anchors_in(target))
    ]

    assert broken == []


def test_the_readme_leads_to_every_page():
    assert {ROOT / file for file, _ in links_in(PAGES[0])} >= set(PAGES[1:])


@pytest.mark.parametrize("page", ["contributing.md", "internals.md", "testing.md"])
def test_the_contributors_pages_name_files_that_exist(page):
    paths = re.findall(r"`([\w-]+/[\w./-]*)`", prose_of(ROOT / "docs" / page))
    of_other_projects = {"crds/", "corpus/"}

    missing = {path for path in paths if not (ROOT / path).exists() and not (ROOT / "src/hwprofiles" / path).exists()}

    assert missing <= of_other_projects


def test_the_map_of_the_engine_has_every_package():
    packages = {path.stem for path in (ROOT / "src/hwprofiles/engine").iterdir() if not path.name.startswith("_")}

    assert set(re.findall(r"^\| \d+ \| `(\w+)`", section_of("contributing.md", "The engine"), re.M)) == packages


def test_the_manual_lists_doctors_checks_in_order():
    assert first_column(section_of("tasks/operate.md", "Check the installation")) == list(CHECKS)


def test_the_console_has_the_pages_that_the_manual_lists():
    listed = first_column(section_of("tasks/console.md", "Links to pages"))

    assert listed
    assert set(listed) <= {page.path for area in AREAS for page in area.ROUTES if "GET" in page.methods}


def test_the_example_policy_has_no_finding(hwp):
    assert "no findings" in hwp("lint", "--strict", ROOT / "examples/policy", check=True).stderr


def test_the_pre_commit_hook_passes_other_files_and_fails_a_broken_profile(hwp, tmp_path, monkeypatch):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    arguments = [*shlex.split(hook["entry"])[1:], *hook["args"]]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "package.json").write_text('{"name": "site"}')
    (tmp_path / "good.yaml").write_text(as_yaml(small_profile("good")))

    assert hwp(*arguments).returncode == 0
    (tmp_path / "bad.yaml").write_text(as_yaml(small_profile(enabled=True)))
    assert hwp(*arguments).returncode == 1
