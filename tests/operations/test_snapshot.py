"""Reading a cluster takes few requests, however many kinds and projects a question is about."""

from unittest.mock import patch

from hwprofiles.kube.client import Client
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.quota import ResourceQuota
from hwprofiles.operations.snapshot import from_cluster
from hwprofiles.operations.workloads import survey
from tests.support.objects import quota

ABSENT = [f"absent-{number}" for number in range(30)]


def requests_of(work):
    with patch.object(Client, "request", autospec=True, side_effect=Client.request) as request:
        result = work()
    return result, [call.args[2] for call in request.call_args_list]


def test_many_projects_are_read_with_one_list_of_each_kind(cluster, project):
    for namespace in (project, cluster.make_project()):
        cluster.create(quota({"pods": 1}, namespace=namespace))

    found, paths = requests_of(lambda: from_cluster(cluster.client, (ResourceQuota, Namespace), [project, *ABSENT]))

    assert [each.namespace for each in found.all(ResourceQuota)] == [project]
    assert [each.name for each in found.all(Namespace)] == [project]
    assert [path for path in paths if path.startswith("/api/")] == ["/api/v1/resourcequotas", "/api/v1/namespaces"]


def test_a_member_still_reads_their_own_project_among_many(cluster, project, user):
    cluster.create(quota({"pods": 1}, namespace=project))

    found = from_cluster(cluster.client.impersonating(user), (ResourceQuota, Namespace), [project, *ABSENT[:9]])

    assert [each.namespace for each in found.all(ResourceQuota)] == [project]
    assert [each.name for each in found.all(Namespace)] == [project]


def test_one_command_asks_only_once_what_the_cluster_serves(cluster, project):
    _, paths = requests_of(lambda: survey(cluster.client.remembering_discovery(), [project]))

    discovery = [path for path in paths if path.startswith("/apis") and path.count("/") <= 3]
    assert "/apis" in discovery
    assert len(discovery) == len(set(discovery))
