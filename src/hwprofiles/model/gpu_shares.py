"""The shares of a GPU that a pod asks of KAI Scheduler in annotations, or of HAMi in its resources."""

import re
from typing import Any

from msgspec import Struct

from hwprofiles.model.amounts import MI, amounts_of
from hwprofiles.model.names import NVIDIA_GPU
from hwprofiles.model.objects import Json
from hwprofiles.model.pod_totals import container_requests
from hwprofiles.model.pod_wire import Container, PodSpec
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.settings import HAMI_MEMORY

KAI_FRACTION, KAI_MEMORY, KAI_COUNT = "gpu-fraction", "gpu-memory", "gpu-fraction-num-devices"
KAI_SHARE_PREFIX, KAI_SHARE_SUFFIXES = "nvidia.com/container.", (".gpu-memory.request", ".gpu-memory.limit")
"""An annotation with a container's name between these asks KAI Scheduler for a share of a GPU."""
KAI_SHARE_KEY = f"(?s:(?={re.escape(KAI_SHARE_PREFIX)}).*(?:{'|'.join(map(re.escape, KAI_SHARE_SUFFIXES))}))"
is_kai_share = re.compile(KAI_SHARE_KEY).fullmatch
_HAMI_SIZES = ("nvidia.com/gpumem-percentage", HAMI_MEMORY, "nvidia.com/gpucores")


class GpuShare(Struct, frozen=True, gc=False):
    """A part of each of `count` cards, as a pod asks HAMi or KAI for it. Zero is an amount that it does not give."""

    count: int
    memory: float = 0
    """From 0 to 1, like `cores`."""
    mebibytes: float = 0
    cores: float = 0
    is_from_hami: bool = False


def kai_share(annotations: Json, spec: PodSpec) -> GpuShare | None:
    fraction, mebibytes = annotations.get(KAI_FRACTION), annotations.get(KAI_MEMORY)
    # Few pods name another scheduler, so few pay for looking at every key.
    is_ordinary = spec.scheduler_name == "default-scheduler"
    written = () if is_ordinary else [annotations[key] for key in filter(is_kai_share, annotations)]
    if not (fraction or mebibytes or written):
        return None
    memory = max((amount.units for amount in map(Quantity.parse_or_none, written) if amount), default=0)
    devices = str(annotations.get(KAI_COUNT) or "").strip().removeprefix("+")[:9]
    count = max(int(devices), 1) if devices.isascii() and devices.isdigit() else 1
    return GpuShare(count, _above_zero(fraction), _above_zero(mebibytes) or max(0, memory / MI))


def _above_zero(written: Any) -> float:
    try:
        amount = float(written or 0)
    except (ValueError, TypeError, OverflowError):
        return 0
    return amount if amount > 0 else 0


def hami_share(container: Container) -> GpuShare | None:
    """HAMi gives one GPU to a container that only says how large a share it wants."""
    amounts = amounts_of(dict(container_requests(container)))
    memory, mebibytes, cores = (max(0, amounts.get(resource, 0)) for resource in _HAMI_SIZES)
    if not (memory or mebibytes or cores):
        return None
    return GpuShare(max(1, amounts.get(NVIDIA_GPU, 0)), memory / 100, mebibytes, cores / 100, is_from_hami=True)
