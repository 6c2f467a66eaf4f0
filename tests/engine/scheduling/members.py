"""One cluster as an admin sees it, and as a member of the project "team" does."""

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.simulation.simulation import Simulation
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.dra import AnyResourceClaim, ResourceSlice
from hwprofiles.model.karpenter import KarpenterPool
from hwprofiles.model.node import Node
from hwprofiles.model.pod import Pod
from hwprofiles.model.snapshot import Availability, Table
from tests.support import dra
from tests.support.objects import manifest
from tests.support.status import with_statuses

HIDDEN = (Node, Pod, ResourceSlice, AnyResourceClaim, KarpenterPool)


def project(name, **metadata):
    body = manifest("v1", "Namespace", name)
    body["metadata"] |= {"uid": f"uid of {name}", **metadata}
    return body


def views(wanted, *cluster):
    """`wanted` is a profile, or a list of them."""
    cluster = (project("team"), *cluster)
    admin = dra.snapshot_of(*cluster, *with_statuses(wanted if isinstance(wanted, list) else [wanted], *cluster))
    hidden = {model: Table(availability=Availability.FORBIDDEN) for model in HIDDEN}
    member = admin.with_tables(hidden | {Namespace: Table([admin.get(Namespace, "team")])})
    return [Simulation("team", Capacity.of(each), each) for each in (admin, member)]


def verdicts(body, wanted, *cluster):
    return [view.submit(body).prediction().verdict for view in views(wanted, *cluster)]
