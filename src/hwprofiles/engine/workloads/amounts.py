"""What a template asks for, and its totals as Kubernetes adds them up."""

from functools import lru_cache
from typing import NamedTuple

from hwprofiles.engine.workloads.paths import Place
from hwprofiles.engine.workloads.templates import Container, Template
from hwprofiles.model.amounts import Phase, pod_level_request, pod_total
from hwprofiles.model.names import NVIDIA_GPU
from hwprofiles.model.profile import Profile, Range
from hwprofiles.model.quantity import ZERO, Quantity
from hwprofiles.model.settings import HAMI_SHARES
from hwprofiles.model.text import printable


class Pair(NamedTuple):
    request: Quantity | None = None
    limit: Quantity | None = None

    @property
    def requested(self) -> Quantity:
        """Kubernetes takes a missing request from the limit."""
        return self.request if self.request is not None else self.limit or ZERO

    @property
    def most(self) -> Quantity:
        return max(self.request or ZERO, self.limit or ZERO)


_ONE = Pair(Quantity.from_units(1), Quantity.from_units(1))


def pairs_at(resources: Place) -> dict[str, Pair]:
    """What is no quantity counts as missing. Admission's `invalid_amounts` reports it."""
    if not (block := resources.map()):
        return {}
    requests, limits = block.get("requests") or {}, block.get("limits") or {}
    pairs = {}
    for name in {**requests, **limits}:
        request, limit = requests.get(name), limits.get(name)
        if request is not None or limit is not None:
            pairs[name] = Pair(_stored(str(request)), _stored(str(limit)))
    return pairs


@lru_cache(maxsize=4096)
def _stored(text: str) -> Quantity | None:
    quantity = Quantity.parse_or_none(text)
    return None if quantity is None else quantity.as_stored()


class Amounts:
    """One reading of a template's amounts."""

    def __init__(self, template: Template) -> None:
        self.by_container: list[tuple[Container, dict[str, Pair]]] = [
            (container, pairs_at(container.resources)) for container in template.containers()
        ]
        self.gpus_from_hami: list[Container] = []
        """The containers whose GPU HAMi is still to add. It is among their amounts here."""
        for container, pairs in self.by_container:
            if NVIDIA_GPU not in pairs and not HAMI_SHARES.isdisjoint(pairs):
                pairs[NVIDIA_GPU] = _ONE
                self.gpus_from_hami.append(container)
        self.pod_level = pairs_at(template.spec / "resources")
        names = [name for _, pairs in self.by_container for name in pairs]
        self.resources = list(dict.fromkeys((*names, *self.pod_level)))

    def written_as(self, container: Container, resource: str) -> list[str]:
        """The names that its user must take out, for the container to get none of the resource."""
        is_hami_s = resource == NVIDIA_GPU
        written = pairs_at(container.resources)
        return [name for name in written if name == resource or (is_hami_s and name in HAMI_SHARES)] or [resource]

    def in_words(self, container: Container, resource: str, amount: Quantity) -> str:
        is_implied = resource == NVIDIA_GPU and container in self.gpus_from_hami
        return f"{amount} {printable(resource)}{' (HAMi adds it for a share of memory or cores)' if is_implied else ''}"

    def of_containers(self, resource: str) -> Pair:
        pairs = self._pairs(resource)
        requested = pod_total(((phase, pair.requested) for phase, pair in pairs), ZERO)
        return Pair(requested, pod_total(((phase, pair.most) for phase, pair in pairs), ZERO))

    def most(self, resource: str) -> Quantity:
        return max(self.of_containers(resource).most, self.pod_level.get(resource, Pair()).most)

    def requests(self) -> dict[str, Quantity]:
        """What the scheduler will look for."""
        if len(self.by_container) == 1 and not self.pod_level:
            totals = {resource: pair.requested for resource, pair in self.by_container[0][1].items()}
        else:
            totals = {resource: self._requested(resource) for resource in self.resources}
        return {resource: amount for resource, amount in totals.items() if amount}

    def _requested(self, resource: str) -> Quantity:
        pairs = self._pairs(resource)
        pod_level = pod_level_request(*self.pod_level.get(resource, Pair()), in_containers=bool(pairs))
        return pod_total(((phase, pair.requested) for phase, pair in pairs), ZERO, pod_level)

    def _pairs(self, resource: str) -> list[tuple[Phase, Pair]]:
        return [(container.phase, pairs[resource]) for container, pairs in self.by_container if resource in pairs]


def default_of(allowed: Range, profile: Profile) -> Pair:
    limit = profile.default_limits.get(allowed.resource, allowed.default)
    # A limit alone would become the request too.
    return Pair(allowed.default, limit) if limit else Pair()


def default_within_pod(amounts: Amounts, resource: str, default: Pair) -> Pair:
    """Kubernetes refuses containers that ask for more than their pod, so the default shrinks to what is left."""
    if (pod := amounts.pod_level.get(resource)) is None or default.limit is None:
        return default
    left = max(pod.requested - amounts.of_containers(resource).requested, ZERO)
    limit = default.limit if pod.limit is None else min(default.limit, pod.limit)
    return Pair(min(default.requested, left, limit), limit)
