"""A snapshot that follows the cluster, for the servers."""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar

from hwprofiles.kube.cache import Cache
from hwprofiles.kube.client import Client
from hwprofiles.kube.reflector import Reflector
from hwprofiles.model.api import CRD, ApiKind, Stored
from hwprofiles.model.cluster import TRAIN_JOB_CRD, ServerVersion, TrainJobSchema
from hwprofiles.model.errors import HwpError
from hwprofiles.model.objects import Json, name_of, text_at
from hwprofiles.model.settings import DashboardConfig, Settings
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.operations.models import Models
from hwprofiles.operations.snapshot import read_table

T = TypeVar("T", bound=Stored)
R = TypeVar("R")

# A new CRD is served, and shows in discovery, a moment after its last change.
_CRD_SETTLING_SECONDS = (0.5, 3.0)


class InstalledCrd(Stored, frozen=True, kw_only=True):
    """Only that a CRD has changed: whole ones run to megabytes."""

    api: ClassVar[ApiKind] = CRD

    version: str = ""

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        return cls(name=name_of(raw), version=text_at(raw, "metadata", "resourceVersion"))


class LiveCluster:
    """One cache for each kind that some part of a server follows. Kinds installed later are picked up."""

    def __init__(self, client: Client, system_namespace: str) -> None:
        self.client = client
        self.caches: dict[type[Stored], Cache[Any]] = {}
        self.snapshot = Snapshot(self.caches, system_namespace)
        self._reflectors: dict[object, Reflector] = {}
        self.follow(InstalledCrd).on_change(self._follow_crd)
        # Neither needs a watch: the one of the CRDs reports TrainJob's, and ends when the API server is upgraded.
        self.caches |= {model: Cache(model) for model in (ServerVersion, TrainJobSchema)}
        [crds] = self._reflectors.values()
        crds.before_connecting = lambda: self._reload(ServerVersion, TrainJobSchema)
        self.follow_all((Settings, DashboardConfig))

    def follow(self, model: type[T], namespace: str = "", name: str = "") -> Cache[T]:
        """Before `start`. Models of the same objects share one watch."""
        if model not in self.caches:
            self.caches[model] = cache = Cache(model)
            key = model.api, namespace, name, model.field_selector
            if key in self._reflectors:
                self._reflectors[key].caches.append(cache)
            else:
                is_crd = model is InstalledCrd
                self._reflectors[key] = Reflector(self.client, cache, namespace, name=name, metadata_only=is_crd)
        return self.caches[model]

    def follow_all(self, models: Sequence[type[Stored]], on_change: Callable[[], object] | None = None) -> None:
        for model in models:
            cache = self.follow(model)
            if on_change:
                cache.on_change(lambda _old, _new: on_change())

    def start(self) -> None:
        for reflector in self._reflectors.values():
            reflector.start()

    def stop(self) -> None:
        for reflector in self._reflectors.values():
            reflector.stop()

    def unfilled(self, needed: Models, optional: Models = ()) -> list[str]:
        """The resources that a consumer of these kinds must still wait for.

        It waits for an optional kind only until the first attempt to list it has ended. If that failed, the kind's
        availability says so, and the consumer answers without it.
        """
        waiting = [model for model in needed if not self.caches[model].synced.is_set()]
        waiting += [model for model in optional if self.caches[model].availability is Availability.NOT_GIVEN]
        return sorted({model.api.resource for model in waiting})

    def seconds_disconnected(self, models: Iterable[type[Stored]]) -> float:
        """Of the cache that has been out of touch the longest."""
        wanted = set(models)
        watching = (each for each in self._reflectors.values() if any(cache.model in wanted for cache in each.caches))
        return max((reflector.seconds_disconnected for reflector in watching), default=0.0)

    def rereading(self, client: Client) -> Snapshot:
        """A snapshot that asks the API server for each object it is asked for by name, once."""
        collections = {model: _Rereading(client, cache) for model, cache in self.caches.items()}
        return Snapshot(collections, self.snapshot.system_namespace)

    def _reload(self, *models: type[Stored]) -> None:
        for model in models:
            self.caches[model].replace(read_table(self.client, model))

    def _follow_crd(self, old: InstalledCrd | None, new: InstalledCrd | None) -> None:
        """Wakes also a kind that looks present: its CRD may have been created again before its watch noticed."""
        for reflector in self._reflectors.values():
            if new and new.name == reflector.api.resource:
                reflector.wake()
                for seconds in _CRD_SETTLING_SECONDS:
                    timer = threading.Timer(seconds, reflector.wake)
                    timer.daemon = True
                    timer.start()
        if any(crd and crd.name == TRAIN_JOB_CRD for crd in (old, new)):
            self._reload(TrainJobSchema)


class _Rereading(Generic[T]):
    def __init__(self, client: Client, cache: Cache[T]) -> None:
        self._client = client
        self._cache = cache
        self._answers: dict[tuple[str, str], T | None] = {}

    @property
    def availability(self) -> Availability:
        found_one = any(answer is not None for answer in self._answers.values())
        return Availability.KNOWN if found_one else self._cache.availability

    def get(self, name: str, namespace: str = "") -> T | None:
        if (name, namespace) not in self._answers:
            self._answers[name, namespace] = self._reread(name, namespace)
        return self._answers[name, namespace]

    def all(self, namespace: str | None = None) -> list[T]:
        return self._cache.all(namespace)

    def kept(self, key: Hashable, compute: Callable[[], R]) -> R:
        return self._cache.kept(key, compute)

    def _reread(self, name: str, namespace: str) -> T | None:
        model = self._cache.model
        try:
            raw = self._client.find(model.api, name, namespace, shape=model.wire)
        except HwpError:
            return self._cache.get(name, namespace)
        return None if raw is None else model.from_wire(raw)
