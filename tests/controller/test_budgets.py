"""A ProfileQuota's budget, as the sandbox's controller counts and holds it."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from hwprofiles.model.api import EVENT, POD
from hwprofiles.model.objects import dig
from hwprofiles.model.profile_quota import PROFILE_QUOTA
from hwprofiles.model.usage import USAGE_RECORD, shard_of
from tests.support.inventory import publish
from tests.support.profiles import GPU, profile
from tests.support.quotas import gated, running, set_quota
from tests.support.usage import HOUR, records, row
from tests.support.waiting import eventually
from tests.support.workloads import pod


@pytest.mark.long
def test_a_budget_starts_from_the_records_outlasts_them_warns_and_then_holds_new_pods(cluster, project, user):
    # So many that an hour of them passes in a few seconds.
    gpus, node = 1000, cluster.make_node(allocatable={GPU: 2000}, labels={f"{GPU}.product": project})
    placement = {"nodeSelector": {"kubernetes.io/hostname": node}}
    publish(
        cluster, profile("own", {"cpu": "1:1:1", GPU: f"1:{gpus}:{gpus}"}, namespace=project, node=placement), project
    )
    uid = cluster.kubectl("get", "namespace", project, "-o", "jsonpath={.metadata.uid}").stdout
    day = str((datetime.now(UTC) - timedelta(days=80)).date())
    earlier = (
        row(project, uid=uid, profile="own", hours=8),
        row(project, uid=uid, profile="", model=project, hours=4, gpu_seconds=HOUR),
        row(project, uid=uid, profile="", model="another", hours=50),
        row(project, uid="an earlier project", profile="own", hours=50),
    )
    record = records(day, *earlier)[shard_of(project)]
    cluster.create(record.to_wire())

    def used_hours():
        found = json.loads(cluster.hwp("quota", "get", "-n", project, "-o", "json", user=user, check=True).stdout)
        return found["quotas"][0]["profiles"][0]["usedHours"]

    def create(name):
        warnings = []
        cluster.client.reporting_warnings(warnings.append).create(POD, pod("own", name=name, namespace=project))
        return " ".join(warnings)

    result = set_quota(cluster, project, "own", "--budget=10", f"--budget-since={day}")
    assert (used_hours(), "has used 9 of its 10 GPU-hours" in result.stderr) == (9, True)
    cluster.client.delete(USAGE_RECORD, record.name)
    assert "new pods will wait" in create("first")

    eventually(lambda: dig(cluster.client.items(PROFILE_QUOTA, project), 0, "status", "usedHours") > 10)
    eventually(lambda: "BudgetSpent" in [event["reason"] for event in cluster.client.items(EVENT, project)])
    assert "New pods wait" in create("second")
    assert "has used its budget" in cluster.hwp("why", "pod/second", "-n", project, user=user).stdout
    assert (running(cluster, project), gated(cluster, project)) == (["first"], ["second"])

    set_quota(cluster, project, "own", "--budget=1000")
    eventually(lambda: not gated(cluster, project))
    assert used_hours() > 10
