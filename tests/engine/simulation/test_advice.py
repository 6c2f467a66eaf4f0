"""Following any advice that we give removes the finding that gave it. The advice is read from its words."""

import random
import re
from collections import Counter

import yaml

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.simulation.alternatives import ways_out
from hwprofiles.engine.simulation.simulation import Simulation
from hwprofiles.model.objects import clone
from tests.support.dra import snapshot_of
from tests.support.objects import cluster_queue, kueue, local_queue, node, quota, resource_group, settings, taint
from tests.support.profiles import GPU, NAME, identifiers, profile
from tests.support.workloads import annotate, at, deployment, put, stored_pod

SPEC = "spec.template.spec"
LIMITS = f"{SPEC}.containers.0.resources.limits"
MODELS = ("t4", "a100")


def random_cluster(chance):
    cluster = [settings(reservedTaints=chance.choice([[], ["kept"]]), requireProfile="Accelerators")]
    for name in (f"n{number}" for number in range(chance.randint(2, 5))):
        labels = {"model": chance.choice(MODELS), "disk": "nvme-fast"}
        taints = [taint(key, "yes") for key in ("kept", "spot") if chance.random() < 0.2]
        cluster.append(node(name, labels=labels, taints=taints, gpu=chance.choice([1, 2, 4, 8]), memory="30Gi"))
        cluster += [stored_pod(name, name, gpu=1, memory="9Gi")] * chance.randint(0, 1)
    cluster += [stored_pod("waiting", gpu=2)] * (chance.random() < 0.15)
    cluster += [quota({f"requests.{GPU}": 4})] * (chance.random() < 0.15)
    for name in (*MODELS, "kept", "queued", "elsewhere"):
        ranges = identifiers(gpu=(1, 1, chance.choice([2, 8])), memory=("1Gi", "4Gi", "64Gi"))
        queue = {"queued": "jobs", "elsewhere": "missing"}.get(name)
        own = {"nodeSelector": {"model": name}} if name in MODELS else {"tolerations": [taint("kept", "yes")]}
        cluster.append(profile(name, ranges, **({"kueue": {"localQueueName": queue}} if queue else {"node": own})))
    queue = cluster_queue("shared", resource_group(f={"gpu": chance.choice([2, 8]), "memory": "200Gi"}))
    return [*cluster, queue, local_queue(), kueue("ResourceFlavor", "f")]


def random_workload(chance):
    name = chance.choice([*MODELS, *MODELS, "queued", "gone", None])
    body = deployment(name, name="app", namespace="team", replicas=chance.choice([1, 1, 3]))
    put(body, LIMITS, {GPU: chance.choice([1, 2, 4]), "memory": chance.choice(["2Gi", "25Gi", "40Gi"])})
    if chance.random() < 0.15:
        put(body, f"{SPEC}.nodeSelector", {"disk": "nvme"})
    return put(body, f"{SPEC}.tolerations", [taint("kept", "yes")]) if chance.random() < 0.15 else body


def following(body, message):
    """Each piece of advice in a message, with the workload of someone who takes it."""
    if found := re.search(r"add this toleration: (\{.*\})", message):
        tolerations = [*(at(body, f"{SPEC}.tolerations") or ()), yaml.safe_load(found[1])]
        yield "tolerate", put(clone(body), f"{SPEC}.tolerations", tolerations)
    if found := re.search(r"(?:too small for|less than) \S+ ([\w./]+)(?: free)?: at most (\w+).*Ask for less", message):
        yield "ask for less", put(clone(body), LIMITS, at(body, LIMITS) | {found[1]: found[2]})
    if found := re.search(r"room for only (\d+) of the .* Run fewer", message):
        yield "run fewer", put(clone(body), "spec.replicas", int(found[1]))
    if found := re.search(r'the label (\S+)=.* Did you mean "(.*)"', message):
        yield "fix the label", put(clone(body), f"{SPEC}.nodeSelector", {found[1]: found[2]})
    if "Remove the toleration" in message:
        yield "remove the toleration", put(clone(body), f"{SPEC}.tolerations", [])
    if found := re.search(r'\b[Uu]se ("[^.]*)', message):
        yield from (("use a profile", annotate(body, {NAME: name})) for name in re.findall(r'"(\S+)"', found[1]))


def within(body, size):
    return put(clone(body), LIMITS, {name: str(size[name]) for name in at(body, LIMITS)} if size else at(body, LIMITS))


def test_following_any_advice_removes_the_finding_that_gave_it():
    taken = Counter()
    for seed in range(25):
        chance = random.Random(seed)
        snapshot = snapshot_of(*random_cluster(chance))
        simulation = Simulation("team", Capacity.of(snapshot), snapshot)
        for body in (random_workload(chance) for _ in range(3)):
            submitted = simulation.submit(body)
            prediction = submitted.prediction()
            for reason in prediction.reasons:
                for advice, changed in following(body, reason.message):
                    after = simulation.submit(changed)
                    left = [(each.code, each.cause) for each in after.prediction().reasons]
                    assert (reason.code, reason.cause) not in left, (seed, advice)
                    assert after.workload or not (submitted.workload or advice == "use a profile"), (seed, reason, left)
                    assert advice != "use a profile" or "queue-missing" not in dict(left), seed
                    taken[advice] += 1
            if submitted.workload and prediction.verdict != "ready":
                less, others = ways_out(simulation, submitted.workload, submitted.profile)
                for offer in filter(None, (less, *others)):
                    changed = within(annotate(body, {NAME: offer.name}), offer.smaller)
                    assert simulation.submit(changed).prediction().verdict == offer.verdict, (seed, offer)
                    taken["take an alternative"] += 1

    assert len(taken) == 7, taken
