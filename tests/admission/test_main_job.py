"""An admin applies a profile, a data scientist names it, and the pod lands on the right node."""

import json

import pytest

from hwprofiles.model.api import HARDWARE_PROFILE
from tests.admission.driving import api_of
from tests.support.cluster import unique
from tests.support.profiles import A100, GPU, GPU_DEFAULTS, GPU_TOLERATION, both, cpu_profile, gpu_profile, profile
from tests.support.waiting import eventually
from tests.support.workloads import BUILT_IN, annotate, at, container, deployment, inference_service, notebook, pod, put

STORY = {**BUILT_IN, "Notebook": notebook, "InferenceService": inference_service}


@pytest.fixture(scope="module")
def global_profile(module_cluster):
    name = unique("gpu-high-performance")
    manifest = gpu_profile(name) | {"apiVersion": "infrastructure.opendatahub.io/v1alpha1"}
    module_cluster.kubectl("apply", "-f", "-", "-n", "kube-public", stdin=manifest)
    yield name
    module_cluster.client.delete(HARDWARE_PROFILE, name, "kube-public")


def operators_pod(stored, form):
    """No operator runs here, so this is what Kubeflow's or KServe's would make of the stored object."""
    spec = at(stored, form.workers[0])
    placement = {field: spec[field] for field in ("nodeSelector", "tolerations")}
    made = pod(resources=at(stored, form.resource_paths[0]), **placement)
    if form.kind == "Notebook":
        made["spec"]["containers"][0]["name"] = spec["containers"][0]["name"]
    return annotate(made, stored["metadata"]["annotations"])


@pytest.mark.parametrize("form", STORY.values(), ids=STORY)
def test_one_annotation_injects_into_the_workload_and_its_pod_lands_on_the_tainted_node(
    form, team, global_profile, a100_node, every_crd
):
    too_big = team.kubectl("apply", manifest=form(global_profile, resources={"limits": {GPU: 9}}), check=False)
    stored = team.written_by("apply", manifest=form(global_profile))

    assert too_big.returncode == 1
    assert f'asks for 9 nvidia.com/gpu; profile "{global_profile}" allows 1 to 8. Ask for fewer, or' in too_big.stderr
    assert at(stored, form.resource_paths[0]) == both(GPU_DEFAULTS)
    assert at(stored, f"{form.workers[0]}.nodeSelector") == A100
    assert GPU_TOLERATION in at(stored, f"{form.workers[0]}.tolerations")

    if form.kind == "CronJob":
        team.kubectl("create", "job", "now", "--from=cronjob/work")
    elif form.crd:
        team.create(operators_pod(stored, form))
    running = team.running_pod(f"hwprofiles.dev/profile={global_profile},hwprofiles.dev/profile-namespace=kube-public")
    assert running["spec"]["nodeName"] == a100_node
    assert at(running, "spec.containers.0.resources") == both(GPU_DEFAULTS)


def test_a_profile_and_its_workload_can_come_in_one_apply(cluster, project):
    names = [f"p{index}" for index in range(10)]
    objects = [
        item
        for name in names
        for item in (cpu_profile(name, namespace=project), pod(name, name=name, namespace=project))
    ]

    stored = json.loads(cluster.kubectl("apply", "-o", "json", "-f", "-", stdin=objects).stdout)["items"]

    assert [at(item, "metadata.labels")["hwprofiles.dev/profile"] for item in stored[1::2]] == names


def test_a_profile_that_cannot_work_is_refused_with_every_problem_when_it_is_written(cluster, project):
    broken = profile("broken", {"cpu": "4:2:1", GPU: "0:0.5"}, namespace=project)

    answer = cluster.kubectl("apply", "-f", "-", stdin=broken, check=False).stderr

    assert 'HardwareProfile "broken" has 2 problems' in answer
    assert 'minCount of "cpu" is 4, above its maxCount of 1' in answer
    assert "devices come whole" in answer


def test_settings_that_cannot_work_are_refused_when_they_are_written(cluster):
    settings = {"apiVersion": "hwprofiles.dev/v1", "kind": "Settings", "metadata": {"name": "cluster"}}
    spec = {"reservedTaints": ["node.kubernetes.io/not-ready"]}

    answer = cluster.kubectl("apply", "--dry-run=server", "-f", "-", stdin=settings | {"spec": spec}, check=False)

    assert "would refuse them all" in answer.stderr


def test_a_pod_that_no_node_could_hold_is_admitted_with_a_warning(team, a100_node):
    team.publish(gpu_profile("typo", node={"nodeSelector": {"accelerator": "a100"}}))

    eventually(lambda: team.try_out(deployment("typo")) and team.warnings)

    assert "will wait" in team.warnings[0]
    assert "nvidia-a100" in team.warnings[0]


def test_a_limit_ranges_defaults_give_way_to_the_profiles(team):
    limits = [{"type": "Container", "default": {"cpu": "1", "memory": "1Gi"}, "defaultRequest": {"cpu": "100m"}}]
    limit_range = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec": {"limits": limits}}
    team.cluster.client.create(api_of(limit_range), team.own(limit_range))
    eventually(lambda: at(team.try_out(pod()), "spec.containers.0.resources.limits"))

    stored = team.try_out(pod("gpu", containers=[container(requests={"memory": "20Gi"}), container("helper")]))

    assert at(stored, "spec.containers.0.resources") == both(GPU_DEFAULTS | {"memory": "20Gi"})
    assert at(stored, "spec.containers.1.resources.limits") == {"cpu": "1", "memory": "1Gi"}


def test_a_wrong_type_in_a_custom_resource_gets_a_clear_answer(team, every_crd):
    answer = team.kubectl(
        "create", "--validate=false", manifest=put(notebook("gpu"), "spec.template.spec.containers", 3), check=False
    )

    assert "spec.template.spec.containers must be a list. Fix the manifest." in answer.stderr
