"""Finds the first profiles of a project's menu that pass some checks, without trying every profile.

A large menu has few kinds of hardware and few ranges. So a check runs on one profile, and its result holds for all that
are alike in what it looks at. A set of profiles is an integer here, with one bit for each in the menu's order.
"""

import heapq
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from hwprofiles.engine.profiles import menu
from hwprofiles.engine.profiles.validation import problems_of
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot, Table

# Users' manifests bring the questions and the resources' names, so the number kept is bounded.
_MOST_QUESTIONS, _MOST_VIEWS = 4096, 64


class Check(NamedTuple):
    passes: Callable[[Profile], object]
    looks_at: Callable[..., Hashable]
    """All that `passes` reads of a profile. It is called with the profile and `arguments`."""
    arguments: tuple[Hashable, ...] = ()
    question: Hashable = None
    """All else that `passes` depends on. If that is given, later searches skip the profiles that have failed."""

    @property
    def key(self) -> Hashable:
        return self.looks_at, self.arguments, self.question


def search(project: str, checks: Sequence[Check], snapshot: Snapshot) -> Iterator[Profile]:
    """Those of `menu.offered_to` that pass all the checks."""
    # A failure is kept under the project's labels, so they must not change while the search goes on.
    namespace, availability = snapshot.get(Namespace, project), snapshot.availability(Namespace)
    fixed = snapshot.with_tables({Namespace: Table([namespace] if namespace else (), availability)}).for_one_request()
    settings, labels = fixed.settings, tuple(namespace.labels.items()) if namespace else availability
    question = (project, labels, settings.disable_project_scoped, settings.global_namespaces)
    is_offered = Check(lambda profile: menu.is_offered(profile, project, None, fixed), _availability, (), question)
    position = menu.position_in(settings)

    def of_namespace(name: str) -> Iterator[Profile]:
        def build() -> _Profiles:
            return _Profiles(sorted(snapshot.all(Profile, name), key=position))

        return snapshot.kept(Profile, (_Profiles, name, settings.profile_order), build).passing([is_offered, *checks])

    return heapq.merge(*map(of_namespace, menu.scope_of(project, settings)), key=position)


def by_name(profile: Profile) -> Hashable:
    """For a check in which no two profiles are alike."""
    return profile.name


def _availability(profile: Profile) -> Hashable:
    is_usable = not (profile.disabled or problems_of(profile))
    return is_usable, profile.belongs_to_gpu_cluster, profile.projects, profile.project_selector


class _Profiles:
    """Those of one namespace. Threads may share it, because it only keeps what is true in any case."""

    def __init__(self, profiles: list[Profile]) -> None:
        self._profiles = profiles
        self._alike: dict[Hashable, list[int]] = {}
        self._failed: dict[Hashable, int] = {}

    def passing(self, checks: Sequence[Check]) -> Iterator[Profile]:
        left, passed = (1 << len(self._profiles)) - 1, [0] * len(checks)
        for check in checks if left else ():
            left &= ~self._failed.get(check.key, 0)
        while left:
            first = left & -left
            place = first.bit_length() - 1
            for number, check in enumerate(checks):
                if passed[number] & first:
                    continue
                alike = self._alike_in(check)[place]
                if not check.passes(self._profiles[place]):
                    left &= ~alike
                    self._note_failure(check, alike)
                    break
                passed[number] |= alike
            else:
                left &= ~first
                yield self._profiles[place]

    def _alike_in(self, check: Check) -> list[int]:
        """For each profile, the set of those that the check cannot tell from it."""
        if (alike := self._alike.get((check.looks_at, check.arguments))) is None:
            values = [check.looks_at(profile, *check.arguments) for profile in self._profiles]
            sets: dict[Hashable, int] = {}
            for place, value in enumerate(values):
                sets[value] = sets.get(value, 0) | 1 << place
            if len(self._alike) > _MOST_VIEWS:
                self._alike = {}
            alike = self._alike[check.looks_at, check.arguments] = [sets[value] for value in values]
        return alike

    def _note_failure(self, check: Check, profiles: int) -> None:
        if len(self._failed) > _MOST_QUESTIONS:
            self._failed = {}
        if check.question is not None:
            self._failed[check.key] = self._failed.get(check.key, 0) | profiles
