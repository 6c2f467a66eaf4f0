"""What an accelerator costs on a node, also where no profile of its pod says so."""

from decimal import Decimal
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from hwprofiles.engine.hardware.accelerators import is_open_to
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.profiles.summary import accelerators_of
from hwprofiles.engine.quotas.queues import placed_by_flavor
from hwprofiles.engine.usage.cards import CARD
from hwprofiles.engine.usage.flavors import flavors_for
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.model import names
from hwprofiles.model.fabric import Fabric
from hwprofiles.model.gpu_cluster import PLATFORM_LABEL, GpuCluster
from hwprofiles.model.node import Node
from hwprofiles.model.profile import Profile
from hwprofiles.model.settings import HAMI_RESOURCES
from hwprofiles.model.snapshot import Snapshot

# Costs are added and taken away again, which is exact only with a bounded number of digits.
_SMALLEST = Decimal("1e-12")


class Price(NamedTuple):
    hourly: Decimal
    is_for_a_card: bool
    """Otherwise it is for one of the resource, which may be a slice."""

    def of(self, accelerators: int, cards: int) -> Decimal:
        return (self.hourly * cards / CARD).quantize(_SMALLEST) if self.is_for_a_card else self.hourly * accelerators


class Prices:
    """For one state of the cluster."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._settings = settings = snapshot.settings
        self._device_names = DeviceNames(snapshot)
        priced = (
            placed_by_flavor(profile, snapshot) for profile in snapshot.all(Profile) if profile.hourly_price is not None
        )
        self._menu = sorted(menu.in_menu_order(priced, settings), key=lambda profile: profile.disabled)
        self._listing = cache(self._profiles_that_list)
        self._open: dict[tuple[str, str], list[Profile]] = {}

    def of_accelerator(
        self, project: str, profile: Profile | None, node: Node | None, resource: str, *, is_chosen_share: bool = False
    ) -> Price | None:
        """A project pays the same for its GPU cluster, whichever profile its pods name."""
        if profile and not self.is_for_accelerators(profile):
            profile = None
        is_by_card = is_chosen_share or bool(node and node.hami_register)
        own = _price_in(profile, is_by_card)
        if node is None:
            return own
        is_member = names.GPU_CLUSTER in node.labels
        of_cluster = self._of_gpu_cluster(node, is_by_card) if is_member else None
        if of_cluster and node.labels.get(names.PROJECT_LABEL) == project:
            return of_cluster
        on_menu = None if own or of_cluster else _price_in(self._first_on_menu(project, node, resource), is_by_card)
        return own or of_cluster or on_menu or self._of_pool(node)

    def is_for_accelerators(self, profile: Profile) -> bool:
        """Otherwise its price is for each pod."""
        return bool(profile.claim_template or accelerators_of(profile, self._settings))

    def _of_gpu_cluster(self, node: Node, is_by_card: bool) -> Price | None:
        identity = node.labels[names.GPU_CLUSTER], node.labels.get(names.PROJECT_LABEL, "")
        cluster = self._snapshot.get(GpuCluster, *identity)
        fabric = self._snapshot.get(Fabric, cluster.fabric) if cluster else None
        of_platform = _of_platform(fabric, node.labels.get(PLATFORM_LABEL, "")) if fabric else None
        return of_platform or _price_in(self._snapshot.get(Profile, *identity), is_by_card)

    def _of_pool(self, node: Node) -> Price | None:
        return next(
            filter(None, (_of_platform(each, each.platform_of(node)) for each in self._snapshot.all(Fabric))), None
        )

    def _first_on_menu(self, project: str, node: Node, resource: str) -> Profile | None:
        if (node.name, resource) not in self._open:
            # A GPU cluster's taint does not change what the hardware is.
            plain = replace(node, taints=tuple(taint for taint in node.taints if taint.key != names.GPU_CLUSTER))
            reaching = [profile for profile in self._listing(resource) if is_open_to(profile, plain, resource)]
            self._open[node.name, resource] = reaching
        scope = menu.scope_of(project, self._settings)
        for profile in (profile for profile in self._open[node.name, resource] if profile.namespace in scope):
            flavors = flavors_for(project, profile.queue, resource, self._snapshot) if profile.queue else None
            if flavors is None or any(flavor.node_labels.items() <= node.labels.items() for flavor in flavors):
                return profile
        return None

    def _profiles_that_list(self, resource: str) -> list[Profile]:
        return [profile for profile in self._menu if self._device_names.range_for(profile, resource)]


def _price_in(profile: Profile | None, is_by_card: bool) -> Price | None:
    """A pod that chooses its own share pays that part of the price, unless the profile sizes the share itself."""
    if profile is None or profile.hourly_price is None:
        return None
    return Price(profile.hourly_price, is_by_card and not any(map(profile.range_of, HAMI_RESOURCES)))


def _of_platform(fabric: Fabric, name: str) -> Price | None:
    price = fabric.price_of(name)
    return None if price is None else Price(price, is_for_a_card=True)
