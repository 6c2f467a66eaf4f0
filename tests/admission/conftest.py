import os
from contextlib import closing

import pytest

from hwprofiles.model.kueue import ClusterQueue, LocalQueue, ResourceFlavor
from hwprofiles.model.objects import group_of
from tests.admission.driving import Team, install, schemaless_crd, wait_for_own_webhooks
from tests.support.cluster import Cluster, unique
from tests.support.profiles import A100, GPU
from tests.support.workloads import CUSTOM, put


@pytest.fixture
def team(cluster, project, user):
    """A project of its own with the profiles "gpu" and "cpu", and a member who has `edit` there."""
    return Team(cluster, project, user).with_profiles()


@pytest.fixture(scope="module")
def module_cluster(shared_sandbox):
    with closing(Cluster(shared_sandbox)) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def module_team(module_cluster):
    """For tests that store nothing, or under names of their own."""
    project = module_cluster.make_project()
    return Team(module_cluster, project, module_cluster.make_user("edit", project)).with_profiles()


@pytest.fixture(scope="module")
def a100_node(module_cluster):
    """Tainted, beside an untainted node that has as much to offer, so that only the profile explains a pod on it."""
    roomy = {"cpu": 512, "memory": "4Ti", GPU: 64}
    module_cluster.make_node(unique("other"), allocatable=roomy)
    return module_cluster.make_node(unique("a100"), allocatable=roomy, labels=A100, taints=[GPU])


@pytest.fixture(scope="session")
def every_crd(request, shared_cluster, operators_kinds_in_edit):
    """Installs each form's real CRD where there is one, and else one that stores anything."""
    # It would write the webhooks after each, and the API server would compile them every time.
    with shared_cluster.stopped("controller"):
        for form in CUSTOM.values():
            if form.crd and os.environ.get("HWP_CONFORMANCE_DIR"):
                request.getfixturevalue("real_crds")(form.crd)
            elif not shared_cluster.client.discover(group_of(form.api_version), form.kind):
                install(shared_cluster, schemaless_crd(form.api_version, form.kind))
    wait_for_own_webhooks(shared_cluster, *(f"{form.kind.lower()}s" for form in CUSTOM.values()))


@pytest.fixture(scope="session")
def kueue_crds(request, shared_cluster):
    """Kueue's real CRDs where they are at hand, and else ones that store anything. No Kueue runs."""
    for api in (LocalQueue.api, ClusterQueue.api, ResourceFlavor.api):
        if os.environ.get("HWP_CONFORMANCE_DIR"):
            request.getfixturevalue("real_crds")(f"{api.group}_{api.plural}")
        elif not shared_cluster.client.discover(api.group, api.kind):
            definition = schemaless_crd(api.api_version, api.kind)
            install(shared_cluster, put(definition, "spec.scope", "Namespaced" if api.namespaced else "Cluster"))
