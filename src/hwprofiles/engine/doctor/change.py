"""What a change of policy would break, or take along: the warnings of every preview."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from hwprofiles.engine.doctor.checks import run_check
from hwprofiles.engine.doctor.facts import Facts
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.quotas.quota import resolve
from hwprofiles.model import names
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.finding import Finding, Fix, Severity, warning
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_quota import ProfileQuota
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted, some_of

_TIME_LIMITS = {
    names.STOP_WORKBENCHES_AFTER: "stops workbenches",
    names.STOP_IDLE_WORKBENCHES_AFTER: "stops workbenches whose GPUs are measured as idle",
    names.MAX_RUNTIME: "ends jobs",
}


def warnings_of(before: Snapshot, after: Snapshot, touched: Sequence[Profile], checks: Iterable[str]) -> list[Finding]:
    """Each has the name of its check as its code. None is an error, since what is missing may be created next."""
    is_only_quotas = not touched and before.settings == after.settings
    found = [*_new_problems(before, after, checks, is_only_quotas=is_only_quotas), *_changed_defaults(before, after)]
    for profile in touched:
        old, new = (state.get(Profile, profile.name, profile.namespace) for state in (before, after))
        if new and not old:
            found += _hidden_by(new, after)
        elif old and (new is None or (new.disabled and not old.disabled)):
            found += _left_behind(old, before, is_deleted=new is None)
        elif old and new:
            found += _shortened_limits(old, new)
    return found


def _new_problems(
    before: Snapshot, after: Snapshot, checks: Iterable[str], *, is_only_quotas: bool
) -> Iterator[Finding]:
    """Deleting a profile also takes it out of the menu's order, so the Settings are checked only if they change."""

    def identity(check: str, problem: Finding) -> str:
        """Each quota that is set shortens a list such as that of the projects without one. The problem is the same."""
        is_list = is_only_quotas and check == "profile-quotas" and not problem.code
        return (problem.fix.command if problem.fix and is_list else "") or problem.cause

    today, afterwards = Facts(before.for_one_request()), Facts(after.for_one_request())
    for check in checks:
        is_skipped = check == "settings" and before.settings == after.settings
        problems = () if is_skipped else run_check(check, afterwards).problems
        known = {identity(check, problem) for problem in (run_check(check, today).problems if problems else ())}
        new = (problem for problem in problems if identity(check, problem) not in known)
        yield from (replace(problem, code=check, severity=Severity.WARNING) for problem in new)


def _changed_defaults(before: Snapshot, after: Snapshot) -> Iterator[Finding]:
    for project in after.all(Namespace):
        old, new = menu.default_of(project.name, before), project.default_profile
        if old != new:
            change = f"changes from {old or 'none'} to {new or 'none'}"
            cause = f"The default profile of project {quoted(project.name)} {change}."
            yield warning("default-profiles", cause, fix=Fix("Workloads keep the profile that they have."))


def _hidden_by(profile: Profile, snapshot: Snapshot) -> Iterator[Finding]:
    settings = snapshot.settings
    if menu.is_global(profile, settings) or menu.is_switched_off_by_scope(profile, settings):
        return
    for hidden in filter(None, (snapshot.get(Profile, profile.name, each) for each in settings.global_namespaces)):
        cause = (
            f"{profile.key} hides {hidden.key}: a workload in {quoted(profile.namespace)} that gives only the name "
            "gets the project's profile."
        )
        yield warning("visibility", cause, fix=Fix("To offer both, choose another name."))


def _left_behind(profile: Profile, snapshot: Snapshot, *, is_deleted: bool) -> Iterator[Finding]:
    quotas = (resolve(each, snapshot) for each in snapshot.all(ProfileQuota) if not each.is_default)
    projects = {each.project for each in quotas if not isinstance(each, Finding) and each.profile.key == profile.key}
    if projects or names.DEFAULT_QUOTA in profile.annotations:
        whose = f"a quota in {some_of(projects)}" if projects else "a default quota"
        outcome = "It would no longer hold, and what waits for it would start." if is_deleted else "It goes on holding."
        cause = f"{profile.key} has {whose}. {outcome}"
        yield warning("profile-quotas", cause, fix=Fix("Set one for the profile that they use next."))
    for annotation, effect in _TIME_LIMITS.items():
        if limit := profile.annotations.get(annotation, "").strip():
            # A job has its deadline in its own spec.
            is_lifted = is_deleted and annotation != names.MAX_RUNTIME
            outcome = (
                "Those that run now would no longer be stopped." if is_lifted else "Those that run keep that limit."
            )
            cause = f"{profile.key} {effect} after {limit}. {outcome}"
            yield warning("workbench-limits", cause, fix=Fix("Give the profile that they use next a limit too."))


def _shortened_limits(old: Profile, new: Profile) -> Iterator[Finding]:
    """Unlike all else in a profile, these reach the workbenches that already run."""
    for annotation, before, after in (
        (names.STOP_WORKBENCHES_AFTER, old.stop_workbenches_after, new.stop_workbenches_after),
        (names.STOP_IDLE_WORKBENCHES_AFTER, old.stop_idle_workbenches_after, new.stop_idle_workbenches_after),
    ):
        if after and (before is None or after < before):
            limit = f"{_TIME_LIMITS[annotation]} after {new.annotations[annotation].strip()}"
            cause = f"With this, {new.key} {limit}. That holds for those that run too, and counts from now."
            yield warning(
                "workbench-limits",
                cause,
                fix=Fix("Tell the people who use it, and check that it is in force.", "hwp doctor"),
            )
