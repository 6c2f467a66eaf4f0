"""Keeps Kueue's Cohorts and queues for the profiles that are lent. It changes none that someone else keeps."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress

from hwprofiles.controller.loop import Loop
from hwprofiles.controller.quota_gates import QuotaGates
from hwprofiles.controller.usage import on_new_quota
from hwprofiles.engine.lending.arrangement import arrangements
from hwprofiles.engine.quotas.queues import is_lent
from hwprofiles.engine.quotas.quota import Quota, Quotas
from hwprofiles.kube.errors import ForbiddenError, NotFoundError
from hwprofiles.model.kueue import ClusterQueue, Cohort, KueueObject, LocalQueue, ResourceFlavor, WorkloadPriorityClass
from hwprofiles.model.kueue_workload import QueuedWork
from hwprofiles.model.objects import Json, name_of, namespace_of
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_quota import QuotaLimits
from hwprofiles.model.settings import Settings
from hwprofiles.operations.live import LiveCluster
from hwprofiles.operations.models import LENDING_MODELS, Models

log = logging.getLogger(__name__)

_KEPT: dict[str, type[KueueObject]] = {
    model.api.kind: model for model in (LocalQueue, ClusterQueue, Cohort, WorkloadPriorityClass)
}
_Key = tuple[str, str, str]


class Lending(Loop):
    needed = QuotaGates.needed
    optional = LENDING_MODELS

    def __init__(self, live: LiveCluster) -> None:
        super().__init__()
        self._live = live
        self._applied: dict[_Key, tuple[Json, int]] = {}
        """What we wrote last, and the generation that this gave."""
        self._in_force: dict[tuple[str, str], tuple[QuotaLimits, int]] = {}
        """By project and profile: the limits that Kueue has, and how many GPUs the project has lent."""
        self.on_change: Callable[[Iterable[str]], None] = lambda _projects: None
        live.follow_all((Settings, Profile, ResourceFlavor), self.wake)
        live.follow_all(LENDING_MODELS, self._note_change)
        on_new_quota(live, self.wake)
        live.follow(QueuedWork).on_change(self._note_work)

    def has_applied(self, quota: Quota) -> bool:
        found = self._in_force.get((quota.project, quota.profile.key))
        return found is not None and found[0] == quota.limits

    def lent_by(self, quota: Quota) -> int:
        return self._in_force.get((quota.project, quota.profile.key), (None, 0))[1]

    def reconcile(self) -> float | None:
        snapshot, wanted, in_force = self._live.snapshot, dict[_Key, Json](), {}
        # A kind that we cannot read looks empty, and we would delete the queues that it stands for.
        read: Models = (ResourceFlavor, QueuedWork, *_KEPT.values())
        if not all(map(snapshot.knows, read)):
            return None
        for arrangement in arrangements(Quotas(snapshot)):
            manifests, lent = list(arrangement.manifests()), arrangement.lent()
            wanted |= {(each["kind"], namespace_of(each), name_of(each)): each for each in manifests}
            for quota in arrangement.held if manifests else ():
                in_force[quota.project, quota.profile.key] = quota.limits, lent[quota.project]
        for key, manifest in wanted.items():
            self._keep(key, manifest)
        self._delete_all_but(wanted)
        before, self._in_force = self._in_force, in_force
        self.on_change(key[0] for key in in_force.keys() | before.keys() if in_force.get(key) != before.get(key))
        return None

    def _keep(self, key: _Key, manifest: Json) -> None:
        kind, namespace, name = key
        stored, applied = self._live.snapshot.get(_KEPT[kind], name, namespace), self._applied.get(key)
        if stored and not stored.is_ours:
            log.warning("not ours to change", extra={"kind": kind, "namespace": namespace, "object": name})
        elif not (stored and applied and applied[0] == manifest and stored.generation <= applied[1]):
            try:
                written = self._live.client.apply(_KEPT[kind].api, manifest)
                self._applied[key] = manifest, written["metadata"]["generation"]
            except (NotFoundError, ForbiddenError):
                if not namespace:  # Else its namespace is being deleted.
                    raise

    def _delete_all_but(self, wanted: dict[_Key, Json]) -> None:
        """A ClusterQueue that is being deleted admits nothing, so one stays until its work has ended."""
        snapshot = self._live.snapshot
        ours = (queue for queue in snapshot.all(ClusterQueue) if queue.is_ours)
        in_use = [queue for queue in ours if any(each.nanos for each in queue.reserved.values())]
        for kind, model in _KEPT.items():
            for stored in snapshot.all(model):
                key = kind, stored.namespace, stored.name
                is_needed = key in wanted or stored in in_use or (model is WorkloadPriorityClass and in_use)
                if stored.is_ours and not (is_needed or stored.is_deleted):
                    self._applied.pop(key, None)
                    with suppress(NotFoundError):
                        self._live.client.delete(model.api, stored.name, stored.namespace)

    def _note_change(self) -> None:
        snapshot = self._live.snapshot
        if any((self._applied, snapshot.select(Profile, is_lent), snapshot.all(ClusterQueue))):
            self.wake_rate_limited()

    def _note_work(self, old: QueuedWork | None, new: QueuedWork | None) -> None:
        """A person's first work waits for their queue."""
        if new and not old and not self._live.snapshot.get(LocalQueue, new.queue, new.namespace):
            self.wake()
