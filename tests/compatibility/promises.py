"""Today's interfaces as plain data, and whether they still keep what an earlier version promised."""

import json
import re
from pathlib import Path

import click
import msgspec

import hwprofiles
from hwprofiles.console.app import AREAS
from hwprofiles.engine.webhooks.configuration import MUTATE_PATH, VALIDATE_PATH
from hwprofiles.engine.workloads.record import Applied, Record
from hwprofiles.model.profile_quota import QuotaNote
from tools import plain_manifests, surface

_OUR_KEY = re.compile(r'"((?:hwprofiles\.dev|opendatahub\.io)/[a-z-]+)"')
_LOWER_BOUNDS = ("minimum", "minLength", "minItems", "minProperties")
_UPPER_BOUNDS = ("maximum", "maxLength", "maxItems", "maxProperties")
_MEANING = ("type", "default", "x-kubernetes-int-or-string", "x-kubernetes-list-type")


def command_line():
    return {context.command_path: dict(_parameters(context.command)) for context in surface.commands()}


def definitions():
    found = {}
    for spec in (document.manifest["spec"] for document in plain_manifests.render() if document.is_definition):
        for version in (version for version in spec["versions"] if version["served"]):
            schema = version["schema"]["openAPIV3Schema"]
            fields = {path: _field(field, is_required) for path, field, is_required in surface.fields(schema)}
            name = f"{spec['scope']} {spec['group']}/{version['name']} {spec['names']['plural']}"
            found[name] = {"": _field(schema, False), **fields}
    return found


def codes():
    return sorted({code.value for table in surface.code_tables().values() for code in table})


def stored_names():
    """What others write down: in bookmarks, webhook configurations, manifests and stored workloads."""
    pages = (page for area in AREAS for page in area.ROUTES)
    routes = {f"{method} {re.sub('{.*?}', '*', page.path)}" for page in pages for method in page.methods}
    source = "".join(path.read_text() for path in Path(hwprofiles.__file__).parent.rglob("*.py"))
    fields = (
        f"{part.__name__}.{each.encode_name}"
        for part in (Record, Applied, QuotaNote)
        for each in msgspec.structs.fields(part)
    )
    return {
        "routes": sorted({*routes, f"POST {MUTATE_PATH}", f"POST {VALIDATE_PATH}"}),
        "annotations and labels": sorted(set(_OUR_KEY.findall(source))),
        "fields of the record": sorted(fields),
    }


def broken_parts(stored, today):
    """For commands with their flags, and for kinds with their fields."""
    for owner, parts in stored.items():
        if owner not in today:
            yield f"{owner} is gone"
            continue
        for name, before in parts.items():
            changes = _changes(before, today[owner][name]) if name in today[owner] else ["is gone"]
            yield from (f"{owner}: {name} {change}" for change in changes)
        for name, now in today[owner].items():
            parent = name.rpartition(".")[0].removesuffix("[]").removesuffix(".*")
            if name not in parts and now.get("required") and (not parent or parent in parts):
                yield f"{owner}: {name} is new and required"


def holds(stored, today):
    """Whether an output still says all that it said. Fields and items may be added, and sentences reworded."""
    if isinstance(stored, dict):
        return isinstance(today, dict) and all(key in today and holds(stored[key], today[key]) for key in stored)
    if isinstance(stored, list):
        return isinstance(today, list) and all(any(holds(item, other) for other in today) for item in stored)
    if isinstance(stored, str) and isinstance(today, str):
        return (
            holds(json.loads(stored), json.loads(today))
            if stored.startswith('{"')
            else " " in stored or stored == today
        )
    return type(stored) is type(today) and stored == today


def _changes(before, now):
    for key in (*_MEANING, "takes", "environment"):
        if key in before and before[key] != now.get(key):
            yield f"has another {key}"
    for key in ("required", "pattern", "format"):
        if now.get(key) and now[key] != before.get(key):
            yield f"has a new {key}"
    if before.get("repeatable") and not now.get("repeatable"):
        yield "is no longer repeatable"
    if "enum" in now and not ("enum" in before and set(before["enum"]) <= set(now["enum"])):
        yield "takes fewer values"
    if not set(now.get("rules", ())) <= set(before.get("rules", ())):
        yield "has a new rule"
    for keys, stricter in ((_LOWER_BOUNDS, max), (_UPPER_BOUNDS, min)):
        for key in now.keys() & set(keys):
            if key not in before or stricter(before[key], now[key]) != before[key]:
                yield f"has a stricter {key}"


def _parameters(command):
    arguments = (parameter for parameter in command.params if isinstance(parameter, click.Argument))
    for position, argument in enumerate(arguments, 1):
        yield f"argument {position}", _parameter(argument)
    for option in (parameter for parameter in command.params if isinstance(parameter, click.Option)):
        for spelling in (*option.opts, *option.secondary_opts):
            yield spelling, _parameter(option)


def _parameter(parameter):
    is_flag = getattr(parameter, "is_flag", False)
    facts = {
        "takes": "nothing" if is_flag else "a value",
        "required": parameter.required,
        "repeatable": parameter.multiple or parameter.nargs == -1,
        "default": parameter.default if isinstance(parameter.default, str | int | float) else None,
        "environment": parameter.envvar,
        "enum": list(parameter.type.choices) if isinstance(parameter.type, click.Choice) else None,
    }
    return {key: value for key, value in facts.items() if value}


def _field(schema, is_required):
    kept = (*_MEANING, *_LOWER_BOUNDS, *_UPPER_BOUNDS, "enum", "pattern", "format")
    facts = {key: schema[key] for key in kept if key in schema}
    if rules := [entry["rule"] for entry in schema.get("x-kubernetes-validations", ())]:
        facts["rules"] = rules
    return facts | ({"required": True} if is_required else {})
