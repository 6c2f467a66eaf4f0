"""Which profiles would admit a workload as its user wrote it. Every suggestion of a profile comes from here."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from operator import attrgetter

from hwprofiles.engine.admission.devices import Devices, most_by_resource
from hwprofiles.engine.admission.reserved_taints import granted_by, narrowed, reserved_keys, tolerates_reserved
from hwprofiles.engine.hardware.selection import ruled_out_by
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.profiles.menu_search import Check, by_name, search
from hwprofiles.engine.quotas.quota import Quotas
from hwprofiles.engine.workloads.amounts import Pair, default_of, default_within_pod
from hwprofiles.engine.workloads.claims import devices_of
from hwprofiles.engine.workloads.deadline import is_longer, max_runtime_for
from hwprofiles.engine.workloads.device_names import DeviceNames
from hwprofiles.engine.workloads.record import Applied, record_of
from hwprofiles.engine.workloads.templates import SIDES, Template, Workload
from hwprofiles.model.amounts import Phase, pod_total
from hwprofiles.model.cluster import RuntimeClass
from hwprofiles.model.kueue import LocalQueue
from hwprofiles.model.lazy import Lazy
from hwprofiles.model.names import CREATED_BY, HOSTNAME_LABEL
from hwprofiles.model.node import Node
from hwprofiles.model.objects import text_at
from hwprofiles.model.profile import Profile, Range
from hwprofiles.model.quantity import ZERO, Quantity
from hwprofiles.model.selectors import NODE_NAME, Selector, equal_to, node_affinity, selects
from hwprofiles.model.settings import Settings
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.syntax import is_extended_resource
from hwprofiles.model.taints import Toleration
from hwprofiles.model.text import listed, quoted

_MOST_SUGGESTIONS = 5
_NODE_KEYS = (HOSTNAME_LABEL, NODE_NAME)


def suitable_profiles(
    workload: Workload,
    project: str,
    snapshot: Snapshot,
    *,
    instead_of: Profile | None = None,
    templates: Sequence[Template] = (),
    any_hardware: bool = False,
    also: Sequence[Check] = (),
) -> Iterator[Profile]:
    """Best first: the successors of `instead_of`, then the menu's order. Each is found when it is asked for.

    It is about the templates that do work, unless others are given. A workload is GPU work if it asks for an
    accelerator or `instead_of` gives it one. `any_hardware` is for one of which that cannot be told. They must `also`
    pass the caller's own checks.
    """
    checks = [*_checks(workload, project, snapshot, instead_of, templates, any_hardware), *also]
    successors = menu.successors_of(instead_of, project, snapshot) if instead_of else []
    first = [each for each in successors if each != instead_of and _passes(each, checks, project, snapshot)]
    others = (each for each in search(project, checks, snapshot) if each != instead_of and each not in first)
    return chain(first, others)


def is_suitable(profile: Profile, workload: Workload, project: str, snapshot: Snapshot, *, any_hardware: bool) -> bool:
    """Whether it is one of the `suitable_profiles`."""
    return _passes(profile, _checks(workload, project, snapshot, None, (), any_hardware), project, snapshot)


def _passes(profile: Profile, checks: Sequence[Check], project: str, snapshot: Snapshot) -> bool:
    is_visible = profile.namespace in menu.scope_of(project, snapshot.settings)
    is_offered = is_visible and menu.is_offered(profile, project, None, snapshot)
    return is_offered and all(check.passes(profile) for check in checks)


def _checks(
    workload: Workload,
    project: str,
    snapshot: Snapshot,
    instead_of: Profile | None,
    templates: Sequence[Template],
    any_hardware: bool,
) -> list[Check]:
    """Those that rule out the most profiles at once come first."""
    record, names, quotas = record_of(workload), DeviceNames(snapshot), Quotas.shared(snapshot)
    needs = [
        _Needs(template, record.applied_to(template) if record else None, project, snapshot)
        for template in templates or [each for each in workload.templates if not each.coordinates]
    ]
    known = [instead_of] if instead_of else []
    asked = {name for each in needs for name in each.resources if names.is_accelerator(name, *known)}
    is_gpu_work = bool(asked or (instead_of and given_by_default(instead_of, project, snapshot)))

    def has_hardware(profile: Profile) -> bool:
        wanted = asked.union(name for each in needs for name in each.resources if names.is_accelerator(name, profile))
        given = given_by_default(profile, project, snapshot)
        if not wanted:
            return any_hardware or bool(given) == is_gpu_work
        ranges = [names.range_for(profile, name) for name in wanted]
        return all(ranges) and given <= {allowed.resource for allowed in filter(None, ranges)}

    def has_quota(profile: Profile) -> bool:
        limits = ((quota.names, quota.most(queued=quota.is_lent)) for quota in quotas.for_profile(profile, project))
        return all(most is None or each.count_of(counted) <= most for counted, most in limits for each in needs)

    return [
        Check(has_hardware, _hardware),
        Check(lambda profile: has_queue(profile, project, snapshot), _QUEUE),
        *(check for each in needs for check in each.checks()),
        Check(has_quota, by_name),
    ]


# What each check looks at in a profile.
_QUEUE, _VISIBILITY, _MAX_RUNTIME = map(attrgetter, ("queue", "visibility", "max_runtime"))


def _hardware(profile: Profile) -> Hashable:
    return *((each.resource, each.resource_type, bool(each.default)) for each in profile.ranges), profile.claim_template


def _bounds(profile: Profile, resource: str) -> Hashable:
    allowed = profile.range_of(resource)
    return allowed and (allowed.minimum, allowed.maximum)


def _sizes(profile: Profile) -> Hashable:
    amounts = (profile.default_limits, profile.default_per_accelerator, profile.max_per_accelerator)
    return profile.ranges, profile.claim_template, *(tuple(each.items()) for each in amounts)


def _selector(profile: Profile) -> Hashable:
    return tuple(profile.node_selector.items())


def _grants(profile: Profile) -> Hashable:
    return profile.tolerations, profile.queue, _hardware(profile)


def _placement(profile: Profile) -> Hashable:
    return _selector(profile), _grants(profile)


def has_queue(profile: Profile, project: str, snapshot: Snapshot) -> bool:
    """Its work would otherwise wait for ever, or without Kueue run on any node. True where we cannot tell."""
    is_unknown = snapshot.availability(LocalQueue) in (Availability.FORBIDDEN, Availability.NOT_GIVEN)
    return not profile.queue or is_unknown or snapshot.get(LocalQueue, profile.queue, project) is not None


def pick_one(profiles: Iterable[Profile], settings: Settings) -> str:
    """A sentence that names what to use instead."""
    offered: list[str] = []
    for name in (quoted(each.name) for each in profiles if quoted(each.name) not in offered):
        if len(offered) == _MOST_SUGGESTIONS:
            offered.append("another on the menu")
            break
        offered.append(name)
    return f"Use {listed(offered, 'or')}." if offered else f"Ask {settings.whom_to_ask} for a profile."


def or_use(template: Template, profile: Profile, project: str, snapshot: Snapshot) -> str:
    """The end of a sentence that names a profile which would admit what this one refuses."""
    others = suitable_profiles(template.workload, project, snapshot, instead_of=profile, templates=[template])
    if name := next((other.name for other in others if other.name != profile.name), None):
        return f", or use {quoted(name)}"
    return f", or ask {snapshot.settings.whom_to_ask} for another profile"


def given_by_default(profile: Profile, project: str, snapshot: Snapshot) -> set[str]:
    """A claim template counts as an accelerator of its own, unless we can see that it is for other devices."""
    is_accelerator = DeviceNames(snapshot).is_accelerator
    given = {each.resource for each in profile.ranges if each.default and is_accelerator(each.resource, profile)}
    if name := profile.claim_template:
        claimed = devices_of({"resourceClaimTemplateName": name}, (), project, snapshot)
        if any(is_accelerator(each.resource, profile) if each.resource else not given for each in claimed):
            given.add(name)
    return given


class _Needs(Devices):
    """A template less what its profile added."""

    def __init__(self, template: Template, applied: Applied | None, project: str, snapshot: Snapshot) -> None:
        super().__init__(template, None, project, snapshot)
        applied, amounts, main = applied or Applied("", ""), self.amounts, template.main_container()
        self._has_sidecars = len(amounts.by_container) > 1
        for container, pairs in amounts.by_container:
            added = applied if container.name == applied.container else applied.sidecars.get(container.name)
            for name, pair in list(pairs.items()) if added else ():
                ours = (added is not None and name in added.amounts(side) for side in SIDES)
                pairs[name] = Pair(*(None if is_ours else amount for amount, is_ours in zip(pair, ours, strict=True)))
        written = [
            (each, name, pair) for each, pairs in amounts.by_container for name, pair in pairs.items() if pair != Pair()
        ]
        self._own = {name: pair for each, name, pair in written if main and each.name == main.name}
        self._main_name = main.name if main else ""
        self._in_others = {name for each, name, pair in written if pair.most and each.name != self._main_name}
        self._unlimited = {name for _, name, pair in written if name in ("cpu", "memory") and pair.limit == ZERO}
        self._totals = {name: amounts.most(name) for name in (*(name for _, name, _ in written), *amounts.pod_level)}
        our_claims = applied.claims.values()
        own_claims = (each for each in self.claimed if each.resource and each.claim_template not in our_claims)
        self._claimed = most_by_resource(own_claims)
        self.resources = {*(name for name, total in self._totals.items() if total), *self._claimed}
        self._has_own_deadline = not applied.added_deadline
        selector = {key: value for key, value in template.node_selector.items() if key not in applied.node_selector}
        self._selector = selector | applied.displaced_selector
        self._affinity = node_affinity(template.spec.map())
        # On a stored pod, nodeName is the scheduler's choice.
        is_placed = template.kind.is_pod and text_at(template.workload.manifest, "metadata", "uid")
        self._node_name = "" if is_placed else text_at(template.spec.get(), "nodeName")
        self._tolerations = [
            *(each for each in template.tolerations if each not in applied.tolerations),
            *applied.displaced_tolerations,
        ]

    def count_of(self, resources: frozenset[str]) -> int:
        named = (total.units for name, total in self._totals.items() if name in resources)
        return sum(named) + sum(most or 0 for name, most in self._claimed.items() if name in resources)

    def checks(self) -> Iterator[Check]:
        yield Check(lambda profile: profile.serves(self.template.purpose), _VISIBILITY)
        yield Check(self._takes_accelerators, _hardware)
        # `_fits_ranges` implies these. It also looks at the defaults, in which far more profiles differ.
        for name in (each for each in self._own if not self._claimed and len(self.names.names_of(each)) == 1):
            yield Check(partial(self._is_within_bounds, name), _bounds, (name,))
        yield Check(self._grants_tolerations, _grants)
        yield Check(self._fits_deadline, _MAX_RUNTIME)
        yield Check(self._fits_nodes, _selector, question=(tuple(self._selector.items()), self._affinity))
        yield Check(self._reaches_pinned_node, _placement)
        yield Check(self._fits_ranges, _sizes)

    def _takes_accelerators(self, profile: Profile) -> bool:
        in_sidecar = any(self.names.is_accelerator(name, profile) for name in self._in_others)
        return not in_sidecar and (self.template.row.takes_claims or not profile.claim_template)

    def _is_within_bounds(self, resource: str, profile: Profile) -> bool:
        allowed = profile.range_of(resource)
        return not allowed or all(allowed.allows(amount) for amount in self._own[resource] if amount is not None)

    def _grants_tolerations(self, profile: Profile) -> bool:
        """`guards` would refuse those for a reserved taint that it neither covers nor narrows, and any nodeName."""
        reserved, spec = reserved_keys(self.snapshot), self.template.spec.map()
        if not reserved:
            return True
        if self._node_name:
            return False
        granted = granted_by(profile, self.project, self.snapshot)
        runtime_class = self.snapshot.get(RuntimeClass, text_at(spec, "runtimeClassName"))
        asked = [own for own in self._tolerations if own.effect or not own.key or not narrowed(own, granted)]
        if not self.template.kind.is_pod:  # The API server may add these to its pods.
            asked += map(Toleration.for_resource, filter(is_extended_resource, self._totals))
        asked += runtime_class.tolerations if runtime_class else ()
        return all(any(each.covers(own) for each in granted) for own in asked if tolerates_reserved(own, reserved))

    def _fits_deadline(self, profile: Profile) -> bool:
        seconds = max_runtime_for(self.template, profile, self.template.annotation(CREATED_BY))
        return not (self._has_own_deadline and is_longer(self.template, seconds))

    def _fits_ranges(self, profile: Profile) -> bool:
        totals: dict[str, Quantity] = {}
        own: dict[str, list[Quantity]] = {}
        for name, total in self._totals.items():
            if allowed := self.names.range_for(profile, name):
                totals[allowed.resource] = totals.get(allowed.resource, ZERO) + total
                own[allowed.resource] = [amount for amount in self._own.get(name, Pair()) if amount is not None]
        for name, most in self._claimed.items():
            if allowed := self.names.range_for(profile, name):
                if most is None:
                    return False
                totals[allowed.resource] = totals.get(allowed.resource, ZERO) + Quantity.from_units(most)
                own[allowed.resource] = [totals[allowed.resource]]
        sized = self.snapshot.settings.sized(profile, totals)
        for allowed in sized.ranges:
            total, amounts = totals.get(allowed.resource, ZERO), own.get(allowed.resource, [])
            if total and not amounts and allowed.resource in ("cpu", "memory"):
                total, amounts = self._with_default(allowed, sized)
            allowance = self.snapshot.settings.allowance(allowed.resource) if self._has_sidecars else ZERO
            if not all(map(allowed.allows, amounts)) or self._is_above(total, allowed, allowance):
                return False
            needs_name = allowed.default and allowed.resource not in totals and not profile.claim_template
            if needs_name and self.names.to_write(allowed.resource) is None:
                return False
        return True

    def _with_default(self, allowed: Range, profile: Profile) -> tuple[Quantity, list[Quantity]]:
        """The pod's total and the main container's amounts, where the user left those out but wrote others."""
        resource, amounts = allowed.resource, self.amounts
        default = default_within_pod(amounts, resource, default_of(allowed, profile))
        shares = [(each.phase, pairs[resource].most) for each, pairs in amounts.by_container if resource in pairs]
        total = pod_total([*shares, (Phase.RUNNING, default.most)], ZERO)
        return max(total, amounts.most(resource)), [amount for amount in default if amount is not None]

    def _is_above(self, total: Quantity, allowed: Range, allowance: Quantity) -> bool:
        """A limit of 0 is none, and a sidecar without a limit needs room for one."""
        resource = allowed.resource
        if allowed.maximum is None:
            return False
        if resource not in ("cpu", "memory") or self.amounts.pod_level.get(resource, Pair()).limit:
            return total > allowed.maximum + allowance
        needs_room = self.template.row.takes_sidecar_limits and any(
            each.name != self._main_name and each.phase is not Phase.INIT and not pairs.get(resource, Pair()).most
            for each, pairs in self.amounts.by_container
        )
        room = allowed.maximum + allowance
        return resource in self._unlimited or total > room or (needs_room and total == room)

    def _fits_nodes(self, profile: Profile) -> bool:
        labels = profile.node_selector
        terms = [tuple(rule for rule in term if rule.key in labels) for term in self._affinity]
        agrees = all(labels.get(key, value) == value for key, value in self._selector.items())
        return agrees and (not terms or any(selects(term, labels) for term in terms))

    def _reaches_pinned_node(self, profile: Profile) -> bool:
        """True also where it is pinned to no node, or to one that we cannot see."""
        if not self._pinned:
            return True
        tolerations = (*self._tolerations, *granted_by(profile, self.project, self.snapshot))

        def is_reached(node: Node) -> bool:
            lasting = (taint for taint in node.taints if not taint.transient_state)
            is_tolerated = all(any(each.tolerates(taint) for each in tolerations) for taint in lasting)
            return is_tolerated and profile.node_selector.items() <= node.labels.items()

        return any(map(is_reached, self._pinned))

    @Lazy
    def _pinned(self) -> list[Node]:
        """The nodes that it names in `nodeName`, its selector or its affinity."""
        own = equal_to(self._selector)
        if self._node_name:
            own += equal_to({NODE_NAME: self._node_name})
        pinned: list[Node] = []
        for term in [(*own, *term) for term in self._affinity] or [own]:
            rule = next((rule for rule in term if rule.key in _NODE_KEYS and rule.operator == "In"), None)
            if rule is None:
                return []
            named = list(filter(None, (self.snapshot.get(Node, name) for name in rule.values)))
            # Some clouds give a node a host name that differs from its name.
            pinned += named or (node for node in self.snapshot.all(Node) if rule.holds_for(node.labels))
        return pinned


def other_hardware(template: Template, profile: Profile, snapshot: Snapshot) -> Selector:
    """The template's requirements that rule the profile's nodes out. Empty if they do not."""
    resources, affinity = (each.resource for each in profile.ranges), node_affinity(template.spec.map())
    return ruled_out_by(template.node_selector, affinity, profile.node_selector, resources, snapshot)
