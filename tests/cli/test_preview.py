"""What `hwp diff` says of a change of policy, beyond its workloads. The console's forms show the same warnings."""

import json

import pytest

from hwprofiles.manifests import kustomize
from tests.engine.quotas.test_line import held, waiting
from tests.support.fit import run_on
from tests.support.manifests import report
from tests.support.objects import kueue, manifest, settings
from tests.support.profiles import GPU, profile, queue_profile
from tests.support.sharing import model_node, model_profile, namespace, priority_class, profile_quota
from tests.support.workloads import deployment

DEFAULT = "hwprofiles.dev/default-profile"
CLUSTER = [
    model_profile("h100", projects="team", stop_workbenches_after="12h"),
    model_profile("v100", replaced_by="a10"),
    model_profile("a10"),
    *map(model_node, ("h100", "v100", "a10")),
    namespace("team", {DEFAULT: "h100"}),
    namespace("other"),
    priority_class("high"),
    manifest("hwprofiles.dev/v1", "ProfileQuota", "h100", "team", spec={"profile": "h100", "gpus": 16}),
]
H100 = {"projects": "team", "stop_workbenches_after": "12h"}


def diff(tmp_path, written, *more):
    (path := tmp_path / "new.yaml").write_text("\n---\n".join(map(json.dumps, written)))
    return report(run_on([*CLUSTER, *more], "diff", "-f", path, "-o", "json"))


@pytest.mark.parametrize(
    ("written", "code", "words"),
    [
        (model_profile("h100", disabled=True, **H100), "default-profiles", 'project "team" is disabled'),
        (model_profile("h100", disabled=True, **H100), "workbench-limits", "12h"),
        (model_profile("h100", disabled=True, **H100), "profile-quotas", "a quota in team"),
        (model_profile("a10", disabled=True), "successors", "kube-public/v100"),
        (model_profile("a10", model="a01"), "capacity", "kube-public/a10"),
        (model_profile("a10", replaced_by="a10"), "successors", "a10 -> a10"),
        (model_profile("a10", replaced_by="b200"), "successors", "b200"),
        (model_profile("a10", projects="taem"), "audiences", 'Did you mean "team"?'),
        (model_profile("a10", priority_class="hihg"), None, 'Did you mean "high"?'),
        (model_profile("a10", namespace="team"), "visibility", "team/a10 hides kube-public/a10"),
        (model_profile("open", model="h100"), "audiences", "kube-public/open"),
        (model_profile("own", model="h100", namespace="other"), "audiences", "other/own gives its project"),
        (model_profile("a10", stop_idle_workbenches_after="2h"), "workbench-limits", "as idle after 2h"),
        (model_profile("h100", projects="team", stop_workbenches_after="1h"), "workbench-limits", "counts from now"),
        (namespace("team", {DEFAULT: "a10"}), "default-profiles", "from h100 to a10"),
        (namespace("other", {DEFAULT: "h100"}), "default-profiles", "is for other projects"),
    ],
)
def test_a_change_is_told_what_it_breaks(tmp_path, written, code, words):
    warnings = diff(tmp_path, [written])["warnings"]

    assert [each for each in warnings if code in (None, each["code"]) and words in each["message"]], warnings


def test_what_was_wrong_before_is_not_laid_at_a_harmless_change(tmp_path):
    assert diff(tmp_path, [model_profile("a10", title="New name")], model_profile("nowhere"))["warnings"] == []


def test_stricter_settings_name_the_workloads_that_could_not_be_created_again(tmp_path):
    result = diff(tmp_path, [settings(requireProfile="Always")], deployment(None, cpu="1"))

    assert [each["ifCreated"]["verdict"] for each in result["workloads"]] == ["refused"]


def test_the_whole_policy_has_or_names_all_that_its_profiles_need():
    templates = [manifest("resource.k8s.io/v1", "ResourceClaimTemplate", name, "team", spec={}) for name in ("a", "b")]
    profiles = [profile("dra", {"cpu": "1:1"}, dra={"resourceClaimTemplateName": "a"}), queue_profile(priority="low")]

    result = run_on([*profiles, *templates], "export", "--all", "-o", "json")

    assert [each["metadata"]["name"] for each in report(result)["items"]] == ["a", "dra", "queued"]
    assert ['LocalQueue "team"' in result.stderr, 'WorkloadPriorityClass "low"' in result.stderr] == [True, True]


@pytest.mark.parametrize(
    ("limits", "said"),
    [
        ({"gpus": 2}, [f'pods hold 4 {GPU} of profile "h100", and the limit would be 2']),
        ({"gpus": 1}, ["the limit would be 1", "1 waiting pod would never fit"]),
        ({"gpus": 4, "perPerson": 3}, ["for each person would be exceeded by ada"]),
        ({"gpus": 5}, []),
    ],
)
def test_a_quota_cut_says_what_it_holds_back(tmp_path, limits, said):
    result = diff(tmp_path, [profile_quota(**limits)], held("running", 4), waiting("next", 2))

    assert [each["change"] for each in result["quotas"]] == ["changed"]
    assert all(words in each["message"] for words, each in zip(said, result["warnings"], strict=True))


def test_a_raised_quota_says_what_starts(tmp_path):
    (path := tmp_path / "new.json").write_text(json.dumps(profile_quota(gpus=6)))
    today = [*CLUSTER, profile_quota(gpus=4), held("running", 4), waiting("next", 2)]

    assert "This lets 1 waiting pod go" in run_on(today, "diff", "-f", path).stdout


def test_a_cut_of_the_default_quota_names_the_projects_that_hold_more(tmp_path):
    before, after = (model_profile("a10", default_quota=f"gpus={gpus}") for gpus in (16, 2))

    [warning] = diff(tmp_path, [after], before, held("running", 4, on="a10"))["warnings"]

    assert warning["message"].startswith('In project "team", pods hold 4')


def test_the_projects_without_a_limit_are_named_for_the_first_quota_and_not_again(tmp_path):
    first, second = (profile_quota("a10", namespace=project, gpus=4) for project in ("team", "other"))

    assert [each["code"] for each in diff(tmp_path, [first], namespace("third"))["warnings"]] == ["profile-quotas"]
    assert diff(tmp_path, [second], namespace("third"), first)["warnings"] == []


def test_a_project_that_is_shut_out_is_not_said_to_lose_its_limit(tmp_path):
    before = model_profile("a10", default_quota="gpus=8")
    after = model_profile("a10", default_quota="gpus=4", projects="other")

    warnings = diff(tmp_path, [after], before, held("running", 4, on="a10"))["warnings"]

    assert "quotas" not in [each["code"] for each in warnings]


def test_the_changed_fields_of_the_settings_are_named(tmp_path):
    result = diff(tmp_path, [settings(profileOrder=["a10"], currency="EUR")], settings(currency="EUR"))

    assert result["changedSettings"] == ["profileOrder"]


def test_without_files_a_kustomization_is_the_policy_as_it_would_be(tmp_path, monkeypatch):
    monkeypatch.setattr(kustomize, "build", lambda folder: (json.dumps(model_profile("b200")), folder))

    [edit] = report(run_on(CLUSTER, "diff", "-k", tmp_path, "-o", "json"))["profiles"]

    assert (edit["name"], edit["change"]) == ("b200", "new")


def test_a_longer_time_limit_is_a_change_that_needs_no_warning(tmp_path):
    result = diff(tmp_path, [model_profile("h100", projects="team", stop_workbenches_after="24h")])

    assert ([each["change"] for each in result["profiles"]], result["warnings"]) == (["changed"], [])


def test_a_disabled_profile_s_every_time_limit_is_named(tmp_path):
    limits = {"stop_idle_workbenches_after": "2h", "max_runtime": "48h"}

    found = diff(tmp_path, [model_profile("t4", disabled=True, **limits)], model_profile("t4", **limits))["warnings"]

    assert [each["code"] for each in found].count("workbench-limits") == 2


LENT = [
    queue_profile("t4", "t4", annotations={"hwprofiles.dev/flavor": "t4", "hwprofiles.dev/projects": "team"}),
    kueue("ResourceFlavor", "t4", nodeLabels={"accelerator": "t4"}),
]


@pytest.mark.parametrize("kept", [LENT, [model_profile("t4", projects="team", disabled=True)]])
def test_a_new_profile_reopens_also_the_nodes_of_one_that_is_lent_or_disabled(tmp_path, kept):
    found = diff(tmp_path, [model_profile("open", model="t4")], model_node("t4"), *kept)["warnings"]

    assert [each["code"] for each in found] == ["audiences"]


def test_a_default_quota_that_a_lent_profile_would_bypass_is_named(tmp_path):
    sibling = model_profile("t4-large", model="t4", projects="team", default_quota="gpus=2")

    found = diff(tmp_path, [sibling], model_node("t4"), *LENT)["warnings"]

    [bypassed] = (each["message"] for each in found if each["code"] == "profile-quotas")
    assert "would not wait for this quota" in bypassed


def test_the_menu_says_which_profile_the_project_has_no_queue_for():
    menu = [queue_profile("here", "gpus"), queue_profile("elsewhere", "other"), kueue("LocalQueue", "gpus", "team")]

    said = run_on(menu, "list", "-n", "team").stderr

    assert ('profile "elsewhere"' in said, 'profile "here"' in said) == (True, False)
