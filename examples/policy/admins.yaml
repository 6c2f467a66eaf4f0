# Who may change profiles and quotas outside Git, and read everyone's usage.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: hwprofiles-admins}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hwprofiles-admin}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: platform-team}]
