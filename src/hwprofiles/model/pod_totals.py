"""What a pod asks for in all, as the scheduler adds it up, also while the pod is resized in place."""

from functools import lru_cache

from msgspec import Struct

from hwprofiles.model.amounts import (
    PODS,
    Amounts,
    Phase,
    WireAmounts,
    added,
    amounts_of,
    pod_level_request,
    pod_total,
    shared,
)
from hwprofiles.model.pod_wire import Container, ContainerStatus, PodSpec, PodStatus, Resources
from hwprofiles.model.syntax import is_extended_resource

_Written = tuple[tuple[str, str | int | float], ...]


class _Asked(Struct, frozen=True, gc=False):
    """A pod's amounts as written. Pods of one workload have equal ones, so they are totalled once."""

    containers: tuple[_Written, ...]
    init_containers: tuple[tuple[Phase, _Written], ...] = ()
    pod_level: _Written = ()
    pod_level_fallback: _Written = ()
    overhead: _Written = ()


def requests_of(spec: PodSpec) -> Amounts:
    """Raises ValueError at an amount that is no quantity."""
    return charge_of(spec)[0]


def limits_of(spec: PodSpec) -> Amounts:
    def limits(resources: Resources | None) -> _Written:
        return _written(resources.limits) if resources else ()

    return _total(
        _Asked(
            tuple(limits(container.resources) for container in spec.containers or ()),
            tuple((Phase.of_init(init.restart_policy), limits(init.resources)) for init in spec.init_containers or ()),
            pod_level=limits(spec.resources),
        )
    )


def _written(amounts: WireAmounts | None) -> _Written:
    return tuple(amounts.items()) if amounts else ()


def container_requests(container: Container) -> _Written:
    """A limit stands in for a missing request, as it will once the API server has seen the pod."""
    if (resources := container.resources) is None:
        return ()
    if resources.limits and resources.requests:
        return tuple((resources.limits | resources.requests).items())
    return _written(resources.requests or resources.limits)


def charge_of(spec: PodSpec) -> tuple[Amounts, tuple[str, ...]]:
    """The pod's requests, and which of them are devices."""
    containers = tuple(map(container_requests, spec.containers or ()))
    if not (spec.init_containers or spec.resources or spec.overhead):
        return _charge(_Asked(containers))
    pod_level = spec.resources or Resources()
    asked = _Asked(
        containers,
        tuple([(Phase.of_init(init.restart_policy), container_requests(init)) for init in spec.init_containers or ()]),
        _written(pod_level.requests),
        _written(pod_level.limits),
        _written(spec.overhead),
    )
    return _charge(asked)


@lru_cache(maxsize=2**13)
def _charge(asked: _Asked) -> tuple[Amounts, tuple[str, ...]]:
    requests = _total(asked) | {PODS: 1}
    return requests, tuple(filter(is_extended_resource, requests))


def _total(asked: _Asked) -> dict[str, int]:
    shares: dict[str, list[tuple[Phase, int]]] = {}
    for phase, written in (*((Phase.RUNNING, each) for each in asked.containers), *asked.init_containers):
        for resource, amount in amounts_of(dict(written)).items():
            shares.setdefault(resource, []).append((phase, amount))
    requests, limits = amounts_of(dict(asked.pod_level)), amounts_of(dict(asked.pod_level_fallback))
    total = {}
    for resource in {**shares, **requests, **limits}:
        pod_level = pod_level_request(requests.get(resource), limits.get(resource), in_containers=resource in shares)
        total[resource] = pod_total(shares.get(resource, ()), 0, pod_level)
    total = added(total, amounts_of(dict(asked.overhead)))
    return {shared(resource): amount for resource, amount in total.items() if amount > 0}


def allow_for_resize(spec: PodSpec, status: PodStatus) -> None:
    """While a container or pod is resized in place, it is charged the greater of what it has and what it asks for."""
    if spec.containers and status.container_statuses:
        _resize_containers(spec.containers, status.container_statuses, status)
    if spec.init_containers and status.init_container_statuses:
        _resize_containers(spec.init_containers, status.init_container_statuses, status)
    if spec.resources and (whole := spec.resources.requests) and status.resources and status.resources.requests:
        # The status also totals the resources that only the containers ask for.
        charged = whole | _while_resized(whole, status.resources.requests, status)
        spec.resources.requests = {resource: charged[resource] for resource in whole}


def _resize_containers(containers: list[Container], statuses: list[ContainerStatus], status: PodStatus) -> None:
    for reported in statuses:
        if reported.resources and (granted := reported.resources.requests):
            for container in containers:
                asked = container.resources
                if container.name == reported.name and asked and asked.requests != granted:
                    asked.requests = _while_resized(asked.requests or {}, granted, status)


def _while_resized(asked: WireAmounts, granted: WireAmounts, status: PodStatus) -> WireAmounts:
    if any(condition.reason == "Infeasible" for condition in status.conditions or ()):
        return granted
    wanted, held = amounts_of(asked), amounts_of(granted)
    return asked | {resource: granted[resource] for resource in held if held[resource] > wanted.get(resource, 0)}
