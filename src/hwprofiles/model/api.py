"""Where a kind lives in the Kubernetes API, and the base of the models that are read from it."""

from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, Self, get_type_hints

from msgspec import Struct, field

from hwprofiles.model.objects import (
    Json,
    dig,
    int_at,
    list_at,
    map_at,
    name_of,
    namespace_of,
    strings_at,
    text_at,
    texts_at,
)


class ApiKind(Struct, frozen=True):
    group: str
    versions: tuple[str, ...]
    """In order of preference. With several, the client asks the cluster which it serves."""
    kind: str
    plural: str
    namespaced: bool = True

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.versions[0]}" if self.group else self.versions[0]

    @property
    def resource(self) -> str:
        """The name that kubectl and RBAC messages use."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def manifest(self, name: str, namespace: str = "", **fields: Any) -> dict[str, Any]:
        metadata = {"name": name, "namespace": namespace} if namespace else {"name": name}
        return {"apiVersion": self.api_version, "kind": self.kind, "metadata": metadata, **fields}


class At:
    """Annotates a field of a model with its place in the object. The field's type picks the reader, unless given."""

    def __init__(self, *path: str | int, read: Callable[[Any], Any] | None = None) -> None:
        self.path = path
        self.read = read


_READERS: dict[object, Callable[[Any], Any]] = {
    str: text_at,
    int: int_at,
    bool: lambda value: value is True,
    Json: map_at,
    list[Json]: list_at,
    dict[str, str]: strings_at,
    tuple[str, ...]: texts_at,
}


class Stored(Struct, frozen=True, kw_only=True):
    """The part of an API object that we need. Files, lists and watches all load any subclass the same way."""

    api: ClassVar[ApiKind]
    wire: ClassVar[Any] = dict
    """What `from_wire` takes. Kinds that come in thousands name a slim struct, so that the rest is never decoded."""
    field_selector: ClassVar[str] = ""
    """So that the API server sends only the objects that we use. Files are not filtered."""

    name: str
    namespace: str = ""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @classmethod
    def from_wire(cls, raw: Any) -> Self:
        return cls.read(raw)

    @classmethod
    def read(cls, raw: Json, **derived: Any) -> Self:
        """Reads the name and the fields that have an `At`. A missing or mistyped value leaves the field's default."""
        found = {name: value for name, path, read in _places(cls) if (value := read(dig(raw, *path)))}
        return cls(name=name_of(raw), namespace=namespace_of(raw) if cls.api.namespaced else "", **found, **derived)


@cache
def _places(model: type) -> list[tuple[str, tuple[str | int, ...], Callable[[Any], Any]]]:
    return [
        (name, at.path, at.read or _READERS[hint.__origin__])
        for name, hint in get_type_hints(model, include_extras=True).items()
        for at in getattr(hint, "__metadata__", ())
    ]


CONFIG_MAP = ApiKind("", ("v1",), "ConfigMap", "configmaps")
SELF_REVIEW = ApiKind("authentication.k8s.io", ("v1",), "SelfSubjectReview", "selfsubjectreviews", False)
CRD = ApiKind("apiextensions.k8s.io", ("v1",), "CustomResourceDefinition", "customresourcedefinitions", False)
DAEMON_SET = ApiKind("apps", ("v1",), "DaemonSet", "daemonsets")
DEPLOYMENT = ApiKind("apps", ("v1",), "Deployment", "deployments")
EVENT = ApiKind("", ("v1",), "Event", "events")
FABRIC = ApiKind("hwprofiles.dev", ("v1",), "Fabric", "fabrics", False)
HARDWARE_PROFILE = ApiKind("infrastructure.opendatahub.io", ("v1", "v1alpha1"), "HardwareProfile", "hardwareprofiles")
LEASE = ApiKind("coordination.k8s.io", ("v1",), "Lease", "leases")
NAMESPACE = ApiKind("", ("v1",), "Namespace", "namespaces", False)
NODE = ApiKind("", ("v1",), "Node", "nodes", False)
POD = ApiKind("", ("v1",), "Pod", "pods")
RESOURCE_QUOTA = ApiKind("", ("v1",), "ResourceQuota", "resourcequotas")
SECRET = ApiKind("", ("v1",), "Secret", "secrets")
SETTINGS = ApiKind("hwprofiles.dev", ("v1",), "Settings", "settings", False)
STATEFUL_SET = ApiKind("apps", ("v1",), "StatefulSet", "statefulsets")
MUTATING_WEBHOOKS = ApiKind(
    "admissionregistration.k8s.io", ("v1",), "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", False
)
VALIDATING_WEBHOOKS = ApiKind(
    "admissionregistration.k8s.io", ("v1",), "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", False
)


class ObjectMeta(Struct, rename="camel"):
    name: str = ""
    namespace: str | None = None
    resource_version: str = ""


class PartialObject(Struct):
    """Only the metadata, so that the rest of an object is not decoded."""

    metadata: ObjectMeta = field(default_factory=ObjectMeta)
