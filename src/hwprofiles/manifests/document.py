"""One Kubernetes object from a file, which remembers where it came from."""

import re
import sys
from collections.abc import Mapping
from typing import Any, Protocol, TypeVar

import msgspec

from hwprofiles.manifests import errors
from hwprofiles.manifests.errors import FileCode, ManifestError
from hwprofiles.manifests.json_parser import Dump, is_too_deep
from hwprofiles.model.finding import FieldPath, format_path
from hwprofiles.model.objects import packed

T = TypeVar("T")

_ERROR_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")


class Located(Protocol):
    @property
    def lines(self) -> Mapping[FieldPath, int]: ...


class Document:
    """An object parsed from text."""

    __slots__ = ("_body", "_prefix", "_source", "api_version", "file", "kind")

    def __init__(self, file: str, body: dict[str, Any], source: Located, prefix: FieldPath = ()) -> None:
        self.file = file
        self.api_version: str = body["apiVersion"]
        self.kind: str = body["kind"]
        self._prefix = prefix
        self._body = body
        self._source = source

    @property
    def body(self) -> dict[str, Any]:
        return self._body

    @property
    def prefix(self) -> FieldPath:
        """Its path in the text: empty, or its place in a List."""
        return self._prefix

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def decode(self, shape: type[T]) -> T:
        """The object as a msgspec type. Raises ManifestError, with the line, where it doesn't fit."""
        try:
            return self._decode(shape)
        except msgspec.ValidationError as error:
            problem, _, place = str(error).partition(" - at `$")
            steps = _ERROR_STEP.findall(place.partition("[...]")[0])
            path = tuple(name or int(index) for name, index in steps)
            where = f"{format_path(path)} of this {self.kind}" if path else f"This {self.kind}"
            raise self.error(path, f"{where} is malformed: {problem}.") from error

    def line(self, path: FieldPath = ()) -> int:
        """The line of a field, or of its nearest ancestor that is written down."""
        return nearest_line(self._source, self.prefix + path)

    def error(self, path: FieldPath, cause: str, code: str = FileCode.WRONG_TYPE) -> ManifestError:
        return ManifestError(self.file, self.line(path), cause, code, path)

    def _decode(self, shape: type[T]) -> T:
        return msgspec.convert(self._body, shape)


class PackedDocument(Document):
    """A document held as JSON, which takes a sixth of the memory. Each use of `body` makes a new one."""

    __slots__ = ("_json",)

    def __init__(self, document: Document) -> None:
        self.file = document.file
        self.api_version = sys.intern(document.api_version)
        self.kind = sys.intern(document.kind)
        self._prefix = document.prefix
        self._source = document._source
        self._json = packed(document.body)

    @property
    def body(self) -> dict[str, Any]:
        return self.decode(dict)

    def _decode(self, shape: type[T]) -> T:
        return msgspec.json.decode(self._json, type=shape)


class DumpedDocument(Document):
    """An item of a large JSON List, decoded from its bytes at each use."""

    __slots__ = ("_dump", "_index", "_is_shallow")

    def __init__(self, file: str, api_version: str, kind: str, dump: Dump, index: int) -> None:
        self.file = file
        self.api_version = api_version
        self.kind = kind
        self._dump = dump
        self._index = index
        self._is_shallow = False

    @property
    def prefix(self) -> FieldPath:
        return "items", self._index

    @property
    def body(self) -> dict[str, Any]:
        written = self.decode(dict)
        if not self._is_shallow and is_too_deep(written):
            raise self.error((), errors.TOO_DEEP, FileCode.OVER_LIMIT)
        self._is_shallow = True
        return {"apiVersion": self.api_version, "kind": self.kind, **written}

    def line(self, path: FieldPath = ()) -> int:
        if not hasattr(self, "_source"):
            self._source = self._dump.item_text(self._index)
        return nearest_line(self._source, path)

    def _decode(self, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self._dump.items[self._index], type=shape)
        except UnicodeDecodeError as error:
            raise self.error((), "This object is not UTF-8. Save the file as UTF-8.", FileCode.ENCODING) from error
        except RecursionError as error:
            raise self.error((), errors.TOO_DEEP, FileCode.OVER_LIMIT) from error


def nearest_line(source: Located, path: FieldPath) -> int:
    lines = source.lines
    while path not in lines:
        path = path[:-1]
    return lines[path]
