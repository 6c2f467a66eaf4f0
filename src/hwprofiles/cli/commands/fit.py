"""`hwp fit`: would each profile run, and how many times over."""

from collections import Counter
from collections.abc import Iterator

import click

from hwprofiles.cli import fit_workloads, output
from hwprofiles.cli.fit_options import as_json, device_toleration_option, print_section, size_as_json
from hwprofiles.cli.options import Target, filename_option, output_option, target_options
from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.hardware.census import Census, ModelAccelerators
from hwprofiles.engine.launch.accelerator_count import countable, default_count
from hwprofiles.engine.launch.job import sample_job
from hwprofiles.engine.lint.codes import LintCode
from hwprofiles.engine.lint.sharing import check_class
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.profiles.menu import in_menu_order, is_global, is_in_audience, scope_of, why_disabled
from hwprofiles.engine.quotas.codes import QuotaCode
from hwprofiles.engine.quotas.quota import Quotas
from hwprofiles.engine.quotas.report import of_profile, quota_in_words
from hwprofiles.engine.scheduling.prediction import UNLIMITED, FitCode, Prediction, Verdict, size_in_words
from hwprofiles.engine.scheduling.profile_fit import fit
from hwprofiles.engine.sharing.migration import all_uses
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_manifest import StoredStatus
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.text import quoted
from hwprofiles.operations.models import FIT_MODELS, SIMULATION_MODELS
from hwprofiles.operations.snapshot import require_profiles

Answers = list[tuple[Profile, Prediction]]

_ALL, _MOST_OTHERS = 10**6, 10
_USE = ("used", "reserved", "free")


@click.command()
@click.argument("profile_names", metavar="[NAME]...", nargs=-1)
@target_options(files=True, all_namespaces=True)
@filename_option("Ask about these workloads, with all their pods.", required=False)
@click.option("--gpus", type=click.IntRange(0, 10**6), help="Ask about pods that have so many accelerators each.")
@click.option("--pods", type=click.IntRange(1, UNLIMITED - 1), help="Ask whether so many pods would all start.")
@click.option(
    "--max-profiles",
    type=click.IntRange(0, _ALL),
    metavar="N",
    help=f"How many other profiles to try for a workload. The default is all, or {_MOST_OTHERS} for each of several.",
)
@device_toleration_option
@click.option("--check", is_flag=True, help="Exit with status 1 if any profile or workload is unfit.")
@output_option()
def command(
    target: Target,
    profile_names: tuple[str, ...],
    filenames: tuple[str, ...],
    gpus: int | None,
    pods: int | None,
    max_profiles: int | None,
    tolerates_devices: bool | None,
    check: bool,
    output_format: str,
) -> int:
    """Say whether each profile can run, how many more fit now, and what is in the way.

    \b
    ready      a pod of the default size would be placed now
    scalable   none now, but one of the Settings' nodePools can start a node for it
    busy       one would fit if others left
    unfit      no node, pool or quota could hold one
    unknown    rights are missing, a Queue profile has no project, or something in the way is not evaluated

    With -n, the project's quotas, LimitRange and Kueue queue count too, and other projects' profiles are left out.

    With -f, --gpus or --pods, it asks about a whole workload before anything is created. Ready then means that it
    would be admitted, and that all its pods would be placed now.

    \b
    Examples:
      hwp fit
      hwp fit gpu-large -n team-a
      hwp fit h100 --gpus 8 --pods 2
      hwp fit -f job.yaml
      kubectl get nodes,pods -A -o json > cluster.json && hwp fit --from cluster.json --from profiles/
    """
    is_sized = gpus is not None or pods is not None
    if filenames and (profile_names or is_sized):
        raise click.UsageError(
            "The workloads in -f name their own profiles and sizes. Leave out NAME, --gpus and --pods."
        )
    if filenames or is_sized:
        if filenames:
            questions, snapshot = fit_workloads.in_files(target, filenames)
        else:
            questions, snapshot = _sized(target, profile_names, gpus, pods or 1)
        if max_profiles is None:
            has_row_for_each_profile = not (filenames or profile_names) and output_format == "table"
            max_profiles = 0 if has_row_for_each_profile else _ALL if len(questions) == 1 else _MOST_OTHERS
        capacity = Capacity.of(snapshot, tolerates_devices)
        verdicts = fit_workloads.report(
            questions, capacity, snapshot.for_one_request(), target.user, max_profiles, output_format
        )
        return int(check and Verdict.UNFIT in verdicts)

    snapshot = target.snapshot((*FIT_MODELS, StoredStatus)).for_one_request()
    profiles = _chosen(target, snapshot, profile_names)
    capacity = Capacity.of(snapshot, tolerates_devices)
    project = _project(target)
    if project and not (profile_names or target.all_namespaces):
        profiles = [profile for profile in profiles if is_in_audience(profile, project, snapshot)]

    answers = [(profile, fit(profile, capacity, snapshot, project, user=target.user)) for profile in profiles]
    models = Census(capacity, snapshot).by_model

    uses = all_uses(project, Quotas(snapshot)) if project else []
    if output_format in ("json", "yaml"):
        rows = [_model_as_json(model, capacity.knows_use) for model in models]
        entries = [_as_json(profile, answer) | {"quotas": of_profile(profile, uses)} for profile, answer in answers]
        output.print_report({"profiles": entries, "accelerators": rows}, output_format)
    else:
        _print_profiles(answers, is_wide=output_format == "wide", explain_all=bool(profile_names))
        print_section("Takes no new workloads:", (line for each in profiles for line in _why_closed(each, snapshot)))
        print_section("Quota:", filter(None, (quota_in_words(each, uses) for each in profiles)))
        if models:
            output.say()
            _print_accelerators(models, capacity.knows_use)
        print_section("Not considered:", (gap.message for _, answer in answers for gap in answer.not_considered))
    return int(check and any(answer.verdict is Verdict.UNFIT for _, answer in answers))


def _sized(
    target: Target, wanted: tuple[str, ...], gpus: int | None, pods: int
) -> tuple[list[fit_workloads.Question], Snapshot]:
    snapshot = target.snapshot(SIMULATION_MODELS)
    questions = []
    for profile in _chosen(target, snapshot, wanted):
        project = target.project if is_global(profile, snapshot.settings) else profile.namespace
        found, given = countable(profile, project, snapshot), default_count(profile, project, snapshot)
        if gpus is not None and not found and (gpus != given or not given):
            gives = "takes its number of devices from a claim" if given != 0 else "has no accelerator"
            if wanted:
                raise RefusedError(f"The profile {quoted(profile.name)} {gives}. Leave out --gpus.")
        elif wanted or (is_in_audience(profile, project, snapshot) and not profile.disabled):
            limits = {found.resource: gpus} if found and gpus is not None else {}
            questions.append(fit_workloads.Question(profile.name, project, sample_job(profile, limits, pods)))
    if not questions:
        raise RefusedError(f"There is no profile{'' if gpus is None else ' with an accelerator'}. See `hwp list -A`.")
    return questions, snapshot


def _project(target: Target) -> str | None:
    """A context that names no namespace reads as `default`, which is no sign that the caller works there."""
    if target.namespace or target.is_offline or target.all_namespaces:
        return target.namespace
    return None if target.project == "default" else target.project


def _chosen(target: Target, snapshot: Snapshot, wanted: tuple[str, ...]) -> list[Profile]:
    # Where nothing is installed, the table of accelerators is still worth having.
    if wanted or snapshot.availability(Profile) is not Availability.NOT_INSTALLED:
        require_profiles(snapshot)
    scope = [None] if target.is_everywhere else scope_of(target.project, snapshot.settings)
    profiles = [profile for namespace in scope for profile in snapshot.all(Profile, namespace)]
    if not wanted:
        return in_menu_order(profiles, snapshot.settings)

    chosen = []
    for name in dict.fromkeys(wanted):
        found = menu.matching(name, profiles, target.where)
        chosen += found if target.is_everywhere else found[:1]
    return chosen


def _why_closed(profile: Profile, snapshot: Snapshot) -> Iterator[str]:
    """The verdict is about the hardware, which a profile may have although admission would refuse it."""
    if profile.disabled:
        yield f"{profile.name} {why_disabled(profile)}"
    missing = (each for each in check_class(profile, snapshot) if each.code is LintCode.CLASS_NOT_FOUND)
    yield from (f"{profile.name}: {finding.message}" for finding in missing)


def _as_json(profile: Profile, answer: Prediction) -> dict[str, object]:
    return {
        "name": profile.name,
        "namespace": profile.namespace,
        "verdict": answer.verdict,
        "fitsNow": answer.placed,
        "largestNow": size_as_json(answer.largest_now),
        "largestEver": size_as_json(answer.largest_ever),
        "reasons": as_json(answer.reasons),
        "notConsidered": as_json(answer.not_considered),
    }


def _model_as_json(model: ModelAccelerators, knows_use: bool) -> dict[str, object]:
    use = {field: getattr(model, field) if knows_use else None for field in _USE}
    return {"resource": model.resource, "model": model.model, "nodeCount": model.nodes, "total": model.total, **use}


def _print_profiles(answers: Answers, *, is_wide: bool, explain_all: bool) -> None:
    if not answers:
        output.note("No profiles. `hwp discover` proposes some from the nodes.")
        return
    rows = (
        {
            "NAME": profile.name,
            "NAMESPACE": profile.namespace,
            "VERDICT": answer.verdict,
            "FITS NOW": "?" if answer.placed is None else answer.placed,
            "LARGEST NOW": size_in_words(answer.largest_now) or None,
            "LARGEST EVER": size_in_words(answer.largest_ever) or None,
            "NODES": len(answer.room) or None,
        }
        for profile, answer in answers
    )
    output.print_rows(rows, only_if={"NODES": is_wide})

    # For a ready profile in a long list, show only reasons that are not obvious from the nodes.
    notable = (
        FitCode.QUOTA_IN_USE,
        QuotaCode.FULL,
        QuotaCode.PERSON,
        FitCode.QUEUE_IN_USE,
        FitCode.FLAVOR_WITHOUT_ROOM,
    )
    namesakes = Counter(profile.name for profile, _ in answers)
    for profile, answer in answers:
        is_brief = answer.verdict is Verdict.READY and not (is_wide or explain_all)
        name = profile.name if namesakes[profile.name] == 1 else profile.key
        title = f"{name} is ready. What limits how many fit:" if answer.verdict is Verdict.READY else ""
        lines = (each.message for each in answer.reasons if not is_brief or each.code in notable)
        print_section(title or f"{name} is {answer.verdict}:", lines)


def _print_accelerators(models: list[ModelAccelerators], knows_use: bool) -> None:
    rows = (
        {"ACCELERATOR": each.resource, "MODEL": each.model or None, "NODES": each.nodes, "TOTAL": each.total}
        | {field.upper(): getattr(each, field) if knows_use else "?" for field in _USE}
        for each in models
    )
    output.print_rows(rows, only_if={"RESERVED": any(each.reserved for each in models)})
