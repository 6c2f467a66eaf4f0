"""What a project's LimitRanges do to each container of a new pod: the defaults they give, and what they refuse."""

from collections.abc import Iterator, Sequence

from hwprofiles.engine.workloads.templates import CONTAINER_LISTS, SIDES
from hwprofiles.model.amounts import Amounts, amounts_of, as_quantity, spelled, written
from hwprofiles.model.objects import Json, list_at, map_at
from hwprofiles.model.quota import LimitRange
from hwprofiles.model.text import quoted


def fill_in(spec: Json, limit_ranges: Sequence[LimitRange]) -> list[str]:
    """Writes the defaults into the pod's spec, and returns why the API server would then refuse it."""
    refusals: list[str] = []
    for container in _containers(spec) if limit_ranges else ():
        requests: Amounts = amounts_of(map_at(container, "resources", "requests"))
        limits: Amounts = amounts_of(map_at(container, "resources", "limits"))
        for limit_range in limit_ranges:
            requests, limits = limit_range.with_defaults(requests, limits)
        container["resources"] = {"requests": written(requests), "limits": written(limits)}
        for limit_range in limit_ranges:
            subject = f"The LimitRange {quoted(limit_range.name)}"
            refusals += (f"{subject} {problem}" for problem in _violations(limit_range, requests, limits))
    return refusals


def unstated_amounts(spec: Json) -> frozenset[str]:
    """The quota keys of CPU and memory that some container leaves out. A pod's own amounts stand in for all."""

    def states(holder: Json, side: str, resource: str) -> bool:
        return any(resource in map_at(holder, "resources", each) for each in (side, "limits"))

    holders = [] if map_at(spec, "resources") else _containers(spec)
    keys = ((side, resource) for side in SIDES for resource in ("cpu", "memory"))
    return frozenset(".".join(key) for key in keys if not all(states(holder, *key) for holder in holders))


def _containers(spec: Json) -> list[Json]:
    return [each for field in CONTAINER_LISTS for each in list_at(spec, field) if isinstance(each, dict)]


def _violations(limit_range: LimitRange, requests: Amounts, limits: Amounts) -> Iterator[str]:
    for resource, limit in limits.items():
        asked, ratio = requests.get(resource, 0), limit_range.container_ratio.get(resource)
        spelt, request = spelled(resource, limit), as_quantity(resource, asked)
        if asked > limit == limit_range.default_limits.get(resource):
            yield f"gives a container the limit {spelt}, below its request of {request}. State a limit."
        elif limit > (most := limit_range.container_maximum.get(resource, limit)):
            yield f"allows a container at most {as_quantity(resource, most)}, not {spelt}. Ask for less."
        elif asked < (least := limit_range.container_minimum.get(resource, 0)):
            yield f"needs at least {spelled(resource, least)} in each container. Ask for more."
        elif ratio and limit * 1000 > asked * ratio:
            yield f"allows a {resource} limit of at most {ratio / 1000:g} times the request. Raise the request."
