"""Warnings for where a profile that the user named does less than they would expect."""

import re
from collections.abc import Iterable, Iterator, Sequence

from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.devices import Devices
from hwprofiles.engine.admission.resolution import resolve
from hwprofiles.engine.hardware.accelerators import leads_to_accelerators
from hwprofiles.engine.workloads.binding import binding_of, object_binding_of
from hwprofiles.engine.workloads.catalog import INFERENCE_SERVICE
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.engine.workloads.record import Applied
from hwprofiles.engine.workloads.templates import Template, Workload
from hwprofiles.model import names
from hwprofiles.model.finding import Finding, warning
from hwprofiles.model.knative import (
    FEATURES_NAME,
    KNATIVE_MODES,
    KNATIVE_NAMESPACE,
    KnativeFeatures,
    kserve_default_mode,
)
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import listed, quoted

_KSERVE_MODE = "serving.kserve.io/deploymentMode"
_RESEMBLES_BINDING = re.compile(r"(?i)([^/]*/)?hardware[-_.]?profiles?([-_.]?n[a-z]{0,4})?")


def object_binding_warnings(
    workload: Workload, old: Workload | None, project: str, snapshot: Snapshot
) -> Iterator[Finding]:
    """For a profile that is newly named on the object, and that no template takes."""
    if workload.kind.is_pod:  # It is its own template.
        return
    binding, earlier = object_binding_of(workload), object_binding_of(old) if old else None
    if binding is None or binding.continues(earlier):
        return
    taken = [binding_of(template) for template in workload.templates if not template.coordinates]
    if any(other and other.name == binding.name for other in taken):
        return

    if taken:
        message = (
            f"profile {binding} has no effect, because each template names a profile of its own, and the innermost "
            "wins. Remove one of the annotations."
        )
        yield warning(Code.PROFILE_SHADOWED, message, binding.path)
    elif isinstance(found := resolve(binding, earlier, project, snapshot), Finding):
        yield found
    else:
        message = (
            f"this {workload.kind.name} has no pod template that does work, so there is nothing to apply profile "
            f"{binding} to. Name the profile on the object that runs the pods."
        )
        yield warning(Code.NOTHING_TO_APPLY_TO, message, binding.path)


def misspelled_bindings(workload: Workload) -> Iterator[Finding]:
    """For a workload that names no profile. The cluster sends us few of those, so this is for `lint` and `render`."""
    for level in dict.fromkeys(level for template in workload.templates for level in template.levels):
        for place in (level.labels, level.annotations):
            for key, value in place.map().items():
                if value and _RESEMBLES_BINDING.fullmatch(key):
                    what = "label" if place is level.labels else "annotation"
                    message = (
                        f"nothing reads the {what} {quoted(key)}. Did you mean the annotation {names.PROFILE_NAME}?"
                    )
                    yield warning(Code.BINDING_MISSPELLED, message, (place / key).path)


def knative_warnings(workload: Workload, profiles: Iterable[Profile], snapshot: Snapshot) -> Iterator[Finding]:
    features = snapshot.get(KnativeFeatures, FEATURES_NAME, KNATIVE_NAMESPACE)
    if not features or workload.kind is not INFERENCE_SERVICE:
        return
    mode = workload.metadata.annotation(_KSERVE_MODE) or kserve_default_mode(snapshot)
    if mode and mode not in KNATIVE_MODES:
        return
    if flags := sorted({flag for profile in profiles for flag in features.missing_for(profile)}):
        cause = "KServe deploys it with Knative, and" if mode else "if KServe deploys it with Knative,"
        message = (
            f"{cause} Knative will refuse what its profile sets. Ask "
            f"{snapshot.settings.whom_to_ask} to enable {listed(flags)} in Knative, or set the annotation "
            f"{_KSERVE_MODE} to Standard."
        )
        yield warning(Code.KNATIVE_REFUSES, message, ("metadata", "annotations"))


def no_gpu_warnings(template: Template, profile: Profile, project: str, snapshot: Snapshot) -> Iterator[Finding]:
    """For a template that has been given its profile."""
    settings = snapshot.settings
    for allowed in profile.ranges:
        if allowed.minimum and settings.is_accelerator(allowed.resource, profile):
            return
    if not (leads_to_accelerators(profile, settings) and template.containers()):
        return
    devices = Devices(template, profile, project, snapshot)
    if not (devices.accelerators or any(each.is_missing for each in devices.claimed)):
        message = (
            f"{template.describe()} asks for no accelerator, but profile {quoted(profile.name)} sends it to nodes that "
            "have them. It takes CPU and memory that they need, and a CUDA image may see every card. Ask for one, or "
            "use a CPU profile."
        )
        yield warning(Code.GPU_NODE_WITHOUT_GPU, message, template.spec.path)


def defaulted_accelerators(
    injected: Sequence[tuple[Template, Profile, Applied]], project: str, snapshot: Snapshot
) -> Iterator[Finding]:
    """For roles that get the object's profile, where the author gave accelerators only to another role."""
    is_accelerator = DeviceNames(snapshot).is_accelerator

    def by_default(applied: Applied, profile: Profile) -> list[str]:
        return [name for name in applied.limits if name in applied.requests and is_accelerator(name, profile)]

    with_own = [
        template
        for template, profile, applied in injected
        if Devices(template, profile, project, snapshot).accelerators and not by_default(applied, profile)
    ]
    for template, profile, applied in injected if with_own else ():
        for name in by_default(applied, profile) if names.PROFILE_NAME in applied.annotations else ():
            message = (
                f"{template.title} asks for no accelerator, unlike {with_own[0].title}, but profile "
                f"{quoted(profile.name)} gives it {applied.limits[name]} {name}. If it needs none, give it a profile "
                f"of its own: put {names.PROFILE_NAME} on its template."
            )
            yield warning(Code.ACCELERATOR_DEFAULTED, message, template.spec.path)
