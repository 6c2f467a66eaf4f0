"""Which of a status's nodes have which labels: how the controller writes that, and how a member looks a label up."""

from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import groupby

from hwprofiles.engine.hardware.clouds import CAPACITY_TYPE_LABELS, CLOUD_MODEL_LABELS, INSTANCE_TYPE
from hwprofiles.engine.scheduling.room.digests import FOR_EVERYONE, ProjectNames, digest
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.names import GPU_CLUSTER
from hwprofiles.model.profile_room import LabelledNodes, NodeLabels, read_mask, written_mask
from hwprofiles.model.selectors import NODE_NAME, Requirement
from hwprofiles.model.snapshot import Snapshot

Label = tuple[str, str]

# Kubernetes, the clouds and the vendors set these from the hardware, so they name no project and no node.
PUBLIC_KEYS = frozenset(
    {
        "topology.kubernetes.io/zone",
        "topology.kubernetes.io/region",
        "kubernetes.io/arch",
        "kubernetes.io/os",
        "nvidia.com/gpu.product",
        "nvidia.com/gpu.memory",
        "amd.com/gpu.product-name",
        INSTANCE_TYPE,
        *CLOUD_MODEL_LABELS,
        *CAPACITY_TYPE_LABELS,
    }
)

_MOST_VALUES = 64
_MOST_DIGESTS = 512
_ANY_KEY = "*"
"""Stands for a key that itself names a project."""


def written_labels(
    nodes: Sequence[Mapping[str, str]], selected: Container[str], public: Container[Label], projects: ProjectNames
) -> NodeLabels:
    """It leaves out the keys that the profile has `selected`, in which all its nodes are alike."""
    masks = {key: _masks_by_value(key, nodes) for key in set[str]().union(*nodes) if key not in selected}
    readable: dict[int, dict[str, str]] = {}
    digests: dict[int, list[str]] = {}
    omitted, private, left = set[str](), set[str](), _MOST_DIGESTS
    for key in sorted(masks, key=lambda key: (len(masks[key]), key)):
        owners = {}
        for value, mask in masks[key].items():
            if key in PUBLIC_KEYS or (key, value) in public:
                readable.setdefault(mask, {})[key] = value
            else:
                owners[value] = projects.named_by(key, value)
        found = [(value, digest(uid, key, value)) for value, uids in owners.items() for uid in uids or [FOR_EVERYONE]]
        marker = _ANY_KEY if projects.named_by(key) else digest(FOR_EVERYONE, key)
        # A GPU cluster's name is its project's choice, and does not say which project that is.
        if not masks[key] or len(found) > left or (found and key == GPU_CLUSTER):
            omitted.add(marker)
            continue
        left -= len(found)
        private.update([marker] if any(owners.values()) else ())
        for value, each in found:
            digests.setdefault(masks[key][value], []).append(each)
    sets = (
        LabelledNodes(
            nodes=written_mask(mask), labels=readable.get(mask, {}), digests=(*sorted(digests.get(mask, ())),)
        )
        for mask in sorted({*readable, *digests})
    )
    return NodeLabels(sets=tuple(sets), omitted_keys=tuple(sorted(omitted)), private_keys=tuple(sorted(private)))


def _masks_by_value(key: str, nodes: Sequence[Mapping[str, str]]) -> dict[str, int]:
    """Empty if the key has too many values, as the host name has in a large pool."""
    values, start = [each.get(key) for each in nodes], 0
    masks: dict[str, int] = {}
    for value, run in groupby(values):
        count = len(list(run))
        if value is not None:
            masks[value] = masks.get(value, 0) | ((1 << count) - 1) << start
        if len(masks) > _MOST_VALUES and key not in PUBLIC_KEYS:
            return {}
        start += count
    return masks


class LabelLookup:
    """What the members of one project can tell from a status's labels."""

    def __init__(self, written: NodeLabels, project: Namespace | None, snapshot: Snapshot) -> None:
        self._written, self._uid = written, project.uid if project else FOR_EVERYONE
        is_project = project and ProjectNames([project], snapshot).named_by("", project.name)
        self._own_name = project.name if project and is_project else None
        self._readable = {label: read_mask(each.nodes) for each in written.sets for label in each.labels.items()}
        self._digests = {found: each.nodes for each in written.sets for found in each.digests}

    def masks(self, asked: Iterable[Label]) -> dict[Label, int]:
        """The nodes that have each readable label, and each of these that can be found."""
        return self._readable | {label: mask for label in asked if (mask := self._mask(*label))}

    def shows(self, rule: Requirement) -> bool:
        """Whether the status tells for every node if the rule holds."""
        if rule.key in PUBLIC_KEYS:
            return True
        names_values = rule.operator in ("In", "NotIn") and rule.key != NODE_NAME
        return names_values and all(self._mask(rule.key, value) is not None for value in rule.values)

    def _mask(self, key: str, value: str) -> int | None:
        """None if some node may have the label although it is not found."""
        if (key, value) in self._readable:
            return self._readable[key, value]
        for uid in (FOR_EVERYONE, self._uid):
            if nodes := self._digests.get(digest(uid, key, value)):
                return read_mask(nodes)
        hidden = (*self._written.omitted_keys, *(() if value == self._own_name else self._written.private_keys))
        return None if _ANY_KEY in hidden or digest(FOR_EVERYONE, key) in hidden else 0
