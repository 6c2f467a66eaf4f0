# Written by `make generate` from the Helm chart. Change it with a kustomization of your own.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hwprofiles-admission
  namespace: hwprofiles-system
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: hwprofiles
      app.kubernetes.io/component: admission
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hwprofiles-admission
  namespace: hwprofiles-system
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hwprofiles-controller
  namespace: hwprofiles-system
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
---
apiVersion: v1
kind: Secret
metadata:
  name: hwprofiles-tls
  namespace: hwprofiles-system
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-quota-gate
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  # It creates and deletes only those that hold the status of a profile's default quota.
  - apiGroups: [hwprofiles.dev]
    resources: [profilequotas]
    verbs: [create, delete]
  - apiGroups: [hwprofiles.dev]
    resources: [profilequotas/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-controller
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [00-hwprofiles]
    verbs: [get, list, watch, patch, update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: [hwprofiles.dev]
    resources: [settings/status]
    verbs: [patch]
  - apiGroups: [infrastructure.opendatahub.io]
    resources: [hardwareprofiles/status]
    verbs: [patch]
  # To note on a profile since when it stops workbenches.
  - apiGroups: [infrastructure.opendatahub.io]
    resources: [hardwareprofiles]
    verbs: [patch]
  # To meter the work that waits in queues.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [list, watch]
  - apiGroups: [hwprofiles.dev]
    resources: [usagerecords]
    verbs: [get, list, create, update, delete]
---
# What `hwp doctor` reads beyond the menu and the workloads. It gives no access to the certificate's Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-installation-reader
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
    hwprofiles.dev/aggregate-to-admin: "true"
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [config-features, inferenceservice-config]
    verbs: [get, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [hwprofiles-controller]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-event-writer
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
# Everyone who is signed in chooses among the fabrics, so a Fabric holds no secrets and names no projects.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-fabric-reader
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [hwprofiles.dev]
    resources: [fabrics]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-gpu-cluster-reader
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [hwprofiles.dev]
    resources: [gpuclusters]
    verbs: [get, list, watch]
---
# A project's members ask for nodes within its quota. The status records what was granted, so they cannot write it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-gpu-cluster-editor
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    hwprofiles.dev/aggregate-to-admin: "true"
rules:
  - apiGroups: [hwprofiles.dev]
    resources: [gpuclusters]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-fabric-editor
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
    hwprofiles.dev/aggregate-to-admin: "true"
rules:
  - apiGroups: [hwprofiles.dev]
    resources: [fabrics]
    verbs: [get, list, watch, create, update, patch, delete]
  # With a name, `create` holds for server-side apply only, which is how `hwp quota set` makes the object.
  - apiGroups: [""]
    resources: [resourcequotas]
    resourceNames: [hwprofiles]
    verbs: [create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-gpu-cluster-judge
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [hwprofiles.dev]
    resources: [gpuclusters]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods, resourcequotas]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-gpu-cluster-controller
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [hwprofiles.dev]
    resources: [gpuclusters]
    verbs: [get, list, watch, patch]
  - apiGroups: [hwprofiles.dev]
    resources: [gpuclusters/status, fabrics/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  # To note on a project's quota the price and time limits of its GPU clusters, which must outlive them.
  - apiGroups: [""]
    resources: [resourcequotas]
    resourceNames: [hwprofiles]
    verbs: [patch]
  # OwnerReferencesPermissionEnforcement, which OpenShift turns on, lets only those who may delete set an owner.
  - apiGroups: [infrastructure.opendatahub.io]
    resources: [hardwareprofiles]
    verbs: [create, update, delete]
---
# What the admission server and the controller both read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-observer
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [infrastructure.opendatahub.io]
    resources: [hardwareprofiles]
    verbs: [get, list, watch]
  - apiGroups: [hwprofiles.dev]
    resources: [settings, fabrics]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces, nodes, resourcequotas, limitranges]
    verbs: [get, list, watch]
  # Knative's feature flags, KServe's default mode, and the resources that Kueue ignores.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [config-features, inferenceservice-config, kueue-manager-config]
    verbs: [get, list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, devicetaintrules]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [opendatahub.io]
    resources: [odhdashboardconfigs]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, clusterqueues, resourceflavors, workloadpriorityclasses, cohorts, topologies]
    verbs: [get, list, watch]
  # The backend of a multi-node model, which decides how many GPUs each pod gets.
  - apiGroups: [serving.kserve.io]
    resources: [servingruntimes, clusterservingruntimes]
    verbs: [get, list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [get, list, watch]
---
# For the people who keep the menu. Grant it with a ClusterRoleBinding, and with care: whoever writes a profile
# decides who reaches tainted nodes. More rights join it by the label below.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-admin
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        hwprofiles.dev/aggregate-to-admin: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-menu-editor
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
    hwprofiles.dev/aggregate-to-admin: "true"
rules:
  - apiGroups: [infrastructure.opendatahub.io]
    resources: [hardwareprofiles]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [hwprofiles.dev]
    resources: [settings]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [hwprofiles.dev]
    resources: [usagerecords]
    verbs: [get, list, watch]
  # What it takes to say whether a profile can run.
  - apiGroups: [""]
    resources: [namespaces, nodes, pods, resourcequotas, limitranges, events, persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices, devicetaintrules]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get, list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [opendatahub.io]
    resources: [odhdashboardconfigs]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, clusterqueues, resourceflavors, workloadpriorityclasses, cohorts, topologies, workloads]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kueue-manager-config]
    verbs: [get, list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [get, list, watch]
---
# What `hwp quota` and `hwp queue` write. `quota migrate` removes ResourceQuotas, whose names RBAC cannot match by prefix.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-quota-editor
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
    hwprofiles.dev/aggregate-to-admin: "true"
rules:
  - apiGroups: [hwprofiles.dev]
    resources: [profilequotas]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [patch, delete]
  - apiGroups: [kueue.x-k8s.io]
    resources: [resourceflavors, topologies]
    verbs: [create, delete]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch]
---
# A project's members read its quotas, and cannot write them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-quota-reader
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [hwprofiles.dev]
    resources: [profilequotas]
    verbs: [get, list, watch]
  # What waits in the queue of a profile that is lent.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, watch]
---
# For the profiles that are lent. The controller changes only the objects that have its label.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-queue-keeper
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [cohorts, clusterqueues, localqueues, workloadpriorityclasses]
    verbs: [create, patch, delete]
---
# A project's members read its profiles. Not even its admins write them, or they could grant themselves a toleration.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-profile-reader
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [infrastructure.opendatahub.io]
    resources: [hardwareprofiles]
    verbs: [get, list, watch]
---
# Images are read like profiles: the global ones by everyone who is signed in, a project's by its members.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-image-reader
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [hwprofiles.dev]
    resources: [runtimeimages]
    verbs: [get, list, watch]
---
# An image grants nothing that a pod could not name anyway, so a project's members may keep their own.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-image-editor
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    hwprofiles.dev/aggregate-to-admin: "true"
rules:
  - apiGroups: [hwprofiles.dev]
    resources: [runtimeimages]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# Platform admins see the other kinds that recommend accelerators. Changing one takes its own project's role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-runtime-reader
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
    hwprofiles.dev/aggregate-to-admin: "true"
rules:
  - apiGroups: [serving.kserve.io]
    resources: [servingruntimes, clusterservingruntimes]
    verbs: [get, list]
  - apiGroups: [image.openshift.io]
    resources: [imagestreams]
    verbs: [get, list]
  - apiGroups: [template.openshift.io]
    resources: [templates]
    verbs: [get, list]
---
# Everyone who is signed in sees the global menu, the Settings that apply to them, and the classes and flavors that profiles name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-settings-reader
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [hwprofiles.dev]
    resources: [settings]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [get, list, watch]
  # A RuntimeClass adds overhead and a selector to pods, so a prediction needs it.
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [resourceflavors]
    verbs: [get, list, watch]
---
# The admission server reads the owners of what it is asked about. For a kind that you add to Settings,
# create a ClusterRole that may get it, with the label below.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-workload-reader
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        hwprofiles.dev/aggregate-to-workload-reader: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-known-workloads
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
    hwprofiles.dev/aggregate-to-workload-reader: "true"
rules:
  - apiGroups: [""]
    resources: [pods, replicationcontrollers]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get]
  - apiGroups: [kubeflow.org]
    resources: [notebooks, pytorchjobs, tfjobs, mpijobs, xgboostjobs, paddlejobs, jaxjobs]
    verbs: [get]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [get]
  - apiGroups: [serving.kserve.io]
    resources: [inferenceservices, llminferenceservices]
    verbs: [get]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, raycronjobs, rayservices]
    verbs: [get]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [get]
  - apiGroups: [workload.codeflare.dev]
    resources: [appwrappers]
    verbs: [get]
  # A claim that is reserved for a PodGroup does not name the group's pods.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
# For `hwp workloads`, `diff` and `refresh`. RBAC cannot narrow a patch to one annotation, so whoever holds this can
# change any workload. With `platformAdmin.refresh=false` they only read, and each project refreshes its own.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-workload-keeper
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
    hwprofiles.dev/aggregate-to-admin: "true"
rules:
  - apiGroups: [""]
    resources: [pods, replicationcontrollers]
    verbs: [get, list, watch, patch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets]
    verbs: [get, list, watch, patch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get, list, watch, patch]
  - apiGroups: [kubeflow.org]
    resources: [notebooks, pytorchjobs, tfjobs, mpijobs, xgboostjobs, paddlejobs, jaxjobs]
    verbs: [get, list, watch, patch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [get, list, watch, patch]
  - apiGroups: [serving.kserve.io]
    resources: [inferenceservices, llminferenceservices]
    verbs: [get, list, watch, patch]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, raycronjobs, rayservices]
    verbs: [get, list, watch, patch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [get, list, watch, patch]
  - apiGroups: [workload.codeflare.dev]
    resources: [appwrappers]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hwprofiles-quota-gate
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hwprofiles-quota-gate
subjects:
  - kind: ServiceAccount
    name: hwprofiles-controller
    namespace: hwprofiles-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hwprofiles-controller
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hwprofiles-controller
subjects:
  - kind: ServiceAccount
    name: hwprofiles-controller
    namespace: hwprofiles-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hwprofiles-event-writer
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hwprofiles-event-writer
subjects:
  - kind: ServiceAccount
    name: hwprofiles-admission
    namespace: hwprofiles-system
  - kind: ServiceAccount
    name: hwprofiles-controller
    namespace: hwprofiles-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hwprofiles-fabric-reader
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hwprofiles-fabric-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hwprofiles-gpu-cluster-judge
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hwprofiles-gpu-cluster-judge
subjects:
  - kind: ServiceAccount
    name: hwprofiles-admission
    namespace: hwprofiles-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hwprofiles-gpu-cluster-controller
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hwprofiles-gpu-cluster-controller
subjects:
  - kind: ServiceAccount
    name: hwprofiles-controller
    namespace: hwprofiles-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hwprofiles-observer
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hwprofiles-observer
subjects:
  - kind: ServiceAccount
    name: hwprofiles-admission
    namespace: hwprofiles-system
  - kind: ServiceAccount
    name: hwprofiles-controller
    namespace: hwprofiles-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hwprofiles-quota-reader
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hwprofiles-quota-reader
subjects:
  - kind: ServiceAccount
    name: hwprofiles-admission
    namespace: hwprofiles-system
  - kind: ServiceAccount
    name: hwprofiles-controller
    namespace: hwprofiles-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hwprofiles-queue-keeper
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hwprofiles-queue-keeper
subjects:
  - kind: ServiceAccount
    name: hwprofiles-controller
    namespace: hwprofiles-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hwprofiles-settings-reader
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hwprofiles-settings-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hwprofiles-workload-reader
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hwprofiles-workload-reader
subjects:
  - kind: ServiceAccount
    name: hwprofiles-admission
    namespace: hwprofiles-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hwprofiles-admission
  namespace: hwprofiles-system
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [hwprofiles-tls]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hwprofiles-controller
  namespace: hwprofiles-system
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [hwprofiles-tls]
    verbs: [get, list, watch, patch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hwprofiles-admission
  namespace: hwprofiles-system
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: hwprofiles-admission
subjects:
  - kind: ServiceAccount
    name: hwprofiles-admission
    namespace: hwprofiles-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hwprofiles-controller
  namespace: hwprofiles-system
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: hwprofiles-controller
subjects:
  - kind: ServiceAccount
    name: hwprofiles-controller
    namespace: hwprofiles-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hwprofiles-image-reader
  namespace: "kube-public"
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hwprofiles-image-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hwprofiles-profile-reader
  namespace: "kube-public"
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hwprofiles-profile-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
---
apiVersion: v1
kind: Service
metadata:
  name: hwprofiles-admission
  namespace: hwprofiles-system
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
    app.kubernetes.io/component: admission
spec:
  selector:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/component: admission
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hwprofiles-admission
  namespace: hwprofiles-system
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
    app.kubernetes.io/component: admission
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: hwprofiles
      app.kubernetes.io/component: admission
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hwprofiles
        app.kubernetes.io/instance: hwprofiles
        app.kubernetes.io/version: "0.3.0"
        app.kubernetes.io/component: admission
    spec:
      serviceAccountName: hwprofiles-admission
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: hwprofiles
              app.kubernetes.io/component: admission
      containers:
        - name: admission
          image: "hwprofiles:0.3.0"
          imagePullPolicy: IfNotPresent
          command: [hwp]
          args:
            - serve
            - admission
            - --namespace=hwprofiles-system
            - "--host=0.0.0.0"
            - --health-port=8080
            - --log-level=info
            - --port=8443
            - --tls-secret=hwprofiles-tls
            - --shutdown-delay=10
          ports:
            - name: health
              containerPort: 8080
            - name: webhook
              containerPort: 8443
          # Python needs seconds to start, and far longer on a node that is starting all of its pods at once.
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 3
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 192Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # Python's ssl module loads a private key only from a file; in memory, it never reaches the node's disk.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hwprofiles-controller
  namespace: hwprofiles-system
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
    app.kubernetes.io/component: controller
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: hwprofiles
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hwprofiles
        app.kubernetes.io/instance: hwprofiles
        app.kubernetes.io/version: "0.3.0"
        app.kubernetes.io/component: controller
    spec:
      serviceAccountName: hwprofiles-controller
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: hwprofiles
              app.kubernetes.io/component: controller
      containers:
        - name: controller
          image: "hwprofiles:0.3.0"
          imagePullPolicy: IfNotPresent
          command: [hwp]
          args:
            - serve
            - controller
            - --namespace=hwprofiles-system
            - "--host=0.0.0.0"
            - --health-port=8080
            - --log-level=info
            - --tls-secret=hwprofiles-tls
            - --service=hwprofiles-admission
            - --service-port=443
            - --certificate-lifetime=7776000
            - --usage-interval=900
          ports:
            - name: health
              containerPort: 8080
          # Python needs seconds to start, and far longer on a node that is starting all of its pods at once.
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 3
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # Python's ssl module loads a private key only from a file; in memory, it never reaches the node's disk.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: 00-hwprofiles
  annotations:
    # AKS would otherwise rewrite the namespace selectors, and let any namespace labelled control-plane past the guards.
    admissions.enforcer/disabled: "true"
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
---
# Whoever may patch a pod could remove its gate, or move it up the line. A pod's status can change annotations too.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hwprofiles-quota-gate
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  # With its defaults written out, since a server-side apply compares this field whole.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [pods, pods/status], operations: [UPDATE], scope: "*"}
  matchConditions:
    - name: waits-for-a-quota
      expression: >-
        oldObject.metadata.?annotations[?"hwprofiles.dev/quota"].hasValue() &&
        request.userInfo.username != "system:serviceaccount:hwprofiles-system:hwprofiles-controller"
  validations:
    - message: Only hwprofiles removes the scheduling gate hwprofiles.dev/quota, once the pod fits its project's quota. See `hwp queue list`.
      expression: >-
        !oldObject.spec.?schedulingGates.orValue([]).exists(gate, gate.name == "hwprofiles.dev/quota") ||
        object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == "hwprofiles.dev/quota")
    - message: Only hwprofiles changes the annotation hwprofiles.dev/quota.
      expression: >-
        object.metadata.?annotations[?"hwprofiles.dev/quota"] == oldObject.metadata.annotations[?"hwprofiles.dev/quota"]
    - message: A quota counts this pod's share of a GPU, so its annotations for that cannot change. Create the pod again.
      expression: >-
        [object.metadata.?annotations.orValue({}), oldObject.metadata.annotations].all(annotations, annotations.all(key,
        !key.matches("^(gpu-(fraction|memory)|nvidia[.]com/container[.].*[.]gpu-memory[.])") ||
        object.metadata.?annotations[?key] == oldObject.metadata.annotations[?key]))
---
# RBAC cannot narrow a patch to some fields. This policy does, for the role below.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hwprofiles-controller-pods
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  # With its defaults written out, since a server-side apply compares this field whole.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [pods], operations: [UPDATE], scope: "*"}
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username == "system:serviceaccount:hwprofiles-system:hwprofiles-controller"
  variables:
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    - {name: newAnnotations, expression: "variables.new.metadata.?annotations.orValue({})"}
    - {name: oldAnnotations, expression: "variables.old.metadata.?annotations.orValue({})"}
  validations:
    - message: The controller of hwprofiles may only remove its gate from a pod, and write its own annotations.
      expression: >-
        [variables.new.spec, variables.old.spec].all(spec, spec.all(key, key == "schedulingGates" ||
        (key in variables.new.spec && key in variables.old.spec && variables.new.spec[key] == variables.old.spec[key]))) &&
        variables.old.spec.?schedulingGates.orValue([]).all(gate, gate.name == "hwprofiles.dev/quota" ||
        gate in variables.new.spec.?schedulingGates.orValue([])) &&
        [variables.newAnnotations, variables.oldAnnotations].all(annotations, annotations.all(key,
        key in ["hwprofiles.dev/quota", "hwprofiles.dev/idle-since"] ||
        (key in variables.newAnnotations && key in variables.oldAnnotations &&
        variables.newAnnotations[key] == variables.oldAnnotations[key]))) &&
        variables.new.metadata.?labels == variables.old.metadata.?labels &&
        variables.new.metadata.?ownerReferences == variables.old.metadata.?ownerReferences &&
        variables.new.metadata.?finalizers == variables.old.metadata.?finalizers
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hwprofiles-quota-gate
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: hwprofiles-quota-gate
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hwprofiles-controller-pods
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: hwprofiles-controller-pods
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: 00-hwprofiles
  annotations:
    # AKS would otherwise rewrite the namespace selectors, and let any namespace labelled control-plane past the guards.
    admissions.enforcer/disabled: "true"
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
