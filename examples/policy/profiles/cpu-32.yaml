# For every project. It tolerates no taint, so its pods stay off the GPU nodes.
apiVersion: infrastructure.opendatahub.io/v1
kind: HardwareProfile
metadata:
  name: cpu-32
  namespace: kube-public
  annotations:
    opendatahub.io/display-name: CPU
    opendatahub.io/description: Preparing data, and other work without a GPU.
    hwprofiles.dev/hourly-price: "0.05"
spec:
  identifiers:
    - {identifier: cpu, displayName: CPU, resourceType: CPU, minCount: 100m, defaultCount: 2, maxCount: 16}
    - {identifier: memory, displayName: Memory, resourceType: Memory, minCount: 256Mi, defaultCount: 8Gi, maxCount: 64Gi}
