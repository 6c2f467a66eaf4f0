# A third project, with a quota that one pod waits for, and a default quota for a profile that is lent.
apiVersion: v1
kind: Namespace
metadata: {name: course}
---
apiVersion: hwprofiles.dev/v1
kind: ProfileQuota
metadata: {name: sample-gpu, namespace: course, generation: 1}
spec:
  profile: kube-public/sample-gpu
  resource: nvidia.com/gpu
  gpus: 2
  perPerson: 2
  budget: {gpuHours: 5000, since: "2026-05-01"}
status:
  observedGeneration: 1
  usedHours: 4200.5
  budget: {of: kube-public/sample-gpu nvidia.com/gpu 2026-05-01, since: "2026-05-01", until: "2026-05-02T00:00:00Z"}
---
apiVersion: v1
kind: Pod
metadata:
  name: running
  namespace: course
  labels: {hwprofiles.dev/profile: sample-gpu, hwprofiles.dev/profile-namespace: kube-public}
  annotations: {hwprofiles.dev/created-by: sample-student}
spec:
  nodeName: gpu-1
  containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: "1"}}}]
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: train-0
  namespace: course
  labels: {hwprofiles.dev/profile: sample-gpu, hwprofiles.dev/profile-namespace: kube-public}
  creationTimestamp: "2026-05-01T09:00:00Z"
  annotations:
    hwprofiles.dev/created-by: sample-teacher
    hwprofiles.dev/quota: >-
      {"kind":"Job","name":"train","created":"2026-05-01T09:00:00Z","since":"2026-05-01T09:00:00.250000Z",
      "group":"uid-of-train//sample-gpu","groupDevices":{"nvidia.com/gpu":2}}
spec:
  schedulingGates: [{name: hwprofiles.dev/quota}]
  nodeSelector: {accelerator: nvidia-a100}
  containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: "1"}}}]
status: {phase: Pending}
---
apiVersion: infrastructure.opendatahub.io/v1
kind: HardwareProfile
metadata:
  name: sample-lent
  namespace: course
  annotations:
    hwprofiles.dev/flavor: sample-lent
    hwprofiles.dev/default-quota: gpus=4,per-person=1,borrow=2
    hwprofiles.dev/max-runtime: 48h
    hwprofiles.dev/stop-idle-workbenches-after: 2h
spec:
  identifiers:
    - {identifier: nvidia.com/gpu, displayName: GPU, resourceType: Accelerator, minCount: 1, defaultCount: 1}
  scheduling:
    type: Queue
    kueue: {localQueueName: sample-lent}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: sample-lent
  labels: {app.kubernetes.io/managed-by: hwprofiles}
spec:
  nodeLabels: {accelerator: nvidia-h100}
