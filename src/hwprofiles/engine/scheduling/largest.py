"""The largest size that fits. Devices count first, since they are what a size is chosen for."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from hwprofiles.engine.scheduling.evaluation import Evaluation
from hwprofiles.engine.scheduling.kueue.queue import Route
from hwprofiles.engine.scheduling.placement import largest_among
from hwprofiles.engine.scheduling.prediction import FitCode, Size, Verdict
from hwprofiles.engine.scheduling.shape import Bounds, PodSet
from hwprofiles.engine.scheduling.waiting_pods import placeable
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.model.amounts import MI, Amounts, as_quantity, count, is_bytes, rounded_down
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.syntax import is_device

_NO_MAXIMUM = 2**44


def largest_pod(evaluation: Evaluation, *, ever: bool) -> Size | None:
    """For one pod of a profile, from the nodes' free amounts. `fit` asks this for every profile, so it is quick."""
    [pod_set] = evaluation.pod_sets
    shape, best, bounds = pod_set.shape, tuple[int, ...](), {}
    if evaluation.queue.is_known and not evaluation.queue.routes:
        return _largest_by_trying(evaluation, ever)
    for route in evaluation.queue.routes:
        placement, bounds = evaluation.placement(route.shape), dict(_under_quotas(evaluation, route, ever))
        if placement.has_dra or placement.neighbours.closed:
            return _largest_by_trying(evaluation, ever)
        sizes = list(placement.sizes(bounds, ever=ever))
        for offer in evaluation.offers(route.shape) if ever else ():
            sizes += (largest_among(([free.get(name, 0)] for name in bounds), bounds) or () for free, _ in offer.sizes)
        best = max([best, *sizes])
    if not best:
        return None
    size = {}
    for resource, (least, most) in shape.bounds.items():
        amount = best[list(bounds).index(resource)]
        is_chosen = amount in (most, shape.requests.get(resource))
        size[resource] = amount if is_chosen else max(least, rounded_down(resource, amount))
    context = evaluation.context
    others_go_first = not ever and placeable(context.capacity, context.snapshot)
    if others_go_first and Evaluation([_resized(pod_set, size)], context).verdict is not Verdict.READY:
        return _largest_by_trying(evaluation, ever)
    return _as_allowed(size, [pod_set], context.snapshot)


def _under_quotas(evaluation: Evaluation, route: Route, ever: bool) -> Bounds:
    quota, shape = evaluation.quota, route.shape
    ceilings = (quota.most_ever, route.quota_ever) if ever else (quota.most_now, route.quota_now)
    fixed = {resource: (amount, amount) for resource, amount in shape.requests.items()}
    bounds = {}
    for resource, (least, most) in _devices_first({**fixed, **shape.bounds}).items():
        limits = [ceiling[resource] for ceiling in ceilings if resource in ceiling]
        if route.flavors and resource not in route.flavors and resource not in fixed:
            limits.append(0)
        bounds[resource] = (least, min(limits if most is None else [*limits, most], default=None))
    return bounds


def _largest_by_trying(evaluation: Evaluation, ever: bool) -> Size | None:
    [pod_set] = evaluation.pod_sets
    good = (Verdict.READY, Verdict.SCALABLE, Verdict.BUSY) if ever else (Verdict.READY,)
    size = _search(
        pod_set.shape.bounds, lambda size: Evaluation([_resized(pod_set, size)], evaluation.context).verdict in good
    )
    return None if size is None else _as_allowed(size, [pod_set], evaluation.context.snapshot)


def largest_for_all(
    pod_sets: Sequence[PodSet], starts: Callable[[list[PodSet]], bool], snapshot: Snapshot
) -> Size | None:
    """The most that any of these pods may ask for, for which `starts` holds. Smaller pods stay as they are."""
    bounds: dict[str, tuple[int, int | None]] = {}
    for resource, (least, most) in (item for each in pod_sets for item in each.shape.bounds.items()):
        known = bounds.get(resource, (0, 0))
        bounds[resource] = max(least, known[0]), max(most or 0, known[1] or 0)

    def capped(pod_set: PodSet, size: Amounts) -> PodSet:
        return _resized(pod_set, {name: min(size[name], most or 0) for name, (_, most) in pod_set.shape.bounds.items()})

    size = _search(bounds, lambda size: starts([capped(each, size) for each in pod_sets]))
    return _as_allowed(size, pod_sets, snapshot) if size else None


def _search(bounds: Bounds, fits: Callable[[Amounts], bool]) -> dict[str, int] | None:
    """From the least of everything, each resource in turn is raised as far as it goes."""
    size = {resource: least for resource, (least, _) in bounds.items()}

    def is_too_much(resource: str, amount: int) -> bool:
        return not fits(size | {resource: amount})

    if not fits(size):
        return None
    for resource, (least, most) in _devices_first(bounds).items():
        if most is not None and (most == least or fits(size | {resource: most})):
            size[resource] = most
            continue
        step = MI if is_bytes(resource) else 100 if resource == "cpu" else 1
        amounts = range(least - least % step + step, most or _NO_MAXIMUM, step)
        too_much = bisect_left(amounts, True, key=partial(is_too_much, resource))
        size[resource] = max(least, rounded_down(resource, amounts[too_much - 1])) if too_much else least
    return size


def _resized(pod_set: PodSet, size: Amounts) -> PodSet:
    shape = pod_set.shape
    changed = {resource: amount for resource, amount in size.items() if amount != shape.requests.get(resource, 0)}
    requests = {resource: amount for resource, amount in {**shape.requests, **changed}.items() if amount}
    # The bounds on the whole pod still hold, and whoever offers a size checks its containers again.
    obstacles = tuple(
        each for each in pod_set.obstacles if each.code != FitCode.LIMIT_RANGE or shape.has_several_containers
    )
    return replace(
        pod_set, shape=replace(shape, requests=requests, limits={**shape.limits, **changed}), obstacles=obstacles
    )


def _as_allowed(amounts: Mapping[str, int], pod_sets: Sequence[PodSet], snapshot: Snapshot) -> Size:
    """A profile's maximum of CPU and memory may follow the number of accelerators."""
    size = {resource: as_quantity(resource, amount) for resource, amount in amounts.items()}
    for profile in filter(None, (each.profile for each in pod_sets)):
        ranges = ((DeviceNames(snapshot).range_for(profile, name), amount) for name, amount in size.items())
        by_identifier = {allowed.resource: amount for allowed, amount in ranges if allowed}
        for allowed in snapshot.settings.sized(profile, by_identifier).ranges:
            name = allowed.resource
            if name in size and name in profile.max_per_accelerator and allowed.maximum is not None:
                size[name] = as_quantity(name, min(amounts[name], count(name, allowed.maximum)))
    return size


def _devices_first(bounds: Bounds) -> Bounds:
    return dict(sorted(bounds.items(), key=lambda item: not is_device(item[0])))
