"""`status.room` of a profile: its nodes, told without their names, for people who may not list nodes.

Everyone may read a global profile. So this holds amounts, and the only labels and taints that can be read in it are
those that cannot name a project, or that its readers can see in a profile anyway. Other labels are digests.
"""

import base64
import zlib
from enum import StrEnum
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from hwprofiles.model.objects import Json, text_at
from hwprofiles.model.taints import Taint

MOST_GROUPS = 64
"""Their amounts take about 4 kB when packed. Beyond that, nodes that differ share a group."""
_MOST_BYTES = 2**22
_GZIP = 16 + zlib.MAX_WBITS

Count = Annotated[int, Meta(ge=0, le=20_000)]
Quantities = dict[str, str]
Mask = Annotated[str, Meta(pattern="^[0-9a-f]+$")]
"""Some of the nodes, with one bit for each. The lowest bit is the first node of the first group."""


def written_mask(mask: int) -> str:
    return f"{mask:x}"


def read_mask(text: str) -> int:
    return int(text, 16)


class _Part(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    pass


class DeviceKind(_Part, frozen=True, kw_only=True):
    driver: str
    device: dict[str, Any]
    """As in a ResourceSlice, without its name and without the attributes that tell one device from the next."""
    tainted: bool = False
    not_evaluated: bool = False


class DeviceCount(_Part, frozen=True, kw_only=True):
    kind: Count
    """Its place in `device_kinds`."""
    total: Count
    free: Count


class NodeGroup(_Part, frozen=True, kw_only=True):
    count: Count
    allocatable: Quantities
    """The least that one of these nodes has beside its DaemonSets."""
    free: Quantities
    allocatable_at_most: Quantities = {}
    free_at_most: Quantities = {}
    """Both have only the resources in which the nodes differ."""
    taints: tuple[Taint, ...] = ()
    """The profile tolerates them, or they are named after a device."""
    host_ports: tuple[str, ...] = ()
    daemon_host_ports: tuple[str, ...] = ()
    devices: tuple[DeviceCount, ...] = ()
    contested: bool = False
    """A waiting pod's claim or host port, or the way its GPUs are shared, may keep a pod out."""


class LabelledNodes(_Part, frozen=True, kw_only=True):
    """The labels that exactly these nodes have."""

    nodes: Mask
    labels: dict[str, str] = {}
    digests: tuple[str, ...] = ()


class NodeLabels(_Part, frozen=True, kw_only=True):
    sets: tuple[LabelledNodes, ...] = ()
    omitted_keys: tuple[str, ...] = ()
    """The digests of the keys that are left out."""
    private_keys: tuple[str, ...] = ()
    """The digests of the keys with some value that only a project's members can find."""


class Holder(StrEnum):
    """What the pod with an anti-affinity does."""

    WAITS = "waits"
    RUNS = "runs"
    STAYS_WITH_NODE = "stays"


class ClosedNodes(_Part, frozen=True, kw_only=True):
    """Another pod's anti-affinity keeps out the pods that have a digest from each of `needs`, and none of `unless`."""

    nodes: Mask
    needs: tuple[tuple[str, ...], ...]
    unless: tuple[str, ...] = ()
    holder: Holder = Holder.RUNS


class AntiAffinity(_Part, frozen=True, kw_only=True):
    terms: tuple[ClosedNodes, ...] = ()
    more: tuple[str, ...] = ()
    """For each term that is left out, the beginning of a digest that it needs."""


class NewNodes(_Part, frozen=True, kw_only=True):
    allocatable: Quantities = {}
    """Empty where the autoscaler picks a size that is not known."""
    has_labels: bool = True
    """False where the autoscaler picks them."""
    count: int | None = None
    """None is no limit."""
    shares_limit: bool = False
    """Its pool's limit also covers the entry before it."""


class ProfileRoom(_Part, frozen=True, kw_only=True):
    version: Literal[1]
    """A command of another release must not take a field that it lacks for an empty one."""
    nodes: Annotated[tuple[NodeGroup, ...], Meta(max_length=MOST_GROUPS)] = ()
    labels: NodeLabels = NodeLabels()
    anti_affinity: AntiAffinity = AntiAffinity()
    new_nodes: tuple[NewNodes, ...] = ()
    new_labels: NodeLabels = NodeLabels()
    """Its masks have one bit for each entry of `new_nodes`."""
    needed: tuple[str, ...] = ()
    """Nodes that lack one of these resources are left out."""
    device_classes: tuple[str, ...] = ()
    device_kinds: tuple[DeviceKind, ...] = ()
    is_complete: bool = True
    has_tainted_nodes: bool = False
    has_waiting_pods: bool = False
    has_unknown_pools: bool = False
    tolerates_devices: bool = False


def packed_room(room: ProfileRoom) -> str:
    """JSON, gzip and base64, as Helm keeps a release. Every watch and list of profiles carries it."""
    return base64.b64encode(zlib.compress(msgspec.json.encode(room), wbits=_GZIP)).decode()


def room_in(status: Json) -> ProfileRoom | None:
    """None if it is missing, or cannot be read."""
    try:
        encoded = zlib.decompressobj(_GZIP).decompress(base64.b64decode(text_at(status, "room")), _MOST_BYTES)
        return msgspec.json.decode(encoded, type=ProfileRoom)
    except (ValueError, zlib.error, msgspec.DecodeError):
        return None
