"""Finds the workloads that the caller may see, with their states. `operations.move` changes them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from msgspec import Struct

from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.inventory.assessment import Assessment, BindingState, assess_all, names_one_of, read_by_guards
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.workloads.catalog import kinds_for
from hwprofiles.engine.workloads.kinds import Kind
from hwprofiles.engine.workloads.owner_tree import OwnerTree, owner_trees
from hwprofiles.kube.client import Client
from hwprofiles.kube.errors import ForbiddenError, NotFoundError
from hwprofiles.model.api import HARDWARE_PROFILE, POD, ApiKind
from hwprofiles.model.finding import Finding
from hwprofiles.model.objects import Json, map_at, text_at
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.text import listed, quoted
from hwprofiles.operations.models import ADMISSION_MODELS
from hwprofiles.operations.snapshot import Files, Source, from_cluster, load

Progress = Callable[[str], object]
Keep = Callable[[OwnerTree], bool]


class Unlisted(Struct, frozen=True):
    """What the caller may not list. A part of our JSON output."""

    resource: str
    namespace: str = ""
    """Empty for the whole cluster."""


@dataclass(frozen=True)
class Survey:
    workloads: list[Assessment]
    snapshot: Snapshot
    gaps: tuple[Unlisted, ...] = ()
    is_blind: bool = False
    """No kind of workload could be listed, so finding none means nothing."""

    @property
    def caveats(self) -> list[str]:
        """The gaps, as sentences."""
        by_place: dict[str, list[str]] = {}
        for gap in self.gaps:
            by_place.setdefault(gap.namespace, []).append(gap.resource.partition(".")[0])
        return [
            f"You may not list {listed(resources)} {f'in {quoted(place)}' if place else 'across the cluster'}, "
            "so this may be incomplete."
            for place, resources in by_place.items()
        ]

    def using(self, namespace: str, name: str) -> "Survey":
        return replace(self, workloads=[each for each in self.workloads if each.uses(namespace, name)])


def survey(
    source: Source,
    projects: Sequence[str] = (),
    snapshot: Snapshot | None = None,
    progress: Progress | None = None,
    *,
    keep: Keep | None = None,
    labels: str = "",
    with_finished: bool = False,
    while_reading: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Survey:
    """The top-level workloads of these projects, or of all. A snapshot must hold the `ADMISSION_MODELS`.

    Only those that `keep` accepts are assessed. `labels` is a label selector for the lists of pods and ReplicaSets.
    """
    snapshot = (snapshot or load(source, ADMISSION_MODELS, projects)).for_one_request()
    if isinstance(source, Files):
        return _survey_files(source, projects, snapshot, keep, with_finished)
    unlisted: list[Unlisted] = []
    listed_apis: set[ApiKind] = set()

    def items(api: ApiKind) -> Iterator[Json]:
        count, selector = 0, labels if api.kind in (POD.kind, "ReplicaSet") else ""
        for project in projects or ("",):
            try:
                for page in source.pages(api, project, labels=selector):
                    listed_apis.add(api)
                    count += len(page.items or ())
                    if progress:
                        progress(f"Reading {api.plural}: {count:,}")
                    yield from ({"apiVersion": api.api_version, "kind": api.kind} | item for item in page.items or ())
            except ForbiddenError:
                unlisted.append(Unlisted(api.resource, project))
            except NotFoundError:
                return  # Its CRD was deleted a moment ago.

    apis = [
        api for kind in kinds_for(snapshot.settings).values() if not kind.is_pod and (api := served_as(source, kind))
    ]
    with while_reading():
        others = (item for api in apis for item in items(api))
        trees = owner_trees(others, items(POD), snapshot, with_finished=with_finished)
    found = list(filter(keep, trees))
    workloads, unreadable = _mark_unreadable_profiles(source, assess_all(found, snapshot), snapshot)

    forbidden = (model.api for model in read_by_guards(found, snapshot) if not snapshot.knows(model))
    unseen = (Unlisted(api.resource) for api in forbidden if source.discover(api.group, api.kind))
    return Survey(workloads, snapshot, (*unlisted, *unreadable, *unseen), is_blind=not listed_apis)


def _survey_files(
    files: Files, projects: Sequence[str], snapshot: Snapshot, keep: Keep | None, with_finished: bool
) -> Survey:
    def in_project(manifest: Json) -> Json:
        metadata = map_at(manifest, "metadata")
        project = text_at(metadata, "namespace") or files.namespace or "default"
        return {**manifest, "metadata": {**metadata, "namespace": project}}

    kinds = kinds_for(snapshot.settings)
    known = [document for document in files.documents if (document.group, document.kind) in kinds]
    others = (in_project(document.body) for document in known if document.kind != POD.kind)
    pods = (in_project(document.body) for document in known if document.kind == POD.kind)
    found = filter(keep, owner_trees(others, pods, snapshot, with_finished=with_finished))
    trees = [tree for tree in found if not projects or tree.namespace in projects]
    workloads = assess_all(trees, snapshot)
    if not snapshot.knows(Profile):
        cause = "the files hold no profiles. Add them with another --from."
        workloads = [
            _unknown(assessment, cause) if assessment.state is BindingState.DELETED else assessment
            for assessment in workloads
        ]
    return Survey(workloads, snapshot)


def naming(profile: str) -> Keep:
    """Keeps the workloads that may use this `[NAMESPACE/]NAME`."""
    return partial(names_one_of, profile_names={profile.rpartition("/")[2]})


def survey_for(
    source: Source,
    namespaces: Sequence[str],
    fallback: Sequence[str] = (),
    progress: Progress | None = None,
    *,
    keep: Keep | None = None,
    labels: str = "",
) -> Survey:
    """Wherever the profiles of these namespaces can be used.

    For a global one that is everywhere. A caller who may not look everywhere gets the `fallback` projects, or that of
    their context, and a gap that says so.
    """
    read = partial(survey, source, progress=progress, keep=keep, labels=labels)
    if isinstance(source, Files):
        return read()
    global_namespaces = from_cluster(source, ()).settings.global_namespaces
    projects = [namespace for namespace in dict.fromkeys(namespaces) if namespace not in global_namespaces]
    if len(projects) == len(set(namespaces)):
        return read(projects)
    everywhere = read()
    if not everywhere.is_blind:
        return everywhere
    nearby = read(list(dict.fromkeys((*projects, *(fallback or [source.connection.namespace])))))
    return replace(nearby, gaps=(Unlisted("workloads"), *(() if nearby.is_blind else nearby.gaps)))


def served_as(client: Client, kind: Kind) -> ApiKind | None:
    """None where it is not installed. Listing alone would not tell: most people are forbidden what does not exist."""
    if kind.is_built_in and kind.api.plural:
        return kind.api
    found = (client.discover(kind.api.group, kind.name, version) for version in kind.api.versions or ("",))
    return next((api for api in found if api and api.namespaced), None)


def api_of(client: Client, tree: OwnerTree) -> ApiKind:
    return tree.kind.api if tree.kind.is_built_in and tree.kind.api.plural else client.api_of(tree.manifest)


def _mark_unreadable_profiles(
    client: Client, workloads: list[Assessment], snapshot: Snapshot
) -> tuple[list[Assessment], list[Unlisted]]:
    """A profile that the caller may not read looks like a deleted one, and must not be called so."""
    if snapshot.availability(Profile) is Availability.NOT_INSTALLED:
        return workloads, []

    def namespaces_of(assessment: Assessment) -> set[str]:
        project = assessment.tree.namespace
        named = {
            profile.namespace or project for profile in assessment.profiles if assessment.state is BindingState.DELETED
        }
        return named.intersection(menu.scope_of(project, snapshot.settings))

    uncertain = {namespace for assessment in workloads for namespace in namespaces_of(assessment)}
    unreadable = {namespace for namespace in uncertain if not client.can("list", HARDWARE_PROFILE, namespace)}
    cause = f"you may not read its profile. Ask {snapshot.settings.whom_to_ask}."
    workloads = [
        _unknown(assessment, cause) if namespaces_of(assessment) & unreadable else assessment
        for assessment in workloads
    ]
    return workloads, [Unlisted(HARDWARE_PROFILE.resource, namespace) for namespace in sorted(unreadable)]


def _unknown(assessment: Assessment, cause: str) -> Assessment:
    return Assessment(
        assessment.tree, BindingState.UNKNOWN, assessment.profiles, (Finding(Code.PROFILE_NOT_FOUND, cause),)
    )
