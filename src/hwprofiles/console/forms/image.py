"""The form that adds and edits an image."""

import re

from hwprofiles.console.forms.fields import Errors, Fields, as_sent, joined, text_of, whole_number, words_of
from hwprofiles.model import syntax
from hwprofiles.model.images import EnvironmentVariable, Runtime, RuntimeImage, is_image_reference
from hwprofiles.model.objects import Json
from hwprofiles.model.profile import PURPOSES
from hwprofiles.model.text import quoted

TAGS = "other_accelerators"
"""The ticked accelerators and the typed ones together, under the id of the field that takes their errors."""
_SPEC_FIELDS = {"display_name": "displayName", TAGS: "recommendedAccelerators"}


def showing(runtime: Runtime) -> Json:
    """Of other projects' kinds, only the recommendation is ours to change."""
    typed: Json = {TAGS: sorted(set(runtime.recommended_accelerators))}
    if isinstance(runtime, RuntimeImage):
        texts = {
            field: getattr(runtime, field) for field in ("display_name", "description", "image", "purpose", "port")
        }
        areas = {"command": joined(runtime.command), "args": joined(runtime.args)}
        areas["env"] = "\n".join(map(_line, runtime.env))
        typed |= {field: as_sent(value) for field, value in texts.items()}
        typed |= {field: as_sent(value, "\n") for field, value in areas.items()}
    return typed


def sent(form: Fields, runtime: Runtime) -> Json:
    tags = {*form.getlist("accelerator"), *re.findall(r"[^,\s]+", form.get(TAGS, ""))}
    return {field: text_of(form, field) for field in showing(runtime)} | {TAGS: sorted(tags)}


def spec_of(typed: Json, runtime: Runtime, errors: Errors) -> Json:
    """A merge patch of the `spec` for these fields, which may be only some."""
    for tag in set(typed.get(TAGS, ())) - set(runtime.recommended_accelerators):
        if not syntax.is_container_resource(tag):
            errors.add(TAGS, f"{quoted(tag)} is not a resource name. Use one such as nvidia.com/gpu.")
    if typed.get("display_name") == "":
        errors.add("display_name", "Give the image a name.")
    if "image" in typed and not is_image_reference(typed["image"]):
        errors.add("image", "Give one image reference in lower case, such as quay.io/jupyter/scipy-notebook:latest.")
    if "purpose" in typed and typed["purpose"] not in PURPOSES:
        errors.add("purpose", "Choose what the image is for.")

    values = dict(typed)
    if typed.get("port"):
        values["port"] = whole_number(typed["port"]) or 0
        if not 1 <= values["port"] <= 65535:
            errors.add("port", "Give a port from 1 to 65535, or leave this empty.")
    values |= {field: list(words_of(typed, field, errors)) for field in ("command", "args") if field in typed}
    if "env" in typed and isinstance(runtime, RuntimeImage):
        values["env"] = _variables(typed["env"], runtime.env, errors)
    return {_SPEC_FIELDS.get(field, field): value or None for field, value in values.items()}


def _line(variable: EnvironmentVariable) -> str:
    return as_sent(f"{variable.name}={variable.value}", "↵")


def _variables(text: str, stored: tuple[EnvironmentVariable, ...], errors: Errors) -> list[Json]:
    """A line that was not touched keeps its stored value, which may hold what a line cannot."""
    untouched = {_line(variable): (variable.name, variable.value) for variable in stored}
    variables = []
    for line in filter(None, map(str.strip, text.split("\n"))):
        name, equals, value = line.partition("=")
        if line in untouched:
            name, value = untouched[line]
        elif not equals or name.split() != [name]:
            errors.add("env", f"{quoted(line)} is not NAME=value. Put each variable on a line of its own.")
        variables.append({"name": name, "value": value})
    return variables
