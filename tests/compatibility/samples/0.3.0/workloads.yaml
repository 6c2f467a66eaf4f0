# Workloads as their users wrote them, with values of their own that a profile displaces or leaves alone.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: train
  namespace: vision
  annotations: {opendatahub.io/hardware-profile-name: sample-gpu}
spec:
  selector:
    matchLabels: {app: train}
  template:
    metadata:
      labels: {app: train}
    spec:
      nodeSelector: {accelerator: displaced, zone: mine}
      tolerations: [{key: mine, operator: Exists}]
      containers:
        - name: main
          image: example
          resources:
            requests: {cpu: "3"}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
  namespace: vision
  labels: {kueue.x-k8s.io/queue-name: displaced}
  annotations: {opendatahub.io/hardware-profile-name: sample-queue}
spec:
  schedule: "0 2 * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: example}]
---
apiVersion: kubeflow.org/v1
kind: Notebook
metadata:
  name: explore
  namespace: vision
  annotations: {opendatahub.io/hardware-profile-name: sample-gpu}
spec:
  template:
    spec:
      containers: [{name: explore, image: example}]
