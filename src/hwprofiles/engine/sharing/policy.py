"""What belongs in Git beside the profiles, so that a second cluster shares its hardware in the same way."""

from collections.abc import Container, Iterable, Sequence

from hwprofiles.engine.profiles.export import disowned, exported
from hwprofiles.engine.sharing.migration import counted_classes
from hwprofiles.model import names
from hwprofiles.model.api import FABRIC, HARDWARE_PROFILE, NAMESPACE, RESOURCE_QUOTA, SETTINGS, ApiKind
from hwprofiles.model.cluster import PriorityClass
from hwprofiles.model.dra import ResourceClaimTemplate
from hwprofiles.model.gpu_cluster import QUOTA_NAME
from hwprofiles.model.images import RuntimeImage
from hwprofiles.model.kueue import ResourceFlavor, Topology
from hwprofiles.model.objects import Json, map_at, name_of, namespace_of, strings_at
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_quota import PROFILE_QUOTA, ProfileQuota
from hwprofiles.model.quota import ResourceQuota

KINDS: tuple[ApiKind, ...] = (
    NAMESPACE,
    PriorityClass.api,
    SETTINGS,
    FABRIC,
    Topology.api,
    ResourceFlavor.api,
    ResourceClaimTemplate.api,
    HARDWARE_PROFILE,
    RuntimeImage.api,
    RESOURCE_QUOTA,
    PROFILE_QUOTA,
)
"""In an order in which they can be applied."""

_CLASS_FIELDS = ("value", "globalDefault", "preemptionPolicy", "description")
_NAME_LABEL = "kubernetes.io/metadata.name"
# Deleting a namespace deletes all that is in it, so removing its file from Git must not.
_NEVER_PRUNED = {
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}


def policy_among(objects: Iterable[Json]) -> list[Json]:
    """Of these objects of `KINDS`, those that say who gets which hardware, cleaned and in order."""
    places = {api.kind: place for place, api in enumerate(KINDS)}
    ordered = sorted(objects, key=lambda body: (places[body["kind"]], namespace_of(body), name_of(body)))
    profiles = [Profile.from_wire(body) for body in ordered if body["kind"] == HARDWARE_PROFILE.kind]
    classes, flavors = {each.pod_priority_class for each in profiles}, {each.flavor for each in profiles}
    used_flavors = (body for body in ordered if body["kind"] == ResourceFlavor.api.kind and name_of(body) in flavors)
    needed: dict[str, Container[object]] = {
        PriorityClass.api.kind: classes,
        ResourceFlavor.api.kind: flavors,
        Topology.api.kind: {ResourceFlavor.from_wire(body).topology for body in used_flavors},
        ResourceClaimTemplate.api.kind: {each.claim_template for each in profiles},
    }

    def is_policy(body: Json) -> bool:
        match body["kind"]:
            case HARDWARE_PROFILE.kind:
                return not Profile.from_wire(body).belongs_to_gpu_cluster
            case RESOURCE_QUOTA.kind:
                return name_of(body) == QUOTA_NAME or bool(counted_classes(ResourceQuota.from_wire(body)) & classes)
            case PROFILE_QUOTA.kind:
                return not ProfileQuota.from_wire(body).is_default
            case kind:
                return name_of(body) in needed[kind] if kind in needed else kind != NAMESPACE.kind

    chosen = [exported_policy(body) for body in ordered if is_policy(body)]
    return [*_namespaces([body for body in ordered if body["kind"] == NAMESPACE.kind], chosen, profiles), *chosen]


def exported_policy(manifest: Json) -> Json:
    """Without the marks of the tool that made it: Argo CD would take an image from our chart for a Helm hook."""
    cleaned = exported(manifest) if manifest["kind"] == HARDWARE_PROFILE.kind else disowned(manifest)
    if manifest["kind"] == PriorityClass.api.kind:
        del cleaned["spec"]
        cleaned |= {field: manifest[field] for field in _CLASS_FIELDS if field in manifest}
    elif manifest["kind"] in (ResourceFlavor.api.kind, Topology.api.kind) and Topology.from_wire(manifest).is_ours:
        cleaned["metadata"]["labels"] = map_at(cleaned, "metadata", "labels") | {names.MANAGED_BY: "hwprofiles"}
    return cleaned


def _namespaces(stored: Sequence[Json], chosen: Sequence[Json], profiles: Sequence[Profile]) -> Iterable[Json]:
    """Those that hold any of the objects or have a label that matters here, with only those labels."""
    selected = {requirement.key for profile in profiles for requirement in profile.project_selector}
    keys = {names.DEFAULT_PROFILE_LABEL, names.ENFORCEMENT_LABEL, *selected} - {_NAME_LABEL}
    holders = set(map(namespace_of, chosen))
    for body in stored:
        name, written = name_of(body), strings_at(body, "metadata", "labels")
        labels = {key: written[key] for key in sorted(keys & written.keys())}
        is_in_every_cluster = name == "default" or name.startswith("kube-")
        if labels or (name in holders and not is_in_every_cluster):
            metadata = {"name": name, **({"labels": labels} if labels else {}), "annotations": dict(_NEVER_PRUNED)}
            yield {"apiVersion": NAMESPACE.api_version, "kind": NAMESPACE.kind, "metadata": metadata}
