"""What the API server's strict validation says of our kinds, but every problem at once.

`schemas.json` holds the CRDs' schemas of `spec`, and `make generate` writes it. Their CEL rules are not evaluated here.
"""

import json
import pkgutil
import re
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any

import msgspec

from hwprofiles.engine.lint.codes import LintCode
from hwprofiles.model import syntax
from hwprofiles.model.finding import FieldPath, Finding, format_path
from hwprofiles.model.objects import Json, dig, map_at
from hwprofiles.model.profile import ReadingCode
from hwprofiles.model.text import did_you_mean, listed, quoted

SERVER_FIELDS = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink")

_LARGEST_ANNOTATIONS = 256 * 1024
_TYPES: dict[str, type] = {"string": str, "integer": int, "boolean": bool, "array": list, "object": dict}
_TYPE_NAMES = {str: "text", int: "a whole number", bool: "true or false", list: "a list", dict: "a mapping"}
_TEXT = {"type": "string"}
_METADATA = {
    **dict.fromkeys(("name", "generateName", "namespace"), _TEXT),
    **{section: {"type": "object", "additionalProperties": _TEXT} for section in ("labels", "annotations")},
    "finalizers": {"type": "array", "items": _TEXT},
    "ownerReferences": {"type": "array"},
    **{field: {} for field in (*SERVER_FIELDS, "deletionTimestamp", "deletionGracePeriodSeconds")},
}
_ENVELOPE = {"apiVersion": _TEXT, "kind": _TEXT, "metadata": {"type": "object", "properties": _METADATA}, "status": {}}
SCHEMAS: dict[str, Json] = {
    kind: schema | {"properties": _ENVELOPE | schema["properties"]}
    for kind, schema in json.loads(pkgutil.get_data(__name__, "schemas.json") or b"").items()
}
"""By kind."""


def check(manifest: Json, kind: str, out_of_bounds: str = LintCode.INVALID_VALUE) -> list[Finding]:
    """`out_of_bounds` is the code for a value of the right type that is too long, too short or repeated."""
    return [*_check_value(manifest, SCHEMAS[kind], (), out_of_bounds), *_check_metadata(manifest)]


def conformed(value: Any, schema: Json) -> Any:
    """With an empty value in the place of each of the wrong type, so that the rest can still be checked."""
    if (types := _types_of(schema)) and type(value) not in types:
        value = types[0]()
    if fields := schema.get("properties"):
        kept = (key for key in fields if value.get(key) is not None or key in schema.get("required", ()))
        return {key: conformed(value.get(key), fields[key]) for key in kept}
    if each := schema.get("additionalProperties"):
        return {key: conformed(item, each) for key, item in value.items() if item is not None}
    return [conformed(item, schema["items"]) for item in value] if "items" in schema else value


def followed_by(structural: list[Finding], more: Iterable[Finding]) -> list[Finding]:
    """Adds those of `more` that are not about a value that the schema has refused already."""
    refused = [fault.path for fault in structural if fault.code != LintCode.UNKNOWN_FIELD]
    return [*structural, *(each for each in more if not any(each.path[: len(path)] == path for path in refused))]


def _types_of(schema: Json) -> list[type]:
    return [_TYPES[each["type"]] for each in schema.get("anyOf", [schema]) if "type" in each]


def _check_value(value: Any, schema: Json, path: FieldPath, code: str) -> Iterator[Finding]:
    if (types := _types_of(schema)) and type(value) not in types:
        yield Finding(LintCode.INVALID_VALUE, _type_message(value, types, path), path)
        return
    if "enum" in schema and value not in schema["enum"]:
        message = f"{format_path(path)} is {quoted(value)}. Use {listed(schema['enum'], 'or')}."
        yield Finding(LintCode.INVALID_VALUE, message, path)
    for place, problem in _out_of_bounds(value, schema, path):
        yield Finding(code, f"{format_path(place)} {problem}", place)
    fields, each = schema.get("properties"), schema.get("items") or schema.get("additionalProperties", {})
    for step, item in () if not (fields or each) else enumerate(value) if isinstance(value, list) else value.items():
        if fields and step not in fields:
            advice = did_you_mean(str(step), fields) or f" Remove it; the fields here are {listed(fields)}."
            message = f"{format_path((*path, step))} is not a field, so the cluster refuses or drops it.{advice}"
            yield Finding(LintCode.UNKNOWN_FIELD, message, (*path, step))
        elif item is not None or isinstance(step, int):  # The server prunes a null from a mapping, not from a list.
            yield from _check_value(item, fields[step] if fields else each, (*path, step), code)
    for key in schema.get("required", ()):
        if value.get(key) is None:
            yield Finding(ReadingCode.MISSING_FIELD, f"{format_path(path) or 'The object'} has no {key}. Add it.", path)


def _out_of_bounds(value: Any, schema: Json, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    # No schema of ours asks for more than one character, item or key.
    if schema.keys() & {"minLength", "minItems", "minProperties"} and not value:
        yield path, "is empty. Fill it in."
    for bound, unit in (("maxLength", "characters"), ("maxItems", "items")):
        if bound in schema and len(value) > schema[bound]:
            yield path, f"has {len(value)} {unit}. Keep it to {schema[bound]}."
    if "minimum" in schema and not schema["minimum"] <= value <= schema.get("maximum", value):
        rest = f"to {schema['maximum']}" if "maximum" in schema else "or more"
        yield path, f"is {value}. Use {schema['minimum']} {rest}."
    if "pattern" in schema and not re.search(schema["pattern"], value):
        yield path, f"is {quoted(value)}. Make it match {schema['pattern']}."
    if schema.get("format") == "date":
        try:
            msgspec.convert(value, date)
        except msgspec.ValidationError:
            yield path, f"is {quoted(value)}. Write a day as year, month and day, such as 2027-01-31."
    if "x-kubernetes-list-type" in schema:
        key = schema.get("x-kubernetes-list-map-keys", [])
        identities = [dig(item, *key) for item in value]
        for index, identity in enumerate(identities):
            if identity and identity in identities[:index]:
                yield (*path, index, *key), f"is {quoted(identity)}, which is listed twice. Keep one."


def _type_message(value: Any, types: list[type], path: FieldPath) -> str:
    wanted = listed((_TYPE_NAMES[kind] for kind in types), "or")
    if isinstance(value, dict | list) or str not in types:
        found = _TYPE_NAMES[type(value)] if isinstance(value, dict | list) else quoted(value)
        return f"{format_path(path)} is {found}. Make it {wanted}."
    return f"{format_path(path)} must be {wanted}, but Kubernetes reads it as {quoted(value)}. Put it in quotes."


def _check_metadata(manifest: Json) -> Iterator[Finding]:
    for path, problem in _metadata_problems(map_at(manifest, "metadata")):
        yield Finding(LintCode.INVALID_METADATA, problem, ("metadata", *path))


def _metadata_problems(metadata: Json) -> Iterator[tuple[FieldPath, str]]:
    name, namespace = metadata.get("name"), metadata.get("namespace")
    ends = "with a letter or digit first and last"
    if name in (None, "") and not metadata.get("generateName"):
        yield ("name",), "The object has no name. Add metadata.name."
    elif name and isinstance(name, str) and not syntax.is_object_name(name):
        yield (
            ("name",),
            f"{quoted(name)} is no valid name. Use up to 253 lowercase letters, digits, '-' and '.', {ends}.",
        )
    if namespace and isinstance(namespace, str) and not syntax.is_namespace_name(namespace):
        rule = f"Use up to 63 lowercase letters, digits and '-', {ends}."
        yield ("namespace",), f"{quoted(namespace)} is no valid namespace. {rule}"

    for section in ("labels", "annotations"):
        for key in map_at(metadata, section):
            if not syntax.is_label_key(key.lower() if section == "annotations" else key):
                rule = f"Use an optional prefix such as example.com/, then {syntax.LABEL_RULE}."
                yield (section, key), f"{quoted(key)} is no valid key for {section}. {rule}"
    for key, value in map_at(metadata, "labels").items():
        if isinstance(value, str) and not syntax.is_label_value(value):
            yield ("labels", key), f"{quoted(value)} is no valid label value. Use {syntax.LABEL_RULE}."
    sizes = (len(f"{key}{dig(metadata, 'annotations', key)}".encode()) for key in map_at(metadata, "annotations"))
    if sum(sizes) > _LARGEST_ANNOTATIONS:
        yield ("annotations",), "The annotations are larger than 256 KiB in all. Shorten them."
