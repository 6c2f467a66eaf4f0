"""Paths into a workload: patterns that find its templates, and places that can be read, written and cleared."""

import re
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec import Struct

from hwprofiles.model.finding import FieldPath, format_path
from hwprofiles.model.objects import Json, clone, text_at


class Every(Enum):
    ITEM = "[]"
    KEY = "*"


class Item(NamedTuple):
    """The last item of a list that matches. Writing adds `blank` where none does, and clearing removes it again."""

    matches: Callable[[Any], bool]
    blank: Json

    def index_in(self, items: list[Any]) -> int | None:
        return next((index for index in reversed(range(len(items))) if self.matches(items[index])), None)


def named(name: str) -> Item:
    return Item(lambda item: text_at(item, "name") == name, {"name": name})


Pattern = tuple[str | Every, ...]
Steps = tuple[str | Item, ...]

_SEGMENT = re.compile(r"(\*|[A-Za-z_][A-Za-z0-9_-]*)(\[\*?\])?")
_TYPE_NAMES: dict[type, str] = {dict: "a map", list: "a list", str: "a string, in quotes"}
ITEM_NAMES = ("name", "groupName", "manager")


class MalformedError(ValueError):
    def __init__(self, path: FieldPath, expected: str) -> None:
        super().__init__(f"{format_path(path)} must be {expected}.")
        self.path = path


def pattern(text: str) -> Pattern:
    """Reads `spec.groups[].template` or `spec.replicas.*.template`."""
    steps: list[str | Every] = []
    for segment in text.removeprefix("$").removeprefix(".").split("."):
        if not (match := _SEGMENT.fullmatch(segment)):
            raise ValueError("Join field names with dots, with [] after a list and * for every key of a map.")
        steps.append(Every.KEY if match[1] == "*" else match[1])
        if match[2]:
            steps.append(Every.ITEM)
    return tuple(steps)


class Found(NamedTuple):
    node: Json
    path: FieldPath
    names: FieldPath
    """The path with list items by name where they have one, so that it survives reordering."""


def find(node: Any, steps: Pattern, path: FieldPath = (), names: FieldPath = ()) -> Iterator[Found]:
    """Every map that the pattern leads to."""
    if node is None:
        return
    if steps and steps[0] is Every.ITEM:
        taken: set[str | int] = set()
        for index, item in enumerate(expect(node, list, path)):
            name = next((name for field in ITEM_NAMES if (name := text_at(item, field))), "")
            label = index if not name or name in taken else name
            taken.add(label)
            yield from find(item, steps[1:], (*path, index), (*names, label))
        return
    expect(node, dict, path)
    if not steps:
        yield Found(node, path, names)
        return
    for key in [steps[0]] if isinstance(steps[0], str) else sorted(node):
        yield from find(node.get(key), steps[1:], (*path, key), (*names, key))


def expect(value: Any, kind: type, path: FieldPath) -> Any:
    if not isinstance(value, kind):
        raise MalformedError(path, _TYPE_NAMES[kind])
    return value


class Place(Struct, eq=False, gc=False):
    """Somewhere below a map that exists. What lies between is made on writing, and removed once it is empty again."""

    _base: Json
    _base_path: FieldPath = ()
    _steps: Steps = ()

    def __truediv__(self, step: str | Item) -> "Place":
        return Place(self._base, self._base_path, (*self._steps, step))

    def get(self) -> Any:
        node: Any = self._base
        try:
            # One review reads some 70 places, and nearly all lie behind maps alone.
            for step in self._steps:
                if (node := node.get(step)) is None:
                    break
        except (AttributeError, TypeError):
            return next((parent[key] for parent, key, _ in reversed(self._trail())), None)
        return node

    def map(self) -> Json:
        value = self.get()
        return {} if value is None else value if isinstance(value, dict) else expect(value, dict, self.path)

    def items(self) -> list[Any]:
        value = self.get()
        return [] if value is None else value if isinstance(value, list) else expect(value, list, self.path)

    @property
    def path(self) -> FieldPath:
        path: list[str | int] = list(self._base_path)
        node: Any = self._base
        for step in self._steps:
            if isinstance(step, str):
                path.append(step)
                node = node.get(step) if isinstance(node, dict) else None
            else:
                items = node if isinstance(node, list) else []
                index = step.index_in(items)
                path.append(len(items) if index is None else index)
                node = None if index is None else items[index]
        return tuple(path)

    def make(self) -> Any:
        """The map at this place, made if it is missing."""
        if (existing := self.get()) is not None:
            return existing
        node: Any = self._base
        for depth, (step, following) in enumerate(pairwise((*self._steps, ""))):
            key = self._key(node, depth)
            if isinstance(step, Item):
                if key is None:
                    node.append(clone(step.blank))
                node = node[-1 if key is None else key]
            else:
                if key is None or node[step] is None:
                    node[step] = [] if isinstance(following, Item) else {}
                node = node[step]
        return node

    def set(self, value: Any) -> None:
        """Writes a field, or with None clears it."""
        if value is None:
            self.clear()
        else:
            Place(self._base, self._base_path, self._steps[:-1]).make()[self._steps[-1]] = value

    def update(self, values: Mapping[str, Any]) -> None:
        """Writes these entries of the map at this place."""
        if values:
            self.make().update(values)

    def clear(self) -> None:
        for depth, (parent, key, step) in enumerate(reversed(self._trail())):
            is_empty = parent[key] == step.blank if isinstance(step, Item) else not parent[key]
            if depth and not is_empty:
                return
            del parent[key]

    def _trail(self) -> list[tuple[Any, str | int, str | Item]]:
        """For each step, the map or list that it is taken in, and its key there. Empty if the place does not exist."""
        trail = []
        node: Any = self._base
        for depth, step in enumerate(self._steps):
            if node is None or (key := self._key(node, depth)) is None:
                return []
            trail.append((node, key, step))
            node = node[key]
        return trail

    def _key(self, node: Any, depth: int) -> str | int | None:
        step = self._steps[depth]
        if isinstance(step, str) and isinstance(node, dict):
            return step if step in node else None
        if isinstance(step, Item) and isinstance(node, list):
            return step.index_in(node)
        parent = Place(self._base, self._base_path, self._steps[:depth])
        raise MalformedError(parent.path, "a map" if isinstance(step, str) else "a list")
