"""The table of kinds. Nothing else in the engine knows a kind by name."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

from msgspec.structs import replace

from hwprofiles.engine.workloads import kserve, progress, replicas
from hwprofiles.engine.workloads.kinds import OBJECT_NAME, Fixed, Kind, PassesOn, Queueing, Role, Stop, TemplateRow
from hwprofiles.engine.workloads.paths import Found, Item, named, pattern
from hwprofiles.model.api import DAEMON_SET, DEPLOYMENT, POD, STATEFUL_SET, ApiKind
from hwprofiles.model.cluster import TRAIN_JOB_CRD, TrainJobSchema
from hwprofiles.model.objects import Json, dig, group_of, list_at, map_at, text_at
from hwprofiles.model.profile import MODEL_SERVING, WORKBENCH
from hwprofiles.model.settings import KindSetting, Settings
from hwprofiles.model.snapshot import Snapshot


def _api(group: str, kind: str, *versions: str) -> ApiKind:
    return ApiKind(group, versions, kind, f"{kind.lower()}s")


def _template(path: str, main_container: str = "", **more: Any) -> TemplateRow:
    return TemplateRow(anchor=pattern(path), main_container=main_container, **more)


def _job_template(path: str) -> TemplateRow:
    inner = ("spec", "template")
    return _template(
        path,
        spec=(*inner, "spec"),
        metadata=(*inner, "metadata"),
        outer_metadata=("metadata",),
        replicas=replicas.of_job_template,
    )


_PLAIN = (_template("spec.template", replicas=replicas.beside_template),)
_POD_LABELS = ("spec", "template", "metadata")  # Kueue knows nothing of these kinds, but it queues their pods.

_scaled = partial(Kind, stop=Stop.REPLICAS)
_batch = partial(Kind, stop=Stop.SUSPEND, queueing=Queueing.SUSPEND, ending=progress.ending_by_status, is_gang=True)
_job = partial(_batch, is_job=True)

POD_KIND = Kind(
    api=POD,
    short_names=("po",),
    templates=(TemplateRow(anchor=()),),
    fixed=Fixed.POD,
    queueing=Queueing.GATE,
    ending=progress.ending_by_status,
)
_BUILT_IN = (
    POD_KIND,
    _scaled(
        api=DEPLOYMENT,
        short_names=("deploy",),
        templates=_PLAIN,
        queueing=Queueing.EACH_POD,
        rolls_out=True,
        children=("ReplicaSet",),
        pod_labels=(("pod-template-hash", "next"),),
    ),
    _scaled(
        api=STATEFUL_SET,
        short_names=("sts",),
        pod_labels=(("controller-revision-hash", "next"),),
        templates=_PLAIN,
        queueing=Queueing.POD_GROUP,
        is_gang=True,
        rolls_out=True,
        has_time_limit=True,
        volume_claims=("spec",),
        undoes_template_only=True,
        lacks_pods=progress.lacks_replicas,
    ),
    Kind(
        api=DAEMON_SET,
        short_names=("ds",),
        templates=(_template("spec.template", replicas=replicas.unknown),),
        queue_metadata=_POD_LABELS,
        rolls_out=True,
        undoes_template_only=True,
        lacks_pods=progress.daemon_set_lacks_pods,
    ),
    _scaled(
        api=_api("apps", "ReplicaSet", "v1"),
        short_names=("rs",),
        templates=_PLAIN,
        queue_metadata=_POD_LABELS,
        lacks_pods=progress.lacks_replicas,
    ),
    _scaled(
        api=_api("", "ReplicationController", "v1"),
        short_names=("rc",),
        templates=_PLAIN,
        queue_metadata=_POD_LABELS,
        lacks_pods=progress.lacks_replicas,
        labels_from_pods=(("metadata", "labels"), ("spec", "selector")),
    ),
    _job(
        api=_api("batch", "Job", "v1"),
        templates=(_template("spec.template", replicas=replicas.of_job),),
        fixed=Fixed.JOB,
        lacks_pods=progress.job_lacks_pods,
        pod_labels=(("job-name", "{name}"), ("batch.kubernetes.io/job-name", "{name}")),
        labels_from_pods=(("metadata", "labels"),),
    ),
    Kind(
        api=_api("batch", "CronJob", "v1"),
        short_names=("cj",),
        templates=(_job_template("spec.jobTemplate"),),
        queue_metadata=("spec", "jobTemplate", "metadata"),
        stop=Stop.SUSPEND,
        is_gang=True,
        is_job=True,
        children=("Job",),
    ),
)

# Its template has no metadata: the controller hands the Notebook's own to a StatefulSet, which Kueue then freezes.
NOTEBOOK = Kind(
    api=_api("kubeflow.org", "Notebook", "v1", "v1beta1"),
    templates=(TemplateRow(anchor=(), spec=("spec", "template", "spec"), main_container=OBJECT_NAME),),
    purpose=WORKBENCH,
    has_time_limit=True,
    passes_on=PassesOn.METADATA_ONCE,
    stop=Stop.ANNOTATION,
    stop_annotation=("kubeflow-resource-stopped", "{now}"),
    queueing=Queueing.POD_GROUP,
)

_KSERVE_STOP = ("serving.kserve.io/stop", "true")


def _component(path: str, **more: Any) -> TemplateRow:
    """KServe puts a pod's spec, labels and annotations side by side."""
    return _template(path, "kserve-container", spec=(), metadata=(), **more)


def _predictor(path: str, pods: replicas.Replicas) -> Iterator[TemplateRow]:
    yield _component(path, inline_containers=kserve.MODEL_FIELDS, replicas=pods)
    yield _template(
        path,
        "worker-container",
        spec=("workerSpec",),
        metadata=(),
        container_is_optional=True,
        replicas=replicas.of_predictor_workers,
        is_multi_node_model=True,
    )


def _llm_stage(path: str) -> Iterator[TemplateRow]:
    row = partial(_template, path, "main", metadata=(), container_is_optional=True)
    yield row(spec=("template",), spec_is_optional=True, replicas=replicas.of_llm_stage)
    yield row(spec=("worker",), replicas=replicas.of_llm_workers)


INFERENCE_SERVICE = Kind(
    api=_api("serving.kserve.io", "InferenceService", "v1beta1"),
    templates=(
        *_predictor("spec.predictor", replicas.of_predictor),
        *_predictor("spec.canary[].predictor", replicas.of_canary),
        _component("spec.transformer", role=Role.COORDINATOR, replicas=replicas.of_component),
        _component("spec.explainer", role=Role.COORDINATOR, inline_containers=("art",), replicas=replicas.of_component),
    ),
    short_names=("isvc",),
    stop=Stop.ANNOTATION,
    stop_annotation=_KSERVE_STOP,
    purpose=MODEL_SERVING,
)

_LLM_INFERENCE_SERVICE = Kind(
    api=_api("serving.kserve.io", "LLMInferenceService", "v1alpha2", "v1alpha1"),
    templates=(
        *_llm_stage("spec"),
        *_llm_stage("spec.prefill"),
        replace(next(_llm_stage("spec.router.scheduler")), role=Role.COORDINATOR),
        _template("spec.router.scheduler.tokenizer", "main", spec=("template",), metadata=None, role=Role.COORDINATOR),
    ),
    short_names=("llmisvc",),
    passes_on=PassesOn.NOT_TO_ALL,
    more_roles_from=("spec", "baseRefs"),
    stop=Stop.ANNOTATION,
    stop_annotation=_KSERVE_STOP,
    purpose=MODEL_SERVING,
)


def _training_job(kind: str, field: str, container: str, *first: TemplateRow, version: str = "v1") -> Kind:
    return _job(
        api=_api("kubeflow.org", kind, *dict.fromkeys((version, "v1"))),
        templates=(*first, _template(f"spec.{field}.*.template", container, replicas=replicas.beside_template)),
        suspend_flag=("spec", "runPolicy", "suspend"),
    )


_MPI_LAUNCHER = _template(
    "spec.mpiReplicaSpecs.Launcher.template", "mpi", role=Role.HEAD, works_when=("spec", "runLauncherAsWorker")
)
_TRAINING_JOBS = (
    _training_job("PyTorchJob", "pytorchReplicaSpecs", "pytorch"),
    _training_job("TFJob", "tfReplicaSpecs", "tensorflow"),
    _training_job("XGBoostJob", "xgbReplicaSpecs", "xgboost"),
    _training_job("PaddleJob", "paddleReplicaSpecs", "paddle"),
    _training_job("JAXJob", "jaxReplicaSpecs", "jax"),
    _training_job("MPIJob", "mpiReplicaSpecs", "mpi", _MPI_LAUNCHER, version="v2beta1"),
)


_OUR_MANAGER = "hwprofiles.dev/profile"


def _is_users_patch_of_trainer(patch: Any) -> bool:
    jobs = list_at(patch, "targetJobs") or list_at(patch, "trainingRuntimeSpec", "template", "spec", "replicatedJobs")
    is_kueues = text_at(patch, "manager").startswith("kueue.x-k8s.io/") or "kueue.x-k8s.io/podset" in map_at(
        patch, "metadata", "labels"
    )
    # A manager may have only one patch, so ours is used again even if someone has taken its job out.
    is_ours = text_at(patch, "manager") == _OUR_MANAGER
    return is_ours or (any(text_at(job, "name") == "node" for job in jobs) and not is_kueues)


def _targets_trainer(patch: Found) -> bool:
    return "node" in patch.names or any(text_at(job, "name") == "node" for job in list_at(patch.node, "targetJobs"))


def _train_job(trainer_pod: tuple[Any, ...], *, is_template: bool = True) -> Kind:
    """Amounts go to `spec.trainer`, and placement to the last patch of the trainer's job, because the last wins."""
    trainer = _template(
        "spec",
        "node",
        spec=(*trainer_pod, "spec") if is_template else trainer_pod,
        metadata=(*trainer_pod, "metadata") if is_template else None,
        inline_containers=("trainer",),
        inline_resources="resourcesPerNode",
        spec_is_optional=True,
        container_is_optional=True,
        takes_priority_class=False,
        takes_deadline=False,
        takes_claims=False,
        takes_sidecar_limits=False,
        title="spec.trainer",
        replicas=replicas.of_trainer,
    )
    jobs = "spec.runtimePatches[].trainingRuntimeSpec.template.spec.replicatedJobs[]"
    patch: Json = {
        "role": Role.COORDINATOR,
        "spec_is_optional": True,
        "takes_deadline": False,
        "takes_sidecar_limits": False,
        "overrides_workers": _targets_trainer,
        "replicas": replicas.unknown,
    }
    other_patches = (
        _template(f"{jobs}.template.spec.template", **patch),
        _template("spec.podTemplateOverrides[]", **patch),
        _template("spec.podSpecOverrides[]", spec=(), metadata=None, **patch),
    )
    api = _api("trainer.kubeflow.org", "TrainJob", "v1alpha1")
    return _job(api=api, templates=(trainer, *other_patches), fixed=Fixed.JOB, passes_on=PassesOn.NOT_TO_ALL)


_OVERRIDE = Item(_is_users_patch_of_trainer, {"targetJobs": [{"name": "node"}]})
_RUNTIME_PATCH = Item(_is_users_patch_of_trainer, {"manager": _OUR_MANAGER})
_TRAINER_JOB = ("trainingRuntimeSpec", "template", "spec", "replicatedJobs", named("node"))
_TRAIN_JOBS = {  # Newest first: Trainer 2.2 and later, 2.1, 2.0.
    "runtimePatches": _train_job(("runtimePatches", _RUNTIME_PATCH, *_TRAINER_JOB, "template", "spec", "template")),
    "podTemplateOverrides": _train_job(("podTemplateOverrides", _OVERRIDE)),
    "podSpecOverrides": _train_job(("podSpecOverrides", _OVERRIDE), is_template=False),
}
_TRAIN_JOB = _TRAIN_JOBS["runtimePatches"]


def _ray(kind: str, cluster: str, *more: TemplateRow) -> Kind:
    autoscaler = ("autoscaler", (*cluster.split("."), "autoscalerOptions"))
    collector = ("collector", (*cluster.split("."), "historyServerOptions", "collectorOptions"))
    head = _template(f"{cluster}.headGroupSpec.template", role=Role.HEAD, operators_sidecars=(autoscaler, collector))
    workers = _template(
        f"{cluster}.workerGroupSpecs[].template", operators_sidecars=(collector,), replicas=replicas.of_ray_workers
    )
    return _batch(api=_api("ray.io", kind, "v1"), templates=(head, workers, *more))


def _ray_job(kind: str, job: str) -> Kind:
    submitter = _template(f"{job}.submitterPodTemplate", role=Role.COORDINATOR, replicas=replicas.of_ray_submitter)
    return replace(_ray(kind, f"{job}.rayClusterSpec", submitter), is_job=True)


_RAY_JOB = replace(
    _ray_job("RayJob", "spec"),
    ending=progress.ending_of_ray_job,
    # KubeRay calls any other suspended RayJob invalid, and leaves its pods running.
    may_suspend=lambda job: (
        dig(job, "spec", "shutdownAfterJobFinishes") is True and not dig(job, "spec", "clusterSelector")
    ),
)
_RAY_CRON_JOB = replace(
    _ray_job("RayCronJob", "spec.jobTemplate"), queueing=Queueing.NONE, passes_on=PassesOn.NOT_THE_QUEUE
)
_RAY_SERVICE = replace(
    _ray("RayService", "spec.rayClusterConfig"),
    suspend_flag=("spec", "rayClusterConfig", "suspend"),
    own_stop_flag=("spec", "suspend"),
)

_UNWRAPPED = (
    *_BUILT_IN,
    NOTEBOOK,
    INFERENCE_SERVICE,
    _LLM_INFERENCE_SERVICE,
    *_TRAINING_JOBS,
    _TRAIN_JOB,
    _ray("RayCluster", "spec"),
    _RAY_JOB,
    _RAY_CRON_JOB,
    _RAY_SERVICE,
    _job(
        api=_api("jobset.x-k8s.io", "JobSet", "v1alpha2"),
        templates=(_job_template("spec.replicatedJobs[].template"),),
        fixed=Fixed.JOB,
    ),
    Kind(
        api=_api("leaderworkerset.x-k8s.io", "LeaderWorkerSet", "v1"),
        templates=(
            _template("spec.leaderWorkerTemplate.leaderTemplate", replicas=replicas.groups),
            _template("spec.leaderWorkerTemplate.workerTemplate", replicas=replicas.of_group_workers),
        ),
        short_names=("lws",),
        volume_claims=("spec", "leaderWorkerTemplate"),
        stop=Stop.REPLICAS,
        queueing=Queueing.POD_GROUP,
        is_gang=True,
        gangs=replicas.groups,
    ),
)

# The kinds of AppWrapper's own role and samples.
_WRAPPED = (
    "Pod",
    "Deployment",
    "StatefulSet",
    "Job",
    "JobSet",
    "PyTorchJob",
    "RayCluster",
    "RayJob",
    "LeaderWorkerSet",
)
_APP_WRAPPER = _batch(
    api=_api("workload.codeflare.dev", "AppWrapper", "v1beta2"),
    short_names=("aw",),
    components=pattern("spec.components[].template"),
    wraps=tuple(kind for kind in _UNWRAPPED if kind.name in _WRAPPED),
    # Kueue writes a flavor's placement here, for the operator to lay over the pods. A user can write it too.
    templates=(
        _template(
            "spec.components[].podSetInfos[]",
            spec=(),
            metadata=(),
            role=Role.COORDINATOR,
            overrides_workers=lambda _: True,
        ),
    ),
    fixed=Fixed.COMPONENTS,
)
KINDS = (*_UNWRAPPED, _APP_WRAPPER)


def kinds_for(settings: Settings) -> dict[tuple[str, str], Kind]:
    """By group and kind. An admin's kinds have no plural or version here: only the cluster knows those."""
    return _kinds_with(settings.workload_kinds)


def kinds_named(word: str, settings: Settings) -> list[Kind]:
    """As kubectl takes it: `Job`, `jobs`, `jobs.batch`, `deploy`. The kinds that we ship come first."""
    name, _, group = word.lower().partition(".")
    return [
        kind
        for kind in kinds_for(settings).values()
        if name in kind.spellings
        and group in ("", kind.api.group, *(f"{version}.{kind.api.group}" for version in kind.api.versions))
    ]


def kind_of(manifest: Json, snapshot: Snapshot) -> Kind | None:
    kind = kinds_for(snapshot.settings).get((group_of(text_at(manifest, "apiVersion")), text_at(manifest, "kind")))
    if kind is not _TRAIN_JOB:
        return kind
    schema = snapshot.get(TrainJobSchema, TRAIN_JOB_CRD)
    offered = [field for field in _TRAIN_JOBS if schema is None or field in schema.spec_fields] or list(_TRAIN_JOBS)
    return _TRAIN_JOBS[next((field for field in offered if dig(manifest, "spec", field)), offered[0])]


@lru_cache(maxsize=8)
def _kinds_with(added: tuple[KindSetting, ...]) -> dict[tuple[str, str], Kind]:
    kinds = {(kind.api.group, kind.name): kind for kind in KINDS}
    for setting in added:
        try:
            kinds.setdefault((setting.group, setting.kind), _kind_from(setting))
        except ValueError:
            continue  # Refused when written, unless we were down; one bad entry must not take the others with it.
    for key, kind in kinds.items():
        others = (other for other in kinds.values() if other.api != kind.api)
        if not kind.api.plural and any(kind.name.lower() in other.spellings for other in others):
            kinds[key] = replace(kind, shares_name=True)
    return kinds


def _kind_from(setting: KindSetting) -> Kind:
    rows: list[TemplateRow] = []
    for template in setting.templates:
        role = Role.COORDINATOR if template.coordinator else Role.WORKER
        rows.append(_template(template.path, template.main_container, role=role, replicas=replicas.unknown))
        # Some kinds hold a bare pod spec where others hold a template.
        rows.append(replace(rows[-1], spec=(), metadata=None, needs_containers=True))
    api = ApiKind(setting.group, (), setting.kind, "")
    return Kind(api=api, templates=tuple(rows), ending=progress.ending_by_status, is_job=setting.kind.endswith("Job"))
