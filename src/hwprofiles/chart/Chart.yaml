apiVersion: v2
name: hwprofiles
description: A menu of hardware that the cluster injects into workloads and enforces.
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
