"""What a manifest says about placement that we do not evaluate. Each of these rules out the verdict `ready`.

The fields that we know are listed, so one that a later Kubernetes adds counts as not evaluated until it is added here.
"""

from collections.abc import Iterator

from hwprofiles.engine.workloads.claims import annotated_devices
from hwprofiles.engine.workloads.templates import Template
from hwprofiles.model.names import NVIDIA_GPU, QUOTA_GATE
from hwprofiles.model.objects import Json, dig, list_at, map_at, text_at
from hwprofiles.model.pod_rules import REQUIRED
from hwprofiles.model.text import listed, quoted

KUEUE_GATES = "kueue.x-k8s.io/"
_DEFAULT_SCHEDULER = ("", "default-scheduler")

_EVALUATED = """activeDeadlineSeconds affinity containers hostNetwork initContainers nodeName nodeSelector overhead
preemptionPolicy priority priorityClassName resourceClaims resources runtimeClassName schedulerName schedulingGates
tolerations topologySpreadConstraints volumes"""
_NOT_ABOUT_PLACEMENT = """automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks ephemeralContainers
hostAliases hostIPC hostPID hostUsers hostname hostnameOverride imagePullSecrets os readinessGates restartPolicy
securityContext serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain
terminationGracePeriodSeconds"""
_SPEC_FIELDS = {*_EVALUATED.split(), *_NOT_ABOUT_PLACEMENT.split()}
_AFFINITIES = ("nodeAffinity", "podAffinity", "podAntiAffinity")
_AFFINITY_FIELDS = {REQUIRED, "preferredDuringSchedulingIgnoredDuringExecution"}
_SELECTING_FIELDS = {"labelSelector", "matchLabelKeys", "topologyKey"}
_TERM_FIELDS = {*_SELECTING_FIELDS, "mismatchLabelKeys", "namespaces", "namespaceSelector"}
_SPREAD_POLICIES = ("whenUnsatisfiable", "nodeAffinityPolicy", "nodeTaintsPolicy")
_SPREAD_FIELDS = {*_SELECTING_FIELDS, *_SPREAD_POLICIES, "maxSkew", "minDomains"}

# Labels and annotations that put pods in a gang: those of Volcano, the coscheduling plugin, KubeRay and Kueue.
_GANG_KEYS = (
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/group-name",
    "scheduling.x-k8s.io/pod-group",
    "ray.io/scheduler-name",
    "ray.io/gang-scheduling-enabled",
    "kueue.x-k8s.io/pod-group-name",
)
_OTHER_CLUSTER = "kueue.x-k8s.io/multikueue"


def in_pod(pod: Json) -> Iterator[str]:
    gates = (text_at(gate, "name") for gate in list_at(pod, "spec", "schedulingGates"))
    if named := listed(quoted(gate) for gate in gates if gate != QUOTA_GATE and not gate.startswith(KUEUE_GATES)):
        yield f"The scheduling gate {named} holds its pods back, until whoever looks after it removes it."
    yield from _other_scheduler(text_at(pod, "spec", "schedulerName"))


def in_template(template: Template) -> Iterator[str]:
    workload, spec = template.workload, template.workload.manifest.get("spec")
    if template.replicas is None:
        yield f"This {workload.kind.name} does not say how many pods it has of {template.title}, so one is counted."
    yield from _other_scheduler(text_at(spec, "schedulerName"))
    keys = {key for level in template.levels for key in (*level.labels.map(), *level.annotations.map())}
    for key in filter(keys.__contains__, _GANG_KEYS):
        yield f"It belongs to a gang of pods ({key}), whose other members and queue are not evaluated."
    if map_at(spec, "runPolicy", "schedulingPolicy"):
        yield "Its schedulingPolicy is for a gang scheduler, whose queue is not evaluated."
    if _OTHER_CLUSTER in (dig(spec, "managedBy"), dig(spec, "runPolicy", "managedBy")):
        yield "MultiKueue may run it in another cluster, which is not evaluated."
    for claimed in annotated_devices(template):
        what = "The free shares of each GPU" if claimed.resource == NVIDIA_GPU else "The devices"
        yield f"{what}, which it asks for in {claimed.source}, are not counted."
    # Some kinds keep fields of their own beside those of the pod.
    is_pod_spec = template.row.spec[-1:] == ("spec",) and not template.row.inline_containers
    if unknown := listed(quoted(field) for field in _unknown_fields(template.spec.map(), is_pod_spec=is_pod_spec)):
        yield f"Its pods have the field {unknown}, which is not known and may bear on their placement."


def _other_scheduler(name: str) -> Iterator[str]:
    if name not in _DEFAULT_SCHEDULER:
        yield f"The scheduler {quoted(name)} may have queues, gangs and rules of its own, which are not evaluated."


def _unknown_fields(spec: Json, *, is_pod_spec: bool) -> Iterator[str]:
    places = [(spec, _SPEC_FIELDS)] if is_pod_spec else []
    places.append((map_at(spec, "affinity"), set(_AFFINITIES)))
    for name in _AFFINITIES:
        places.append((map_at(spec, "affinity", name), _AFFINITY_FIELDS))
        places += ((map_at(term), _TERM_FIELDS) for term in list_at(spec, "affinity", name, REQUIRED))
    places += ((map_at(each), _SPREAD_FIELDS) for each in list_at(spec, "topologySpreadConstraints"))
    return (field for written, known in places for field, value in written.items() if value and field not in known)
