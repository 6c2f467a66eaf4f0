"""Switching a profile between placing by node and lending through Kueue."""

from contextlib import suppress

from hwprofiles.engine.lending.switching import Enabling
from hwprofiles.engine.profiles.edit import ProfileEdit
from hwprofiles.engine.sharing.audience import audience_of
from hwprofiles.kube.client import Client, polls
from hwprofiles.kube.errors import ConflictError, ForbiddenError
from hwprofiles.model.api import NAMESPACE
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.finding import Fix
from hwprofiles.model.kueue import ClusterQueue, LocalQueue, ResourceFlavor, Topology
from hwprofiles.model.objects import name_of
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import some_of
from hwprofiles.operations import profiles
from hwprofiles.operations.models import LENDING_MODELS
from hwprofiles.operations.snapshot import load, read_table

_READY_SECONDS = 30


def read(client: Client) -> Snapshot:
    if not client.discover(ClusterQueue.api.group, ClusterQueue.api.kind, ClusterQueue.api.versions[0]):
        raise RefusedError(
            "Lending needs Kueue 0.15 or later, and this cluster does not serve its API. Install it first."
        )
    snapshot = load(client, LENDING_MODELS)
    if not client.can("create", ResourceFlavor.api):
        raise ForbiddenError(403, f"Only a platform admin may lend a profile. Ask {snapshot.settings.whom_to_ask}.")
    return snapshot


def enable(client: Client, profile: Profile, plan: Enabling, snapshot: Snapshot) -> None:
    """Returns once every project has its queue."""
    for manifest in plan.manifests:
        with suppress(ConflictError):  # An earlier `enable` left it.
            client.create(client.api_of(manifest), manifest)
    profiles.update(client, profile.namespace, profile.name, plan.edit)
    # A namespace that is being deleted takes no new objects.
    active = set(map(name_of, client.items(NAMESPACE, fields="status.phase=Active")))
    projects = active.intersection(audience_of(profile, snapshot))
    for _ in polls(_READY_SECONDS):
        queues = read_table(client, LocalQueue).all()
        if not (missing := projects - {each.namespace for each in queues if each.name == plan.edit.queue}):
            return
    cause = f"The profile is lent, but the controller has made no queue for {some_of(missing)} yet."
    raise RefusedError(cause, Fix("Check the installation.", "hwp doctor"))


def disable(client: Client, profile: Profile, edit: ProfileEdit, snapshot: Snapshot) -> bool:
    """Returns whether the flavor went too. It stays while admitted work uses it, so that `enable` can follow."""
    profiles.update(client, profile.namespace, profile.name, edit)
    flavor = snapshot.get(ResourceFlavor, profile.flavor)
    if not (flavor and flavor.is_ours) or any(
        name == flavor.name and amount.nanos
        for queue in snapshot.all(ClusterQueue)
        for (name, _), amount in queue.reserved.items()
    ):
        return False
    client.delete(ResourceFlavor.api, flavor.name)
    if (topology := snapshot.get(Topology, flavor.topology)) and topology.is_ours:
        client.delete(Topology.api, topology.name)
    return True
