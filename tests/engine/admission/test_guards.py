import pytest

from hwprofiles.engine.admission.admit import admit
from hwprofiles.engine.admission.request import Request
from hwprofiles.engine.admission.verify import unchecked_queue, verify
from hwprofiles.model.cluster import AnyFabric, RuntimeClass
from hwprofiles.model.kueue import ClusterQueue, LocalQueue, ResourceFlavor, ResourceGroup
from hwprofiles.model.objects import clone
from hwprofiles.model.snapshot import Availability, Snapshot, Table
from hwprofiles.model.taints import Toleration
from tests.engine.admission.deciding import admitted, codes, decide, refused, world
from tests.support.profiles import GPU, GPU_TOLERATION, NAME, PROJECTS, QUEUE, both, cpu_profile, gpu_profile, profile
from tests.support.workloads import annotate, at, container, deployment, job, notebook, pod, put, ray_cluster, train_job

GUARDED = {"reservedTaints": [GPU, "team"], "requireProfile": "Accelerators"}
CLUSTER_TOLERATION = {"key": "hwprofiles.dev/gpu-cluster", "value": "uid", "effect": "NoSchedule"}
OPERATOR = "system:serviceaccount:kubeflow:notebook-controller-service-account"
HEAD = "spec.headGroupSpec.template.spec"
QUEUES = (
    LocalQueue(name="team", namespace="team", cluster_queue="all"),
    ClusterQueue(
        name="all", resource_groups=(ResourceGroup(("cpu",), {"any": {}}), ResourceGroup((GPU,), {"a100": {}}))
    ),
    ResourceFlavor(name="any"),
    ResourceFlavor(name="a100", tolerations=(Toleration("team", "Exists"),)),
)


def final_check(manifest, snapshot, **request):
    return codes(verify(Request(manifest, "team", **request), snapshot))


def owned_by(child, owner):
    return put(child, "metadata.ownerReferences", [{"apiVersion": owner["apiVersion"], "kind": owner["kind"]}])


def test_a_reserved_toleration_is_refused_with_the_profiles_that_grant_it():
    assert decide(deployment(tolerations=[GPU_TOLERATION]), world(**GUARDED)).refusal == (
        'Deployment "work": the pod would tolerate the reserved taint nvidia.com/gpu; only a profile may. '
        'Remove the toleration. To run on those nodes: use "gpu".'
    )


@pytest.mark.parametrize(
    ("toleration", "allowed"),
    [
        ({"key": "team", "value": "a", "effect": "NoSchedule"}, True),
        ({"key": "team", "value": "a"}, True),
        ({"key": "spot", "operator": "Exists"}, True),
        ({"key": "team", "value": "b"}, False),
        ({"key": "team", "operator": "Exists"}, False),
        ({"operator": "Exists", "effect": "NoSchedule"}, False),
    ],
)
def test_a_profile_grants_its_own_tolerations_and_nothing_wider(toleration, allowed):
    snapshot = world(profile("p", node={"tolerations": [{"key": "team", "value": "a"}]}), **GUARDED)

    assert decide(deployment("p", tolerations=[toleration]), snapshot).allowed == allowed


@pytest.mark.parametrize("tolerations", [[], [GPU_TOLERATION]])
def test_a_gpu_without_a_profile_is_one_problem_although_its_taint_is_reserved(tolerations):
    def asking(profile_name=None, *more):
        return deployment(profile_name, resources=both({GPU: "1"}), tolerations=[*tolerations, *more])

    snapshot, other_taint = world(**GUARDED), {"key": "team", "operator": "Exists"}

    assert codes(decide(asking(), snapshot)) == ["profile-required"]
    assert decide(asking("gpu"), snapshot).allowed
    assert codes(decide(asking(None, other_taint), snapshot)) == ["profile-required", "reserved-taint"]


def test_without_a_reserved_taint_wildcards_and_node_names_pass():
    assert codes(decide(pod(tolerations=[{"operator": "Exists"}], nodeName="a"))) == []


def test_a_runtime_class_counts_with_its_tolerations_and_must_exist():
    classes = (RuntimeClass(name="nvidia", tolerations=(Toleration.for_resource(GPU),)), RuntimeClass(name="gvisor"))
    snapshot = world(*classes, **GUARDED)

    assert 'through its RuntimeClass "nvidia"' in decide(deployment(runtimeClassName="nvidia"), snapshot).refusal
    assert "does not exist" in decide(deployment(runtimeClassName="later"), snapshot).refusal
    assert decide(deployment(runtimeClassName="gvisor"), snapshot).allowed
    assert decide(deployment("gpu", runtimeClassName="nvidia"), snapshot).allowed


def test_a_queue_label_by_hand_counts_with_the_flavors_that_could_serve_the_work():
    snapshot = world(*QUEUES, reservedTaints=["team"])

    def queued(resource, path="metadata.labels"):
        return put(job(resources={"limits": {resource: 1}}), path, {QUEUE: "team"})

    assert 'through the flavor "a100" of its queue "team"' in decide(queued(GPU), snapshot).refusal
    assert refused(queued(GPU, "spec.template.metadata.labels"), snapshot) == ["reserved-taint"]
    assert decide(queued("cpu"), snapshot).allowed
    assert decide(job("queued"), snapshot).allowed


def test_a_coordinator_needs_its_own_profile_for_other_accelerators_and_reserved_taints():
    snapshot = world(reservedTaints=["team"], requireProfile="Accelerators")
    with_gpu = put(ray_cluster("gpu"), f"{HEAD}.containers.0.resources", {"limits": {"amd.com/gpu": 1}})

    assert (
        "Add the annotation opendatahub.io/hardware-profile-name to spec.headGroupSpec"
        in decide(with_gpu, snapshot).refusal
    )
    assert refused(put(ray_cluster("gpu"), f"{HEAD}.tolerations", [{"key": "team"}]), snapshot) == ["reserved-taint"]


@pytest.mark.parametrize("heads_profile", [None, "cpu"])
def test_a_coordinator_shares_the_flavors_of_its_workers_queue_and_nothing_else(heads_profile):
    flavor = ResourceFlavor(name="any", tolerations=(Toleration("team", "Exists"),))
    snapshot = world(*QUEUES[:2], flavor, **GUARDED)
    cluster = put(ray_cluster("queued"), f"{HEAD}.containers.0.resources", both({"cpu": "1"}))
    cluster = annotate(cluster, {NAME: heads_profile}, "spec.headGroupSpec.template.metadata")

    assert at(admitted(cluster, snapshot), "metadata.labels")[QUEUE] == "team"
    assert refused(put(cluster, f"{HEAD}.tolerations", [GPU_TOLERATION]), snapshot) == ["reserved-taint"]


def test_a_train_jobs_other_patches_are_guarded_too():
    patch = {"targetJobs": [{"name": "dataset-initializer"}], "spec": {"tolerations": [{"key": "team"}]}}

    assert refused(put(train_job("gpu"), "spec.podTemplateOverrides", [patch]), world(**GUARDED)) == ["reserved-taint"]


def test_where_every_workload_needs_a_profile_a_coordinator_may_be_as_large_as_a_worker():
    snapshot = world(requireProfile="Always")

    def with_head(cpus):
        return put(ray_cluster("gpu"), f"{HEAD}.containers.0.resources", {"limits": {"cpu": cpus}})

    assert refused(deployment(), snapshot) == ["profile-required"]
    assert decide(with_head(32), snapshot).allowed
    assert refused(with_head(33), snapshot) == ["total-above-max"]


@pytest.mark.parametrize(
    ("fields", "allowed"),
    [
        ({"tolerations": [GPU_TOLERATION]}, True),
        ({"tolerations": [CLUSTER_TOLERATION]}, False),
        ({"tolerations": [{"operator": "Exists"}]}, False),
        ({"nodeName": "member"}, False),
        ({"resources": {"limits": {CLUSTER_TOLERATION["key"]: 0}}}, False),
    ],
)
def test_warn_never_opens_a_gpu_clusters_nodes(fields, allowed):
    decision = decide(deployment(**fields), world(AnyFabric(name="f"), enforcement="Warn", **GUARDED))

    assert (decision.allowed, len(decision.findings)) == (allowed, 1)


def test_the_gpu_clusters_taint_is_reserved_only_once_a_fabric_exists():
    assert decide(deployment(tolerations=[CLUSTER_TOLERATION])).allowed


def test_a_workload_older_than_the_guard_stands_until_its_amounts_or_placement_change():
    old = deployment(resources=both({GPU: 1}), tolerations=[GPU_TOLERATION])
    snapshot = world(**GUARDED)

    assert decide(put(clone(old), "spec.template.spec.containers.0.image", "newer"), snapshot, old=old).allowed
    assert not decide(put(clone(old), deployment.resource_paths[0], both({GPU: 2})), snapshot, old=old).allowed


def test_the_final_check_catches_what_a_later_webhook_did():
    injected = admitted(pod("gpu"))
    with_sidecar = clone(injected)
    at(with_sidecar, "spec.containers").append(container("mesh", limits={"cpu": 64}))

    assert final_check(with_sidecar, world()) == ["total-above-max"]
    assert final_check(put(clone(injected), "spec.nodeSelector", {}), world()) == ["not-applied"]
    assert final_check(annotate(injected, {NAME: "cpu"}), world()) == ["not-applied"]
    assert final_check(pod("gpu"), world()) == ["not-applied"]


def test_a_trusted_operators_child_may_have_what_its_stored_owner_has_and_no_more():
    older_owner = notebook(resources=both({GPU: 1}), tolerations=[GPU_TOLERATION])
    child = owned_by(deployment(resources=both({GPU: 1}), tolerations=[GPU_TOLERATION]), older_owner)
    snapshot = world(**GUARDED)

    assert final_check(child, snapshot, user=OPERATOR, owner=older_owner) == []
    assert final_check(child, snapshot, user=OPERATOR, owner=notebook()) == ["profile-required", "reserved-taint"]


@pytest.mark.parametrize(
    ("user", "owner_kind", "is_trusted"),
    [
        (OPERATOR, "Notebook", True),
        ("system:serviceaccount:ops:robot", "Notebook", True),
        ("system:serviceaccount:kube-system:deployment-controller", "Notebook", True),
        (OPERATOR, "Unknown", False),
        ("system:serviceaccount:team:robot", "Notebook", False),
        ("system:serviceaccount:kube-system:ci", "Notebook", False),
        ("someone", "Notebook", False),
    ],
)
def test_trust_goes_by_who_asks_and_for_which_kind(user, owner_kind, is_trusted):
    snapshot = world(trustedControllers=[OPERATOR, "ops/*", "team/robot"])
    child = owned_by(deployment("deleted"), notebook() | {"kind": owner_kind})

    assert decide(child, snapshot, user=user).allowed == is_trusted


@pytest.mark.parametrize("through", ["RuntimeClass", "flavor"])
def test_under_warn_a_warning_does_not_hide_the_way_to_a_gpu_cluster(through):
    tolerations = (Toleration.from_json(GPU_TOLERATION), Toleration.from_json(CLUSTER_TOLERATION))
    sources = (RuntimeClass(name="both", tolerations=tolerations), ResourceFlavor(name="any", tolerations=tolerations))
    snapshot = world(*QUEUES, *sources, AnyFabric(name="ib"), **GUARDED, enforcement="Warn")
    queued = put(job(resources=both({"cpu": "1"})), "metadata.labels", {QUEUE: "team"})

    workload = job(runtimeClassName="both") if through == "RuntimeClass" else queued

    assert refused(workload, snapshot) == ["reserved-taint", "gpu-cluster-taint"]


@pytest.mark.parametrize(
    ("restricted", "settings", "expected"),
    [
        (gpu_profile(annotations={PROJECTS: "other"}), {}, ["profile-required"]),
        (gpu_profile(annotations={"hwprofiles.dev/project-selector": "not a selector"}), {}, ["profile-required"]),
        (gpu_profile(annotations={PROJECTS: "other"}), {"requireProfile": "Never"}, []),
        (cpu_profile(annotations={PROJECTS: "other"}), {}, []),
        (gpu_profile(), {}, []),
    ],
)
def test_an_audience_for_accelerators_makes_them_need_a_profile(restricted, settings, expected):
    assert codes(decide(deployment(resources={"limits": {GPU: 1}}), world(restricted, **settings))) == expected


def test_a_queue_label_is_refused_while_its_flavors_cannot_be_read():
    known = world(reservedTaints=[GPU])
    snapshot = Snapshot({**known.collections, ResourceFlavor: Table(availability=Availability.FORBIDDEN)})

    def unchecked(manifest):
        request = Request(manifest, "team")
        return unchecked_queue(request, admit(request, snapshot), snapshot)

    assert unchecked(put(job("cpu"), "metadata.labels", {QUEUE: "team"})).code == "reserved-taint"
    assert unchecked(job("queued")) is None
    assert unchecked(job("cpu")) is None
