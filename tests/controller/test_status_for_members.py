"""A member's verdict from the status that the running controller writes."""

import json

from hwprofiles.model.pod_rules import REQUIRED
from tests.support.cluster import unique
from tests.support.manifests import report
from tests.support.profiles import identifiers, profile
from tests.support.waiting import eventually
from tests.support.workloads import pod, put


def test_a_member_selects_their_projects_label_and_learns_of_another_projects_anti_affinity(cluster, project, user):
    pool, other = unique("pool"), cluster.make_project()
    own = cluster.make_node(labels={"pool": pool, "owner": project})
    cluster.make_node(labels={"pool": pool, "owner": other})
    cluster.create(profile(pool, identifiers(cpu=1), node={"nodeSelector": {"pool": pool}}))
    term = {"labelSelector": {"matchLabels": {"role": "web"}}, "namespaces": [project], "topologyKey": "owner"}
    cluster.create(pod(name="avoider", namespace=other, nodeName=own, affinity={"podAntiAffinity": {REQUIRED: [term]}}))

    def verdict(owner, role):
        body = put(pod(pool, namespace=project, nodeSelector={"owner": owner}), "metadata.labels", {"role": role})
        answer = cluster.hwp("fit", "-f", "-", "-n", project, "-o", "json", stdin=json.dumps(body), user=user)
        return report(answer)["workloads"][0]["verdict"]

    eventually(lambda: verdict(project, "web") == "busy")
    assert [verdict(project, "db"), verdict(other, "db")] == ["ready", "unknown"]
