"""The ProfileQuota that gives a project some limits, and what is wrong with one."""

import dataclasses
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from msgspec.structs import replace

from hwprofiles.engine.profiles.exemption import is_exempt
from hwprofiles.engine.quotas.codes import QuotaCode
from hwprofiles.engine.quotas.queues import is_lent
from hwprofiles.engine.quotas.quota import Quota, Quotas, resolve
from hwprofiles.engine.sharing.migration import replaced_by
from hwprofiles.model import syntax
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.finding import Finding, Fix, Severity, errors_in
from hwprofiles.model.kueue import LocalQueue
from hwprofiles.model.node import Node
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_quota import Budget, ProfileQuota, QuotaLimits
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted


def plan_quota(profile: Profile, project: str, resource: str, changes: Mapping[str, Any], snapshot: Snapshot) -> Quota:
    """The limits that `changes` does not name stay as they are, also those that a default or an old quota gave.

    A budget's hours and its first day can each be changed alone, as `budget` and `budget_since`.
    """
    blank = ProfileQuota(name=profile.name, namespace=project, profile=profile.key, resource=resource)
    if is_exempt(project, snapshot):
        raise RefusedError(f"The namespace {quoted(project)} is exempt, so a quota would have no effect there.")
    if isinstance(wanted := resolve(blank, snapshot), Finding):
        queue = snapshot.get(LocalQueue, profile.queue, project) if not profile.flavor else None
        where = f" Set nominalQuota in the ClusterQueue {quoted(queue.cluster_queue)}." if queue else ""
        raise RefusedError(wanted.cause + where)
    quotas = Quotas(snapshot)
    current = next((each for each in quotas.for_profile(profile, project) if each.names == wanted.names), None)
    limits = current.limits if current else profile.default_quota or QuotaLimits()
    old = [each.use.limit or 0 for each in replaced_by(wanted, snapshot)]
    if current and not current.stored.is_default:
        blank = current.stored
    else:
        limits = replace(limits, gpus=min(old)) if old else limits
        if snapshot.get(ProfileQuota, blank.name, project):
            suffix = wanted.resource.rpartition("/")[2].lower().replace("_", "-")
            blank = replace(blank, name=syntax.shortened(f"{profile.name}.{profile.namespace}.{suffix}"))
    planned = replace(blank, limits=_changed(limits, **changes))
    if problem := next(iter(errors_in(check_quota(planned, quotas))), None):
        raise RefusedError(problem.cause, problem.fix)
    return dataclasses.replace(wanted, stored=planned, limits=planned.limits)


def _changed(limits: QuotaLimits, **changes: Any) -> QuotaLimits:
    old = limits.budget
    hours = changes.pop("budget", old and old.gpu_hours)
    if hours is None and changes.get("budget_since"):
        raise RefusedError("The quota has no budget that could start on that day. Give its GPU-hours too.")
    since = changes.pop("budget_since", old and old.since)
    return replace(limits, **changes, budget=None if hours is None else Budget(hours, since))


def check_quota(stored: ProfileQuota, quotas: Quotas) -> Iterator[Finding]:
    """A profile may be created after its quota, so one that is missing is only a warning."""
    found = resolve(stored, quotas.snapshot)
    if isinstance(found, Finding):
        yield replace(found, severity=Severity.WARNING)
    elif stored.limits.borrow and not found.is_lent:
        cause = f"Profile {quoted(found.profile.name)} places by node, and only a queue can lend and take back."
        fix = Fix("Leave borrowing out, or lend the profile through Kueue.", f"hwp queue enable {found.profile.name}")
        yield Finding(QuotaCode.NOT_LENT, cause, ("spec", "borrow"), fix=fix)
    else:
        yield from check_not_bypassed(found, quotas)


def check_not_bypassed(quota: Quota, quotas: Quotas) -> Iterator[Finding]:
    """Our gate holds no pod that Kueue has admitted, and Kueue knows only the lent profile's quota."""
    if quota.is_lent or not quota.has_limits:
        return
    of_lent = (quotas.for_profile(each, quota.project) for each in quotas.snapshot.select(Profile, is_lent))
    for lent in (each for each in chain(*of_lent) if quotas.overlap(quota, each)):
        name = lent.profile.name
        cause = (
            f"Work in the queue of profile {quoted(name)} could get the hardware of {quoted(quota.profile.name)}, "
            "and would not wait for this quota."
        )
        fix = Fix(f"Set the limits for {quoted(name)} instead, which hold for all pods on that hardware.")
        # Without the nodes, two selectors with different keys only may overlap.
        severity = Severity.ERROR if quotas.snapshot.knows(Node) else Severity.WARNING
        yield Finding(QuotaCode.BYPASSED, cause, ("spec", "profile"), severity=severity, fix=fix)
