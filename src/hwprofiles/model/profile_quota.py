"""A project's share of one profile's hardware, and the note that a pod carries while it waits for it."""

from datetime import date
from functools import lru_cache
from typing import Annotated, ClassVar, Self

import msgspec
from msgspec import Struct

from hwprofiles.model import names
from hwprofiles.model.api import ApiKind, At, Stored
from hwprofiles.model.objects import Json, condition_in, map_at, text_at

PROFILE_QUOTA = ApiKind("hwprofiles.dev", ("v1",), "ProfileQuota", "profilequotas")

_Count = Annotated[int, msgspec.Meta(ge=0)]


class Budget(Struct, frozen=True, rename="camel", omit_defaults=True):
    gpu_hours: _Count
    since: date | None = None
    """Without it, each calendar month has the whole budget."""


class QuotaLimits(Struct, frozen=True, rename="camel", omit_defaults=True):
    """None is no limit."""

    gpus: _Count | None = None
    per_person: _Count | None = None
    borrow: _Count | None = None
    budget: Budget | None = None


class BudgetCount(Struct, frozen=True):
    """What `usedHours` is the total of."""

    of: str = ""
    since: str = ""
    until: str = ""
    gaps: tuple[str, ...] = ()


class QuotaStatus(Struct, frozen=True, rename="camel"):
    """What the controller counted, for members, who may not read the nodes."""

    observed_generation: int = 0
    used: int = 0
    waiting: int = 0
    people: dict[str, int] = {}
    borrowed: int = 0
    lent: int = 0
    used_hours: float | None = None
    budget: BudgetCount | None = None
    conditions: tuple[Json, ...] = ()


class ProfileQuota(Stored, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = PROFILE_QUOTA

    profile: Annotated[str, At("spec", "profile")] = ""
    """`NAME` or `NAMESPACE/NAME`."""
    resource: Annotated[str, At("spec", "resource")] = ""
    limits: QuotaLimits = QuotaLimits()
    status: QuotaStatus = QuotaStatus()
    generation: Annotated[int, At("metadata", "generation")] = 0
    is_default: bool = False
    """The controller made it, only to hold the status of the profile's default quota."""

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        return cls.read(
            raw,
            limits=msgspec.convert(map_at(raw, "spec"), QuotaLimits),
            status=msgspec.convert(map_at(raw, "status"), QuotaStatus),
            is_default=bool(text_at(raw, "metadata", "labels", names.DEFAULT_QUOTA)),
        )

    @property
    def ready(self) -> Json:
        """Its condition. Empty while the controller has not seen this version."""
        is_observed = self.status.observed_generation >= self.generation
        return condition_in(self.status.conditions, "Ready") if is_observed else {}

    def as_manifest(self) -> Json:
        labels = {"labels": {names.DEFAULT_QUOTA: "true"}} if self.is_default else {}
        resource = {"resource": self.resource} if self.resource else {}
        spec = {"profile": self.profile, **resource, **msgspec.to_builtins(self.limits)}
        return self.api.manifest("", metadata={"name": self.name, "namespace": self.namespace, **labels}, spec=spec)


class EndedPod(Stored, frozen=True, kw_only=True):
    """In a prediction: the pod of this name is taken to have ended, so no quota counts it."""


class QuotaNote(Struct, frozen=True, rename="camel", omit_defaults=True):
    """The annotation that admission writes together with the gate. Only we can change it."""

    kind: str = ""
    name: str = ""
    created: str = ""
    """These three are the workload's, so that a pod which replaces another keeps its place."""
    since: str = ""
    """When the pod was admitted, to the microsecond. Kubernetes' own times have only seconds."""
    group: str = ""
    """The same for all pods that must run together."""
    group_devices: dict[str, int] = {}
    """What they ask for in all, also those that do not exist yet."""
    claims: tuple[str, ...] | None = None
    """Once its gate is removed: the UIDs of the ResourceClaims that were counted."""

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


@lru_cache(maxsize=2**15)
def read_note(text: str) -> QuotaNote:
    try:
        return msgspec.json.decode(text, type=QuotaNote)
    except msgspec.DecodeError:
        return QuotaNote()
