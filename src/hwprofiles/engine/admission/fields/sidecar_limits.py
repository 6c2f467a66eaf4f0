"""Gives a limit to each container that states none, or it could use a whole node under any profile."""

from collections.abc import Iterator

from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.devices import Devices
from hwprofiles.engine.admission.fields.base import Source
from hwprofiles.engine.workloads.amounts import Amounts, Pair, pairs_at
from hwprofiles.engine.workloads.record import AddedToSidecar, Applied
from hwprofiles.engine.workloads.templates import Container, Template
from hwprofiles.model.amounts import MI, Phase, as_quantity, count, rounded_down
from hwprofiles.model.finding import Finding
from hwprofiles.model.quota import LimitRange
from hwprofiles.model.text import quoted

# A smaller limit would only get the container throttled or killed.
_LEAST_LIMITS = {"cpu": 10, "memory": 16 * MI}


def add_sidecar_limits(template: Template, source: Source, applied: Applied) -> Iterator[Finding]:
    """For a template whose main container has its amounts."""
    if len(template.containers()) < 2 or not template.row.takes_sidecar_limits:
        return
    devices = Devices(template, source.profile, source.project, source.snapshot)
    devices.include_profiles_claim()
    profile = source.profile if devices.awaits_count else source.profile.sized_for(devices.accelerator_count)
    for resource in _LEAST_LIMITS:
        allowed, pod_level = profile.range_of(resource), devices.amounts.pod_level.get(resource, Pair())
        if allowed and allowed.maximum is not None and not pod_level.limit:
            yield from _fill_in(template, resource, count(resource, allowed.maximum), source, applied)


def _fill_in(template: Template, resource: str, maximum: int, source: Source, applied: Applied) -> Iterator[Finding]:
    amounts, allowance = Amounts(template), count(resource, source.snapshot.settings.allowance(resource))
    pairs = [(container, pairs.get(resource, Pair())) for container, pairs in amounts.by_container]
    unlimited = [(each, pair) for each, pair in pairs if pair.limit is None and each.name != applied.container]
    if count(resource, amounts.most(resource)) > maximum + allowance:
        return  # Validation refuses the total.

    lasting = [pair for container, pair in pairs if container.phase is not Phase.INIT]
    room = maximum + allowance - sum(count(resource, pair.most) for pair in lasting)
    # The allowance is left unused if that is possible, for the sidecars that a service mesh adds to the pods later.
    room = max(room - allowance, min(room, allowance))
    share = room // max(1, sum(container.phase is not Phase.INIT for container, _ in unlimited))
    for container, pair in unlimited:
        if container.phase is not Phase.INIT:
            yield from _limit(template, container, pair, resource, count(resource, pair.most) + share, source, applied)

    # An init container runs before the main one, beside the sidecars alone.
    sidecars = [pairs_at(each.resources).get(resource, Pair()) for each, _ in pairs if each.phase is Phase.SIDECAR]
    room = maximum + allowance - sum(count(resource, pair.most) for pair in sidecars)
    for container, pair in unlimited:
        if container.phase is Phase.INIT:
            yield from _limit(template, container, pair, resource, room, source, applied)


def _limit(
    template: Template, container: Container, own: Pair, resource: str, room: int, source: Source, applied: Applied
) -> Iterator[Finding]:
    """The container's request stays what it would be without us: its own, a LimitRange's default, or none."""
    limit, request = rounded_down(resource, room), 0
    for limit_range in source.snapshot.all(LimitRange, source.project):
        limit = min(limit, limit_range.default_limits.get(resource, limit))
        request = max(request, limit_range.default_requests.get(resource, 0))
    if not own.request and room < _LEAST_LIMITS[resource]:
        message = (
            f"{template.describe(container)} has no {resource} limit, and the other containers leave it none within "
            f"the maximum of profile {quoted(applied.profile)}. Lower their limits."
        )
        yield Finding(Code.TOTAL_ABOVE_MAX, message, container.resources.path)
    else:
        limit = max(limit, count(resource, own.most))
        add_to_sidecar(container, "limits", resource, str(as_quantity(resource, limit).as_stored()), applied)
        if own.request is None:  # Kubernetes would take the limit for the request.
            add_to_sidecar(
                container, "requests", resource, str(as_quantity(resource, min(request, limit)).as_stored()), applied
            )


def add_to_sidecar(container: Container, side: str, resource: str, amount: str, applied: Applied) -> None:
    (container.resources / side / resource).set(amount)
    applied.sidecars.setdefault(container.name, AddedToSidecar()).amounts(side)[resource] = amount
