"""What the console learns with its own account: capacity, and which projects there are."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress
from typing import Any, TypeVar, cast

from hwprofiles.console.viewer import Viewer
from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.census import Census
from hwprofiles.engine.hardware.gpu_memory import GpuMemory, gpu_memory
from hwprofiles.engine.profiles.exemption import is_exempt
from hwprofiles.engine.quotas.quota import Quotas
from hwprofiles.engine.quotas.report import QuotaUse
from hwprofiles.engine.scheduling import profile_fit
from hwprofiles.engine.scheduling.prediction import Prediction
from hwprofiles.engine.sharing.migration import all_uses
from hwprofiles.kube.client import Client
from hwprofiles.kube.errors import UnreachableError
from hwprofiles.model.api import CRD, POD, ApiKind
from hwprofiles.model.cluster import Namespace, PriorityClass, RuntimeClass
from hwprofiles.model.kueue_workload import QueuedWork
from hwprofiles.model.node import Node
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_manifest import StoredStatus
from hwprofiles.model.settings import DashboardConfig, Settings
from hwprofiles.model.snapshot import Availability, Snapshot, Table
from hwprofiles.model.volume import Volume
from hwprofiles.operations.live import LiveCluster
from hwprofiles.operations.live_capacity import LiveCapacity
from hwprofiles.operations.models import FIT_MODELS, Models
from hwprofiles.operations.snapshot import from_cluster, read_table

T = TypeVar("T")

# In a large cluster some pod changes all the time, and no reading would ever serve a second page.
_NODES_PER_SECOND_KEPT = 200
_LONGEST_KEPT_SECONDS = 5.0
# A watch that is being renewed is disconnected for a moment.
_DISCONNECTED_SECONDS = 5.0

# Only a whole workload's prediction, or a quota's line, needs these.
_READ_IF_ALLOWED: Models = (QueuedWork, Volume, RuntimeClass, PriorityClass)

_NAMESPACES_REVIEWED_AFRESH = 30
_MEMBERSHIP_SECONDS = 60.0
_REVIEWS_AT_ONCE = 8


NEEDED: Models = (Settings, Profile, Namespace, Node, Pod)
"""Without these there is no capacity to show. An answer names any other kind that it could not read."""


class StaleError(UnreachableError):
    """The cluster answers, but what the console has read of it is not current."""


class Reading:
    """The cluster at one moment. It keeps what it has worked out, for every page that shares it."""

    def __init__(self, capacity: Capacity, snapshot: Snapshot) -> None:
        self.capacity = capacity
        self.snapshot = snapshot
        self.census = Census(capacity, snapshot)
        self.quotas = Quotas(snapshot)
        self._answers: dict[object, Any] = {}

    def fit(self, profile: Profile, project: str | None = None, user: str = "") -> Prediction:
        # A project's members share one answer, unless it has a limit for each person.
        if not (project and any(use.per_person is not None for use in self.quota_uses(project))):
            user = ""
        key = ("fit", repr(profile), project, user)
        return self.once(key, lambda: profile_fit.fit(profile, self.capacity, self.snapshot, project, user=user))

    def gpu_memory(self, profile: Profile, project: str = "") -> GpuMemory | None:
        return self.once(("memory", repr(profile), project), lambda: gpu_memory(profile, self.snapshot, project))

    def quota_uses(self, project: str) -> list[QuotaUse]:
        return self.once(("quotas", project), lambda: all_uses(project, self.quotas))

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._answers:
            self._answers[key] = compute()
        return cast(T, self._answers[key])


class FollowedOverview:
    """For an account that may watch the whole cluster. Make it before `live` starts."""

    def __init__(self, live: LiveCluster) -> None:
        self._live = live
        self._capacity = LiveCapacity(live)
        self._capacity.on_change(self._note_change)
        live.follow_all([model for model in _READ_IF_ALLOWED if _may_watch(live.client, model.api)])
        self._lock = threading.Lock()
        self._has_changed = False
        self._outdated: Models = []
        self._reading: Reading | None = None
        self._kept_until = 0.0

    @staticmethod
    def is_open_to(client: Client) -> bool:
        names = ((model.api, model.field_selector.partition("metadata.name=")[2]) for model in FIT_MODELS)
        whole = (CRD, Settings.api, DashboardConfig.api)
        return all(_may_watch(client, api) for api in whole) and all(_may_watch(client, *each) for each in names)

    def reading(self, project: str | None = None) -> Reading:
        self._require_connection()
        live = self._live
        outdated = [model for model in live.caches if live.seconds_disconnected([model]) > _DISCONNECTED_SECONDS]
        with self._lock:
            if outdated != self._outdated:
                self._outdated, self._reading = outdated, None
            if self._reading is None or (self._has_changed and time.monotonic() >= self._kept_until):
                self._has_changed = False
                self._reading = Reading(self._capacity.current(), self._current_snapshot())
                seconds = len(self._reading.capacity.index.nodes) // _NODES_PER_SECOND_KEPT
                self._kept_until = time.monotonic() + min(seconds, _LONGEST_KEPT_SECONDS)
            return self._reading

    def namespaces(self) -> list[Namespace]:
        self._require_connection()
        return self._live.snapshot.all(Namespace)

    def _current_snapshot(self) -> Snapshot:
        """A kind whose watch is disconnected counts as unreadable."""
        unreadable = {model: Table[Any](availability=Availability.FORBIDDEN) for model in self._outdated}
        return self._live.snapshot.with_tables(unreadable)

    def _note_change(self) -> None:
        self._has_changed = True

    def _require_connection(self) -> None:
        if self._live.unfilled(NEEDED, list(self._live.caches)):
            raise StaleError("The console is still reading the cluster's nodes and pods.")
        if (seconds := self._live.seconds_disconnected(NEEDED)) > _DISCONNECTED_SECONDS:
            raise StaleError(f"The console has had no updates on nodes and pods for {seconds:.0f} seconds.")


def _may_watch(client: Client, api: ApiKind, name: str = "") -> bool:
    return client.can("list", api, name=name) and client.can("watch", api, name=name)


@dataclass(frozen=True)
class AskedOverview:
    """For `hwp console` with fewer rights: reads what it may for each page. Fits that need more are unknown."""

    client: Client

    def reading(self, project: str | None = None) -> Reading:
        snapshot = from_cluster(self.client, (*FIT_MODELS, StoredStatus), [project] if project else ())
        return Reading(Capacity.of(snapshot), snapshot)

    def namespaces(self) -> list[Namespace]:
        own = self.client.connection.namespace
        listed = read_table(self.client, Namespace).all()
        return listed or from_cluster(self.client, [Namespace], [own]).all(Namespace) or [Namespace(name=own)]


Overview = FollowedOverview | AskedOverview


class Memberships:
    """Kubernetes cannot list the namespaces that someone may use, so each one is asked about."""

    def __init__(self, overview: Overview, system_namespace: str) -> None:
        self._overview = overview
        self._system_namespace = system_namespace
        self._remembered: dict[object, tuple[float, list[str]]] = {}

    def projects_of(self, viewer: Viewer) -> list[str]:
        rules = Snapshot(Snapshot.of(viewer.settings).collections, self._system_namespace)
        names = [
            name
            for name in sorted(each.name for each in self._overview.namespaces())
            if not (name.startswith("kube-") or name in viewer.settings.global_namespaces or is_exempt(name, rules))
        ]
        if viewer.can("list", POD):
            return names
        now, key = time.monotonic(), (viewer.name, viewer.groups, hash(tuple(names)))
        self._remembered = {who: entry for who, entry in list(self._remembered.items()) if entry[0] > now}
        if entry := self._remembered.get(key):
            return entry[1]
        with ThreadPoolExecutor(_REVIEWS_AT_ONCE) as pool:
            projects = list(compress(names, pool.map(viewer.may_enter, names)))
        if len(names) > _NAMESPACES_REVIEWED_AFRESH:
            self._remembered[key] = (now + _MEMBERSHIP_SECONDS, projects)
        return projects
