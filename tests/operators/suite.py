"""hwprofiles beside the real operators, in the cluster that KUBECONFIG names. Run it with `make test-operators`.

The file's name keeps it out of `make test`. docs/testing.md says what it does to a cluster.
"""

from dataclasses import replace

import pytest

from hwprofiles.engine.quotas.codes import QuotaCode
from hwprofiles.engine.scheduling.prediction import FitCode
from hwprofiles.kube.errors import ApiError
from hwprofiles.model.api import POD
from hwprofiles.model.names import MAX_RUNTIME, QUOTA_GATE
from hwprofiles.model.objects import list_at
from tests.operators.kinds import CHANGES, SAMPLES, WORKER, elastic_ray_cluster, jobs_in_sequence
from tests.operators.lab import ACCELERATOR, TOLERATION
from tests.operators.trial import AMOUNTS, gates_of
from tests.support.waiting import eventually

every_kind = pytest.mark.parametrize("sample", SAMPLES, ids=str)


def test_both_guards_refuse_a_pod_without_a_profile(lab, pytestconfig):
    if not pytestconfig.getoption("--switch-guards-on"):
        pytest.skip("The guards were left as the cluster has them. See --switch-guards-on.")
    spec = {"containers": [{"name": "main", "image": WORKER}], "tolerations": [TOLERATION]}

    with pytest.raises(ApiError, match="names no profile") as refusal:
        lab.member.create(POD, {"metadata": {"name": "bare", "namespace": lab.name}, "spec": spec}, dry_run=True)

    assert "reserved taint" in str(refusal.value)


@pytest.mark.parametrize("choice", ["node", "queue"])
@every_kind
def test_pods_get_the_profile_and_keep_it_after_it_is_deleted(lab, trial, choice):
    trial.publish(choice)
    trial.create(choice)

    workers = trial.wait_for_pods(choice)
    trial.wait_for_why("running" if lab.has_nodes else "pending")
    assert trial.listed()["state"] == "current"

    trial.delete_profile(choice)
    eventually(lambda: trial.listed()["state"] == "deleted")
    lost = workers[-1]["metadata"]
    lab.member.delete(POD, lost["name"], lab.name)
    trial.wait_for_pods(choice, without=lost["uid"])

    if trial.can_stop(choice):
        trial.set_stopped(True)
        trial.wait_for_why("stopped")
        trial.set_stopped(False)
        trial.wait_for_pods(choice)


@every_kind
def test_no_pod_starts_before_its_queue_admits_it(trial):
    trial.publish("queue")
    trial.hold_queue(True)
    trial.create("queue")

    eventually(trial.kueue_workloads)
    trial.wait_for_why("queued")
    assert [pod["metadata"]["name"] for pod in trial.pods() if not list_at(pod, "spec", "schedulingGates")] == []

    trial.hold_queue(False)
    trial.wait_for_pods("queue")


@pytest.mark.parametrize(("old", "new"), CHANGES, ids=map("-to-".join, CHANGES))
@every_kind
def test_a_change_of_profile_reaches_the_pods_or_is_refused(lab, trial, sample, old, new):
    trial.publish(old, new)
    trial.create(old)
    trial.wait_for_pods(old)
    if trial.can_stop(old):
        trial.set_stopped(True)

    if (old, new) in sample.refused and not (lab.version.minor >= 36 and (old, new) in sample.allowed_from_1_36):
        with pytest.raises(ApiError, match="recreate it"):
            trial.change(new)
        new = old
    else:
        trial.change(new)

    if trial.can_stop(new):
        trial.set_stopped(False)
    trial.wait_for_pods(new)
    assert trial.listed()["state"] == "current"


@pytest.mark.parametrize("sample", [sample for sample in SAMPLES if sample.rolls_out], ids=str)
def test_a_change_of_profile_replaces_running_pods(lab, trial):
    if not lab.has_nodes:
        pytest.skip("A rollout waits for ready pods, and only a sandbox has nodes for the suite's.")
    trial.publish("node", "other-node")
    trial.create("node")
    trial.wait_for_pods("node")

    trial.change("other-node")

    trial.wait_for_pods("other-node")


@pytest.mark.parametrize("choice", ["node", "queue"])
@pytest.mark.parametrize("sample", [each for each in SAMPLES if each.kind in ("Job", "JobSet", "RayJob")], ids=str)
def test_the_workers_of_a_job_get_the_longest_runtime(trial, choice):
    trial.publish(choice, annotations={MAX_RUNTIME: "2h"})
    trial.create(choice)

    assert {pod["spec"].get("activeDeadlineSeconds") for pod in trial.wait_for_pods(choice)} == {7200}


# The tests under a quota come last, because the quotas stay.


def _gpus(sample, choice):
    return sample.workers * int(AMOUNTS[choice][ACCELERATOR])


def _uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


@pytest.mark.parametrize("choice", ["node", "queue"])
@every_kind
def test_pods_above_a_quota_wait_until_it_is_raised(lab, quota, trial, rival, sample, choice):
    gpus = _gpus(sample, choice)
    for each in (rival, trial):
        each.publish(choice)
    quota.cover(choice, gpus)
    rival.create(choice)
    rival.wait_for_pods(choice)

    trial.create(choice)

    held = trial.wait_at_the_gate()
    quota.wait_for(used=gpus, waiting=gpus)
    row = trial.wait_in_line()
    assert (row["code"], row["position"], row["accelerators"], row["person"]) == (QuotaCode.FULL, 1, gpus, lab.name)
    assert QuotaCode.FULL in [cause["code"] for cause in trial.wait_for_why("queued")["reasons"]]

    quota.set(2 * gpus)

    # An operator that took the gate, or its removal, for drift would have made other pods.
    assert _uids(trial.wait_for_pods(choice)) == _uids(held)
    trial.wait_for_why("running")
    assert lab.hwp("queue", "list")["waiting"] == []


@pytest.mark.parametrize("sample", [sample for sample in SAMPLES if sample.runs_together], ids=str)
def test_pods_that_run_together_are_never_half_started(lab, quota, trial, rival, sample):
    gpus = _gpus(sample, "node")
    quota.cover("node", 0)
    for each in (rival, trial):
        each.publish("node")
        each.create("node")
        each.wait_at_the_gate()

    quota.set(2 * gpus - 1)

    quota.wait_for(used=gpus, waiting=gpus)
    # Kubernetes records ages in whole seconds, so either may count as the older.
    first, second = sorted((rival, trial), key=lambda each: any(map(gates_of, each.pods(WORKER))))
    lost = first.wait_for_pods("node")[-1]["metadata"]
    held = second.wait_at_the_gate()

    # The place of a lost pod is kept for its replacement, although the other job would now fit beside the rest.
    lab.member.delete(POD, lost["name"], lab.name)
    first.wait_for_pods("node", without=lost["uid"])
    assert _uids(second.wait_at_the_gate()) == _uids(held)

    first.delete()
    assert _uids(second.wait_for_pods("node")) == _uids(held)


def _sample(name, **changes):
    (found,) = (sample for sample in SAMPLES if str(sample) == name)
    return pytest.mark.parametrize("sample", [replace(found, **changes)], ids=str)


@_sample("KubeRay-RayCluster", spec=elastic_ray_cluster, workers=1)
def test_a_ray_cluster_that_is_scaled_beyond_a_quota_gets_what_fits(lab, quota, trial):
    trial.publish("node")
    quota.cover("node", 3)
    trial.create("node")
    trial.wait_for_pods("node")

    for replicas, used, waiting in ((4, 3, 1), (2, 2, 0), (1, 1, 0)):
        patch = [{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": replicas}]
        lab.member.patch(trial.api, trial.name, lab.name, patch)
        quota.wait_for(used=used, waiting=waiting)


@_sample("JobSet-JobSet", spec=jobs_in_sequence, workers=1)
def test_jobs_that_run_one_after_another_need_the_quota_of_one(lab, quota, trial):
    trial.publish("node")
    quota.cover("node", 1)
    trial.create("node")
    (first,) = trial.wait_for_pods("node")

    lab.admin.patch(POD, first["metadata"]["name"], lab.name, {"status": {"phase": "Succeeded"}}, subresource="status")

    trial.wait_for_pods("node", without=first["metadata"]["uid"])


@_sample("KServe-InferenceService-runtime")
def test_why_names_a_rollout_that_waits_for_the_quota_of_its_own_old_pod(lab, quota, trial):
    trial.publish("node")
    quota.cover("node", 1)
    trial.create("node")
    trial.wait_for_pods("node")

    lab.member.patch(trial.api, trial.name, lab.name, {"spec": {"predictor": {"model": {"args": ["new"]}}}})

    trial.wait_in_line()
    answer = trial.wait_for_why("queued")
    assert [reason["code"] for reason in answer["reasons"]] == [QuotaCode.FULL, FitCode.ROLLOUT]
    assert QUOTA_GATE not in str(answer["notConsidered"])
