"""What a project's quotas and LimitRanges leave of the room on the nodes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

import msgspec

from hwprofiles.engine.quotas.line import Line
from hwprofiles.engine.quotas.quota import Quotas
from hwprofiles.engine.scheduling import profile_quota
from hwprofiles.engine.scheduling.dra.requests import DeviceRequests
from hwprofiles.engine.scheduling.neighbours import PodRange
from hwprofiles.engine.scheduling.prediction import UNLIMITED, FitCode, Gap
from hwprofiles.engine.scheduling.profile_quota import Demand, ProjectLine
from hwprofiles.engine.scheduling.shape import PodSet, PodShape
from hwprofiles.model.amounts import PODS, Amounts, as_quantity, spelled
from hwprofiles.model.dra import class_quota_key
from hwprofiles.model.finding import Finding
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile_quota import EndedPod
from hwprofiles.model.quota import LimitRange, QuotaScope, ResourceQuota, resource_of
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.syntax import is_extended_resource
from hwprofiles.model.text import counted, quoted

# Where a quota counts one of these, Kubernetes refuses a pod that does not state it.
_MUST_BE_STATED = ("cpu", "memory")


class QuotaRoom:
    """How many of some pod sets' pods a project may create."""

    def __init__(
        self, pod_sets: Sequence[PodSet], project: str | None, snapshot: Snapshot, shared: ProjectLine | None = None
    ) -> None:
        self.pods_now = PodRange(UNLIMITED, UNLIMITED)
        """Where pods differ in size, it depends on which are created first."""
        self.ever = True
        self.takes_back = False
        """They are within a guarantee that others have borrowed from."""
        self.most_now: dict[str, int] = {}
        """The most of each resource that one more pod may have."""
        self.most_ever: dict[str, int] = {}
        self.refusals: list[Finding] = []
        self.gaps: list[Finding] = []
        self._limits: list[tuple[int, Finding]] = []
        self._pods = sum(each.count for each in pod_sets)
        self._has_roles = len(pod_sets) > 1
        self._snapshot = snapshot
        if project is None:
            self.gaps.append(Finding(Gap.QUOTA, "No project is named, so no ResourceQuota is counted."))
            return
        if snapshot.availability(ResourceQuota) is Availability.FORBIDDEN:
            message = f"You may not list the ResourceQuotas of {quoted(project)}, so none is counted."
            self.gaps.append(Finding(Gap.QUOTA, message))
        for limit_range, pod_set in product(snapshot.all(LimitRange, project), pod_sets):
            self._apply_limit_range(limit_range, pod_set.shape)
        for quota in snapshot.all(ResourceQuota, project):
            if in_scope := _counted_in(quota, pod_sets):
                self._apply_quota(quota, in_scope)
        shared = shared or ProjectLine(project, snapshot)
        for demand in profile_quota.demands_of(pod_sets, project, shared.quotas):
            self._apply_profile_quota(demand, shared.line)

    def reasons_below(self, pods: int) -> Iterator[Finding]:
        """The quotas that do not allow all pods. Of an `UNLIMITED` set: that allow none, or fewer than `pods`."""
        wanted = max(1, pods) if self._pods == UNLIMITED else self._pods
        return (reason for allowed, reason in sorted(self._limits, key=lambda limit: limit[0]) if allowed < wanted)

    def _refuse(self, code: str, message: str, *, of_all: bool = True) -> None:
        self.ever = False
        self.refusals.append(Finding(code, message))
        if of_all:
            self._allow(PodRange(0, self._pods - 1 if self._has_roles else 0))

    def _allow(self, pods: PodRange) -> None:
        self.pods_now = PodRange(*map(min, self.pods_now, pods))

    def _apply_limit_range(self, limit_range: LimitRange, shape: PodShape) -> None:
        """A bound on containers is its own default, so only one on pods can find an amount unstated."""
        subject = f"The LimitRange {quoted(limit_range.name)}"
        maximum = limit_range.pod_maximum if shape.has_several_containers else limit_range.maximum
        for resource, most in maximum.items():
            _lower(self.most_now, resource, most)
            _lower(self.most_ever, resource, most)
            if resource not in shape.limits:
                self._refuse_unstated(FitCode.LIMIT_RANGE, f"{subject} bounds a pod's {resource}", resource)
            elif (asked := shape.limits[resource]) > most:
                problem = f"allows at most {spelled(resource, most)}, not {as_quantity(resource, asked)}"
                self._refuse(FitCode.LIMIT_RANGE, f"{subject} {problem}. Ask for less.")
        for resource, least in limit_range.minimum.items():
            if least and resource not in shape.requests:
                self._refuse_unstated(FitCode.LIMIT_RANGE, f"{subject} bounds a pod's {resource}", resource)
            elif (asked := shape.requests.get(resource, 0)) < least:
                problem = f"needs at least {spelled(resource, least)}, not {as_quantity(resource, asked)}"
                self._refuse(FitCode.LIMIT_RANGE, f"{subject} {problem}. Ask for more.")

    def _refuse_unstated(self, code: FitCode, cause: str, resource: str, where: str = "") -> None:
        problem = f"{cause}, so Kubernetes refuses a pod that does not state it{where}"
        self._refuse(code, f"{problem}. Add {resource}, or a LimitRange's default.")

    def _apply_profile_quota(self, demand: Demand, line: Line) -> None:
        """Its pods are created in any case, and those beyond the limit wait."""
        self.gaps += profile_quota.unknown_person(demand, line)
        for name in demand.quota.names if demand.most is not None else ():
            _lower(self.most_ever, name, demand.most or 0)
        if demand.is_queued and demand.quota.stored.status.lent:
            self.takes_back = not profile_quota.borrows(demand, line.tallies[demand.quota].used)
        if refusal := profile_quota.never_fits(demand, self._snapshot):
            self._refuse(refusal.code, refusal.cause)
        for left, reason in profile_quota.limits_on(demand, line, self._snapshot):
            for name in demand.quota.names:
                _lower(self.most_now, name, left)
            self._allow(pods := _pods_within(left if left >= demand.at_once else 0, demand.sizes, self._pods))
            self._limits.append((pods.high, reason))

    def _apply_quota(self, quota: ResourceQuota, pod_sets: Sequence[PodSet]) -> None:
        subject, raise_it = (
            f"The ResourceQuota {quoted(quota.name)}",
            f"{self._snapshot.settings.whom_to_ask} to raise it.",
        )
        for key, hard in quota.hard.items():
            resource = resource_of(key)
            if _counted_by(key, pod_sets[0].shape) is None and not key.endswith(class_quota_key("")):
                continue
            used = (quota.used or {}).get(key, 0)
            left = max(0, hard - used)
            _lower(self.most_now, resource, left)
            _lower(self.most_ever, resource, hard)
            sizes = sorted((_asked(key, each.shape, self._snapshot), each.count) for each in pod_sets)
            side = key if key != resource else f"requests.{key}"
            is_unstated = any(side in each.shape.unstated for each in pod_sets)
            if is_unstated or (not sizes[0][0] and resource in _MUST_BE_STATED):
                where = " in each container" if sizes[0][0] else ""
                self._refuse_unstated(FitCode.QUOTA_NEEDS_AMOUNT, f"{subject} counts {key}", resource, where)
                continue
            pods = _pods_within(left, sizes, self._pods)
            self._allow(pods)
            allowed, total = f"{as_quantity(resource, hard)} {key}", sum(amount * pods for amount, pods in sizes)
            if sizes[-1][0] > hard:
                problem = f"allows {allowed}, and one pod takes {as_quantity(resource, sizes[-1][0])}"
                self._refuse(FitCode.QUOTA_TOO_SMALL, f"{subject} {problem}. Ask {raise_it}", of_all=False)
            elif total > hard and self._pods != UNLIMITED:
                problem = f"allows {allowed}, and its {self._pods} pods take {as_quantity(resource, total)}"
                self._refuse(
                    FitCode.QUOTA_TOO_SMALL, f"{subject} {problem}. Run fewer, or ask {raise_it}", of_all=False
                )
            elif total:
                room = counted(pods.high, "more pod") if pods.high else "no more pods"
                message = (
                    f"{subject} leaves room for {room}: {as_quantity(resource, used)} of {allowed} are in use. "
                    f"{'Stop another workload, or ask' if used else 'Ask'} {raise_it}"
                )
                self._limits.append((pods.high, Finding(FitCode.QUOTA_IN_USE, message)))
        if quota.used is None and quota.hard:
            self.gaps.append(Finding(Gap.QUOTA, f"{subject} has no status.used, so it is counted as unused."))


def _pods_within(left: int, sizes: Sequence[tuple[int, int]], pods: int) -> PodRange:
    """`sizes` has an amount and a count for each pod set that is counted, the smallest first."""

    def refused(order: Iterable[tuple[int, int]]) -> int:
        rest, total = left, 0
        for amount, count in order:
            taken = min(count, rest // amount) if amount else count
            rest, total = rest - taken * amount, total + count - taken
        return total

    fewest = refused(sizes)
    is_one_size = len({amount for amount, _ in sizes if amount}) < 2
    counted_pods = sum(count for amount, count in sizes if amount)
    most = fewest if is_one_size or not fewest else counted_pods - min(counted_pods, left // sizes[-1][0])
    return PodRange(pods - max(most, fewest), pods - fewest)


def _counted_in(quota: ResourceQuota, pod_sets: Sequence[PodSet]) -> list[PodSet]:
    return [each for each in pod_sets if all(_is_in_scope(each.shape, scope) for scope in quota.scopes)]


def _asked(key: str, shape: PodShape, snapshot: Snapshot) -> int:
    if shape.claims:
        for device_class, devices in DeviceRequests(shape, snapshot).per_pod.items():
            if key == class_quota_key(device_class):
                return devices
    return (_counted_by(key, shape) or {}).get(resource_of(key), 0)


def with_quota_returned(
    snapshot: Snapshot, project: str, ending: Sequence[PodSet], names: Iterable[str] = ()
) -> Snapshot:
    """As the project's quotas would be once the pods of these sets, which have these names, have ended."""
    quotas = []
    for quota in snapshot.all(ResourceQuota, project):
        pod_sets = _counted_in(quota, ending)
        used = {
            key: max(0, amount - sum(_asked(key, each.shape, snapshot) * each.count for each in pod_sets))
            for key, amount in (quota.used or {}).items()
        }
        quotas.append(msgspec.structs.replace(quota, used=used or None))
    counted = () if snapshot.knows(Pod) else profile_quota.demands_of(ending, project, Quotas(snapshot))
    return snapshot.with_objects(
        *quotas, *map(profile_quota.returned, counted), *(EndedPod(name=name, namespace=project) for name in names)
    )


def with_defaults(shape: PodShape, project: str | None, snapshot: Snapshot) -> PodShape:
    """A pod that is still to be created, with what its project's LimitRanges fill in where it states nothing."""
    for limit_range in snapshot.all(LimitRange, project) if project else ():
        requests, limits = limit_range.with_defaults(shape.requests, shape.limits)
        requests = {resource: amount for resource, amount in requests.items() if amount > 0}
        shape = msgspec.structs.replace(shape, requests=requests, limits=limits)
    return shape


def _counted_by(key: str, shape: PodShape) -> Amounts | None:
    """The amounts that a quota's key counts; None for a key that is not about pods, or that Kubernetes ignores."""
    resource = resource_of(key)
    if key.startswith("count/"):
        return shape.requests if resource == PODS else None
    if is_extended_resource(resource):
        return shape.requests if key.startswith("requests.") else None
    if key.startswith("limits."):
        return None if resource.startswith("hugepages-") else shape.limits
    return shape.requests


def _is_in_scope(shape: PodShape, scope: QuotaScope) -> bool:
    if scope.name == "PriorityClass":
        is_named = shape.priority_class in scope.values
        answers = {"In": is_named, "NotIn": not is_named, "DoesNotExist": not shape.priority_class}
        return answers.get(scope.operator, bool(shape.priority_class))
    is_best_effort = not any(resource in shape.requests or resource in shape.limits for resource in _MUST_BE_STATED)
    return {
        "Terminating": shape.has_deadline,
        "NotTerminating": not shape.has_deadline,
        "BestEffort": is_best_effort,
        "NotBestEffort": not is_best_effort,
        "CrossNamespacePodAffinity": any(
            term.namespace_selector is not None or term.namespaces != (shape.namespace,)
            for term in (*shape.affinity, *shape.anti_affinity)
        ),
    }.get(scope.name, False)


def _lower(most: dict[str, int], resource: str, amount: int) -> None:
    most[resource] = min(amount, most.get(resource, amount))
