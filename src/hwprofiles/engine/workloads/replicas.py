"""How many pods a template runs at a time, as each kind's controller counts. The rows of `catalog` pick from these.

Each function takes the manifest and the row's anchor in it. None means that the manifest alone does not say,
and a count that is no number raises ValueError.
"""

from collections.abc import Callable
from typing import Any

from hwprofiles.engine.workloads.paths import Found
from hwprofiles.model.objects import Json, dig, list_at, map_at, text_at
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.settings import Settings
from hwprofiles.model.text import quoted

Replicas = Callable[[Json, Found], int | None]


def one(_manifest: Json, _anchor: Found) -> int:
    return 1


def unknown(_manifest: Json, _anchor: Found) -> None:
    return None


def beside_template(manifest: Json, template: Found) -> int:
    return _count(_holder(manifest, template), "replicas")


def of_job(job: Json, _template: Found) -> int:
    spec = map_at(job, "spec")
    parallelism = _count(spec, "parallelism")
    return min(parallelism, _count(spec, "completions", parallelism))


def of_job_template(manifest: Json, job: Found) -> int:
    """A JobSet says beside the template how many such Jobs it makes."""
    return beside_template(manifest, job) * of_job(job.node, job)


def of_ray_workers(manifest: Json, template: Found) -> int:
    group = _holder(manifest, template)
    if group.get("suspend") is True:
        return 0
    least, wanted = _count(group, "minReplicas", 0), _count(group, "replicas", 0)
    replicas = least if wanted < least else min(wanted, _count(group, "maxReplicas", wanted))
    return replicas * _count(group, "numOfHosts")


def of_ray_submitter(manifest: Json, template: Found) -> int:
    return int(text_at(_holder(manifest, template), "submissionMode") in ("", "K8sJobMode"))


def groups(manifest: Json, _leader_template: Found | None = None) -> int:
    """Of a LeaderWorkerSet. Each has one leader."""
    return _count(map_at(manifest, "spec"), "replicas")


def of_group_workers(manifest: Json, template: Found) -> int:
    """The size includes the leader, which is made from the workers' template if it has none of its own."""
    group = _holder(manifest, template)
    return groups(manifest) * max(0, _count(group, "size") - (group.get("leaderTemplate") is not None))


def of_trainer(_manifest: Json, spec: Found) -> int | None:
    """Without `numNodes`, the runtime decides."""
    return _given(map_at(spec.node, "trainer"), "numNodes")


def of_component(_manifest: Json, component: Found) -> int:
    """One that scales to zero still needs a pod to become ready."""
    return max(1, _count(component.node, "minReplicas"))


def of_predictor(manifest: Json, predictor: Found) -> int:
    """Canaries take their pods out of the stable predictor's."""
    canaries = sum(_canary_pods(manifest, canary) for canary in list_at(manifest, "spec", "canary"))
    return max(1, _count(predictor.node, "minReplicas") - canaries)


def of_canary(manifest: Json, predictor: Found) -> int:
    return max(1, _canary_pods(manifest, _holder(manifest, predictor)))


def of_predictor_workers(_manifest: Json, predictor: Found) -> int | None:
    """The runtime holds the default sizes, and picks one of two ways to count. We answer where the two agree."""
    workers = map_at(predictor.node, "workerSpec")
    stages, width = _given(workers, "pipelineParallelSize"), _given(workers, "tensorParallelSize")
    if not stages or not width:
        return None
    head = predictor.node.get("model") or next(iter(list_at(predictor.node, "containers")), None)
    worker = next(iter(list_at(workers, "containers")), None)
    return stages - 1 if _accelerators(worker) == width and _accelerators(head) in (0, width) else None


def of_llm_stage(manifest: Json, stage: Found) -> int | None:
    for holder, field in ((stage.node, "replicas"), (map_at(stage.node, "scaling"), "minReplicas")):
        if (replicas := _given(holder, field)) is not None:
            return replicas
    return None if dig(manifest, "spec", "baseRefs") else 1


def of_llm_workers(manifest: Json, stage: Found) -> int | None:
    """Each replica is a group of pods, whose leader is made from the stage's `template`."""
    replicas, parallelism = of_llm_stage(manifest, stage), map_at(stage.node, "parallelism")
    if replicas is None or (not parallelism and dig(manifest, "spec", "baseRefs")):
        return None
    if _given(parallelism, "data") or _given(parallelism, "dataLocal"):
        size = _count(parallelism, "data") // max(1, _count(parallelism, "dataLocal"))
    else:
        size = _count(parallelism, "pipeline")
    return replicas * max(0, size - 1)


def _canary_pods(manifest: Json, canary: Any) -> int:
    stable = _count(map_at(manifest, "spec", "predictor"), "minReplicas")
    share = -(-stable * _count(canary, "trafficPercent", 0) // 100)
    return _count(map_at(canary, "predictor"), "minReplicas", share)


def _accelerators(container: Any) -> int:
    amounts = map_at(container, "resources", "limits") | map_at(container, "resources", "requests")
    asked = (Quantity.parse_or_none(amount) for name, amount in amounts.items() if Settings().is_accelerator(name))
    return max((amount.nanos // 10**9 for amount in asked if amount), default=0)


def _holder(manifest: Json, anchor: Found) -> Json:
    holder: Json = dig(manifest, *anchor.path[:-1])
    return holder


def _given(holder: Any, field: str) -> int | None:
    found = dig(holder, field)
    if found is not None and type(found) is not int:
        raise ValueError(f"{field} is {quoted(found)}. Write a whole number, without quotes.")
    return None if found is None else max(0, found)


def _count(holder: Any, field: str, default: int = 1) -> int:
    found = _given(holder, field)
    return default if found is None else found
