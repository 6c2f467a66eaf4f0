"""Made-up objects, as bulky as a real cluster's. Each is a function of its number, so every run sees the same."""

from dataclasses import dataclass

from hwprofiles.model import names
from hwprofiles.model.api import HARDWARE_PROFILE
from hwprofiles.model.objects import Json

GPU = "nvidia.com/gpu"
GLOBAL_NAMESPACE = "kube-public"
POOL_LABEL = "example.com/pool"
SINCE = "2026-01-05T09:00:00Z"


@dataclass(frozen=True)
class Pool:
    name: str
    cpus: int
    gibibytes: int
    gpus: int = 0


POOLS = (
    Pool("a100", 96, 1024, gpus=8),
    Pool("general", 32, 128),
    Pool("compute", 64, 128),
    Pool("l40s", 48, 384, gpus=4),
    Pool("memory", 32, 512),
)


def pool_of(number: int) -> Pool:
    return POOLS[number % len(POOLS)]


def node_name(number: int) -> str:
    return f"node-{number:05}"


def project_name(number: int) -> str:
    return f"project-{number:04}"


def profile_name(number: int) -> str:
    return f"{pool_of(number).name}-{number:05}"


def namespace(name: str, labels: dict[str, str] | None = None) -> Json:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels or {}}}


def profile(number: int, home: str = GLOBAL_NAMESPACE) -> Json:
    """Defaults differ from one to the next, so that no answer serves two profiles."""
    pool, step = pool_of(number), number // len(POOLS)
    identifiers = [
        _identifier("cpu", "CPU", 1, 1 + step % 16, 24),
        _identifier("memory", "Memory", "1Gi", f"{4 + step % 61}Gi", "96Gi"),
        *([_identifier(GPU, "Accelerator", 1, 1, pool.gpus)] if pool.gpus else []),
    ]
    placement: Json = {"nodeSelector": {POOL_LABEL: pool.name}}
    if pool.gpus:
        placement["tolerations"] = [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}]
    annotations = {names.DISPLAY_NAME: f"{pool.name} {number}", names.DESCRIPTION: f"For the {pool.name} nodes."}
    return {
        "apiVersion": HARDWARE_PROFILE.api_version,
        "kind": HARDWARE_PROFILE.kind,
        "metadata": {"name": profile_name(number), "namespace": home, "annotations": annotations},
        "spec": {"identifiers": identifiers, "scheduling": {"type": "Node", "node": placement}},
    }


def _identifier(resource: str, kind: str, least: int | str, default: int | str, most: int | str) -> Json:
    amounts = {"minCount": least, "defaultCount": default, "maxCount": most}
    return {"identifier": resource, "displayName": kind, "resourceType": kind, **amounts}


def runtime_image() -> Json:
    metadata = {"name": "notebook", "namespace": GLOBAL_NAMESPACE}
    spec = {"purpose": "workbench", "image": "example.com/notebook:1", "recommendedAccelerators": [GPU]}
    return {"apiVersion": "hwprofiles.dev/v1", "kind": "RuntimeImage", "metadata": metadata, "spec": spec}


def node(number: int) -> Json:
    pool, name = pool_of(number), node_name(number)
    labels = {
        POOL_LABEL: pool.name,
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": f"{pool.name}-{pool.cpus}",
        "topology.kubernetes.io/zone": f"zone-{number % 3}",
        **{f"feature.node.kubernetes.io/cpu-cpuid.F{flag}": "true" for flag in range(20)},
        **({f"{GPU}.product": pool.name.upper()} if pool.gpus else {}),
    }
    # Machines of one type report memory that is a few Ki apart.
    offered = {"cpu": str(pool.cpus), "memory": f"{pool.gibibytes * 2**20 - number % 97 * 4}Ki", "pods": "110"}
    offered |= {GPU: str(pool.gpus)} if pool.gpus else {}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": [{"key": GPU, "effect": "NoSchedule"}]} if pool.gpus else {},
        "status": {
            "allocatable": offered,
            "capacity": offered,
            "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": SINCE}],
            "images": [{"names": [f"example.com/app-{image}@sha256:{image:064x}"]} for image in range(25)],
        },
    }


def new_pod(project: str, number: int = 0, *, profile: str = "", gpus: int | None = None) -> Json:
    """As a data scientist writes it. No two numbers ask for the same, so no answer can be remembered."""
    limits = {"memory": f"{4096 + number}Mi"} | ({} if gpus is None else {GPU: str(gpus)})
    container: Json = {
        "name": "train",
        "image": f"example.com/train:{number}",
        "command": ["python", "train.py", f"--seed={number}"],
        "env": [{"name": "DATA", "value": "/data"}],
        "resources": {"limits": limits},
    }
    metadata: Json = {"name": f"train-{number}", "namespace": project, "labels": {"app": f"train-{number}"}}
    if profile:
        metadata["annotations"] = {names.PROFILE_NAME: profile}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}}


def new_deployment(project: str, number: int) -> Json:
    pod = new_pod(project, number)
    labels = pod["metadata"]["labels"]
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod["spec"]}}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": pod["metadata"], "spec": spec}
