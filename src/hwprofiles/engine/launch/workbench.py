"""A workbench: a Kubeflow Notebook where that is installed, and otherwise a StatefulSet with a Service."""

import re
from urllib.parse import urlsplit

from hwprofiles.engine.launch import spec as parts
from hwprofiles.engine.launch.spec import LaunchSpec
from hwprofiles.engine.scheduling.quota import QuotaRoom, with_defaults, with_quota_returned
from hwprofiles.engine.scheduling.shape import PodSet, PodShape
from hwprofiles.engine.workloads.catalog import NOTEBOOK
from hwprofiles.engine.workloads.kinds import Kind
from hwprofiles.engine.workloads.templates import Workload
from hwprofiles.model.api import SECRET, ApiKind
from hwprofiles.model.images import ImageStream
from hwprofiles.model.objects import Json
from hwprofiles.model.profile import WORKBENCH
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.volume import VolumeClaim

VOLUME_CLAIM = VolumeClaim.api
LABEL = "hwprofiles.dev/workbench"
"""On every part of a workbench, with its name."""
TOKEN_KEY = "token"

_JUPYTER_PORT = 8888
_JUPYTER_GROUP = 100
_JUPYTER_HOME = "/home/jovyan"
_OPEN_DATA_HUB_HOME = "/opt/app-root/src"


def volume_name(workbench: str) -> str:
    return f"{workbench}-home"


def secret_name(workbench: str) -> str:
    return f"{workbench}-token"


def address(pattern: str, project: str, name: str) -> str:
    """Empty unless the admin's pattern is a web address."""
    is_web = pattern.startswith(("https://", "http://"))
    return pattern.replace("{project}", project).replace("{name}", name) if is_web else ""


def unknown_placeholder(pattern: str) -> str:
    found = re.search(r"\{[^{}]*\}?|\}", address(pattern, "", ""))
    return found[0] if found else ""


def volume(launch: LaunchSpec, size: str) -> Json:
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return parts.part(VOLUME_CLAIM, launch, {LABEL: launch.name}, volume_name(launch.name), spec=spec)


def companions(launch: LaunchSpec, token: str, api: ApiKind) -> list[Json]:
    """What lives and goes with the workload. Kubeflow makes a Notebook's Service itself."""
    labels = {LABEL: launch.name}
    secret = parts.part(SECRET, launch, labels, secret_name(launch.name), stringData={TOKEN_KEY: token})
    return [secret] if api.kind == NOTEBOOK.name else [secret, parts.service(launch, labels)]


def workload(launch: LaunchSpec, api: ApiKind, *, url_pattern: str = "", assigns_groups: bool = False) -> Json:
    """`assigns_groups` is for OpenShift, which picks a pod's fsGroup itself and refuses any other."""
    main = parts.container(launch, launch.name, _JUPYTER_PORT)
    home = _OPEN_DATA_HUB_HOME if isinstance(launch.runtime, ImageStream) else _JUPYTER_HOME
    main["volumeMounts"].append({"name": "home", "mountPath": home})
    main["env"] = _environment(launch, main.get("env", []), url_pattern)
    pod = parts.pod_spec(main)
    pod["volumes"].append({"name": "home", "persistentVolumeClaim": {"claimName": volume_name(launch.name)}})
    if not assigns_groups:
        pod["securityContext"] = {"fsGroup": _JUPYTER_GROUP, "fsGroupChangePolicy": "OnRootMismatch"}

    labels = {LABEL: launch.name}
    if api.kind == NOTEBOOK.name:
        return parts.workload(api, launch, labels, WORKBENCH, {"template": {"spec": pod}})
    # Under the default policy, a pod that waits for a node would hold up the change of profile that frees it.
    spec = {"serviceName": launch.name, "podManagementPolicy": "Parallel", **parts.replicated(pod, labels, 1)}
    return parts.workload(api, launch, labels, WORKBENCH, spec)


def _environment(launch: LaunchSpec, of_image: list[Json], url_pattern: str) -> list[Json]:
    variables = {variable["name"]: variable for variable in of_image}
    token = {"secretKeyRef": {"name": secret_name(launch.name), "key": TOKEN_KEY}}
    variables["JUPYTER_TOKEN"] = {"name": "JUPYTER_TOKEN", "valueFrom": token}
    if base := urlsplit(address(url_pattern, launch.project, launch.name)).path.rstrip("/"):
        arguments = variables.get("NOTEBOOK_ARGS", {}).get("value", "")
        value = f"{arguments} --ServerApp.base_url={base}".strip()
        variables["NOTEBOOK_ARGS"] = {"name": "NOTEBOOK_ARGS", "value": value}
    return list(variables.values())


def shape_of(workbench: Json, kind: Kind) -> PodShape:
    specs = (template.spec.map() for template in Workload(workbench, kind).templates)
    return PodShape.of_pod({"spec": next(specs, {})})


def quota_refusal(shape: PodShape, project: str, snapshot: Snapshot, replaced: PodShape | None = None) -> str:
    """Empty if there is room for it, once the pod that it replaces has gone."""
    if replaced:
        snapshot = with_quota_returned(snapshot, project, [PodSet(with_defaults(replaced, project, snapshot), 1)])
    room = QuotaRoom([PodSet(with_defaults(shape, project, snapshot), 1)], project, snapshot)
    return " ".join(reason.message for reason in room.refusals or room.reasons_below(1))
