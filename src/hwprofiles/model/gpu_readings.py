"""The GPU exporters' series as Prometheus returns them, and what the controller says about its last reading."""

from typing import Self

import msgspec
from msgspec import Struct, field

METRICS = {
    "DCGM_FI_DEV_GPU_UTIL": 100,
    "DCGM_FI_PROF_GR_ENGINE_ACTIVE": 1,
    "gpu_gfx_activity": 100,
    "amd_gpu_gfx_activity": 100,
}
"""With the value of a GPU that is fully busy. Where a GPU has two, the first gives its utilisation."""
STATUS_ANNOTATION = "hwprofiles.dev/gpu-readings"
"""On the controller's Lease."""


class Labels(Struct, frozen=True, gc=False):
    name: str = field(name="__name__")
    namespace: str = ""
    pod: str = ""
    exported_namespace: str = ""
    exported_pod: str = ""
    pod_namespace: str = ""
    pod_name: str = ""
    instance: str = ""
    # NVIDIA's.
    uuid: str = field(name="UUID", default="")
    gpu: str = ""
    mig_instance: str = field(name="GPU_I_ID", default="")
    # AMD's.
    hostname: str = ""
    gpu_id: str = ""


class Series(Struct, frozen=True, gc=False):
    metric: Labels
    values: list[tuple[float, str]] = []
    """Times and values, in order."""


class Coverage(Struct, frozen=True, rename="camel"):
    """How many of the pods that hold accelerators a reading has measured."""

    series: int = 0
    measured_pods: int = 0
    shared_pods: int = 0
    unmeasured_pods: int = 0
    """Those that have held whole GPUs of NVIDIA's or AMD's for long enough to have samples."""
    example: str = ""
    error: str = ""
    """Why Prometheus could not be read."""

    @classmethod
    def parse(cls, annotation: str) -> Self | None:
        try:
            return msgspec.json.decode(annotation, type=cls)
        except msgspec.DecodeError:
            return None
