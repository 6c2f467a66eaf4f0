"""Forms that a real browser sends twice: by a double click, after a lost connection, and after a new sign-in."""

import pytest

from hwprofiles.kube.client import Client
from hwprofiles.kube.errors import UnreachableError
from hwprofiles.model.api import STATEFUL_SET
from hwprofiles.model.gpu_cluster import GPU_CLUSTER
from hwprofiles.model.objects import dig
from hwprofiles.operations import gpu_clusters, gpu_quota
from tests.console.browser import Browser
from tests.console.servers import parts_in, token_for

NODES = "nodes:fabric-4:h100-c"


@pytest.fixture
def training(cluster, project):
    """The page of a GPU cluster without nodes, whose project may have four."""
    gpu_quota.set_quota(cluster.client, project, gpu_clusters=1, nodes=4)
    gpu_clusters.create(cluster.client, project, "training", fabric="fabric-4")
    yield f"/projects/{project}/gpu-clusters/training"
    gpu_clusters.delete(cluster.client, project, "training", force=True)


@pytest.fixture
def lose_answer(monkeypatch):
    """The API server carries out the next such write, but its answer never arrives."""
    request, awaited = Client.request, []

    def losing(client, method, path, **options):
        answer = request(client, method, path, **options)
        if awaited == [(method, dig(options, "body", "kind"))] and not options["params"]["dryRun"]:
            awaited.clear()
            raise UnreachableError("Connection reset by peer")
        return answer

    monkeypatch.setattr(Client, "request", losing)
    return lambda method, api: awaited.append((method, api.kind))


def test_a_double_click_or_a_lost_connection_acts_once_and_says_what_happened(
    driver, own_console, lose_answer, training, cluster, project
):
    def wanted():
        return gpu_clusters.get(cluster.client, project, "training").wanted

    browser = Browser(driver, own_console)
    browser.open(training)
    browser.type(NODES, "1")
    browser.double_click("main form button")
    browser.shows("Added 1 node")
    assert wanted() == {"h100-c": 1}

    lose_answer("PUT", GPU_CLUSTER)
    browser.type(NODES, "1")
    browser.press("Add nodes")
    assert wanted() == {"h100-c": 2}
    browser.press("Send it again")
    browser.shows("Added 1 node")
    assert wanted() == {"h100-c": 2}

    lose_answer("POST", STATEFUL_SET)
    browser.open(f"/projects/{project}/new/workbench?profile=kube-public/cpu-small&name=bench")
    browser.press("Create workbench")
    browser.shows("What you typed is kept")
    assert len(parts_in(cluster, project)) == 4
    browser.double_click("main form button")
    browser.shows('Workbench "bench" is created.')
    assert len(parts_in(cluster, project)) == 4

    browser.press("Delete")
    browser.double_click("main form button")
    browser.shows('"bench" is deleted.')
    driver.get("about:blank")


def test_a_form_goes_through_at_once_after_signing_in_again_in_another_tab(driver, served, cluster, project):
    def sign_in():
        browser.type("token", token)
        browser.press("Sign in")

    token, browser = token_for(cluster, project, "edit"), Browser(driver, served)
    browser.open(f"/projects/{project}/new/workbench?profile=kube-public/cpu-small")
    sign_in()
    browser.type("name", "bench")
    with browser.another_tab():
        browser.open("/projects")
        browser.find(".account summary").click()
        browser.press("Sign out")
    browser.press("Create workbench")
    browser.shows("Your sign-in has lapsed")

    with browser.another_tab():
        browser.open("/sign-in")
        sign_in()
    browser.press("Send it again")

    browser.shows('Workbench "bench" is created.')
    driver.get("about:blank")
