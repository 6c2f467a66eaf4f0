# Written by `make generate` from the Helm chart. Change it with a kustomization of your own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: profilequotas.hwprofiles.dev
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
    kind: ProfileQuota
    listKind: ProfileQuotaList
    plural: profilequotas
    singular: profilequota
    categories: [hwprofiles]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Profile, type: string, jsonPath: .spec.profile}
        - {name: GPUs, type: integer, jsonPath: .spec.gpus}
        - {name: Per person, type: integer, jsonPath: .spec.perPerson}
        - {name: Used, type: integer, jsonPath: .status.used}
        - {name: Waiting, type: integer, jsonPath: .status.waiting}
        - {name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            This project's share of one profile's hardware: the profile's accelerator, on the nodes and pools that the profile
            selects. All that the project's pods hold there counts, whatever profile they name. A new pod above it waits behind
            the scheduling gate hwprofiles.dev/quota. Lowering a limit takes nothing away.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The profile, and the limits. Each limit is optional, and a quota with none exempts the project from the profile's default quota.
              type: object
              required: [profile]
              properties:
                profile:
                  description: The HardwareProfile, as NAMESPACE/NAME. A name alone means the profile that a workload of this project would get.
                  type: string
                  minLength: 1
                  maxLength: 317
                resource:
                  description: Which of the profile's accelerators is limited. It is needed only if the profile has several.
                  type: string
                  maxLength: 400
                gpus:
                  description: How many of them the project's pods may hold together. Where the profile is lent through Kueue, this is the project's guarantee.
                  type: integer
                  minimum: 0
                  maximum: 999999
                perPerson:
                  description: How many each person may hold. The project's service accounts are one person.
                  type: integer
                  minimum: 0
                  maximum: 999999
                borrow:
                  description: How many more than gpus the project may hold while others leave them idle. It needs a profile that is lent through Kueue.
                  type: integer
                  minimum: 0
                  maximum: 999999
                budget:
                  description: A number of GPU-hours, after which new pods wait. Nothing is stopped.
                  type: object
                  required: [gpuHours]
                  properties:
                    gpuHours:
                      description: The hours, counted as the usage history counts them.
                      type: integer
                      minimum: 0
                    since:
                      description: The first day that counts, in UTC. Without it, each calendar month has the whole budget.
                      type: string
                      format: date
            status:
              description: What the project holds and waits for, as the controller counts it.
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
                used:
                  description: The accelerators that the project's pods hold, or may get at any moment.
                  type: integer
                waiting:
                  description: The accelerators that its waiting work asks for.
                  type: integer
                people:
                  description: What each person holds, with what is kept for the rest of a job that has started.
                  type: object
                  additionalProperties: {type: integer}
                borrowed:
                  description: The part of used that is above the guarantee, and may have to give way.
                  type: integer
                lent:
                  description: The part of the guarantee that other projects hold now.
                  type: integer
                usedHours:
                  description: The GPU-hours that count against the budget.
                  type: number
                budget:
                  description: What usedHours is the total of. The controller adds only time that it lacks.
                  type: object
                  properties:
                    of:
                      description: The profile, the resource and the kind of period.
                      type: string
                    since:
                      description: The first day that is counted.
                      type: string
                    until:
                      description: The time up to which it is counted.
                      type: string
                    gaps:
                      description: The latest spans before that which are not counted, each as start/end.
                      type: array
                      items: {type: string}
