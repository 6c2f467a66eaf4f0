"""Which model of GPU waiting work asks for, and how many cards of each model the cluster has."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, Self

from hwprofiles.engine.hardware.accelerators import model_labels, model_of
from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.census import Census
from hwprofiles.engine.hardware.device_selectors import SelectorError
from hwprofiles.engine.hardware.index import NodeIndex
from hwprofiles.engine.hardware.resource_slices import DevicePools, Offer, reaches
from hwprofiles.engine.quotas.queues import is_queue_of, queue_of
from hwprofiles.engine.quotas.quota import Quotas
from hwprofiles.engine.usage.cards import CARD, cards_held, cards_in_device, cards_offered
from hwprofiles.engine.usage.flavors import flavors_for
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.model import names
from hwprofiles.model.dra import AnyResourceClaim, DeviceClass, ResourceClaimTemplate, class_in, class_resource
from hwprofiles.model.gpu_shares import GpuShare
from hwprofiles.model.kueue import ResourceFlavor
from hwprofiles.model.kueue_workload import QueuedWork
from hwprofiles.model.node import Node
from hwprofiles.model.pod import Pod
from hwprofiles.model.selectors import Selector
from hwprofiles.model.snapshot import Table
from hwprofiles.model.taints import Toleration
from hwprofiles.model.usage import Demand, Measure

_NO_FLAVOR = ResourceFlavor(name="")


class Waiting(NamedTuple):
    """All of a pod without a node that decides which hardware it asks for."""

    measure: Measure
    project: str
    devices: tuple[tuple[str, int], ...]
    shares: tuple[GpuShare, ...]
    claims: tuple[str, ...]
    selector: tuple[tuple[str, str], ...]
    affinity: tuple[Selector, ...]
    tolerations: tuple[Toleration, ...]
    queue: str = ""
    claim_templates: tuple[str, ...] = ()
    pods_at_once: int = 1

    @classmethod
    def of(cls, pod: Pod | None) -> Self | None:
        """A pod behind Kueue's gate counts through its Workload. Behind anyone else's, it is not ready to run."""
        if pod is None or pod.unplaced is None or pod.is_terminating or pod.is_finished:
            return None
        gates = pod.unplaced.gates
        if names.KUEUE_GATE in gates or (gates and names.QUOTA_GATE not in gates):
            return None
        return cls._of(pod, Measure.WAITING_FOR_QUOTA if gates else Measure.WAITING_FOR_HARDWARE)

    @classmethod
    def in_queue(cls, work: QueuedWork | None) -> Counter[Self]:
        found: Counter[Self] = Counter()
        if work:
            measure = Measure.WAITING_FOR_HARDWARE if work.has_quota else Measure.WAITING_FOR_QUOTA
            for each in work.pending:
                if each.count > 0 and (waiting := cls._of(each.pod, measure, work.queue, each.claim_templates)):
                    found[waiting._replace(pods_at_once=each.count)] += each.count
        return found

    @classmethod
    def _of(cls, pod: Pod, measure: Measure, queue: str = "", templates: tuple[str, ...] = ()) -> Self | None:
        devices, unplaced = tuple(sorted(pod.devices.items())), pod.unplaced
        if unplaced is None or not (devices or pod.claims or templates):
            return None
        placement = tuple(unplaced.selector.items()), unplaced.affinity, unplaced.tolerations
        return cls(measure, pod.namespace, devices, pod.shares, pod.claims, *placement, queue, templates)


class Hardware:
    """For one state of the cluster. Amounts are in `CARD`s."""

    def __init__(self, quotas: Quotas, is_accelerator: Callable[[str], bool]) -> None:
        self._quotas = quotas
        self._snapshot = snapshot = quotas.snapshot
        self._is_accelerator = is_accelerator
        self._device_names = DeviceNames(snapshot)
        self._models: dict[tuple[str, int, tuple[str, ...]], set[str]] = {}

    def available(self) -> Counter[Demand]:
        """On ready nodes, whoever holds or has reserved them."""
        cards: Counter[Demand] = Counter()
        for node in (node for node in self._snapshot.all(Node) if node.is_ready):
            for resource in filter(self._is_accelerator, node.allocatable):
                cards[Demand(Measure.AVAILABLE, model_of(node, resource), resource)] += cards_offered(node, resource)
            for resource, offers in self._offers.get(node.name, {}).items():
                for offer in offers:
                    # Slices that are cut on demand overlap the whole card, which is published too.
                    if (size := cards_in_device(offer.model)) == CARD or not offer.device.consumes_counters:
                        cards[Demand(Measure.AVAILABLE, offer.model, resource)] += size
        return cards

    def wanted_by(self, waiting: Waiting) -> Iterator[tuple[Demand, int]]:
        """Work that several models would serve stands under none, since it says nothing about which to buy."""
        for resource, count, selectors in self._requests(waiting):
            if not self._is_accelerator(resource):
                continue
            found = self._on_nodes(waiting, resource, count, selectors)
            if not found:  # No node has such hardware, but the selector may name it.
                wished = Node(name="", labels=dict(waiting.selector))
                found = {(model_of(wished, resource), resource): cards_held(wished, resource, count, waiting.shares)}
            (model, counted_as), *others = found
            measure = Measure.WAITING_FOR_HARDWARE if self._is_within_limits(waiting, count) else waiting.measure
            demand = Demand(measure, "", resource) if others else Demand(measure, model, counted_as)
            yield demand, min(found.values())

    def _is_within_limits(self, waiting: Waiting, count: int) -> bool:
        """A lent profile's queue also holds the work that its quota allows, for as long as no GPUs are idle."""
        for quota in self._quotas.of(waiting.project) if waiting.queue else ():
            if quota.is_lent and is_queue_of(quota.profile, waiting.queue):
                status, needs = quota.stored.status, count * waiting.pods_at_once
                own = (n for person, n in status.people.items() if queue_of(person, quota.profile) == waiting.queue)
                limits = (status.used, quota.with_borrowing), (sum(own), quota.limits.per_person)
                return not quota.is_budget_spent and all(most is None or held + needs <= most for held, most in limits)
        return False

    def _requests(self, waiting: Waiting) -> Iterator[tuple[str, int, tuple[str, ...]]]:
        yield from ((resource, count, ()) for resource, count in waiting.devices)
        claims = [self._snapshot.get(AnyResourceClaim, name, waiting.project) for name in waiting.claims]
        templates = [
            self._snapshot.get(ResourceClaimTemplate, name, waiting.project) for name in waiting.claim_templates
        ]
        for requests in (*(each.requests for each in claims if each), *(each.requests for each in templates if each)):
            for first in (request.alternatives[0] for request in requests):
                yield class_resource(first.device_class), first.count or 1, first.selectors

    def _on_nodes(
        self, waiting: Waiting, resource: str, count: int, selectors: tuple[str, ...]
    ) -> dict[tuple[str, str], int]:
        """The cards that it would take, by the model and resource of the nodes that it may go to."""
        found: dict[tuple[str, str], int] = {}
        device_class = self._snapshot.get(DeviceClass, self._device_names.class_of(resource))
        flavors = flavors_for(waiting.project, waiting.queue, resource, self._snapshot) or [_NO_FLAVOR]
        affinity_keys = [requirement.key for term in waiting.affinity for requirement in term]
        for flavor in flavors:
            selector = dict(waiting.selector) | flavor.node_labels
            for group in self._index.groups((*selector, *affinity_keys, *model_labels(resource))):
                node = group.sample
                if not _is_open(node, selector, waiting, flavor, resource):
                    continue
                if resource in node.allocatable and not class_in(resource):
                    found[model_of(node, resource), resource] = cards_held(node, resource, count, waiting.shares)
                elif device_class:
                    for model in self._device_models(group.nodes, device_class.selectors + selectors):
                        found[model, class_resource(device_class.name)] = count * cards_in_device(model)
        return found

    def _device_models(self, nodes: list[Node], selectors: tuple[str, ...]) -> set[str]:
        if (key := (nodes[0].name, len(nodes), selectors)) not in self._models:
            try:
                self._models[key] = {offer.model for node in nodes for offer in self.pools.offers(node, selectors)}
            except SelectorError:
                self._models[key] = set()
        return self._models[key]

    @cached_property
    def pools(self) -> DevicePools:
        return DevicePools(self._snapshot)

    @cached_property
    def _index(self) -> NodeIndex:
        return NodeIndex((*self._snapshot.all(Node), *map(Node.from_pool, self._snapshot.settings.node_pools)))

    @cached_property
    def _offers(self) -> dict[str, dict[str, list[Offer]]]:
        if not self._snapshot.all(DeviceClass):
            return {}
        return Census(Capacity.of(self._snapshot.with_tables({Pod: Table()})), self._snapshot).offers


def _is_open(node: Node, selector: dict[str, str], waiting: Waiting, flavor: ResourceFlavor, resource: str) -> bool:
    tolerations = (*waiting.tolerations, *flavor.tolerations)
    lasting = (taint for taint in node.taints if not taint.transient_state and taint.key != resource)
    return (
        selector.items() <= node.labels.items()
        and reaches(node, waiting.affinity)
        and all(any(toleration.tolerates(taint) for toleration in tolerations) for taint in lasting)
    )
