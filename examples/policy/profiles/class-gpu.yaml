# The same L4s for classes, with one GPU in each pod and short time limits.
apiVersion: infrastructure.opendatahub.io/v1
kind: HardwareProfile
metadata:
  name: class-gpu
  namespace: kube-public
  annotations:
    opendatahub.io/display-name: GPU for coursework
    opendatahub.io/description: One NVIDIA L4, for up to four hours at a time.
    hwprofiles.dev/projects: class-*
    hwprofiles.dev/default-quota: gpus=2,per-person=1
    hwprofiles.dev/hourly-price: "0.80"
    hwprofiles.dev/max-runtime: 4h
    hwprofiles.dev/stop-workbenches-after: 4h
spec:
  identifiers:
    - {identifier: nvidia.com/gpu, displayName: GPU, resourceType: Accelerator, minCount: 1, defaultCount: 1, maxCount: 1}
    - {identifier: cpu, displayName: CPU, resourceType: CPU, minCount: 1, defaultCount: 4, maxCount: 8}
    - {identifier: memory, displayName: Memory, resourceType: Memory, minCount: 4Gi, defaultCount: 16Gi, maxCount: 32Gi}
  scheduling:
    type: Node
    node:
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-L4}
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
