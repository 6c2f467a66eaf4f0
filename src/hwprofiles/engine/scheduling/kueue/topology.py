"""Kueue's topology-aware scheduling: whether pods fit in the domains of a flavor's Topology, and in which.

Kueue places one pod set after another and never goes back, so where the first lands decides whether the next fits.
The order of domains here is therefore Kueue's own.
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.index import Group
from hwprofiles.engine.scheduling.placement import pods_within
from hwprofiles.engine.scheduling.shape import PodShape
from hwprofiles.model.amounts import Amounts, added
from hwprofiles.model.kueue import ResourceFlavor
from hwprofiles.model.names import HOSTNAME_LABEL
from hwprofiles.model.objects import dig, text_at

_PREFIX = "kueue.x-k8s.io/podset-"

Domain = tuple[str, ...]
"""The values of the levels' labels, widest first. One with a value for every level is a leaf."""
Taken = dict[object, Amounts]
"""What the pods placed so far hold, by leaf."""


class TopologyRequest(Struct, frozen=True):
    """What a pod template's annotations ask for. A pod set without them is unconstrained."""

    required: str = ""
    preferred: str = ""
    slices: tuple[tuple[str, int], ...] = ()
    """Levels, widest first, each with the number of pods that must share one of its domains."""
    group: str = ""
    is_explicit: bool = False

    @classmethod
    def of(cls, annotations: Mapping[str, str]) -> Self:
        def given(name: str) -> str:
            return annotations.get(_PREFIX + name, "")

        required, preferred = given("required-topology"), given("preferred-topology")
        slices = _layers(given("slice-required-topology-constraints"))
        if (level := given("slice-required-topology")) and (size := given("slice-size")[:9]).isdecimal():
            slices = ((level, max(1, int(size))),)
        is_explicit = bool(required or preferred or slices or given("unconstrained-topology"))
        return cls(required, preferred, slices, given("group-name") if required or preferred else "", is_explicit)

    @property
    def levels(self) -> list[str]:
        return [level for level in (self.required, self.preferred, *dict(self.slices)) if level]


class Domains:
    """The ready nodes with a flavor's labels and a label for every level."""

    def __init__(self, flavor: ResourceFlavor, levels: tuple[str, ...], capacity: Capacity) -> None:
        self.flavor = flavor
        self.levels = levels
        self.ends_in_nodes = levels[-1] == HOSTNAME_LABEL
        """Otherwise Kueue adds up each leaf's nodes, and ignores their taints and the pod's selector."""
        self._capacity = capacity

    def missing_label(self) -> str:
        """A level that leaves the flavor's nodes without any domain."""
        nodes = [group.sample for group in self._capacity.index.groups([*self.flavor.node_labels, *self.levels])]
        nodes = [node for node in nodes if self.flavor.node_labels.items() <= node.labels.items()]
        return next((key for key in self.levels if nodes and not any(key in node.labels for node in nodes)), "")

    def free(self, shape: PodShape, resources: Iterable[str], taken: Taken, *, idle: bool) -> dict[Domain, Amounts]:
        """For each leaf that is open to the pod."""
        resources, leaves = list(resources), dict[Domain, Amounts]()
        own = replace(shape, node_rules=tuple(rule for rule in shape.node_rules if rule.is_own_affinity))
        keys = {*self.flavor.node_labels, *shape.label_keys, *self.levels}
        for group in filter(self._has, self._capacity.index.groups(keys)):
            leaf = tuple(group.sample.labels[level] for level in self.levels)
            totals = {name: sum(self._capacity.free(group, name, ever=idle)) for name in resources}
            if not self.ends_in_nodes or own.may_run_on(group.sample):
                leaves[leaf] = added(leaves.get(leaf, {}), totals)
        if not taken:
            return leaves
        return {leaf: added(free, taken.get(self._key(leaf), {}), -1) for leaf, free in leaves.items()}

    def take(self, taken: Taken, placed: Mapping[Domain, int], requests: Amounts) -> None:
        for leaf, pods in placed.items():
            taken[self._key(leaf)] = added(taken.get(self._key(leaf), {}), requests, pods)

    def _key(self, leaf: Domain) -> object:
        """Flavors that lead to the same node share its room."""
        return leaf[-1] if self.ends_in_nodes else (self.flavor.name, leaf)

    def _has(self, group: Group) -> bool:
        node = group.sample
        is_labelled = self.flavor.node_labels.items() <= node.labels.items() and node.labels.keys() >= {*self.levels}
        return is_labelled and node.is_ready and not node.is_cordoned


class DomainTree:
    """How many pods of one pod set each domain has room for."""

    def __init__(self, room: Mapping[Domain, int], levels: Sequence[str], request: TopologyRequest) -> None:
        self._depth = len(levels)
        self._request = request
        self._is_unconstrained = not (request.required or request.preferred)
        self._asked_depth = levels.index(request.required or request.preferred or levels[-1]) + 1
        self._sizes = {levels.index(level) + 1: size for level, size in request.slices} or {self._depth: 1}
        if self._is_unconstrained and request.slices:
            self._asked_depth = 1
        self._pods = Counter(room)
        self._usable = Counter[Domain]()
        """Without the pods that would leave a slice incomplete."""
        self._children: dict[Domain, list[Domain]] = {}
        domains: Iterable[Domain] = room
        for depth in range(self._depth, 0, -1):
            parents: dict[Domain, list[Domain]] = {}
            for domain in domains:
                whole = self._pods[domain] if depth == self._depth else self._usable[domain]
                self._usable[domain] = whole - whole % self._sizes.get(depth, 1)
                self._usable[domain[:-1]] += self._usable[domain]
                self._pods[domain[:-1]] += self._pods[domain]
                parents.setdefault(domain[:-1], []).append(domain)
            self._children |= parents
            domains = parents

    @property
    def most(self) -> int:
        """The largest pod set that would fit."""
        depth = self._asked_depth if self._request.required else 0
        return max((self._usable[domain] for domain in self._at(depth)), default=0)

    def place(self, count: int) -> dict[Domain, int] | None:
        """The pods for each leaf."""
        if count > self.most:
            return None
        depth = self._asked_depth
        while True:
            domains = self._sorted(self._at(depth))
            if whole := [domain for domain in domains if self._usable[domain] >= count]:
                placed = {min(whole, key=self._usable.__getitem__): count}
                break
            if depth == 1 or self._is_unconstrained:
                placed = self._fill(domains, count)
                break
            depth -= 1
        for depth_now in range(depth, self._depth):
            if depth_now < min(self._sizes):
                placed = self._fill(self._sorted(child for each in placed for child in self._children[each]), count)
            else:
                # Below the slices' level, pods stay in the domain that their slice was given.
                shares = (self._fill(self._sorted(self._children[each]), pods) for each, pods in placed.items())
                placed = {child: pods for share in shares for child, pods in share.items()}
        return placed

    def place_singly(self, count: int) -> dict[Domain, int]:
        """As many as fit of pods that are each a Workload. Each goes to the fullest domain that has room for it."""

        def order(leaf: Domain) -> list[tuple[int, Domain]]:
            return [(self._pods[leaf[:depth]], leaf[:depth]) for depth in range(self._asked_depth, self._depth + 1)]

        placed = {}
        for leaf in sorted(self._at(self._depth), key=order):
            if pods := min(count, self._pods[leaf]):
                placed[leaf] = pods
                count -= pods
        return placed

    def _at(self, depth: int) -> list[Domain]:
        return [domain for domain in self._usable if len(domain) == depth]

    def _sorted(self, domains: Iterable[Domain]) -> list[Domain]:
        """Unconstrained pods fill the fullest domains first; others take as few domains as they can."""

        def order(domain: Domain) -> tuple[int, int, Domain]:
            slices = self._usable[domain] if len(domain) <= min(self._sizes) else 0
            return slices if self._is_unconstrained else -slices, self._pods[domain], domain

        return sorted(domains, key=order)

    def _fill(self, domains: list[Domain], count: int) -> dict[Domain, int]:
        placed = {}
        for index, domain in enumerate(domains):
            if self._usable[domain] >= count:
                fitting = (each for each in domains[index:] if self._usable[each] >= count)
                placed[domain if self._is_unconstrained else min(fitting, key=self._usable.__getitem__)] = count
                break
            if self._usable[domain]:
                placed[domain] = self._usable[domain]
                count -= self._usable[domain]
        return placed


def leaf_for_leader(
    free: Mapping[Domain, Amounts], leader: Amounts, workers: Amounts, count: int, depth: int
) -> Domain | None:
    """The leaf where a leader displaces the fewest workers, in the smallest domain of that depth that holds all."""
    room = Counter[Domain]()
    cheapest: dict[Domain, tuple[int, Domain]] = {}
    for leaf, amounts in free.items():
        domain, pods = leaf[:depth], pods_within(amounts, workers)
        room[domain] += pods
        if pods_within(amounts, leader):
            cost = (pods - pods_within(added(amounts, leader, -1), workers), leaf)
            cheapest[domain] = min(cost, cheapest.get(domain, cost))
    left = ((room[domain] - cost, leaf) for domain, (cost, leaf) in cheapest.items())
    return min((each for each in left if each[0] >= count), default=(0, None))[1]


def _layers(text: str) -> tuple[tuple[str, int], ...]:
    try:
        layers = json.loads(text or "[]")
    except (ValueError, RecursionError):
        return ()  # Kueue's webhook refuses it.
    sizes = ((text_at(layer, "topology"), dig(layer, "size")) for layer in (layers if isinstance(layers, list) else ()))
    return tuple((level, size) for level, size in sizes if level and isinstance(size, int) and size > 0)
