# Written by `make generate` from the Helm chart. Change it with a kustomization of your own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hardwareprofiles.infrastructure.opendatahub.io
  labels:
    app.kubernetes.io/name: hwprofiles
    app.kubernetes.io/instance: hwprofiles
    app.kubernetes.io/version: "0.3.0"
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  group: infrastructure.opendatahub.io
  scope: Namespaced
  names:
    kind: HardwareProfile
    listKind: HardwareProfileList
    plural: hardwareprofiles
    singular: hardwareprofile
    shortNames: [hwp]
    categories: [hwprofiles]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Display Name
          type: string
          jsonPath: .metadata.annotations.opendatahub\.io/display-name
        - name: CPU
          type: string
          jsonPath: .spec.identifiers[?(@.identifier=="cpu")].defaultCount
        - name: Memory
          type: string
          jsonPath: .spec.identifiers[?(@.identifier=="memory")].defaultCount
        - name: Accelerator
          type: string
          jsonPath: .spec.identifiers[?(@.resourceType=="Accelerator")].identifier
        - name: Count
          type: string
          jsonPath: .spec.identifiers[?(@.resourceType=="Accelerator")].defaultCount
        - {name: Verdict, type: string, jsonPath: .status.verdict}
        - {name: Fits Now, type: integer, jsonPath: .status.fitsNow}
        - {name: Scheduling, type: string, jsonPath: .spec.scheduling.type, priority: 1}
        - {name: Queue, type: string, jsonPath: .spec.scheduling.kueue.localQueueName, priority: 1}
        - name: Disabled
          type: string
          jsonPath: .metadata.annotations.opendatahub\.io/disabled
          priority: 1
        - {name: Pods, type: integer, jsonPath: .status.pods, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            One entry on the cluster's menu of hardware: how much of each resource a workload gets, how much it may ask for, and
            where it runs. A workload picks one with the annotation opendatahub.io/hardware-profile-name. A profile in a global
            namespace (see Settings) serves every project; any other serves only its own. The profile's annotations
            opendatahub.io/display-name, opendatahub.io/description, opendatahub.io/disabled and
            opendatahub.io/dashboard-feature-visibility say how it appears on the menu.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The profile's resources and placement. Editing them leaves workloads that were already admitted alone.
              type: object
              properties:
                identifiers:
                  description: >-
                    The resources that a workload's main container gets, each with a default and a range.
                    An accelerator that is not listed here is refused.
                  type: array
                  items:
                    type: object
                    required: [identifier, displayName, minCount, defaultCount]
                    properties:
                      identifier:
                        description: >-
                          The resource as a container names it, such as cpu, memory or nvidia.com/gpu. For a DeviceClass it is
                          deviceclass.resource.kubernetes.io/CLASS.
                        type: string
                      displayName:
                        description: What the menu calls this resource. It may be empty.
                        type: string
                      minCount:
                        description: >-
                          The least that a workload may ask for: a whole number, or a quantity in a string such as "500m", "0.5"
                          or "16Gi".
                        x-kubernetes-int-or-string: true
                        anyOf: [{type: integer}, {type: string}]
                      defaultCount:
                        description: >-
                          The request and limit of a workload that sets neither. It lies between minCount and maxCount.
                          With 0, nothing is written.
                        x-kubernetes-int-or-string: true
                        anyOf: [{type: integer}, {type: string}]
                      maxCount:
                        description: The most that one pod may ask for. Leave it out for no upper bound.
                        x-kubernetes-int-or-string: true
                        anyOf: [{type: integer}, {type: string}]
                      resourceType:
                        description: What sort of resource this is. Leave it out for any other, such as ephemeral-storage.
                        type: string
                        enum: [CPU, Memory, Accelerator]
                dra:
                  description: Devices through Dynamic Resource Allocation. It goes with any scheduling, or none.
                  type: object
                  required: [resourceClaimTemplateName]
                  properties:
                    resourceClaimTemplateName:
                      description: >-
                        A ResourceClaimTemplate, looked up in the namespace of each workload. Every pod and its main container
                        get a claim from it. A project can replace its template, so list the device class among the identifiers
                        to limit it.
                      type: string
                      minLength: 1
                      maxLength: 253
                scheduling:
                  description: Where workloads run. Leave it out to add no placement at all.
                  type: object
                  required: [type]
                  x-kubernetes-validations:
                    - rule: self.type != 'Queue' || has(self.kueue)
                      message: type Queue needs kueue.localQueueName. Name a LocalQueue, or use type Node
                    - rule: self.type != 'Queue' || !has(self.node)
                      message: type Queue leaves the choice of nodes to Kueue. Remove node, or use type Node
                    - rule: self.type != 'Node' || has(self.node)
                      message: type Node needs node, with a nodeSelector or tolerations. Add it, or remove scheduling
                    - rule: self.type != 'Node' || !has(self.kueue)
                      message: type Node uses no queue. Remove kueue, or use type Queue
                  properties:
                    type:
                      description: Node places workloads by the selector and tolerations in `node`; Queue hands them to Kueue.
                      type: string
                      enum: [Queue, Node]
                    kueue:
                      description: The queue that workloads wait in. Only with type Queue.
                      type: object
                      required: [localQueueName]
                      properties:
                        localQueueName:
                          description: A LocalQueue, looked up in the namespace of each workload rather than the profile's.
                          type: string
                          minLength: 1
                        priorityClass:
                          description: A Kueue WorkloadPriorityClass. Empty or None gives no priority.
                          type: string
                    node:
                      description: The nodes that workloads go to. Only with type Node.
                      type: object
                      properties:
                        nodeSelector:
                          description: >-
                            Labels that a node must have. They join the workload's own selector; where both set a key, the
                            profile wins and the user is warned.
                          type: object
                          additionalProperties: {type: string}
                        tolerations:
                          description: Taints that workloads may pass. They are added after the workload's own tolerations.
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                description: The taint's key. Empty, with operator Exists, stands for every taint.
                                type: string
                              operator:
                                description: Equal (also when empty) compares the taint's value; Exists takes any value.
                                type: string
                              value:
                                description: The value that the taint must have. Leave it out with operator Exists.
                                type: string
                              effect:
                                description: NoSchedule, PreferNoSchedule or NoExecute. Empty stands for all three.
                                type: string
                              tolerationSeconds:
                                description: How long a pod stays once a NoExecute taint appears. Leave it out to stay for good.
                                type: integer
                                format: int64
            status:
              description: Whether the profile can run, and how much it is used. The controller writes it.
              type: object
              properties:
                verdict:
                  description: >-
                    ready (a pod of the default size would be placed now), scalable (a node pool can start a node for it),
                    busy (it would fit if others left), unfit (nothing could hold it) or unknown. More may be added.
                  type: string
                fitsNow:
                  description: How many more pods of the default size would be placed now. Absent when that is not known.
                  type: integer
                acceleratorMemory:
                  description: The memory of each accelerator, where the nodes tell it. If they differ, this is the least.
                  type: string
                maxAccelerators:
                  description: The most accelerators that one pod could have on any node that the profile reaches.
                  type: integer
                networkDevices:
                  description: The RDMA resources, such as rdma/ib, that the profile's nodes offer.
                  type: array
                  items: {type: string}
                room:
                  description: >-
                    What the profile's nodes have free, without the names of nodes, projects or workloads. hwp reads it to answer
                    people who may not list nodes. It is gzipped JSON in base64, whose fields may change between releases. Absent
                    for a profile with a queue that someone else keeps.
                  type: string
                pods:
                  description: How many unfinished pods use this profile.
                  type: integer
                projects:
                  description: How many projects those pods are in.
                  type: integer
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
    - name: v1alpha1
      served: true
      storage: false
      deprecated: true
      deprecationWarning: HardwareProfile v1alpha1 still works; v1 has the same fields.
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Display Name
          type: string
          jsonPath: .metadata.annotations.opendatahub\.io/display-name
        - name: CPU
          type: string
          jsonPath: .spec.identifiers[?(@.identifier=="cpu")].defaultCount
        - name: Memory
          type: string
          jsonPath: .spec.identifiers[?(@.identifier=="memory")].defaultCount
        - name: Accelerator
          type: string
          jsonPath: .spec.identifiers[?(@.resourceType=="Accelerator")].identifier
        - name: Count
          type: string
          jsonPath: .spec.identifiers[?(@.resourceType=="Accelerator")].defaultCount
        - {name: Verdict, type: string, jsonPath: .status.verdict}
        - {name: Fits Now, type: integer, jsonPath: .status.fitsNow}
        - {name: Scheduling, type: string, jsonPath: .spec.scheduling.type, priority: 1}
        - {name: Queue, type: string, jsonPath: .spec.scheduling.kueue.localQueueName, priority: 1}
        - name: Disabled
          type: string
          jsonPath: .metadata.annotations.opendatahub\.io/disabled
          priority: 1
        - {name: Pods, type: integer, jsonPath: .status.pods, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            One entry on the cluster's menu of hardware: how much of each resource a workload gets, how much it may ask for, and
            where it runs. A workload picks one with the annotation opendatahub.io/hardware-profile-name. A profile in a global
            namespace (see Settings) serves every project; any other serves only its own. The profile's annotations
            opendatahub.io/display-name, opendatahub.io/description, opendatahub.io/disabled and
            opendatahub.io/dashboard-feature-visibility say how it appears on the menu.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The profile's resources and placement. Editing them leaves workloads that were already admitted alone.
              type: object
              properties:
                identifiers:
                  description: >-
                    The resources that a workload's main container gets, each with a default and a range.
                    An accelerator that is not listed here is refused.
                  type: array
                  items:
                    type: object
                    required: [identifier, displayName, minCount, defaultCount]
                    properties:
                      identifier:
                        description: >-
                          The resource as a container names it, such as cpu, memory or nvidia.com/gpu. For a DeviceClass it is
                          deviceclass.resource.kubernetes.io/CLASS.
                        type: string
                      displayName:
                        description: What the menu calls this resource. It may be empty.
                        type: string
                      minCount:
                        description: >-
                          The least that a workload may ask for: a whole number, or a quantity in a string such as "500m", "0.5"
                          or "16Gi".
                        x-kubernetes-int-or-string: true
                        anyOf: [{type: integer}, {type: string}]
                      defaultCount:
                        description: >-
                          The request and limit of a workload that sets neither. It lies between minCount and maxCount.
                          With 0, nothing is written.
                        x-kubernetes-int-or-string: true
                        anyOf: [{type: integer}, {type: string}]
                      maxCount:
                        description: The most that one pod may ask for. Leave it out for no upper bound.
                        x-kubernetes-int-or-string: true
                        anyOf: [{type: integer}, {type: string}]
                      resourceType:
                        description: What sort of resource this is. Leave it out for any other, such as ephemeral-storage.
                        type: string
                        enum: [CPU, Memory, Accelerator]
                dra:
                  description: Devices through Dynamic Resource Allocation. It goes with any scheduling, or none.
                  type: object
                  required: [resourceClaimTemplateName]
                  properties:
                    resourceClaimTemplateName:
                      description: >-
                        A ResourceClaimTemplate, looked up in the namespace of each workload. Every pod and its main container
                        get a claim from it. A project can replace its template, so list the device class among the identifiers
                        to limit it.
                      type: string
                      minLength: 1
                      maxLength: 253
                scheduling:
                  description: Where workloads run. Leave it out to add no placement at all.
                  type: object
                  required: [type]
                  x-kubernetes-validations:
                    - rule: self.type != 'Queue' || has(self.kueue)
                      message: type Queue needs kueue.localQueueName. Name a LocalQueue, or use type Node
                    - rule: self.type != 'Queue' || !has(self.node)
                      message: type Queue leaves the choice of nodes to Kueue. Remove node, or use type Node
                    - rule: self.type != 'Node' || has(self.node)
                      message: type Node needs node, with a nodeSelector or tolerations. Add it, or remove scheduling
                    - rule: self.type != 'Node' || !has(self.kueue)
                      message: type Node uses no queue. Remove kueue, or use type Queue
                  properties:
                    type:
                      description: Node places workloads by the selector and tolerations in `node`; Queue hands them to Kueue.
                      type: string
                      enum: [Queue, Node]
                    kueue:
                      description: The queue that workloads wait in. Only with type Queue.
                      type: object
                      required: [localQueueName]
                      properties:
                        localQueueName:
                          description: A LocalQueue, looked up in the namespace of each workload rather than the profile's.
                          type: string
                          minLength: 1
                        priorityClass:
                          description: A Kueue WorkloadPriorityClass. Empty or None gives no priority.
                          type: string
                    node:
                      description: The nodes that workloads go to. Only with type Node.
                      type: object
                      properties:
                        nodeSelector:
                          description: >-
                            Labels that a node must have. They join the workload's own selector; where both set a key, the
                            profile wins and the user is warned.
                          type: object
                          additionalProperties: {type: string}
                        tolerations:
                          description: Taints that workloads may pass. They are added after the workload's own tolerations.
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                description: The taint's key. Empty, with operator Exists, stands for every taint.
                                type: string
                              operator:
                                description: Equal (also when empty) compares the taint's value; Exists takes any value.
                                type: string
                              value:
                                description: The value that the taint must have. Leave it out with operator Exists.
                                type: string
                              effect:
                                description: NoSchedule, PreferNoSchedule or NoExecute. Empty stands for all three.
                                type: string
                              tolerationSeconds:
                                description: How long a pod stays once a NoExecute taint appears. Leave it out to stay for good.
                                type: integer
                                format: int64
            status:
              description: Whether the profile can run, and how much it is used. The controller writes it.
              type: object
              properties:
                verdict:
                  description: >-
                    ready (a pod of the default size would be placed now), scalable (a node pool can start a node for it),
                    busy (it would fit if others left), unfit (nothing could hold it) or unknown. More may be added.
                  type: string
                fitsNow:
                  description: How many more pods of the default size would be placed now. Absent when that is not known.
                  type: integer
                acceleratorMemory:
                  description: The memory of each accelerator, where the nodes tell it. If they differ, this is the least.
                  type: string
                maxAccelerators:
                  description: The most accelerators that one pod could have on any node that the profile reaches.
                  type: integer
                networkDevices:
                  description: The RDMA resources, such as rdma/ib, that the profile's nodes offer.
                  type: array
                  items: {type: string}
                room:
                  description: >-
                    What the profile's nodes have free, without the names of nodes, projects or workloads. hwp reads it to answer
                    people who may not list nodes. It is gzipped JSON in base64, whose fields may change between releases. Absent
                    for a profile with a queue that someone else keeps.
                  type: string
                pods:
                  description: How many unfinished pods use this profile.
                  type: integer
                projects:
                  description: How many projects those pods are in.
                  type: integer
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
