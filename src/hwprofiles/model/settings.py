"""The cluster's Settings, with what counts where a field is unset."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

import msgspec
from msgspec import Struct

from hwprofiles.model.api import SETTINGS, ApiKind, At, Stored
from hwprofiles.model.objects import Json, condition_in, dig, list_at, map_at, name_of
from hwprofiles.model.profile import ACCELERATOR, Profile
from hwprofiles.model.quantity import ZERO, Quantity
from hwprofiles.model.syntax import DEVICE_CLASS_PREFIX, matches_any
from hwprofiles.model.taints import Taint

SETTINGS_NAME = "cluster"
Enforcement = Literal["Deny", "Warn"]
RequireProfile = Literal["Never", "Accelerators", "Always"]

GLOBAL_NAMESPACES = ("kube-public", "redhat-ods-applications", "opendatahub")
SIDECAR_ALLOWANCE = {"cpu": "2", "memory": "2Gi"}

EXEMPT_NAMESPACES = (
    "openshift-*",
    "gke-*",
    "gpu-operator",
    "gpu-operator-resources",
    "nvidia-gpu-operator",
    "nvidia-network-operator",
    "nvidia-device-plugin",
    "nvidia-dra-driver-gpu",
    "dra-driver-nvidia-gpu",
    "kai-resource-reservation",
    "kai-scale-adjust",
    "node-feature-discovery",
    "kube-amd-gpu",
    "habana-ai-operator",
    "inteldeviceplugins-system",
    # Network and monitoring agents that run on every node, and so tolerate every taint.
    "calico-system",
    "tigera-operator",
    "kube-flannel",
    "gmp-system",
)

_ACCELERATOR_CLASSES = (
    "gpu.nvidia.com",
    "mig.nvidia.com",
    "vfio.gpu.nvidia.com",
    "gpu.amd.com",
    "gpu.intel.com",
    "gaudi.intel.com",
    "tpu.google.com",
    "neuron.aws.com",
)
# Devices that compute. Network devices (rdma/*, EFA, nvidia.com/hostdev) are left out on purpose.
ACCELERATOR_RESOURCES = (
    "nvidia.com/gpu",
    "nvidia.com/gpu.shared",
    "nvidia.com/mig-*",
    "amd.com/gpu",
    "amd.com/cpx_*",
    "amd.com/dpx_*",
    "amd.com/qpx_*",
    "amd.com/spx_*",
    "gpu.intel.com/i915",
    "gpu.intel.com/xe",
    "habana.ai/gaudi",
    "google.com/tpu",
    "cloud-tpus.google.com/*",
    "aws.amazon.com/neuron",
    "aws.amazon.com/neuroncore",
    "aws.amazon.com/neurondevice",
    *(DEVICE_CLASS_PREFIX + name for name in _ACCELERATOR_CLASSES),
)

HAMI_MEMORY = "nvidia.com/gpumem"
HAMI_SHARES = frozenset({HAMI_MEMORY, "nvidia.com/gpumem-percentage", "nvidia.com/gpucores"})
"""HAMi's webhook adds one `nvidia.com/gpu` to a container that has none and names any of these, even at 0."""
HAMI_RESOURCES = (*sorted(HAMI_SHARES), "nvidia.com/priority")
"""They measure a share of a GPU, and count none. HAMi's scheduler hands them out, so no allocatable has them."""

_ODH_ACCOUNTS = (
    "kserve-controller-manager",
    "llmisvc-controller-manager",
    "notebook-controller-service-account",
    "odh-notebook-controller-manager",
    "kuberay-operator",
    "kubeflow-training-operator",
    "kubeflow-trainer-controller-manager",
    "kueue-controller-manager",
)
# KubeRay's guide installs it in `default`. People work there and could act as its account, so that one is left out.
TRUSTED_CONTROLLERS = (
    "kueue-system/kueue-controller-manager",
    "openshift-kueue-operator/kueue-controller-manager",
    "kserve/kserve-controller-manager",
    "kserve/llmisvc-controller-manager",
    "kubeflow/kserve-controller-manager",
    "kubeflow/notebook-controller-service-account",
    "kubeflow/training-operator",
    "kubeflow/kubeflow-trainer-controller-manager",
    "kubeflow/mpi-operator",
    "kubeflow/kuberay-operator",
    "notebook-controller-system/notebook-controller-service-account",
    "kubeflow-system/kubeflow-trainer-controller-manager",
    "kubeflow-system/jobset-controller-manager",
    "kubeflow-system/jobset-controller",
    "kubeflow-system/lws-controller-manager",
    "mpi-operator/mpi-operator",
    "ray-system/kuberay-operator",
    "kuberay-system/kuberay-operator",
    "jobset-system/jobset-controller-manager",
    "jobset-system/jobset-controller",
    "openshift-jobset-operator/jobset-controller-manager",
    "lws-system/lws-controller-manager",
    "openshift-lws-operator/lws-controller-manager",
    "appwrapper-system/appwrapper-controller-manager",
    *(f"{namespace}/{name}" for namespace in ("opendatahub", "redhat-ods-applications") for name in _ODH_ACCOUNTS),
)


class TemplateSetting(Struct, frozen=True, rename="camel"):
    path: str
    main_container: str = ""
    coordinator: bool = False


class KindSetting(Struct, frozen=True):
    kind: str
    group: str = ""
    templates: tuple[TemplateSetting, ...] = ()


class NodePool(Struct, frozen=True, rename="camel"):
    """Nodes that an autoscaler can start."""

    name: str
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    allocatable: dict[str, str | int] = {}
    max_nodes: int | None = None


class Settings(Stored, frozen=True, kw_only=True, rename="camel"):
    api: ClassVar[ApiKind] = SETTINGS

    name: str = SETTINGS_NAME
    generation: int = 0
    conditions: tuple[Json, ...] = ()
    global_namespaces: tuple[str, ...] = GLOBAL_NAMESPACES
    enforcement: Enforcement = "Deny"
    require_profile: RequireProfile | None = None
    """None is unset. `required_profile` in the engine tells what is in force."""
    reserved_taints: tuple[str, ...] = ()
    exempt_namespaces: tuple[str, ...] = EXEMPT_NAMESPACES
    trusted_controllers: tuple[str, ...] = TRUSTED_CONTROLLERS
    accelerator_resources: tuple[str, ...] = ()
    sidecar_allowance: dict[str, str | int] = {}
    workload_kinds: tuple[KindSetting, ...] = ()
    node_pools: tuple[NodePool, ...] = ()
    support_contact: str = ""
    workbench_url: str = ""
    currency: str = "USD"
    usage_labels: tuple[str, ...] = ()
    # None is unset, in which case an OdhDashboardConfig may set it.
    disable_hardware_profiles: bool | None = None
    disable_project_scoped: bool | None = None
    profile_order: tuple[str, ...] | None = None

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        spec = {field: value for field, value in map_at(raw, "spec").items() if value is not None}
        identity = {"name": name_of(raw), "generation": dig(raw, "metadata", "generation") or 0}
        return msgspec.convert(spec | identity | {"conditions": list_at(raw, "status", "conditions")}, cls)

    @property
    def is_observed(self) -> bool:
        return bool(condition_in(self.conditions, "Ready").get("observedGeneration", 0) == self.generation)

    @property
    def accelerator_patterns(self) -> tuple[str, ...]:
        return ACCELERATOR_RESOURCES + self.accelerator_resources

    def namespaces_trusted_for(self, account: str) -> set[str]:
        """Where an operator's ConfigMap counts. Any project can hold one of the same name."""
        entries = (entry.partition("/") for entry in self.trusted_controllers)
        return {namespace for namespace, _, name in entries if name in (account, "*")}

    def is_accelerator(self, resource: str, *profiles: Profile) -> bool:
        """Whether these Settings cover it, or one of the profiles types it so."""
        typed = (
            entry.resource for profile in profiles for entry in profile.ranges if entry.resource_type == ACCELERATOR
        )
        return "/" in resource and (
            matches_any(resource, self.accelerator_patterns)
            or resource in typed
            or matches_any(resource.removeprefix(DEVICE_CLASS_PREFIX), self.accelerator_resources)
        )

    def sized(self, profile: Profile, amounts: Mapping[str, Quantity] | None = None) -> Profile:
        """The profile for a pod that has these amounts, and the defaults of the other resources."""
        chosen = {allowed.resource: allowed.default for allowed in profile.ranges} | dict(amounts or {})
        held = {name: amount.units for name, amount in chosen.items() if self.is_accelerator(name, profile)}
        return profile.sized_for(count_of_accelerators(held))

    def allowance(self, resource: str) -> Quantity:
        """How much a pod's other containers may add to a profile's maximum."""
        amount = self.sidecar_allowance.get(resource, SIDECAR_ALLOWANCE.get(resource))
        return Quantity.parse_or_none(amount) or ZERO

    @property
    def whom_to_ask(self) -> str:
        return self.support_contact.strip() or "your platform admin"

    def filled_from(self, dashboard: "DashboardConfig") -> Self:
        unset = {field: getattr(dashboard, field) for field in _SHARED_FIELDS if getattr(self, field) is None}
        return msgspec.structs.replace(self, **unset)


def count_of_accelerators(amounts: Mapping[str, int]) -> int:
    """A profile may type HAMi's resources as accelerators, too."""
    return sum(amount for resource, amount in amounts.items() if resource not in HAMI_RESOURCES)


_SHARED_FIELDS = ("disable_hardware_profiles", "disable_project_scoped", "profile_order")


class DashboardConfig(Stored, frozen=True, kw_only=True):
    """The fields of Open Data Hub's OdhDashboardConfig that Settings also has."""

    api: ClassVar[ApiKind] = ApiKind("opendatahub.io", ("v1alpha",), "OdhDashboardConfig", "odhdashboardconfigs")

    disable_hardware_profiles: Annotated[bool, At("spec", "dashboardConfig", "disableHardwareProfiles")] = False
    disable_project_scoped: Annotated[bool, At("spec", "dashboardConfig", "disableProjectScoped")] = False
    profile_order: Annotated[tuple[str, ...], At("spec", "hardwareProfileOrder")] = ()
