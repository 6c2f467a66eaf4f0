"""A DaemonSet, and the nodes that it runs on."""

from typing import Annotated, ClassVar, Self

from hwprofiles.model.api import DAEMON_SET, ApiKind, At, Stored
from hwprofiles.model.node import Node
from hwprofiles.model.objects import Json, map_at
from hwprofiles.model.selectors import NODE_NAME, Selector, node_affinity, selects
from hwprofiles.model.taints import Taint, Toleration, tolerations_at

_POD = ("spec", "template", "spec")
_METADATA = ("name", "namespace", "labels", "annotations", "ownerReferences")


class DaemonSet(Stored, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = DAEMON_SET

    node_selector: Annotated[dict[str, str], At(*_POD, "nodeSelector")] = {}
    terms: Annotated[tuple[Selector, ...], At(*_POD, read=node_affinity)] = ()
    """Its required node affinity: one of the terms must hold in full."""
    tolerations: Annotated[tuple[Toleration, ...], At(*_POD, "tolerations", read=tolerations_at)] = ()
    owner_kind: Annotated[str, At("metadata", "ownerReferences", 0, "kind")] = ""
    manifest: Json = {}
    """What admission reads of it. The rest changes with every pod, and would wake the controller."""

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        metadata = {field: value for field, value in map_at(raw, "metadata").items() if field in _METADATA}
        return cls.read(raw, manifest=cls.api.manifest("", metadata=metadata, spec=map_at(raw, "spec")))

    def selects(self, node: Node) -> bool:
        if not self.node_selector.items() <= node.labels.items():
            return False
        labels = node.labels | {NODE_NAME: node.name}
        return not self.terms or any(term and selects(term, labels) for term in self.terms)

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.tolerations)
