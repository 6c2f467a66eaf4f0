"""What Kubernetes' components have reported about an object."""

from typing import Annotated, ClassVar, Self

from msgspec import Struct

from hwprofiles.model.api import EVENT, ApiKind, At, Stored
from hwprofiles.model.objects import Json, name_of, text_at

_TIMES = (("series", "lastObservedTime"), ("lastTimestamp",), ("eventTime",), ("metadata", "creationTimestamp"))


class Event(Stored, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = EVENT

    subject_kind: Annotated[str, At("involvedObject", "kind")] = ""
    subject_name: Annotated[str, At("involvedObject", "name")] = ""
    subject_uid: Annotated[str, At("involvedObject", "uid")] = ""
    reason: Annotated[str, At("reason")] = ""
    message: str = ""
    source: str = ""
    is_warning: bool = False
    last_seen: str = ""
    """RFC 3339 in UTC, so that it sorts as text."""

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        return cls.read(
            raw,
            message=text_at(raw, "message").strip(),
            source=text_at(raw, "source", "component") or text_at(raw, "reportingComponent"),
            is_warning=text_at(raw, "type") == "Warning",
            last_seen=next(filter(None, (text_at(raw, *path) for path in _TIMES)), ""),
        )

    def is_about(self, body: Json) -> bool:
        """Events outlive their object, and a StatefulSet's next pod has the same name."""
        uid = text_at(body, "metadata", "uid")
        is_same = not (uid and self.subject_uid) or uid == self.subject_uid
        return is_same and (self.subject_kind, self.subject_name) == (body.get("kind"), name_of(body))


class NewEvent(Struct, frozen=True):
    """An Event that we are to write."""

    reason: str
    message: str
    is_warning: bool = False
