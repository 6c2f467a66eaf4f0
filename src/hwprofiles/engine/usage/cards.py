"""How much of a physical card an accelerator is. Amounts are whole numbers, so that they add up without drift."""

import re
from collections.abc import Sequence

from hwprofiles.engine.hardware.accelerators import model_of
from hwprofiles.engine.hardware.gpu_memory import memory_on
from hwprofiles.engine.hardware.sharing import Strategy, partition_of, sharing_of
from hwprofiles.model.amounts import MI
from hwprofiles.model.gpu_shares import GpuShare
from hwprofiles.model.names import NVIDIA_GPU
from hwprofiles.model.node import Node

CARD = 5_040_000
"""One whole card. Percentages divide it, and so does every number up to ten."""

_MIG_SIZE = re.compile(r"\b([1-7])g\.[0-9]+gb", re.IGNORECASE)
# MIG divides these models into four compute slices, and the other data centre cards into seven.
_FOUR_SLICES = re.compile(r"\bA30\b|RTX.PRO.6000", re.IGNORECASE)
_AMD_MODE = re.compile(r"\b([DTQC]PX)[ _]NPS", re.IGNORECASE)
_AMD_PARTITIONS = {"DPX": 2, "TPX": 3, "QPX": 4, "CPX": 8}
# A cloud's machine may have only a part of a card.
_FRACTION = re.compile(r"([0-9]{1,3})/([1-9][0-9]{0,2})")


def cards_held(node: Node, resource: str, count: int, shares: Sequence[GpuShare] = ()) -> int:
    """Of a pod with `count` of the resource. `shares` are those that it chose for itself."""
    shares = chosen_shares(node, resource, shares)
    memory = memory_on(node, resource) if shares else 0
    parts = sum(share.count * _part_of(share, memory) for share in shares)
    return round((max(0, count - sum(share.count for share in shares)) + parts) * _one(node, resource))


def cards_offered(node: Node, resource: str) -> int:
    sharing = sharing_of(node, resource)
    is_hami = sharing and sharing.strategy is Strategy.HAMI
    return round((sharing.most if sharing and is_hami else node.allocatable[resource]) * _one(node, resource))


def cards_in_device(model: str) -> int:
    """Of a DRA device, whose model ends in the name of its partition."""
    return round(CARD * _partition_size(model, model))


def chosen_shares(node: Node, resource: str, shares: Sequence[GpuShare]) -> list[GpuShare]:
    """Where HAMi does not run, a pod that names its resources gets whole cards."""
    return [share for share in shares if resource == NVIDIA_GPU and (node.hami_register or not share.is_from_hami)]


def _one(node: Node, resource: str) -> float:
    """One of the resource. Under HAMi that is a whole card, unless the pod asks for less."""
    part = CARD * _partition_size(partition_of(node, resource), model_of(node, resource))
    sharing = sharing_of(node, resource)
    if sharing is None or sharing.strategy is Strategy.HAMI:
        return part
    if sharing.shares_per_card:
        return part / sharing.shares_per_card
    cards = node.labels.get(f"{resource.removesuffix('.shared')}.count", "")
    return part * min(1, int(cards) / node.allocatable[resource]) if cards.isdecimal() and int(cards) else part


def _partition_size(partition: str, model: str) -> float:
    if size := _MIG_SIZE.search(partition):
        return min(1, int(size[1]) / (4 if _FOUR_SLICES.search(model) else 7))
    if mode := _AMD_MODE.search(partition):
        return 1 / _AMD_PARTITIONS[mode[1].upper()]
    fraction = _FRACTION.fullmatch(partition)
    return int(fraction[1]) / int(fraction[2]) if fraction else 1


def _part_of(share: GpuShare, card_memory: int) -> float:
    """The greater of its memory and its cores, since others cannot have either."""
    memory = share.mebibytes * MI / card_memory if share.mebibytes and card_memory else share.memory or 1
    return min(1, max(memory, share.cores))
