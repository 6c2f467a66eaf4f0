"""What a change of a project's quotas would mean for the work that it has."""

from collections.abc import Iterator

from hwprofiles.engine.profiles import menu
from hwprofiles.engine.quotas.codes import QuotaCode
from hwprofiles.engine.quotas.line import Line, line_of
from hwprofiles.engine.quotas.quota import Quota, Quotas
from hwprofiles.engine.quotas.tally import Tally
from hwprofiles.model.profile import Profile
from hwprofiles.model.text import counted, quoted, some_of


class QuotaEffects:
    def __init__(self, project: str, before: Quotas, after: Quotas) -> None:
        self._project = project
        self._snapshot = after.snapshot
        self._old, self._new = line_of(project, before), line_of(project, after)

    @property
    def released(self) -> int:
        """How many waiting pods would go to the scheduler."""
        return len({pod.name for pod in self._new.released} - {pod.name for pod in self._old.released})

    def warnings(self) -> Iterator[str]:
        project = quoted(self._project)
        old, new = ({_subject(quota): quota for quota in line.tallies} for line in (self._old, self._new))
        for subject in sorted(old.keys() - new.keys()):
            profile = self._snapshot.get(Profile, old[subject].profile.name, old[subject].profile.namespace)
            # A project that is shut out of a profile loses its default quota, and gains nothing.
            if profile and menu.is_in_audience(profile, self._project, self._snapshot):
                yield f"Project {project} would have no limit on {subject}."
        for subject, quota in new.items():
            if subject in old and old[subject].limits == quota.limits:
                continue
            if not (quota.stored.is_default or menu.is_in_audience(quota.profile, self._project, self._snapshot)):
                yield f"Project {project} is not among the projects that may use {quoted(quota.profile.name)}."
            if excess := _excess(quota, self._new.tallies[quota]):
                yield f"In project {project}, {excess}. Running pods go on, and new ones wait."
        if stuck := len(_too_large(self._new) - _too_large(self._old)):
            yield f"In project {project}, {counted(stuck, 'waiting pod')} would never fit the quota."


def _excess(quota: Quota, held: Tally) -> str:
    limits, subject = quota.limits, _subject(quota)
    if limits.gpus is not None and held.used > (most := limits.gpus + (limits.borrow or 0)):
        return f"pods hold {held.used} {subject}, and the limit would be {most}"
    if (each := limits.per_person) is not None and (over := [who for who, has in held.people.items() if has > each]):
        return f"the limit of {each} {subject} for each person would be exceeded by {some_of(over)}"
    # The hours that were counted for another period say nothing about this budget.
    return f"the budget for {subject} would be used up" if quota.is_budget_counted and quota.is_budget_spent else ""


def _too_large(line: Line) -> set[str]:
    return {pod.name for entry in line.entries if entry.code is QuotaCode.TOO_SMALL for pod in entry.pods}


def _subject(quota: Quota) -> str:
    return f"{quota.resource} of profile {quoted(quota.profile.name)}"
