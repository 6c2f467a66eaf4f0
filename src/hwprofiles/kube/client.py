"""The Kubernetes API as verbs on plain JSON. Synchronous, and safe to share between threads."""

import copy
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, Generic, Self, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Raw, Struct

from hwprofiles.kube.errors import ApiError, ExpiredError, NotFoundError, NotInstalledError, UnreachableError, error_for
from hwprofiles.kube.kubeconfig import Connection, find_connection
from hwprofiles.model.api import POD, SELF_REVIEW, ApiKind, PartialObject
from hwprofiles.model.errors import HwpError
from hwprofiles.model.objects import Json, dig, group_of, list_at, name_of, namespace_of, text_at
from hwprofiles.model.text import quoted
from hwprofiles.model.times import rfc3339

T = TypeVar("T")
Headers = Sequence[tuple[str, str]]

FIELD_MANAGER = "hwprofiles"
PAGE_SIZE = 500
WATCH_SECONDS = 240
_POLL_SECONDS = (0.05, 2.0)
_ACCESS_REVIEW = ApiKind("authorization.k8s.io", ("v1",), "SelfSubjectAccessReview", "selfsubjectaccessreviews", False)
_WARNING = re.compile(r'299 \S+ "(.*)"')


class ListMetadata(Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(name="continue", default="")


class ListPage(Struct, Generic[T]):
    items: list[T] | None = None
    metadata: ListMetadata = msgspec.field(default_factory=ListMetadata)


class WatchEvent(Struct):
    type: str
    object: Raw


class Client:
    def __init__(self, connection: Connection, *, timeout: float = 30.0) -> None:
        # The HTTP library takes a tenth of a second to import, and commands that read only files never need it.
        from hwprofiles.kube.transport import Transport  # noqa: PLC0415

        self.connection = connection
        self._transport = Transport(connection, timeout=timeout)
        self._identity = _impersonation(connection.impersonate_user, connection.impersonate_groups)
        self._on_warning: Callable[[str], object] | None = None
        self._served_versions: dict[ApiKind, str] = {}
        self._discovered: dict[str, Json] | None = None

    @classmethod
    def connect(cls, kubeconfig: str | Path | None = None, context: str | None = None) -> Self:
        return cls(find_connection(kubeconfig, context))

    def close(self) -> None:
        self._transport.close()

    def impersonating(self, user: str, groups: Sequence[str] = ()) -> Self:
        """A client on the same connections that acts as someone else."""
        other = copy.copy(self)
        other._identity = _impersonation(user, groups)
        return other

    def reporting_warnings(self, report: Callable[[str], object]) -> Self:
        """A client on the same connections that passes on the API server's warnings, admission's among them."""
        other = copy.copy(self)
        other._on_warning = report
        return other

    def remembering_discovery(self) -> Self:
        """A client on the same connections for one command or page. It asks only once what the cluster serves."""
        other = copy.copy(self)
        other._discovered = {}
        return other

    def get(self, api: ApiKind, name: str, namespace: str = "", *, shape: Any = dict) -> Any:
        try:
            return self.request("GET", self.path(api, namespace, name), shape=shape)
        except NotFoundError as error:
            if error.name or not self._served_versions.pop(api, None):
                raise
        # An upgrade has dropped the version that we knew; another may be served.
        return self.request("GET", self.path(api, namespace, name), shape=shape)

    def find(self, api: ApiKind, name: str, namespace: str = "", *, shape: Any = dict) -> Any:
        """Like `get`, but None where the object or its kind does not exist."""
        try:
            return self.get(api, name, namespace, shape=shape)
        except NotFoundError:
            return None

    def items(self, api: ApiKind, namespace: str = "", *, labels: str = "", fields: str = "") -> list[Json]:
        """Every object, each with its `apiVersion` and `kind`. No namespace means all."""
        pages = self.pages(api, namespace, labels=labels, fields=fields)
        found = [item for page in pages for item in page.items or ()]
        api_version = f"{api.group}/{self._served_version(api)}".removeprefix("/")
        return [{"apiVersion": api_version, "kind": api.kind} | item for item in found]

    def pages(
        self,
        api: ApiKind,
        namespace: str = "",
        *,
        shape: Any = dict,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
        page_size: int = PAGE_SIZE,
        consistent: bool = False,
        from_cache: bool = False,
    ) -> Iterator[ListPage[Any]]:
        """If the list expires between pages, the rest comes from a new one. With `consistent`, that raises instead.

        `from_cache` lets the API server answer from its watch cache, which may be a moment behind, in one page.
        """
        params = {"limit": str(page_size), "labelSelector": labels, "fieldSelector": fields}
        params["resourceVersion"] = "0" if from_cache else ""
        headers = _accept("PartialObjectMetadataList") if metadata_only else ()
        may_rediscover = True
        answer = before_expiry = b""
        while True:
            try:
                answer = self.request("GET", self.path(api, namespace), params=params, headers=headers, shape=bytes)
            except ExpiredError:
                if consistent or not params.get("continue"):
                    raise
                before_expiry, params = answer, params | {"continue": "", "limit": ""}
                continue
            except NotFoundError as error:
                if self._served_versions.pop(api, None) and may_rediscover:
                    may_rediscover = False
                    continue  # An upgrade has dropped the version that we knew; another may be served.
                raise _not_installed(api) from error
            page: ListPage[Any] = self._decode(answer, ListPage[shape])
            if before_expiry:
                # Lists are in the order of their keys, so these are the objects that the caller has not had.
                last = max(self._keys(before_expiry), default="")
                page.items = [
                    item for item, key in zip(page.items or (), self._keys(answer), strict=True) if key > last
                ]
            yield page
            if not page.metadata.next_page:
                return
            params |= {"continue": page.metadata.next_page, "resourceVersion": ""}

    def _keys(self, page: bytes) -> list[str]:
        items = self._decode(page, ListPage[PartialObject]).items or ()
        return [f"{item.metadata.namespace or ''}/{item.metadata.name}" for item in items]

    @contextmanager
    def watch(
        self, api: ApiKind, version: str, namespace: str = "", *, fields: str = "", metadata_only: bool = False
    ) -> Iterator[Iterator[WatchEvent]]:
        """Events after a resource version, bookmarks included, until the server ends the watch."""
        params = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(WATCH_SECONDS),
            "fieldSelector": fields,
        }
        headers = (*self._identity, *(_accept("PartialObjectMetadata") if metadata_only else ()))
        # The read timeout notices a connection that was dropped silently.
        with self._transport.open(
            "GET", self.path(api, namespace), params=params, headers=headers, timeout=WATCH_SECONDS + 15
        ) as response:
            yield map(self._event, _lines(response.iter_bytes()))

    def _event(self, line: bytes) -> WatchEvent:
        event: WatchEvent = self._decode(line, WatchEvent)
        if event.type == "ERROR":
            status = msgspec.json.decode(event.object)
            raise error_for(status.get("code", 500), text_at(status, "message"), status)
        return event

    @contextmanager
    def log(self, pod: str, namespace: str, **options: str) -> Iterator[Iterator[bytes]]:
        """The lines of a pod's log, less empty ones. `options` are PodLogOptions. Minutes of silence raise."""
        path = self.path(POD, namespace, pod, "log")
        with self._transport.open("GET", path, params=options, headers=self._identity, timeout=WATCH_SECONDS) as log:
            yield filter(None, _lines(chain(log.iter_bytes(), [b"\n"])))

    def create(self, api: ApiKind, body: Json, *, dry_run: bool = False) -> Json:
        return self._write("POST", self.path(api, namespace_of(body), like=body), body, dry_run)

    def replace(self, api: ApiKind, body: Json, *, dry_run: bool = False, subresource: str = "") -> Json:
        path = self.path(api, namespace_of(body), name_of(body), subresource, like=body)
        return self._write("PUT", path, body, dry_run)

    def apply(self, api: ApiKind, body: Json, *, dry_run: bool = False) -> Json:
        """Server-side apply, taking over the fields that the body names."""
        path = self.path(api, namespace_of(body), name_of(body), like=body)
        return self._write("PATCH", path, body, dry_run, "application/apply-patch+yaml", force="true")

    def patch(
        self,
        api: ApiKind,
        name: str,
        namespace: str,
        patch: Json | Sequence[Json],
        *,
        dry_run: bool = False,
        subresource: str = "",
        strategic: bool = False,
    ) -> Json:
        """A map is a merge patch; a list is a JSON patch."""
        merge = "strategic-merge" if strategic else "merge"
        media_type = f"application/{merge if isinstance(patch, dict) else 'json'}-patch+json"
        return self._write("PATCH", self.path(api, namespace, name, subresource), patch, dry_run, media_type)

    def delete(
        self, api: ApiKind, name: str, namespace: str = "", *, dry_run: bool = False, options: Json | None = None
    ) -> None:
        """`options` are more DeleteOptions, such as `preconditions` or `gracePeriodSeconds`."""
        body = {"propagationPolicy": "Background", **({"dryRun": ["All"]} if dry_run else {}), **(options or {})}
        self.request("DELETE", self.path(api, namespace, name), body=body)

    def can(self, verb: str, api: ApiKind, namespace: str = "", name: str = "") -> bool:
        attributes = {"verb": verb, "group": api.group, "resource": api.plural, "namespace": namespace, "name": name}
        review = self.create(_ACCESS_REVIEW, {"spec": {"resourceAttributes": attributes}})
        return dig(review, "status", "allowed") is True

    def username(self) -> str:
        """As the API server knows the caller."""
        return text_at(self.create(SELF_REVIEW, {}), "status", "userInfo", "username")

    def discover(self, group: str, kind: str, version: str = "") -> ApiKind | None:
        """How the cluster serves a kind, in the given or else its preferred version; None if it does not."""
        for candidate in [version] if version else self._group_versions(group):
            for resource in self._resources(group, candidate):
                if resource["kind"] == kind and "/" not in resource["name"]:
                    return ApiKind(group, (candidate,), kind, resource["name"], resource["namespaced"])
        return None

    def api_of(self, body: Json) -> ApiKind:
        api_version, kind = text_at(body, "apiVersion"), text_at(body, "kind")
        api = self.discover(group_of(api_version), kind, api_version.rpartition("/")[2])
        if api is None:
            raise NotInstalledError(404, f"The cluster does not serve {kind} in {api_version}. Install its CRD.")
        return api

    def path(
        self,
        api: ApiKind,
        namespace: str = "",
        name: str | None = None,
        subresource: str = "",
        like: Json | None = None,
    ) -> str:
        """`like` is a body whose own version the path must match."""
        version = text_at(like, "apiVersion").rpartition("/")[2] or self._served_version(api)
        scope = f"/namespaces/{_segment(namespace)}" if namespace and api.namespaced else ""
        path = f"{_group_path(api.group, version)}{scope}/{api.plural}"
        if name is not None:
            path += f"/{_segment(name)}"
        return f"{path}/{subresource}" if subresource else path

    def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, str] | None = None,
        body: object = None,
        media_type: str = "application/json",
        headers: Headers = (),
        shape: Any = dict,
    ) -> Any:
        """Any request. With the shape `bytes`, the answer is not decoded."""
        content = None if body is None else msgspec.json.encode(body)
        with self._transport.open(
            method,
            path,
            params={name: value for name, value in (params or {}).items() if value},
            headers=(*self._identity, *headers, *([("Content-Type", media_type)] if content else ())),
            body=content,
            whole=True,
        ) as response:
            if self._on_warning:
                for header in response.headers.get_list("Warning"):
                    if match := _WARNING.fullmatch(header):
                        self._on_warning(re.sub(r"\\(.)", r"\1", match[1]))
            answer = response.read()
        return answer if shape is bytes else self._decode(answer, shape)

    def _write(
        self, method: str, path: str, body: object, dry_run: bool, media_type: str = "application/json", **params: str
    ) -> Json:
        params |= {"fieldManager": FIELD_MANAGER, "dryRun": "All" if dry_run else ""}
        written: Json = self.request(method, path, params=params, body=body, media_type=media_type)
        return written

    def _decode(self, content: bytes, shape: Any) -> Any:
        try:
            return decoder_for(shape).decode(content)
        except msgspec.DecodeError as error:
            message = f"The answer from {self.connection.server} is not Kubernetes' ({error}). Check the address."
            raise UnreachableError(message) from error

    def _served_version(self, api: ApiKind) -> str:
        if len(api.versions) == 1:
            return api.versions[0]
        if version := self._served_versions.get(api):
            return version
        for version in api.versions:
            if any(resource["name"] == api.plural for resource in self._resources(api.group, version)):
                self._served_versions[api] = version
                return version
        raise _not_installed(api)

    def _group_versions(self, group: str) -> list[str]:
        if not group:
            return ["v1"]
        found = (each for each in list_at(self._discovery("/apis"), "groups") if text_at(each, "name") == group)
        return [entry["version"] for entry in list_at(next(found, None), "versions")]

    def _resources(self, group: str, version: str) -> list[Json]:
        # Most of the groups that we ask about are not installed, and one list tells that of them all.
        if self._discovered is not None and version not in self._group_versions(group):
            return []
        return list_at(self._discovery(_group_path(group, version)), "resources")

    def _discovery(self, path: str) -> Json:
        known = {} if self._discovered is None else self._discovered
        if path not in known:
            try:
                known[path] = self.request("GET", path)
            except NotFoundError:
                known[path] = {}
        return known[path]


@cache
def decoder_for(shape: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape)


def _not_installed(api: ApiKind) -> ApiError:
    return NotInstalledError(404, f"The cluster does not serve {api.resource}. Install its CRD first.")


def _group_path(group: str, version: str) -> str:
    return f"/apis/{_segment(group)}/{_segment(version)}" if group else f"/api/{_segment(version)}"


def _segment(name: str) -> str:
    """A user's text as one path segment, so that it cannot name another object."""
    if name in ("", ".", "..") or "/" in name or "%" in name:
        raise NotFoundError(404, f"Nothing in Kubernetes can be named {quoted(name)}.")
    return quote(name, safe=":")


def _accept(kind: str) -> Headers:
    return [("Accept", f"application/json;as={kind};g=meta.k8s.io;v=v1")]


def _impersonation(user: str, groups: Sequence[str]) -> Headers:
    if not all(name.isprintable() for name in (user, *groups)):
        raise HwpError("A user or group name holds a control character, so it cannot be sent to the cluster.")
    return [("Impersonate-User", user), *(("Impersonate-Group", group) for group in groups)] if user else []


def _lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    unfinished: list[bytes] = []
    for chunk in chunks:
        *finished, rest = chunk.split(b"\n")
        for end in finished:
            yield b"".join((*unfinished, end))
            unfinished.clear()
        unfinished.append(rest)


def polls(seconds: float) -> Iterator[None]:
    """Yields at least once, with a growing pause in between, until the time is up."""
    deadline, pause = time.monotonic() + seconds, _POLL_SECONDS[0]
    yield
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        pause = min(pause * 1.3, _POLL_SECONDS[1])
        yield


def timestamp() -> str:
    return rfc3339(time.time())
