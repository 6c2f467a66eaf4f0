"""Mistakes in the kinds of hwprofiles.dev that a cluster would refuse."""

import pytest

from hwprofiles.engine.lint.codes import LintCode
from hwprofiles.engine.lint.objects import lint_alone
from hwprofiles.model.profile_quota import PROFILE_QUOTA


def quota(since="2027-01-31"):
    return PROFILE_QUOTA.manifest("gpus", "team", spec={"profile": "gpu", "budget": {"gpuHours": 10, "since": since}})


def found_in(manifest):
    return [(finding.code, finding.path) for finding in lint_alone(manifest)]


@pytest.mark.parametrize("kind", ["profilequota", "ProfileQuota.", "ProfileQuotas", "settings", "Gpucluster"])
def test_a_misspelt_kind_is_an_error_only_in_our_group(kind):
    assert found_in(quota() | {"kind": kind}) == [(LintCode.UNKNOWN_API, ("kind",))]
    assert found_in(quota() | {"kind": kind, "apiVersion": "example.com/v1"}) == []


@pytest.mark.parametrize("since", ["31/01/2027", "2027-02-30"])
def test_a_budget_that_begins_on_no_day_is_an_error(since):
    assert found_in(quota()) == []
    assert found_in(quota(since)) == [(LintCode.INVALID_VALUE, ("spec", "budget", "since"))]
