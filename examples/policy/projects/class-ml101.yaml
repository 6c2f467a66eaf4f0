# A class. Its students share eight GPUs, one each at a time, within a monthly budget.
apiVersion: v1
kind: Namespace
metadata:
  name: class-ml101
  labels:
    cost-centre: teaching
    hwprofiles.dev/default-profile: class-gpu
  annotations:
    # Removing this file must not delete the project's work.
    argocd.argoproj.io/sync-options: Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: members, namespace: class-ml101}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: ml101-students}]
---
apiVersion: hwprofiles.dev/v1
kind: ProfileQuota
metadata: {name: class-gpu, namespace: class-ml101}
spec:
  profile: kube-public/class-gpu
  gpus: 8
  perPerson: 1
  budget: {gpuHours: 1500}
