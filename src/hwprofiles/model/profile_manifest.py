"""A HardwareProfile as it is stored: its manifest, for the commands that print or change it, and its status."""

from typing import Annotated, ClassVar, Self

from hwprofiles.model.api import HARDWARE_PROFILE, ApiKind, At, Stored
from hwprofiles.model.objects import Json, dig, map_at, text_at
from hwprofiles.model.profile import Profile


class ProfileManifest(Stored, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = HARDWARE_PROFILE

    written: Annotated[Json, At()]

    @property
    def body(self) -> Json:
        """With the namespace that it counts as being in, where its file names none."""
        return self.written | {"metadata": map_at(self.written, "metadata") | {"namespace": self.namespace}}

    @property
    def profile(self) -> Profile:
        return Profile.from_wire(self.body)


class StoredStatus(Stored, frozen=True, kw_only=True):
    """Open Data Hub's CRD prunes the status, so nothing may depend on it."""

    api: ClassVar[ApiKind] = HARDWARE_PROFILE

    uid: Annotated[str, At("metadata", "uid")] = ""
    status: Annotated[Json, At("status")] = {}
    is_current: bool = False
    """Whether it was worked out from today's spec."""

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        status, generation = map_at(raw, "status"), dig(raw, "metadata", "generation")
        return cls.read(raw, is_current=bool(status) and status.get("observedGeneration") == generation)

    @property
    def verdict(self) -> str:
        return text_at(self.status, "verdict") if self.is_current else ""

    @property
    def fits_now(self) -> int | None:
        number = self.status.get("fitsNow")
        return number if isinstance(number, int) else None
