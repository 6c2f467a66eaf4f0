"""Parts of a card, the prices of accelerators that no profile prices, and what waiting work asks for."""

from decimal import Decimal

import msgspec
import pytest
from msgspec.structs import replace

from hwprofiles.engine.usage.meter import Meter
from hwprofiles.model import names
from hwprofiles.model.dra import AnyResourceClaim, DeviceClass, ResourceSlice
from hwprofiles.model.fabric import Fabric, Platform
from hwprofiles.model.gpu_cluster import PLATFORM_LABEL, GpuCluster
from hwprofiles.model.kueue import ClusterQueue, LocalQueue, ResourceFlavor, ResourceGroup
from hwprofiles.model.kueue_workload import QueuedWork
from hwprofiles.model.node import NOT_READY, Node
from hwprofiles.model.profile_quota import Budget, ProfileQuota, QuotaLimits, QuotaStatus
from hwprofiles.model.settings import Settings
from hwprofiles.model.taints import Taint
from hwprofiles.model.usage import DEMAND_SHARD, Measure, Span
from tests.engine.usage.test_charges import MEMBER, NODE, an_hour_of, pod, priced, tariff
from tests.support import dra
from tests.support.profiles import GPU, gpu_profile, queue_profile
from tests.support.usage import HOUR
from tests.support.workloads import stored_pod

PRODUCT = f"{GPU}.product"
HAMI = replace(NODE, allocatable={GPU: 10}, hami_register="GPU-1,10,16000,100,NVIDIA-Tesla T4,0,true,0,hami-core:")
MIG = "nvidia.com/mig-3g.40gb"


def labelled(labels, resource=GPU, count=4, name="node"):
    return Node(name=name, labels=labels, allocatable={resource: count})


@pytest.mark.parametrize(
    ("node", "asks", "cards"),
    [
        (NODE, {"gpu": 2}, 2),
        (labelled({f"{GPU}.replicas": "4"}), {"gpu": 1}, 1 / 4),
        (labelled({f"{GPU}.replicas": "10", f"{GPU}.sharing-strategy": "mps"}), {"gpu": 1}, 1 / 10),
        (labelled({f"{GPU}.count": "2"}, f"{GPU}.shared", 16), {f"{GPU}.shared": 1}, 1 / 8),
        (labelled({}, MIG), {MIG: 1}, 3 / 7),
        (labelled({PRODUCT: "NVIDIA-A30-MIG-1g.6gb"}), {"gpu": 1}, 1 / 4),
        (labelled({PRODUCT: "A100-MIG-1g.5gb-SHARED", f"{GPU}.replicas": "2"}), {"gpu": 1}, 1 / 14),
        (labelled({}, "amd.com/cpx_nps4"), {"amd.com/cpx_nps4": 2}, 1 / 4),
        (HAMI, {"gpu": 1, "nvidia.com/gpucores": 25, "nvidia.com/gpumem-percentage": 25}, 1 / 4),
        (HAMI, {"nvidia.com/gpumem": 8000, "nvidia.com/gpucores": 10}, 1 / 2),
        (HAMI, {"gpu": 1, "nvidia.com/gpucores": 10}, 1),
        (NODE, {"gpu": 1, "nvidia.com/gpumem-percentage": 1}, 1),
        (NODE, {"annotations": {"gpu-fraction": "0.5", "gpu-fraction-num-devices": "3"}}, 3 / 2),
        (labelled({f"{GPU}.memory": "16000"}), {"annotations": {"gpu-memory": "4000"}}, 1 / 4),
        (
            labelled({f"{GPU}.memory": "16384"}),
            {"annotations": {"nvidia.com/container.a.gpu-memory.limit": "2Gi"}},
            1 / 8,
        ),
        (NODE, {"annotations": {"gpu-fraction": "0.01"}, "gpu": 1}, 1),
        *((NODE, {"annotations": {"gpu-fraction": text}}, 1) for text in ("-1", "NaN", "inf", "half")),
    ],
)
def test_a_share_counts_as_its_part_of_a_card(node, asks, cards):
    (row,) = an_hour_of([pod(**asks)], node)

    assert row.gpu_seconds / HOUR == pytest.approx(cards, rel=1e-4)


def test_the_pods_with_kai_s_shares_pay_for_the_card_and_its_reservation_does_not():
    halves = [pod(annotations={"gpu-fraction": "0.5"}), pod(project="speech", annotations={"gpu-fraction": "0.5"})]

    rows = an_hour_of(
        [*halves, pod(project="kai-resource-reservation", gpu=1)], NODE, priced(gpu_profile, "t4", "2", node={})
    )

    assert [(row.project, row.gpu_seconds / HOUR, row.cost) for row in rows] == [
        ("kai-resource-reservation", 0, 0),
        ("speech", 0.5, 1),
        ("vision", 0.5, 1),
    ]


def cost_and_unpriced(pods, *objects):
    rows = an_hour_of(pods, *objects)
    return sum(row.cost for row in rows), sum(row.unpriced_seconds for row in rows) / HOUR


def test_a_gpu_without_a_price_costs_what_the_menu_s_first_profile_for_its_node_costs():
    node = labelled({"model": "a100"})
    menu = [
        priced(gpu_profile, "a-other-nodes", "1", node={"nodeSelector": {"model": "t4"}}),
        priced(gpu_profile, "b-other-project", "2", namespace="speech", node={}),
        priced(queue_profile, "c-other-flavor", "3"),
        priced(gpu_profile, "d", "4", node={"nodeSelector": {"model": "a100"}}),
        priced(gpu_profile, "e", "5", node={}),
        priced(gpu_profile, "free", "0", node={}),
    ]

    assert cost_and_unpriced([pod(gpu=2)], node, *menu) == (8, 0)
    assert cost_and_unpriced([pod("deleted", gpu=2)], node, *menu, Settings(profile_order=("e",))) == (10, 0)
    assert cost_and_unpriced([pod("free", gpu=2)], node, *menu) == (0, 0)
    assert cost_and_unpriced([pod(gpu=2)], node, *menu[:3]) == (0, 2)
    assert cost_and_unpriced([pod(gpu=2)], node, *menu[:3], *queue_of("team", a100={"model": "a100"})) == (6, 0)


def test_a_gpu_cluster_costs_its_platform_s_price_whatever_its_pods_name():
    taints = (Taint(names.GPU_CLUSTER, "uid", "NoSchedule"),)
    node = replace(MEMBER, labels=MEMBER.labels | {PLATFORM_LABEL: "h100"}, taints=taints)
    cluster = GpuCluster(name="own", namespace="vision", fabric="one")
    fabric = Fabric(name="one", platforms=(Platform("h100", hourly_price=Decimal(3)),))
    cheap = priced(gpu_profile, "cheap", "1", node={})

    assert cost_and_unpriced([pod("cheap", gpu=2)], node, cluster, fabric, cheap) == (24, 0)
    assert cost_and_unpriced([pod(gpu=2)], node, cluster, cheap) == (8, 0)
    assert cost_and_unpriced([pod(gpu=2)], node, cluster) == (0, 8)


def queue_of(name, **flavors):
    group = ResourceGroup((GPU,), {flavor: {} for flavor in flavors})
    return [
        LocalQueue(name=name, namespace="vision", cluster_queue="all"),
        ClusterQueue(name="all", resource_groups=(group,)),
        *(ResourceFlavor(name=flavor, node_labels=labels) for flavor, labels in flavors.items()),
    ]


NODES = [
    replace(labelled({PRODUCT: "H100", "pool": "big"}, name="h"), taints=(Taint("big", "", "NoSchedule"),)),
    labelled({PRODUCT: "L40S"}, name="l"),
]
TOLERANT = {"tolerations": [{"key": "big", "operator": "Exists"}]}
FOR_QUOTA, FOR_HARDWARE = Measure.WAITING_FOR_QUOTA, Measure.WAITING_FOR_HARDWARE


def demand(*objects, pods=(), work=None):
    meter = Meter(tariff(*objects), HOUR)
    meter.update_tariff(tariff(*objects), 0)
    for each in pods:
        meter.update_pod(None, each, 0)
    meter.update_queued(None, work, 0)
    meter.observe(Span(0, 1))
    return {key[:2]: cards for key, cards in meter.reading().demand(DEMAND_SHARD, [Span(0, 1)]).items()}


def waiting(*objects, **more):
    return {key: cards for key, cards in demand(*objects, **more).items() if key[0] != Measure.AVAILABLE}


def gated(*gates):
    return {"schedulingGates": [{"name": gate} for gate in gates]}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, {(FOR_HARDWARE, "L40S"): 2}),
        (TOLERANT, {(FOR_HARDWARE, ""): 2}),
        (TOLERANT | {"nodeSelector": {"pool": "big"}} | gated(names.QUOTA_GATE), {(FOR_QUOTA, "H100"): 2}),
        ({"nodeSelector": {PRODUCT: "B200"}}, {(FOR_HARDWARE, "B200"): 2}),
        (gated("example.com/not-yet"), {}),
        (gated("kueue.x-k8s.io/admission", names.QUOTA_GATE), {}),
    ],
)
def test_a_waiting_pod_counts_for_the_one_model_that_it_could_get(spec, expected):
    assert waiting(*NODES, pods=[pod(on=None, gpu=2, spec=spec)]) == expected


@pytest.mark.parametrize(
    ("true", "active", "expected"),
    [
        ([], True, {(FOR_QUOTA, "H100"): 24}),
        (["QuotaReserved"], True, {(FOR_HARDWARE, "H100"): 24}),
        (["QuotaReserved", "Admitted"], True, {}),
        (["Finished"], True, {}),
        ([], False, {}),
    ],
)
def test_work_in_a_queue_counts_for_the_queue_s_flavor(true, active, expected):
    pod_sets = [{"count": 3, "template": stored_pod("worker", gpu=8, spec=TOLERANT)}, {"template": stored_pod("head")}]
    body = {
        "metadata": {"name": "job", "namespace": "vision"},
        "spec": {"queueName": "team", "active": active, "podSets": pod_sets},
        "status": {"conditions": [{"type": each, "status": "True"} for each in true]},
    }
    work = QueuedWork.from_wire(msgspec.convert(body, QueuedWork.wire))

    assert waiting(*NODES, *queue_of("team", big={"pool": "big"}), work=work) == expected


LENT = replace(priced(queue_profile, "h100", "3"), queue="h100", flavor="big")
LENT_FLAVOR = ResourceFlavor(name="big", node_labels={"pool": "big"})


@pytest.mark.parametrize(
    ("limits", "status", "measure"),
    [
        ({"gpus": 8}, {"used": 4}, FOR_HARDWARE),
        ({"gpus": 4, "borrow": 4}, {"used": 4}, FOR_HARDWARE),
        ({"gpus": 4, "borrow": 3}, {"used": 4}, FOR_QUOTA),
        ({"gpus": 8, "per_person": 4}, {"people": {"ada": 1}}, FOR_HARDWARE),
        ({"gpus": 8, "per_person": 4}, {"people": {"service accounts": 1}}, FOR_QUOTA),
        ({"gpus": 8, "budget": Budget(10)}, {"used_hours": 10}, FOR_QUOTA),
    ],
)
def test_work_in_a_lent_queue_waits_for_hardware_unless_a_limit_holds_it(limits, status, measure):
    pod_sets = [{"count": 2, "template": stored_pod("worker", gpu=2, spec=TOLERANT)}]
    work = QueuedWork.from_wire(
        {"metadata": {"namespace": "vision"}, "spec": {"queueName": "h100", "podSets": pod_sets}}
    )
    quota = ProfileQuota(
        name="q", namespace="vision", profile="h100", limits=QuotaLimits(**limits), status=QuotaStatus(**status)
    )

    assert waiting(*NODES, LENT, quota, *queue_of("h100", big={"pool": "big"}), work=work) == {(measure, "H100"): 4}


def test_a_lent_profile_prices_its_nodes_also_for_a_project_that_has_no_queue():
    assert cost_and_unpriced([pod(gpu=2)], labelled({"pool": "big"}), LENT, LENT_FLAVOR) == (6, 0)
    assert cost_and_unpriced([pod(gpu=2)], labelled({"pool": "small"}), LENT, LENT_FLAVOR) == (0, 2)


def test_what_is_available_are_the_whole_cards_of_ready_nodes():
    sliced = labelled({PRODUCT: "T4", f"{GPU}.replicas": "4"}, count=8, name="sliced")
    down = replace(NODES[1], name="down", taints=(NOT_READY,))

    available = demand(*NODES, sliced, down, HAMI)

    assert {model: cards for (_, model), cards in available.items()} == {"H100": 4, "L40S": 4, "T4": 2, "": 1}


def test_dra_devices_are_available_and_waited_for_under_their_model():
    claim = AnyResourceClaim.from_wire(dra.claim(dra.wanting(6), namespace="vision"))
    devices = (DeviceClass.from_wire(dra.device_class()), ResourceSlice.from_wire(dra.resource_slice("node", 4)))

    found = demand(Node(name="node"), *devices, claim, pods=[replace(pod(on=None), claims=(claim.name,))])

    assert found == {(Measure.AVAILABLE, "NVIDIA L4"): 4, (FOR_HARDWARE, "NVIDIA L4"): 6}
