"""The annotation `hwprofiles.dev/applied`: what we added to a workload, and what that displaced.

This is a stored format. Later versions must read every earlier one; unknown fields are ignored. Fields keep their
order, or applying an unchanged manifest after an upgrade would change its object.
"""

from typing import Self

import msgspec
from msgspec import Struct

from hwprofiles.engine.workloads.templates import Metadata, Template, Workload
from hwprofiles.model import names
from hwprofiles.model.profile import profile_label
from hwprofiles.model.taints import Toleration

FORMAT_VERSION = 1


class AddedAmounts:
    __slots__ = ()
    requests: dict[str, str]
    limits: dict[str, str]

    def amounts(self, side: str) -> dict[str, str]:
        return self.requests if side == "requests" else self.limits


class AddedToSidecar(AddedAmounts, Struct, omit_defaults=True):
    requests: dict[str, str] = {}
    limits: dict[str, str] = {}


class Applied(AddedAmounts, Struct, omit_defaults=True, rename="camel"):
    """What one template got from its profile. `requests` and `limits` are those of its main container."""

    profile: str
    namespace: str
    container: str = ""
    added_container: bool = False
    requests: dict[str, str] = {}
    limits: dict[str, str] = {}
    sidecars: dict[str, AddedToSidecar] = {}
    """What the containers other than the main one got, by their names."""
    claims: dict[str, str] = {}
    """Entries of the pod's `resourceClaims`, each with its ResourceClaimTemplate."""
    container_claims: list[str] = []
    node_selector: dict[str, str] = {}
    displaced_selector: dict[str, str] = {}
    tolerations: list[Toleration] = []
    displaced_tolerations: list[Toleration] = []
    """The user's own that lacked an effect, and were narrowed."""
    priority_class: str = ""
    displaced_priority_class: str = ""
    max_runtime: int = 0
    """The longest `activeDeadlineSeconds` that it was admitted with."""
    added_deadline: bool = False
    defaulted: bool = False
    """Its user named no profile, and this one was the project's default."""
    queued: bool = False
    """The profile owns the workload's queue labels."""
    annotations: dict[str, str] = {}
    labels: dict[str, str] = {}
    displaced_labels: dict[str, str] = {}


class Record(Struct, omit_defaults=True, rename="camel"):
    version: int
    kind: str
    """Controllers copy annotations to what they make, where this record does not apply."""
    templates: dict[str, Applied] = {}
    annotations: dict[str, str] = {}
    labels: dict[str, str] = {}
    displaced_labels: dict[str, str] = {}

    @classmethod
    def blank(cls, workload: Workload) -> Self:
        return cls(FORMAT_VERSION, workload.kind.name)

    def applied_to(self, template: Template) -> Applied | None:
        """A template that was renamed, such as a Ray group, gets the unused entry that has its label's profile."""
        if template.title in self.templates:
            return self.templates[template.title]
        label = template.metadata.label(names.PROFILE_LABEL) if template.metadata else ""
        left = (applied for title, applied in self.templates.items() if template.workload.template(title) is None)
        return next((applied for applied in left if profile_label(applied.profile) == label), None)

    def encode(self) -> str:
        return msgspec.json.encode(self, order="deterministic").decode()


_decoder = msgspec.json.Decoder(Record)


def record_of(workload: Workload | None, level: Metadata | None = None) -> Record | None:
    """None also for one that is unreadable or is for another kind. `level` is for a template's own copy."""
    if workload is None or not (text := (level or workload.metadata).annotation(names.RECORD)):
        return None
    try:
        record = _decoder.decode(text)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return None
    return record if (record.version, record.kind) == (FORMAT_VERSION, workload.kind.name) else None


def keep_main_containers(workload: Workload, record: Record | None) -> None:
    """Each template's main container stays the one that the record names."""
    for template in workload.templates:
        applied = record.applied_to(template) if record else None
        template.admitted_container = applied.container if applied else ""
