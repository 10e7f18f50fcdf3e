# Generated from operator/shorttail/api by `make generate`.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpubudgets.shorttail.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: shorttail.dev
  scope: Namespaced
  names:
    kind: GPUBudget
    plural: gpubudgets
    singular: gpubudget
    shortNames:
    - gpub
    categories:
    - shorttail
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Total
      type: string
      jsonPath: .spec.gpus
    - name: In use
      type: string
      jsonPath: .status.inUse
    - name: Spare
      type: string
      jsonPath: .status.spare
    - name: Short
      type: string
      jsonPath: .status.short
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: When idle
      type: string
      jsonPath: .spec.spare
      priority: 1
    schema:
      openAPIV3Schema:
        description: A fixed number of GPUs, which Shorttail shares between the AIDeployments that it
          lists.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A fixed number of GPUs, which Shorttail shares between the AIDeployments that
              it lists.
            properties:
              gpus:
                description: How many GPUs the members may use together.
                maximum: 100000
                minimum: 0
                type: integer
              spare:
                enum:
                - Release
                - Warm
                type: string
                default: Release
                description: What happens to GPUs that no member needs. Release leaves them free. Warm
                  runs extra replicas on them, which are the first to be taken back.
              members:
                description: The AIDeployments that share the GPUs.
                items:
                  description: An AIDeployment, or some of its pools, that takes its GPUs from this budget.
                  properties:
                    name:
                      description: The name of the AIDeployment.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    namespace:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      description: The namespace of the AIDeployment, by default the budget's own. Only
                        a budget in the operator's namespace may name another.
                    variant:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      description: Only the pools of this variant, or this entry of model.workloads, belong
                        to the budget.
                    region:
                      maxLength: 63
                      pattern: ^[a-zA-Z0-9]([-a-zA-Z0-9_.]*[a-zA-Z0-9])?$
                      type: string
                      description: Only the pools in this region belong to the budget.
                    priority:
                      default: 0
                      description: When GPUs are short, members with a lower number are served first.
                      maximum: 999
                      minimum: 0
                      type: integer
                    maxGPUs:
                      maximum: 100000
                      minimum: 0
                      type: integer
                      description: The most GPUs that this member gets, even if its minimum, a window
                        or a pin asks for more.
                  required:
                  - name
                  type: object
                maxItems: 256
                minItems: 1
                type: array
            required:
            - gpus
            - members
            type: object
          status:
            description: Who has the GPUs, and who lacks some.
            properties:
              observedGeneration:
                type: integer
                description: The generation that this status describes.
              conditions:
                description: Ready, MembersValid, MinimumsFit and DemandMet.
                items:
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: Why, in one word.
                      type: string
                    message:
                      description: Why, and what to do about it.
                      type: string
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                    observedGeneration:
                      type: integer
                      description: The generation that the condition describes.
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              reason:
                type: string
                description: What most needs attention, in one word.
              inUse:
                type: integer
                description: GPUs of the members' pods, including pods that are Pending or still draining.
              spare:
                type: integer
                description: 'GPUs that no member needs now. They are free or, with spare: Warm, run warm
                  replicas.'
              short:
                type: string
                description: The members that are short of GPUs, each with the number that it lacks.
              members:
                description: The figures for each entry of spec.members, in the same order.
                items:
                  description: One entry of spec.members. Every figure counts GPUs.
                  properties:
                    namespace:
                      description: The namespace of the AIDeployment.
                      type: string
                    name:
                      description: The name of the AIDeployment.
                      type: string
                    variant:
                      type: string
                      description: The variant that the entry names.
                    region:
                      type: string
                      description: The region that the entry names.
                    inUse:
                      description: GPUs of its pods, including pods that are Pending or still draining.
                      type: integer
                    wanted:
                      description: GPUs that it would use if there were no budget.
                      type: integer
                    granted:
                      description: The part of wanted that it gets.
                      type: integer
                    spare:
                      description: GPUs of the warm replicas that it has beyond what it wants.
                      type: integer
                    short:
                      description: GPUs that it lacks for its minimum, its windows and its present traffic.
                      type: integer
                    note:
                      type: string
                      description: Why it gets less than it wants, or what is wrong with the entry.
                  required:
                  - namespace
                  - name
                  type: object
                type: array
            type: object
