"""Lending beside a real Kueue. Each test has two projects, and two nodes with 4 accelerators each."""

import json
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from hwprofiles.engine.launch.job import JOB
from hwprofiles.model import names
from hwprofiles.model.api import POD
from hwprofiles.model.dra import class_resource
from hwprofiles.model.kueue import ClusterQueue, LocalQueue, ResourceFlavor
from hwprofiles.model.objects import dig, name_of
from hwprofiles.operations.snapshot import read_table
from hwprofiles.sandbox.folder import Folder
from tests.kueue.cases import MAPPED
from tests.operators.conftest import KUBECONFIG
from tests.support import dra
from tests.support.cluster import Cluster, unique
from tests.support.inventory import publish
from tests.support.manifests import parsed
from tests.support.profiles import GPU, profile
from tests.support.quotas import finish, gated, running
from tests.support.sharing import model_profile
from tests.support.waiting import eventually
from tests.support.workloads import deployment, job, pod, stateful_set


@dataclass
class Team:
    cluster: Cluster
    profile: str
    project: str
    member: str

    def submit(self, name, gpus=1, form=job, by=None, pods=None):
        body = form(self.profile, name=name, namespace=self.project, resources={"limits": {GPU: gpus}})
        body["spec"] |= {"completionMode": "Indexed", "parallelism": pods, "completions": pods} if pods else {}
        return self.cluster.kubectl("create", "-f", "-", stdin=body, user=by or self.member)

    def submit_in_turn(self, *workloads, gpus=1):
        for name in workloads:
            self.submit(name, gpus)
            eventually(lambda name=name: name in self.running())

    def running(self):
        pods = self.cluster.client.items(POD, self.project, fields="status.phase=Running")
        return sorted(
            name_of(each).partition("-")[0] for each in pods if not dig(each, "metadata", "deletionTimestamp")
        )

    def hwp(self, *words):
        return json.loads(self.cluster.hwp(*words, "-n", self.project, "-o", "json", user=self.member).stdout)

    def use(self, *fields):
        [found] = self.hwp("quota", "get")["quotas"][0]["profiles"]
        return tuple(found[field] for field in fields)

    def why(self, name):
        return [reason["code"] for reason in self.hwp("why", f"job/{name}")["reasons"]]


@dataclass
class Site:
    cluster: Cluster
    profile: str
    admin: str
    teams: list[Team]

    def hwp(self, *words):
        return self.cluster.hwp(*words, user=self.admin, check=True)

    def set_quota(self, team, *flags):
        return self.hwp("quota", "set", team.project, "--profile", self.profile, *flags)

    def enable(self):
        result = self.hwp("queue", "enable", self.profile, "--yes")
        probe = job(self.profile, namespace=self.teams[0].project)
        eventually(lambda: dig(self.cluster.client.create(JOB, probe, dry_run=True), "spec", "suspend"))
        self.cluster.wait_for_webhook_configurations()
        return result

    def lend_another(self, body):
        """From now on, the teams use this profile."""
        self.profile = name = name_of(body)
        for team in self.teams:
            team.profile = name
        self.cluster.cleanup.callback(
            self.cluster.kubectl, "delete", "resourceflavor", name, "--wait=false", check=False
        )
        publish(self.cluster, body, self.teams[0].project)
        self.enable()


@pytest.fixture
def site(lab):
    if not (lab.has_nodes and lab.workloads_api):
        pytest.skip("Lending is tested only in a sandbox with Kueue, since it needs nodes of its own.")
    with closing(Cluster(Folder(Path(KUBECONFIG).resolve().parent))) as cluster:
        name, projects = unique("lent"), [cluster.make_project(), cluster.make_project()]
        cluster.cleanup.callback(
            cluster.kubectl, "delete", "resourceflavor,topology", name, "--wait=false", check=False
        )
        for _ in range(2):
            cluster.make_node(allocatable={GPU: 4, "example.com/rdma": 8}, labels={"accelerator": name}, taints=[GPU])
        publish(cluster, model_profile(name, title="H100", projects=",".join(projects)), projects[0])
        teams = [Team(cluster, name, project, cluster.make_user("edit", project)) for project in projects]
        site = Site(cluster, name, cluster.make_user("hwprofiles-admin"), teams)
        for team in teams:
            site.set_quota(team, "--gpus", 4)
        yield site


def test_idle_gpus_are_borrowed_and_taken_back_and_both_teams_are_told(site):
    borrower, owner = site.teams
    site.enable()
    site.set_quota(borrower, "--borrow", 3)
    borrower.submit_in_turn("a", "b", gpus=2)
    eventually(lambda: borrower.use("used") == (4,))

    assert "runs on borrowed GPUs" in borrower.submit("c", 3).stderr
    eventually(lambda: borrower.use("used", "borrowed") == (7, 3) and owner.use("used", "lent") == (0, 3))
    borrower.submit("d")
    eventually(lambda: borrower.why("d") == ["profile-quota-full"])
    assert [(row["name"], row["person"]) for row in borrower.hwp("queue", "list")["waiting"]] == [
        ("d", borrower.member)
    ]
    eventually(
        lambda: dig(owner.hwp("fit", site.profile, "--gpus", 4), "workloads", 0, "reasons", 0, "code") == "takes-back"
    )
    site.cluster.kubectl("delete", "job/d", "-n", borrower.project)

    owner.submit("own", 4)

    eventually(lambda: (owner.running(), borrower.running()) == (["own"], ["a", "b"]))
    eventually(lambda: borrower.why("c") == ["gave-way"])
    finish(site.cluster, owner.project, running(site.cluster, owner.project)[0])
    eventually(lambda: borrower.running() == ["a", "b", "c"])
    assert not dig(site.cluster.client.get(JOB, "c", borrower.project), "status", "failed")


def test_a_member_gets_a_verdict_and_no_gate_holds_what_kueue_admitted(site):
    team, _ = site.teams
    site.enable()

    eventually(lambda: team.hwp("fit", site.profile, "--gpus", 1)["workloads"][0]["verdict"] == "ready")
    assert team.hwp("fit", site.profile, "--gpus", 4, "--pods", 2)["workloads"][0]["verdict"] == "unfit"
    for form in (job, pod, deployment, stateful_set):
        team.submit(form.kind.lower(), form=form)

    eventually(lambda: len(team.running()) == 4)
    assert not any(names.QUOTA_NOTE in str(each) for each in site.cluster.client.items(POD, team.project))


def test_a_workbench_outlasts_batch_work(site):
    borrower, owner = site.teams
    site.enable()
    site.set_quota(borrower, "--borrow", 4)
    borrower.submit_in_turn("batch", gpus=4)
    borrower.submit("bench", 4, stateful_set)
    eventually(lambda: borrower.running() == ["batch", "bench"])

    owner.submit("own", 4)

    eventually(lambda: (owner.running(), borrower.running()) == (["own"], ["bench"]))


def test_each_person_is_limited_and_can_still_take_back(site):
    team, other = site.teams
    site.enable()
    site.set_quota(team, "--per-person", 2)
    site.set_quota(other, "--borrow", 4)
    other.submit_in_turn("x", "y", "z", "w", gpus=2)

    team.submit_in_turn("first", gpus=2)
    team.submit("greedy")
    team.submit("second", 2, deployment, by=site.cluster.make_user("edit", team.project))

    eventually(lambda: team.running() == ["first", "second"] and len(other.running()) == 2)
    eventually(lambda: team.why("greedy") == ["person-limit"])


def test_a_spent_budget_holds_the_queue_and_stops_nothing(site):
    team, _ = site.teams
    site.enable()
    team.submit_in_turn("early")
    site.set_quota(team, "--budget", 0)
    eventually(
        lambda: site.cluster.client.get(LocalQueue.api, site.profile, team.project)["spec"]["stopPolicy"] == "Hold"
    )

    team.submit("late")

    eventually(lambda: team.why("late") == ["budget-spent"])
    assert team.running() == ["early"]
    site.set_quota(team, "--budget", "none")
    eventually(lambda: team.running() == ["early", "late"])


def test_a_job_on_several_nodes_starts_whole(site):
    team, other = site.teams
    site.enable()
    site.set_quota(team, "--borrow", 4)
    other.submit_in_turn("own")

    team.submit("train", 4, pods=2)
    eventually(lambda: team.why("train") == ["waits-in-queue"])
    assert site.cluster.client.items(POD, team.project) == []

    site.cluster.kubectl("delete", "job/own", "-n", other.project)
    eventually(lambda: team.running() == ["train", "train"])


def test_a_pool_without_nodes_gets_a_pending_pod_for_its_autoscaler(site):
    team, name = site.teams[0], unique("pool")
    pool = {"name": name, "labels": {"accelerator": name}, "allocatable": {"cpu": 64, GPU: 4}, "maxNodes": 1}
    site.cluster.settings(nodePools=[pool])
    site.lend_another(model_profile(name, projects=team.project))

    team.submit("first", 4)

    def unschedulable():
        pods = site.cluster.client.items(POD, team.project)
        return [each for each in pods if dig(each, "status", "conditions", 0, "reason") == "Unschedulable"]

    [pending] = eventually(unschedulable)
    assert pending["spec"]["nodeSelector"] == pool["labels"]
    site.cluster.make_node(allocatable={GPU: 4}, labels=pool["labels"], taints=[GPU])
    eventually(lambda: team.running() == ["first"])


def test_dra_devices_are_borrowed_and_taken_back(site):
    cluster, name = site.cluster, unique("dra")
    if MAPPED not in cluster.kubectl("get", "configmaps", "-n", "kueue-system", "-o", "yaml").stdout:
        pytest.skip(f"Kueue's resources.deviceClassMappings does not map {MAPPED}.")
    node = cluster.make_node(labels={"accelerator": name})
    cluster.create(dra.device_class(MAPPED, driver=MAPPED))
    cluster.create(dra.resource_slice(node, 2, driver=MAPPED))
    for team in site.teams:
        cluster.create(dra.claim_template(dra.wanting(of=MAPPED), namespace=team.project))
    ranges, placement = {"cpu": "1:1:8", class_resource(MAPPED): "0:0:2"}, {"nodeSelector": {"accelerator": name}}
    cluster.settings(acceleratorResources=[class_resource(MAPPED)])
    site.lend_another(profile(name, ranges, namespace="kube-public", node=placement))
    for team in site.teams:
        site.set_quota(team, "--gpus", 1, "--borrow", 1)
    borrower, owner = site.teams

    def submit(team, job_name):
        body = job(name, name=job_name, namespace=team.project)
        spec = body["spec"]["template"]["spec"]
        spec["resourceClaims"] = dra.from_templates("gpu")
        spec["containers"][0]["resources"] = {"claims": [{"name": "claim-0"}]}
        cluster.kubectl("create", "-f", "-", stdin=body, user=team.member)
        eventually(lambda: job_name in team.running())

    submit(borrower, "a")
    submit(borrower, "b")
    submit(owner, "own")

    assert borrower.running() == ["a"]
    eventually(lambda: borrower.why("b") == ["gave-way"])


def test_an_owner_who_waits_behind_scattered_borrowers_is_told_so(site):
    borrower, owner = site.teams
    site.enable()
    site.set_quota(borrower, "--borrow", 4)
    # Each node gets an older job of 3 and a newer one of 1. Giving up the newest frees no node.
    borrower.submit_in_turn("a", "b", gpus=3)
    borrower.submit_in_turn("c", "d")
    site.set_quota(borrower, "--gpus", 6, "--borrow", 2)

    owner.submit("own", 4)

    eventually(lambda: owner.why("own") == ["borrowers-scattered"])
    assert "add up to 10" in site.cluster.hwp("doctor", user=site.admin).stdout


def test_enabling_and_disabling_under_running_work_restarts_nothing_and_older_work_comes_off_the_share(site):
    team, other = site.teams
    team.submit("older", 3, deployment)
    [older] = eventually(lambda: running(site.cluster, team.project))
    for_git = parsed(site.hwp("queue", "enable", site.profile, "--dry-run", "-o", "yaml").stdout)

    assert f"deployment/older in {team.project}" in site.enable().stdout
    exported = [each for each in parsed(site.hwp("export", "--all").stdout) if name_of(each) == site.profile]
    assert [each["spec"] for each in exported[:3]] == [each["spec"] for each in for_git]
    team.submit("large", 2)
    team.submit_in_turn("small")
    other.submit_in_turn("whole", gpus=4)
    assert team.running() == ["older", "small"]

    said = site.hwp("queue", "disable", site.profile, "--yes").stdout

    assert "would be left waiting" in said.partition("job/large")[0]
    eventually(lambda: not site.cluster.client.items(LocalQueue.api, team.project))
    team.submit("after")
    eventually(lambda: gated(site.cluster, team.project))
    assert (older in running(site.cluster, team.project), team.running(), other.running()) == (
        True,
        ["older", "small"],
        ["whole"],
    )
    site.cluster.kubectl("delete", "jobs", "--all", "-n", team.project)
    site.enable()
    team.submit_in_turn("again")
    site.cluster.kubectl("delete", "jobs", "--all", "-n", team.project)
    site.cluster.kubectl("delete", "jobs", "--all", "-n", other.project)
    eventually(
        lambda: (
            not any(
                each.nanos
                for queue in read_table(site.cluster.client, ClusterQueue).all()
                if site.profile in queue.name
                for each in queue.reserved.values()
            )
        )
    )
    site.hwp("queue", "disable", site.profile, "--yes")
    eventually(lambda: not site.cluster.client.find(ResourceFlavor.api, site.profile))
