import json
import os
import subprocess
import sys

import click
import pytest

from hwprofiles.cli import main
from hwprofiles.engine.profiles.edit import ProfileEdit
from hwprofiles.engine.profiles.export import fingerprint
from hwprofiles.model.api import HARDWARE_PROFILE
from hwprofiles.operations import profiles
from hwprofiles.sandbox.lifecycle import SAMPLES
from tests.support.cluster import unique
from tests.support.manifests import as_yaml, parsed
from tests.support.profiles import GPU_TOLERATION, identifier, in_queue, on_nodes, small_profile
from tests.support.waiting import eventually
from tests.support.workloads import deployment

A100 = (
    *("--display-name", "A100", "--description", "yes", "--visibility", "workbench"),
    *("--cpu", "500m:8:", "--memory", "16Gi:32Gi:128Gi", "--accelerator", "nvidia.com/gpu=2"),
    *("--default-limit", "memory=64Gi", "--node-selector", "gpu=true", "--toleration", "nvidia.com/gpu:NoSchedule"),
    *("--toleration", "team=a:NoExecute:60"),
)


def stored(cluster, name, namespace):
    return cluster.client.find(HARDWARE_PROFILE, name, namespace)


@pytest.fixture
def global_name(cluster):
    return cluster.create(small_profile(unique("global"), namespace="kube-public"))["metadata"]["name"]


def test_flags_make_the_whole_profile(cluster, project):
    result = cluster.hwp("create", "a100", "-n", project, *A100, check=True)

    made = stored(cluster, "a100", project)
    assert result.stdout == f"profile {project}/a100 created\n"
    assert made["metadata"]["annotations"].pop("opendatahub.io/modified-date")
    assert made["metadata"]["annotations"] == {
        "opendatahub.io/display-name": "A100",
        "opendatahub.io/description": "yes",
        "opendatahub.io/dashboard-feature-visibility": '["workbench"]',
        "hwprofiles.dev/default-limits": '{"memory": "64Gi"}',
    }
    lasting = {"key": "team", "operator": "Equal", "value": "a", "effect": "NoExecute", "tolerationSeconds": 60}
    assert made["spec"] == {
        "identifiers": [
            {"identifier": "cpu", "displayName": "CPU", "resourceType": "CPU", "minCount": "500m", "defaultCount": 8},
            identifier("memory", "16Gi", "32Gi", "128Gi", displayName="Memory", resourceType="Memory"),
            identifier("nvidia.com/gpu", 2, 2, 2, resourceType="Accelerator"),
        ],
        "scheduling": on_nodes(nodeSelector={"gpu": "true"}, tolerations=[GPU_TOLERATION, lasting]),
    }


def test_a_profile_is_global_unless_a_project_is_named_and_a_dry_run_stores_nothing(cluster):
    result = cluster.hwp("create", "not-kept", "--cpu", "1", "--dry-run", check=True)

    assert result.stdout == "profile kube-public/not-kept created (dry run)\n"
    assert stored(cluster, "not-kept", "kube-public") is None


def test_create_never_overwrites(cluster, global_name):
    result = cluster.hwp("create", global_name, "--cpu", "9")

    assert (result.returncode, "already has" in result.stderr) == (1, True)
    assert stored(cluster, global_name, "kube-public")["spec"] == small_profile()["spec"]


BAD_FLAGS = {
    "two parts": (["--cpu", "1:4"], 2, "MIN:DEFAULT:MAX"),
    "no name": (["--accelerator", "1:1:8"], 2, "nvidia.com/gpu=1:1:8"),
    "nothing": ([], 2, "would give nothing"),
    "unit": (["--memory", "32GB"], 1, "Did you mean 32Gi?"),
    "order": (["--cpu", "8:4:2"], 1, "above its maxCount"),
    "half a gpu": (["--accelerator", "nvidia.com/gpu=0.5"], 1, "devices come whole"),
    "queue and nodes": (["--queue", "q", "--node-selector", "a=b"], 1, "both kueue and node"),
    "priority alone": (["--cpu", "1", "--priority", "high"], 1, "localQueueName"),
    "visibility": (["--cpu", "1", "--visibility", "pipelines"], 2, "model-serving"),
    "no unit": (["--memory", "32"], 0, "Did you mean 32Gi?"),
}


@pytest.mark.parametrize("case", BAD_FLAGS)
def test_a_mistaken_flag_is_explained(hwp, case):
    flags, status, words = BAD_FLAGS[case]

    result = hwp("create", "a", "--local", *flags)

    assert (result.returncode, words in result.stderr) == (status, True), result.stderr


def test_an_update_names_the_workloads_that_it_would_refuse(cluster, project):
    cluster.hwp("create", "small", "-n", project, "--cpu", "1:1:8", check=True)
    body = deployment("small", name="big", namespace=project, replicas=0, resources={"requests": {"cpu": "6"}})
    eventually(lambda: cluster.kubectl("create", "-f", "-", stdin=body, check=False).returncode == 0)

    wider, narrower = (cluster.hwp("update", "small", "-n", project, "--cpu", f"1:1:{most}") for most in (9, 4))

    assert ("deployment/big" in wider.stderr, "deployment/big" in narrower.stderr) == (False, True)


def test_an_update_changes_what_it_names_and_keeps_what_others_wrote(cluster, project):
    theirs = {"labels": {"team": "a"}, "annotations": {"example.com/x": "y", "opendatahub.io/description": "old"}}
    resources = identifier(displayName="Cores"), identifier("memory", "1Gi", "1Gi", "1Gi")
    cluster.create(
        small_profile(ranges=list(resources), namespace=project, scheduling=on_nodes(nodeSelector={"a": "b"}), **theirs)
    )
    flags = ("--cpu", "2:4:8", "--remove-resource", "memory", "--description", "", "--clear-placement", "--queue", "q")

    cluster.hwp("update", "small", "-n", project, *flags, check=True)

    changed = stored(cluster, "small", project)
    assert changed["metadata"]["labels"] == {"team": "a"}
    assert changed["metadata"]["annotations"].keys() == {"example.com/x", "opendatahub.io/modified-date"}
    cores = identifier("cpu", 2, 4, 8, displayName="Cores", resourceType="CPU")
    assert changed["spec"] == {"identifiers": [cores], "scheduling": in_queue("q")}
    assert cluster.hwp("update", "small", "-n", project, "--cpu", "2:4:8").stdout.endswith("unchanged\n")


class Interrupted:
    """A client before whose first write someone else writes."""

    def __init__(self, client, **patch):
        self._client, self._patches = client, [patch]

    def __getattr__(self, name):
        return getattr(self._client, name)

    def replace(self, api, body, **options):
        for patch in self._patches:
            self._client.patch(api, body["metadata"]["name"], body["metadata"]["namespace"], **patch)
        self._patches = []
        return self._client.replace(api, body, **options)


def test_a_change_between_reading_and_writing_is_reported_not_overwritten(cluster, project):
    cluster.create(small_profile(namespace=project))
    theirs = {"opendatahub.io/description": "theirs"}
    client = Interrupted(cluster.client, patch={"metadata": {"annotations": theirs}})

    with pytest.raises(profiles.ChangedMeanwhileError):
        profiles.update(client, project, "small", ProfileEdit(description="mine"))

    assert stored(cluster, "small", project)["metadata"]["annotations"] == theirs


def test_a_new_status_is_no_concurrent_change(cluster, project):
    seen = fingerprint(cluster.create(small_profile(namespace=project)))
    client = Interrupted(cluster.client, patch={"status": {"pods": 99}}, subresource="status")

    saved = profiles.update(client, project, "small", ProfileEdit(description="mine"), based_on=seen)

    assert saved.manifest["metadata"]["annotations"]["opendatahub.io/description"] == "mine"


def test_a_profile_edited_while_the_question_stood_is_not_deleted(cluster, project):
    seen = fingerprint(cluster.create(small_profile(namespace=project)))
    cluster.hwp("update", "small", "-n", project, "--cpu", "3", check=True)

    with pytest.raises(profiles.ChangedMeanwhileError):
        profiles.delete(cluster.client, project, "small", based_on=seen)


def test_a_copy_into_a_project_does_not_belong_to_the_tool_that_owns_the_original(cluster, project):
    labels = {"team": "a", "app.kubernetes.io/instance": "argo-app"}
    annotations = {"opendatahub.io/display-name": "Small", "argocd.argoproj.io/tracking-id": "x"}
    name = unique("global")
    cluster.create(small_profile(name, namespace="kube-public", labels=labels, annotations=annotations))

    cluster.hwp("duplicate", name, "--to", project, "--queue", "gpus", check=True)

    copy = stored(cluster, name, project)
    assert copy["spec"] == small_profile(scheduling=in_queue())["spec"]
    assert copy["metadata"]["labels"] == {"team": "a"}
    assert copy["metadata"]["annotations"].keys() == {"opendatahub.io/display-name", "opendatahub.io/modified-date"}


def test_disable_and_enable_show_in_the_list(cluster, global_name):
    def state():
        return next(row for row in cluster.hwp("list").stdout.splitlines() if global_name in row).split()[-1]

    cluster.hwp("disable", global_name, check=True)
    assert state() == "disabled"
    cluster.hwp("enable", global_name, check=True)
    assert state() == "enabled"


@pytest.mark.parametrize(
    ("flag", "warning"),
    [
        ("--replaced-by=nope", 'Its successor "nope" is no profile'),
        ("--pod-priority-class=nope", 'There is no PriorityClass "nope"'),
        ("--projects=defualt", 'is for "defualt", which is no project. Did you mean "default"?'),
    ],
)
def test_a_name_that_matches_nothing_is_saved_with_a_warning(cluster, global_name, flag, warning):
    assert warning in cluster.hwp("update", global_name, flag, check=True).stderr


def test_fit_says_that_a_profile_takes_no_new_workloads(cluster, global_name):
    cluster.hwp("update", global_name, "--pod-priority-class=nope", check=True)
    cluster.hwp("disable", global_name, "--replaced-by=next", check=True)

    printed = cluster.hwp("fit", global_name).stdout

    assert f'{global_name} is disabled, and replaced by "next".' in printed
    assert 'There is no PriorityClass "nope"' in printed


@pytest.mark.parametrize(("answer", "status"), [("y\n", 0), ("\n", 1), ("", 2)])
def test_delete_asks_first(cluster, global_name, answer, status):
    result = cluster.hwp("delete", global_name, stdin=answer)

    assert (result.returncode, f"Delete kube-public/{global_name}?" in result.stderr) == (status, True)
    assert (stored(cluster, global_name, "kube-public") is None) == (status == 0)


def test_delete_names_the_workloads_that_use_the_profile(cluster, project):
    cluster.create(small_profile(namespace=project))
    for name, annotations in {"user": {"opendatahub.io/hardware-profile-name": "small"}, "other": {}}.items():
        metadata = {"name": name, "namespace": project, "annotations": annotations}
        spec = {"containers": [{"name": "main", "image": "example.com/any:1"}]}
        cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})

    result = cluster.hwp("delete", "small", "-n", project, "--dry-run", check=True)

    assert f"small is used by 1 workload:\n  {project}/pod/user\n" in result.stderr
    assert stored(cluster, "small", project)


def test_naming_a_project_never_changes_the_global_profile(cluster, project, global_name):
    result = cluster.hwp("delete", global_name, "-n", project, "--yes")

    assert (result.returncode, "-n kube-public" in result.stderr) == (1, True)
    assert stored(cluster, global_name, "kube-public")


def test_a_typo_gets_a_suggestion_and_changes_nothing(cluster, global_name):
    result = cluster.hwp("disable", global_name, global_name[:-1])

    assert (result.returncode, f'Did you mean "{global_name}"?' in result.stderr) == (1, True)
    assert "annotations" not in stored(cluster, global_name, "kube-public")["metadata"]


def test_someone_with_only_edit_reads_their_menu_but_cannot_write_it(cluster, project, user, global_name):
    cluster.create(small_profile("ours", namespace=project))
    other = cluster.make_project()
    cluster.create(small_profile("theirs", namespace=other))

    listed = json.loads(cluster.hwp("list", "-n", project, "-o", "json", user=user, check=True).stdout)
    described = cluster.hwp("describe", "ours", "-n", project, user=user, check=True)
    elsewhere = cluster.hwp("list", "-n", other, user=user, check=True)
    written = cluster.hwp("update", "ours", "-n", project, "--cpu", "64", user=user)

    assert {item["metadata"]["name"] for item in listed["items"]} >= {"ours", global_name}
    assert "opendatahub.io/hardware-profile-name: ours" in described.stdout
    assert "theirs" not in elsewhere.stdout
    assert "only the global ones" in elsewhere.stderr
    assert (written.returncode, "platform admins" in written.stderr) == (1, True)


def test_the_list_is_in_menu_order_and_its_text_cannot_drive_a_terminal(hwp):
    loud = small_profile("gpu-10", annotations={"opendatahub.io/display-name": "\x1b[2J[red]"})
    broken = small_profile("gpu-2", [identifier("nvidia.com/gpu", 4, 4, 2)])

    result = hwp("list", "--from", "-", stdin=json.dumps(loud) + json.dumps(broken), check=True)

    assert result.stdout == (
        "NAME     DISPLAY NAME   NAMESPACE     CPU       MEMORY   ACCELERATORS             STATE\n"
        "gpu-2    GPU 2          kube-public   -         -        4 (4-2) nvidia.com/gpu   invalid\n"
        "gpu-10   \\x1b[2J[red]   kube-public   2 (1-4)   -        -                        enabled\n"
    )


@pytest.mark.parametrize(
    ("manifest", "warning"),
    [
        (
            small_profile(ranges=[identifier("memory", "32GB")]),
            '<stdin>:9: minCount of "memory": "32GB" is not a quantity',
        ),
        ({**small_profile(), "kind": "hardwareprofile"}, '<stdin>:2: There is no kind "hardwareprofile"'),
    ],
    ids=["amount", "kind"],
)
def test_a_file_that_a_cluster_would_refuse_is_not_listed_without_a_word(hwp, manifest, warning):
    assert warning in hwp("list", "--from", "-", stdin=as_yaml(manifest)).stderr


def test_on_a_narrow_terminal_whole_columns_go_before_any_word_is_broken(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")

    main.run(["list", "--from", str(SAMPLES / "30-profiles.yaml")])

    header, *rows = click.unstyle(capsys.readouterr().out).splitlines()
    assert header.split() == ["NAME", "CPU", "MEMORY", "ACCELERATORS", "STATE"]
    assert all(len(row) <= 80 and row.split()[-1] == "enabled" for row in rows)


def test_local_create_prints_a_manifest_that_lint_accepts(hwp):
    printed = hwp("create", "a100", "--local", *A100, check=True).stdout

    assert parsed(printed)[0]["metadata"]["name"] == "a100"
    assert hwp("lint", "--strict", "-", stdin=printed).returncode == 0


def test_the_shell_completes_profile_names_and_stays_quiet_without_a_cluster(hwp, cluster, global_name):
    words = {"_HWP_COMPLETE": "bash_complete", "COMP_WORDS": f"hwp describe {global_name[:-2]}", "COMP_CWORD": "2"}

    def offered(**env):
        command = [sys.executable, "-m", "hwprofiles"]
        return subprocess.check_output(command, env={**os.environ, **words, **env}, stderr=subprocess.STDOUT, text=True)

    assert offered(KUBECONFIG=str(cluster.kubeconfig)) == f"plain,{global_name}\n"
    assert offered().strip() == ""
    assert "_HWP_COMPLETE=bash_complete" in hwp("completion", "bash", check=True).stdout


def test_duplicate_makes_a_copy_in_each_project_or_in_none(cluster, project):
    cluster.make_node()  # A copy that could run nowhere would get a warning.
    original = cluster.create(small_profile(namespace=project))
    first, second = cluster.make_project(), cluster.make_project()
    duplicate = ("duplicate", "small", "-n", project, "--to", first, "--to")

    assert cluster.hwp(*duplicate, f"{second}-typo").returncode == 1
    assert cluster.client.find(HARDWARE_PROFILE, "small", first) is None

    assert "Warning" not in cluster.hwp(*duplicate, second, check=True).stderr
    assert [stored(cluster, "small", each)["spec"] for each in (first, second)] == [original["spec"]] * 2


def test_a_claim_template_and_shares_go_through_every_command_and_both_versions(cluster, project, hwp):
    def run(*arguments, stdin=""):
        return cluster.hwp(*arguments, "-n", project, stdin=stdin, check=True).stdout

    run("create", "dra", "--resource-claim-template", "gpus")
    run("update", "dra", "--cpu", "1:2:64", "--default-per-accelerator", "cpu=8", "--accelerator-memory", "80Gi")
    run("duplicate", "dra", "copy")
    [exported] = parsed(run("export", "copy"))
    older = exported | {"apiVersion": "infrastructure.opendatahub.io/v1alpha1"}
    run("delete", "copy", "--yes")
    cluster.kubectl("apply", "-f", "-", stdin=older)

    copy = stored(cluster, "copy", project)
    assert copy["spec"]["dra"] == {"resourceClaimTemplateName": "gpus"}
    assert copy["metadata"]["annotations"]["hwprofiles.dev/default-per-accelerator"] == "cpu=8"
    assert "gpus" in run("describe", "copy")
    assert hwp("lint", "-", stdin=as_yaml(older)).returncode == 0
    run("update", "copy", "--resource-claim-template", "")
    assert "dra" not in stored(cluster, "copy", project)["spec"]


@pytest.mark.parametrize("name", ["", "Not_A_Name"])
def test_a_claim_template_needs_a_name_that_one_can_have(hwp, name):
    profile = small_profile(dra={"resourceClaimTemplateName": name})

    findings = json.loads(hwp("lint", "-", "-o", "json", stdin=as_yaml(profile)).stdout)["findings"]

    assert [each["code"] for each in findings if each["severity"] == "error"] == ["invalid-claim-template"]
