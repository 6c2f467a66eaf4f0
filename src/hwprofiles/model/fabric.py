"""An InfiniBand fabric: its platforms, and where its nodes come from."""

from decimal import Decimal
from typing import ClassVar, Self

import msgspec
from msgspec import Struct

from hwprofiles.model import names
from hwprofiles.model.api import FABRIC, ApiKind, Stored
from hwprofiles.model.finding import FieldPath
from hwprofiles.model.node import Node
from hwprofiles.model.objects import Json, clone, dig, list_at, map_at, name_of
from hwprofiles.model.profile_annotations import READERS

POOL = "pool"
NEBIUS = "nebius"
TIME_LIMITS = {
    "maxRuntime": names.MAX_RUNTIME,
    "stopWorkbenchesAfter": names.STOP_WORKBENCHES_AFTER,
    "stopIdleWorkbenchesAfter": names.STOP_IDLE_WORKBENCHES_AFTER,
}
"""By field of the spec: the annotation that it becomes on a GPU cluster's profile."""


class Platform(Struct, frozen=True, rename="camel"):
    name: str
    description: str = ""
    preset: str = ""
    """The size of a cloud's machines."""
    hourly_price: Decimal | None = None
    """For each GPU."""


class Pool(Struct, frozen=True, rename="camel"):
    """Nodes that exist already."""

    node_selector: dict[str, str] = {}
    platform_label: str = "node.kubernetes.io/instance-type"
    topology_labels: tuple[str, ...] = ()
    """From the widest level to the narrowest."""
    tolerated_taints: tuple[str, ...] = ()


class Nebius(Struct, frozen=True, rename="camel"):
    project_id: str
    kubernetes_cluster_id: str
    infiniband_fabric: str
    credentials_secret: str
    drivers_preset: str = ""
    service_account_id: str = ""
    boot_disk_gibibytes: int = 0


class Stock(Struct, frozen=True):
    """How many of one platform's nodes are taken and free. It names no project, because everyone may read it."""

    name: str
    taken: int = 0
    free: int | None = None
    """None for a cloud, which makes nodes on request."""
    unavailable: int = 0
    busy: int = 0
    """They can be granted, but pods hold GPUs on them."""


class FabricStatus(Struct, frozen=True):
    platforms: tuple[Stock, ...] = ()
    conditions: tuple[Json, ...] = ()


class Fabric(Stored, frozen=True, kw_only=True, rename="camel"):
    api: ClassVar[ApiKind] = FABRIC

    generation: int = 0
    description: str = ""
    default: bool = False
    platforms: tuple[Platform, ...] = ()
    rdma_resource: str = ""
    pool: Pool | None = None
    nebius: Nebius | None = None
    status: FabricStatus = FabricStatus()
    time_limits: dict[str, str] = {}
    """As annotations of a profile."""
    unreadable: tuple[tuple[FieldPath, str], ...] = ()
    """The prices and durations that are left out above, each with the way to write it."""
    written: Json = {}

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        spec = {field: value for field, value in clone(map_at(raw, "spec")).items() if value is not None}
        unreadable: list[tuple[FieldPath, str]] = []

        def readable(annotation: str, *path: str | int) -> str | None:
            if (value := dig(raw, *path)) is None:
                return None
            try:
                READERS[annotation][1](str(value))
            except ValueError as error:
                unreadable.append((path, str(error)))
                return None
            return str(value)

        for index, platform in enumerate(list_at(spec, "platforms")):
            if isinstance(platform, dict):
                platform["hourlyPrice"] = readable(names.HOURLY_PRICE, "spec", "platforms", index, "hourlyPrice")
        limits = {key: text for field, key in TIME_LIMITS.items() if (text := readable(key, "spec", field))}
        spec |= {"timeLimits": limits, "unreadable": unreadable}
        identity = {"name": name_of(raw), "generation": dig(raw, "metadata", "generation") or 0}
        return msgspec.convert(spec | identity | {"status": map_at(raw, "status"), "written": raw}, cls)

    @property
    def provider(self) -> str:
        return NEBIUS if self.nebius else POOL

    @property
    def source(self) -> str:
        """Where its clusters' nodes are to be found again. Another Fabric of the same name may have another."""
        if self.nebius:
            return f"{NEBIUS}/{self.nebius.project_id}/{self.nebius.kubernetes_cluster_id}"
        return POOL

    @property
    def platform_names(self) -> list[str]:
        return [platform.name for platform in self.platforms]

    def platform_of(self, node: Node) -> str:
        """Empty for a node that is not in this fabric's pool."""
        if self.pool is None or not self.pool.node_selector.items() <= node.labels.items():
            return ""
        platform = node.labels.get(self.pool.platform_label, "")
        return platform if platform in self.platform_names else ""

    def price_of(self, platform: str) -> Decimal | None:
        return next((each.hourly_price for each in self.platforms if each.name == platform), None)

    def stock_of(self, platform: str) -> Stock:
        return next((stock for stock in self.status.platforms if stock.name == platform), Stock(platform))
