"""Which other profiles to try for each of many workloads, where trying all of a large menu would take too long."""

from itertools import islice

from hwprofiles.engine.admission.suitable import suitable_profiles
from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.profiles.menu_search import Check, by_name
from hwprofiles.engine.scheduling.prediction import Verdict
from hwprofiles.engine.scheduling.profile_fit import fit
from hwprofiles.engine.simulation.rebind import as_written
from hwprofiles.engine.workloads.templates import Workload
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot


class Shortlist:
    def __init__(self, most: int, capacity: Capacity, snapshot: Snapshot) -> None:
        self._most, self._capacity, self._snapshot = most, capacity, snapshot
        self._verdicts: dict[str, Verdict] = {}

    def of(self, workload: Workload, current: Profile | None, project: str) -> tuple[list[Profile], bool]:
        """Returns the profiles to try, and whether they are all that suit it.

        If there are too many, it takes the best of those that have room for their smallest pod.
        """
        written, snapshot, most = as_written(workload, current), self._snapshot, self._most
        best = list(islice(suitable_profiles(written, project, snapshot, instead_of=current), most + 1))
        if len(best) <= most:
            return best, True
        has_room = Check(self._has_room, by_name, question=self)
        with_room = suitable_profiles(written, project, snapshot, instead_of=current, also=[has_room])
        return list(islice(with_room, most)), False

    def _has_room(self, profile: Profile) -> bool:
        if profile.key not in self._verdicts:
            least = {each.resource: each.minimum for each in profile.ranges}
            answer = fit(profile, self._capacity, self._snapshot, amounts=least, with_size=False)
            self._verdicts[profile.key] = answer.verdict
        return self._verdicts[profile.key] not in (Verdict.BUSY, Verdict.UNFIT)
