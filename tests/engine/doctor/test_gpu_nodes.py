"""What `hwp doctor` says of failed devices, of operators on GPU nodes, and of GPUs outside a queue."""

import pytest

from tests.engine.doctor.test_doctor import HEALTHY, gpu_node, guarded, placed_profile
from tests.support import dra
from tests.support.manifests import as_list, report
from tests.support.objects import kueue, node, settings, taint
from tests.support.profiles import GPU, GPU_TOLERATION
from tests.support.workloads import deployment, pod, stored_pod

ONE_GPU = {"limits": {GPU: 1}}
RUNNING = {"status": {"phase": "Running"}}
INSTANCE = "node.kubernetes.io/instance-type"


@pytest.fixture
def problems(hwp):
    def run(check, *objects):
        result = hwp("doctor", "--from", "-", "-o", "json", stdin=as_list(*HEALTHY, *objects))
        return [
            each["message"]
            for found in report(result)["checks"]
            if found["name"] == check
            for each in found["problems"]
        ]

    return run


def with_capacity(manifest, gpus):
    manifest["status"]["capacity"] = manifest["status"]["allocatable"] | {GPU: gpus}
    return manifest


def typed(instance_type, *counts, resource=GPU):
    return [node(f"n{at}", labels={INSTANCE: instance_type}, **{resource: count}) for at, count in enumerate(counts)]


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([with_capacity(node("n0", gpu=7), 8)], [f"n0 offers 7 of its 8 {GPU}."]),
        ([node("n0", labels={f"{GPU}.count": "8"}, gpu=7)], [f"n0 offers 7 of its 8 {GPU}."]),
        (typed("dgx", 7, 8), [f"n0 offers 7 of its 8 {GPU}."]),
        (typed("dgx", 8, 6, resource="rdma/ib"), ["n1 offers 6 of its 8 rdma/ib."]),
        (typed("dgx", 4, 8), []),
        (typed("k3s", 3, 4), []),
        ([node("n0", labels={f"{GPU}.count": "8"}, gpu=7, **{"nvidia.com/mig-1g.5gb": 7})], []),
        ([with_capacity(node("n0", ready="Unknown", gpu=0), 8)], []),
    ],
)
def test_a_node_that_offers_fewer_devices_than_it_has_is_named(problems, nodes, expected):
    assert problems("device-health", *nodes) == expected


def test_tainted_dra_devices_are_named(problems):
    devices = [dra.device("a"), dra.device("b", taints=[taint("gpu.nvidia.com/xid")])]

    found = problems("device-health", node("n0"), dra.device_class(), dra.resource_slice("n0", devices))

    assert found == ["n0 has 1 of its 2 DRA devices tainted with gpu.nvidia.com/xid."]


def on_gpu_node(name="holder", *, pinned=False, **spec):
    placed = pod(name=name, namespace="sharer", nodeName="gpu-1", **spec) | RUNNING
    if pinned:
        placed["metadata"]["managedFields"] = [{"manager": "binder", "fieldsV1": {"f:spec": {"f:nodeName": {}}}}]
    return placed


@pytest.mark.parametrize(
    ("objects", "named"),
    [
        ([deployment(name="binder", namespace="sharer", tolerations=[GPU_TOLERATION])], "Deployment sharer/binder"),
        ([on_gpu_node(name, pinned=True, resources=ONE_GPU) for name in "ab"], "Pod sharer/a"),
        ([on_gpu_node(tolerations=[{"operator": "Exists"}])], "Pod sharer/holder"),
        ([on_gpu_node(resources=ONE_GPU, tolerations=[GPU_TOLERATION])], None),
        ([deployment(namespace="sharer", resources=ONE_GPU, tolerations=[GPU_TOLERATION])], None),
        ([deployment(namespace="sharer", tolerations=[{"key": "spot", "operator": "Exists"}])], None),
    ],
)
def test_an_operator_that_the_guards_would_refuse_is_named_before_they_are_on(problems, objects, named):
    found = problems("daemonsets", settings(), *objects)

    assert [f"guarded, admission would refuse to create the {named} again" in each for each in found] == [True] * bool(
        named
    )
    assert problems("daemonsets", guarded(exemptNamespaces=["sharer", "gpu-operator"]), *objects) == []


@pytest.mark.parametrize(("labels", "is_named"), [({}, True), ({"kueue.x-k8s.io/podset": "main"}, False)])
def test_a_queue_counts_only_the_pods_that_went_through_it(problems, labels, is_named):
    older = pod(name="older", namespace="lab", nodeName="gpu-2", resources=ONE_GPU) | RUNNING
    older["metadata"]["labels"] = labels

    found = problems("quotas", gpu_node("gpu-2"), kueue("LocalQueue", "jobs", "lab", clusterQueue="shared"), older)

    assert [f"lab holds 1 {GPU} outside its Kueue queue" in each for each in found] == [True] * is_named


def test_the_proposed_quota_names_the_profile_of_the_hardware_that_the_project_holds(hwp):
    profiles = [placed_profile(model) for model in ("a100", "h100")]
    for each, name in zip(profiles, ("a100", "h100"), strict=True):
        each["metadata"]["name"] = name
    objects = as_list(*profiles, gpu_node("a", "a100"), gpu_node("h", "h100"), stored_pod("train", "h", gpu=2))

    result = hwp("doctor", "--from", "-", stdin=objects)

    assert "hwp quota set other --profile h100 --gpus 2" in result.stdout
