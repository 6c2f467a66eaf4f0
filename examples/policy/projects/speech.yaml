# A research team whose grant pays for a fixed number of GPU-hours.
apiVersion: v1
kind: Namespace
metadata:
  name: speech
  labels:
    cost-centre: research
  annotations:
    # Removing this file must not delete the project's work.
    argocd.argoproj.io/sync-options: Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: members, namespace: speech}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: speech}]
---
apiVersion: hwprofiles.dev/v1
kind: ProfileQuota
metadata: {name: nvidia-h200, namespace: speech}
spec:
  profile: kube-public/nvidia-h200
  gpus: 6
  budget: {gpuHours: 20000, since: "2027-01-01"}
