"""What the chart renders. No cluster is needed."""

import re

import pytest
import yaml

from hwprofiles.sandbox.installation import CHART
from tests.support.chart import helm_template

EVERYTHING = (
    "certificate.source=cert-manager",
    "console.enabled=true",
    "console.ingress.enabled=true",
    "console.ingress.host=hardware.example.com",
    "monitoring.serviceMonitor=true",
    "monitoring.alerts=true",
    "networkPolicy.enabled=true",
)


def rendered(*values):
    result = helm_template(*values)
    assert result.returncode == 0, result.stderr
    manifests = filter(None, yaml.load_all(result.stdout, yaml.CSafeLoader))
    return {(manifest["kind"], manifest["metadata"]["name"]): manifest for manifest in manifests}


@pytest.fixture(scope="module")
def everything():
    return rendered(*EVERYTHING)


def test_the_chart_renders_the_same_every_time_and_never_asks_the_cluster(everything):
    impure = re.compile(r"\{\{[^}]*\b(lookup|now|rand[A-Z]\w+|gen[A-Z]\w+|uuidv4|APIVersions|IsInstall|IsUpgrade)\b")

    assert rendered(*EVERYTHING) == everything
    assert [path.name for path in (CHART / "templates").rglob("*.*") if impure.search(path.read_text())] == []


def test_nothing_assumes_the_usual_namespace(everything):
    assert "hwprofiles-system" not in str(everything)


def test_without_crds_install_there_are_no_definitions():
    assert "CustomResourceDefinition" not in {kind for kind, _ in rendered("crds.install=false")}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((), False),
        (("console.enabled=true",), True),
        (("console.enabled=true", "runtimeImages.install=false"), False),
        (("console.enabled=true", "globalNamespaces=null"), False),
        (("runtimeImages.install=true",), True),
    ],
)
def test_the_default_images_come_with_the_console_unless_told_otherwise(values, expected):
    assert (("RuntimeImage", "vllm") in rendered(*values)) == expected


def test_vllm_gets_a_home_that_openshifts_random_user_can_write(everything):
    assert {"name": "HOME", "value": "/tmp"} in everything["RuntimeImage", "vllm"]["spec"]["env"]


def test_two_admission_replicas_have_a_budget_and_time_to_hand_over(everything):
    admission = everything["Deployment", "hwprofiles-admission"]["spec"]
    budget = everything["PodDisruptionBudget", "hwprofiles-admission"]["spec"]
    pod = admission["template"]["spec"]

    assert (admission["replicas"], budget["maxUnavailable"], budget["selector"]) == (2, 1, admission["selector"])
    assert "--shutdown-delay=10" in pod["containers"][0]["args"]
    assert pod["terminationGracePeriodSeconds"] > 10


def test_each_network_policy_opens_exactly_the_ports_of_its_pods(everything):
    for (kind, name), deployment in everything.items():
        if kind == "Deployment":
            policy = everything["NetworkPolicy", name]["spec"]
            ports = deployment["spec"]["template"]["spec"]["containers"][0]["ports"]
            assert policy["podSelector"] == deployment["spec"]["selector"]
            assert {rule["ports"][0]["port"] for rule in policy["ingress"]} == {port["name"] for port in ports}


def test_the_service_monitor_leads_to_every_pod_s_health_port(everything):
    monitor, service = everything["ServiceMonitor", "hwprofiles"]["spec"], everything["Service", "hwprofiles-metrics"]
    [port] = service["spec"]["ports"]

    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert (monitor["endpoints"][0]["port"], port["targetPort"]) == (port["name"], "health")
    for template in (found["spec"]["template"] for (kind, _), found in everything.items() if kind == "Deployment"):
        assert service["spec"]["selector"].items() <= template["metadata"]["labels"].items()


def test_cert_manager_is_asked_for_the_service_s_name_in_the_chart_s_secret(everything):
    certificate = everything["Certificate", "hwprofiles-admission"]["spec"]
    controller = everything["Deployment", "hwprofiles-controller"]["spec"]["template"]["spec"]["containers"][0]

    assert (certificate["dnsNames"], certificate["duration"]) == (["hwprofiles-admission.elsewhere.svc"], "2160h0m0s")
    assert {("Secret", certificate["secretName"]), ("Issuer", certificate["issuerRef"]["name"])} <= everything.keys()
    assert "--external-certificate" in controller["args"]


def test_with_an_issuer_of_one_s_own_the_chart_makes_none():
    manifests = rendered("certificate.source=cert-manager", "certificate.issuerRef.name=mine")

    assert manifests["Certificate", "hwprofiles-admission"]["spec"]["issuerRef"] == {"name": "mine"}
    assert "Issuer" not in {kind for kind, _ in manifests}


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ("admission.replica=3", "replica"),
        ("admission.replicas=many", "replicas"),
        ("admission.port=70000", "port"),
        ("certificate.source=certmanager", "cert-manager"),
        ("globalNamespaces={Not_A_Name}", "globalNamespaces"),
        ("controller.nodeSelector.gpu=true", "nodeSelector"),
    ],
)
def test_a_mistaken_value_is_refused_by_name(value, named):
    result = helm_template(value)

    assert (result.returncode, "schema" in result.stderr, named in result.stderr) == (1, True, True)


def test_values_that_kubernetes_defines_pass_through():
    values = ("admission.resources.limits.cpu=2", "admission.tolerations[0].operator=Exists", "image.tag=1.2")

    pod = rendered(*values)["Deployment", "hwprofiles-admission"]["spec"]["template"]["spec"]

    assert (pod["tolerations"], pod["containers"][0]["image"]) == ([{"operator": "Exists"}], "hwprofiles:1.2")
    assert pod["containers"][0]["resources"]["limits"]["cpu"] == 2
