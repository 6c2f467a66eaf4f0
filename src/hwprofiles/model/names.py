"""The annotations, labels and object names that users and stored objects rely on."""

# On a profile.
DISPLAY_NAME = "opendatahub.io/display-name"
DESCRIPTION = "opendatahub.io/description"
DISABLED = "opendatahub.io/disabled"
VISIBILITY = "opendatahub.io/dashboard-feature-visibility"
MODIFIED_DATE = "opendatahub.io/modified-date"
DEFAULT_LIMITS = "hwprofiles.dev/default-limits"
DEFAULT_PER_ACCELERATOR = "hwprofiles.dev/default-per-accelerator"
MAX_PER_ACCELERATOR = "hwprofiles.dev/max-per-accelerator"
ACCELERATOR_MEMORY = "hwprofiles.dev/accelerator-memory"
PROJECTS = "hwprofiles.dev/projects"
PROJECT_SELECTOR = "hwprofiles.dev/project-selector"
POD_PRIORITY_CLASS = "hwprofiles.dev/priority-class"
DEFAULT_QUOTA = "hwprofiles.dev/default-quota"  # Also the label of a ProfileQuota that only holds its status.
FLAVOR = "hwprofiles.dev/flavor"  # Also the label of the pods that come through its queue.
REPLACED_BY = "hwprofiles.dev/replaced-by"
HOURLY_PRICE = "hwprofiles.dev/hourly-price"
STOP_WORKBENCHES_AFTER = "hwprofiles.dev/stop-workbenches-after"
STOP_IDLE_WORKBENCHES_AFTER = "hwprofiles.dev/stop-idle-workbenches-after"
MAX_RUNTIME = "hwprofiles.dev/max-runtime"
STOP_WORKBENCHES_SINCE = "hwprofiles.dev/stop-workbenches-since"  # Written by the controller.
FROM_FABRIC = "hwprofiles.dev/from-fabric"  # Written by the controller: the annotations that a Fabric has set.
STOP_IDLE_WORKBENCHES_SINCE = "hwprofiles.dev/stop-idle-workbenches-since"  # Written by the controller.

# On a workload, written by its user.
PROFILE_NAME = "opendatahub.io/hardware-profile-name"
PROFILE_NAMESPACE = "opendatahub.io/hardware-profile-namespace"
PROFILE_VERSION = "opendatahub.io/hardware-profile-resource-version"  # Written by Open Data Hub's dashboard.
PURPOSE = "hwprofiles.dev/purpose"
DEFAULTED = "hwprofiles.dev/defaulted"
MAIN_CONTAINER = "hwprofiles.dev/container"
REFRESH = "hwprofiles.dev/refresh"
STOP_AT = "hwprofiles.dev/stop-at"

# On a workload, written by us.
RECORD = "hwprofiles.dev/applied"
CREATED_BY = "hwprofiles.dev/created-by"
GRANTED = "hwprofiles.dev/granted"
CHECKED = "hwprofiles.dev/checked"
PROFILE_LABEL = "hwprofiles.dev/profile"
PROFILE_NAMESPACE_LABEL = "hwprofiles.dev/profile-namespace"

# On a pod.
QUOTA_GATE = "hwprofiles.dev/quota"
QUOTA_NOTE = "hwprofiles.dev/quota"
IDLE_SINCE = "hwprofiles.dev/idle-since"

# On a namespace.
DEFAULT_PROFILE_LABEL = "hwprofiles.dev/default-profile"
ENFORCEMENT_LABEL = "hwprofiles.dev/enforcement"
RESTORE_USER = "hwprofiles.dev/restore-user"

# The label of a GPU cluster's nodes and of its profile, and the key of its nodes' taint.
GPU_CLUSTER = "hwprofiles.dev/gpu-cluster"
PROJECT_LABEL = "hwprofiles.dev/project"

# Other projects' names.
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
PRIORITY_LABEL = "kueue.x-k8s.io/priority-class"
POD_SET_LABEL = "kueue.x-k8s.io/podset"
SUSPENDING_PARENT = "kueue.x-k8s.io/pod-suspending-parent"
MANAGED_BY = "app.kubernetes.io/managed-by"
KUEUE_GATE = "kueue.x-k8s.io/admission"
HOSTNAME_LABEL = "kubernetes.io/hostname"
NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
HUB_USER = "hub.jupyter.org/username"
SERVICE_ACCOUNT_PREFIX = "system:serviceaccount:"
LIMIT_RANGER = "kubernetes.io/limit-ranger"

# Mutating configurations run in name order, and ours must come before Kueue's and KServe's.
WEBHOOK_CONFIGURATION = "00-hwprofiles"
SYSTEM_NAMESPACE = "hwprofiles-system"
LEASE_NAME = "hwprofiles-controller"
TLS_SECRET = "hwprofiles-tls"
DASHBOARD_GROUP = "dashboard.opendatahub.io"
NVIDIA_GPU = "nvidia.com/gpu"
