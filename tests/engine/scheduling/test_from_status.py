"""A member may not list nodes or pods, and gets their answers from the profile's status."""

import base64
import gzip
import json
import random
from collections import Counter

import pytest

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.scheduling.prediction import FitCode
from hwprofiles.engine.scheduling.profile_fit import fit
from hwprofiles.engine.simulation.simulation import Simulation
from hwprofiles.engine.workloads.catalog import kind_of
from hwprofiles.engine.workloads.templates import Workload
from hwprofiles.model.objects import clone
from hwprofiles.model.pod_rules import REQUIRED
from hwprofiles.model.profile import Profile
from tests.engine.scheduling.members import verdicts, views
from tests.engine.scheduling.predicting import HOST, ZONE, app, gpu_node, model
from tests.support import dra
from tests.support.inventory import admitted_with
from tests.support.objects import manifest, node, quota, settings, taint
from tests.support.profiles import GPU, NAME, identifiers, profile
from tests.support.status import with_status, with_statuses
from tests.support.workloads import put, stored_pod


def unpacked(stored):
    return json.dumps(stored["status"]) + gzip.decompress(base64.b64decode(stored["status"]["room"])).decode()


def random_cluster(chance, nodes):
    cluster = []
    for name in (f"n{number}" for number in range(nodes)):
        labels = {"gpu": chance.choice(["t4", "t4", "t4", "a100"]), ZONE: chance.choice("ab")}
        taints = [taint(chance.choice(["team", GPU]))] if chance.random() < 0.15 else []
        amounts = {"gpu": chance.choice([0, 2, 4, 8, 8]), "memory": chance.choice(["30Gi", "63123456Ki"])}
        cluster.append(node(name, labels=labels, taints=taints, cordoned=chance.random() < 0.1, **amounts))
        for number in range(chance.randint(0, 3)):
            owner = chance.choice([None, None, "DaemonSet/agent"])
            used = {"gpu": 0 if owner else chance.choice([0, 1, 2]), "memory": f"{chance.randint(1, 9000)}Mi"}
            cluster.append(stored_pod(f"{name}-{number}", name, owner=owner, **used))
    if chance.random() < 0.3:
        allocatable = {"cpu": 8, "memory": "20Gi", GPU: 4}
        labels = {"gpu": "t4", "pool": "p", ZONE: "a"}
        pool = {"name": "p", "labels": labels, "allocatable": allocatable, "maxNodes": 2}
        cluster.append(settings(nodePools=[pool]))
    return cluster + ([quota({f"requests.{GPU}": 8}, {f"requests.{GPU}": 3})] if chance.random() < 0.2 else [])


def random_workload(chance, most_pods):
    amounts = {GPU: chance.choice([1, 2, 4, 8]), "memory": f"{chance.randint(1, 32)}Gi"}
    return put(app("t4", chance.randint(1, most_pods)), "spec.template.spec.containers.0.resources.limits", amounts)


def test_a_members_answer_equals_an_admins_for_any_size_and_number_of_pods():
    seen = Counter()
    for seed in range(40):
        chance = random.Random(seed)
        both = views(model("t4"), *random_cluster(chance, chance.randint(1, 8)))
        for _ in range(5):
            body = random_workload(chance, 5)
            admin, member = (view.submit(body).prediction() for view in both)

            assert member.verdict == admin.verdict, seed
            assert member.placed == admin.placed or (member.verdict, member.placed) == ("unfit", None), seed
            seen[admin.verdict] += 1
        admin, member = (fit(view.snapshot.all(Profile)[0], view.capacity, view.snapshot, "team") for view in both)
        assert (member.verdict, member.placed, member.largest_now) == (admin.verdict, admin.placed, admin.largest_now)

    assert seen.keys() == {"ready", "scalable", "busy", "unfit"}


def roles(*wanted):
    """A PyTorchJob. Each role is a profile's name, a number of pods, and what each asks for."""

    def role(name, pods, amounts):
        spec = {"containers": [{"name": "pytorch", "image": "app", "resources": {"limits": amounts}}]}
        return {"replicas": pods, "template": {"metadata": {"annotations": {NAME: name} if name else {}}, "spec": spec}}

    specs = {title: role(*each) for title, each in zip(("Master", "Worker"), wanted, strict=True)}
    return manifest("kubeflow.org/v1", "PyTorchJob", "train", "team", spec={"pytorchReplicaSpecs": specs})


def on_nodes(name, selector, tolerated=(), namespace="kube-public", **ranges):
    placement = {"nodeSelector": selector, "tolerations": [{"key": key, "operator": "Exists"} for key in tolerated]}
    return profile(name, identifiers(memory=("1Gi", "1Gi", "32Gi"), **ranges), namespace=namespace, node=placement)


def random_roles(chance, names):
    def role(name):
        gpus = {} if name in ("", "cpu") else {GPU: chance.choice([1, 2, 4])}
        return name, chance.randint(1, 3), {"memory": f"{chance.randint(1, 24)}Gi", **gpus}

    return roles(*map(role, chance.sample(names, 2)))


def overlapping_menu(own=()):
    placements = {"t4": [{"gpu": "t4"}], "a100": [{"gpu": "a100"}, ["team"]], "zone": [{ZONE: "a"}, [GPU]], "any": [{}]}
    return [
        on_nodes("cpu", {}),
        *(
            on_nodes(name, *placement, namespace="team" if name in own else "kube-public", gpu=(1, 1, 8))
            for name, placement in placements.items()
        ),
    ]


def test_a_members_verdict_equals_an_admins_for_roles_on_profiles_that_share_nodes():
    seen = Counter()
    for seed in range(20):
        chance = random.Random(seed)
        both = views(overlapping_menu(), *random_cluster(chance, chance.randint(1, 6)))
        for _ in range(6):
            body = random_roles(chance, ["cpu", "t4", "a100", "zone", "any"])
            admin, member = (view.submit(body).prediction().verdict for view in both)

            assert member == admin, seed
            seen[admin] += 1

    assert seen.keys() >= {"ready", "scalable", "busy", "unfit"}


def test_a_member_is_never_told_wrong_about_a_projects_own_profile_or_a_role_without_one():
    equal = 0
    for seed in range(20):
        chance = random.Random(seed)
        both = views(overlapping_menu(own=("t4", "a100")), *random_cluster(chance, chance.randint(1, 6)))
        for _ in range(4):
            body = random_roles(chance, ["", "cpu", "t4", "a100", "zone", "any"])
            admin, member = (view.submit(body).prediction().verdict for view in both)

            assert member in (admin, "unknown") or (member, admin) == ("busy", "unfit"), seed
            equal += member == admin

    assert equal >= 68


KEPT = node("kept", labels={"gpu": "t4", "owner": "team"}, taints=[taint("owner", "team")], gpu=4)


@pytest.mark.parametrize("launcher", ["cpu", ""])
def test_a_launcher_finds_room_beside_workers_on_a_projects_own_nodes(launcher):
    menu = [on_nodes("cpu", {}), on_nodes("own", {"owner": "team"}, ["owner"], "team", gpu=(1, 1, 8))]
    body = roles((launcher, 1, {"memory": "1Gi"}), ("own", 2, {GPU: 2}))

    assert verdicts(body, menu, node("plain"), KEPT) == ["ready", "ready"]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ({"rack": "1"}, ["ready", "ready"]),
        ({"rack": "2"}, ["unfit", "unfit"]),
        ({"rack": "3"}, ["unfit", "unfit"]),
        ({"karpenter.sh/capacity-type": "spot"}, ["ready", "ready"]),
        ({"karpenter.sh/capacity-type": "on-demand"}, ["unfit", "unfit"]),
    ],
)
def test_a_member_may_select_a_label_of_the_hardware_or_one_that_any_profile_selects(selector, expected):
    menu = [model("t4"), on_nodes("one", {"rack": "1"}), on_nodes("two", {"rack": "2"})]
    spot = node("a", labels={"gpu": "t4", "rack": "1", "karpenter.sh/capacity-type": "spot"}, gpu=4)

    assert verdicts(app("t4", nodeSelector=selector), menu, spot) == expected


@pytest.mark.parametrize(("zone", "verdict"), [("b", "scalable"), ("c", "unfit")])
def test_a_members_selector_is_compared_with_the_pools_labels(zone, verdict):
    pool = {"name": "p", "labels": {"gpu": "t4", ZONE: "b"}, "allocatable": {"memory": "20Gi", GPU: 4}}
    cluster = [gpu_node("a", "t4"), settings(nodePools=[pool])]

    assert verdicts(app("t4", nodeSelector={ZONE: zone}), model("t4"), *cluster) == [verdict, verdict]


def test_a_toleration_of_a_hidden_value_is_not_called_unfit():
    present = node("a", labels={"gpu": "t4"}, taints=[taint(GPU, "present")], gpu=4)
    body = app("t4", tolerations=[{"key": GPU, "value": "present"}])

    assert verdicts(body, model("t4"), present) == ["ready", "unknown"]


def test_a_global_status_shows_nothing_that_only_a_projects_profile_names():
    own = on_nodes("own", {"secret": "secret"}, ["secret-key"], "team")
    shared = profile("all", identifiers(cpu=1), node={"tolerations": [{"operator": "Exists"}]})
    kept = node("a", labels={"secret": "secret"}, taints=[taint("secret-key", "secret-team")])

    assert "secret" not in unpacked(with_statuses([shared, own], kept)[0])


def test_in_a_large_cluster_the_status_stays_small_and_a_member_is_never_told_wrong():
    chance = random.Random(0)
    cluster = [each for each in random_cluster(chance, 400) if each["kind"] in ("Node", "Pod")]
    both, equal = views(model("t4"), *cluster), 0
    for _ in range(20):
        body = random_workload(chance, 150)
        admin, member = (view.submit(body).prediction().verdict for view in both)

        assert member in (admin, "unknown") or (member, admin) == ("busy", "unfit")
        equal += member == admin

    assert equal >= 16
    assert len(json.dumps(with_status(model("t4"), *cluster)["status"])) < 20_000


def test_the_status_names_no_node_project_or_workload():
    own = node("secret-node", labels={"gpu": "t4", "owner": "secret-team", HOST: "secret-node"}, gpu=8)
    closed = node("other", labels={"gpu": "t4"}, taints=[taint("secret-key", "secret-team")], gpu=8)
    by_value = node("third", labels={"gpu": "t4"}, taints=[taint(GPU, "secret-team")], gpu=8)
    pods = [stored_pod(f"secret-{on}", on, project="secret-team", gpu=1) for on in ("secret-node", None)]
    pool = settings(
        nodePools=[{"name": "secret-pool", "labels": {"gpu": "t4"}, "allocatable": {GPU: 1, "memory": "9Gi"}}]
    )

    assert "secret" not in unpacked(with_status(model("t4"), own, closed, by_value, *pods, pool))


PORT = {"containers": [{"name": "main", "image": "app", "ports": [{"containerPort": 80, "hostPort": 80}]}]}
AVOIDS_ALL = {"labelSelector": {"matchExpressions": [{"key": "own", "operator": "DoesNotExist"}]}, "topologyKey": HOST}
AVOIDER = stored_pod("avoider", "a", project="team", spec={"affinity": {"podAntiAffinity": {REQUIRED: [AVOIDS_ALL]}}})
put(AVOIDER, "metadata.labels", {"own": "yes"})
TAINTED = node("kept", labels={"gpu": "t4"}, taints=[taint("team")], gpu=8)


@pytest.mark.parametrize(
    ("body", "others", "expected"),
    [
        (app("t4", nodeSelector={ZONE: "a"}), [], ["ready", "ready"]),
        (app("t4", nodeSelector={ZONE: "b"}), [], ["unfit", "unfit"]),
        (app("t4", nodeSelector={HOST: "a"}), [], ["ready", "ready"]),
        (app("t4", gpus=8, nodeSelector={HOST: "a"}), [], ["unfit", "unfit"]),
        (put(app("t4"), "spec.template.spec", PORT), [stored_pod("web", "a", spec=PORT)], ["busy", "busy"]),
        (app("t4"), [AVOIDER], ["busy", "busy"]),
        (app("t4", gpus=8), [TAINTED], ["unfit", "unfit"]),
        (app("t4", gpus=8, tolerations=[{"key": "team", "operator": "Exists"}]), [TAINTED], ["ready", "unknown"]),
        (app("t4", gpus=4), [stored_pod("waiting", gpu=1)], ["busy", "unknown"]),
    ],
)
def test_what_the_status_cannot_tell_is_unknown(body, others, expected):
    assert verdicts(body, model("t4"), gpu_node("a", "t4"), *others) == expected


def test_a_member_learns_that_karpenter_can_start_a_node():
    spec = {"template": {"metadata": {"labels": {"gpu": "t4"}}, "spec": {}}}
    cluster = [node("cpu"), manifest("karpenter.sh/v1", "NodePool", "gpus", spec=spec)]

    assert verdicts(app("t4", gpus=4), model("t4"), *cluster) == ["scalable", "scalable"]


LARGE = f'device.capacity["{dra.DRIVER}"].memory.compareTo(quantity("40Gi")) >= 0'


@pytest.mark.parametrize(
    ("wanted", "pods", "verdict"),
    [
        (dra.wanting(), 2, "ready"),
        (dra.wanting(), 3, "busy"),
        (dra.wanting(), 4, "unfit"),
        (dra.wanting(2, LARGE), 1, "busy"),
    ],
)
def test_a_members_claims_are_counted_against_the_devices(wanted, pods, verdict):
    devices = [dra.device("held", memory="80Gi"), dra.device("large", memory="80Gi"), dra.device("small")]
    devices.append(dra.device("sick", taints=[taint("xid")]))
    cluster = [node("a"), dra.device_class(), dra.resource_slice("a", devices), dra.allocated_claim("a", "held")]
    with_claim = profile("p", identifiers(cpu=1), dra={"resourceClaimTemplateName": "gpu"})

    assert verdicts(app("p", pods), with_claim, *cluster, dra.claim_template(wanted)) == [verdict, verdict]


@pytest.mark.parametrize(
    ("strategy", "others", "expected"),
    [
        ({"type": "Recreate"}, [], ("ready", False, [])),
        ({"type": "Recreate"}, [stored_pod("waiting", gpu=1)], ("unknown", True, [FitCode.PROFILE_STATUS])),
        ({}, [], ("busy", False, [FitCode.ROLLOUT])),
    ],
)
def test_a_members_restart_gets_its_own_room_back_unless_others_wait(strategy, others, expected):
    _, member = views(model("t4"), gpu_node("a", "t4", 1), stored_pod("own", "a", project="team", gpu=1), *others)
    stored = put(admitted_with(app("t4"), model("t4")), "spec.strategy", strategy)
    changed, kind = put(clone(stored), "spec.template.metadata.annotations.a", "b"), kind_of(stored, member.snapshot)
    change = Simulation("team", member.capacity, member.snapshot, Workload(stored, kind), ["own"], 1)

    prediction = change.predict(Workload(changed, kind))

    assert (prediction.verdict, prediction.may_lose_room, [each.code for each in prediction.reasons]) == expected


@pytest.mark.parametrize(
    ("path", "value", "verdict"),
    [
        ("nodes.0.count", 1, "unfit"),
        ("version", 2, "unknown"),
        ("nodes", {}, "unknown"),
        ("nodes.0.count", 10**9, "unknown"),
        ("nodes.0.allocatable.cpu", "x", "unknown"),
        ("nodes.0.freeAtMost", {"cpu": "x"}, "unknown"),
        ("labels.sets.0.nodes", "xyz", "unknown"),
    ],
)
def test_a_status_that_cannot_be_read_gives_no_verdict(path, value, verdict):
    stored = with_status(model("t4"), gpu_node("a", "t4"))
    room = put(json.loads(gzip.decompress(base64.b64decode(stored["status"]["room"]))), path, value)
    snapshot = dra.snapshot_of(
        put(stored, "status.room", base64.b64encode(gzip.compress(json.dumps(room).encode())).decode())
    )

    assert Simulation("team", Capacity.of(snapshot), snapshot).submit(app("t4", gpus=8)).prediction().verdict == verdict
