# A research team with the largest share of the H200s.
apiVersion: v1
kind: Namespace
metadata:
  name: vision
  labels:
    cost-centre: research
  annotations:
    # Removing this file must not delete the project's work.
    argocd.argoproj.io/sync-options: Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: members, namespace: vision}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: vision}]
---
apiVersion: hwprofiles.dev/v1
kind: ProfileQuota
metadata: {name: nvidia-h200, namespace: vision}
spec:
  profile: kube-public/nvidia-h200
  gpus: 10
  perPerson: 8
