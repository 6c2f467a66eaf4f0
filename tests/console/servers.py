"""Starting consoles, signing in to them, and the objects that the tests put before them."""

import copy
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from hwprofiles.engine.launch.spec import SERVICE
from hwprofiles.engine.launch.workbench import VOLUME_CLAIM
from hwprofiles.kube.errors import NotFoundError
from hwprofiles.model import names
from hwprofiles.model.api import HARDWARE_PROFILE, POD, SECRET, STATEFUL_SET
from hwprofiles.sandbox.readiness import SERVICE_ACCOUNT
from tests.console.visitor import Visitor
from tests.support.cluster import RBAC, unique
from tests.support.waiting import eventually

PROFILES = "/settings/hardware-profiles"
_PARTS = (STATEFUL_SET, VOLUME_CLAIM, SERVICE, SECRET)


@contextmanager
def running(*arguments, env=None):
    command = [sys.executable, "-m", "hwprofiles", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)


@contextmanager
def local_console(kubeconfig, *arguments):
    with running("console", "--no-browser", "--kubeconfig", kubeconfig, *arguments) as process:
        yield process.stdout.readline().strip()


def signed_in_to(address, account=None):
    visitor = Visitor(address.partition("/?")[0])
    visitor.open(address)
    if account:
        visitor.open("/projects").press(account)
    return visitor


def bind(cluster, project, role, subject):
    role_ref = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
    metadata = {"name": unique("binding"), "namespace": project}
    cluster.create(
        {
            "apiVersion": f"{RBAC}/v1",
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": role_ref,
            "subjects": [subject],
        }
    )


def token_for(cluster, project, role):
    """Of a new service account with this one RoleBinding."""
    name = unique("person")
    cluster.client.create(SERVICE_ACCOUNT, {"metadata": {"name": name, "namespace": project}})
    bind(cluster, project, role, {"kind": "ServiceAccount", "name": name, "namespace": project})
    eventually(
        lambda: cluster.client.impersonating(f"system:serviceaccount:{project}:{name}").can("list", POD, project)
    )
    path = cluster.client.path(SERVICE_ACCOUNT, project, name, "token")
    return cluster.client.request("POST", path, body={"spec": {}})["status"]["token"]


def make_profile(cluster, namespace, name=None, *, cpu=(1, 2, 4), scheduling=None, labels=None, **annotations):
    """Further keywords are Open Data Hub's annotations. Returns `namespace/name`."""
    name = name or unique("profile")
    counts = dict(zip(("minCount", "defaultCount", "maxCount"), cpu, strict=True))
    written = {getattr(names, key.upper()): value for key, value in annotations.items()}
    cluster.create(
        {
            "apiVersion": HARDWARE_PROFILE.api_version,
            "kind": HARDWARE_PROFILE.kind,
            "metadata": {"name": name, "namespace": namespace, "annotations": written, "labels": labels or {}},
            "spec": {"identifiers": [{"identifier": "cpu", "displayName": "CPU", **counts}], "scheduling": scheduling},
        }
    )
    return f"{namespace}/{name}"


def stored_profile(cluster, key):
    namespace, name = key.split("/")
    return cluster.client.find(HARDWARE_PROFILE, name, namespace)


def remove_afterwards(cluster, api, name, namespace=""):
    """For what a page is about to create."""

    def remove():
        with suppress(NotFoundError):
            cluster.client.delete(api, name, namespace)

    cluster.cleanup.callback(remove)


def create_workbench(visitor, project, profile, typed=None, name="bench"):
    form = visitor.open(f"/projects/{project}/new/workbench")
    return form.press("Create workbench", typed, name=name, profile=profile)


def anyway(page):
    """Agrees to the preview's warnings, if there are any. It asks again if an earlier test's project has just gone."""
    buttons = (button["text"].strip() for form in page.forms for button in form.buttons)
    return next((anyway(page.press(text)) for text in buttons if text.endswith(" anyway")), page)


def twice(page, button, typed=None, *, says, replica=None):
    """Presses the button twice at once, once of them at `replica`, and once more. Every answer must say the same."""

    def press(address=None):
        browser = Visitor(str(page.visitor.http.base_url), page.visitor.http.headers)
        browser.http.cookies = page.visitor.http.cookies  # A copy, or one answer could show the other's notice.
        copied = copy.copy(page)
        copied.visitor, copied.url = browser, address + page.path if address else page.url
        return copied.press(button, typed)

    with ThreadPoolExecutor(2) as pool:
        answers = [*pool.map(press, (None, replica))]
    answers.append(press())
    assert [answer for answer in answers if says not in answer] == []
    return answers[-1]


def node_of(cluster, project, pod):
    return eventually(lambda: (cluster.client.find(POD, pod, project) or {"spec": {}})["spec"].get("nodeName"))


def parts_in(cluster, project):
    found = {api.kind: cluster.client.items(api, project) for api in _PARTS}
    return {
        kind: items[0] for kind, items in found.items() if items and "deletionTimestamp" not in items[0]["metadata"]
    }


def pod_spec(workload):
    return workload["spec"]["template"]["spec"]
