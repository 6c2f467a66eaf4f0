"""A cluster with nothing of ours on it."""

import pytest

from tests.support.manifests import report
from tests.support.profiles import GPU, identifier, profile
from tests.support.workloads import deployment


@pytest.mark.long
def test_workloads_diff_and_doctor_answer_and_refresh_changes_nothing(private_sandbox):
    cluster = private_sandbox(bare=True)
    project = cluster.make_project()
    node = cluster.make_node(allocatable={GPU: 4}, taints=[GPU])
    cluster.create(deployment(name="bare", replicas=0, namespace=project, resources={"limits": {GPU: 1}}))
    cluster.create(deployment("small", name="named", replicas=0, namespace=project, resources={"limits": {"cpu": 9}}))

    guarded = cluster.hwp("workloads", "-A", "--require-profile", "Accelerators", "-o", "json", check=True)
    diff = cluster.hwp("diff", "-f", "-", "-o", "json", stdin=profile("small", [identifier()]))
    refresh = cluster.hwp("refresh", "deployment/named", "-n", project, "--yes")
    doctor = cluster.hwp("doctor", "-o", "json")

    codes = {row["name"]: row["ifCreated"]["reasons"][0]["code"] for row in report(guarded)["workloads"]}
    assert codes == {"bare": "profile-required", "named": "profile-not-found"}
    assert [(row["name"], row["state"]) for row in report(diff)["workloads"]] == [("named", "out-of-range")]
    assert (refresh.returncode, "did not act on it" in refresh.stderr) == (1, True)
    assert (
        "hwprofiles.dev/refresh"
        not in cluster.kubectl("get", "deployment", "named", "-n", project, "-o", "json").stdout
    )
    checks = {check["name"]: check for check in report(doctor)["checks"]}
    assert (doctor.returncode, checks["definitions"]["status"]) == (1, "error")
    assert node in checks["guards"]["summary"]
