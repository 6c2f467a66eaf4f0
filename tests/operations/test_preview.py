"""What the one preview says of a change of policy, here for files."""

import json

import pytest

from hwprofiles.model import names
from tests.engine.quotas.test_line import held, waiting
from tests.support.commands import run_hwp
from tests.support.manifests import as_list, report
from tests.support.profiles import GPU
from tests.support.sharing import model_node, model_profile, namespace, priority_class, profile_quota

PROJECTS = (namespace("team"), namespace("other"), namespace("third"))
TODAY = (model_profile("h100"), model_profile("t4"), model_node("h100", 16), model_node("t4"), *PROJECTS)
BUSY = (held("running", 4), waiting("next", 2))


@pytest.fixture
def diff(tmp_path):
    def run(stored, written, *flags):
        (tmp_path / "now.json").write_text(as_list(*TODAY, *stored))
        return run_hwp("diff", "-f", "-", "--from", tmp_path / "now.json", *flags, stdin=json.dumps(written))

    return run


def warnings_in(result):
    return [(each["code"], each["message"]) for each in report(result)["warnings"]]


@pytest.mark.parametrize(
    ("limits", "said"),
    [
        ({"gpus": 2}, [f'pods hold 4 {GPU} of profile "h100", and the limit would be 2']),
        ({"gpus": 1}, ["the limit would be 1", "1 waiting pod would never fit"]),
        ({"gpus": 4, "perPerson": 3}, ["for each person would be exceeded by ada"]),
        ({"gpus": 5}, []),
    ],
)
def test_a_lowered_quota_says_what_it_holds_back(diff, limits, said):
    result = diff([profile_quota(gpus=4), *BUSY], profile_quota(**limits), "-o", "json")

    assert [each["change"] for each in report(result)["quotas"]] == ["changed"]
    assert all(part in message for part, (_, message) in zip(said, warnings_in(result), strict=True))


def test_a_raised_quota_says_what_starts(diff):
    assert "This lets 1 waiting pod go" in diff([profile_quota(gpus=4), *BUSY], profile_quota(gpus=6)).stdout


def test_a_lowered_default_quota_names_the_projects_that_hold_more(diff):
    before, after = (model_profile("h100", default_quota=f"gpus={gpus}") for gpus in (16, 2))

    [(code, message)] = warnings_in(diff([before, held("running", 4)], after, "-o", "json"))

    assert (code, message.startswith('In project "team", pods hold 4')) == ("quotas", True)


def test_the_projects_without_a_limit_are_named_for_the_first_quota_and_not_again(diff):
    first = warnings_in(diff([], profile_quota(gpus=4), "-o", "json"))
    second = warnings_in(diff([profile_quota(gpus=4)], profile_quota(namespace="other", gpus=4), "-o", "json"))

    assert ([code for code, _ in first], second) == (["profile-quotas"], [])


@pytest.mark.parametrize(
    ("written", "code"),
    [
        (model_profile("h100", model="no-such-model"), "capacity"),
        (model_profile("h100", priority_class="missing"), "profile-quotas"),
        (model_profile("h100", replaced_by="missing"), "successors"),
        (model_profile("h100", projects="taem"), "audiences"),
        (model_profile("h100", namespace="team"), "visibility"),
        (model_profile("t4", disabled=True), "default-profiles"),
        (namespace("third", {names.DEFAULT_PROFILE_LABEL: "h100"}), "default-profiles"),
    ],
)
def test_what_doctor_would_find_afterwards_is_said_beforehand(diff, written, code):
    stored = [namespace("third", {names.DEFAULT_PROFILE_LABEL: "t4"}), priority_class("other")]

    assert code in dict(warnings_in(diff(stored, written, "-o", "json")))
