"""With many workloads and many profiles, each workload gets the best few, and is told that there are more."""

import json

from tests.engine.scheduling.predicting import gpu_node, model
from tests.support.fit import run_on
from tests.support.profiles import GPU
from tests.support.workloads import deployment, stored_pod

NAMES = [f"p{number}" for number in range(25)]
# Only the last 12 profiles have a free node.
CLUSTER = [
    *map(model, NAMES),
    *(gpu_node(name, name) for name in NAMES),
    *(stored_pod(name, name, gpu=4) for name in NAMES[:13]),
]


def answers(objects, *arguments):
    return json.loads(run_on([*CLUSTER, *objects], *arguments, "-n", "team", "-o", "json").stdout)["workloads"]


def alternatives(*arguments):
    first = answers([], "fit", *arguments, "--gpus", "1")[0]
    is_cut = "other-profiles" in [each["code"] for each in first["notConsidered"]]
    return [each["name"] for each in first["alternatives"]], is_cut


def test_one_workload_is_tried_on_every_other_profile():
    assert alternatives("p0") == (NAMES[13:], False)


def test_each_of_several_is_tried_on_the_first_profiles_that_have_room():
    assert alternatives("p0", "p1") == (NAMES[13:23], True)
    assert alternatives("p0", "p1", "--max-profiles", "2") == (NAMES[13:15], True)
    assert alternatives("p0", "p1", "--max-profiles", "24") == (NAMES[13:], False)


def test_the_suggestions_are_the_best_few_unless_more_are_asked_for():
    unbound = [deployment(namespace="team", resources={"limits": {GPU: 1}})]

    def suggested(*arguments):
        [row] = answers(unbound, "workloads", "--suggest", *arguments)
        return [each["name"] for each in row["suggestions"]], row["hasMoreSuggestions"]

    assert suggested() == (NAMES[:20], True)
    assert suggested("--max-profiles", "25") == (NAMES, False)
    assert "p1, p2, p3, and more" in run_on([*CLUSTER, *unbound], "workloads", "--suggest", "-n", "team").stdout
