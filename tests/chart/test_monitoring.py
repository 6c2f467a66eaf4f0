"""What an operator sees: metrics, logs, audit annotations and Events."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest

from hwprofiles.kube.errors import ApiError
from hwprofiles.model.api import EVENT, HARDWARE_PROFILE, POD, RESOURCE_QUOTA
from hwprofiles.sandbox.installation import CHART
from tests.support.cluster import unique
from tests.support.metrics import families, metric
from tests.support.profiles import GPU
from tests.support.sample_gpu import (
    DEPLOYMENT,
    MOST_GPUS,
    PROFILE,
    SELECTOR,
    sample_deployment,
    sample_pod,
    sample_profile,
)
from tests.support.tls import connect_to_admission
from tests.support.waiting import eventually

GUIDE = Path(__file__).parents[2] / "docs/tasks/operate.md"
METRIC_NAME = re.compile(r"\b(hwprofiles_[a-z_]+?)(?:_total|_bucket)?\b")


@pytest.fixture
def gpu_profile(cluster, project):
    return cluster.client.create(HARDWARE_PROFILE, sample_profile(PROFILE, project))


def refuse(cluster, body, dry_run=False):
    with pytest.raises(ApiError, match="denied the request"):
        cluster.client.create(POD, body, dry_run=dry_run)


def refusal_events(cluster, stored_profile):
    metadata = stored_profile["metadata"]
    fields = f"involvedObject.uid={metadata['uid']},reason=WorkloadRefused"
    return [event["message"] for event in cluster.client.items(EVENT, metadata["namespace"], fields=fields)]


def test_free_and_used_accelerators_are_counted_by_profile_and_by_project(cluster, project, gpu_profile):
    model = unique("model")
    cluster.make_node(allocatable={GPU: 8}, labels={**SELECTOR, f"{GPU}.product": model})
    cluster.make_node(allocatable={GPU: 2}, labels={**SELECTOR, f"{GPU}.product": model}, taints=["reserved"])
    quota = {"metadata": {"name": "gpus", "namespace": project}, "spec": {"hard": {f"requests.{GPU}": 7}}}
    cluster.client.create(RESOURCE_QUOTA, quota)
    eventually(lambda: metric(cluster, "controller", "hwprofiles_project_accelerators_free", project=project) == 7)
    cluster.client.create(DEPLOYMENT, sample_deployment("train", project, PROFILE, gpus=3, replicas=2))

    def counts():
        of_profile = {"profile": PROFILE, "profile_namespace": project}
        asked = [
            ("accelerators_allocatable", {"model": model}),
            ("accelerators_used", {"model": model}),
            ("accelerators_free", {"model": model}),
            ("profile_accelerators_used", {**of_profile, "project": project}),
            ("profile_accelerators_free", of_profile),
            ("project_accelerators_used", {"project": project}),
            ("project_accelerators_free", {"project": project}),
        ]
        found = [metric(cluster, "controller", f"hwprofiles_{name}", resource=GPU, **labels) for name, labels in asked]
        assert found == [10, 6, 4, 6, 2, 6, 1]
        return True

    eventually(counts)


def test_a_refusal_is_counted_and_logged_without_the_workload_s_contents(cluster, project, gpu_profile):
    def refusals():
        return metric(cluster, "admission", "hwprofiles_admission_findings_total", code="above-max") or 0

    before, body = refusals(), sample_pod("too-big", project, PROFILE, MOST_GPUS + 1)
    body["spec"]["containers"][0] |= {"name": "private-name", "env": [{"name": "KEY", "value": "private-value"}]}

    refuse(cluster, body)

    log = cluster.folder.log("admission").read_text()
    [line] = [json.loads(line) for line in log.splitlines() if project in line]
    assert (line["message"], line["object"], line["codes"]) == ("refused", "too-big", ["above-max"])
    assert "private-" not in log
    assert refusals() > before


def test_the_audit_log_gets_the_profile_and_the_findings(cluster, project, gpu_profile):
    request = {"uid": "1", "kind": {"kind": "Pod"}, "operation": "CREATE", "namespace": project, "dryRun": True}
    request["object"] = sample_pod("too-big", project, PROFILE, MOST_GPUS + 1)

    with closing(connect_to_admission(cluster)) as connection:
        connection.request("POST", "/mutate", json.dumps({"request": request}))
        response = json.load(connection.getresponse())["response"]

    assert response["auditAnnotations"] == {"profiles": f"{project}/{PROFILE}", "findings": "above-max"}


def test_refusals_make_one_event_on_the_profile_and_a_dry_run_makes_none(cluster, project, gpu_profile):
    last = cluster.client.create(HARDWARE_PROFILE, sample_profile("last", project))

    refuse(cluster, sample_pod("only-tried", project, PROFILE, MOST_GPUS + 1), dry_run=True)
    for name in ("first", "second"):
        refuse(cluster, sample_pod(name, project, PROFILE, MOST_GPUS + 1))
    refuse(cluster, sample_pod("third", project, "last", MOST_GPUS + 1))

    eventually(lambda: refusal_events(cluster, last))  # Events are written in order.
    assert refusal_events(cluster, gpu_profile) == ['Pod "first" was refused: above-max.']
    assert "WorkloadRefused" in cluster.kubectl("events", "-n", project, f"--for=hardwareprofile/{PROFILE}").stdout


def test_a_global_profile_s_event_names_no_project_and_no_workload(cluster, project):
    shared = cluster.create(sample_profile(unique("shared"), "kube-public"))

    refuse(cluster, sample_pod("private-name", project, shared["metadata"]["name"], MOST_GPUS + 1))

    messages = eventually(lambda: refusal_events(cluster, shared))
    assert messages == ["A workload of another namespace was refused: above-max."]


def test_the_guide_lists_every_metric_and_the_alerts_use_no_other(cluster):
    served = {tree.name for process in ("admission", "controller") for tree in families(cluster, process)}
    ours = {name for name in served if name.startswith("hwprofiles_") and not name.endswith("_created")}
    alerts = (CHART / "alerts.yaml").read_text()
    section = GUIDE.read_text().partition("## Monitoring\n")[2].partition("\n## ")[0]
    first_column = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    documented = " ".join(f"hwprofiles_{name}" for name in re.findall(r"`(\w+)`", first_column))

    assert set(METRIC_NAME.findall(alerts)) <= ours == set(METRIC_NAME.findall(documented))
