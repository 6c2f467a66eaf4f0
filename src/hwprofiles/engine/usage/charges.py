"""What a pod or a GPU cluster's node is charged while it stays as it is, and to whom."""

from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from typing import NamedTuple, Self

from msgspec import Struct

from hwprofiles.engine.hardware.accelerators import model_of
from hwprofiles.engine.hardware.device_selectors import SelectorError
from hwprofiles.engine.hardware.resource_slices import claimed_by
from hwprofiles.engine.profiles.summary import accelerators_of
from hwprofiles.engine.quotas.quota import Quotas
from hwprofiles.engine.usage.cards import cards_held, cards_in_device, cards_offered, chosen_shares
from hwprofiles.engine.usage.demand import Hardware, Waiting
from hwprofiles.engine.usage.prices import Price, Prices
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.model import names
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.dra import DeviceClass, DeviceId, class_resource
from hwprofiles.model.gpu_shares import GpuShare
from hwprofiles.model.node import Node
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile import Profile, profile_label
from hwprofiles.model.settings import HAMI_RESOURCES, Settings
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.usage import Account, Demand

NO_COST = Decimal(0)
# KAI keeps each shared card with a pod of its own. The pods that have the shares are charged for it.
_RESERVATION_NAMESPACES = ("kai-resource-reservation", "runai-reservation")
_UNKNOWN_NODE = Node(name="")


class Rates(NamedTuple):
    """What is held at one moment. Cards are in `CARD`s."""

    accelerators: int = 0
    pods: int = 0
    hourly_cost: Decimal = NO_COST
    cards: int = 0
    unpriced: int = 0
    """Of the accelerators."""
    measured_cards: int = 0
    busy_cards: int = 0

    def plus(self, other: "Rates", times: int) -> "Rates":
        """Most amounts are 0, and keep their object."""
        return Rates(*[own + more * times if more else own for own, more in zip(self, other, strict=True)])  # type: ignore[arg-type, operator]


class BudgetAccount(NamedTuple):
    project: str
    budget: str


AnyAccount = Account | Demand | BudgetAccount


class Charge(NamedTuple):
    account: AnyAccount
    rates: Rates


class Holding(NamedTuple):
    """All of a placed pod that its charges depend on. Most pods share theirs with many others."""

    project: str
    profile_namespace: str
    profile_label: str
    person: str
    is_person_verified: bool
    node: str
    devices: tuple[tuple[str, int], ...]
    shares: tuple[GpuShare, ...] = ()
    claims: tuple[str, ...] = ()
    pod: str = ""
    """Only for a pod with claims."""

    @classmethod
    def of(cls, pod: Pod | None) -> Self | None:
        if pod is None or not pod.node or pod.is_finished:
            return None
        devices = () if pod.namespace in _RESERVATION_NAMESPACES else tuple(sorted(pod.devices.items()))
        owner = (pod.namespace, pod.profile_namespace, pod.profile, pod.person, pod.is_person_verified)
        node, name = pod.node if devices or pod.claims else "", pod.name if pod.claims else ""
        return cls(*owner, node, devices, pod.shares, pod.claims, name)


class Measured(NamedTuple):
    """A pod's utilisation, from 0 to 1. It is charged beside the pod's `Holding`."""

    holding: Holding
    utilisation: float


Subject = Holding | Measured | Waiting


class Held(Struct, frozen=True, gc=False):
    """A pod's accelerators of one resource and model."""

    resource: str
    model: str
    count: int
    cards: int


def hourly_cost(profile: Profile, settings: Settings, accelerators: int) -> Decimal | None:
    """Of one pod that holds so many accelerators. None for a profile without a price."""
    if profile.hourly_price is None:
        return None
    if accelerators_of(profile, settings):
        return profile.hourly_price * accelerators
    # Its ResourceClaimTemplate may give accelerators all the same.
    return profile.hourly_price * (max(accelerators, 1) if profile.claim_template else 1)


class Tariff:
    """The charges that one state of the cluster gives."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._settings = snapshot.settings
        profiles = snapshot.all(Profile)
        self._profiles = {(profile.namespace, profile_label(profile.name)): profile for profile in profiles}
        self._device_names = DeviceNames(snapshot)
        self._typed = {each.resource for profile in profiles for each in accelerators_of(profile, self._settings)}
        self._is_accelerator = cache(self._counts_as_accelerator)
        self._labels_of = cache(self._recorded_labels)
        self._quotas = Quotas(snapshot)
        self._prices = Prices(snapshot)
        self._hardware = Hardware(self._quotas, self._is_accelerator)

    def charges_of(self, subject: Subject) -> Iterator[Charge]:
        if isinstance(subject, Holding):
            yield from self.of_holding(subject)
        elif isinstance(subject, Waiting):
            yield from (Charge(demand, Rates(cards=cards)) for demand, cards in self._hardware.wanted_by(subject))
        else:
            for account, rates in self.of_holding(subject.holding):
                if rates.cards > 0 and isinstance(account, Account):
                    busy = round(rates.cards * subject.utilisation)
                    yield Charge(account, Rates(measured_cards=rates.cards, busy_cards=busy))

    def of_holding(self, holding: Holding) -> Iterator[Charge]:
        """On a GPU cluster's node, what a pod holds is taken off what `of_nodes` charges."""
        project = self._snapshot.get(Namespace, holding.project)
        if project is None:
            return
        profile = self._profiles.get((holding.profile_namespace, holding.profile_label))
        node = self._snapshot.get(Node, holding.node)
        person = holding.person, holding.is_person_verified
        owner = (project.name, project.uid, profile.name if profile else holding.profile_label, *person)
        labels = self._labels_of(project.name)
        rates = self._rates_of(holding, profile, node)
        for position, (held, each) in enumerate(rates):
            # A pod with two kinds of accelerator is still one pod.
            yield Charge(Account(*owner, held.model, held.resource, labels), each._replace(pods=int(position == 0)))
            for quota in self._quotas.of(project.name) if held.cards else ():
                if node and quota.budget_key and held.resource in quota.names and quota.is_on(node):
                    yield Charge(BudgetAccount(project.name, quota.budget_key), Rates(cards=held.cards))
            if node and held.resource in node.allocatable and (cluster := self._cluster_account(node, held.resource)):
                price = self._price(cluster.project, None, node, held.resource, holding.shares)
                yield Charge(cluster, Rates().plus(_rates(held, price), -1))

    def of_nodes(self) -> Iterator[Charge]:
        """What is available, and all of each GPU cluster."""
        yield from (Charge(demand, Rates(cards=cards)) for demand, cards in self._hardware.available().items())
        for node in (node for node in self._snapshot.all(Node) if names.GPU_CLUSTER in node.labels):
            for resource in filter(self._is_accelerator, node.allocatable):
                if account := self._cluster_account(node, resource):
                    held = Held(resource, account.model, node.allocatable[resource], cards_offered(node, resource))
                    yield Charge(account, _rates(held, self._price(account.project, None, node, resource)))

    def hourly_cost_of(self, pod: Pod) -> Decimal | None:
        """None if any of its accelerators has no price, or none that the snapshot shows."""
        if (holding := Holding.of(pod)) is None:
            return None
        profile = self._profiles.get((holding.profile_namespace, holding.profile_label))
        rates = [each for _, each in self._rates_of(holding, profile, self._snapshot.get(Node, holding.node))]
        return None if any(each.unpriced for each in rates) else sum((each.hourly_cost for each in rates), NO_COST)

    def held_by(self, holding: Holding) -> list[Held]:
        """Devices from DRA stand under their class, however the pod asked for them."""
        node = self._snapshot.get(Node, holding.node)
        found: dict[tuple[str, str], Held] = {}

        def add_devices(device_class: str, count: int, device: DeviceId | None = None) -> None:
            model = self._dra_model(node, device_class, device) if node else ""
            resource = class_resource(device_class)
            count += found[resource, model].count if (resource, model) in found else 0
            found[resource, model] = Held(resource, model, count, count * cards_in_device(model))

        for resource, count in (each for each in holding.devices if self._is_accelerator(each[0])):
            if node and resource not in node.allocatable and (name := self._device_names.class_of(resource)):
                add_devices(name, count)
            else:
                model = model_of(node, resource) if node else ""
                cards = cards_held(node or _UNKNOWN_NODE, resource, count, holding.shares)
                found[resource, model] = Held(resource, model, count, cards)
        for each in claimed_by(holding.project, holding.pod, holding.claims, self._snapshot):
            if self._is_accelerator(class_resource(each.device_class)):
                add_devices(each.device_class, 1, each.device)
        return list(found.values())

    def _rates_of(self, holding: Holding, profile: Profile | None, node: Node | None) -> list[tuple[Held, Rates]]:
        """At least one, so that a pod without accelerators counts too."""
        rates = [
            (held, _rates(held, self._price(holding.project, profile, node, held.resource, holding.shares)))
            for held in (self.held_by(holding) if holding.node else ())
        ]
        is_per_pod = profile and not (rates and self._prices.is_for_accelerators(profile))
        for_the_pod = (hourly_cost(profile, self._settings, 0) if profile and is_per_pod else None) or NO_COST
        (held, first), *others = rates or [(Held("", "", 0, 0), Rates())]
        return [(held, first.plus(Rates(hourly_cost=for_the_pod), 1)), *others]

    def _price(
        self, project: str, profile: Profile | None, node: Node | None, resource: str, shares: tuple[GpuShare, ...] = ()
    ) -> Price | None:
        is_chosen_share = bool(chosen_shares(node or _UNKNOWN_NODE, resource, shares))
        return self._prices.of_accelerator(project, profile, node, resource, is_chosen_share=is_chosen_share)

    def _cluster_account(self, node: Node, resource: str) -> Account | None:
        cluster = node.labels.get(names.GPU_CLUSTER)
        project = self._snapshot.get(Namespace, node.labels.get(names.PROJECT_LABEL, "")) if cluster else None
        if not (cluster and project):
            return None
        hardware = model_of(node, resource), resource
        return Account(project.name, project.uid, cluster, "", False, *hardware, self._labels_of(project.name))

    def _recorded_labels(self, project: str) -> str:
        namespace = self._snapshot.get(Namespace, project)
        labels = namespace.labels if namespace else {}
        return ",".join(f"{key}={labels[key]}" for key in sorted(labels.keys() & self._settings.usage_labels))

    def _dra_model(self, node: Node, name: str, device: DeviceId | None = None) -> str:
        """That of the device, or else the one that all of the class have on this node."""
        device_class = self._snapshot.get(DeviceClass, name)
        try:
            offers = self._hardware.pools.offers(node, device_class.selectors if device_class and not device else ())
            models = {offer.model for offer in offers if device in (None, offer.id)}
        except SelectorError:
            return ""
        return models.pop() if len(models) == 1 else ""

    def _counts_as_accelerator(self, resource: str) -> bool:
        """HAMi's resources measure a share that nvidia.com/gpu already counts."""
        aliases = () if resource in HAMI_RESOURCES else self._device_names.names_of(resource)
        return any(name in self._typed or self._settings.is_accelerator(name) for name in aliases)


def _rates(held: Held, price: Price | None) -> Rates:
    cost = price.of(held.count, held.cards) if price else NO_COST
    return Rates(held.count, 0, cost, held.cards, unpriced=0 if price else held.count)
