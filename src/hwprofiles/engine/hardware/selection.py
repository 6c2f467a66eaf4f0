"""Whether a pod's own selector and affinity keep it off the nodes that have some labels."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from msgspec import Struct

from hwprofiles.engine.hardware.accelerators import model_labels
from hwprofiles.engine.hardware.clouds import INSTANCE_TYPE
from hwprofiles.model.node import Node
from hwprofiles.model.profile import Profile
from hwprofiles.model.selectors import Selector, equal_to, selects
from hwprofiles.model.snapshot import Snapshot


class _HasLabels(Struct, frozen=True):
    """A test for `Snapshot.select`, which keeps its result until a node changes."""

    labels: frozenset[tuple[str, str]]

    def __call__(self, node: Node) -> bool:
        return self.labels <= node.labels.items()


def ruled_out_by(
    selector: Mapping[str, str],
    affinity: Sequence[Selector],
    labels: Mapping[str, str],
    resources: Iterable[str],
    snapshot: Snapshot,
) -> Selector:
    """The pod's requirements that no node with these `labels` meets. Empty if some node may meet them.

    Two labels may name the same GPU, so a key that is not among the `labels` is compared with the nodes and pools,
    where those are known. Only keys that tell hardware apart count: an autoscaler can start a node in another zone.
    """
    own = equal_to(selector)
    terms = [(*own, *term) for term in affinity] or [own]
    if not (labels and any(terms)) or labels.items() <= selector.items():
        return ()
    keys = {*labels, INSTANCE_TYPE, *(key for resource in resources for key in model_labels(resource))}
    if others := {rule.key for term in terms for rule in term} - keys:
        keys |= others & snapshot.kept(Profile, _selected_keys, lambda: _selected_keys(snapshot))
    if not all(any(rule.key in keys for rule in term) for term in terms):
        return ()
    known = snapshot.select(Node, _HasLabels(frozenset(labels.items())))
    pools = [pool.labels for pool in snapshot.settings.node_pools if labels.items() <= pool.labels.items()]
    if not (known or pools):
        keys, pools = set(labels), [dict(labels)]
    terms = [tuple(rule for rule in term if rule.key in keys) for term in terms]
    # Every candidate has the `labels`, so a term that they contradict holds for none.
    possible = [term for term in terms if all(rule.holds_for(labels) for rule in term if rule.key in labels)]
    candidates = chain(pools, (node.labels for node in known)) if possible else ()
    return () if any(selects(term, each) for each in candidates for term in possible) else terms[0]


def _selected_keys(snapshot: Snapshot) -> set[str]:
    return {key for profile in snapshot.all(Profile) for key in profile.node_selector}
