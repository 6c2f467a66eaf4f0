"""PersistentVolumeClaims and their volumes, as far as they tie a pod to some nodes."""

from typing import Annotated, ClassVar, Self

from hwprofiles.model.api import ApiKind, At, Stored
from hwprofiles.model.objects import Json, list_at, strings_at
from hwprofiles.model.selectors import Requirement, Selector, node_terms

_ZONE_LABELS = {
    f"{prefix}/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for level in ("zone", "region")
}


class VolumeClaim(Stored, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = ApiKind("", ("v1",), "PersistentVolumeClaim", "persistentvolumeclaims")

    volume: Annotated[str, At("spec", "volumeName")] = ""
    """Empty until it is bound."""
    access_modes: Annotated[tuple[str, ...], At("spec", "accessModes")] = ()
    is_terminating: Annotated[bool, At("metadata", "deletionTimestamp", read=bool)] = False


class Volume(Stored, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = ApiKind("", ("v1",), "PersistentVolume", "persistentvolumes", False)

    node_affinity: tuple[Selector, ...] = ()
    zones: tuple[Selector, ...] = ()
    """Older volumes state their zone in labels, which do not hold for a node that has no zone."""

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        zones = tuple(
            Requirement(_ZONE_LABELS[key], "In", tuple(value.split("__")))
            for key, value in strings_at(raw, "metadata", "labels").items()
            if key in _ZONE_LABELS
        )
        no_zone = tuple(Requirement(key, "DoesNotExist") for key in _ZONE_LABELS)
        terms = node_terms(list_at(raw, "spec", "nodeAffinity", "required", "nodeSelectorTerms"))
        return cls.read(raw, node_affinity=terms, zones=(zones, no_zone) if zones else ())
