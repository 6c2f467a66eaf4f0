"""What would start in place of a workload that does not: less of the same, or another profile.

Each is really admitted by the engine, and then predicted.
"""

from collections.abc import Collection, Sequence
from functools import cached_property

from msgspec.structs import replace

from hwprofiles.engine.admission.admit import admit
from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.request import Request
from hwprofiles.engine.admission.suitable import suitable_profiles
from hwprofiles.engine.fit.answer import Prediction, Size, Verdict
from hwprofiles.engine.fit.capacity import Capacity
from hwprofiles.engine.fit.outlook import SchedulingContext
from hwprofiles.engine.fit.pod_sets import pod_set_of, pod_sets_of
from hwprofiles.engine.fit.predict import predict, predict_pods
from hwprofiles.engine.fit.profile_fit import fit
from hwprofiles.engine.fit.quota import with_quota_returned
from hwprofiles.engine.fit.shape import UNLIMITED, PodShape, first_pods
from hwprofiles.engine.inventory.assessment import ProfileName
from hwprofiles.engine.inventory.rebind import is_bound_to, moved_templates, rebound
from hwprofiles.engine.inventory.suggestion import as_written
from hwprofiles.engine.why.explanation import Alternative
from hwprofiles.engine.workloads.amounts import pairs_at
from hwprofiles.engine.workloads.as_pod import as_pod
from hwprofiles.engine.workloads.kinds import Fixed
from hwprofiles.engine.workloads.templates import SIDES, Workload
from hwprofiles.model.amounts import PODS, Amounts, as_quantity, count, greater_of
from hwprofiles.model.objects import Json, clone, dig
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_manifest import StoredStatus
from hwprofiles.model.snapshot import Snapshot


class Options:
    def __init__(
        self,
        workload: Workload,
        project: str,
        capacity: Capacity,
        snapshot: Snapshot,
        own_pods: Sequence[str] = (),
        tolerates_devices: bool | None = None,
    ) -> None:
        self._workload = workload
        self._project = project
        self._capacity = capacity
        self._snapshot = snapshot
        self._own_pods = own_pods
        self._tolerates_devices = tolerates_devices
        self._stored = workload if own_pods or dig(workload.manifest, "metadata", "uid") else None

    def smaller(self, current: Profile | None) -> Alternative | None:
        """On its own profile, or on none."""
        found = self._offer(self._workload, current, None)
        return found if found and found.smaller and found.verdict == Verdict.READY else None

    def other_profiles(self, current: Profile | None) -> list[Alternative]:
        """In the order of suitable profiles. Last come those that need a smaller size or a new node."""
        written, snapshot = as_written(self._workload, current), self._snapshot
        source = ProfileName(current.namespace, current.name) if current else None
        titles = {template.title for template in moved_templates(written, source, snapshot)}
        found = []
        for profile in suitable_profiles(written, self._project, snapshot, instead_of=current):
            edited = rebound(written, profile, snapshot, source)
            if offer := self._offer(edited, profile, titles):
                found.append(offer)
        return sorted(found, key=lambda other: (other.verdict != Verdict.READY, other.smaller is not None))

    def _offer(self, edited: Workload, profile: Profile | None, moved: Collection[str] | None) -> Alternative | None:
        """`moved` has the titles of the templates that must end up on the profile. It is None for its own profile."""
        smaller = None
        # Its old pods may be in the way of a rolling update. Recreating it is better than making it smaller.
        for as_new in (False, True):
            admitted, recreated = self._admit(edited.manifest, as_new)
            found = self._offer_by(edited, admitted, profile, moved, recreated=recreated) if admitted else None
            if found and (moved is None or found.smaller is None):
                return found
            smaller = smaller or found
            if recreated or not self._own_pods:
                break
        return smaller

    def _offer_by(
        self,
        edited: Workload,
        as_it_is: Workload,
        profile: Profile | None,
        moved: Collection[str] | None,
        *,
        recreated: bool,
    ) -> Alternative | None:
        is_own = moved is None
        if not (is_own or is_bound_to(as_it_is, profile, moved)):
            return None
        recreated |= is_own and edited.kind.fixed is not Fixed.NOTHING
        admitted: Workload | None = as_it_is
        prediction = self._predict(as_it_is, recreated, with_size=True)
        needs_less = is_own or not prediction.verdict.would_start
        if needs_less:
            size = prediction.largest_now or self._default_size(profile, prediction)
            admitted, is_frozen = self._admit(self._capped(as_it_is, size), recreated) if size else (None, False)
            if admitted is None or self._size_of(admitted) == self._size_of(edited if is_own else None):
                return None
            recreated |= is_frozen
            prediction = self._predict(admitted, recreated, with_size=False)
        if not prediction.verdict.would_start:
            return None
        size = {resource: as_quantity(resource, amount) for resource, amount in self._size_of(admitted).items()}
        return Alternative(
            profile.name if profile else "",
            profile.namespace if profile else "",
            prediction.verdict,
            self._fits_now(profile) if profile and not is_own else None,
            size,
            None if is_own else self._room_for(as_it_is),
            smaller=size if needs_less else None,
            must_be_recreated=recreated and self._stored is not None,
            not_considered=prediction.not_considered,
        )

    def _admit(self, manifest: Json, recreated: bool = False) -> tuple[Workload | None, bool]:
        """As an update where that is allowed, else as a new object. Also says whether it had to be a new one."""
        kind = self._workload.kind
        if self._stored and not recreated and kind.fixed is not Fixed.POD:
            decision = admit(Request(manifest, self._project, old=self._stored.manifest), self._snapshot)
            if decision.allowed:
                return Workload(decision.manifest, kind), False
            if all(finding.code is not Code.FROZEN for finding in decision.findings):
                return None, False
        fresh = {key: value for key, value in manifest.items() if key != "status"}
        decision = admit(Request(fresh, self._project), self._snapshot)
        return Workload(decision.manifest, kind) if decision.allowed else None, True

    def _predict(self, admitted: Workload, recreated: bool, *, with_size: bool) -> Prediction:
        return predict(
            admitted,
            self._project,
            self._capacity,
            self._snapshot,
            stored=self._stored,
            own_pods=self._own_pods,
            recreated=recreated,
            tolerates_devices=self._tolerates_devices,
            with_size=with_size,
        )

    def _default_size(self, profile: Profile | None, prediction: Prediction) -> Size | None:
        """Without the nodes, that is the one size of which the profile's status tells."""
        if profile is None or prediction.verdict is not Verdict.UNKNOWN or self._capacity.knows_use:
            return None
        requests = PodShape.of_profile(profile, settings=self._snapshot.settings).requests
        return {resource: as_quantity(resource, amount) for resource, amount in requests.items() if resource != PODS}

    def _capped(self, admitted: Workload, size: Size) -> Json:
        """The manifest with less in its main containers, so that no pod asks for more than `size`."""
        smaller = Workload(clone(admitted.manifest), admitted.kind)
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
        own = pod_sets_of(self._workload, self._project, self._snapshot) if self._own_pods else []
        return with_quota_returned(self._snapshot, self._project, first_pods(own, len(self._own_pods)))

    def _room_for(self, admitted: Workload) -> int | None:
        pod_sets = pod_sets_of(admitted, self._project, self._snapshot)
        context = SchedulingContext(self._project, self._capacity, self._without_own_quota, self._tolerates_devices)
        return predict_pods([replace(pod_sets[-1], count=UNLIMITED)], context).placed if pod_sets else None

    def _fits_now(self, profile: Profile) -> int | None:
        snapshot, tolerates = self._without_own_quota, self._tolerates_devices
        answer = fit(profile, self._capacity, snapshot, self._project, tolerates_devices=tolerates, with_size=False)
        stored = self._snapshot.get(StoredStatus, profile.name, profile.namespace)
        return stored.fits_now if stored and answer.fits_now is None else answer.fits_now
