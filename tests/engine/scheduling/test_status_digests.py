"""A status answers for labels and anti-affinity that cannot be read in it, and tells nobody about other projects."""

import random
from collections import Counter

import msgspec
import pytest

from hwprofiles.engine.scheduling.room.digests import FOR_EVERYONE, digest
from hwprofiles.engine.simulation.simulation import Simulation
from hwprofiles.model.cluster import OPENSHIFT_NODE_SELECTOR, Namespace
from hwprofiles.model.names import GPU_CLUSTER
from hwprofiles.model.pod_rules import REQUIRED
from hwprofiles.model.profile_room import room_in
from hwprofiles.model.snapshot import Availability, Table
from tests.engine.scheduling.members import project, verdicts, views
from tests.engine.scheduling.predicting import HOST, ZONE, app, model, node_affinity
from tests.support.objects import node, settings
from tests.support.profiles import GPU
from tests.support.status import with_status
from tests.support.workloads import put, stored_pod

OTHER = project("speech-lab", labels={"tier": "gold"})


def t4(name, labels=None):
    return node(name, labels={"gpu": "t4", HOST: name, **(labels or {})}, gpu=4)


def avoider(name, on, selector, key=HOST, *, project="team", owner=None, **scope):
    term = {"labelSelector": selector, "topologyKey": key, **scope}
    spec = {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}
    return stored_pod(name, on, project=project, owner=owner, spec=spec)


def labelled(body, **labels):
    return put(body, "spec.template.metadata.labels", body["spec"]["template"]["metadata"]["labels"] | labels)


def unpacked(*cluster):
    return msgspec.json.encode(room_in(with_status(model("t4"), project("team"), OTHER, *cluster)["status"])).decode()


def random_selector(chance):
    operator = chance.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
    values = {"values": chance.sample(["web", "db", "team"], 2)} if operator.endswith("In") else {}
    rule = {"key": chance.choice(["role", "role", "stage"]), "operator": operator, **values}
    return {"matchExpressions": [rule]} | chance.choice([{}, {}, {"matchLabels": {"stage": "db"}}])


def random_cluster(chance):
    scopes = [{}, {"namespaces": ["team"]}, {"namespaceSelector": {}}]
    scopes += [{"namespaceSelector": {"matchLabels": {"tier": tier}}} for tier in ("gold", "silver")]
    selects = chance.choice(["", "", "", "disk=ssd", "owner=team", "disk!=ssd"])
    crowd = [
        project(f"crowd-{n}", labels={"tier": chance.choice(["gold", "silver"])}) for n in range(chance.choice([0, 9]))
    ]
    cluster = [
        OTHER,
        *crowd,
        project("team", labels={"tier": "silver"}, annotations={OPENSHIFT_NODE_SELECTOR: selects}),
    ]
    for name in (f"n{number}" for number in range(chance.randint(1, 7))):
        labels = {"rack": chance.choice("123"), ZONE: chance.choice("ab"), "gpu": chance.choice(["t4", "t4", "a100"])}
        labels |= chance.choice([{}, {"disk": "ssd"}, {"owner": "team"}, {"owner": "speech-lab", "disk": "hdd"}])
        cluster += [t4(name, labels), stored_pod(f"{name}-user", name, gpu=chance.choice([0, 1, 4]))]
        if chance.random() < 0.3:
            whose = {"project": chance.choice(["team", "speech-lab"]), "owner": chance.choice([None, "DaemonSet/a"])}
            key = chance.choice([HOST, HOST, ZONE, "rack", "disk"])
            cluster.append(avoider(name, name, random_selector(chance), key, **whose, **chance.choice(scopes)))
    pool = {"name": "p", "labels": {"gpu": "t4", "rack": "4"}, "allocatable": {"memory": "20Gi", GPU: 4}, "maxNodes": 2}
    return cluster + ([settings(nodePools=[pool])] if chance.random() < 0.3 else [])


def test_a_members_verdict_equals_an_admins_with_any_node_selector_and_beside_any_anti_affinity():
    selectors = [{}, {}, {}, {"rack": "1"}, {"rack": "4"}, {HOST: "n1"}, {"disk": "ssd", ZONE: "a"}, {"owner": "team"}]
    seen = Counter()
    for seed in range(60):
        chance = random.Random(seed)
        both = views(model("t4"), *random_cluster(chance))
        for _ in range(5):
            body = app("t4", chance.randint(1, 3), chance.choice([1, 2, 4]), nodeSelector=chance.choice(selectors))
            labels = {key: chance.choice(["web", "db"]) for key in ("role", "stage") if chance.random() < 0.6}
            admin, member = (view.submit(labelled(body, **labels)).prediction() for view in both)

            assert member.verdict == admin.verdict, seed
            seen.update([admin.verdict, *(each.code for each in admin.reasons)])

    assert seen.keys() >= {"ready", "scalable", "busy", "unfit", "affinity", "namespace-selector"}


@pytest.mark.parametrize(
    "labels",
    [
        {"owner": "speech-lab"},
        {"owner": "speech"},
        {"pool": "Speech_Lab-gpus"},
        {"example.com/speech-lab": "true"},
        {"speech-lab.example.com/own": "true"},
        {GPU_CLUSTER: "training"},
    ],
)
def test_a_label_about_another_project_cannot_be_guessed_and_gives_no_verdict(labels):
    [(key, value)], kept = labels.items(), t4("a", labels)

    assert digest(FOR_EVERYONE, key, value) not in unpacked(kept)
    assert "speech" not in key or digest(FOR_EVERYONE, key) not in unpacked(kept)
    assert verdicts(app("t4", nodeSelector=labels), model("t4"), OTHER, kept) == ["ready", "unknown"]


def test_another_label_is_there_only_as_a_digest():
    room = unpacked(t4("first-node", {"rack": "north"}))

    assert digest(FOR_EVERYONE, "rack", "north") in room
    assert not any(word in room for word in ("rack", "north", "first-node"))


def test_a_member_is_told_which_label_no_node_has_and_nothing_about_its_other_values():
    _, member = views(model("t4"), t4("a", {"rack": "north"}))

    [reason] = member.submit(app("t4", nodeSelector={"rack": "south"})).prediction().reasons

    assert reason.message == "No node of its profile has rack=south. Change the node selector, or use another profile."


@pytest.mark.parametrize(("nodes", "verdict"), [(64, "ready"), (65, "unknown")])
def test_a_key_with_too_many_values_is_left_out_and_the_others_are_not(nodes, verdict):
    cluster = [t4(f"n{number}", {"rack": str(number % 20)}) for number in range(nodes)]
    _, member = views(model("t4"), *cluster)

    def answer(pods, **selector):
        return member.submit(app("t4", pods, 4, nodeSelector=selector)).prediction().verdict

    assert [answer(1, **{HOST: "n7"}), answer(3, rack="7"), answer(4, rack="7")] == [verdict, "ready", "unfit"]


def test_a_rule_that_needs_more_than_digests_gives_no_verdict():
    by_name = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}]}
    exists = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "Exists"}]}]}
    bodies = (
        app("t4", affinity={"nodeAffinity": {REQUIRED: each}}) for each in (node_affinity("rack", "1"), by_name, exists)
    )

    found = [verdicts(body, model("t4"), t4("a", {"rack": "1"})) for body in bodies]

    assert found == [["ready", "ready"], ["ready", "unknown"], ["ready", "unknown"]]


@pytest.mark.parametrize(
    "scope", [{}, {"namespaceSelector": {}}, {"namespaceSelector": {"matchLabels": {"tier": "gold"}}}]
)
def test_an_anti_affinity_about_another_project_cannot_be_guessed(scope):
    room = unpacked(t4("a"), avoider("p", "a", {"matchLabels": {"app": "speech"}}, project="speech-lab", **scope))

    assert digest("uid of speech-lab", "app", "speech") in room
    assert digest(FOR_EVERYONE, "app", "speech") not in room
    assert "speech" not in room


def test_a_pod_is_kept_out_by_pods_that_only_meant_to_keep_away_from_each_other():
    web = put(avoider("web", "a", {"matchLabels": {"role": "web"}}), "metadata.labels", {"role": "web"})

    assert verdicts(labelled(app("t4"), role="web"), model("t4"), t4("a"), web) == ["busy", "busy"]


def test_among_very_many_terms_a_member_is_never_told_wrong_and_other_pods_get_their_verdict():
    avoiders = [avoider(f"p{number}", "a", {"matchLabels": {"role": f"r{number}"}}) for number in range(40)]
    _, member = views(model("t4"), t4("a"), *avoiders)

    found = [member.submit(labelled(app("t4"), role=f"r{number}")).prediction().verdict for number in range(45)]

    assert Counter(found[:40]) == {"busy": 32, "unknown": 8}
    assert set(found[40:]) == {"ready"}


def test_someone_who_may_not_read_their_namespace_gets_no_verdict_beside_an_anti_affinity():
    _, member = views(model("t4"), t4("a"), avoider("p", "a", {"matchLabels": {"role": "web"}}))
    snapshot = member.snapshot.with_tables({Namespace: Table(availability=Availability.FORBIDDEN)})

    answer = Simulation("team", member.capacity, snapshot).submit(labelled(app("t4"), role="web")).prediction()

    assert answer.verdict == "unknown"


def test_the_status_stays_small_when_every_node_has_many_labels_of_its_own():
    own = [t4(f"n{node}", {f"key-{key}": f"{node}-{key}" for key in range(30)}) for node in range(60)]

    assert len(with_status(model("t4"), *own)["status"]["room"]) < 8000


@pytest.mark.parametrize(("left_out", "expected"), [("speech-lab", "busy"), ("team", "ready")])
def test_an_anti_affinity_for_nearly_all_projects_is_one_term(left_out, expected):
    rule = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [left_out]}
    alone = avoider("p", "a", {}, project="speech-lab", namespaceSelector={"matchExpressions": [rule]})
    cluster = [*(project(f"crowd-{number}") for number in range(200)), OTHER, t4("a"), alone]

    assert verdicts(app("t4"), model("t4"), *cluster) == [expected, expected]
    assert len(unpacked(*cluster)) < 1000


@pytest.mark.parametrize(("role", "expected"), [("web", "unknown"), ("db", "ready")])
def test_a_waiting_pods_anti_affinity_takes_the_verdict_only_from_the_pods_that_it_selects(role, expected):
    elsewhere = put(avoider("q", None, {"matchLabels": {"role": "db"}}), "spec.nodeSelector", {"gpu": "a100"})
    others = [avoider("p", None, {"matchLabels": {"role": "web"}}), elsewhere, t4("b", {"gpu": "a100"})]
    _, member = views(model("t4"), t4("a"), *others)

    assert member.submit(labelled(app("t4"), role=role)).prediction().verdict == expected


@pytest.mark.parametrize("labels", [{"owner": "team-b"}, {"team": "speech-lab"}])
def test_a_project_whose_name_is_only_part_of_a_label_about_another_cannot_confirm_it(labels):
    cluster = [OTHER, project("team-b"), t4("a", labels)]

    assert verdicts(app("t4", nodeSelector=labels), model("t4"), *cluster) == ["ready", "unknown"]


def test_a_vendors_domain_names_no_project():
    labels = {"nvidia.com/gpu.count": "4"}

    assert verdicts(app("t4", nodeSelector=labels), model("t4"), project("nvidia"), t4("a", labels)) == ["ready"] * 2
