"""Whose requests are left alone. That depends on the user who asks, and never on the object's own fields.

`webhooks.conditions` says the same in CEL, so that these requests never wait for us.
"""

from collections.abc import Iterator
from enum import Enum
from functools import lru_cache

from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.guards import Guards
from hwprofiles.engine.admission.request import Request
from hwprofiles.engine.admission.resolution import profile_of
from hwprofiles.engine.profiles.exemption import is_exempt
from hwprofiles.engine.workloads.binding import binding_of
from hwprofiles.engine.workloads.catalog import kinds_for
from hwprofiles.engine.workloads.kinds import Kind
from hwprofiles.engine.workloads.templates import Workload
from hwprofiles.model import names
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.finding import Finding
from hwprofiles.model.names import SERVICE_ACCOUNT_PREFIX
from hwprofiles.model.objects import Json, group_of, list_at, text_at
from hwprofiles.model.settings import Settings
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.syntax import matches_any

KUBELET_PREFIX = "system:node:"  # Kubelets mirror their static pods.
IN_KUEUES_USER_NAME = "kueue"

# By name, because other accounts in kube-system often belong to deployment tools.
KUBERNETES_CONTROLLERS = (
    "system:kube-controller-manager",
    *(
        f"{SERVICE_ACCOUNT_PREFIX}kube-system:{name}"
        for name in (
            "replicaset-controller",
            "job-controller",
            "statefulset-controller",
            "deployment-controller",
            "daemon-set-controller",
            "cronjob-controller",
            "replication-controller",
            "generic-garbage-collector",
        )
    ),
)


class Trust(Enum):
    UNTOUCHED = "untouched"
    """Exempt, or a copy of a template that we have validated."""
    OPERATORS_CHILD = "operator's child"
    """Not injected again, but an operator merges in what we have not seen, so the guards hold."""
    NONE = "none"


def trusted_users(settings: Settings) -> tuple[str, ...]:
    """User names, or prefixes of them."""
    return _as_user_names(settings.trusted_controllers)


@lru_cache(maxsize=8)
def _as_user_names(entries: tuple[str, ...]) -> tuple[str, ...]:
    """`NAMESPACE/NAME` is short for a service account."""
    return tuple(
        entry if ":" in entry or "/" not in entry else SERVICE_ACCOUNT_PREFIX + entry.replace("/", ":", 1)
        for entry in entries
    )


def is_local_account(user: str, namespace: str) -> bool:
    """Whoever may edit a namespace can act as any of its service accounts."""
    return user.startswith(f"{SERVICE_ACCOUNT_PREFIX}{namespace}:")


def checked_owner(manifest: Json, settings: Settings) -> Json | None:
    """The reference to an owner whose kind we check, and in which we have read this object's templates."""
    kinds = kinds_for(settings)
    owners: list[tuple[Json, Kind]] = [
        (reference, kind)
        for reference in list_at(manifest, "metadata", "ownerReferences")
        if (kind := kinds.get((group_of(text_at(reference, "apiVersion")), text_at(reference, "kind"))))
    ]
    for reference, kind in owners:
        if kind.wraps:  # A user wrote the whole component, with any other reference in it.
            return reference if kind.wrapped_kind(manifest) else None
    return owners[0][0] if owners else None


def trust_in(request: Request, kind: Kind, snapshot: Snapshot) -> Trust:
    user = request.user
    if user in KUBERNETES_CONTROLLERS or user.startswith(KUBELET_PREFIX):
        return Trust.UNTOUCHED
    if is_exempt(request.namespace, snapshot):
        return Trust.UNTOUCHED

    if is_local_account(user, request.namespace) or not user or not matches_any(user, trusted_users(snapshot.settings)):
        return Trust.NONE
    if request.old is None:
        return Trust.OPERATORS_CHILD if checked_owner(request.manifest, snapshot.settings) else Trust.NONE

    # Kueue adds its flavors' placement to jobs and pods, and that must not be refused.
    is_child = bool(list_at(request.manifest, "metadata", "ownerReferences"))
    return (
        Trust.OPERATORS_CHILD if is_child and not kind.is_pod and IN_KUEUES_USER_NAME not in user else Trust.UNTOUCHED
    )


def is_restored(request: Request, snapshot: Snapshot) -> bool:
    """Whether it comes from a backup, whose objects were admitted once and would not all be admitted today.

    An admin names the user who restores in an annotation of the namespace, so its members gain nothing meanwhile.
    """
    project = snapshot.get(Namespace, request.namespace)
    is_named = project is not None and project.restore_user != "" and project.restore_user == request.user
    return is_named and request.old is None and not is_local_account(request.user, request.namespace)


def drop_old_placement(workload: Workload) -> bool:
    """Unties a restored workload from its nodes. True if it was on a GPU cluster, whose taint changes with its UID."""
    was_on_gpu_cluster = False
    for template in workload.templates:
        if workload.kind.is_pod:
            (template.spec / "nodeName").clear()
        place = template.spec / "tolerations"
        kept = [item for item in place.items() if text_at(item, "key") != names.GPU_CLUSTER]
        if binding_of(template) and kept != place.items():
            place.set(kept or None)
            was_on_gpu_cluster = True
    return was_on_gpu_cluster


def gpu_cluster_violations(workload: Workload, project: str, snapshot: Snapshot) -> Iterator[Finding]:
    """All that a restored workload is refused for, since it would reach another project's nodes."""
    for template in workload.templates:
        profile = profile_of(binding_of(template), project, snapshot)
        findings = (violation.finding for violation in Guards(template, profile, project, snapshot).violations())
        yield from (finding for finding in findings if finding.code is Code.GPU_CLUSTER_TAINT)
