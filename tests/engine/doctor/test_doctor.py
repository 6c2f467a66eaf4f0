"""`hwp doctor`'s checks, on files and on facts."""

from datetime import UTC, datetime, timedelta

import pytest

from hwprofiles.engine.doctor import installation
from hwprofiles.engine.doctor.checks import CHECKS, run_check
from hwprofiles.engine.doctor.facts import Answer, Certificate, Facts, Lease, Live, Probe
from hwprofiles.model import names
from hwprofiles.model.api import POD, ApiKind
from hwprofiles.model.installation import MutatingConfiguration, ValidatingConfiguration, Webhook
from hwprofiles.model.snapshot import Snapshot
from tests.support.manifests import as_list, report
from tests.support.objects import manifest, node, quota, runtime_image, settings, taint, webhooks
from tests.support.profiles import GPU, GPU_TOLERATION, identifier, on_nodes, profile
from tests.support.sharing import class_quota
from tests.support.workloads import daemon_set, deployment, pod


def gpu_node(name="gpu-1", model="a100", taints=(GPU,), gpus=4):
    return node(name, labels={"accelerator": model}, taints=map(taint, taints), cpu=64, memory="256Gi", gpu=gpus)


def gpu_quota(project):
    return quota({f"requests.{GPU}": 4}, namespace=project)


def placed_profile(model="a100", most=4, **more):
    placement = on_nodes(nodeSelector={"accelerator": model}, tolerations=[GPU_TOLERATION])
    return profile("gpu", [identifier(), identifier(GPU, 1, 1, most)], scheduling=placement, **more)


def guarded(**more):
    return settings(**{"requireProfile": "Accelerators", "reservedTaints": [GPU], **more})


def agent(namespace):
    return daemon_set(name="agent", tolerations=[{"operator": "Exists"}], namespace=namespace)


def operator(namespace):
    return deployment(name="ray", serviceAccountName="kuberay-operator", namespace=namespace, replicas=1)


def fabric():
    spec = {"platforms": [{"name": "a100"}], "pool": {"platformLabel": "accelerator"}}
    return {"apiVersion": "hwprofiles.dev/v1", "kind": "Fabric", "metadata": {"name": "fabric"}, "spec": spec}


HEALTHY = (
    gpu_node(),
    placed_profile(),
    guarded(),
    runtime_image(),
    webhooks("kueue-mutating-webhook-configuration", "mjob.kb.io"),
    webhooks("inferenceservice.serving.kserve.io", "inferenceservice.kserve-webhook-server.defaulter"),
    operator("ray-system"),
    agent("gpu-operator"),
    pod("gpu", name="train", nodeName="gpu-1", resources={"limits": {GPU: 2}}),
    gpu_quota("team"),
)


@pytest.fixture
def doctor(hwp):
    """Runs on the healthy files and these, which replace objects of the same name."""

    def run(*objects, flags=()):
        result = hwp("doctor", "--from", "-", "-o", "json", *flags, stdin=as_list(*HEALTHY, *objects))
        return result.returncode, {check["name"]: check for check in report(result)["checks"]}

    return run


def test_healthy_files_pass_every_check_that_needs_no_cluster(doctor):
    status, checks = doctor(flags=["--strict"])

    assert status == 0
    assert {name: check["status"] for name, check in checks.items() if check["status"] != "ok"} == dict.fromkeys(
        (
            *("definitions", "webhook-configuration", "webhook-answers", "certificate", "controller"),
            *("knative", "gpu-readings", "gpu-cluster-agents"),
        ),
        "not-checked",
    )


ROCM_IMAGE = runtime_image("vllm-rocm")
DEVICE_PLUGIN = daemon_set(name="plugin", tolerations=[GPU_TOLERATION], namespace="gpu-operator")
FAULTS = {
    "Kueue first": (
        [webhooks("0-batch", "mjob.kb.io")],
        "webhook-order",
        "error",
        "Kueue's webhook configuration 0-batch",
    ),
    "KServe first": (
        [webhooks("00-a", "inferenceservice.kserve-webhook-server.defaulter")],
        "webhook-order",
        "error",
        "KServe's",
    ),
    "Open Data Hub": (
        [webhooks("odh", "hardwareprofile-notebook-injector.opendatahub.io")],
        "other-webhooks",
        "warning",
        "restarts",
    ),
    "Open Data Hub's models": (
        [webhooks("odh", "minferenceservice-v1beta1.odh-model-controller.opendatahub.io")],
        "other-webhooks",
        "warning",
        "minferenceservice-v1beta1",
    ),
    "Knative's defaults": (
        [placed_profile(), manifest("v1", "ConfigMap", "config-features", "knative-serving")],
        "knative",
        "warning",
        "Knative forbids",
    ),
    "KubeRay in default": ([operator("default")], "trusted-operators", "warning", "default/kuberay-operator"),
    "an operator elsewhere": ([operator("ray")], "trusted-operators", "warning", "ray/kuberay-operator"),
    "invalid settings": ([guarded(exemptNamespaces=["a b"])], "settings", "error", "no namespace name"),
    "a typo in the order": ([guarded(profileOrder=["gpus"])], "settings", "warning", 'Did you mean "gpu"?'),
    "a broken profile": ([profile("small", [identifier("cpu", 4, 2, 1)])], "profiles", "error", "kube-public/small: "),
    "a hidden picker": ([guarded(disableHardwareProfiles=True)], "visibility", "warning", "hides the console's"),
    "nothing to serve with": (
        [placed_profile(annotations={names.VISIBILITY: '["workbench"]'})],
        "visibility",
        "warning",
        "model-serving",
    ),
    "one name twice": (
        [profile("gpu", [identifier()], namespace="opendatahub")],
        "visibility",
        "warning",
        "never opendatahub/gpu",
    ),
    "a typo in a selector": ([placed_profile("a1000")], "capacity", "warning", "kube-public/gpu cannot run"),
    "more GPUs than a node has": ([placed_profile(most=8)], "capacity", "warning", "allows 8 nvidia.com/gpu"),
    "a model that nobody offers": ([gpu_node("gpu-2", "l40s")], "accelerators", "warning", "(l40s) of gpu-2"),
    "a misspelt tag": (
        [runtime_image(tags=["nvidia.com/gpus"])],
        "recommendations",
        "warning",
        'mean "nvidia.com/gpu"',
    ),
    "another vendor's tag": ([ROCM_IMAGE], "recommendations", "warning", "named for rocm"),
    "no guards": ([settings()], "guards", "warning", "can use the accelerators of gpu-1"),
    "no taint": ([gpu_node("gpu-2", taints=())], "guards", "warning", "keeps other pods off gpu-2"),
    "only warnings": ([guarded(enforcement="Warn")], "guards", "warning", "enforcement is Warn"),
    "a misspelt taint": ([guarded(reservedTaints=[GPU, "nvidia.com/gpus"])], "guards", "warning", "Did you mean"),
    "no quota": (
        [pod("small", name="train", namespace="other", nodeName="gpu-1", resources={"limits": {GPU: 2}})],
        "quotas",
        "warning",
        "other holds 2",
    ),
    "a quota for one profile only": (
        [
            pod("small", name="train", namespace="other", nodeName="gpu-1", resources={"limits": {GPU: 2}}),
            class_quota("h100", 8, used=1, namespace="other"),
        ],
        "quotas",
        "warning",
        "other holds 2",
    ),
    "an agent that is refused": ([agent("logging")], "daemonsets", "warning", "The guards would refuse to create"),
    "an agent that will be": (
        [agent("logging"), settings()],
        "daemonsets",
        "warning",
        "Once the accelerators are guarded",
    ),
    "a locked-out plugin": ([fabric(), DEVICE_PLUGIN], "gpu-cluster-agents", "warning", "gpu-operator/plugin"),
}


@pytest.mark.parametrize(("objects", "name", "status", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_found_by_its_check(doctor, objects, name, status, words):
    exit_status, checks = doctor(*objects)

    assert (checks[name]["status"], exit_status) == (status, int(status == "error"))
    assert words in checks[name]["problems"][0]["message"]


@pytest.mark.parametrize(("mode", "status"), [("Standard", "ok"), ("Knative", "warning")])
def test_knatives_flags_matter_only_if_kserve_uses_it(doctor, mode, status):
    features = manifest("v1", "ConfigMap", "config-features", "knative-serving")
    config = manifest("v1", "ConfigMap", "inferenceservice-config", "kserve")

    _, checks = doctor(
        placed_profile(), features, config | {"data": {"deploy": f'{{"defaultDeploymentMode": "{mode}"}}'}}
    )

    assert checks["knative"]["status"] == status


def test_strict_fails_on_a_warning(doctor):
    assert doctor(settings(), flags=["--strict"])[0] == 1


def test_the_proposed_settings_guard_the_gpus_and_keep_the_rest(doctor):
    spot = (gpu_node(taints=(GPU, "spot")), gpu_node("cpu-1", taints=("spot",), gpus=0))
    _, checks = doctor(*spot, settings(supportContact="#platform"))
    [proposed] = checks["guards"]["problems"][0]["manifests"]

    assert proposed == guarded(supportContact="#platform")
    assert doctor(*spot, proposed)[1]["guards"]["status"] == "ok"


def test_trusting_one_more_operator_keeps_the_built_in_ones(doctor):
    (proposed,) = doctor(operator("ray"))[1]["trusted-operators"]["problems"][0]["manifests"]

    assert doctor(operator("ray"), proposed)[1]["trusted-operators"]["status"] == "ok"


NOW = datetime(2027, 1, 1, tzinfo=UTC)


def valid_for(days, **more):
    return Certificate(NOW + timedelta(days=days - 90), NOW + timedelta(days=days), **more)


def installed(**changes):
    hooks = (Webhook("pods.hwprofiles.dev", resources=frozenset({("", "pods")})),)
    kinds = (MutatingConfiguration, ValidatingConfiguration)
    live = {
        "served": {(api.group, api.kind): api for api in (*installation.OWN_KINDS, POD)},
        "probe": Probe(Answer.REFUSED),
        "authorities": (valid_for(80),),
        "serving": (valid_for(80),),
        "lease": Lease("controller-1", NOW),
    }
    snapshot = Snapshot.of(*(kind(name=names.WEBHOOK_CONFIGURATION, webhooks=hooks) for kind in kinds))
    return Facts(snapshot, Live(now=NOW, **(live | changes)))


RAY = ApiKind("ray.io", ("v1",), "RayJob", "rayjobs")


@pytest.mark.parametrize(
    ("check", "changes", "status", "words"),
    [
        (installation.definitions, {"served": {}}, "error", "does not serve HardwareProfile"),
        (installation.webhook_configuration, {"served": {("ray.io", "RayJob"): RAY}}, "error", "leaves out RayJob"),
        (installation.webhook_answers, {"probe": Probe(Answer.ADMITTED, "a pod")}, "error", "was admitted"),
        (installation.certificate, {"serving": (valid_for(-1),)}, "error", "expired on 2026-12-31"),
        (installation.certificate, {"serving": (valid_for(10),)}, "warning", "expires in 10 days"),
        (installation.certificate, {"serving": (valid_for(80, is_trusted=False),)}, "error", "No authority"),
        (installation.certificate, {"serving": None}, "not-checked", "may not read"),
        (
            installation.controller,
            {"lease": Lease("controller-1", NOW - timedelta(hours=1))},
            "error",
            "since 2026-12-31 23:00",
        ),
    ],
)
def test_a_fault_of_the_installation_is_named(check, changes, status, words):
    found = run_check(next(name for name in CHECKS if CHECKS[name] is check), installed(**changes))

    assert (check(installed()).status, found.status) == ("ok", status)
    assert words in found.summary


def test_a_gpu_node_whose_plugin_is_down_does_not_keep_its_taint_from_being_reserved(hwp):
    objects = as_list(gpu_node(), gpu_node("broken", gpus=0), placed_profile())

    checks = {
        each["name"]: each for each in report(hwp("doctor", "--from", "-", "-o", "json", stdin=objects))["checks"]
    }

    assert checks["guards"]["problems"][0]["manifests"][0]["spec"]["reservedTaints"] == [GPU]


@pytest.mark.parametrize("command", [("lint", "-"), ("doctor", "--from", "-")])
def test_what_a_list_drops_of_the_built_in_one_is_named(hwp, command):
    given = settings(exemptNamespaces=["monitoring", "gpu-*"], trustedControllers=["system:serviceaccount:kserve:*"])

    said = " ".join(hwp(*command, stdin=as_list(given)).stdout.split())

    assert "drops openshift-*, gke-*, nvidia-gpu-operator," in said
    assert "drops kueue-system/kueue-controller-manager," in said
    assert " kserve/kserve-controller-manager" not in said
