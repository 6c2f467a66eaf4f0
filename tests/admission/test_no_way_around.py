"""With the guards set, someone who holds `edit` in one project gets no more than a profile allows."""

import json

import pytest

from hwprofiles.model.api import HARDWARE_PROFILE, POD, ApiKind
from hwprofiles.model.objects import clone
from tests.admission.driving import api_of, reference_to, refusal
from tests.support.cluster import unique
from tests.support.profiles import A100, GPU, GPU_TOLERATION, NAME, NAMESPACE, RECORD, both, gpu_profile
from tests.support.waiting import eventually
from tests.support.workloads import (
    FORMS,
    annotate,
    at,
    container,
    cron_job,
    daemon_set,
    deployment,
    job,
    notebook,
    pod,
    put,
    ray_cluster,
)

REPLICA_SET = ApiKind("apps", ("v1",), "ReplicaSet", "replicasets")
RESERVED = "example.com/reserved"
GUARDS = {"reservedTaints": [GPU, RESERVED], "requireProfile": "Accelerators"}
BY_HAND = {"resources": both({GPU: "1"}), "tolerations": [GPU_TOLERATION], "nodeSelector": A100}
NEEDS_PROFILE = "without a profile, and accelerators here need one"
OPENS_GPU_NODES = f"would tolerate the reserved taint {GPU}"
OPENS_RESERVE = f"would tolerate the reserved taint {RESERVED}"
KUBEFLOW = "kubeflow/notebook-controller-service-account"
CHANGEABLE = {name: form for name, form in FORMS.items() if not form.is_fixed}

ATTEMPTS = {
    "no annotation": (None, {"resources": both({GPU: 1})}, NEEDS_PROFILE),
    "a toleration by hand": (None, {"tolerations": [GPU_TOLERATION]}, OPENS_GPU_NODES),
    "a toleration beside a profile": ("gpu", {"tolerations": [{"key": RESERVED}]}, OPENS_RESERVE),
    "the wildcard": (None, {"tolerations": [{"operator": "Exists"}]}, "a wildcard toleration"),
    "the wildcard beside a profile": ("gpu", {"tolerations": [{"operator": "Exists"}]}, "a wildcard toleration"),
    "nodeName": (None, {"nodeName": "a100"}, "skips the scheduler"),
    "nodeName beside a profile": ("cpu", {"nodeName": "a100"}, "skips the scheduler"),
    "a GPU under a CPU profile": ("cpu", {"resources": both({GPU: 1})}, 'profile "cpu" does not offer'),
    "a GPU in a sidecar": (
        "gpu",
        {"containers": [container(name, limits={GPU: 8}) for name in "ab"]},
        "only to the main",
    ),
    "a GPU in an init container": ("gpu", {"initContainers": [container("b", limits={GPU: 8})]}, "only to the main"),
    "a GPU in a bare init container": (None, {"initContainers": [container("b", limits={GPU: 1})]}, NEEDS_PROFILE),
    "CPU split": ("cpu", {"containers": [container(name, limits={"cpu": 4}) for name in "abc"]}, "12 cpu in all"),
    "a RuntimeClass": (None, {"runtimeClassName": "reserved"}, f'{OPENS_RESERVE} through its RuntimeClass "reserved"'),
    "a RuntimeClass beside a profile": ("gpu", {"runtimeClassName": "reserved"}, OPENS_RESERVE),
}


def runtime_class(name, **fields):
    return {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": name},
        "handler": "runc",
        **fields,
    }


@pytest.fixture(scope="module")
def guarded(module_cluster, module_team, a100_node, every_crd):
    """Returns the workloads that were there before the guards."""
    older = [module_team.create(form(name="older", **BY_HAND)) for form in (deployment, notebook)]
    module_team.running_pod("app=older")
    module_cluster.create(
        runtime_class("reserved", scheduling={"tolerations": [{"key": RESERVED, "operator": "Exists"}]})
    )
    module_cluster.create(runtime_class("harmless"))
    module_cluster.settings(**GUARDS)
    return older


@pytest.fixture(scope="module")
def team(guarded, module_team):
    return module_team


@pytest.mark.parametrize("form", [pod, deployment, cron_job, notebook], ids=lambda form: form.kind)
@pytest.mark.parametrize(("profile", "fields", "cause"), ATTEMPTS.values(), ids=ATTEMPTS)
def test_each_attempt_is_refused_with_its_cause(team, form, profile, fields, cause):
    assert cause in refusal(team.try_out, form(profile, **fields))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_template_of_every_kind_is_guarded(team, form):
    injected = team.try_out(form("gpu"))
    # The same object as a user could write it by hand: all that the profile gave, but nothing that names it.
    by_hand = json.loads(
        json.dumps(injected["spec"]).replace("opendatahub.io/", "a.io/").replace("hwprofiles.dev/", "b.io/")
    )
    unbound = form() | {"spec": by_hand} if form.kind != "Job" else job(**BY_HAND)

    answer = refusal(team.try_out, unbound)

    assert (answer.count(NEEDS_PROFILE), answer.count(OPENS_GPU_NODES)) == (len(form.workers), 0)
    for template in (*form.workers, *form.coordinators):
        # A TrainJob has a template only in its patches.
        without_gpu = put(clone(unbound), "spec.trainer", {}) if form.kind == "TrainJob" else form()
        assert OPENS_GPU_NODES in refusal(team.try_out, put(without_gpu, f"{template}.tolerations", [GPU_TOLERATION]))
    assert team.try_out(form())["kind"] == form.kind


@pytest.mark.parametrize("form", CHANGEABLE.values(), ids=CHANGEABLE)
def test_no_later_change_of_any_template_slips_past_the_match_conditions(team, form):
    stored = team.create(form("gpu", name=unique("stored")))

    for resources in form.resource_paths:
        assert "asks for 9" in refusal(team.edit, stored, resources, both({GPU: 9}))
    for template in (*form.workers, *form.coordinators):
        assert OPENS_RESERVE in refusal(team.edit, stored, f"{template}.tolerations", [{"key": RESERVED}])
        assert "skips the scheduler" in refusal(team.edit, stored, f"{template}.nodeName", "a100")
    team.client.delete(api_of(stored), stored["metadata"]["name"], team.project)


def test_an_accelerator_in_rays_autoscaler_is_refused_now_or_later(team):
    path, gpus = "spec.autoscalerOptions.resources", both({GPU: 8})

    assert NEEDS_PROFILE in refusal(team.try_out, put(ray_cluster(), path, gpus))
    assert "only to the main" in refusal(team.edit, team.create(ray_cluster("gpu", name="autoscaled")), path, gpus)


@pytest.mark.parametrize("form", [pod, deployment], ids=lambda form: form.kind)
def test_pod_level_resources_cannot_exceed_the_maximum(team, form):
    def asking(cpus):
        return put(form("cpu"), f"{form.workers[0]}.resources", {"limits": {"cpu": cpus}})

    if at(team.try_out(asking("4")), f"{form.workers[0]}.resources"):
        assert "64 cpu in all" in refusal(team.try_out, asking("64"))
    else:
        assert at(team.try_out(asking("64")), f"{form.workers[0]}.resources") is None, "Kubernetes has them from 1.32"


def test_a_resize_is_held_to_the_range(team):
    team.grant(team.user, [""], ["pods/resize"])
    # It waits for a node, because the simulated ones cannot resize.
    name = team.create(pod("cpu", name="resized", nodeSelector={"no": "node"}))["metadata"]["name"]
    subresources = {entry["name"] for entry in team.client.request("GET", "/api/v1")["resources"]}

    def resize(cpus):
        change = [
            {"op": "replace", "path": f"/spec/containers/0/resources/{side}/cpu", "value": cpus} for side in both({})
        ]
        return team.client.patch(
            POD, name, team.project, change, subresource="resize" * ("pods/resize" in subresources)
        )

    assert 'asks for 64 cpu; profile "cpu" allows 1 to 4' in refusal(resize, "64")
    assert at(resize("3"), "spec.containers.0.resources.limits.cpu") == "3"


def test_a_resource_named_like_a_reserved_taint_opens_no_node_with_the_plugin_off(team):
    zero = {"resources": {"limits": {RESERVED: 0}}}

    assert "even for 0" in refusal(team.try_out, deployment(**zero))
    assert RESERVED not in json.dumps(team.try_out(pod(**zero))["spec"]["tolerations"])


@pytest.mark.parametrize("profile", [None, "cpu"])
def test_a_pods_tolerations_cannot_be_widened_later(team, profile):
    bare = team.create(pod(profile, name=unique("bare")))
    app = team.create(deployment(profile, name=unique("app")))["metadata"]["name"]

    for stored in (bare, team.running_pod(f"app={app}")):
        widen = [{"op": "add", "path": "/spec/tolerations/-", "value": GPU_TOLERATION}]
        assert OPENS_GPU_NODES in refusal(team.patch, stored, widen)
        assert team.patch(stored, [widen[0] | {"value": {"key": "spot", "operator": "Exists"}}])["kind"] == "Pod"


def test_dropping_the_annotation_does_not_keep_the_gpus(team):
    own_gpus = team.create(deployment("gpu", name="own-gpus", resources=both({GPU: 2})))
    default_gpus = team.create(deployment("gpu", name="default-gpus"))
    bare = team.create(pod("gpu", name="own-gpus"))

    assert NEEDS_PROFILE in refusal(team.annotate, own_gpus, {NAME: None})
    assert at(team.annotate(default_gpus, {NAME: None, RECORD: None}), deployment.resource_paths[0]) == {}
    assert "recreate it" in refusal(team.annotate, bare, {NAME: None})
    assert "recreate it" in refusal(team.annotate, bare, {NAME: None, RECORD: None, "hwprofiles.dev/checked": None})


def test_a_forged_owner_record_label_checked_annotation_or_grant_gains_nothing(team):
    owner = team.create(deployment("gpu", name="owner"))
    genuine = team.try_out(pod("gpu"))["metadata"]
    marks = {key: text for key, text in genuine["annotations"].items() if key not in (NAME, NAMESPACE)}
    forged = pod(**BY_HAND | {"resources": both({GPU: "8"})})
    grant = {"hwprofiles.dev/granted": f"{GPU}:NoSchedule"}

    for manifest in (
        put(clone(forged), "metadata.ownerReferences", [reference_to(owner)]),
        put(clone(forged), "metadata.labels", genuine["labels"]),
        annotate(forged, marks),
        annotate(forged, grant),
    ):
        assert NEEDS_PROFILE in refusal(team.try_out, manifest)
    assert OPENS_GPU_NODES in refusal(team.try_out, annotate(pod(tolerations=[GPU_TOLERATION]), grant))
    assert "asks for 9" in refusal(team.try_out, annotate(pod("gpu", resources=both({GPU: 9})), marks))


def test_a_record_planted_before_the_binding_is_stripped(team):
    record = team.try_out(deployment("gpu"))["metadata"]["annotations"][RECORD]

    planted = team.create(deployment(name="planted", annotations={RECORD: record}))
    bound = team.annotate(planted, {NAME: "cpu"})

    assert RECORD not in planted["metadata"].get("annotations", {})
    assert GPU not in json.dumps(bound["spec"])


def test_a_replica_set_edited_directly_is_validated(team):
    team.create(deployment("gpu", name="parent"))
    (child,) = eventually(lambda: team.children(REPLICA_SET, "app=parent"))
    unbind = {"metadata": {"annotations": {NAME: None}}, "spec": {"template": {"metadata": {"annotations": None}}}}

    assert "asks for 9" in refusal(team.edit, child, deployment.resource_paths[0], both({GPU: 9}))
    assert NEEDS_PROFILE in refusal(team.patch, child, unbind)


def test_a_controller_of_an_unknown_kind_gets_no_pass_for_its_pods_even_if_it_is_trusted(team):
    unknown = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": {"name": "w", "uid": "1"}}
    made = put(pod(**BY_HAND), "metadata.ownerReferences", [reference_to(unknown)])

    for account in ("argo/workflow-controller", KUBEFLOW):
        assert NEEDS_PROFILE in refusal(team.operator(account).try_out, made)
        assert team.operator(account).try_out(annotate(made, {NAME: "gpu"}))["kind"] == "Pod"


def test_another_projects_profile_is_refused_like_a_missing_one_and_none_can_be_written(team, project):
    naming = pod("secret", annotations={NAMESPACE: project})
    missing = refusal(team.try_out, naming)
    team.cluster.client.create(HARDWARE_PROFILE, gpu_profile("secret", namespace=project))

    assert refusal(team.try_out, naming) == missing
    assert "there is no profile" in missing
    assert "cannot create" in refusal(team.client.create, HARDWARE_PROFILE, team.own(gpu_profile("mine")))


def test_being_a_cluster_admin_is_no_way_around_either(team):
    assert NEEDS_PROFILE in refusal(team.cluster.client.create, POD, team.own(pod(**BY_HAND)), dry_run=True)


def test_copies_made_by_kubectl_are_validated_against_the_same_profile(team):
    team.create(cron_job("gpu", name="nightly"))
    team.create(deployment("gpu", name="debugged"))
    original = team.running_pod("app=debugged")["metadata"]["name"]

    team.kubectl("create", "job", "by-hand", "--from=cronjob/nightly")
    # An older kubectl has no such flag, and always keeps them.
    keep = [flag for flag in ["--keep-annotations"] if flag in team.kubectl("debug", "--help").stdout]
    team.kubectl("debug", original, "--copy-to=copy", *keep, "--set-image=main=busybox")

    for copy in (team.running_pod("job-name=by-hand"), team.get(pod(name="copy"))):
        assert copy["metadata"]["labels"]["hwprofiles.dev/profile"] == "gpu"


def test_a_trusted_operator_hands_down_what_the_owner_has_but_not_what_a_runtime_adds(team, guarded):
    operator, plain, older = team.operator(KUBEFLOW), team.create(notebook(name="plain")), guarded[1]

    def child_of(owner, **fields):
        return put(deployment(name=unique("child"), **fields), "metadata.ownerReferences", [reference_to(owner)])

    harmless = operator.create(child_of(plain))

    assert operator.try_out(child_of(older, **BY_HAND))["kind"] == "Deployment"
    assert OPENS_GPU_NODES in refusal(operator.try_out, child_of(plain, **BY_HAND))
    assert OPENS_GPU_NODES in refusal(operator.edit, harmless, "spec.template.spec.tolerations", [GPU_TOLERATION])


def test_while_the_server_is_down_only_what_needs_a_decision_is_refused(team, guarded, a100_node):
    operator, kueue = (
        team.operator("ray-system/kuberay-operator"),
        team.operator("kueue-system/kueue-controller-manager"),
    )
    bound = team.create(put(deployment("gpu", name="bound"), "metadata.finalizers", ["example.com/hold"]))
    stored = [team.create(form("gpu", name=unique("stored"))) for form in FORMS.values()]
    ray = team.create(ray_cluster("gpu", name="ray"))
    worker = {"apiVersion": "v1", "kind": "Pod", **at(ray, "spec.workerGroupSpecs.0.template")}
    worker["metadata"] |= {"name": "ray-worker", "ownerReferences": [reference_to(ray)]}
    waiting = team.create(put(job(name="waiting"), "spec.suspend", True))
    agent = daemon_set(name=unique("agent"), namespace="kube-system", tolerations=[{"operator": "Exists"}])
    older_pod = team.running_pod("app=older")

    with team.cluster.admission_down():
        for needs_us in (pod("gpu"), pod(**BY_HAND), deployment(nodeName="a"), deployment(runtimeClassName="reserved")):
            assert "failed calling webhook" in refusal(team.try_out, needs_us)
        assert "failed calling webhook" in refusal(team.annotate, bound, {NAME: "cpu"})
        assert "failed calling webhook" in refusal(team.edit, bound, deployment.resource_paths[0], both({GPU: 2}))

        for form in FORMS.values():
            if form.kind == "AppWrapper":  # No condition could hold all the kinds inside one.
                assert "failed calling webhook" in refusal(team.try_out, form(name="ordinary"))
            else:
                team.try_out(form(name="ordinary"))
        team.try_out(pod(resources=both({"cpu": "64"}), tolerations=[{"key": "spot"}], runtimeClassName="harmless"))
        for workload in stored:
            team.patch(workload, {"metadata": {"labels": {"touched": "yes"}}})
        operator.create(worker)
        kueue.patch(waiting, {"spec": {"template": {"spec": {"tolerations": [GPU_TOLERATION]}}}})
        team.cluster.client.create(api_of(agent), agent, dry_run=True)
        team.publish(gpu_profile("written-in-an-outage"))

        team.patch(bound, {"spec": {"replicas": 2}})
        team.client.delete(api_of(bound), "bound", team.project, options={"propagationPolicy": "Foreground"})
        team.patch(bound, [{"op": "remove", "path": "/metadata/finalizers/0"}])
        eventually(lambda: team.client.find(api_of(bound), "bound", team.project) is None)

        team.client.delete(POD, older_pod["metadata"]["name"], team.project)
        replacement = team.running_pod("app=older")
    assert replacement["metadata"]["uid"] != older_pod["metadata"]["uid"]
    assert replacement["spec"]["nodeName"] == a100_node
