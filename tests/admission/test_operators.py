"""No operator runs in the sandbox, so a stand-in with a service account of its own makes the children.

Each does what its real operator does in tests/operators, under the account that the operator is installed with.
"""

import pytest

from hwprofiles.model.objects import clone
from tests.admission.driving import install, reference_to, refusal, schemaless_crd, wait_for_own_webhooks
from tests.support.profiles import (
    A100,
    CPU_DEFAULTS,
    GPU,
    GPU_DEFAULTS,
    GPU_TOLERATION,
    NAME,
    PRIORITY,
    QUEUE,
    RECORD,
    both,
    gpu_profile,
    profile,
    queue_profile,
)
from tests.support.waiting import eventually
from tests.support.workloads import (
    FORMS,
    annotate,
    app_wrapper,
    at,
    deployment,
    job,
    notebook,
    pod,
    put,
    pytorch_job,
    ray_job,
    stateful_set,
    template,
    train_job,
)

TRUSTED = {
    "Notebook": "notebook-controller-system/notebook-controller-service-account",
    "PyTorchJob": "kubeflow/training-operator",
    "TrainJob": "kubeflow-system/kubeflow-trainer-controller-manager",
    "JobSet": "jobset-system/jobset-controller",
    "RayCronJob": "ray-system/kuberay-operator",
    "AppWrapper": "appwrapper-system/appwrapper-controller-manager",
}
UNLISTED = "somewhere/operator"


def child_of(owner):
    """As Kubeflow makes them: a Notebook's metadata goes on its StatefulSet's pods, and a job's template as it is."""
    if owner["kind"] == "Notebook":
        child = stateful_set()
        child["spec"]["template"]["spec"] = clone(owner["spec"]["template"]["spec"])
        child["spec"]["template"]["metadata"]["labels"] |= owner["metadata"]["labels"]
        child["spec"]["template"]["metadata"]["annotations"] = {
            key: value
            for key, value in owner["metadata"]["annotations"].items()
            if "kubectl" not in key and "notebook" not in key
        }
    else:
        child = pod() | clone(at(owner, "spec.pytorchReplicaSpecs.Worker.template"))
        child["metadata"]["name"] = "worker-0"
    return put(child, "metadata.ownerReferences", [reference_to(owner)])


@pytest.mark.parametrize("form", [notebook, pytorch_job], ids=lambda form: form.kind)
def test_a_trusted_operators_children_are_neither_changed_nor_validated_again(team, form, every_crd, a100_node):
    child = child_of(team.create(form("gpu")))
    team.withdraw("gpu")

    stored = team.operator(TRUSTED[form.kind]).create(child)

    assert RECORD not in stored["metadata"].get("annotations", {})
    assert team.running_pod("hwprofiles.dev/profile=gpu")["spec"]["nodeName"] == a100_node


@pytest.mark.parametrize("form", [notebook, pytorch_job], ids=lambda form: form.kind)
def test_an_operator_that_nobody_listed_works_and_its_children_are_validated_as_new(team, form, every_crd, a100_node):
    visibility = '["workbench"]' if form is notebook else "[]"
    team.publish(gpu_profile("own", annotations={"opendatahub.io/dashboard-feature-visibility": visibility}))
    child, operator = child_of(team.create(form("own"))), team.operator(UNLISTED)

    operator.create(child)

    running = team.running_pod("hwprofiles.dev/profile=own")
    assert (running["spec"]["nodeName"], at(running, "spec.containers.0.resources")) == (a100_node, both(GPU_DEFAULTS))
    team.withdraw("own")
    eventually(lambda: "there is no profile" in refusal(operator.try_out, child))


def test_an_unlisted_operator_that_writes_its_child_again_changes_nothing(team, every_crd):
    child, operator = child_of(team.create(notebook("gpu"))), team.operator(UNLISTED)
    stored = operator.create(child)

    assert operator.edit(child, "spec.template", child["spec"]["template"])["spec"] == stored["spec"]


@pytest.mark.parametrize("account", [TRUSTED["Notebook"], UNLISTED])
def test_a_notebooks_pods_follow_a_change_of_profile_although_only_the_pod_spec_is_copied(team, every_crd, account):
    owner, operator = team.create(notebook("cpu")), team.operator(account)
    child = operator.create(child_of(owner))
    changed = team.annotate(owner, {NAME: "gpu"})

    stored = operator.edit(child, "spec.template.spec", at(changed, "spec.template.spec"))

    assert at(stored, "spec.template.metadata.labels")["hwprofiles.dev/profile"] == "gpu"
    assert at(stored, "spec.template.metadata.annotations")[NAME] == "gpu"
    assert at(stored, "spec.template.spec.containers.0.resources") == both(GPU_DEFAULTS)


@pytest.mark.parametrize("accelerator", [GPU, "example.com/known-only-to-the-profile"])
def test_a_launcher_that_trainer_gives_the_accelerators_gets_the_placement_too(team, every_crd, accelerator):
    job_set = FORMS["JobSet"]
    node = {"nodeSelector": A100, "tolerations": [GPU_TOLERATION]}
    team.publish(
        put(profile("own", {accelerator: "1:2:8"}, node=node), "spec.identifiers.0.resourceType", "Accelerator")
    )
    owner = team.create(train_job("own"))
    patch = at(owner, train_job.workers[0].removesuffix(".spec"))
    child = put(job_set(), "metadata.ownerReferences", [reference_to(owner)])
    nodes, launcher = (at(each, "template.spec.template") for each in child["spec"]["replicatedJobs"])
    nodes |= {"metadata": patch["metadata"], "spec": nodes["spec"] | patch["spec"]}
    for each in (nodes, launcher):
        put(each, "spec.containers.0.resources", at(owner, "spec.trainer.resourcesPerNode"))

    launcher = at(team.operator(TRUSTED["TrainJob"]).create(child), "spec.replicatedJobs.1.template.spec.template")

    assert {field: launcher["spec"].get(field) for field in node} == node
    assert launcher["metadata"]["labels"]["hwprofiles.dev/profile"] == "own"


def test_the_job_of_a_job_sets_coordinator_needs_no_profile(team, every_crd):
    owner = team.create(FORMS["JobSet"]("gpu"))
    team.cluster.settings(requireProfile="Always")
    initializer = put(job(), "metadata.ownerReferences", [reference_to(owner)])

    assert team.operator(TRUSTED["JobSet"]).try_out(initializer)["kind"] == "Job"
    assert "names no profile" in refusal(team.operator(UNLISTED).try_out, initializer)


def test_an_app_wrappers_operator_is_trusted_only_with_the_components_that_we_read(team, every_crd):
    owner, operator = team.create(app_wrapper("gpu")), team.operator(TRUSTED["AppWrapper"])
    read, unread = (
        put(child, "metadata.ownerReferences", [reference_to(owner)])
        for child in (at(owner, "spec.components.0.template"), notebook("cpu"))
    )
    team.withdraw("gpu")

    assert RECORD not in operator.try_out(read)["metadata"].get("annotations", {})
    assert at(operator.try_out(unread), notebook.resource_paths[0]) == both(CPU_DEFAULTS)


def test_a_ray_cron_jobs_job_gets_the_queue_although_only_the_spec_is_copied(team, every_crd):
    team.publish(queue_profile(priority="high"))
    owner = team.create(FORMS["RayCronJob"]("queued"))
    child = put(ray_job() | {"spec": owner["spec"]["jobTemplate"]}, "metadata.ownerReferences", [reference_to(owner)])

    stored = team.operator(TRUSTED["RayCronJob"]).create(child)

    assert stored["metadata"]["labels"] == {QUEUE: "team", PRIORITY: "high"}


def test_settings_add_kinds_and_trusted_controllers_with_no_restart(team, every_crd):
    cluster, pid = team.cluster, team.cluster.pid("admission")
    grid = notebook("cpu") | {"apiVersion": "example.com/v1", "kind": "Grid", "spec": {"pools": {"a": [template()]}}}
    resources = "spec.pools.a.0.spec.containers.0.resources"

    cluster.settings(
        workloadKinds=[{"group": "example.com", "kind": "Grid", "templates": [{"path": "spec.pools.*[]"}]}],
        trustedControllers=[UNLISTED, f"{team.project}/default"],
        requireProfile="Accelerators",
    )
    install(cluster, schemaless_crd("example.com/v1", "Grid"))
    wait_for_own_webhooks(cluster, "grids")

    stored = team.create(grid)
    assert at(stored, resources) == both(CPU_DEFAULTS)
    assert "allows 1 to 4" in refusal(team.edit, grid, resources, both({"cpu": 9}))
    assert "without a profile" in refusal(team.try_out, put(annotate(grid, {NAME: None}), resources, both({GPU: 1})))
    assert cluster.pid("admission") == pid

    child = put(deployment("deleted"), "metadata.ownerReferences", [reference_to(stored)])
    assert team.operator(UNLISTED).try_out(child)["kind"] == "Deployment"
    for untrusted in (TRUSTED["Notebook"], f"{team.project}/default"):
        assert "there is no profile" in refusal(team.operator(untrusted).try_out, child)


def test_a_tensor_parallel_size_above_the_maximum_is_noticed_also_when_nothing_else_changes(team, every_crd):
    form, size = FORMS["InferenceService-multi-node"], "spec.predictor.workerSpec.tensorParallelSize"
    stored = team.create(put(form("gpu"), size, 8))
    assert "tensorParallelSize" not in " ".join(team.warnings)

    # Other tests leave the runtimes' CRDs installed. A runtime that is known to be missing is a refusal.
    if team.client.discover("serving.kserve.io", "ClusterServingRuntime"):
        answer = refusal(team.edit, stored, size, 9)
    else:
        team.edit(stored, size, 9)
        answer = " ".join(team.warnings)
    assert f'gives every pod 9 {GPU}; profile "gpu" allows 1 to 8' in answer
