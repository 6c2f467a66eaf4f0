# Simulated nodes, for a sandbox only. The GPU nodes have the labels that NVIDIA's GPU Operator sets.
apiVersion: v1
kind: Node
metadata:
  name: cpu-1
  labels:
    kubernetes.io/hostname: cpu-1
    node.kubernetes.io/instance-type: cpu-32
status:
  allocatable: {cpu: "32", memory: 128Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: h200-1
  labels:
    kubernetes.io/hostname: h200-1
    node.kubernetes.io/instance-type: h200-8
    nvidia.com/gpu.product: NVIDIA-H200
    nvidia.com/gpu.memory: "143771"
spec:
  taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
status:
  allocatable: {cpu: "96", memory: 1000Gi, pods: "110", nvidia.com/gpu: "8"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: h200-2
  labels:
    kubernetes.io/hostname: h200-2
    node.kubernetes.io/instance-type: h200-8
    nvidia.com/gpu.product: NVIDIA-H200
    nvidia.com/gpu.memory: "143771"
spec:
  taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
status:
  allocatable: {cpu: "96", memory: 1000Gi, pods: "110", nvidia.com/gpu: "8"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: l4-1
  labels:
    kubernetes.io/hostname: l4-1
    node.kubernetes.io/instance-type: l4-8
    nvidia.com/gpu.product: NVIDIA-L4
    nvidia.com/gpu.memory: "23034"
spec:
  taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
status:
  allocatable: {cpu: "96", memory: 384Gi, pods: "110", nvidia.com/gpu: "8"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: l4-2
  labels:
    kubernetes.io/hostname: l4-2
    node.kubernetes.io/instance-type: l4-8
    nvidia.com/gpu.product: NVIDIA-L4
    nvidia.com/gpu.memory: "23034"
spec:
  taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
status:
  allocatable: {cpu: "96", memory: 384Gi, pods: "110", nvidia.com/gpu: "8"}
  conditions: [{type: Ready, status: "True"}]
