"""Audiences and moves, with the real API server, scheduler and controllers."""

from hwprofiles.model.api import DEPLOYMENT, NAMESPACE
from tests.support.cluster import unique
from tests.support.manifests import report
from tests.support.profiles import NAME
from tests.support.quotas import running
from tests.support.sharing import model_profile
from tests.support.waiting import eventually
from tests.support.workloads import annotate, at, deployment, job


def test_a_member_sees_a_profile_as_soon_as_their_namespace_is_labelled_for_it(cluster, project, user):
    name = unique("gpu")
    cluster.create(model_profile(name, project_selector=f"may-use={name}"))

    def is_offered():
        return [name in cluster.hwp(each, "-n", project, user=user, check=True).stdout for each in ("list", "fit")]

    assert is_offered() == [False, False]
    cluster.client.patch(NAMESPACE, project, "", {"metadata": {"labels": {"may-use": name}}})
    assert is_offered() == [True, True]


def test_retiring_moves_what_can_move_and_predicts_how_many_pods_fit(cluster, project, user, admin, offer):
    old, new = offer(), offer()
    cluster.hwp("quota", "set", project, "--profile", new, "--gpus", 3, user=admin, check=True)
    [node] = cluster.kubectl("get", "nodes", "-l", f"accelerator={old}", "-o", "name").stdout.split()
    pinned = {"kubernetes.io/hostname": node.removeprefix("node/")}
    on_template = annotate(
        deployment(name="inner", replicas=2, namespace=project), {NAME: old}, "spec.template.metadata"
    )
    for body in (
        deployment(old, name="outer", replicas=2, namespace=project),
        on_template,
        deployment(old, name="pinned", replicas=1, namespace=project, nodeSelector=pinned),
        job(old, name="train", namespace=project),
    ):
        cluster.create(body)
    eventually(lambda: len(running(cluster, project, old)) == 6)
    cluster.hwp("disable", old, "--replaced-by", new, user=admin, check=True)

    eventually(lambda: cluster.hwp("fit", new, "-n", project, user=user).stdout.count(" ready"))
    as_member = cluster.hwp("refresh", "--profile", old, "-n", project, "--dry-run", user=user)
    asked = cluster.hwp("refresh", "--profile", old, "-A", stdin="n\n", user=admin)
    done = cluster.hwp("refresh", "--profile", old, "-A", "--yes", "-o", "json", user=admin)

    assert f'Whether the 4 pods fit on "{new}" is not evaluated' in as_member.stdout
    assert f"Would be stranded: deployment/pinned in {project}." in as_member.stdout
    assert asked.stdout.splitlines()[-3:] == [
        f'3 of 4 pods would fit on "{new}" now. The rest would wait for room or quota.',
        f"Would be stranded: deployment/pinned in {project}.",
        f"Must be recreated: job/train in {project}.",
    ]
    rows = {row["name"]: (row["result"], row["stranded"], row["mustBeRecreated"]) for row in report(done)["workloads"]}
    assert rows == {
        "inner": ("refreshed", False, False),
        "outer": ("refreshed", False, False),
        "pinned": ("failed", True, False),
        "train": ("failed", False, True),
    }
    assert (done.returncode, report(done)["room"]) == (1, {"pods": 4, "fitsNow": 3})
    eventually(lambda: len(running(cluster, project, new)) == 3)

    cluster.hwp("refresh", "deploy/pinned", "--to", new, "-n", project, "--force", "--yes", user=admin, check=True)
    forced = cluster.client.get(DEPLOYMENT, "pinned", project)
    assert at(forced, "spec.template.spec.nodeSelector") == pinned | {"accelerator": new}
