"""The part of Kueue's configuration that decides which work it queues, and which of a pod's resources need quota."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, ClassVar, NamedTuple

import yaml

from hwprofiles.model.api import CONFIG_MAP, ApiKind, At, Stored
from hwprofiles.model.objects import Json, list_at, map_at, text_at
from hwprofiles.model.snapshot import Snapshot

_NAME = "kueue-manager-config"


class KueueConfig(Stored, frozen=True, kw_only=True):
    api: ClassVar[ApiKind] = CONFIG_MAP
    field_selector: ClassVar[str] = f"metadata.name={_NAME}"

    text: Annotated[str, At("data", "controller_manager_config.yaml")] = ""


class QuotaRules(NamedTuple):
    ignores_undeclared: bool
    excluded_prefixes: tuple[str, ...]
    replaced: frozenset[str]
    """Resources that need no quota under their own name."""
    transformed: frozenset[str]
    """Resources that need quota under other names."""
    device_classes: Mapping[str, str]
    """The resource under which each DeviceClass is counted."""
    measured_classes: frozenset[str]
    """Classes whose devices count by their counters or capacity."""
    frameworks: tuple[str, ...] = ()
    """Its integrations, such as `batch/job`."""
    namespaces: Json | None = None
    """The label selector of those that it manages."""

    def ignores(self, resource: str) -> bool:
        return resource.startswith(self.excluded_prefixes) or resource in self.replaced

    def transforms(self, resource: str) -> bool:
        return resource in self.transformed and not resource.startswith(self.excluded_prefixes)


def quota_rules(snapshot: Snapshot) -> QuotaRules | None:
    """None unless exactly one configuration stands beside a trusted Kueue, and can be read."""
    beside = snapshot.settings.namespaces_trusted_for("kueue-controller-manager")
    found = [config for namespace in beside if (config := snapshot.get(KueueConfig, _NAME, namespace))]
    return _parsed(found[0].text) if len(found) == 1 else None


@lru_cache(maxsize=1)
def _parsed(text: str) -> QuotaRules | None:
    try:
        config = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError):
        return None
    if not isinstance(config, dict):
        return None
    resources = map_at(config, "resources")
    transformations = list_at(resources, "transformations")
    mappings = list_at(resources, "deviceClassMappings")
    classes = {str(name): each for each in mappings for name in list_at(each, "deviceClassNames")}
    return QuotaRules(
        text_at(resources, "quotaCheckStrategy") == "IgnoreUndeclared",
        tuple(map(str, list_at(resources, "excludeResourcePrefixes"))),
        frozenset(text_at(each, "input") for each in transformations if text_at(each, "strategy") == "Replace"),
        frozenset(text_at(each, "input") for each in transformations if map_at(each, "outputs")),
        {name: text_at(mapping, "name") for name, mapping in classes.items()},
        frozenset(name for name, mapping in classes.items() if list_at(mapping, "sources")),
        tuple(map(str, list_at(config, "integrations", "frameworks"))),
        map_at(config, "managedJobsNamespaceSelector"),
    )
