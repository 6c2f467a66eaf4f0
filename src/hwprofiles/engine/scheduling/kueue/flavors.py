"""What a queue does with a workload's pods: which it would release now, onto which flavors, and which it ever could."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product

from msgspec.structs import replace

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.scheduling.kueue.flavor_search import FlavorSearch, PodSetChoice, with_flavors
from hwprofiles.engine.scheduling.kueue.queue import Assignment, QueueChain, Route
from hwprofiles.engine.scheduling.kueue.topology import Domain, Domains, TopologyRequest
from hwprofiles.engine.scheduling.placement import times_within
from hwprofiles.engine.scheduling.prediction import UNLIMITED, FitCode, Gap
from hwprofiles.engine.scheduling.shape import Effect, PodSet
from hwprofiles.model.finding import Finding
from hwprofiles.model.kueue import ClusterQueue, ResourceFlavor, Topology
from hwprofiles.model.names import HOSTNAME_LABEL
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted

# Kueue allows 16 groups of 64 flavors. Real queues have one or two groups.
_MOST_ROUTES = 256
# Each is admitted by itself, and a manifest may ask for any number.
_MOST_GANGS = 1000


def assign(
    pod_sets: Sequence[PodSet],
    project: str | None,
    capacity: Capacity,
    snapshot: Snapshot,
    *,
    is_gang: bool,
    gangs: int = 1,
) -> Assignment:
    """A gang's pods are one Workload, or fall into `gangs` equal ones. Any other pod is a Workload of its own."""
    pod_sets = [pod_set for pod_set in pod_sets if pod_set.count > 0]
    if not pod_sets or not pod_sets[0].shape.queue:
        routes = [Route(each.shape, count=each.count, pod_set=each.name) for each in pod_sets]
        return Assignment(admitted=routes, routes=list(routes))
    chain = QueueChain([pod_set.shape for pod_set in pod_sets], project, snapshot)
    result = chain.result
    if chain.queue is None:
        return result
    cohort = chain.queue.cohort
    sharing = (each for each in snapshot.all(ClusterQueue) if each is chain.queue or (cohort and each.cohort == cohort))
    result.pending = sum(each.pending for each in sharing)
    pod_sets = [replace(each, shape=shape) for each, shape in zip(pod_sets, chain.shapes, strict=True)]
    admission = _QueueAdmission(chain, chain.queue, _domains(chain, capacity, snapshot))
    if is_gang:
        gangs = max(1, gangs)
        admission.add([replace(each, count=max(1, each.count // gangs)) for each in pod_sets], gangs)
    else:
        for pod_set in pod_sets:
            admission.add([replace(pod_set, count=1)], pod_set.count)
    admission.note_other_workloads()
    return result


def partially_admitted(pod_set: PodSet, project: str | None, capacity: Capacity, snapshot: Snapshot) -> PodSet:
    """With the most pods that Kueue would admit now, or else with the fewest that it would start with."""

    def is_refused(count: int) -> bool:
        return not assign([replace(pod_set, count=count)], project, capacity, snapshot, is_gang=True).admitted

    if not (pod_set.shape.queue and 0 < pod_set.min_count < pod_set.count < UNLIMITED and is_refused(pod_set.count)):
        return pod_set
    counts = range(pod_set.min_count, pod_set.count)
    count = counts[max(0, bisect_left(counts, True, key=is_refused) - 1)]
    message = f"Kueue may admit it with fewer than its {pod_set.count} pods, so this answer is about {count} of them."
    return replace(pod_set, count=count).with_unchecked(Gap.QUEUE, message, Effect.NONE)


def _domains(chain: QueueChain, capacity: Capacity, snapshot: Snapshot) -> dict[str, Domains]:
    found, result = {}, chain.result
    for flavor in (flavor for flavor in chain.flavors.values() if flavor.topology):
        topology = snapshot.get(Topology, flavor.topology)
        if topology is None or not topology.levels:
            cause = f"its Topology {quoted(flavor.topology)} could not be read"
            result.is_known &= not any(TopologyRequest.of(shape.annotations).levels for shape in chain.shapes)
        elif not capacity.knows_use:
            cause = "the nodes and their pods could not be read"
        elif chain.queue and chain.queue.has_admission_checks:
            cause = "an admission check may first start nodes or pick another cluster"
        else:
            found[flavor.name] = Domains(flavor, topology.levels, capacity)
            result.gaps += islice(_overlooked(flavor, snapshot), 1)
            continue
        message = f"The flavor {quoted(flavor.name)} places pods by topology, which is not evaluated: {cause}."
        result.gaps.append(Finding(Gap.TOPOLOGY, message))
    return found


def _overlooked(flavor: ResourceFlavor, snapshot: Snapshot) -> Iterator[Finding]:
    """Kueue adds up what two flavors have placed on the same nodes only if both their Topologies end in nodes."""

    def ends_in_nodes(each: ResourceFlavor) -> bool:
        topology = snapshot.get(Topology, each.topology)
        return topology is None or topology.levels[-1:] == (HOSTNAME_LABEL,)

    for other in snapshot.all(ResourceFlavor):
        if not other.topology or other.name == flavor.name or (ends_in_nodes(flavor) and ends_in_nodes(other)):
            continue
        may_share = all(other.node_labels.get(key, value) == value for key, value in flavor.node_labels.items())
        held = (item for queue in snapshot.all(ClusterQueue) for item in queue.reserved.items())
        if may_share and any(name == other.name and amount.nanos for (name, _), amount in held):
            message = (
                f"Kueue overlooks the pods of the flavor {quoted(other.name)} on the nodes of {quoted(flavor.name)}, "
                f"so it may admit to a domain that is full. End their Topologies with {HOSTNAME_LABEL}."
            )
            yield Finding(Gap.TOPOLOGY, message)


class _QueueAdmission:
    def __init__(self, chain: QueueChain, queue: ClusterQueue, domains: Mapping[str, Domains]) -> None:
        self._queue = queue
        self._flavors = chain.flavors
        self._result = chain.result
        self._now, self._idle = (
            FlavorSearch(queue, chain.flavors, domains, chain.tree, idle=idle) for idle in (False, True)
        )

    def add(self, workload: Sequence[PodSet], times: int) -> None:
        """That many equal Workloads, one after another."""
        result, is_one_pod = self._result, sum(pod_set.count for pod_set in workload) == 1
        admitted = 0
        while admitted < times and (choices := self._now.choose(workload)):
            if admitted == _MOST_GANGS and not is_one_pod:
                result.gaps.insert(0, Finding(Gap.QUEUE, f"Only the first {admitted} of its groups are evaluated."))
                result.is_known = False
                break
            if is_one_pod:
                choices = [self._now.repeated(choices[0], times - admitted)]
            self._now.take(choices)
            admitted += choices[0].pod_set.count if is_one_pod else 1
            if not result.is_stopped:
                self._release(choices)

        is_possible = self._idle.choose(workload) is not None or admitted > 0
        obstacles = self._idle.obstacles if not is_possible else self._now.obstacles
        # Once a workload may start, a flavor that it can never use is only worth a mention.
        lasting = (FitCode.FLAVOR_MISMATCH, FitCode.QUEUE_TOO_SMALL)
        result.reasons += dict.fromkeys(each for each in obstacles if not is_possible or each.code in lasting)
        if is_possible:
            if admitted < times:
                result.limits += dict.fromkeys(each for each in obstacles if each.code not in lasting)
            result.routes += (route for pod_set in workload for route in self._possible(pod_set, times))

    def note_other_workloads(self) -> None:
        """What depends on other Workloads and controllers, which we do not read."""
        queue, result = self._queue, self._result
        subject = f"The ClusterQueue {quoted(queue.name)}"
        if queue.has_admission_checks:
            message = f"{subject} has admission checks, which may still hold a workload."
            result.gaps.append(Finding(Gap.ADMISSION_CHECKS, message))
        if queue.preempts and result.limits:
            message = f"{subject} may preempt other workloads to admit it sooner, which is not evaluated."
            result.remarks.append(Finding(Gap.PREEMPTION, message))
        if queue.preempts_first and self._now.met_used_quota and result.admitted and not result.limits:
            message = f"{subject} may preempt in another flavor than the one that has room, which is not evaluated."
            result.gaps.append(Finding(Gap.PREEMPTION, message))
        if self._now.may_stall:
            message = (
                f"{subject} has room only in a later flavor. Kueue may never try that one, because the first pods of "
                "the group ask for fewer kinds of resource than the others. Select that flavor's nodes."
            )
            result.gaps.insert(0, Finding(Gap.TOPOLOGY, message))
            result.is_known = False
        if queue.is_strict and queue.pending and result.admitted:
            message = (
                f"{subject} has the quota, but is StrictFIFO and has pending workloads. "
                "Whether they come first is not evaluated."
            )
            result.gaps.insert(0, Finding(Gap.QUEUE_ORDER, message))
            result.is_known = False

    def _release(self, choices: Sequence[PodSetChoice]) -> None:
        admitted = self._result.admitted
        for choice in choices:
            route = self._route(choice)
            for labels, count in _pinned(choice):
                shape = replace(route.shape, selector={**route.shape.selector, **labels})
                for index, each in enumerate(admitted):
                    if (each.pod_set, each.shape, each.flavors) == (route.pod_set, shape, route.flavors):
                        admitted[index] = replace(each, count=each.count + count)
                        break
                else:
                    admitted.append(replace(route, shape=shape, count=count))

    def _possible(self, pod_set: PodSet, times: int) -> Iterator[Route]:
        search, shape = self._idle, pod_set.shape
        groups = [each for each in self._queue.resource_groups if shape.charged_by_queue.keys() & each.resources]
        options = [
            [self._flavors[name] for name in group.flavors if not search.mismatch(shape, self._flavors[name])]
            for group in groups
        ]
        for chosen in islice(product(*options), _MOST_ROUTES):
            flavors = {name: flavor for group, flavor in zip(groups, chosen, strict=True) for name in group.resources}
            choice = PodSetChoice(pod_set, flavors)
            route, wanted = self._route(choice), pod_set.count * times
            most = times_within(route.quota_ever, shape.charged_by_queue)
            if most >= pod_set.count and search.place([choice]):
                yield replace(route, count=min(most, wanted))

    def _route(self, choice: PodSetChoice) -> Route:
        names = {resource: flavor.name for resource, flavor in choice.flavors.items()}
        now, ever = (
            {resource: self._now.headroom(flavor, resource, idle=idle).available for resource, flavor in names.items()}
            for idle in (False, True)
        )
        shape = with_flavors(choice.pod_set.shape, [self._flavors[name] for name in dict.fromkeys(names.values())])
        return Route(shape, names, now, ever, choice.pod_set.count, choice.pod_set.name)


def _pinned(choice: PodSetChoice) -> list[tuple[dict[str, str], int]]:
    """The labels by which Kueue ties pods to their domains, and how many pods get each set of them.

    Where it counted node by node, it has checked all but the pods' rules about each other and their volumes. Without
    those, the required domain says enough, and a large job does not cost a route for each of its nodes.
    """
    shape, domains = choice.pod_set.shape, choice.domains
    if domains is None:
        return [({}, choice.pod_set.count)]
    required, depth = TopologyRequest.of(shape.annotations).required, len(domains.levels)
    has_other_rules = len(shape.node_rules) > bool(shape.node_affinity)
    if domains.ends_in_nodes and not (has_other_rules or shape.has_pod_rules or shape.claims):
        depth = domains.levels.index(required) + 1 if required else 0
    counts = Counter[Domain]()
    for leaf, pods in choice.leaves.items():
        counts[leaf[:depth]] += pods
    return [(dict(zip(domains.levels, domain, strict=False)), pods) for domain, pods in counts.items()]
