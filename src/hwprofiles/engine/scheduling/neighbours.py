"""Pod affinity, anti-affinity, topology spread and host ports, as kube-scheduler's filters apply them.

Pods that are placed already close nodes. The pod set's own pods limit how many a topology domain takes.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.scheduling.prediction import FitCode
from hwprofiles.engine.scheduling.shape import PodShape
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.names import NAMESPACE_NAME_LABEL
from hwprofiles.model.node import Node
from hwprofiles.model.pod import Pod
from hwprofiles.model.pod_rules import AffinityTerm, Spread
from hwprofiles.model.selectors import NODE_NAME, selects
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import listed

Room = Mapping[str, int]
"""By node name: how many more pods it takes."""


class PodRange(NamedTuple):
    """The fewest and the most pods that are placed, over all choices that the scheduler may make."""

    low: int
    high: int


class DomainLimit(Struct, frozen=True):
    """A rule that the pods of one set have about each other."""

    is_one_for_each: ClassVar[bool] = True

    code: FitCode
    message: str
    domains: Mapping[str, str]
    """By node name, for the nodes that the rule applies to."""

    def placed(self, least: Room, most: Room) -> PodRange:
        """Where each node's room lies between these two."""
        return PodRange(self._count(least), self._count(most))

    def _count(self, room: Room) -> int:
        """At most one in each domain."""
        unlimited = sum(pods for node, pods in room.items() if node not in self.domains)
        return unlimited + sum(map(bool, self.by_domain(room).values()))

    def by_domain(self, room: Room) -> Counter[str]:
        totals: Counter[str] = Counter()
        for node, pods in room.items():
            if node in self.domains:
                totals[self.domains[node]] += pods
        return totals

    def admits_first(self, node: str) -> bool:
        return True

    def on_each_node(self, least: Room, most: Room) -> tuple[Room, Room] | None:
        """The rule as bounds on each node's room. None unless each domain has only one of these nodes."""
        domains = [self.domains[node] for node in most if node in self.domains]
        return self._capped(least, most) if len(set(domains)) == len(domains) else None

    def _capped(self, least: Room, most: Room) -> tuple[Room, Room] | None:
        def capped(room: Room) -> Room:
            return {node: min(pods, 1) if node in self.domains else pods for node, pods in room.items()}

        return capped(least), capped(most)


class _SameDomain(DomainLimit, frozen=True):
    """The first pod goes anywhere, and the others follow it."""

    is_one_for_each: ClassVar[bool] = False

    def placed(self, least: Room, most: Room) -> PodRange:
        surely, possibly = self.by_domain(least), +self.by_domain(most)
        return PodRange(min((surely[domain] for domain in possibly), default=0), max(possibly.values(), default=0))

    def _capped(self, least: Room, most: Room) -> None:
        return None


class _Skew(DomainLimit, frozen=True):
    is_one_for_each: ClassVar[bool] = False

    max_skew: int
    present: Mapping[str, int]
    """The matching pods in each eligible domain."""
    has_too_few_domains: bool

    def _floor(self, added: Mapping[str, int]) -> int:
        if self.has_too_few_domains:
            return 0
        return min((pods + added.get(domain, 0) for domain, pods in self.present.items()), default=0)

    def _headroom(self, floor: int, domain: str) -> int:
        return max(0, floor + self.max_skew - self.present.get(domain, 0))

    def _count(self, room: Room) -> int:
        """Pods are placed until the emptiest domain is full, and the others are `max_skew` above it."""
        totals = self.by_domain(room)
        floor = self._floor(totals)
        return sum(min(pods, self._headroom(floor, domain)) for domain, pods in totals.items())

    def admits_first(self, node: str) -> bool:
        return self._headroom(self._floor({}), self.domains[node]) > 0

    def _capped(self, least: Room, most: Room) -> tuple[Room, Room]:
        def capped(room: Room, floor: int) -> Room:
            return {node: pods and min(pods, self._headroom(floor, self.domains[node])) for node, pods in room.items()}

        return capped(least, self._floor({})), capped(most, self._floor(self.by_domain(most)))


def placed_within(limits: Iterable[DomainLimit], least: Room, most: Room) -> PodRange:
    """Exact for one limit. Several are exact only if all but one say "one on each node"."""
    limits = sorted(limits, key=lambda limit: not limit.is_one_for_each)
    has_first = any(pods and all(limit.admits_first(node) for limit in limits) for node, pods in least.items())
    for limit in list(limits):
        if len(limits) > 1 and (capped := limit.on_each_node(least, most)):
            limits.remove(limit)
            least, most = capped
    ranges = [limit.placed(least, most) for limit in limits] or [PodRange(sum(least.values()), sum(most.values()))]
    return PodRange(
        max(ranges[0].low if len(ranges) == 1 else 0, int(has_first)), min(placed.high for placed in ranges)
    )


class Neighbours:
    """With `ever`, the pods that could leave are taken to have left, unless affinity asks for them."""

    def __init__(
        self, shape: PodShape, nodes: Iterable[str], capacity: Capacity, snapshot: Snapshot, *, ever: bool
    ) -> None:
        self.closed: dict[tuple[FitCode, str], list[str]] = {}
        """The nodes that take none, by the cause. That completes "N nodes are ruled out by"."""
        self.limits: list[DomainLimit] = []
        self._shape = shape
        self._capacity = capacity
        self._snapshot = snapshot
        self._ever = ever
        if not (capacity.anti_affinity or shape.has_pod_rules):
            return
        self._nodes = list(filter(None, map(capacity.node, nodes)))
        self._apply_host_ports()
        self._apply_affinity()
        self._apply_anti_affinity()
        for spread in shape.spread:
            self._apply_spread(spread)

    def selects(self, term: AffinityTerm, pod: Pod | PodShape) -> bool:
        project = self._snapshot.get(Namespace, pod.namespace) if term.namespace_selector else None
        labels = {**(project.labels if project else {}), NAMESPACE_NAME_LABEL: pod.namespace}
        return term.selects(pod.labels, pod.namespace, labels)

    def _placed(self, namespace: str | None = None, *, even_if_leaving: bool = False) -> Iterator[tuple[Pod, Node]]:
        capacity = self._capacity
        for pod in self._snapshot.all(Pod, namespace):
            is_there = not pod.is_finished and (pod.namespace, pod.name) not in capacity.gone
            if is_there and (even_if_leaving or not self._ever or pod.stays_with_node):
                yield from [(pod, node)] if (node := capacity.node(pod.node)) else ()

    def _selected(self, *terms: AffinityTerm, even_if_leaving: bool = False) -> list[Node]:
        """The nodes of the pods that all these terms select."""
        scope = terms[0].namespaces if terms[0].namespace_selector is None else [None]
        placed = (each for namespace in scope for each in self._placed(namespace, even_if_leaving=even_if_leaving))
        return [node for pod, node in placed if all(self.selects(term, pod) for term in terms)]

    def _domains(self, key: str) -> dict[str, str]:
        return {node.name: node.labels[key] for node in self._nodes if key in node.labels}

    def _close(self, code: FitCode, cause: str, nodes: Iterable[str]) -> None:
        for node in nodes:
            self.closed.setdefault((code, cause), []).append(node)

    def _close_domains(self, cause: str, key: str, of: Iterable[Node | None]) -> None:
        taken = {node.labels.get(key) for node in of if node}
        self._close(FitCode.AFFINITY, cause, (node for node, domain in self._domains(key).items() if domain in taken))

    def _apply_host_ports(self) -> None:
        if not (ports := self._shape.host_ports):
            return
        named = f"host port {listed(map(str, ports))}"
        taken = {
            node
            for port, node, stays in self._capacity.host_ports
            if (stays or not self._ever) and any(map(port.conflicts_with, ports))
        }
        names = {node.name: node.name for node in self._nodes}
        self._close(FitCode.HOST_PORT, f"its {named}, which another pod has there", filter(taken.__contains__, names))
        self.limits.append(DomainLimit(FitCode.HOST_PORT, f"Its {named} allows only one of its pods on a node.", names))

    def _apply_affinity(self) -> None:
        if not (terms := self._shape.affinity):
            return
        keys = list(dict.fromkeys(term.topology_key for term in terms))
        partners = self._selected(*terms, even_if_leaving=True)
        wanted = {(key, node.labels[key]) for node in partners for key in keys if key in node.labels}
        is_first = not wanted and all(self.selects(term, self._shape) for term in terms)
        open_nodes = {
            node.name: "/".join(node.labels[key] for key in keys)
            for node in self._nodes
            if all(key in node.labels and (is_first or (key, node.labels[key]) in wanted) for key in keys)
        }
        pods = listed(", ".join(map(str, term.selector)) or "any labels" for term in terms)
        cause = f"its pod affinity, which needs a pod with {pods} in the same {listed(keys)}"
        self._close(FitCode.AFFINITY, cause, (node.name for node in self._nodes if node.name not in open_nodes))
        if is_first:
            message = f"Its pod affinity keeps all its pods in the {listed(keys)} that the first one goes to."
            self.limits.append(_SameDomain(FitCode.AFFINITY, message, open_nodes))

    def _apply_anti_affinity(self) -> None:
        shape, capacity = self._shape, self._capacity
        for term in shape.anti_affinity:
            key = term.topology_key
            self._close_domains(
                f"its pod anti-affinity, since a pod that it avoids is in that {key}", key, self._selected(term)
            )
            if self.selects(term, shape):
                message = f"Its pod anti-affinity allows only one of its pods in each {key}."
                if (limit := DomainLimit(FitCode.AFFINITY, message, self._domains(key))) not in self.limits:
                    self.limits.append(limit)
        for term, holders in capacity.anti_affinity.items():
            if shape.namespace and self.selects(term, shape):
                nodes = (capacity.node(node) for node, stays in holders if stays or not self._ever)
                self._close_domains(f"the anti-affinity of a pod in that {term.topology_key}", term.topology_key, nodes)

    def _apply_spread(self, spread: Spread) -> None:
        key, domains = spread.topology_key, self._domains(spread.topology_key)
        lacking = (node.name for node in self._nodes if node.name not in domains)
        self._close(FitCode.AFFINITY, f"its topology spread, which needs the label {key}", lacking)

        eligible = self._eligible(spread)
        present = dict.fromkeys(eligible.values(), 0)
        # The scheduler counts no pod for an empty selector.
        for pod, node in self._placed(self._shape.namespace) if spread.selector else ():
            if node.name in eligible and not pod.is_terminating and selects(spread.selector, pod.labels):
                present[eligible[node.name]] += 1
        has_too_few = len(present) < spread.min_domains
        if spread.selector and selects(spread.selector, self._shape.labels):
            message = (
                f"Its topology spread lets no {key} have over {spread.max_skew} more of its pods than the emptiest, "
                "also if that one has no room."
            )
            self.limits.append(_Skew(FitCode.AFFINITY, message, domains, spread.max_skew, present, has_too_few))
            return
        most = spread.max_skew + (0 if has_too_few else min(present.values()))
        crowded = (node for node, domain in domains.items() if present.get(domain, 0) > most)
        self._close(FitCode.AFFINITY, f"its topology spread, since that {key} has too many matching pods", crowded)

    def _eligible(self, spread: Spread) -> dict[str, str]:
        """The nodes whose domains count towards the skew, whether or not they have room."""
        shape, keys = self._shape, {each.topology_key for each in self._shape.spread}
        shape = replace(shape, node_rules=tuple(rule for rule in shape.node_rules if rule.code is not FitCode.VOLUME))

        def counts(node: Node) -> bool:
            is_selected = shape.accepts(node.labels, node.name) or not spread.honors_node_affinity
            is_tolerated = not (spread.honors_taints and shape.untolerated(node.taints))
            return keys <= node.labels.keys() and is_tolerated and is_selected

        groups = (group for group in self._capacity.index.groups(keys | shape.label_keys) if counts(group.sample))
        return {node.name: node.labels[spread.topology_key] for group in groups for node in group.nodes}

    def repelling_keys(self, other: PodShape) -> set[str]:
        """The topology keys in whose domains a pod of the other shape leaves no room for this one."""
        shape = self._shape
        keys = {term.topology_key for term in shape.anti_affinity if self.selects(term, other)}
        keys |= {term.topology_key for term in other.anti_affinity if self.selects(term, shape)}
        shares_port = any(port.conflicts_with(own) for port in other.host_ports for own in shape.host_ports)
        return keys | {NODE_NAME} if shares_port else keys

    def depends_on(self, other: PodShape) -> bool:
        """Whether pods of the other shape may open nodes for this one, as well as close them."""
        shape = self._shape
        is_partner = bool(shape.affinity) and all(self.selects(term, other) for term in shape.affinity)
        return is_partner or any(selects(spread.selector, other.labels) for spread in shape.spread)
