# Written by `make generate` from the Helm chart. Change it with a kustomization of your own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: usagerecords.hwprofiles.dev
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
    kind: UsageRecord
    listKind: UsageRecordList
    plural: usagerecords
    singular: usagerecord
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: >-
            What a quarter of the projects held during one day in UTC, or during those days of one month that are older than 90.
            The controller writes it, and `hwp usage` reads it. Its name is the day or month, a dot, and the number of the shard.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The totals, and the time that they account for.
              type: object
              required: [version]
              properties:
                version:
                  description: The version of this format, which is 1.
                  type: integer
                  minimum: 1
                observed:
                  description: The spans of time that are counted, in order. All other time is a gap.
                  type: array
                  items:
                    type: object
                    required: [from, to]
                    properties:
                      from:
                        description: The start of the span.
                        type: string
                        format: date-time
                      to:
                        description: The end of the span.
                        type: string
                        format: date-time
                rows:
                  description: >-
                    A JSON array, compressed with gzip, in base64. Each row is an array of the project, the project's UID, the
                    profile, the person, whether the person is verified, the model, the resource, accelerator-seconds,
                    pod-seconds and the cost. Rows written after release 0.2.0 go on with true, the project's recorded labels,
                    seconds of whole cards, accelerator-seconds without a price, and the measured and the busy seconds of cards.
                  type: string
                demand:
                  description: The whole cluster's supply and unmet demand, by model of GPU. Only the first shard has it.
                  type: array
                  items:
                    type: object
                    required: [measure, model, resource, gpuSeconds]
                    properties:
                      measure:
                        description: One of available, waitingForQuota and waitingForHardware.
                        type: string
                      model:
                        description: The model. Empty if no label names it, or if several would have served.
                        type: string
                      resource:
                        description: The accelerator's resource name.
                        type: string
                      gpuSeconds:
                        description: Whole cards, times seconds.
                        type: number
