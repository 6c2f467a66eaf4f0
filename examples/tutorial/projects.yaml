# Two teams and their work, from before there were profiles. Each team wrote its own selector and toleration.
apiVersion: v1
kind: Namespace
metadata:
  name: vision
  labels: {cost-centre: research}
---
apiVersion: v1
kind: Namespace
metadata:
  name: language
  labels: {cost-centre: product}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: detector, namespace: vision}
spec:
  replicas: 2
  selector: {matchLabels: {app: detector}}
  template:
    metadata: {labels: {app: detector}}
    spec:
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-H200}
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      containers:
        - name: main
          image: example.com/detector
          resources: {limits: {nvidia.com/gpu: 2, cpu: 16, memory: 128Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: chat, namespace: language}
spec:
  selector: {matchLabels: {app: chat}}
  template:
    metadata: {labels: {app: chat}}
    spec:
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-L4}
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      containers:
        - name: main
          image: example.com/chat
          resources: {limits: {nvidia.com/gpu: 1, cpu: 8, memory: 32Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: website, namespace: language}
spec:
  selector: {matchLabels: {app: website}}
  template:
    metadata: {labels: {app: website}}
    spec:
      containers:
        - name: main
          image: example.com/website
          resources: {limits: {cpu: 1, memory: 1Gi}}
