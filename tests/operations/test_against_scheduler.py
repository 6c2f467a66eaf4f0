"""Predictions against the real kube-scheduler and controllers, on seeded random clusters.

HWP_FIT_CLUSTERS and HWP_FIT_WORKLOADS say how many cases, and HWP_FIT_SEED the first seed. `-s` shows the tally.
"""

import os
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from queue import SimpleQueue

import pytest

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.scheduling.prediction import Verdict
from hwprofiles.engine.scheduling.profile_fit import fit
from hwprofiles.engine.scheduling.status import Statuses
from hwprofiles.engine.simulation.simulation import Simulation
from hwprofiles.kube.client import Client
from hwprofiles.model.dra import ResourceSlice
from hwprofiles.model.objects import list_at
from hwprofiles.model.pod_rules import REQUIRED
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_manifest import StoredStatus
from hwprofiles.model.quota import ResourceQuota
from hwprofiles.model.volume import VolumeClaim
from hwprofiles.operations.models import SIMULATION_MODELS
from hwprofiles.operations.snapshot import from_cluster
from tests.support.cluster import Cluster
from tests.support.device_taints import device_taints
from tests.support.random_cases import Case
from tests.support.scheduler_trials import Trial, delete_pods, fill, read, remove_others, wait_for_scheduler

CLUSTERS = int(os.environ.get("HWP_FIT_CLUSTERS", "4"))
WORKLOADS = int(os.environ.get("HWP_FIT_WORKLOADS", "5"))
FIRST_SEED = int(os.environ.get("HWP_FIT_SEED", "0"))
# The plugin that reads a namespace's node selector takes two restarts of the API server: too slow for a short run.
WITH_NAMESPACE_SELECTORS = WORKLOADS >= 100
# So do device taints. Without them, the API server drops those that the cases draw.
WITH_DEVICE_TAINTS = CLUSTERS >= 20 or WORKLOADS >= 50
ON_EACH_CLUSTER = 5
AT_ONCE = 6
# A member's verdict must equal an admin's for all but these.
BEYOND_THE_STATUS = {"node affinity", "pod affinity", "pod anti-affinity", "topology spread", "volume"}


def run_cases(cluster, cases, check):
    """Returns the tally of what `check` returns. Fails with every seed that failed."""
    projects, tally, failures = SimpleQueue(), Counter(), []
    for _ in range(min(AT_ONCE, cases)):
        projects.put((cluster.make_project(), cluster.make_project()))

    def run(seed):
        pair = projects.get()
        try:
            with closing(Cluster(cluster.folder)) as own:
                case = Case(own, seed, *pair)
                try:
                    return check(case)
                finally:
                    for project in pair:
                        delete_pods(case, project)
        except Exception:
            failures.append(f"seed {seed}: {traceback.format_exc(limit=-4, chain=False)}")
            print(failures[-1], flush=True)
            return Counter()
        finally:
            projects.put(pair)

    with ThreadPoolExecutor(AT_ONCE) as pool:
        for result in pool.map(run, range(FIRST_SEED, FIRST_SEED + cases)):
            tally += result
            tally["clusters"] += 1
            if tally["clusters"] % 10 == 0 and tally["clusters"] < cases:
                print(f"{len(failures)} failed so far:", dict(sorted(tally.items())), flush=True)
    print(dict(sorted(tally.items())))
    assert not failures, "\n".join(failures)
    return tally


def check_count(case):
    case.populate(fewest_nodes=2, faults=0.15)
    if case.maybe(0.25, "quota"):
        case.limit()
    case.add_bare_profile(case.name)
    wait_for_scheduler(case)
    capacity, snapshot = read(case)

    answer = fit(snapshot.get(Profile, case.name, case.project), capacity, snapshot, case.project)

    if any(device.taints for each in snapshot.all(ResourceSlice) if each.node in case.nodes for device in each.devices):
        case.drawn.add("device taints")
    assert answer.placed is not None, answer
    assert fill(case, case.name, answer.placed) == answer.placed, answer
    return Counter({str(answer.verdict): 1, "pods placed": answer.placed}) + Counter(case.drawn)


@pytest.mark.timeout(600 + 5 * CLUSTERS)
def test_fits_now_is_the_number_that_the_scheduler_places(cluster):
    with device_taints(cluster) if WITH_DEVICE_TAINTS else nullcontext():
        run_cases(cluster, CLUSTERS, check_count)


def check_workloads(case):
    case.populate(fewest_nodes=4, faults=0.08)
    menu = case.add_menu()
    if case.maybe(0.15, "quota"):
        case.limit()
    if WITH_NAMESPACE_SELECTORS and case.maybe(0.1, "namespace selector"):
        case.select_nodes_for_project()
    wait_for_scheduler(case)
    tally, of_cluster, waiting = Counter(), set(case.drawn), []
    for number in range(ON_EACH_CLUSTER):
        case.chance.seed(f"{case.seed} {number}")
        case.drawn = set(of_cluster)
        body = case.workload(*menu)
        found = check_workload(case, body)
        waiting += [(body, case.drawn, verdict) for verdict in (Verdict.BUSY, Verdict.UNFIT) if found[verdict]]
        tally += found + Counter(case.drawn)
    remove_others(case)
    for body, case.drawn, verdict in waiting:
        tally[f"{verdict} {check_alone(case, body, verdict)}"] += 1
    case.drawn = of_cluster
    return tally


def check_alone(case, body, verdict):
    """Once all other pods have gone, a `busy` workload starts and an `unfit` one does not."""
    is_busy, trial = verdict is Verdict.BUSY, Trial(case, body)
    terms = list_at(trial.roles()[0], "template", "spec", "affinity", "podAffinity", REQUIRED)
    if is_busy and "'db'" in str(terms):
        return "needs other pods"
    if is_busy and predict(case, body).verdict is Verdict.UNKNOWN:
        return "depends on the scheduler's choices"
    try:
        trial.create()
        assert (trial.settle(trial.wanted if is_busy else 0) == trial.wanted) == is_busy, (verdict, body)
    finally:
        trial.delete()
    return "confirmed"


def predict(case, body):
    capacity, snapshot = read(case)
    return Simulation(case.project, capacity, snapshot).submit(body).prediction()


def statuses_of(case):
    """Those that the controller would write for what `read` last saw."""
    wanted = Statuses(Capacity.of(case.snapshot), case.snapshot)
    return [
        StoredStatus(name=each.name, namespace=each.namespace, status=wanted.of(each, {}, ""), is_current=True)
        for each in case.snapshot.all(Profile, case.project)
        if case.name in each.name
    ]


def predict_as_member(case, body, statuses):
    """With what the role `edit` may read."""
    if case.members_snapshot is None:
        member = case.cluster.kubeconfig_as(case.cluster.make_user("edit", case.project))
        with closing(Client.connect(member)) as client:
            case.members_snapshot = from_cluster(client, SIMULATION_MODELS, [case.project])
    changed = {model: case.snapshot.collections[model] for model in (ResourceQuota, VolumeClaim)}
    snapshot = case.members_snapshot.with_tables(changed).with_objects(*statuses)
    assert not Capacity.of(snapshot).knows_use
    return Simulation(case.project, Capacity.of(snapshot), snapshot).submit(body).prediction()


def compare_with_member(case, body, verdict):
    members = predict_as_member(case, body, statuses_of(case))
    if case.drawn.isdisjoint(BEYOND_THE_STATUS):
        assert members.verdict == verdict, (members, verdict)
        several = " on several profiles" if "roles on several profiles" in case.drawn else ""
        return f"a member's verdict{several} must be equal, and is"
    is_cautious = members.verdict is Verdict.UNKNOWN or (members.verdict, verdict) == (Verdict.BUSY, Verdict.UNFIT)
    assert members.verdict == verdict or is_cautious, (members, verdict)
    return f"a member's verdict may differ, and is {'equal' if members.verdict == verdict else members.verdict}"


def check_workload(case, body):
    prediction = predict(case, body)

    tally, trial = (
        Counter([str(prediction.verdict), compare_with_member(case, body, prediction.verdict)]),
        Trial(case, body),
    )
    if prediction.verdict is Verdict.UNKNOWN:
        return tally
    at_least, taken = prediction.placed or 0, set()
    try:
        trial.create()
        placed = trial.settle(at_least)
        assert (placed == trial.wanted) == (prediction.verdict is Verdict.READY), (placed, prediction)
        assert prediction.placed in (None, placed), (placed, prediction)
        while placed < trial.wanted and (offers := {k: v for k, v in trial.offers().items() if k not in taken}):
            name = min(offers)
            taken.add(name)
            tally["alternatives taken"] += 1
            tally["alternatives taken in place"] += trial.has_controller and not offers[name][1]
            trial.take(name, *offers[name]).delete()
            if len(offers) == 1:
                break
            trial.create()
            placed = trial.settle(at_least)
    finally:
        trial.delete()
    return tally


@pytest.mark.timeout(600 + 5 * WORKLOADS)
def test_a_workload_starts_exactly_if_predicted_and_so_does_every_alternative(cluster):
    with (
        cluster.admission_plugins("PodNodeSelector") if WITH_NAMESPACE_SELECTORS else nullcontext(),
        device_taints(cluster) if WITH_DEVICE_TAINTS else nullcontext(),
    ):
        tally = run_cases(cluster, WORKLOADS // ON_EACH_CLUSTER, check_workloads)

    assert tally["unknown"] <= max(1, WORKLOADS * 0.05)
