"""How many accelerators there are, where DRA or sharing makes that more than a sum of allocatables."""

import json

import pytest
from msgspec.structs import astuple

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.census import Census
from hwprofiles.engine.hardware.resource_slices import claimed_by
from hwprofiles.engine.hardware.sharing import GpuSharing, Strategy, sharing_of
from hwprofiles.model.node import Node
from tests.support.dra import GPU_CLASS, allocated_claim, device, device_class, resource_slice, snapshot_of
from tests.support.objects import node, settings
from tests.support.profiles import GPU
from tests.support.workloads import stored_pod


def census(*objects):
    snapshot = snapshot_of(*objects)
    return Census(Capacity.of(snapshot), snapshot)


def test_a_dra_device_counts_once_whatever_its_classes_and_however_it_was_asked_for():
    found = census(
        node("a"),
        resource_slice("a", 4),
        device_class(extendedResourceName=GPU),
        device_class("also", "true"),
        settings(acceleratorResources=["deviceclass.resource.kubernetes.io/also"]),
        stored_pod("by-name", "a", project="team", gpu=2),
        allocated_claim("a", "gpu-0", "gpu-1", namespace="team"),
    )
    [row], [held] = found.by_model, found.by_project

    assert (row.model, row.total, row.used, row.free) == ("NVIDIA L4", 4, 2, 2)
    assert astuple(held) == ("team", GPU_CLASS, "NVIDIA L4", 2)


def test_devices_that_overlap_are_in_no_total():
    found = census(node("a"), device_class(), resource_slice("a", [device("d", consumesCounters=[{}])]))

    assert (found.by_model, found.not_counted) == ([], ["a"])


def test_partitions_are_not_added_to_whole_cards():
    def amd(mode, count):
        labels = {"amd.com/gpu.product-name": "MI300X", "amd.com/gpu.compute-memory-partition": mode}
        return node(mode[:3], labels=labels, **{"amd.com/gpu": count})

    rows = census(amd("spx_nps1", 8), amd("cpx_nps4", 64)).by_model

    assert [(row.model, row.total) for row in rows] == [("MI300X", 8), ("MI300X CPX NPS4", 64)]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"labels": {f"{GPU}.replicas": "1"}}, None),
        ({"labels": {f"{GPU}.replicas": "4"}}, GpuSharing(Strategy.TIME_SLICING, 1, 4)),
        ({"labels": {"cloud.google.com/gke-gpu-sharing-strategy": "mps"}}, GpuSharing(Strategy.MPS)),
        (
            {"hami_register": "GPU-0,10,40960,100,A100,0,true:GPU-1,10,40960,100,A100,0,true:"},
            GpuSharing("HAMi", 2, 10),
        ),
        ({"hami_register": json.dumps([{"id": "GPU-0", "devmem": 40960}])}, GpuSharing("HAMi", 1, 20)),
        ({"hami_register": "unreadable"}, None),
    ],
)
def test_sharing_is_read_from_the_node(fields, expected):
    assert sharing_of(Node(name="a", allocatable={GPU: 20}, **fields), GPU) == expected


def test_a_claim_that_is_reserved_for_a_pod_group_counts_once_for_a_pod_that_runs():
    claim = allocated_claim("a", "gpu-0", "gpu-1")
    claim["status"]["reservedFor"] = [{"apiGroup": "scheduling.k8s.io", "resource": "podgroups", "name": "train"}]
    uses = {"resourceClaims": [{"name": "gpu", "resourceClaimName": "held"}]}
    nodes = {"waiting": None, "first": "a", "late": "a"}
    snapshot = snapshot_of(claim, *(stored_pod(name, on, spec=uses) for name, on in nodes.items()))

    assert [len(list(claimed_by("other", name, ["held"], snapshot))) for name in nodes] == [0, 2, 0]
