"""The ranges of a proposed profile. The default fits on every node of its kind, and the maximum on the largest."""

import re
from collections.abc import Iterator, Mapping
from functools import partial

from hwprofiles.engine.discover.device_classes import OffersByResource
from hwprofiles.engine.discover.node_types import NodeType
from hwprofiles.engine.discover.survey import usable
from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.gpu_memory import memory_of, memory_on
from hwprofiles.engine.hardware.sharing import Strategy, most_for_one_pod, network_share, sharing_of
from hwprofiles.engine.profiles.edit import RangeEdit
from hwprofiles.model import names
from hwprofiles.model.amounts import GI, MI, as_quantity
from hwprofiles.model.network import is_network_device
from hwprofiles.model.node import Node
from hwprofiles.model.profile import ACCELERATOR
from hwprofiles.model.settings import HAMI_MEMORY

# The rest is for sidecars, and for DaemonSets that come later or that we could not see.
_PERCENT_OFFERED = 90
_SLICES_IN_A_GPU = 7
_MIG_RESOURCE = re.compile(r"nvidia\.com/mig-([1-9])g")
_DEFAULT_CPU = 2000
# Each with its steps, coarsest first. The first is also the usual minimum.
_STEPS = {"cpu": (1000, 100, 10, 1), "memory": (GI, 128 * MI, MI, 1)}


def accelerator_sizes(
    kind: NodeType, nodes: list[Node], capacity: Capacity, offers: Mapping[str, OffersByResource]
) -> tuple[list[RangeEdit], dict[str, str]]:
    """The ranges and annotations. CPU and memory follow the count, so that no pod leaves accelerators stranded."""

    def devices(node: Node) -> int:
        # Whoever needs more than a partition is better served by a whole card.
        most = 1 if kind.partition else most_for_one_pod(node, kind.resource)
        return min(filter(None, (most, usable(node, kind.resource, capacity))))

    def share(node: Node, resource: str, count: int) -> int:
        part, whole = _part_of_node(node, kind.resource, offers.get(node.name, {}))
        return _offered(node, resource, capacity) * count * part // whole

    largest = max(nodes, key=lambda node: (devices(node), share(node, "memory", 1)))
    most = devices(largest)
    least = 1
    if kind.resource == "google.com/tpu":  # A pod must take all of a node's chips.
        least, nodes = most, [node for node in nodes if devices(node) == most]
    rounded = _rounded if least == most else _rounded_share
    defaults = {name: rounded(name, min(share(node, name, least) for node in nodes)) for name in _STEPS}
    maximums = {name: max(defaults[name], rounded(name, share(largest, name, least))) for name in _STEPS}
    totals = {name: max(maximums[name] * most // least, _rounded(name, share(largest, name, most))) for name in _STEPS}
    ranges = [_range(name, defaults[name], totals[name]) for name in _STEPS]
    ranges.append(_range_of(kind.resource, (least, least, most), _device_name(kind), ACCELERATOR))
    if kind.sharing is Strategy.HAMI:
        ranges += _hami_memory(nodes, kind.resource)
    by_default = {name: as_quantity(name, amount) for name, amount in defaults.items()}
    # Partitions and shares cannot use GPUDirect, and would take the network from the whole cards beside them.
    for name in () if kind.partition or kind.sharing else network_devices(nodes):
        counts = [(usable(node, name, capacity), devices(node)) for node in nodes]
        # With fewer devices than GPUs, a small pod gets none, so that it leaves no GPU stranded.
        default = min(offered * least // gpus for offered, gpus in counts)
        most_offered = usable(largest, name, capacity) or max(counts)[0]
        ranges.append(_range_of(name, (0, default, max(default, most_offered)), "Fast network"))
        if share_of_one := min(network_share(offered, gpus) for offered, gpus in counts):
            by_default[name] = share_of_one
    at_most = {name: as_quantity(name, amount) for name, amount in maximums.items()}
    shares = {names.DEFAULT_PER_ACCELERATOR: by_default, names.MAX_PER_ACCELERATOR: at_most} if least < most else {}
    return ranges, {
        key: ",".join(f"{name}={each}" for name, each in amounts.items()) for key, amounts in shares.items()
    }


def network_devices(nodes: list[Node]) -> list[str]:
    return sorted({name for node in nodes for name in node.allocatable if is_network_device(name)})


def cpu_ranges(nodes: list[Node], capacity: Capacity) -> list[RangeEdit]:
    offered = partial(_offered, capacity=capacity)
    largest = max(nodes, key=lambda node: (offered(node, "cpu"), offered(node, "memory")))
    cpu = _rounded("cpu", min(_DEFAULT_CPU, *(offered(node, "cpu") for node in nodes)))
    memory = _rounded("memory", min(offered(node, "memory") * cpu // offered(node, "cpu") for node in nodes))
    defaults = {"cpu": cpu, "memory": memory}
    return [_range(name, default, _rounded(name, offered(largest, name))) for name, default in defaults.items()]


def _offered(node: Node, resource: str, capacity: Capacity) -> int:
    return usable(node, resource, capacity) * _PERCENT_OFFERED // 100


def _part_of_node(node: Node, resource: str, offers: OffersByResource) -> tuple[int, int]:
    """One device's part of its node, as a fraction. MIG slices count by their size, and DRA devices by their memory."""
    if resource in offers:
        sizes = {name: [memory_of(offer) or 1 for offer in devices] for name, devices in offers.items()}
        return min(sizes[resource]), sum(map(sum, sizes.values()))

    def weight(name: str) -> int:
        if found := _MIG_RESOURCE.match(name):
            return int(found[1])
        return _SLICES_IN_A_GPU if name.startswith("nvidia.com/gpu") else 0

    if not weight(resource):
        return 1, node.allocatable[resource]
    return weight(resource), sum(weight(name) * amount for name, amount in node.allocatable.items())


def _rounded(resource: str, amount: int) -> int:
    return next((amount - amount % step for step in _STEPS[resource] if amount >= step), 1)


def _rounded_share(resource: str, amount: int) -> int:
    """It is multiplied by the count, so rounding may lose a tenth at most."""
    return next(amount - amount % step for step in _STEPS[resource] if amount % step * 10 <= amount) or 1


def _hami_memory(nodes: list[Node], resource: str) -> Iterator[RangeEdit]:
    """In MiB of each card. A pod that names none takes all of its card's memory, and so shares nothing."""
    card = min(memory_on(node, resource) for node in nodes) // MI
    shares = max(sharing.shares_per_card for node in nodes if (sharing := sharing_of(node, resource)))
    if default := card // max(shares, 1):
        yield _range_of(HAMI_MEMORY, (min(default, GI // MI), default, card), "GPU memory (MiB)")


def _range(resource: str, default: int, most: int) -> RangeEdit:
    return _range_of(resource, (min(default, _STEPS[resource][0]), default, most))


def _range_of(resource: str, amounts: tuple[int, int, int], title: str = "", resource_type: str = "") -> RangeEdit:
    minimum, default, maximum = (str(as_quantity(resource, amount)) for amount in amounts)
    return RangeEdit(resource, minimum, default, maximum, resource_type, title)


def _device_name(kind: NodeType) -> str:
    if kind.partition:
        return kind.partition
    if "gpu" in kind.resource:
        return "Shared GPU" if kind.sharing else "GPU"
    return kind.resource.partition("/")[2]
