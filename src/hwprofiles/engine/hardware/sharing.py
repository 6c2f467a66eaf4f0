"""GPUs that are shared or split, so that a node's allocatable is not a count of whole cards."""

import re
from enum import StrEnum
from functools import lru_cache

from msgspec import Struct

from hwprofiles.engine.hardware.clouds import CLOUD_COUNT_LABELS, instance_gpu
from hwprofiles.model.amounts import MI
from hwprofiles.model.dra import Device
from hwprofiles.model.names import NVIDIA_GPU
from hwprofiles.model.node import Node
from hwprofiles.model.objects import dig, json_or_none
from hwprofiles.model.quantity import Quantity

AMD_GPU = "amd.com/gpu"
NVIDIA_STRATEGY = "nvidia.com/gpu.sharing-strategy"
GKE_STRATEGY = "cloud.google.com/gke-gpu-sharing-strategy"
GKE_CLIENTS = "cloud.google.com/gke-max-shared-clients-per-gpu"
GKE_PARTITION = "cloud.google.com/gke-gpu-partition-size"
AMD_PARTITIONS = ("amd.com/gpu.compute-memory-partition", "amd.com/compute-memory-partition")

MIG_SLICE = re.compile(r"mig-([0-9]+g\.[0-9]+gb\S*?)(?:-shared|\.shared)?$", re.IGNORECASE)
_MIG_PROFILE = re.compile(r"(?:[0-9]+c\.)?[0-9]+g\.[0-9]+gb")
# AMD names a mode for compute and one for memory. With spx, a card is one device.
_AMD_MODE = re.compile(r"[a-z]px_nps[0-9]+")
_HAMI_CARD = re.compile(r"(?:^|:)[^,:]+,[0-9]{1,9},([0-9]{1,9}),")


class Strategy(StrEnum):
    TIME_SLICING = "time-slicing"
    MPS = "MPS"
    HAMI = "HAMi"
    UNLABELLED = "method unknown"
    """The node offers a multiple of the cards that it has, and no label says how."""


class GpuSharing(Struct, frozen=True):
    strategy: Strategy
    most: int = 1
    """The most that one pod gains from. HAMi gives each from another card; the others may give all from one."""
    shares_per_card: int = 0
    """0 where the node does not say."""


def sharing_of(node: Node, resource: str) -> GpuSharing | None:
    """None where a pod has the device to itself. What the node offers counts for more than its labels."""
    if resource not in node.allocatable or not resource.startswith(("nvidia.com/", AMD_GPU)):
        return None
    if resource == NVIDIA_GPU and (registered := hami_cards(node)):
        return GpuSharing(Strategy.HAMI, len(registered), node.allocatable[resource] // len(registered))
    if f"{resource}.shared" in node.allocatable:
        return None  # The labels tell of the cards that were renamed.
    labelled, cards = _labelled_sharing(node, resource), labelled_count(node, resource)
    if not cards or node.installed(resource) % cards:
        return labelled
    shares = node.installed(resource) // cards
    if shares == 1:
        return None
    return GpuSharing(labelled.strategy if labelled else Strategy.UNLABELLED, shares_per_card=shares)


def _labelled_sharing(node: Node, resource: str) -> GpuSharing | None:
    labels, name = node.labels, resource.removesuffix(".shared")
    replicas = labels.get(f"{name}.replicas", "") if GKE_STRATEGY not in labels else labels.get(GKE_CLIENTS, "")
    shares = int(replicas) if replicas.isdecimal() else 0
    is_on_gke = GKE_STRATEGY in labels and name == NVIDIA_GPU
    if not (shares > 1 or is_on_gke or name != resource or labels.get(f"{name}.product", "").endswith("-SHARED")):
        return None
    is_mps = "mps" in (labels.get(NVIDIA_STRATEGY), labels.get(GKE_STRATEGY))
    return GpuSharing(Strategy.MPS if is_mps else Strategy.TIME_SLICING, shares_per_card=shares)


def labelled_count(node: Node, resource: str) -> int:
    """How many cards or partitions the labels say that the node has, before any sharing. 0 if they do not say."""
    keys = [f"{resource}.count"]
    if resource in (NVIDIA_GPU, AMD_GPU) and not partition_of(node, resource):
        keys += [*CLOUD_COUNT_LABELS, f"beta.{resource}.device-id.{node.labels.get(f'beta.{resource}.device-id')}"]
    return next((int(text) for key in keys if (text := node.labels.get(key, "")).isdecimal()), 0)


def partition_of(node: Node, resource: str) -> str:
    """`MIG 1g.10gb`, `CPX NPS4` or a cloud's `1/4`: a part of a card with memory of its own. Empty for a whole one."""
    vendor, _, name = resource.partition("/")
    if vendor == "amd.com":
        return _amd_partition(name) if _AMD_MODE.fullmatch(name) else _amd_partition(_label_of(node, AMD_PARTITIONS))
    if found := MIG_SLICE.search(resource):
        return f"MIG {found[1]}"
    # Where slices have names of their own, nvidia.com/gpu stands for the whole cards, whatever an older label says.
    if not resource.startswith(NVIDIA_GPU) or any(map(MIG_SLICE.search, node.allocatable)):
        return ""
    found = MIG_SLICE.search(node.labels.get(f"{NVIDIA_GPU}.product", ""))
    size = found[1] if found else node.labels.get(GKE_PARTITION, "")
    return f"MIG {size}" if size else instance_gpu(node).fraction


def partition_in(device: Device) -> str:
    """The same for a DRA device."""
    attributes = {name: value for name, value in device.attributes if isinstance(value, str)}
    if attributes.get("type") == "mig" or _MIG_PROFILE.match(attributes.get("profile", "")):
        return f"MIG {attributes.get('profile', '')}".strip()
    mode = attributes.get("partitionProfile", "")
    if _AMD_MODE.fullmatch(mode):
        return _amd_partition(mode)
    return "AMD" if attributes.get("type") == "amdgpu-partition" else ""


def _amd_partition(mode: str) -> str:
    return "" if mode.startswith("spx") else mode.upper().replace("_", " ")


def _label_of(node: Node, keys: tuple[str, ...]) -> str:
    return next(filter(None, map(node.labels.get, keys)), "")


def most_for_one_pod(node: Node, resource: str) -> int | None:
    """Beyond which a pod gains nothing. CUDA gives a process one MIG slice. None is no such bound."""
    if sharing := sharing_of(node, resource):
        return sharing.most
    return 1 if partition_of(node, resource).startswith("MIG") else None


def hami_cards(node: Node) -> tuple[int, ...]:
    """The memory of each card that HAMi shares."""
    return _registered(node.hami_register)


@lru_cache(maxsize=2**12)
def _registered(register: str) -> tuple[int, ...]:
    """HAMi writes JSON, or in older releases `id,shares,MiB,...:` for each card."""
    if not isinstance(cards := json_or_none(register), list):
        return tuple(int(mebibytes) * MI for mebibytes in _HAMI_CARD.findall(register))
    return tuple(memory * MI if isinstance(memory := dig(card, "devmem"), int) else 0 for card in cards)


def network_share(devices: int, gpus: int) -> Quantity:
    """The RDMA devices for each GPU, rounded up in thousandths, so that all of a node's GPUs get all of them."""
    return Quantity.from_millis(-(-1000 * devices // gpus))
