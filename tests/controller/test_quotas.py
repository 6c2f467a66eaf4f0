"""ProfileQuotas, with the real API server, scheduler and controllers."""

import pytest

from hwprofiles.engine.launch.job import JOB
from hwprofiles.model import names
from hwprofiles.model.api import MUTATING_WEBHOOKS, POD, RESOURCE_QUOTA
from hwprofiles.model.profile_quota import PROFILE_QUOTA
from tests.support import dra
from tests.support.cluster import unique
from tests.support.manifests import parsed, report
from tests.support.profiles import GPU, GPU_TOLERATION
from tests.support.quotas import finish, gated, running, set_quota
from tests.support.sharing import class_quota, priority_class
from tests.support.waiting import eventually
from tests.support.workloads import deployment, job, pod


def gpus(count):
    return {"limits": {GPU: count}}


def await_gate(cluster, probe):
    call = ("create", "-f", "-", "--dry-run=server", "-o", "json")
    eventually(lambda: "schedulingGates" in cluster.kubectl(*call, stdin=probe, check=False).stdout)


def use_of(cluster, project, user=None):
    [entry] = report(cluster.hwp("quota", "get", project, "-o", "json", user=user, check=True))["quotas"]
    return [(each["used"], each["limit"], each["waiting"]) for each in entry["profiles"]]


def line(cluster, project, user=None):
    return report(cluster.hwp("queue", "list", "-n", project, "-o", "json", user=user, check=True))["waiting"]


def test_jobs_beyond_the_quota_wait_and_start_in_order_and_a_member_is_told_why(cluster, project, user, admin, offer):
    scarce, other = offer(gpus=16), offer()
    set_quota(cluster, project, scarce, "--gpus", 2, user=admin)
    for number in range(6):
        cluster.client.impersonating(user).create(JOB, job(scarce, name=f"job-{number}", namespace=project))
        eventually(lambda number=number: len(cluster.client.items(POD, project)) > number)
    cluster.create(pod(other, name="elsewhere", namespace=project))
    eventually(lambda: len(running(cluster, project)) == 3 and use_of(cluster, project, user) == [(2, 2, 4)])

    assert [(row["name"], row["position"], row["person"]) for row in line(cluster, project, user)] == [
        (f"job-{number}", number - 1, user) for number in range(2, 6)
    ]
    answer = report(cluster.hwp("why", "job/job-3", "-n", project, "-o", "json", user=user, check=True))
    assert answer["state"] == "queued"
    assert [reason["message"] for reason in answer["reasons"]] == [
        f'The project holds 2 of its 2 {GPU} of profile "{scarce}": {user} has 2. It needs 1 at once. '
        f"It is number 2 in line. See the line: hwp queue list -n {project}"
    ]
    [fit] = report(cluster.hwp("fit", scarce, "-n", project, "-o", "json"))["profiles"]
    assert (fit["verdict"], fit["reasons"][0]["code"]) == ("busy", "profile-quota-full")

    finish(cluster, project, running(cluster, project, scarce)[0])
    eventually(lambda: [name[:5] for name in running(cluster, project, scarce)] == ["job-1", "job-2"])
    cluster.hwp("quota", "delete", project, "--profile", scarce, user=admin, check=True)
    eventually(lambda: len(running(cluster, project, scarce)) == 5)


def test_an_older_workload_and_a_pod_without_a_profile_count_and_nothing_restarts(cluster, project, user, offer):
    name = offer()
    cluster.create(deployment(name, name="web", replicas=1, namespace=project))
    [before] = eventually(lambda: running(cluster, project))
    set_quota(cluster, project, name, "--gpus", 2)
    cluster.create(pod(name="bare", namespace=project, resources=gpus(1), tolerations=[GPU_TOLERATION]))
    eventually(lambda: len(running(cluster, project)) == 2)

    cluster.kubectl("scale", "deployment/web", "--replicas=7", "-n", project, user=user)

    eventually(lambda: use_of(cluster, project, user) == [(2, 2, 6)])
    assert running(cluster, project) == ["bare", before]


def test_a_member_cannot_get_around_the_gate_or_change_the_quota(cluster, project, user, offer):
    name = offer()
    set_quota(cluster, project, name, "--gpus", 0)
    created = cluster.kubectl("create", "-f", "-", stdin=pod(name, namespace=project), user=user)
    assert "will wait for ever. It needs 1 at once, and the project may hold 0" in created.stderr

    def refusal(*args, stdin=""):
        return cluster.kubectl(*args, "-n", project, stdin=stdin, user=user, check=False).stderr

    ungate = '[{"op": "remove", "path": "/spec/schedulingGates"}]'
    assert "Only hwprofiles removes" in refusal("patch", "pod/work", "--type=json", "-p", ungate)
    assert "Only hwprofiles changes" in refusal("annotate", "pod/work", f"{names.QUOTA_NOTE}-")
    assert "cannot wait" in refusal(
        "create", "-f", "-", stdin=pod(name, name="placed", namespace=project, nodeName=name)
    )
    assert "forbidden" in refusal("delete", "profilequota", name)
    assert (
        "Only a platform admin"
        in cluster.hwp("quota", "set", project, "--profile", name, "--gpus", 4, user=user).stderr
    )
    controller = f"system:serviceaccount:{names.SYSTEM_NAMESPACE}:hwprofiles-controller"
    changed = cluster.kubectl("set", "image", "pod/work", "*=other", "-n", project, user=controller, check=False)
    assert changed.returncode == 1
    assert gated(cluster, project) == ["work"]


def test_a_share_that_was_counted_cannot_be_edited_away(cluster, project, user, offer):
    name = offer()
    set_quota(cluster, project, name, "--gpus", 1)
    cluster.create(pod(namespace=project, annotations={"gpu-fraction": "0.5"}, tolerations=[GPU_TOLERATION]))
    eventually(lambda: running(cluster, project) and use_of(cluster, project) == [(1, 1, 0)])

    refused = cluster.kubectl("annotate", "pod/work", "gpu-fraction-", "-n", project, user=user, check=False)

    assert "A quota counts this pod's share" in refused.stderr
    cluster.kubectl("annotate", "pod/work", "example.com/note=kept", "-n", project, user=user)


def test_a_default_quota_limits_each_person_of_a_project_that_has_none(cluster, project, user, offer):
    name, second = offer(default_quota="gpus=3,per-person=1"), cluster.make_user("edit", project)
    await_gate(cluster, pod(name, namespace=project))
    for person, pod_name in ((user, "first"), (user, "greedy"), (second, "other")):
        cluster.client.impersonating(person).create(POD, pod(name, name=pod_name, namespace=project))

    eventually(
        lambda: running(cluster, project) == ["first", "other"] and use_of(cluster, project, user) == [(2, 3, 1)]
    )
    assert [(row["name"], row["code"]) for row in line(cluster, project, user)] == [("greedy", "person-limit")]
    assert f"namespace: {project}" not in cluster.hwp("export", "--all", check=True).stdout


def test_a_prediction_counts_what_the_person_who_asks_already_holds(cluster, project, user, offer):
    name, second = offer(default_quota="gpus=3,per-person=1"), cluster.make_user("edit", project)
    await_gate(cluster, pod(name, namespace=project))
    cluster.client.impersonating(user).create(POD, pod(name, namespace=project))
    eventually(lambda: use_of(cluster, project, user) == [(1, 3, 0)])

    def verdicts(person):
        asked = (
            cluster.hwp("fit", name, *size, "-n", project, "-o", "json", user=person) for size in ((), ("--gpus", 1))
        )
        of_profile, of_job = map(report, asked)
        return of_profile["profiles"][0]["verdict"], of_job["workloads"][0]["verdict"]

    eventually(lambda: (verdicts(user), verdicts(second)) == (("busy", "busy"), ("ready", "ready")))


def test_two_jobs_whose_pods_must_run_together_never_hold_each_other_half_started(cluster, project, offer):
    name = offer()
    set_quota(cluster, project, name, "--gpus", 0)
    for title in ("first", "second"):
        gang = job(name, name=title, namespace=project, subdomain=title)
        gang["spec"] |= {"completionMode": "Indexed", "parallelism": 3, "completions": 3}
        cluster.create(gang)
    eventually(lambda: len(gated(cluster, project)) == 6)

    set_quota(cluster, project, name, "--gpus", 5)

    eventually(lambda: use_of(cluster, project) == [(3, 5, 3)] and len(running(cluster, project)) == 3)
    assert len({each.partition("-")[0] for each in running(cluster, project)}) == 1


def test_claims_count(cluster, project, offer):
    if not dra.has_dra(cluster):
        pytest.skip("This Kubernetes has no resource.k8s.io/v1.")
    name = offer(gpus=0)
    cluster.create(dra.device_class())
    cluster.create(dra.resource_slice(name, 4))
    cluster.create(dra.claim_template(dra.wanting(2), namespace=project))
    set_quota(cluster, project, name, "--gpus", 3)
    claiming = {"resourceClaims": dra.from_templates("gpu"), "tolerations": [GPU_TOLERATION]}
    await_gate(cluster, pod(namespace=project, **claiming))

    cluster.create(deployment(replicas=2, namespace=project, **claiming))

    eventually(lambda: use_of(cluster, project) == [(2, 3, 2)] and len(running(cluster, project)) == 1)


def test_a_project_that_left_the_audience_keeps_its_pods_and_gets_no_more(cluster, project, offer):
    name = offer(projects=project)
    cluster.create(deployment(name, replicas=1, namespace=project))
    [before] = eventually(lambda: running(cluster, project))
    cluster.hwp("update", name, "--projects", others := unique("others"), check=True)
    eventually(lambda: others in str(cluster.client.get(MUTATING_WEBHOOKS, names.WEBHOOK_CONFIGURATION)))
    cluster.wait_for_webhook_configurations()

    cluster.kubectl("scale", "deployment/work", "--replicas=5", "-n", project)

    eventually(lambda: [(row["accelerators"], row["code"]) for row in line(cluster, project)] == [(4, "left-audience")])
    assert running(cluster, project) == [before]


def test_while_we_are_down_only_pods_that_a_quota_must_count_wait(cluster, project, offer):
    limited, free = offer(), offer()
    set_quota(cluster, project, limited, "--gpus", 4)
    for name in (limited, free):
        cluster.create(deployment(name, name=name, replicas=0, namespace=project))
    cluster.create(deployment(name="plain", replicas=0, namespace=project, tolerations=[GPU_TOLERATION]))

    with cluster.admission_down():
        cluster.kubectl("scale", "deployment", "--all", "--replicas=1", "-n", project)
        eventually(lambda: len(running(cluster, project)) == 2)
        eventually(lambda: "quota.hwprofiles.dev" in cluster.kubectl("get", "events", "-n", project).stdout)
        assert running(cluster, project, limited) == []

    eventually(lambda: running(cluster, project, limited))


def test_a_quota_of_release_0_2_is_shown_and_converted_without_a_restart(cluster, project, user, admin, offer):
    counted = cluster.create(priority_class(unique("hwprofiles")))["metadata"]["name"]
    name = offer(priority_class=counted)
    old = class_quota(counted, 2, namespace=project)
    del old["status"]
    cluster.create(old)
    cluster.create(deployment(name, replicas=3, namespace=project))
    eventually(lambda: use_of(cluster, project, user) == [(2, 2, 0)])
    before = eventually(lambda: len(pods := running(cluster, project)) == 2 and pods)
    assert "Run: hwp quota migrate" in cluster.hwp("quota", "get", project, user=user).stderr
    assert "hwp quota migrate" in cluster.hwp("doctor", user=admin).stdout

    cluster.hwp("quota", "migrate", user=admin, check=True)

    assert cluster.client.items(RESOURCE_QUOTA, project) == []
    assert names.POD_PRIORITY_CLASS not in cluster.hwp("export", name).stdout
    eventually(lambda: use_of(cluster, project, user) == [(2, 2, 1)])
    assert running(cluster, project) == before


def test_a_quota_is_printed_for_git_exported_and_changed_one_limit_at_a_time(cluster, project, admin, offer):
    name = offer()
    [for_git] = parsed(set_quota(cluster, project, name, "--gpus", 4, "--dry-run", "-o", "yaml", user=admin).stdout)
    assert cluster.client.items(PROFILE_QUOTA, project) == []

    set_quota(cluster, project, name, "--gpus", 4, user=admin)
    assert for_git in parsed(cluster.hwp("export", "--all", user=admin, check=True).stdout)
    set_quota(cluster, project, name, "--per-person", 1, user=admin)
    assert "changed" in cluster.hwp("diff", "-f", "-", stdin=for_git, user=admin, check=True).stdout
    set_quota(cluster, project, name, "--gpus", "none", user=admin)

    assert cluster.client.get(PROFILE_QUOTA, name, project)["spec"] == {
        "profile": f"kube-public/{name}",
        "perPerson": 1,
    }
    refused = cluster.hwp("quota", "set", project, "--profile", name, "--borrow", 2, user=admin)
    assert f"hwp queue enable {name}" in refused.stderr
