"""On a sandbox of this module's own, which starts without Kueue or other CRDs and has ExtendedResourceToleration on."""

import pytest
import yaml

from hwprofiles.model.api import CRD, MUTATING_WEBHOOKS, NAMESPACE
from hwprofiles.sandbox.folder import Folder
from tests.admission.driving import Team, answer_to, install, refusal, schemaless_crd
from tests.support.cluster import Cluster
from tests.support.profiles import (
    A100,
    GPU,
    GPU_DEFAULTS,
    GPU_TOLERATION,
    NAME,
    PRIORITY,
    QUEUE,
    both,
    gpu_profile,
    queue_profile,
)
from tests.support.sandboxes import discard_sandbox, start_sandbox
from tests.support.waiting import eventually
from tests.support.workloads import at, deployment, job, pod, put, ray_cluster, stateful_set, train_job

pytestmark = [pytest.mark.cluster, pytest.mark.long]

KUEUE_KINDS = ("localqueues", "clusterqueues", "resourceflavors", "workloadpriorityclasses")
RESERVED = "example.com/reserved"


def warnings_on(team, manifest):
    team.warnings.clear()
    team.try_out(manifest)
    return " ".join(team.warnings)


def kueue_crd(conformance, plural, version):
    """The real CRD as a release that served only this version had it."""
    definition = yaml.load((conformance / "crds" / f"kueue.x-k8s.io_{plural}.yaml").read_text(), yaml.CSafeLoader)
    (served,) = (entry for entry in definition["spec"]["versions"] if entry["name"] == version)
    return put(definition, "spec.versions", [served | {"storage": True}])


def kueue_object(version, kind, name, namespace="", **fields):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": f"kueue.x-k8s.io/{version}", "kind": kind, "metadata": metadata, **fields}


def uninstall(cluster, *names):
    for name in names:
        cluster.client.delete(CRD, name)
    eventually(lambda: not any(cluster.client.find(CRD, name) for name in names))


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("fresh"))
    try:
        start_sandbox(folder, admission_plugins=("ExtendedResourceToleration",))
        cluster = Cluster(folder)
        yield cluster
        cluster.client.close()
    finally:
        discard_sandbox(folder)


@pytest.fixture
def team(fresh):
    project = fresh.make_project()
    team = Team(fresh, project, fresh.make_user("edit", project)).with_profiles()
    team.publish(queue_profile(priority="high"))
    return team


def test_a_known_kinds_first_object_is_injected_even_with_the_controller_stopped(team):
    with team.cluster.stopped("controller"):
        install(team.cluster, schemaless_crd(ray_cluster.api_version, ray_cluster.kind))

        assert at(team.try_out(ray_cluster("gpu")), ray_cluster.resource_paths[0]) == both(GPU_DEFAULTS)


@pytest.mark.parametrize(("field", "inner"), [("podTemplateOverrides", ".spec"), ("podSpecOverrides", "")])
def test_a_train_job_is_placed_by_the_schema_of_the_installed_crd(team, field, inner):
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    fields = {"runtimeRef": anything, "trainer": anything, field: {"type": "array", "items": anything}}
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}}
    install(team.cluster, schemaless_crd(train_job.api_version, train_job.kind, schema))

    stored = team.try_out(train_job("gpu"))

    uninstall(team.cluster, "trainjobs.trainer.kubeflow.org")
    assert at(stored, f"spec.{field}.0{inner}.nodeSelector") == A100


@pytest.mark.parametrize("version", ["v1beta2", "v1beta1"])
def test_warnings_name_what_kueue_lacks_until_it_is_all_there(team, conformance, version):
    cluster = team.cluster
    eventually(lambda: "Kueue is not installed" in warnings_on(team, job("queued")))

    for plural in KUEUE_KINDS:
        install(cluster, kueue_crd(conformance, plural, version))

    def names_both():
        warnings = warnings_on(team, job("queued"))
        return 'the LocalQueue "team", which project' in warnings and 'WorkloadPriorityClass "high"' in warnings

    eventually(names_both)
    cluster.create(kueue_object(version, "LocalQueue", "team", team.project, spec={"clusterQueue": "all"}))
    cluster.create(kueue_object(version, "WorkloadPriorityClass", "high", value=10))
    assert warnings_on(team, job("queued")) == ""
    assert team.try_out(job("queued"))["metadata"]["labels"].items() >= {QUEUE: "team", PRIORITY: "high"}.items()

    cluster.client.patch(NAMESPACE, team.project, "", {"metadata": {"labels": {"kueue.openshift.io/managed": "true"}}})
    eventually(lambda: "names no queue" in warnings_on(team, job("gpu")))
    assert "recreate it" in refusal(team.annotate, team.create(stateful_set("queued")), {NAME: "cpu"})
    uninstall(cluster, *(f"{plural}.kueue.x-k8s.io" for plural in KUEUE_KINDS))


def test_kueues_own_changes_stand_and_a_queue_label_by_hand_reaches_no_reserved_flavor(team, conformance):
    cluster, toleration = team.cluster, {"key": RESERVED, "operator": "Exists", "effect": "NoSchedule"}
    for plural in KUEUE_KINDS:
        install(cluster, kueue_crd(conformance, plural, "v1beta2"))
    flavors = [{"name": "a100", "resources": [{"name": GPU, "nominalQuota": 8}]}]
    groups = {"resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}]}
    cluster.create(kueue_object("v1beta2", "ResourceFlavor", "a100", spec={"tolerations": [toleration]}))
    cluster.create(kueue_object("v1beta2", "ClusterQueue", "all", spec=groups))
    cluster.create(kueue_object("v1beta2", "LocalQueue", "team", team.project, spec={"clusterQueue": "all"}))
    cluster.settings(reservedTaints=[RESERVED])
    kueue, queued = team.operator("kueue-system/kueue-controller-manager"), put(job("queued"), "spec.suspend", True)
    team.kubectl("apply", manifest=queued)

    flavored = kueue.patch(
        queued, {"spec": {"template": {"spec": {"tolerations": [toleration], "nodeSelector": A100}}}}
    )

    assert team.written_by("apply", manifest=queued)["spec"] == flavored["spec"]
    assert at(flavored, "spec.template.spec.tolerations") == [toleration]
    restored = kueue.patch(queued, {"spec": {"template": {"spec": {"tolerations": None, "nodeSelector": None}}}})
    assert at(restored, "spec.template.spec.tolerations") is None

    def by_hand(resource):
        return put(job(name="by-hand", resources=both({resource: 1})), "metadata.labels", {QUEUE: "team"})

    assert 'through the flavor "a100"' in eventually(lambda: answer_to(team, by_hand(GPU)))
    assert team.try_out(by_hand("cpu"))["kind"] == "Job"


def test_a_resource_named_like_a_reserved_taint_opens_no_node_with_the_plugin_on(team):
    team.cluster.settings(reservedTaints=[RESERVED, GPU])
    team.publish(gpu_profile("untolerating", node={}))

    for form in (pod, deployment):
        for profile in (None, "gpu"):
            answer = refusal(team.try_out, form(profile, resources={"limits": {RESERVED: 0}}))
            assert f"would tolerate the reserved taint {RESERVED} by naming a resource" in answer
    assert GPU_TOLERATION in team.try_out(pod("untolerating"))["spec"]["tolerations"]


def test_our_webhooks_come_before_kueues_and_kserves(fresh):
    (ours,) = (configuration["metadata"]["name"] for configuration in fresh.client.items(MUTATING_WEBHOOKS))

    assert ours < min("inferenceservice.serving.kserve.io", "kueue-mutating-webhook-configuration", "a-release-kueue")
