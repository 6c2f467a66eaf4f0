"""Commands that compare workloads or projects with a large menu, beside a cluster with a tenth of everything."""

import random
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import msgspec

from benchmarks.harness import objects
from benchmarks.harness.cluster import stored
from benchmarks.harness.programs import HWP, finish
from benchmarks.harness.results import Result, compared, duration
from benchmarks.harness.run import Run, interleaved, require
from hwprofiles.model import names
from hwprofiles.model.objects import Json

_PROJECTS = 200
_PROFILES, _NODES, _WORKLOADS, _IN_FILE = 4, 10, 30, 3
"""For each project."""
_RACK = "example.com/rack"
_CLUSTER, _IN_USE = "--from={}/cluster.json", "--from={}/workloads.json"
_COMMANDS = (
    ("workloads -A --suggest", (_CLUSTER, _IN_USE), 0),
    ("workloads -A --require-profile Always", (_CLUSTER, _IN_USE), 0),
    ("fit -f", ("{}/new.json", _CLUSTER), 0),
    ("fit --gpus 4 --pods 9", (_CLUSTER, f"--namespace={objects.project_name(0)}"), 0),
    ("lint", ("{}/new.json", "{}/cluster.json"), 1),
    ("doctor", (_CLUSTER,), 0),
)
"""The words that the table shows, the other arguments, and the exit status."""


def measure(run: Run) -> Iterator[Result]:
    projects = max(20, run.scaled(_PROJECTS))
    sizes = {"large": projects, "small": projects // 10}
    folders = {arm: _write(size, run.folder / arm) for arm, size in sizes.items()}
    for title, arguments, status in _COMMANDS:
        arms = {
            arm: partial(finish, HWP, *title.split(), *(each.format(at) for each in arguments), "-ojson", status=status)
            for arm, at in folders.items()
        }
        runs = interleaved(arms, rounds=1)
        [large], [small] = runs["large"], runs["small"]
        require(len(large.output) > 2 * len(small.output), f"`hwp {title}` did not answer for the large cluster")
        what = f"`hwp {title}` with {_PROFILES * projects} profiles"
        tenth = f"a tenth: {duration(small.cpu_seconds)}"
        yield compared(what, duration(large.cpu_seconds), tenth, large.cpu_seconds / small.cpu_seconds, at_most=11)


def _write(projects: int, folder: Path) -> Path:
    chance, nodes = random.Random(0), range(_NODES * projects)
    files: dict[str, Iterable[Json]] = {
        "cluster": [
            *(objects.namespace(objects.project_name(number)) for number in range(projects)),
            *(_profile(number, projects, chance) for number in range(_PROFILES * projects)),
            *(_node(number, projects) for number in nodes),
            *(_resident(number, chance) for number in nodes if objects.pool_of(number).gpus),
        ],
        "workloads": [_workload(number, projects, chance) for number in range(_WORKLOADS * projects)],
        "new": [_workload(number, projects, chance, with_profile=True) for number in range(_IN_FILE * projects)],
    }
    folder.mkdir()
    for name, items in files.items():
        listing = {"apiVersion": "v1", "kind": "List", "items": [msgspec.Raw(stored(each)) for each in items]}
        (folder / f"{name}.json").write_bytes(msgspec.json.encode(listing))
    return folder


def _rack(number: int, projects: int) -> str:
    return f"rack-{number // len(objects.POOLS) % (projects // 2)}"


def _node(number: int, projects: int) -> Json:
    node = objects.node(number)
    node["metadata"]["labels"][_RACK] = _rack(number, projects)
    return node


def _profile(number: int, projects: int, chance: random.Random) -> Json:
    """Each is for one rack. Some are for one project, and some have a default quota."""
    profile = objects.profile(number)
    profile["spec"]["scheduling"]["node"]["nodeSelector"][_RACK] = _rack(number, projects)
    profile["spec"]["identifiers"][1]["maxCount"] = f"{chance.choice([64, 96, 120])}Gi"
    annotations = profile["metadata"]["annotations"]
    if chance.random() < 0.2:
        annotations[names.PROJECTS] = objects.project_name(chance.randrange(projects))
    if objects.pool_of(number).gpus and chance.random() < 0.2:
        annotations[names.DEFAULT_QUOTA] = "gpus=64"
    return profile


def _resident(number: int, chance: random.Random) -> Json:
    """Most GPUs are in use."""
    gpus = objects.pool_of(number).gpus - chance.choice([0, 0, 0, 1, 2, 4])
    pod = objects.new_pod("kube-system", number, gpus=gpus)
    pod["spec"]["nodeName"] = objects.node_name(number)
    return pod | {"status": {"phase": "Running"}}


def _workload(number: int, projects: int, chance: random.Random, *, with_profile: bool = False) -> Json:
    """No two ask for the same amounts, and no profile suits some of them."""
    project, chosen = objects.project_name(number % projects), chance.randrange(_PROFILES * projects)
    gpus = chance.choice([1, 1, 2, 2, 4, 4, 4, 16]) if objects.pool_of(chosen).gpus else None
    pod = objects.new_pod(project, number, profile=objects.profile_name(chosen) if with_profile else "", gpus=gpus)
    spec, pods = pod["spec"], chance.choice([1, 2, 8, 30])
    spec["containers"][0]["resources"]["limits"]["memory"] = (
        f"{chance.choice([4, 4, 16, 16, 40, 40, 80, 200]) * 1024 + number}Mi"
    )
    if chance.random() < 0.2:
        spec["nodeSelector"] = {_RACK: _rack(chosen, projects)}
    labels = pod["metadata"]["labels"]
    template = {"metadata": {"labels": labels}, "spec": spec}
    replicated = {"replicas": pods, "selector": {"matchLabels": labels}, "template": template}
    kinds: list[Json] = [
        {"apiVersion": "apps/v1", "kind": "Deployment", "spec": replicated},
        {"apiVersion": "apps/v1", "kind": "StatefulSet", "spec": replicated},
        {"apiVersion": "batch/v1", "kind": "Job", "spec": {"parallelism": pods, "template": template}},
        {"apiVersion": "kubeflow.org/v1", "kind": "Notebook", "spec": {"template": template}},
    ]
    return pod | chance.choice(kinds)
