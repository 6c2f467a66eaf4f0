"""What `fit` says."""

from enum import StrEnum

from msgspec import Struct

from hwprofiles.model.finding import DocumentedCode, Finding, Fix
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.text import counted

Size = dict[str, Quantity]
UNLIMITED = 2**31
"""The count of a pod set that asks how many would fit. Kubernetes' own counts stay below it."""


def size_in_words(size: Size | None) -> str:
    return ", ".join(f"{amount} {resource}" for resource, amount in (size or {}).items())


class Verdict(StrEnum):
    READY = "ready"
    SCALABLE = "scalable"
    BUSY = "busy"
    UNFIT = "unfit"
    UNKNOWN = "unknown"

    @property
    def would_start(self) -> bool:
        return self in (Verdict.READY, Verdict.SCALABLE)


class FitCode(DocumentedCode):
    INVALID_PROFILE = "invalid-profile", "The profile cannot work as it is written."
    NOT_FOR_PROJECT = "not-for-project", "The project is outside the profile's audience."
    NO_NODES = "no-nodes", "The cluster has no nodes."
    SELECTOR = "selector-mismatch", "Nodes lack a label that the node selector asks for."
    NOT_OFFERED = "resource-not-offered", "Nodes have none of a resource in their allocatable."
    TAINT = "untolerated-taint", "Nodes have a taint that is not tolerated."
    NOT_READY = "node-not-ready", "Nodes are not ready, or are short of memory, disk or network."
    CORDONED = "node-cordoned", "Nodes are cordoned."
    TOO_LARGE = "too-large", "The size is above what nodes have beside their DaemonSets."
    IN_USE = "in-use", "Other pods hold the resources that it needs."
    PODS_WAITING = "pods-waiting", "Other pods already wait for the same room, and would get it first."
    NO_POD_SLOTS = "no-pod-slots", "Nodes run as many pods as they may."
    POOL_CAN_GROW = "pool-can-grow", "One of nodePools, or a Karpenter NodePool, can start a node for it."
    POOL_AT_MAXIMUM = "pool-at-maximum", "A pool that would suit has reached its maxNodes or its limits."
    POOL_UNFIT = "pool-unfit", "A pool has the right labels, but its nodes could not hold it."
    QUOTA_TOO_SMALL = "quota-too-small", "The pods are more than the project's ResourceQuota allows."
    QUOTA_IN_USE = "quota-in-use", "What is left of the project's ResourceQuota limits the number."
    QUOTA_NEEDS_AMOUNT = "quota-needs-amount", "The ResourceQuota counts a resource that the pod does not state."
    LIMIT_RANGE = "limit-range", "The size is outside the project's LimitRange."
    KUEUE_NOT_INSTALLED = "kueue-not-installed", "A queue is named, but the cluster has no Kueue."
    QUEUE_MISSING = "queue-missing", "The LocalQueue, ClusterQueue, a flavor or the priority class does not exist."
    QUEUE_STOPPED = "queue-stopped", "A queue has a stop policy."
    QUEUE_EXCLUDES_PROJECT = "queue-excludes-project", "The ClusterQueue's namespaceSelector leaves the project out."
    COHORT_CYCLE = "cohort-cycle", "The cohort is its own ancestor."
    NOT_COVERED = "resource-not-covered", "The ClusterQueue has no quota for a requested resource."
    FLAVOR_MISMATCH = "flavor-mismatch", "A flavor's taints, labels or topology rule the pod out."
    FLAVOR_WITHOUT_ROOM = "flavor-without-room", "Kueue would admit it to a flavor whose nodes have no room."
    QUEUE_REFUSES_CLAIM = "queue-refuses-claim", "Kueue cannot count the devices of a claim, and so never admits it."
    QUEUE_TOO_SMALL = "queue-too-small", "The pods are more than the queue could ever have, borrowing included."
    QUEUE_TOPOLOGY = "no-topology-domain", "The pods do not fit in the domains of the flavor's Topology."
    QUEUE_IN_USE = "queue-in-use", "What is left of the queue's quota limits the number."
    NODE_AFFINITY = "node-affinity", "The pod's required node affinity, or its RuntimeClass, rules nodes out."
    NAMESPACE_SELECTOR = "namespace-selector", "The node selector that the project gives its pods rules nodes out."
    VOLUME = "volume", "A volume is missing, cannot be mounted, or is tied to other nodes."
    AFFINITY = "affinity", "Pod affinity, anti-affinity or topology spread rules nodes out."
    HOST_PORT = "host-port", "A host port is taken."
    POD_REFUSED = "pod-refused", "The API server would refuse its pods: their RuntimeClass or PriorityClass is missing."
    ROOM_FOR_SOME = "room-for-some", "The nodes have room for some of the workload's pods, but not for all."
    ROLLOUT = "rollout-blocked", "A rolling update's new pod needs the room that the workload's own old pod holds."
    DEVICES_NOT_OFFERED = "devices-not-offered", "Nodes' ResourceSlices have too few devices that match."
    DEVICE_NAME_UNSERVED = "device-name-not-served", "The cluster does not turn a DeviceClass's name into devices."
    CLAIM_MISSING = "resource-claim-missing", "A ResourceClaim, its template or its DeviceClass does not exist."
    CLAIM_ELSEWHERE = "resource-claim-elsewhere", "A ResourceClaim already has devices that these nodes cannot reach."
    PROFILE_STATUS = "profile-status", "The answer comes from the profile's status, since the nodes were not read."


class Gap(DocumentedCode):
    """What an answer leaves out."""

    NODES = "nodes-unknown", "The nodes could not be read, or are not in the files."
    PODS = "pods-unknown", "The pods could not be read, or are not in the files."
    QUOTA = "quota-unknown", "No project is named, or its ResourceQuotas or their use could not be read."
    QUEUE = "queue-unknown", "No project is named, or Kueue's objects could not be read."
    ADMISSION_CHECKS = "admission-checks", "The ClusterQueue has admission checks, which may hold a workload."
    TOPOLOGY = "queue-topology", "A flavor places pods by a topology that could not be evaluated."
    QUEUE_ORDER = "queue-order", "Pending workloads of a StrictFIFO queue may come first."
    POOL_SIZES = "pool-sizes-unknown", "The sizes of the instance types that a NodePool may start are not known."
    POOLS = "pools-unknown", "Karpenter's NodePools could not be read."
    DRA = "dra-devices", "Devices offered through Dynamic Resource Allocation could not be counted."
    SHARED_GPUS = "shared-gpus", "GPUs are shared, so a node's allocatable is no count of cards."
    DEVICE_TOLERATION = "device-toleration-unknown", "Whether ExtendedResourceToleration is on could not be told."
    OBJECTS = "objects-unreadable", "Some of the project's objects, such as events, could not be read."
    CONSTRAINTS = "workload-constraints", "Something in a workload's own pods bears on placement, but is not known."
    ORDER = "scheduling-order", "The result depends on the nodes that the scheduler prefers, or on the order of pods."
    WAITING_PODS = "waiting-pods", "Other pods or Workloads already wait, and may get the same room or quota first."
    VOLUMES = "volumes-unknown", "A claim is not bound yet, or it or its volume could not be read."
    PREEMPTION = "preemption", "The pods' priority may let them evict others."
    OTHER_PROFILES = "other-profiles", "Not all the profiles that would admit the workload were tried in its place."


class Prediction(Struct, frozen=True):
    """For a workload, ready means that all its pods would be placed. For a profile, it means that one would."""

    verdict: Verdict
    pods: int
    """`UNLIMITED` for a profile."""
    placed: int | None
    """How many of them would be placed now. None where that is not known."""
    reasons: tuple[Finding, ...] = ()
    """The deciding cause first. A ready workload has none. A ready profile has those that limit its count."""
    not_considered: tuple[Finding, ...] = ()
    """For an unknown verdict, its cause comes first."""
    largest_now: Size | None = None
    """The most that each pod may ask for and still be placed now. All its amounts fit together."""
    largest_ever: Size | None = None
    """For a profile: the same, if other pods left and pools grew."""
    room: dict[str, int] = {}
    """For a profile: the nodes that could hold a pod, each with how many more it has room for now, quotas aside."""
    ending: int = 0
    """For a change: how many of today's pods would end and not be replaced."""

    @property
    def ending_in_words(self) -> str:
        if not self.pods:
            return f"Its {counted(self.ending, 'pod')} would end." if self.ending else ""
        return f"{self.ending} of its {self.ending + self.pods} pods would end." if self.ending else ""

    @property
    def may_lose_room(self) -> bool:
        """Whether others that already wait would, or may, get what its pods need."""
        codes = {each.code for each in (*self.reasons, *self.not_considered)}
        return self.verdict is not Verdict.READY and not codes.isdisjoint((FitCode.PODS_WAITING, Gap.WAITING_PODS))

    @property
    def summary(self) -> str:
        """One message, for a table cell or a condition."""
        if self.verdict is not Verdict.READY:
            telling = self.not_considered if self.verdict is Verdict.UNKNOWN else self.reasons
            return telling[0].message if telling else ""
        if self.pods == UNLIMITED:
            return f"{self.placed} more {'fits' if self.placed == 1 else 'fit'} now."
        if not self.pods:
            return "It has no pods to place."
        return "Its pod would be placed now." if self.pods == 1 else f"All {self.pods} pods would be placed now."


def add_to_files(resources: str) -> Fix:
    return Fix("Add a dump of them.", f"kubectl get {resources} -A -o json")
