# The everyday GPUs, for every team.
apiVersion: infrastructure.opendatahub.io/v1
kind: HardwareProfile
metadata:
  name: nvidia-l4
  namespace: kube-public
  annotations:
    opendatahub.io/display-name: NVIDIA L4
    opendatahub.io/description: Serving small models, and experiments.
    hwprofiles.dev/project-selector: cost-centre in (research, product)
    hwprofiles.dev/default-per-accelerator: cpu=8,memory=32Gi
    hwprofiles.dev/max-per-accelerator: cpu=11,memory=44Gi
    hwprofiles.dev/default-quota: gpus=2
    hwprofiles.dev/hourly-price: "0.80"
    hwprofiles.dev/stop-workbenches-after: 24h
spec:
  identifiers:
    - {identifier: nvidia.com/gpu, displayName: GPU, resourceType: Accelerator, minCount: 1, defaultCount: 1, maxCount: 4}
    - {identifier: cpu, displayName: CPU, resourceType: CPU, minCount: 1, defaultCount: 8, maxCount: 44}
    - {identifier: memory, displayName: Memory, resourceType: Memory, minCount: 4Gi, defaultCount: 32Gi, maxCount: 176Gi}
  scheduling:
    type: Node
    node:
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-L4}
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
