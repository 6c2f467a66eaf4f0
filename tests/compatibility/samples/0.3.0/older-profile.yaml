apiVersion: dashboard.opendatahub.io/v1
kind: AcceleratorProfile
metadata: {name: older, namespace: opendatahub}
spec:
  displayName: Older
  enabled: true
  identifier: nvidia.com/gpu
  tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
