"""What `hwp doctor` says of DRA, and of GPU nodes that offer none."""

import pytest

from hwprofiles.engine.doctor import devices, menu, quotas
from hwprofiles.engine.doctor.facts import Facts
from hwprofiles.model.cluster import ServerVersion
from tests.support.dra import GPU_CLASS, allocated_claim, claim_template, device_class, resource_slice, snapshot_of
from tests.support.objects import node
from tests.support.profiles import profile
from tests.support.workloads import stored_pod

CLUSTER = (node("a"), device_class(), resource_slice("a", 4), stored_pod("other", "a"))
RANGE = {GPU_CLASS: "1:1:4"}
FROM_TEMPLATE = {"dra": {"resourceClaimTemplateName": "gpu"}}


def problems(check, *objects, minor=36):
    snapshot = snapshot_of(*CLUSTER, *objects).with_objects(ServerVersion(name="version", minor=minor))
    return check(Facts(snapshot)).problems


@pytest.mark.parametrize(
    ("objects", "minor", "expected"),
    [
        ([profile("p", RANGE)], 36, None),
        ([profile("p", RANGE), device_class(extendedResourceName="nvidia.com/gpu")], 34, None),
        ([profile("p", RANGE, **FROM_TEMPLATE), claim_template()], 34, None),
        ([profile("p", RANGE)], 34, "would not turn kube-public/p's default of 1"),
        ([profile("p", **FROM_TEMPLATE), claim_template()], 36, ""),
        ([profile("p", RANGE, **FROM_TEMPLATE), claim_template(name="other")], 36, "is in no project"),
        ([profile("p", RANGE, namespace="own", **FROM_TEMPLATE), claim_template()], 36, "is missing from own"),
        ([profile("p", {f"{GPU_CLASS}m": "1:1:1"})], 36, 'does not exist. Did you mean "gpu.nvidia.com"?'),
        ([profile("p", RANGE), device_class("gpu.nvidia.com", "device.x")], 36, "are not counted, because"),
    ],
)
def test_the_dra_check(objects, minor, expected):
    found = problems(devices.dra, *objects, minor=minor)

    assert [expected in problem.cause for problem in found] == ([True] if expected else [])


def test_dra_devices_that_no_profile_reaches_are_named():
    [problem] = problems(menu.accelerators, profile("cpu", {"cpu": "1:1:1"}))

    assert problem.cause == f"No enabled profile reaches the {GPU_CLASS} of a."
    assert problems(menu.accelerators, profile("p", RANGE)) == ()


def test_a_gpu_node_that_offers_none_is_named_but_a_dra_node_is_not():
    labelled = [node(name, labels={"nvidia.com/gpu.present": "true"}) for name in "ab"]

    [problem] = problems(menu.accelerators, profile("p", RANGE), *labelled)

    assert problem.cause.startswith("No accelerator is offered by b, though the label nvidia.com/gpu.present")


def test_a_project_that_holds_claims_without_a_quota_is_named():
    [problem] = problems(quotas.unlimited_projects, allocated_claim("a", "gpu-0", "gpu-1"))

    assert str(problem.fix).endswith("hwp quota set other --profile NAME --gpus 2")


def test_one_of_several_profiles_is_proposed_for_a_claim_that_no_pod_holds():
    [problem] = problems(
        quotas.unlimited_projects, allocated_claim("a", "gpu-0"), profile("p", RANGE), profile("q", RANGE)
    )

    assert str(problem.fix).endswith("hwp quota set other --profile p --gpus 1")
