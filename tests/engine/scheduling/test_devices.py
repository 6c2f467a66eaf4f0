"""For how many pods a node has DRA devices."""

import itertools
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.device_selectors import SelectorError, selected
from hwprofiles.engine.scheduling.dra.allocator import Want, pods_served
from hwprofiles.engine.scheduling.dra.devices import DeviceRoom
from hwprofiles.engine.scheduling.dra.requests import DeviceRequests
from hwprofiles.engine.scheduling.shape import PodShape
from hwprofiles.model.dra import ResourceSlice
from hwprofiles.model.node import Node
from tests.support import dra
from tests.support.dra import DRIVER, allocated_claim, claim_template, device, device_class, resource_slice, wanting
from tests.support.objects import node

LARGE = f'device.capacity["{DRIVER}"].memory.compareTo(quantity("40Gi")) >= 0'
MIXED = [*(device(f"big-{n}", "NVIDIA H100", "80Gi") for n in range(2)), *(device(f"small-{n}") for n in range(4))]
FROM_TEMPLATE = {"name": "gpu", "resourceClaimTemplateName": "gpu"}


def room_for(*objects, claims=(FROM_TEMPLATE,), limits=None, devices=MIXED):
    """The room, and what it gives on the node "a" now and ever."""
    snapshot = dra.snapshot_of(node("a"), device_class(), resource_slice("a", devices), *objects)
    spec = {"containers": [{"resources": {"limits": limits or {}}}], "resourceClaims": list(claims)}
    room = DeviceRoom(PodShape.of_pod({"spec": spec}, "team"), Capacity.of(snapshot), snapshot)
    return room, *(room.times(snapshot.get(Node, "a"), ever=ever) for ever in (False, True))


@pytest.mark.parametrize(
    ("requests", "now", "ever"),
    [
        pytest.param([wanting(2)], 2, 3, id="any"),
        pytest.param([wanting(1, LARGE)], 1, 2, id="selector"),
        pytest.param([wanting(1), wanting(2)], 1, 2, id="equal sets"),
        pytest.param([wanting(1, LARGE), wanting(3, f"!({LARGE})")], 1, 1, id="disjoint sets"),
        pytest.param([[wanting(1, LARGE), wanting(2)]], 3, 4, id="alternatives"),
        pytest.param([wanting("All", LARGE)], 0, 1, id="all"),
        pytest.param([wanting("All", "false")], 0, 0, id="all of none"),
        pytest.param([wanting(7)], 0, 0, id="too many"),
    ],
)
def test_a_template_is_counted_against_the_devices_that_no_claim_holds(requests, now, ever):
    room, *times = room_for(claim_template(*requests), allocated_claim("a", "big-0"))

    assert (times, room.unknown, room.gaps) == ([now, ever], {}, {})


def test_only_a_pools_newest_generation_counts():
    _, now, _ = room_for(claim_template(), resource_slice("a", 2, name="newer", generation=2))

    assert now == 2


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ([claim_template(wanting(1), wanting(1, LARGE))], "depends on which the scheduler takes"),
        ([claim_template(constraints=[{"matchAttribute": "x/y"}])], '"gpu" has constraints'),
        ([claim_template(wanting(1, adminAccess=True))], "adminAccess"),
        ([claim_template(wanting(1, allocationMode="Some"))], "allocationMode"),
        ([claim_template(wanting(1, capacity={"requests": {"memory": "1Gi"}}))], "part of a device"),
        ([claim_template(wanting(1, f'device.attributes["{DRIVER}"].colour == "red"'))], "'colour', which a device"),
        ([claim_template(wanting(1, "cel.bind(d, device, true)"))], "could not be evaluated"),
        ([resource_slice("a", 2, slices=2)], "not published all"),
        ([resource_slice("a", [device("d", futureField={"a": "b"})])], 'the field "futureField"'),
        ([claim_template(wanting(1, futureField=True))], 'the field "futureField"'),
        ([resource_slice("a", [device("d", consumesCounters=[{"counterSet": "s"}])])], "partitionable"),
        ([resource_slice("a", [device("d", allowMultipleAllocations=True)])], "consumable capacity"),
        ([resource_slice("", 1, name="everywhere")], "several nodes can reach"),
        ([claim_template(wanting(33)), resource_slice("a", 40)], "more than the 32"),
    ],
)
def test_what_is_not_evaluated_is_named_with_its_cause(objects, cause):
    room, _, _ = room_for(claim_template(), *objects)

    assert [cause in reason.message for reason in (*room.unknown, *room.uncounted)] == [True]


def test_constraints_cannot_make_room_where_there_is_none():
    room, now, ever = room_for(claim_template(wanting(7), constraints=[{"matchAttribute": "x/y"}]))

    assert (now, ever, room.unknown) == (0, 0, {})


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (claim_template(name="gpus"), 'Project "team" has no ResourceClaimTemplate "gpu", and the pod waits'),
        (claim_template(wanting(of="gpu.nvidia.co")), 'The cluster has no DeviceClass "gpu.nvidia.co", and the'),
    ],
)
def test_a_missing_template_or_class_is_named(template, message):
    room, now, ever = room_for(template)

    assert (now, ever) == (0, 0)
    assert room.reason(["a"], ever=True).message.startswith(message)


@pytest.mark.parametrize(("holder", "times"), [("a", None), ("b", 0)])
def test_an_allocated_claim_ties_its_pods_to_its_node(holder, times):
    claim = allocated_claim(holder, "big-0", namespace="team", pods=["first"])
    room, now, _ = room_for(claim, claims=[{"name": "gpu", "resourceClaimName": "held"}])

    assert (now, room.most, room.unknown) == (times, 255, {})


def test_a_resource_name_takes_devices_only_where_the_node_does_not_offer_it():
    served = device_class(extendedResourceName="nvidia.com/gpu")
    by_dra, now, _ = room_for(served, claims=(), limits={"nvidia.com/gpu": 4})
    _, by_plugin, _ = room_for(served, node("a", gpu=8), claims=(), limits={"nvidia.com/gpu": 4})

    assert (by_dra.served(Node(name="a")), now, by_plugin) == (["nvidia.com/gpu"], 1, None)


def test_quota_is_charged_for_each_alternative_at_its_most():
    snapshot = dra.snapshot_of(claim_template(wanting(2), [wanting(1), wanting(3)], wanting("All")))
    shape = PodShape(requests={}, namespace="team", claims=(FROM_TEMPLATE,))

    assert DeviceRequests(shape, snapshot).per_pod == {DRIVER: 2 + 3 + 32}


@pytest.mark.parametrize(
    ("expression", "holds"),
    [
        ('C.memory == quantity("24576Mi")', True),
        ('C.memory.isLessThan(quantity("25G"))', False),
        ("C.memory.asInteger() > 1000", True),
        ('A.driverVersion.isGreaterThan(semver("1.9.0"))', True),
        ('A.driverVersion.isLessThan(semver("1.10.0"))', True),
        ('A.driverVersion.compareTo(semver("1.10.0-rc.2+build")) == 1', True),
        ("A.driverVersion.minor() == 10", True),
        ('A.productName.lowerAscii().matches("l4$")', True),
        ('"x" in device.attributes["other.example.com"]', False),
        ("has(A.colour)", False),
    ],
)
def test_selectors_have_kubernetes_quantities_and_versions(expression, holds):
    source = ResourceSlice.from_wire(resource_slice("a", [device("d", version="1.10.0-rc.10")]))
    for short, field in (("A.", "attributes"), ("C.", "capacity")):
        expression = expression.replace(short, f'device.{field}["{DRIVER}"].')

    assert bool(selected((expression,), source)) is holds


@pytest.mark.parametrize("expression", ["", "1", "1 / 0 == 1", "(" * 500, 'quantity("x") == 1', "device.driver > 1"])
def test_a_selector_that_fails_is_an_error_of_ours(expression):
    with pytest.raises(SelectorError):
        selected((expression,), ResourceSlice.from_wire(resource_slice("a", 1)))


def test_cel_is_not_loaded_until_a_selector_is_met():
    program = "import sys, hwprofiles.engine.scheduling.dra.devices; sys.exit('cel' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def first_fit(requests, free):
    """What an allocator that tries the devices in this order leaves after one pod; None if it cannot."""
    if not requests:
        return free
    for want in requests[0]:
        for taken in itertools.combinations([each for each in free if each in want.devices], want.amount):
            if (left := first_fit(requests[1:], [each for each in free if each not in taken])) is not None:
                return left
    return None


wants = st.builds(Want, st.frozensets(st.integers(0, 6)), st.integers(1, 3))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.lists(wants, min_size=1, max_size=2), min_size=1, max_size=3), st.permutations(range(7)))
def test_an_exact_count_holds_in_whatever_order_devices_are_tried(requests, free):
    placed = 0
    while (free := first_fit(requests, free)) is not None:
        placed += 1
    count = pods_served(requests)

    assert placed == count.least if count.is_exact else placed >= count.least > 0


def test_too_many_choices_end_as_inexact():
    requests = [[Want(frozenset(range(start, 64, step)), 3)] for step in (2, 3, 5) for start in range(2)]

    assert not pods_served(requests).is_exact
