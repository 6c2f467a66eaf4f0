"""Builds CEL over a workload's paths. Only what Kubernetes 1.30 has: no variables, no `flatten`, no indexed loops."""

import json
import re
from collections.abc import Callable, Iterable

from hwprofiles.engine.workloads.paths import ITEM_NAMES, Every, Pattern
from hwprofiles.model.syntax import split_patterns

TRUE, FALSE = "true", "false"
_KEYWORDS = (
    "as|break|const|continue|else|false|for|function|if|import|in|let|loop|namespace|null|package|return|true|var"
    "|void|while"
)
_PLAIN_FIELD = re.compile(rf"(?!(?:{_KEYWORDS})$)[a-z][A-Za-z0-9]*")


def text(value: str) -> str:
    """An admin's text stays text: JSON's escapes are CEL's too."""
    return f"'{value}'" if re.fullmatch(r"[A-Za-z0-9 ./:=@_*-]*", value) else json.dumps(value, ensure_ascii=False)


def texts(values: Iterable[str]) -> str:
    return f"[{', '.join(map(text, sorted(set(values))))}]"


def any_of(*conditions: str) -> str:
    return _joined(" || ", conditions, neutral=FALSE, decisive=TRUE)


def all_of(*conditions: str) -> str:
    return _joined(" && ", conditions, neutral=TRUE, decisive=FALSE)


def negated(condition: str) -> str:
    return {TRUE: FALSE, FALSE: TRUE}.get(condition, f"!({condition})")


def _joined(operator: str, conditions: Iterable[str], *, neutral: str, decisive: str) -> str:
    parts = [condition for condition in dict.fromkeys(conditions) if condition != neutral]
    if decisive in parts:
        return decisive
    return neutral if not parts else parts[0] if len(parts) == 1 else f"({operator.join(parts)})"


def is_one_of(value: str, values: Iterable[str]) -> str:
    return f"{value} in {texts(values)}" if (values := list(values)) else FALSE


def matches_any(value: str, patterns: Iterable[str]) -> str:
    exact, prefixes = split_patterns(tuple(patterns))
    return any_of(is_one_of(value, exact), *(f"{value}.startsWith({text(prefix)})" for prefix in prefixes))


def optional(base: str, steps: Iterable[str]) -> str:
    """What stands at a path, as an optional value. It is empty where a part before the last is missing or null."""
    return base + "".join(f".?{step}" if _PLAIN_FIELD.fullmatch(step) else f"[?{text(step)}]" for step in steps)


def field(base: str, steps: Iterable[str], default: str = "null") -> str:
    """What stands at a path, or the default. It may be null, so it can only be compared, or selected from."""
    found = optional(base, steps)
    # After an index, the type checker would take the default's type for the field's.
    return (
        base if found == base else f"dyn({found}.orValue({default}))" if "[" in found else f"{found}.orValue({default})"
    )


def non_null(base: str, steps: Iterable[str], default: str) -> str:
    """Like `field`, for loops and functions. A kind without a schema keeps the nulls that Helm renders."""
    return f"optional.ofNonZeroValue({field(base, steps)}).orValue({default})"


def let(name: str, value: str, condition: str) -> str:
    """A one-item list is the only way to name a value in a match condition."""
    return condition if condition in (TRUE, FALSE) else f"[{value}].exists({name}, {condition})"


def has_any_key(found: str, keys: Iterable[str], *more: str) -> str:
    """For an optional map, which `more` conditions see as `entries`. A loop would cost several times as much."""
    has_key = any_of(*more, *(f"{text(key)} in entries" for key in keys))
    return let("entries", f"dyn({found}.orValue(null))", f"entries != null && {has_key}")


def _split(pattern: Pattern) -> tuple[list[str], Every | None, Pattern]:
    """The fields before the first wildcard, that wildcard, and the rest."""
    fields: list[str] = []
    for index, step in enumerate(pattern):
        if isinstance(step, Every):
            return fields, step, pattern[index + 1 :]
        fields.append(step)
    return fields, None, ()


def exists(base: str, pattern: Pattern, condition: Callable[[str], str], depth: int = 0) -> str:
    """Whether the condition holds for any map that the pattern finds. A missing one is tried as null."""
    fields, wildcard, rest = _split(pattern)
    name = f"n{depth}"
    if wildcard is None:
        return let(name, field(base, fields), condition(name)) if fields else condition(base)
    items = non_null(base, fields, "[]" if wildcard is Every.ITEM else "{}")
    inner = exists(name if wildcard is Every.ITEM else f"{items}[{name}]", rest, condition, depth + 1)
    return FALSE if inner == FALSE else f"{items}.exists({name}, {inner})"


def same(new: str, old: str, pattern: Pattern, project: Callable[[str], str], depth: int = 0) -> str:
    """Whether the projections of all that the pattern finds are equal in two objects."""
    fields, wildcard, rest = _split(pattern)
    if wildcard is Every.KEY:
        # A map's keys come in no fixed order, so its values are compared key by key.
        key, new_map, old_map = f"k{depth}", non_null(new, fields, "{}"), non_null(old, fields, "{}")
        inner = same(f"{new_map}[{key}]", f"{old_map}[{key}]", rest, project, depth + 1)
        return f"(size({new_map}) == size({old_map}) && {new_map}.all({key}, {key} in {old_map} && {inner}))"
    if Every.KEY in rest:
        return f"{field(new, fields, '[]')} == {field(old, fields, '[]')}"
    both = f"[dyn({new}), dyn({old})].map(o, {_projected('o', pattern, project, depth)})"
    return let("both", both, "both[0] == both[1]")


def _projected(base: str, pattern: Pattern, project: Callable[[str], str], depth: int) -> str:
    fields, wildcard, rest = _split(pattern)
    name = f"n{depth}"
    if wildcard is None:
        return f"[{field(base, fields)}].map({name}, {project(name)})" if fields else project(base)
    # An item's name is part of its template's title, and in a patch it says what the patch is for.
    item = f"[dyn({list(ITEM_NAMES)}.map(f, {name}[?f])), dyn({_projected(name, rest, project, depth + 1)})]"
    return f"{non_null(base, fields, '[]')}.map({name}, {item})"
