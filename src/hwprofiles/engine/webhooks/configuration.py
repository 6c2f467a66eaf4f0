"""The `webhooks` of our two configurations, derived from Settings and the kinds that the cluster serves."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice

import msgspec
from msgspec import Struct

from hwprofiles.engine.admission.open_data_hub import THEIR_KINDS
from hwprofiles.engine.profiles.requirement import has_unlimited_template, required_profile, restricts_accelerators
from hwprofiles.engine.quotas.quota import has_default
from hwprofiles.engine.webhooks import quota_conditions
from hwprofiles.engine.webhooks.budget import Budget
from hwprofiles.engine.webhooks.conditions import Conditions, gpu_cluster_condition
from hwprofiles.engine.workloads.catalog import kinds_for
from hwprofiles.engine.workloads.cel import FALSE, all_of, negated
from hwprofiles.engine.workloads.kinds import Kind
from hwprofiles.model import names, syntax
from hwprofiles.model.api import FABRIC, HARDWARE_PROFILE, POD, SETTINGS, ApiKind
from hwprofiles.model.dra import DeviceClass, ResourceClaim, ResourceClaimTemplate
from hwprofiles.model.gpu_cluster import GPU_CLUSTER
from hwprofiles.model.objects import Json
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_annotations import BOOKKEEPING_ANNOTATIONS, SETTING_ANNOTATIONS
from hwprofiles.model.profile_quota import ProfileQuota
from hwprofiles.model.snapshot import Snapshot

MUTATE_PATH = "/mutate"
SWITCH_PATH = "/switch"
VALIDATE_PATH = "/validate"
GATE_PATH = "/gate"
GATED_PATH = "/gated"
BROAD_CONDITION = "may-need-hwprofiles"
"""The name of a condition that sends us more than it needs to, by which `doctor` knows one."""

_TIMEOUT_SECONDS = 5
_LONGEST_CONDITION = 100_000  # CEL's parser takes no more.
_LARGEST_CONFIGURATION = 1_400_000  # etcd takes 1.5 MiB.
_BUDGETS = (80_000, 40_000, 20_000, 10_000, 2_500)  # The last still holds every list that we ship.


class Endpoint(Struct, frozen=True):
    namespace: str
    service: str
    port: int
    ca_bundle: str
    """Base64."""


_WRITES = ("CREATE", "UPDATE")
_WITH_DELETION = (*_WRITES, "DELETE")
_SPEC_CHANGED = "oldObject == null || object.?spec != oldObject.?spec"
_ANNOTATION_CHANGED = (
    f"{list(SETTING_ANNOTATIONS)}.exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k])"
)
_KEY_ADDED = " || ".join(
    f"object.metadata.?{section}.orValue({{}}).exists(k, "
    f"!(k in oldObject.metadata.?{section}.orValue({{}})) && !(k in {list(BOOKKEEPING_ANNOTATIONS)}))"
    for section in ("annotations", "labels")
)


class Webhooks:
    """`served` has the plural of every workload kind that the cluster serves, by group and kind."""

    def __init__(
        self,
        snapshot: Snapshot,
        served: Mapping[tuple[str, str], str],
        endpoint: Endpoint,
        budget: Budget,
        *,
        own_condition: Callable[[Kind], bool],
    ) -> None:
        """Kinds without an `own_condition` share the one that is right for any."""
        self._snapshot = snapshot
        self._served = served
        self._endpoint = endpoint
        self._own_condition = own_condition
        self._conditions = Conditions(snapshot, budget)
        to_gate = quota_conditions.to_gate(snapshot, budget)
        self.broadened = budget.exceeded | (
            set() if all(map(own_condition, kinds_for(snapshot.settings).values())) else {"workloadKinds"}
        )
        """What the conditions do not spell out, so that they send us more than they need to."""
        self.mutating = [
            # A later webhook may change half of a Pod's request and limit, as Spark's does. We then derive ours again.
            hook | {"reinvocationPolicy": "IfNeeded" if hook["name"] == _hook_name("", POD.plural) else "Never"}
            for hook in (*self._for_workloads(MUTATE_PATH, self._conditions.to_mutate), *self._for_defaults())
        ]
        self.mutating[:0] = self._for_switches()
        # Last, so that it sees what a profile has given the pod.
        self.mutating += [hook | {"reinvocationPolicy": "IfNeeded"} for hook in self._for_quotas(GATE_PATH, to_gate)]
        gpu_clusters = gpu_cluster_condition(snapshot.system_namespace)
        self.validating = [
            *self._for_workloads(VALIDATE_PATH, self._conditions.to_validate),
            *self._for_quotas(GATED_PATH, all_of(negated(quota_conditions.HAS_GATE), to_gate)),
            self._for_reservations(),
            self._for_claim_templates(),
            # These fail open: an admin must be able to write them while we are down, and a broken one harms nobody.
            self._for_object(HARDWARE_PROFILE, f"{_SPEC_CHANGED} || {_ANNOTATION_CHANGED} || {_KEY_ADDED}"),
            self._for_object(SETTINGS, _SPEC_CHANGED),
            self._for_object(FABRIC, f"object == null || {_SPEC_CHANGED}", _WITH_DELETION),
            self._for_object(GPU_CLUSTER, gpu_clusters, _WITH_DELETION) | {"failurePolicy": "Fail"},
        ]

    @property
    def fits(self) -> bool:
        conditions = (hook["matchConditions"][0]["expression"] for hook in (*self.mutating, *self.validating))
        sizes = (len(msgspec.json.encode(hooks)) for hooks in (self.mutating, self.validating))
        return max(map(len, conditions)) <= _LONGEST_CONDITION and max(sizes) <= _LARGEST_CONFIGURATION

    def _for_workloads(self, path: str, condition_for: Callable[[Kind | None], str]) -> Iterator[Json]:
        others: list[Json] = []
        for key, kind in kinds_for(self._snapshot.settings).items():
            plural = self._served.get(key)
            resize = [f"{plural}/resize"] if kind.is_pod and path == VALIDATE_PATH else []
            rule = _rule(kind.api.group, [plural or kind.api.plural, *resize])
            if plural and self._own_condition(kind):
                yield self._workload_hook(_hook_name(kind.api.group, plural), path, [rule], condition_for(kind))
            elif plural or kind.api.plural:
                others.append(rule)
        # For a kind that is not installed, this covers the moment between its CRD's arrival and our noticing it.
        if others:
            yield self._workload_hook("other-kinds.hwprofiles.dev", path, others, condition_for(None))

    def _for_defaults(self) -> Iterator[Json]:
        """A match condition cannot read a namespace's labels, so these need a selector of their own."""
        for key, kind in kinds_for(self._snapshot.settings).items():
            if (plural := self._served.get(key)) and self._own_condition(kind):
                name, rules = f"default.{_hook_name(kind.api.group, plural)}", [_rule(kind.api.group, [plural])]
                hook = self._workload_hook(name, MUTATE_PATH, rules, self._conditions.to_default(kind))
                labelled = {"key": names.DEFAULT_PROFILE_LABEL, "operator": "Exists"}
                hook["namespaceSelector"]["matchExpressions"].append(labelled)
                yield hook

    def _for_switches(self) -> list[Json]:
        """It comes first, so that our main webhook's change has it called again. See `admission.open_data_hub`."""
        apis = [kind.api for kind in THEIR_KINDS if (kind.api.group, kind.name) in self._served]
        rules = [_rule(api.group, [api.plural], ["UPDATE"]) for api in apis]
        hook = self._workload_hook("switch.hwprofiles.dev", SWITCH_PATH, rules, self._conditions.to_switch())
        # A server of an earlier version lacks the path. The main webhook and the final check fail closed.
        return [hook | {"reinvocationPolicy": "IfNeeded", "failurePolicy": "Ignore"}] if rules else []

    def _for_quotas(self, path: str, condition: str) -> Iterator[Json]:
        if condition != FALSE:
            rule = _rule("", [POD.plural], ["CREATE"])
            yield self._workload_hook("quota.hwprofiles.dev", path, [rule], self._conditions.to_gate(condition))

    def _for_reservations(self) -> Json:
        """Without `requireProfile`, anyone can have the devices with no profile, so nobody need wait for us."""
        api = ResourceClaim.api
        rule = _rule(api.group, [f"{api.plural}/status"], ["UPDATE"])
        hook = self._workload_hook(_hook_name("", api.plural), VALIDATE_PATH, [rule], self._conditions.to_reserve())
        return hook | {"failurePolicy": "Ignore" if required_profile(self._snapshot) == "Never" else "Fail"}

    def _for_claim_templates(self) -> Json:
        """A template's spec is immutable, so replacing one ends with a creation."""
        api, condition = ResourceClaimTemplate.api, self._conditions.to_create_claim_template()
        rule = _rule(api.group, [api.plural], ["CREATE"])
        return self._workload_hook(_hook_name("", api.plural), VALIDATE_PATH, [rule], condition)

    def _workload_hook(self, name: str, path: str, rules: list[Json], condition: str) -> Json:
        exempt = sorted(filter(syntax.is_namespace_name, set(self._conditions.exempt)))
        selector = {"matchExpressions": [{"key": names.NAMESPACE_NAME_LABEL, "operator": "NotIn", "values": exempt}]}
        return self._hook(name, path, rules, condition, "Fail") | {"namespaceSelector": selector}

    def _for_object(self, api: ApiKind, condition: str, operations: Iterable[str] = _WRITES) -> Json:
        """For a kind that is no workload."""
        rule = _rule(api.group, [api.plural], operations) | {"scope": "*"}
        return self._hook(f"{api.plural}.hwprofiles.dev", VALIDATE_PATH, [rule], condition, "Ignore")

    def _hook(self, name: str, path: str, rules: list[Json], condition: str, failure_policy: str) -> Json:
        """With every default spelt out, so that it equals what the API server stores."""
        endpoint = self._endpoint
        service = {"namespace": endpoint.namespace, "name": endpoint.service, "port": endpoint.port, "path": path}
        return {
            "name": name,
            "clientConfig": {"service": service, "caBundle": endpoint.ca_bundle},
            "rules": rules,
            "matchConditions": [
                {"name": BROAD_CONDITION if self.broadened else "needs-hwprofiles", "expression": condition}
            ],
            "matchPolicy": "Equivalent",
            "namespaceSelector": {},
            "objectSelector": {},
            "failurePolicy": failure_policy,
            "timeoutSeconds": _TIMEOUT_SECONDS,
            "sideEffects": "NoneOnDryRun",
            "admissionReviewVersions": ["v1"],
        }


def read_of_profile(profile: Profile | None, snapshot: Snapshot) -> object:
    """All that the conditions take from a profile."""
    profile = profile or Profile(name="")
    devices = {allowed.resource for allowed in profile.ranges if "/" in allowed.resource}
    template = profile.claim_template if has_unlimited_template(profile, snapshot) else None
    is_gated = has_default(profile) or profile.has_audience or snapshot.all(ProfileQuota)
    guarded = devices if snapshot.all(DeviceClass) else None, template, restricts_accelerators(profile, snapshot)
    return guarded, profile if is_gated else None


def candidates(snapshot: Snapshot, served: Mapping[tuple[str, str], str], endpoint: Endpoint) -> Iterator[Webhooks]:
    """Webhooks within the API server's limits: the narrowest, and ever broader ones in case it refuses those."""
    # A configured kind has no plural of its own. Its paths are the admin's, so it is the first to be given up.
    for own_condition in (lambda _: True, lambda kind: bool(kind.api.plural), lambda _: False):
        attempts = (
            Webhooks(snapshot, served, endpoint, Budget(size), own_condition=own_condition) for size in _BUDGETS
        )
        yield from islice((webhooks for webhooks in attempts if webhooks.fits), 1)


def _rule(group: str, resources: list[str], operations: Iterable[str] = _WRITES) -> Json:
    return {
        "apiGroups": [group],
        "apiVersions": ["*"],
        "resources": resources,
        "operations": list(operations),
        "scope": "Namespaced",
    }


def _hook_name(group: str, plural: str) -> str:
    """It shows in every refusal, so it is short."""
    if group in ("", "apps", "batch"):
        return f"{plural}.hwprofiles.dev"
    name = f"{plural}.{group}.hwprofiles.dev"
    if syntax.is_object_name(f"default.{name}"):
        return name
    return f"{hashlib.sha256(name.encode()).hexdigest()[:12]}.hwprofiles.dev"
