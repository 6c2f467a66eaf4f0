"""What `hwp queue enable` and `disable` write, and why they would refuse."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from hwprofiles.engine.lending.arrangement import counted_as, kueue_manifest
from hwprofiles.engine.lending.hardware import FlavorHardware
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.profiles.edit import ProfileEdit
from hwprofiles.engine.quotas import queues
from hwprofiles.engine.quotas.quota import Quota, Quotas, default_for, resolve
from hwprofiles.engine.sharing.audience import audience_of
from hwprofiles.engine.workloads.kinds import Kind
from hwprofiles.model import names, syntax
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.dra import class_in
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.finding import Finding, Fix
from hwprofiles.model.kueue import LocalQueue, ResourceFlavor, Topology
from hwprofiles.model.kueue_config import quota_rules
from hwprofiles.model.objects import Json
from hwprofiles.model.profile import Profile
from hwprofiles.model.selectors import label_selector, selects
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted, some_of

_MOST_TOLERATIONS = 8
# The kinds that Kueue queues under another name than GROUP/KIND, or through what they make.
_INTEGRATIONS = {
    **dict.fromkeys(("Pod", "ReplicaSet", "ReplicationController", "DaemonSet"), "pod"),
    **dict.fromkeys(("Deployment", "InferenceService", "LLMInferenceService"), "deployment"),
    **dict.fromkeys(("StatefulSet", "Notebook"), "statefulset"),
    "CronJob": "batch/job",
    "RayCronJob": "ray.io/rayjob",
}


class Enabling(NamedTuple):
    edit: ProfileEdit
    manifests: list[Json]
    """The Topology, if there is one, and the ResourceFlavor."""
    notes: list[str]


def plan_enabling(profile: Profile, in_use: Iterable[Kind], snapshot: Snapshot, *, is_fixed: bool | None) -> Enabling:
    """`is_fixed` says whether no autoscaler keeps the profile's nodes. With None, we go by what the cluster shows."""
    if profile.queue:
        raise RefusedError(f"Profile {quoted(profile.name)} {'is lent' if profile.flavor else 'has a queue'} already.")
    quota = resolve(default_for(profile, profile.namespace), snapshot)
    if isinstance(quota, Finding):
        raise RefusedError(
            f"Only a profile with exactly one accelerator can be lent, and {quoted(profile.name)} is not one."
        )
    is_global = menu.is_global(profile, snapshot.settings)
    name = profile.name if is_global else f"{profile.name}.{profile.namespace}"
    flavor = syntax.shortened(name, queues.LONGEST_QUEUE)
    if refusals := [
        *_not_lendable(profile, flavor, snapshot),
        *_in_conflict(quota, snapshot),
        *_not_queued(quota, in_use, snapshot),
    ]:
        raise RefusedError(" ".join(refusals))

    hardware = FlavorHardware(quota, snapshot)
    spec: Json = {"nodeLabels": profile.node_selector, "tolerations": [each.to_json() for each in profile.tolerations]}
    manifests, notes = [], []
    if why_not := _why_no_topology(quota, hardware, is_fixed=is_fixed):
        notes.append(f"It gets no Topology, because {why_not}. Kueue then counts GPUs, and does not look at nodes.")
    else:
        spec["topologyName"] = flavor
        levels = [{"nodeLabel": key} for key in hardware.levels]
        manifests.append(kueue_manifest(Topology, flavor, spec={"levels": levels}))
    manifests.append(kueue_manifest(ResourceFlavor, flavor, spec=spec))
    _require_reusable(ResourceFlavor.from_wire(manifests[-1]), snapshot)

    is_autoscaled = bool(hardware.why_autoscaled) if is_fixed is None else not is_fixed
    if not hardware.total or (is_autoscaled and not hardware.has_pools):
        notes.append(
            f"Its nodes have {hardware.total} accelerators now, and borrowed work never makes an autoscaler start "
            "more. If one can, describe its pool in Settings' nodePools."
        )
    if not profile.default_quota:
        notes.append(
            "In a project without a quota, pods that do not come through the queue have no limit, and never give way. "
            f"To hold them back: hwp update {profile.name} --default-quota gpus=0,borrow=N"
        )
    if quota_rules(snapshot) is None:
        notes.append("Kueue's configuration could not be read, so its integrations and namespaces are not checked.")
    edit = ProfileEdit(clear_placement=True, queue=flavor, annotations={names.FLAVOR: flavor})
    return Enabling(edit, manifests, notes)


def plan_disabling(profile: Profile, snapshot: Snapshot) -> ProfileEdit:
    if not queues.is_lent(profile):
        raise RefusedError(f"Profile {quoted(profile.name)} is not lent.")
    if (flavor := snapshot.get(ResourceFlavor, profile.flavor)) is None:
        fix = Fix(
            "Give it its nodes yourself.",
            f"hwp update {profile.name} --clear-placement --flavor '' --node-selector KEY=VALUE",
        )
        raise RefusedError(f"The ResourceFlavor {quoted(profile.flavor)}, which had its selector, does not exist.", fix)
    return ProfileEdit(
        clear_placement=True,
        node_selector=flavor.node_labels,
        tolerations=flavor.tolerations,
        annotations={names.FLAVOR: ""},
    )


def _why_no_topology(quota: Quota, hardware: FlavorHardware, *, is_fixed: bool | None) -> str:
    if class_in(quota.resource):
        return "Kueue does not see a node's DRA devices"
    if is_fixed is None:
        return hardware.why_autoscaled
    return "" if is_fixed else "you said that an autoscaler keeps its nodes"


def _not_lendable(profile: Profile, queue: str, snapshot: Snapshot) -> Iterator[str]:
    subject = f"Profile {quoted(profile.name)}"
    if not profile.node_selector:
        yield f"{subject} selects no nodes, and a flavor needs a label. Add one with `hwp update --node-selector`."
    if len(profile.tolerations) > _MOST_TOLERATIONS:
        yield f"{subject} has {len(profile.tolerations)} tolerations, and a flavor takes {_MOST_TOLERATIONS}."
    if taken := [each.key for each in snapshot.all(LocalQueue) if each.name == queue and not each.is_ours]:
        yield f"Someone else keeps the LocalQueue {some_of(taken)}. Delete it, or lend a renamed copy of the profile."


def _in_conflict(quota: Quota, snapshot: Snapshot) -> Iterator[str]:
    """Kueue would know nothing of another profile's queue or quota for the same hardware."""
    quotas = Quotas(snapshot)
    for other in snapshot.select(Profile, queues.is_lent):
        lent = resolve(default_for(other, other.namespace), snapshot)
        if isinstance(lent, Quota) and quotas.overlap(quota, lent):
            yield f"Profile {quoted(other.name)} lends the same hardware already, and Kueue would hand it out twice."
    bypassed: dict[str, list[str]] = {}
    for each in chain.from_iterable(map(quotas.of, audience_of(quota.profile, snapshot))):
        if each.profile != quota.profile and each.has_limits and not each.is_lent and quotas.overlap(each, quota):
            bypassed.setdefault(each.profile.name, []).append(each.project)
    for name, projects in bypassed.items():
        yield (
            f"Profile {quoted(name)} has a quota for the same hardware in {some_of(projects)}, and work in the queue "
            f"would not wait for it. Move those limits to {quoted(quota.profile.name)}, where they hold for both."
        )


def _not_queued(quota: Quota, in_use: Iterable[Kind], snapshot: Snapshot) -> Iterator[str]:
    """Work that Kueue does not manage would run without a node selector, and outside every quota."""
    if not counted_as(quota.resource, snapshot):
        yield (
            f"Kueue does not count the DeviceClass {quoted(class_in(quota.resource))}. "
            "Add it to resources.deviceClassMappings in Kueue's configuration."
        )
    if (rules := quota_rules(snapshot)) is None:
        return
    needed = {_INTEGRATIONS.get(kind.name, f"{kind.api.group}/{kind.name.lower()}"): kind.name for kind in in_use}
    for integration, kind in sorted(needed.items()):
        if integration not in rules.frameworks:
            yield (
                f"A {kind} uses the profile, but Kueue lacks that integration. "
                f"Add {quoted(integration)} to integrations.frameworks in its configuration."
            )
    selector, audience = label_selector(rules.namespaces or {}), set(audience_of(quota.profile, snapshot))
    unmanaged = [
        each.name
        for each in snapshot.all(Namespace)
        if each.name in audience and not selects(selector, each.labels | {names.NAMESPACE_NAME_LABEL: each.name})
    ]
    if unmanaged:
        yield (
            f"Kueue does not manage {some_of(sorted(unmanaged))}. "
            "Match them to its managedJobsNamespaceSelector, or narrow the profile's audience."
        )


def _require_reusable(wanted: ResourceFlavor, snapshot: Snapshot) -> None:
    """One from an earlier `enable` may be left. Kueue lets nobody change it."""
    stored = snapshot.get(ResourceFlavor, wanted.name)
    if stored and stored.is_deleted:
        raise RefusedError(f"The ResourceFlavor {quoted(stored.name)} is still being deleted. Try again in a moment.")
    if stored and replace(stored, generation=0) != wanted:
        fix = Fix("Delete it once nothing uses it.", f"kubectl delete resourceflavor,topology {stored.name}")
        raise RefusedError(f"There is another ResourceFlavor {quoted(stored.name)} already.", fix)
