"""Whether every project's accelerators have a limit, and whether the quotas do what their admin meant."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from hwprofiles.engine.doctor.facts import Facts, Outcome, error, outcome, warning
from hwprofiles.engine.doctor.remedies import update
from hwprofiles.engine.hardware.resource_slices import claimed_by
from hwprofiles.engine.lending.arrangement import arrangements
from hwprofiles.engine.lint.sharing import check_class
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.profiles.exemption import is_exempt
from hwprofiles.engine.quotas import tally
from hwprofiles.engine.quotas.quota import Quota, Quotas, accelerators_in
from hwprofiles.engine.sharing.audience import audience_of
from hwprofiles.engine.sharing.migration import old_quotas
from hwprofiles.engine.sharing.planning import check_not_bypassed, check_quota
from hwprofiles.model import names
from hwprofiles.model.dra import class_in, quota_key
from hwprofiles.model.finding import Finding
from hwprofiles.model.kueue import LocalQueue
from hwprofiles.model.node import Node
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_quota import ProfileQuota
from hwprofiles.model.quota import ResourceQuota
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import counted, listed, some_of

_KUEUE_LABELS = (
    names.QUEUE_LABEL,
    "kueue.x-k8s.io/podset",
    "kueue.x-k8s.io/local-queue-name",
    "kueue.x-k8s.io/managed",
)


def unlimited_projects(facts: Facts) -> Outcome:
    facts.require(Node, Pod, *([ResourceQuota] if facts.live else []))
    quotas, held = Quotas.shared(facts.snapshot), Counter[tuple[str, str]]()
    for each in facts.census.by_project:
        held[each.project, each.resource] += each.used
    problems = []
    for (project, resource), used in held.items():
        if (unlimited := used - _limited(project, resource, used, quotas)) <= 0:
            continue
        if facts.snapshot.all(LocalQueue, project):
            cause = (
                f"Project {project} holds {unlimited} {resource} outside its Kueue queue, and no quota counts those."
            )
            fix = "Move those workloads to a Queue profile, and require a profile for accelerators in the Settings."
            command = f"hwp workloads -n {project} --suggest"
        else:
            cause = (
                f"Project {project} holds {used} {resource} without a quota for all of it. "
                "A profile limits one pod, not how many there are."
            )
            fix = "Give the profile a default quota, or hold the project to what it has now."
            command = f"hwp quota set {project} --profile {_profile_with(resource, project, facts)} --gpus {used}"
        problems.append(warning(cause, fix, run=command))
    return outcome(problems, "No project holds accelerators without a quota or a Kueue queue.")


def profile_quotas(facts: Facts) -> Outcome:
    snapshot = facts.snapshot
    facts.require(Profile, *((ProfileQuota, ResourceQuota) if facts.live else ()))
    quotas, stored = Quotas.shared(snapshot), [each for each in snapshot.all(ProfileQuota) if not each.is_default]
    limits = [quota for project in facts.projects for quota in quotas.of(project) if quota.has_limits]
    problems = [
        *(
            (error if facts.live else warning)(
                f"{each.key}: {found.message}", "Change it.", run=update(each, "--pod-priority-class NAME")
            )
            for each in facts.profiles
            for found in check_class(each, snapshot)
        ),
        *(
            warning(f"The ProfileQuota {each.key}: {found.cause}", "Correct or delete it.")
            for each in sorted(stored, key=lambda quota: quota.key)
            for found in check_quota(each, quotas)
        ),
        *_bypassed_defaults(limits, quotas),
        *filter(None, (each.oversold() for each in arrangements(quotas))),
        *_to_migrate(snapshot),
        *_without_limit(limits, facts),
        *(problem for quota in limits for problem in _filled_by_waiting_pods(quota, snapshot)),
    ]
    return outcome(problems, f"Nothing is wrong with {counted(len(limits), 'quota')}.")


def _limited(project: str, resource: str, used: int, quotas: Quotas) -> int:
    """How much of what the project uses some limit counts."""
    snapshot, key = quotas.snapshot, quota_key(resource)
    own = [quota for quota in quotas.of(project) if resource in quota.names]
    if is_exempt(project, snapshot):
        return used
    started, queued = list(filter(tally.has_started, snapshot.all(Pod, project))), 0
    if snapshot.all(LocalQueue, project):
        started = [pod for pod in started if not _went_through_kueue(pod, snapshot)]
        queued = used - sum(_held_by(pod, resource, snapshot) for pod in started)
    plain = (quota for quota in snapshot.all(ResourceQuota, project) if key in quota.hard)
    counted_here = sum(tally.count(quota, quotas, started).used for quota in own if quota.limits.gpus is not None)
    return queued + counted_here + sum((quota.used or {}).get(key, 0) if quota.scopes else used for quota in plain)


def _went_through_kueue(pod: Pod, snapshot: Snapshot) -> bool:
    """Kueue labels the pods that it admits. Its older releases do not label a Job's, so the profile counts too."""
    profile = snapshot.get(Profile, pod.profile, pod.profile_namespace)
    return any(key in pod.labels for key in _KUEUE_LABELS) or bool(profile and profile.queue)


def _held_by(pod: Pod, resource: str, snapshot: Snapshot) -> int:
    claimed = claimed_by(pod.namespace, pod.name, pod.claims, snapshot)
    in_claims = sum(each.device_class == class_in(resource) for each in claimed) if class_in(resource) else 0
    return (in_claims or pod.requests.get(resource, 0)) if pod.node else 0


def _profile_with(resource: str, project: str, facts: Facts) -> str:
    """Of several, one that reaches all that the project holds: its pods' own, or else the narrowest."""
    snapshot, scope = facts.snapshot, menu.scope_of(project, facts.snapshot.settings)

    def suits(profile: Profile) -> bool:
        return profile.namespace in scope and resource in accelerators_in(profile, project, snapshot)

    visible = (each for namespace in scope for each in snapshot.all(Profile, namespace))
    if len(suited := list(islice(filter(suits, visible), 2))) > 1:
        pods = [pod for pod in snapshot.all(Pod, project) if _held_by(pod, resource, snapshot)]
        held, named = {(pod.node, resource) for pod in pods}, {pod.profile for pod in pods}
        candidates = facts.giving(islice(held, 1)) if held else facts.profiles
        reaching = (each for each in candidates if not each.queue and held <= facts.reach(each))
        suited = menu.in_menu_order(filter(suits, reaching), snapshot.settings)
        suited.sort(key=lambda each: (each.name not in named, len(facts.reach(each))))
    return suited[0].name if suited else "NAME"


def _bypassed_defaults(limits: list[Quota], quotas: Quotas) -> Iterator[Finding]:
    defaults = (quota for quota in limits if quota.stored.is_default)
    causes = {found.cause: quota.profile for quota in defaults for found in check_not_bypassed(quota, quotas)}
    for cause, profile in causes.items():
        yield warning(f"The default quota of {profile.key}: {cause}", "Give it to the lent profile instead.")


def _to_migrate(snapshot: Snapshot) -> Iterator[Finding]:
    if projects := sorted({old.stored.namespace for old in old_quotas(None, snapshot)}):
        message = (
            f"The quotas of {some_of(projects)} are ResourceQuotas on a PriorityClass, which count only some pods."
        )
        yield warning(message, "Convert them, which restarts nothing.", run="hwp quota migrate")


def _without_limit(limits: list[Quota], facts: Facts) -> Iterator[Finding]:
    limited: dict[str, set[str]] = {}
    for quota in limits:
        limited.setdefault(quota.profile.key, set()).add(quota.project)
    for profile in facts.profiles:
        audience = audience_of(profile, facts.snapshot) if profile.key in limited and not profile.disabled else ()
        if not profile.flavor and (without := [each for each in audience if each not in limited[profile.key]]):
            yield warning(
                f"{some_of(without)} may use {profile.key} without a limit, although other projects have a quota.",
                "Give the profile a default quota, or narrow its audience.",
                run=update(profile, "--default-quota gpus=N"),
            )


def _filled_by_waiting_pods(quota: Quota, snapshot: Snapshot) -> Iterator[Finding]:
    for plain in snapshot.all(ResourceQuota, quota.project):
        if not plain.scopes and (keys := [key for key in plain.hard if key == quota_key(quota.resource)]):
            yield warning(
                f"The ResourceQuota {plain.key} limits {listed(keys)}, and counts the pods that wait for the quota of "
                f"{quota.profile.key} too. Once they fill it, new pods are refused, and get no place in line.",
                "Remove that limit from the ResourceQuota.",
            )
