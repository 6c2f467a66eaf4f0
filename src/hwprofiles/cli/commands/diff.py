"""`hwp diff`: what applying profiles would do to running workloads."""

import click
from msgspec.structs import fields, replace

from hwprofiles.cli import output, workload_report
from hwprofiles.cli.options import Target, filename_option, output_option, target_options
from hwprofiles.cli.workload_report import (
    prediction_as_json,
    prediction_line,
    print_entry,
    refresh_lines,
    require_listable,
)
from hwprofiles.engine.inventory.effect import Edit, Effect
from hwprofiles.engine.lint.profile import lint_profile
from hwprofiles.engine.profiles.menu import is_global
from hwprofiles.engine.scheduling.prediction import Prediction
from hwprofiles.manifests import kustomize, reader
from hwprofiles.manifests.reader import Document
from hwprofiles.model.api import HARDWARE_PROFILE
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.errors import HwpError
from hwprofiles.model.finding import errors_in
from hwprofiles.model.objects import Json
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_quota import ProfileQuota
from hwprofiles.model.settings import SETTINGS_NAME, Settings
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import counted, listed
from hwprofiles.operations.preview import OTHER_MODELS, Preview
from hwprofiles.operations.snapshot import from_documents

_NEEDS_PROFILE = "accelerators would need a profile. It keeps what it has, but could not be created again."
_SHUT_OUT = "its project leaves the audience. It keeps what it has, but could not be created again."


@click.command()
@filename_option("The profiles, and the rest of the policy, as they would be.", required=False)
@target_options(files=True)
@output_option("table", "json", "yaml")
def command(target: Target, filenames: tuple[str, ...], output_format: str) -> int:
    """Show what applying these profiles would do to running workloads.

    It counts the Settings and namespaces' labels among the files too. It names the projects that a narrower audience
    shuts out, what a changed quota holds or lets go, and what `hwp doctor` would find afterwards.

    Without -f, -k names the policy as it would be, as in `kubectl diff`.

    Nothing is written. The exit status is 1 if a profile would be refused, or a workload would fall out of range.

    \b
    Examples:
      hwp diff -f profiles/
      hwp diff -k overlays/prod
      hwp diff -f new/a100.yaml --from old/ --from workloads.json
    """
    if filenames:
        documents = list(reader.read(filenames))
    elif target.kustomizations:
        filenames, target.kustomizations = target.kustomizations, ()
        documents = [each for folder in filenames for each in reader.read_text(*kustomize.build(folder))]
    else:
        raise click.UsageError("Name the policy as it would be, with -f or -k.")
    written = _read_profiles(target, documents)
    profiles = [profile for profile, _ in written]
    workable = [profile for profile, document in written if _would_be_stored(document)]
    given = from_documents(documents, OTHER_MODELS, target.project)
    others = [each for model in OTHER_MODELS for each in given.all(model)]
    if not (profiles or others):
        raise HwpError(f"There are no profiles in {', '.join(filenames)}. Pass a file with a HardwareProfile in it.")
    with output.progress() as report:
        preview = Preview(target.source, workable, others=others, projects=[target.project], progress=report)
        found, effects, predictions = preview.survey, preview.effects, preview.predictions
    require_listable(found, [each.namespace for each in workable if not is_global(each, found.snapshot.settings)])
    if not found.snapshot.knows(Namespace) and any(profile.project_selector for profile in workable):
        output.warn("The namespaces' labels are not known, so whom a selector shuts out is not evaluated.")
    edits: list[Json] = [
        {
            "name": each.name,
            "namespace": each.namespace,
            "change": preview.edit_of(each),
            "shutOut": preview.shut_out_of(each),
        }
        for each in profiles
    ]

    quotas = [
        {"name": each.name, "namespace": each.namespace, "change": _edit_of(each, found.snapshot)}
        for each in given.all(ProfileQuota)
    ]

    settings = _changed_fields(found.snapshot, given)

    if output_format == "table":
        if given.all(Settings):
            output.say(f"settings: {f'changed in {listed(settings)}' if settings else Edit.UNCHANGED}")
        for edit in quotas:
            output.say(f"quota {edit['namespace']}/{edit['name']}: {edit['change']}")
        for edit in edits:
            output.say(f"profile {edit['namespace']}/{edit['name']}: {edit['change']}")
            if edit["shutOut"]:
                output.say(f"  shuts out {listed(edit['shutOut'])}")
        for warning in preview.warnings:
            output.say(f"warning: {warning.message}")
        if preview.released:
            output.say(preview.released)
        if workable or effects:
            _print_effects(effects, predictions)
    else:
        rows = [
            workload_report.usage_as_json(after) | {"stateBefore": before.state, "prediction": prediction_as_json(each)}
            for (before, after), each in zip(effects, predictions, strict=True)
        ]
        warnings = workload_report.findings_as_json(preview.warnings)
        result = {"profiles": edits, "quotas": quotas, "workloads": rows, "warnings": warnings, "notRead": found.gaps}
        output.print_report(result | {"changedSettings": settings}, output_format)
    return int(len(workable) < len(profiles) or any(effect.breaks_refresh for effect in effects))


def _read_profiles(target: Target, documents: list[Document]) -> list[tuple[Profile, Document]]:
    documents = [d for d in documents if (d.group, d.kind) == (HARDWARE_PROFILE.group, HARDWARE_PROFILE.kind)]
    stored = target.snapshot([Profile])
    placed = ((_placed(Profile.from_wire(document.body), target, stored), document) for document in documents)
    return list({(profile.namespace, profile.name): (profile, document) for profile, document in placed}.values())


def _changed_fields(stored: Snapshot, given: Snapshot) -> list[str]:
    """Of the Settings' spec."""
    old = stored.get(Settings, SETTINGS_NAME) or Settings()
    new = replace(given.get(Settings, SETTINGS_NAME) or old, generation=old.generation, conditions=old.conditions)
    return [each.encode_name for each in fields(Settings) if getattr(old, each.name) != getattr(new, each.name)]


def _edit_of(quota: ProfileQuota, snapshot: Snapshot) -> Edit:
    if stored := snapshot.get(ProfileQuota, quota.name, quota.namespace):
        return Edit.UNCHANGED if stored.as_manifest() == quota.as_manifest() else Edit.CHANGED
    return Edit.NEW


def _would_be_stored(document: Document) -> bool:
    errors = errors_in(lint_profile(document.body))
    for error in errors:
        output.refuse(f"{document.file}:{document.line(error.path)}: {error.message}")
    return not errors


def _placed(profile: Profile, target: Target, stored: Snapshot) -> Profile:
    """One without a namespace takes -n, or else stands for the global profile of its name."""
    namespaces = stored.settings.global_namespaces or ("default",)
    namespace = next((each for each in namespaces if stored.get(Profile, profile.name, each)), namespaces[0])
    return replace(profile, namespace=profile.namespace or target.namespace or namespace)


def _print_effects(effects: list[Effect], predictions: list[Prediction | None]) -> None:
    affected = [pair for pair in zip(effects, predictions, strict=True) if pair[0].is_noticeable]
    for effect, prediction in affected:
        before, after = effect
        lines = [*([_SHUT_OUT] if effect.shuts_out else []), *refresh_lines(after)]
        lines += [_NEEDS_PROFILE] if effect.needs_profile else []
        if effect.breaks and not (effect.shuts_out or effect.needs_profile or after.reasons):
            lines += [f"it could not be created again: {each.message}" for each in after.objections]
        lines += [f"once refreshed, {line}"] if (line := prediction_line(prediction)) else []
        states = after.state if before.state is after.state else f"{before.state} -> {after.state}"
        output.say()
        print_entry(f"{after.tree.title} ({counted(after.tree.pods, 'pod')}): {states}", lines)

    output.say()
    if not effects:
        output.say("No running workload uses these profiles.")
        return
    broken = sum(effect.breaks_refresh for effect in effects)
    output.say(
        f"{len(affected)} of {counted(len(effects), 'workload')} on these profiles would be affected"
        + (f"; {broken} could no longer be refreshed or created again." if broken else ".")
    )
    output.say("Applying restarts nothing: a workload keeps what it has until `hwp refresh` updates it.")
