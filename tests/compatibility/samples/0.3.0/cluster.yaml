apiVersion: v1
kind: Namespace
metadata: {name: vision}
---
apiVersion: hwprofiles.dev/v1
kind: Settings
metadata: {name: cluster}
spec: {enforcement: Deny, supportContact: platform@example.com}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {accelerator: nvidia-a100, nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}
spec:
  taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
status:
  allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata: {name: holder, namespace: vision}
spec:
  nodeName: gpu-1
  containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: "6"}}}]
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata: {name: waiting, namespace: vision}
spec:
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]
  containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: "4"}}}]
status: {phase: Pending}
---
apiVersion: infrastructure.opendatahub.io/v1
kind: HardwareProfile
metadata:
  name: sample-gpu
  namespace: kube-public
  annotations: {opendatahub.io/display-name: GPU}
spec:
  identifiers:
    - {identifier: cpu, displayName: CPU, resourceType: CPU, minCount: 1, defaultCount: 2, maxCount: 8}
    - {identifier: memory, displayName: Memory, resourceType: Memory, minCount: 1Gi, defaultCount: 8Gi}
    - {identifier: nvidia.com/gpu, displayName: GPU, resourceType: Accelerator, minCount: 1, defaultCount: 1, maxCount: 4}
  scheduling:
    type: Node
    node:
      nodeSelector: {accelerator: nvidia-a100}
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
---
apiVersion: infrastructure.opendatahub.io/v1
kind: HardwareProfile
metadata: {name: sample-queue, namespace: vision}
spec:
  identifiers:
    - {identifier: cpu, displayName: CPU, resourceType: CPU, minCount: 1, defaultCount: 2}
  scheduling:
    type: Queue
    kueue: {localQueueName: batch}
---
apiVersion: hwprofiles.dev/v1
kind: RuntimeImage
metadata: {name: sample-image, namespace: kube-public}
spec: {purpose: workbench, image: example, recommendedAccelerators: [nvidia.com/gpu]}
---
apiVersion: hwprofiles.dev/v1
kind: Fabric
metadata: {name: sample-fabric}
spec:
  platforms: [{name: h100}]
  pool:
    nodeSelector: {fabric: sample}
---
apiVersion: hwprofiles.dev/v1
kind: GpuCluster
metadata: {name: sample-cluster, namespace: vision}
spec: {fabric: sample-fabric}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: hwprofiles, namespace: vision}
spec:
  hard: {count/gpuclusters.hwprofiles.dev: "1", hwprofiles.dev/nodes: "4"}
