apiVersion: infrastructure.opendatahub.io/v1
kind: HardwareProfile
metadata: {name: sample-gpu, namespace: kube-public}
spec:
  identifiers:
    - {identifier: cpu, displayName: CPU, resourceType: CPU, minCount: 1, defaultCount: 1, maxCount: 2}
    - {identifier: nvidia.com/gpu, displayName: GPU, resourceType: Accelerator, minCount: 1, defaultCount: 2}
