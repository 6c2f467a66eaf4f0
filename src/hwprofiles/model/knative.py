"""Whether KServe deploys with Knative, and Knative's flags, which decide whether it accepts a profile's placement."""

from typing import ClassVar, Self

from hwprofiles.model.api import CONFIG_MAP, ApiKind, Stored
from hwprofiles.model.objects import Json, json_or_none, map_at, text_at
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot

FEATURES_NAME = "config-features"
KNATIVE_NAMESPACE = "knative-serving"
KNATIVE_MODES = ("Knative", "Serverless")
_KSERVE_CONFIG = "inferenceservice-config"


class KnativeFeatures(Stored, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = CONFIG_MAP
    field_selector: ClassVar[str] = f"metadata.name={FEATURES_NAME}"

    switched_on: frozenset[str] = frozenset()

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        flags = (key for key, value in map_at(raw, "data").items() if str(value).lower() in ("enabled", "allowed"))
        return cls.read(raw, switched_on=frozenset(flags))

    def missing_for(self, profile: Profile) -> list[str]:
        needs = {
            "kubernetes.podspec-nodeselector": profile.node_selector,
            "kubernetes.podspec-tolerations": profile.tolerations,
            "kubernetes.podspec-priorityclassname": profile.pod_priority_class,
        }
        return [flag for flag, is_needed in needs.items() if is_needed and flag not in self.switched_on]


class KServeConfig(Stored, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = CONFIG_MAP
    field_selector: ClassVar[str] = f"metadata.name={_KSERVE_CONFIG}"

    default_mode: str = ""

    @classmethod
    def from_wire(cls, raw: Json) -> Self:
        deploy = json_or_none(text_at(raw, "data", "deploy") or "{}")
        return cls.read(
            raw, default_mode="" if deploy is None else text_at(deploy, "defaultDeploymentMode") or "Knative"
        )


def kserve_default_mode(snapshot: Snapshot) -> str:
    """Empty where it is not known."""
    beside = snapshot.settings.namespaces_trusted_for("kserve-controller-manager")
    configs = (each for each in snapshot.all(KServeConfig) if each.name == _KSERVE_CONFIG and each.namespace in beside)
    modes = {each.default_mode for each in configs}
    return modes.pop() if len(modes) == 1 else ""
