"""Which projects may use a profile. `menu.is_in_audience` answers for one."""

from collections.abc import Iterable

from hwprofiles.engine.profiles import menu
from hwprofiles.engine.profiles.exemption import is_exempt
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.profile import Profile
from hwprofiles.model.quota import ResourceQuota
from hwprofiles.model.snapshot import Snapshot


def projects_in(snapshot: Snapshot, *more: str) -> list[str]:
    """The namespaces in which people run workloads. Files may show one only by what it holds."""

    def find() -> list[str]:
        found = {each.name for each in snapshot.all(Namespace)}.union(more)
        others = found.union(each.namespace for each in snapshot.all(ResourceQuota))
        others -= set(snapshot.settings.global_namespaces)
        return sorted(name for name in others if not name.startswith("kube-") and not is_exempt(name, snapshot))

    return snapshot.once((projects_in, more), find)


def audience_of(profile: Profile, snapshot: Snapshot, *more: str) -> list[str]:
    if not menu.is_global(profile, snapshot.settings):
        return [profile.namespace]
    return [project for project in projects_in(snapshot, *more) if menu.is_in_audience(profile, project, snapshot)]


def shut_out(written: Profile, snapshot: Snapshot, more: Iterable[str] = ()) -> list[str]:
    """The projects that may use the stored profile, and could not use this version of it."""
    stored = snapshot.get(Profile, written.name, written.namespace)
    if stored is None or (stored.projects, stored.project_selector) == (written.projects, written.project_selector):
        return []
    named = () if snapshot.knows(Namespace) else (name for name in stored.projects if not name.endswith("*"))
    return [
        project
        for project in audience_of(stored, snapshot, *more, *named)
        if not menu.is_in_audience(written, project, snapshot)
    ]
