"""Pages say what their buttons will do, keep what someone else did, and show each person only what is theirs."""

import pytest

from hwprofiles.model import names
from hwprofiles.model.api import DEPLOYMENT, HARDWARE_PROFILE, NAMESPACE, SETTINGS, STATEFUL_SET
from hwprofiles.model.profile import Profile
from tests.console.browser import Browser
from tests.console.servers import (
    PROFILES,
    create_workbench,
    make_profile,
    node_of,
    pod_spec,
    remove_afterwards,
    stored_profile,
    token_for,
    twice,
)
from tests.console.visitor import Visitor
from tests.support.dra import has_dra
from tests.support.profiles import GPU, on_nodes, profile
from tests.support.waiting import eventually


def bench(cluster, project):
    stored = cluster.client.get(STATEFUL_SET, "bench", project)
    requests = pod_spec(stored)["containers"][0]["resources"]["requests"]
    return stored["metadata"]["annotations"][names.PROFILE_NAME], requests


def test_back_shows_the_pick_with_its_own_summary_and_create_keeps_the_size(browser, cluster, project):
    key = make_profile(cluster, project, "own", cpu=(1, "2500m", 4))
    browser.act_as("Cluster owner")
    browser.open(f"/projects/{project}/new/workbench?profile=kube-public/cpu-small")
    browser.shows("2.5 CPU (1 to 4)")
    browser.type("name", "bench")
    browser.pick(key)
    browser.shows("Own", "#summary h2")
    browser.type("request-0", "3")
    browser.press("Capacity")

    browser.leaving(browser.driver.back)

    browser.shows("Own", "#summary h2")
    assert browser.find("[name=profile]:checked").get_attribute("value") == key
    browser.press("Create workbench")
    assert bench(cluster, project) == ("own", {"cpu": "3"})


def test_an_open_change_form_does_not_undo_someone_s_change_of_profile(browser, owner, cluster, project):
    first, second = (make_profile(cluster, project, name) for name in ("first", "second"))
    path = f"{create_workbench(owner, project, first).path}/profile"
    without_scripts = owner.open(path).press("Show what changes", {f"request:{first}:cpu": "3"})
    browser.act_as("Cluster owner")
    browser.open(path)

    twice(owner.open(f"{path}?profile={second}"), "Change profile", says="is changed")

    assert "Someone else changed the profile" in without_scripts.press("Change size")
    browser.type("request-0", "3")
    browser.shows("Someone else changed the profile", "#summary")
    assert bench(cluster, project) == ("second", {"cpu": "2"})
    browser.press("Start from their change")
    browser.type("request-0", "4")
    browser.shows("2 → 4", "#summary")
    browser.press("Change size")
    assert bench(cluster, project) == ("second", {"cpu": "4"})


def test_a_toleration_is_not_saved_over_a_switch_to_a_queue(admin, cluster, project):
    key = make_profile(cluster, project, scheduling=on_nodes(nodeSelector={"kubernetes.io/os": "linux"}))
    form = admin.open(f"{PROFILES}/{key}/edit")
    review = form.press("Add toleration").press("Review changes", {"toleration-key": "spot"})
    form.press("Review changes", placement="queue", queue="team").press("Save")

    refused = review.press("Save")

    assert ("the two changes clash in" in refused, "the placement" in refused) == (True, True), refused
    assert Profile.from_wire(stored_profile(cluster, key)).queue == "team"


def test_an_offer_opens_the_form_with_its_size_and_the_dra_profile_is_among_them(member, cluster, project):
    for name, gpus in (("none", 0), ("three", 3)):
        cluster.make_node(allocatable={GPU: gpus}, labels={"model": f"{project}-{name}"})
        cluster.create(
            profile(name, {GPU: "1:1:4"}, namespace=project, node={"nodeSelector": {"model": f"{project}-{name}"}})
        )
    path = eventually(
        lambda: (
            (
                page := create_workbench(member, project, f"{project}/none", {f"request:{project}/none:{GPU}": "4"})
            ).status
            == 200
            and page.path
        )
    )

    page = eventually(lambda: "Three, but only with at most 3 GPU" in (page := member.open(path)) and page)

    assert ("NVIDIA L4 (DRA)" in page) == has_dra(cluster)
    form = member.open(next(link for link in page.links if "three" in link))
    assert (form.values(f"request:{project}/three:{GPU}"), "Would start now" in form) == (["3"], True)


def test_fewer_replicas_a_stopped_workbench_a_kept_volume_and_a_long_name_are_told_as_they_are(
    member, cluster, project
):
    typed = {"name": "chat", "profile": "kube-public/cpu-small", "replicas": "3", "arguments": "--model m"}
    model = member.open(f"/projects/{project}/new/model").press("Deploy model", typed).path
    eventually(lambda: cluster.client.get(DEPLOYMENT, "chat", project)["status"].get("readyReplicas") == 3)
    fewer = member.open(f"{model}/profile").press("Show what changes", replicas="1")
    assert ("2 of its 3 pods would end" in fewer, "stay as they are" in fewer) == (True, False)

    assert "Use at most 52" in create_workbench(member, project, "kube-public/cpu-small", name="a" * 60)
    page = create_workbench(member, project, "kube-public/cpu-small", {"storage": "7Gi"})
    page.press("Stop bench")
    change, deletion = (
        member.open(f"{page.path}/{rest}") for rest in ("profile?profile=kube-public/cpu-large", "delete")
    )
    assert ["It is stopped" in each and "save" not in each for each in (change, deletion)] == [True, True]
    deletion.press("Delete")
    reuse = member.open(f"/projects/{project}/new/workbench?name=bench")
    assert ("its size of 7Gi" in reuse, 'id="storage"' in reuse.html) == (True, False)


def test_disabling_and_deleting_say_first_what_depends_on_the_profile(browser, admin, owner, cluster, project):
    key = make_profile(cluster, project, "next", display_name="Coming next", stop_workbenches_after="12h")
    make_profile(cluster, project, "old", replaced_by="next")
    create_workbench(owner, project, key)
    assert "No workload affected" in admin.open(f"{PROFILES}/{key}/edit").press("Review changes", display_name="New")
    assert "would no longer be stopped" in admin.open(f"{PROFILES}/{key}/delete")
    assert "stops workbenches after 12h" in cluster.hwp("delete", "next", "-n", project, "--dry-run").stderr

    browser.open(PROFILES)
    browser.press("Enable Coming next")

    browser.shows('Its successor "next" is disabled')
    assert (Profile.from_wire(stored_profile(cluster, key)).disabled, browser.faults()) == (False, [])
    browser.press("Disable anyway")
    assert Profile.from_wire(stored_profile(cluster, key)).disabled


def test_discover_does_not_reopen_restricted_hardware(admin, cluster):
    def give_audience(projects):
        annotations = {"metadata": {"annotations": {names.PROJECTS: projects}}}
        cluster.client.patch(HARDWARE_PROFILE, "l40s", "kube-public", annotations)

    cluster.cleanup.callback(give_audience, None)
    give_audience("vision")

    assert "Nothing was added" in admin.forge(f"{PROFILES}/discover", name="nvidia-l40s")
    assert stored_profile(cluster, "kube-public/nvidia-l40s") is None


def test_a_second_duplicate_is_a_second_profile_and_refusals_are_in_plain_words(admin, cluster, project):
    key = make_profile(cluster, project, "one", display_name="Only one")
    first, same, listing = (admin.open(path) for path in (*[f"{PROFILES}/{key}/duplicate"] * 2, PROFILES))
    first.press("Create hardware profile")

    assert same.press("Create hardware profile").invalid == ["name"]
    assert '"Only one copy 2" is created' in admin.open(first.path).press("Create hardware profile")
    assert first.press("Create hardware profile", name="long", description="x" * 300_000).invalid == ["description"]
    cluster.client.delete(HARDWARE_PROFILE, "one", project)
    assert "It may have been deleted" in listing.press("Enable Only one")


def test_a_member_sees_no_page_of_a_profile_outside_its_audience(member, admin, cluster, project):
    name = f"{project}-gpu"
    cluster.create(profile(name, {GPU: "1:1:1"}, annotations={names.PROJECT_SELECTOR: "tier=gold"}))
    url = f"{PROFILES}/kube-public/{name}"

    def shown_to(visitor):
        lists = [url in visitor.open(path).links for path in (PROFILES, "/settings/images")]
        return {*lists, *(visitor.open(path).status == 200 for path in (url, f"{url}/yaml"))}

    assert (shown_to(admin), shown_to(member)) == ({True}, {False})
    cluster.client.patch(NAMESPACE, project, "", {"metadata": {"labels": {"tier": "gold"}}})
    eventually(lambda: shown_to(member) == {True})


def test_the_order_names_no_project_s_profile_and_no_deleted_one(admin, cluster, project):
    def order():
        return cluster.client.get(SETTINGS, "cluster")["spec"]["profileOrder"]

    remove_afterwards(cluster, SETTINGS, "cluster")
    own, shared = make_profile(cluster, project), make_profile(cluster, "kube-public")

    admin.open(PROFILES).press("Move down")

    assert (own in order(), shared in order()) == (False, True)
    cluster.hwp("delete", shared.partition("/")[2], "--yes", check=True)
    assert (shared in order(), "kube-public/l40s" in order()) == (False, True)


def test_an_admin_moves_a_retired_profile_s_workloads_from_its_page(browser, owner, cluster, project):
    old = make_profile(cluster, project, "old", cpu=(1, 1, 4), replaced_by="new")
    make_profile(cluster, project, "new", cpu=(1, 2, 2))
    create_workbench(owner, project, old)
    create_workbench(owner, project, old, {f"request:{old}:cpu": "4"}, name="large")
    node_of(cluster, project, "bench-0")
    browser.open(f"{PROFILES}/{old}")

    browser.press("Move them to another profile")

    browser.shows("1 of 1 pod would fit on New now")
    browser.shows(f"large StatefulSet {project} Cannot be moved here")
    assert browser.faults() == []
    create_workbench(owner, project, old, name="later")
    browser.press("Move the ticked workloads")
    browser.shows('Moved 1 of 1 workload to "New"')
    assert (bench(cluster, project), browser.texts("tbody th a")) == (("new", {"cpu": "2"}), ["large", "later"])


@pytest.fixture
def token(cluster, project):
    return token_for(cluster, project, "edit")


def test_the_second_click_on_sign_in_or_sign_out_says_what_the_first_did_and_no_cookie_outlives_it(served, token):
    visitor, copied = Visitor(served), Visitor(served)
    form = visitor.open("/sign-in")
    form.press("Sign in", token=token)
    copied.http.cookies = dict(visitor.http.cookies)

    page = form.press("Sign in", token=token)

    assert (page.status, page.path, copied.open("/projects").status) == (200, "/projects", 401)
    assert visitor.send("/settings/cluster", {"csrf": form.values("csrf")[0]}).status == 403
    assert ["You have signed out" in page.press("Sign out") for _ in range(2)] == [True, True]


def test_a_browser_s_double_click_signs_in_and_out(driver, served, token):
    driver.delete_all_cookies()
    browser = Browser(driver, served)
    browser.open("/sign-in")
    browser.type("token", token)

    browser.double_click("main form button")
    browser.shows("Projects")
    browser.find(".account summary").click()
    browser.double_click(".account button")

    browser.shows("Sign in")
    assert "nothing was done" not in " ".join(browser.texts("main"))


def test_a_workbench_that_is_about_to_be_stopped_says_so(member, cluster, project):
    path = create_workbench(member, project, make_profile(cluster, project, stop_workbenches_after="10m")).path

    eventually(lambda: "Running Stops soon" in member.open(f"/projects/{project}"))
    assert "Save your work, or extend its time" in member.open(path)
