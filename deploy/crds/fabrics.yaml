# Written by `make generate` from the Helm chart. Change it with a kustomization of your own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fabrics.hwprofiles.dev
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  group: hwprofiles.dev
  scope: Cluster
  names:
    kind: Fabric
    listKind: FabricList
    plural: fabrics
    singular: fabric
    categories: [hwprofiles]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Default, type: boolean, jsonPath: .spec.default}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
        - {name: Description, type: string, jsonPath: .spec.description, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            An InfiniBand fabric on which projects can have GPU clusters: its platforms, and where its nodes come from. Every
            signed-in user may read it. While any Fabric exists, only a profile may tolerate the taint hwprofiles.dev/gpu-cluster.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The fabric's platforms, and exactly one of pool and nebius.
              type: object
              required: [platforms]
              x-kubernetes-validations:
                - rule: has(self.pool) != has(self.nebius)
                  message: Give exactly one of pool and nebius.
                - rule: has(self.pool) == has(oldSelf.pool)
                  message: A fabric keeps its provider. Create another Fabric.
                - rule: "!has(self.nebius) || self.platforms.all(platform, has(platform.preset))"
                  message: Each platform of a Nebius fabric needs a preset, such as 8gpu-128vcpu-1600gb.
              properties:
                description:
                  description: What people should know when they choose a fabric.
                  type: string
                default:
                  description: GPU clusters that name no fabric are created on this one. An only fabric is the default anyway.
                  type: boolean
                platforms:
                  description: The kinds of node on this fabric. They mix within a GPU cluster.
                  type: array
                  minItems: 1
                  maxItems: 64
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        description: >-
                          In a pool, the value of the nodes' platform label. On Nebius, the cloud's platform, such as gpu-h100-sxm.
                        type: string
                        minLength: 1
                        maxLength: 63
                      description:
                        description: The hardware, in words.
                        type: string
                      preset:
                        description: On Nebius, the size of the machines. It must allow GPU clustering.
                        type: string
                        minLength: 1
                      hourlyPrice:
                        description: >-
                          What each GPU costs for an hour while a GPU cluster has it, busy or not: a number such as 2.50, in the
                          Settings' currency. It may be written in quotes.
                        x-kubernetes-preserve-unknown-fields: true
                maxRuntime:
                  description: How long each pod of a job may run on a GPU cluster's profile, such as 48h.
                  type: string
                stopWorkbenchesAfter:
                  description: How long a workbench may run on a GPU cluster's profile before it is stopped, such as 12h.
                  type: string
                stopIdleWorkbenchesAfter:
                  description: How long the GPUs of such a workbench may be idle before it is stopped, such as 2h.
                  type: string
                rdmaResource:
                  description: >-
                    The resource by which a pod asks for the fast network, such as rdma/ib. A GPU cluster's profile gives each
                    pod its share. Leave it out where no device plugin offers such a resource.
                  type: string
                pool:
                  description: Grants nodes that are in the Kubernetes cluster already.
                  type: object
                  required: [nodeSelector]
                  properties:
                    nodeSelector:
                      description: The labels that all of the fabric's nodes have, and no others.
                      type: object
                      minProperties: 1
                      additionalProperties: {type: string}
                    platformLabel:
                      description: The label that names a node's platform. node.kubernetes.io/instance-type when unset.
                      type: string
                      minLength: 1
                    topologyLabels:
                      description: >-
                        Labels whose values are equal on nodes under one switch, from the widest level to the narrowest.
                        Nodes that share more of them are granted together.
                      type: array
                      items: {type: string}
                    toleratedTaints:
                      description: >-
                        The keys of taints that a GPU cluster's profile may tolerate, besides those named after a device, such as
                        nvidia.com/gpu. A node that any other taint closes is not granted.
                      type: array
                      items: {type: string}
                nebius:
                  description: >-
                    Experimental. Creates nodes in the Nebius cloud, which costs money: a GPU cluster of the cloud's, and Managed
                    Kubernetes node groups in it.
                  type: object
                  required: [projectId, kubernetesClusterId, infinibandFabric, credentialsSecret]
                  x-kubernetes-validations:
                    - rule: >-
                        self.projectId == oldSelf.projectId && self.kubernetesClusterId == oldSelf.kubernetesClusterId &&
                        self.infinibandFabric == oldSelf.infinibandFabric
                      message: >-
                        projectId, kubernetesClusterId and infinibandFabric cannot change, or running machines would be lost
                        from sight. Create another Fabric.
                  properties:
                    projectId:
                      description: The cloud's project that pays, as project-....
                      type: string
                      minLength: 1
                      maxLength: 253
                    kubernetesClusterId:
                      description: The Managed Kubernetes cluster that hwprofiles runs in, as mk8scluster-....
                      type: string
                      minLength: 1
                      maxLength: 253
                    infinibandFabric:
                      description: The cloud's own name for the fabric, such as fabric-4.
                      type: string
                      minLength: 1
                      maxLength: 253
                    credentialsSecret:
                      description: >-
                        A Secret in hwprofiles' own namespace, with a service account's credentials file under the key
                        credentials.json, or an IAM token under the key token. The chart's gpuClusters.credentialSecrets must
                        list it.
                      type: string
                      minLength: 1
                    driversPreset:
                      description: >-
                        The drivers that new nodes come with, such as cuda12.8. Leave it out where the GPU and Network Operators
                        install them.
                      type: string
                    serviceAccountId:
                      description: >-
                        The service account of new nodes, as serviceaccount-..., with which they pull from Nebius' container
                        registry. Pods on the nodes can get its credentials, so give it no other rights.
                      type: string
                    bootDiskGibibytes:
                      description: The size of a new node's boot disk, which holds its images. The cloud's default when unset.
                      type: integer
                      minimum: 1
            status:
              description: How many nodes are free and taken. The condition Ready says whether the fabric can be used.
              type: object
              properties:
                observedGeneration:
                  description: The metadata.generation that this status was worked out from.
                  type: integer
                  format: int64
                conditions:
                  description: What the controller last found, one entry for each type. `kubectl wait --for=condition=TYPE` reads them.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type:
                        description: The question that this condition answers, such as Ready.
                        type: string
                      status:
                        description: The answer.
                        type: string
                        enum: ["True", "False", Unknown]
                      reason:
                        description: The cause as one CamelCase word, for programs.
                        type: string
                      message:
                        description: The cause as a sentence, for people.
                        type: string
                      lastTransitionTime:
                        description: When the answer last changed.
                        type: string
                        format: date-time
                      observedGeneration:
                        description: The metadata.generation that the answer holds for.
                        type: integer
                        format: int64
                platforms:
                  description: The nodes of each platform.
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        description: The platform.
                        type: string
                      free:
                        description: Nodes that can be granted, with all their GPUs free. Absent for a cloud, which makes them on request.
                        type: integer
                      busy:
                        description: Nodes that can be granted, but on which pods hold GPUs until they finish.
                        type: integer
                      taken:
                        description: Nodes that belong to a GPU cluster.
                        type: integer
                      unavailable:
                        description: Nodes that belong to none, but are not ready, are cordoned, are closed by a taint or lack devices.
                        type: integer
