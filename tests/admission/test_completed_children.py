"""Operators that do not pass all of a profile on. The stand-ins write what the real controllers were seen to write."""

import pytest

from hwprofiles.model.objects import clone
from tests.admission.driving import reference_to
from tests.support.cluster import unique
from tests.support.profiles import A100, GPU, GPU_DEFAULTS, GPU_TOLERATION, NAME, POD_CLASS, QUEUE, both, gpu_profile
from tests.support.sharing import priority_class
from tests.support.workloads import FORMS, at, notebook, put, stateful_set, template, train_job

PROFILE_LABEL = "hwprofiles.dev/profile"
job_set = FORMS["JobSet"]


@pytest.mark.parametrize("account", ["kubeflow/notebook-controller-service-account", "somewhere/unlisted"])
def test_a_notebooks_stateful_set_follows_a_change_of_profile_although_only_its_pod_spec_is_copied(
    team, every_crd, account
):
    owner, operator = team.create(notebook("cpu")), team.operator(account)
    child = put(stateful_set(replicas=0), "metadata.ownerReferences", [reference_to(owner)])
    child["spec"]["template"]["spec"] = at(owner, "spec.template.spec")
    child["spec"]["template"]["metadata"]["labels"] |= owner["metadata"]["labels"]
    child["spec"]["template"]["metadata"]["annotations"] = owner["metadata"]["annotations"]
    operator.create(child)

    owner = team.annotate(owner, {NAME: "gpu"})
    pods = operator.edit(child, "spec.template.spec", at(owner, "spec.template.spec"))["spec"]["template"]

    assert (pods["metadata"]["labels"][PROFILE_LABEL], pods["metadata"]["annotations"][NAME]) == ("gpu", "gpu")
    assert at(pods, "spec.containers.0.resources") == both(GPU_DEFAULTS)
    assert QUEUE not in pods["metadata"]["labels"]


def test_a_train_jobs_launcher_with_the_trainers_gpus_gets_their_nodes_and_class(team, every_crd):
    counted = team.cluster.create(priority_class(unique("counted")))["metadata"]["name"]
    team.publish(gpu_profile("counted", annotations={POD_CLASS: counted}))
    owner = team.create(train_job("counted"))
    resources = at(owner, train_job.resource_paths[0])
    node = clone(at(owner, train_job.workers[0].removesuffix(".spec")))
    roles = {"node": node, "launcher": template(), "dataset-initializer": template()}
    for name in ("node", "launcher"):
        roles[name]["spec"]["containers"] = [{"name": "node", "image": "train", "resources": resources}]
    child = put(job_set(), "metadata.ownerReferences", [reference_to(owner)])
    child["spec"]["replicatedJobs"] = [
        {"name": name, "template": {"spec": {"template": pods}}} for name, pods in roles.items()
    ]

    stored = team.operator("kubeflow-system/kubeflow-trainer-controller-manager").create(child)

    node, launcher, initializer = (at(each, "template.spec.template") for each in stored["spec"]["replicatedJobs"])
    assert (launcher["spec"]["nodeSelector"], launcher["spec"]["tolerations"]) == (A100, [GPU_TOLERATION])
    assert launcher["metadata"]["labels"][PROFILE_LABEL] == "counted"
    assert [each["spec"]["priorityClassName"] for each in (node, launcher)] == [counted, counted]
    assert GPU not in str(initializer)
    assert not {"nodeSelector", "priorityClassName"} & initializer["spec"].keys()
