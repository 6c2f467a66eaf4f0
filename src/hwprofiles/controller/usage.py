"""Meters what pods and GPU clusters hold, and stores the totals as UsageRecords."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from hwprofiles.controller import metrics
from hwprofiles.controller.loop import Loop
from hwprofiles.engine.usage import records
from hwprofiles.engine.usage.charges import Tariff
from hwprofiles.engine.usage.meter import Meter, MeterReading
from hwprofiles.kube.errors import NotFoundError, retry_on_conflict
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.dra import AnyResourceClaim, DeviceClass, ResourceClaimTemplate, ResourceSlice
from hwprofiles.model.errors import HwpError
from hwprofiles.model.fabric import Fabric
from hwprofiles.model.gpu_cluster import GpuCluster
from hwprofiles.model.kueue import ClusterQueue, LocalQueue, ResourceFlavor
from hwprofiles.model.kueue_workload import QueuedWork
from hwprofiles.model.node import Node
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_quota import ProfileQuota
from hwprofiles.model.settings import Settings
from hwprofiles.model.times import day_of
from hwprofiles.model.usage import USAGE_RECORD, RecordName, Span, UsageRecord
from hwprofiles.operations.live import LiveCluster
from hwprofiles.operations.usage import stored_names

log = logging.getLogger(__name__)

_TICK_SECONDS = 1.0
# A process that was paused for longer, or whose clock has jumped, does not know when its events happened.
_LONGEST_TICK_SECONDS = 4
_STUCK_SECONDS = 60
_NEEDED = (Pod, Settings, Profile, Namespace, Node, DeviceClass)
_NEEDED_WITH_DRA = (*_NEEDED, ResourceSlice, AnyResourceClaim)
# Usage is metered without these where they cannot be read. Some prices and waiting work are then missing.
_OPTIONAL = (Fabric, GpuCluster, ResourceClaimTemplate, LocalQueue, ClusterQueue, ResourceFlavor)
# Beyond one interval, for a standby to take over and for failed writes to be tried again.
_SPARE_MEMORY_SECONDS = 10 * 60
_REST_PER_SECOND_OF_WORK = 9


def on_new_quota(live: LiveCluster, listener: Callable[[], object]) -> None:
    """Not for a ProfileQuota's status, which changes with every pod."""
    live.follow(ProfileQuota).on_change(
        lambda old, new: (old and new and old.generation == new.generation) or listener()
    )


class LiveMeter:
    """Keeps a Meter current, in the leader and in standbys alike. Make it before `live` starts."""

    def __init__(self, live: LiveCluster, interval_seconds: int) -> None:
        self._live = live
        self._lock = threading.Lock()
        self._meter = Meter(Tariff(live.snapshot), interval_seconds + _SPARE_MEMORY_SECONDS)
        self._tariff_is_old = True
        self._next_tariff_at = 0.0
        self._last_tick: int | None = None
        self._worked_at = time.monotonic()
        live.follow(Pod).on_change(partial(self._take, self._meter.update_pod))
        on_new_quota(live, self._note_change)
        live.follow(ProfileQuota).on_change(self._note_status)
        live.follow(QueuedWork).on_change(partial(self._take, self._meter.update_queued))
        live.follow_all([model for model in (*_NEEDED_WITH_DRA, *_OPTIONAL) if model is not Pod], self._note_change)

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(_TICK_SECONDS):
            with self._lock:
                self._tick()

    def reading(self) -> MeterReading:
        with self._lock:
            self._tick()
            return self._meter.reading()

    def take_utilisation(self, pods: Iterable[tuple[Pod, float]]) -> None:
        def is_current(pod: Pod) -> bool:
            """The meter may have seen it end since it was read, and would then never drop its reading."""
            stored = self._live.snapshot.get(Pod, pod.name, pod.namespace)
            return stored is not None and stored.started == pod.started

        self._take(self._meter.update_utilisation, (each for each in pods if is_current(each[0])))

    def unhealthy(self) -> str:
        is_stuck = time.monotonic() - self._worked_at > _STUCK_SECONDS
        return f"the usage meter has not worked for {_STUCK_SECONDS} s" if is_stuck else ""

    def _tick(self) -> None:
        try:
            self._observe()
        except Exception:  # If the thread ended, nothing more would be counted.
            self._fail()
        else:
            self._worked_at = time.monotonic()

    def _fail(self) -> None:
        """The time is a gap until every charge has been worked out again."""
        log.exception("usage not metered")
        self._last_tick, self._tariff_is_old, self._next_tariff_at = None, True, 0.0

    def _observe(self) -> None:
        needed = _NEEDED_WITH_DRA if self._live.snapshot.all(DeviceClass) else _NEEDED
        if self._live.unfilled(needed, _OPTIONAL):
            self._last_tick = None
            return
        if self._tariff_is_old and time.monotonic() >= self._next_tariff_at:
            self._tariff_is_old, started = False, time.thread_time()
            self._meter.update_tariff(Tariff(self._live.snapshot), time.time())
            self._next_tariff_at = time.monotonic() + (time.thread_time() - started) * _REST_PER_SECOND_OF_WORK

        now = time.time()
        if self._live.seconds_disconnected(needed):
            self._last_tick = None
        elif self._last_tick is None or abs(now - self._last_tick) > _LONGEST_TICK_SECONDS:
            self._last_tick = int(now) + 1
            self._meter.observe(Span(self._last_tick, self._last_tick))
        elif int(now) > self._last_tick:
            self._meter.observe(Span(self._last_tick, int(now)))
            self._last_tick = int(now)

    def _take(self, update: Callable[..., None], *change: object) -> None:
        with self._lock:
            try:
                update(*change, time.time())
            except Exception:  # The cache has the object already, so its watch would not report it again.
                self._fail()

    def _note_status(self, old: ProfileQuota | None, new: ProfileQuota | None) -> None:
        """What a project holds decides whether the work in its lent queues waits for quota or for hardware."""
        if new and new.status.waiting and self._live.snapshot.all(QueuedWork, new.namespace):
            self._note_change()

    def _note_change(self) -> None:
        self._tariff_is_old = True


class UsageRecords(Loop):
    def __init__(self, live: LiveCluster, meter: LiveMeter, interval_seconds: int) -> None:
        super().__init__()
        self.resync_seconds = interval_seconds
        self._client = live.client
        self._meter = meter
        self._snapshot = live.snapshot
        self._writing = threading.Lock()
        self._written_at: dict[RecordName, float] = {}
        self._expired_on = day_of(0)

    def reconcile(self) -> None:
        # While one record keeps failing, this runs every few seconds, and must not rewrite the others each time.
        self._write(rested_seconds=self.resync_seconds / 2)
        if (today := day_of(time.time())) != self._expired_on:
            metrics.forget_deleted_projects(self._snapshot)
            self._expire()
            self._expired_on = today

    def write_now(self) -> None:
        self._write(rested_seconds=0)

    def write_before_exit(self) -> None:
        """Writes are idempotent, so this needs no lease. A successor that has only just started lacks our time."""
        try:
            self.write_now()
        except HwpError as error:
            log.warning("last usage not written", extra={"error": str(error)})

    def _write(self, rested_seconds: float) -> None:
        """One record that cannot be written does not hold up the others."""
        failure = None
        with self._writing:
            reading = self._meter.reading()
            recently = time.monotonic() - rested_seconds
            self._written_at = {name: at for name, at in self._written_at.items() if at > recently}
            for name in [name for name in records.records_for(reading) if name not in self._written_at]:
                try:
                    retry_on_conflict(partial(self._add_reading, name, reading), HwpError(f"{name} keeps changing."))
                    self._written_at[name] = time.monotonic()
                except HwpError as error:
                    failure = error
        if failure:
            raise failure

    def _add_reading(self, name: RecordName, reading: MeterReading) -> None:
        stored = self._read(name)
        extended, added = records.with_reading(stored, reading)
        self._store(stored, extended)
        metrics.count_usage(added)

    def _expire(self) -> None:
        """It ends at a failure, since a month takes its days only in order."""
        for name in records.expired(stored_names(self._client), time.time()):
            if not name.is_month:
                month = self._read(name.month)
                self._store(month, records.with_day(month, self._read(name)))
            with suppress(NotFoundError):
                self._client.delete(USAGE_RECORD, str(name))
            log.info("usage record expired", extra={"record": str(name)})

    def _read(self, name: RecordName) -> UsageRecord:
        stored = self._client.find(USAGE_RECORD, str(name))
        return UsageRecord.from_wire(stored) if stored else UsageRecord(name=str(name))

    def _store(self, before: UsageRecord, after: UsageRecord) -> None:
        if after is not before:
            write = self._client.replace if before.resource_version else self._client.create
            write(USAGE_RECORD, after.to_wire())
