"""No check may grow faster than its input. Calls are counted, since time on a shared machine says little."""

import cProfile
import pstats

from hwprofiles.engine.doctor.checks import CHECKS, run_check
from hwprofiles.engine.doctor.facts import Facts
from hwprofiles.manifests.reader import read_text
from hwprofiles.model import names
from hwprofiles.model.installation import PodManifest
from hwprofiles.operations.models import DOCTOR_MODELS
from hwprofiles.operations.snapshot import from_documents
from tests.engine.doctor.test_doctor import gpu_node, placed_profile
from tests.support.manifests import as_list
from tests.support.objects import kueue, manifest, quota
from tests.support.profiles import GPU, GPU_TOLERATION, identifier, on_nodes, profile
from tests.support.workloads import deployment, pod


def project(number):
    """With a node, a quota, a profile of its own, and some of everything else that a check reads."""
    name = f"team-{number}"
    own = on_nodes(nodeSelector={"accelerator": name}, tolerations=[GPU_TOLERATION])
    limit = {"profile": "kube-public/gpu", "gpus": 2}
    return [
        manifest("v1", "Namespace", name, labels={names.DEFAULT_PROFILE_LABEL: "gpu"}),
        gpu_node(f"shared-{number}"),
        gpu_node(f"own-{number}", name),
        profile("own", [identifier(), identifier(GPU, 1, 1, 4)], scheduling=own, namespace=name),
        manifest("hwprofiles.dev/v1", "ProfileQuota", "gpu", name, spec=limit),
        quota({"requests.cpu": 64}, namespace=name),
        kueue("LocalQueue", "jobs", name, clusterQueue="shared"),
        pod(namespace=name, nodeName=f"shared-{number}", resources={"limits": {GPU: 3}}),
        deployment(namespace=name, tolerations=[GPU_TOLERATION]),
    ]


def calls_by_check(projects):
    shared = placed_profile(annotations={names.PROJECTS: "team-*"})
    objects = as_list(shared, *(each for number in range(projects) for each in project(number)))
    facts = Facts(from_documents(read_text(objects, "objects.json"), (*DOCTOR_MODELS, PodManifest)))
    calls = {}
    for name in CHECKS:
        with cProfile.Profile() as profiler:
            run_check(name, facts)
        calls[name] = pstats.Stats(profiler).total_calls
    return calls


def test_three_times_the_projects_take_at_most_about_three_times_the_work():
    few, many = calls_by_check(20), calls_by_check(60)

    assert {name: (few[name], many[name]) for name in CHECKS if many[name] > 3.3 * few[name]} == {}
