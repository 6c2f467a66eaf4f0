"""Objects of the cluster that affect admission."""

from typing import Annotated, ClassVar, Self

from hwprofiles.model import names
from hwprofiles.model.api import CRD, FABRIC, NAMESPACE, ApiKind, At, Stored
from hwprofiles.model.objects import Json, list_at, map_at, name_of, text_at
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.taints import Toleration, tolerations_at

TRAIN_JOB_CRD = "trainjobs.trainer.kubeflow.org"
OPENSHIFT_NODE_SELECTOR = "openshift.io/node-selector"
PLUGIN_NODE_SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"
PLUGIN_TOLERATIONS = "scheduler.alpha.kubernetes.io/defaultTolerations"
_PLACEMENT = (OPENSHIFT_NODE_SELECTOR, PLUGIN_NODE_SELECTOR, PLUGIN_TOLERATIONS)


class Namespace(Stored, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = NAMESPACE

    labels: Annotated[dict[str, str], At("metadata", "labels")] = {}
    uid: Annotated[str, At("metadata", "uid")] = ""
    restore_user: Annotated[str, At("metadata", "annotations", names.RESTORE_USER)] = ""
    placement: dict[str, str] = {}
    """The annotations from which the API server adds to the placement of its pods."""

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        placement = {key: value for key in _PLACEMENT if (value := text_at(raw, "metadata", "annotations", key))}
        return cls.read(raw, placement=placement)

    @property
    def default_profile(self) -> str:
        return self.labels.get(names.DEFAULT_PROFILE_LABEL, "")

    @property
    def managed_by_kueue(self) -> bool:
        return "true" in (self.labels.get("kueue.openshift.io/managed"), self.labels.get("kueue-managed"))


class RuntimeClass(Stored, frozen=True, kw_only=True):
    """The API server adds a RuntimeClass's selector, tolerations and overhead to every pod that names it."""

    api: ClassVar[ApiKind] = ApiKind("node.k8s.io", ("v1",), "RuntimeClass", "runtimeclasses", False)

    tolerations: Annotated[tuple[Toleration, ...], At("scheduling", "tolerations", read=tolerations_at)] = ()
    node_selector: Annotated[dict[str, str], At("scheduling", "nodeSelector")] = {}
    overhead: Annotated[Json, At("overhead", "podFixed")] = {}


class PriorityClass(Stored, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = ApiKind("scheduling.k8s.io", ("v1",), "PriorityClass", "priorityclasses", False)

    value: Annotated[int, At("value")] = 0
    is_default: Annotated[bool, At("globalDefault")] = False
    preemption_policy: Annotated[str, At("preemptionPolicy")] = "PreemptLowerPriority"


class AnyFabric(Stored, frozen=True, kw_only=True):
    """A Fabric by name alone. That one exists reserves the GPU clusters' taint, however it is filled in."""

    api: ClassVar[ApiKind] = FABRIC


class ServerVersion(Stored, frozen=True, kw_only=True):
    """What the API server answers at /version. It is no object, but is read and kept like one."""

    api: ClassVar[ApiKind] = ApiKind("", ("v1",), "ServerVersion", "version", False)

    minor: int

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        # Clouds add a "+". A server that emulates an older release has only that one's features.
        minor = (text_at(raw, "emulationMinor") or text_at(raw, "minor")).rstrip("+")
        return cls(name=text_at(raw, "gitVersion"), minor=int(minor) if minor.isdecimal() else 0)


def is_at_least(snapshot: Snapshot, minor: int) -> bool | None:
    """Whether Kubernetes is 1.MINOR or later. Files do not tell."""
    return next((version.minor >= minor for version in snapshot.all(ServerVersion)), None)


class TrainJobSchema(Stored, frozen=True, kw_only=True):
    """The fields of the installed TrainJob's spec, which Kubeflow has changed twice under one API version."""

    api: ClassVar[ApiKind] = CRD
    field_selector: ClassVar[str] = f"metadata.name={TRAIN_JOB_CRD}"

    spec_fields: frozenset[str] = frozenset()

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        schemas = (map_at(version, "schema", "openAPIV3Schema") for version in list_at(raw, "spec", "versions"))
        fields = (field for schema in schemas for field in map_at(schema, "properties", "spec", "properties"))
        return cls(name=name_of(raw), spec_fields=frozenset(fields))
