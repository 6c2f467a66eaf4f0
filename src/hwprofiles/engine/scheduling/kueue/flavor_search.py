"""Kueue's choice of flavors for one Workload, step by step as its flavor assigner makes it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from hwprofiles.engine.scheduling.kueue.cohorts import CohortTree, Headroom
from hwprofiles.engine.scheduling.kueue.topology import (
    Domain,
    Domains,
    DomainTree,
    Taken,
    TopologyRequest,
    leaf_for_leader,
)
from hwprofiles.engine.scheduling.placement import pods_within
from hwprofiles.engine.scheduling.prediction import FitCode
from hwprofiles.engine.scheduling.shape import PodSet, PodShape
from hwprofiles.model.amounts import Amounts, added, as_quantity, spelled
from hwprofiles.model.finding import Finding
from hwprofiles.model.kueue import ClusterQueue, ResourceFlavor, ResourceGroup
from hwprofiles.model.selectors import selects
from hwprofiles.model.text import counted, listed, quoted

FlavorResource = tuple[str, str]
_Cursor = dict[tuple[int, int], int]
"""By pod set and resource group: the flavor at which the next attempt starts."""

# Kueue goes round for ever where its attempts never come back to the first flavors together.
_MOST_ATTEMPTS = 256


class PodSetChoice(NamedTuple):
    """What one pod set is given."""

    pod_set: PodSet
    flavors: Mapping[str, ResourceFlavor]
    """By resource."""
    domains: Domains | None = None
    leaves: Mapping[Domain, int] = {}


class FlavorSearch:
    """Admits Workloads one after another to a queue as it is now, or as it would be if it were `idle`."""

    def __init__(
        self,
        queue: ClusterQueue,
        flavors: Mapping[str, ResourceFlavor],
        domains: Mapping[str, Domains],
        tree: CohortTree,
        *,
        idle: bool,
    ) -> None:
        """`domains` has the flavors whose topology can be evaluated."""
        self.obstacles: list[Finding] = []
        """What the latest Workload met on its way, the latest attempt's first."""
        self.met_used_quota = False
        self.may_stall = False
        """A choice took a later attempt, which Kueue may never make."""
        self._queue = queue
        self._flavors = flavors
        self._domains = domains
        self._tree = tree
        self._idle = idle
        self._implies_topology = all(flavor.topology for flavor in flavors.values())
        self._headrooms: dict[tuple[str, str, bool], Headroom] = {}
        self._quota_taken = Counter[FlavorResource]()
        self._nodes_taken: Taken = {}

    def headroom(self, flavor: str, resource: str, *, idle: bool = False) -> Headroom:
        key = (flavor, resource, idle or self._idle)
        if key not in self._headrooms:
            self._headrooms[key] = self._tree.headroom(self._queue, flavor, resource, idle=key[2])
        return self._headrooms[key]

    def choose(self, pod_sets: Sequence[PodSet]) -> list[PodSetChoice] | None:
        """After an attempt that fails, Kueue goes on from the flavors that follow those that it had picked."""
        self.obstacles = []
        tried: list[_Cursor] = []
        cursor: _Cursor = {}
        while cursor not in tried and len(tried) < _MOST_ATTEMPTS:
            tried.append(cursor)
            choices, cursor = self._attempt(pod_sets, cursor)
            if choices and (placed := self.place(choices)):
                self.may_stall |= len(tried) > 1 and _may_lose_its_place(pod_sets)
                return placed
        return None

    def take(self, choices: Sequence[PodSetChoice]) -> None:
        for choice in choices:
            requests, charged = choice.pod_set.shape.requests, choice.pod_set.shape.charged_by_queue
            for resource, flavor in choice.flavors.items():
                self._quota_taken[flavor.name, resource] += charged.get(resource, 0) * choice.pod_set.count
            if choice.domains:
                choice.domains.take(self._nodes_taken, choice.leaves, requests)

    def repeated(self, choice: PodSetChoice, most: int) -> PodSetChoice:
        """The choice for one pod, for as many more as get the same flavors: until one runs out or borrows further."""
        shape = choice.pod_set.shape
        for resource, flavor in choice.flavors.items():
            if amount := shape.charged_by_queue.get(resource):
                room, taken = self.headroom(flavor.name, resource), self._quota_taken[flavor.name, resource]
                limit = min(room.available, room.levels[room.level_of(taken + amount)][0])
                most = min(most, max(1, (limit - taken) // amount))
        if not choice.domains:
            return choice._replace(pod_set=replace(choice.pod_set, count=most))
        free = self._free(choice, choice.domains, shape.requests, self._nodes_taken)
        tree = DomainTree(_room(free, shape.requests), choice.domains.levels, TopologyRequest.of(shape.annotations))
        leaves = tree.place_singly(most)
        return choice._replace(pod_set=replace(choice.pod_set, count=sum(leaves.values())), leaves=leaves)

    def mismatch(self, shape: PodShape, flavor: ResourceFlavor) -> Finding | None:
        request, labels = TopologyRequest.of(shape.annotations), flavor.node_labels
        domains = self._domains.get(flavor.name)
        taints = [taint for taint in flavor.node_taints if taint.blocks_scheduling]
        clashes = [key for key, value in shape.selector.items() if labels.get(key, value) != value]
        # Only the keys that the flavor has count, so a term without any holds.
        terms = [tuple(each for each in term if each.key in labels) for term in shape.node_affinity]
        if request.is_explicit and not flavor.topology:
            problem = "has no topologyName, and the pods ask for a topology. Remove their annotation, or give it one."
        elif flavor.topology and not (request.is_explicit or self._implies_topology):
            problem = (
                "takes only pods that ask for a topology, as the queue also has flavors without one. "
                'Annotate them with kueue.x-k8s.io/podset-unconstrained-topology: "true".'
            )
        elif domains and (unknown := [level for level in request.levels if level not in domains.levels]):
            problem = f"has no topology level {unknown[0]}. Ask for {listed(domains.levels, 'or')}."
        elif untolerated := with_flavors(shape, [flavor]).untolerated(taints):
            problem = f"has the taint {untolerated[0]}, which is not tolerated. Add it to the flavor's tolerations."
        elif clashes:
            problem = f"is for nodes with {clashes[0]}={labels[clashes[0]]}, which the node selector rules out."
        elif terms and not any(selects(term, labels) for term in terms):
            key = next(each.key for each in terms[0] if not each.holds_for(labels))
            problem = f"is for nodes with {key}={labels[key]}, which the node affinity rules out."
        else:
            return None
        return Finding(FitCode.FLAVOR_MISMATCH, f"The flavor {quoted(flavor.name)} {problem}")

    def place(self, choices: Sequence[PodSetChoice]) -> list[PodSetChoice] | None:
        """The same choices with their topology domains."""
        placed, taken = list(choices), dict(self._nodes_taken)
        batches: list[tuple[Domains, list[int]]] = []
        for batch in _batches([choice.pod_set for choice in choices]):
            names = sorted({each.name for index in batch for each in choices[index].flavors.values() if each.topology})
            if len(names) > 1:
                message = (
                    f"The pods need the flavors {listed(map(quoted, names))}, and Kueue allows them only one with a "
                    "topology. Cover all their resources in one resource group."
                )
                self.obstacles.insert(0, Finding(FitCode.FLAVOR_MISMATCH, message))
                return None
            batches += [(self._domains[name], batch) for name in names if name in self._domains]
        for domains, batch in sorted(batches, key=lambda each: each[0].flavor.name):
            # Of two pod sets in a group, the smaller is the leader; of equals, the later.
            order = sorted(batch, key=lambda index: -choices[index].pod_set.count)
            if (leaves := self._leaves([choices[index] for index in order], domains, taken)) is None:
                return None
            for index, share in zip(order, leaves, strict=False):
                placed[index] = choices[index]._replace(domains=domains, leaves=share)
                domains.take(taken, share, choices[index].pod_set.shape.requests)
        return placed

    def _attempt(self, pod_sets: Sequence[PodSet], cursor: _Cursor) -> tuple[list[PodSetChoice] | None, _Cursor]:
        given: list[dict[str, ResourceFlavor]] = [{} for _ in pod_sets]
        quota, pods = Counter[FlavorResource](), Counter[FlavorResource]()
        following: _Cursor = {}
        all_fit = True
        for batch in _batches(pod_sets):
            members, moves = [pod_sets[index] for index in batch], {}
            requests = {resource for member in members for resource in member.shape.charged_by_queue}
            for number, group in enumerate(self._queue.resource_groups):
                if requests.isdisjoint(group.resources):
                    continue
                found = self._scan(members, group, cursor.get((batch[0], number), 0), quota, pods)
                if found is None:
                    return None, following
                flavor, fits, next_start = found
                all_fit &= fits
                moves[batch[0], number] = next_start
                for index, member in zip(batch, members, strict=True):
                    if not member.shape.charged_by_queue.keys().isdisjoint(group.resources):
                        given[index] |= dict.fromkeys(group.resources, flavor)
                    for resource in member.shape.charged_by_queue.keys() & set(group.resources):
                        quota[flavor.name, resource] += member.shape.charged_by_queue[resource] * member.count
                        pods[flavor.name, resource] += member.count
            following |= {key: start for key, start in moves.items() if start}
        return list(map(PodSetChoice, pod_sets, given)) if all_fit else None, following

    def _scan(
        self,
        members: Sequence[PodSet],
        group: ResourceGroup,
        start: int,
        quota: Counter[FlavorResource],
        pods: Counter[FlavorResource],
    ) -> tuple[ResourceFlavor, bool, int] | None:
        """The best flavor, whether it has the quota now, and where the next attempt would start."""
        candidates: list[tuple[bool, int, int]] = []
        flavors = [self._flavors[name] for name in group.flavors]
        for index, flavor in enumerate(flavors[start:], start):
            if mismatch := next(filter(None, (self.mismatch(member.shape, flavor) for member in members)), None):
                self.obstacles.append(mismatch)
                continue
            modes = list(self._modes(members, group, flavor.name, quota, pods))
            if None in modes:
                continue
            waits, borrowing = max(filter(None, modes))
            if not waits and not (borrowing and self._queue.avoids_borrowing):
                return flavor, True, (index + 1) % len(flavors)
            candidates.append((waits, borrowing, index))
        if not candidates:
            return None
        waits, _, index = min(candidates)
        return flavors[index], not waits, 0

    def _modes(
        self,
        members: Sequence[PodSet],
        group: ResourceGroup,
        flavor: str,
        quota: Counter[FlavorResource],
        pods: Counter[FlavorResource],
    ) -> Iterator[tuple[bool, int] | None]:
        """For each resource: whether it must wait for quota, and how far it borrows. None rules the flavor out."""
        subject = f"The ClusterQueue {quoted(self._queue.name)}"
        for resource in group.resources:
            if not (asking := [member for member in members if resource in member.shape.charged_by_queue]):
                continue
            key = (flavor, resource)
            asked = quota[key] + sum(member.shape.charged_by_queue[resource] * member.count for member in asking)
            count = pods[key] + sum(member.count for member in asking)
            takers = "one pod takes" if count == 1 else f"{count} pods that must start together take"
            room, taken = self.headroom(*key), self._quota_taken[key]
            if asked > (most := self.headroom(*key, idle=True).available):
                message = (
                    f"{subject} can have at most {spelled(resource, most)} of the flavor {quoted(flavor)}, borrowing "
                    f"included, and {takers} {as_quantity(resource, asked)}. Ask for less, or raise its nominalQuota."
                )
                self.obstacles.append(Finding(FitCode.QUEUE_TOO_SMALL, message))
                yield None
            elif taken + asked <= room.available:
                yield False, room.borrowing(taken + asked)
            else:
                self.met_used_quota = True
                # `taken` is what the pods that we tried before these would take. The queue still has it.
                need = f"and {takers} {as_quantity(resource, asked)}"
                need = f"enough for only {counted(room.available // asked * count, 'such pod')}" if taken else need
                message = (
                    f"{subject} has {spelled(resource, room.available)} of the flavor {quoted(flavor)} left, {need}. "
                    f"{'Any more' if taken else 'It'} would wait in the queue."
                )
                self.obstacles.append(Finding(FitCode.QUEUE_IN_USE, message))
                # Kueue keeps the flavor as a last resort where the quota is the queue's own or its branch's to reclaim.
                is_own = asked <= room.nominal or room.level_of(taken + asked) < len(room.levels) - 1
                yield (True, room.borrowing(taken + asked)) if is_own else None

    def _free(self, choice: PodSetChoice, domains: Domains, resources: Amounts, taken: Taken) -> dict[Domain, Amounts]:
        return domains.free(with_flavors(choice.pod_set.shape, [domains.flavor]), resources, taken, idle=self._idle)

    def _leaves(self, batch: Sequence[PodSetChoice], domains: Domains, taken: Taken) -> list[dict[Domain, int]] | None:
        """For the workers, and then for their leader if they have one."""
        shape, count = batch[0].pod_set.shape, batch[0].pod_set.count
        request = TopologyRequest.of(shape.annotations)
        leader = batch[1].pod_set.shape.requests if len(batch) > 1 else {}
        free = self._free(batch[0], domains, {**shape.requests, **leader}, taken)
        shares = []
        if leader:
            depth = domains.levels.index(request.required) + 1 if request.required else 0
            if (leaf := leaf_for_leader(free, leader, shape.requests, count, depth)) is None:
                self.obstacles.insert(0, self._no_domain(domains, request, count + 1, None))
                return None
            free[leaf] = added(free[leaf], leader, -1)
            free = {each: amounts for each, amounts in free.items() if each[:depth] == leaf[:depth]}
            shares = [{leaf: 1}]
        tree = DomainTree(_room(free, shape.requests), domains.levels, request)
        if (placed := tree.place(count)) is None:
            self.obstacles.insert(0, self._no_domain(domains, request, count, tree.most))
            return None
        return [placed, *shares]

    def _no_domain(self, domains: Domains, request: TopologyRequest, count: int, most: int | None) -> Finding:
        flavor = domains.flavor
        if label := domains.missing_label():
            message = (
                f"No node of the flavor {quoted(flavor.name)} has the label {label}, a level of its Topology "
                f"{quoted(flavor.topology)}, so Kueue admits nothing to it. Label the nodes, or change the Topology."
            )
            return Finding(FitCode.QUEUE_TOPOLOGY, message)
        where = f" in one {request.required} domain" if request.required else ""
        slices = "".join(f", {size} in each {level} domain" for level, size in request.slices)
        has = "could never hold" if self._idle else "have no room now for"
        pods = "the pod" if count == 1 else f"{counted(count, 'pod')}{where}{slices}"
        if self._nodes_taken:
            has, pods = "would be full after the first pods, with no room for", "another" if count == 1 else pods
        message = (
            f"The ready nodes of the flavor {quoted(flavor.name)} {has} {pods}{f', only {most}' if most else ''}. "
            f"Kueue admits only what fits in its Topology {quoted(flavor.topology)}. "
            f"Ask for less{', or require a wider level' if where and count > 1 else ''}."
        )
        return Finding(FitCode.QUEUE_TOPOLOGY, message)


def with_flavors(shape: PodShape, flavors: Sequence[ResourceFlavor]) -> PodShape:
    """As Kueue leaves a pod that it admits."""
    labels = {key: value for flavor in flavors for key, value in flavor.node_labels.items()}
    tolerations = tuple(toleration for flavor in flavors for toleration in flavor.tolerations)
    return replace(shape, selector={**shape.selector, **labels}, tolerations=shape.tolerations + tolerations)


def _room(free: Mapping[Domain, Amounts], requests: Amounts) -> dict[Domain, int]:
    return {leaf: pods_within(amounts, requests) for leaf, amounts in free.items()}


def _may_lose_its_place(pod_sets: Sequence[PodSet]) -> bool:
    """Kueue looks up where a group's search stopped under any one of its resources, but only in its first pod set."""
    asked = [pod_set.shape.charged_by_queue.keys() for pod_set in pod_sets]
    return any(asked[other] - asked[first] for first, *others in _batches(pod_sets) for other in others)


def _batches(pod_sets: Sequence[PodSet]) -> list[list[int]]:
    """Pod sets with one group name get their flavors and their domain together."""
    batches: dict[object, list[int]] = {}
    for index, pod_set in enumerate(pod_sets):
        batches.setdefault(TopologyRequest.of(pod_set.shape.annotations).group or index, []).append(index)
    return list(batches.values())
