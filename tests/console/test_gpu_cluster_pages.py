"""GPU clusters, from zero quota to deletion."""

import pytest

from hwprofiles.model import names
from hwprofiles.model.api import NODE
from hwprofiles.model.gpu_cluster import GPU_CLUSTER
from hwprofiles.operations import gpu_clusters, gpu_quota
from tests.console.servers import create_workbench, node_of, twice
from tests.support.profiles import GPU
from tests.support.waiting import eventually


def test_a_member_gets_nodes_within_the_quota_that_an_admin_sets(member, admin, cluster, project):
    base = f"/projects/{project}"

    def members():
        return [
            node["metadata"]["name"] for node in cluster.client.items(NODE, labels=f"{names.PROJECT_LABEL}={project}")
        ]

    assert f"{base}/new/gpu-cluster" not in member.open(f"{base}/gpu-clusters").links
    form = member.open(f"{base}/new/gpu-cluster")
    assert form.press("Create GPU cluster", name="9").invalid == ["name"]
    refused = form.press("Create GPU cluster", {"name": "training", "fabric": "fabric-4", "nodes:fabric-4:h100-c": "1"})
    assert ("to raise it" in refused, "hwp quota" in refused) == (True, False)
    assert (
        member.forge(f"{base}/gpu-quota", gpu_clusters="9", nodes="9").status
        == member.open(f"{base}/gpu-quota").status
        == 403
    )

    admin.open(f"{base}/gpu-quota").press("Save", gpu_clusters="1", nodes="9")
    assert f"{base}/new/gpu-cluster" in member.open(f"{base}/gpu-clusters").links
    page = refused.press("Create GPU cluster")
    [first] = members()
    assert "h100-c 3 free, 1 taken" in eventually(lambda: "1 taken" in (fabrics := member.open("/fabrics")) and fabrics)

    too_many = page.press("Add nodes", {"nodes:fabric-4:h100-c": "4"})
    assert ("The request was reverted" in too_many, members()) == (True, [first])
    create_workbench(member, project, f"{project}/training")
    assert node_of(cluster, project, "bench-0") == first
    too_many.press("Add nodes", {"nodes:fabric-4:h100-c": "1"})
    [second] = set(members()) - {first}

    member.open(f"{page.path}/remove-node?node={second}").press("Remove")
    assert members() == [first]
    in_the_way = member.open(f"{page.path}/delete").press("Delete")
    assert "bench" in in_the_way
    in_the_way.press("Delete anyway")
    eventually(lambda: not members() and not cluster.client.items(GPU_CLUSTER, project))


NODES = "nodes:fabric-4:h100-c"


@pytest.fixture
def form(member, cluster, project):
    """That creates a GPU cluster, in a project with a quota of two nodes."""
    gpu_quota.set_quota(cluster.client, project, gpu_clusters=1, nodes=2)
    yield member.open(f"/projects/{project}/new/gpu-cluster")
    for stored in cluster.client.items(GPU_CLUSTER, project):
        gpu_clusters.delete(cluster.client, project, stored["metadata"]["name"], force=True)


def test_each_form_acts_once_however_often_it_is_sent(form, member, cluster, project):
    def wanted():
        return gpu_clusters.get(cluster.client, project, "training").wanted

    page = twice(form, "Create GPU cluster", {"name": "training", "fabric": "fabric-4"}, says="is created")
    assert "State No nodes" in eventually(lambda: "Pending" not in (shown := member.open(page.path)) and shown)
    picker = eventually(
        lambda: "GPU cluster training" in (shown := member.open(f"/projects/{project}/new/model")) and shown
    )
    assert ("training Cannot run" in picker, "has no nodes yet" in picker, "(0.1 to 127.5)" in picker) == (True,) * 3

    twice(page, "Add nodes", {NODES: "1"}, says="Added 1 node")
    assert wanted() == {"h100-c": 1}
    member.open(page.path).press("Add nodes", {NODES: "1"})
    assert wanted() == {"h100-c": 2}
    twice(member.open(f"{page.path}/remove-node?platform=h100-c"), "Remove", says="Removed 1 h100-c node")
    assert wanted() == {"h100-c": 1}
    twice(member.open(f"{page.path}/delete"), "Delete", says="is deleted")


def test_a_request_that_cannot_be_met_is_reverted_once_and_a_standing_one_is_withdrawn_whole(
    form, member, cluster, project
):
    gpu_quota.set_quota(cluster.client, project, nodes=20)
    page = form.press("Create GPU cluster", {"name": "training", "fabric": "fabric-4", NODES: "1"})

    twice(page, "Add nodes", {NODES: "9"}, says="was reverted")
    assert gpu_clusters.get(cluster.client, project, "training").wanted == {"h100-c": 1}

    gpu_clusters.add_nodes(cluster.client, project, "training", {"h100-c": 9})
    [withdraw] = [link for link in member.open(page.path).links if "platform=" in link]
    assert "Withdrew the pending request for 9" in member.open(withdraw).press("Withdraw")
    assert gpu_clusters.get(cluster.client, project, "training").wanted == {"h100-c": 1}


def test_a_name_that_hides_a_global_profile_is_questioned_before_anything_is_created(form, cluster, project):
    questioned = form.press("Create GPU cluster", name="a100")

    assert (questioned.invalid, 'There is a global profile "a100"' in questioned) == (["name"], True)
    assert cluster.client.items(GPU_CLUSTER, project) == []
    assert "is created" in questioned.press("Create GPU cluster")


def test_a_node_that_is_removed_anyway_stays_charged_and_deleting_names_stopped_workbenches(
    form, member, cluster, project
):
    page = form.press("Create GPU cluster", {"name": "training", "fabric": "fabric-4", NODES: "1"})
    bench = create_workbench(member, project, f"{project}/training")
    node = node_of(cluster, project, "bench-0")

    in_the_way = member.open(f"{page.path}/remove-node?node={node}").press("Remove")
    assert "It runs on, and its nodes count against the project's quota" in in_the_way
    assert "The project's quota leaves 1 node." in in_the_way.press("Remove anyway")
    assert f"work on them ends: {node}." in member.open(f"/projects/{project}/gpu-clusters")

    bench.press("Stop bench")
    eventually(lambda: "bench (StatefulSet, no pods)" in member.open(f"{page.path}/delete"))
    assert "The project's quota leaves 2 nodes." in member.open(page.path)


def test_delete_anyway_forces_only_the_work_that_it_named(form, member, cluster, project):
    page = form.press("Create GPU cluster", {"name": "training", "fabric": "fabric-4", NODES: "1"})
    small = {f"request:{project}/training:{GPU}": "1"}
    eventually(lambda: "is created" in create_workbench(member, project, f"{project}/training", small))
    node_of(cluster, project, "bench-0")
    asked = member.open(f"{page.path}/delete").press("Delete")
    create_workbench(member, project, f"{project}/training", small, name="later")
    node_of(cluster, project, "later-0")

    again = asked.press("Delete anyway")

    assert (again.status, len(asked.values("work")[0].split()), len(again.values("work")[0].split())) == (422, 1, 2)
    assert not gpu_clusters.get(cluster.client, project, "training").is_deleted
    assert "is deleted" in again.press("Delete anyway")


def test_removing_a_node_withdraws_the_pending_request_that_would_replace_it(form, member, cluster, project):
    gpu_quota.set_quota(cluster.client, project, nodes=20)
    page = form.press("Create GPU cluster", {"name": "training", "fabric": "fabric-4", NODES: "2"})
    gpu_clusters.wait(cluster.client, gpu_clusters.add_nodes(cluster.client, project, "training", {"h100-c": 9}), 30)
    first, *others = (each.name for each in gpu_clusters.get(cluster.client, project, "training").status.members)
    pending = 10 - len(others)

    asked = member.open(f"{page.path}/remove-node?node={first}")

    assert f"gives back {first}, and withdraws the pending request for {pending} h100-c nodes" in asked
    assert f"Removed {first}, and withdrew" in asked.press("Remove")
    left = gpu_clusters.get(cluster.client, project, "training")
    assert ([each.name for each in left.status.members], left.wanted) == (others, {"h100-c": len(others)})


def test_lowering_the_quota_below_what_the_project_has_says_so_first(form, admin, cluster, project):
    form.press("Create GPU cluster", {"name": "training", "fabric": "fabric-4", NODES: "2"})
    warning = "has 2 nodes, and its quota would be 1"

    asked = admin.open(f"/projects/{project}/gpu-quota").press("Save", nodes="1")

    assert warning in asked
    assert warning in cluster.hwp("quota", "set", project, "--nodes", 1, "--dry-run", check=True).stderr
    assert "2 of a quota of 1" in asked.press("Save anyway")
