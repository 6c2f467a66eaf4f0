"""Creates a random case's pods and workloads, and waits until the real scheduler has decided on all of them."""

import json
from collections import Counter
from functools import partial
from types import SimpleNamespace

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.scheduling.prediction import Verdict
from hwprofiles.engine.simulation.alternatives import ways_out
from hwprofiles.engine.simulation.simulation import Simulation
from hwprofiles.kube.errors import ForbiddenError
from hwprofiles.model.amounts import as_quantity, count
from hwprofiles.model.api import POD, ApiKind
from hwprofiles.model.dra import AnyResourceClaim, ResourceClaim
from hwprofiles.model.names import LAST_APPLIED
from hwprofiles.model.objects import clone, dig, list_at
from hwprofiles.model.pod import Pod
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.quota import ResourceQuota
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.volume import Volume, VolumeClaim
from hwprofiles.operations.models import SIMULATION_MODELS
from hwprofiles.operations.snapshot import from_cluster
from hwprofiles.operations.why import why_in_cluster
from tests.support.profiles import NAME
from tests.support.random_cases import HOST
from tests.support.waiting import eventually

CHANGING = (Pod, ResourceQuota, AnyResourceClaim, VolumeClaim, Volume)
BATCH = 6
NO_GRACE = {"gracePeriodSeconds": 0}
REPLICA_SET = ApiKind("apps", ("v1",), "ReplicaSet", "replicasets")


def delete_pods(case, project, labels=""):
    """Returns once they are gone, and with them their claims."""
    client = case.cluster.client

    def are_gone():
        return not client.request("DELETE", client.path(POD, project), params={"labelSelector": labels}, body=NO_GRACE)[
            "items"
        ]

    eventually(are_gone)
    if "DRA" in case.drawn and client.discover(ResourceClaim.api.group, ResourceClaim.api.kind, "v1"):
        eventually(lambda: not client.items(ResourceClaim.api, project))


def wait_for_scheduler(case):
    """It learns of nodes and pods in order, so once it has filled the newest node, it knows all the others."""
    node = case.cluster.make_node(allocatable={"pods": 1})
    name = case.create_pod(
        case.elsewhere, {"nodeSelector": {HOST: node}, "containers": [{"name": "m", "image": "app"}]}
    )
    eventually(lambda: dig(case.cluster.client.get(POD, name, case.elsewhere), "spec", "nodeName"))


def read(case):
    """All of the cluster once, and later only what a workload changes."""
    models = CHANGING if case.snapshot else SIMULATION_MODELS
    fresh = from_cluster(case.cluster.client, models, [case.project])
    case.snapshot = Snapshot({**(case.snapshot or fresh).collections, **fresh.collections})
    return Capacity.of(case.snapshot), case.snapshot


def outcome_of(pod):
    if dig(pod, "spec", "nodeName"):
        return "placed"
    is_refused = any(entry.get("reason") == "Unschedulable" for entry in list_at(pod, "status", "conditions"))
    return "unschedulable" if is_refused else "undecided"


def is_within_quota(create):
    try:
        create()
    except ForbiddenError as error:
        assert "exceeded quota" in str(error)  # noqa: PT017
        return False
    return True


def remove_others(case):
    client = case.cluster.client
    for project in (case.project, case.elsewhere):
        delete_pods(case, project)
    if "DRA" in case.drawn and client.discover(ResourceClaim.api.group, ResourceClaim.api.kind, "v1"):
        for claim in (each for each in client.items(ResourceClaim.api, "default") if case.name in str(each["status"])):
            client.delete(ResourceClaim.api, claim["metadata"]["name"], "default")
    case.wait_for_quota()
    wait_for_scheduler(case)


def fill(case, profile_name, expected):
    """Creates pods of a profile until the quota refuses one or the scheduler leaves one. Returns the number placed."""
    spec, metadata = {"containers": [{"name": "main", "image": "app"}]}, {"annotations": {NAME: profile_name}}

    def outcomes():
        found = Counter(map(outcome_of, case.cluster.client.items(POD, case.project, labels="role=filler")))
        assert not found["undecided"]
        # A pod is refused at first while its claim is being made.
        assert not found["unschedulable"] or found["placed"] >= expected, (found, expected)
        return [found]

    def create():
        case.create_pod(case.project, spec, labels={"role": "filler"}, **metadata)

    while True:
        is_over_quota = not all(is_within_quota(create) for _ in range(BATCH))
        [found] = eventually(outcomes)
        if is_over_quota or found["unschedulable"]:
            return found["placed"]


class Trial:
    """A workload in the cluster. For a PyTorchJob, the test plays the operator and creates its pods."""

    def __init__(self, case, body):
        self.case, self.client, self.body = case, case.cluster.client, body
        self.has_controller = body["kind"] != "PyTorchJob"
        self.is_over_quota, self.pods_to_delete = False, ()
        self.profile = body["metadata"]["annotations"][NAME]
        """The one that the offers would replace."""

    def roles(self, body=None):
        spec = (body or self.body)["spec"]
        return list(spec["pytorchReplicaSpecs"].values()) if "pytorchReplicaSpecs" in spec else [spec]

    @property
    def wanted(self):
        return sum(role.get("replicas") or role["parallelism"] for role in self.roles())

    def pods(self):
        return self.client.items(POD, self.case.project, labels="app=work")

    def create(self):
        if self.has_controller:
            self.client.create(self.client.api_of(self.body), self.body)
            return
        templates = [role["template"] for role in self.roles() for _ in range(role["replicas"])]
        self.case.chance.shuffle(templates)
        self.is_over_quota = False in [is_within_quota(partial(self._create_pod, each)) for each in templates]

    def _create_pod(self, template, **more_labels):
        annotations = self.body["metadata"]["annotations"] | template["metadata"].get("annotations", {})
        labels = template["metadata"]["labels"] | more_labels
        self.case.create_pod(self.case.project, template["spec"], labels=labels, annotations=annotations)

    def delete(self):
        client, project = self.client, self.case.project
        if self.has_controller:
            path = client.path(client.api_of(self.body), project)
            client.request("DELETE", path, body={"propagationPolicy": "Background"})
            eventually(lambda: not client.request("DELETE", client.path(REPLICA_SET, project))["items"])
        delete_pods(self.case, project, "app=work")
        if "quota" in self.case.drawn:
            self.case.wait_for_quota()

    def settle(self, at_least):
        """Returns how many pods are placed, once the scheduler has turned down the others as things finally stand."""
        placed = eventually(lambda: self._decided(at_least))[0]
        # It may have turned a pod down before its other pods, or its claim, were there, and not yet have tried again.
        while self.case.drawn & {"pod affinity", "topology spread", "DRA"} and self._would_place_another():
            placed = eventually(lambda more=placed + 1: self._decided(more))[0]
        return placed

    def _would_place_another(self):
        waiting = {pod["metadata"]["labels"].get("role") for pod in self.pods() if outcome_of(pod) != "placed"}
        for template in (role["template"] for role in self.roles()):
            if template["metadata"]["labels"].get("role") in waiting:
                is_placed = (
                    is_within_quota(partial(self._create_pod, template, probe="true")) and eventually(self._probed)[0]
                )
                self.client.request(
                    "DELETE", self.client.path(POD, self.case.project), params={"labelSelector": "probe"}, body=NO_GRACE
                )
                self.case.wait_for_quota()
                if is_placed:
                    return True
        return False

    def _probed(self):
        [probe] = self.client.items(POD, self.case.project, labels="probe")
        assert outcome_of(probe) != "undecided"
        return [outcome_of(probe) == "placed"]

    def _decided(self, at_least):
        found = Counter(map(outcome_of, self.pods()))
        assert not found["undecided"]
        assert found["placed"] >= at_least, found
        waits_in_order = found["unschedulable"] and self.body["spec"].get("podManagementPolicy") == "OrderedReady"
        assert found.total() == self.wanted or waits_in_order or self._was_refused(), found
        return [found["placed"]]

    def _was_refused(self):
        """Whether the quota keeps its controller from creating another pod."""
        if not self.has_controller or "quota" not in self.case.drawn:
            return self.is_over_quota
        metadata = {"name": "next", "namespace": self.case.project, "annotations": self.body["metadata"]["annotations"]}
        pod = {"metadata": metadata, "spec": self.body["spec"]["template"]["spec"]}
        return not is_within_quota(partial(self.client.create, POD, pod, dry_run=True))

    def offers(self):
        """By profile, or "" for its own with less: the size to keep to, and whether it must be recreated."""
        capacity, snapshot = read(self.case)
        if self.has_controller:
            api = self.client.api_of(self.body)
            answer = why_in_cluster(self.client, api, "work", self.case.project, snapshot, capacity)
            smaller, recreated, self.pods_to_delete = (
                answer.smaller,
                answer.smaller_must_be_recreated,
                answer.pods_to_delete,
            )
        else:
            simulation = Simulation(self.case.project, capacity, snapshot)
            submitted = simulation.submit(self.body)
            is_stuck = submitted.workload and submitted.prediction().verdict is not Verdict.READY
            less, others = ways_out(simulation, submitted.workload, submitted.profile) if is_stuck else (None, ())
            answer, smaller, recreated = SimpleNamespace(alternatives=others), less and less.smaller, True
            self.profile = submitted.profile.name if is_stuck else self.profile
        assert self.profile not in [other.name for other in answer.alternatives]
        offers = {other.name: (other.smaller, other.must_be_recreated) for other in answer.alternatives}
        return offers | ({"": (smaller, recreated)} if smaller else {})

    def take(self, profile_name, size, must_be_recreated):
        """Does what the offer says, and returns the workload once all its pods are new and placed."""
        in_place = self.has_controller and not must_be_recreated
        api = in_place and self.client.api_of(self.body)
        body = clone(self.body)
        for holder in (body, *(role["template"] for role in self.roles(body))):
            if profile_name and dig(holder, "metadata", "annotations", NAME) == self.profile:
                holder["metadata"]["annotations"][NAME] = profile_name
        for role in self.roles(body):
            limits = role["template"]["spec"]["containers"][0]["resources"]["limits"]
            for resource, most in (size or {}).items():
                extra = sum(count(resource, Quantity.parse(each.get(resource, 0))) for each in self.case.extras)
                own = count(resource, Quantity.parse(limits.get(resource, str(most))))
                limits[resource] = str(as_quantity(resource, min(own, count(resource, most) - extra)))
        taken, old = Trial(self.case, body), {pod["metadata"]["uid"] for pod in self.pods()}
        if in_place:
            self._change(api, body)
        else:
            self.delete()
            taken.create()

        def has_started():
            pods = taken.pods()
            assert not old & {pod["metadata"]["uid"] for pod in pods}, (profile_name, size, "an old pod is left")
            assert list(map(outcome_of, pods)) == ["placed"] * taken.wanted, (profile_name, size, must_be_recreated)
            return True

        eventually(has_started)
        return taken

    def _change(self, api, body):
        project, limits = self.case.project, body["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]
        patch = [
            {
                "op": "add",
                "path": f"/metadata/annotations/{NAME.replace('/', '~1')}",
                "value": body["metadata"]["annotations"][NAME],
            },
            # As `kubectl apply` does. Without it, an amount that equals the old profile's default is not the user's.
            {
                "op": "add",
                "path": f"/metadata/annotations/{LAST_APPLIED.replace('/', '~1')}",
                "value": json.dumps(body),
            },
            {"op": "add", "path": "/spec/template/spec/containers/0/resources", "value": {"limits": limits}},
        ]
        generation = self.client.patch(api, "work", project, patch)["metadata"]["generation"]
        eventually(lambda: dig(self.client.get(api, "work", project), "status", "observedGeneration") == generation)
        for name in self.pods_to_delete:
            waiting = {"fieldSelector": f"metadata.name={name},spec.nodeName="}
            self.client.request("DELETE", self.client.path(POD, project), params=waiting)
