# A product team. Its Helm charts name no profile, so it has a default.
apiVersion: v1
kind: Namespace
metadata:
  name: language
  labels:
    cost-centre: product
    hwprofiles.dev/default-profile: nvidia-l4
  annotations:
    # Removing this file must not delete the project's work.
    argocd.argoproj.io/sync-options: Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: members, namespace: language}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: language}]
---
apiVersion: hwprofiles.dev/v1
kind: ProfileQuota
metadata: {name: nvidia-l4, namespace: language}
spec:
  profile: kube-public/nvidia-l4
  gpus: 4
