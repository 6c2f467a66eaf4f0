# Their records hold a displaced priority class, a claim, and a default binding.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: counted
  namespace: speech
  annotations: {opendatahub.io/hardware-profile-name: sample-shared}
spec:
  selector:
    matchLabels: {app: counted}
  template:
    metadata:
      labels: {app: counted}
    spec:
      priorityClassName: displaced
      containers: [{name: main, image: example}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: claimed
  namespace: speech
  annotations: {opendatahub.io/hardware-profile-name: sample-claim}
spec:
  selector:
    matchLabels: {app: claimed}
  template:
    metadata:
      labels: {app: claimed}
    spec:
      containers: [{name: main, image: example}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: defaulted
  namespace: speech
spec:
  selector:
    matchLabels: {app: defaulted}
  template:
    metadata:
      labels: {app: defaulted}
    spec:
      containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: "2"}}}]
