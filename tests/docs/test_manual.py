"""The manual's links lead somewhere, and its guides work as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from hwprofiles.engine.doctor.checks import CHECKS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def section_of(page, heading):
    return (ROOT / "docs" / page).read_text().partition(f"# {heading}\n")[2].partition("\n## ")[0]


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


def test_the_contributors_page_names_files_that_exist():
    paths = re.findall(r"`([\w-]+/[\w./-]*)`", prose_of(ROOT / "docs/contributing.md"))
    of_other_projects = {"crds/", "corpus/"}

    missing = {path for path in paths if not (ROOT / path).exists() and not (ROOT / "src/hwprofiles" / path).exists()}

    assert missing == of_other_projects


def test_the_manual_lists_doctors_checks_in_order():
    section = section_of("tasks/operate.md", "Check the installation")

    assert re.findall(r"^\| `([\w-]+)` \|", section, flags=re.MULTILINE) == list(CHECKS)


@pytest.mark.long
def test_the_two_guides_run_as_written_on_the_samples(private_sandbox, tmp_path):
    cluster = private_sandbox(empty=False)
    path = os.pathsep.join(
        [str(cluster.kubeconfig.parent / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )

    def run(guide):
        script = "\n".join(re.findall(r"```sh\n(.*?)```", guide, flags=re.DOTALL))
        environment = {**os.environ, "PATH": path, "KUBECONFIG": str(cluster.kubeconfig)}
        result = subprocess.run(["sh", "-exc", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    assert "a100-large deleted" in run(section_of("tasks/manage-profiles.md", "First steps"))
    assert re.search(r"job/train +a100 +current", run((ROOT / "docs/tasks/run-workloads.md").read_text()))
