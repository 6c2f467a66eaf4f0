"""What a person changed in a form, and that alone put onto what is stored.

A form carries what it first showed in its field `shown`, so any replica can tell, whatever was stored meanwhile.
"""

import json
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import msgspec

from hwprofiles.console.context import RequestContext
from hwprofiles.console.forms.fields import Fields, text_of
from hwprofiles.model import names
from hwprofiles.model.objects import Json, map_at, text_at
from hwprofiles.model.profile_annotations import amounts_in
from hwprofiles.model.taints import Toleration

# Lists whose entries are merged one by one, with what tells the entries apart.
_IDENTITIES: dict[str, Callable[[Any], Hashable]] = {
    "identifiers": lambda entry: text_at(entry, "identifier"),
    "tolerations": lambda entry: Toleration.from_json(entry).identity,
}


def shown_in(form: Fields) -> Json:
    try:
        return msgspec.json.decode(form.get("shown", ""), type=dict)
    except (msgspec.DecodeError, RecursionError):
        return {}


def merged(shown: Any, sent: Any, stored: Any, field: str = "") -> Any:
    """`stored`, changed where `sent` differs from `shown`. None stands for a missing field."""
    if sent == shown:
        return stored
    if field in _IDENTITIES:
        return _merged_entries(*(_by_identity(each, field) for each in (shown, sent, stored))) or None
    if field == names.DEFAULT_LIMITS:
        shown, sent, stored = (amounts_in(str(each or "")) or {} for each in (shown, sent, stored))
        limits = merged(shown, sent, stored)
        return json.dumps(limits, sort_keys=True) if limits else None
    if not isinstance(shown if sent is None else sent, dict):
        return sent
    shown, sent, stored = map(map_at, (shown, sent, stored))
    fields = {key: merged(shown.get(key), sent.get(key), stored.get(key), key) for key in {**stored, **sent}}
    return {key: value for key, value in fields.items() if value is not None} or None


def typed_in(ctx: RequestContext, current: Json, sent: Json | None = None) -> Json:
    """For a form of single fields: what it would hold had the person begun from `current`."""
    if not ctx.is_post:
        return current
    form, shown = ctx.form, shown_in(ctx.form)
    sent = sent or {key: key in form if isinstance(now, bool) else text_of(form, key) for key, now in current.items()}
    for field in current:
        if field in shown and shown[field] != sent[field] != current[field] != shown[field]:
            ctx.errors.add(field, "Someone else changed this meanwhile. Save again to replace their change.")
    return {field: merged(shown.get(field), sent[field], current[field]) for field in current}


def _by_identity(entries: Any, field: str) -> dict[Hashable, Any]:
    """A form has a row for each identifier that is listed twice, but one row for equal tolerations."""
    seen: Counter[Hashable] = Counter()
    found: dict[Hashable, Any] = {}
    for entry in entries if isinstance(entries, list) else ():
        seen[identity := _IDENTITIES[field](entry)] += field == "identifiers"
        found[identity, seen[identity]] = entry
    return found


def _merged_entries(shown: dict[Hashable, Any], sent: dict[Hashable, Any], stored: dict[Hashable, Any]) -> list[Any]:
    entries = []
    for key in {**sent, **stored}:
        if key in sent and key in stored:
            entries.append(merged(shown.get(key), sent[key], stored[key]))
        elif key in sent and sent[key] != shown.get(key):
            entries.append(sent[key])
        elif key in stored and key not in shown:
            entries.append(stored[key])
    return entries
