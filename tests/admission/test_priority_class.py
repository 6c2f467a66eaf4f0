"""No workload may have a profile without its PriorityClass."""

import pytest

from tests.admission.driving import install, refusal, schemaless_crd, wait_for_own_webhooks
from tests.support.cluster import unique
from tests.support.profiles import GPU, NAME, POD_CLASS, gpu_profile
from tests.support.sharing import priority_class
from tests.support.waiting import eventually
from tests.support.workloads import FORMS, Form, at, deployment, job, pod, template, train_job

CLASS, OTHER = unique("counted"), unique("other")


@pytest.fixture(scope="module")
def team(module_team, module_cluster):
    module_cluster.create(priority_class(CLASS, 10))
    module_cluster.create(priority_class(OTHER, 20))
    module_team.publish(gpu_profile("counted", annotations={POD_CLASS: CLASS}))
    return module_team


@pytest.mark.parametrize("name", [name for name, form in FORMS.items() if form is not train_job])
def test_every_kind_gets_the_class_in_place_of_its_own(team, every_crd, name):
    form = FORMS[name]
    team.warnings.clear()

    stored = team.try_out(form("counted", priorityClassName=OTHER))

    assert [at(stored, f"{worker}.priorityClassName") for worker in form.workers] == [CLASS] * len(form.workers)
    assert any(f'in place of the workload\'s "{OTHER}"' in warning for warning in team.warnings)


def test_a_pod_gets_the_class_in_place_of_the_clusters_default_without_a_warning(team, cluster):
    default = cluster.create(priority_class(unique("default"), 5, globalDefault=True))["metadata"]["name"]
    eventually(lambda: team.try_out(pod())["spec"].get("priorityClassName") == default)

    def is_replaced_quietly():
        team.warnings.clear()
        spec = team.try_out(pod("counted"))["spec"]
        assert (spec["priorityClassName"], spec["priority"]) == (CLASS, 10)
        return not any("in place of" in warning for warning in team.warnings)

    eventually(is_replaced_quietly)


@pytest.mark.parametrize("other", [OTHER, None], ids=["another", "none"])
def test_a_later_patch_cannot_take_the_class_away(team, other):
    stored = team.create(deployment("counted", name=unique("work"), replicas=0))

    patched = team.patch(stored, {"spec": {"template": {"spec": {"priorityClassName": other}}}})

    assert at(patched, "spec.template.spec.priorityClassName") == CLASS


def test_leaving_the_profile_gives_the_workload_its_own_class_back(team):
    stored = team.create(deployment("counted", name=unique("work"), replicas=0, priorityClassName=OTHER))

    assert at(team.annotate(stored, {NAME: "gpu"}), "spec.template.spec.priorityClassName") == OTHER


def test_a_waiting_job_cannot_move_onto_the_profile_uncounted(team):
    waiting = job("gpu", name=unique("work"))
    waiting["spec"]["suspend"] = True

    assert "ecreate" in refusal(team.annotate, team.create(waiting), {NAME: "counted"})


def test_a_missing_class_refuses_new_bindings(team):
    team.publish(gpu_profile("classless", annotations={POD_CLASS: "missing"}))

    assert 'the PriorityClass "missing", which does not exist' in refusal(team.try_out, deployment("classless"))


def test_a_kind_whose_schema_has_no_place_for_the_class_is_admitted_with_a_warning(team, cluster):
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    listed = {"type": "array", "items": anything}
    schema = _object(containers=listed, tolerations=listed, nodeSelector=anything)
    schema = _object(spec=_object(template=_object(metadata=anything, spec=schema)))
    narrow = Form("example.com/v1", "Narrow", lambda _: {"template": template()}, ("spec.template.spec",))
    install(cluster, schemaless_crd(narrow.api_version, narrow.kind, schema))
    cluster.settings(
        workloadKinds=[{"group": "example.com", "kind": "Narrow", "templates": [{"path": "spec.template"}]}]
    )
    wait_for_own_webhooks(cluster, "narrows")

    assert at(team.try_out(narrow("counted")), narrow.resource_paths[0])["limits"][GPU] == "1"
    assert team.warnings[-1].endswith("so its pods will not have it.")


def _object(**properties):
    return {"type": "object", "properties": properties}
