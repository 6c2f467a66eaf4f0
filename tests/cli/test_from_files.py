"""Slips in the files that `--from` reads."""

import pytest

from tests.engine.doctor.test_doctor import gpu_node, placed_profile
from tests.support.manifests import as_list

NODE = """\
apiVersion: v1
kind: Node
metadata: {name: a}
status:
  allocatable:
    cpu: 4
    memory: 32Gi
"""
QUOTA = """\
apiVersion: hwprofiles.dev/v1
kind: ProfileQuota
metadata: {name: a100, namespace: vision}
spec:
  profile: a100
  gpus: 8
  budget: {gpuHours: 100, since: "2027-01-31"}
"""
READING_QUOTAS = pytest.mark.parametrize("command", ["quota get -A", "quota migrate", "queue list"])


@pytest.mark.parametrize("kind", ["NODE", "node", "Node."])
def test_a_misspelled_kind_is_not_left_out_in_silence(hwp, kind):
    result = hwp("fit", "--from", "-", stdin=NODE.replace("Node", kind))

    assert f':2: There is no kind "{kind}", so such objects are left out. Use Node.' in result.stderr


def test_an_amount_that_is_no_quantity_is_reported_at_its_own_line(hwp):
    result = hwp("fit", "--from", "-", stdin=NODE.replace("32Gi", "32GB"))

    assert result.returncode == 2
    assert ':7: this Node cannot be read: "32GB" is not a quantity. Did you mean 32Gi?' in result.stderr


@READING_QUOTAS
@pytest.mark.parametrize(("right", "wrong", "line"), [("ProfileQuota", "profilequota", 2), ("gpus:", "gpu:", 6)])
def test_a_slip_in_a_quota_gets_one_warning(hwp, command, right, wrong, line):
    result = hwp(*command.split(), "--from", "-", stdin=QUOTA.replace(right, wrong))

    assert result.stderr.count(f"Warning: <stdin>:{line}: ") == 1


def test_a_misspelled_usage_record_is_not_left_out_in_silence(hwp):
    result = hwp("usage", "--from", "-", stdin=QUOTA.replace("ProfileQuota", "usagerecord"))

    assert "Use UsageRecord." in result.stderr


@pytest.mark.parametrize(
    ("right", "wrong", "place"),
    [("8", '"8"', ":6: spec.gpus"), ("2027-01-31", "31/01/2027", ":7: spec.budget.since")],
)
def test_a_quota_that_cannot_be_read_is_reported_at_its_field(hwp, right, wrong, place):
    result = hwp("quota", "get", "-A", "--from", "-", stdin=QUOTA.replace(right, wrong))

    assert result.returncode == 2
    assert f"Error: <stdin>{place} of this ProfileQuota is malformed" in result.stderr


def test_lint_counts_a_quota_that_has_errors(hwp):
    assert "Checked 1 quota: 1 error" in hwp("lint", "-", stdin=QUOTA.replace("8", '"8"')).stderr


def test_a_table_of_all_profiles_offers_none_in_place_of_another(hwp):
    profiles = {model: placed_profile(model) for model in ("a100", "h100")}
    for model, each in profiles.items():
        each["metadata"]["name"] = model
    objects = as_list(*profiles.values(), gpu_node("h", "h100"))

    of_all, of_one = (hwp("fit", *name, "--gpus", "2", "--from", "-", stdin=objects).stdout for name in ((), ["a100"]))

    assert 'The profile "h100"' in of_one
    assert 'The profile "h100"' not in of_all
    assert "a100 is unfit" in of_all
