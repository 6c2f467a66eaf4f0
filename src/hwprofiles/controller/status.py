"""Reconciles each profile's `status`."""

import logging
import math
import time

from hwprofiles.controller.loop import Loop
from hwprofiles.engine.scheduling.status import Statuses, is_urgent
from hwprofiles.kube.client import timestamp
from hwprofiles.kube.errors import NotFoundError
from hwprofiles.model.api import HARDWARE_PROFILE
from hwprofiles.model.cluster import Namespace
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


class ProfileStatus(Loop):
    rest_seconds = _LEAST_REST_SECONDS
    needed = (Settings, Profile, StoredStatus, Namespace, Node, Pod)
    optional = FIT_MODELS

    def __init__(self, live: LiveCluster, capacity: LiveCapacity) -> None:
        super().__init__()
        self._live = live
        self._written_at: dict[str, float] = {}
        self._unseen: dict[str, tuple[StoredStatus, Json]] = {}
        """By UID: a write that the cache has not seen yet, after the status that it replaced."""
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
        snapshot, now = self._live.snapshot.for_one_request(), timestamp()
        wanted = Statuses(self._capacity.current(), snapshot)
        statuses = snapshot.all(StoredStatus)
        self._written_at = {each.uid: self._written_at[each.uid] for each in statuses if each.uid in self._written_at}
        self._unseen = {
            each.uid: write for each in statuses if (write := self._unseen.get(each.uid)) and write[0] is each
        }
        is_done = True
        for stored in statuses:
            profile = snapshot.get(Profile, stored.name, stored.namespace)
            if profile is None:
                continue
            _, before = self._unseen.get(stored.uid, (stored, stored.status))
            status = wanted.of(profile, before, now)
            if status != before:
                age = time.monotonic() - self._written_at.get(stored.uid, -math.inf)
                is_due = age >= _COUNTS_EVERY_SECONDS or is_urgent(status, before)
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
            self._written_at[stored.uid], self._unseen[stored.uid] = time.monotonic(), (stored, status)
        elif written["metadata"]["uid"] == stored.uid:
            log.info("the installed HardwareProfile CRD keeps no status, so none is written")
            self._is_pruned = True
        return True

    def _note_crd(self, _old: InstalledCrd | None, crd: InstalledCrd | None) -> None:
        if crd and crd.name == HARDWARE_PROFILE.resource:
            self._crd_changed_at = time.monotonic()
            self.wake()
