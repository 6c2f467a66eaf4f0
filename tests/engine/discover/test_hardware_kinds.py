"""Clouds' labels, partitions from DRA, the fast network, and hardware that has a profile already."""

import json

import pytest

from hwprofiles.model import names
from hwprofiles.model.profile import Profile
from tests.engine.discover.test_discover import (
    INSTANCE,
    PRODUCT,
    assert_lints_clean_and_fits,
    discover,
    ranges,
    selectors,
)
from tests.support import dra
from tests.support.fit import run_on
from tests.support.gpu_clusters import fabric_manifest
from tests.support.objects import kueue, node, taint
from tests.support.profiles import GPU, profile

AMD, EFA = "amd.com/gpu", "vpc.amazonaws.com/efa"


def summary(proposed):
    annotations = proposed["metadata"]["annotations"]
    is_whole = annotations[names.DESCRIPTION].startswith("Whole")
    return proposed["metadata"]["name"], annotations.get(names.ACCELERATOR_MEMORY), is_whole


def fits_now(*objects):
    answers = json.loads(run_on(objects, "fit", "-o", "json").stdout)["profiles"]
    return {answer["name"]: answer["fitsNow"] for answer in answers}


@pytest.mark.parametrize(
    ("resource", "labels", "expected"),
    [
        (AMD, {"amd.com/gpu.device-id": "74b5"}, ("amd-instinct-mi300x", "192Gi", True)),
        (AMD, {"amd.com/gpu.device-id": "ffff", "amd.com/gpu.vram": "32G"}, ("amd-ffff", "32Gi", True)),
        (AMD, {"doks.digitalocean.com/gpu-model": "mi325x"}, ("mi325x", "256Gi", True)),
        (AMD, {"crusoe.ai/accelerator": "amd-mi355x-288gb-roce"}, ("amd-mi355x-288gb-roce", "288Gi", True)),
        (AMD, {"accelerator": "nvidia-a100-80gb"}, ("amd-gpu", None, True)),
        (GPU, {INSTANCE: "p5en.48xlarge"}, ("nvidia-h200", "140Gi", True)),
        (GPU, {INSTANCE: "g6f.2xlarge"}, ("nvidia-l4-1-4", "6Gi", False)),
        (GPU, {INSTANCE: "Standard_NC80adis_H100_v5", "accelerator": "nvidia"}, ("nvidia-h100-nvl", "94Gi", True)),
        (GPU, {INSTANCE: "Standard_NV12ads_A10_v5"}, ("nvidia-a10-1-3", "8Gi", False)),
        (GPU, {INSTANCE: "Standard_ND96asr_v4"}, ("nvidia-a100-40gb", "40Gi", True)),
        (GPU, {INSTANCE: "BM.GPU4.8"}, ("nvidia-a100-40gb", "40Gi", True)),
        (GPU, {INSTANCE: "BM.GPU.B4.8"}, ("nvidia-a100-40gb", "40Gi", True)),
        (GPU, {INSTANCE: "BM.GPU.L40S-NC.4"}, ("nvidia-l40s", "45Gi", True)),
        (GPU, {INSTANCE: "BM.GPU.L40S.4"}, ("nvidia-l40s", "45Gi", True)),
        (GPU, {"cloud.google.com/gke-accelerator": "nvidia-tesla-a100"}, ("nvidia-tesla-a100", "40Gi", True)),
        (GPU, {"nebius.com/gpu-name": "H100"}, ("h100", "80Gi", True)),
        (GPU, {"karpenter.azure.com/sku-gpu-name": "A100"}, ("a100", None, True)),
        (GPU, {"gpu.nvidia.com/class": "H200", "gpu.nvidia.com/vram": "143"}, ("h200", "140Gi", True)),
        (
            GPU,
            {"aliyun.accelerator/nvidia_name": "NVIDIA-L20", "aliyun.accelerator/nvidia_mem": "46068MiB"},
            ("nvidia-l20", "45Gi", True),
        ),
    ],
)
def test_model_and_memory_come_from_the_cloud_s_own_labels(resource, labels, expected):
    [proposed], _ = discover(node("a", labels=labels, **{resource: 1}))

    assert summary(proposed) == expected


@pytest.mark.parametrize(
    ("labels", "offered", "expected"),
    [
        ({PRODUCT: "T4-SHARED", f"{GPU}.replicas": "4"}, {GPU: 2}, [("t4", "16Gi", True)]),
        ({PRODUCT: "T4", f"{GPU}.replicas": "1"}, {GPU: 8}, [("t4-shared", "4Gi", False)]),
        ({PRODUCT: "T4-SHARED", f"{GPU}.replicas": "2"}, {GPU: 8}, [("t4-shared", "4Gi", False)]),
        (
            {PRODUCT: "A30-MIG-1g.6gb"},
            {GPU: 1, "nvidia.com/mig-2g.12gb": 2},
            [("a30", "16Gi", True), ("a30-mig-2g-12gb", "12Gi", False)],
        ),
    ],
)
def test_what_a_node_offers_counts_for_more_than_a_label_that_contradicts_it(labels, offered, expected):
    proposals, _ = discover(node("a", labels=labels | {f"{GPU}.count": "2", f"{GPU}.memory": "16384"}, **offered))

    assert list(map(summary, proposals)) == expected


def dra_device(name, memory, **attributes):
    written = {key: {"string": value} for key, value in attributes.items()}
    return {"name": name, "attributes": written, "capacity": {"memory": {"value": memory}}}


def mig_node(name, **sizes):
    devices = [
        dra_device(f"{size}-{index}", f"{size[3:-2]}Gi", type="mig", productName="A100", profile=size.replace("_", "."))
        for size, count in ((size.removeprefix("x"), count) for size, count in sizes.items())
        for index in range(count)
    ]
    return node(name, cpu=100, labels={INSTANCE: "a2"}), dra.resource_slice(name, devices)


MIG_CLASS = dra.device_class("mig.nvidia.com", 'device.attributes["gpu.nvidia.com"].type == "mig"')


def test_a_partition_from_dra_is_not_called_whole_and_a_pod_gets_one():
    partition = {"type": "amdgpu-partition", "productName": "MI300X", "partitionProfile": "cpx_nps4"}
    amd = dra.resource_slice("amd", [dra_device(f"p{n}", "24Gi", **partition) for n in range(8)], driver="gpu.amd.com")
    objects = [node("amd"), amd, dra.device_class("gpu.amd.com", driver="gpu.amd.com")]

    proposals, _ = discover(*objects, MIG_CLASS, *mig_node("mig", x1g_5gb=7))

    assert list(map(summary, proposals)) == [
        ("a100-mig-1g-5gb-dra", "5Gi", False),
        ("mi300x-cpx-nps4-dra", "24Gi", False),
    ]
    assert [list(ranges(each).values())[2] for each in proposals] == [(1, 1, 1)] * 2


def test_slices_of_several_sizes_get_a_class_and_a_profile_each_or_else_none(hwp):
    objects = [MIG_CLASS, *mig_node("mixed", x1g_5gb=4, x3g_20gb=1), *mig_node("even", x1g_5gb=8)]

    without, notes = discover(*objects[:3])
    printed, _ = discover(*objects, args=["--device-classes"])

    assert without == []
    assert "Skipped 1 node (mixed): the class mig.nvidia.com gives any of MIG 1g.5gb and MIG 3g.20gb" in notes
    assert "--device-classes" in notes
    classes, proposals = printed[:2], printed[2:]
    assert fits_now(*objects, *printed) == {"a100-mig-1g-5gb-dra": 12, "a100-mig-3g-20gb-dra": 1}
    assert [ranges(each)["cpu"][1] for each in proposals] == [11, 45]
    assert discover(*objects, *classes, args=["--device-classes"])[0] == proposals


def test_a_driver_s_placeholder_is_no_model():
    unnamed = dra.resource_slice("a", [dra_device("gpu-0", "16Gi", model="Unknown")], driver="gpu.intel.com")
    objects = [unnamed, dra.device_class("gpu.intel.com", driver="gpu.intel.com")]

    assert summary(discover(node("a"), *objects)[0][0])[0] == "gpu-intel-com-dra"
    assert summary(discover(node("a", labels={"gpu.intel.com/product": "B60"}), *objects)[0][0])[0] == "b60-dra"


@pytest.mark.parametrize(
    ("resource", "devices", "by_gpus"),
    [(EFA, 32, [4, 8, 32]), (EFA, 4, [0, 1, 4]), (EFA, 1, [0, 0, 1]), ("rdma/shared_ib", 63, [7, 15, 63])],
)
def test_a_pod_gets_its_share_of_the_fast_network_and_strands_no_gpu(hwp, resource, devices, by_gpus):
    nodes = [node(name, labels={PRODUCT: "H100"}, gpu=8, **{resource: devices}) for name in "ab"]

    [proposed], _ = discover(*nodes)

    sized = (Profile.from_wire(proposed).sized_for(gpus) for gpus in (1, 2, 8))
    assert [each.range_of(resource).default.units for each in sized] == by_gpus
    assert fits_now(*nodes, proposed) == {"h100": 16}
    assert_lints_clean_and_fits(hwp, [proposed], nodes)


def test_a_network_device_that_some_nodes_lack_can_be_asked_for_but_is_no_default():
    nodes = [node("a", labels={PRODUCT: "H100"}, gpu=8, **{EFA: 32}), node("b", labels={PRODUCT: "H100"}, gpu=8)]

    [proposed], notes = discover(*nodes)

    assert ranges(proposed)[EFA] == (0, 0, 32)
    assert f"gives no {EFA} by default, because it is missing on b" in notes


def test_new_proposes_only_what_no_enabled_profile_of_any_project_and_no_fabric_offers():
    old = [
        node("cpu"),
        *(node(name, labels={PRODUCT: name}, taints=[taint(GPU)], gpu=4) for name in ("l4", "t4", "a10")),
    ]
    cpu, a10, l4, t4 = discover(*old)[0]
    a10["metadata"]["namespace"] = "team"
    t4["metadata"]["annotations"][names.DISABLED] = "true"
    pooled = node("pooled", labels={"fabric": "ib", INSTANCE: "a"}, gpu=8)
    objects = [*old, cpu, a10, l4, t4, node("h100", labels={PRODUCT: "h100"}, gpu=8), pooled, fabric_manifest("ib")]

    proposals, _ = discover(*objects, args=["--new"])

    assert selectors(proposals) == {"h100": {PRODUCT: "h100"}, "t4-2": {PRODUCT: "t4"}}
    assert discover(*objects, *proposals, args=["--new"])[0] == []


def test_a_queue_profile_offers_only_the_nodes_of_a_flavor():
    nodes = [node(name, labels={PRODUCT: name}, gpu=4) for name in ("l4", "h100")]
    queued = profile("queued", {GPU: "1:1:4"}, kueue={"localQueueName": "jobs"})

    proposals, _ = discover(*nodes, queued, kueue("ResourceFlavor", "l4", nodeLabels={PRODUCT: "l4"}), args=["--new"])

    assert list(selectors(proposals)) == ["h100"]
