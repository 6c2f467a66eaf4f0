"""The commands of docs/tasks/gitops.md, and the pre-commit hook, run as they are written."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from hwprofiles.kube.errors import NotFoundError
from hwprofiles.model.api import HARDWARE_PROFILE
from tests.support.commands import succeeded
from tests.support.manifests import as_yaml, parsed
from tests.support.profiles import small_profile

ROOT = Path(__file__).parents[2]


def kubeconfig_of(**clusters):
    merged = {"apiVersion": "v1", "kind": "Config", "clusters": [], "users": [], "contexts": []}
    for name, cluster in clusters.items():
        config = yaml.safe_load(cluster.kubeconfig.read_text())
        merged["clusters"].append({**config["clusters"][0], "name": name})
        merged["users"].append({**config["users"][0], "name": name})
        merged["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
    return json.dumps(merged)


@pytest.mark.long
def test_the_guide_takes_a_profile_through_git_to_a_second_cluster(cluster, private_sandbox, tmp_path):
    production = private_sandbox()
    (tmp_path / "kubeconfig").write_text(kubeconfig_of(staging=cluster, production=production))
    (tmp_path / "gitconfig").write_text("[user]\nname = Sample Admin\nemail = admin@example.com\n")
    environment = {
        **os.environ,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), str(cluster.folder.bin), os.environ["PATH"]]),
        "KUBECONFIG": str(tmp_path / "kubeconfig"),
        "KUBECACHEDIR": str(tmp_path / "cache"),
        "GIT_CONFIG_GLOBAL": str(tmp_path / "gitconfig"),
    }
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tasks/gitops.md").read_text(), re.DOTALL))

    try:
        run = subprocess.run(["bash", "-euc", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
        succeeded(run)
        exports = [each.hwp("export", "a100", check=True).stdout for each in (cluster, production)]
    finally:
        with suppress(NotFoundError):
            cluster.client.delete(HARDWARE_PROFILE, "a100", "kube-public")

    assert exports[0] == exports[1] == (tmp_path / "checkout/profiles/kube-public/a100.yaml").read_text()
    assert parsed(exports[1])[0]["spec"]["identifiers"][-1]["defaultCount"] == 2


def test_the_pre_commit_hook_passes_other_files_and_fails_a_broken_profile(hwp, tmp_path, monkeypatch):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    arguments = [*shlex.split(hook["entry"])[1:], *hook["args"]]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "package.json").write_text('{"name": "site"}')
    (tmp_path / "good.yaml").write_text(as_yaml(small_profile("good")))

    assert hwp(*arguments).returncode == 0
    (tmp_path / "bad.yaml").write_text(as_yaml(small_profile(enabled=True)))
    assert hwp(*arguments).returncode == 1
