"""The main stories, in a real browser."""

from selenium.webdriver import Keys

from hwprofiles.model.api import HARDWARE_PROFILE, POD, STATEFUL_SET
from hwprofiles.model.settings import Settings
from hwprofiles.sandbox.recognition import SAMPLE_DATA_SCIENTIST
from tests.console.servers import PROFILES, bind, create_workbench, make_profile, node_of, remove_afterwards
from tests.support.waiting import eventually

SCIENTIST = {"kind": "User", "name": SAMPLE_DATA_SCIENTIST}


def test_an_admin_publishes_a_gpu_profile_and_a_data_scientist_s_model_lands_on_its_nodes(browser, cluster, project):
    bind(cluster, project, "edit", SCIENTIST)
    remove_afterwards(cluster, HARDWARE_PROFILE, "gpu-high-performance-profile", "kube-public")

    browser.open(PROFILES)
    browser.press("Create hardware profile")
    browser.type("name", "gpu-high-performance-profile")
    browser.press("Add nvidia.com/gpu")
    browser.type("resource-2-maximum", "8")
    browser.type("default_per_accelerator", "cpu=2")
    browser.press("Add node selector")
    browser.type("selector-0-key", "accelerator")
    eventually(lambda: "nvidia-a100" in browser.find("#label-values-0").get_attribute("innerHTML"))
    browser.type("selector-0-value", "nvidia-a100")
    browser.shows("Cannot run", "#fit")
    browser.press("Add toleration")
    browser.type("toleration-0-key", "nvidia.com/gpu")
    browser.shows("a100-2 room for 8", "#fit")
    browser.press("Create hardware profile")
    browser.shows("GPU High Performance", "table")

    browser.act_as("Sample data scientist")
    browser.press(project)
    browser.press("Deploy model")
    browser.shows("GPU High Performance Recommended 16 free now")
    browser.type("name", "Chat model")
    browser.type("arguments", "--model Qwen/Qwen3-0.6B")
    browser.pick("kube-public/gpu-high-performance-profile")
    browser.shows("GPU High Performance", "#summary")
    browser.type("request-2", "9")
    browser.shows("This profile allows 1 to 8", "#summary")
    browser.type("request-2", "2")
    browser.shows("160Gi of GPU memory Would start now", "#summary")
    assert browser.find("#request-0").get_attribute("placeholder") == "4"
    browser.press("Deploy model")
    browser.shows("Running", "#state")

    [pod] = cluster.client.items(POD, project)
    amounts = {"cpu": "4", "memory": "4Gi", "nvidia.com/gpu": "2"}
    assert pod["spec"]["nodeName"] in ("a100-1", "a100-2")
    assert pod["spec"]["containers"][0]["resources"] == {"requests": amounts, "limits": amounts}


def test_a_project_s_own_profile_is_offered_there_alone_until_a_flag_switches_it_off(browser, cluster, project):
    bind(cluster, project, "edit", SCIENTIST)
    cluster.settings()
    browser.open(f"{PROFILES}/kube-public/l40s/duplicate")
    browser.type("display_name", "Finance reserve")
    browser.choose("namespace", f"Only project {project}")
    browser.press("Create hardware profile")

    browser.act_as("Sample data scientist")
    browser.open("/projects/vision/new/workbench")
    assert "Finance reserve" not in browser.texts(".choice .name")
    browser.open(f"/projects/{project}/new/workbench")
    assert browser.texts(".choices legend") == ["This project's profiles", "Global profiles"]
    browser.type("name", "ledger")
    browser.pick(f"{project}/finance-reserve")
    browser.shows("Finance reserve", "#summary")
    browser.choose("runtime", "JupyterLab with PyTorch for CUDA")
    browser.shows("Finance reserve Recommended")
    browser.press("Create workbench")
    browser.shows("Running", "#state")
    assert node_of(cluster, project, "ledger-0").startswith("l40s-")

    browser.act_as("Sample admin")
    browser.press("Cluster settings")
    browser.find("[name=disableProjectScoped]").click()
    browser.press("Save")
    browser.shows(f"{project}/finance-reserve")
    browser.press("Save anyway")
    browser.open(f"/projects/{project}")
    browser.act_as("Sample data scientist")
    browser.open(f"/projects/{project}/new/workbench")
    assert browser.texts(".choices legend") == ["Global profiles"]


def test_hiding_profiles_takes_away_their_pages_and_the_picker(browser, cluster):
    cluster.settings()
    browser.press("Cluster settings")
    browser.find("[name=disableHardwareProfiles]").click()
    browser.press("Save")
    browser.press("Save anyway")

    assert "Hardware profiles" not in browser.texts(".sidebar a")
    browser.open(PROFILES)
    browser.shows("The profile pages are switched off")
    browser.act_as("Sample data scientist")
    browser.open("/projects/vision/new/workbench")
    assert (browser.texts("h1"), browser.texts(".choice")) == (["Create workbench"], [])


def test_a_workbench_can_be_created_and_deleted_by_keyboard_alone(browser, cluster, project):
    browser.act_as("Cluster owner")
    browser.open(f"/projects/{project}")
    browser.tab_to("[href$='/new/workbench']")
    browser.leaving(lambda: browser.keys(Keys.ENTER))
    browser.tab_to("#name")
    browser.keys("typed")
    browser.tab_to("[name=profile]")
    browser.keys(Keys.DOWN, Keys.DOWN)
    browser.shows("Small CPU", "#summary")
    browser.tab_to("#request-0")
    browser.leaving(lambda: browser.keys("3", Keys.ENTER))
    browser.shows("Small CPU Size 3 CPU")

    browser.open(f"/projects/{project}")
    browser.tab_to("tbody summary")
    browser.keys(Keys.ENTER)
    browser.tab_to("[href$='/delete']")
    browser.leaving(lambda: browser.keys(Keys.ENTER))
    browser.tab_to("main button")
    browser.leaving(lambda: browser.keys(Keys.ENTER))
    assert cluster.client.items(STATEFUL_SET, project) == []


def test_a_waiting_workbench_says_why_and_starts_with_another_profile(browser, owner, cluster, project):
    bind(cluster, project, "edit", SCIENTIST)
    create_workbench(owner, project, make_profile(cluster, project, cpu=(500, 500, 500)))
    browser.act_as("Sample data scientist")
    browser.open(f"/projects/{project}/workloads/statefulset/bench")
    browser.shows("Waiting", "#state")
    browser.shows("500", "#why")

    browser.press("Change profile")
    browser.pick("kube-public/cpu-small")
    browser.shows("cpu request: 500 → 2", "#summary")
    browser.press("Change profile")

    browser.shows("Running", "#state")


def test_the_list_filters_as_one_types_and_is_ordered_by_dragging(browser, cluster):
    cluster.settings()
    browser.open(PROFILES)
    drag = """
        const [handle, row] = arguments, options = {bubbles: true, cancelable: true, dataTransfer: new DataTransfer()};
        handle.dispatchEvent(new DragEvent("dragstart", options));
        row.dispatchEvent(new DragEvent("drop", options));
    """
    handle, first = browser.find("#row-kube-public_cpu-small .handle"), browser.find("tbody tr")
    browser.leaving(lambda: browser.driver.execute_script(drag, handle, first))
    assert browser.texts("tbody th a")[:2] == ["Small CPU", "NVIDIA A100"]
    assert cluster.client.get(Settings.api, "cluster")["spec"]["profileOrder"][0] == "kube-public/cpu-small"

    browser.find("[type=search]").send_keys("l40s")
    eventually(lambda: browser.texts("tbody th a") == ["NVIDIA L40S", "LLM serving"])
    assert browser.driver.current_url.endswith("?search=l40s")


def test_going_back_from_the_review_keeps_what_was_typed(browser):
    browser.open(f"{PROFILES}/kube-public/l40s/edit")
    browser.press("Add node selector")
    browser.type("selector-1-key", "zone")
    browser.type("display_name", "Typed")
    browser.press("Review changes")

    browser.driver.back()

    typed = ("#display_name", "#selector-1-key")
    eventually(lambda: [browser.find(field).get_attribute("value") for field in typed] == ["Typed", "zone"])


def test_the_picker_keeps_amounts_and_enter_in_its_search_creates_nothing(browser, cluster, project):
    for number in range(3):
        make_profile(cluster, project, f"own-{number}")
    browser.act_as("Cluster owner")
    browser.open(f"/projects/{project}/new/workbench?profile=kube-public/l40s")
    browser.type("name", "bench")
    browser.type("request-0", "6")
    for profile, title in (("a100", "NVIDIA A100"), ("l40s", "NVIDIA L40S")):
        browser.pick(f"kube-public/{profile}")
        browser.shows(title, "#summary")
    assert browser.find("#request-0").get_attribute("value") == "6"

    browser.type("search", "l40s" + Keys.ENTER)

    eventually(lambda: len(browser.texts(".choice")) == 1)
    assert cluster.client.items(STATEFUL_SET, project) == []
