"""A sandbox in which each way of admitting a pod has a namespace to itself, so that one API server times them all."""

import base64
import copy
import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from benchmarks.harness import objects
from benchmarks.harness.caller import Answer, Caller, admin_tls, metric, wait_until_ready
from benchmarks.harness.programs import peer, port_for, serving
from benchmarks.harness.run import POLICIES, require, wait_until
from hwprofiles.kube.client import Client
from hwprofiles.kube.errors import ApiError
from hwprofiles.model import names
from hwprofiles.model.api import MUTATING_WEBHOOKS, NAMESPACE, POD, SECRET, SETTINGS, VALIDATING_WEBHOOKS
from hwprofiles.model.objects import Json, dig
from hwprofiles.model.settings import EXEMPT_NAMESPACES, SETTINGS_NAME, Settings
from hwprofiles.operations.certificates import CERTIFICATE, KEY
from hwprofiles.sandbox import lifecycle, processes, tools
from hwprofiles.sandbox.controlplane import API_SERVER
from hwprofiles.sandbox.folder import LOOPBACK, Folder

NOBODY, OURS, OPA, CEL, NEVER = "no-admission", "hwprofiles", "opa", "cel", "never-called"
PROFILE = objects.profile_name(0)
_MOST_GPUS = objects.pool_of(0).gpus

_POLICY_FLAGS = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)


class Arena:
    def __init__(self, folder: Folder, stack: ExitStack) -> None:
        self._folder = folder
        self._stack = stack
        self._ports = folder.load().ports
        self.client = stack.enter_context(closing(Client.connect(folder.kubeconfig)))

    def caller(self) -> Caller:
        return self._stack.enter_context(closing(Caller(self._ports[API_SERVER], admin_tls(self._folder))))

    @property
    def calls_to_us(self) -> int:
        return int(metric(self._ports["admission-health"], "hwprofiles_admission_decisions_total"))

    def furnish(self) -> None:
        self.apply(
            *map(objects.namespace, (NOBODY, OURS, OPA, CEL, NEVER)),
            *map(objects.profile, range(10)),
            *map(objects.node, range(len(objects.POOLS))),
        )
        self.configure()
        wait_until(lambda: self.injects(bound_pod(OURS)), "hwprofiles to inject into a pod")

    def configure(self, **spec: object) -> None:
        spec["exemptNamespaces"] = [*EXEMPT_NAMESPACES, NOBODY, OPA, CEL, NEVER]
        identity = {"apiVersion": SETTINGS.api_version, "kind": SETTINGS.kind, "metadata": {"name": SETTINGS_NAME}}
        self.apply(identity | {"spec": spec})

        def is_in_force() -> bool:
            settings = self.client.get(SETTINGS, SETTINGS_NAME)
            return bool(dig(settings, "status", "observedGeneration") == settings["metadata"]["generation"])

        wait_until(is_in_force, "the Settings to be in force")

    def add_opa(self) -> None:
        """Behind copies of our own webhooks for pods: the same conditions, Service and certificate."""
        port, health_port = port_for("opa"), port_for("opa-health")
        folder = self._folder.path
        secret = self.client.get(SECRET, "hwprofiles-tls", names.SYSTEM_NAMESPACE)
        for name in (CERTIFICATE, KEY):
            (self._folder.pki / name).write_bytes(base64.b64decode(secret["data"][name]))
        (folder / "opa.json").write_bytes(msgspec.json.encode(_opa_data()))
        flags = (
            f"--addr={LOOPBACK}:{port}",
            f"--diagnostic-addr=http://{LOOPBACK}:{health_port}",
            f"--tls-cert-file={self._folder.pki / CERTIFICATE}",
            f"--tls-private-key-file={self._folder.pki / KEY}",
            "--log-level=error",
            "--optimize-store-for-read-speed",
            "--skip-version-check",
        )
        files = (POLICIES / "admission.rego", folder / "opa.json")
        server = self._stack.enter_context(
            serving(peer("opa"), "run", "--server", *flags, *files, log=self._folder.log("opa"))
        )
        wait_until_ready(server, health_port, "/health")
        for api in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS):
            ours = self.client.get(api, names.WEBHOOK_CONFIGURATION)
            self.client.create(api, {"metadata": {"name": OPA}, "webhooks": [_opa_webhook(ours, port)]})
        self._wait_for_arm(OPA)
        require(self._stored_in(OPA) == self._stored_in(OURS), "OPA and hwprofiles store different pods")
        require(self.refuses(_oversized_pod(OURS)), "hwprofiles admits too many GPUs")

    def add_cel(self) -> None:
        tools.apply(self._folder, (POLICIES / "admission.yaml").read_text())
        self._wait_for_arm(CEL)

    def copy_webhooks_as_never_called(self) -> None:
        """Those that apply to our namespace, with the condition `false`: what any match condition costs."""
        has_default = names.DEFAULT_PROFILE_LABEL in self.client.get(NAMESPACE, OURS)["metadata"]["labels"]
        prefixes = ("", "default.") if has_default else ("",)
        applying = {f"{prefix}{plural}.hwprofiles.dev" for prefix in prefixes for plural in ("pods", "deployments")}
        never = {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": NEVER}},
            "matchConditions": [{"name": "never", "expression": "false"}],
        }
        for api in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS):
            hooks = self.client.get(api, names.WEBHOOK_CONFIGURATION)["webhooks"]
            copies = [hook | never for hook in hooks if hook["name"] in applying]
            self.apply(
                {"apiVersion": api.api_version, "kind": api.kind, "metadata": {"name": NEVER}, "webhooks": copies}
            )

    def refuses(self, pod: Json) -> bool:
        try:
            self.client.create(POD, pod, dry_run=True)
        except ApiError as error:
            return "denied" in str(error) and objects.GPU in str(error)
        return False

    def _wait_for_arm(self, arm: str) -> None:
        wait_until(lambda: self.injects(bound_pod(arm)), f"{arm} to inject into a pod")
        wait_until(lambda: self.refuses(_oversized_pod(arm)), f"{arm} to refuse a pod")

    def injects(self, pod: Json) -> bool:
        with suppress(ApiError):  # A new namespace has no service account yet.
            return "nodeSelector" in self.client.create(POD, pod, dry_run=True)["spec"]
        return False

    def _stored_in(self, arm: str) -> Json:
        """Without the `checked` annotation, which only skips our second call, and the token volume's random name."""
        pod = self.client.create(POD, bound_pod(arm))
        self.client.delete(POD, pod["metadata"]["name"], arm, options={"gracePeriodSeconds": 0})
        annotations, spec = pod["metadata"]["annotations"], pod["spec"]
        annotations.pop(names.CHECKED, None)
        annotations[names.RECORD] = msgspec.json.decode(annotations[names.RECORD])
        del spec["volumes"][0]["name"], spec["containers"][0]["volumeMounts"][0]["name"]
        return {"labels": pod["metadata"]["labels"], "annotations": annotations, "spec": spec}

    def apply(self, *items: Json) -> None:
        tools.apply(self._folder, msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": items}).decode())


class Creations:
    """Each is of another workload.

    A dry run passes through all of admission, and leaves out etcd and the scheduler, which would only add noise.
    """

    def __init__(self, numbered: Callable[[int], Json], *, dry_run: bool = True) -> None:
        first = numbered(0)
        group = "api" if first["apiVersion"] == "v1" else "apis"
        place = f"namespaces/{first['metadata']['namespace']}/{first['kind'].lower()}s"
        self._path = f"/{group}/{first['apiVersion']}/{place}{'?dryRun=All' if dry_run else ''}"
        self._manifests = map(numbered, itertools.count(1))
        self._lock = threading.Lock()

    def attempt(self, caller: Caller) -> Answer:
        with self._lock:
            manifest = next(self._manifests)
        return caller.post(self._path, msgspec.json.encode(manifest))

    def seconds(self, caller: Caller) -> float:
        return self.attempt(caller).checked().seconds


def bound_pod(project: str, number: int = 0, profile: str = PROFILE) -> Json:
    """Every other one leaves the number of GPUs to the profile."""
    return objects.new_pod(project, number, profile=profile, gpus=1 + number // 2 % _MOST_GPUS if number % 2 else None)


def _oversized_pod(project: str) -> Json:
    return objects.new_pod(project, profile=PROFILE, gpus=_MOST_GPUS + 1)


@contextmanager
def arena(path: Path, *, with_mutating_policies: bool = False) -> Iterator[Arena]:
    folder = Folder(path)
    with ExitStack() as stack:
        lifecycle.up(folder, lifecycle.SandboxOptions(empty=True), lambda _: None)
        stack.callback(lifecycle.down, folder)
        if with_mutating_policies and (api_server := processes.recorded(folder, API_SERVER)):
            processes.stop(folder, [API_SERVER])
            lifecycle.start_and_wait(folder, [replace(api_server, command=(*api_server.command, *_POLICY_FLAGS))])
        ready = Arena(folder, stack)
        ready.furnish()
        yield ready


def _opa_data() -> Json:
    """In memory, as Gatekeeper or kube-mgmt would replicate it."""
    settings = Settings()
    return {
        "profiles": {objects.GLOBAL_NAMESPACE: {objects.profile_name(n): objects.profile(n) for n in range(10)}},
        "settings": {
            "globalNamespaces": settings.global_namespaces,
            "accelerators": settings.accelerator_patterns,
            "sidecarAllowance": {resource: str(settings.allowance(resource)) for resource in ("cpu", "memory")},
        },
    }


def _opa_webhook(configuration: Json, port: int) -> Json:
    hook: Json = copy.deepcopy(next(h for h in configuration["webhooks"] if h["name"] == "pods.hwprofiles.dev"))
    service = hook["clientConfig"]["service"]
    # A Service of type ExternalName maps no ports, so another port leads to another server.
    service |= {"port": port, "path": f"/v0/data/admission{service['path']}"}
    return hook | {
        "name": "pods.example.com",
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": OPA}},
    }
