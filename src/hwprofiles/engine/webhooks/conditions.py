"""The match conditions that decide, inside the API server, whether a request needs us at all.

They may send more than the engine objects to, never less. What they hold back goes on while we are down.
"""

from functools import partial

from hwprofiles.engine.admission import fields, trust
from hwprofiles.engine.admission.checked import IS_CHECKED
from hwprofiles.engine.admission.children import COMPLETED_KINDS, QUEUED_KINDS
from hwprofiles.engine.admission.open_data_hub import SWITCHING
from hwprofiles.engine.admission.pod_metadata import OUR_ANNOTATIONS, OUR_LABELS
from hwprofiles.engine.profiles.exemption import exempt_patterns
from hwprofiles.engine.profiles.requirement import required_profile, with_unlimited_template
from hwprofiles.engine.webhooks.budget import Budget
from hwprofiles.engine.webhooks.guard_conditions import GuardConditions, has_unnoted_claims, in_any_template
from hwprofiles.engine.workloads import cel
from hwprofiles.engine.workloads.catalog import KINDS, kinds_for
from hwprofiles.engine.workloads.cel import FALSE, TRUE, all_of, any_of, field, is_one_of, let, negated, optional
from hwprofiles.engine.workloads.claims import ASKING_ANNOTATIONS, has_kai_share
from hwprofiles.engine.workloads.kinds import Kind, PassesOn, TemplateRow
from hwprofiles.engine.workloads.template_cel import TemplateCel
from hwprofiles.model import names
from hwprofiles.model.api import FABRIC, HARDWARE_PROFILE
from hwprofiles.model.dra import DeviceClass
from hwprofiles.model.gpu_cluster import FINALIZER
from hwprofiles.model.names import SERVICE_ACCOUNT_PREFIX
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot

_USER = "request.userInfo.username"
_IS_CREATE = "oldObject == null"
_OWNERS = "object.metadata.?ownerReferences.orValue([])"
_IS_OWNERLESS = any_of(f"size({_OWNERS}) == 0", f"{_USER}.contains('{trust.IN_KUEUES_USER_NAME}')")
_WATCHED_ANNOTATIONS = (*fields.ANNOTATIONS, *OUR_ANNOTATIONS, names.PURPOSE, names.REFRESH)
_DAY = "((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_SURELY_A_TIME = f"^2[0-9]{{3}}-{_DAY}T([01][0-9]|2[0-3])(:[0-5][0-9]){{2}}(Z|[-+](0[0-9]|1[0-4]):[0-5][0-9])$"
_WATCHED_LABELS = (*fields.LABELS, *OUR_LABELS)


class Conditions:
    """Each is one expression with its cheapest test first, because the API server evaluates every condition."""

    def __init__(self, snapshot: Snapshot, budget: Budget) -> None:
        settings = snapshot.settings
        self._required = required_profile(snapshot)
        self._guards = GuardConditions(snapshot, budget)
        self.exempt = budget.some_of("exemptNamespaces", exempt_patterns(snapshot))
        # Whole names are in the namespace selector.
        self._is_exempt = cel.matches_any("request.namespace", (each for each in self.exempt if each.endswith("*")))
        is_kubernetes = cel.matches_any(_USER, (*trust.KUBERNETES_CONTROLLERS, f"{trust.KUBELET_PREFIX}*"))
        self._is_in_scope = negated(any_of(is_kubernetes, self._is_exempt))
        self._unlimited_classes = budget.some_of("DeviceClasses", _unlimited_classes(snapshot))
        templates = {profile.claim_template or "" for profile in with_unlimited_template(snapshot)}
        fits = budget.fits("ResourceClaimTemplates", templates)
        self._is_reserved_template = is_one_of("object.metadata.name", templates) if fits else TRUE
        self._profile_namespaces = ("request.namespace", *map(cel.text, settings.global_namespaces[:1]))
        is_local = f"{_USER}.startsWith('{SERVICE_ACCOUNT_PREFIX}' + request.namespace + ':')"
        trusted = budget.some_of("trustedControllers", trust.trusted_users(settings))
        self._is_listed = all_of(cel.matches_any(_USER, trusted), negated(is_local))
        checked = budget.some_of("workloadKinds", [f"{kind}.{group}" for group, kind in kinds_for(settings)])
        is_checked_child = all_of(_has_owner(checked), *(_is_read_in(kind) for kind in KINDS if kind.wraps))
        self._is_trusted_operator = all_of("listed", any_of(negated(_IS_CREATE), is_checked_child))

    def to_gate(self, is_counted: str) -> str:
        """Unlike the others, this holds for Kubernetes' own controllers too. A kubelet's mirror pod runs already."""
        return all_of(
            is_counted, negated(any_of(cel.matches_any(_USER, [f"{trust.KUBELET_PREFIX}*"]), self._is_exempt))
        )

    def to_mutate(self, kind: Kind | None) -> str:
        """With no kind, a condition that is right for any, at the price of more calls."""
        is_checked = let("listed", self._is_listed, negated(self._is_trusted_operator))
        if kind is None:
            return all_of(self._is_in_scope, is_checked)
        is_guarded = self._required != "Never"
        if kind.wraps:  # A trusted operator's may hold claims to note, which no condition can find there.
            may_be_child = any_of(_IS_CREATE, negated(_IS_OWNERLESS)) if is_guarded else FALSE
            return all_of(_is_changed(kind), self._is_in_scope, any_of(is_checked, may_be_child))
        # A pod that is restored from a backup loses its nodeName. The guards would send it to us anyway.
        is_placed = (
            f"{_IS_CREATE} && has(object.spec.nodeName)" if kind.is_pod and self._guards.reserves_taints else FALSE
        )
        # What `admission.children` completes.
        once, partly = (_has_owner(_kinds_that(each)) for each in (PassesOn.METADATA_ONCE, PassesOn.NOT_TO_ALL))
        once, partly = (all_of(negated(_IS_CREATE), once), partly) if kind.name in COMPLETED_KINDS else (FALSE, FALSE)
        is_queued = kind.name in QUEUED_KINDS
        lacks_queue = all_of(_IS_CREATE, _has_owner(_kinds_that(PassesOn.NOT_THE_QUEUE))) if is_queued else FALSE
        asks = self._guards.may_ask_by_resource_name(kind) if is_guarded and partly != FALSE else FALSE
        # What `admission.reservations` notes. Kueue's updates of a job or a pod are left alone.
        is_unnoted = "unnoted" if is_guarded else FALSE
        is_child = all_of(is_unnoted, _IS_CREATE if kind.is_pod else any_of(_IS_CREATE, negated(_IS_OWNERLESS)))
        concerns_us = any_of(_is_or_was_ours(kind), is_placed, once, all_of(partly, asks), is_unnoted)
        is_ours_to_change = any_of(is_checked, once, partly, lacks_queue, is_child)
        needs_us = all_of(concerns_us, _is_changed(kind), self._is_in_scope, is_ours_to_change)
        return let("unnoted", has_unnoted_claims(kind), needs_us) if is_guarded else needs_us

    def to_default(self, kind: Kind) -> str:
        """For a project with a default profile: it newly asks for an accelerator, and we have not seen it."""
        # Only the engine can tell what claims are for, so any change of them counts.
        is_same = all_of(
            *(cel.same("object", "oldObject", row.anchor, partial(_asked_for, row=row)) for row in kind.templates)
        )
        is_not_first = any_of(is_same, self._guards.surely_asks_for_accelerator("oldObject", kind))
        is_unseen = negated(f"object.metadata.?annotations[?'{names.RECORD}'].hasValue()")
        may_ask = self._guards.may_ask_for_accelerator(kind)
        return all_of(is_unseen, may_ask, any_of(_IS_CREATE, negated(is_not_first)), self.to_mutate(None))

    def to_switch(self) -> str:
        """An update may give a bound workload another profile. The annotation brings it here a second time."""
        keys = cel.texts((names.PROFILE_NAME, names.PROFILE_NAMESPACE, names.REFRESH))
        new, old = (f"{side}.metadata.?annotations" for side in ("object", "oldObject"))
        is_changed = f"{old}[?'{names.PROFILE_NAME}'].hasValue() && {keys}.exists(k, {new}[?k] != {old}[?k])"
        return all_of(any_of(is_changed, f"{new}[?'{SWITCHING}'].hasValue()"), self.to_mutate(None))

    def to_validate(self, kind: Kind | None) -> str:
        is_pod = kind is not None and kind.is_pod
        is_left_to_operator = all_of("listed", negated(_IS_CREATE), TRUE if is_pod else _IS_OWNERLESS)
        if kind is None:
            return all_of(self._is_in_scope, let("listed", self._is_listed, negated(is_left_to_operator)))
        if kind.wraps:
            return all_of(_is_changed(kind), self.to_validate(None))
        must_be_bound = TRUE if self._required == "Always" else _is_or_was_ours(kind)
        concerns_us = any_of(all_of(must_be_bound, negated(self._is_trusted_operator)), self._guards.may_violate(kind))
        return all_of(
            negated(IS_CHECKED) if is_pod else TRUE,
            let("listed", self._is_listed, all_of(concerns_us, negated(is_left_to_operator))),
            self._is_in_scope,
            _is_changed(kind),
        )

    def to_reserve(self) -> str:
        """A claim is being reserved for a pod, and may be for an accelerator or a class that a profile limits."""
        new, old = (f"{side}.?status.?reservedFor.orValue([])" for side in ("object", "oldObject"))
        alternatives = "(has(r.firstAvailable) ? dyn(r.firstAvailable) : [has(r.exactly) ? dyn(r.exactly) : dyn(r)])"
        is_limited = negated(is_one_of("a.deviceClassName", self._unlimited_classes))
        return all_of(
            f"{new}.exists(user, !(user in {old}))",
            f"object.spec.?devices.?requests.orValue([]).exists(r, {alternatives}.exists(a, {is_limited}))",
            negated(self._is_exempt),
        )

    def to_create_claim_template(self) -> str:
        """A profile would pass the template as it stands, and the user may not write profiles.

        The API server allows a condition two checks of rights. Those of the whole cluster count in either namespace.
        """
        profiles = f"authorizer.group('{HARDWARE_PROFILE.group}').resource('{HARDWARE_PROFILE.plural}')"
        may_write = (f"{profiles}.namespace({each}).check('create').allowed()" for each in self._profile_namespaces)
        return all_of(self._is_reserved_template, negated(self._is_exempt), negated(any_of(*may_write)))


def _unlimited_classes(snapshot: Snapshot) -> list[str]:
    classes = snapshot.all(DeviceClass)
    listed = {allowed.resource for profile in snapshot.all(Profile) for allowed in profile.ranges} if classes else ()
    return sorted(
        each.name
        for each in classes
        if not any(name in listed or snapshot.settings.is_accelerator(name) for name in each.resource_names)
    )


def _has_owner(kinds: list[str]) -> str:
    owner = "(r.kind + '.' + (r.apiVersion.contains('/') ? r.apiVersion.split('/')[0] : ''))"
    return f"{_OWNERS}.exists(r, {is_one_of(owner, kinds)})"


def _is_read_in(wrapper: Kind) -> str:
    """It is no component of such a wrapper, or of a kind that we read there."""
    wrapped = [f"{kind.name}.{kind.api.group}" for kind in wrapper.wraps]
    is_read = is_one_of("(request.kind.kind + '.' + request.kind.group)", wrapped)
    return any_of(is_read, negated(_has_owner([f"{wrapper.name}.{wrapper.api.group}"])))


def _kinds_that(passes_on: PassesOn) -> list[str]:
    return [f"{kind.name}.{kind.api.group}" for kind in KINDS if kind.passes_on is passes_on]


def _is_or_was_ours(kind: Kind) -> str:
    """It names a profile, or has an annotation or a label that only we may write."""

    def is_ours(annotations: list[str], labels: list[str]) -> str:
        names_profile = f"{field('entries', [names.PROFILE_NAME], repr(''))} != ''"
        return any_of(
            *(cel.has_any_key(each, OUR_ANNOTATIONS, names_profile) for each in annotations),
            *(cel.has_any_key(each, OUR_LABELS) for each in labels),
        )

    on_object = FALSE if not kind.templates[0].anchor else is_ours([optional("o", ("metadata", "annotations"))], [])
    in_templates = in_any_template("o", kind, lambda template: is_ours(template.annotations, template.labels))
    return f"[object, oldObject].exists(o, o != null && {any_of(on_object, in_templates)})"


def _is_changed(kind: Kind) -> str:
    """New, or with another binding, record, amounts or placement. Scaling or a finalizer's removal is neither."""

    def on_object(root: str) -> str:
        annotations = optional(root, ("metadata", "annotations"))
        labels = optional(root, (*kind.queue_metadata, "labels"))
        parts = [f"annotations.map(k, {annotations}[?k])", f"{cel.texts(fields.LABELS)}.map(k, {labels}[?k])"]
        if not kind.is_built_in:
            parts.append(has_kai_share(annotations))
        if kind.is_pod:
            parts.append(optional(annotations, [names.HUB_USER]))
        if kind.has_time_limit:
            # A workbench can be extended while we are down, since a valid time changes nothing here.
            stop_at = f"dyn({cel.non_null(annotations, [names.STOP_AT], repr(''))})"
            parts.append(f"[{stop_at}].map(t, t.matches('{_SURELY_A_TIME}') ? '' : t)")
        return _listed(parts)

    is_same = all_of(
        cel.same("object", "oldObject", (), on_object),
        *(cel.same("object", "oldObject", row.anchor, partial(_watched, row=row)) for row in kind.templates),
        # A component can have any shape, so every new or changed one is sent to us.
        cel.same("object", "oldObject", kind.components, lambda component: component) if kind.wraps else TRUE,
    )
    with_keys = let(
        "annotations", cel.texts(_WATCHED_ANNOTATIONS), let("labels", cel.texts(_WATCHED_LABELS), negated(is_same))
    )
    return any_of(_IS_CREATE, with_keys)


def _watched(anchor: str, row: TemplateRow) -> str:
    if row.overrides_workers:
        return anchor  # Much in a patch decides whose pods it goes to.
    template = TemplateCel(anchor, row)
    parts = [
        *(f"annotations.map(k, {level}[?k])" for level in template.annotations),
        *(f"labels.map(k, {level}[?k])" for level in template.labels),
        *(expression for watched in fields.WATCHED for expression in watched.cel(template)),
        *template.identity,
        *([optional("o", row.works_when)] if row.works_when else []),
    ]
    return _listed(parts)


def _asked_for(anchor: str, row: TemplateRow) -> str:
    template = TemplateCel(anchor, row)
    levels = dict.fromkeys((*template.annotations, optional("o", ("metadata", "annotations"))))
    annotations = (f"{cel.texts(ASKING_ANNOTATIONS)}.map(k, {level}[?k])" for level in levels)
    return _listed(
        [template.resource_blocks, *template.spec("resourceClaims"), *annotations, *map(has_kai_share, levels)]
    )


def _listed(parts: list[str]) -> str:
    """Kubernetes wants all items of a list literal to have one type."""
    return f"[{', '.join(f'dyn({part})' for part in parts)}]"


# A project that is being deleted takes its clusters with it, running work or not.
_NAMESPACE_CLEANERS = (
    "system:kube-controller-manager",
    f"{SERVICE_ACCOUNT_PREFIX}kube-system:namespace-controller",
    f"{SERVICE_ACCOUNT_PREFIX}kube-system:generic-garbage-collector",
)
_IS_PLATFORM_ADMIN = f"authorizer.group('{FABRIC.group}').resource('{FABRIC.plural}').check('update').allowed()"


def gpu_cluster_condition(system_namespace: str) -> str:
    controller = f"{SERVICE_ACCOUNT_PREFIX}{system_namespace}:hwprofiles-controller"
    had, has = (f"'{FINALIZER}' in {side}.metadata.?finalizers.orValue([])" for side in ("oldObject", "object"))
    return all_of(
        negated(is_one_of("request.userInfo.username", (controller, *_NAMESPACE_CLEANERS))),
        any_of(
            "request.operation != 'UPDATE'",
            "object.spec != oldObject.spec",
            all_of(had, negated(has), negated(_IS_PLATFORM_ADMIN)),
        ),
    )
