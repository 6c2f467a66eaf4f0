"""How far a budget is used, as people are told."""

from collections.abc import Iterator

from hwprofiles.engine.quotas.codes import QuotaCode
from hwprofiles.engine.quotas.quota import Quota
from hwprofiles.model.finding import Finding, warning
from hwprofiles.model.text import quoted

WARNING_SHARE = 0.8


def budget_in_words(hours: int | None, used: float | None) -> str:
    """Empty without a budget."""
    if hours is None:
        return ""
    return f"The project has used {int(used or 0):,} of its {hours:,} GPU-hours. {_consequence(hours, used)}".strip()


def budget_warning(profile: str, hours: int | None, used: float | None) -> str:
    """Empty below the share from which people are warned."""
    if hours is None or not (consequence := _consequence(hours, used)):
        return ""
    return f"has used {int(used or 0):,} of its {hours:,} GPU-hours of profile {quoted(profile)}. {consequence}"


def admission_warnings(quota: Quota) -> Iterator[Finding]:
    hours = quota.limits.budget.gpu_hours if quota.limits.budget else None
    if words := budget_warning(quota.profile.name, hours, quota.stored.status.used_hours):
        yield warning(QuotaCode.BUDGET if quota.is_budget_spent else QuotaCode.BUDGET_LOW, f"the project {words}")


def _consequence(hours: int, used: float | None) -> str:
    if (used or 0) >= hours:
        return "New pods wait."
    return "Once all are used, new pods will wait." if (used or 0) >= WARNING_SHARE * hours else ""
