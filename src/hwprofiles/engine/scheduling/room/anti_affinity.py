"""The nodes that running pods' anti-affinity closes to new pods, and to which pods.

A term is written once for each project that it applies to, in digests that only that project's members can compare.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.scheduling.room.digests import FOR_EVERYONE, ProjectNames, digest
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.names import NAMESPACE_NAME_LABEL
from hwprofiles.model.pod_rules import AffinityTerm
from hwprofiles.model.profile_room import AntiAffinity, ClosedNodes, read_mask, written_mask
from hwprofiles.model.selectors import Requirement, selects
from hwprofiles.model.snapshot import Snapshot

_PRESENT = ("In", "Exists")
_MOST_TERMS = 32
_SHORT = 4
"""The length of a digest that stands for a term that is left out. A chance match only makes an answer unknown."""


class _Closure(NamedTuple):
    needs_a_label: bool
    pods: ClosedNodes
    """Without its nodes, whose places differ from one status to the next."""
    topology_key: str
    domains: set[str]


class RunningTerms:
    """Those of the whole cluster, which all statuses share."""

    def __init__(self, capacity: Capacity, snapshot: Snapshot, projects: ProjectNames) -> None:
        self._closures: list[_Closure] = []
        for term, holders in capacity.anti_affinity.items():
            key, domains = term.topology_key, dict[bool, set[str]]()
            for name, stays in holders:
                if (node := capacity.node(name)) and key in node.labels:
                    domains.setdefault(stays, set()).add(node.labels[key])
            needs_a_label = any(rule.operator in _PRESENT for rule in term.selector)
            for uid, stays in product(_scopes(term, snapshot, projects), domains):
                self._closures.append(_Closure(needs_a_label, _digested(term, uid, stays), key, domains[stays]))
        # Those that apply to any pod of a project come first, because leaving one out makes all its answers unknown.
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


def _scopes(term: AffinityTerm, snapshot: Snapshot, projects: ProjectNames) -> Iterator[str]:
    """The UIDs of the namespaces to whose pods it applies."""
    labels = ((rule.key, value) for rule in term.selector for value in rule.values or ("",))
    if term.namespace_selector == () and not any(projects.named_by(*label) for label in labels):
        yield FOR_EVERYONE
        return
    yield from (found.uid for name in term.namespaces if (found := snapshot.get(Namespace, name)))
    for each in snapshot.all(Namespace) if term.namespace_selector is not None else ():
        if selects(term.namespace_selector or (), {**each.labels, NAMESPACE_NAME_LABEL: each.name}):
            yield each.uid


def _digested(term: AffinityTerm, uid: str, stays: bool) -> ClosedNodes:
    def digests(rule: Requirement) -> tuple[str, ...]:
        return tuple(digest(uid, rule.key, value) for value in rule.values) or (digest(uid, rule.key),)

    needs = tuple(digests(rule) for rule in term.selector if rule.operator in _PRESENT)
    unless = (each for rule in term.selector if rule.operator not in _PRESENT for each in digests(rule))
    return ClosedNodes(nodes="0", needs=needs or ((digest(uid),),), unless=tuple(unless), stays=stays)


def closed_to(
    labels: Mapping[str, str], project: Namespace | None, written: AntiAffinity
) -> tuple[dict[bool, int], bool]:
    """The nodes that take no pod with these labels, by whether that is for ever. And whether there may be more."""
    texts = [(), *((key,) for key in labels), *labels.items()]
    uid = project.uid if project else FOR_EVERYONE
    own = {digest(scope, *each) for scope in (FOR_EVERYONE, uid) for each in texts}
    closed = {False: 0, True: 0}
    for term in written.terms:
        if not any(map(own.isdisjoint, term.needs)) and own.isdisjoint(term.unless):
            closed[term.stays] |= read_mask(term.nodes)
    cannot_compare = not uid and bool(written.terms)
    return closed, cannot_compare or not {each[:_SHORT] for each in own}.isdisjoint(written.more)
