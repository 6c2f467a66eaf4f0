"""Whether a workload could violate the guards, as CEL: `admission.guards` decides, and these may say yes too often.

Grants and profiles on a template count here for whoever asks. That is safe, because anyone's but a trusted operator's
are sent to us for having them.
"""

from collections.abc import Callable, Iterator
from functools import partial

from hwprofiles.engine.admission.guards import QUEUE_TOKEN, RUNTIME_CLASS_TOKEN
from hwprofiles.engine.admission.reservations import CLAIMS_TOKEN
from hwprofiles.engine.admission.reserved_taints import (
    are_queues_unreadable,
    flavor_grants,
    reserved_keys,
    tolerates_reserved,
)
from hwprofiles.engine.profiles.requirement import required_profile
from hwprofiles.engine.webhooks.budget import Budget
from hwprofiles.engine.workloads import cel
from hwprofiles.engine.workloads.cel import (
    FALSE,
    TRUE,
    all_of,
    any_of,
    field,
    is_one_of,
    let,
    negated,
    non_null,
    optional,
)
from hwprofiles.engine.workloads.claims import ASKING_ANNOTATIONS, IS_ANY_KAI_SHARE, KSERVE_CLASS, KSERVE_KIND
from hwprofiles.engine.workloads.kinds import Kind, TemplateRow
from hwprofiles.engine.workloads.template_cel import TemplateCel
from hwprofiles.model import names
from hwprofiles.model.cluster import RuntimeClass
from hwprofiles.model.dra import DeviceClass
from hwprofiles.model.kueue import LocalQueue, ResourceFlavor
from hwprofiles.model.node import NOT_READY, UNREACHABLE
from hwprofiles.model.settings import HAMI_SHARES
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.syntax import DEVICE_CLASS_PREFIX

_KEY, _VALUE, _EFFECT = (non_null("t", [name], "''") for name in ("key", "value", "effect"))
# `Toleration.__str__`, for the toleration `t` with the key `k`.
_TOKEN = (
    f"((t.?operator.orValue('') == 'Exists' ? (k == '' ? '*' : k) : k + '=' + {_VALUE})"
    f" + ({_EFFECT} == '' ? '' : ':' + t.effect))"
)
_IS_HAMI_SHARE = is_one_of("k", HAMI_SHARES)
_IS_PLAIN_COUNT = "(type(m[k]) == string ? m[k].matches('^[1-9][0-9]*$') : type(m[k]) == int && m[k] > 0)"


class GuardConditions:
    def __init__(self, snapshot: Snapshot, budget: Budget) -> None:
        settings = snapshot.settings
        self._is_required = required_profile(snapshot) != "Never"
        self._reserved = reserved = reserved_keys(snapshot)
        self.reserves_taints = bool(reserved)
        # Long lists are named once in each expression, however many templates its kind has.
        self._lists: dict[str, str] = {}

        # Any profile can make a class an accelerator, so every name of one may be an accelerator's.
        known = [each for each in settings.accelerator_patterns if not each.startswith(DEVICE_CLASS_PREFIX)]
        aliases = {each.extended_resource_name for each in snapshot.all(DeviceClass)} - {"", *known}
        possible = [*sorted(aliases), f"{DEVICE_CLASS_PREFIX}*"]
        fits = budget.fits("acceleratorResources", [*known, *possible])
        self._is_known_accelerator = cel.matches_any("k", known) if fits else FALSE
        may_be_accelerator = cel.matches_any("k", [*known, *possible]) if fits else TRUE
        self._may_be_asked_for = any_of(all_of(may_be_accelerator, "m[k] != '0'", "m[k] != 0"), _IS_HAMI_SHARE)

        keys, length = budget.beginnings_of("reservedTaints", reserved)
        self._lists["reserved"] = cel.texts(keys)
        self._is_reserved = "k in reserved"
        if length is not None:
            is_on_every_pod = is_one_of("k", (NOT_READY.key, UNREACHABLE.key))
            self._is_reserved = (
                f"((size(k) > {length} ? k.substring(0, {length}) : k) in reserved && !({is_on_every_pod}))"
            )

        classes = snapshot.all(RuntimeClass) if reserved else []
        harmless = (
            each.name for each in classes if not any(tolerates_reserved(item, reserved) for item in each.tolerations)
        )
        self._harmless_runtime_classes = budget.some_of("RuntimeClasses", sorted(harmless))
        tokens = {
            str(each)
            for flavor in snapshot.all(ResourceFlavor)
            for each in flavor.tolerations
            if tolerates_reserved(each, reserved)
        }
        self._flavor_tokens = budget.some_of("ResourceFlavors", sorted(tokens))
        self._queue_adds_toleration, self._queues_resources = (
            self._queues(snapshot, budget) if tokens else (FALSE, set())
        )
        if are_queues_unreadable(snapshot):
            self._queue_adds_toleration, self._queues_resources = "q != ''", {"pods"}

    def may_violate(self, kind: Kind) -> str:
        violates = in_any_template("object", kind, partial(self._violates, kind))
        for name, values in self._lists.items() if self._reserved else ():
            violates = let(name, f"dyn({values})", violates)
        return violates

    def surely_asks_for_accelerator(self, root: str, kind: Kind) -> str:
        """When in doubt it is false: a kind without a schema can hold null, or spell 0 in any way."""
        is_asked_for = all_of(self._is_known_accelerator, _IS_PLAIN_COUNT)
        return in_any_template(root, kind, lambda each: _has_device(each, is_asked_for))

    def may_ask_by_resource_name(self, kind: Kind) -> str:
        return in_any_template("object", kind, lambda each: _has_device(each, self._may_be_asked_for))

    def may_ask_for_accelerator(self, kind: Kind) -> str:
        """By name, or in any other way."""
        by_name = self.may_ask_by_resource_name(kind)
        return any_of(by_name, in_any_template("object", kind, partial(_asks_without_name, kind)))

    def _queues(self, snapshot: Snapshot, budget: Budget) -> tuple[str, set[str]]:
        """Whether the queue `q` could add a reserved toleration, and the resources for which one would.

        Queues go by name alone, since the same few names recur in every project.
        """
        queues = snapshot.all(LocalQueue)
        resources = {
            name: {
                resource
                for grant in flavor_grants(queue, snapshot)
                if tolerates_reserved(grant.toleration, self._reserved)
                for resource in grant.resources
            }
            for name, queue in {queue.cluster_queue: queue for queue in queues}.items()
        }
        tolerating = {queue.name for queue in queues if resources[queue.cluster_queue]}
        harmless = {queue.name for queue in queues} - tolerating
        asked = set[str]().union(*resources.values())
        asked |= HAMI_SHARES if names.NVIDIA_GPU in asked else set()
        asked = asked if budget.fits("ClusterQueues", asked) else {"pods"}
        if not tolerating:
            return FALSE, asked
        if len(tolerating) < len(harmless) and budget.fits("LocalQueues", tolerating):
            self._lists["queues"] = cel.texts(tolerating)
            return "q in queues", asked
        self._lists["queues"] = cel.texts(["", *budget.some_of("LocalQueues", sorted(harmless))])
        return "!(q in queues)", asked

    def _violates(self, kind: Kind, template: TemplateCel) -> str:
        is_unbound = f"{template.own_annotation(names.PROFILE_NAME)} == ''" if self._is_required else FALSE
        # A pod already has the tolerations that its resources bring.
        is_reserved = self._is_reserved if self._reserved and not kind.is_pod else FALSE
        brings_toleration = all_of(is_reserved, negated(_is_granted(template, "(k + ':NoSchedule')")))
        if names.NVIDIA_GPU in self._reserved and not kind.is_pod:
            is_granted = _is_granted(template, cel.text(f"{names.NVIDIA_GPU}:NoSchedule"))
            brings_toleration = any_of(brings_toleration, all_of(_IS_HAMI_SHARE, negated(is_granted)))
        return any_of(
            _has_device(template, any_of(all_of(self._may_be_asked_for, is_unbound), brings_toleration)),
            all_of(_asks_without_name(kind, template), is_unbound),
            *(self._bypasses_taints(kind, template) if self._reserved else ()),
        )

    def _bypasses_taints(self, kind: Kind, template: TemplateCel) -> Iterator[str]:
        is_granted = partial(_is_granted, template)
        from_queue = all_of(is_one_of("token", self._flavor_tokens), is_granted(cel.text(QUEUE_TOKEN)))
        is_ungranted = let("token", _TOKEN, negated(any_of(is_granted("token"), from_queue)))
        is_violation = let("k", _KEY, all_of(any_of("k == ''", self._is_reserved), is_ungranted))
        yield f"dyn({template.non_null_spec('tolerations', '[]')}).exists(t, {is_violation})"

        yield all_of("oldObject == null" if kind.is_pod else TRUE, template.non_null_spec("nodeName", "''") + " != ''")

        is_harmless = is_one_of("c", (*self._harmless_runtime_classes, ""))
        is_allowed = any_of(is_harmless, is_granted(f"({cel.text(RUNTIME_CLASS_TOKEN)} + c)"))
        yield let("c", template.non_null_spec("runtimeClassName", "''"), negated(is_allowed))

        if self._queue_adds_toleration != FALSE:
            labels = dict.fromkeys((optional("object", (*kind.queue_metadata, "labels")), *template.labels))
            queues = ", ".join(field(source, [names.QUEUE_LABEL], "''") for source in labels)
            always_asked = not self._queues_resources.isdisjoint(("pods", "cpu", "memory"))
            asks = TRUE if always_asked else _has_resource(template, is_one_of("k", self._queues_resources))
            yield all_of(
                f"[{queues}].exists(q, {self._queue_adds_toleration})", asks, negated(is_granted(cel.text(QUEUE_TOKEN)))
            )


def has_unnoted_claims(kind: Kind) -> str:
    def is_unnoted(template: TemplateCel) -> str:
        levels = (*template.annotations, optional("object", ("metadata", "annotations")))
        annotated = (cel.has_any_key(level, [KSERVE_CLASS]) for level in levels if kind.name == KSERVE_KIND)
        return all_of(any_of(_has_claims(template), *annotated), negated(_is_granted(template, cel.text(CLAIMS_TOKEN))))

    return in_any_template("object", kind, is_unnoted)


def in_any_template(root: str, kind: Kind, condition: Callable[[TemplateCel], str]) -> str:
    def holds(row: TemplateRow, anchor: str) -> str:
        return condition(TemplateCel(anchor, row))

    return any_of(*(cel.exists(root, row.anchor, partial(holds, row)) for row in kind.templates))


def _has_claims(template: TemplateCel) -> str:
    return f"size({template.non_null_spec('resourceClaims', '[]')}) > 0"


def _is_granted(template: TemplateCel, token: str) -> str:
    return f"{token} in {template.own_annotation(names.GRANTED)}.split(' ')"


def _has_device(template: TemplateCel, condition: str) -> str:
    return FALSE if condition == FALSE else _has_resource(template, all_of("k.contains('/')", condition))


def _asks_without_name(kind: Kind, template: TemplateCel) -> str:
    on_object = [] if kind.is_built_in else [optional("object", ("metadata", "annotations"))]
    levels = dict.fromkeys((*template.annotations, *on_object))
    in_annotations = (cel.has_any_key(level, ASKING_ANNOTATIONS, IS_ANY_KAI_SHARE) for level in levels)
    return any_of(_has_claims(template), *in_annotations)


def _has_resource(template: TemplateCel, condition: str) -> str:
    """The condition sees a resource's name as `k` and its amount as `m[k]`."""
    sides = ", ".join(non_null("r", [side], "{}") for side in ("limits", "requests"))
    return f"{template.resource_blocks}.exists(r, [{sides}].exists(m, m.exists(k, {condition})))"
