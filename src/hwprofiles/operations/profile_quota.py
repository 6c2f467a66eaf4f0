"""Reading, setting and removing the projects' quotas for profiles."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from hwprofiles.engine.profiles import menu, summary
from hwprofiles.engine.profiles.edit import ProfileEdit
from hwprofiles.engine.quotas.queues import is_lent
from hwprofiles.engine.quotas.quota import Quota, Quotas
from hwprofiles.engine.quotas.report import uses_in
from hwprofiles.engine.quotas.waiting import Waiting, waiting_in
from hwprofiles.engine.sharing.migration import OldQuota, counted_classes, has_own_class, old_quotas, replaced_by
from hwprofiles.engine.sharing.planning import plan_quota
from hwprofiles.kube.client import Client, polls
from hwprofiles.kube.errors import ForbiddenError, NotFoundError
from hwprofiles.model import names
from hwprofiles.model.api import POD, RESOURCE_QUOTA
from hwprofiles.model.dra import ResourceClaim
from hwprofiles.model.errors import HwpError, RefusedError
from hwprofiles.model.finding import Fix
from hwprofiles.model.kueue import LocalQueue
from hwprofiles.model.kueue_workload import QueuedWork
from hwprofiles.model.node import Node
from hwprofiles.model.objects import Json, map_at
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_quota import PROFILE_QUOTA, ProfileQuota
from hwprofiles.model.quota import ResourceQuota
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.text import quoted
from hwprofiles.operations import profiles
from hwprofiles.operations.models import QUOTA_MODELS
from hwprofiles.operations.snapshot import Files, Source, absence_of, extended, load, read_table

_IN_FORCE_SECONDS = 60


def read(source: Source, projects: Sequence[str], snapshot: Snapshot | None = None) -> Quotas:
    """With the pods of only these projects, which a member may list too."""
    snapshot = extended(
        snapshot or load(source, (), projects), source, (*QUOTA_MODELS, ResourceQuota, ResourceClaim, Node), projects
    )
    if snapshot.select(Profile, is_lent):
        snapshot = extended(snapshot, source, [QueuedWork], projects)
    if isinstance(source, Files) or not projects:
        return Quotas(extended(snapshot, source, [Pod]))
    return Quotas(snapshot if snapshot.knows(Pod) else snapshot.with_tables({Pod: read_table(source, Pod, projects)}))


def projects_with_quotas(quotas: Quotas) -> list[str]:
    """Under a default quota, only those that hold or wait for something."""
    snapshot = quotas.snapshot
    own = {each.namespace for each in snapshot.all(ProfileQuota)} | {
        old.stored.namespace for old in old_quotas(None, snapshot)
    }
    busy = {pod.namespace for pod in snapshot.all(Pod) if pod.devices or pod.claims} - own
    return sorted(own.union(each for each in busy if any(use.used or use.waiting for use in uses_in(each, quotas))))


def waiting(projects: Sequence[str], quotas: Quotas) -> list[Waiting]:
    """The first of every line, then the second, and so on."""
    held = (*(pod for pod in quotas.snapshot.all(Pod) if pod.unplaced), *quotas.snapshot.all(QueuedWork))
    projects = projects or sorted({each.namespace for each in held})
    rows = [row for project in projects for row in waiting_in(project, quotas)]
    return rows if len(projects) == 1 else sorted(rows, key=lambda row: (row.position, row.since))


def plan(
    client: Client, project: str, profile: str, resource: str, changes: Mapping[str, Any]
) -> tuple[Quota, Snapshot]:
    snapshot = _read_for_change(client, project)
    # The nodes tell whether a lent profile has the same hardware.
    snapshot = extended(snapshot, client, [Node] if snapshot.select(Profile, is_lent) else [])
    return plan_quota(menu.named(profile, project, snapshot), project, resource, changes, snapshot), snapshot


def store(client: Client, quotas: Sequence[Quota], snapshot: Snapshot, *, dry_run: bool = False) -> None:
    """Returns once new pods wait for them. Only then do the old quotas go, so that no moment is unguarded."""
    for stored in (quota.stored for quota in quotas):
        manifest = stored.as_manifest()
        if stored.generation:
            unchanged = {"op": "test", "path": "/metadata/generation", "value": stored.generation}
            patch = [unchanged, {"op": "replace", "path": "/spec", "value": manifest["spec"]}]
            client.patch(PROFILE_QUOTA, stored.name, stored.namespace, patch, dry_run=dry_run)
        else:
            client.create(PROFILE_QUOTA, manifest, dry_run=dry_run)
    if not dry_run:
        for quota in quotas:
            _await_in_force(client, quota.stored)
        _remove_old(client, [old for quota in quotas for old in replaced_by(quota, snapshot)])


class Removal(NamedTuple):
    profile: Profile
    own: list[ProfileQuota]
    old: list[OldQuota]

    @property
    def quotas(self) -> list[ProfileQuota | ResourceQuota]:
        return [*self.own, *(each.stored for each in self.old)]


def plan_removal(client: Client, project: str, spelling: str) -> Removal:
    snapshot = _read_for_change(client, project)
    own = [each for each in snapshot.all(ProfileQuota, project) if not each.is_default]
    try:
        profile = menu.named(spelling, project, snapshot)
    except RefusedError:
        profile = Profile(name=spelling.rpartition("/")[2])  # Its quotas outlive it.
    in_force = {quota.stored.name for quota in Quotas(snapshot).for_profile(profile, project)}
    own = [
        each
        for each in own
        if each.name in in_force
        or (spelling in (each.profile, each.profile.rpartition("/")[2]) and not profile.namespace)
    ]
    old = [each for each in old_quotas(project, snapshot) if each.profile == profile]
    if not (own or old):
        raise RefusedError(
            f"{quoted(project)} has no quota of its own for profile {quoted(spelling)}.",
            Fix("See its quotas.", f"hwp quota get {project}"),
        )
    return Removal(profile, own, old)


def remove(client: Client, removal: Removal, *, dry_run: bool = False) -> None:
    for stored in removal.own:
        client.delete(PROFILE_QUOTA, stored.name, stored.namespace, dry_run=dry_run)
    _remove_old(client, () if dry_run else removal.old)


def plan_migration(snapshot: Snapshot, projects: Sequence[str]) -> list[tuple[OldQuota, Quota]]:
    """Each is planned with the earlier ones written, so that two for one profile's name get two objects."""
    planned = []
    for old in old_quotas(None, snapshot):
        if not projects or old.stored.namespace in projects:
            resource = old.resource if len(summary.accelerators_of(old.profile, snapshot.settings)) > 1 else ""
            planned.append((old, quota := plan_quota(old.profile, old.stored.namespace, resource, {}, snapshot)))
            snapshot = snapshot.with_objects(quota.stored)
    return planned


def remove_gates(client: Client) -> Iterator[str]:
    """After uninstalling. Yields each pod that is let go."""
    for pod in read_table(client, Pod).all():
        if pod.unplaced and names.QUOTA_GATE in pod.unplaced.gates:
            with suppress(NotFoundError):
                client.patch(POD, pod.name, pod.namespace, release_patch(pod, None), strategic=True)
                yield pod.key


def release_patch(pod: Pod, note: str | None) -> Json:
    """Other gates stay. It fails if another pod has taken this one's name."""
    return {
        "metadata": {"uid": pod.unplaced and pod.unplaced.uid, "annotations": {names.QUOTA_NOTE: note}},
        "spec": {"schedulingGates": [{"name": names.QUOTA_GATE, "$patch": "delete"}]},
    }


def _read_for_change(client: Client, project: str) -> Snapshot:
    if absence := absence_of(client, project):
        raise RefusedError(absence)
    snapshot = load(client, (*QUOTA_MODELS, ResourceQuota, LocalQueue), [project])
    if snapshot.availability(ProfileQuota) is Availability.NOT_INSTALLED:
        raise HwpError("This cluster has no ProfileQuota CRD. Install or upgrade hwprofiles first.")
    if not client.can("patch", PROFILE_QUOTA, project):
        raise ForbiddenError(403, f"Only a platform admin may set a quota. Ask {snapshot.settings.whom_to_ask}.")
    return snapshot


def _await_in_force(client: Client, stored: ProfileQuota) -> None:
    for _ in polls(_IN_FORCE_SECONDS):
        ready = ProfileQuota.from_wire(client.get(PROFILE_QUOTA, stored.name, stored.namespace)).ready
        if ready.get("status") == "True":
            return
    cause = ready.get("message") or "The controller has not seen it."
    raise RefusedError(f"The quota is stored, but not in force. {cause}", Fix("Check the installation.", "hwp doctor"))


def _remove_old(client: Client, old: Sequence[OldQuota]) -> None:
    """A ResourceQuota's other limits stay. So does a PriorityClass, since workloads that name it need it."""
    for each in old:
        name, project = each.stored.name, each.stored.namespace
        left = client.patch(RESOURCE_QUOTA, name, project, {"spec": {"hard": {each.key: None}}})
        if not map_at(left, "spec", "hard"):
            client.delete(RESOURCE_QUOTA, name, project)
    # The class would go on replacing the priority of the profile's workloads.
    if with_own_class := {each.profile.key: each.profile for each in old if has_own_class(each.profile)}:
        counted = {name for quota in read_table(client, ResourceQuota).all() for name in counted_classes(quota)}
        edit = ProfileEdit(annotations={names.POD_PRIORITY_CLASS: ""})
        for profile in with_own_class.values() if client.can("list", RESOURCE_QUOTA) else ():
            if profile.pod_priority_class not in counted:
                profiles.update(client, profile.namespace, profile.name, edit)
