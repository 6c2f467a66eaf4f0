"""What each earlier release made with its own code comes through an upgrade whole. Each test builds on those before it.

`make test-upgrade` runs this file. It takes the releases from the git history, and installs each once.
"""

import json
import os
import subprocess
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from hwprofiles.model import names
from hwprofiles.model.api import HARDWARE_PROFILE, POD
from hwprofiles.model.objects import dig, json_patch
from hwprofiles.sandbox import lifecycle, processes, tools
from hwprofiles.sandbox.folder import Folder
from hwprofiles.sandbox.installation import ADMISSION, CHART, CONTROLLER, RELEASE
from tests.chart.release import Release
from tests.support.cluster import Cluster
from tests.support.commands import succeeded
from tests.support.quotas import gated, running
from tests.support.sandboxes import discard_sandbox
from tests.support.waiting import eventually
from tests.support.workloads import deployment, pod

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1800)]

COMMITS = {"0.1.0": "26526b8", "0.2.0": "27d0c29"}
HERE = Path(__file__).parent
WORKLOADS = HERE / "upgraded-workloads.yaml"
PROJECT = "vision"
PODS = 9
LIMITED = "limited"
"""A project with a quota for a profile, which 0.1.0 did not have."""
GENERATED = f"HardwareProfile {PROJECT}/training"
"""The GPU cluster's profile, which the controller sizes anew."""
GPU = "nvidia.com/gpu"
SETTINGS = {"supportContact": "platform@example.com"}
GUARDS = {"requireProfile": "Accelerators", "reservedTaints": [GPU]}
GROUPINGS = ("--by=project", "--by=profile", "--by=person")
WORKLOAD_KINDS = "deployments,replicasets,statefulsets,controllerrevisions,jobs,cronjobs,pods"
ADMINS_KINDS = "hardwareprofiles,runtimeimages,settings,fabrics,gpuclusters,resourcequotas,nodes"


def run(*command, **options):
    return succeeded(subprocess.run(command, capture_output=True, text=True, **options))


@dataclass(frozen=True)
class EarlierRelease:
    version: str
    checkout: Path

    @property
    def python(self):
        return self.checkout / ".venv/bin/python"

    def hwp(self, folder, *arguments):
        return run(self.checkout / ".venv/bin/hwp", *arguments, env=os.environ | {"KUBECONFIG": str(folder.kubeconfig)})


@dataclass(frozen=True)
class Upgraded:
    cluster: Cluster
    version: str
    has_guards: bool
    workloads: dict
    """These are from before the upgrade."""
    admins_objects: dict
    usage: dict
    pods_under_quota: list


def installed(version, pytestconfig):
    commit = COMMITS[version]
    checkout = pytestconfig.cache.mkdir(f"release-{commit}")
    if not (checkout / "Makefile").exists():
        run("git", "archive", f"--output={checkout / 'source.tar'}", commit, cwd=pytestconfig.rootpath)
        run("tar", "-xf", "source.tar", cwd=checkout)
    run("make", "VENV=.venv", ".venv/installed-sandbox", cwd=checkout)
    return EarlierRelease(version, checkout)


def as_a_sandbox(earlier, folder):
    """Like `with_helm`, yields a cluster of the earlier release, and upgrades it when resumed."""
    earlier.hwp(folder, "sandbox", "up", "--dir", folder.path)
    with closing((cluster := Cluster(folder)).client):
        yield cluster
    assert lifecycle.down(folder)
    lifecycle.up(folder, lifecycle.SandboxOptions(), print)


def with_helm(earlier, folder):
    earlier.hwp(folder, "sandbox", "up", "--bare", "--dir", folder.path)
    with closing((cluster := Cluster(folder)).client):
        package, release = earlier.checkout / "src/hwprofiles", Release(cluster)
        port = folder.load().port(ADMISSION)
        values = f"--set=admission.replicas=1,admission.shutdownDelaySeconds=0,admission.port={port}"
        values += f",admission.servicePort={port}"
        release.helm("install", RELEASE, str(package / "chart"), values, "--create-namespace")
        release.start_servers(earlier.python)
        tools.apply(folder, "\n---\n".join(path.read_text() for path in sorted(package.glob("sandbox/samples/*"))))
        yield cluster
        release.helm("upgrade", RELEASE, str(CHART), "--reuse-values")
        processes.stop(folder, [ADMISSION, CONTROLLER])
        release.start_servers()


UPGRADES = {
    "0.1.0-sandbox": ("0.1.0", as_a_sandbox, False),
    "0.1.0-helm-and-guards": ("0.1.0", with_helm, True),
    "0.2.0-sandbox-and-guards": ("0.2.0", as_a_sandbox, True),
    "0.2.0-helm": ("0.2.0", with_helm, False),
}


@pytest.fixture(scope="module", params=UPGRADES.values(), ids=UPGRADES)
def upgraded(request, pytestconfig, tmp_path_factory):
    version, way, has_guards = request.param
    earlier, folder = installed(version, pytestconfig), Folder(tmp_path_factory.mktemp("upgrade"))
    try:
        steps = way(earlier, folder)
        cluster = next(steps)
        earlier.hwp(folder, "quota", "set", PROJECT, "--gpu-clusters=1", "--nodes=2")
        earlier.hwp(folder, "gpu-cluster", "create", "training", "-n", PROJECT, "--interconnect-type=infiniband")
        earlier.hwp(folder, "gpu-cluster", "add-nodes", "training", "-n", PROJECT, "--platform=h100-a", "--count=2")
        earlier.hwp(folder, "create", "own", "-n", PROJECT, "--cpu=1:2:4", "--memory=1Gi:2Gi:8Gi")
        cluster.kubectl("create", "-f", WORKLOADS, "--selector=applied=replaced")
        apply_workloads(cluster)
        eventually(lambda: len(running_pods(cluster)) == PODS, timeout=180)
        cluster.settings(**SETTINGS, **(GUARDS if has_guards else {}))
        usage, under_quota = ({"usage": []}, []) if version == "0.1.0" else usage_under_a_quota(earlier, cluster)
        before = workloads(cluster), admins_objects(cluster), usage, under_quota

        next(steps, None)

        with closing((cluster := Cluster(folder)).client):
            # Only today's controller writes both of these, so it has then seen the profiles and the GPU cluster.
            eventually(lambda: dig(cluster.client.get(HARDWARE_PROFILE, "a100", "kube-public"), "status", "room"))
            eventually(lambda: names.DEFAULT_PER_ACCELERATOR in admins_objects(cluster)[GENERATED][0]["annotations"])
            yield Upgraded(cluster, version, has_guards, *before)
    finally:
        discard_sandbox(folder)


def usage_under_a_quota(earlier, cluster):
    """Returns the earlier release's own report, and the two pods of five that its quota lets run."""
    cluster.make_project(LIMITED)
    earlier.hwp(cluster.folder, "quota", "set", LIMITED, "--profile=l40s", "--gpus=2", "--yes")
    cluster.create(deployment("l40s", namespace=LIMITED, replicas=5))
    pods = eventually(lambda: len(found := running(cluster, LIMITED, "l40s")) == 2 and found)

    def usage():
        time.sleep(3)  # A controller counts whole seconds, and only those in which it runs.
        with cluster.stopped(CONTROLLER):  # It stores usage when it stops.
            found = json.loads(earlier.hwp(cluster.folder, "usage", *GROUPINGS, "-o", "json").stdout)
        return LIMITED in {each["project"] for each in found["usage"]} and found

    return eventually(usage), pods


def apply_workloads(cluster):
    cluster.kubectl("apply", "-f", WORKLOADS, "--selector=applied=client-side")
    cluster.kubectl("apply", "-f", WORKLOADS, "--selector=applied=server-side", "--server-side")
    cluster.kubectl("replace", "-f", "-", stdin=WORKLOADS.read_text().rpartition("---\n")[2])


def running_pods(cluster, labels=""):
    return cluster.client.items(POD, PROJECT, labels=labels, fields="status.phase=Running")


def stored(cluster, kinds, *flags):
    """All of each object but its status, and what the API server notes about writes."""
    found = {}
    for item in json.loads(cluster.kubectl("get", kinds, "-o", "json", *flags).stdout)["items"]:
        metadata = {key: value for key, value in item["metadata"].items() if key != "resourceVersion"}
        found[f"{item['kind']} {metadata.get('namespace', '')}/{metadata['name']}"] = metadata, item.get("spec")
    return found


def workloads(cluster):
    return stored(cluster, WORKLOAD_KINDS, "-n", PROJECT)


def admins_objects(cluster):
    return stored(cluster, ADMINS_KINDS, "-A")


def as_json(found):
    return {key: dict(zip(("metadata", "spec"), parts, strict=True)) for key, parts in found.items()}


def report(cluster, *arguments):
    return json.loads(cluster.hwp(*arguments, "-o", "json").stdout)


def test_every_workload_and_pod_is_as_it_was(upgraded):
    assert workloads(upgraded.cluster) == upgraded.workloads
    assert len(running_pods(upgraded.cluster)) == PODS


def test_profiles_settings_and_the_gpu_cluster_with_its_nodes_are_as_they_were(upgraded):
    cluster = upgraded.cluster
    members = stored(cluster, "nodes", f"--selector={names.GPU_CLUSTER}=training")
    now, before = admins_objects(cluster), dict(upgraded.admins_objects)
    (metadata, spec), (old_metadata, old_spec) = now.pop(GENERATED), before.pop(GENERATED)

    assert {key: now.get(key) for key in before} == before  # A sandbox also gets the new samples.
    assert (metadata["uid"], spec["scheduling"]) == (old_metadata["uid"], old_spec["scheduling"])
    assert {f"Node /{each['spec']['nodeName']}" for each in running_pods(cluster, "app=on-fabric")} == set(members)
    assert len(members) == 2


def test_only_a_workload_whose_profile_has_changed_is_outdated_and_doctor_finds_no_error(upgraded):
    states = {each["name"]: each["state"] for each in report(upgraded.cluster, "workloads", "-n", PROJECT)["workloads"]}

    # The quota of 0.2.0 gave its profile a PriorityClass, after the workbench was created.
    outdated = {"on-fabric" if upgraded.version == "0.1.0" else "bench": "outdated"}
    assert {name: state for name, state in states.items() if state != "current"} == {
        "no-profile": "no-profile"
    } | outdated
    assert len(states) == 8
    eventually(lambda: upgraded.cluster.hwp("doctor", "-n", PROJECT, check=True))


def test_today_s_admission_is_in_force(upgraded):
    def attempt(manifest):
        return upgraded.cluster.kubectl("create", "--dry-run=server", "-f-", "-ojson", stdin=manifest, check=False)

    admitted = json.loads(attempt(pod("a100", namespace=PROJECT)).stdout)
    too_large = attempt(pod("a100", namespace=PROJECT, resources={"limits": {GPU: 99}}))
    without_profile = attempt(pod(namespace=PROJECT, resources={"limits": {GPU: 1}}))

    assert dig(admitted, "metadata", "annotations", names.CREATED_BY)
    assert "denied the request" in too_large.stderr
    assert bool(without_profile.returncode) is upgraded.has_guards


@pytest.mark.parametrize("guards", [{}, GUARDS], ids=["without guards", "with both guards"])
def test_applying_the_same_manifests_again_changes_nothing(upgraded, guards):
    upgraded.cluster.settings(**SETTINGS, **guards)

    apply_workloads(upgraded.cluster)

    assert json_patch(as_json(upgraded.workloads), as_json(workloads(upgraded.cluster))) == []


@pytest.mark.parametrize("app", ["serve", "on-fabric", "no-profile"])
def test_a_deleted_pod_is_replaced_by_its_like_under_both_guards(upgraded, app):
    def placement(pods):
        specs = (each["spec"] for each in pods)
        return [(spec["containers"][0]["resources"], spec.get("nodeSelector"), spec["tolerations"]) for spec in specs]

    cluster, labels = upgraded.cluster, f"app={app}"
    before = running_pods(cluster, labels)

    cluster.kubectl("delete", "pods", "-n", PROJECT, f"--selector={labels}")

    eventually(lambda: len(running_pods(cluster, labels)) == len(before))
    assert placement(running_pods(cluster, labels)) == placement(before)


def test_the_older_workloads_usage_is_counted(upgraded):
    with upgraded.cluster.stopped(CONTROLLER):  # It stores usage when it stops.
        totals = report(upgraded.cluster, "usage", "--by=profile", "-n", PROJECT)["usage"]

    assert {each["profile"] for each in totals} >= {"a100", "l40s", "training"}


def test_the_usage_that_was_stored_is_still_counted(upgraded):
    def by_account(found):
        return {(each["project"], each["profile"], each["person"], each["resource"]): each for each in found["usage"]}

    now = report(upgraded.cluster, "usage", *GROUPINGS)

    for account, before in by_account(upgraded.usage).items():
        assert all(
            by_account(now)[account][field] >= before[field] for field in ("acceleratorHours", "podHours", "cost")
        )
    assert now["from"] == upgraded.usage.get("from", now["from"])


def test_a_refresh_still_moves_a_workload_to_its_changed_profile(upgraded):
    cluster = upgraded.cluster
    cluster.hwp("update", "own", "-n", PROJECT, "--cpu=1:3:4", check=True)

    def refreshed_cpu():
        cluster.hwp("refresh", "deployment/replaced", "-n", PROJECT, "--yes")
        _, spec = workloads(cluster)[f"Deployment {PROJECT}/replaced"]
        return spec["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"]

    eventually(lambda: refreshed_cpu() == "3")


def test_an_earlier_quota_holds_before_during_and_after_its_conversion(upgraded):
    if not upgraded.pods_under_quota:
        pytest.skip(f"Release {upgraded.version} had no quotas for profiles.")
    cluster = upgraded.cluster
    assert "Run: hwp quota migrate" in cluster.hwp("quota", "get", LIMITED, check=True).stderr

    cluster.hwp("quota", "migrate", check=True)
    cluster.kubectl("scale", "deployment/work", "--replicas=6", "-n", LIMITED)

    eventually(lambda: len(gated(cluster, LIMITED)) == 4, timeout=120)
    assert running(cluster, LIMITED, "l40s") == upgraded.pods_under_quota
    assert "hwprofiles-l40s" not in cluster.kubectl("get", "resourcequotas", "-n", LIMITED).stdout
