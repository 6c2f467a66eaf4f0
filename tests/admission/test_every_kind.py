"""Each kind on the real API server, with its real CRD where the conformance folder has one."""

import json

import pytest
from hypothesis import assume, given

from hwprofiles.model.api import POD
from tests.admission.driving import refusal
from tests.engine.admission.deciding import decide, world
from tests.support.cluster import unique
from tests.support.generated import forms, profiles, workloads
from tests.support.profiles import (
    A100,
    CPU_DEFAULTS,
    GPU,
    GPU_DEFAULTS,
    GPU_TOLERATION,
    NAME,
    QUEUE,
    RECORD,
    REFRESH,
    both,
    gpu_profile,
    queue_profile,
)
from tests.support.workloads import BUILT_IN, FORMS, annotate, at, inference_service, notebook, pod, put

every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
PLAIN = [*BUILT_IN.values(), notebook, inference_service]
OWN_TOLERATION = {"key": "spot", "operator": "Exists"}


@pytest.fixture(scope="module")
def team(module_team, every_crd):
    module_team.publish(queue_profile())
    return module_team


@every_form
def test_what_we_inject_survives_the_api_servers_pruning(team, form):
    stored, queued = team.try_out(form("gpu")), team.try_out(form("queued"))

    for worker, resources in zip(form.workers, form.resource_paths, strict=True):
        assert at(stored, resources) == both(GPU_DEFAULTS)
        assert at(stored, f"{worker}.nodeSelector") == A100
        assert GPU_TOLERATION in at(stored, f"{worker}.tolerations")
    for coordinator in form.coordinators:
        assert not at(stored, f"{coordinator}.tolerations")
    assert at(queued, form.queue_labels)[QUEUE] == "team"
    assert "asks for 9 nvidia.com/gpu" in refusal(team.try_out, form("gpu", resources={"limits": {GPU: 9}}))


@every_form
def test_a_workload_keeps_what_it_has_until_it_is_refreshed_switched_or_unbound(team, form):
    name = unique("work")
    team.publish(gpu_profile(name))
    manifest = team.own(form(name, name=name))
    stored = team.client.apply(team.client.api_of(manifest), manifest)
    team.publish(gpu_profile(name, {"cpu": "1:5:6"}))
    resources = form.resource_paths[-1]

    again = team.client.apply(team.client.api_of(manifest), manifest)
    assert again["spec"] == stored["spec"]
    assert again["metadata"]["annotations"][RECORD] == stored["metadata"]["annotations"][RECORD]

    if form.is_fixed:
        for change in ({REFRESH: "1"}, {NAME: "cpu"}, {NAME: None}):
            assert f"Delete the {form.kind} and recreate it" in refusal(team.annotate, manifest, change)
        return
    assert at(team.annotate(manifest, {REFRESH: "1"}), resources) == both(GPU_DEFAULTS | {"cpu": "5"})
    assert at(team.annotate(manifest, {NAME: "cpu"}), resources) == both(CPU_DEFAULTS)
    unbound = team.annotate(manifest, {NAME: None, REFRESH: None})
    assert "hwprofiles.dev" not in json.dumps([unbound["spec"], unbound["metadata"].get("annotations")])
    assert not at(unbound, resources)
    assert not at(unbound, f"{form.workers[-1]}.tolerations")


def without_generated_names(stored):
    """A Job's selector holds its UID, and a Pod's token volume has a random name."""
    text = json.dumps([stored["spec"], stored["metadata"].get("labels"), stored["metadata"].get("annotations")])
    for generated in (stored["metadata"]["uid"], *(v["name"] for v in stored["spec"].get("volumes", []))):
        text = text.replace(generated, "")
    return json.loads(text)


@every_form
@pytest.mark.parametrize("profile", ["gpu", "queued"])
def test_a_manifest_and_its_rendering_are_stored_alike(team, form, profile):
    own = {"resources": {"requests": {"cpu": "4.5"}, "limits": {GPU: 2}}, "nodeSelector": {"accelerator": "t4"}}
    manifest = team.own(form(profile, **own, tolerations=[OWN_TOLERATION]) if form in PLAIN else form(profile))
    # A Job without labels shares its template's, which differ with whether a webhook patched it.
    manifest["metadata"]["labels"] = {"team": "sample"}

    rendering = team.cluster.hwp("render", "-f", "-", "-o", "json", stdin=manifest, check=True)
    (rendered,) = json.loads(rendering.stdout)["items"]

    assert RECORD in rendered["metadata"]["annotations"]
    assert without_generated_names(team.try_out(rendered)) == without_generated_names(team.try_out(manifest))


@given(workloads(forms([pod])), profiles("p"))
def test_no_pod_that_the_engine_admits_is_invalid(team, manifest, profile):
    """In an exempt namespace, so that the API server judges the engine's result alone."""
    decision = decide(annotate(manifest, {NAME: "p"}), world(profile, enforcement="Warn"))
    assume(decision.allowed)

    stored = team.cluster.client.create(POD, put(decision.manifest, "metadata.namespace", "kube-system"), dry_run=True)

    assert stored["metadata"]["annotations"][RECORD] == decision.manifest["metadata"]["annotations"][RECORD]
