"""What sharing costs: a profile with an audience, a quota and a size for each accelerator, beside a plain one.

These pods are really stored, because the API server charges a quota only then.
"""

from collections.abc import Iterator
from functools import partial
from statistics import median

from benchmarks.harness import objects
from benchmarks.harness.arena import PROFILE, Arena, Creations, arena, bound_pod
from benchmarks.harness.results import Result, compared, duration
from benchmarks.harness.run import Run, interleaved, require, wait_until
from hwprofiles.model import names
from hwprofiles.model.api import RESOURCE_QUOTA
from hwprofiles.model.objects import Json, dig
from hwprofiles.model.quantity import Quantity

_PLAIN, _SHARED = "plain", "shared"
_PROFILES = {_PLAIN: PROFILE, _SHARED: _SHARED}
_COUNTED = f"requests.{objects.GPU}"
_WARM_UP = 50


def measure(run: Run) -> Iterator[Result]:
    rounds = run.scaled(1000)
    with arena(run.folder) as cluster:
        _furnish(cluster)
        caller = cluster.caller()
        arms = {arm: partial(Creations(partial(_pod, arm), dry_run=False).seconds, caller) for arm in _PROFILES}
        samples = interleaved(arms, rounds, _WARM_UP)
        require(all(_charged(cluster, arm) >= rounds for arm in _PROFILES), "a quota did not count the pods")

    ours, plain = median(samples[_SHARED]), median(samples[_PLAIN])
    what = "Really creating a Pod with an audience, a quota and a size for each accelerator"
    yield compared(what, duration(ours), f"a plain profile and quota: {duration(plain)}", ours / plain, at_most=1.15)


def _furnish(cluster: Arena) -> None:
    profile = objects.profile(0)
    profile["metadata"]["name"] = _SHARED
    profile["metadata"]["annotations"] |= {
        names.PROJECT_SELECTOR: f"team={_SHARED}",
        names.POD_PRIORITY_CLASS: _SHARED,
        names.DEFAULT_PER_ACCELERATOR: "cpu=2,memory=8Gi",
        names.MAX_PER_ACCELERATOR: "cpu=3,memory=12Gi",
    }
    scope = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": [_SHARED]}]}
    cluster.apply(
        {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": _SHARED}, "value": 0},
        *(objects.namespace(arm, {"team": arm}) for arm in _PROFILES),
        profile,
        _quota(_PLAIN),
        _quota(_SHARED, scopeSelector=scope),
    )
    for arm in _PROFILES:
        wait_until(partial(_is_ready, cluster, arm), f"the quota of {arm} to be counted")


def _quota(project: str, **scope: Json) -> Json:
    metadata, spec = {"name": "gpus", "namespace": project}, {"hard": {_COUNTED: "100000"}, **scope}
    return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec}


def _is_ready(cluster: Arena, project: str) -> bool:
    return "used" in cluster.client.get(RESOURCE_QUOTA, "gpus", project)["status"] and cluster.injects(_pod(project, 0))


def _charged(cluster: Arena, project: str) -> int:
    used = dig(cluster.client.get(RESOURCE_QUOTA, "gpus", project), "status", "used", _COUNTED)
    return Quantity.parse(used).units


def _pod(project: str, number: int) -> Json:
    """Gated, so that the scheduler takes no processor time from the next one."""
    pod = bound_pod(project, number, _PROFILES[project])
    pod["spec"]["schedulingGates"] = [{"name": "example.com/benchmark"}]
    return pod
