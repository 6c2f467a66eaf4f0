"""JSON in two ways: checked closely where a person may have written it, and left undecoded where it is a dump."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from mmap import mmap
from typing import Any

import msgspec
from yaml import YAMLError

from hwprofiles.manifests import errors, scalars
from hwprofiles.manifests.errors import FileCode, ManifestError
from hwprofiles.manifests.yaml_parser import YamlText
from hwprofiles.model.finding import FieldPath

# What YAML refuses, or takes for a line break, within a JSON string. Only positions matter where it is replaced.
_NOT_YAML = re.compile(r"[\t\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]|\\u[dD](?=[89a-fA-F])")
_NOT_SPACE = re.compile(r"\S")
_TYPE_FIRST = re.compile(rb'\{\s*"apiVersion":\s*"[^"\\]+",\s*"kind":\s*"[^"\\]+"')


@dataclass
class JsonText:
    """The text of one valid JSON value, and where it stands in its file."""

    text: str
    first_line: int

    def line(self, path: FieldPath) -> int:
        try:
            return self.as_yaml.line(path) if path else self.first_line
        except (YAMLError, RecursionError):
            return self.first_line  # YAML takes no key that is very long, or is on another line than its colon.

    @cached_property
    def as_yaml(self) -> YamlText:
        """JSON is YAML in flow style, and only that parser tells where each field stands."""
        return YamlText(_NOT_YAML.sub(" ", self.text), "", self.first_line)


def parse(text: str, file: str) -> Iterator[tuple[Any, JsonText]]:
    """Each value of a JSON file; `jq` writes several in a row, and kubectl reads them."""
    end, line = 0, 1
    while found := _NOT_SPACE.search(text, end):
        start = found.start()
        line += text.count("\n", end, start)
        value, end, has_duplicates = _decode(text, start, file, line)
        source = JsonText(text[start:end], line)
        if is_too_deep(value):
            raise ManifestError(file, line, errors.TOO_DEEP, FileCode.OVER_LIMIT)
        try:
            msgspec.json.encode(value)
        except UnicodeEncodeError as error:
            cause = "This JSON holds a \\u escape for half a character. Remove it, or add the other half."
            raise ManifestError(file, line, cause, FileCode.ENCODING) from error
        if has_duplicates:
            raise _duplicate_key(source, file)
        yield value, source
        line += text.count("\n", start, end)


def _decode(text: str, start: int, file: str, line: int) -> tuple[Any, int, bool]:
    has_duplicates = False

    def to_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal has_duplicates
        mapping = dict(pairs)
        has_duplicates |= len(mapping) < len(pairs)
        return mapping

    decoder = json.JSONDecoder(object_pairs_hook=to_dict, parse_float=_number, parse_constant=_number)
    try:
        value, end = decoder.raw_decode(text, start)
    except json.JSONDecodeError as error:
        raise ManifestError(
            file, error.lineno, f"This is not valid JSON: {error.msg}, column {error.colno}."
        ) from error
    except ValueError as error:
        raise ManifestError(file, line, "This JSON holds a number that Kubernetes cannot read.") from error
    except RecursionError as error:
        raise ManifestError(file, line, errors.TOO_DEEP, FileCode.OVER_LIMIT) from error
    return value, end, has_duplicates


def _number(text: str) -> int | float:
    if not math.isfinite(float(text)):
        raise ValueError(text)
    return scalars.as_sent(float(text))


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(errors.MAX_DEPTH):
        children = (
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)
        )
        level = [child for group in children for child in group if isinstance(child, dict | list)]
        if not level:
            return False
    return True


def _duplicate_key(source: JsonText, file: str) -> ManifestError:
    line, cause = source.first_line, "An object here has a key twice, and kubectl would drop the first. Keep only one."
    try:
        source.as_yaml.parse()
    except ManifestError as error:
        if error.code == FileCode.DUPLICATE_KEY:
            line, cause = error.line, error.cause
    return ManifestError(file, line, cause, FileCode.DUPLICATE_KEY)


class _Envelope(msgspec.Struct, rename="camel"):
    kind: str
    items: list[msgspec.Raw]
    api_version: str = ""


class _TypeMeta(msgspec.Struct, rename="camel"):
    api_version: str = ""
    kind: str = ""


class Dump:
    """A large JSON List whose items stay bytes in the mapped file until someone asks for them."""

    def __init__(self, buffer: bytes | mmap) -> None:
        """Raises msgspec.DecodeError for anything but one List."""
        envelope = msgspec.json.decode(buffer, type=_Envelope)
        self.api_version = envelope.api_version
        self.kind = envelope.kind
        self.items = envelope.items
        self._buffer = buffer
        self._item_text = lru_cache(maxsize=1)(self._text_of)

    def item_types(self) -> Iterator[tuple[str, str]]:
        """Each item's apiVersion and kind; empty if they cannot be read.

        kubectl writes these two first for most kinds, which saves a pass over the rest of the item.
        """
        by_start: dict[bytes, tuple[str, str]] = {}
        for item in self.items:
            if found := _TYPE_FIRST.match(item):
                if (start := found[0]) not in by_start:
                    by_start[start] = self._type_of(start + b"}")
                yield by_start[start]
            else:
                yield self._type_of(item)

    def _type_of(self, item: bytes) -> tuple[str, str]:
        try:
            written = msgspec.json.decode(item, type=_TypeMeta)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return "", ""
        # The API server leaves both off the items of a PodList and its like.
        return written.api_version or self.api_version, written.kind or self.kind.removesuffix("List")

    def line(self, path: FieldPath) -> int:
        """`path` begins with `items` and an index."""
        return self._item_text(path[1]).line(path[2:])

    def _text_of(self, index: int) -> JsonText:
        return JsonText(bytes(self.items[index]).decode(errors="replace"), self._first_lines[index])

    @cached_property
    def _first_lines(self) -> list[int]:
        lines, line, start, end = [], 1, 0, 0
        for item in self.items:
            found = self._buffer.find(bytes(item), end)
            line += self._buffer[start:found].count(b"\n")
            lines.append(line)
            start, end = found, found + len(item)
        return lines
