"""How much of each quota is used, as people read it."""

import re
from collections.abc import Iterable, Iterator
from datetime import date

from msgspec import Struct
from msgspec.structs import replace

from hwprofiles.engine.profiles import menu
from hwprofiles.engine.quotas import queues
from hwprofiles.engine.quotas.budget import budget_in_words
from hwprofiles.engine.quotas.line import Line, line_of
from hwprofiles.engine.quotas.quota import Quota, Quotas, accelerators_in
from hwprofiles.model.kueue import ClusterQueue, LocalQueue
from hwprofiles.model.kueue_workload import QueuedWork
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot

_ENDS_IN_A_MODEL = re.compile(r"\b[A-Z]+[0-9]+[A-RT-Z]?$")  # "H100s" reads well; "L40Ss" and "larges" do not.


class QuotaUse(Struct, frozen=True, rename="camel"):
    """A part of our JSON output. Name and namespace are the profile's."""

    name: str
    namespace: str
    resource: str
    limit: int | None
    used: int
    waiting: int = 0
    per_person: int | None = None
    borrow: int | None = None
    borrowed: int = 0
    lent: int = 0
    budget_hours: int | None = None
    used_hours: float | None = None
    people: dict[str, int] = {}
    is_default: bool = False
    is_lent: bool = False
    needs_migration: bool = False
    cluster_queue: str | None = None
    """Set where the figures are those of a queue that someone else keeps."""
    budget_since: date | None = None

    @property
    def budget_period(self) -> str:
        return f"from {self.budget_since}" if self.budget_since else "this month"


def uses_in(project: str, quotas: Quotas) -> list[QuotaUse]:
    line = line_of(project, quotas) if quotas.of(project) else Line([], {})
    return [use_of(quota, line, quotas.snapshot) for quota in line.tallies]


def use_of(quota: Quota, line: Line, snapshot: Snapshot) -> QuotaUse:
    limits, status, held = quota.limits, quota.stored.status, line.tallies[quota]
    sees_line = snapshot.knows(Pod) and (snapshot.knows(QueuedWork) or not quota.is_lent)
    queued = sum(queues.asked_by(work, quota, snapshot) for work in queues.pending_for(quota, snapshot))
    waiting = line.waiting_for(quota) + queued if sees_line else status.waiting
    return QuotaUse(
        quota.profile.name,
        quota.profile.namespace,
        quota.resource,
        limits.gpus,
        held.used,
        waiting,
        limits.per_person,
        (limits.borrow or 0) if quota.is_lent and limits.gpus is not None else limits.borrow,
        max(0, held.used - (limits.gpus or 0)) if quota.is_lent else 0,
        status.lent,
        limits.budget.gpu_hours if limits.budget else None,
        status.used_hours,
        dict((+held.people).most_common()),
        quota.stored.is_default,
        quota.is_lent,
        budget_since=limits.budget.since if limits.budget else None,
    )


def uses_of_other_queues(project: str, snapshot: Snapshot) -> Iterator[QuotaUse]:
    """The figures of the ClusterQueues that someone else keeps, which other projects may share."""
    for profile in menu.visible_from(project, snapshot) if snapshot.all(LocalQueue, project) else ():
        local = snapshot.get(LocalQueue, profile.queue, project)
        queue = snapshot.get(ClusterQueue, local.cluster_queue) if local and not profile.flavor else None
        if queue is None:
            continue
        flavors = [quotas for group in queue.resource_groups for quotas in group.flavors.values()]
        for resource in accelerators_in(profile, project, snapshot):
            if nominal := [quotas[resource].nominal.units for quotas in flavors if resource in quotas]:
                used = sum(amount.units for (_, name), amount in queue.reserved.items() if name == resource)
                use = QuotaUse(profile.name, profile.namespace, resource, sum(nominal), used)
                yield replace(use, borrowed=max(0, used - sum(nominal)), cluster_queue=queue.name)


def of_profile(profile: Profile, uses: Iterable[QuotaUse]) -> list[QuotaUse]:
    return [use for use in uses if (use.namespace, use.name) == (profile.namespace, profile.name)]


def quota_in_words(profile: Profile, uses: Iterable[QuotaUse]) -> str:
    """Empty where none of these is for the profile."""
    return " ".join(_in_words(use, profile.display_name) for use in of_profile(profile, uses))


def _in_words(use: QuotaUse, title: str) -> str:
    """`12 of your 16 H100s are in use.` `title` is the profile's display name."""
    units = (
        f"{title}{'' if use.limit == 1 else 's'}" if _ENDS_IN_A_MODEL.search(title) else f"{use.resource} for {title}"
    )
    share = (
        f"{use.used} of your {use.limit}{' guaranteed' if use.is_lent else ''}" if use.limit is not None else use.used
    )
    sentences = [f"{share} {units} {'is' if use.used == 1 else 'are'} in use."]
    if use.borrowed:
        guarantee = f"{use.limit or 'none'} {'is' if use.limit == 1 else 'are'} guaranteed"
        sentences = [f"You hold {use.used} {use.resource} for {title}, of which {guarantee}."]
    if use.is_lent and use.borrow != 0 and use.used >= (use.limit or 0):
        sentences.append("Work beyond your guarantee borrows idle GPUs, and may have to give way.")
    sentences += [f"{use.lent} of yours {'is' if use.lent == 1 else 'are'} lent to others."] if use.lent else []
    sentences += [f"{use.waiting} more {'is' if use.waiting == 1 else 'are'} waited for."] if use.waiting else []
    sentences += [f"Each person may hold {use.per_person}."] if use.per_person is not None else []
    return " ".join((*sentences, budget_in_words(use.budget_hours, use.used_hours))).strip()
