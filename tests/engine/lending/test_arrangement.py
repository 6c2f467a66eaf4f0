"""The Kueue objects that follow from the quotas, and what `hwp queue enable` plans."""

import random
from datetime import date

import pytest
import yaml

from hwprofiles.engine.admission.admit import admit
from hwprofiles.engine.admission.request import Request
from hwprofiles.engine.lending.arrangement import arrangements
from hwprofiles.engine.lending.switching import plan_enabling
from hwprofiles.engine.quotas.queues import queue_of
from hwprofiles.engine.quotas.quota import Quotas
from hwprofiles.engine.sharing.planning import plan_quota
from hwprofiles.engine.workloads.catalog import KINDS
from hwprofiles.manifests.reader import read_text
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.kueue import ResourceFlavor
from hwprofiles.model.objects import list_at, name_of, namespace_of
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_quota import Budget
from hwprofiles.model.snapshot import Availability, Table
from hwprofiles.operations.models import LENDING_MODELS
from hwprofiles.operations.snapshot import from_documents
from tests.support.manifests import as_list
from tests.support.objects import kueue, manifest, settings
from tests.support.profiles import GPU, queue_profile
from tests.support.sharing import model_node, model_profile, namespace, profile_quota
from tests.support.workloads import pod, stored_pod

PROJECTS = (namespace("team"), namespace("other"))
LENT = (
    queue_profile("h100", "h100", annotations={"hwprofiles.dev/flavor": "h100"}),
    kueue("ResourceFlavor", "h100", nodeLabels={"accelerator": "h100"}),
    *PROJECTS,
)


def snapshot_of(*objects):
    return from_documents(read_text(as_list(*objects), "objects.json"), LENDING_MODELS)


def arranged(*objects, gpus=16):
    [found] = arrangements(Quotas(snapshot_of(*LENT, model_node("h100", gpus), *objects)))
    return found


def gpu_quotas(*objects, **options):
    """By the kind and name of each Cohort and ClusterQueue."""
    return {
        f"{each['kind']} {name_of(each)}": (quota["nominalQuota"], quota.get("borrowingLimit"))
        for each in arranged(*objects, **options).manifests()
        for quota in list_at(each, "spec", "resourceGroups", 0, "flavors", 0, "resources")
        if quota["name"] == GPU
    }


def test_a_guarantee_borrows_only_what_it_may_and_a_project_without_one_borrows_anything():
    assert gpu_quotas(profile_quota(gpus=6)) == {
        "Cohort hwprofiles.h100": (10, None),
        "ClusterQueue hwprofiles.h100.team": (6, 0),
        "ClusterQueue hwprofiles.h100.other": (0, None),
    }


@pytest.mark.parametrize(("outside", "share", "spare"), [(2, (4, 3), 10), (8, (0, 1), 8)])
def test_what_a_project_holds_outside_the_queue_comes_off_its_share(outside, share, spare):
    found = gpu_quotas(profile_quota(gpus=6, borrow=3), stored_pod("older", "h100", project="team", gpu=outside))

    assert (found["ClusterQueue hwprofiles.h100.team"], found["Cohort hwprofiles.h100"][0]) == (share, spare)


def test_a_project_outside_the_audience_has_no_default_quota_but_takes_room():
    ours = {"flavor": "h100", "projects": "team", "default-quota": "gpus=2"}
    lent = queue_profile("h100", "h100", annotations={f"hwprofiles.dev/{key}": value for key, value in ours.items()})
    older = stored_pod("older", "h100", project="other", gpu=3)
    quotas = Quotas(snapshot_of(lent, *LENT[1:], older))

    assert [len(quotas.of(project)) for project in ("team", "other")] == [1, 0]
    assert gpu_quotas(lent, older) == {
        "Cohort hwprofiles.h100": (11, None),
        "ClusterQueue hwprofiles.h100.team": (2, 0),
    }


def test_without_kueue_a_lent_profile_s_quota_counts_no_other_hardware():
    snapshot = snapshot_of(LENT[0], *PROJECTS, profile_quota(gpus=2))

    without_kueue = snapshot.with_tables({ResourceFlavor: Table(availability=Availability.NOT_INSTALLED)})

    assert Quotas(without_kueue).of("team") == []


@pytest.mark.parametrize(("labels", "queues"), [({"hwprofiles.dev/flavor": "h100"}, 2), ({}, 1)])
def test_a_person_gets_a_queue_only_for_work_that_admission_put_there(labels, queues):
    template = {"metadata": {"labels": labels}, "spec": {}}
    work = kueue("Workload", "w", "team", queueName="h100-0123abcd", podSets=[{"template": template}])

    found = gpu_quotas(profile_quota(gpus=6, perPerson=2), work)

    assert found["Cohort hwprofiles.h100.team"] == (6, 0)
    assert [quota for name, quota in found.items() if name.startswith("ClusterQueue hwprofiles.h100.team")] == [
        (0, 2)
    ] * queues


def test_a_spent_budget_holds_the_queue():
    spent = profile_quota(budget={"gpuHours": 10}, status={"usedHours": 10})

    policies = {
        namespace_of(each): each["spec"]["stopPolicy"]
        for each in arranged(spent).manifests()
        if each["kind"] == "LocalQueue"
    }

    assert policies == {"team": "Hold", "other": "None"}


def test_a_pool_that_has_no_nodes_yet_can_be_borrowed_from():
    pool = {"name": "h", "labels": {"accelerator": "h100"}, "allocatable": {GPU: 8}, "maxNodes": 3}

    assert gpu_quotas(settings(nodePools=[pool]), gpus=0)["Cohort hwprofiles.h100"] == (24, None)


@pytest.mark.parametrize("seed", range(25))
def test_what_is_lent_is_what_borrowers_hold_beyond_the_gpus_that_nobody_is_guaranteed(seed):
    chance = random.Random(seed)
    teams = {f"t{number}": (chance.randrange(5), chance.randrange(5)) for number in range(4)}
    objects = [
        each
        for name, (guarantee, used) in teams.items()
        for each in (
            namespace(name),
            profile_quota(namespace=name, gpus=guarantee),
            stored_pod("p", "h100", project=name, gpu=used),
        )
    ]

    lent = arranged(*objects).lent()

    borrowed, spare = (
        sum(max(0, used - own) for own, used in teams.values()),
        16 - sum(own for own, _ in teams.values()),
    )
    assert sum(lent.values()) == max(0, borrowed - spare)
    assert all(lent[name] <= max(0, own - used) for name, (own, used) in teams.items())


def enabling(*objects, kinds=(), **config):
    text = yaml.safe_dump({"integrations": {"frameworks": ["batch/job"]}, **config})
    configuration = manifest(
        "v1", "ConfigMap", "kueue-manager-config", "kueue-system", data={"controller_manager_config.yaml": text}
    )
    snapshot = snapshot_of(model_profile("h100"), configuration, *PROJECTS, *objects)
    in_use = [kind for kind in KINDS if kind.name in kinds]
    return plan_enabling(snapshot.get(Profile, "h100", "kube-public"), in_use, snapshot, is_fixed=None)


@pytest.mark.parametrize(
    ("nodes", "levels"),
    [
        ([model_node("h100")], ["kubernetes.io/hostname"]),
        (
            [model_node("h100", **{"topology.nebius.com/tier-1": "a"})],
            ["topology.nebius.com/tier-1", "kubernetes.io/hostname"],
        ),
        ([model_node("h100", **{"cloud.google.com/gke-nodepool": "a"})], []),
        ([], []),
    ],
)
def test_only_fixed_nodes_get_a_topology(nodes, levels):
    first = enabling(*nodes, kinds=["Job", "CronJob"]).manifests[0]

    assert [each["nodeLabel"] for each in list_at(first, "spec", "levels")] == levels


@pytest.mark.parametrize(
    ("words", "objects", "options"),
    [
        ('Add "statefulset" to integrations', [], {"kinds": ["Notebook"]}),
        (
            "does not manage other",
            [],
            {"managedJobsNamespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "team"}}},
        ),
        ("Someone else keeps the LocalQueue team/h100", [kueue("LocalQueue", "h100", "team")], {}),
        ("another ResourceFlavor", [kueue("ResourceFlavor", "h100")], {}),
    ],
)
def test_enabling_is_refused_where_kueue_would_not_hold_the_work(words, objects, options):
    with pytest.raises(RefusedError, match=words):
        enabling(*objects, **options)


SIBLING = model_profile("h100-large", model="h100")


@pytest.mark.parametrize("limits", [{"gpus": 2}, {"budget": {"gpuHours": 10}}])
def test_a_profile_is_not_lent_past_the_quota_of_another_on_its_hardware(limits):
    nodes = model_node("h100"), model_node("a10")

    with pytest.raises(RefusedError, match='"h100-large" has a quota for the same hardware in team'):
        enabling(*nodes, SIBLING, profile_quota("h100-large", **limits))
    assert enabling(*nodes, SIBLING, model_profile("a10"), profile_quota("a10", **limits)).manifests


def test_the_same_nodes_are_not_lent_twice_under_two_labels():
    lent = queue_profile("pool", "pool", annotations={"hwprofiles.dev/flavor": "pool"})

    with pytest.raises(RefusedError, match='"pool" lends the same hardware'):
        enabling(model_node("h100", pool="big"), lent, kueue("ResourceFlavor", "pool", nodeLabels={"pool": "big"}))


def test_no_quota_is_set_that_a_lent_profile_s_queue_would_bypass():
    snapshot = snapshot_of(*LENT, SIBLING, model_profile("a10"), model_node("h100"), model_node("a10"))

    def plan(name):
        return plan_quota(snapshot.get(Profile, name, "kube-public"), "team", "", {"gpus": 2}, snapshot)

    with pytest.raises(RefusedError, match="would not wait for this quota"):
        plan("h100-large")
    assert plan("a10").limits.gpus == plan("h100").limits.gpus == 2


def test_enabling_says_that_borrowing_starts_no_node_of_an_unknown_pool():
    pool = {"name": "h", "labels": {"accelerator": "h100"}, "allocatable": {GPU: 8}, "maxNodes": 3}
    node = model_node("h100", **{"cloud.google.com/gke-nodepool": "a"})

    said = ["nodePools" in " ".join(enabling(node, *more).notes) for more in ([], [settings(nodePools=[pool])])]

    assert said == [True, False]


def test_a_queue_covers_what_its_work_asks_for_before_any_node_offers_it():
    asked = {"vpc.amazonaws.com/efa": 4, **{f"z.example.com/device-{number}": 1 for number in range(70)}}
    template = {"spec": {"containers": [{"name": "main", "resources": {"limits": asked, "requests": asked}}]}}
    work = kueue("Workload", "w", "team", queueName="h100", podSets=[{"template": template}])

    [queue] = (each for each in arranged(work).manifests() if name_of(each) == "hwprofiles.h100.team")

    covered = list_at(queue, "spec", "resourceGroups", 0, "coveredResources")
    assert ({GPU, "cpu", "memory", "vpc.amazonaws.com/efa"} <= set(covered), len(covered)) == (True, 64)


@pytest.mark.parametrize(("sender", "person"), [("system:serviceaccount:team:hub", "ada"), ("grace", "grace")])
def test_a_hub_s_pod_goes_to_the_queue_of_the_hub_s_user(sender, person):
    snapshot = snapshot_of(*LENT, profile_quota(gpus=6, perPerson=2))
    body = pod("h100", namespace="team", annotations={"hub.jupyter.org/username": "ada"})

    admitted = admit(Request(body, "team", user=sender), snapshot).manifest

    expected = queue_of(person, snapshot.get(Profile, "h100", "kube-public"))
    assert admitted["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == expected != "h100"


@pytest.mark.parametrize(
    ("changes", "budget"),
    [
        ({"budget": 20}, Budget(20, date(2026, 7, 1))),
        ({"budget_since": None}, Budget(10)),
        ({"gpus": 1}, Budget(10, date(2026, 7, 1))),
        ({"budget": None}, None),
    ],
)
def test_a_budget_s_hours_and_its_period_change_apart(changes, budget):
    snapshot = snapshot_of(*LENT, profile_quota(budget={"gpuHours": 10, "since": "2026-07-01"}))

    planned = plan_quota(snapshot.get(Profile, "h100", "kube-public"), "team", "", changes, snapshot)

    assert planned.limits.budget == budget
