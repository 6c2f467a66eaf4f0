# Written by `make generate` from the Helm chart. Change it with a kustomization of your own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: settings.hwprofiles.dev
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
    kind: Settings
    listKind: SettingsList
    plural: settings
    singular: settings
    categories: [hwprofiles]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Enforcement, type: string, jsonPath: .spec.enforcement}
        - {name: Require Profile, type: string, jsonPath: .spec.requireProfile}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            The cluster-wide rules for hardware profiles. There is at most one, named cluster. It is optional, and so is each of
            its fields.
          type: object
          x-kubernetes-validations:
            - rule: self.metadata.name == 'cluster'
              message: a cluster has one Settings object. Name it "cluster"
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The rules. A list that you set replaces the one used when it is unset, unless its field says otherwise.
              type: object
              properties:
                globalNamespaces:
                  description: >-
                    Namespaces whose profiles every project may use. Between equal names, the earlier namespace wins.
                    When unset: kube-public, redhat-ods-applications and opendatahub.
                  type: array
                  items: {type: string, minLength: 1}
                enforcement:
                  description: >-
                    Deny refuses a workload that is out of range or trips a guard. Warn admits it with a warning, except that it
                    never grants a GPU cluster's toleration. The namespace label hwprofiles.dev/enforcement overrides this.
                    When unset: Deny.
                  type: string
                  enum: [Deny, Warn]
                requireProfile:
                  description: >-
                    Which workloads must name a profile: none (Never), those that ask for an accelerator (Accelerators), or all
                    (Always). When unset: Accelerators while any profile with an accelerator has an audience, and otherwise
                    Never.
                  type: string
                  enum: [Never, Accelerators, Always]
                reservedTaints:
                  description: >-
                    Taint keys that only a profile may tolerate. While there is one, a toleration of every taint is refused too,
                    and so is nodeName on a new pod.
                  type: array
                  items: {type: string, minLength: 1}
                exemptNamespaces:
                  description: >-
                    Namespaces whose workloads are never changed or refused, each a name or prefix*. kube-system and the
                    installation's own always are. When unset: openshift-*, gke-* and the usual namespaces of the GPU operators,
                    KAI Scheduler's reservations, Calico, Flannel and Google's Managed Prometheus.
                  type: array
                  items: {type: string, minLength: 1}
                trustedControllers:
                  description: >-
                    Accounts whose objects come from a workload that was already checked, and are not validated again. Each is
                    NAMESPACE/NAME of a service account, or a user name such as system:serviceaccount:NAMESPACE:NAME.
                    Kubernetes' own controllers always are trusted; an account in the workload's own namespace never is.
                    When unset: the usual accounts of Kueue and of the operators whose kinds are built in.
                  type: array
                  items: {type: string, minLength: 1}
                acceleratorResources:
                  description: >-
                    More resources or DeviceClasses that count as accelerators, each a name or prefix*. They add to the built-in
                    list of NVIDIA's (with MIG), AMD's, Intel's, Gaudi's, the TPU's and Neuron's.
                  type: array
                  items: {type: string, minLength: 1}
                sidecarAllowance:
                  description: >-
                    What a pod's other containers may use on top of the profile's maximum, as a quantity for each resource.
                    They never get accelerators. When unset: 2 cpu and 2Gi of memory.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                workloadKinds:
                  description: >-
                    More kinds of workload, beside the built-in ones. Let the admission server get each of them, with a
                    ClusterRole labelled hwprofiles.dev/aggregate-to-workload-reader=true.
                  type: array
                  items:
                    type: object
                    required: [group, kind, templates]
                    properties:
                      group:
                        description: The kind's API group, without a version, such as batch.volcano.sh.
                        type: string
                      kind:
                        description: The kind as its manifests spell it, such as Job.
                        type: string
                        minLength: 1
                      templates:
                        description: Where objects of this kind keep their pod templates.
                        type: array
                        minItems: 1
                        items:
                          type: object
                          required: [path]
                          properties:
                            path:
                              description: >-
                                The dotted path to a pod template, with [] for every item of a list and * for every key of a map,
                                such as spec.tasks[].template or spec.replicaSpecs.*.template.
                              type: string
                              minLength: 1
                            mainContainer:
                              description: The name of the container that gets the profile's resources. When unset, the first.
                              type: string
                            coordinator:
                              description: >-
                                True for a role that only directs the others, such as a launcher. It gets a profile only when
                                its own template names one.
                              type: boolean
                nodePools:
                  description: >-
                    Nodes that an autoscaler can start. A profile that only such a node would hold is reported as scalable
                    rather than unfit.
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        description: What reports call this pool.
                        type: string
                        minLength: 1
                      labels:
                        description: The labels that a new node has.
                        type: object
                        additionalProperties: {type: string}
                      taints:
                        description: The taints that a new node keeps once it is ready.
                        type: array
                        items:
                          type: object
                          required: [key, effect]
                          properties:
                            key:
                              description: The taint's key.
                              type: string
                            value:
                              description: The taint's value, if it has one.
                              type: string
                            effect:
                              description: What the taint does to a pod that does not tolerate it.
                              type: string
                              enum: [NoSchedule, PreferNoSchedule, NoExecute]
                      allocatable:
                        description: What a new node offers to pods, as a quantity for each resource.
                        type: object
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                          anyOf: [{type: integer}, {type: string}]
                      maxNodes:
                        description: The most nodes that the pool may have.
                        type: integer
                        minimum: 0
                disableHardwareProfiles:
                  description: >-
                    Hides the console's profile pages and picker; admission goes on. When unset: the value in an
                    OdhDashboardConfig whose CRD has not deprecated it, else false.
                  type: boolean
                disableProjectScoped:
                  description: >-
                    Takes projects' own profiles, other than GPU clusters', off the menu, and refuses new bindings to them.
                    When unset: the value in an OdhDashboardConfig if there is one, else false.
                  type: boolean
                profileOrder:
                  description: >-
                    The order of the menu, each entry NAME or NAMESPACE/NAME. The picker preselects the first. When unset: the
                    order in an OdhDashboardConfig if there is one, else by name.
                  type: array
                  items: {type: string, minLength: 1}
                supportContact:
                  description: Whom a refusal tells people to ask, such as a chat channel or an address.
                  type: string
                currency:
                  description: What is shown beside prices and costs. USD when unset. Nothing is converted.
                  type: string
                  minLength: 1
                  maxLength: 16
                usageLabels:
                  description: >-
                    Keys of namespace labels, such as a cost centre, that usage records, so that reports can be grouped by them.
                    Usage has a label's value from the time that it was used, and none from before its key was listed here.
                  type: array
                  items: {type: string, minLength: 1}
                workbenchUrl:
                  description: >-
                    Where the console's Open button leads, with {project} and {name} standing for the workbench's. You route
                    that address to the workbench's Service. When unset, the console gives a port-forward command.
                  type: string
                  pattern: ^https?://[^\s]+$
            status:
              description: Whether these rules are in force. The condition Ready turns true once the webhooks reflect them.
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
