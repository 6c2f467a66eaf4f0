"""Audiences, quotas for a profile, a project's default and successors, as a project's member sees them."""

from hwprofiles.model import names
from hwprofiles.model.api import HARDWARE_PROFILE, NAMESPACE, RESOURCE_QUOTA
from tests.console.servers import PROFILES, anyway, create_workbench, make_profile
from tests.support.cluster import unique
from tests.support.profiles import GPU
from tests.support.sharing import class_quota, model_profile, priority_class
from tests.support.waiting import eventually
from tests.support.workloads import pod


def test_a_profile_is_offered_only_within_its_audience_and_the_review_names_whom_a_change_shuts_out(
    member, admin, cluster, project
):
    def offered():
        return member.open(f"/projects/{project}/new/workbench").choices["profile"]

    key = make_profile(cluster, "kube-public", projects="vision", project_selector="tier=gold")
    assert key not in offered()
    assert "not on offer here" in create_workbench(member, project, key)

    cluster.client.patch(NAMESPACE, project, "", {"metadata": {"labels": {"tier": "gold"}}})

    assert key in offered()
    eventually(lambda: "is created" in create_workbench(member, project, key))
    review = admin.open(f"{PROFILES}/{key}/edit").press("Review changes", project_selector="")
    assert "1 workload could no longer be refreshed or created again" in review


def test_the_pages_show_a_profile_s_quota_and_the_default_and_no_workbench_starts_over_the_quota(
    member, admin, cluster, project
):
    counted, key = unique("class"), f"{project}/big"
    cluster.create(priority_class(counted))
    cluster.create(model_profile("big", namespace=project, model="nvidia-a100", title="H100", priority_class=counted))
    cluster.create(class_quota(counted, 3, namespace=project))
    cluster.client.patch(NAMESPACE, project, "", {"metadata": {"labels": {names.DEFAULT_PROFILE_LABEL: "big"}}})
    eventually(lambda: cluster.client.get(RESOURCE_QUOTA, counted, project)["status"].get("used"))
    two = {f"request:{profile}:{GPU}": "2" for profile in (key, "kube-public/l40s")}

    eventually(lambda: "is created" in create_workbench(member, project, key, two, name="first"))

    for path in (f"/projects/{project}", f"/projects/{project}/new/workbench"):
        eventually(lambda path=path: "2 of your 3 H100s are in use." in member.open(path))
    assert "names no profile gets H100." in member.open(f"/projects/{project}")
    assert f"Quotas {project} 2 of 3 GPU in use" in admin.open(f"{PROFILES}/{key}")
    refused = create_workbench(member, project, key, two)
    assert (refused.status, "leaves room for no more pods" in refused) == (422, True)
    other = create_workbench(member, project, "kube-public/l40s", two)
    assert "leaves room for no more pods" in member.open(f"{other.path}/profile?profile={key}")


def test_a_retired_profile_leads_to_its_successor(member, cluster, project):
    old = make_profile(cluster, project, "old", replaced_by="older-still")
    make_profile(cluster, project, "older-still", disabled="true", replaced_by="cpu-small")
    path = create_workbench(member, project, old).path

    cluster.client.patch(HARDWARE_PROFILE, "old", project, {"metadata": {"annotations": {names.DISABLED: "true"}}})

    refused = create_workbench(member, project, old, name="late")
    assert ('"Old" is retired. Its successor is "Small CPU".' in refused, "Replaces Old" in refused) == (True, True)
    assert "Replaced by Small CPU" in member.open(f"/projects/{project}")
    move = member.open(next(link for link in member.open(path).links if "?profile=" in link))
    assert move.values("profile") == member.open(f"{path}/profile").values("profile") == ["kube-public/cpu-small"]
    assert "Hardware profile Small CPU Size" in move.press("Change profile")


def test_the_picker_counts_what_the_viewer_holds_against_the_limit_for_each_person(member, admin, cluster, project):
    anyway(admin.open(f"/quotas/{project}/kube-public/l40s").press("Save", gpus="4", per_person="1"))
    cluster.wait_for_webhook_configurations()
    picker, used_up = f"/projects/{project}/new/workbench?profile=kube-public/l40s", "NVIDIA L40S None free now"
    eventually(lambda: "Each person may hold 1." in member.open(picker))
    assert used_up not in member.open(picker)

    create_workbench(member, project, "kube-public/l40s")

    eventually(lambda: used_up in member.open(picker))
    assert used_up not in admin.open(picker)


def test_an_admin_sets_and_removes_a_quota_and_a_member_sees_the_line(member, admin, cluster, project):
    form = f"/quotas/{project}/kube-public/l40s"
    assert "Give a whole number" in admin.open(form).press("Save", gpus="many")
    assert member.open(form).status == 403

    assert "The quota is saved" in anyway(admin.open(form).press("Save", gpus="1", per_person="1"))
    cluster.wait_for_webhook_configurations()
    for name in ("first", "second"):
        cluster.create(pod("l40s", name=name, namespace=project))

    eventually(lambda: "1 of 1 in use 1 waiting 1 for each person." in member.open("/quotas"))
    assert f"second Pod in {project} l40s 1" in member.open("/quotas")
    assert "has 1. It is number 1 in line" in member.open(f"/projects/{project}")
    assert [f"/projects/{project}" in admin.open(f"/quotas?search={text}").links for text in (project, "speech")] == [
        True,
        False,
    ]

    lowered = admin.open(form).press("Save", gpus="0")
    assert (f"pods hold 1 {GPU}" in lowered, "1 waiting pod would never fit" in lowered) == (True, True)
    assert lowered.press("Back to the form").values("gpus") == ["0"]
    assert "1 of 1 in use" in member.open("/quotas")
    asked = admin.open(form).press("Remove quota")
    assert "would have no limit" in asked
    assert "This lets 1 waiting pod go to the scheduler" in asked.press("Remove anyway")
    eventually(lambda: "Waiting" not in member.open("/quotas"))


def test_the_quotas_of_a_large_menu_show_some_profiles_and_a_search_finds_the_others(admin, cluster, project):
    prefix = unique("many")
    for number in range(14):
        cluster.create(model_profile(f"{prefix}-{number}"))
    last = f"/quotas/{project}/kube-public/{prefix}-13"

    def has_link(query):
        return last in admin.open(f"/quotas?{query}").links

    eventually(lambda: has_link(f"project={project}"))
    assert "2 more profiles. Search to see them." in admin.open(f"/quotas?search={prefix}")
    assert [has_link(f"search={text}") for text in (prefix, f"{prefix}-13")] == [False, True]
    assert "No project or profile with a quota matches" in admin.open("/quotas?search=nothing-like-it")
