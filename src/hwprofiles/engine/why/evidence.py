"""A workload with all that was made for it: ReplicaSets, Jobs, pods, Kueue's Workloads, and their events."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import msgspec

from hwprofiles.engine.quotas.line import Line, line_of
from hwprofiles.engine.quotas.quota import Quotas
from hwprofiles.engine.quotas.waiting import Waiting, waiting_in
from hwprofiles.engine.workloads.owner_tree import Key, Owners
from hwprofiles.model.event import Event
from hwprofiles.model.kueue import KUEUE_WORKLOAD
from hwprofiles.model.objects import Json, name_of, text_at
from hwprofiles.model.pod import Pod
from hwprofiles.model.snapshot import Snapshot, Table


class ProjectObjects:
    """Indexed once, however many of the project's workloads are explained."""

    def __init__(self, objects: Iterable[Json], project: str, snapshot: Snapshot) -> None:
        """`objects` are the workloads and all that they may own, each with its `kind`."""
        self._project = project
        self._snapshot = snapshot
        self._owners = owners = Owners(objects, project)
        self._owned: dict[Key, list[Json]] = defaultdict(list)
        for own, body in owners.objects.items():
            for key in owners.above(body).keys() - {own}:
                self._owned[key].append(body)
        self.events: dict[str, list[Event]] = defaultdict(list)
        for event in snapshot.all(Event, project):
            self.events[event.subject_name].append(event)

    def owned_by(self, root: Json) -> list[Json]:
        return self._owned[self._owners.key_of(root)]

    @cached_property
    def quotas(self) -> Quotas:
        """A member may not list all pods, and the line needs only those of the project."""
        bodies = (body for body in self._owners.objects.values() if body.get("kind") == "Pod")
        pods = (Pod.from_wire(msgspec.convert(body, Pod.wire)) for body in bodies)
        table = Table(msgspec.structs.replace(pod, namespace=self._project) for pod in pods)
        return Quotas(self._snapshot.with_tables({Pod: table}))

    @cached_property
    def line(self) -> Line:
        return line_of(self._project, self.quotas)

    @cached_property
    def waiting(self) -> list[Waiting]:
        return waiting_in(self._project, self.quotas)


class Evidence:
    def __init__(self, root: Json, project: ProjectObjects) -> None:
        self.root = root
        self.project = project
        self.members = [root, *project.owned_by(root)]
        self.pods = [member for member in self.members if member.get("kind") == "Pod"]
        self.queue_entries = [member for member in self.members if _is_kueue_workload(member)]

    def events_of(self, bodies: Iterable[Json]) -> list[Event]:
        """The latest of each reason from each source, oldest first."""
        found = (event for body in bodies for event in self.project.events[name_of(body)] if event.is_about(body))
        latest = {(event.source, event.reason): event for event in sorted(found, key=lambda event: event.last_seen)}
        return sorted(latest.values(), key=lambda event: event.last_seen)


def _is_kueue_workload(body: Json) -> bool:
    return body.get("kind") == KUEUE_WORKLOAD.kind and text_at(body, "apiVersion").startswith(KUEUE_WORKLOAD.group)
