"""Which profile and how many GPUs a job gets."""

import pytest

from hwprofiles.engine.launch import job, job_warnings
from hwprofiles.engine.launch.job import JobOptions
from hwprofiles.engine.launch.job_profile import HardwareOptions, JobPlanner
from hwprofiles.engine.scheduling.prediction import Prediction, Verdict
from hwprofiles.manifests.reader import read_text
from hwprofiles.model import names
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.quantity import Quantity
from hwprofiles.operations.models import SIMULATION_MODELS
from hwprofiles.operations.snapshot import from_documents
from tests.support.dra import DRIVER, claim_template, device_class, wanting
from tests.support.manifests import as_yaml
from tests.support.objects import manifest, node, settings
from tests.support.profiles import DEFAULT_PROFILE, GPU, PROJECTS, cpu_profile, identifier, profile
from tests.support.status import with_status
from tests.support.workloads import stored_pod

AMD = "amd.com/gpu"


def pool(name, resource, most, gibibytes):
    """A profile, and one node for it."""
    annotations = {names.ACCELERATOR_MEMORY: f"{gibibytes}Gi"}
    labels = {"pool": name}
    offered = profile(name, {resource: f"1:1:{most}"}, node={"nodeSelector": labels}, annotations=annotations)
    return [offered, node(name, labels=labels, **{resource: most})]


MENU = [
    settings(profileOrder=["closed", "l4", "a100", "mi300", "cpu"]),
    profile("closed", {GPU: "1:1:8"}, annotations={PROJECTS: "others"}),
    *pool("l4", GPU, 2, 24),
    *pool("a100", GPU, 4, 80),
    *pool("mi300", AMD, 8, 192),
    cpu_profile(),
]


def chosen(objects, nodes=None, gpu_memory=None, **wanted):
    """The profile's name, the limits that the manifest writes, and the reason."""
    snapshot = from_documents(read_text(as_yaml(*objects), "cluster.yaml"), SIMULATION_MODELS)
    options = JobOptions(name="train", project="team", image="train", nodes=nodes)
    wanted = HardwareOptions(gpu_memory=gpu_memory and Quantity.parse(gpu_memory), **wanted)
    hardware, reason = JobPlanner(options, wanted, snapshot).choose()
    [main] = job.workload(options, hardware)["spec"]["template"]["spec"]["containers"]
    return hardware.profile.name, main["resources"].get("limits", {}), reason


@pytest.mark.parametrize(
    ("wanted", "name", "limits"),
    [
        ({}, "cpu", {}),
        ({"gpus": 0}, "cpu", {}),
        ({"gpus": 2}, "l4", {GPU: "2"}),
        ({"gpus": 3}, "a100", {GPU: "3"}),
        ({"gpus": 8}, "mi300", {AMD: "8"}),
        ({"gpus": 2, "nodes": 2}, "a100", {GPU: "2"}),
        ({"profile": "kube-public/a100"}, "a100", {}),
        ({"gpu_memory": "20Gi"}, "l4", {GPU: "1"}),
        ({"gpu_memory": "40Gi"}, "a100", {GPU: "1"}),
        ({"gpu_memory": "400Gi"}, "mi300", {AMD: "3"}),
        ({"gpu_memory": "40Gi", "profile": "l4"}, "l4", {GPU: "2"}),
        ({"gpu_memory": "200Gi", "gpus": 2}, "mi300", {AMD: "2"}),
    ],
    ids=str,
)
def test_the_manifest_asks_the_first_suitable_profile_for_the_count_alone(wanted, name, limits):
    assert chosen(MENU, **wanted)[:2] == (name, limits)


def test_a_profile_with_room_comes_before_a_busy_one_and_that_before_one_that_is_too_small():
    l4_is_full = [*MENU, stored_pod("a", "l4", gpu=2)]
    all_are_full = [*l4_is_full, stored_pod("b", "a100", gpu=4), stored_pod("c", "mi300", **{AMD: 8})]

    assert chosen(l4_is_full, gpus=1) == ("a100", {GPU: "1"}, "the first suitable one with room")
    name, _, reason = chosen(all_are_full, gpus=1, nodes=3)
    assert (name, reason.endswith("none has room now")) == ("a100", True)


@pytest.mark.parametrize(
    ("wanted", "name"), [({}, "a100"), ({"gpus": 1}, "a100"), ({"gpus": 8}, "mi300"), ({"gpus": 0}, "cpu")], ids=str
)
def test_the_projects_default_is_taken_wherever_it_suits(wanted, name):
    found, _, reason = chosen([*MENU, manifest("v1", "Namespace", "team", labels={DEFAULT_PROFILE: "a100"})], **wanted)

    assert (found, reason == "the project's default") == (name, name == "a100")


def test_a_device_class_is_asked_for_under_the_name_that_the_cluster_serves():
    by_class = profile("dra", [identifier(f"deviceclass.resource.kubernetes.io/{DRIVER}", resourceType="Accelerator")])

    assert chosen([by_class, device_class(extendedResourceName=GPU)], gpus=3)[:2] == ("dra", {GPU: "3"})


def test_a_claim_template_gives_its_own_count_and_no_other():
    by_claim = cpu_profile("claim", dra={"resourceClaimTemplateName": "gpu"})
    accelerators = settings(acceleratorResources=[f"deviceclass.resource.kubernetes.io/{DRIVER}"])
    objects = [by_claim, cpu_profile(), accelerators, device_class(), claim_template(wanting(2))]

    assert chosen(objects, gpus=2)[:2] == ("claim", {})
    assert chosen(objects)[0] == "cpu"
    with pytest.raises(RefusedError, match="through a claim, which asks for 2"):
        chosen(objects, gpus=1, profile="claim")


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ({"profile": "a10"}, 'Did you mean "a100"'),
        ({"profile": "cpu", "gpus": 4}, 'it has no accelerator. Use "a100" or "mi300"'),
        ({"profile": "l4", "gpu_memory": "800Gi"}, 'have 24Gi each, and a pod can have 2. Use "mi300"'),
        ({"profile": "closed", "gpu_memory": "8Gi"}, "tell their memory"),
        ({"gpus": 9}, "9 GPUs. A pod can have at most 8. Ask for fewer, on more nodes"),
    ],
    ids=str,
)
def test_what_cannot_be_given_is_refused_with_the_way_out(wanted, message):
    with pytest.raises(RefusedError, match=message):
        chosen(MENU, **wanted)


def test_only_a_job_without_a_queue_is_told_that_its_pods_are_placed_one_by_one():
    def warnings(**labels):
        admitted = manifest("batch/v1", "Job", "train", labels=labels, annotations={names.RECORD: "{}"})
        return [text.split(".")[0] for text in job_warnings.before_creation(admitted, Prediction(Verdict.BUSY, 4, 3))]

    assert warnings() == [
        "Only 3 of its 4 pods would be placed now",
        "Without a queue, the pods are not placed all at once",
    ]
    assert warnings(**{names.QUEUE_LABEL: "gpus"}) == ["The job will wait"]


@pytest.mark.parametrize("scheduling", [{}, {"kueue": {"localQueueName": "gpus"}}], ids=["on nodes", "in a queue"])
def test_without_the_nodes_a_profile_is_passed_over_if_its_status_shows_them_too_small(scheduling):
    small = with_status(profile("a-small", {GPU: "1:1:8"}, **scheduling), node("small", **{GPU: 2}))
    large = with_status(profile("b-large", {GPU: "1:1:8"}), node("large", **{GPU: 8}))

    assert chosen([small, large], gpus=4) == ("b-large", {GPU: "4"}, "the first suitable one with room")


def test_a_claim_template_for_network_devices_leaves_the_gpu_count_open():
    with_nic = profile("nic", {GPU: "1:1:8"}, dra={"resourceClaimTemplateName": "nic"})
    objects = [with_nic, device_class("dra.net"), claim_template(wanting(1, of="dra.net"), name="nic")]

    assert chosen(objects, gpus=8)[:2] == ("nic", {GPU: "8"})


def test_work_without_gpus_takes_a_gpu_profile_only_if_there_is_no_other():
    optional = profile("a-gpu", {GPU: "0:0:8"})

    assert chosen([optional, cpu_profile()])[0] == "cpu"
    assert chosen([optional])[0] == "a-gpu"


def test_more_nodes_are_not_advised_where_the_quota_allows_no_more_in_all():
    limited = profile("l4", {GPU: "1:1:1"}, annotations={names.DEFAULT_QUOTA: "gpus=8,per-person=1"})

    with pytest.raises(RefusedError, match=r"let you hold at most 1\. Ask for at most 1, or ask"):
        chosen([limited], gpus=2)
