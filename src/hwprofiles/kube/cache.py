"""The objects of one kind, as a `Reflector` keeps them current."""

import copy
import logging
import threading
from collections.abc import Callable
from typing import TypeVar

import msgspec
from msgspec import Raw

from hwprofiles.kube.client import decoder_for
from hwprofiles.model.api import ObjectMeta, Stored
from hwprofiles.model.snapshot import Availability, Table

T = TypeVar("T", bound=Stored)

log = logging.getLogger(__name__)


class Cache(Table[T]):
    """A table that follows the cluster. A kind that is not installed is empty until it is."""

    def __init__(self, model: type[T]) -> None:
        super().__init__(availability=Availability.NOT_GIVEN)
        self.model = model
        self.synced = threading.Event()
        """Set once a list has succeeded."""
        self._listeners: list[Callable[[T | None, T | None], object]] = []

    def on_change(self, listener: Callable[[T | None, T | None], object]) -> None:
        """Called on the reflector's thread with the old and the new object, also for what a new list reveals.

        Both are None when only the kind's availability has changed.
        """
        self._listeners.append(listener)

    def read(self, raw: Raw) -> T | None:
        """An object that has not changed is the one that we hold, so that it is not twice in memory."""
        try:
            item = self.model.from_wire(decoder_for(self.model.wire).decode(raw))
        except (msgspec.DecodeError, ValueError) as error:
            log.warning("object unreadable", extra={"resource": self.model.api.resource, "error": str(error)})
            return None
        known = self.get(item.name, item.namespace)
        return known if known == item else item

    def replace(self, table: Table[T]) -> None:
        """A watch reports nothing about deletions that we missed, so a new list replaces the whole store."""
        old = copy.copy(self)
        self._by_namespace, self._kept, self.availability = table._by_namespace, {}, table.availability
        if self._listeners:
            for item in old.all():
                if table.get(item.name, item.namespace) is None:
                    self._notify(item, None)
            for item in table.all():
                if (before := old.get(item.name, item.namespace)) is not item:
                    self._notify(before, item)
            if old.availability is not table.availability:
                self._notify(None, None)
        self.synced.set()

    def mark_unreadable(self) -> None:
        """After a failed list. A cache that has been filled keeps its objects."""
        if self.availability is Availability.NOT_GIVEN:
            self.availability = Availability.FORBIDDEN
            self._notify(None, None)

    def update(self, metadata: ObjectMeta, raw: Raw | None) -> None:
        """Without `raw`, the object was deleted."""
        old = self.get(metadata.name, metadata.namespace or "")
        if (new := None if raw is None else self.read(raw)) is old:
            return
        if new is None:
            self.remove(metadata.name, metadata.namespace or "")
        else:
            self.put(new)
        self._notify(old, new)

    def _notify(self, old: T | None, new: T | None) -> None:
        for listener in self._listeners:
            listener(old, new)
