# The scarce GPUs, for the research teams only.
apiVersion: infrastructure.opendatahub.io/v1
kind: HardwareProfile
metadata:
  name: nvidia-h200
  namespace: kube-public
  annotations:
    opendatahub.io/display-name: NVIDIA H200
    opendatahub.io/description: Training and large models.
    hwprofiles.dev/project-selector: cost-centre=research
    # CPU and memory follow the number of GPUs, so that one pod cannot leave the other GPUs of a node unusable.
    hwprofiles.dev/default-per-accelerator: cpu=10,memory=112Gi
    hwprofiles.dev/max-per-accelerator: cpu=11,memory=120Gi
    # What a new research team gets until you give it a quota.
    hwprofiles.dev/default-quota: gpus=1
    hwprofiles.dev/hourly-price: "4.00"
    hwprofiles.dev/max-runtime: 72h
    hwprofiles.dev/stop-workbenches-after: 12h
spec:
  identifiers:
    - {identifier: nvidia.com/gpu, displayName: GPU, resourceType: Accelerator, minCount: 1, defaultCount: 1, maxCount: 8}
    - {identifier: cpu, displayName: CPU, resourceType: CPU, minCount: 1, defaultCount: 10, maxCount: 88}
    - {identifier: memory, displayName: Memory, resourceType: Memory, minCount: 4Gi, defaultCount: 112Gi, maxCount: 960Gi}
  scheduling:
    type: Node
    node:
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-H200}
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
