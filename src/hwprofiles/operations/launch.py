"""Making, stopping, recreating and deleting workbenches and model servers. A refusal leaves nothing half made."""

import base64
import secrets
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from hwprofiles.engine.launch import model, workbench
from hwprofiles.engine.launch.spec import SERVICE, LaunchSpec
from hwprofiles.engine.scheduling.shape import PodShape
from hwprofiles.engine.simulation.move import Move, as_new
from hwprofiles.engine.workloads import stopping, volumes
from hwprofiles.engine.workloads.catalog import INFERENCE_SERVICE, NOTEBOOK
from hwprofiles.engine.workloads.owner_tree import OwnerTree
from hwprofiles.kube.client import Client, polls, timestamp
from hwprofiles.kube.errors import ConflictError, ForbiddenError, NotFoundError, UnreachableError
from hwprofiles.model.api import DEPLOYMENT, POD, SECRET, STATEFUL_SET, ApiKind
from hwprofiles.model.errors import HwpError, RefusedError
from hwprofiles.model.objects import Json, dig, list_at, map_at, name_of, namespace_of, text_at
from hwprofiles.model.profile import WORKBENCH
from hwprofiles.model.quota import LimitRange, ResourceQuota
from hwprofiles.model.request_ids import answering, has_answered
from hwprofiles.model.text import quoted
from hwprofiles.operations.snapshot import from_cluster
from hwprofiles.operations.workloads import api_of, served_as

_DELETION_SECONDS = 30


class NameInUseError(RefusedError):
    def __init__(self, manifest: Json) -> None:
        name = quoted(name_of(manifest))
        super().__init__(f"The project already has a {manifest['kind']} {name}. Choose another name.")


def kind_for(client: Client, purpose: str, project: str) -> ApiKind:
    """An operator's kind only for someone who may create it: its CRD alone gives the role `edit` no rights."""
    kind, plain = (NOTEBOOK, STATEFUL_SET) if purpose == WORKBENCH else (INFERENCE_SERVICE, DEPLOYMENT)
    api = served_as(client, kind)
    return api if api and client.can("create", api, project) else plain


def require_quota(client: Client, project: str, shape: PodShape, replaced: PodShape | None = None) -> None:
    snapshot = from_cluster(client, (ResourceQuota, LimitRange), [project])
    if refusal := workbench.quota_refusal(shape, project, snapshot, replaced):
        raise RefusedError(refusal)


def create_workbench(client: Client, spec: LaunchSpec, api: ApiKind, storage: str, url_pattern: str) -> bool:
    """Returns whether it took over the volume that an earlier workbench of its name left behind."""
    is_openshift = client.discover("security.openshift.io", "SecurityContextConstraints") is not None
    workload = workbench.workload(spec, api, url_pattern=url_pattern, assigns_groups=is_openshift)
    admitted = _create(client, workload, spec.request_id, dry_run=True)
    try:
        require_quota(client, spec.project, PodShape.of_pod(admitted["spec"]["template"]))
    except RefusedError:
        # What fills the quota may be its own pod, from when the request was first sent.
        if not has_answered(client.find(api, spec.name, spec.project), spec.request_id):
            raise
    volume = volume_of(client, spec.project, spec.name)
    lasting = [] if volume else [workbench.volume(spec, storage)]
    _create_all(client, spec, workload, workbench.companions(spec, secrets.token_hex(24), api), lasting)
    return volume is not None and not has_answered(volume, spec.request_id)


def deploy_model(client: Client, spec: LaunchSpec, api: ApiKind, serving: model.Serving) -> None:
    workload = model.workload(spec, api, serving)
    _create(client, workload, spec.request_id, dry_run=True)
    _create_all(client, spec, workload, model.companions(spec, api))


def is_our_workbench(tree: OwnerTree) -> bool:
    return text_at(tree.manifest, "metadata", "labels", workbench.LABEL) == tree.name


def is_ours(tree: OwnerTree) -> bool:
    return is_our_workbench(tree) or text_at(tree.manifest, "metadata", "labels", model.LABEL) == tree.name


def volume_of(client: Client, project: str, name: str) -> Json | None:
    """A workbench's own volume. One that only has its name is someone else's."""
    found: Json | None = client.find(workbench.VOLUME_CLAIM, workbench.volume_name(name), project)
    return found if _workbench_of(found) == name else None


def kept_volumes(client: Client, project: str, workloads: Sequence[OwnerTree]) -> dict[str, Json]:
    """The volumes of deleted workbenches, by the name that gets each back. One that a pod mounts is still in use."""
    in_use = {"", *(tree.name for tree in workloads if is_our_workbench(tree))}
    kept = {name: claim for claim in _claims(client, project) if (name := _workbench_of(claim)) not in in_use}
    pods = (pod for pod in client.items(POD, project) if not dig(pod, "metadata", "deletionTimestamp")) if kept else ()
    mounts = (volume for pod in pods for volume in list_at(pod, "spec", "volumes"))
    mounted = {text_at(volume, "persistentVolumeClaim", "claimName") for volume in mounts}
    return {name: claim for name, claim in kept.items() if name_of(claim) not in mounted}


def volumes_deleted_with(client: Client, tree: OwnerTree) -> list[str]:
    return volumes.deleted_with_workload(tree.manifest, tree.kind, _claims(client, tree.namespace))


def _claims(client: Client, project: str) -> list[Json]:
    with suppress(ForbiddenError):
        return client.items(workbench.VOLUME_CLAIM, project)
    return []


def _workbench_of(claim: Json | None) -> str:
    """Empty unless the claim is a workbench's volume, and is not being deleted."""
    name = text_at(claim, "metadata", "labels", workbench.LABEL)
    is_its_volume = text_at(claim, "metadata", "name") == workbench.volume_name(name)
    return name if is_its_volume and not dig(claim, "metadata", "deletionTimestamp") else ""


def token_of(client: Client, project: str, name: str) -> str:
    secret = client.find(SECRET, workbench.secret_name(name), project)
    return base64.b64decode(text_at(secret, "data", workbench.TOKEN_KEY)).decode(errors="replace")


def set_stopped(client: Client, tree: OwnerTree, *, stop: bool) -> None:
    is_stopped = stopping.is_stopped(tree.manifest, tree.kind)
    if is_stopped is None:
        raise RefusedError(f"This {tree.kind.name} cannot be stopped and started. Delete it to end it.")
    if is_stopped != stop:
        patch = stopping.stopping_patch(tree.manifest, tree.kind, stop=stop, now=timestamp())
        if stop and volumes.deleted_by_scaling(tree.manifest, tree.kind):
            # Its user has agreed to lose these volumes, and no others.
            patch.setdefault("metadata", {})["resourceVersion"] = tree.manifest["metadata"]["resourceVersion"]
        stored = client.patch(api_of(client, tree), tree.name, tree.namespace, patch)
        # The API server drops a field that an older CRD lacks.
        if stop and not stopping.is_stopped(stored, tree.kind):
            raise RefusedError(f"This version of its operator cannot stop a {tree.kind.name}. Delete it to end it.")


def recreate(client: Client, move: Move, request_id: str) -> None:
    """The volume, the Service and the token stay. If the new one is refused after all, the old one is put back."""
    tree = move.tree
    api, old, new = api_of(client, tree), tree.manifest, answering(move.recreated(), request_id)
    # Admission comes before the check of the name, so a conflict says that all else is well.
    with suppress(ConflictError):
        client.create(api, new, dry_run=True)

    selector = f"{workbench.LABEL}={tree.name}"
    companions = [
        item
        for kind in (SECRET, SERVICE)
        for item in client.items(kind, tree.namespace, labels=selector)
        if not dig(item, "metadata", "ownerReferences", 0, "controller")
    ]
    try:
        _set_owner(client, companions, None)
        delete(client, old)
        _wait_until_gone(client, api, tree)
        try:
            client.create(api, new)
        except HwpError:
            # It may be there after all: only its answer was lost, or the same request came twice.
            if not has_answered(client.find(api, tree.name, tree.namespace), request_id):
                with suppress(ConflictError):
                    client.create(api, as_new(old))
                raise
    finally:
        # Left without an owner, they wait for the next workbench of this name.
        live = client.find(api, tree.name, tree.namespace)
        _set_owner(client, companions, None if dig(live, "metadata", "deletionTimestamp") else live)


def _create_all(
    client: Client, spec: LaunchSpec, workload: Json, companions: Sequence[Json], lasting: Sequence[Json] = ()
) -> None:
    """The workload comes last, so that its pod finds all that it needs. Two runs for one request share their work."""
    left_over = [manifest for manifest in companions if _is_left_over(client, manifest, spec.request_id)]
    missing = [*lasting, *(manifest for manifest in companions if manifest not in left_over)]
    for manifest in missing:
        _create(client, manifest, spec.request_id, dry_run=True)
    for manifest in left_over:
        client.patch(client.api_of(manifest), name_of(manifest), spec.project, answering(manifest, spec.request_id))
    with ExitStack() as undo:
        for manifest in (*missing, workload):
            try:
                created = _create(client, manifest, spec.request_id)
            except UnreachableError:
                undo.pop_all()  # The workload may exist after all, and needs its volume. The next attempt goes on.
                raise
            undo.callback(_roll_back, client, created)
        _set_owner(client, companions, created)
        undo.pop_all()


def _is_left_over(client: Client, companion: Json, request_id: str) -> bool:
    """An attempt that lost its connection midway leaves what it had created."""
    stored = client.find(client.api_of(companion), name_of(companion), namespace_of(companion))
    is_ours = companion["metadata"]["labels"].items() <= map_at(stored, "metadata", "labels").items()
    return is_ours and not dig(stored, "metadata", "ownerReferences") and not has_answered(stored, request_id)


def _create(client: Client, manifest: Json, request_id: str, *, dry_run: bool = False) -> Json:
    api = client.api_of(manifest)
    try:
        return client.create(api, answering(manifest, request_id), dry_run=dry_run)
    except RefusedError as error:
        # Admission and quotas come before the check of the name, so any refusal can hide the request's own object.
        stored: Json = client.find(api, name_of(manifest), namespace_of(manifest))
        if has_answered(stored, request_id):
            return stored
        if isinstance(error, ConflictError):
            raise NameInUseError(manifest) from error
        raise


def _roll_back(client: Client, created: Json) -> None:
    with suppress(HwpError):  # The first failure is the one to report.
        delete(client, created)


def delete(client: Client, stored: Json) -> None:
    """This very object, if it is still there. A workload's Service and token go with it, as it owns them."""
    metadata = stored["metadata"]
    only_this_one = {"preconditions": {"uid": metadata["uid"]}}
    with suppress(NotFoundError, ConflictError):
        client.delete(client.api_of(stored), metadata["name"], metadata["namespace"], options=only_this_one)


def _set_owner(client: Client, owned: Sequence[Json], owner: Json | None) -> None:
    references = None
    if owner:
        identity = {field: owner["metadata"][field] for field in ("name", "uid")}
        references = [{"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity}]
    for item in owned:
        client.patch(
            client.api_of(item), name_of(item), namespace_of(item), {"metadata": {"ownerReferences": references}}
        )


def _wait_until_gone(client: Client, api: ApiKind, tree: OwnerTree) -> None:
    for _ in polls(_DELETION_SECONDS):
        if dig(client.find(api, tree.name, tree.namespace), "metadata", "uid") != tree.manifest["metadata"]["uid"]:
            return
    raise RefusedError(
        f"The old {api.kind} is still being deleted. When it has gone, create a workbench named "
        f"{quoted(tree.name)}: it will get the same volume."
    )
