"""The price and time limits on a GPU cluster's profile.

Members may delete a cluster, and its profile goes with it. So these have their home in objects that members cannot
write: the Fabric, whose values win, and for what an admin has set on the profile itself, the project's quota.
"""

import json

from hwprofiles.engine.gpu_clusters.plan import Allotment, platform_of
from hwprofiles.model import names
from hwprofiles.model.fabric import TIME_LIMITS
from hwprofiles.model.gpu_cluster import QUOTA_NAME, GpuCluster
from hwprofiles.model.objects import Json, json_or_none, strings_at, text_at
from hwprofiles.model.quota import ResourceQuota
from hwprofiles.model.snapshot import Snapshot

_TERMS = (names.HOURLY_PRICE, *TIME_LIMITS.values())
_NOTE_PREFIX = "terms.hwprofiles.dev/"  # The quota has one such annotation for each cluster, named by its UID.

Notes = dict[str, str | None]
"""A merge patch of the quota's annotations."""


def fabric_terms(allotment: Allotment) -> dict[str, str]:
    """As annotations. A pod may land on any member, so the profile shows the highest of their prices."""
    fabric = allotment.fabric
    if fabric is None:
        return {}
    platforms = {*map(platform_of, allotment.members), *allotment.cluster.wanted} or fabric.platform_names
    prices = [price for price in map(fabric.price_of, platforms) if price is not None]
    terms = fabric.time_limits | ({names.HOURLY_PRICE: f"{max(prices):f}"} if prices else {})
    return terms | {names.FROM_FABRIC: ",".join(sorted(terms))} if terms else {}


def own_annotations(profile: Json) -> dict[str, str]:
    """Without those that came from the Fabric, which may no longer have them."""
    annotations = strings_at(profile, "metadata", "annotations")
    from_fabric = (names.FROM_FABRIC, *annotations.get(names.FROM_FABRIC, "").split(","))
    return {key: value for key, value in annotations.items() if key not in from_fabric}


def notes_for(cluster: GpuCluster, profile: Json, snapshot: Snapshot) -> Notes:
    """What must change on the quota, so that it has what an admin has set on this profile."""
    terms = {key: value for key, value in own_annotations(profile).items() if key in _TERMS}
    note = _note(cluster, terms) if terms else None
    key = _NOTE_PREFIX + cluster.uid
    return {} if _notes_of(cluster.namespace, snapshot).get(key) == note else {key: note}


def inherited_terms(cluster: GpuCluster, snapshot: Snapshot) -> tuple[dict[str, str], Notes]:
    """For a new profile, from the project's clusters on the same fabric. A deleted cluster's note is taken over.

    A cluster of another name counts too, or a member could move to that one.
    """
    own = _NOTE_PREFIX + cluster.uid
    living = {_NOTE_PREFIX + each.uid for each in snapshot.all(GpuCluster, cluster.namespace)}
    notes = {key: json_or_none(text) for key, text in _notes_of(cluster.namespace, snapshot).items()}
    on_fabric = [key for key, note in notes.items() if text_at(note, "fabric") == cluster.fabric]
    if not on_fabric:
        return {}, {}
    source = min(
        on_fabric, key=lambda key: (key != own, text_at(notes[key], "name") != cluster.name, key in living, key)
    )
    terms = {key: value for key, value in strings_at(notes[source], "annotations").items() if key in _TERMS}
    return terms, {own: _note(cluster, terms), **({} if source in living else {source: None})}


def _note(cluster: GpuCluster, terms: dict[str, str]) -> str:
    return json.dumps({"name": cluster.name, "fabric": cluster.fabric, "annotations": terms}, sort_keys=True)


def _notes_of(project: str, snapshot: Snapshot) -> dict[str, str]:
    quota = snapshot.get(ResourceQuota, QUOTA_NAME, project)
    return {key: text for key, text in quota.annotations.items() if key.startswith(_NOTE_PREFIX)} if quota else {}
