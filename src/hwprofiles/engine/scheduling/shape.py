"""What a pod asks of a node, whether it comes from a profile or from a workload."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from hwprofiles.engine.scheduling.containers import unstated_amounts
from hwprofiles.engine.scheduling.prediction import FitCode, Gap
from hwprofiles.model import names
from hwprofiles.model.amounts import PODS, Amounts, count
from hwprofiles.model.finding import Finding
from hwprofiles.model.node import NOT_READY, UNREACHABLE, Node
from hwprofiles.model.objects import Json, dig, list_at, map_at, strings_at, text_at
from hwprofiles.model.pod import host_ports_of
from hwprofiles.model.pod_rules import REQUIRED, AffinityTerm, HostPort, Spread, affinity_terms, hard_spread
from hwprofiles.model.pod_totals import limits_of, requests_of
from hwprofiles.model.pod_wire import PodSpec
from hwprofiles.model.profile import Profile, profile_label
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.selectors import NODE_NAME, Selector, equal_to, node_affinity, selects
from hwprofiles.model.settings import Settings
from hwprofiles.model.syntax import is_device, is_extended_resource
from hwprofiles.model.taints import Taint, Toleration, tolerations_at
from hwprofiles.model.text import listed

Bounds = Mapping[str, tuple[int, int | None]]
"""The least and the most of each resource that a pod may be given."""


# The API server gives these to every pod.
ALWAYS_TOLERATED = tuple(Toleration(taint.key, "Exists", "", "NoExecute") for taint in (NOT_READY, UNREACHABLE))


class NodeRule(Struct, frozen=True):
    """What limits a pod to some nodes, beside its node selector."""

    code: FitCode
    source: str
    """The subject of a sentence."""
    terms: tuple[Selector, ...]
    """One must hold. An empty one holds for no node."""
    is_own_affinity: bool = False

    def holds_for(self, labels: Mapping[str, str], node_name: str = "") -> bool:
        labels = {**labels, NODE_NAME: node_name}
        return any(term and selects(term, labels) for term in self.terms)

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(each.key for term in self.terms for each in term))

    def contradicts(self, selector: Mapping[str, str]) -> bool:
        return all(any(each.key in selector and not each.holds_for(selector) for each in term) for term in self.terms)

    def __str__(self) -> str:
        terms = (", ".join(map(str, term)) or "an empty term" for term in self.terms)
        return f"{self.source} needs nodes with {' or '.join(terms)}"


_NO_SETTINGS = Settings()


class PodShape(Struct, frozen=True, kw_only=True):
    requests: Amounts
    """Above zero, for the whole pod, with its one slot of `pods`."""
    limits: Amounts = {}
    selector: Mapping[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()
    queue: str = ""
    queue_priority: str = ""
    is_lent: bool = False
    """It comes through a queue of ours, whose flavor and quota stand here in the queue's place."""
    bounds: Bounds = {}
    """Within which to look for the largest size that fits."""
    priority_class: str = ""
    has_deadline: bool = False
    has_several_containers: bool = False
    unstated: frozenset[str] = frozenset()
    """Such as `limits.cpu`, where some container lacks it."""
    namespace: str = ""
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    node_rules: tuple[NodeRule, ...] = ()
    affinity: tuple[AffinityTerm, ...] = ()
    anti_affinity: tuple[AffinityTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    claims: tuple[Json, ...] = ()
    """The entries of `spec.resourceClaims`. A stored pod's name the claims that were made for it."""
    shared_gpus: int = 0
    """The GPUs of which it asks for a share in an annotation."""
    queue_requests: Amounts | None = None
    """What Kueue charges, where that is not `requests`."""

    @classmethod
    def of_profile(
        cls, profile: Profile, amounts: Mapping[str, Quantity] | None = None, settings: Settings = _NO_SETTINGS
    ) -> Self:
        """A pod of the profile's default size, or with some amounts chosen."""
        sized = settings.sized(profile, amounts)
        chosen = {allowed.resource: allowed.default for allowed in sized.ranges} | dict(amounts or {})
        requests = {resource: count(resource, amount) for resource, amount in chosen.items() if amount.nanos > 0}
        raised = {
            resource: count(resource, limit)
            for resource, limit in sized.default_limits.items()
            if resource not in (amounts or {})
        }
        return cls(
            requests=requests | {PODS: 1},
            limits=requests | raised,
            selector=profile.node_selector,
            tolerations=profile.tolerations,
            queue=profile.queue,
            queue_priority=profile.priority_class,
            priority_class=profile.pod_priority_class,
            labels={names.PROFILE_LABEL: profile_label(profile.name), names.PROFILE_NAMESPACE_LABEL: profile.namespace},
            claims=({"resourceClaimTemplateName": profile.claim_template},) if profile.claim_template else (),
            bounds={
                allowed.resource: (
                    count(allowed.resource, allowed.minimum),
                    None if allowed.maximum is None else count(allowed.resource, allowed.maximum),
                )
                for allowed in profile.ranges
            },
        )

    @classmethod
    def of_pod(cls, pod: Json, namespace: str = "") -> Self:
        """A pod or a pod template, which may shrink but not grow. Raises ValueError if its amounts are unreadable."""
        spec, labels = map_at(pod, "spec"), strings_at(pod, "metadata", "labels")
        try:
            slim = msgspec.convert(spec, PodSpec)
        except msgspec.ValidationError as error:
            raise ValueError(str(error)) from error
        requests = requests_of(slim)
        terms = node_affinity(spec)
        rules = [NodeRule(FitCode.NODE_AFFINITY, "Its node affinity", terms, is_own_affinity=True)] if terms else []
        if slim.node_name:
            rules.append(NodeRule(FitCode.NODE_AFFINITY, "Its nodeName", (equal_to({NODE_NAME: slim.node_name}),)))
        made = {text_at(claim, "name"): claim for claim in list_at(pod, "status", "resourceClaimStatuses")}
        return cls(
            requests=requests,
            limits=limits_of(slim),
            selector=strings_at(spec, "nodeSelector"),
            tolerations=tolerations_at(spec, "tolerations"),
            queue=labels.get(names.QUEUE_LABEL, ""),
            queue_priority=labels.get(names.PRIORITY_LABEL, ""),
            bounds={resource: (1, amount) for resource, amount in requests.items() if resource != PODS},
            priority_class=text_at(spec, "priorityClassName"),
            has_deadline=dig(spec, "activeDeadlineSeconds") is not None,
            has_several_containers=len(slim.containers or ()) + len(slim.init_containers or ()) > 1,
            unstated=unstated_amounts(spec),
            namespace=namespace,
            labels=labels,
            annotations=strings_at(pod, "metadata", "annotations"),
            node_rules=tuple(rules),
            affinity=affinity_terms(list_at(spec, "affinity", "podAffinity", REQUIRED), namespace, labels),
            anti_affinity=affinity_terms(list_at(spec, "affinity", "podAntiAffinity", REQUIRED), namespace, labels),
            spread=hard_spread(spec, labels),
            host_ports=host_ports_of(slim),
            claims=tuple(made.get(text_at(claim, "name"), claim) for claim in list_at(spec, "resourceClaims")),
        )

    @property
    def charged_by_queue(self) -> Amounts:
        return self.requests if self.queue_requests is None else self.queue_requests

    @property
    def devices(self) -> list[str]:
        return [resource for resource in self.requests if is_device(resource)]

    @property
    def node_affinity(self) -> tuple[Selector, ...]:
        """The pod's own required terms."""
        return next((rule.terms for rule in self.node_rules if rule.is_own_affinity), ())

    @property
    def label_keys(self) -> set[str]:
        """Those that decide whether it `accepts` a node."""
        return {*self.selector, *(key for rule in self.node_rules for key in rule.keys)}

    @property
    def has_pod_rules(self) -> bool:
        return bool(self.affinity or self.anti_affinity or self.spread or self.host_ports)

    @property
    def is_one_on_each_node(self) -> bool:
        on_hosts = (term for term in self.anti_affinity if term.topology_key == names.HOSTNAME_LABEL)
        return bool(self.host_ports) or any(selects(term.selector, self.labels) for term in on_hosts)

    @property
    def has_rules_beyond_a_node(self) -> bool:
        """Then an empty new node is not enough for it."""
        return bool(self.affinity or self.spread) or any(
            term.topology_key != names.HOSTNAME_LABEL for term in self.anti_affinity
        )

    def accepts(self, labels: Mapping[str, str], node_name: str = "") -> bool:
        return self.unmatched_key(labels) is None and all(rule.holds_for(labels, node_name) for rule in self.node_rules)

    def may_run_on(self, node: Node) -> bool:
        """By its labels and taints, whatever its size."""
        return self.accepts(node.labels, node.name) and not self.untolerated(node.taints)

    def tolerating_devices(self) -> Self:
        """As the ExtendedResourceToleration plugin would leave it."""
        given = tuple(map(Toleration.for_resource, filter(is_extended_resource, self.requests)))
        return replace(self, tolerations=self.tolerations + given)

    def untolerated(self, taints: Iterable[Taint]) -> list[Taint]:
        tolerations = self.tolerations + ALWAYS_TOLERATED
        return [taint for taint in taints if not any(toleration.tolerates(taint) for toleration in tolerations)]

    def unmatched_key(self, labels: Mapping[str, str]) -> str | None:
        for key, value in self.selector.items():
            if labels.get(key) != value:
                return key
        return None


class Effect(Enum):
    """What something that was not evaluated could do to the number of pods that are placed."""

    NONE = "it cannot keep the pods from starting, or tells only of objects that were not given to us"
    FEWER = "it may take nodes away, so we never say that the pods would start"
    ANY = "it may change the number either way, so there is no verdict"


class PodSet(Struct, frozen=True):
    """The pods of one template."""

    shape: PodShape
    count: int
    name: str = ""
    obstacles: tuple[Finding, ...] = ()
    unchecked: tuple[tuple[Finding, Effect], ...] = ()
    access_modes: Mapping[str, tuple[str, ...]] = {}
    """Of each claim that its template names."""
    profile: Profile | None = None
    min_count: int = 0
    """Kueue may admit it with as few pods as this. 0 if it may not."""
    together: int = 0
    """How many of its pods a quota lets go only as one group, with those of the other roles."""

    @property
    def all_obstacles(self) -> tuple[Finding, ...]:
        """What keeps its pods from starting whatever nodes there are."""
        selector, found = self.shape.selector, list(self.obstacles)
        for rule in (rule for rule in self.shape.node_rules if rule.contradicts(selector)):
            labels = listed(f"{key}={selector[key]}" for key in rule.keys if key in selector)
            message = f"{rule}, but its node selector has {labels}, so no node can ever match."
            found.append(Finding(rule.code, f"{message} Use another profile, or change one of the two."))
        return tuple(found)

    def with_rule(self, rule: NodeRule) -> Self:
        rules = (*self.shape.node_rules, rule) if rule.terms else self.shape.node_rules
        return replace(self, shape=replace(self.shape, node_rules=rules))

    def with_obstacle(self, code: FitCode, message: str) -> Self:
        return replace(self, obstacles=(*self.obstacles, Finding(code, message)))

    def with_unchecked(self, code: Gap, message: str, effect: Effect = Effect.FEWER) -> Self:
        """It rules out `ready`, unless the caller knows better."""
        return replace(self, unchecked=(*self.unchecked, (Finding(code, message), effect)))

    def not_evaluated(self, effect: Effect) -> list[Finding]:
        return [finding for finding, each in self.unchecked if each is effect]


def first_pods(pod_sets: Sequence[PodSet], pods: int) -> list[PodSet]:
    """So many of these sets' pods, in order. Any more than they have, such as a rollout's, count as the last set's."""
    taken = []
    for each in pod_sets:
        taken.append(replace(each, count=pods if each is pod_sets[-1] else min(each.count, pods)))
        pods -= taken[-1].count
    return taken
