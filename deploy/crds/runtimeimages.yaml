# Written by `make generate` from the Helm chart. Change it with a kustomization of your own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: runtimeimages.hwprofiles.dev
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
    kind: RuntimeImage
    listKind: RuntimeImageList
    plural: runtimeimages
    singular: runtimeimage
    categories: [hwprofiles]
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Display Name, type: string, jsonPath: .spec.displayName}
        - {name: Purpose, type: string, jsonPath: .spec.purpose}
        - {name: Recommended, type: string, jsonPath: .spec.recommendedAccelerators}
        - {name: Image, type: string, jsonPath: .spec.image, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            A container image for workbenches or model servers, with the accelerators that it was built for. One in a global
            namespace (see Settings) is offered to every project; any other only to its own.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: What the image is, and how it is started.
              type: object
              required: [image, purpose]
              properties:
                displayName:
                  description: The name that people see. The object's name when empty.
                  type: string
                description:
                  description: What the image holds, and when to pick it.
                  type: string
                purpose:
                  description: workbench for interactive work, model-serving for a model server.
                  type: string
                  enum: [workbench, model-serving]
                image:
                  description: The image's reference, with a tag or a digest.
                  type: string
                  minLength: 1
                recommendedAccelerators:
                  description: >-
                    Resource names, such as nvidia.com/gpu. A profile that lists any of them is recommended for the image.
                    Other profiles can still be used.
                  type: array
                  items: {type: string}
                port:
                  description: The port on which the container serves HTTP.
                  type: integer
                  minimum: 1
                  maximum: 65535
                command:
                  description: Replaces the image's entry point, as a container's command does.
                  type: array
                  items: {type: string}
                args:
                  description: The arguments of the entry point, as a container's args.
                  type: array
                  items: {type: string}
                env:
                  description: Environment variables. Everyone who is offered the image can read them, so keep secrets out.
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        description: The variable's name.
                        type: string
                        minLength: 1
                      value:
                        description: The variable's value.
                        type: string
