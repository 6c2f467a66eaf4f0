from datetime import date

import pytest
from msgspec.structs import replace

from hwprofiles.engine.quotas.budget import budget_warning
from hwprofiles.engine.quotas.quota import Quotas
from hwprofiles.engine.usage import budgets
from hwprofiles.engine.usage.budgets import Used
from hwprofiles.model.node import Node
from hwprofiles.model.profile_quota import Budget, ProfileQuota, QuotaLimits, QuotaStatus
from hwprofiles.model.snapshot import Snapshot
from tests.support.profiles import GPU, as_model, gpu_profile
from tests.support.usage import records, row, seconds


def quota_with(budget):
    pools = (as_model(gpu_profile(name, node={"nodeSelector": {"pool": name}})) for name in ("a100", "other"))
    node = Node(name="node", labels={"pool": "a100", f"{GPU}.product": "A100"}, allocatable={GPU: 8})
    stored = ProfileQuota(name="q", namespace="vision", profile="a100", limits=QuotaLimits(budget=budget))
    snapshot = Snapshot.of(*pools, node, stored)
    return Quotas(snapshot).of("vision")[0], snapshot


@pytest.mark.parametrize(("since", "hours"), [(None, 3), (date(2026, 4, 21), 3 + 10), (date(2026, 9, 1), 0)])
def test_a_new_budget_starts_from_the_records_of_its_period_and_hardware(since, hours):
    quota, snapshot = quota_with(Budget(100, since))
    today = (
        row(hours=1),
        row(profile="", hours=2),
        row(profile="other", hours=9),
        row(profile="deleted-gpu-cluster", hours=9),
        row(profile="", model="T4", hours=9),
    )
    stored = [*records("2026-04", row(hours=30)), *records("2026-08-02", *today, row("speech", hours=9))]

    assert budgets.in_records([quota], stored, snapshot, seconds("2026-08-03"))[quota].hours == hours


def test_a_total_is_dropped_in_a_new_month_or_for_another_first_day_but_not_for_more_hours():
    monthly, used = quota_with(Budget(100))[0], Used(40, seconds("2026-08-30"))
    status = QuotaStatus(used_hours=40, budget=budgets.as_count(monthly, used, used.until))

    def kept(budget, day):
        return budgets.in_status(quota_with(budget)[0], status, seconds(day))

    assert kept(Budget(500), "2026-08-31") == used
    assert kept(Budget(100), "2026-09-01") is kept(Budget(100, date(2026, 7, 1)), "2026-08-31") is None
    assert budgets.in_status(monthly, replace(status, budget=None), used.until) is None


def test_people_are_warned_from_80_percent():
    assert [bool(budget_warning("a100", 100, used)) for used in (None, 79.9, 80, 120)] == [False, False, True, True]
