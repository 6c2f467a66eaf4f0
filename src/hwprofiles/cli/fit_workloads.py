"""`hwp fit` for whole workloads: those in files, or so many pods of a profile."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from hwprofiles.cli import output
from hwprofiles.cli.fit_options import alternative_as_json, print_section, size_as_json, ways_out
from hwprofiles.cli.options import Target
from hwprofiles.cli.workload_report import prediction_as_json
from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.scheduling.prediction import Gap, Prediction, Size, Verdict
from hwprofiles.engine.simulation import alternatives
from hwprofiles.engine.simulation.alternatives import Alternative
from hwprofiles.engine.simulation.shortlist import Shortlist
from hwprofiles.engine.simulation.simulation import Simulation
from hwprofiles.engine.workloads.catalog import kind_of
from hwprofiles.engine.workloads.kinds import Kind
from hwprofiles.kube.errors import ForbiddenError
from hwprofiles.manifests import reader
from hwprofiles.model.errors import HwpError
from hwprofiles.model.finding import Finding, Fix
from hwprofiles.model.objects import Json, name_of, text_at
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.operations import render
from hwprofiles.operations.models import PREDICT_MODELS, SIMULATION_MODELS
from hwprofiles.operations.snapshot import from_documents
from hwprofiles.operations.workloads import served_as

_NOT_ALL_TRIED = Finding(
    Gap.OTHER_PROFILES, "Only some of the other profiles that suit it were tried. To try more, raise --max-profiles."
)


class Question(NamedTuple):
    title: str
    project: str
    manifest: Json
    exists: bool = False


class _Answer(NamedTuple):
    question: Question
    profile: Profile | None
    prediction: Prediction
    smaller: Size | None = None
    alternatives: Sequence[Alternative] = ()

    @property
    def gaps(self) -> list[str]:
        of_others = (gap for other in self.alternatives for gap in other.not_considered)
        return [gap.message for gap in (*self.prediction.not_considered, *of_others)]


def in_files(target: Target, filenames: Sequence[str]) -> tuple[list[Question], Snapshot]:
    """Profiles, claims and the like among the files count where the cluster lacks them, as they would in one apply."""
    documents = list(reader.read(filenames))
    projects = sorted({render.project_of(document.body, target.project) for document in documents})
    snapshot = render.with_documents(target.snapshot(SIMULATION_MODELS, projects), documents, target.namespace)
    beside = [
        model for model in PREDICT_MODELS if model.api.namespaced and model.api.kind not in ("Pod", "HardwareProfile")
    ]
    given = from_documents(documents, beside, target.project)
    new = [item for model in beside for item in given.all(model) if not snapshot.get(model, item.name, item.namespace)]
    questions = [
        _about(each.body, kind, target, snapshot) for each in documents if (kind := kind_of(each.body, snapshot))
    ]
    if not questions:
        raise HwpError(f"There are no workloads in {', '.join(filenames)}. To check profiles in files, pass --from.")
    return questions, snapshot.with_objects(*new)


def _about(manifest: Json, kind: Kind, target: Target, snapshot: Snapshot) -> Question:
    name, project = name_of(manifest), render.project_of(manifest, target.project)
    exists = any(pod.belongs_to(kind.api, name) for pod in snapshot.all(Pod, project))
    if name and not (exists or target.is_offline):
        # A project's member may not list all pods, and an operator's pods may have other owners.
        with suppress(ForbiddenError):
            api = served_as(target.client, kind)
            exists = bool(api and target.client.find(api, name, project))
    return Question(kind.reference(name), project, manifest, exists)


def report(
    questions: Sequence[Question],
    capacity: Capacity,
    snapshot: Snapshot,
    user: str,
    most_others: int,
    output_format: str,
) -> list[Verdict]:
    """Each is predicted by itself, as if the others were not created. It is tried on `most_others` other profiles."""
    shortlist = Shortlist(most_others, capacity, snapshot) if most_others else None
    answers = [_answer(each, Simulation(each.project, capacity, snapshot, user=user), shortlist) for each in questions]
    if output_format in ("json", "yaml"):
        output.print_report({"workloads": list(map(_as_json, answers))}, output_format)
    else:
        _print(answers, is_wide=output_format == "wide")
    return [each.prediction.verdict for each in answers]


def _answer(question: Question, simulation: Simulation, shortlist: Shortlist | None) -> _Answer:
    try:
        submitted = simulation.submit(question.manifest)
        prediction, workload, profile = submitted.prediction(), submitted.workload, submitted.profile
        smaller, others = None, tuple[Alternative, ...]()
        if workload and prediction.verdict is not Verdict.READY:
            among, are_all = shortlist.of(workload, profile, question.project) if shortlist else ([], True)
            smaller, others = alternatives.ways_out(simulation, workload, profile, among)
            gaps = prediction.not_considered if are_all else (*prediction.not_considered, _NOT_ALL_TRIED)
            prediction = replace(prediction, not_considered=gaps)
    except ValueError as error:
        raise HwpError(f"{question.title} cannot be read: {error}") from error
    if question.exists:
        cause = "It exists already, and is counted as a new workload beside the running one, not as a change to it."
        gap = Finding(Gap.CONSTRAINTS, cause, fix=Fix("Ask about the running one.", f"hwp why {question.title}"))
        prediction = replace(prediction, not_considered=(gap, *prediction.not_considered))
    return _Answer(question, profile, prediction, smaller.smaller if smaller else None, others)


def _as_json(answer: _Answer) -> Json:
    return {
        "kind": text_at(answer.question.manifest, "kind"),
        "name": name_of(answer.question.manifest),
        "namespace": answer.question.project,
        "profile": answer.profile.name if answer.profile else None,
        **(prediction_as_json(answer.prediction) or {}),
        "largestNow": size_as_json(answer.smaller),
        "alternatives": list(map(alternative_as_json, answer.alternatives)),
    }


def _print(answers: Sequence[_Answer], *, is_wide: bool) -> None:
    rows = (
        (question.title, question.project, each.verdict, each.pods or "-", "?" if each.placed is None else each.placed)
        for question, _, each, _, _ in answers
    )
    output.print_table(("NAME", "PROJECT", "VERDICT", "PODS", "PLACED NOW"), rows)
    for question, _, prediction, smaller, others in answers:
        print_section(f"{question.title} is {prediction.verdict}:", (reason.message for reason in prediction.reasons))
        print_section(f"What would run now in place of {question.title}:", ways_out(smaller, others, is_wide=is_wide))
    common = [message for message in answers[0].gaps if all(message in each.gaps for each in answers)]
    particular = (f"{each.question.title}: {gap}" for each in answers for gap in each.gaps if gap not in common)
    print_section("Not considered:", (*common, *particular))
