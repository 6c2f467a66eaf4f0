"""Whether the menu is sound, can be seen, and matches the nodes."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from hwprofiles.engine.doctor.facts import Facts, NotCheckedError, Outcome, error, outcome, warning
from hwprofiles.engine.hardware.accelerators import model_of, sign_of_gpu
from hwprofiles.engine.lint.codes import LintCode
from hwprofiles.engine.lint.profile import lint_profile
from hwprofiles.engine.profiles import menu, recommend, summary
from hwprofiles.engine.profiles.settings import dropped_defaults, problems_of
from hwprofiles.engine.profiles.time_limit import limit_of
from hwprofiles.engine.scheduling.prediction import Verdict
from hwprofiles.model import names
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.dra import ResourceSlice
from hwprofiles.model.fabric import Fabric
from hwprofiles.model.finding import Finding, Fix
from hwprofiles.model.node import Node
from hwprofiles.model.profile import PURPOSES, WORKBENCH, Profile
from hwprofiles.model.profile_manifest import ProfileManifest
from hwprofiles.model.settings import Settings
from hwprofiles.model.snapshot import Availability
from hwprofiles.model.syntax import matches_any
from hwprofiles.model.text import counted, did_you_mean, listed, quoted, some_of

_EDIT_SETTINGS = "kubectl edit settings.hwprofiles.dev cluster"
# Words in an image's name that tell which vendor it was built for.
_BUILT_FOR = {"cuda": "nvidia.com/", "rocm": "amd.com/", "gaudi": "habana.ai/"}


def settings(facts: Facts) -> Outcome:
    snapshot = facts.snapshot
    if facts.live and (Settings.api.group, Settings.api.kind) not in facts.live.served:
        raise NotCheckedError("The cluster does not serve settings.")
    problems = [
        error(found.message, "Change it.", run=_EDIT_SETTINGS)
        for each in snapshot.all(Settings)
        for found in problems_of(each)
    ]
    change = partial(warning, fix="Change it.", run=_EDIT_SETTINGS)
    if snapshot.knows(Profile) and not facts.project:
        known = {name for each in snapshot.all(Profile) for name in (each.name, each.key)}
        problems += [
            change(f"The menu's order names {quoted(entry)}, which is no profile.{did_you_mean(entry, known)}")
            for entry in snapshot.settings.profile_order or ()
            if entry not in known
        ]
    for kind in snapshot.settings.workload_kinds:
        if facts.live and (kind.group, kind.kind) not in facts.live.served:
            message = f"workloadKinds lists {quoted(kind.kind)}, which the cluster does not serve."
            problems.append(change(message, fix="Install its CRD, or take it out."))
    notes = ["Nothing is wrong with them, or with the defaults where they are unset."]
    for finding, namespaces in dropped_defaults(snapshot.settings):
        exists = any(matches_any(each.name, tuple(namespaces)) for each in snapshot.all(Namespace))
        if exists or not snapshot.knows(Namespace):
            problems.append(change(finding.message))
        notes.append(f"{finding.message} None of their namespaces exists here.")
    return outcome(problems, " ".join(notes))


def profiles(facts: Facts) -> Outcome:
    facts.require(ProfileManifest)
    manifests = sorted(facts.snapshot.all(ProfileManifest), key=lambda each: (each.namespace, each.name))
    nodes = facts.snapshot.all(Node)
    models = {(resource, model_of(node, resource)) for node in nodes for resource in facts.census.offered_by(node)}
    unhelpful = {LintCode.SERVER_FIELD}
    if facts.snapshot.knows(Node) and len(models) == len(facts.accelerators):
        unhelpful.add(LintCode.NO_GPU_MODEL)
    problems = []
    for manifest in manifests:
        fix = Fix(
            "Fix its manifest, or edit it.", f"kubectl edit hardwareprofile {manifest.name} -n {manifest.namespace}"
        )
        findings = (finding for finding in lint_profile(manifest.body) if finding.code not in unhelpful)
        problems += [replace(finding, cause=f"{manifest.key}: {finding.message}", fix=fix) for finding in findings]
    whose = f" of project {quoted(facts.project)} and the global ones" if facts.project else ""
    return outcome(problems, f"Lint finds nothing in {counted(len(manifests), 'profile')}{whose}.")


def visibility(facts: Facts) -> Outcome:
    facts.require(Profile)
    served = (f"{sum(each.serves(purpose) for each in facts.enabled_profiles)} for {purpose}" for purpose in PURPOSES)
    return outcome(_hidden(facts), f"Enabled profiles: {listed(served)}.")


def capacity(facts: Facts) -> Outcome:
    facts.require(Profile, Node)
    problems, undecided = [], []
    for profile in facts.enabled_profiles:
        answer = facts.fit(profile)
        if answer.verdict is Verdict.UNFIT:
            command = f"hwp fit {profile.name} -n {profile.namespace}"
            problems.append(warning(f"{profile.key} cannot run. {answer.summary}", "See every reason.", run=command))
        elif answer.verdict is Verdict.UNKNOWN:
            undecided.append(profile.name)
        else:
            problems += _unreachable_maximums(profile, facts)

    validated = len(facts.enabled_profiles) - len(undecided)
    rest = f" For {some_of(undecided)}, the answer depends on the project." if undecided else ""
    if not validated:
        raise NotCheckedError(f"No enabled profile could be held against the nodes.{rest}")
    return outcome(problems, f"Some node or pool can hold each of {counted(validated, 'profile')}.{rest}")


def accelerators(facts: Facts) -> Outcome:
    facts.require(Profile, Node)
    if facts.project:
        raise NotCheckedError("You may not list every project's profiles.")
    unreached: dict[tuple[str, str], list[str]] = {}
    idle: dict[str, list[str]] = {}
    reached = set[tuple[str, str]]().union(*set(map(facts.reach, facts.enabled_profiles)))
    for node in facts.snapshot.all(Node):
        offered = facts.census.offered_by(node)
        if not offered and node.is_ready and (sign := sign_of_gpu(node, facts.snapshot.settings)):
            idle.setdefault(sign, []).append(node.name)
        if any(fabric.platform_of(node) for fabric in facts.snapshot.all(Fabric)):
            continue  # It is kept for GPU clusters, each of which brings its own profile.
        for resource in offered:
            if (node.name, resource) not in reached:
                unreached.setdefault((resource, model_of(node, resource)), []).append(node.name)
    problems = []
    for (resource, model), nodes in sorted(unreached.items()):
        message = f"No enabled profile reaches the {resource}{f' ({model})' if model else ''} of {some_of(nodes)}."
        problems.append(warning(message, "Have one proposed.", run="hwp discover --new"))
    # Without the ResourceSlices, a node of a DRA driver would look the same.
    if facts.snapshot.availability(ResourceSlice) is not Availability.FORBIDDEN:
        for sign, nodes in sorted(idle.items()):
            message = f"No accelerator is offered by {some_of(nodes)}, though {sign} tells of GPUs."
            problems.append(warning(message, "Check the driver, and the device plugin or the DRA driver."))
    return outcome(problems, "A profile reaches every accelerator." if facts.accelerators else "No node has any.")


def recommendations(facts: Facts) -> Outcome:
    runtimes = recommend.runtimes_in(facts.snapshot)
    if not runtimes:
        raise NotCheckedError("There are no images or serving runtimes that you can see.")
    offered = {allowed.resource for profile in facts.snapshot.all(Profile) for allowed in profile.ranges}
    causes = []
    for runtime in runtimes:
        subject = f"{runtime.api.kind} {runtime.name} recommends"
        built_for = {
            word: vendor for word, vendor in _BUILT_FOR.items() if any(word in name for name in runtime.images)
        }
        for tag in runtime.recommended_accelerators:
            if tag not in offered and not facts.snapshot.settings.is_accelerator(tag):
                advice = recommend.meant_accelerator(tag, offered | facts.accelerators)
                causes.append(f"{subject} {quoted(tag)}, which is no known accelerator.{advice}")
            elif built_for and "/" in tag and not tag.startswith(tuple(built_for.values())):
                causes.append(f"{subject} {tag}, but its image is named for {listed(built_for)}.")
    problems = (warning(cause, "Change its tags.", run="hwp images recommend") for cause in causes)
    return outcome(problems, f"The tags of {counted(len(runtimes), 'image')} are plausible.")


def _hidden(facts: Facts) -> Iterator[Finding]:
    settings, everything = facts.snapshot.settings, facts.snapshot.all(Profile)
    if settings.disable_hardware_profiles:
        message = "disableHardwareProfiles hides the console's profile pages and its picker."
        yield warning(message, "Set it to false in Settings, which wins over OdhDashboardConfig.")
    if not facts.enabled_profiles:
        yield warning("No profile is enabled.", "Enable one, or have some proposed.", run="hwp discover")
        return
    for purpose in PURPOSES:
        if not any(profile.serves(purpose) for profile in facts.enabled_profiles):
            yield warning(f"No enabled profile is visible for {purpose}.", "Widen one's visibility.")
    if off := [profile.key for profile in everything if menu.is_switched_off_by_scope(profile, settings)]:
        yield warning(f"disableProjectScoped hides {some_of(off)}.", "Delete them, or set it to false in Settings.")

    first: dict[str, Profile] = {}
    for namespace in settings.global_namespaces:
        for profile in facts.snapshot.all(Profile, namespace):
            if (winner := first.setdefault(profile.name, profile)) is not profile:
                message = f"A workload that names {quoted(profile.name)} gets {winner.key}, never {profile.key}."
                yield warning(message, "Rename or delete one of the two.")


def _unreachable_maximums(profile: Profile, facts: Facts) -> Iterator[Finding]:
    for allowed in summary.accelerators_of(profile, facts.snapshot.settings):
        if allowed.maximum is None or allowed.maximum == allowed.default:
            continue
        answer = facts.fit(profile, {allowed.resource: allowed.maximum})
        if answer.verdict is Verdict.UNFIT:
            message = f"{profile.key} allows {allowed.maximum} {allowed.resource}, which could never run."
            yield warning(f"{message} {answer.summary}", "Lower its maximum.")


def limits(facts: Facts) -> Outcome:
    facts.require(Profile)
    limited = [profile for profile in facts.snapshot.all(Profile) if profile.stop_workbenches_after]
    if not limited:
        return outcome((), "No profile stops workbenches.")
    facts.require_cluster("The controller stops workbenches, so this needs a cluster.")
    problems = (problem for profile in limited for problem in _ineffective_limit(profile))
    return outcome(problems, f"The controller stops the workbenches of {counted(len(limited), 'profile')}.")


def _ineffective_limit(profile: Profile) -> Iterator[Finding]:
    subject = f"The time limit of profile {quoted(profile.key)} has no effect"
    if not profile.serves(WORKBENCH):
        fix = f"Make it visible for workbenches, or remove {names.STOP_WORKBENCHES_AFTER}."
        yield warning(f"{subject} on new workloads, since it is not visible for workbenches.", fix)
    elif limit_of(profile) is None:
        fix = "Set the chart's value controller.stopWorkbenches to true. If it is, see that the controller runs."
        yield warning(f"{subject}, since no controller stops workbenches.", fix)
