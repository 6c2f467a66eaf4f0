"""Updates that once looked unchanged to a match condition, or that bring back an old template."""

import pytest

from hwprofiles.model.objects import clone
from tests.admission.driving import api_of, install, refusal, schemaless_crd, wait_for_own_webhooks
from tests.support.cluster import unique
from tests.support.profiles import A100, CPU_DEFAULTS, GPU, GPU_DEFAULTS, NAME, both
from tests.support.waiting import eventually
from tests.support.workloads import (
    at,
    container,
    cron_job,
    daemon_set,
    deployment,
    notebook,
    put,
    stateful_set,
    template,
    train_job,
)


@pytest.mark.parametrize("form", [deployment, stateful_set, cron_job, notebook], ids=lambda form: form.kind)
def test_init_containers_that_become_containers_are_added_up_again(module_team, every_crd, form):
    large = [container(name, limits={"cpu": "4", "memory": "8Gi"}) for name in "abc"]
    stored = module_team.create(form("cpu", name=unique("move"), initContainers=large))
    spec = at(stored, form.workers[0])
    spec["containers"] += spec.pop("initContainers")

    assert "asks for 14 cpu in all" in refusal(module_team.edit, stored, form.workers[0], spec)


def test_a_patch_that_is_renamed_to_the_trainers_job_cannot_override_the_selector(module_team, every_crd):
    job = {
        "name": "dataset-initializer",
        "template": {"spec": {"template": {"spec": {"nodeSelector": {"accelerator": "t4"}}}}},
    }
    patch = {"manager": "example.com/own", "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [job]}}}}
    stored = module_team.create(put(train_job("gpu", name=unique("patched")), "spec.suspend", True))
    [ours] = at(stored, "spec.runtimePatches")
    module_team.edit(stored, "spec.runtimePatches", [ours, patch])
    renamed = put(clone(patch), "trainingRuntimeSpec.template.spec.replicatedJobs.0.name", "node")

    *_, last = at(module_team.edit(stored, "spec.runtimePatches", [ours, renamed]), "spec.runtimePatches")

    # The Trainer applies the patches in order, so the last one decides.
    assert (
        at(last, "trainingRuntimeSpec.template.spec.replicatedJobs.0.template.spec.template.spec.nodeSelector") == A100
    )


@pytest.mark.parametrize("form", [stateful_set, daemon_set], ids=lambda form: form.kind)
def test_rollout_undo_brings_back_the_old_profile_and_it_can_be_left_again(module_team, form):
    team, name = module_team, unique("undo")

    def wait_for_revision():
        eventually(lambda: at(now := team.get(first), "status.observedGeneration") == now["metadata"]["generation"])

    first = team.create(form("gpu", name=name))
    wait_for_revision()
    team.annotate(first, {NAME: "cpu"})
    wait_for_revision()

    team.kubectl("rollout", "undo", f"{form.kind}/{name}")

    undone = team.get(first)
    assert (undone["spec"]["template"], undone["metadata"]["annotations"][NAME]) == (first["spec"]["template"], "gpu")
    assert at(undone, form.resource_paths[0]) == both(GPU_DEFAULTS)
    left = team.annotate(first, {NAME: "cpu"})
    assert (at(left, form.resource_paths[0]), at(left, "spec.template.spec.tolerations")) == (both(CPU_DEFAULTS), None)


def test_a_first_gpu_gets_the_default_however_none_was_spelt_before(team, every_crd):
    team.set_default("gpu")
    stored = team.create(notebook(resources={"limits": {GPU: "0m"}}))
    assert not at(stored, "metadata.annotations")

    changed = team.edit(stored, notebook.resource_paths[0], {"limits": {GPU: "1"}})

    assert changed["metadata"]["annotations"][NAME] == "gpu"


@pytest.mark.parametrize("path", ["spec.pod_template", "spec.replicaSpecs.Worker", "spec.tasks[].pod-spec"])
def test_a_configured_kind_is_guarded_whatever_its_path_and_takes_helms_nulls(team, path):
    cluster, kind = team.cluster, unique("Flow").replace("-", "")
    install(cluster, schemaless_crd("example.com/v1", kind))
    kinds = [{"group": "example.com", "kind": kind, "templates": [{"path": path}]}]
    cluster.settings(requireProfile="Accelerators", reservedTaints=[GPU], workloadKinds=kinds)
    wait_for_own_webhooks(cluster, f"{kind.lower()}s")

    def flow(pod_template):
        spec = {
            "pod_template": pod_template,
            "replicaSpecs": {"Worker": pod_template},
            "tasks": [{"pod-spec": pod_template}],
        }
        return {"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": "flow"}, "spec": spec}

    rendered = flow(
        template(tolerations=None, initContainers=None, nodeSelector=None) | {"metadata": {"annotations": None}}
    )
    with_gpu = flow({"spec": {"containers": [container(limits={GPU: 1})], "tolerations": None}})

    assert team.try_out(rendered)["spec"] == rendered["spec"]
    assert "without a profile" in refusal(team.client.create, api_of(with_gpu), team.own(with_gpu))
