"""Kubernetes objects as plain JSON, read without trusting their shape."""

import json
from collections.abc import Iterable
from typing import Any

import msgspec

Json = dict[str, Any]


def dig(value: Any, *path: str | int) -> Any:
    """What stands at a path, or None where the path ends early or runs into another type."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def map_at(value: Any, *path: str | int) -> Json:
    found = dig(value, *path)
    return found if isinstance(found, dict) else {}


def list_at(value: Any, *path: str | int) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def text_at(value: Any, *path: str | int) -> str:
    found = dig(value, *path)
    return found if isinstance(found, str) else ""


def strings_at(value: Any, *path: str | int) -> dict[str, str]:
    return {key: item for key, item in map_at(value, *path).items() if isinstance(item, str)}


def texts_at(value: Any, *path: str | int) -> tuple[str, ...]:
    return tuple(item for item in list_at(value, *path) if isinstance(item, str))


def int_at(value: Any, *path: str | int, default: int = 0) -> int:
    found = dig(value, *path)
    return found if isinstance(found, int) else default


def json_or_none(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def packed(value: Any) -> bytes:
    """As JSON, to be kept. The copy drops the spare room of the encoder's buffer."""
    return bytes(memoryview(msgspec.json.encode(value)))


def clone(value: Any) -> Any:
    """A deep copy of JSON data, many times quicker than `copy.deepcopy`."""
    return msgspec.to_builtins(value)


def name_of(body: Json) -> str:
    return text_at(body, "metadata", "name")


def namespace_of(body: Json) -> str:
    return text_at(body, "metadata", "namespace")


def controller_of(body: Json) -> Json | None:
    """The reference to the owner that controls it."""
    owners = list_at(body, "metadata", "ownerReferences")
    return next((owner for owner in owners if dig(owner, "controller") is True), None)


def json_patch(before: Any, after: Any, pointer: str = "") -> list[Json]:
    """Touches only what differs, so that numbers and fields which we don't understand stay as they were sent."""
    patch: list[Json] = []
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before.keys() - after.keys():
            patch.append({"op": "remove", "path": _child(pointer, key)})
        for key, value in after.items():
            if key not in before:
                patch.append({"op": "add", "path": _child(pointer, key), "value": value})
            elif before[key] != value:
                patch += json_patch(before[key], value, _child(pointer, key))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, (old, new) in enumerate(zip(before, after, strict=True)):
            patch += json_patch(old, new, f"{pointer}/{index}")
    elif before != after:
        patch.append({"op": "replace", "path": pointer, "value": after})
    return patch


def _child(pointer: str, key: str) -> str:
    return f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"


def condition_in(conditions: Iterable[Json], condition_type: str) -> Json:
    return next((entry for entry in conditions if dig(entry, "type") == condition_type), {})


def condition_of(body: Json, condition_type: str) -> Json:
    return condition_in(list_at(body, "status", "conditions"), condition_type)


def is_true(body: Json, condition_type: str) -> bool:
    return condition_of(body, condition_type).get("status") == "True"


def condition(condition_type: str, status: bool | None, reason: str, message: str) -> Json:
    spelt = "Unknown" if status is None else str(status)
    return {"type": condition_type, "status": spelt, "reason": reason, "message": message}


def set_conditions(before: Iterable[Json], conditions: Iterable[Json], generation: int, now: str) -> list[Json]:
    """A condition keeps its `lastTransitionTime` while its status stays the same."""
    since = {(dig(entry, "type"), dig(entry, "status")): dig(entry, "lastTransitionTime") for entry in before}
    return [
        entry
        | {"observedGeneration": generation, "lastTransitionTime": since.get((entry["type"], entry["status"]), now)}
        for entry in conditions
    ]
