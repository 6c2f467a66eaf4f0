"""The one reader behind every command: files, folders and pipes to Kubernetes objects."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from mmap import mmap
from typing import Any, Protocol, TypeVar

import msgspec

from hwprofiles.manifests import errors, files, json_parser, yaml_parser
from hwprofiles.manifests.errors import FileCode, ManifestError
from hwprofiles.manifests.yaml_dump import YamlDump
from hwprofiles.model.finding import FieldPath, format_path
from hwprofiles.model.objects import Json, dig, group_of, packed

__all__ = ["Document", "ManifestError", "read", "read_text", "scan", "scan_text"]

T = TypeVar("T")

_JSON_START = re.compile(r"\s*\{(?!\{)")
_OBJECT_KEYS = {"apiversion", "kind", "metadata", "spec", "status"}
_ERROR_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")


class Source(Protocol):
    def line(self, path: FieldPath) -> int: ...


@dataclass(slots=True, eq=False)
class Document:
    """One object, which remembers where it came from."""

    file: str
    api_version: str
    kind: str
    content: Json | bytes | msgspec.Raw
    """An item of a large List is held as JSON, which takes a sixth of the memory, and is decoded at each use."""
    source: Source
    prefix: FieldPath
    """Its path in the text: empty, or its place in a List."""
    is_depth_checked: bool = True

    @property
    def body(self) -> Json:
        if isinstance(self.content, dict):
            return self.content
        written = self.decode(dict)
        if not self.is_depth_checked and json_parser.is_too_deep(written):
            raise self.error((), errors.TOO_DEEP, FileCode.OVER_LIMIT)
        self.is_depth_checked = True
        return {"apiVersion": self.api_version, "kind": self.kind, **written}

    @property
    def group(self) -> str:
        return group_of(self.api_version)

    def decode(self, shape: type[T]) -> T:
        """The object as a msgspec type. Raises ManifestError, with the line, where it doesn't fit."""
        try:
            if isinstance(self.content, dict):
                return msgspec.convert(self.content, shape)
            return msgspec.json.decode(self.content, type=shape)
        except UnicodeDecodeError as error:
            raise self.error((), "This object is not UTF-8. Save the file as UTF-8.", FileCode.ENCODING) from error
        except RecursionError as error:
            raise self.error((), errors.TOO_DEEP, FileCode.OVER_LIMIT) from error
        except msgspec.ValidationError as error:
            raise self.malformed(error) from error

    def malformed(self, error: msgspec.ValidationError) -> ManifestError:
        """The error may be about the whole object, or about its `spec` or `status` alone."""
        problem, _, place = str(error).partition(" - at `$")
        path: FieldPath = tuple(name or int(index) for name, index in _ERROR_STEP.findall(place.partition("[...]")[0]))
        if path and path[0] not in (body := self.body):
            path = next(((part, *path) for part in ("spec", "status") if dig(body, part, *path) is not None), path)
        where = f"{format_path(path)} of this {self.kind}" if path else f"This {self.kind}"
        return self.error(path, f"{where} is malformed: {problem}.")

    def line(self, path: FieldPath = ()) -> int:
        """The line of a field, or of its nearest ancestor that is written down."""
        return self.source.line(self.prefix + path)

    def error(self, path: FieldPath, cause: str, code: str = FileCode.WRONG_TYPE) -> ManifestError:
        return ManifestError(self.file, self.line(path), cause, code, path)


Scanned = Iterator[Document | ManifestError]


def read(sources: Iterable[str]) -> Iterator[Document]:
    """The objects in files, in folders at any depth, and on standard input (`-`). Stops at the first problem."""
    return _raising(scan(sources))


def read_text(text: str | bytes, name: str) -> list[Document]:
    return list(_raising(scan_text(text, name)))


def scan(sources: Iterable[str]) -> Scanned:
    """Like `read`, but problems come in their place among the objects, and reading goes on."""
    for source in sources:
        if source == files.STDIN or not os.path.isdir(source):  # noqa: PTH112 - Path.is_dir can raise.
            yield from _scan_file(source)
            continue
        try:
            found = files.find(source)
        except ManifestError as error:
            yield error
            continue
        for file in found:
            # A repository also holds Helm values, CI settings and the like, which nobody pointed us to.
            yield from (item for item in _scan_file(file) if not _is_foreign(item))


def scan_text(content: str | bytes | mmap, name: str) -> Scanned:
    try:
        if not isinstance(content, str) and len(content) > files.DUMP_BYTES:
            if dump := _as_dump(content):
                yield from _dumped_objects(dump, name)
                return
            if yaml_dump := YamlDump.find(content, name):
                yield from _packed_objects(yaml_dump)
                return
        text = content.removeprefix("\ufeff") if isinstance(content, str) else files.decode(content, name)
    except ManifestError as error:
        yield error
        return
    text = files.with_plain_newlines(text)
    yield from _scan_json(text, name) if looks_like_json(text) else _scan_yaml(text, name)


def looks_like_json(text: str) -> bool:
    return bool(_JSON_START.match(text))


def _raising(scanned: Scanned) -> Iterator[Document]:
    for item in scanned:
        if isinstance(item, ManifestError):
            raise item
        yield item


def _is_foreign(item: Document | ManifestError) -> bool:
    return isinstance(item, ManifestError) and item.code == FileCode.NOT_A_MANIFEST


def _scan_file(file: str) -> Scanned:
    try:
        content = files.load(file)
    except ManifestError as error:
        yield error
    else:
        yield from scan_text(content, files.STDIN_NAME if file == files.STDIN else file)


def _scan_yaml(text: str, file: str) -> Scanned:
    for source in yaml_parser.split(text, file):
        try:
            value = source.parse()
        except ManifestError as error:
            yield error
        else:
            if value is not None:
                yield from _objects(value, file, source, ())


def _scan_json(text: str, file: str) -> Scanned:
    try:
        values = list(json_parser.parse(text, file))
    except ManifestError as error:
        # YAML's flow style also starts with a brace, and kubectl falls back to it too.
        may_be_yaml = error.code == FileCode.SYNTAX and len(text) <= files.DUMP_BYTES
        as_yaml = list(_scan_yaml(text, file)) if may_be_yaml else [error]
        is_yaml = not any(isinstance(item, ManifestError) and item.code == FileCode.SYNTAX for item in as_yaml)
        yield from as_yaml if is_yaml else [error]
    else:
        for value, source in values:
            yield from _objects(value, file, source, ())


def _objects(value: Any, file: str, source: Source, prefix: FieldPath) -> Scanned:
    if problem := _identity_problem(value):
        code, cause = problem
        yield ManifestError(file, source.line(prefix), cause, code)
        return
    document = Document(file, sys.intern(value["apiVersion"]), sys.intern(value["kind"]), value, source, prefix)
    if not (document.kind == "List" or (document.kind.endswith("List") and "items" in value)):
        yield from _metadata_problems(document)
        yield document
    elif not isinstance(items := value.get("items") or [], list):
        yield document.error(("items",), "The items of a List must be a list: start each with a dash.")
    else:
        for index, item in enumerate(items):
            if isinstance(item, dict) and document.kind != "List":
                # The API server leaves the kind off the items of a PodList and its like.
                item = {"apiVersion": document.api_version, "kind": document.kind.removesuffix("List"), **item}
            yield from _objects(item, file, source, (*prefix, "items", index))


def _identity_problem(value: Any) -> tuple[FileCode, str] | None:
    if dig(value, 0, "op") and dig(value, 0, "path"):
        return FileCode.NOT_A_MANIFEST, "This is a kustomize patch, not an object. Build its kustomization with -k."
    if not isinstance(value, dict):
        found = "a list" if isinstance(value, list) else "a single value"
        return FileCode.NOT_A_MANIFEST, f"This is {found}, not a Kubernetes object with an apiVersion and a kind."
    missing = [key for key in ("apiVersion", "kind") if not (value.get(key) and isinstance(value[key], str))]
    if not missing:
        return None
    # Other tools' files can have `metadata` or `spec` too, among keys of their own.
    keys = {key.lower() for key in value}
    if keys >= {"metadata", "spec"} or (keys & {"metadata", "spec"} and keys <= _OBJECT_KEYS):
        return FileCode.MISSING_KIND, f"This object has no {' and no '.join(missing)}. Add what is missing at its top."
    return FileCode.NOT_A_MANIFEST, f"This is not a Kubernetes object: it has no {' and no '.join(missing)}."


def _metadata_problems(document: Document) -> Iterator[ManifestError]:
    """What makes kubectl refuse an object of any kind before it asks the cluster."""
    metadata = document.body.get("metadata")
    if metadata is None:
        return
    if not isinstance(metadata, dict):
        yield document.error(("metadata",), "metadata must be a mapping, with name and the like indented below it.")
        return
    texts: dict[FieldPath, Any] = {("metadata", key): metadata.get(key) for key in ("name", "namespace")}
    for section in ("labels", "annotations"):
        entries = metadata.get(section)
        if isinstance(entries, dict):
            texts.update({("metadata", section, key): value for key, value in entries.items()})
        elif entries is not None:
            yield document.error(("metadata", section), f"metadata.{section} must be a mapping of keys to text.")
    for path, value in texts.items():
        if value is not None and not isinstance(value, str):
            cause = f"{format_path(path)} must be text, but Kubernetes reads it as {json.dumps(value)[:60]}."
            yield document.error(path, f"{cause} Put it in quotes.")


def _packed_objects(dump: YamlDump) -> Scanned:
    for items, piece in dump.pieces():
        for index, item in enumerate(items):
            for found in _objects(item, dump.file, piece, ("items", index)):
                if isinstance(found, Document):
                    found.content = packed(found.body)
                yield found


def _as_dump(content: bytes | mmap) -> json_parser.Dump | None:
    try:
        dump = json_parser.Dump(content)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None  # The strict parser either reads it or finds the faulty line.
    return dump if dump.kind.endswith("List") else None


def _dumped_objects(dump: json_parser.Dump, file: str) -> Scanned:
    for index, (api_version, kind) in enumerate(dump.item_types()):
        item, path = dump.items[index], ("items", index)
        if kind and not kind.endswith("List"):
            yield Document(file, api_version, kind, item, dump, path, is_depth_checked=False)
            continue
        # A List within the List, or something that is no object.
        try:
            yield from _objects(msgspec.json.decode(item), file, dump, path)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            yield ManifestError(file, dump.line(path), f"This item is not valid JSON: {error}.")
