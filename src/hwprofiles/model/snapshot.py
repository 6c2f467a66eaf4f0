"""What is known of a cluster, whether from files, from one reading or from a live cache."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from enum import Enum
from typing import Any, Generic, Protocol, TypeVar

from hwprofiles.model.api import Stored
from hwprofiles.model.lazy import looked_up
from hwprofiles.model.names import SYSTEM_NAMESPACE
from hwprofiles.model.settings import SETTINGS_NAME, DashboardConfig, Settings

T = TypeVar("T", bound=Stored)
R = TypeVar("R")


class Availability(Enum):
    """Why a kind may have no objects. An answer that rests on a kind we could not see must say so."""

    KNOWN = "known"
    NOT_INSTALLED = "not installed"
    FORBIDDEN = "forbidden"
    """The caller may not list it, or a server's attempts to list it keep failing."""
    NOT_GIVEN = "not given"
    """Not asked for, or absent from the files."""


class Collection(Protocol[T]):
    @property
    def availability(self) -> Availability: ...

    def get(self, name: str, namespace: str = "") -> T | None: ...

    def all(self, namespace: str | None = None) -> list[T]: ...

    def kept(self, key: Hashable, compute: Callable[[], R]) -> R: ...


class Table(Generic[T]):
    """Objects of one kind, by namespace and name. One thread may write while others read."""

    def __init__(self, items: Iterable[T] = (), availability: Availability = Availability.KNOWN) -> None:
        self.availability = availability
        self._by_namespace: dict[str, dict[str, T]] = {}
        self._kept: dict[Hashable, Any] = {}
        for item in items:
            self.put(item)

    def get(self, name: str, namespace: str = "") -> T | None:
        objects = self._by_namespace.get(namespace)
        return objects.get(name) if objects else None

    def all(self, namespace: str | None = None) -> list[T]:
        # `list` copies a dict's values in one step, so a writer cannot change the dict under the loop.
        if namespace is not None:
            return list(self._by_namespace.get(namespace, {}).values())
        return [item for objects in list(self._by_namespace.values()) for item in list(objects.values())]

    def kept(self, key: Hashable, compute: Callable[[], R]) -> R:
        """A result that depends only on these objects and the key. It is kept until the next write."""
        # A writer replaces this dict, so an outdated result is never stored in the new one.
        return looked_up(self._kept, key, compute)

    def put(self, item: T) -> None:
        self._by_namespace.setdefault(item.namespace, {})[item.name] = item
        self._kept = {}

    def remove(self, name: str, namespace: str = "") -> None:
        objects = self._by_namespace.get(namespace, {})
        objects.pop(name, None)
        if not objects:
            self._by_namespace.pop(namespace, None)
        self._kept = {}


_NOT_GIVEN: Table[Any] = Table(availability=Availability.NOT_GIVEN)
_DEFAULT_SETTINGS = Settings()


class Snapshot:
    """Collections by model class: `snapshot.get(Profile, "small", "kube-public")`, `snapshot.all(Node)`."""

    def __init__(
        self, collections: Mapping[type[Stored], Collection[Any]], system_namespace: str = SYSTEM_NAMESPACE
    ) -> None:
        self.collections = collections
        self.system_namespace = system_namespace
        self._settings: Settings | None = None
        self._once: dict[Hashable, Any] | None = None

    @classmethod
    def of(cls, *objects: Stored) -> "Snapshot":
        return cls({}).with_objects(*objects)

    def get(self, model: type[T], name: str, namespace: str = "") -> T | None:
        collection: Collection[T] = self.collections.get(model, _NOT_GIVEN)
        return collection.get(name, namespace)

    def all(self, model: type[T], namespace: str | None = None) -> list[T]:
        collection: Collection[T] = self.collections.get(model, _NOT_GIVEN)
        return collection.all(namespace)

    def select(self, model: type[T], test: Callable[[T], object]) -> list[T]:
        """The objects that pass the test. The list is kept, so do not change it."""
        return self.kept(model, test, lambda: list(filter(test, self.all(model))))

    def kept(self, model: type[Stored], key: Hashable, compute: Callable[[], R]) -> R:
        """A result that depends only on the objects of this kind and the key, until one of them changes."""
        return self.collections.get(model, _NOT_GIVEN).kept(key, compute)

    def availability(self, model: type[Stored]) -> Availability:
        return self.collections.get(model, _NOT_GIVEN).availability

    def knows(self, model: type[Stored]) -> bool:
        return self.availability(model) is Availability.KNOWN

    def with_objects(self, *objects: Stored) -> "Snapshot":
        """The same cluster as it would be with these objects written to it."""
        tables = {model: Table(self.all(model)) for model in {type(item) for item in objects}}
        for item in objects:
            tables[type(item)].put(item)
        return self.with_tables(tables)

    def without_objects(self, *objects: Stored) -> "Snapshot":
        tables = {model: Table(self.all(model)) for model in {type(item) for item in objects}}
        for item in objects:
            tables[type(item)].remove(item.name, item.namespace)
        return self.with_tables(tables)

    def with_tables(self, tables: Mapping[type[Stored], Collection[Any]]) -> "Snapshot":
        """These replace what it has of their kinds."""
        return Snapshot({**self.collections, **tables}, self.system_namespace)

    def for_one_request(self) -> "Snapshot":
        """For work that is over before a change matters. It looks up its Settings once, and keeps results of `once`."""
        snapshot = Snapshot(self.collections, self.system_namespace)
        snapshot._settings, snapshot._once = self.settings, {}
        return snapshot

    def once(self, key: Hashable, compute: Callable[[], R]) -> R:
        """A result that depends on several kinds. Only a snapshot `for_one_request` keeps it."""
        return compute() if self._once is None else looked_up(self._once, key, compute)

    @property
    def settings(self) -> Settings:
        if self._settings is not None:
            return self._settings
        collections = self.collections
        settings: Settings = collections.get(Settings, _NOT_GIVEN).get(SETTINGS_NAME) or _DEFAULT_SETTINGS
        if collections.get(DashboardConfig, _NOT_GIVEN).availability is not Availability.KNOWN:
            return settings
        # A project's own OdhDashboardConfig must not apply to the whole cluster.
        for namespace in settings.global_namespaces:
            for dashboard in self.all(DashboardConfig, namespace):
                return settings.filled_from(dashboard)
        return settings
