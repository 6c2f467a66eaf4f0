"""How far a workload has come, as each kind reports it. The rows of `catalog` pick from these."""

from enum import Enum

from hwprofiles.model.objects import Json, dig, int_at, is_true, map_at, text_at


class Ending(Enum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"


def ending_by_status(manifest: Json) -> Ending | None:
    """By the phase or the conditions that nearly all kinds use."""
    phase = text_at(manifest, "status", "phase")
    if phase == "Succeeded" or any(is_true(manifest, each) for each in ("Complete", "Completed", "Succeeded")):
        return Ending.SUCCEEDED
    return Ending.FAILED if phase == "Failed" or is_true(manifest, "Failed") else None


def ending_of_ray_job(manifest: Json) -> Ending | None:
    """A RayJob has no conditions. It is `Complete` also when its script has failed."""
    status = map_at(manifest, "status")
    if (deployment := status.get("jobDeploymentStatus")) not in ("Complete", "Failed"):
        return None
    return Ending.FAILED if deployment == "Failed" or status.get("jobStatus") == "FAILED" else Ending.SUCCEEDED


def lacks_replicas(manifest: Json) -> bool:
    return int_at(manifest, "status", "replicas") < int_at(manifest, "spec", "replicas", default=1)


def job_lacks_pods(job: Json) -> bool:
    parallelism = int_at(job, "spec", "parallelism", default=1)
    to_go = int_at(job, "spec", "completions", default=parallelism) - int_at(job, "status", "succeeded")
    is_active = not dig(job, "spec", "suspend") and not ending_by_status(job)
    return is_active and int_at(job, "status", "active") < min(parallelism, to_go)


def daemon_set_lacks_pods(manifest: Json) -> bool:
    return int_at(manifest, "status", "currentNumberScheduled") < int_at(manifest, "status", "desiredNumberScheduled")
