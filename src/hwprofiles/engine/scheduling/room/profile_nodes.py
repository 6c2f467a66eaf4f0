"""What one profile's status says about its nodes for one question, and what it hides."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeVar

from msgspec.structs import asdict, replace

from hwprofiles.engine.profiles.menu import scope_of
from hwprofiles.engine.scheduling.dra.requests import DeviceRequests
from hwprofiles.engine.scheduling.evaluation import SchedulingContext
from hwprofiles.engine.scheduling.room.anti_affinity import closed_to
from hwprofiles.engine.scheduling.room.labels import Label, LabelLookup
from hwprofiles.engine.scheduling.room.survey import HIDDEN, PublicNames, is_named_after_device
from hwprofiles.engine.scheduling.shape import ALWAYS_TOLERATED, PodShape
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_manifest import StoredStatus
from hwprofiles.model.profile_room import Holder, NodeGroup, ProfileRoom
from hwprofiles.model.selectors import Requirement, equal_to
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.taints import Taint

T = TypeVar("T")


class SeenGroup(NodeGroup, frozen=True, kw_only=True):
    """Nodes of one group that are also alike in all that the question is about."""

    labels: dict[str, str] = {}
    closed_to: tuple[tuple[str, Holder], ...] = ()
    """The `identity` of each pod that another pod's anti-affinity keeps out, and what that pod does."""


def identity(shape: PodShape) -> str:
    """The same for pods that no anti-affinity can tell apart."""
    return repr(sorted(shape.labels.items()))


def current_status(profile: Profile, snapshot: Snapshot) -> StoredStatus | None:
    stored = snapshot.get(StoredStatus, profile.name, profile.namespace)
    return stored if stored and stored.is_current else None


class ProfileNodes:
    """`profile` has its flavor's placement. `shapes` are the pods in question, and the placements of their profiles."""

    def __init__(
        self, profile: Profile, room: ProfileRoom, shapes: Sequence[PodShape], context: SchedulingContext
    ) -> None:
        self.profile, self.room, self._snapshot = profile, room, context.snapshot
        self.placement = placement_shape(profile)
        project = context.snapshot.get(Namespace, context.project or "")
        self._labels, self._new_labels = (
            LabelLookup(each, project, context.snapshot) for each in (room.labels, room.new_labels)
        )
        asked = [(rule.key, value) for shape in shapes for rule in _rules_of(shape) for value in rule.values]
        self._new_masks = self._new_labels.masks(asked)
        closed: dict[tuple[str, Holder], int] = {}
        self.may_close_more = False
        """Whether an anti-affinity that the status leaves out may apply to these pods."""
        for shape in (each for each in shapes if each.namespace):
            masks, may_be_more = closed_to(shape.labels, project, room.anti_affinity)
            closed |= {(identity(shape), holder): mask for holder, mask in masks.items() if mask}
            self.may_close_more |= may_be_more
        self.groups = list(self._seen(self._labels.masks(asked), closed))

    def _seen(self, labels: Mapping[Label, int], closed: Mapping[tuple[str, Holder], int]) -> Iterator[SeenGroup]:
        start, masks = 0, sorted({*labels.values(), *closed.values()})
        for group in self.room.nodes:
            parts = [((1 << group.count) - 1) << start]
            start += group.count
            for mask in masks:
                parts = [half for part in parts for half in (part & mask, part & ~mask) if half]
            whole = SeenGroup(**asdict(group))
            for part in parts:
                own = {**dict(_among(labels, part)), **self.profile.node_selector}
                yield replace(whole, count=part.bit_count(), labels=own, closed_to=tuple(_among(closed, part)))

    def labels_of_new(self, place: int) -> dict[str, str]:
        """Those of an entry of `new_nodes`."""
        return dict(_among(self._new_masks, 1 << place))

    @cached_property
    def _public(self) -> PublicNames:
        """The controller has not seen a profile that has no status yet."""
        snapshot = self._snapshot
        visible = (
            each for ns in scope_of(self.profile.namespace, snapshot.settings) for each in snapshot.all(Profile, ns)
        )
        return PublicNames.of((each for each in visible if current_status(each, snapshot)), snapshot)

    def shows(self, rule: Requirement) -> bool:
        return rule.key in self.profile.node_selector or (self._labels.shows(rule) and self._new_labels.shows(rule))

    def shows_labels_for(self, shape: PodShape) -> bool:
        return all(map(self.shows, _rules_of(shape)))

    def shows_devices_for(self, shape: PodShape) -> bool:
        requests = DeviceRequests(shape, self._snapshot)
        classes = {*requests.classes, *(each.alternatives[0].device_class for each in requests.by_name.values())}
        return classes.issubset(self.room.device_classes) and not (requests.allocated or shape.shared_gpus)

    def hides_taint_for(self, shape: PodShape, taint: Taint) -> bool:
        """Whether the pod may tolerate the real taint that stands behind this one."""
        named = (own for own in shape.tolerations if taint.value == HIDDEN and taint.key in (own.key, HIDDEN))
        return any((own.key, own.value) not in self._public.taints for own in named)

    def rules_out(self, shape: PodShape, group: SeenGroup) -> bool:
        """Whether the status proves that the pod cannot go there."""
        lacking = (rule for rule in equal_to(shape.selector) if not rule.holds_for(group.labels))
        taints = shape.tolerating_devices().untolerated(group.taints)
        return any(map(self.shows, lacking)) or not all(self.hides_taint_for(shape, each) for each in taints)

    def decided_for(self, shape: PodShape, groups: Sequence[SeenGroup]) -> list[SeenGroup]:
        """The groups whose made-up nodes take the pod exactly if the real ones do."""
        is_shown = self.shows_labels_for(shape) and self.shows_devices_for(shape)
        return [
            group
            for group in groups
            if (is_shown and not any(self.hides_taint_for(shape, each) for each in shape.untolerated(group.taints)))
            or self.rules_out(shape, group)
        ]

    def is_shared_with(self, other: "ProfileNodes", group: SeenGroup) -> bool | None:
        """Whether the other profile has the nodes of this group too. None if that is hidden."""
        settings = self._snapshot.settings
        closing = (each for each in group.taints if not is_named_after_device(each, group.allocatable, settings))
        group = replace(group, taints=tuple(closing))
        if self.rules_out(other.placement, group) or not group.allocatable.keys() >= {*other.room.needed}:
            return False
        return True if self.decided_for(other.placement, [group]) else None

    def is_tolerated_by(self, shape: PodShape) -> bool:
        return all(any(own.covers(given) for own in shape.tolerations) for given in self.profile.tolerations)

    def holds_all_nodes_for(self, shape: PodShape) -> bool:
        """Whether the pod can reach no node that the status leaves out."""
        for_devices = replace(shape, tolerations=()).tolerating_devices().tolerations
        usual = (*self.profile.tolerations, *ALWAYS_TOLERATED, *for_devices)
        tolerates_more = not all(any(given.covers(own) for given in usual) for own in shape.tolerations)
        is_selected = self.profile.node_selector.items() <= shape.selector.items()
        is_complete = self.room.is_complete and not (tolerates_more and self.room.has_tainted_nodes)
        is_selected &= shape.requests.keys() >= {*self.room.needed}
        return is_complete and is_selected and self.shows_devices_for(shape) and not shape.queue


def placement_shape(profile: Profile) -> PodShape:
    return PodShape(requests={}, selector=profile.node_selector, tolerations=profile.tolerations)


def _rules_of(shape: PodShape) -> Iterable[Requirement]:
    return *equal_to(shape.selector), *(each for rule in shape.node_rules for term in rule.terms for each in term)


def _among(masks: Mapping[T, int], nodes: int) -> Iterator[T]:
    return (key for key, mask in masks.items() if mask & nodes)
