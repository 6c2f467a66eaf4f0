# A second project, with a default profile, a quota for it, and devices through DRA.
apiVersion: v1
kind: Namespace
metadata:
  name: speech
  labels: {hwprofiles.dev/default-profile: sample-shared, team: research}
---
apiVersion: infrastructure.opendatahub.io/v1
kind: HardwareProfile
metadata:
  name: sample-shared
  namespace: kube-public
  annotations:
    hwprofiles.dev/projects: speech,lab-*
    hwprofiles.dev/project-selector: team=research
    hwprofiles.dev/priority-class: sample-class
    hwprofiles.dev/hourly-price: "2.5"
    hwprofiles.dev/stop-workbenches-after: 12h
    hwprofiles.dev/default-per-accelerator: cpu=4,memory=32Gi
    hwprofiles.dev/max-per-accelerator: cpu=8,memory=64Gi
    hwprofiles.dev/accelerator-memory: 80Gi
spec:
  identifiers:
    - {identifier: cpu, displayName: CPU, resourceType: CPU, minCount: 1, defaultCount: 4, maxCount: 32}
    - {identifier: memory, displayName: Memory, resourceType: Memory, minCount: 1Gi, defaultCount: 32Gi}
    - {identifier: nvidia.com/gpu, displayName: GPU, resourceType: Accelerator, minCount: 1, defaultCount: 1, maxCount: 4}
  scheduling:
    type: Node
    node:
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
---
apiVersion: infrastructure.opendatahub.io/v1
kind: HardwareProfile
metadata:
  name: sample-retired
  namespace: speech
  annotations: {opendatahub.io/disabled: "true", hwprofiles.dev/replaced-by: kube-public/sample-shared}
spec:
  identifiers:
    - {identifier: cpu, displayName: CPU, resourceType: CPU, minCount: 1, defaultCount: 2}
---
apiVersion: infrastructure.opendatahub.io/v1
kind: HardwareProfile
metadata: {name: sample-claim, namespace: speech}
spec:
  identifiers:
    - identifier: deviceclass.resource.kubernetes.io/gpu.nvidia.com
      displayName: GPU
      resourceType: Accelerator
      minCount: 1
      defaultCount: 1
      maxCount: 2
  dra: {resourceClaimTemplateName: one-gpu}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: sample-class}
value: 0
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: hwprofiles-sample-class, namespace: speech}
spec:
  hard: {requests.nvidia.com/gpu: "4"}
  scopeSelector:
    matchExpressions: [{scopeName: PriorityClass, operator: In, values: [sample-class]}]
status:
  hard: {requests.nvidia.com/gpu: "4"}
  used: {requests.nvidia.com/gpu: "1"}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  selectors: [{cel: {expression: device.driver == "gpu.nvidia.com"}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: one-gpu, namespace: speech}
spec:
  spec:
    devices:
      requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpu-1}
spec:
  driver: gpu.nvidia.com
  nodeName: gpu-1
  pool: {name: gpu-1, generation: 1, resourceSliceCount: 1}
  devices: [{name: gpu-0, capacity: {memory: {value: 80Gi}}}]
