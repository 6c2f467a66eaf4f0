apiVersion: infrastructure.opendatahub.io/v1
kind: HardwareProfile
metadata: {name: faulty, namespace: kube-public}
spec:
  displayName: Misplaced
  identifiers:
    - {identifier: cpu, displayName: CPU, resourceType: CPU, minCount: 4, defaultCount: 2, maxCount: 8}
