"""The nodes that other pods' anti-affinity closes to new pods, and to which pods.

A term that applies to a few projects is written once for each, in digests that only that project's members can compare.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.scheduling.room.digests import FOR_EVERYONE, ProjectNames, digest
from hwprofiles.engine.scheduling.waiting_pods import placeable
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.names import NAMESPACE_NAME_LABEL
from hwprofiles.model.pod_rules import AffinityTerm
from hwprofiles.model.profile_room import AntiAffinity, ClosedNodes, read_mask, written_mask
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
        self._closures: list[_Closure] = []
        for term, holders in capacity.anti_affinity.items():
            key, domains = term.topology_key, dict[bool, set[str]]()
            for name, stays in holders:
                if (node := capacity.node(name)) and key in node.labels:
                    domains.setdefault(stays, set()).add(node.labels[key])
            needs_a_label = any(rule.operator in _PRESENT for rule in term.selector)
            for pods, stays in product(_digested(term, snapshot, projects), domains):
                self._closures.append(_Closure(needs_a_label, replace(pods, stays=stays), key, domains[stays]))
        # A term that needs no label comes first, because leaving it out would make all of a project's answers unknown.
        self._closures.sort(key=lambda each: (each.needs_a_label, repr(each.pods), each.topology_key))
        # Nobody knows yet which nodes these will close.
        waiting = {term for each in placeable(capacity, snapshot) for term in each.shape.anti_affinity}
        self._of_waiting = _shortened(pods for term in waiting for pods in _digested(term, snapshot, projects))

    def on(self, nodes: Sequence[Mapping[str, str]]) -> AntiAffinity:
        """`nodes` has the labels of a status's nodes, in its order."""
        keys = {each.topology_key for each in self._closures}
        columns = {key: [labels.get(key) for labels in nodes] for key in keys}
        present = {key: set(column) for key, column in columns.items()}
        closures = [each for each in self._closures if not present[each.topology_key].isdisjoint(each.domains)]

        def with_nodes(closure: _Closure) -> ClosedNodes:
            places = (place for place, each in enumerate(columns[closure.topology_key]) if each in closure.domains)
            return replace(closure.pods, nodes=written_mask(sum(1 << place for place in places)))

        more = self._of_waiting | _shortened(each.pods for each in closures[_MOST_TERMS:])
        return AntiAffinity(terms=tuple(map(with_nodes, closures[:_MOST_TERMS])), more=tuple(sorted(more)))


def _shortened(terms: Iterable[ClosedNodes]) -> set[str]:
    return {found[:_SHORT] for term in terms for found in term.needs[0]}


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
) -> tuple[dict[bool, int], bool]:
    """Returns the nodes that take no pod with these labels, now and for ever, and whether there may be more."""
    texts = [(), *((key,) for key in labels), *labels.items()]
    uid = project.uid if project else FOR_EVERYONE
    own = {digest(scope, *each) for scope in (FOR_EVERYONE, uid) for each in texts}
    closed = {False: 0, True: 0}
    if not uid:
        return closed, written != AntiAffinity()
    for term in written.terms:
        if not any(map(own.isdisjoint, term.needs)) and own.isdisjoint(term.unless):
            closed[term.stays] |= read_mask(term.nodes)
    return closed, not {each[:_SHORT] for each in own}.isdisjoint(written.more)
