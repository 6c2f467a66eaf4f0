"""Loads a snapshot once, from files or from a cluster, and extends one with more kinds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import msgspec

from hwprofiles.engine.profiles.menu import scope_of
from hwprofiles.kube.client import Client
from hwprofiles.kube.errors import ForbiddenError, NotFoundError
from hwprofiles.manifests.reader import Document
from hwprofiles.model.api import NAMESPACE, Stored
from hwprofiles.model.cluster import Namespace, ServerVersion
from hwprofiles.model.dra import AnyResourceClaim
from hwprofiles.model.errors import HwpError
from hwprofiles.model.finding import FieldPath
from hwprofiles.model.objects import group_of, list_at, map_at, text_at
from hwprofiles.model.profile import Profile
from hwprofiles.model.quantity import Quantity, QuantityError
from hwprofiles.model.settings import DashboardConfig, Settings
from hwprofiles.model.snapshot import Availability, Snapshot, Table
from hwprofiles.model.text import did_you_mean, quoted
from hwprofiles.operations.models import Models

Progress = Callable[[type[Stored], int], object]

_ALWAYS: Models = (Settings, DashboardConfig)
_MAY_BE_GLOBAL = ("HardwareProfile", "OdhDashboardConfig", "RuntimeImage")
T = TypeVar("T")
_ITEMS_PER_REPORT = 1000
_MOST_LISTS = 8  # Beyond so many namespaces, one list across the cluster is quicker.
_RETIRED_FLAG = "disableHardwareProfiles"


class Files(NamedTuple):
    """Manifests in place of a cluster."""

    documents: Sequence[Document]
    namespace: str | None = None
    """Of those that give none."""


Source = Client | Files


def load(source: Source, models: Models, projects: Sequence[str] = (), progress: Progress | None = None) -> Snapshot:
    if isinstance(source, Files):
        return from_documents(source.documents, models, source.namespace)
    return from_cluster(source, models, projects, progress)


def extended(
    snapshot: Snapshot, source: Source, models: Models, projects: Sequence[str] = (), progress: Progress | None = None
) -> Snapshot:
    """With those of these kinds that it has not read yet."""
    missing = [model for model in dict.fromkeys(models) if model not in snapshot.collections]
    if isinstance(source, Files):
        given = from_documents(source.documents, missing, source.namespace).collections
        return snapshot.with_tables({model: given[model] for model in missing if model in given})
    return snapshot.with_tables(
        {model: _read_for(source, model, projects, snapshot.settings, progress) for model in missing}
    )


def from_documents(documents: Iterable[Document], models: Models, namespace: str | None = None) -> Snapshot:
    """A kind that the documents lack counts as not given. A later object replaces an earlier one of its name.

    An object without a namespace takes `namespace`; failing that a profile is global, and the rest is in `default`.
    """
    wanted: dict[tuple[str, str], list[type[Stored]]] = {}
    for model in dict.fromkeys((*_ALWAYS, *models)):
        wanted.setdefault((model.api.group, model.api.kind), []).append(model)

    tables: dict[type[Stored], Table[Any]] = {}
    without_namespace: list[Stored] = []
    for (api_version, kind), alike in groupby(documents, attrgetter("api_version", "kind")):
        readers = wanted.get((group_of(api_version), kind), ())
        tables |= {model: Table() for model in readers if model not in tables}
        for document in alike:
            for model in readers:
                item = _read(document, model)
                if item.namespace or not model.api.namespaced:
                    tables[model].put(item)
                else:
                    without_namespace.append(item)

    snapshot = Snapshot(tables)
    global_namespace = next(iter(snapshot.settings.global_namespaces), "default")
    for item in without_namespace:
        assumed = namespace or (global_namespace if item.api.kind in _MAY_BE_GLOBAL else "default")
        tables[type(item)].put(msgspec.structs.replace(item, namespace=assumed))
    return snapshot


def from_cluster(
    client: Client, models: Models, projects: Sequence[str] = (), progress: Progress | None = None
) -> Snapshot:
    """Reads as much as the caller may, and notes in each kind's availability what it may not.

    With `projects`, namespaced kinds are read only there and in the global namespaces, which is all that a project's
    member can see, and of the Namespaces only theirs. Pods and claims are the exception: other projects' take room too.
    """
    stored = read_table(client, Settings)
    # Rights are checked first, so a kind that is not installed is forbidden too.
    if stored.availability is Availability.FORBIDDEN and not client.discover(Settings.api.group, Settings.api.kind):
        stored.availability = Availability.NOT_INSTALLED
    return extended(Snapshot({Settings: stored}), client, (*_ALWAYS, *models), projects, progress)


def _read_for(
    client: Client, model: type[Stored], projects: Sequence[str], settings: Settings, progress: Progress | None
) -> Table[Any]:
    if model is Namespace and projects:
        return _read_namespaces(client, projects)
    if model is DashboardConfig:
        return _without_retired_flag(client, read_table(client, model, settings.global_namespaces, progress))
    if not model.api.namespaced or model.api.kind in ("Pod", "ConfigMap") or model is AnyResourceClaim:
        projects = ()
    elif model.api.kind in _MAY_BE_GLOBAL:
        projects = list(dict.fromkeys(namespace for project in projects for namespace in scope_of(project, settings)))
    return read_table(client, model, projects, progress)


def _without_retired_flag(client: Client, dashboards: Table[DashboardConfig]) -> Table[DashboardConfig]:
    """Open Data Hub's newer dashboards ignore the flag, and their CRD lets it only stay or go. So we ignore it too."""
    disabling = [each for each in dashboards.all() if each.disable_hardware_profiles]
    if disabling and _is_retired(client):
        for each in disabling:
            dashboards.put(msgspec.structs.replace(each, disable_hardware_profiles=False))
    return dashboards


def _is_retired(client: Client) -> bool:
    """From the OpenAPI document, which unlike the CRD every signed-in user may read."""
    try:
        document = client.request("GET", f"/openapi/v3/apis/{DashboardConfig.api.api_version}")
    except (ForbiddenError, NotFoundError):
        return False
    for schema in map_at(document, "components", "schemas").values():
        flags = map_at(schema, "properties", "spec", "properties", "dashboardConfig")
        for validation in list_at(flags, "x-kubernetes-validations"):
            if f"oldSelf.{_RETIRED_FLAG}" in text_at(validation, "rule"):
                return True
    return False


def _read_namespaces(client: Client, projects: Sequence[str]) -> Table[Namespace]:
    """A member may not list namespaces, but may read their own, whose labels decide audiences and enforcement."""
    if len(projects) > _MOST_LISTS and (whole := read_table(client, Namespace)).availability is Availability.KNOWN:
        return Table(filter(None, map(whole.get, projects)))
    table: Table[Namespace] = Table(availability=Availability.FORBIDDEN)
    for project in projects:
        try:
            found = client.find(NAMESPACE, project)
        except ForbiddenError:
            continue
        table.availability = Availability.KNOWN
        if found:
            table.put(Namespace.from_wire(found))
    return table


def read_table(
    client: Client, model: type[Stored], namespaces: Sequence[str] = (), progress: Progress | None = None
) -> Table[Any]:
    """Forbidden only if every namespace is: a global namespace that does not exist is forbidden to most people."""
    table: Table[Any] = Table(availability=Availability.FORBIDDEN)
    if model is ServerVersion:
        with suppress(ForbiddenError, NotFoundError):
            table = Table([ServerVersion.from_wire(client.request("GET", "/version"))])
        return table
    if len(namespaces) > _MOST_LISTS:
        whole = read_table(client, model, (), progress)
        if whole.availability is not Availability.FORBIDDEN:
            return Table((item for namespace in namespaces for item in whole.all(namespace)), whole.availability)
    count = 0
    for namespace in namespaces or ("",):
        try:
            for page in client.pages(model.api, namespace, shape=model.wire, fields=model.field_selector):
                for raw in page.items or ():
                    table.put(model.from_wire(raw))
                count += len(page.items or ())
                if progress:
                    progress(model, count)
        except NotFoundError:
            return Table(availability=Availability.NOT_INSTALLED)
        except ForbiddenError:
            continue
        table.availability = Availability.KNOWN
    return table


def require_profiles(snapshot: Snapshot, model: type[Stored] = Profile) -> None:
    """For commands that mean nothing without the cluster's profiles."""
    if snapshot.availability(model) is Availability.NOT_INSTALLED:
        raise HwpError(
            "This cluster has no HardwareProfile CRD. Install hwprofiles, or read files with --from. "
            "`hwp discover` and `hwp migrate` propose profiles without it."
        )
    if snapshot.availability(model) is Availability.FORBIDDEN:
        raise ForbiddenError(403, "You may not read these hardware profiles. Name your project with -n.")


def _read(document: Document, model: type[Stored]) -> Stored:
    try:
        return model.from_wire(document.body if model.wire is dict else document.decode(model.wire))
    except msgspec.ValidationError as error:
        raise document.malformed(error) from error
    except ValueError as error:
        path = next(_places_of(error, document.body), ()) if isinstance(error, QuantityError) else ()
        raise HwpError(
            f"{document.file}:{document.line(path)}: this {document.kind} cannot be read: {error}"
        ) from error


def _places_of(error: QuantityError, value: object, path: FieldPath = ()) -> Iterator[FieldPath]:
    """The fields that give this error. Reading keeps no paths, since a large dump would pay for them."""
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _places_of(error, item, (*path, step))
    elif path[0] != "metadata":
        try:
            Quantity.parse(value)
        except QuantityError as own:
            if own.args == error.args:
                yield path


def absence_of(client: Client, project: str) -> str:
    """A sentence if the project does not exist; nothing if it does, or if the caller may not know."""
    try:
        if client.find(NAMESPACE, project):
            return ""
    except ForbiddenError:
        return ""
    known = (namespace.name for namespace in read_table(client, Namespace).all())
    return f"There is no project {quoted(project)}.{did_you_mean(project, known)}"


def reporting(items: Iterable[T], activity: str, report: Callable[[str], object] | None) -> Iterator[T]:
    """Passes the items on. Work that is over in a moment is never reported."""
    for count, item in enumerate(items, 1):
        if report and count % _ITEMS_PER_REPORT == 0:
            report(f"{activity}: {count:,}")
        yield item
