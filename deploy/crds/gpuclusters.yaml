# Written by `make generate` from the Helm chart. Change it with a kustomization of your own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpuclusters.hwprofiles.dev
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  group: hwprofiles.dev
  scope: Namespaced
  names:
    kind: GpuCluster
    listKind: GpuClusterList
    plural: gpuclusters
    singular: gpucluster
    categories: [hwprofiles]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Fabric, type: string, jsonPath: .spec.fabric}
        - {name: Nodes, type: integer, jsonPath: .status.nodes}
        - {name: Ready GPUs, type: integer, jsonPath: .status.readyGpus}
        - {name: Free GPUs, type: integer, jsonPath: .status.freeGpus}
        - {name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Description, type: string, jsonPath: .spec.description, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            Nodes on one InfiniBand fabric, for this project alone. Workloads get there by naming the HardwareProfile that has the
            cluster's name. Giving back a node that runs the project's pods, or deleting a cluster that has such a node, is
            refused unless the annotation hwprofiles.dev/force is "true", or the generation that is being changed.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: self.metadata.name.matches('^[a-z][-a-z0-9]{1,61}[a-z0-9]$')
              message: >-
                A GPU cluster's name is 3 to 63 lowercase letters, digits and hyphens, with a letter first and no hyphen last.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The fabric, and how many nodes the project asks for.
              type: object
              x-kubernetes-validations:
                - rule: "!has(oldSelf.fabric) || (has(self.fabric) && self.fabric == oldSelf.fabric)"
                  fieldPath: .fabric
                  message: A GPU cluster never changes its fabric. Keep the field as it is, or create another cluster.
              properties:
                description:
                  description: What tells this cluster from the project's others.
                  type: string
                  maxLength: 1024
                interconnectType:
                  description: The network between the nodes. infiniband is the only one, and is meant when this is unset.
                  type: string
                  enum: [infiniband]
                fabric:
                  description: The Fabric that the nodes are on. When unset, the default one is written here. It never changes.
                  type: string
                  minLength: 1
                  maxLength: 253
                nodes:
                  description: How many nodes of each platform. An increase is granted in full or not at all.
                  type: array
                  maxItems: 64
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [platform]
                  items:
                    type: object
                    required: [platform, count]
                    properties:
                      platform:
                        description: One of the fabric's platforms.
                        type: string
                        minLength: 1
                        maxLength: 63
                      count:
                        description: The number of nodes.
                        type: integer
                        minimum: 0
                        maximum: 100000
                releaseNodes:
                  description: >-
                    Members to give back, by name. Lower the count with it, or the node is exchanged for another. A node is not
                    granted to this cluster while it is named here.
                  type: array
                  x-kubernetes-list-type: set
                  items: {type: string}
            status:
              description: >-
                The members and their GPUs. The condition Granted says whether the cluster has the nodes that it asks for, and
                Ready whether they can also be used.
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
                source:
                  description: Where the nodes come from. pool, or the cloud with its project and Kubernetes cluster.
                  type: string
                granted:
                  description: The nodes of each platform that the quota has been charged for. Lost members are replaced up to here.
                  type: object
                  additionalProperties: {type: integer}
                delivered:
                  description: The last grant that was met in full. A cloud that can meet only part of the next goes back to it.
                  type: object
                  additionalProperties: {type: integer}
                members:
                  description: The cluster's nodes.
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        description: The node's name.
                        type: string
                      platform:
                        description: The node's platform.
                        type: string
                      ready:
                        description: Whether the node takes pods, and offers all of its devices.
                        type: boolean
                      gpus:
                        description: The accelerators that it offers.
                        type: integer
                      freeGpus:
                        description: Those that no pod holds.
                        type: integer
                nodes:
                  description: The number of members.
                  type: integer
                readyNodes:
                  description: The members that are ready.
                  type: integer
                gpus:
                  description: The accelerators of all members.
                  type: integer
                readyGpus:
                  description: The accelerators of the members that are ready.
                  type: integer
                freeGpus:
                  description: The ready accelerators that no pod holds.
                  type: integer
                profile:
                  description: The HardwareProfile that lands workloads on the members. Empty if there is none.
                  type: string
                problems:
                  description: Why a request is not met, and what else needs attention.
                  type: array
                  items:
                    type: object
                    required: [code, message]
                    properties:
                      code:
                        description: The cause as a stable word, for programs.
                        type: string
                      severity:
                        description: error keeps the cluster from being Ready; warning does not.
                        type: string
                        enum: [error, warning]
                      message:
                        description: The cause and the way out, for people.
                        type: string
