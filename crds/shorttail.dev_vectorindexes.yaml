# Generated from operator/shorttail/api by `make generate`.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: vectorindexes.shorttail.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: shorttail.dev
  scope: Namespaced
  names:
    kind: VectorIndex
    plural: vectorindexes
    singular: vectorindex
    shortNames:
    - vix
    categories:
    - shorttail
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Engine
      type: string
      jsonPath: .spec.engine
    - name: Primary
      type: string
      jsonPath: .status.primaryRegion
    - name: Copies
      type: string
      jsonPath: .status.readyCopies
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A vector store that inference should stay close to.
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
            description: A vector store that inference should stay close to.
            properties:
              engine:
                description: The kind of store.
                enum:
                - pgvector
                - Qdrant
                - Milvus
                - Weaviate
                - Custom
                type: string
              primary:
                description: The copy that takes writes.
                properties:
                  service:
                    description: Its Service, in this namespace. Its regions are those of the ready pods'
                      nodes.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  port:
                    maximum: 65535
                    minimum: 1
                    type: integer
                    description: The Service's port. Defaults to the engine's usual one.
                required: &id001
                - service
                type: object
              copies:
                default: []
                description: Other copies that you run.
                items:
                  description: A copy of the index that you run. It is watched, never edited.
                  properties:
                    service:
                      description: Its Service, in this namespace. Its regions are those of the ready
                        pods' nodes.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    port:
                      maximum: 65535
                      minimum: 1
                      type: integer
                      description: The Service's port. Defaults to the engine's usual one.
                  required: *id001
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - service
                x-kubernetes-list-type: map
            required:
            - engine
            - primary
            type: object
          status:
            description: Where the index can be read.
            properties:
              observedGeneration:
                type: integer
                description: The generation that this status describes.
              conditions:
                description: 'Ready: the primary can be read, and its region is known.'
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
              primaryRegion:
                type: string
                description: Where the primary runs.
              readyCopies:
                type: string
                description: Ready copies out of all, the primary included.
              regions:
                description: The regions with a ready copy.
                items:
                  type: string
                type: array
              copies:
                description: Each copy, the primary first.
                items:
                  properties:
                    service:
                      description: The copy's Service.
                      type: string
                    ready:
                      description: Whether the Service has a ready endpoint.
                      type: boolean
                    regions:
                      description: Where its ready pods run.
                      items:
                        type: string
                      type: array
                  required:
                  - service
                  - ready
                  - regions
                  type: object
                type: array
            type: object
