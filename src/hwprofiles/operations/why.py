"""Finds a workload and all that was made for it, in a cluster or in files, and explains it."""

from collections.abc import Collection, Iterable, Sequence

import msgspec

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.scheduling.prediction import Gap
from hwprofiles.engine.simulation.simulation import Simulation
from hwprofiles.engine.why.evidence import Evidence, ProjectObjects
from hwprofiles.engine.why.explain import explain
from hwprofiles.engine.why.explanation import Explanation, RunState
from hwprofiles.engine.workloads.catalog import kinds_for, kinds_named
from hwprofiles.kube.client import Client
from hwprofiles.kube.errors import ForbiddenError, NotFoundError
from hwprofiles.manifests.reader import Document
from hwprofiles.model import names
from hwprofiles.model.api import POD, ApiKind, PartialObject
from hwprofiles.model.errors import HwpError, RefusedError
from hwprofiles.model.event import Event
from hwprofiles.model.finding import Finding, errors_in
from hwprofiles.model.kueue import KUEUE_WORKLOAD
from hwprofiles.model.objects import Json, dig, name_of, text_at
from hwprofiles.model.settings import Settings
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.text import did_you_mean, listed, quoted

# Serverless KServe puts these between an InferenceService and its Deployment.
_KNATIVE = tuple(
    ApiKind("serving.knative.dev", ("v1",), kind, f"{kind.lower()}s")
    for kind in ("Service", "Configuration", "Revision")
)


def kind_named(word: str, settings: Settings) -> ApiKind:
    if found := kinds_named(word, settings):
        return found[0].api
    advice = did_you_mean(word.lower().partition(".")[0], (kind.name.lower() for kind in kinds_for(settings).values()))
    raise HwpError(f"{quoted(word)} is no known kind of workload.{advice or ' Name one of its pods, as pod/NAME.'}")


def _made_for(api: ApiKind, settings: Settings) -> list[ApiKind]:
    """The kinds that may have been made for a workload. A configured kind has no plural here."""
    kinds = kinds_for(settings)
    own = kinds[api.group, api.kind]
    made = [kind.api for kind in kinds.values() if kind.is_pod or kind.name in own.children or not own.is_built_in]
    return [*made, KUEUE_WORKLOAD, *(() if own.is_built_in else _KNATIVE)]


def why_in_cluster(
    client: Client, api: ApiKind, name: str, project: str, snapshot: Snapshot, capacity: Capacity
) -> Explanation:
    """Reads the workload and what it owns with `client`. The snapshot has the `SIMULATION_MODELS` and events."""
    if not api.plural:
        if (served := client.discover(api.group, api.kind)) is None:
            raise HwpError(f"The cluster does not serve {api.kind} of {api.group}. Install its CRD first.")
        api = served
    root = client.find(api, name, project)
    if root is None:
        others = map(name_of, client.items(api, project))
        raise _not_found(api, name, f"in project {quoted(project)}", others, snapshot.settings)

    in_project, unread = read_made_for(client, [api], project, snapshot)
    explanation = _explained(root, in_project, project, snapshot, capacity)
    if not unread or explanation.state is RunState.RUNNING:
        return explanation
    gap = Finding(Gap.OBJECTS, f"You may not list this project's {listed(unread, 'or')}.")
    return msgspec.structs.replace(explanation, not_considered=(*explanation.not_considered, gap))


def read_made_for(
    client: Client, apis: Collection[ApiKind], project: str, snapshot: Snapshot
) -> tuple[list[Json], list[str]]:
    """The objects that workloads of these kinds may own, and the resources that could not be listed."""
    in_project: list[Json] = []
    unread = [Event.api.resource] if snapshot.availability(Event) is Availability.FORBIDDEN else []
    for made in dict.fromkeys(each for api in apis for each in _made_for(api, snapshot.settings)):
        try:
            served = made if made.plural else client.discover(made.group, made.kind)
            in_project += client.items(served, project) if served else ()
        except NotFoundError:
            continue
        except ForbiddenError:
            if made is POD and any(api.kind != POD.kind for api in apis):
                raise
            # Rights are checked first, so a kind that is not installed is forbidden too.
            unread += [served.resource] if (served := client.discover(made.group, made.kind)) else []
    return in_project, unread


def why_in_files(
    documents: Sequence[Document],
    api: ApiKind,
    name: str,
    namespace: str | None,
    snapshot: Snapshot,
    capacity: Capacity,
) -> tuple[str, Explanation]:
    """Returns the workload's project too. A manifest that was never applied goes through admission first."""

    def project_of(document: Document) -> str:
        return document.decode(PartialObject).metadata.namespace or namespace or "default"

    candidates = [each for each in documents if (each.group, each.kind) == (api.group, api.kind)]
    candidates = [each for each in candidates if namespace in (None, project_of(each))]
    found = {project_of(each): each for each in candidates if each.decode(PartialObject).metadata.name == name}
    if not found:
        others = (each.decode(PartialObject).metadata.name for each in candidates)
        raise _not_found(api, name, "in these files", others, snapshot.settings)
    if len(found) > 1:
        raise HwpError(f"Several projects have a {api.kind} {quoted(name)}. Choose one with -n: {listed(found, 'or')}.")
    [(project, document)] = found.items()

    made = {each.kind for each in _made_for(api, snapshot.settings)}
    in_project = [each.body for each in documents if each.kind in made and project_of(each) == project]
    root = document.body
    is_applied = (
        root.get("status") or dig(root, "metadata", "uid") or text_at(root, "metadata", "annotations", names.RECORD)
    )
    if not is_applied and not ProjectObjects([*in_project, root], project, snapshot).owned_by(root):
        submitted = Simulation(project, capacity, snapshot).submit(root)
        if submitted.workload is None:
            return project, Explanation(
                RunState.BLOCKED, "would be refused.", tuple(errors_in(submitted.decision.findings))
            )
        root = submitted.workload.manifest
    return project, _explained(root, in_project, project, snapshot, capacity)


def _explained(root: Json, in_project: list[Json], project: str, snapshot: Snapshot, capacity: Capacity) -> Explanation:
    evidence = Evidence(root, ProjectObjects([*in_project, root], project, snapshot))
    try:
        return explain(evidence, project, capacity, snapshot)
    except ValueError as error:
        raise HwpError(f"The {root['kind']} {quoted(name_of(root))} cannot be read: {error}") from error


def _not_found(api: ApiKind, name: str, where: str, others: Iterable[str], settings: Settings) -> RefusedError:
    advice = did_you_mean(name, others) or " Check the name, and the project (-n)."
    if namesakes := [kind.reference(name) for kind in kinds_named(api.kind, settings) if kind.api.group != api.group]:
        advice += f" For another kind of that name, write {listed(namesakes, 'or')}."
    return RefusedError(f"There is no {api.kind} {quoted(name)} {where}.{advice}")
