"""The manual's guides and examples work as they are written.

A guide's `sh` blocks are run, and each of its `text` blocks must be in their output. Sandboxes cost seconds, so the
tests of each kind share one, and build on those before them.
"""

import json
import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from hwprofiles.sandbox.folder import Folder
from tests.support.cluster import Cluster
from tests.support.commands import succeeded
from tests.support.manifests import report
from tests.support.sandboxes import discard_sandbox, start_sandbox
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def follow(page, folder, cluster=None, **variables):
    """Runs the page's commands in `folder`, which stands for a clone, and returns all that they print."""
    (folder / "examples").symlink_to(ROOT / "examples")
    script = re.sub(
        r"^(.*) # exits with 1$",
        r"status=0; \1 || status=$?; test $status = 1",
        "".join(blocks(page, "sh")),
        flags=re.M,
    )
    path = [Path(sys.executable).parent, *([cluster.folder.bin] if cluster else []), os.environ["PATH"]]
    environment = {
        **os.environ,
        "PATH": os.pathsep.join(map(str, path)),
        "KUBECONFIG": cluster.kubeconfig if cluster else os.devnull,
        "KUBECACHEDIR": folder / "cache",
        **variables,
    }
    command = ["bash", "-euo", "pipefail", "-c", f"exec 2>&1\n{script}"]
    output = succeeded(subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)).stdout
    assert [shown for shown in blocks(page, "text") if shown.strip() not in output] == [], output
    return output


def limits_of(cluster, profile):
    quotas = report(cluster.hwp("quota", "get", "-A", "-o", "json"))["quotas"]
    return {
        quota["project"]: each["limit"] for quota in quotas for each in quota["profiles"] if each["name"] == profile
    }


def kubeconfig_of(**clusters):
    merged = {"apiVersion": "v1", "kind": "Config", "clusters": [], "users": [], "contexts": []}
    for name, cluster in clusters.items():
        config = yaml.safe_load(cluster.kubeconfig.read_text())
        merged["clusters"].append({**config["clusters"][0], "name": name})
        merged["users"].append({**config["users"][0], "name": name})
        merged["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
    return json.dumps(merged)


@pytest.fixture(scope="class")
def tutorial_sandbox(tmp_path_factory):
    """The tutorial starts its own sandbox, in a folder that it makes under TMPDIR."""
    temporary = tmp_path_factory.mktemp("tutorial-sandbox")

    def sandboxes():
        return [Folder(state.parent) for state in temporary.glob("*/sandbox.json")]

    try:
        follow("docs/tutorial.md", tmp_path_factory.mktemp("clone"), TMPDIR=temporary)
        with closing(Cluster(*sandboxes())) as cluster:
            yield cluster
    finally:
        for folder in sandboxes():
            discard_sandbox(folder)


@pytest.fixture(scope="class")
def sample_sandbox(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("sample-sandbox"))
    try:
        start_sandbox(folder, empty=False)
        with closing(Cluster(folder)) as cluster:
            yield cluster
    finally:
        discard_sandbox(folder)


class TestOnTheTutorialsCluster:
    def test_the_tutorial_leaves_every_gpu_workload_on_a_profile_and_under_a_quota(self, tutorial_sandbox):
        workloads = report(tutorial_sandbox.hwp("workloads", "-A", "-o", "json"))["workloads"]

        assert {each["name"]: [profile["name"] for profile in each["profiles"]] for each in workloads} == {
            "chat": ["nvidia-l4"],
            "embedder": ["nvidia-l4"],
            "website": [],
            "detector": ["nvidia-h200"],
            "second": ["nvidia-h200"],
        }
        assert limits_of(tutorial_sandbox, "nvidia-h200") == {"vision": 8, "language": 2}

    def test_the_example_policy_lints_applies_and_gives_a_student_one_gpu(self, tutorial_sandbox, tmp_path):
        cluster = tutorial_sandbox

        follow("examples/README.md", tmp_path, cluster)

        def waiting():
            line = report(cluster.hwp("queue", "list", "-n", "class-ml101", "-o", "json"))["waiting"]
            return [(each["name"], each["person"], each["code"]) for each in line]

        eventually(lambda: waiting() == [("thesis", "sample-student", "person-limit")])
        assert limits_of(cluster, "class-gpu") == {"class-ml101": 8}
        eventually(lambda: cluster.hwp("doctor", "--strict", check=True))

    def test_the_gitops_guide_takes_that_policy_to_a_second_cluster(self, tutorial_sandbox, private_sandbox, tmp_path):
        staging, production = tutorial_sandbox, private_sandbox()
        (tmp_path / "kubeconfig").write_text(kubeconfig_of(staging=staging, production=production))
        (tmp_path / "gitconfig").write_text("[user]\nname = Sample Admin\nemail = admin@example.com\n")

        follow(
            "docs/tasks/gitops.md",
            tmp_path,
            staging,
            KUBECONFIG=tmp_path / "kubeconfig",
            GIT_CONFIG_GLOBAL=tmp_path / "gitconfig",
        )

        exported = [cluster.hwp("export", "--all", check=True).stdout for cluster in (staging, production)]
        assert exported[0] == exported[1]
        assert "kind: ProfileQuota" in exported[1]

    def test_the_bill_has_a_cost_for_each_cost_centre(self, tutorial_sandbox):
        """It comes last, so that the others use the time until the controller stores the totals."""

        def charged():
            rows = report(tutorial_sandbox.hwp("usage", "--by", "label:cost-centre", "-o", "json"))["usage"]
            return {row["labels"].get("cost-centre") for row in rows if row["cost"]}

        eventually(lambda: charged() >= {"research", "product"})


class TestOnTheSamples:
    def test_a_profile_is_made_changed_and_removed(self, sample_sandbox, tmp_path):
        output = follow("docs/tasks/manage-profiles.md", tmp_path, sample_sandbox)

        assert "current -> outdated" in output
        assert "1 refreshed" in output
        assert "a100-large deleted" in output

    def test_scripts_and_a_manifest_run(self, sample_sandbox, tmp_path):
        output = follow("docs/tasks/run-workloads.md", tmp_path, sample_sandbox)
        sample_sandbox.kubectl("delete", "jobs", "--all", "-n", "vision")

        assert re.search(r"job/train +a100 +current", output)

    def test_one_model_is_shared_between_three_teams(self, sample_sandbox, tmp_path):
        follow("docs/tasks/share-gpus.md", tmp_path, sample_sandbox)

        assert limits_of(sample_sandbox, "a100") == {"vision": 8, "language": 6, "speech": 2}
        [moved] = report(sample_sandbox.hwp("workloads", "-n", "language", "-o", "json"))["workloads"]
        assert (moved["profiles"][0]["name"], moved["state"]) == ("a100", "current")
