"""What would start in place of a workload that does not: less of the same, or another profile.

Each is really admitted by the engine, and then predicted.
"""

import dataclasses
from collections.abc import Collection, Iterable
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from hwprofiles.engine.admission.suitable import suitable_profiles
from hwprofiles.engine.scheduling.evaluation import SchedulingContext
from hwprofiles.engine.scheduling.pod_sets import as_pod, pod_set_of, pod_sets_of
from hwprofiles.engine.scheduling.predict import predict_pods
from hwprofiles.engine.scheduling.prediction import UNLIMITED, Size, Verdict
from hwprofiles.engine.scheduling.profile_fit import fit
from hwprofiles.engine.scheduling.quota import with_quota_returned
from hwprofiles.engine.scheduling.shape import first_pods
from hwprofiles.engine.simulation.rebind import as_written, is_bound_to, moved_templates, rebound
from hwprofiles.engine.simulation.simulation import Simulation, Submission
from hwprofiles.engine.workloads.amounts import pairs_at
from hwprofiles.engine.workloads.binding import ProfileName
from hwprofiles.engine.workloads.kinds import Fixed
from hwprofiles.engine.workloads.templates import SIDES, Workload
from hwprofiles.model.amounts import PODS, Amounts, as_quantity, count, greater_of
from hwprofiles.model.finding import Finding
from hwprofiles.model.objects import Json
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot


class Alternative(Struct, frozen=True):
    """Another profile, which would admit the workload and on which all its pods would start."""

    name: str
    namespace: str
    verdict: str
    fits_now: int | None
    """How many pods of the profile's default size fit."""
    size: Size
    """What its largest pod would have there."""
    fits_as_written: int | None
    """How many pods of its last template fit now, with their own amounts. None if that cannot be evaluated."""
    smaller: Size | None = None
    """Set if it starts there only once no pod asks for more than this."""
    must_be_recreated: bool = False
    not_considered: tuple[Finding, ...] = ()


def ways_out(
    simulation: Simulation, workload: Workload, current: Profile | None, among: Iterable[Profile] | None = None
) -> tuple[Alternative | None, tuple[Alternative, ...]]:
    """The same with less, and the other profiles. Those that need a smaller size or a new node come last.

    It tries all the suitable profiles, unless some are given.
    """
    snapshot, search = simulation.snapshot, _Search(simulation, workload)
    smaller = search.offer(workload, current, None)
    written, source = as_written(workload, current), ProfileName(current.namespace, current.name) if current else None
    titles = {template.title for template in moved_templates(written, source, snapshot)}
    profiles = suitable_profiles(written, simulation.project, snapshot, instead_of=current) if among is None else among
    offers = (search.offer(rebound(written, profile, snapshot, source), profile, titles) for profile in profiles)
    others = sorted(filter(None, offers), key=lambda other: (other.verdict != Verdict.READY, other.smaller is not None))
    return smaller if smaller and smaller.smaller and smaller.verdict == Verdict.READY else None, tuple(others)


class _Search:
    def __init__(self, simulation: Simulation, workload: Workload) -> None:
        self._simulation = simulation
        self._workload = workload
        self._project, self._snapshot = simulation.project, simulation.snapshot
        waiting = (simulation.capacity.waiting.get((self._project, name)) for name in simulation.own_pods)
        own = list(filter(None, waiting))
        self._capacity = simulation.capacity.without(own) if own else simulation.capacity

    def offer(self, edited: Workload, profile: Profile | None, moved: Collection[str] | None) -> Alternative | None:
        """`moved` has the titles of the templates that must end up on the profile. It is None for its own profile."""
        smaller = None
        # Its old pods may be in the way of a rolling update. Recreating it is better than making it smaller.
        for as_new in (False, True):
            submitted = self._submit(edited.manifest, as_new)
            found = self._offer_by(edited, submitted, profile, moved)
            if found and (moved is None or found.smaller is None):
                return found
            smaller = smaller or found
            if submitted.is_new or not self._simulation.own_pods:
                break
        return smaller

    def _offer_by(
        self, edited: Workload, submitted: Submission, profile: Profile | None, moved: Collection[str] | None
    ) -> Alternative | None:
        is_own, as_it_is = moved is None, submitted.workload
        if as_it_is is None or not (is_own or (profile and is_bound_to(as_it_is, profile, moved))):
            return None
        if is_own and edited.kind.fixed is not Fixed.NOTHING:
            submitted = dataclasses.replace(submitted, is_new=True)
        prediction = submitted.prediction(with_size=True)
        if needs_less := is_own or not prediction.verdict.would_start:
            if not (largest := prediction.largest_now):
                return None
            submitted = self._submit(self._capped(as_it_is, largest), submitted.is_new)
            if self._size_of(submitted.workload) in ({}, self._size_of(edited if is_own else None)):
                return None
            prediction = submitted.prediction()
        if not prediction.verdict.would_start:
            return None
        size = {name: as_quantity(name, amount) for name, amount in self._size_of(submitted.workload).items()}
        return Alternative(
            profile.name if profile else "",
            profile.namespace if profile else "",
            prediction.verdict,
            self._fits_now(profile) if profile and not is_own else None,
            size,
            None if is_own else self._room_for(as_it_is),
            smaller=size if needs_less else None,
            must_be_recreated=submitted.is_new and self._simulation.stored is not None,
            not_considered=prediction.not_considered,
        )

    def _submit(self, manifest: Json, as_new: bool) -> Submission:
        """As an update where that is allowed, and else as a new object."""
        submitted = self._simulation.submit(manifest, as_new=as_new or self._workload.kind.fixed is Fixed.POD)
        return self._simulation.submit(manifest, as_new=True) if submitted.is_frozen else submitted

    def _capped(self, admitted: Workload, size: Size) -> Json:
        """The manifest with less in its main containers, so that no pod asks for more than `size`."""
        smaller = admitted.copy()
        for template in smaller.templates:
            requests = pod_set_of(as_pod(template), 1, self._project, self._snapshot).shape.requests
            if (main := template.main_container()) is None:
                continue
            for resource, pair in pairs_at(main.resources).items():
                asked = count(resource, pair.requested)
                excess = requests.get(resource, 0) - count(resource, size[resource]) if resource in size else 0
                for side in SIDES if 0 < excess < asked else ():
                    (main.resources / side / resource).set(str(as_quantity(resource, asked - excess)))
        return smaller.manifest

    def _size_of(self, workload: Workload | None) -> Amounts:
        """The most that any of its pods asks for."""
        most: Amounts = {}
        for pod_set in pod_sets_of(workload, self._project, self._snapshot) if workload else ():
            most = greater_of(most, pod_set.shape.requests)
        return {resource: amount for resource, amount in most.items() if resource != PODS}

    @cached_property
    def _without_own_quota(self) -> Snapshot:
        if not (pods := len(self._simulation.own_pods)):
            return self._snapshot
        own = pod_sets_of(self._workload, self._project, self._snapshot)
        return with_quota_returned(self._snapshot, self._project, first_pods(own, pods), self._simulation.own_pods)

    def _room_for(self, admitted: Workload) -> int | None:
        pod_sets = pod_sets_of(admitted, self._project, self._snapshot)
        context = SchedulingContext(self._project, self._capacity, self._without_own_quota)
        return predict_pods([replace(pod_sets[-1], count=UNLIMITED)], context).placed if pod_sets else None

    def _fits_now(self, profile: Profile) -> int | None:
        snapshot, user = self._without_own_quota, self._simulation.user
        return fit(profile, self._capacity, snapshot, self._project, with_size=False, user=user).placed
