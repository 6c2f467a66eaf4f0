"""Whether the nodes' devices work, and whether the profiles' DRA devices can be had."""

from collections.abc import Iterator

from hwprofiles.engine.doctor.facts import Facts, NotCheckedError, Outcome, error, outcome, warning
from hwprofiles.engine.doctor.remedies import claim_template, update
from hwprofiles.engine.gpu_clusters.nodes import fabric_shortfalls
from hwprofiles.engine.hardware.clouds import INSTANCE_TYPE, POOL_LABELS
from hwprofiles.engine.hardware.device_selectors import SelectorError, selected
from hwprofiles.engine.hardware.health import shortfalls
from hwprofiles.engine.hardware.resource_slices import DevicePools
from hwprofiles.engine.profiles.menu import is_global
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.model.dra import DeviceClass, ResourceClaimTemplate, ResourceSlice, class_in
from hwprofiles.model.finding import Finding
from hwprofiles.model.node import Node
from hwprofiles.model.profile import Profile, profile_label
from hwprofiles.model.snapshot import Availability
from hwprofiles.model.text import counted, did_you_mean, listed, quoted, some_of

_NO_INSTANCE_TYPE = ("", "k3s", "rke2")  # These distributions give every machine their own name as its type.


def health(facts: Facts) -> Outcome:
    facts.require(Node)
    snapshot = facts.snapshot
    # A node that is down loses all its devices, and that is no fault of theirs.
    nodes = {node.name: node for node in snapshot.all(Node) if node.is_ready}
    found = {**shortfalls(nodes.values(), snapshot.settings, _machine_type), **fabric_shortfalls(snapshot)}
    fix = "Read the device plugin's log and the kernel's on that node. Drain it before a repair."
    problems = [
        warning(f"{listed(map(str, found[name]))}.", fix, run=f"kubectl describe node {name}")
        for name in sorted(found.keys() & nodes.keys())
    ]
    pools = DevicePools(snapshot)
    for name, by_resource in sorted(facts.census.offers.items()):
        offers = [offer for devices in by_resource.values() for offer in devices]
        if tainted := [taints for offer in offers if (taints := pools.taints_of(offer))]:
            keys = some_of({taint.key for taints in tainted for taint in taints})
            message = f"{name} has {len(tainted)} of its {counted(len(offers), 'DRA device')} tainted with {keys}."
            problems.append(
                warning(message, "Read the DRA driver's log, or delete a DeviceTaintRule that is outdated.")
            )
    return outcome(problems, "Every node offers all the devices that it is known to have.")


def _machine_type(node: Node) -> tuple[str, ...]:
    """With the pool, because GKE attaches any number of GPUs to some instance types."""
    instance_type = node.labels.get(INSTANCE_TYPE, "")
    if instance_type in _NO_INSTANCE_TYPE:
        return ()
    return instance_type, *(node.labels.get(key, "") for key in POOL_LABELS)


def dra(facts: Facts) -> Outcome:
    facts.require(Profile)
    device_names = DeviceNames(facts.snapshot)
    profiles = [each for each in facts.enabled_profiles if each.claim_template or _classes_of(each, device_names)]
    if not profiles:
        return outcome((), "No enabled profile uses DRA.")
    if facts.snapshot.availability(DeviceClass) is Availability.NOT_INSTALLED:
        message = f"DRA is not served, so no pod of {some_of(each.name for each in profiles)} gets devices."
        return outcome([error(message, "DRA needs Kubernetes 1.34. Until then, use a device plugin's resource.")], "")
    has_templates = any(profile.claim_template for profile in profiles)
    unknown = facts.why_unknown(DeviceClass, *([ResourceClaimTemplate] if has_templates else []))
    problems = [
        problem
        for profile in profiles
        for check in (_class_problems, _template_problems)
        for problem in check(profile, facts, device_names)
    ]
    if unknown and not problems:
        raise NotCheckedError(unknown)
    return outcome(problems, f"Nothing is wrong with the devices of {counted(len(profiles), 'profile')}.")


def _classes_of(profile: Profile, device_names: DeviceNames) -> list[str]:
    return list(filter(None, (device_names.class_of(allowed.resource) for allowed in profile.ranges)))


def _class_problems(profile: Profile, facts: Facts, device_names: DeviceNames) -> Iterator[Finding]:
    snapshot, title = facts.snapshot, profile.key
    for allowed in profile.ranges:
        if not (name := class_in(allowed.resource)) or not snapshot.knows(DeviceClass):
            continue
        device_class = snapshot.get(DeviceClass, name)
        if device_class is None:
            close = did_you_mean(name, (each.name for each in snapshot.all(DeviceClass)))
            message = f"{title} names the DeviceClass {quoted(name)}, which does not exist.{close}"
            yield warning(message, "Install its DRA driver, or correct the identifier.")
            continue
        if allowed.default and not profile.claim_template and device_names.to_write(allowed.resource) is None:
            yield warning(
                f"This cluster would not turn {title}'s default of {allowed.default} {allowed.resource} into devices.",
                "From Kubernetes 1.36 on, the name works by itself. Until then, give each project the template below, "
                "and name it in the profile.",
                claim_template(profile.name, "PROJECT", name, allowed.default.units),
                run=update(profile, f"--resource-claim-template {profile.name}"),
            )
        try:
            for source in snapshot.all(ResourceSlice):
                selected(device_class.selectors, source)
        except SelectorError as cause:
            message = f"The devices of {title} are not counted, because in the DeviceClass {quoted(name)}, {cause}."
            yield warning(message, "If its pods are not placed, the scheduler fails on it too. Correct the selector.")


def _template_problems(profile: Profile, facts: Facts, device_names: DeviceNames) -> Iterator[Finding]:
    snapshot, title, name = facts.snapshot, profile.key, profile.claim_template
    if not name or not snapshot.knows(ResourceClaimTemplate):
        return
    is_for_all = is_global(profile, snapshot.settings)
    projects = [facts.project] if facts.project and is_for_all else [None if is_for_all else profile.namespace]
    templates = [each for each in snapshot.all(ResourceClaimTemplate, projects[0]) if each.name == name]
    label = (profile.namespace, profile_label(profile.name))
    users = {project for *key, project in facts.capacity.profile_pods if tuple(key) == label}
    lacking = users.union(filter(None, projects)) - {each.namespace for each in templates}
    if lacking or not templates:
        where = f"is missing from {some_of(lacking)}" if lacking else "is in no project"
        listed_classes = _classes_of(profile, device_names)
        yield warning(
            f"The ResourceClaimTemplate {quoted(name)} of {title} {where}, so its pods will wait.",
            "Create it in each project that uses the profile" + (", for example:" if listed_classes else "."),
            *(claim_template(name, min(lacking, default="PROJECT"), each, 1) for each in listed_classes[:1]),
        )
