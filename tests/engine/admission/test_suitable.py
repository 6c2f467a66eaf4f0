"""What a refusal suggests in place of a profile."""

from random import Random

import pytest

from hwprofiles.engine.admission.suitable import suitable_profiles
from hwprofiles.engine.workloads.catalog import kind_of
from hwprofiles.engine.workloads.templates import Workload
from hwprofiles.model.cluster import RuntimeClass
from hwprofiles.model.kueue import LocalQueue
from hwprofiles.model.node import Node
from hwprofiles.model.objects import name_of
from hwprofiles.model.profile_quota import ProfileQuota, QuotaLimits
from hwprofiles.model.taints import Taint, Toleration
from tests.admission import mutations
from tests.engine.admission.deciding import admitted, decide, world
from tests.support.profiles import GPU, GPU_TOLERATION, NAME, cpu_profile, gpu_profile
from tests.support.sharing import model_profile
from tests.support.workloads import annotate, deployment, inference_service, job, mpi_job, pod, put, pytorch_job

MENU = (
    cpu_profile("a-cpu"),
    model_profile("a10g", "1:1:2"),
    model_profile("b200", projects="others"),
    model_profile("h100"),
    model_profile("t4", "1:1:1"),
    model_profile("v100", disabled=True, replaced_by="h100"),
)


def suitable(manifest, snapshot=None):
    snapshot = snapshot or world(*MENU)
    return [each.name for each in suitable_profiles(Workload(manifest, kind_of(manifest, snapshot)), "team", snapshot)]


def among(*models, key="accelerator"):
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": list(models)}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, ["a-cpu"]),
        ({"resources": {"limits": {GPU: 1}}}, ["a10g", "h100", "t4"]),
        ({"resources": {"limits": {GPU: 2}}}, ["a10g", "h100"]),
        ({"resources": {"limits": {GPU: 1, "cpu": 9}}}, []),
        ({"resources": {"limits": {"amd.com/gpu": 1}}}, []),
        ({"resources": {"limits": {GPU: 1}}, "nodeSelector": {"accelerator": "t4"}}, ["t4"]),
        ({"resources": {"limits": {GPU: 1}}, "affinity": among("h100", "v100")}, ["h100"]),
    ],
)
def test_each_suitable_profile_admits_the_workload_as_it_is_written(fields, expected):
    assert suitable(deployment(**fields)) == expected
    for name in expected:
        assert admitted(deployment(name, **fields), world(*MENU))


def test_a_retired_gpu_profile_suggests_its_successor_first_and_no_cpu_profile():
    refusal = decide(deployment("v100"), world(*MENU)).refusal

    assert refusal.endswith('is disabled, and replaced by "h100". Use "h100", "a10g" or "t4".')


def test_a_refusal_suggests_neither_the_profile_that_it_refuses_nor_one_for_other_projects():
    refusal = decide(deployment("t4", resources={"limits": {GPU: 4}}), world(*MENU)).refusal

    assert refusal.endswith('Ask for fewer, or use "h100".')


ONE_GPU = {"limits": {GPU: 1}}
SPOT = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}


def on_nodes(name, *tolerations):
    return gpu_profile(name, node={"nodeSelector": {"pool": name}, "tolerations": list(tolerations)})


@pytest.mark.parametrize(
    ("limits", "is_suggested"), [({"gpus": 2}, True), ({"gpus": 1}, False), ({"per_person": 1}, False)]
)
def test_a_profile_whose_quota_could_never_hold_the_pod_is_not_suggested(limits, is_suggested):
    quota = ProfileQuota(name="q", namespace="team", profile="limited", limits=QuotaLimits(**limits))

    found = suitable(deployment(resources={"limits": {GPU: 2}}), world(on_nodes("limited"), quota))

    assert ("limited" in found) is is_suggested


def test_a_profile_whose_queue_the_project_lacks_is_not_suggested():
    here, elsewhere = (gpu_profile(name, node=None, kueue={"localQueueName": name}) for name in ("here", "elsewhere"))
    queues = LocalQueue(name="here", namespace="team"), LocalQueue(name="elsewhere", namespace="other")

    assert suitable(deployment(resources=ONE_GPU), world(here, elsewhere, *queues)) == ["here"]
    assert suitable(deployment(resources=ONE_GPU), world(here, elsewhere)) == ["elsewhere", "here"]


@pytest.mark.parametrize(
    "tolerations",
    [
        [],
        [SPOT],
        [SPOT | {"effect": ""}],
        [SPOT | {"effect": "NoExecute"}],
        [SPOT, GPU_TOLERATION],
        [{"operator": "Exists"}],
    ],
)
@pytest.mark.parametrize("runtime_class", [None, "spot"])
def test_exactly_the_profiles_that_grant_a_workloads_tolerations_are_suggested(tolerations, runtime_class):
    menu = on_nodes("a-plain"), on_nodes("b-spot", SPOT), on_nodes("c-any", SPOT | {"effect": ""})
    tolerant = RuntimeClass(name="spot", tolerations=(Toleration.from_json(SPOT),))
    snapshot = world(*menu, tolerant, reservedTaints=["spot", GPU])
    fields = {"resources": ONE_GPU, "tolerations": tolerations, "runtimeClassName": runtime_class}

    admitting = [name for name in map(name_of, menu) if decide(deployment(name, **fields), snapshot).allowed]

    assert suitable(deployment(**fields), snapshot) == admitting


@pytest.mark.parametrize(
    ("pin", "expected"),
    [
        ({"nodeSelector": {"kubernetes.io/hostname": "host-a"}}, ["a"]),
        ({"nodeName": "node-a"}, ["a"]),
        ({"affinity": among("host-a", "host-b", key="kubernetes.io/hostname")}, ["a", "b"]),
        ({"nodeName": "tainted"}, []),
        ({"nodeName": "unknown"}, ["a", "b"]),
    ],
)
def test_a_profile_that_cannot_reach_the_node_that_a_workload_is_pinned_to_is_not_suggested(pin, expected):
    nodes = [
        Node(name=f"node-{pool}", labels={"pool": pool, "kubernetes.io/hostname": f"host-{pool}"}) for pool in "ab"
    ]
    tainted = Node(name="tainted", labels={"pool": "a"}, taints=(Taint("spot", "", "NoSchedule"),))

    assert (
        suitable(deployment(resources=ONE_GPU, **pin), world(on_nodes("a"), on_nodes("b"), *nodes, tainted)) == expected
    )


def test_a_launcher_is_told_to_name_a_profile_on_its_own_template_and_is_then_admitted():
    snapshot, launcher = world(reservedTaints=[GPU]), "spec.mpiReplicaSpecs.Launcher.template"
    manifest = put(mpi_job("gpu"), f"{launcher}.spec.tolerations", [GPU_TOLERATION])

    assert decide(manifest, snapshot).refusal.endswith(f'add the annotation {NAME} to {launcher}. Use "gpu".')
    assert admitted(annotate(manifest, {NAME: "gpu"}, f"{launcher}.metadata"), snapshot)


@pytest.mark.parametrize("form", [pod, deployment, job, inference_service, pytorch_job], ids=lambda form: form.kind)
def test_a_profile_is_suggested_for_a_random_workload_only_if_it_admits_it(form):
    wide = gpu_profile("wide", {GPU: "0:0:8", "cpu": "100m:1:99", "memory": "0:1Gi:99Gi"})
    timed = cpu_profile("timed", annotations={"hwprofiles.dev/max-runtime": "1h"})
    snapshot = world(gpu_profile(), wide, timed, reservedTaints=[GPU, mutations.OTHER_TAINT])
    random, suggested = Random(form.kind), 0

    for _ in range(60):
        manifest = mutations.with_other_needs(random, form)
        names = suitable(manifest, snapshot)
        suggested += len(names)
        for name in names:
            assert decide(annotate(manifest, {NAME: name}), snapshot).allowed, (name, manifest)

    assert suggested > 30
