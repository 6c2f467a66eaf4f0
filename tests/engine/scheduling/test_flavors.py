"""Kueue's choice of flavors and domains. `make test-kueue` holds the same code to the real controller."""

import json

import pytest
from msgspec import convert
from msgspec.structs import replace

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.scheduling.kueue.flavors import assign
from hwprofiles.engine.scheduling.prediction import UNLIMITED
from hwprofiles.engine.scheduling.shape import PodSet, PodShape
from hwprofiles.model.kueue import ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Topology
from hwprofiles.model.node import Node
from hwprofiles.model.pod_rules import REQUIRED
from hwprofiles.model.snapshot import Snapshot
from tests.support.objects import cluster_queue, kueue, local_queue, node, resource_group, taint
from tests.support.profiles import GPU

RACK, HOST = "example.com/rack", "kubernetes.io/hostname"
MODELS = {model.api.kind: model for model in (ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Topology, Node)}
IN_ONE_RACK = {"required-topology": RACK}


def pods(count, gpus, topology=None, **spec):
    annotations = {f"kueue.x-k8s.io/podset-{key}": value for key, value in (topology or {}).items()}
    metadata = {"labels": {"kueue.x-k8s.io/queue-name": "jobs"}, "annotations": annotations}
    spec["containers"] = [{"resources": {"limits": {GPU: gpus}}}]
    return PodShape.of_pod({"metadata": metadata, "spec": spec}), count


def ask(objects, *templates, is_gang=True, **more):
    flavors = (kueue("ResourceFlavor", name, nodeLabels={"model": name}) for name in "ab")
    bodies = (local_queue(), *flavors, *objects)
    snapshot = Snapshot.of(*((model := MODELS[body["kind"]]).from_wire(convert(body, model.wire)) for body in bodies))
    pod_sets = [PodSet(shape, count, str(index)) for index, (shape, count) in enumerate(templates)]
    return assign(pod_sets, "team", Capacity.of(snapshot), snapshot, is_gang=is_gang, **more)


def queue(a, b=None, name="shared", **spec):
    flavors = {flavor: {"gpu": gpus} for flavor, gpus in (("a", a), ("b", b)) if gpus is not None}
    return cluster_queue(name, resource_group(**flavors), **spec)


def admitted(answer, label="model"):
    return [(route.shape.selector.get(label), route.count) for route in answer.admitted]


def racks(*gpus, levels=(RACK, HOST), model="a"):
    """Each argument holds the GPUs of one rack's nodes."""
    return [
        kueue("Topology", "racks", levels=[{"nodeLabel": level} for level in levels]),
        kueue("ResourceFlavor", model, nodeLabels={"model": model}, topologyName="racks"),
        *(
            node(name := f"{model}{rack}-{index}", labels={"model": model, RACK: f"r{rack}", HOST: name}, gpu=count)
            for rack, counts in enumerate(gpus)
            for index, count in enumerate(counts)
        ),
    ]


def test_pod_sets_that_each_fit_the_quota_but_not_together_are_never_admitted():
    answer = ask([queue(8)], pods(1, 4), pods(2, 4))

    assert (answer.admitted, answer.routes) == ([], [])
    assert "and 3 pods that must start together take 12." in answer.reasons[0].message


def test_a_later_pod_set_takes_the_next_flavor_when_the_first_is_used_up():
    assert admitted(ask([queue(8, 8)], pods(1, 4), pods(2, 4))) == [("a", 1), ("b", 2)]


def test_an_earlier_pod_set_moves_on_when_it_leaves_a_later_one_no_flavor():
    assert admitted(ask([queue(8, 4)], pods(1, 4), pods(2, 4))) == [("b", 1), ("a", 2)]


def test_a_gang_waits_whole_while_pods_that_queue_alone_spread_over_flavors():
    objects = [queue(8, 8, reserved={"a": 4, "b": 6})]
    gang = ask(objects, pods(3, 2))

    assert (gang.admitted, len(gang.routes), gang.limits[0].code) == ([], 2, "queue-in-use")
    assert admitted(ask(objects, pods(4, 2), is_gang=False)) == [("a", 2), ("b", 1)]


def test_a_vast_number_of_gangs_is_not_followed_to_the_end():
    assert not ask([queue(10**10)], pods(2 * 10**9, 1), gangs=10**9).is_known


def test_equal_gangs_are_admitted_one_by_one():
    assert admitted(ask([queue(10)], pods(3, 1), pods(9, 1), gangs=3)) == [("a", 2), ("a", 6)]


@pytest.mark.parametrize(("policy", "flavor"), [("MayStopSearch", "a"), ("Borrow", "a"), ("TryNextFlavor", "b")])
def test_fungibility_decides_between_borrowing_and_the_next_flavor(policy, flavor):
    own = queue(2, 4, cohortName="all", flavorFungibility={"whenCanBorrow": policy})

    assert admitted(ask([own, queue(8, name="lender", cohortName="all")], pods(1, 4))) == [(flavor, 1)]


def test_where_every_flavor_borrows_the_nearest_lender_wins():
    own = queue(0, 0, cohortName="near", flavorFungibility={"whenCanBorrow": "TryNextFlavor"})
    lenders = [queue(8, name="far", cohortName="root"), queue(0, 8, name="sibling", cohortName="near")]
    objects = [own, *lenders, kueue("Cohort", "near", parentName="root")]

    assert admitted(ask(objects, pods(UNLIMITED, 4), is_gang=False)) == [("b", 2), ("a", 2)]


@pytest.mark.parametrize(
    ("terms", "flavor"),
    [([("model", "NotIn")], "b"), ([("zone", "In")], "a"), ([("model", "NotIn"), ("zone", "In")], "a")],
)
def test_node_affinity_counts_only_for_the_labels_that_a_flavor_has(terms, flavor):
    written = [{"matchExpressions": [{"key": key, "operator": operator, "values": ["a"]}]} for key, operator in terms]
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": written}}}

    assert admitted(ask([queue(8, 8)], pods(1, 1, affinity=affinity))) == [(flavor, 1)]


def test_what_depends_on_preemption_is_named():
    answer = ask([queue(8, reserved={"a": 8}, preemption={"withinClusterQueue": "LowerPriority"})], pods(1, 1))

    assert (answer.admitted, [gap.code for gap in answer.remarks]) == ([], ["preemption"])


@pytest.mark.parametrize(("strategy", "is_known"), [("StrictFIFO", False), ("BestEffortFIFO", True)])
def test_pending_workloads_make_only_a_strict_queue_unknown(strategy, is_known):
    waiting = queue(8, queueingStrategy=strategy) | {"status": {"pendingWorkloads": 1}}

    assert ask([waiting], pods(1, 1)).is_known is is_known


def test_a_queue_that_kueue_calls_inactive_admits_nothing():
    inactive = {"type": "Active", "status": "False", "reason": "AdmissionCheckNotFound", "message": "No such check."}

    answer = ask([queue(8) | {"status": {"conditions": [inactive]}}], pods(1, 1))

    assert (answer.admitted, answer.is_stopped) == ([], True)
    assert answer.reasons[0].message.endswith("No such check.")


def test_a_required_level_takes_the_smallest_domain_that_holds_all_pods():
    assert admitted(ask([queue(99), *racks([8, 8], [4], [4, 4])], pods(2, 4, IN_ONE_RACK)), RACK) == [("r2", 2)]


def test_pods_that_no_single_domain_holds_are_admitted_only_if_the_level_is_preferred():
    objects = [queue(99), *racks([4, 4], [4, 4])]
    required = ask(objects, pods(3, 4, IN_ONE_RACK))

    assert required.routes == []
    assert f"could never hold 3 pods in one {RACK} domain, only 2." in required.reasons[0].message
    assert admitted(ask(objects, pods(3, 4, {"preferred-topology": RACK}))) == [("a", 3)]


def test_a_flavor_without_a_domain_gives_way_to_the_next():
    objects = [queue(99, 99), *racks([4], [4]), *racks([4, 4], model="b")]

    assert admitted(ask(objects, pods(2, 4, IN_ONE_RACK))) == [("b", 2)]


def test_pod_sets_that_swap_flavors_without_end_are_never_admitted():
    answer = ask([queue(4, 4), *racks([2]), *racks([2], model="b")], pods(1, 4), pods(1, 4))

    assert (answer.admitted, answer.routes, answer.is_known) == ([], [], True)
    assert answer.reasons[0].code == "no-topology-domain"


def test_a_level_that_no_node_has_is_named():
    answer = ask([queue(99), *racks([8], levels=("example.com/block", HOST))], pods(1, 1))

    assert answer.routes == []
    assert answer.reasons[0].message.startswith('No node of the flavor "a" has the label example.com/block')


@pytest.mark.parametrize(
    ("objects", "topology", "words"),
    [
        ([queue(8)], IN_ONE_RACK, "has no topologyName"),
        ([queue(8), *racks([8])], {"required-topology": "zone"}, "has no topology level zone"),
        ([queue(8, 0), *racks([8])], None, "takes only pods that ask for a topology"),
        ([queue(8), *racks([8])[1:], kueue("Topology", "rack")], None, 'it has no Topology "racks"'),
    ],
)
def test_a_request_and_a_flavor_must_agree_about_topology(objects, topology, words):
    answer = ask(objects, pods(1, 1, topology))

    assert (answer.routes, words in answer.reasons[0].message) == ([], True)


def test_a_required_level_of_a_topology_that_was_not_read_is_unknown():
    assert not ask([queue(8), *racks([8])[1:]], pods(1, 1, IN_ONE_RACK)).is_known


@pytest.mark.parametrize(
    "slices",
    [
        {"slice-required-topology": HOST, "slice-size": "2"},
        {
            "slice-required-topology-constraints": json.dumps(
                [{"topology": RACK, "size": 4}, {"topology": HOST, "size": 2}]
            )
        },
    ],
)
def test_each_slice_needs_a_domain_of_its_own_level(slices):
    assert not ask([queue(99), *racks([3, 1])], pods(4, 1, slices)).admitted
    assert ask([queue(99), *racks([2, 2])], pods(4, 1, slices)).admitted


def test_a_leader_and_its_workers_share_a_domain():
    group = IN_ONE_RACK | {"group-name": "replica"}

    assert not ask([queue(99), *racks([4], [4, 4])], pods(1, 4, group), pods(2, 4, group)).admitted
    answer = ask([queue(99), *racks([4], [4, 4, 4])], pods(1, 4, group), pods(2, 4, group))
    assert admitted(answer, RACK) == [("r1", 1), ("r1", 2)]


@pytest.mark.parametrize(("leaders_gpus", "is_known"), [(1, True), (None, False)])
def test_kueue_may_never_reach_a_later_flavor_for_a_leader_that_asks_for_no_gpu(leaders_gpus, is_known):
    group, quota = IN_ONE_RACK | {"group-name": "replica"}, {"gpu": 99, "cpu": 99}
    objects = [cluster_queue("shared", resource_group(a=quota, b=quota)), *racks([1]), *racks([8], model="b")]
    leader, count = pods(1, 1, group)
    leader = replace(leader, requests={"pods": 1, "cpu": 1000} | ({GPU: leaders_gpus} if leaders_gpus else {}))

    assert ask(objects, (leader, count), pods(2, 2, group)).is_known is is_known


def test_kueue_sees_taints_only_where_the_lowest_level_is_the_node():
    def is_admitted(levels):
        *objects, only = racks([4], levels=levels)
        return bool(ask([queue(99), *objects, only | {"spec": {"taints": [taint("spot")]}}], pods(1, 4)).admitted)

    assert (is_admitted((RACK, HOST)), is_admitted((RACK,))) == (False, True)


def test_pods_that_queue_alone_fill_the_fullest_nodes_first_although_one_node_holds_all():
    # Routes name the nodes only of pods that have rules about other pods.
    affinity = {"podAntiAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": {"a": "b"}}, "topologyKey": HOST}]}}

    answer = ask([queue(99), *racks([8, 2])], pods(4, 1, affinity=affinity), is_gang=False)

    assert admitted(answer, HOST) == [("a0-1", 2), ("a0-0", 2)]


@pytest.mark.parametrize(("levels", "codes"), [((RACK, HOST), []), ((RACK,), ["queue-topology"])])
def test_another_flavors_pods_that_kueue_overlooks_are_named(levels, codes):
    everywhere = kueue("ResourceFlavor", "b", nodeLabels={"os": "linux"}, topologyName="racks")
    objects = [queue(8), queue(None, 8, name="other", reserved={"b": 4}), *racks([8], levels=levels), everywhere]

    assert [gap.code for gap in ask(objects, pods(1, 1)).gaps] == codes
