"""Whether audiences, defaults and successors do what their admin meant."""

from collections.abc import Iterator
from functools import partial

from hwprofiles.engine.admission.request import enforcement_in
from hwprofiles.engine.admission.reserved_taints import reserved_keys
from hwprofiles.engine.doctor.facts import Facts, Outcome, outcome, warning
from hwprofiles.engine.doctor.remedies import update
from hwprofiles.engine.lint import sharing
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.profiles.requirement import required_profile
from hwprofiles.engine.sharing.audience import audience_of
from hwprofiles.model import names
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.finding import Finding
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import counted, listed, some_of


def audiences(facts: Facts) -> Outcome:
    facts.require(Profile)
    restricted = [profile for profile in facts.enabled_profiles if profile.has_audience]
    problems = [problem for profile in restricted for problem in _audience_problems(profile, facts)]
    problems += _reopened(facts)
    return outcome(problems, f"Nothing is wrong with the audiences of {counted(len(restricted), 'profile')}.")


def sharing_enforced(facts: Facts) -> Outcome:
    facts.require(Profile)
    snapshot, settings = facts.snapshot, facts.snapshot.settings
    shared = [each for each in facts.enabled_profiles if each.has_audience]
    if not shared:
        return outcome((), "No profile has an audience.")

    reserved = reserved_keys(snapshot)
    reached = {
        name for reach in {facts.reach(each) for each in shared if not each.has_foreign_queue} for name, _ in reach
    }
    nodes = {node.name: node for node in facts.nodes_and_pools if node.name in reached}
    unreserved = [name for name, node in nodes.items() if reserved.isdisjoint(taint.key for taint in node.taints)]
    lenient = [name for name in facts.projects if enforcement_in(name, snapshot) == "Warn"]
    gaps = ["requireProfile is Never"] if required_profile(snapshot) == "Never" else []
    if unreserved or not reserved:
        gaps.append(f"no reserved taint is on {some_of(unreserved)}" if unreserved else "no taint is reserved")
    if settings.enforcement == "Warn" or lenient:
        gaps.append("enforcement is Warn" + ("" if settings.enforcement == "Warn" else f" in {some_of(lenient)}"))
    message = (
        "A workload that names no profile can bypass the audience of "
        f"{some_of(each.key for each in shared)}, because {listed(gaps)}."
    )
    problem = warning(message, "Set both guards and Deny. The check `guards` proposes the Settings.")
    return outcome([problem] if gaps else [], "Both guards and Deny hold the audiences.")


def default_profiles(facts: Facts) -> Outcome:
    facts.require(Profile, *([Namespace] if facts.live else []))
    labelled = sorted((each for each in facts.snapshot.all(Namespace) if each.default_profile), key=lambda n: n.name)
    problems = (
        warning(
            finding.message,
            "Change it.",
            run=f"kubectl label namespace {each.name} {names.DEFAULT_PROFILE_LABEL}=NAME --overwrite",
        )
        for each in labelled
        for finding in sharing.check_default(each, facts.snapshot)
    )
    return outcome(problems, f"Nothing is wrong with the defaults of {counted(len(labelled), 'project')}.")


def successors(facts: Facts) -> Outcome:
    facts.require(Profile)
    retiring = [profile for profile in facts.profiles if profile.replaced_by]
    problems = (problem for profile in retiring for problem in _successor_problems(profile, facts.snapshot))
    return outcome(problems, f"Nothing is wrong with the successors of {counted(len(retiring), 'profile')}.")


def _audience_problems(profile: Profile, facts: Facts) -> Iterator[Finding]:
    snapshot, title = facts.snapshot, profile.key
    change = partial(warning, fix="Change its projects or their selector.", run=update(profile, "--projects LIST"))
    yield from (change(f"{title}: {found.message}") for found in sharing.check_audience(profile, snapshot))
    if not snapshot.knows(Namespace) or not menu.is_global(profile, snapshot.settings):
        return
    missing = sharing.unknown_projects(profile, snapshot)
    yield from (change(f"{title} {sentence}") for sentence in missing)
    is_in_audience = partial(menu.is_in_audience, profile, snapshot=snapshot)
    if not missing and not any(map(is_in_audience, facts.projects)):
        yield change(f"No project is in the audience of {title}.")


def _reopened(facts: Facts) -> Iterator[Finding]:
    """A disabled profile still keeps its nodes for its audience, unless a successor has taken its place."""
    snapshot = facts.snapshot
    is_global = partial(menu.is_global, settings=snapshot.settings)
    projects = set(facts.projects)
    others = {
        each.key for each in facts.enabled_profiles if not (each.has_foreign_queue or each.belongs_to_gpu_cluster)
    }
    for kept in filter(is_global, facts.profiles) if snapshot.knows(Namespace) else ():
        if not kept.has_audience or kept.has_foreign_queue or (kept.disabled and kept.replaced_by):
            continue
        is_in_audience = partial(menu.is_in_audience, kept, snapshot=snapshot)
        for other in () if all(map(is_in_audience, projects)) else facts.giving(facts.reach(kept)):
            is_outside = other.namespace in projects and not is_in_audience(other.namespace)
            is_open = not other.has_audience if is_global(other) else is_outside
            if not is_open or other.key not in others:
                continue
            if is_global(other):
                message = f"{other.key} gives every project the nodes that {kept.key} keeps for some."
                yield warning(message, "Give it an audience too.", run=update(other, "--projects LIST"))
            else:
                message = f"{other.key} gives its project the nodes that {kept.key} keeps for others."
                yield warning(message, "Delete it, or widen that audience.", run=update(kept, "--projects LIST"))


def _successor_problems(profile: Profile, snapshot: Snapshot) -> Iterator[Finding]:
    title, command = profile.key, update(profile, "--replaced-by NAME")
    findings = list(sharing.check_successor(profile, snapshot))
    yield from (warning(f"{title}: {finding.message}", "Change it.", run=command) for finding in findings)
    successor = menu.successor_of(profile, profile.namespace, snapshot)
    if successor and not findings:
        left = [each for each in audience_of(profile, snapshot) if not menu.is_in_audience(successor, each, snapshot)]
        if left:
            projects = f"{'Project' if len(left) == 1 else 'Projects'} {some_of(left)}"
            message = f"{projects} may use {title}, but not its successor {successor.key}."
            yield warning(message, "Widen that audience.", run=update(successor, "--projects LIST"))
