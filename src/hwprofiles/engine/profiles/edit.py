"""A change to a profile as a value, so that flags and forms make the same change in the same way."""

import json
import re
from typing import Any

from msgspec import Struct

from hwprofiles.engine.profiles.export import disowned
from hwprofiles.model import names
from hwprofiles.model.api import HARDWARE_PROFILE
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.objects import Json, clone, list_at, map_at, name_of, text_at
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_annotations import amounts_in
from hwprofiles.model.taints import Toleration
from hwprofiles.model.text import did_you_mean, quoted

_STANDARD = {"cpu": "CPU", "memory": "Memory"}  # Both the display name and the resourceType.
_SMALL_INTEGER = re.compile(r"0|[1-9][0-9]{0,8}")  # Go's clients read a count that is a number as 32 bits.


class RangeEdit(Struct, frozen=True):
    """Amounts are text as typed. The profile's validation checks them, since it knows their field paths."""

    resource: str
    minimum: str
    default: str
    maximum: str = ""
    resource_type: str = ""
    display_name: str = ""


class ProfileEdit(Struct, frozen=True, kw_only=True):
    """None and empty collections leave things as they are; "" removes. Removals come before additions."""

    display_name: str | None = None
    description: str | None = None
    disabled: bool | None = None
    visibility: tuple[str, ...] | None = None
    """Empty means every purpose."""

    annotations: dict[str, str] = {}
    """Those of `profile_annotations.READERS`, as typed."""

    remove_resources: tuple[str, ...] = ()
    ranges: tuple[RangeEdit, ...] = ()
    default_limits: dict[str, str] = {}
    claim_template: str | None = None

    clear_placement: bool = False
    remove_selectors: tuple[str, ...] = ()
    remove_tolerations: tuple[str, ...] = ()
    """By key."""
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()
    queue: str | None = None
    priority_class: str | None = None


def blank(name: str, namespace: str) -> Json:
    return HARDWARE_PROFILE.manifest(name, namespace, spec={})


def copied(manifest: Json, name: str, namespace: str) -> Json:
    """Under another name the copy gives up the display name, so that the menu doesn't show two alike."""
    copy = disowned(manifest)
    if name != name_of(copy):
        map_at(copy, "metadata", "annotations").pop(names.DISPLAY_NAME, None)
    copy["metadata"] |= {"name": name, "namespace": namespace}
    return copy


def edited(manifest: Json, edit: ProfileEdit) -> Json:
    """What the edit doesn't mention stays exactly as it is. The result is not validated here."""
    result: Json = clone(manifest)
    spec = result["spec"] = map_at(result, "spec")
    _edit_annotations(result, edit)
    if edit.remove_resources or edit.ranges:
        _put(spec, "identifiers", _identifiers(list_at(spec, "identifiers"), edit))
    if edit.claim_template is not None:
        _put(spec, "dra", {"resourceClaimTemplateName": edit.claim_template} if edit.claim_template else {})
    if edit.clear_placement:
        spec.pop("scheduling", None)
    changes_nodes = edit.node_selector or edit.tolerations or edit.remove_selectors or edit.remove_tolerations
    if changes_nodes or edit.queue is not None or edit.priority_class is not None:
        _put(spec, "scheduling", _scheduling(map_at(spec, "scheduling"), edit))
    return result


def _put(mapping: Json, key: str, value: Any) -> None:
    """None changes nothing, and an empty value removes the key."""
    if value:
        mapping[key] = value
    elif value is not None:
        mapping.pop(key, None)


def _edit_annotations(manifest: Json, edit: ProfileEdit) -> None:
    annotations = map_at(manifest, "metadata", "annotations")
    _put(annotations, names.DISPLAY_NAME, edit.display_name)
    _put(annotations, names.DESCRIPTION, edit.description)
    for key, text in edit.annotations.items():
        _put(annotations, key, text.strip())
    for key in (names.DEFAULT_PER_ACCELERATOR, names.MAX_PER_ACCELERATOR):
        shares = amounts_in(annotations.get(key, "")) or {}
        if key not in edit.annotations and not shares.keys().isdisjoint(edit.remove_resources):
            kept = (f"{name}={share}" for name, share in shares.items() if name not in edit.remove_resources)
            _put(annotations, key, ",".join(kept))
    if edit.disabled is not None:
        annotations[names.DISABLED] = "true" if edit.disabled else "false"
    if edit.visibility is not None:
        annotations[names.VISIBILITY] = json.dumps(list(dict.fromkeys(edit.visibility)), separators=(",", ":"))
    if edit.default_limits or edit.remove_resources:
        old = Profile.from_wire(manifest).default_limits
        limits = {name: str(limit) for name, limit in old.items() if name not in edit.remove_resources}
        limits = {name: limit for name, limit in (limits | edit.default_limits).items() if limit}
        _put(annotations, names.DEFAULT_LIMITS, json.dumps(limits, sort_keys=True) if limits else "")
    _put(manifest["metadata"], "annotations", annotations)


def _identifiers(entries: list[Json], edit: ProfileEdit) -> list[Json]:
    present = [text_at(entry, "identifier") for entry in entries]
    _require_present(edit.remove_resources, present, "resource")
    old = dict(zip(present, entries, strict=True))
    kept = [entry for entry in entries if text_at(entry, "identifier") not in edit.remove_resources]
    added = []
    for change in edit.ranges:
        entry = _identifier(change, old.get(change.resource, {}))
        place = next((i for i, other in enumerate(kept) if text_at(other, "identifier") == change.resource), None)
        if place is None:
            added.append(entry)
        else:
            kept[place] = entry
    return kept + added


def _identifier(change: RangeEdit, old: Json) -> Json:
    standard = _STANDARD.get(change.resource, "")
    entry = {
        "identifier": change.resource,
        "displayName": change.display_name or text_at(old, "displayName") or standard or change.resource,
    }
    _put(entry, "resourceType", change.resource_type or text_at(old, "resourceType") or standard)
    counts = {"minCount": change.minimum, "defaultCount": change.default, "maxCount": change.maximum}
    return entry | {key: int(text) if _SMALL_INTEGER.fullmatch(text) else text for key, text in counts.items() if text}


def _scheduling(old: Json, edit: ProfileEdit) -> Json:
    """With both a queue and nodes it keeps both, for the checks to refuse: dropping either would be a silent loss."""
    kueue = {} if edit.queue == "" else map_at(old, "kueue")
    _put(kueue, "localQueueName", edit.queue)
    _put(kueue, "priorityClass", edit.priority_class)
    blocks = {"kueue": kueue, "node": _node(map_at(old, "node"), edit)}
    used = {name: block for name, block in blocks.items() if block}
    return {"type": "Queue" if kueue else "Node", **used} if used else {}


def _node(old: Json, edit: ProfileEdit) -> Json:
    selector, tolerations = map_at(old, "nodeSelector"), list_at(old, "tolerations")
    _require_present(edit.remove_selectors, list(selector), "node selector")
    _require_present(edit.remove_tolerations, [text_at(entry, "key") for entry in tolerations], "toleration")
    selector = {key: value for key, value in selector.items() if key not in edit.remove_selectors}
    tolerations = [entry for entry in tolerations if text_at(entry, "key") not in edit.remove_tolerations]
    for toleration in edit.tolerations:
        if all(Toleration.from_json(entry).identity != toleration.identity for entry in tolerations):
            tolerations.append(toleration.to_json())
    node: Json = {}
    _put(node, "nodeSelector", selector | edit.node_selector)
    _put(node, "tolerations", tolerations)
    return node


def _require_present(removed: tuple[str, ...], present: list[str], what: str) -> None:
    for name in removed:
        if name not in present:
            raise RefusedError(f"The profile has no {what} {quoted(name)} to remove.{did_you_mean(name, present)}")
