"""What the clouds' own labels say about a node's GPUs. They are there before any GPU operator runs, or without one."""

import re
from functools import lru_cache
from typing import NamedTuple

from hwprofiles.model.amounts import GI, MI
from hwprofiles.model.node import Node
from hwprofiles.model.quantity import Quantity

INSTANCE_TYPE = "node.kubernetes.io/instance-type"
POOL_LABELS = (
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "nebius.com/node-group-id",
)
# Each says whether the cloud may take the node back at any time: Karpenter's, EKS's, GKE's and AKS's.
CAPACITY_TYPE_LABELS = {
    "karpenter.sh/capacity-type": ("spot",),
    "eks.amazonaws.com/capacityType": ("SPOT",),
    "cloud.google.com/gke-spot": ("true",),
    "cloud.google.com/gke-preemptible": ("true",),
    "cloud.google.com/gke-provisioning": ("spot", "preemptible"),
    "kubernetes.azure.com/scalesetpriority": ("spot",),
    "kubernetes.azure.com/priority": ("spot",),
}
CLOUD_MODEL_LABELS = (
    "cloud.google.com/gke-accelerator",
    "cloud.google.com/gke-tpu-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "karpenter.k8s.aws/instance-accelerator-name",
    "eks.amazonaws.com/instance-gpu-name",
    "k8s.amazonaws.com/accelerator",
    "karpenter.azure.com/sku-gpu-name",
    "nebius.com/gpu-name",
    "gpu.nvidia.com/class",
    "gpu.nvidia.com/model",
    "doks.digitalocean.com/gpu-model",
    "aliyun.accelerator/nvidia_name",
    "crusoe.ai/accelerator",
)
CLOUD_COUNT_LABELS = (
    "karpenter.k8s.aws/instance-gpu-count",
    "eks.amazonaws.com/instance-gpu-count",
    "karpenter.azure.com/sku-gpu-count",
    "gpu.nvidia.com/count",
    "aliyun.accelerator/nvidia_count",
)
_AWS_LABELS = ("karpenter.k8s.aws/instance-gpu", "eks.amazonaws.com/instance-gpu")
_COREWEAVE_MEMORY = "gpu.nvidia.com/vram"
_ALIBABA_MEMORY = "aliyun.accelerator/nvidia_mem"

# In Gi as the driver reports them, so that they agree with NVIDIA's own labels: a T4 of 16 GB has 15360Mi, an A10 of
# 24 GB 23028Mi, and an H200 of 141 GB 143771Mi. AMD's are from ROCm's specifications. Models of two sizes are left out.
_MEMORY_OF_MODEL = {
    "t4": 15,
    "t4g": 15,
    "l4": 22,
    "a10": 22,
    "a10g": 22,
    "l40s": 45,
    "h100": 80,
    "h200": 140,
    "b200": 179,
    "mi210": 64,
    "mi300x": 192,
    "mi325x": 256,
    "mi350x": 288,
    "mi355x": 288,
}
_GKE_A100 = "nvidia-tesla-a100"  # GKE has another name for the one of 80 GB.


class InstanceGpu(NamedTuple):
    model: str = ""
    gibibytes: float = 0
    """0 where the model's name tells it, or nothing does."""
    fraction: str = ""
    """For a machine that gets only part of a card."""


# The first match counts. AWS's figures are those of Karpenter's reference of instance types.
_INSTANCE_TYPES = {
    r"g4dn\..+": InstanceGpu("NVIDIA-T4"),
    r"g5g\..+": InstanceGpu("NVIDIA-T4G"),
    r"g5\..+": InstanceGpu("NVIDIA-A10G"),
    r"g6f\.x?large": InstanceGpu("NVIDIA-L4", 2861 / 1024, "1/8"),
    r"g6f\.2xlarge": InstanceGpu("NVIDIA-L4", 5722 / 1024, "1/4"),
    r"gr?6f\.4xlarge": InstanceGpu("NVIDIA-L4", 11444 / 1024, "1/2"),
    r"gr?6\..+": InstanceGpu("NVIDIA-L4"),
    r"g6e\..+": InstanceGpu("NVIDIA-L40S"),
    r"g7\..+": InstanceGpu("NVIDIA-RTX-PRO-4500", 32),
    r"g7e\..+": InstanceGpu("NVIDIA-RTX-PRO-6000", 96),
    r"p3dn\..+": InstanceGpu("NVIDIA-V100", 32),
    r"p4d\..+": InstanceGpu("NVIDIA-A100-40GB"),
    r"p4de\..+": InstanceGpu("NVIDIA-A100-80GB"),
    r"p5\..+": InstanceGpu("NVIDIA-H100"),
    r"p5en?\..+": InstanceGpu("NVIDIA-H200"),
    r"p6-b200\..+": InstanceGpu("NVIDIA-B200"),
    r"p6-b300\..+": InstanceGpu("NVIDIA-B300", 268),
    # From Azure's pages on virtual machine sizes.
    r"Standard_NC\w+_T4_v3": InstanceGpu("NVIDIA-T4"),
    r"Standard_NV6ads_A10_v5": InstanceGpu("NVIDIA-A10", 4, "1/6"),
    r"Standard_NV12ads_A10_v5": InstanceGpu("NVIDIA-A10", 8, "1/3"),
    r"Standard_NV18ads_A10_v5": InstanceGpu("NVIDIA-A10", 12, "1/2"),
    r"Standard_NV(36|72)\w+_A10_v5": InstanceGpu("NVIDIA-A10"),
    r"Standard_ND96asr(_A100)?_v4": InstanceGpu("NVIDIA-A100-40GB"),
    r"Standard_N[CD]\w+_A100_v4": InstanceGpu("NVIDIA-A100-80GB"),
    r"Standard_NC\w+_H100_v5": InstanceGpu("NVIDIA-H100-NVL", 94),
    r"Standard_ND\w+_H100_v5": InstanceGpu("NVIDIA-H100"),
    r"Standard_ND\w+_H200_v5": InstanceGpu("NVIDIA-H200"),
    r"Standard_ND\w+_MI300X_v5": InstanceGpu("AMD-Instinct-MI300X"),
    # Oracle names most shapes after their model.
    r"BM\.GPU(\.B)?4\.8": InstanceGpu("NVIDIA-A100-40GB"),
    r"BM\.GPU\.A100-v2\.8": InstanceGpu("NVIDIA-A100-80GB"),
    r"[BV]M\.GPU\.(MI[0-9]+X)\.[0-9]+": InstanceGpu(r"AMD-Instinct-\1"),
    r"[BV]M\.GPU\.([A-Z]+[0-9]+S?)(-NC)?\.[0-9]+": InstanceGpu(r"NVIDIA-\1"),
}
_GIGABYTES_IN_NAME = re.compile(r"(?<![0-9])([0-9]{1,4})gb(?![a-z0-9])", re.IGNORECASE)


def instance_gpu(node: Node) -> InstanceGpu:
    """Managed node groups of AWS, Azure and Oracle name the GPU only through the instance type."""
    return _gpu_of_type(node.labels.get(INSTANCE_TYPE, ""))


@lru_cache(maxsize=1024)
def _gpu_of_type(instance_type: str) -> InstanceGpu:
    for pattern, gpu in _INSTANCE_TYPES.items():
        if found := re.fullmatch(pattern, instance_type, re.IGNORECASE):
            return gpu._replace(model=found.expand(gpu.model))
    return InstanceGpu()


def cloud_memory(node: Node) -> int:
    """In bytes, of one card or of the machine's part of one. 0 if the cloud does not tell."""
    labels, instance = node.labels, instance_gpu(node)
    if known := int(instance.gibibytes * GI) or memory_of_model(instance.model):
        return known
    if amount := Quantity.parse_or_none(labels.get(_ALIBABA_MEMORY, "").removesuffix("B")):
        return amount.units
    if (thousands := labels.get(_COREWEAVE_MEMORY, "")).isdecimal():
        return int(thousands) * 1000 * MI  # It is 81 for a card of 81559Mi.
    for prefix in _AWS_LABELS:
        # On machines with several GPUs, AWS has given the memory of one for some types, and of all for others.
        if (
            labels.get(f"{prefix}-count") in ("0", "1")
            and (mebibytes := labels.get(f"{prefix}-memory", "")).isdecimal()
        ):
            return int(mebibytes) * MI
    return next(filter(None, (memory_of_model(labels.get(key, "")) for key in CLOUD_MODEL_LABELS)), 0)


def memory_in_name(name: str) -> int:
    found = _GIGABYTES_IN_NAME.search(name)
    return int(found[1]) * GI if found else 0


def memory_of_model(model: str) -> int:
    """In bytes. 0 for a model that is not known, or that comes in several sizes."""
    words = re.split("[-_ ]", model.lower())
    sizes = [40] if model == _GKE_A100 else [_MEMORY_OF_MODEL[word] for word in words if word in _MEMORY_OF_MODEL]
    return memory_in_name(model) or (0 if "nvl" in words else max(sizes, default=0) * GI)
