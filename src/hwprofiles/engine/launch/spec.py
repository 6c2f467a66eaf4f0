"""What someone asks to have started, and the parts of a manifest that workbenches and models share."""

from msgspec import Struct

from hwprofiles.engine.simulation.move import Size
from hwprofiles.model import names
from hwprofiles.model.api import ApiKind
from hwprofiles.model.images import Runtime, RuntimeImage
from hwprofiles.model.objects import Json
from hwprofiles.model.profile import Profile

SERVICE = ApiKind("", ("v1",), "Service", "services")
SERVICE_PORT = 80
"""As Kubeflow's and KServe's Services, so that one is reached like the other."""

# A StatefulSet's pods carry its name and a hash in one label, and KServe adds "-predictor".
LONGEST_NAME = 52


class LaunchSpec(Struct, frozen=True, kw_only=True):
    name: str
    project: str
    runtime: Runtime
    profile: Profile | None = None
    size: Size = Size()
    request_id: str = ""
    """The same for the same request sent again."""


def part(api: ApiKind, launch: LaunchSpec, labels: dict[str, str], name: str = "", **content: object) -> Json:
    manifest = api.manifest(name or launch.name, launch.project, **content)
    manifest["metadata"]["labels"] = labels
    return manifest


def workload(api: ApiKind, launch: LaunchSpec, labels: dict[str, str], purpose: str, spec: Json) -> Json:
    manifest = part(api, launch, labels, spec=spec)
    manifest["metadata"]["annotations"] = {names.PURPOSE: purpose} | binding_to(launch.profile)
    return manifest


def binding_to(profile: Profile | None) -> dict[str, str]:
    return {names.PROFILE_NAME: profile.name, names.PROFILE_NAMESPACE: profile.namespace} if profile else {}


def service(launch: LaunchSpec, labels: dict[str, str]) -> Json:
    ports = [{"name": "http", "port": SERVICE_PORT, "targetPort": "http"}]
    return part(SERVICE, launch, labels, spec={"selector": labels, "ports": ports})


def resources(launch: LaunchSpec) -> Json:
    return {side: amounts for side, amounts in launch.size._asdict().items() if amounts}


def container(launch: LaunchSpec, name: str, usual_port: int) -> Json:
    runtime = launch.runtime
    described: Json = {}
    if isinstance(runtime, RuntimeImage):
        usual_port = runtime.port or usual_port
        env = [{"name": variable.name, "value": variable.value} for variable in runtime.env]
        described = {"command": list(runtime.command), "args": list(runtime.args), "env": env}
    return {
        "name": name,
        "image": runtime.images[-1],
        **{field: value for field, value in described.items() if value},
        "ports": [{"name": "http", "containerPort": usual_port}],
        "readinessProbe": {"tcpSocket": {"port": usual_port}},
        "resources": resources(launch),
        "securityContext": {"allowPrivilegeEscalation": False, "seccompProfile": {"type": "RuntimeDefault"}},
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
    }


def pod_spec(main: Json) -> Json:
    return {
        # A Service named jupyter or vllm would set JUPYTER_PORT or VLLM_PORT to a URL, and the server would not start.
        "enableServiceLinks": False,
        "containers": [main],
        # The runtime's own /dev/shm has 64 MB, too little for PyTorch's data loaders and for NCCL.
        "volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}],
    }


def replicated(pod: Json, labels: dict[str, str], replicas: int) -> Json:
    template = {"metadata": {"labels": labels}, "spec": pod}
    return {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}


def literal(text: str) -> str:
    """Kubernetes expands $(NAME) in arguments and values, and reads $$ as one dollar sign."""
    return text.replace("$", "$$")
