"""What holds for every pod, with a profile or without: `requireProfile` and `reservedTaints`.

Kubernetes' own controllers make pods without waiting for us, so we validate a template together with all that
the API server or Kueue will add to its pods. `webhooks.conditions` must send us whatever could be a violation here.
"""

from collections.abc import Iterator
from typing import NamedTuple

from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.devices import Devices
from hwprofiles.engine.admission.reserved_taints import (
    flavor_grants,
    granted_by,
    granted_by_queue,
    reserved_keys,
    tolerates_reserved,
)
from hwprofiles.engine.admission.suitable import pick_one, suitable_profiles
from hwprofiles.engine.profiles.requirement import required_profile
from hwprofiles.engine.quotas.queues import lent_through
from hwprofiles.model import names, syntax
from hwprofiles.model.cluster import RuntimeClass
from hwprofiles.model.finding import FieldPath, Finding
from hwprofiles.model.kueue import LocalQueue
from hwprofiles.model.names import NVIDIA_GPU
from hwprofiles.model.objects import text_at
from hwprofiles.model.profile import Profile
from hwprofiles.model.settings import HAMI_SHARES
from hwprofiles.model.taints import Toleration
from hwprofiles.model.text import listed, printable, quoted

QUEUE_TOKEN = "@queue"
RUNTIME_CLASS_TOKEN = "@runtimeClass="
ACCELERATOR_TOKEN = "@accelerator="


class Violation(NamedTuple):
    token: str
    """The cause in the template, spelt as in the annotation `hwprofiles.dev/granted`."""
    finding: Finding


class _TolerationSource(NamedTuple):
    """One way in which a pod gets a toleration."""

    token: str
    toleration: Toleration
    how: str
    way_out: str
    path: FieldPath


class Guards(Devices):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._reserved = reserved_keys(self.snapshot)

    def violations(self, *, is_new: bool = True, workers: Profile | None = None) -> Iterator[Violation]:
        """`workers` is for a coordinator: it shares their profile's queue, and so the tolerations of its flavors."""
        profile = self.profile
        if profile is None and required_profile(self.snapshot) != "Never":
            yield from self._accelerators_without_profile()
        if not self._reserved:
            return

        sources = [
            source for source in self._toleration_sources() if tolerates_reserved(source.toleration, self._reserved)
        ]
        granted = granted_by(profile, self.project, self.snapshot) if profile and sources else []
        granted += granted_by_queue(workers, self.project, self.snapshot) if workers and sources else []
        # One finding for each source and code. `Warn` admits only one of the codes, which must not hide the other.
        first: dict[tuple[str, Code], _TolerationSource] = {}
        for source in sources:
            if not any(each.covers(source.toleration) for each in granted):
                first.setdefault((source.token, self._code_of(source.toleration)), source)
        for source in first.values():
            yield Violation(source.token, self._refusal(source))

        # The scheduler has set a running pod's nodeName.
        if is_new or not self.template.workload.kind.is_pod:
            yield from self._node_name()
        yield from self._unknown_runtime_class()

    def missing_profile(self) -> Finding:
        """For `requireProfile: Always`."""
        message = (
            f"{self.template.describe()} names no profile, and every workload here must. {self._how_to_name_profile()}"
        )
        return Finding(Code.PROFILE_REQUIRED, message, ("metadata", "annotations"))

    def _accelerators_without_profile(self) -> Iterator[Violation]:
        for container, pairs in self.amounts.by_container:
            for resource, pair in pairs.items():
                if pair.most and self.is_accelerator(resource):
                    amount = self.amounts.in_words(container, resource, pair.most)
                    asks = f"{self.template.describe(container)} asks for {amount}"
                    yield self._needs_profile(asks, resource, container.resources.path)
        yield from self.claims_without_profile()

    def claims_without_profile(self) -> Iterator[Violation]:
        for each in self.claimed_accelerators:
            asks = f"{self.template.describe()} asks for {each}"
            yield self._needs_profile(asks, each.resource, each.path)

    def _needs_profile(self, asks: str, resource: str, path: FieldPath) -> Violation:
        message = f"{asks} without a profile, and accelerators here need one. {self._how_to_name_profile()}"
        return Violation(ACCELERATOR_TOKEN + resource, Finding(Code.PROFILE_REQUIRED, message, path))

    def _toleration_sources(self) -> Iterator[_TolerationSource]:
        template, spec_path = self.template, self.template.spec.path
        name = text_at(template.spec.get(), "runtimeClassName")
        runtime_class = self.snapshot.get(RuntimeClass, name) if name else None
        for toleration in runtime_class.tolerations if runtime_class else ():
            how, path = f" through its RuntimeClass {quoted(name)}", (*spec_path, "runtimeClassName")
            yield _TolerationSource(RUNTIME_CLASS_TOKEN + name, toleration, how, "Use another RuntimeClass", path)

        amounts, own = self.amounts, template.tolerations
        implied = [Toleration.for_resource(name) for name in amounts.resources if syntax.is_extended_resource(name)]
        shares = sorted(HAMI_SHARES.intersection(amounts.resources))
        for toleration in implied:
            # On a pod we can see whether the plugin is on; on a template we must assume it.
            if not template.workload.kind.is_pod or toleration in own:
                how = " by naming a resource of that name (the ExtendedResourceToleration plugin adds it, even for 0)"
                also = shares if toleration.key == NVIDIA_GPU else []
                advice = f"Remove {listed([*also, 'the resource', 'any such toleration'])}"
                yield _TolerationSource(str(toleration), toleration, how, advice, spec_path)

        for index, toleration in enumerate(own):
            if not (runtime_class and toleration in runtime_class.tolerations):
                yield _TolerationSource(
                    str(toleration), toleration, "", "Remove the toleration", (*spec_path, "tolerations", index)
                )

        if queue := template.queue:
            asked = {"pods", *amounts.requests()}
            # A person's queue is made only when work comes for it, and leads to the same flavor as the project's.
            lent = lent_through(queue, self.project, self.snapshot)
            local = self.snapshot.get(LocalQueue, lent.queue if lent else queue, self.project)
            for grant in flavor_grants(local, self.snapshot):
                if not asked.isdisjoint(grant.resources):
                    how = f" through the flavor {quoted(grant.flavor)} of its queue {quoted(queue)}"
                    path = (template.workload.queue_metadata.labels / names.QUEUE_LABEL).path
                    yield _TolerationSource(QUEUE_TOKEN, grant.toleration, how, "Remove the queue label", path)

    def _refusal(self, source: _TolerationSource) -> Finding:
        template, profile, toleration = self.template, self.profile, source.toleration
        if toleration.is_wildcard:
            what = f"every taint (a wildcard toleration){source.how}, and some are reserved"
        else:
            what = f"the reserved taint {printable(toleration.key)}{source.how}"
        by_whom = f"profile {quoted(profile.name)} does not grant that" if profile else "only a profile may"
        others = suitable_profiles(
            template.workload, self.project, self.snapshot, instead_of=profile, templates=[template], any_hardware=True
        )
        instead = pick_one(
            (other for other in others if self._grants_key(other, toleration.key)), self.snapshot.settings
        )
        advice = f"To run on those nodes: {instead[0].lower()}{instead[1:]}"
        if template.coordinates and profile is None:
            advice = (
                "This role only coordinates, so it gets a profile only from its own template. "
                f"To run it on those nodes, add the annotation {names.PROFILE_NAME} to {template.title}. {instead}"
            )
        if profile and any(granted.key == toleration.key for granted in profile.tolerations):
            advice = "The profile adds the toleration that its own nodes need."
        message = f"{template.describe()} would tolerate {what}; {by_whom}. {source.way_out}. {advice}"
        return Finding(self._code_of(toleration), message, source.path)

    def _grants_key(self, profile: Profile, key: str) -> bool:
        granted = (*profile.tolerations, *granted_by_queue(profile, self.project, self.snapshot))
        return any(each.key == key for each in granted)

    def _code_of(self, toleration: Toleration) -> Code:
        reaches_gpu_clusters = (
            names.GPU_CLUSTER in self._reserved
            and toleration.key in ("", names.GPU_CLUSTER)
            and toleration.effect in ("", "NoSchedule")
        )
        return Code.GPU_CLUSTER_TAINT if reaches_gpu_clusters else Code.RESERVED_TAINT

    def _node_name(self) -> Iterator[Violation]:
        if node := text_at(self.template.spec.get(), "nodeName"):
            message = (
                f"{self.template.describe()} sets nodeName, which skips the scheduler's check of reserved taints. "
                f"Use the node selector {names.HOSTNAME_LABEL}: {quoted(node)} instead."
            )
            code = Code.GPU_CLUSTER_TAINT if names.GPU_CLUSTER in self._reserved else Code.NODE_NAME
            yield Violation(f"@nodeName={node}", Finding(code, message, (self.template.spec / "nodeName").path))

    def _unknown_runtime_class(self) -> Iterator[Violation]:
        """Its pods would get whatever tolerations the class has once it exists."""
        name = text_at(self.template.spec.get(), "runtimeClassName")
        if name and self.snapshot.get(RuntimeClass, name) is None and self.snapshot.knows(RuntimeClass):
            message = (
                f"{self.template.describe()} names the RuntimeClass {quoted(name)}, which does not exist, so its "
                "tolerations cannot be held against the reserved taints. Create it first, or remove runtimeClassName."
            )
            path = (self.template.spec / "runtimeClassName").path
            yield Violation(RUNTIME_CLASS_TOKEN + name, Finding(Code.RESERVED_TAINT, message, path))

    def _how_to_name_profile(self) -> str:
        where = f" to {self.template.title}" if self.template.coordinates else ""
        suitable = suitable_profiles(self.template.workload, self.project, self.snapshot, templates=[self.template])
        return f"Add the annotation {names.PROFILE_NAME}{where}. {pick_one(suitable, self.snapshot.settings)}"
