"""The nodes that other pods' anti-affinity closes to new pods, and to which pods.

A term that applies to a few projects is written once for each, in digests that only that project's members can compare.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.scheduling.room.digests import FOR_EVERYONE, ProjectNames, digest
from hwprofiles.engine.scheduling.waiting_pods import placeable, placement_of
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.names import NAMESPACE_NAME_LABEL
from hwprofiles.model.pod_rules import AffinityTerm
from hwprofiles.model.profile_room import AntiAffinity, ClosedNodes, Holder, read_mask, written_mask
from hwprofiles.model.selectors import Requirement, selects
from hwprofiles.model.snapshot import Snapshot

_PRESENT = ("In", "Exists")
_MOST_TERMS = 32
_FEW_PROJECTS = 4
_SHORT = 4
"""The length of a digest that stands for a term that is left out. A chance match only makes an answer unknown."""


class _Closure(NamedTuple):
    needs_a_label: bool
    pods: ClosedNodes
    """Its nodes are filled in for each status."""
    topology_key: str
    domains: set[str]


class ClusterTerms:
    """The anti-affinity terms of all pods, which every status draws on."""

    def __init__(self, capacity: Capacity, snapshot: Snapshot, projects: ProjectNames) -> None:
        domains: dict[tuple[AffinityTerm, Holder], set[str]] = {}
        for term, holder, name in _holders(capacity, snapshot):
            if (node := capacity.node(name)) and term.topology_key in node.labels:
                domains.setdefault((term, holder), set()).add(node.labels[term.topology_key])
        self._closures = [
            _Closure(_needs_a_label(term), replace(pods, holder=holder), term.topology_key, closed)
            for (term, holder), closed in domains.items()
            for pods in _digested(term, snapshot, projects)
        ]
        # A term that needs no label comes first, because leaving it out would make all of a project's answers unknown.
        self._closures.sort(key=lambda each: (each.needs_a_label, repr(each.pods), each.topology_key))

    def on(self, nodes: Sequence[Mapping[str, str]]) -> AntiAffinity:
        """`nodes` has the labels of a status's nodes, in its order."""
        keys = {each.topology_key for each in self._closures}
        columns = {key: [labels.get(key) for labels in nodes] for key in keys}
        present = {key: set(column) for key, column in columns.items()}
        closures = [each for each in self._closures if not present[each.topology_key].isdisjoint(each.domains)]

        def with_nodes(closure: _Closure) -> ClosedNodes:
            places = (place for place, each in enumerate(columns[closure.topology_key]) if each in closure.domains)
            return replace(closure.pods, nodes=written_mask(sum(1 << place for place in places)))

        more = {found[:_SHORT] for each in closures[_MOST_TERMS:] for found in each.pods.needs[0]}
        return AntiAffinity(terms=tuple(map(with_nodes, closures[:_MOST_TERMS])), more=tuple(sorted(more)))


def _holders(capacity: Capacity, snapshot: Snapshot) -> Iterator[tuple[AffinityTerm, Holder, str]]:
    """Each term with the node of its pod, or with each node that a waiting pod may get."""
    for term, placed in capacity.anti_affinity.items():
        yield from ((term, Holder.STAYS_WITH_NODE if stays else Holder.RUNS, node) for node, stays in placed)
    for waiting in (each for each in placeable(capacity, snapshot) if each.shape.anti_affinity):
        nodes = [node for node, pods in placement_of(waiting, capacity, snapshot).room.items() if pods]
        yield from product(waiting.shape.anti_affinity, [Holder.WAITS], nodes)


def _needs_a_label(term: AffinityTerm) -> bool:
    return any(rule.operator in _PRESENT for rule in term.selector)


def _scope(term: AffinityTerm, snapshot: Snapshot) -> tuple[set[str], set[str]]:
    """Returns the UIDs of the namespaces that it applies to. With a namespace selector, also those of the others."""
    inside = {found.uid for name in term.namespaces if (found := snapshot.get(Namespace, name))}
    outside = set[str]()
    for each in snapshot.all(Namespace) if term.namespace_selector is not None else ():
        is_selected = selects(term.namespace_selector or (), {**each.labels, NAMESPACE_NAME_LABEL: each.name})
        (inside if is_selected or each.uid in inside else outside).add(each.uid)
    return inside, outside


def _digested(term: AffinityTerm, snapshot: Snapshot, projects: ProjectNames) -> Iterator[ClosedNodes]:
    inside, outside = snapshot.once((_scope, term.namespaces, term.namespace_selector), lambda: _scope(term, snapshot))
    labels = ((rule.key, value) for rule in term.selector for value in rule.values or ("",))
    if len(inside) <= _FEW_PROJECTS or any(projects.named_by(*label) for label in labels):
        yield from (_with_key(term, uid) for uid in sorted(inside))
        return
    pods = _with_key(term, FOR_EVERYONE)
    if term.namespace_selector is not None and len(outside) < len(inside):
        yield replace(pods, unless=(*pods.unless, *sorted(map(digest, outside))))
    else:
        yield replace(pods, needs=(*pods.needs, tuple(sorted(map(digest, inside)))))


def _with_key(term: AffinityTerm, uid: str) -> ClosedNodes:
    def digests(rule: Requirement) -> tuple[str, ...]:
        return tuple(digest(uid, rule.key, value) for value in rule.values) or (digest(uid, rule.key),)

    needs = tuple(digests(rule) for rule in term.selector if rule.operator in _PRESENT)
    unless = (each for rule in term.selector if rule.operator not in _PRESENT for each in digests(rule))
    return ClosedNodes(nodes="0", needs=needs or ((digest(uid),),), unless=tuple(unless))


def closed_to(
    labels: Mapping[str, str], project: Namespace | None, written: AntiAffinity
) -> tuple[dict[Holder, int], bool]:
    """Returns the nodes that take no pod with these labels, for each kind of holder, and whether more may."""
    texts = [(), *((key,) for key in labels), *labels.items()]
    uid = project.uid if project else FOR_EVERYONE
    own = {digest(scope, *each) for scope in (FOR_EVERYONE, uid) for each in texts}
    closed = dict.fromkeys(Holder, 0)
    if not uid:
        return closed, written != AntiAffinity()
    for term in written.terms:
        if not any(map(own.isdisjoint, term.needs)) and own.isdisjoint(term.unless):
            closed[term.holder] |= read_mask(term.nodes)
    return closed, not {each[:_SHORT] for each in own}.isdisjoint(written.more)
