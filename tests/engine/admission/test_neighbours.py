"""Other projects' ways to get a GPU, their own pods, and who counts as a workload's creator."""

import pytest

from hwprofiles.engine.admission.admit import admit
from hwprofiles.engine.admission.request import Request
from hwprofiles.engine.admission.reservations import newly_reserved, uses_claim_in_group
from hwprofiles.model.cluster import AnyFabric
from tests.engine.admission.deciding import admitted, refused, world
from tests.support.profiles import GPU, NAME, REFRESH, gpu_profile, identifier, profile
from tests.support.workloads import annotate, at, container, deployment, notebook, pod, put, stateful_set

CREATED_BY, HUB_USER = "hwprofiles.dev/created-by", "hub.jupyter.org/username"
KAI_SHARE = "nvidia.com/container.main.gpu-memory"
SHARES = [
    {"resources": {"limits": {"nvidia.com/gpumem": 40000}}},
    {"resources": {"limits": {"nvidia.com/gpumem-percentage": 100}}},
    {"resources": {"limits": {"nvidia.com/gpucores": 0}}},
    {"annotations": {f"{KAI_SHARE}.request": "40Gi"}, "schedulerName": "kai-scheduler"},
    {"annotations": {f"{KAI_SHARE}.limit": "40Gi"}, "schedulerName": "kai-scheduler"},
]


@pytest.mark.parametrize("share", SHARES)
def test_a_share_from_hami_or_kai_needs_a_gpu_profile(share):
    guarded = world(requireProfile="Accelerators")

    assert refused(pod(**share), guarded) == ["profile-required"]
    assert refused(pod("cpu", **share), guarded) == ["unlisted-accelerator"]
    assert admitted(pod("gpu", **share), guarded)


def test_the_advice_names_the_share_that_its_user_wrote():
    body = pod("cpu", resources={"limits": {"nvidia.com/gpumem": 4000}})

    [found] = admit(Request(body, "team"), world()).findings

    assert ("Remove nvidia.com/gpumem" in found.message, found.path[-1]) == (True, "nvidia.com/gpumem")


def test_hami_adds_no_gpu_to_a_container_that_asks_for_none():
    resources = {"limits": {"nvidia.com/gpumem": 4000, GPU: 0}}

    assert admitted(pod(resources=resources), world(requireProfile="Accelerators"))


def test_the_gpu_that_hami_adds_would_bring_a_reserved_toleration():
    assert refused(deployment(**SHARES[0]), world(reservedTaints=[GPU])) == ["reserved-taint"]


def test_a_sidecar_gets_no_gpu_by_asking_for_its_memory():
    containers = [container(limits={GPU: 1}), container("side", limits={"nvidia.com/gpumem": 4000})]
    manifest = pod("gpu", containers=containers, annotations={"hwprofiles.dev/container": "main"})

    assert refused(manifest) == ["sidecar-accelerator"]


def test_the_default_gpu_takes_the_place_of_hamis_in_the_size_for_each_accelerator():
    ranges = [identifier(GPU, 1, 1, 4, resourceType="Accelerator"), identifier("cpu", 1, 1, 32)]
    sized = profile("sized", ranges, annotations={"hwprofiles.dev/default-per-accelerator": "cpu=4"})

    limits = at(admitted(pod("sized", **SHARES[0]), world(sized)), "spec.containers.0.resources.limits")

    assert (limits[GPU], limits["cpu"]) == ("1", "4")


@pytest.mark.parametrize(
    "namespace", ["kai-resource-reservation", "kai-scale-adjust", "dra-driver-nvidia-gpu", "calico-system"]
)
def test_the_guards_leave_a_neighbours_own_pods_alone(namespace):
    guarded = world(AnyFabric(name="one"), requireProfile="Accelerators")
    fields = {"nodeName": "a", "tolerations": [{"operator": "Exists"}], "resources": {"limits": {GPU: 1}}}

    assert admitted(pod(namespace=namespace, **fields), guarded) == pod(namespace=namespace, **fields)
    assert "gpu-cluster-taint" in refused(pod(**fields), guarded)


@pytest.mark.parametrize(
    "account", ["openshift-lws-operator:lws-controller-manager", "openshift-jobset-operator:jobset-controller-manager"]
)
def test_openshifts_operators_make_children_for_a_profile_that_was_disabled(account):
    owner = {"apiVersion": "leaderworkerset.x-k8s.io/v1", "kind": "LeaderWorkerSet", "name": "model"}
    child = put(stateful_set("gpu"), "metadata.ownerReferences", [owner])
    disabled = world(gpu_profile(annotations={"opendatahub.io/disabled": "true"}))

    assert admitted(child, disabled, user=f"system:serviceaccount:{account}") == child
    assert refused(child, disabled, user="ann") == ["profile-disabled"]


def test_a_claim_that_is_reserved_for_a_pod_group_leads_to_the_pods_that_use_it():
    group = {"apiGroup": "scheduling.k8s.io", "resource": "podgroups", "name": "train", "uid": "1"}
    member = pod(schedulingGroup={"podGroupName": "train"})
    put(member, "status.resourceClaimStatuses", [{"name": "gpu", "resourceClaimName": "train-gpu"}])

    assert newly_reserved({"status": {"reservedFor": [group]}}, {}) == [group]
    assert uses_claim_in_group(member, "train-gpu", "train")
    assert not uses_claim_in_group(member, "another", "train")
    assert not uses_claim_in_group(member, "train-gpu", "another")


@pytest.mark.parametrize(("first", "creator"), [("cpu", "ann"), (None, None)])
@pytest.mark.parametrize("form", [notebook, deployment], ids=lambda form: form.kind)
def test_an_admin_who_moves_or_refreshes_a_workload_does_not_become_its_creator(form, first, creator):
    stored = admitted(form(first), user="ann")

    moved = admitted(annotate(stored, {NAME: "gpu", REFRESH: "1"}), old=stored, user="admin")
    refreshed = admitted(annotate(moved, {REFRESH: "2"}), old=moved, user="admin")

    assert refreshed["metadata"]["annotations"].get(CREATED_BY) == creator
    assert "admin" not in f"{moved} {refreshed}"


@pytest.mark.parametrize(("first", "later"), [("ann", "bob"), ("ann", None), (None, "bob")])
def test_a_hubs_pod_keeps_the_user_that_the_hub_named(first, later):
    hub = "system:serviceaccount:team:hub"
    stored = admitted(annotate(pod("gpu"), {HUB_USER: first}), user=hub)

    annotations = admitted(annotate(stored, {HUB_USER: later}), old=stored, user="ann")["metadata"]["annotations"]

    assert (annotations[CREATED_BY], annotations.get(HUB_USER)) == (hub, first)
