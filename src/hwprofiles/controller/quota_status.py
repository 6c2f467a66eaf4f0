"""Writes the status of each ProfileQuota, and gives Prometheus what waits."""

import time
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from hwprofiles.controller.lending import Lending
from hwprofiles.controller.loop import Loop
from hwprofiles.controller.quota_gates import ChangedProjects, QuotaGates
from hwprofiles.controller.webhooks import WebhookConfigurations
from hwprofiles.engine.quotas import tally
from hwprofiles.engine.quotas.codes import QuotaCode
from hwprofiles.engine.quotas.line import Line, line_of
from hwprofiles.engine.quotas.quota import Quota, Quotas, resolve
from hwprofiles.engine.quotas.report import use_of
from hwprofiles.engine.quotas.waiting import Waiting, waiting_in
from hwprofiles.kube.client import timestamp
from hwprofiles.kube.errors import ConflictError, ForbiddenError, NotFoundError
from hwprofiles.model.errors import HwpError
from hwprofiles.model.finding import Finding
from hwprofiles.model.kueue_workload import QueuedWork
from hwprofiles.model.objects import Json, condition, set_conditions
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile_quota import PROFILE_QUOTA, ProfileQuota, QuotaStatus
from hwprofiles.model.times import moment
from hwprofiles.operations.live import LiveCluster

_OF_BUDGETS = ("usedHours", "budget")  # Another loop writes these.


class QuotaStatuses(Loop):
    """A default quota has no object, so one is made for its status once the project holds or waits for something."""

    needed = QuotaGates.needed
    optional = QuotaGates.optional

    def __init__(self, live: LiveCluster, webhooks: WebhookConfigurations, lending: Lending) -> None:
        super().__init__()
        self._live = live
        self._webhooks = webhooks
        self._lending = lending
        self.changed = ChangedProjects(live, self.wake)
        lending.on_change = self.changed.add
        live.follow(QueuedWork).on_change(self.changed.note_object)

    def on_elected(self) -> None:
        self.changed.add_all()

    def reconcile(self) -> float | None:
        projects, has_more = self.changed.take()
        started = time.thread_time()
        try:
            unrouted = [project for project in projects if not self._update(project, self.changed.quotas)]
        except HwpError:
            self.changed.add(projects)
            raise
        if unrouted:
            self.changed.add(unrouted)
        # Removing gates is more urgent, and shares the process.
        self.rest_seconds = max(0.2 if unrouted or not has_more else 0.0, 4 * (time.thread_time() - started))
        return 0.0 if has_more else None

    def _update(self, project: str, quotas: Quotas) -> bool:
        """Returns whether every quota is in force."""
        snapshot, in_force = self._live.snapshot, {quota.stored.name: quota for quota in quotas.of(project)}
        for stored in snapshot.all(ProfileQuota, project):
            if stored.name not in in_force and stored.is_default:
                with suppress(NotFoundError):
                    self._live.client.delete(PROFILE_QUOTA, stored.name, project)
            elif stored.name not in in_force:
                found = resolve(stored, snapshot)
                cause = found.message if isinstance(found, Finding) else "Its namespace is exempt."
                self._write(stored, QuotaStatus(), condition("Ready", False, "NoEffect", cause))
        line = line_of(project, quotas) if in_force else Line([], {})
        for quota in line.tallies:
            use, lent = use_of(quota, line, snapshot), self._lending.lent_by(quota)
            if quota.stored.generation or use.used or use.waiting or lent:
                counted = {field: getattr(use, field) for field in ("used", "waiting", "people", "borrowed")}
                self._write(quota.stored, replace(quota.stored.status, **counted, lent=lent), self._ready(quota))
        return all(self._webhooks.sends_pods_of(quota) for quota in in_force.values() if quota.has_limits)

    def _ready(self, quota: Quota) -> Json:
        if not quota.is_budget_counted:
            return condition("Ready", False, "BudgetNotCounted", "The hours of its budget are not counted yet.")
        is_gated = not quota.has_limits or self._webhooks.sends_pods_of(quota)
        if is_gated and (not quota.is_lent or self._lending.has_applied(quota)):
            return condition("Ready", True, "InForce", "New pods wait for it.")
        return condition("Ready", False, "NotYetInForce", "The webhooks, or Kueue's queues, do not follow it yet.")

    def _write(self, stored: ProfileQuota, status: QuotaStatus, ready: Json) -> None:
        client, generation = self._live.client, stored.generation or 1
        conditions = tuple(set_conditions(stored.status.conditions, [ready], generation, timestamp()))
        status = replace(status, observed_generation=generation, conditions=conditions)
        if status == stored.status:
            return
        # A namespace that is being deleted refuses new objects.
        with suppress(NotFoundError, ConflictError, ForbiddenError):
            if not stored.generation:
                client.create(PROFILE_QUOTA, stored.as_manifest())
        written = {key: value for key, value in msgspec.to_builtins(status).items() if key not in _OF_BUDGETS}
        written["people"] = dict.fromkeys(stored.status.people) | status.people
        with suppress(NotFoundError):
            client.patch(PROFILE_QUOTA, stored.name, stored.namespace, {"status": written}, subresource="status")


class QuotaMetrics(Collector):
    """Each replica works these out from its own caches, so they also show a leader that removes no gates."""

    def __init__(self, live: LiveCluster) -> None:
        self._live = live

    def collect(self) -> Iterator[GaugeMetricFamily]:
        labels, snapshot = ["project", "profile"], self._live.snapshot
        waiting = GaugeMetricFamily("hwprofiles_quota_waiting_accelerators", "What gated pods ask for.", labels=labels)
        longest = GaugeMetricFamily("hwprofiles_quota_longest_wait_seconds", "Of the gated pods.", labels=labels)
        overdue = GaugeMetricFamily(
            "hwprofiles_quota_overdue_workloads", "Those that fit, and are still gated.", labels=labels
        )
        quotas, rows = Quotas(snapshot), dict[tuple[str, str], list[Waiting]]()
        gated = () if self._live.unfilled(QuotaGates.needed) else filter(tally.is_gated, snapshot.all(Pod))
        for project in {each.namespace for each in (*gated, *snapshot.all(QueuedWork))}:
            for row in waiting_in(project, quotas):
                rows.setdefault((project, row.profile), []).append(row)
        for key, alike in rows.items():
            since = moment(min(row.since for row in alike))
            waiting.add_metric(key, sum(row.accelerators for row in alike))
            longest.add_metric(key, max(0.0, time.time() - since.timestamp()) if since else 0)
            overdue.add_metric(key, sum(row.code == QuotaCode.NEXT for row in alike))
        yield from (waiting, longest, overdue)
