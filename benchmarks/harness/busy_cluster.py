"""A real sandbox in use: 100 nodes, 20 profiles and 900 Deployments in 10 projects, of which 100 wait."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from time import sleep

from benchmarks.harness import objects
from benchmarks.harness.programs import Finished, finish
from benchmarks.harness.run import Run, wait_until
from benchmarks.harness.sharing import Site, new_site
from hwprofiles.model import names
from hwprofiles.model.api import DEPLOYMENT, HARDWARE_PROFILE, NODE
from hwprofiles.model.pod import Pod
from hwprofiles.model.profile_quota import QuotaLimits
from hwprofiles.operations.snapshot import read_table

PROFILES = 20
_NODES_PER_PROJECT = 10
_L40S_QUOTA = 4
# Each project's Deployments, by pool. Those that run fill the A100 nodes, and the project's quota of L40S.
_RUNNING = {"a100": 16, "l40s": _L40S_QUOTA, "general": 20, "compute": 20, "memory": 20}
_WAITING = {"a100": 5, "l40s": 5}


@dataclass(frozen=True)
class BusyCluster:
    site: Site
    projects: Sequence[str]

    @property
    def deployments(self) -> int:
        return len(self.projects) * (sum(_RUNNING.values()) + sum(_WAITING.values()))

    def kubectl_get(self, project: str = "") -> Finished:
        """What a command or a page is compared with. No project means all."""
        scope, folder = f"--namespace={project}" if project else "--all-namespaces", self.site.folder
        flags = (f"--kubeconfig={folder.kubeconfig}", f"--cache-dir={folder.path / 'kubectl-cache'}")
        return finish(folder.path / "bin/kubectl", "get", "pods,deploy,rs", scope, *flags)


@contextmanager
def busy_cluster(run: Run) -> Iterator[BusyCluster]:
    projects = [objects.project_name(number) for number in range(run.scaled(10))]
    with new_site(run.folder / "busy") as site:
        fill(site, projects)
        yield BusyCluster(site, projects)


def fill(site: Site, projects: Sequence[str]) -> None:
    for number in range(len(projects) * _NODES_PER_PROJECT):
        site.client.create(NODE, objects.node(number))
    for number in range(PROFILES):
        site.client.create(HARDWARE_PROFILE, objects.profile(number))
    with_quota = _profile_of("l40s", 0)
    for project in projects:
        site.add_project(project, with_quota, QuotaLimits(gpus=_L40S_QUOTA))
    for project in projects:
        site.await_quota(project, with_quota)

    running, waiting = (len(projects) * sum(counts.values()) for counts in (_RUNNING, _WAITING))
    _deploy(site, projects, "app", _RUNNING)
    wait_until(lambda: _phases(site) == (running, 0), f"{running} running pods")
    _deploy(site, projects, "waiting", _WAITING)
    wait_until(lambda: _phases(site) == (running, waiting), f"{waiting} waiting pods")


def _deploy(site: Site, projects: Sequence[str], prefix: str, counts: dict[str, int]) -> None:
    def deploy(project: str) -> None:
        for pool, count in counts.items():
            for number in range(count):
                deployment = objects.new_deployment(project, number)
                name = f"{prefix}-{pool}-{number}"
                annotations = {names.PROFILE_NAME: _profile_of(pool, number)}
                deployment["metadata"] = {"name": name, "namespace": project, "annotations": annotations}
                spec = deployment["spec"]
                spec["selector"]["matchLabels"] = spec["template"]["metadata"]["labels"] = {"app": name}
                site.client.create(DEPLOYMENT, deployment)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(deploy, projects))


def _profile_of(pool: str, number: int) -> str:
    """Each of the pool's profiles in turn."""
    profiles = [objects.profile_name(each) for each in range(PROFILES) if objects.pool_of(each).name == pool]
    return profiles[number % len(profiles)]


def _phases(site: Site) -> tuple[int, int]:
    """How many pods run, and how many wait."""
    sleep(1)  # Listing them without a pause would slow the controllers down.
    phases = [pod.phase for pod in read_table(site.client, Pod).all()]
    return phases.count("Running"), phases.count("Pending")
