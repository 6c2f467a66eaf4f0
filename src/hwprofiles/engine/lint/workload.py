"""What lint adds to admission's answer on a workload."""

from collections.abc import Iterator

from msgspec.structs import replace

from hwprofiles.engine.admission.codes import Code as AdmissionCode
from hwprofiles.engine.admission.request import Decision, Injected
from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.lint.codes import LintCode
from hwprofiles.engine.lint.placeholders import name_placeholders
from hwprofiles.engine.lint.profile import check_unit
from hwprofiles.engine.profiles import recommend, summary
from hwprofiles.engine.scheduling.prediction import FitCode, Verdict
from hwprofiles.engine.simulation.simulation import Simulation
from hwprofiles.engine.workloads.templates import SIDES, Template
from hwprofiles.model import names
from hwprofiles.model.finding import Finding, warning
from hwprofiles.model.objects import Json, dig, text_at
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import listed, quoted

_MAY_BE_ELSEWHERE = (FitCode.QUEUE_MISSING, FitCode.CLAIM_MISSING, FitCode.POD_REFUSED)


def lint_workload(
    manifest: Json, decision: Decision, project: str, capacity: Capacity, snapshot: Snapshot
) -> list[Finding]:
    findings = [_at_written_amount(finding, manifest) for finding in decision.findings]
    if not snapshot.knows(Profile):
        findings = [_not_given(each) if each.code == AdmissionCode.PROFILE_NOT_FOUND else each for each in findings]
    for injected in decision.injected:
        findings += _check_units(injected.template)
        findings += _check_runtime(manifest, injected, project, snapshot)
    if decision.allowed and decision.injected:
        findings += _check_placement(decision.injected[0].template, project, capacity, snapshot)
    # Commands and arguments are full of $VARIABLES that are meant to stay.
    return name_placeholders(manifest, findings, only_refused=True)


def _check_placement(template: Template, project: str, capacity: Capacity, snapshot: Snapshot) -> list[Finding]:
    """Only what could never start. The files need not hold every queue and claim that the cluster has."""
    try:
        prediction = Simulation(project, capacity, snapshot).predict(template.workload)
    except ValueError:
        return []
    if prediction.verdict is not Verdict.UNFIT or prediction.reasons[0].code in _MAY_BE_ELSEWHERE:
        return []
    return [
        warning(AdmissionCode.NO_NODE_FITS, f"its pods could never all start: {prediction.summary}", template.spec.path)
    ]


def _at_written_amount(finding: Finding, manifest: Json) -> Finding:
    """Admission may refuse a limit that it copied from the request, or the reverse. The file has only the original."""
    path = finding.path
    if len(path) < 2 or path[-2] not in SIDES or dig(manifest, *path) is not None:
        return finding
    twins = ((*path[:-2], side, path[-1]) for side in SIDES)
    return replace(finding, path=next((twin for twin in twins if dig(manifest, *twin) is not None), path))


def _not_given(missing: Finding) -> Finding:
    message = "This workload names a profile, but these files hold none, so it was not checked. Pass the profiles too."
    return warning(LintCode.PROFILES_NOT_GIVEN, message, missing.path)


def _check_units(template: Template) -> Iterator[Finding]:
    for amounts in (container.resources / side for container in template.containers() for side in SIDES):
        for resource, written in amounts.map().items():
            yield from check_unit(resource, written, (*amounts.path, resource))


def _check_runtime(manifest: Json, injected: Injected, project: str, snapshot: Snapshot) -> Iterator[Finding]:
    template, profile = injected
    offered = [allowed.resource for allowed in summary.accelerators_of(profile, snapshot.settings)]
    main = template.main_container()
    if not offered or main is None:
        return
    image = text_at(template.workload.manifest, *main.resources.path[:-1], "image")
    runtime = recommend.runtime_of(manifest, image, recommend.runtimes_for(project, snapshot))
    if runtime and runtime.recommended_accelerators and not recommend.is_recommended(profile, runtime):
        message = (
            f"{runtime.api.kind} {quoted(runtime.name)} is for {listed(runtime.recommended_accelerators, 'or')}, but "
            f"profile {quoted(profile.name)} gives {listed(offered)}. Change the one or the other."
        )
        level = next(level for level in template.levels if level.annotation(names.PROFILE_NAME))
        yield warning(LintCode.ACCELERATOR_MISMATCH, message, (level.annotations / names.PROFILE_NAME).path)
