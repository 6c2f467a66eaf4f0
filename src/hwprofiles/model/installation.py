"""Objects that show how hwprofiles, and the operators that it works with, are installed."""

from typing import Annotated, ClassVar, Self

from msgspec import Struct

from hwprofiles.model import names
from hwprofiles.model.api import DEPLOYMENT, MUTATING_WEBHOOKS, POD, VALIDATING_WEBHOOKS, ApiKind, At, Stored
from hwprofiles.model.objects import Json, dig, list_at, map_at, text_at
from hwprofiles.model.pod import Pod
from hwprofiles.model.taints import tolerations_at


class Webhook(Struct, frozen=True):
    name: str
    service: str = ""
    namespace: str = ""
    """The service's."""
    ca_bundle: str = ""
    condition_name: str = ""
    resources: frozenset[tuple[str, str]] = frozenset()
    """Groups and plurals."""

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        return cls(
            name=text_at(raw, "name"),
            service=text_at(raw, "clientConfig", "service", "name"),
            namespace=text_at(raw, "clientConfig", "service", "namespace"),
            ca_bundle=text_at(raw, "clientConfig", "caBundle"),
            condition_name=text_at(raw, "matchConditions", 0, "name"),
            resources=frozenset(
                (str(group), str(plural))
                for rule in list_at(raw, "rules")
                for group in list_at(rule, "apiGroups")
                for plural in list_at(rule, "resources")
            ),
        )


class WebhookConfiguration(Stored, frozen=True, kw_only=True):
    webhooks: tuple[Webhook, ...] = ()
    written: Annotated[list[Json], At("webhooks")] = []

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        return cls.read(raw, webhooks=tuple(map(Webhook.from_json, list_at(raw, "webhooks"))))


class MutatingConfiguration(WebhookConfiguration, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = MUTATING_WEBHOOKS


class ValidatingConfiguration(WebhookConfiguration, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = VALIDATING_WEBHOOKS


class DeploymentAccount(Stored, frozen=True, kw_only=True):
    """A Deployment by the account that it runs as, which is how an operator is recognised."""

    api: ClassVar[ApiKind] = DEPLOYMENT

    account: Annotated[str, At("spec", "template", "spec", "serviceAccountName")] = ""
    manifest: Json = {}
    """Kept only if it may be an operator that the guards refuse: it has a placement, but no device or profile."""

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        pod = map_at(raw, "spec", "template", "spec")
        containers = list_at(pod, "containers")
        asked = (
            name for each in containers for part in ("requests", "limits") for name in map_at(each, "resources", part)
        )
        has_profile = any(
            names.PROFILE_NAME in map_at(each, "metadata", "annotations")
            for each in (raw, dig(raw, "spec", "template"))
        )
        is_workload = has_profile or pod.get("resourceClaims") or any("/" in name for name in asked)
        is_kept = (pod.get("tolerations") or pod.get("nodeName")) and not is_workload
        manifest = cls.api.manifest("", metadata=map_at(raw, "metadata"), spec=raw["spec"]) if is_kept else {}
        return cls.read(raw, manifest=manifest)


class PodManifest(Stored, frozen=True, kw_only=True):
    """A pod without a profile as its creator sent it, if it has a placement that the guards could refuse."""

    api: ClassVar[ApiKind] = POD
    field_selector: ClassVar[str] = Pod.field_selector

    names_its_node: bool = False
    manifest: Json = {}

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        metadata, spec = dict(map_at(raw, "metadata")), dict(map_at(raw, "spec"))
        # The scheduler's binding leaves no entry in managedFields. A pod without a status has met no scheduler.
        managed = (map_at(entry, "fieldsV1", "f:spec") for entry in list_at(raw, "metadata", "managedFields"))
        names_its_node = any("f:nodeName" in fields for fields in managed) or not dig(raw, "status", "phase")
        metadata.pop("managedFields", None)
        if not names_its_node:
            spec.pop("nodeName", None)
        has_placement = spec.get("nodeName") or any(
            not toleration.key.startswith("node.kubernetes.io/") for toleration in tolerations_at(spec, "tolerations")
        )
        is_kept = has_placement and names.PROFILE_NAME not in map_at(metadata, "annotations")
        manifest = POD.manifest("", metadata=metadata, spec=spec) if is_kept else {}
        return cls.read(raw, names_its_node=names_its_node, manifest=manifest)
