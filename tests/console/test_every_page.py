"""What holds for all pages: accessibility, the keyboard, phone width, and text that stays text."""

import re

import pytest

from hwprofiles.console.app import AREAS
from hwprofiles.operations import gpu_clusters, gpu_quota
from tests.console.servers import PROFILES, create_workbench, make_profile
from tests.support.waiting import eventually

MARKUP = "<marquee>\"'&amp;{{ 7 * 7 }}" + "W" * 60
LEADS_ELSEWHERE = ("/", "/yaml", "/csv", "/open")


@pytest.fixture
def pages(cluster, project, owner):
    """An address for every route that shows a page, with markup and long words wherever a user may put text."""
    cluster.settings(supportContact=MARKUP)
    profile = make_profile(cluster, project, "marked", display_name=MARKUP, description=MARKUP)
    image = {"display_name": MARKUP, "description": MARKUP, "image": "example.com/image", "namespace": project}
    [image_path] = [
        link
        for link in owner.open("/settings/images/new").press("Add image", image).links
        if link.endswith("/edit") and project in link
    ]
    create_workbench(owner, project, profile)
    owner.open(f"{create_workbench(owner, project, profile, name='gone').path}/delete").press("Delete")
    eventually(lambda: "Kept volumes" in owner.open(f"/projects/{project}"))
    gpu_quota.set_quota(cluster.client, project, gpu_clusters=1, nodes=1)
    gpu_clusters.create(cluster.client, project, "marked-cluster", description=MARKUP)

    def address(path):
        if path.startswith("/settings/images/"):
            return path.format(kind="runtimeimage", namespace=project, name=image_path.split("/")[-2])
        if path.startswith("/quotas/"):
            return path.format(project=project, namespace="kube-public", name="l40s")
        name = "marked" if path.startswith(PROFILES) else "marked-cluster" if "gpu" in path else "bench"
        name = "gone" if "/volumes/" in path else name
        return path.format(project=project, namespace=project, kind="statefulset", name=name)

    routes = [page for area in AREAS for page in area.ROUTES if "GET" in page.methods]
    return [address(page.path) for page in routes if not page.path.endswith(LEADS_ELSEWHERE)]


@pytest.mark.long
def test_every_page_is_accessible_fits_a_phone_and_shows_text_as_text(browser, owner, pages):
    browser.act_as("Cluster owner")
    faults = {}
    for path in pages:
        page = owner.open(path)
        assert (path, page.status, "The nodes are simulated" in page) == (path, 200, True)
        assert page.tags.isdisjoint({"marquee", "style"})
        assert not re.search(r'<script(?! src="/static/)| style="| on[a-z]+="|(src|action)="(https?:)?//', page.html)
        assert "default-src 'none'; script-src 'self'; style-src 'self';" in page.headers["Content-Security-Policy"]
        browser.open(path)
        faults[path] = browser.faults()

    browser.open(f"{PROFILES}/new")
    browser.type("resource-0-minimum", "9")
    browser.press("Create hardware profile")
    faults["a refused form"] = browser.faults()
    browser.open(f"{PROFILES}/kube-public/l40s/edit")
    browser.type("resource-0-default", "9")
    browser.press("Review changes")
    faults["the review"] = browser.faults()
    browser.open("/no-such-page")
    faults["a failure"] = browser.faults()
    browser.open("/sign-in?token=wrong")
    faults["signing in"] = browser.faults()
    assert {page: found for page, found in faults.items() if found} == {}
