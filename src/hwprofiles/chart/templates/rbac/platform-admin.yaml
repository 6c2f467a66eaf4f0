# For the people who keep the menu. Grant it with a ClusterRoleBinding, and with care: whoever writes a profile
# decides who reaches tainted nodes. More rights join it by the label below.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hwprofiles-admin
  labels:
    {{- include "hwprofiles.labels" . | nindent 4 }}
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
    {{- include "hwprofiles.labels" . | nindent 4 }}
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
