"""The DaemonSets and operators on GPU nodes that the guards would refuse, or that a GPU cluster's taint locks out."""

from collections.abc import Iterator

from hwprofiles.engine.admission.admit import admit
from hwprofiles.engine.admission.codes import WARNINGS_UNDER_WARN, Code
from hwprofiles.engine.admission.request import Request
from hwprofiles.engine.doctor.facts import Facts, NotCheckedError, Outcome, outcome, warning
from hwprofiles.engine.doctor.guards import accelerator_nodes, guarded_settings
from hwprofiles.engine.gpu_clusters import daemon_sets
from hwprofiles.engine.gpu_clusters.nodes import gpus_held
from hwprofiles.engine.gpu_clusters.scale_down import is_work, workload_of
from hwprofiles.engine.profiles.exemption import is_exempt
from hwprofiles.engine.workloads.catalog import kinds_for
from hwprofiles.model.daemon_set import DaemonSet
from hwprofiles.model.fabric import Fabric
from hwprofiles.model.finding import Finding
from hwprofiles.model.installation import DeploymentAccount, PodManifest
from hwprofiles.model.objects import Json, group_of
from hwprofiles.model.pod import Pod
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.text import counted

_GUARD_CODES = WARNINGS_UNDER_WARN | {Code.GPU_CLUSTER_TAINT}


def admitted(facts: Facts) -> Outcome:
    """Under today's guards, and under those that `guards` proposes."""
    snapshot, agents = facts.snapshot, sorted(_agents(facts), key=lambda agent: agent[:2])
    if (why := facts.why_unknown(DaemonSet)) and (facts.live or not agents):
        raise NotCheckedError(why)
    proposed = snapshot.with_objects(guarded_settings(facts))
    refused: dict[tuple[str, str], list[str]] = {}
    for namespace, subject, manifest in agents:
        today = _violations(manifest, namespace, snapshot)
        if found := today or _violations(manifest, namespace, proposed):
            which = "The guards would" if today else "Once the accelerators are guarded, admission would"
            message = f"{which} refuse to create the {subject} again: {found[0].message}"
            # An operator makes a pod for each node or card, and one of them says it all.
            refused.setdefault((namespace, "" if manifest["kind"] == Pod.api.kind else subject), []).append(message)
    problems = (
        warning(
            first + (f" The same goes for {counted(len(rest), 'more pod')} there." if rest else ""),
            f"If no user may write to {namespace}, add it to exemptNamespaces, beside the built-in ones.",
        )
        for (namespace, _), (first, *rest) in refused.items()
    )
    return outcome(problems, "The guards would refuse no DaemonSet or operator.")


def gpu_cluster_agents(facts: Facts) -> Outcome:
    may_list_fabrics = facts.snapshot.availability(Fabric) is not Availability.FORBIDDEN
    if facts.live and may_list_fabrics and not facts.snapshot.all(Fabric):
        return outcome((), "There is no Fabric, so no node will get a GPU cluster's taint.")
    facts.require(*daemon_sets.MODELS)
    fix = "If GPU clusters' nodes do not need this DaemonSet, leave it as it is."
    problems = (warning(finding.message, fix) for finding in daemon_sets.locked_out_agents(facts.snapshot))
    return outcome(problems, "A GPU cluster's taint locks no DaemonSet out.")


def possible_agents(facts: Facts) -> list[Pod]:
    """The pods on GPU nodes that may be an operator's, so that their manifests are worth reading."""
    snapshot, nodes = facts.snapshot, {node.name for node in accelerator_nodes(facts)}
    kinds = kinds_for(snapshot.settings)

    def is_workload(pod: Pod) -> bool:
        has_known_owner = (group_of(pod.owner_api_version), pod.owner_kind) in kinds
        # A Deployment is checked itself.
        return pod.owner_kind == "ReplicaSet" or (has_known_owner and gpus_held(pod, snapshot.settings) > 0)

    on_gpu_nodes = (pod for pod in snapshot.all(Pod) if pod.node in nodes and is_work(pod) and not pod.profile)
    return [pod for pod in on_gpu_nodes if not is_workload(pod) and not is_exempt(pod.namespace, snapshot)]


def _agents(facts: Facts) -> Iterator[tuple[str, str, Json]]:
    """Each with its namespace, and its name for a sentence."""
    snapshot = facts.snapshot
    for daemon_set in snapshot.all(DaemonSet):
        yield daemon_set.namespace, f"DaemonSet {daemon_set.key}", daemon_set.manifest
    for deployment in snapshot.all(DeploymentAccount):
        if deployment.manifest:
            yield deployment.namespace, f"Deployment {deployment.key}", deployment.manifest
    for pod in possible_agents(facts):
        stored = snapshot.get(PodManifest, pod.name, pod.namespace)
        # Users leave the choice of a node to the scheduler. An operator names it, to reach one particular card.
        if stored and stored.manifest and (stored.names_its_node or not gpus_held(pod, snapshot.settings)):
            owner = f" of {workload_of(pod)}" if pod.owner_kind else ""
            yield pod.namespace, f"Pod {pod.key}{owner}", stored.manifest


def _violations(manifest: Json, namespace: str, snapshot: Snapshot) -> list[Finding]:
    findings = admit(Request(manifest, namespace), snapshot).findings
    return [finding for finding in findings if finding.code in _GUARD_CODES]
