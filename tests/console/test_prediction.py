"""Whether what was typed would start, for someone with a single `edit` RoleBinding, on a node with four GPUs."""

import pytest

from hwprofiles.model import names
from hwprofiles.model.api import DEPLOYMENT, HARDWARE_PROFILE, POD
from tests.console.servers import create_workbench, node_of, parts_in, pod_spec
from tests.support.waiting import eventually

GPU = "example.com/gpu"


@pytest.fixture
def key(cluster, project):
    """Of a profile for that node."""
    cluster.make_node(allocatable={GPU: 4}, labels={"kubernetes.io/os": "linux"})
    counts = {"minCount": 1, "defaultCount": 1, "maxCount": 4}
    spec = {"identifiers": [{"identifier": GPU, "displayName": "GPU", "resourceType": "Accelerator", **counts}]}
    metadata = {"name": "own", "namespace": project}
    cluster.create(
        {"apiVersion": HARDWARE_PROFILE.api_version, "kind": HARDWARE_PROFILE.kind, "metadata": metadata, "spec": spec}
    )
    return f"{project}/own"


def hold_gpus(cluster, count):
    """In another project, whose name it returns."""
    other = cluster.make_project()
    container = {"name": "main", "image": "i", "resources": {"limits": {GPU: count}}}
    cluster.client.create(
        POD, {"metadata": {"name": "secret-work", "namespace": other}, "spec": {"containers": [container]}}
    )
    node_of(cluster, other, "secret-work")
    return other


def saying(text, open_page):
    def probe():
        page = open_page()
        assert text in page
        return page

    return eventually(probe)


def test_a_model_s_size_and_replicas_are_predicted_when_it_is_deployed_and_changed(member, cluster, project, key):
    other, gpus = hold_gpus(cluster, 1), f"request:{key}:{GPU}"
    form = member.open(f"/projects/{project}/new/model?profile={key}&name=chat")

    saying("Own 3 free now", lambda: form.press("Update"))
    too_many = saying("Only 1 of 2 would start now", lambda: form.press("Update", {gpus: "2", "replicas": "2"}))
    assert "It would start now with at most 1 GPU in each pod" in too_many
    assert [text for text in ("Own 3 free now", other, "secret-work") if text in too_many] == []
    assert "Cannot run" in form.press("Update", replicas="5")
    assert "All 3 would start now" in form.press("Update", replicas="3")

    assert form.press("Deploy model").invalid == ["arguments"]
    change = member.open(form.press("Deploy model", arguments="--model m").path + "/profile")
    saying("Only 3 of 4 would start now", lambda: change.press("Show what changes", replicas="4"))
    change.press("Show what changes", replicas="2").press("Change size")
    assert cluster.client.get(DEPLOYMENT, "chat", project)["spec"]["replicas"] == 2


def test_no_change_ends_a_running_workbench_that_could_not_start_again_without_saying_so(member, cluster, project, key):
    def gpus_of_bench():
        return pod_spec(parts_in(cluster, project)["StatefulSet"])["containers"][0]["resources"]["limits"][GPU]

    path, all_four = create_workbench(member, project, key).path, {f"request:{key}:{GPU}": "4"}
    node_of(cluster, project, "bench-0")
    form = member.open(f"{path}/profile")
    promised = saying("Would start now", lambda: form.press("Show what changes", all_four))

    hold_gpus(cluster, 1)
    warned = saying("it could not start again now", lambda: form.press("Show what changes", all_four))
    assert ("at most 3 GPU" in warned, "Own 2 free now" in warned) == (True, False)
    assert (promised.press("Change size").status, gpus_of_bench()) == (422, "1")

    larger = [{"op": "replace", "path": "/spec/identifiers/0/defaultCount", "value": 4}]
    cluster.client.patch(HARDWARE_PROFILE, "own", project, larger)
    assert member.open(path).has_button("Refresh anyway")
    assert ("was not refreshed" in member.forge(f"{path}/refresh"), gpus_of_bench()) == (True, "1")

    warned.press("Change size anyway")
    assert gpus_of_bench() == "4"


def test_a_rollout_that_waits_for_its_own_old_pod_is_foreseen_and_then_shown(member, cluster, project, key):
    container = {"name": "main", "image": "i", "resources": {"limits": {GPU: 4}}}
    template = {"metadata": {"labels": {"app": "chat"}}, "spec": {"containers": [container]}}
    metadata = {"name": "chat", "namespace": project, "annotations": {names.PROFILE_NAME: "own"}}
    spec = {"selector": {"matchLabels": {"app": "chat"}}, "template": template}
    cluster.client.create(DEPLOYMENT, {"metadata": metadata, "spec": spec})
    path = f"/projects/{project}/workloads/deployment/chat"
    saying("State Running", lambda: member.open(path))
    selector = {"type": "Node", "node": {"nodeSelector": {"kubernetes.io/os": "linux"}}}
    cluster.client.patch(HARDWARE_PROFILE, "own", project, {"spec": {"scheduling": selector}})

    saying("its own old pod holds", lambda: member.open(path)).press("Refresh anyway")

    assert "Set the Deployment's strategy" in saying("State Rollout stuck", lambda: member.open(path))
    assert "Rollout stuck" in member.open(f"/projects/{project}")


def test_a_restart_that_would_give_the_gpus_to_a_waiting_pod_is_not_green(member, cluster, project, key):
    path = create_workbench(member, project, key, {f"request:{key}:{GPU}": "4"}).path
    node_of(cluster, project, "bench-0")
    container = {"name": "main", "image": "i", "resources": {"limits": {GPU: 4}}}
    metadata = {"name": "secret-work", "namespace": cluster.make_project()}
    cluster.client.create(POD, {"metadata": metadata, "spec": {"containers": [container]}})
    form, three = member.open(f"{path}/profile"), {f"request:{key}:{GPU}": "3"}

    warned = saying("not start again now", lambda: form.press("Show what changes", three))

    assert [text for text in ("Would start now", "secret-work") if text in warned] == []
    assert warned.has_button("Change size anyway")
    selector = {"type": "Node", "node": {"nodeSelector": {"kubernetes.io/os": "linux"}}}
    cluster.client.patch(HARDWARE_PROFILE, "own", project, {"spec": {"scheduling": selector}})
    page = saying("not start again now", lambda: member.open(path))
    assert (page.has_button("Refresh anyway"), "Would start now" in page) == (True, False)
    refresh = cluster.hwp("refresh", "statefulset/bench", "-n", project, "--dry-run").stderr
    assert "have to wait" in refresh
