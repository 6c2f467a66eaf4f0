# As a Helm chart would write it: it asks for a GPU, and names no profile.
apiVersion: apps/v1
kind: Deployment
metadata: {name: embedder, namespace: language}
spec:
  selector: {matchLabels: {app: embedder}}
  template:
    metadata: {labels: {app: embedder}}
    spec:
      containers:
        - name: main
          image: example.com/embedder
          resources: {limits: {nvidia.com/gpu: 1}}
