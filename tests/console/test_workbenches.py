"""Workbenches, as someone with a single `edit` RoleBinding."""

import base64

import pytest

from hwprofiles.engine.launch import workbench
from hwprofiles.engine.launch.spec import LaunchSpec
from hwprofiles.model import names
from hwprofiles.model.api import HARDWARE_PROFILE, NAMESPACE, RESOURCE_QUOTA, STATEFUL_SET
from hwprofiles.model.dra import ResourceClaim
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.images import RuntimeImage
from hwprofiles.model.kueue import LocalQueue
from hwprofiles.model.objects import dig
from hwprofiles.operations import launch
from tests.console.servers import create_workbench, make_profile, node_of, parts_in, pod_spec, twice
from tests.support.dra import has_dra
from tests.support.waiting import eventually
from tests.support.workloads import stateful_set


def test_a_workbench_gets_a_dra_device(member, cluster, project):
    if not has_dra(cluster):
        pytest.skip("This Kubernetes has no DRA.")
    gpus = "request:kube-public/l4-dra:deviceclass.resource.kubernetes.io/gpu.nvidia.com"
    path = create_workbench(member, project, "kube-public/l4-dra", {gpus: "2"}).path

    assert node_of(cluster, project, "bench-0") == "l4-1"
    [claim] = cluster.client.items(ResourceClaim.api, project)
    assert len(ResourceClaim.from_wire(claim).held) == 2
    eventually(lambda: "64Gi memory 2 GPU 2 GPU" in member.open(f"/projects/{project}"))
    assert "NVIDIA L4 (DRA) Recommended" in member.open(f"/projects/{project}/new/model")

    member.open(f"{path}/profile?profile=kube-public/a100").press("Change profile")
    assert (
        pod_spec(parts_in(cluster, project)["StatefulSet"])["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]
        == "2"
    )
    assert member.open(f"{path}/profile?profile=kube-public/l4-dra").values(gpus) == ["2"]


def test_a_workbench_has_a_volume_shared_memory_a_service_and_a_token(member, cluster, project):
    key = "kube-public/mig-small"
    page = create_workbench(member, project, key, {f"limit:{key}:memory": "20Gi", "storage": "5Gi"})

    parts = parts_in(cluster, project)
    pod = pod_spec(parts["StatefulSet"])
    assert node_of(cluster, project, "bench-0") == "mig-1"
    assert parts["StatefulSet"]["metadata"]["annotations"][names.PURPOSE] == "workbench"
    assert [pod["containers"][0]["resources"][side]["memory"] for side in ("requests", "limits")] == ["20Gi", "20Gi"]
    assert {"name": "shm", "emptyDir": {"medium": "Memory"}} in pod["volumes"]
    assert parts["PersistentVolumeClaim"]["spec"]["resources"]["requests"] == {"storage": "5Gi"}
    assert base64.b64decode(parts["Secret"]["data"]["token"]).decode() in page
    assert f"kubectl port-forward -n {project} service/bench 8888:80" in page


def test_a_creation_that_the_cluster_refuses_leaves_nothing(member, cluster, project):
    cluster.client.create(
        RESOURCE_QUOTA, {"metadata": {"name": "q", "namespace": project}, "spec": {"hard": {"services": 0}}}
    )
    eventually(lambda: cluster.client.get(RESOURCE_QUOTA, "q", project)["status"].get("used"))

    refused = create_workbench(member, project, "kube-public/cpu-small")

    assert (
        refused.status,
        "quota does not allow it: this needs 1 services, and 0 of 0" in refused,
        parts_in(cluster, project),
    ) == (422, True, {})


def test_a_creation_that_loses_a_race_for_its_name_reverts_what_it_made(cluster, project, monkeypatch):
    client, create = cluster.client.impersonating(""), cluster.client.create

    def create_after_a_rival(api, body, dry_run=False):
        if api.kind == "StatefulSet" and not dry_run:
            create(api, body)
        return create(api, body, dry_run=dry_run)

    monkeypatch.setattr(client, "create", create_after_a_rival)
    order = LaunchSpec(name="bench", project=project, runtime=RuntimeImage(name="image", images=("example.com/image",)))

    with pytest.raises(RefusedError, match='already has a StatefulSet "bench"'):
        launch.create_workbench(client, order, STATEFUL_SET, "1Gi", "")

    assert list(parts_in(cluster, project)) == ["StatefulSet"]


def test_what_an_interrupted_creation_left_behind_is_taken_over(member, cluster, project):
    order = LaunchSpec(name="bench", project=project, runtime=RuntimeImage(name="any"), profile=None)
    for companion in workbench.companions(order, "old token", STATEFUL_SET):
        cluster.client.create(cluster.client.api_of(companion), companion)

    create_workbench(member, project, "kube-public/cpu-small")

    parts = parts_in(cluster, project)
    owners = {parts[kind]["metadata"]["ownerReferences"][0]["uid"] for kind in ("Service", "Secret")}
    assert owners == {parts["StatefulSet"]["metadata"]["uid"]}


def test_a_name_is_never_cut_down_to_its_latin_letters(member, project):
    form = member.open(f"/projects/{project}/new/workbench")

    assert form.press("Create workbench", name="\u041e\u0442\u0447\u0451\u0442 v2").invalid == ["name"]


def test_deleting_a_workbench_keeps_its_volume_for_the_next_unless_asked(member, cluster, project):
    delete = f"/projects/{project}/workloads/statefulset/bench/delete"
    create_workbench(member, project, "kube-public/cpu-small")
    volume = parts_in(cluster, project)["PersistentVolumeClaim"]["metadata"]["uid"]
    assert create_workbench(member, project, "kube-public/cpu-small").invalid == ["name"]

    member.open(delete).press("Delete")
    eventually(lambda: list(parts_in(cluster, project)) == ["PersistentVolumeClaim"])
    assert "with the volume that it had before" in create_workbench(member, project, "kube-public/cpu-small")
    assert parts_in(cluster, project)["PersistentVolumeClaim"]["metadata"]["uid"] == volume

    member.open(delete).press("Delete", volume="on")
    eventually(lambda: parts_in(cluster, project) == {})


def test_an_outdated_workbench_says_what_a_refresh_would_change(member, cluster, project):
    path = create_workbench(member, project, make_profile(cluster, project, "own")).path
    cluster.client.patch(
        HARDWARE_PROFILE, "own", project, [{"op": "replace", "path": "/spec/identifiers/0/maxCount", "value": 8}]
    )
    assert "Outdated" not in member.open(path)
    selector = {"type": "Node", "node": {"nodeSelector": {"kubernetes.io/os": "linux"}}}
    cluster.client.patch(HARDWARE_PROFILE, "own", project, {"spec": {"scheduling": selector}})

    outdated = member.open(path)
    assert ("Outdated" in outdated, "which nodes it may run on" in outdated) == (True, True)
    eventually(lambda: "Outdated" not in outdated.press("Refresh"))

    assert pod_spec(parts_in(cluster, project)["StatefulSet"])["nodeSelector"] == {"kubernetes.io/os": "linux"}


def test_open_follows_the_admin_s_pattern_with_the_token(member, cluster, project):
    cluster.settings(workbenchUrl="https://lab.example.com/{project}/{name}/")
    path = create_workbench(member, project, "kube-public/cpu-small").path

    answer = member.open(f"{path}/open", follow_redirects=False)

    token = launch.token_of(cluster.client, project, "bench")
    assert answer.headers["Location"] == f"https://lab.example.com/{project}/bench/?token={token}"
    variables = pod_spec(parts_in(cluster, project)["StatefulSet"])["containers"][0]["env"]
    assert {"name": "NOTEBOOK_ARGS", "value": f"--ServerApp.base_url=/{project}/bench"} in variables


def test_a_workbench_that_kueue_has_frozen_is_recreated_with_its_volume_and_token(
    member, owner, cluster, project, install
):
    api = LocalQueue.api
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": api.versions[0], "served": True, "storage": True, "schema": schema}]
    spec = {"group": api.group, "scope": "Namespaced", "names": {"kind": api.kind, "plural": api.plural}}
    install({"metadata": {"name": api.resource}, "spec": {**spec, "versions": versions}})
    queued = make_profile(cluster, project, scheduling={"type": "Queue", "kueue": {"localQueueName": "team"}})
    path = create_workbench(member, project, queued).path
    before = parts_in(cluster, project)

    def offer():
        page = member.open(f"{path}/profile?profile=kube-public/l40s")
        return page.has_button("Recreate workbench") and page

    form = eventually(offer)
    for_another = owner.open(f"{path}/profile?profile=kube-public/l40s")
    assert (for_another.has_button("Recreate workbench"), "is charged for it" in for_another.text) == (False, True)
    twice(form, "Recreate workbench", says="is recreated")

    after = parts_in(cluster, project)
    renewed = [kind for kind in after if after[kind]["metadata"]["uid"] != before[kind]["metadata"]["uid"]]
    assert (renewed, names.QUEUE_LABEL in after["StatefulSet"]["metadata"]["labels"]) == (["StatefulSet"], False)
    assert after["Secret"]["metadata"]["ownerReferences"][0]["uid"] == after["StatefulSet"]["metadata"]["uid"]
    assert pod_spec(after["StatefulSet"])["nodeSelector"] == {"accelerator": "nvidia-l40s"}


def test_creating_and_deleting_act_once_however_often_they_are_sent(member, cluster, project):
    typed = {"name": "bench", "profile": "kube-public/cpu-small"}

    page = twice(
        member.open(f"/projects/{project}/new/workbench"), "Create workbench", typed, says='"bench" is created.'
    )
    parts = parts_in(cluster, project)
    owners = {parts[kind]["metadata"]["ownerReferences"][0]["uid"] for kind in ("Service", "Secret")}
    assert (len(parts), owners) == (4, {parts["StatefulSet"]["metadata"]["uid"]})
    twice(
        member.open(f"/projects/{project}/new/model"),
        "Deploy model",
        typed | {"name": "chat", "arguments": "--model m"},
        says="is deployed",
    )

    question = member.open(f"{page.path}/delete")
    twice(question, "Delete", says='"bench" is deleted.')
    eventually(lambda: "is created" in create_workbench(member, project, "kube-public/cpu-small"))
    assert "so it was not deleted" in question.press("Delete", volume="on")
    assert len(parts_in(cluster, project)) == 4


def test_a_kept_volume_is_listed_to_be_reused_or_deleted(member, cluster, project):
    delete = f"/projects/{project}/volumes/bench/delete"
    path = create_workbench(member, project, "kube-public/cpu-small", {"storage": "3Gi"}).path
    assert ("Kept volumes" in member.open(f"/projects/{project}"), "is in use" in member.open(delete)) == (False, True)
    member.open(f"{path}/delete").press("Delete")

    listed = eventually(lambda: "bench bench-home 3Gi" in (page := member.open(f"/projects/{project}")) and page)

    assert member.open(next(link for link in listed.links if "?name=" in link)).values("name") == ["bench"]
    twice(member.open(delete), "Delete volume", says="is deleted")
    assert "PersistentVolumeClaim" not in parts_in(cluster, project)


def test_no_workbench_is_created_started_or_enlarged_over_quota(member, cluster, project):
    key, small = "requests.cpu", "kube-public/cpu-small"
    cluster.client.create(RESOURCE_QUOTA, {"metadata": {"name": "q", "namespace": project}, "spec": {"hard": {key: 3}}})

    def until_used(amount):
        eventually(lambda: cluster.client.get(RESOURCE_QUOTA, "q", project)["status"].get("used") == {key: amount})

    until_used("0")
    first = create_workbench(member, project, small, name="first")
    until_used("2")
    refused = create_workbench(member, project, small)
    assert (refused.status, "2 of 3 requests.cpu are in use" in refused) == (422, True)
    resize = member.open(f"{first.path}/profile")
    assert resize.press("Show what changes", {f"request:{small}:cpu": "3"}).has_button("Change size")
    assert "allows 3 requests.cpu" in resize.press("Show what changes", {f"request:{small}:cpu": "4"})

    stopped = first.press("Stop first")
    until_used("0")
    assert "is created" in refused.press("Create workbench")
    until_used("2")
    assert '"first" was not started' in stopped.press("Start first")


@pytest.mark.parametrize(("action", "policy"), [("Stop", "whenScaled"), ("Delete", "whenDeleted")])
def test_an_action_that_would_delete_a_volume_names_it_and_asks_first(member, cluster, project, action, policy):
    manifest = stateful_set(name="own", namespace=project)
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    manifest["spec"] |= {
        "volumeClaimTemplates": [{"metadata": {"name": "home"}, "spec": claim}],
        "persistentVolumeClaimRetentionPolicy": {policy: "Delete"},
    }
    cluster.client.create(STATEFUL_SET, manifest)
    path = f"/projects/{project}/workloads/statefulset/own"

    def replicas():
        return dig(cluster.client.find(STATEFUL_SET, "own", project), "spec", "replicas")

    node_of(cluster, project, "own-0")
    question = member.open(path).press("Stop own") if action == "Stop" else member.open(f"{path}/delete").press(action)
    assert 'would delete the volume "home-own-0"' in question
    assert replicas() == 1

    question.press(f"{action} and delete the files")
    assert not replicas()


def test_the_picker_starts_on_the_project_s_default(member, cluster, project):
    cluster.client.patch(NAMESPACE, project, "", {"metadata": {"labels": {names.DEFAULT_PROFILE_LABEL: "l40s"}}})

    assert member.open(f"/projects/{project}/new/workbench").values("profile") == ["kube-public/l40s"]
