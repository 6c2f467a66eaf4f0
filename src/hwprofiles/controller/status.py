"""Reconciles each profile's `status`."""

import logging
import time
from typing import NamedTuple

from hwprofiles.controller.loop import Loop
from hwprofiles.engine.scheduling.status import Statuses, is_urgent
from hwprofiles.kube.client import timestamp
from hwprofiles.kube.errors import NotFoundError
from hwprofiles.model.api import HARDWARE_PROFILE
from hwprofiles.model.errors import HwpError
from hwprofiles.model.node import Node
from hwprofiles.model.objects import Json, map_at
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_manifest import StoredStatus
from hwprofiles.model.settings import Settings
from hwprofiles.operations.live import InstalledCrd, LiveCluster
from hwprofiles.operations.live_capacity import LiveCapacity
from hwprofiles.operations.models import FIT_MODELS

log = logging.getLogger(__name__)

# A round looks at every profile. However busy the cluster, rounds take at most a tenth of the time.
_LEAST_REST_SECONDS = 0.25
_REST_PER_SECOND_OF_WORK = 9
# Counts change with every pod, and each write wakes everyone who watches profiles.
_COUNTS_EVERY_SECONDS = 5.0
# A changed CRD is served a moment after it is stored.
_CRD_SETTLING_SECONDS = 3.0
_SOON_SECONDS = 1.0
_OPTIONAL_FIELDS = ("fitsNow", "acceleratorMemory", "maxAccelerators", "networkDevices", "room")


class _Write(NamedTuple):
    over: StoredStatus
    status: Json
    at: float


class ProfileStatus(Loop):
    rest_seconds = _LEAST_REST_SECONDS
    needed = (Settings, Profile, StoredStatus, Node, Pod)
    optional = FIT_MODELS

    def __init__(self, live: LiveCluster, capacity: LiveCapacity) -> None:
        super().__init__()
        self._live = live
        self._writes: dict[str, _Write] = {}
        self._is_pruned = False
        self._crd_changed_at: float | None = None
        self._capacity = capacity
        self._capacity.on_change(self.wake)
        live.follow_all([StoredStatus], self.wake)
        live.follow(InstalledCrd).on_change(self._note_crd)

    def reconcile(self) -> float | None:
        if self._is_pruned:
            # Open Data Hub's CRD drops whatever is written. Only another CRD can change that.
            if self._crd_changed_at is None:
                return None
            if time.monotonic() - self._crd_changed_at < _CRD_SETTLING_SECONDS:
                return _SOON_SECONDS
            self._is_pruned, self._crd_changed_at = False, None

        started = time.thread_time()
        is_done = self._update_all()
        self.rest_seconds = max(_LEAST_REST_SECONDS, (time.thread_time() - started) * _REST_PER_SECOND_OF_WORK)
        return None if is_done else _SOON_SECONDS

    def _update_all(self) -> bool:
        """Returns whether nothing is left to write."""
        snapshot, now = self._live.snapshot, timestamp()
        wanted = Statuses(self._capacity.current(), snapshot)
        statuses = snapshot.all(StoredStatus)
        self._writes = {stored.uid: self._writes[stored.uid] for stored in statuses if stored.uid in self._writes}
        is_done = True
        for stored in statuses:
            profile = snapshot.get(Profile, stored.name, stored.namespace)
            if profile is None:
                continue
            last = self._writes.get(stored.uid)
            # The cache may not have seen our last write yet.
            before = last.status if last and last.over is stored else stored.status
            status = wanted.of(profile, before, now)
            if status != before:
                is_due = not last or is_urgent(status, before) or time.monotonic() - last.at >= _COUNTS_EVERY_SECONDS
                is_done &= is_due and self._write(stored, status)
            if self._is_pruned:
                return False
        return is_done

    def _write(self, stored: StoredStatus, status: Json) -> bool:
        client, patch = self._live.client, {"status": dict.fromkeys(_OPTIONAL_FIELDS) | status}
        try:
            try:
                written = client.patch(HARDWARE_PROFILE, stored.name, stored.namespace, patch, subresource="status")
            except NotFoundError:
                # Either the profile is gone, or its CRD has no status to write to.
                written = client.get(HARDWARE_PROFILE, stored.name, stored.namespace)
        except NotFoundError:
            return True
        except HwpError as error:
            log.warning("status not written", extra={"profile": stored.key, "error": str(error)})
            return False
        if "verdict" in map_at(written, "status"):
            self._writes[stored.uid] = _Write(stored, status, time.monotonic())
        elif written["metadata"]["uid"] == stored.uid:
            log.info("the installed HardwareProfile CRD keeps no status, so none is written")
            self._is_pruned = True
        return True

    def _note_crd(self, _old: InstalledCrd | None, crd: InstalledCrd | None) -> None:
        if crd and crd.name == HARDWARE_PROFILE.resource:
            self._crd_changed_at = time.monotonic()
            self.wake()
