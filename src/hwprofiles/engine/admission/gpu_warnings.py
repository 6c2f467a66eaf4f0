"""Says so where a pod will not get the GPUs that its counts suggest."""

from collections.abc import Iterator

from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.devices import Devices
from hwprofiles.engine.fit.accelerators import leads_to_accelerators
from hwprofiles.engine.fit.hardware import Hardware
from hwprofiles.engine.fit.shape import PodShape
from hwprofiles.engine.fit.sharing import Strategy
from hwprofiles.engine.workloads.templates import Template
from hwprofiles.model.finding import Finding, warning
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.syntax import is_device
from hwprofiles.model.text import quoted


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


def share_warnings(template: Template, shape: PodShape, hardware: Hardware) -> Iterator[Finding]:
    """For a count that gains nothing on any node that the pod may go to."""
    for resource, amount in shape.requests.items():
        if amount > 1 and is_device(resource) and (sharing := hardware.sharing_below(shape, resource)):
            effect = (
                "HAMi gives each from another card, and no node has so many"
                if sharing.strategy is Strategy.HAMI
                else "more than one gives no more compute, and the node may refuse the pod"
            )
            message = (
                f"{template.describe()} asks for {amount} {resource}, which are shares of a GPU ({sharing.strategy}): "
                f"{effect}. Ask for fewer, or use a profile of whole GPUs."
            )
            yield warning(Code.SHARES_NOT_CARDS, message, template.spec.path)
