"""How many requests to the API server a page makes."""

from hwprofiles.console.viewer import CachingClient
from hwprofiles.kube.client import Client
from hwprofiles.model.api import POD
from tests.console.servers import PROFILES, create_workbench, make_profile, signed_in_to
from tests.support.waiting import eventually
from tests.support.workloads import cron_job, deployment, job, pod, stateful_set

KINDS = (deployment, stateful_set, job, pod, cron_job)
MOST_FOR_A_CHANGE = 30


def test_no_page_makes_a_request_for_each_row(own_console, cluster, project, monkeypatch):
    request, made = Client.request, []

    def counting(client, method, path, **options):
        made.extend([path] if isinstance(client, CachingClient) else [])
        return request(client, method, path, **options)

    def count(load):
        made.clear()
        assert load().status == 200
        return len(made)

    def add_one_of_each_kind(number):
        for index, kind in enumerate(KINDS):
            cluster.create(kind("own", name=f"work-{number}-{index}", namespace=project))
        make_profile(cluster, project, f"more-{number}")
        eventually(lambda: len(cluster.client.items(POD, project)) == 1 + 4 * (number + 1))

    def requests():
        lists = (f"/projects/{project}", PROFILES, f"{PROFILES}/{key}", f"{PROFILES}/{key}/workloads?to={other}")
        return [count(lambda path=path: owner.open(path)) for path in (*lists, "/quotas", f"{bench}/profile")]

    key, other = (make_profile(cluster, project, name, cpu=("10m", "10m", 1)) for name in ("own", "other"))
    owner = signed_in_to(own_console)
    bench = create_workbench(owner, project, key).path
    monkeypatch.setattr(Client, "request", counting)
    add_one_of_each_kind(0)
    requests()  # The first also finds out which versions the cluster serves.
    few = requests()

    add_one_of_each_kind(1)

    assert requests() == few
    form = owner.open(f"{bench}/profile")
    assert count(lambda: form.press("Show what changes", profile=other)) <= MOST_FOR_A_CHANGE
