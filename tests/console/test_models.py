"""Deploying models, as someone with a single `edit` RoleBinding."""

import pytest
import yaml

from hwprofiles.engine.launch import model
from hwprofiles.engine.launch.spec import LaunchSpec
from hwprofiles.engine.workloads.catalog import INFERENCE_SERVICE, NOTEBOOK
from hwprofiles.model import names
from hwprofiles.model.api import DEPLOYMENT
from hwprofiles.model.images import RuntimeImage
from tests.console.servers import create_workbench, parts_in, pod_spec
from tests.support.chart import helm_template
from tests.support.waiting import eventually


def test_a_model_s_arguments_are_not_expanded_by_kubernetes():
    order = LaunchSpec(
        name="m", project="p", runtime=RuntimeImage(name="any", images=("example.com/server",)), profile=None
    )

    made = model.workload(order, DEPLOYMENT, model.Serving(arguments=("$(HOME) costs $5",)))

    assert pod_spec(made)["containers"][0]["args"] == ["$$(HOME) costs $$5"]


def test_a_stopped_model_starts_again_with_as_many_replicas(member, cluster, project):
    typed = {"name": "chat", "profile": "kube-public/cpu-small", "replicas": "2", "arguments": "--model 'a b'"}
    page = member.open(f"/projects/{project}/new/model").press("Deploy model", typed)

    def stored():
        return cluster.client.get(DEPLOYMENT, "chat", project)

    assert pod_spec(stored())["containers"][0]["args"] == ["--model", "a b"]
    page = page.press("Stop chat")
    assert stored()["spec"]["replicas"] == 0
    eventually(lambda: "Stopped" in member.open(f"/projects/{project}"))
    page.press("Start chat")
    assert stored()["spec"]["replicas"] == 2


@pytest.mark.long
def test_with_kubeflow_and_kserve_the_forms_make_their_kinds(owner, member, cluster, project, conformance, install):
    for name in ("kubeflow.org_notebooks", "serving.kserve.io_inferenceservices", "serving.kserve.io_servingruntimes"):
        install(yaml.load((conformance / "crds" / f"{name}.yaml").read_text(), yaml.CSafeLoader))
    for namespace, name, is_disabled in (
        (project, "onnx", False),
        (project, "off", True),
        ("kube-public", "far", False),
    ):
        spec = {"containers": [{"name": "c", "image": "i"}], "supportedModelFormats": [{"name": "onnx"}]}
        runtime = {"metadata": {"name": name, "namespace": namespace}, "spec": spec | {"disabled": is_disabled}}
        cluster.create({"apiVersion": "serving.kserve.io/v1alpha1", "kind": "ServingRuntime", **runtime})
    probe = {"metadata": {"name": "probe", "namespace": project, "annotations": {names.PROFILE_NAME: "l40s"}}}
    probe |= {
        "apiVersion": INFERENCE_SERVICE.api.api_version,
        "kind": INFERENCE_SERVICE.name,
        "spec": {"predictor": {"model": {"modelFormat": {"name": "x"}}}},
    }
    eventually(
        lambda: "nodeSelector" in cluster.client.create(INFERENCE_SERVICE.api, probe, dry_run=True)["spec"]["predictor"]
    )
    form = owner.open(f"/projects/{project}/new/model")

    create_workbench(owner, project, "kube-public/l40s").press("Stop bench")
    custom = {"name": "custom", "profile": "kube-public/l40s", "runtime": "RuntimeImage/kube-public/vllm"}
    assert form.press("Deploy model", custom).invalid == ["location"]
    form.press("Deploy model", custom, arguments="--model m")
    assert form.choices["runtime"] == [f"ServingRuntime/{project}/onnx", "RuntimeImage/kube-public/vllm"]
    assert form.press("Deploy model", name="served").invalid == ["location", "model_format"]
    refused = form.press("Deploy model", name="x" * (53 - len(project)), model_format="xgboost", location="my model")
    assert refused.invalid == ["name", "location", "model_format"]
    form.press("Deploy model", name="served", model_format="onnx", location="s3://models/one")

    notebook = cluster.client.get(NOTEBOOK.api, "bench", project)
    custom, served = (
        cluster.client.get(INFERENCE_SERVICE.api, name, project)["spec"]["predictor"] for name in ("custom", "served")
    )
    assert pod_spec(notebook)["nodeSelector"] == custom["nodeSelector"] == {"accelerator": "nvidia-l40s"}
    assert "kubeflow-resource-stopped" in notebook["metadata"]["annotations"]
    assert (served["model"]["runtime"], served["model"]["resources"]["limits"]["nvidia.com/gpu"]) == ("onnx", "1")
    assert list(parts_in(cluster, project)) == ["PersistentVolumeClaim", "Secret"]

    # Those CRDs give the role edit no rights.
    assert "/statefulset/" in create_workbench(member, project, "kube-public/cpu-small", name="plain").path
    assert (
        "/deployment/"
        in member.open(form.path)
        .press("Deploy model", name="chat", profile="kube-public/l40s", arguments="--model m")
        .path
    )
    for manifest in yaml.safe_load_all(helm_template("projectMembers.operatorKinds=true").stdout):
        if manifest and manifest["metadata"]["name"].startswith("hwprofiles-operator-kind"):
            cluster.create(manifest)
    eventually(lambda: f"ServingRuntime/{project}/onnx" in member.open(form.path).choices["runtime"])
    assert "/notebook/" in create_workbench(member, project, "kube-public/cpu-small", name="granted").path


@pytest.mark.parametrize(
    ("image", "arguments", "expected"),
    [
        ({}, (), ["--model", "/mnt/models", "--served-model-name", "chat"]),
        ({}, ("--served-model-name=x",), ["--served-model-name=x", "--model", "/mnt/models"]),
        ({}, ("--model", "/mnt/models/a"), ["--model", "/mnt/models/a"]),
        ({"args": ("--dir=/mnt/models",)}, (), ["--dir=/mnt/models"]),
    ],
)
def test_the_server_is_pointed_at_the_model_that_kserve_downloads(image, arguments, expected):
    order = LaunchSpec(name="chat", project="p", runtime=RuntimeImage(name="any", images=("server",), **image))
    serving = model.Serving(location="hf://org/model", arguments=arguments)

    [server] = model.workload(order, INFERENCE_SERVICE.api, serving)["spec"]["predictor"]["containers"]

    assert (server["args"], server["env"]) == (expected, [{"name": "STORAGE_URI", "value": "hf://org/model"}])
    assert list(model.problems_of(serving, order.runtime, INFERENCE_SERVICE.api)) == []


def test_a_location_is_refused_where_another_model_would_be_served():
    image, serving = RuntimeImage(name="any"), model.Serving(location="hf://a/b", arguments=("--model=c/d",))

    assert list(dict(model.problems_of(serving, image, INFERENCE_SERVICE.api))) == ["arguments"]
    assert "location" in dict(model.problems_of(serving, image, DEPLOYMENT))


@pytest.mark.parametrize(("api", "field"), [(DEPLOYMENT, "arguments"), (INFERENCE_SERVICE.api, "location")])
def test_vllm_is_not_deployed_without_a_model(api, field):
    vllm = RuntimeImage(name="any", images=("example.com/vllm-openai",))

    assert list(dict(model.problems_of(model.Serving(), vllm, api))) == [field]
    assert list(model.problems_of(model.Serving(arguments=("--model", "a/b")), vllm, api)) == []
