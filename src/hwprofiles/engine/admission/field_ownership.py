"""Whether the user has since written a value that we once added.

Such a value looks like ours in the object. Only the last-applied annotation or `managedFields` show that it is theirs.
"""

from typing import Any

from hwprofiles.engine.workloads.kinds import Kind
from hwprofiles.engine.workloads.paths import MalformedError, Place
from hwprofiles.engine.workloads.templates import Template, Workload
from hwprofiles.model import names
from hwprofiles.model.finding import FieldPath
from hwprofiles.model.lazy import Lazy
from hwprofiles.model.objects import Json, dig, json_or_none, list_at, map_at, text_at

_BINDING_FIELDS = [("metadata", "annotations", key) for key in (names.PROFILE_NAME, names.REFRESH)]
_RECORD_FIELD = ("f:metadata", "f:annotations", f"f:{names.RECORD}")


class FieldOwnership:
    def __init__(self, incoming: Json, stored: Json, kind: Kind) -> None:
        """`incoming` is the object as it arrived. If it is empty, all that equals the record counts as ours."""
        self._incoming = incoming
        self._kind = kind
        self._stored = stored
        managers = list_at(incoming, "metadata", "managedFields")
        self._appliers = [entry for entry in managers if text_at(entry, "operation") == "Apply"]

    @property
    def declares_record(self) -> bool:
        """The manifest was exported or rendered with our additions in it, and its record says which they are."""
        in_last_applied = text_at(self._last_applied, "metadata", "annotations", names.RECORD)
        return bool(in_last_applied) or any(_owns_record(entry) for entry in self._appliers)

    @Lazy
    def declared(self) -> Workload | None:
        """The manifest of the last client-side apply."""
        if not self._last_applied or self.declares_record:
            return None
        try:
            return Workload(self._last_applied, self._kind)
        except MalformedError:
            return None

    def declared_template(self, template: Template) -> Template | None:
        return self.declared.template(template.title) if self.declared else None

    def revert_entries(self, place: Place, added: Json, displaced: Json, declared: Json) -> None:
        """Removes our entries from a map, and restores those that they displaced."""
        for key in {**added, **displaced}:
            entry, value = place / key, added.get(key)
            if entry.get() != value or (value is not None and declared.get(key) == value):
                continue
            # Whoever wrote a displaced value still owns the field, although it now holds ours.
            if key in displaced or not self.applied_server_side(entry.path):
                entry.set(displaced.get(key))

    def applied_server_side(self, path: FieldPath) -> bool:
        for entry in self._appliers:
            owned = self._owned_part(entry, path)
            if owned is None or _owns_record(entry):
                continue
            # An atomic list or map holds our additions too, except in the very request in which its owner applies it.
            if owned == path or any(self._has_just_applied(entry, part) for part in (owned, *_BINDING_FIELDS)):
                return True
        return False

    @Lazy
    def _last_applied(self) -> Json:
        text = text_at(self._incoming, "metadata", "annotations", names.LAST_APPLIED)
        return map_at(json_or_none(text) if text else None)

    def _has_just_applied(self, entry: Json, path: FieldPath) -> bool:
        """Any other way of changing the field would have taken it from this owner."""
        has_changed = dig(self._incoming, *path) != dig(self._stored, *path)
        return has_changed and self._owned_part(entry, path) == path

    def _owned_part(self, entry: Json, path: FieldPath) -> FieldPath | None:
        """The path itself, or the atomic list or map that it leads into."""
        fields, node = map_at(entry, "fieldsV1"), self._incoming
        for depth, step in enumerate(path):
            if depth and not fields:
                is_atomic = isinstance(node, list) or path[depth - 1] == "nodeSelector"
                return path[:depth] if is_atomic else None
            node = dig(node, step)
            key = f"f:{step}" if isinstance(step, str) else _item_key(fields, node)
            if key not in fields:
                return None
            fields = map_at(fields, key)
        return path


def _owns_record(entry: Json) -> bool:
    return dig(entry, "fieldsV1", *_RECORD_FIELD) is not None


def _item_key(fields: Json, item: Any) -> str:
    """List items are keyed like `k:{"name":"train"}`."""
    for key in fields:
        identity = map_at(json_or_none(key.removeprefix("k:")))
        if identity and all(dig(item, field) == value for field, value in identity.items()):
            return key
    return ""
