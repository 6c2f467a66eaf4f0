"""Which profiles a project may pick from, and in what order."""

import re
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from functools import lru_cache
from typing import TypeVar

from hwprofiles.engine.profiles.validation import problems_of
from hwprofiles.model.api import Stored
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.finding import Fix
from hwprofiles.model.names import NAMESPACE_NAME_LABEL
from hwprofiles.model.profile import Profile
from hwprofiles.model.selectors import selects
from hwprofiles.model.settings import Settings
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.syntax import matches_any
from hwprofiles.model.text import did_you_mean, quoted

T = TypeVar("T", bound=Stored)


class ProfileState(StrEnum):
    ENABLED = "enabled"
    DISABLED = "disabled"
    INVALID = "invalid"
    SCOPE_OFF = "scope-off"
    """A project's own profile, while Settings has `disableProjectScoped`."""
    HIDDEN = "hidden"
    """Its visibility excludes the purpose."""


def state_of(profile: Profile, settings: Settings, purpose: str | None = None) -> ProfileState:
    """Whether a new workload may use a profile in its scope. The purpose "" needs one visible to all; None is any."""
    if problems_of(profile):
        return ProfileState.INVALID
    if profile.disabled:
        return ProfileState.DISABLED
    if is_switched_off_by_scope(profile, settings):
        return ProfileState.SCOPE_OFF
    return ProfileState.ENABLED if purpose is None or profile.serves(purpose) else ProfileState.HIDDEN


def why_disabled(profile: Profile) -> str:
    """The rest of a sentence about the profile."""
    return f"is disabled, and replaced by {quoted(profile.replaced_by)}." if profile.replaced_by else "is disabled."


def scope_of(project: str, settings: Settings) -> tuple[str, ...]:
    """The namespaces whose profiles a project can name, in the order that they are searched."""
    return tuple(dict.fromkeys((project, *settings.global_namespaces)))


def is_global(profile: Profile, settings: Settings) -> bool:
    return profile.namespace in settings.global_namespaces


def is_switched_off_by_scope(profile: Profile, settings: Settings) -> bool:
    is_plain_project_profile = not is_global(profile, settings) and not profile.belongs_to_gpu_cluster
    return bool(settings.disable_project_scoped) and is_plain_project_profile


def visible_from(project: str, snapshot: Snapshot) -> list[Profile]:
    """The project's own profiles and the global ones, usable or not, in the menu's order."""
    settings = snapshot.settings
    profiles = (profile for namespace in scope_of(project, settings) for profile in snapshot.all(Profile, namespace))
    return in_menu_order(profiles, settings)


def is_in_audience(profile: Profile, project: str, snapshot: Snapshot) -> bool:
    """Where namespaces cannot be read, we assume that the selector matches. Admission can always read them."""
    if not profile.has_audience or matches_any(project, profile.projects):
        return True
    if not profile.project_selector:
        return False
    namespace = snapshot.get(Namespace, project)
    if namespace is None:
        return not snapshot.knows(Namespace)
    return selects(profile.project_selector, namespace.labels | {NAMESPACE_NAME_LABEL: project})


def offered_to(project: str, purpose: str | None, snapshot: Snapshot) -> list[Profile]:
    """The profiles that a new workload may name."""
    return [each for each in visible_from(project, snapshot) if is_offered(each, project, purpose, snapshot)]


def is_offered(profile: Profile, project: str, purpose: str | None, snapshot: Snapshot) -> bool:
    """For a profile in the project's scope."""
    is_enabled = state_of(profile, snapshot.settings, purpose) is ProfileState.ENABLED
    return is_enabled and is_in_audience(profile, project, snapshot)


def default_of(project: str, snapshot: Snapshot) -> str:
    """The name of the project's default profile, or nothing."""
    namespace = snapshot.get(Namespace, project)
    return namespace.default_profile if namespace else ""


def default_among(profiles: Iterable[Profile], project: str, snapshot: Snapshot) -> Profile | None:
    """The project's own profile of that name comes before a global one."""
    name, scope = default_of(project, snapshot), scope_of(project, snapshot.settings)
    named = [profile for profile in profiles if profile.name == name and profile.namespace in scope]
    return min(named, key=lambda profile: scope.index(profile.namespace), default=None)


def successor_of(profile: Profile, project: str, snapshot: Snapshot) -> Profile | None:
    """A name alone means the profile beside this one, and failing that the one that the project would get."""
    namespace, _, name = profile.replaced_by.rpartition("/")
    places = [namespace] if namespace else [profile.namespace, *scope_of(project, snapshot.settings)]
    return next(filter(None, (snapshot.get(Profile, name, place) for place in places)), None) if name else None


def successors_of(profile: Profile, project: str, snapshot: Snapshot) -> list[Profile]:
    """Its successor, that one's, and so on. In a cycle, the profile itself comes last."""
    chain: list[Profile] = []
    while (following := successor_of(chain[-1] if chain else profile, project, snapshot)) and following not in chain:
        chain.append(following)
    return chain


def in_menu_order(profiles: Iterable[Profile], settings: Settings) -> list[Profile]:
    return sorted(profiles, key=position_in(settings))


def position_in(settings: Settings) -> Callable[[Profile], tuple[int, list[str | int], str]]:
    """Those in `profileOrder` come first, and the others by name, with `gpu-2` before `gpu-10`."""
    ranks = _ranks(settings.profile_order or ())

    def position(profile: Profile) -> tuple[int, list[str | int], str]:
        rank = ranks.get(profile.key, ranks.get(profile.name, len(ranks)))
        parts = re.split(r"([0-9]{1,18})", profile.name.lower())
        return rank, [int(part) if index % 2 else part for index, part in enumerate(parts)], profile.namespace

    return position


@lru_cache(maxsize=4)
def _ranks(order: tuple[str, ...]) -> dict[str, int]:
    return {entry: rank for rank, entry in enumerate(dict.fromkeys(order))}


def find_profile(name: str, namespace: str, project: str, snapshot: Snapshot) -> Profile | None:
    """Another project's profile is not looked at, so that the answer does not reveal whether it exists."""
    settings = snapshot.settings
    switched_off = None
    for candidate in scope_of(project, settings):
        if namespace not in ("", candidate) or (profile := snapshot.get(Profile, name, candidate)) is None:
            continue
        if not is_switched_off_by_scope(profile, settings):
            return profile
        switched_off = profile
    return switched_off


def named(spelling: str, project: str, snapshot: Snapshot) -> Profile:
    """The profile that `NAME` or `NAMESPACE/NAME` means to a workload of this project."""
    namespace, _, name = spelling.rpartition("/")
    if profile := find_profile(name, namespace, project, snapshot):
        return profile
    raise not_found(spelling, offered_to(project, None, snapshot), in_scope_of(project))


def matching(spelling: str, profiles: Sequence[T], where: str) -> list[T]:
    """At least one. `where` says which profiles these are."""
    if found := [profile for profile in profiles if spelling in (profile.name, profile.key)]:
        return found
    raise not_found(spelling, profiles, where)


def in_scope_of(project: str) -> str:
    return f"in project {quoted(project)} or among the global ones"


def no_such_profile(spelling: str, where: str) -> str:
    return f"there is no profile {quoted(spelling)} {where}."


def not_found(spelling: str, known: Iterable[Stored], where: str) -> RefusedError:
    close = did_you_mean(spelling, (each.key if "/" in spelling else each.name for each in known))
    cause = f"T{no_such_profile(spelling, where)[1:]}{close}"
    return RefusedError(cause, None if close else Fix("See the menu.", "hwp list -A"))
