"""Beside a stand-in for Open Data Hub's Notebook webhook, which merges today's profile and resets on a switch."""

import pytest

from hwprofiles.model.api import HARDWARE_PROFILE
from hwprofiles.model.objects import clone, json_patch
from tests.admission.driving import refusal
from tests.support.cluster import unique
from tests.support.profiles import GPU, GPU_TOLERATION, NAME, NAMESPACE, both, gpu_profile
from tests.support.webhook import serve_webhook
from tests.support.workloads import at, notebook

SPEC, OWN = "spec.template.spec", {"key": "own", "operator": "Exists"}


@pytest.fixture(scope="module")
def team(module_team, module_cluster, every_crd):
    def patch_for(request):
        changed = clone(request["object"])
        spec, annotations = at(changed, SPEC), changed["metadata"]["annotations"]
        profile = module_cluster.client.get(HARDWARE_PROFILE, annotations[NAME], annotations[NAMESPACE])["spec"]
        if request["oldObject"] and request["oldObject"]["metadata"]["annotations"][NAME] != annotations[NAME]:
            spec |= {"nodeSelector": {}, "tolerations": []}
            spec["containers"][0]["resources"] = both({})
        node, resources = profile["scheduling"]["node"], spec["containers"][0]["resources"]
        spec["nodeSelector"] |= node["nodeSelector"]
        spec["tolerations"] = node["tolerations"] + [
            item for item in spec["tolerations"] if item not in node["tolerations"]
        ]
        for entry in profile["identifiers"]:
            for side in ("requests", "limits"):
                resources[side].setdefault(entry["identifier"], entry["defaultCount"])
        return json_patch(request["object"], changed)

    rule = {
        "apiGroups": ["kubeflow.org"],
        "apiVersions": ["*"],
        "resources": ["notebooks"],
        "operations": ["CREATE", "UPDATE"],
    }
    selector = {"matchLabels": {"kubernetes.io/metadata.name": module_team.project}}
    serve_webhook(module_cluster, unique("their"), patch_for, rules=[rule], namespaceSelector=selector)
    return module_team


def in_pool(name, pool, ranges=None):
    return gpu_profile(name, ranges, node={"nodeSelector": {pool: "yes"}, "tolerations": [GPU_TOLERATION]})


def test_a_workbench_can_be_stopped_after_its_profile_was_narrowed_and_moved_but_not_enlarged(team):
    team.publish(in_pool("edited", "old"))
    stored = team.create(notebook("edited", name="stopped", resources=both({GPU: "4"})))
    team.publish(in_pool("edited", "new", {GPU: "1:1:2", "ephemeral-storage": "1Gi:1Gi:2Gi"}))
    assert "allows 1 to 2" in refusal(team.try_out, notebook("edited", resources=both({GPU: "9"})))

    stopped = team.annotate(stored, {"kubeflow-resource-stopped": "true"})

    assert at(stopped, f"{SPEC}.containers.0.resources.limits")[GPU] == "4"
    assert at(stopped, f"{SPEC}.nodeSelector") == {"old": "yes", "new": "yes"}
    assert "allows 1 to 2" in refusal(team.edit, stopped, notebook.resource_paths[0], both({GPU: "5"}))


def test_a_switch_keeps_what_the_user_wrote_and_nothing_of_the_old_profile(team):
    team.publish(in_pool("first", "a"))
    team.publish(in_pool("second", "b", {"cpu": "1:3:32"}))
    own = {"resources": both({GPU: "4"}), "nodeSelector": {"zone": "1"}, "tolerations": [OWN]}
    stored = team.create(notebook("first", name="moved", **own))
    team.publish(in_pool("first", "merged-in"))
    team.annotate(stored, {"unrelated": "yes"})

    moved = team.annotate(stored, {NAME: "second"})

    fresh = team.try_out(notebook("second", name="fresh", **own))
    assert at(moved, notebook.resource_paths[0]) == at(fresh, notebook.resource_paths[0])
    assert at(moved, f"{SPEC}.nodeSelector") == {"zone": "1", "b": "yes"}
    assert at(moved, f"{SPEC}.tolerations") == [OWN, GPU_TOLERATION]
    assert "hwprofiles.dev/switching" not in moved["metadata"]["annotations"]


def test_what_a_user_writes_in_the_annotation_of_a_switch_is_validated(team):
    stored = team.create(notebook("gpu", name="noted"))
    note = f'{{"spec.template": {{"selector": {{}}, "tolerations": [], "resources": {{"limits": {{"{GPU}": "9"}}}}}}}}'

    assert "allows 1 to 8" in refusal(team.annotate, stored, {"hwprofiles.dev/switching": note})
