"""The GPU-hours that count against a quota's budget.

The quota's status keeps the running total, so it outlasts the records. Only the hours from before the budget was set
are taken from those.
"""

from collections.abc import Iterable, Sequence
from datetime import date
from functools import cache
from typing import NamedTuple

from hwprofiles.engine.hardware.accelerators import model_of
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.quotas.queues import placed_by_flavor
from hwprofiles.engine.quotas.quota import Quota
from hwprofiles.engine.usage.charges import BudgetAccount
from hwprofiles.engine.usage.meter import MeterReading
from hwprofiles.engine.usage.records import without_overlap
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.dra import class_in
from hwprofiles.model.node import Node
from hwprofiles.model.profile_quota import BudgetCount, QuotaStatus
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.times import day_of, moment, rfc3339, start_of
from hwprofiles.model.usage import HOUR_SECONDS, Span, UsageRecord, UsageRow, missing, shard_of

_END_OF_TIME = 2**40
_GAPS_KEPT = 4


class Used(NamedTuple):
    hours: float
    until: int
    gaps: tuple[Span, ...] = ()
    """The latest time before `until` that is not counted. A controller that is being replaced may still add it."""


def first_day(quota: Quota, now: float) -> date:
    return (quota.limits.budget and quota.limits.budget.since) or day_of(now).replace(day=1)


def in_status(quota: Quota, status: QuotaStatus, now: float) -> Used | None:
    """None if the status counts another budget, or an earlier month."""
    count = status.budget
    if count is None or (count.of, count.since) != (quota.budget_key, str(first_day(quota, now))):
        return None
    until, edges = moment(count.until), (map(moment, gap.partition("/")[::2]) for gap in count.gaps)
    gaps = tuple(Span(int(start.timestamp()), int(end.timestamp())) for start, end in edges if start and end)
    return Used(status.used_hours or 0, int(until.timestamp()), gaps) if until else None


def as_count(quota: Quota, used: Used, now: float) -> BudgetCount:
    gaps = tuple("/".join(map(rfc3339, gap)) for gap in used.gaps)
    return BudgetCount(quota.budget_key, str(first_day(quota, now)), rfc3339(used.until), gaps)


def with_reading(used: Used, quota: Quota, reading: MeterReading) -> Used:
    """Only time that it lacks is added, so no second counts twice."""
    holes = (*used.gaps, Span(used.until, _END_OF_TIME))
    spans = [shared for hole in holes for span in reading.observed if (shared := span.within(hole))]
    seconds = reading.budget_seconds(BudgetAccount(quota.project, quota.budget_key), spans)
    *gaps, future = (gap for hole in holes for gap in missing(spans, hole))
    return Used(round(used.hours + seconds / HOUR_SECONDS, 6), future.start, tuple(gaps[-_GAPS_KEPT:]))


def in_records(
    quotas: Sequence[Quota], records: Iterable[UsageRecord], snapshot: Snapshot, now: float
) -> dict[Quota, Used]:
    """Of a month that is no longer kept by day, the part from the budget's first day on counts in proportion."""
    used = {quota: Used(0, start_of(first_day(quota, now))) for quota in quotas}
    is_counted = _Matcher(snapshot).is_counted
    for record in sorted(without_overlap(records), key=lambda record: record.counted_until):
        rows: dict[str, list[UsageRow]] = {}
        for row in record.rows():
            rows.setdefault(row.project, []).append(row)
        for quota in (quota for quota in quotas if shard_of(quota.project) == record.identity.shard):
            period = Span(start_of(first_day(quota, now)), _END_OF_TIME)
            if inside := _seconds(span.within(period) for span in record.observed):
                own = (row for row in rows.get(quota.project, ()) if is_counted(row, quota))
                seconds = sum(row.gpu_seconds if row.is_detailed else row.accelerator_seconds for row in own)
                hours = seconds / HOUR_SECONDS * inside / _seconds(record.observed)
                used[quota] = Used(round(used[quota].hours + hours, 6), record.counted_until)
    return used


def _seconds(spans: Iterable[Span | None]) -> int:
    return sum(span.end - span.start for span in spans if span)


class _Matcher:
    """A row names no node, so its profile and its model say whether it was the quota's hardware."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._nodes: dict[str, list[Node]] = {}
        self._may_be_on = cache(self._may_be_on_its_nodes)

    def is_counted(self, row: UsageRow, quota: Quota) -> bool:
        project = self._snapshot.get(Namespace, quota.project)
        if row.resource not in quota.names or (project and project.uid != row.project_uid):
            return False
        return row.profile == quota.profile.name or self._may_be_on(quota, row.profile, row.model, row.resource)

    def _may_be_on_its_nodes(self, quota: Quota, profile: str, model: str, resource: str) -> bool:
        if quota.profile.key not in self._nodes:
            self._nodes[quota.profile.key] = list(filter(quota.is_on, self._snapshot.all(Node)))
        other = menu.find_profile(profile, "", quota.project, self._snapshot)
        if profile and other is None:  # It is deleted, as a GPU cluster's is, and nothing says where its pods ran.
            return False
        selector = placed_by_flavor(other, self._snapshot).node_selector.items() if other else {}.items()
        return any(
            selector <= node.labels.items()
            and (class_in(resource) or (resource in node.allocatable and model_of(node, resource) == model))
            for node in self._nodes[quota.profile.key]
        )
