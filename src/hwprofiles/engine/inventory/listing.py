"""What a list of workloads shows beside their states: ages, orders and suggested profiles."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from hwprofiles.engine.admission.suitable import suitable_profiles
from hwprofiles.engine.inventory.assessment import Assessment, BindingState
from hwprofiles.engine.profiles.menu import find_profile
from hwprofiles.engine.simulation.rebind import as_written
from hwprofiles.engine.workloads.owner_tree import OwnerTree
from hwprofiles.engine.workloads.paths import MalformedError
from hwprofiles.engine.workloads.templates import Workload
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.times import moment

ORDERS: dict[str, Callable[[OwnerTree, Snapshot], Any]] = {
    "name": lambda tree, _: (tree.namespace, tree.kind.name, tree.name),
    "age": lambda tree, _: (not tree.created, tree.created),
    "accelerators": lambda tree, snapshot: -sum(tree.accelerators(snapshot).values()),
    "creator": lambda tree, _: (not tree.creator, tree.creator),
}
_UNITS = (("d", timedelta(days=1)), ("h", timedelta(hours=1)), ("m", timedelta(minutes=1)))
_STAYS = (BindingState.CURRENT, BindingState.OUTDATED, BindingState.UNKNOWN)


def arranged(
    workloads: Iterable[Assessment], snapshot: Snapshot, now: datetime, *, older_than: timedelta | None, order: str
) -> list[Assessment]:
    """A manifest that was never stored has no age, and so is older than nothing."""
    old_enough = (each for each in workloads if not older_than or (age(each.tree, now) or timedelta()) > older_than)
    return sorted(old_enough, key=lambda each: ORDERS[order](each.tree, snapshot))


def age(tree: OwnerTree, now: datetime) -> timedelta | None:
    created = moment(tree.created)
    return max(timedelta(), now - created) if created else None


def age_in_words(tree: OwnerTree, now: datetime) -> str:
    """In the largest unit of which it has two: `90s`, `47h`, `12d`."""
    if (elapsed := age(tree, now)) is None:
        return ""
    return next((f"{elapsed // unit}{name}" for name, unit in _UNITS if elapsed >= 2 * unit), f"{elapsed.seconds}s")


def suggestions(assessment: Assessment, snapshot: Snapshot, most: int) -> list[Profile] | None:
    """The best so many, in order. None for a workload that has no need of another profile."""
    tree = assessment.tree
    named = (find_profile(each.name, each.namespace, tree.namespace, snapshot) for each in assessment.profiles)
    own = list(filter(None, named))
    retiring = [profile for profile in own if profile.replaced_by or profile.disabled]
    if assessment.state in _STAYS and not (retiring or assessment.objections):
        return None
    if assessment.state is BindingState.NOT_APPLIED and not (retiring or assessment.objections):
        return own
    current = next(iter(retiring or own), None)
    try:
        written = as_written(Workload(tree.manifest, tree.kind), current)
        return list(islice(suitable_profiles(written, tree.namespace, snapshot, instead_of=current), most))
    except MalformedError:
        return []
