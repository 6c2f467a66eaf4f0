"""A command as a plain Job, with what the Job owns.

For several nodes or a sweep the Job is Indexed. On several nodes, a headless Service gives each pod a DNS name.
"""

import base64
import pkgutil

from msgspec import Struct

from hwprofiles.engine.launch import spec as parts
from hwprofiles.engine.launch.spec import SERVICE, LaunchSpec, literal
from hwprofiles.engine.simulation.move import Size
from hwprofiles.model import names
from hwprofiles.model.api import SECRET, ApiKind
from hwprofiles.model.images import RuntimeImage
from hwprofiles.model.network import is_network_device
from hwprofiles.model.objects import Json, clone, list_at, map_at
from hwprofiles.model.profile import Profile
from hwprofiles.model.quantity import Quantity

JOB = ApiKind("batch", ("v1",), "Job", "jobs")
CONTAINER = "main"
HOURS_KEPT = 24
# The Job controller puts both on each pod.
NAME_LABEL = "batch.kubernetes.io/job-name"
INDEX_ANNOTATION = "batch.kubernetes.io/job-completion-index"

CODE_FOLDER = "/code"
UNPACKING_CONTAINER = "unpack-code"
SHELL_TIMEOUT_SECONDS = 120
RESTART_STATUS = 213
"""With this, a pod says that it has stopped only because another pod of its job was lost."""

_RENDEZVOUS_PORT = 29500  # PyTorch's default.
_SUPERVISOR_PORT = 29499
_SUPERVISOR = (pkgutil.get_data(__name__, "in_pod/supervisor.py") or b"").decode()
_START_SUPERVISOR = """\
for python in python3 python; do
  "$python" -I -c 'import sys; sys.exit(sys.version_info < (3, 7))' 2>/dev/null && exec "$python" -I -c "$0" "$@"
done
echo "hwp: the image has no Python 3.7 or later, so the pods do not restart together after an eviction"
shift 4
exec "$@"
"""
# The shell itself comes through `kubectl exec`. When the person's machine goes quiet, this ends and frees the GPUs.
_WHILE_CONNECTED = f'while [ -n "$(timeout {SHELL_TIMEOUT_SECONDS} head -n 1)" ]; do :; done'
# More pods than this would only wait, and load the scheduler.
_MOST_TASKS_AT_ONCE = 1000
_PARTIAL_ADMISSION = "kueue.x-k8s.io/job-min-parallelism"


class ClaimMount(Struct, frozen=True):
    claim: str
    path: str


class JobOptions(Struct, frozen=True, kw_only=True):
    name: str
    project: str
    image: str
    command: tuple[str, ...] = ()
    """In place of the image's entrypoint."""
    env: dict[str, str] = {}
    mounts: tuple[ClaimMount, ...] = ()
    nodes: int | None = None
    """None for a script that is not distributed. One node still gets a rank."""
    tasks: int | None = None
    """For a sweep: how many independent pods."""
    retries: int = 0
    amounts: dict[str, Quantity] = {}
    """CPU and memory, as both request and limit."""
    seconds: int | None = None
    """How long each pod may run."""
    code: bytes = b""
    """A tar.gz, to be unpacked into the working directory."""
    is_shell: bool = False
    user: int | None = None
    is_restricted: bool = False
    """Whether the project enforces the Pod Security level `restricted`."""
    pins_memory: bool = False

    @property
    def pods(self) -> int:
        return self.nodes or self.tasks or 1

    @property
    def is_distributed(self) -> bool:
        return (self.nodes or 1) > 1


class JobHardware(Struct, frozen=True):
    profile: Profile
    accelerators: int | None
    """How many each pod will have. None if a claim decides."""
    resource: str = ""
    """The name under which the manifest asks for them. Empty to leave that to admission."""


def workload(options: JobOptions, hardware: JobHardware) -> Json:
    amounts = {resource: str(amount) for resource, amount in options.amounts.items()}
    accelerators = {hardware.resource: str(hardware.accelerators)} if hardware.resource else {}
    size = Size(requests=amounts, limits=amounts | accelerators)
    image = RuntimeImage(name=options.name, images=(options.image,))
    launch = LaunchSpec(name=options.name, project=options.project, runtime=image, size=size)
    main = parts.container(launch, CONTAINER, _RENDEZVOUS_PORT) | _process(options)
    del main["ports"], main["readinessProbe"]  # A script serves nothing.
    main["env"] = _environment(options, hardware.accelerators)
    main["securityContext"] |= _security(options)
    pod: Json = parts.pod_spec(main) | {"restartPolicy": "Never"}
    if options.seconds:
        # The Job's own deadline would also count the time that its pods wait.
        pod["activeDeadlineSeconds"] = options.seconds
    if options.is_shell:
        pod["terminationGracePeriodSeconds"] = 1
    if options.code:
        _add_code(options, pod, main)

    # A claim's own name may be too long for a volume, or have dots.
    claims = dict.fromkeys(mount.claim for mount in options.mounts)
    volumes = {claim: f"volume-{index}" for index, claim in enumerate(claims)}
    pod["volumes"] += [{"name": name, "persistentVolumeClaim": {"claimName": claim}} for claim, name in volumes.items()]
    main["volumeMounts"] += [{"name": volumes[mount.claim], "mountPath": mount.path} for mount in options.mounts]

    # A shell has no log worth keeping.
    spec: Json = {"ttlSecondsAfterFinished": 60 if options.is_shell else HOURS_KEPT * 3600, **_failure_policy(options)}
    annotations = parts.binding_to(hardware.profile)
    if options.is_distributed:
        spec |= {"completionMode": "Indexed", "completions": options.pods, "parallelism": options.pods}
        pod["subdomain"] = options.name
    elif options.tasks:
        at_once = min(options.tasks, _MOST_TASKS_AT_ONCE)
        spec |= {"completionMode": "Indexed", "completions": options.tasks, "parallelism": at_once}
        if at_once > 1:
            # Otherwise Kueue admits all of a Job's pods or none, and a sweep above the quota would never start.
            annotations[_PARTIAL_ADMISSION] = "1"
    metadata = {"name": options.name, "namespace": options.project, "annotations": annotations}
    return JOB.manifest(options.name, metadata=metadata, spec=spec | {"template": {"spec": pod}})


def companions(options: JobOptions) -> list[Json]:
    found = []
    if options.code:
        # A Secret, because the role `view` reads ConfigMaps, and code often has a token in it.
        data = {"code.tar.gz": base64.b64encode(options.code).decode()}
        found.append(SECRET.manifest(_code_name(options), options.project, immutable=True, data=data))
    if options.is_distributed:
        spec = {"clusterIP": "None", "selector": {NAME_LABEL: options.name}, "publishNotReadyAddresses": True}
        found.append(SERVICE.manifest(options.name, options.project, spec=spec))
    return found


def is_sweep(job: Json) -> bool:
    """Whether its pods are independent: the Job goes on when one has failed."""
    return "backoffLimitPerIndex" in job["spec"] and job["spec"].get("maxFailedIndexes") != 0


def has_network_device(job: Json) -> bool:
    limits = (map_at(each, "resources", "limits") for each in list_at(job, "spec", "template", "spec", "containers"))
    return any(is_network_device(name) and Quantity.parse(count) for each in limits for name, count in each.items())


def one_task_of(job: Json) -> Json:
    """A sweep makes progress if one of its pods can run. Any other Job is returned as it is."""
    if not is_sweep(job):
        return job
    task: Json = clone(job)
    task["spec"] |= {"completions": 1, "parallelism": 1}
    task["metadata"]["annotations"].pop(_PARTIAL_ADMISSION, None)
    return task


def _code_name(options: JobOptions) -> str:
    return f"{options.name}-code"


def _first_host(options: JobOptions) -> str:
    return f"{options.name}-0.{options.name}"


def _process(options: JobOptions) -> Json:
    if options.is_shell:
        return {"command": ["sh", "-c", literal(_WHILE_CONNECTED)], "stdin": True, "stdinOnce": True}
    command = list(map(literal, options.command))
    if not (command and options.is_distributed):
        return {"command": command} if command else {}
    settings = (_first_host(options), _SUPERVISOR_PORT, options.pods, RESTART_STATUS)
    supervisor = ["sh", "-c", literal(_START_SUPERVISOR), literal(_SUPERVISOR), *map(str, settings)]
    return {"command": [*supervisor, *command]}


def _security(options: JobOptions) -> Json:
    context: Json = {} if options.user is None else {"runAsUser": options.user}
    if options.is_restricted:
        return context | {"runAsNonRoot": True, "capabilities": {"drop": ["ALL"]}}
    return context | ({"capabilities": {"add": ["IPC_LOCK"]}} if options.pins_memory else {})


def _add_code(options: JobOptions, pod: Json, main: Json) -> None:
    """The job's own image unpacks it, so that no other has to be pulled and the files belong to the image's user."""
    mount = {"name": "code", "mountPath": CODE_FOLDER}
    amounts = {"cpu": "100m", "memory": "64Mi"}
    unpack = {
        "name": UNPACKING_CONTAINER,
        "image": options.image,
        "command": ["tar", "-xzmf", "/code-archive/code.tar.gz", "-C", CODE_FOLDER],
        # A ResourceQuota refuses a container that states no amounts.
        "resources": {"requests": amounts, "limits": dict(amounts)},
        "securityContext": clone(main["securityContext"]),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [dict(mount), {"name": "code-archive", "mountPath": "/code-archive"}],
    }
    archive = {"name": "code-archive", "secret": {"secretName": _code_name(options)}}
    pod["initContainers"] = [unpack]
    pod["volumes"] += [{"name": "code", "emptyDir": {}}, archive]
    main["volumeMounts"].append(mount)
    main["workingDir"] = CODE_FOLDER


def _failure_policy(options: JobOptions) -> Json:
    """An eviction, a drain or a preemption uses no retry. Nor does Kueue's, which suspends the Job."""
    rules: list[Json] = [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]
    limits = {"backoffLimitPerIndex" if options.tasks else "backoffLimit": options.retries}
    if options.is_distributed:
        restart = {"containerName": CONTAINER, "operator": "In", "values": [RESTART_STATUS]}
        rules.append({"action": "Ignore", "onExitCodes": restart})
        # With one limit for all, each pod that restarts would double the Job controller's delay.
        limits = {"backoffLimitPerIndex": options.retries, "maxFailedIndexes": 0}
        limits |= {} if options.retries else {"backoffLimit": 0}
    return limits | {"podFailurePolicy": {"rules": rules}}


def _environment(options: JobOptions, accelerators: int | None) -> list[Json]:
    """torchrun reads each of its flags from a PET_ variable, and gives the processes that it starts their own ranks."""
    values: dict[str, str | None] = {"PYTHONUNBUFFERED": "1"}
    if accelerators != 0:
        values["PET_NPROC_PER_NODE"] = str(accelerators or "auto")
    if options.tasks:
        values["JOB_COMPLETIONS"] = str(options.tasks)  # Kubernetes adds JOB_COMPLETION_INDEX.
    if options.nodes:
        # None stands for the pod's index.
        rank, first = (None, _first_host(options)) if options.is_distributed else ("0", "localhost")
        size, port = str(options.nodes), str(_RENDEZVOUS_PORT)
        values |= {"PET_NNODES": size, "PET_NODE_RANK": rank, "PET_MASTER_ADDR": first, "PET_MASTER_PORT": port}
        values |= {"WORLD_SIZE": size, "RANK": rank, "NODE_RANK": rank, "MASTER_ADDR": first, "MASTER_PORT": port}
        # With several accelerators, a script that finds this would take itself for launched, and use only the first.
        if accelerators in (0, 1):
            values["LOCAL_RANK"] = "0"
    index = {"fieldRef": {"fieldPath": f"metadata.annotations['{INDEX_ANNOTATION}']"}}
    return [
        {"name": name, "valueFrom": index} if value is None else {"name": name, "value": literal(value)}
        for name, value in (values | options.env).items()
    ]


def sample_job(profile: Profile, limits: Json, pods: int) -> Json:
    """A Job of so many pods on this profile."""
    purpose = {names.PURPOSE: min(profile.visibility)} if profile.visibility else {}
    metadata = {"name": profile.name, "annotations": parts.binding_to(profile) | purpose}
    pod = {"containers": [{"name": CONTAINER, "resources": {"limits": limits}}]}
    return JOB.manifest(profile.name, metadata=metadata, spec={"parallelism": pods, "template": {"spec": pod}})
