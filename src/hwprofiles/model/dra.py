"""Dynamic Resource Allocation: the devices that nodes publish, the classes that sort them, and the claims on them.

v1beta2 is spelt like v1. v1beta1 has no `exactly` in a request, and keeps a device's fields under `basic`.
"""

from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Self

from msgspec import Struct

from hwprofiles.model.amounts import shared
from hwprofiles.model.api import ApiKind, At, Stored
from hwprofiles.model.objects import Json, controller_of, dig, int_at, list_at, map_at, name_of, namespace_of, text_at
from hwprofiles.model.selectors import Selector, node_terms
from hwprofiles.model.syntax import DEVICE_CLASS_PREFIX
from hwprofiles.model.taints import Taint, Toleration, taints_at, tolerations_at

GROUP = "resource.k8s.io"
MOST_IN_A_CLAIM = 32
"""The most devices that Kubernetes allocates to one claim."""

_VERSIONS = ("v1", "v1beta2", "v1beta1")
_REQUEST_FIELDS = {"name", "deviceClassName", "selectors", "allocationMode", "count", "adminAccess", "tolerations"}
_DEVICE_FIELDS = {"name", "attributes", "capacity", "taints", "bindsToNode", "bindingFailureConditions"}


def class_resource(device_class: str) -> str:
    """Kubernetes' own resource name for the devices of a class."""
    return DEVICE_CLASS_PREFIX + device_class


def class_in(resource: str) -> str:
    """The class that `class_resource` made this name from; empty for any other name."""
    return resource.removeprefix(DEVICE_CLASS_PREFIX) if resource.startswith(DEVICE_CLASS_PREFIX) else ""


def class_quota_key(device_class: str) -> str:
    return f"{device_class}.deviceclass.{GROUP}/devices"


def quota_key(device: str) -> str:
    """By which a ResourceQuota holds an extended resource, or the claims on a class."""
    return class_quota_key(name) if (name := class_in(device)) else f"requests.{device}"


def _selectors(holder: Any) -> tuple[str, ...]:
    """A selector in some later language becomes an empty expression, which cannot be evaluated."""
    return tuple(shared(text_at(selector, "cel", "expression")) for selector in list_at(holder, "selectors"))


class DeviceClass(Stored, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = ApiKind(GROUP, _VERSIONS, "DeviceClass", "deviceclasses", False)

    selectors: Annotated[tuple[str, ...], At("spec", read=_selectors)] = ()
    """CEL expressions, all of which hold for a device of the class."""
    extended_resource_name: Annotated[str, At("spec", "extendedResourceName")] = ""
    created: Annotated[str, At("metadata", "creationTimestamp")] = ""

    @property
    def resource_names(self) -> tuple[str, ...]:
        """The names by which a container may ask for its devices."""
        return tuple(filter(None, (class_resource(self.name), self.extended_resource_name)))


def class_behind(resource: str, classes: Iterable[DeviceClass]) -> DeviceClass | None:
    """The class that serves a resource name. Of several, Kubernetes takes the newest, and then the first by name."""
    serving = sorted((each for each in classes if resource in each.resource_names), key=lambda each: each.name)
    return max(serving, key=lambda each: each.created, default=None)


class DeviceAlternative(Struct, frozen=True, kw_only=True, gc=False):
    """A request's `exactly`, or one entry of its `firstAvailable`."""

    name: str = ""
    device_class: str = ""
    count: int | None = 1
    """None for `All`, and for a mode or a count that we do not know."""
    takes_all: bool = False
    admin_access: bool = False
    selectors: tuple[str, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    other_fields: tuple[str, ...] = ()
    """Those that are set and that we do not read, such as `capacity`."""

    @classmethod
    def from_json(cls, raw: Any) -> Self:
        count = dig(raw, "count") or 1
        is_exact = text_at(raw, "allocationMode") in ("", "ExactCount") and type(count) is int and count > 0
        return cls(
            name=text_at(raw, "name"),
            device_class=shared(text_at(raw, "deviceClassName")),
            count=count if is_exact else None,
            takes_all=dig(raw, "allocationMode") == "All",
            admin_access=dig(raw, "adminAccess") is True,
            selectors=_selectors(raw),
            tolerations=tolerations_at(raw, "tolerations"),
            other_fields=_other_fields(raw, _REQUEST_FIELDS),
        )


class DeviceRequest(Struct, frozen=True, gc=False):
    name: str
    alternatives: tuple[DeviceAlternative, ...]
    """Never empty. The scheduler takes the first that it can allocate."""
    is_first_available: bool = False

    @classmethod
    def from_json(cls, raw: Any) -> Self:
        written = list_at(raw, "firstAvailable") or [map_at(raw, "exactly") or raw]
        alternatives = tuple(map(DeviceAlternative.from_json, written))
        return cls(text_at(raw, "name"), alternatives, bool(list_at(raw, "firstAvailable")))


def _requests(devices: Any) -> tuple[DeviceRequest, ...]:
    return tuple(map(DeviceRequest.from_json, list_at(devices, "requests")))


class ResourceClaimTemplate(Stored, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = ApiKind(GROUP, _VERSIONS, "ResourceClaimTemplate", "resourceclaimtemplates")

    requests: Annotated[tuple[DeviceRequest, ...], At("spec", "spec", "devices", read=_requests)] = ()
    has_constraints: Annotated[bool, At("spec", "spec", "devices", "constraints", read=bool)] = False


DeviceId = tuple[str, str, str]
"""Driver, pool and name."""


class AllocatedDevice(Struct, frozen=True, gc=False):
    device: DeviceId
    device_class: str
    """That of the request, or of the alternative that was taken."""
    admin_access: bool = False
    """Such an allocation leaves the device free for others."""


class Allocation(Struct, frozen=True, gc=False):
    devices: tuple[AllocatedDevice, ...] = ()
    node_terms: tuple[Selector, ...] = ()
    """Where the devices can be used, as terms of which one must hold; none for everywhere."""


class ResourceClaim(Stored, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = ApiKind(GROUP, _VERSIONS, "ResourceClaim", "resourceclaims")

    uid: str = ""
    requests: tuple[DeviceRequest, ...] = ()
    has_constraints: bool = False
    allocation: Allocation | None = None
    reserved_for: tuple[str, ...] = ()
    """The names of the pods that use it."""
    is_reserved_for_group: bool = False
    """A PodGroup holds it for all of its pods, which are then not listed."""
    owner_kind: str = ""

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        devices = map_at(raw, "spec", "devices")
        requests = _requests(devices)
        owner = controller_of(raw)
        users = list_at(raw, "status", "reservedFor")
        allocated = dig(raw, "status", "allocation")
        return cls(
            name=name_of(raw),
            namespace=shared(namespace_of(raw)),
            uid=text_at(raw, "metadata", "uid"),
            requests=requests,
            has_constraints=bool(list_at(devices, "constraints")),
            allocation=None if allocated is None else _allocation(allocated, requests),
            reserved_for=tuple(text_at(user, "name") for user in users if text_at(user, "resource") == "pods"),
            is_reserved_for_group=any(text_at(user, "resource") == "podgroups" for user in users),
            owner_kind=shared(text_at(owner, "kind")),
        )

    @property
    def held(self) -> list[AllocatedDevice]:
        """The devices that it keeps from others."""
        return [each for each in self.allocation.devices if not each.admin_access] if self.allocation else []


class AnyResourceClaim(ResourceClaim, frozen=True, kw_only=True):
    """Read in every namespace, as pods are: other projects' claims hold devices too."""


class SemanticVersion(Struct, frozen=True, gc=False):
    text: str


Attribute = bool | int | str | SemanticVersion | None
"""None for a type that we do not know."""


class Device(Struct, frozen=True, kw_only=True, gc=False):
    name: str
    attributes: tuple[tuple[str, Attribute], ...] = ()
    """A name without a domain belongs to the driver's."""
    capacity: tuple[tuple[str, str], ...] = ()
    taints: tuple[Taint, ...] = ()
    """Those that keep claims away. A DeviceTaintRule may add more."""
    other_fields: tuple[str, ...] = ()
    """Those that are set and that we do not read, such as `bindingConditions`."""

    @classmethod
    def from_json(cls, raw: Any) -> Self:
        fields = map_at(raw, "basic") or raw
        capacity = ((name, dig(amount, "value")) for name, amount in map_at(fields, "capacity").items())
        return cls(
            name=shared(text_at(raw, "name")),
            attributes=tuple((shared(name), _attribute(value)) for name, value in map_at(fields, "attributes").items()),
            capacity=tuple((shared(name), shared(str(amount))) for name, amount in capacity),
            taints=_blocking(taints_at(fields, "taints")),
            other_fields=_other_fields(fields, _DEVICE_FIELDS),
        )

    @property
    def consumes_counters(self) -> bool:
        """A partition, which other devices may overlap."""
        return "consumesCounters" in self.other_fields

    @property
    def allows_multiple_allocations(self) -> bool:
        return "allowMultipleAllocations" in self.other_fields


class ResourceSlice(Stored, frozen=True, kw_only=True, gc=False, cache_hash=True):
    """Part of a pool of devices, which a node's allocatable does not show."""

    api: ClassVar[ApiKind] = ApiKind(GROUP, _VERSIONS, "ResourceSlice", "resourceslices", False)

    driver: str = ""
    node: str = ""
    """Empty where several nodes can reach the devices."""
    node_terms: tuple[Selector, ...] = ()
    """Which nodes those are, as terms of which one must hold; none if any may be."""
    pool: str = ""
    generation: int = 0
    slices_in_pool: int = 1
    devices: tuple[Device, ...] = ()

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        spec = map_at(raw, "spec")
        return cls(
            name=name_of(raw),
            driver=shared(text_at(spec, "driver")),
            node=shared(text_at(spec, "nodeName")),
            node_terms=node_terms(list_at(spec, "nodeSelector", "nodeSelectorTerms")),
            pool=shared(text_at(spec, "pool", "name")),
            generation=int_at(spec, "pool", "generation"),
            slices_in_pool=int_at(spec, "pool", "resourceSliceCount", default=1),
            devices=tuple(map(Device.from_json, list_at(spec, "devices"))),
        )


class DeviceTaintRule(Stored, frozen=True, kw_only=True):
    """An admin's taint on devices. Each field that is set narrows them down."""

    api: ClassVar[ApiKind] = ApiKind(GROUP, ("v1", "v1beta2", "v1alpha3"), "DeviceTaintRule", "devicetaintrules", False)

    taints: tuple[Taint, ...] = ()
    """Empty if it keeps no claim away."""
    device: DeviceId = ("", "", "")
    device_class: str = ""
    selectors: tuple[str, ...] = ()

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        selector = dig(raw, "spec", "deviceSelector")
        return cls(
            name=name_of(raw),
            taints=() if selector is None else _blocking([Taint.from_json(dig(raw, "spec", "taint"))]),
            device=(text_at(selector, "driver"), text_at(selector, "pool"), text_at(selector, "device")),
            device_class=text_at(selector, "deviceClassName"),
            selectors=_selectors(selector),
        )


def _blocking(taints: Iterable[Taint]) -> tuple[Taint, ...]:
    """The API tells its clients to treat an unknown effect like `None`."""
    return tuple(taint for taint in taints if taint.effect in ("NoSchedule", "NoExecute"))


def _other_fields(raw: Any, known: set[str]) -> tuple[str, ...]:
    return tuple(shared(field) for field, value in map_at(raw).items() if value and field not in known)


def _allocation(raw: Any, requests: tuple[DeviceRequest, ...]) -> Allocation:
    classes = {request.name: request.alternatives[0].device_class for request in requests} | {
        f"{request.name}/{alternative.name}": alternative.device_class
        for request in requests
        for alternative in request.alternatives
    }
    devices = (
        AllocatedDevice(
            (shared(text_at(result, "driver")), shared(text_at(result, "pool")), shared(text_at(result, "device"))),
            classes.get(text_at(result, "request"), ""),
            dig(result, "adminAccess") is True,
        )
        for result in list_at(raw, "devices", "results")
    )
    return Allocation(tuple(devices), node_terms(list_at(raw, "nodeSelector", "nodeSelectorTerms")))


def _attribute(raw: Any) -> Attribute:
    if version := text_at(raw, "version"):
        return SemanticVersion(shared(version))
    for key, kind in (("string", str), ("bool", bool), ("int", int)):
        if isinstance(value := dig(raw, key), kind):
            return shared(value) if isinstance(value, str) else value
    return None
