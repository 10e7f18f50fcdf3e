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
    - name: Lag
      type: string
      jsonPath: .status.worstLag
    - name: Retrieval
      type: string
      jsonPath: .status.retrieval
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.reason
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
                enum:
                - pgvector
                - Qdrant
                - Milvus
                - Weaviate
                - Custom
                type: string
                description: The kind of store, which selects its port, readiness check and metrics.
              primary:
                description: The copy that takes writes.
                properties:
                  service:
                    description: 'Its Service, in this namespace: of type ExternalName for a store outside
                      the cluster.'
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  port:
                    maximum: 65535
                    minimum: 1
                    type: integer
                    description: The Service's port. Defaults to the primary's, the engine's usual one,
                      or its first.
                  region:
                    maxLength: 63
                    pattern: ^[a-zA-Z0-9]([-a-zA-Z0-9_.]*[a-zA-Z0-9])?$
                    type: string
                    description: The region of a store outside the cluster. For any other, Shorttail uses
                      the region of its pods' nodes.
                  metricsService:
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                    description: The Service of an exporter that reports this copy's metrics, if its own
                      pods do not.
                required: &id001
                - service
                type: object
              copies:
                default: []
                description: Other copies that you run.
                items:
                  description: A copy of the index that you run yourself. Shorttail watches it, and never
                    changes it.
                  properties:
                    service:
                      description: 'Its Service, in this namespace: of type ExternalName for a store outside
                        the cluster.'
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    port:
                      maximum: 65535
                      minimum: 1
                      type: integer
                      description: The Service's port. Defaults to the primary's, the engine's usual one,
                        or its first.
                    region:
                      maxLength: 63
                      pattern: ^[a-zA-Z0-9]([-a-zA-Z0-9_.]*[a-zA-Z0-9])?$
                      type: string
                      description: The region of a store outside the cluster. For any other, Shorttail
                        uses the region of its pods' nodes.
                    metricsService:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      description: The Service of an exporter that reports this copy's metrics, if its
                        own pods do not.
                  required: *id001
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - service
                x-kubernetes-list-type: map
              readReplicas:
                description: Copies that Shorttail runs, one in each region that needs one.
                properties:
                  placement:
                    default: FollowInference
                    description: 'Where replicas run: in each allowed region in which an AIDeployment
                      reads this index, unless that region has a copy already.'
                    type: string
                    enum:
                    - FollowInference
                  image:
                    maxLength: 512
                    minLength: 1
                    type: string
                    description: 'For pgvector: an image with the primary''s major version and extensions.'
                  secretName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                    description: 'For pgvector: a Secret with the username and password of a role that
                      may replicate.'
                  args:
                    items:
                      maxLength: 8192
                      type: string
                    maxItems: 128
                    type: array
                    description: 'For pgvector: more arguments for postgres, such as --shared-buffers=4GB.'
                  storage:
                    maxLength: 16
                    pattern: ^[1-9][0-9]*[MGT]i?$
                    type: string
                    description: The size of each new replica's volume, such as 20Gi. The volume is named
                      data.
                  storageClassName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                    description: For each new replica's volume. The cluster's default when left out.
                  port:
                    maximum: 65535
                    minimum: 1
                    type: integer
                    description: Where a replica listens. Defaults to the primary's port.
                  podTemplate:
                    type: object
                    description: The replica's pod or, for pgvector, changes to it. Its containers are
                      given SHORTTAIL_PRIMARY_HOST, SHORTTAIL_PRIMARY_PORT and SHORTTAIL_REGION.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              allowedRegions:
                items:
                  maxLength: 63
                  pattern: ^[a-zA-Z0-9]([-a-zA-Z0-9_.]*[a-zA-Z0-9])?$
                  type: string
                maxItems: 32
                type: array
                description: Where Shorttail may make a copy of the data. Any region when left out.
              maxLag:
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                  rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                description: A copy that is further behind, or whose lag is unknown, is not read. When
                  left out, it is 30s for Shorttail's own pgvector replicas, and other copies are not
                  checked.
              metrics:
                description: Metrics to read in place of the engine's preset.
                properties:
                  searchLatency:
                    properties:
                      name:
                        description: The metric's name; for a histogram, without _bucket.
                        maxLength: 200
                        pattern: ^[a-zA-Z_:][a-zA-Z0-9_:.]*$
                        type: string
                      labels:
                        additionalProperties:
                          maxLength: 256
                          type: string
                        maxProperties: 8
                        type: object
                        x-kubernetes-validations: &id002
                        - message: keys must be Prometheus label names
                          rule: self.all(k, k.matches('^[a-zA-Z_][a-zA-Z0-9_.]*$') && !k.startsWith('__'))
                        description: Label values that its series must have.
                      unit:
                        default: Seconds
                        description: The unit of the histogram's edges.
                        enum: &id003
                        - Seconds
                        - Milliseconds
                        - Microseconds
                        type: string
                    required: &id004
                    - name
                    type: object
                    description: Histogram of searches, exported by the copies or by their clients.
                  lag:
                    properties:
                      name:
                        description: The metric's name; for a histogram, without _bucket.
                        maxLength: 200
                        pattern: ^[a-zA-Z_:][a-zA-Z0-9_:.]*$
                        type: string
                      labels:
                        additionalProperties:
                          maxLength: 256
                          type: string
                        maxProperties: 8
                        type: object
                        x-kubernetes-validations: *id002
                        description: Label values that its series must have.
                      unit:
                        default: Seconds
                        description: The unit of the histogram's edges.
                        enum: *id003
                        type: string
                    required: *id004
                    type: object
                    description: Gauge of how far a copy is behind the primary.
                type: object
            required:
            - engine
            - primary
            type: object
            x-kubernetes-validations:
            - fieldPath: .readReplicas.image
              message: is required for pgvector
              rule: '!has(self.readReplicas) || self.engine != ''pgvector'' || has(self.readReplicas.image)'
            - fieldPath: .readReplicas.secretName
              message: is required for pgvector
              rule: '!has(self.readReplicas) || self.engine != ''pgvector'' || has(self.readReplicas.secretName)'
            - fieldPath: .readReplicas.storage
              message: is required for pgvector
              rule: '!has(self.readReplicas) || self.engine != ''pgvector'' || has(self.readReplicas.storage)'
            - fieldPath: .readReplicas
              message: engines other than pgvector take a podTemplate, and no image, secretName or args
              rule: '!has(self.readReplicas) || self.engine == ''pgvector'' || has(self.readReplicas.podTemplate)
                && !(has(self.readReplicas.image) || has(self.readReplicas.secretName) || has(self.readReplicas.args))'
            - fieldPath: .maxLag
              message: needs metrics.lag, as only pgvector has a preset for it
              rule: '!has(self.maxLag) || self.engine == ''pgvector'' || has(self.metrics) && has(self.metrics.lag)'
            - fieldPath: .maxLag
              message: must be at least 1s
              rule: '!has(self.maxLag) || !self.maxLag.matches(''[a-z]$'') || duration(self.maxLag) >=
                duration(''1s'')'
            - fieldPath: .copies
              message: must not repeat the primary
              rule: self.copies.all(c, c.service != self.primary.service)
          status:
            description: Where the index can be read.
            properties:
              observedGeneration:
                type: integer
                description: The generation that this status describes.
              conditions:
                description: Ready is true if the primary can be read and its region is known. CopiesFresh
                  is true if the other copies can be read too.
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
                description: What most needs attention.
              primaryRegion:
                type: string
                description: Where the primary runs, or last ran.
              readyCopies:
                type: string
                description: Ready copies out of all, the primary included.
              worstLag:
                type: string
                description: The most that a ready copy is behind.
              retrieval:
                type: string
                description: The p95 of all searches.
              regions:
                description: The regions with a usable copy.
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
                      description: Where it runs.
                      items:
                        type: string
                      type: array
                    fresh:
                      type: boolean
                      description: 'Whether it is read: it is ready, and has stayed within maxLag.'
                    lag:
                      type: string
                      description: How far it is behind the primary, rounded up.
                    note:
                      type: string
                      description: Why it is not read.
                  required:
                  - service
                  - ready
                  - regions
                  type: object
                type: array
              readAddresses:
                description: One for each region.
                items:
                  properties:
                    region:
                      description: The region whose clients should use this address.
                      type: string
                    host:
                      description: A DNS name that stays the same, whichever copy it leads to.
                      type: string
                    port:
                      description: Its port.
                      type: integer
                    leadsTo:
                      description: The Service of the copy that new connections reach.
                      type: string
                    retrieval:
                      type: string
                      description: The p95 of this region's searches.
                  required:
                  - region
                  - host
                  - port
                  - leadsTo
                  type: object
                type: array
            type: object
