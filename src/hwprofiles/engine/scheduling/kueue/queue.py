"""Follows a LocalQueue to its ClusterQueue, flavors and cohorts, and says what is wrong with them."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from hwprofiles.engine.scheduling.dra.requests import DeviceRequests
from hwprofiles.engine.scheduling.kueue.cohorts import CohortTree
from hwprofiles.engine.scheduling.prediction import FitCode, Gap
from hwprofiles.engine.scheduling.shape import PodShape
from hwprofiles.model.amounts import PODS, Amounts
from hwprofiles.model.api import Stored
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.dra import DeviceRequest, ResourceClaim, class_in
from hwprofiles.model.finding import Finding
from hwprofiles.model.kueue import ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Topology, WorkloadPriorityClass
from hwprofiles.model.kueue_config import quota_rules
from hwprofiles.model.names import NAMESPACE_NAME_LABEL
from hwprofiles.model.selectors import label_selector, selects
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.text import did_you_mean, listed, quoted

_CHAIN = (LocalQueue, ClusterQueue, ResourceFlavor)
_USUAL = frozenset({"cpu", "memory"})


class Route(Struct, frozen=True):
    """One way onto nodes for some of a pod set's pods: a flavor for each resource, or none outside a queue."""

    shape: PodShape
    """With the flavors' labels and tolerations, and the labels of its topology domain."""
    flavors: Mapping[str, str] = {}
    quota_now: Amounts = {}
    quota_ever: Amounts = {}
    count: int = 1
    pod_set: str = ""

    @property
    def name(self) -> str:
        return listed(map(quoted, dict.fromkeys(self.flavors.values())))


class Assignment(Struct, kw_only=True):
    admitted: list[Route] = []
    """What Kueue would release now, in order. Of a gang, all pods or none."""
    routes: list[Route] = []
    """Those that could be taken if other workloads left. A pod set without any is never admitted."""
    reasons: list[Finding] = []
    """Why the queue, or some of its flavors, would never take it; or that the queue is stopped."""
    limits: list[Finding] = []
    """Why no more are admitted now."""
    gaps: list[Finding] = []
    """What was not evaluated, and could keep the pods from starting."""
    remarks: list[Finding] = []
    """What was not evaluated, and could only let more of them start."""
    pending: int = 0
    """The Workloads that wait in the queue, or elsewhere in its cohort."""
    is_known: bool = True
    is_stopped: bool = False


class QueueChain:
    """`queue` is the ClusterQueue, unless the `result` says why it admits none of these pods, or that is not known."""

    def __init__(self, shapes: Sequence[PodShape], project: str | None, snapshot: Snapshot) -> None:
        self.queue: ClusterQueue | None = None
        self.flavors: dict[str, ResourceFlavor] = {}
        self.tree = CohortTree(snapshot)
        self.result = Assignment()
        self.shapes = list(shapes)
        """Once there is a `queue`, they have their `queue_requests`."""
        self._shape = shape = shapes[0]
        self._snapshot = snapshot
        self._rules = quota_rules(snapshot)
        self._uncounted: list[Finding] = []
        if project is None:
            self._unknown(f"Each project has its own LocalQueue {quoted(shape.queue)}. Name a project.")
        elif snapshot.availability(LocalQueue) is Availability.NOT_INSTALLED:
            message = f"Kueue is not installed, so there is no queue {quoted(shape.queue)}. Install it, or pick nodes."
            self.result.reasons.append(Finding(FitCode.KUEUE_NOT_INSTALLED, message))
        elif not any(snapshot.availability(model) is not Availability.NOT_GIVEN for model in _CHAIN):
            self._unknown("The files hold none of Kueue's objects. Add its queues, cohorts and flavors.")
        else:
            self.queue = self._follow(project)

    def _unknown(self, message: str) -> None:
        self.result.is_known = False
        self.result.gaps.append(Finding(Gap.QUEUE, message))

    def _may_read(self, model: type[Stored]) -> bool:
        if self._snapshot.availability(model) is Availability.FORBIDDEN:
            self._unknown(f"The {model.api.resource} could not be listed, so the queue cannot be followed.")
        # An empty list leaves no trace in a dump, and whoever saved the ClusterQueues saved the LocalQueues too.
        elif self._snapshot.availability(model) is Availability.NOT_GIVEN and model is not LocalQueue:
            self._unknown(f"The files hold no {model.api.kind}, so the queue cannot be followed.")
        return self.result.is_known

    def _missing(self, subject: str, model: type[Stored], name: str, namespace: str = "") -> None:
        others = (item.name for item in self._snapshot.all(model, namespace))
        advice = did_you_mean(name, others) or f" Ask {self._snapshot.settings.whom_to_ask} to create it."
        self.result.reasons.append(Finding(FitCode.QUEUE_MISSING, f"{subject}{advice}"))

    def _follow(self, project: str) -> ClusterQueue | None:
        """The ClusterQueue, if it can admit anything from this project."""
        snapshot, name = self._snapshot, self._shape.queue
        if not self._may_read(LocalQueue):
            return None
        if (local := snapshot.get(LocalQueue, name, project)) is None:
            self._missing(f"The project {quoted(project)} has no LocalQueue {quoted(name)}.", LocalQueue, name, project)
            return None
        self._check_stop(local)
        if not self._may_read(ClusterQueue):
            return None
        if (queue := snapshot.get(ClusterQueue, local.cluster_queue)) is None:
            subject = f"The LocalQueue {quoted(name)} leads to the ClusterQueue {quoted(local.cluster_queue)}"
            self._missing(f"{subject}, which does not exist.", ClusterQueue, local.cluster_queue)
            return None
        self._check_stop(queue)
        if queue.inactive:
            self.result.is_stopped = True
            message = f"The ClusterQueue {quoted(queue.name)} is inactive. Kueue says: {queue.inactive}"
            self.result.reasons.append(Finding(FitCode.QUEUE_STOPPED, message))

        known_reasons = len(self.result.reasons)
        self._check_project(queue, project)
        self.shapes = [replace(shape, queue_requests=self._charged(shape)) for shape in self.shapes]
        self._check_coverage(queue)
        if len(self.result.reasons) > known_reasons:
            return None
        self.result.gaps += self._uncounted
        self.result.is_known &= not self._uncounted
        if not self._may_read(ResourceFlavor):
            return None
        self._check_references(queue)
        self._check_cohorts(queue)
        return queue if len(self.result.reasons) == known_reasons else None

    def _check_stop(self, queue: LocalQueue | ClusterQueue) -> None:
        if queue.stopped:
            self.result.is_stopped = True
            message = f"The {queue.api.kind} {quoted(queue.name)} is stopped. It admits again once stopPolicy is None."
            self.result.reasons.append(Finding(FitCode.QUEUE_STOPPED, message))

    def _check_project(self, queue: ClusterQueue, project: str) -> None:
        subject, selector = f"The ClusterQueue {quoted(queue.name)}", queue.namespace_selector
        namespace = self._snapshot.get(Namespace, project)
        if selector is None:
            message = f"{subject} has no namespaceSelector, which admits no project. Set it to {{}} to admit all."
        elif namespace is None and any(each.key != NAMESPACE_NAME_LABEL for each in label_selector(selector)):
            unknown = f"The labels of {quoted(project)} are unknown, so the queue's namespaceSelector is not checked."
            self.result.gaps.append(Finding(Gap.QUEUE, unknown))
            return
        elif selects(
            label_selector(selector), (namespace.labels if namespace else {}) | {NAMESPACE_NAME_LABEL: project}
        ):
            return
        else:
            message = (
                f"{subject} does not admit the project {quoted(project)}: its namespaceSelector is {quoted(selector)}. "
                "Label the namespace to match, or use another queue."
            )
        self.result.reasons.append(Finding(FitCode.QUEUE_EXCLUDES_PROJECT, message))

    def _check_references(self, queue: ClusterQueue) -> None:
        snapshot, priority = self._snapshot, self._shape.queue_priority
        subject = f"The ClusterQueue {quoted(queue.name)} is inactive: it"
        for name in (name for group in queue.resource_groups for name in group.flavors):
            if (flavor := snapshot.get(ResourceFlavor, name)) is None:
                self._missing(f"{subject} has no ResourceFlavor {quoted(name)}.", ResourceFlavor, name)
                continue
            self.flavors[name] = flavor
            if flavor.topology and snapshot.knows(Topology) and snapshot.get(Topology, flavor.topology) is None:
                self._missing(f"{subject} has no Topology {quoted(flavor.topology)}.", Topology, flavor.topology)
        if priority and snapshot.get(WorkloadPriorityClass, priority) is None:
            if snapshot.knows(WorkloadPriorityClass):
                self._missing(f"There is no WorkloadPriorityClass {quoted(priority)}.", WorkloadPriorityClass, priority)
            else:
                message = f"Whether the WorkloadPriorityClass {quoted(priority)} exists is unknown."
                is_hidden = snapshot.availability(WorkloadPriorityClass) is Availability.FORBIDDEN
                (self.result.gaps if is_hidden else self.result.remarks).append(Finding(Gap.QUEUE, message))

    def _charged(self, shape: PodShape) -> Amounts:
        """What one pod takes from the queue. A DeviceClass counts under the name that `deviceClassMappings` gives."""
        requests, amounts, rules = DeviceRequests(shape, self._snapshot), Counter(shape.requests), self._rules
        if shape.claims:
            self.result.reasons += requests.obstacles
            self._uncounted += requests.unknown
        for resource, request in requests.by_name.items():
            device_class = request.alternatives[0].device_class
            if rules and device_class in rules.device_classes and not class_in(resource):
                amounts.update(self._mapped(device_class, amounts.pop(resource)))
        for claim in (*requests.allocated, *requests.to_allocate):
            subject = f"the {claim.api.kind} {quoted(claim.name)}"
            if isinstance(claim, ResourceClaim) and claim.owner_kind != "Pod":
                message = f"Kueue admits no pod that names {subject}. Use a ResourceClaimTemplate."
                self.result.reasons.append(Finding(FitCode.QUEUE_REFUSES_CLAIM, message))
                continue
            for request in claim.requests:
                if feature := _unsupported(request):
                    message = f"Kueue cannot count {feature}, which {subject} has. Ask for an exact count."
                    self.result.reasons.append(Finding(FitCode.QUEUE_REFUSES_CLAIM, message))
                else:
                    amounts.update(
                        self._mapped(request.alternatives[0].device_class, request.alternatives[0].count or 0)
                    )
        return amounts

    def _mapped(self, device_class: str, devices: int) -> Amounts:
        subject = f"the DeviceClass {quoted(device_class)}"
        if self._rules is None:
            message = (
                f"Kueue admits claims on {subject} only if its configuration, which was not read, maps that class."
            )
            self._uncounted.append(Finding(Gap.QUEUE, message))
        elif device_class in self._rules.measured_classes:
            message = f"Kueue counts {subject} by its devices' counters or capacity, which is not evaluated."
            self._uncounted.append(Finding(Gap.QUEUE, message))
        elif resource := self._rules.device_classes.get(device_class):
            return {resource: devices}
        else:
            message = (
                f"Kueue has no quota name for {subject}, so it never admits the claim. "
                "Add the class to resources.deviceClassMappings in Kueue's configuration."
            )
            self.result.reasons.append(Finding(FitCode.QUEUE_REFUSES_CLAIM, message))
        return {}

    def _check_coverage(self, queue: ClusterQueue) -> None:
        covered = {resource for group in queue.resource_groups for resource in group.resources}
        resources = dict.fromkeys(resource for shape in self.shapes for resource in shape.charged_by_queue)
        uncovered = [resource for resource in resources if resource not in covered | {PODS}]
        if rules := self._rules:
            mapped = rules.device_classes.values()  # Kueue adds these after it has dropped what it excludes.
            uncovered = [each for each in uncovered if each in mapped or not rules.ignores(each)]
            uncovered = [] if rules.ignores_undeclared else uncovered
            # Their quota is not what their amounts suggest.
            differing = [
                each for each in resources if rules.transforms(each) or (rules.ignores(each) and each in covered)
            ]
            if differing and not uncovered:
                self._unknown(
                    f"Kueue's configuration changes how {listed(differing)} is counted, which is not evaluated."
                )
        # Nearly every pod asks for these two, so a queue with neither is likely meant to ignore them.
        if uncovered and not rules and covered.isdisjoint(_USUAL) and _USUAL.issuperset(uncovered):
            self._unknown(
                f"The ClusterQueue {quoted(queue.name)} does not cover {listed(uncovered)}. Kueue admits this only if "
                "its configuration, which could not be read, has quotaCheckStrategy: IgnoreUndeclared, "
                "excludeResourcePrefixes or transformations for that."
            )
        elif uncovered:
            unless = "" if rules else ", unless its configuration ignores or transforms that resource"
            message = (
                f"The ClusterQueue {quoted(queue.name)} does not cover {listed(uncovered)}, so Kueue never admits it"
                f"{unless}. Add that to its coveredResources, or use another queue."
            )
            self.result.reasons.append(Finding(FitCode.NOT_COVERED, message))

    def _check_cohorts(self, queue: ClusterQueue) -> None:
        if self.tree.has_cycle_above(queue):
            message = f"The cohorts above {quoted(queue.name)} form a cycle, so nothing is admitted. Fix a parentName."
            self.result.reasons.append(Finding(FitCode.COHORT_CYCLE, message))
            return
        if queue.cohort and self._snapshot.availability(Cohort) is Availability.FORBIDDEN:
            message = "The cohorts could not be listed, so their own quota is not counted."
            self.result.remarks.append(Finding(Gap.QUEUE, message))


def _unsupported(request: DeviceRequest) -> str:
    first = request.alternatives[0]
    if request.is_first_available:
        return "firstAvailable"
    return "adminAccess" if first.admin_access else "" if first.count else "an allocationMode other than ExactCount"
