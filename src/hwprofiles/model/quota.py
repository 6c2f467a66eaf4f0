"""What a project may use in all, and in one pod."""

from typing import Annotated, Any, ClassVar, Self

from msgspec import Struct

from hwprofiles.model.amounts import Amounts, amounts_of, count
from hwprofiles.model.api import RESOURCE_QUOTA, ApiKind, At, Stored
from hwprofiles.model.objects import Json, list_at, map_at, text_at
from hwprofiles.model.quantity import Quantity


class QuotaScope(Struct, frozen=True):
    name: str
    operator: str = "Exists"
    values: tuple[str, ...] = ()


class ResourceQuota(Stored, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = RESOURCE_QUOTA

    hard: Amounts = {}
    """By the quota's own keys, such as `requests.cpu` and `count/pods`."""
    used: Amounts | None = None
    """None until Kubernetes has counted, as in a manifest."""
    scopes: tuple[QuotaScope, ...] = ()
    annotations: Annotated[dict[str, str], At("metadata", "annotations")] = {}

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        selected = (
            QuotaScope(text_at(term, "scopeName"), text_at(term, "operator"), tuple(map(str, list_at(term, "values"))))
            for term in list_at(raw, "spec", "scopeSelector", "matchExpressions")
        )
        return cls.read(
            raw,
            hard=_by_key(map_at(raw, "spec", "hard") or map_at(raw, "status", "hard")),
            used=_by_key(map_at(raw, "status", "used")) or None,
            scopes=(*(QuotaScope(str(name)) for name in list_at(raw, "spec", "scopes")), *selected),
        )


def resource_of(quota_key: str) -> str:
    return quota_key.removeprefix("requests.").removeprefix("limits.").removeprefix("count/")


def _by_key(written: Json) -> Amounts:
    return {key: count(resource_of(key), Quantity.parse(amount)) for key, amount in written.items()}


class LimitRange(Stored, frozen=True, kw_only=True):
    """`minimum` and `maximum` are for a pod of one container, for which the bounds on pods and containers are alike."""

    api: ClassVar[ApiKind] = ApiKind("", ("v1",), "LimitRange", "limitranges")

    default_requests: Amounts = {}
    default_limits: Amounts = {}
    minimum: Amounts = {}
    maximum: Amounts = {}
    pod_maximum: Amounts = {}
    """The part of `maximum` that also holds for the total of several containers."""
    container_minimum: Amounts = {}
    container_maximum: Amounts = {}
    container_ratio: Amounts = {}
    """Its `maxLimitRequestRatio`, in thousandths."""

    def with_defaults(self, requests: Amounts, limits: Amounts) -> tuple[Amounts, Amounts]:
        """A container's own limit stands in for its missing request before any default does."""
        return {**self.default_requests, **limits, **requests}, {**self.default_limits, **limits}

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        entries = list_at(raw, "spec", "limits")

        def field(name: str, *types: str) -> list[tuple[str, int]]:
            chosen: list[Any] = [entry for entry in entries if text_at(entry, "type") in types]
            return sorted(item for entry in chosen for item in amounts_of(map_at(entry, name)).items())

        # The API server fills in the same defaults; a manifest may lack them.
        limits = dict(field("max", "Container") + field("default", "Container"))
        return cls.read(
            raw,
            default_requests=dict(field("min", "Container")) | limits | dict(field("defaultRequest", "Container")),
            default_limits=limits,
            minimum=dict(field("min", "Container", "Pod")),
            maximum=dict(reversed(field("max", "Container", "Pod"))),
            pod_maximum=dict(reversed(field("max", "Pod"))),
            container_minimum=dict(field("min", "Container")),
            container_maximum=dict(reversed(field("max", "Container"))),
            container_ratio={
                resource: Quantity.parse(ratio).millis
                for entry in entries
                if text_at(entry, "type") == "Container"
                for resource, ratio in map_at(entry, "maxLimitRequestRatio").items()
            },
        )
