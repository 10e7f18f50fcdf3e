# Generated from operator/shorttail/api by `make generate`.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: aideployments.shorttail.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: shorttail.dev
  scope: Namespaced
  names:
    kind: AIDeployment
    plural: aideployments
    singular: aideployment
    shortNames:
    - aid
    categories:
    - shorttail
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: SLA
      type: string
      jsonPath: .status.sla.state
    - name: Latency
      type: string
      jsonPath: .status.sla.latency
    - name: Target
      type: string
      jsonPath: .status.sla.target
    - name: Replicas
      type: string
      jsonPath: .status.replicas.display
    - name: Shifted
      type: string
      jsonPath: .status.shifted
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Mode
      type: string
      jsonPath: .spec.mode
      priority: 1
    - name: Req/s
      type: string
      jsonPath: .status.requestsPerSecond
      priority: 1
    - name: Samples
      type: string
      jsonPath: .status.sla.objectives[0].samples
      priority: 1
    - name: Compliance
      type: string
      jsonPath: .status.sla.objectives[0].compliancePercent
      priority: 1
    - name: Next
      type: string
      jsonPath: .status.next
      priority: 1
    schema:
      openAPIV3Schema:
        description: An inference service and the latency that it must hold.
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
            description: An inference service and the latency that it must hold.
            properties:
              mode:
                default: Enforce
                description: Enforce carries out Shorttail's decisions. Observe only shows them in this
                  resource's status.
                enum:
                - Enforce
                - Observe
                type: string
              sla:
                description: What the service promises.
                properties:
                  objectives:
                    description: The promises about latency and errors. The first one fills the LATENCY
                      and TARGET columns of kubectl get.
                    items:
                      description: One promise, such as p95 time to first token under 750ms.
                      properties:
                        metric:
                          enum:
                          - TimeToFirstToken
                          - InterTokenLatency
                          - OutputTokensPerSecond
                          - EndToEnd
                          - ErrorRate
                          - Histogram
                          type: string
                          description: What is measured. InterTokenLatency counts every gap between two
                            tokens; OutputTokensPerSecond takes each request's own average.
                        percentile:
                          default: 95
                          description: The share of requests, in percent, that must meet the target. ErrorRate
                            ignores it.
                          exclusiveMaximum: true
                          exclusiveMinimum: true
                          type: number
                          minimum: 0
                          maximum: 100
                        target:
                          maxLength: 24
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                            rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                          description: The longest acceptable time, such as 750ms. If it is not one of
                            the histogram's bucket edges, the verdict can be Uncertain.
                        minTokensPerSecond:
                          exclusiveMinimum: true
                          type: number
                          description: 'For OutputTokensPerSecond: the slowest acceptable stream.'
                          minimum: 0
                        maxErrorPercent:
                          exclusiveMaximum: true
                          exclusiveMinimum: true
                          type: number
                          description: 'For ErrorRate: the share of requests, in percent, that may fail.'
                          minimum: 0
                          maximum: 100
                        histogram:
                          maxLength: 200
                          pattern: ^[a-zA-Z_:][a-zA-Z0-9_:.]*$
                          type: string
                          description: 'For the metric Histogram: the name of a Prometheus histogram in
                            this namespace, without its _bucket suffix.'
                        labels:
                          additionalProperties:
                            maxLength: 256
                            type: string
                          maxProperties: 8
                          type: object
                          x-kubernetes-validations:
                          - message: keys must be Prometheus label names
                            rule: self.all(k, k.matches('^[a-zA-Z_][a-zA-Z0-9_.]*$') && !k.startsWith('__'))
                          description: Label values that the named histogram's series must have.
                        unit:
                          enum:
                          - Seconds
                          - Milliseconds
                          - Microseconds
                          type: string
                          description: The unit of the named histogram's edges. Seconds when left out.
                        action:
                          enum:
                          - Enforce
                          - Report
                          type: string
                          description: Enforce lets a breach of this objective move traffic. Report only
                            shows the verdict. The default is Enforce, except for EndToEnd, which depends
                            mostly on the length of the answer.
                      required:
                      - metric
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .target
                        message: is required, except that ErrorRate takes maxErrorPercent instead and
                          OutputTokensPerSecond takes minTokensPerSecond
                        rule: has(self.target) == !(self.metric in ['ErrorRate', 'OutputTokensPerSecond'])
                      - fieldPath: .target
                        message: must be above zero
                        rule: '!has(self.target) || self.target.matches(''[1-9]'')'
                      - fieldPath: .minTokensPerSecond
                        message: is required for OutputTokensPerSecond, and allowed only there
                        rule: has(self.minTokensPerSecond) == (self.metric == 'OutputTokensPerSecond')
                      - fieldPath: .maxErrorPercent
                        message: is required for ErrorRate, and allowed only there
                        rule: has(self.maxErrorPercent) == (self.metric == 'ErrorRate')
                      - fieldPath: .histogram
                        message: is required for Histogram, and allowed only there
                        rule: has(self.histogram) == (self.metric == 'Histogram')
                      - fieldPath: .histogram
                        message: labels and unit describe a named histogram
                        rule: has(self.histogram) || !(has(self.labels) || has(self.unit))
                    maxItems: 8
                    minItems: 1
                    type: array
                  window:
                    default: 2m
                    description: How far back each objective is judged. Shorttail uses at least four scrape
                      intervals.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                      rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                  compliancePeriod:
                    default: 24h
                    description: The period over which status reports compliance and the error budget.
                    maxLength: 4
                    type: string
                    x-kubernetes-validations:
                    - message: must be whole hours or days, up to 720h or 31d
                      rule: self.matches(r'^(([1-9]|[1-9][0-9]|[1-6][0-9]{2}|7[01][0-9]|720)h|([1-9]|[12][0-9]|3[01])d)$')
                  budget:
                    description: A limit on the whole wait for the first token, by stage. Shorttail only
                      reports on it.
                    properties:
                      target:
                        description: The longest acceptable wait for the first token, all stages included.
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                          rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                      percentile:
                        default: 95
                        description: The percentile at which stages are judged.
                        exclusiveMaximum: true
                        exclusiveMinimum: true
                        type: number
                        minimum: 0
                        maximum: 100
                      stages:
                        description: The stages before the model, in order.
                        items:
                          description: Something that the user waits for before the model's first token.
                          properties:
                            name:
                              description: The stage's name in status.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            target:
                              description: The longest acceptable time for this stage.
                              maxLength: 24
                              type: string
                              x-kubernetes-validations:
                              - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                                rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                            histogram:
                              maxLength: 200
                              pattern: ^[a-zA-Z_:][a-zA-Z0-9_:.]*$
                              type: string
                              description: The histogram in this namespace that times the stage, without
                                its _bucket suffix. A stage named retrieval defaults to the search latency
                                of spec.retrieval's index.
                            labels:
                              additionalProperties:
                                maxLength: 256
                                type: string
                              maxProperties: 8
                              type: object
                              x-kubernetes-validations:
                              - message: keys must be Prometheus label names
                                rule: self.all(k, k.matches('^[a-zA-Z_][a-zA-Z0-9_.]*$') && !k.startsWith('__'))
                              description: Label values that the histogram's series must have.
                            unit:
                              default: Seconds
                              description: The unit of the histogram's edges.
                              enum:
                              - Seconds
                              - Milliseconds
                              - Microseconds
                              type: string
                            parallelWith:
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                              description: Another stage that runs at the same time, so that only the
                                slower one counts.
                          required:
                          - name
                          - target
                          type: object
                          x-kubernetes-validations:
                          - fieldPath: .target
                            message: must be above zero
                            rule: '!has(self.target) || self.target.matches(''[1-9]'')'
                        maxItems: 12
                        minItems: 1
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    required:
                    - target
                    - stages
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .target
                      message: must be above zero
                      rule: '!has(self.target) || self.target.matches(''[1-9]'')'
                    - fieldPath: .stages
                      message: parallelWith must name another stage
                      rule: self.stages.all(s, !has(s.parallelWith) || self.stages.exists(o, o.name ==
                        s.parallelWith && o.name != s.name))
                    - fieldPath: .stages
                      message: the name model is reserved
                      rule: self.stages.all(s, s.name != 'model')
                required:
                - objectives
                type: object
                x-kubernetes-validations:
                - fieldPath: .window
                  message: must be between 5s and 1h
                  rule: '!self.window.matches(''[a-z]$'') || duration(self.window) >= duration(''5s'')
                    && duration(self.window) <= duration(''1h'')'
              model:
                description: The model. Give image for Shorttail to run its pods, or else existing or
                  workloads.
                properties:
                  engine:
                    enum: &id009
                    - vLLM
                    - SGLang
                    - TGI
                    - Triton
                    - llama.cpp
                    - OpenTelemetry
                    - Custom
                    type: string
                    description: The model server, which selects the metrics to read and how its pods
                      are started.
                  name:
                    maxLength: 512
                    minLength: 1
                    type: string
                    description: The name that clients send in the model field of a request. The default
                      is source.
                  image:
                    maxLength: 512
                    minLength: 1
                    type: string
                    description: The engine's container image.
                  source:
                    maxLength: 512
                    minLength: 1
                    type: string
                    description: 'The model to load: a Hugging Face repository, or a path in the container.'
                  command:
                    items:
                      maxLength: 8192
                      type: string
                    maxItems: 32
                    minItems: 1
                    type: array
                    description: Replaces the command that starts the engine.
                  args:
                    items:
                      maxLength: 8192
                      type: string
                    maxItems: 128
                    type: array
                    description: More arguments for the engine.
                  port:
                    maximum: 65535
                    minimum: 1
                    type: integer
                    description: The port of the engine and of each pool's Service. Defaults to the engine's
                      usual one.
                  healthPath:
                    maxLength: 256
                    pattern: ^/\S*$
                    type: string
                    description: The path that answers 200 once the model is loaded. Defaults to the engine's
                      usual one.
                  gpus:
                    maximum: 64
                    minimum: 0
                    type: integer
                    description: GPUs for each replica. If it is left out, the pods ask for no GPU.
                  gpuResourceName:
                    default: nvidia.com/gpu
                    description: The name of the Kubernetes extended resource that stands for one GPU.
                    maxLength: 512
                    minLength: 1
                    type: string
                  startupTimeout:
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                      rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                    description: How long a pod may take to load and warm up before it is restarted. 30m
                      when left out.
                  drain:
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                      rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                    description: How long a pod that is being removed may take to finish its streams.
                      The default is 2m.
                  gracefulShutdown:
                    type: boolean
                    description: Whether the engine finishes its streams on SIGTERM. If false, it gets
                      the signal only when drain is over, and vLLM gets no --shutdown-timeout. When left
                      out, it is true for SGLang, and for vLLM unless the image's tag is before v0.18.
                  rollout:
                    enum:
                    - Surge
                    - ReplaceFirst
                    type: string
                    description: How pods are replaced after an edit. Surge, the default, starts a new
                      pod before it removes an old one, and needs free GPUs. ReplaceFirst removes one
                      first, so a pool with one replica is down meanwhile.
                  cache:
                    description: A volume that keeps downloaded weights and compiled kernels between starts.
                    properties:
                      claimName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                        description: A PersistentVolumeClaim that every replica can mount.
                      hostPath:
                        maxLength: 256
                        pattern: ^/\S*$
                        type: string
                        description: A directory on each node, which also suits pools in several regions.
                    type: object
                    x-kubernetes-validations: &id010
                    - fieldPath: .claimName
                      message: give claimName or hostPath
                      rule: has(self.claimName) != has(self.hostPath)
                  huggingFaceToken:
                    properties:
                      name:
                        description: The name of a Secret in this namespace. The pods read it, and the
                          operator does not.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      key:
                        default: token
                        description: The key in the Secret.
                        maxLength: 512
                        minLength: 1
                        type: string
                    required: &id011
                    - name
                    type: object
                    description: A Secret with a Hugging Face token, for gated and private models.
                  podTemplate:
                    type: object
                    description: Changes to the pod template that Shorttail generates. List entries are
                      merged by name, and the engine's container is named engine.
                    x-kubernetes-preserve-unknown-fields: true
                  existing:
                    items:
                      description: A Deployment of your own. Shorttail changes only its number of replicas.
                      properties:
                        deployment:
                          description: The Deployment, in this namespace.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        service:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                          description: The Service in front of its pods.
                        port:
                          maximum: 65535
                          minimum: 1
                          type: integer
                          description: The Service's port.
                        region:
                          maxLength: 63
                          pattern: ^[a-zA-Z0-9]([-a-zA-Z0-9_.]*[a-zA-Z0-9])?$
                          type: string
                          description: The region in which its pods run.
                        backendRef:
                          description: A backend for the route to use instead of the pool's Service, such
                            as an InferencePool.
                          properties:
                            group:
                              default: ''
                              description: Its API group. Empty for a Service.
                              maxLength: 253
                              pattern: ^[-a-z0-9.]*$
                              type: string
                            kind:
                              default: Service
                              description: Its kind.
                              maxLength: 63
                              pattern: ^[A-Za-z][A-Za-z0-9]*$
                              type: string
                            name:
                              description: Its name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            namespace:
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                              description: Its namespace, which then needs a ReferenceGrant. Defaults
                                to this one.
                            port:
                              maximum: 65535
                              minimum: 1
                              type: integer
                              description: Its port.
                          required: &id001
                          - name
                          type: object
                          x-kubernetes-validations: &id002
                          - fieldPath: .port
                            message: is required for a Service
                            rule: has(self.port) || self.kind != 'Service'
                      required: &id012
                      - deployment
                      type: object
                      x-kubernetes-validations: &id013
                      - fieldPath: .service
                        message: give service or backendRef
                        rule: has(self.service) || has(self.backendRef)
                      - fieldPath: .port
                        message: goes together with service
                        rule: has(self.service) == has(self.port)
                    maxItems: 16
                    minItems: 1
                    type: array
                    description: Deployments that you already run, one for each region.
                    x-kubernetes-list-map-keys:
                    - deployment
                    x-kubernetes-list-type: map
                  workloads:
                    items:
                      description: A workload of your own. Shorttail changes only its number of replicas.
                      properties:
                        name:
                          description: The pool's name in status, metrics and annotations.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        scaleTargetRef:
                          description: Anything in this namespace that has a /scale subresource with a
                            selector.
                          properties:
                            apiVersion:
                              description: The workload's API group and version, such as apps/v1.
                              maxLength: 317
                              pattern: ^([a-z0-9][-a-z0-9.]*/)?[a-z][a-z0-9]*$
                              type: string
                            kind:
                              description: 'The workload''s kind: Deployment, StatefulSet or LeaderWorkerSet.
                                Any other kind needs the Helm value rbac.scaleTargets.'
                              maxLength: 63
                              pattern: ^[A-Za-z][A-Za-z0-9]*$
                              type: string
                            name:
                              description: The workload's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required: &id014
                          - apiVersion
                          - kind
                          - name
                          type: object
                        service:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                          description: The Service in front of the pods that take requests.
                        port:
                          maximum: 65535
                          minimum: 1
                          type: integer
                          description: The Service's port.
                        region:
                          maxLength: 63
                          pattern: ^[a-zA-Z0-9]([-a-zA-Z0-9_.]*[a-zA-Z0-9])?$
                          type: string
                          description: 'The region in which its pods run. Several workloads in one region
                            are treated as variants: alternatives that are filled by priority.'
                        priority:
                          default: 0
                          description: The order in which the workloads of a region are filled. The lowest
                            number comes first, and those with the same number share the load.
                          maximum: 100
                          minimum: 0
                          type: integer
                        capacity:
                          description: What one of its replicas can serve. Defaults to model.capacity.
                          properties:
                            requestsPerSecond:
                              exclusiveMinimum: true
                              type: number
                              description: The requests a second that one replica can serve.
                              minimum: 0
                            concurrency:
                              maximum: 100000
                              minimum: 1
                              type: integer
                              description: How many requests one pod can run at once. frontDoor.queue
                                never sends it more.
                          type: object
                          x-kubernetes-validations: &id003
                          - fieldPath: .requestsPerSecond
                            message: give this, or concurrency
                            rule: has(self.requestsPerSecond) || has(self.concurrency)
                        minReplicas:
                          maximum: 1000
                          minimum: 0
                          type: integer
                          description: The fewest replicas of this workload. The default is 0 if Shorttail
                            can move its traffic to another, and otherwise 1.
                        maxReplicas:
                          maximum: 1000
                          minimum: 1
                          type: integer
                          description: The most replicas of this workload.
                        backendRef:
                          description: A backend for the route to use instead of the pool's Service, such
                            as an InferencePool.
                          properties:
                            group:
                              default: ''
                              description: Its API group. Empty for a Service.
                              maxLength: 253
                              pattern: ^[-a-z0-9.]*$
                              type: string
                            kind:
                              default: Service
                              description: Its kind.
                              maxLength: 63
                              pattern: ^[A-Za-z][A-Za-z0-9]*$
                              type: string
                            name:
                              description: Its name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            namespace:
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                              description: Its namespace, which then needs a ReferenceGrant. Defaults
                                to this one.
                            port:
                              maximum: 65535
                              minimum: 1
                              type: integer
                              description: Its port.
                          required: *id001
                          type: object
                          x-kubernetes-validations: *id002
                      required: &id015
                      - name
                      - scaleTargetRef
                      type: object
                      x-kubernetes-validations: &id016
                      - fieldPath: .service
                        message: give service or backendRef
                        rule: has(self.service) || has(self.backendRef)
                      - fieldPath: .port
                        message: goes together with service
                        rule: has(self.service) == has(self.port)
                      - fieldPath: .minReplicas
                        message: must not be above maxReplicas
                        rule: '!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <=
                          self.maxReplicas'
                    maxItems: 16
                    minItems: 1
                    type: array
                    description: Workloads of any kind that you already run, such as a StatefulSet or
                      a LeaderWorkerSet.
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  variants:
                    items:
                      description: 'One kind of hardware that the model runs on: a GPU type, a spot group
                        or a zone.'
                      properties:
                        name:
                          description: The variant's name, which becomes part of the names of its Deployments.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        priority:
                          default: 0
                          description: The order in which the variants of a region are filled. The lowest
                            number comes first, and those with the same number share the load.
                          maximum: 100
                          minimum: 0
                          type: integer
                        nodeSelector:
                          additionalProperties:
                            maxLength: 63
                            type: string
                          maxProperties: 16
                          type: object
                          description: The labels of the nodes that its pods run on.
                        gpus:
                          maximum: 64
                          minimum: 0
                          type: integer
                          description: GPUs for each replica of this variant, instead of model.gpus.
                        gpuResourceName:
                          maxLength: 512
                          minLength: 1
                          type: string
                          description: The extended resource for this variant, instead of model.gpuResourceName.
                        args:
                          items:
                            maxLength: 8192
                            type: string
                          maxItems: 32
                          type: array
                          description: More arguments for the engine, after model.args.
                        podTemplate:
                          type: object
                          description: Changes to the pod template for this variant, applied after model.podTemplate.
                          x-kubernetes-preserve-unknown-fields: true
                        capacity:
                          description: What one of its replicas can serve. Defaults to model.capacity.
                          properties:
                            requestsPerSecond:
                              exclusiveMinimum: true
                              type: number
                              description: The requests a second that one replica can serve.
                              minimum: 0
                            concurrency:
                              maximum: 100000
                              minimum: 1
                              type: integer
                              description: How many requests one pod can run at once. frontDoor.queue
                                never sends it more.
                          type: object
                          x-kubernetes-validations: *id003
                        minReplicas:
                          default: 0
                          description: The fewest replicas of this variant in each region.
                          maximum: 1000
                          minimum: 0
                          type: integer
                        maxReplicas:
                          maximum: 1000
                          minimum: 1
                          type: integer
                          description: The most replicas of this variant in each region.
                      required: &id017
                      - name
                      type: object
                      x-kubernetes-validations: &id018
                      - fieldPath: .minReplicas
                        message: must not be above maxReplicas
                        rule: '!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <=
                          self.maxReplicas'
                    maxItems: 16
                    minItems: 1
                    type: array
                    description: The kinds of hardware to run on, such as GPU types. Each gets a Deployment
                      of its own in each region.
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  replicas:
                    description: Replicas in total, over all regions.
                    properties:
                      min:
                        default: 1
                        description: The fewest replicas. With 0, a scheduled window or frontDoor.hold
                          must start the first one.
                        maximum: 1000
                        minimum: 0
                        type: integer
                      max:
                        description: The most replicas.
                        maximum: 1000
                        minimum: 0
                        type: integer
                    required: &id019
                    - max
                    type: object
                    x-kubernetes-validations: &id020
                    - fieldPath: .min
                      message: must not be above max
                      rule: self.min <= self.max
                  capacity:
                    description: What one replica can serve within the SLA. Shorttail learns what you
                      leave out.
                    properties:
                      requestsPerSecond:
                        exclusiveMinimum: true
                        type: number
                        description: The requests a second that one replica can serve.
                        minimum: 0
                      concurrency:
                        maximum: 100000
                        minimum: 1
                        type: integer
                        description: How many requests one pod can run at once. frontDoor.queue never
                          sends it more.
                    type: object
                    x-kubernetes-validations: *id003
                  metrics:
                    description: Metrics to read instead of the engine's usual ones. With Custom, they
                      are the only ones.
                    properties:
                      timeToFirstToken:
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
                            x-kubernetes-validations: &id004
                            - message: keys must be Prometheus label names
                              rule: self.all(k, k.matches('^[a-zA-Z_][a-zA-Z0-9_.]*$') && !k.startsWith('__'))
                            description: Label values that its series must have.
                          unit:
                            default: Seconds
                            description: The unit of the histogram's edges.
                            enum: &id005
                            - Seconds
                            - Milliseconds
                            - Microseconds
                            type: string
                        required: &id006
                        - name
                        type: object
                        description: Histogram of the wait for the first token.
                      interTokenLatency:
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
                            x-kubernetes-validations: *id004
                            description: Label values that its series must have.
                          unit:
                            default: Seconds
                            description: The unit of the histogram's edges.
                            enum: *id005
                            type: string
                        required: *id006
                        type: object
                        description: Histogram of each gap between tokens.
                      timePerOutputToken:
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
                            x-kubernetes-validations: *id004
                            description: Label values that its series must have.
                          unit:
                            default: Seconds
                            description: The unit of the histogram's edges.
                            enum: *id005
                            type: string
                        required: *id006
                        type: object
                        description: Histogram of each request's mean time per output token.
                      endToEnd:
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
                            x-kubernetes-validations: *id004
                            description: Label values that its series must have.
                          unit:
                            default: Seconds
                            description: The unit of the histogram's edges.
                            enum: *id005
                            type: string
                        required: *id006
                        type: object
                        description: Histogram of whole requests.
                      requests:
                        description: Counter of finished requests, whatever their outcome.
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
                            x-kubernetes-validations: &id007
                            - message: keys must be Prometheus label names
                              rule: self.all(k, k.matches('^[a-zA-Z_][a-zA-Z0-9_.]*$') && !k.startsWith('__'))
                            description: Label values that its series must have.
                        required: &id008
                        - name
                        type: object
                      errors:
                        description: Counter of failed requests.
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
                            x-kubernetes-validations: *id007
                            description: Label values that its series must have.
                        required: *id008
                        type: object
                      cancelled:
                        description: Counter of requests that the client gave up on.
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
                            x-kubernetes-validations: *id007
                            description: Label values that its series must have.
                        required: *id008
                        type: object
                      running:
                        description: Gauge of requests being served.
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
                            x-kubernetes-validations: *id007
                            description: Label values that its series must have.
                        required: *id008
                        type: object
                      waiting:
                        description: Gauge of queued requests.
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
                            x-kubernetes-validations: *id007
                            description: Label values that its series must have.
                        required: *id008
                        type: object
                      progress:
                        description: Counter that rises whenever the engine does work. A pod that has
                          requests while this stands still is stalled.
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
                            x-kubernetes-validations: *id007
                            description: Label values that its series must have.
                        required: *id008
                        type: object
                      promptTokens:
                        description: Counter of prompt tokens.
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
                            x-kubernetes-validations: *id007
                            description: Label values that its series must have.
                        required: *id008
                        type: object
                      outputTokens:
                        description: Counter of output tokens.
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
                            x-kubernetes-validations: *id007
                            description: Label values that its series must have.
                        required: *id008
                        type: object
                    type: object
                  bucketEdges:
                    description: Histogram edges that replace the engine's own. Changing them restarts
                      the pods.
                    properties:
                      timeToFirstToken:
                        items:
                          maxLength: 24
                          type: string
                          x-kubernetes-validations: &id021
                          - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                            rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                        maxItems: 40
                        minItems: 1
                        type: array
                        description: Edges for time to first token.
                      interTokenLatency:
                        items:
                          maxLength: 24
                          type: string
                          x-kubernetes-validations: &id022
                          - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                            rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                        maxItems: 40
                        minItems: 1
                        type: array
                        description: Edges for inter-token latency and time per output token.
                      endToEnd:
                        items:
                          maxLength: 24
                          type: string
                          x-kubernetes-validations: &id023
                          - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                            rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                        maxItems: 40
                        minItems: 1
                        type: array
                        description: Edges for end-to-end time.
                    type: object
                required:
                - engine
                - replicas
                type: object
                x-kubernetes-validations:
                - fieldPath: .image
                  message: give exactly one of image and existing, or else workloads
                  rule: '[has(self.image), has(self.existing), has(self.workloads)].exists_one(x, x)'
                - fieldPath: .source
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.source)
                - fieldPath: .command
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.command)
                - fieldPath: .args
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.args)
                - fieldPath: .port
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.port)
                - fieldPath: .healthPath
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.healthPath)
                - fieldPath: .gpus
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.gpus)
                - fieldPath: .bucketEdges
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.bucketEdges)
                - fieldPath: .startupTimeout
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.startupTimeout)
                - fieldPath: .drain
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.drain)
                - fieldPath: .gracefulShutdown
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.gracefulShutdown)
                - fieldPath: .rollout
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.rollout)
                - fieldPath: .cache
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.cache)
                - fieldPath: .huggingFaceToken
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.huggingFaceToken)
                - fieldPath: .podTemplate
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.podTemplate)
                - fieldPath: .variants
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.variants)
                - fieldPath: .source
                  message: is required for vLLM, SGLang and llama.cpp; other engines take command and
                    args
                  rule: '!has(self.image) || has(self.source) == (self.engine in [''vLLM'', ''SGLang'',
                    ''llama.cpp''])'
                - fieldPath: .bucketEdges
                  message: only vLLM and SGLang take bucket edges
                  rule: '!has(self.bucketEdges) || self.engine in [''vLLM'', ''SGLang'']'
                - fieldPath: .existing
                  message: a region has one Deployment
                  rule: '!has(self.existing) || self.existing.all(a, !has(a.region) || self.existing.exists_one(b,
                    has(b.region) && b.region == a.region))'
                - fieldPath: .workloads
                  message: two entries have the same scaleTargetRef
                  rule: '!has(self.workloads) || self.workloads.all(a, self.workloads.exists_one(b, a.scaleTargetRef.name
                    == b.scaleTargetRef.name && a.scaleTargetRef.kind == b.scaleTargetRef.kind))'
                - fieldPath: .name
                  message: SGLang does not start with a colon in the name that it serves
                  optionalOldSelf: true
                  rule: 'oldSelf.hasValue() || (self.engine != ''SGLang'' || !has(self.source) || !(has(self.name)
                    ? self.name : self.source).contains('':''))'
                - fieldPath: .name
                  message: SGLang does not start with a colon in the name that it serves
                  rule: '(self.engine != ''SGLang'' || !has(self.source) || !(has(self.name) ? self.name
                    : self.source).contains('':'')) || !(oldSelf.engine != ''SGLang'' || !has(oldSelf.source)
                    || !(has(oldSelf.name) ? oldSelf.name : oldSelf.source).contains('':''))'
              fallback:
                description: A smaller model for what the main one has no room for. It must serve the
                  same name.
                properties:
                  engine:
                    enum: *id009
                    type: string
                    description: The model server, which selects the metrics to read and how its pods
                      are started.
                  name:
                    maxLength: 512
                    minLength: 1
                    type: string
                    description: The name that clients send in the model field of a request. The default
                      is source.
                  image:
                    maxLength: 512
                    minLength: 1
                    type: string
                    description: The engine's container image.
                  source:
                    maxLength: 512
                    minLength: 1
                    type: string
                    description: 'The model to load: a Hugging Face repository, or a path in the container.'
                  command:
                    items:
                      maxLength: 8192
                      type: string
                    maxItems: 32
                    minItems: 1
                    type: array
                    description: Replaces the command that starts the engine.
                  args:
                    items:
                      maxLength: 8192
                      type: string
                    maxItems: 128
                    type: array
                    description: More arguments for the engine.
                  port:
                    maximum: 65535
                    minimum: 1
                    type: integer
                    description: The port of the engine and of each pool's Service. Defaults to the engine's
                      usual one.
                  healthPath:
                    maxLength: 256
                    pattern: ^/\S*$
                    type: string
                    description: The path that answers 200 once the model is loaded. Defaults to the engine's
                      usual one.
                  gpus:
                    maximum: 64
                    minimum: 0
                    type: integer
                    description: GPUs for each replica. If it is left out, the pods ask for no GPU.
                  gpuResourceName:
                    default: nvidia.com/gpu
                    description: The name of the Kubernetes extended resource that stands for one GPU.
                    maxLength: 512
                    minLength: 1
                    type: string
                  startupTimeout:
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                      rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                    description: How long a pod may take to load and warm up before it is restarted. 30m
                      when left out.
                  drain:
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                      rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                    description: How long a pod that is being removed may take to finish its streams.
                      The default is 2m.
                  gracefulShutdown:
                    type: boolean
                    description: Whether the engine finishes its streams on SIGTERM. If false, it gets
                      the signal only when drain is over, and vLLM gets no --shutdown-timeout. When left
                      out, it is true for SGLang, and for vLLM unless the image's tag is before v0.18.
                  rollout:
                    enum:
                    - Surge
                    - ReplaceFirst
                    type: string
                    description: How pods are replaced after an edit. Surge, the default, starts a new
                      pod before it removes an old one, and needs free GPUs. ReplaceFirst removes one
                      first, so a pool with one replica is down meanwhile.
                  cache:
                    description: A volume that keeps downloaded weights and compiled kernels between starts.
                    properties:
                      claimName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                        description: A PersistentVolumeClaim that every replica can mount.
                      hostPath:
                        maxLength: 256
                        pattern: ^/\S*$
                        type: string
                        description: A directory on each node, which also suits pools in several regions.
                    type: object
                    x-kubernetes-validations: *id010
                  huggingFaceToken:
                    properties:
                      name:
                        description: The name of a Secret in this namespace. The pods read it, and the
                          operator does not.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      key:
                        default: token
                        description: The key in the Secret.
                        maxLength: 512
                        minLength: 1
                        type: string
                    required: *id011
                    type: object
                    description: A Secret with a Hugging Face token, for gated and private models.
                  podTemplate:
                    type: object
                    description: Changes to the pod template that Shorttail generates. List entries are
                      merged by name, and the engine's container is named engine.
                    x-kubernetes-preserve-unknown-fields: true
                  existing:
                    items:
                      description: A Deployment of your own. Shorttail changes only its number of replicas.
                      properties:
                        deployment:
                          description: The Deployment, in this namespace.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        service:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                          description: The Service in front of its pods.
                        port:
                          maximum: 65535
                          minimum: 1
                          type: integer
                          description: The Service's port.
                        region:
                          maxLength: 63
                          pattern: ^[a-zA-Z0-9]([-a-zA-Z0-9_.]*[a-zA-Z0-9])?$
                          type: string
                          description: The region in which its pods run.
                        backendRef:
                          description: A backend for the route to use instead of the pool's Service, such
                            as an InferencePool.
                          properties:
                            group:
                              default: ''
                              description: Its API group. Empty for a Service.
                              maxLength: 253
                              pattern: ^[-a-z0-9.]*$
                              type: string
                            kind:
                              default: Service
                              description: Its kind.
                              maxLength: 63
                              pattern: ^[A-Za-z][A-Za-z0-9]*$
                              type: string
                            name:
                              description: Its name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            namespace:
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                              description: Its namespace, which then needs a ReferenceGrant. Defaults
                                to this one.
                            port:
                              maximum: 65535
                              minimum: 1
                              type: integer
                              description: Its port.
                          required: *id001
                          type: object
                          x-kubernetes-validations: *id002
                      required: *id012
                      type: object
                      x-kubernetes-validations: *id013
                    maxItems: 16
                    minItems: 1
                    type: array
                    description: Deployments that you already run, one for each region.
                    x-kubernetes-list-map-keys:
                    - deployment
                    x-kubernetes-list-type: map
                  workloads:
                    items:
                      description: A workload of your own. Shorttail changes only its number of replicas.
                      properties:
                        name:
                          description: The pool's name in status, metrics and annotations.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        scaleTargetRef:
                          description: Anything in this namespace that has a /scale subresource with a
                            selector.
                          properties:
                            apiVersion:
                              description: The workload's API group and version, such as apps/v1.
                              maxLength: 317
                              pattern: ^([a-z0-9][-a-z0-9.]*/)?[a-z][a-z0-9]*$
                              type: string
                            kind:
                              description: 'The workload''s kind: Deployment, StatefulSet or LeaderWorkerSet.
                                Any other kind needs the Helm value rbac.scaleTargets.'
                              maxLength: 63
                              pattern: ^[A-Za-z][A-Za-z0-9]*$
                              type: string
                            name:
                              description: The workload's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required: *id014
                          type: object
                        service:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                          description: The Service in front of the pods that take requests.
                        port:
                          maximum: 65535
                          minimum: 1
                          type: integer
                          description: The Service's port.
                        region:
                          maxLength: 63
                          pattern: ^[a-zA-Z0-9]([-a-zA-Z0-9_.]*[a-zA-Z0-9])?$
                          type: string
                          description: 'The region in which its pods run. Several workloads in one region
                            are treated as variants: alternatives that are filled by priority.'
                        priority:
                          default: 0
                          description: The order in which the workloads of a region are filled. The lowest
                            number comes first, and those with the same number share the load.
                          maximum: 100
                          minimum: 0
                          type: integer
                        capacity:
                          description: What one of its replicas can serve. Defaults to model.capacity.
                          properties:
                            requestsPerSecond:
                              exclusiveMinimum: true
                              type: number
                              description: The requests a second that one replica can serve.
                              minimum: 0
                            concurrency:
                              maximum: 100000
                              minimum: 1
                              type: integer
                              description: How many requests one pod can run at once. frontDoor.queue
                                never sends it more.
                          type: object
                          x-kubernetes-validations: *id003
                        minReplicas:
                          maximum: 1000
                          minimum: 0
                          type: integer
                          description: The fewest replicas of this workload. The default is 0 if Shorttail
                            can move its traffic to another, and otherwise 1.
                        maxReplicas:
                          maximum: 1000
                          minimum: 1
                          type: integer
                          description: The most replicas of this workload.
                        backendRef:
                          description: A backend for the route to use instead of the pool's Service, such
                            as an InferencePool.
                          properties:
                            group:
                              default: ''
                              description: Its API group. Empty for a Service.
                              maxLength: 253
                              pattern: ^[-a-z0-9.]*$
                              type: string
                            kind:
                              default: Service
                              description: Its kind.
                              maxLength: 63
                              pattern: ^[A-Za-z][A-Za-z0-9]*$
                              type: string
                            name:
                              description: Its name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            namespace:
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                              description: Its namespace, which then needs a ReferenceGrant. Defaults
                                to this one.
                            port:
                              maximum: 65535
                              minimum: 1
                              type: integer
                              description: Its port.
                          required: *id001
                          type: object
                          x-kubernetes-validations: *id002
                      required: *id015
                      type: object
                      x-kubernetes-validations: *id016
                    maxItems: 16
                    minItems: 1
                    type: array
                    description: Workloads of any kind that you already run, such as a StatefulSet or
                      a LeaderWorkerSet.
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  variants:
                    items:
                      description: 'One kind of hardware that the model runs on: a GPU type, a spot group
                        or a zone.'
                      properties:
                        name:
                          description: The variant's name, which becomes part of the names of its Deployments.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        priority:
                          default: 0
                          description: The order in which the variants of a region are filled. The lowest
                            number comes first, and those with the same number share the load.
                          maximum: 100
                          minimum: 0
                          type: integer
                        nodeSelector:
                          additionalProperties:
                            maxLength: 63
                            type: string
                          maxProperties: 16
                          type: object
                          description: The labels of the nodes that its pods run on.
                        gpus:
                          maximum: 64
                          minimum: 0
                          type: integer
                          description: GPUs for each replica of this variant, instead of model.gpus.
                        gpuResourceName:
                          maxLength: 512
                          minLength: 1
                          type: string
                          description: The extended resource for this variant, instead of model.gpuResourceName.
                        args:
                          items:
                            maxLength: 8192
                            type: string
                          maxItems: 32
                          type: array
                          description: More arguments for the engine, after model.args.
                        podTemplate:
                          type: object
                          description: Changes to the pod template for this variant, applied after model.podTemplate.
                          x-kubernetes-preserve-unknown-fields: true
                        capacity:
                          description: What one of its replicas can serve. Defaults to model.capacity.
                          properties:
                            requestsPerSecond:
                              exclusiveMinimum: true
                              type: number
                              description: The requests a second that one replica can serve.
                              minimum: 0
                            concurrency:
                              maximum: 100000
                              minimum: 1
                              type: integer
                              description: How many requests one pod can run at once. frontDoor.queue
                                never sends it more.
                          type: object
                          x-kubernetes-validations: *id003
                        minReplicas:
                          default: 0
                          description: The fewest replicas of this variant in each region.
                          maximum: 1000
                          minimum: 0
                          type: integer
                        maxReplicas:
                          maximum: 1000
                          minimum: 1
                          type: integer
                          description: The most replicas of this variant in each region.
                      required: *id017
                      type: object
                      x-kubernetes-validations: *id018
                    maxItems: 16
                    minItems: 1
                    type: array
                    description: The kinds of hardware to run on, such as GPU types. Each gets a Deployment
                      of its own in each region.
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  replicas:
                    description: Replicas in total, over all regions.
                    properties:
                      min:
                        default: 1
                        description: The fewest replicas. With 0, a scheduled window or frontDoor.hold
                          must start the first one.
                        maximum: 1000
                        minimum: 0
                        type: integer
                      max:
                        description: The most replicas.
                        maximum: 1000
                        minimum: 0
                        type: integer
                    required: *id019
                    type: object
                    x-kubernetes-validations: *id020
                  capacity:
                    description: What one replica can serve within the SLA. Shorttail learns what you
                      leave out.
                    properties:
                      requestsPerSecond:
                        exclusiveMinimum: true
                        type: number
                        description: The requests a second that one replica can serve.
                        minimum: 0
                      concurrency:
                        maximum: 100000
                        minimum: 1
                        type: integer
                        description: How many requests one pod can run at once. frontDoor.queue never
                          sends it more.
                    type: object
                    x-kubernetes-validations: *id003
                  metrics:
                    description: Metrics to read instead of the engine's usual ones. With Custom, they
                      are the only ones.
                    properties:
                      timeToFirstToken:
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
                            x-kubernetes-validations: *id004
                            description: Label values that its series must have.
                          unit:
                            default: Seconds
                            description: The unit of the histogram's edges.
                            enum: *id005
                            type: string
                        required: *id006
                        type: object
                        description: Histogram of the wait for the first token.
                      interTokenLatency:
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
                            x-kubernetes-validations: *id004
                            description: Label values that its series must have.
                          unit:
                            default: Seconds
                            description: The unit of the histogram's edges.
                            enum: *id005
                            type: string
                        required: *id006
                        type: object
                        description: Histogram of each gap between tokens.
                      timePerOutputToken:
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
                            x-kubernetes-validations: *id004
                            description: Label values that its series must have.
                          unit:
                            default: Seconds
                            description: The unit of the histogram's edges.
                            enum: *id005
                            type: string
                        required: *id006
                        type: object
                        description: Histogram of each request's mean time per output token.
                      endToEnd:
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
                            x-kubernetes-validations: *id004
                            description: Label values that its series must have.
                          unit:
                            default: Seconds
                            description: The unit of the histogram's edges.
                            enum: *id005
                            type: string
                        required: *id006
                        type: object
                        description: Histogram of whole requests.
                      requests:
                        description: Counter of finished requests, whatever their outcome.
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
                            x-kubernetes-validations: *id007
                            description: Label values that its series must have.
                        required: *id008
                        type: object
                      errors:
                        description: Counter of failed requests.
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
                            x-kubernetes-validations: *id007
                            description: Label values that its series must have.
                        required: *id008
                        type: object
                      cancelled:
                        description: Counter of requests that the client gave up on.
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
                            x-kubernetes-validations: *id007
                            description: Label values that its series must have.
                        required: *id008
                        type: object
                      running:
                        description: Gauge of requests being served.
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
                            x-kubernetes-validations: *id007
                            description: Label values that its series must have.
                        required: *id008
                        type: object
                      waiting:
                        description: Gauge of queued requests.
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
                            x-kubernetes-validations: *id007
                            description: Label values that its series must have.
                        required: *id008
                        type: object
                      progress:
                        description: Counter that rises whenever the engine does work. A pod that has
                          requests while this stands still is stalled.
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
                            x-kubernetes-validations: *id007
                            description: Label values that its series must have.
                        required: *id008
                        type: object
                      promptTokens:
                        description: Counter of prompt tokens.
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
                            x-kubernetes-validations: *id007
                            description: Label values that its series must have.
                        required: *id008
                        type: object
                      outputTokens:
                        description: Counter of output tokens.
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
                            x-kubernetes-validations: *id007
                            description: Label values that its series must have.
                        required: *id008
                        type: object
                    type: object
                  bucketEdges:
                    description: Histogram edges that replace the engine's own. Changing them restarts
                      the pods.
                    properties:
                      timeToFirstToken:
                        items:
                          maxLength: 24
                          type: string
                          x-kubernetes-validations: *id021
                        maxItems: 40
                        minItems: 1
                        type: array
                        description: Edges for time to first token.
                      interTokenLatency:
                        items:
                          maxLength: 24
                          type: string
                          x-kubernetes-validations: *id022
                        maxItems: 40
                        minItems: 1
                        type: array
                        description: Edges for inter-token latency and time per output token.
                      endToEnd:
                        items:
                          maxLength: 24
                          type: string
                          x-kubernetes-validations: *id023
                        maxItems: 40
                        minItems: 1
                        type: array
                        description: Edges for end-to-end time.
                    type: object
                  maxTrafficPercent:
                    default: 100
                    description: The largest share of traffic that the fallback takes while the main model
                      has any ready replica.
                    maximum: 100
                    minimum: 0
                    type: number
                required:
                - engine
                - replicas
                type: object
                x-kubernetes-validations:
                - fieldPath: .image
                  message: give exactly one of image and existing, or else workloads
                  rule: '[has(self.image), has(self.existing), has(self.workloads)].exists_one(x, x)'
                - fieldPath: .source
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.source)
                - fieldPath: .command
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.command)
                - fieldPath: .args
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.args)
                - fieldPath: .port
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.port)
                - fieldPath: .healthPath
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.healthPath)
                - fieldPath: .gpus
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.gpus)
                - fieldPath: .bucketEdges
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.bucketEdges)
                - fieldPath: .startupTimeout
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.startupTimeout)
                - fieldPath: .drain
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.drain)
                - fieldPath: .gracefulShutdown
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.gracefulShutdown)
                - fieldPath: .rollout
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.rollout)
                - fieldPath: .cache
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.cache)
                - fieldPath: .huggingFaceToken
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.huggingFaceToken)
                - fieldPath: .podTemplate
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.podTemplate)
                - fieldPath: .variants
                  message: has no effect with existing or workloads
                  rule: has(self.image) || !has(self.variants)
                - fieldPath: .source
                  message: is required for vLLM, SGLang and llama.cpp; other engines take command and
                    args
                  rule: '!has(self.image) || has(self.source) == (self.engine in [''vLLM'', ''SGLang'',
                    ''llama.cpp''])'
                - fieldPath: .bucketEdges
                  message: only vLLM and SGLang take bucket edges
                  rule: '!has(self.bucketEdges) || self.engine in [''vLLM'', ''SGLang'']'
                - fieldPath: .existing
                  message: a region has one Deployment
                  rule: '!has(self.existing) || self.existing.all(a, !has(a.region) || self.existing.exists_one(b,
                    has(b.region) && b.region == a.region))'
                - fieldPath: .workloads
                  message: two entries have the same scaleTargetRef
                  rule: '!has(self.workloads) || self.workloads.all(a, self.workloads.exists_one(b, a.scaleTargetRef.name
                    == b.scaleTargetRef.name && a.scaleTargetRef.kind == b.scaleTargetRef.kind))'
                - fieldPath: .name
                  message: SGLang does not start with a colon in the name that it serves
                  optionalOldSelf: true
                  rule: 'oldSelf.hasValue() || (self.engine != ''SGLang'' || !has(self.source) || !(has(self.name)
                    ? self.name : self.source).contains('':''))'
                - fieldPath: .name
                  message: SGLang does not start with a colon in the name that it serves
                  rule: '(self.engine != ''SGLang'' || !has(self.source) || !(has(self.name) ? self.name
                    : self.source).contains('':'')) || !(oldSelf.engine != ''SGLang'' || !has(oldSelf.source)
                    || !(has(oldSelf.name) ? oldSelf.name : oldSelf.source).contains('':''))'
              regions:
                items:
                  description: A region in which the model may run. Its Deployment there is called a pool.
                  properties:
                    name:
                      description: A value of the nodes' topology.kubernetes.io/region label.
                      maxLength: 63
                      pattern: ^[a-zA-Z0-9]([-a-zA-Z0-9_.]*[a-zA-Z0-9])?$
                      type: string
                    priority:
                      default: 0
                      description: Regions with the lowest number are filled first, and equals share the
                        load.
                      maximum: 100
                      minimum: 0
                      type: integer
                    minReplicas:
                      default: 1
                      description: Replicas kept in this region, whatever the load.
                      maximum: 1000
                      minimum: 0
                      type: integer
                    maxReplicas:
                      maximum: 1000
                      minimum: 1
                      type: integer
                      description: The most replicas in this region.
                    networkLatency:
                      maxLength: 24
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                        rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                      description: The round-trip time between this region and the others. It is counted
                        against sla.budget while this region searches an index in another, or is another
                        cluster that takes traffic.
                    backendRef:
                      description: A backend for the route to use instead of the pool's Service, such
                        as an InferencePool.
                      properties:
                        group:
                          default: ''
                          description: Its API group. Empty for a Service.
                          maxLength: 253
                          pattern: ^[-a-z0-9.]*$
                          type: string
                        kind:
                          default: Service
                          description: Its kind.
                          maxLength: 63
                          pattern: ^[A-Za-z][A-Za-z0-9]*$
                          type: string
                        name:
                          description: Its name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        namespace:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                          description: Its namespace, which then needs a ReferenceGrant. Defaults to this
                            one.
                        port:
                          maximum: 65535
                          minimum: 1
                          type: integer
                          description: Its port.
                      required: *id001
                      type: object
                      x-kubernetes-validations: *id002
                    peer:
                      description: Marks this region as another cluster, which has its own Shorttail operator.
                      properties:
                        backendRef:
                          description: A backend that leads to the other cluster's gateway.
                          properties:
                            group:
                              default: ''
                              description: Its API group. Empty for a Service.
                              maxLength: 253
                              pattern: ^[-a-z0-9.]*$
                              type: string
                            kind:
                              default: Service
                              description: Its kind.
                              maxLength: 63
                              pattern: ^[A-Za-z][A-Za-z0-9]*$
                              type: string
                            name:
                              description: Its name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            namespace:
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                              description: Its namespace, which then needs a ReferenceGrant. Defaults
                                to this one.
                            port:
                              maximum: 65535
                              minimum: 1
                              type: integer
                              description: Its port.
                          required: *id001
                          type: object
                          x-kubernetes-validations: *id002
                        maxTrafficPercent:
                          default: 100
                          description: The largest share of traffic to send to that cluster.
                          maximum: 100
                          minimum: 0
                          type: number
                        resource:
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                          description: The name of the AIDeployment in the other cluster, if it differs.
                            Its namespace must be the same.
                      required:
                      - backendRef
                      type: object
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .minReplicas
                    message: must not be above maxReplicas
                    rule: '!has(self.maxReplicas) || self.minReplicas <= self.maxReplicas'
                  - fieldPath: .peer
                    message: a peer's replicas and backends are set in its own cluster
                    rule: '!has(self.peer) || !has(self.maxReplicas) && !has(self.backendRef)'
                maxItems: 16
                minItems: 1
                type: array
                description: The regions in which the model may run. Shorttail never uses another. If
                  this is left out, there is one Deployment, on any node.
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              retrieval:
                description: The vector index that requests read.
                properties:
                  index:
                    description: A VectorIndex in this namespace.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  colocation:
                    default: Required
                    description: Required runs the model only in regions that have a usable copy of the
                      index. Preferred also uses other regions, after those, if their networkLatency fits
                      in sla.budget.
                    enum:
                    - Required
                    - Preferred
                    type: string
                  application:
                    default: Separate
                    description: 'Where the application that searches the index runs. InPod means in the
                      model''s pods, which are then given the index''s address, and slow searches move
                      traffic. Separate means elsewhere: it sends the header x-shorttail-region, and the
                      route keeps its calls in that region.'
                    enum:
                    - Separate
                    - InPod
                    type: string
                  port:
                    maximum: 65535
                    minimum: 1
                    type: integer
                    description: 'For InPod: where the application takes requests, if it is a container
                      beside the engine.'
                required:
                - index
                type: object
                x-kubernetes-validations:
                - fieldPath: .port
                  message: is only for InPod
                  rule: '!has(self.port) || self.application == ''InPod'''
              prewarm:
                description: How replicas are made ready ahead of the traffic.
                properties:
                  timeZone:
                    default: UTC
                    description: The time zone of the windows and of the daily pattern of traffic, such
                      as Europe/Dublin.
                    maxLength: 512
                    minLength: 1
                    type: string
                  windows:
                    default: []
                    description: Times at which a number of replicas must be ready.
                    items:
                      description: A time of day during which a number of replicas must be ready.
                      properties:
                        name:
                          description: The window's name in status.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        days:
                          items:
                            enum:
                            - Mon
                            - Tue
                            - Wed
                            - Thu
                            - Fri
                            - Sat
                            - Sun
                            type: string
                          maxItems: 7
                          minItems: 1
                          type: array
                          description: The days on which the window starts. Every day when left out.
                        date:
                          format: date
                          type: string
                          description: The one date on which the window starts, such as a launch.
                        start:
                          description: When the replicas must be ready. They are ordered one cold start
                            earlier.
                          maxLength: 8
                          type: string
                          x-kubernetes-validations:
                          - message: must be a 24-hour time, such as "08:00"
                            rule: self.matches(r'^(([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?|24:00)$')
                        end:
                          description: When the window closes. An end before the start is on the next
                            day.
                          maxLength: 8
                          type: string
                          x-kubernetes-validations:
                          - message: must be a 24-hour time, such as "08:00"
                            rule: self.matches(r'^(([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?|24:00)$')
                        replicas:
                          description: Replicas in total, over all regions.
                          maximum: 1000
                          minimum: 0
                          type: integer
                      required:
                      - name
                      - start
                      - end
                      - replicas
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .end
                        message: must differ from start
                        rule: self.start != self.end
                      - fieldPath: .start
                        message: a day starts at "00:00"
                        rule: self.start != '24:00'
                      - fieldPath: .date
                        message: give days or date, not both
                        rule: '!(has(self.days) && has(self.date))'
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  forecast:
                    description: Starts replicas ahead of the demand that past traffic predicts.
                    properties:
                      mode:
                        default: Enabled
                        description: With Disabled, Shorttail scales for present demand alone, to 90%
                          of capacity.
                        enum:
                        - Enabled
                        - Disabled
                        type: string
                      shortfallPercent:
                        default: 1
                        description: The share of requests, in percent, that may arrive while there are
                          too few replicas. A lower figure makes Shorttail keep more replicas beyond the
                          forecast.
                        maximum: 25
                        minimum: 0.05
                        type: number
                    type: object
                    default: {}
                  requests:
                    default: []
                    description: Requests that each pod must answer before it takes traffic. Changing
                      them restarts the pods.
                    items:
                      description: A chat completion that a pod answers before it takes traffic.
                      properties:
                        prompt:
                          description: The user's message.
                          maxLength: 32768
                          minLength: 1
                          type: string
                        system:
                          maxLength: 65536
                          type: string
                          description: A system prompt, to put a shared prefix in the cache.
                        maxTokens:
                          default: 8
                          description: The longest answer.
                          maximum: 4096
                          minimum: 1
                          type: integer
                        body:
                          type: object
                          description: More fields for the request, such as response_format, to have a
                            schema compiled.
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - prompt
                      type: object
                    maxItems: 8
                    type: array
                  scaleDownDelay:
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                      rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                    description: How long to keep a replica after it was last needed. Set it if GPUs are
                      hard to get back.
                type: object
                default: {}
              routing:
                description: The HTTPRoute that shares the traffic. Shorttail creates it, unless you give
                  existing.
                properties:
                  parentRefs:
                    items:
                      description: A Gateway that the route attaches to.
                      properties:
                        name:
                          description: The Gateway's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        namespace:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                          description: The Gateway's namespace. Defaults to this one.
                        sectionName:
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                          description: One listener of the Gateway, by name.
                        port:
                          maximum: 65535
                          minimum: 1
                          type: integer
                          description: The Gateway's listeners on this port.
                      required:
                      - name
                      type: object
                    maxItems: 32
                    minItems: 1
                    type: array
                    description: The Gateways that serve the route.
                  hostnames:
                    default: []
                    description: The host names that the route answers to. All of the Gateway's when left
                      out.
                    items:
                      maxLength: 253
                      pattern: ^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    maxItems: 16
                    type: array
                  timeout:
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                      rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                    description: The longest that a whole response may take, a stream included. 1h when
                      left out.
                  omitTimeout:
                    type: boolean
                    description: Leaves timeouts out of the route, for a gateway that refuses them, as
                      GKE's does. The gateway's own timeout then applies.
                  primaryHeaders:
                    items:
                      properties:
                        name:
                          description: The header's name.
                          maxLength: 256
                          pattern: ^[-A-Za-z0-9_.]+$
                          type: string
                        value:
                          description: Its exact value.
                          maxLength: 1024
                          pattern: ^[!-~]([ -~]*[!-~])?$
                          type: string
                      required: &id024
                      - name
                      - value
                      type: object
                    maxItems: 16
                    minItems: 1
                    type: array
                    description: A request with any of these headers always goes to the main model in
                      this cluster.
                  fallbackHeaders:
                    items:
                      properties:
                        name:
                          description: The header's name.
                          maxLength: 256
                          pattern: ^[-A-Za-z0-9_.]+$
                          type: string
                        value:
                          description: Its exact value.
                          maxLength: 1024
                          pattern: ^[!-~]([ -~]*[!-~])?$
                          type: string
                      required: *id024
                      type: object
                    maxItems: 16
                    minItems: 1
                    type: array
                    description: A request with any of these headers goes to the fallback, even beyond
                      its maxTrafficPercent.
                  existing:
                    description: An HTTPRoute of your own. Shorttail changes only the weights of the model's
                      backends.
                    properties:
                      name:
                        description: The HTTPRoute, in this namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      rule:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                        description: The name of the rule that lists the pools' backends. Not needed if
                          it is the only one.
                    required:
                    - name
                    type: object
                type: object
                x-kubernetes-validations:
                - fieldPath: .parentRefs
                  message: give exactly one of parentRefs and existing
                  rule: has(self.parentRefs) != has(self.existing)
                - fieldPath: .timeout
                  message: belongs in the existing route
                  rule: '!(has(self.existing) && has(self.timeout))'
                - fieldPath: .omitTimeout
                  message: belongs in the existing route
                  rule: '!(has(self.existing) && has(self.omitTimeout))'
                - fieldPath: .primaryHeaders
                  message: belongs in the existing route
                  rule: '!(has(self.existing) && has(self.primaryHeaders))'
                - fieldPath: .fallbackHeaders
                  message: belongs in the existing route
                  rule: '!(has(self.existing) && has(self.fallbackHeaders))'
                - fieldPath: .omitTimeout
                  message: does not go with timeout
                  rule: '!has(self.timeout) || !has(self.omitTimeout) || !self.omitTimeout'
                - fieldPath: .hostnames
                  message: belongs in the existing route
                  rule: '!has(self.existing) || size(self.hostnames) == 0'
                - fieldPath: .timeout
                  message: must be between 1s and 24h
                  rule: '!has(self.timeout) || !self.timeout.matches(''[a-z]$'') || duration(self.timeout)
                    >= duration(''1s'') && duration(self.timeout) <= duration(''24h'')'
              frontDoor:
                description: A proxy in each region in front of the model. Objectives are then judged
                  at the proxy.
                properties:
                  maxOutputTokens:
                    minimum: 1
                    type: integer
                    description: The most tokens in an answer on /v1/chat/completions or /v1/completions.
                  maxBodyMiB:
                    default: 16
                    description: The largest request body, in MiB. A larger one is refused with 413.
                    maximum: 256
                    minimum: 1
                    type: integer
                  maxRequests:
                    default: 2000
                    description: The most open requests in each front door pod. Any more are refused with
                      429.
                    maximum: 50000
                    minimum: 1
                    type: integer
                  bufferMiB:
                    maximum: 65536
                    minimum: 16
                    type: integer
                    description: The most that each pod buffers for all its open requests, decoded JSON
                      included. When left out, the largest of 64, 16 times maxBodyMiB, and an eighth of
                      maxRequests.
                  otlpEndpoint:
                    maxLength: 512
                    pattern: ^https?://[^\s@?#]+$
                    type: string
                    description: An OTLP/HTTP collector, such as http://otel:4318, for spans of cache,
                      queue and model.
                  embeddingModel:
                    default: Xenova/all-MiniLM-L6-v2
                    description: The model that compares questions, for cache.semantic and easy.examples.
                      It is a Hugging Face repository or a directory, with onnx/model.onnx and tokenizer.json.
                    maxLength: 512
                    minLength: 1
                    type: string
                  cache:
                    description: Answers a repeated request from a cache, if its credentials and settings
                      are the same.
                    properties:
                      ttl:
                        default: 10m
                        description: How long an answer is kept.
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                          rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                      memoryMiB:
                        default: 64
                        description: The most memory, in MiB, that each front door pod uses for the cache.
                        maximum: 65536
                        minimum: 1
                        type: integer
                      varyHeaders:
                        default: []
                        description: Headers that tell tenants apart, besides Authorization, Cookie and
                          the usual API key ones.
                        items:
                          maxLength: 512
                          minLength: 1
                          type: string
                        maxItems: 16
                        type: array
                      semantic:
                        description: Also answer a question that is worded differently. It can answer
                          the wrong one.
                        properties:
                          threshold:
                            default: 0.98
                            description: How alike two questions must be to get the same answer, as a
                              cosine similarity.
                            exclusiveMinimum: true
                            maximum: 1
                            type: number
                            minimum: 0
                          logNearest:
                            default: false
                            description: Log each question's nearest match and its score, to tune the
                              threshold.
                            type: boolean
                          logPrompts:
                            default: false
                            description: Also put the text of both questions in that log.
                            type: boolean
                        type: object
                      valkey:
                        description: A Valkey or Redis server, through which all front doors share the
                          cache.
                        properties:
                          url:
                            description: The server's address, such as valkey://cache:6379.
                            maxLength: 512
                            pattern: ^(valkey|redis)s?://([^\s:@/]+@)?[^\s@]+$
                            type: string
                          password:
                            properties:
                              name:
                                description: The name of a Secret in this namespace. The pods read it,
                                  and the operator does not.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                type: string
                              key:
                                default: token
                                description: The key in the Secret.
                                maxLength: 512
                                minLength: 1
                                type: string
                            required: *id011
                            type: object
                            description: A Secret with the server's password.
                        required:
                        - url
                        type: object
                      warm:
                        description: Questions whose answers are always in the cache.
                        properties:
                          questions:
                            description: The questions. Each is sent as the user's message.
                            items:
                              maxLength: 1024
                              minLength: 1
                              type: string
                            maxItems: 64
                            minItems: 1
                            type: array
                          body:
                            type: object
                            description: 'The rest of the request as clients send it: earlier messages,
                              sampling settings.'
                            x-kubernetes-preserve-unknown-fields: true
                          apiKey:
                            properties:
                              name:
                                description: The name of a Secret in this namespace. The pods read it,
                                  and the operator does not.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                type: string
                              key:
                                default: token
                                description: The key in the Secret.
                                maxLength: 512
                                minLength: 1
                                type: string
                            required: *id011
                            type: object
                            description: A Secret with the API key that clients send, as the cache keeps
                              each key's answers apart.
                        required:
                        - questions
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .ttl
                      message: must be above zero
                      rule: self.ttl.matches('[1-9]')
                  easy:
                    description: Sends easy requests to the fallback. A request is easy if it passes either
                      test.
                    properties:
                      maxPromptCharacters:
                        minimum: 1
                        type: integer
                        description: The longest prompt, all messages together, that counts as easy.
                      examples:
                        items:
                          maxLength: 1024
                          minLength: 1
                          type: string
                        maxItems: 64
                        minItems: 1
                        type: array
                        description: A question that is close to one of these counts as easy.
                      threshold:
                        default: 0.6
                        description: How alike a question and an example must be, as a cosine similarity.
                        exclusiveMinimum: true
                        maximum: 1
                        type: number
                        minimum: 0
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .maxPromptCharacters
                      message: give this, or examples
                      rule: has(self.maxPromptCharacters) || has(self.examples)
                  hedging:
                    description: Also sends a stream to a second pool if its first token is late. The
                      quicker one wins.
                    properties:
                      after:
                        description: How long to wait for the first token before that. Your usual p95
                          is a good start.
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                          rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                      budgetPercent:
                        default: 10
                        description: The largest share of requests, in percent, that are sent twice.
                        exclusiveMinimum: true
                        maximum: 50
                        type: number
                        minimum: 0
                    required:
                    - after
                    type: object
                  hostedFallback:
                    description: An OpenAI-compatible API as the fallback, in place of spec.fallback.
                    properties:
                      url:
                        description: Its base address, such as https://api.example.com/v1.
                        maxLength: 512
                        pattern: ^https?://[^\s@?#]+$
                        type: string
                      model:
                        description: The model to ask it for.
                        maxLength: 512
                        minLength: 1
                        type: string
                      apiKey:
                        properties:
                          name:
                            description: The name of a Secret in this namespace. The pods read it, and
                              the operator does not.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          key:
                            default: token
                            description: The key in the Secret.
                            maxLength: 512
                            minLength: 1
                            type: string
                        required: *id011
                        type: object
                        description: A Secret with your key for that API.
                      serviceTier:
                        maxLength: 512
                        minLength: 1
                        type: string
                        description: The value to send in each request's service_tier field.
                      maxTrafficPercent:
                        default: 100
                        description: The largest share of traffic that the API takes while the main model
                          has any ready replica.
                        maximum: 100
                        minimum: 0
                        type: number
                    required:
                    - url
                    - model
                    - apiKey
                    type: object
                  hold:
                    description: Keeps requests waiting while the model has no replica, and has one started
                      for them.
                    properties:
                      timeout:
                        default: 5m
                        description: How long a request waits.
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                          rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                      maxRequests:
                        default: 100
                        description: How many requests may wait in each front door pod.
                        maximum: 10000
                        minimum: 1
                        type: integer
                    type: object
                  queue:
                    description: Sends a pod only what it can run at once, and serves first whoever can
                      still be on time.
                    properties:
                      maxWait:
                        default: 30s
                        description: How long a request may wait for room at a pod. It is then refused
                          with 429.
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                          rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                      classes:
                        default: []
                        description: Kinds of request with their own priority. A request belongs to the
                          first class that it matches, and otherwise has priority 0.
                        items:
                          description: Requests that are known by their headers, which the gateway should
                            set.
                          properties:
                            name:
                              description: The class's name in metrics.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            headers:
                              additionalProperties:
                                maxLength: 1024
                                type: string
                              description: A request must have all of these, with exactly these values.
                              maxProperties: 8
                              minProperties: 1
                              type: object
                              x-kubernetes-validations:
                              - message: keys must be names of headers
                                rule: self.all(k, k.matches('^[-A-Za-z0-9_.]+$'))
                            priority:
                              default: 0
                              description: Lower numbers are served first. A class above 0 uses only idle
                                room, does not count towards the SLA, and causes no replicas to be added.
                              maximum: 100
                              minimum: 0
                              type: integer
                            maxWait:
                              maxLength: 24
                              type: string
                              x-kubernetes-validations:
                              - message: must be a duration with a unit, such as 750ms, 1.5s or 2m
                                rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$')
                              description: How long its requests wait for a slot. The queue's own maxWait
                                when left out.
                            maxSlotsPercent:
                              maximum: 100
                              minimum: 1
                              type: integer
                              description: The largest share of a pod's concurrent requests that this
                                class may have. The default is 50 for a priority above 0, and otherwise
                                100.
                          required:
                          - name
                          - headers
                          type: object
                        maxItems: 8
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    type: object
                  replicas:
                    default: 2
                    description: The number of front door pods in each region.
                    maximum: 100
                    minimum: 1
                    type: integer
                  image:
                    maxLength: 512
                    minLength: 1
                    type: string
                    description: The front door's image. The default is the operator's own, as it was
                      when you last changed the front door.
                  podTemplate:
                    type: object
                    description: Merged over the generated pod template, whose container is named door.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              remediation:
                description: What is done about a bad pod or a bad revision. By default both are only
                  reported.
                properties:
                  pods:
                    default: Report
                    description: Replace evicts a pod that is slow, failing or stalled compared with the
                      others in its pool. It needs the Helm value rbac.evictPods.
                    enum:
                    - Report
                    - Replace
                    type: string
                  rollouts:
                    default: Report
                    description: RollBack tries an edit of the model's pods on one pod first, and keeps
                      the last good revision if that pod does worse.
                    enum:
                    - Report
                    - RollBack
                    type: string
                type: object
                default: {}
            required:
            - sla
            - model
            type: object
            x-kubernetes-validations:
            - fieldPath: .regions
              message: the regions' minReplicas (1 each by default) add up to more than model.replicas.max
              rule: '!has(self.regions) || has(self.model.existing) || self.regions.filter(r, !has(r.peer)).map(r,
                r.minReplicas).sum() <= self.model.replicas.max'
            - fieldPath: .model.replicas.max
              message: must cover each existing Deployment's minReplicas (1 by default)
              rule: '!has(self.model.existing) || (has(self.regions) ? self.regions.filter(r, self.model.existing.exists(e,
                has(e.region) && e.region == r.name)).map(r, r.minReplicas).sum() : size(self.model.existing))
                <= self.model.replicas.max'
            - fieldPath: .model.existing
              message: each entry must have a region from spec.regions
              rule: '!has(self.regions) || !has(self.model) || !has(self.model.existing) || self.model.existing.all(e,
                has(e.region) && self.regions.exists(r, r.name == e.region && !has(r.peer)))'
            - fieldPath: .model.existing
              message: a front door reaches pools by their Services, and not by a backendRef
              rule: '!has(self.frontDoor) || !has(self.model) || !has(self.model.existing) || self.model.existing.all(e,
                !has(e.backendRef))'
            - fieldPath: .model.existing
              message: two entries have one backend, so a route cannot split traffic between them. For
                prefill and decode pools, leave out spec.routing
              optionalOldSelf: true
              rule: 'oldSelf.hasValue() || (!has(self.routing) || !has(self.model) || !has(self.model.existing)
                || self.model.existing.all(a, self.model.existing.exists_one(b, has(a.backendRef) ? has(b.backendRef)
                && a.backendRef.name == b.backendRef.name && a.backendRef.kind == b.backendRef.kind &&
                a.backendRef.group == b.backendRef.group && (has(a.backendRef.__namespace__) ? has(b.backendRef.__namespace__)
                && a.backendRef.__namespace__ == b.backendRef.__namespace__ : !has(b.backendRef.__namespace__))
                && (has(a.backendRef.port) ? has(b.backendRef.port) && a.backendRef.port == b.backendRef.port
                : !has(b.backendRef.port)) : !has(b.backendRef) && a.service == b.service && a.port ==
                b.port)))'
            - fieldPath: .model.existing
              message: two entries have one backend, so a route cannot split traffic between them. For
                prefill and decode pools, leave out spec.routing
              rule: '(!has(self.routing) || !has(self.model) || !has(self.model.existing) || self.model.existing.all(a,
                self.model.existing.exists_one(b, has(a.backendRef) ? has(b.backendRef) && a.backendRef.name
                == b.backendRef.name && a.backendRef.kind == b.backendRef.kind && a.backendRef.group ==
                b.backendRef.group && (has(a.backendRef.__namespace__) ? has(b.backendRef.__namespace__)
                && a.backendRef.__namespace__ == b.backendRef.__namespace__ : !has(b.backendRef.__namespace__))
                && (has(a.backendRef.port) ? has(b.backendRef.port) && a.backendRef.port == b.backendRef.port
                : !has(b.backendRef.port)) : !has(b.backendRef) && a.service == b.service && a.port ==
                b.port))) || !(!has(oldSelf.routing) || !has(oldSelf.model) || !has(oldSelf.model.existing)
                || oldSelf.model.existing.all(a, oldSelf.model.existing.exists_one(b, has(a.backendRef)
                ? has(b.backendRef) && a.backendRef.name == b.backendRef.name && a.backendRef.kind ==
                b.backendRef.kind && a.backendRef.group == b.backendRef.group && (has(a.backendRef.__namespace__)
                ? has(b.backendRef.__namespace__) && a.backendRef.__namespace__ == b.backendRef.__namespace__
                : !has(b.backendRef.__namespace__)) && (has(a.backendRef.port) ? has(b.backendRef.port)
                && a.backendRef.port == b.backendRef.port : !has(b.backendRef.port)) : !has(b.backendRef)
                && a.service == b.service && a.port == b.port)))'
            - fieldPath: .model.workloads
              message: each entry must have a region from spec.regions
              rule: '!has(self.regions) || !has(self.model) || !has(self.model.workloads) || self.model.workloads.all(e,
                has(e.region) && self.regions.exists(r, r.name == e.region && !has(r.peer)))'
            - fieldPath: .model.workloads
              message: a front door reaches pools by their Services, and not by a backendRef
              rule: '!has(self.frontDoor) || !has(self.model) || !has(self.model.workloads) || self.model.workloads.all(e,
                !has(e.backendRef))'
            - fieldPath: .model.workloads
              message: two entries have one backend, so a route cannot split traffic between them. For
                prefill and decode pools, leave out spec.routing
              rule: '!has(self.routing) || !has(self.model) || !has(self.model.workloads) || self.model.workloads.all(a,
                self.model.workloads.exists_one(b, has(a.backendRef) ? has(b.backendRef) && a.backendRef.name
                == b.backendRef.name && a.backendRef.kind == b.backendRef.kind && a.backendRef.group ==
                b.backendRef.group && (has(a.backendRef.__namespace__) ? has(b.backendRef.__namespace__)
                && a.backendRef.__namespace__ == b.backendRef.__namespace__ : !has(b.backendRef.__namespace__))
                && (has(a.backendRef.port) ? has(b.backendRef.port) && a.backendRef.port == b.backendRef.port
                : !has(b.backendRef.port)) : !has(b.backendRef) && a.service == b.service && a.port ==
                b.port))'
            - fieldPath: .retrieval
              message: needs spec.regions, to know where inference may run
              rule: '!has(self.retrieval) || has(self.regions) || !has(self.model) || has(self.model.existing)
                && self.model.existing.all(e, has(e.region)) || has(self.model.workloads) && self.model.workloads.all(e,
                has(e.region))'
            - fieldPath: .model.metrics
              message: is required for the Custom engine, unless a frontDoor measures it
              rule: '!has(self.model) || self.model.engine != ''Custom'' || has(self.model.metrics) ||
                has(self.frontDoor)'
            - fieldPath: .model.capacity.concurrency
              message: has no effect without frontDoor.queue
              rule: '!has(self.model) || !has(self.model.capacity) || !has(self.model.capacity.concurrency)
                || (has(self.frontDoor) && has(self.frontDoor.queue))'
            - fieldPath: .fallback.existing
              message: each entry must have a region from spec.regions
              rule: '!has(self.regions) || !has(self.fallback) || !has(self.fallback.existing) || self.fallback.existing.all(e,
                has(e.region) && self.regions.exists(r, r.name == e.region && !has(r.peer)))'
            - fieldPath: .fallback.existing
              message: a front door reaches pools by their Services, and not by a backendRef
              rule: '!has(self.frontDoor) || !has(self.fallback) || !has(self.fallback.existing) || self.fallback.existing.all(e,
                !has(e.backendRef))'
            - fieldPath: .fallback.existing
              message: two entries have one backend, so a route cannot split traffic between them. For
                prefill and decode pools, leave out spec.routing
              optionalOldSelf: true
              rule: 'oldSelf.hasValue() || (!has(self.routing) || !has(self.fallback) || !has(self.fallback.existing)
                || self.fallback.existing.all(a, self.fallback.existing.exists_one(b, has(a.backendRef)
                ? has(b.backendRef) && a.backendRef.name == b.backendRef.name && a.backendRef.kind ==
                b.backendRef.kind && a.backendRef.group == b.backendRef.group && (has(a.backendRef.__namespace__)
                ? has(b.backendRef.__namespace__) && a.backendRef.__namespace__ == b.backendRef.__namespace__
                : !has(b.backendRef.__namespace__)) && (has(a.backendRef.port) ? has(b.backendRef.port)
                && a.backendRef.port == b.backendRef.port : !has(b.backendRef.port)) : !has(b.backendRef)
                && a.service == b.service && a.port == b.port)))'
            - fieldPath: .fallback.existing
              message: two entries have one backend, so a route cannot split traffic between them. For
                prefill and decode pools, leave out spec.routing
              rule: '(!has(self.routing) || !has(self.fallback) || !has(self.fallback.existing) || self.fallback.existing.all(a,
                self.fallback.existing.exists_one(b, has(a.backendRef) ? has(b.backendRef) && a.backendRef.name
                == b.backendRef.name && a.backendRef.kind == b.backendRef.kind && a.backendRef.group ==
                b.backendRef.group && (has(a.backendRef.__namespace__) ? has(b.backendRef.__namespace__)
                && a.backendRef.__namespace__ == b.backendRef.__namespace__ : !has(b.backendRef.__namespace__))
                && (has(a.backendRef.port) ? has(b.backendRef.port) && a.backendRef.port == b.backendRef.port
                : !has(b.backendRef.port)) : !has(b.backendRef) && a.service == b.service && a.port ==
                b.port))) || !(!has(oldSelf.routing) || !has(oldSelf.fallback) || !has(oldSelf.fallback.existing)
                || oldSelf.fallback.existing.all(a, oldSelf.fallback.existing.exists_one(b, has(a.backendRef)
                ? has(b.backendRef) && a.backendRef.name == b.backendRef.name && a.backendRef.kind ==
                b.backendRef.kind && a.backendRef.group == b.backendRef.group && (has(a.backendRef.__namespace__)
                ? has(b.backendRef.__namespace__) && a.backendRef.__namespace__ == b.backendRef.__namespace__
                : !has(b.backendRef.__namespace__)) && (has(a.backendRef.port) ? has(b.backendRef.port)
                && a.backendRef.port == b.backendRef.port : !has(b.backendRef.port)) : !has(b.backendRef)
                && a.service == b.service && a.port == b.port)))'
            - fieldPath: .fallback.workloads
              message: each entry must have a region from spec.regions
              rule: '!has(self.regions) || !has(self.fallback) || !has(self.fallback.workloads) || self.fallback.workloads.all(e,
                has(e.region) && self.regions.exists(r, r.name == e.region && !has(r.peer)))'
            - fieldPath: .fallback.workloads
              message: a front door reaches pools by their Services, and not by a backendRef
              rule: '!has(self.frontDoor) || !has(self.fallback) || !has(self.fallback.workloads) || self.fallback.workloads.all(e,
                !has(e.backendRef))'
            - fieldPath: .fallback.workloads
              message: two entries have one backend, so a route cannot split traffic between them. For
                prefill and decode pools, leave out spec.routing
              rule: '!has(self.routing) || !has(self.fallback) || !has(self.fallback.workloads) || self.fallback.workloads.all(a,
                self.fallback.workloads.exists_one(b, has(a.backendRef) ? has(b.backendRef) && a.backendRef.name
                == b.backendRef.name && a.backendRef.kind == b.backendRef.kind && a.backendRef.group ==
                b.backendRef.group && (has(a.backendRef.__namespace__) ? has(b.backendRef.__namespace__)
                && a.backendRef.__namespace__ == b.backendRef.__namespace__ : !has(b.backendRef.__namespace__))
                && (has(a.backendRef.port) ? has(b.backendRef.port) && a.backendRef.port == b.backendRef.port
                : !has(b.backendRef.port)) : !has(b.backendRef) && a.service == b.service && a.port ==
                b.port))'
            - fieldPath: .retrieval
              message: needs spec.regions, to know where inference may run
              rule: '!has(self.retrieval) || has(self.regions) || !has(self.fallback) || has(self.fallback.existing)
                && self.fallback.existing.all(e, has(e.region)) || has(self.fallback.workloads) && self.fallback.workloads.all(e,
                has(e.region))'
            - fieldPath: .fallback.metrics
              message: is required for the Custom engine, unless a frontDoor measures it
              rule: '!has(self.fallback) || self.fallback.engine != ''Custom'' || has(self.fallback.metrics)
                || has(self.frontDoor)'
            - fieldPath: .fallback.capacity.concurrency
              message: has no effect without frontDoor.queue
              rule: '!has(self.fallback) || !has(self.fallback.capacity) || !has(self.fallback.capacity.concurrency)
                || (has(self.frontDoor) && has(self.frontDoor.queue))'
            - fieldPath: .regions
              message: at least one must be in this cluster
              rule: '!has(self.regions) || self.regions.exists(r, !has(r.peer))'
            - fieldPath: .regions
              message: a peer needs routing.parentRefs, as only an owned route can stop requests looping
              rule: '!has(self.regions) || self.regions.all(r, !has(r.peer)) || has(self.routing) && has(self.routing.parentRefs)'
            - fieldPath: .regions
              message: two regions have one backendRef, so a route cannot split traffic between them
              optionalOldSelf: true
              rule: 'oldSelf.hasValue() || (!has(self.routing) || !has(self.regions) || self.regions.all(a,
                !has(a.backendRef) || self.regions.exists_one(b, has(b.backendRef) && a.backendRef.name
                == b.backendRef.name && a.backendRef.kind == b.backendRef.kind && a.backendRef.group ==
                b.backendRef.group && (has(a.backendRef.__namespace__) ? has(b.backendRef.__namespace__)
                && a.backendRef.__namespace__ == b.backendRef.__namespace__ : !has(b.backendRef.__namespace__))
                && (has(a.backendRef.port) ? has(b.backendRef.port) && a.backendRef.port == b.backendRef.port
                : !has(b.backendRef.port)))))'
            - fieldPath: .regions
              message: two regions have one backendRef, so a route cannot split traffic between them
              rule: '(!has(self.routing) || !has(self.regions) || self.regions.all(a, !has(a.backendRef)
                || self.regions.exists_one(b, has(b.backendRef) && a.backendRef.name == b.backendRef.name
                && a.backendRef.kind == b.backendRef.kind && a.backendRef.group == b.backendRef.group
                && (has(a.backendRef.__namespace__) ? has(b.backendRef.__namespace__) && a.backendRef.__namespace__
                == b.backendRef.__namespace__ : !has(b.backendRef.__namespace__)) && (has(a.backendRef.port)
                ? has(b.backendRef.port) && a.backendRef.port == b.backendRef.port : !has(b.backendRef.port)))))
                || !(!has(oldSelf.routing) || !has(oldSelf.regions) || oldSelf.regions.all(a, !has(a.backendRef)
                || oldSelf.regions.exists_one(b, has(b.backendRef) && a.backendRef.name == b.backendRef.name
                && a.backendRef.kind == b.backendRef.kind && a.backendRef.group == b.backendRef.group
                && (has(a.backendRef.__namespace__) ? has(b.backendRef.__namespace__) && a.backendRef.__namespace__
                == b.backendRef.__namespace__ : !has(b.backendRef.__namespace__)) && (has(a.backendRef.port)
                ? has(b.backendRef.port) && a.backendRef.port == b.backendRef.port : !has(b.backendRef.port)))))'
            - fieldPath: .frontDoor
              message: does not go with routing.existing, or with a region's backendRef
              rule: '!has(self.frontDoor) || !(has(self.routing) && has(self.routing.existing)) && (!has(self.regions)
                || self.regions.all(r, !has(r.backendRef)))'
            - fieldPath: .frontDoor.hostedFallback
              message: needs spec.routing or frontDoor.queue, and takes the place of spec.fallback
              rule: '!(has(self.frontDoor) && has(self.frontDoor.hostedFallback)) || (has(self.routing)
                || (has(self.frontDoor) && has(self.frontDoor.queue))) && !has(self.fallback)'
            - fieldPath: .frontDoor.easy
              message: needs a fallback
              rule: '!(has(self.frontDoor) && has(self.frontDoor.easy)) || (has(self.fallback) || (has(self.frontDoor)
                && has(self.frontDoor.hostedFallback)))'
            - fieldPath: .frontDoor.hedging
              message: needs a second pool to ask
              rule: '!(has(self.frontDoor) && has(self.frontDoor.hedging)) || (has(self.model.existing)
                ? size(self.model.existing) > 1 : (has(self.model.workloads) ? size(self.model.workloads)
                : (has(self.regions) ? size(self.regions.filter(r, !has(r.peer))) : 1) * (has(self.model.variants)
                ? size(self.model.variants) : 1)) > 1)'
            - fieldPath: .model
              message: a route takes 16 backends, and the pools, the peers and the fallback come to more
              rule: '!has(self.model.variants) && !has(self.model.workloads) || !has(self.routing) ||
                (has(self.model.workloads) ? size(self.model.workloads) : (has(self.regions) ? size(self.regions.filter(r,
                !has(r.peer))) : 1) * (has(self.model.variants) ? size(self.model.variants) : 1)) + (has(self.regions)
                ? size(self.regions.filter(r, has(r.peer))) : 0) + (!(has(self.fallback) || (has(self.frontDoor)
                && has(self.frontDoor.hostedFallback))) ? 0 : has(self.fallback) && has(self.fallback.workloads)
                ? size(self.fallback.workloads) : has(self.fallback) && has(self.fallback.existing) ?
                size(self.fallback.existing) : (has(self.regions) ? size(self.regions.filter(r, !has(r.peer)))
                : 1)) <= 16'
            - fieldPath: .model.variants
              message: need spec.routing in more than one region
              rule: '!has(self.model.variants) || has(self.routing) || (has(self.regions) ? size(self.regions.filter(r,
                !has(r.peer))) : 1) == 1'
            - fieldPath: .frontDoor
              message: needs a queue or spec.routing, to choose among variants or workloads
              rule: '!has(self.model.variants) && !has(self.model.workloads) || !has(self.frontDoor) ||
                (has(self.routing) || (has(self.frontDoor) && has(self.frontDoor.queue))) || (has(self.model.workloads)
                ? size(self.model.workloads) : (has(self.regions) ? size(self.regions.filter(r, !has(r.peer)))
                : 1) * (has(self.model.variants) ? size(self.model.variants) : 1)) == 1'
            - fieldPath: .regions
              message: a region's backendRef does not go with variants or workloads, which each need their
                own
              rule: '!has(self.model.variants) && !has(self.model.workloads) || !has(self.regions) ||
                self.regions.all(r, !has(r.backendRef))'
            - fieldPath: .model.variants
              message: their minReplicas, in all regions, add up to more than model.replicas.max
              rule: '!has(self.model.variants) || (has(self.regions) ? size(self.regions.filter(r, !has(r.peer)))
                : 1) * self.model.variants.map(v, v.minReplicas).sum() <= self.model.replicas.max'
            - fieldPath: .model.variants
              message: their minReplicas add up to more than a region's maxReplicas
              rule: '!has(self.model.variants) || !has(self.regions) || self.regions.all(r, !has(r.maxReplicas)
                || self.model.variants.map(v, v.minReplicas).sum() <= r.maxReplicas)'
            - fieldPath: .model.workloads
              message: their minReplicas add up to more than model.replicas.max
              rule: '!has(self.model.workloads) || self.model.workloads.map(w, has(w.minReplicas), w.minReplicas).sum()
                <= self.model.replicas.max'
            - fieldPath: .fallback
              message: has no variants, and its workloads have no priority or capacity of their own
              rule: '!has(self.fallback) || !has(self.fallback.variants) && (!has(self.fallback.workloads)
                || self.fallback.workloads.all(w, w.priority == 0 && !has(w.capacity)))'
            - fieldPath: .fallback
              message: needs spec.routing or frontDoor.queue
              rule: '!has(self.fallback) || (has(self.routing) || (has(self.frontDoor) && has(self.frontDoor.queue)))'
            - fieldPath: .model.name
              message: is required with a fallback, which must serve the same name
              rule: '!has(self.fallback) || has(self.model.name) || has(self.model.source)'
            - fieldPath: .fallback.name
              message: must be the name that clients send, unless a frontDoor rewrites it
              rule: '!has(self.fallback) || !has(self.fallback.name) || has(self.frontDoor) || self.fallback.name
                == (has(self.model.name) ? self.model.name : has(self.model.source) ? self.model.source
                : self.fallback.name)'
            - fieldPath: .fallback.replicas.min
              message: must be at least 1, as a fallback is of use only while it is warm
              rule: '!has(self.fallback) || self.fallback.replicas.min > 0'
            - fieldPath: .routing.fallbackHeaders
              message: needs spec.fallback
              rule: (has(self.fallback) || (has(self.frontDoor) && has(self.frontDoor.hostedFallback)))
                || !has(self.routing) || !has(self.routing.fallbackHeaders)
            - fieldPath: .regions
              message: at most 8 with a route and a fallback or retrieval
              rule: '!has(self.routing) || !((has(self.fallback) || (has(self.frontDoor) && has(self.frontDoor.hostedFallback)))
                || has(self.retrieval)) || (has(self.regions) ? size(self.regions) <= 8 : !has(self.model.existing)
                || size(self.model.existing) <= 8)'
            - fieldPath: .prewarm.windows
              message: a window's replicas must not be above model.replicas.max
              rule: self.prewarm.windows.all(w, w.replicas <= self.model.replicas.max)
            - fieldPath: .model.replicas.min
              message: 0 needs a window or frontDoor.hold, as nothing else wakes an empty pool
              rule: self.model.replicas.min > 0 || size(self.prewarm.windows) > 0 || (has(self.frontDoor)
                && has(self.frontDoor.hold))
            - fieldPath: .prewarm.requests
              message: warm-up runs inside the pod, so it has no effect with model.existing or workloads
              rule: has(self.model.image) || size(self.prewarm.requests) == 0
            - fieldPath: .remediation.rollouts
              message: RollBack needs model.image, as Shorttail does not write an existing pool's pods
              rule: has(self.model.image) || self.remediation.rollouts != 'RollBack'
          status:
            description: What Shorttail sees, what it did, and why.
            properties:
              observedGeneration:
                type: integer
                description: The generation that this status describes.
              appliedGeneration:
                type: integer
                description: The last generation that was carried out.
              appliedReferences:
                items:
                  type: string
                type: array
                description: A digest for each object that the spec named when it was last carried out.
                  If one of these goes missing, traffic moves. If any other is missing, the edit is taken
                  for a mistake.
              conditions:
                description: Ready means configured and able to serve. It does not depend on SLAMet.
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
              summary:
                type: string
                description: The situation in a sentence.
              reason:
                type: string
                description: What most needs attention or, when nothing does, what sets the replica count.
              warnings:
                items:
                  type: string
                type: array
                description: What is wrong with the spec or the annotations. The spec is still carried
                  out.
              holding:
                type: string
                description: Why Shorttail is doing nothing, or nothing more.
              next:
                type: string
                description: What happens next.
              sla:
                description: The verdict for the whole resource.
                properties:
                  state:
                    enum: &id025
                    - Met
                    - Breached
                    - Uncertain
                    - Idle
                    - Stalled
                    - Unknown
                    type: string
                    description: The worst of the objectives' verdicts.
                  latency:
                    type: string
                    description: The observed latency for the first objective.
                  target:
                    type: string
                    description: The first objective's target.
                  window:
                    type: string
                    description: The time that the verdict covers.
                  compliancePeriod:
                    type: string
                    description: 'The time that compliance and the error budget cover: spec.sla.compliancePeriod,
                      or less if Prometheus has less data.'
                  objectives:
                    description: Each objective, over all pools.
                    items:
                      properties:
                        name:
                          description: What is judged.
                          type: string
                        state:
                          enum: *id025
                          type: string
                          description: The verdict.
                        reason:
                          description: Why, in one word.
                          type: string
                        target:
                          description: The target.
                          type: string
                        observed:
                          type: string
                          description: The range that the percentile is known to be in, from the histogram's
                            buckets.
                        samples:
                          type: integer
                          description: How many samples the window holds, to two significant figures.
                        message:
                          description: The verdict in a sentence.
                          type: string
                        action:
                          description: Whether a breach is acted on (Enforce) or only shown (Report).
                          type: string
                        measuredAt:
                          type: string
                          description: Where the figure comes from, and so what it leaves out.
                        compliancePercent:
                          type: number
                          description: The share of requests over the compliance period that provably
                            met the target.
                        errorBudgetLeftPercent:
                          type: integer
                          description: How much of the period's allowance is left after the requests that
                            provably missed.
                      required:
                      - name
                      - state
                      - reason
                      - target
                      - message
                      - action
                      type: object
                    type: array
                  budget:
                    description: The latency budget.
                    properties:
                      state:
                        enum: *id025
                        type: string
                        description: The verdict on the estimate. Shorttail does not act on it.
                      target:
                        description: The whole budget.
                        type: string
                      estimate:
                        type: string
                        description: The sum of the stages' percentiles along the critical path.
                      network:
                        type: string
                        description: The longest networkLatency that traffic pays now, which the estimate
                          allows for.
                      criticalPath:
                        description: 'The stages that set the total: of parallel ones, the slower.'
                        items:
                          type: string
                        type: array
                      blame:
                        type: string
                        description: The stage that is furthest over its target.
                      warning:
                        type: string
                        description: Set when the stages' targets add up to more than the budget.
                      stages:
                        description: Each stage, and then the model.
                        items:
                          description: One objective or stage against its target.
                          properties:
                            name:
                              description: What is judged.
                              type: string
                            state:
                              enum: *id025
                              type: string
                              description: The verdict.
                            reason:
                              description: Why, in one word.
                              type: string
                            target:
                              description: The target.
                              type: string
                            observed:
                              type: string
                              description: The range that the percentile is known to be in, from the histogram's
                                buckets.
                            samples:
                              type: integer
                              description: How many samples the window holds, to two significant figures.
                          required: &id026
                          - name
                          - state
                          - reason
                          - target
                          type: object
                        type: array
                    required:
                    - state
                    - target
                    - criticalPath
                    - stages
                    type: object
                  recent:
                    description: The last changes in the observed latency for the first objective.
                    items:
                      properties:
                        time:
                          description: When the first objective's reading changed.
                          type: string
                        state:
                          enum: *id025
                          type: string
                          description: Its verdict from then on.
                        level:
                          type: number
                          description: The bucket edge that bounds it, as a multiple of the target.
                      required:
                      - time
                      - state
                      type: object
                    type: array
                required:
                - state
                type: object
              replicas:
                description: Replicas over all pools.
                properties:
                  ready:
                    description: Replicas that can take traffic.
                    type: integer
                  desired:
                    description: Replicas ordered or, in Observe mode, recommended.
                    type: integer
                  display:
                    description: Ready out of desired.
                    type: string
                  forLoad:
                    type: integer
                    description: What demand and the forecast alone ask for.
                  arithmetic:
                    description: How the number of replicas was calculated.
                    type: string
                required:
                - ready
                - desired
                - display
                - arithmetic
                type: object
              shifted:
                type: string
                description: The share of traffic that is served away from where it would normally go.
              requestsPerSecond:
                type: number
                description: Requests arriving at all pools.
              requests:
                description: What became of the requests in the SLA window. Counts have two significant
                  figures.
                properties:
                  source:
                    enum:
                    - FrontDoor
                    - EngineHTTP
                    - EngineScheduler
                    type: string
                    description: 'Where the requests are counted: at the front door if there is one, or
                      else by the engine''s HTTP server, or else by its scheduler.'
                  cannotSee:
                    description: What that source leaves out.
                    type: string
                  arrived:
                    description: Requests that arrived and have ended. A client's own mistakes are not
                      counted.
                    type: integer
                  onTime:
                    type: integer
                    description: Those that provably met the first TimeToFirstToken or EndToEnd objective.
                  late:
                    type: integer
                    description: Those that were served, and provably missed it.
                  failed:
                    description: Those that ended in an error instead.
                    type: integer
                  refused:
                    description: Those that the engine or the front door had no room for.
                    type: integer
                  abandoned:
                    description: Those whose client left first. It is a miss only if the client had waited
                      for the target.
                    type: integer
                required:
                - source
                - cannotSee
                - arrived
                - failed
                - refused
                - abandoned
                type: object
              queue:
                description: The front door's queue, for the primary model. Classes of a low priority
                  are left out.
                properties:
                  waiting:
                    description: Requests that wait for a slot now.
                    type: integer
                  demoted:
                    description: Requests in the SLA window that waited until they could no longer be
                      on time.
                    type: integer
                  overflowed:
                    description: Those that were handed to another region, or to the fallback.
                    type: integer
                  refused:
                    description: Those that waited for maxWait, or found the queue full.
                    type: integer
                  longestWait:
                    description: The longest wait in the last minute, rounded up.
                    type: string
                  concurrency:
                    type: integer
                    description: The requests that a pod is sent at once. It is not known until a pod
                      has been full.
                  note:
                    type: string
                    description: What keeps the queue from doing its job.
                required:
                - waiting
                - demoted
                - overflowed
                - refused
                - longestWait
                type: object
              capacity:
                description: What one replica can serve within the SLA.
                properties:
                  requestsPerSecond:
                    type: number
                    description: The requests a second that Shorttail takes one replica to serve.
                  source:
                    description: Spec if you gave the figure, Learned if a replica has reached its limit,
                      or Learning while the figure is a guess.
                    type: string
                  tokensPerRequest:
                    type: number
                    description: 'The size of a typical request: its output tokens, plus one for every
                      25 tokens of its prompt.'
                  bestTokensPerSecond:
                    type: number
                    description: The most that a replica is known to serve within the SLA.
                  tokensPerSecond:
                    type: number
                    description: Capacity in tokens a second, the unit in which it is learned.
                  retestTokensPerSecond:
                    type: number
                    description: A higher capacity that is in use while the learned limit is tested again.
                  learnedFor:
                    type: string
                    description: A digest of the model and objectives that the learned figures hold for.
                  learnedOn:
                    items:
                      type: string
                    type: array
                    description: Digests of the kinds of pod that capacity was learned on.
                  rollingOut:
                    type: boolean
                    description: Older pods still serve, so capacity will be learned again when they have
                      gone.
                  runningAtLimit:
                    type: number
                    description: The requests that a replica runs at once when it serves its learned limit.
                  retestAt:
                    type: string
                    description: From when the learned limit is tested again, if the replicas have room
                      for more.
                required: &id028
                - source
                type: object
              forecast:
                description: Demand one cold start ahead.
                properties:
                  message:
                    description: Which patterns the forecast has enough history to use.
                    type: string
                  requestsPerSecond:
                    type: number
                    description: The expected rate.
                  headroomPercent:
                    type: integer
                    description: How much more than the expected rate Shorttail plans for.
                  errorPercent:
                    type: number
                    description: The mean error of the last week's forecasts, as a share of demand.
                  shortfallPercent:
                    type: number
                    description: The share of recent requests that would have arrived while there were
                      too few replicas, with this headroom.
                  nextPeak:
                    description: The busiest time in the coming day, going by earlier days.
                    properties:
                      time:
                        description: When.
                        type: string
                      requestsPerSecond:
                        description: Its usual rate.
                        type: number
                      replicas:
                        type: integer
                        description: What it takes, with today's headroom.
                    required:
                    - time
                    - requestsPerSecond
                    type: object
                  warmingStarts:
                    type: string
                    description: About when the next replica will be started for the usual rise in traffic.
                required:
                - message
                type: object
              coldStart:
                description: The time from a pod's creation until it takes traffic.
                properties:
                  leadTime:
                    description: How far ahead replicas are ordered.
                    type: string
                  recentSeconds:
                    description: The last measured cold starts.
                    items:
                      type: integer
                    type: array
                  measuredUntil:
                    type: string
                    description: When the last measured pod became ready.
                required: &id029
                - leadTime
                type: object
              signals:
                description: Early signs of trouble.
                properties:
                  waiting:
                    type: integer
                    description: Requests in the engines' queues, and in the front door's.
                  queueGrowthPerMinute:
                    type: integer
                    description: How fast the queues grow.
                  tailRatio:
                    type: number
                    description: p95 over p50 for the first latency objective, estimated within the buckets.
                  cancelledPercent:
                    type: number
                    description: The share of requests whose client left, before or during the answer.
                  promptTokens:
                    type: integer
                    description: Mean prompt length.
                  promptTrendPercent:
                    type: integer
                    description: Its change against the last hour.
                  outputTokens:
                    type: integer
                    description: Mean output length.
                  outputTrendPercent:
                    type: integer
                    description: Its change against the last hour.
                  suggestedTimeout:
                    type: string
                    description: 'A request timeout for clients: 1.5 times the bound on p99 end-to-end
                      time.'
                type: object
              metrics:
                description: How metrics are read, from which `shorttail status --promql` rebuilds the
                  queries.
                properties:
                  scraped:
                    description: Ready pods with fresh metrics, out of all ready pods.
                    type: string
                  scrapeInterval:
                    description: The scrape interval that the operator assumes.
                    type: string
                  matchers:
                    additionalProperties:
                      type: string
                    description: Label values added to every query.
                    type: object
                required:
                - scraped
                - scrapeInterval
                type: object
              pools:
                description: 'Each pool: one Deployment or other workload that runs the model.'
                items:
                  properties:
                    name:
                      description: The pool's Deployment, or its entry in model.workloads.
                      type: string
                    region:
                      type: string
                      description: Its region.
                    variant:
                      type: string
                      description: Its entry in status.variants.
                    fallback:
                      type: boolean
                      description: Whether it runs the fallback model.
                    replicas:
                      description: Replicas ordered or, while Ready says WriteRefused, wanted.
                      type: integer
                    ready:
                      description: Replicas that can take traffic.
                      type: integer
                    weight:
                      type: integer
                      description: Its share of traffic, in percent.
                    requestsPerSecond:
                      type: number
                      description: Requests arriving at it.
                    state:
                      enum: *id025
                      type: string
                      description: The worst of its verdicts.
                    objectives:
                      description: Each objective, for this pool alone.
                      items:
                        description: One objective or stage against its target.
                        properties:
                          name:
                            description: What is judged.
                            type: string
                          state:
                            enum: *id025
                            type: string
                            description: The verdict.
                          reason:
                            description: Why, in one word.
                            type: string
                          target:
                            description: The target.
                            type: string
                          observed:
                            type: string
                            description: The range that the percentile is known to be in, from the histogram's
                              buckets.
                          samples:
                            type: integer
                            description: How many samples the window holds, to two significant figures.
                        required: *id026
                        type: object
                      type: array
                    retrieval:
                      description: The budget's retrieval stage, in this region.
                      properties:
                        name:
                          description: What is judged.
                          type: string
                        state:
                          enum: *id025
                          type: string
                          description: The verdict.
                        reason:
                          description: Why, in one word.
                          type: string
                        target:
                          description: The target.
                          type: string
                        observed:
                          type: string
                          description: The range that the percentile is known to be in, from the histogram's
                            buckets.
                        samples:
                          type: integer
                          description: How many samples the window holds, to two significant figures.
                      required: *id026
                      type: object
                    callersPercent:
                      type: integer
                      description: The share of all traffic that is estimated to ask for this region by
                        name.
                    stalledPods:
                      items:
                        type: string
                      type: array
                      description: Pods that were sent requests, and have made no progress since.
                    note:
                      type: string
                      description: What is unusual about the pool.
                    diagnosis:
                      description: What is wrong with the pool. Any fault opens its breaker, and `Overloaded`
                        does not.
                      enum:
                      - Healthy
                      - Overloaded
                      - Slow
                      - Failing
                      - Stalled
                      - SlowRetrieval
                      - Unknown
                      type: string
                    overCapacity:
                      type: boolean
                      description: It was lately sent more than it can serve.
                    cut:
                      description: 'A circuit breaker: a limit on the traffic of a pool with a fault,
                        or of a failed peer.'
                      properties:
                        limitPercent:
                          description: The most traffic that the pool gets while others have room.
                          type: number
                        since:
                          description: When the limit last changed.
                          type: string
                        relapses:
                          description: How often the trouble came back while traffic was returning. Each
                            slows the return.
                          type: integer
                        rising:
                          description: Whether traffic has begun to return.
                          type: boolean
                        overloaded:
                          description: Whether load caused the limit. Shorttail reads this from an older
                            status and never sets it. Such a limit rises in steps.
                          type: boolean
                        retrieval:
                          description: True if slow searches of the vector index caused the limit. Other
                            pools then get no extra replicas.
                          type: boolean
                        mostlyLate:
                          type: boolean
                          description: True if most of the requests that the pool still gets are late.
                            Its traffic may then move even to a pool that is in breach.
                      required: &id030
                      - limitPercent
                      - since
                      - relapses
                      - rising
                      type: object
                    shortage:
                      description: The scheduler has found room for only some replicas here.
                      properties:
                        fits:
                          description: How many.
                          type: integer
                        since:
                          description: When it first refused one.
                          type: string
                        reason:
                          description: Why, in one word.
                          type: string
                        message:
                          description: What it said.
                          type: string
                      required:
                      - fits
                      - since
                      - reason
                      - message
                      type: object
                    cause:
                      type: string
                      description: 'In a breach: where the time goes, and what has changed, as far as
                        the engine shows it.'
                    pods:
                      items:
                        description: One ready pod, over the SLA window. Its figures are renewed whenever
                          status is written.
                        properties:
                          name:
                            description: The pod.
                            type: string
                          node:
                            type: string
                            description: Its node.
                          fault:
                            enum: &id027
                            - Slow
                            - Failing
                            - Stalled
                            type: string
                            description: What is wrong with it compared with the other pods, if anything.
                          trial:
                            type: boolean
                            description: Whether it runs a revision that is being tried.
                          requests:
                            type: integer
                            description: The requests that it ended. Left out while the pod has no metrics.
                          observed:
                            type: string
                            description: Its latency for the first objective, as its own engine measures
                              it.
                          failed:
                            type: integer
                            description: The requests that ended in an error.
                          running:
                            type: integer
                            description: The mean number of requests in its batch.
                          waiting:
                            type: integer
                            description: The requests in its queue.
                          kvCachePercent:
                            type: integer
                            description: The most of its KV cache that was in use.
                        required:
                        - name
                        type: object
                      type: array
                      description: Its ready pods, the bad ones first. At most 50 are listed.
                    badPods:
                      items:
                        description: A pod that does worse than the others in its pool.
                        properties:
                          name:
                            description: The pod.
                            type: string
                          fault:
                            enum: *id027
                            type: string
                            description: What is wrong with it.
                          since:
                            description: When it was first named.
                            type: string
                        required:
                        - name
                        - fault
                        - since
                        type: object
                      type: array
                      description: The pods that do worse than the others.
                    replacements:
                      items:
                        description: The replacement of a bad pod.
                        properties:
                          pod:
                            description: The bad pod.
                            type: string
                          node:
                            type: string
                            description: Its node.
                          since:
                            description: When the replacement began.
                            type: string
                          surge:
                            description: Whether a replica was added to take the pod's place.
                            type: boolean
                          surgeRefused:
                            description: Whether that replica found no node, and was withdrawn.
                            type: boolean
                          evicted:
                            description: Whether its eviction was asked for.
                            type: boolean
                          until:
                            type: string
                            description: When the pod left or recovered. Left out while the replacement
                              is under way.
                        required:
                        - pod
                        - since
                        type: object
                      type: array
                      description: The replacements of the last hour and the evictions of the last day,
                        oldest first.
                    revision:
                      description: The revision that a pool's newest ready pod runs.
                      properties:
                        name:
                          description: The pod's pod-template-hash label.
                          type: string
                        changedAt:
                          type: string
                          description: When the pool was last seen changing to it. Left out once that
                            can explain no breach.
                        requestsPerSecondBefore:
                          type: number
                          description: The pool's traffic when that change began.
                        blamed:
                          type: boolean
                          description: Whether the pool's present breach began with it.
                      required:
                      - name
                      type: object
                    losses:
                      description: The variant has recently lost ready replicas, so their substitutes
                        are kept longer.
                      properties:
                        count:
                          description: How many times.
                          type: integer
                        until:
                          type: string
                          description: When it had them all again. Left out until then.
                      required:
                      - count
                      type: object
                    lastStart:
                      description: One cold start, by phase. Kubernetes gives its times in whole seconds.
                      properties:
                        pod:
                          description: The pod.
                          type: string
                        readyAt:
                          description: When it became ready.
                          type: string
                        nodeSeconds:
                          description: 'Waiting for a node: from its creation until it was scheduled.'
                          type: integer
                        imageSeconds:
                          description: 'Pulling the image: until its containers had started. Mounting
                            volumes counts too.'
                          type: integer
                        loadSeconds:
                          description: 'Loading: init containers, and the engine until it was healthy.
                            It includes warming up, if that is left out.'
                          type: integer
                        warmUpSeconds:
                          type: integer
                          description: 'Warming up: running prewarm.requests.'
                        longest:
                          description: The longest phase, and what would shorten it.
                          type: string
                      required:
                      - pod
                      - readyAt
                      - nodeSeconds
                      - imageSeconds
                      - loadSeconds
                      - longest
                      type: object
                    gpuBudget:
                      description: What a pool gets from its GPUBudget. Every figure counts replicas.
                      properties:
                        budget:
                          description: The GPUBudget, as NAMESPACE/NAME.
                          type: string
                        wanted:
                          description: Replicas that the pool would have if there were no budget.
                          type: integer
                        granted:
                          description: The part of wanted that the budget grants.
                          type: integer
                        spare:
                          description: Warm replicas beyond those that it wants. The budget takes these
                            back first.
                          type: integer
                        gaveWay:
                          type: boolean
                          description: True if the budget has taken replicas that the pool still wants.
                      required:
                      - budget
                      - wanted
                      - granted
                      - spare
                      type: object
                  required:
                  - name
                  - replicas
                  - ready
                  - state
                  type: object
                type: array
              formerPools:
                items:
                  properties:
                    name:
                      description: Its Deployment.
                      type: string
                    until:
                      description: When it was removed.
                      type: string
                  required:
                  - name
                  - until
                  type: object
                type: array
                description: Removed variants' pools, for as long as their traffic is in the forecast's
                  history.
              variants:
                items:
                  description: What is known of one variant or workload, over all regions.
                  properties:
                    name:
                      description: Its name.
                      type: string
                    capacity:
                      description: What one replica can serve within the SLA.
                      properties:
                        requestsPerSecond:
                          type: number
                          description: The requests a second that Shorttail takes one replica to serve.
                        source:
                          description: Spec if you gave the figure, Learned if a replica has reached its
                            limit, or Learning while the figure is a guess.
                          type: string
                        tokensPerRequest:
                          type: number
                          description: 'The size of a typical request: its output tokens, plus one for
                            every 25 tokens of its prompt.'
                        bestTokensPerSecond:
                          type: number
                          description: The most that a replica is known to serve within the SLA.
                        tokensPerSecond:
                          type: number
                          description: Capacity in tokens a second, the unit in which it is learned.
                        retestTokensPerSecond:
                          type: number
                          description: A higher capacity that is in use while the learned limit is tested
                            again.
                        learnedFor:
                          type: string
                          description: A digest of the model and objectives that the learned figures hold
                            for.
                        learnedOn:
                          items:
                            type: string
                          type: array
                          description: Digests of the kinds of pod that capacity was learned on.
                        rollingOut:
                          type: boolean
                          description: Older pods still serve, so capacity will be learned again when
                            they have gone.
                        runningAtLimit:
                          type: number
                          description: The requests that a replica runs at once when it serves its learned
                            limit.
                        retestAt:
                          type: string
                          description: From when the learned limit is tested again, if the replicas have
                            room for more.
                      required: *id028
                      type: object
                    coldStart:
                      description: The time from a pod's creation until it takes traffic.
                      properties:
                        leadTime:
                          description: How far ahead replicas are ordered.
                          type: string
                        recentSeconds:
                          description: The last measured cold starts.
                          items:
                            type: integer
                          type: array
                        measuredUntil:
                          type: string
                          description: When the last measured pod became ready.
                      required: *id029
                      type: object
                  required:
                  - name
                  type: object
                type: array
                description: Each variant. status.capacity and status.coldStart are then those of the
                  preferred one.
              fallback:
                description: The fallback model. Its pools are listed with the others.
                properties:
                  trafficPercent:
                    description: The share of traffic that the route gives it. What a queue sends it is
                      in status.queue.
                    type: integer
                  since:
                    type: string
                    description: Since when it has had some.
                  servesName:
                    description: Whether it is known to serve the public model name. If not, the route
                      gives it no traffic.
                    type: boolean
                  capacity:
                    description: What one replica can serve within the SLA.
                    properties:
                      requestsPerSecond:
                        type: number
                        description: The requests a second that Shorttail takes one replica to serve.
                      source:
                        description: Spec if you gave the figure, Learned if a replica has reached its
                          limit, or Learning while the figure is a guess.
                        type: string
                      tokensPerRequest:
                        type: number
                        description: 'The size of a typical request: its output tokens, plus one for every
                          25 tokens of its prompt.'
                      bestTokensPerSecond:
                        type: number
                        description: The most that a replica is known to serve within the SLA.
                      tokensPerSecond:
                        type: number
                        description: Capacity in tokens a second, the unit in which it is learned.
                      retestTokensPerSecond:
                        type: number
                        description: A higher capacity that is in use while the learned limit is tested
                          again.
                      learnedFor:
                        type: string
                        description: A digest of the model and objectives that the learned figures hold
                          for.
                      learnedOn:
                        items:
                          type: string
                        type: array
                        description: Digests of the kinds of pod that capacity was learned on.
                      rollingOut:
                        type: boolean
                        description: Older pods still serve, so capacity will be learned again when they
                          have gone.
                      runningAtLimit:
                        type: number
                        description: The requests that a replica runs at once when it serves its learned
                          limit.
                      retestAt:
                        type: string
                        description: From when the learned limit is tested again, if the replicas have
                          room for more.
                    required: *id028
                    type: object
                  coldStart:
                    description: The time from a pod's creation until it takes traffic.
                    properties:
                      leadTime:
                        description: How far ahead replicas are ordered.
                        type: string
                      recentSeconds:
                        description: The last measured cold starts.
                        items:
                          type: integer
                        type: array
                      measuredUntil:
                        type: string
                        description: When the last measured pod became ready.
                    required: *id029
                    type: object
                required:
                - trafficPercent
                - servesName
                type: object
              peers:
                items:
                  properties:
                    region:
                      description: The peer's region.
                      type: string
                    weight:
                      description: Its share of traffic, in percent.
                      type: integer
                    spareRequestsPerSecond:
                      type: number
                      description: What its operator says that it can take beyond that.
                    note:
                      type: string
                      description: Why it is sent no more.
                    cut:
                      description: 'A circuit breaker: a limit on the traffic of a pool with a fault,
                        or of a failed peer.'
                      properties:
                        limitPercent:
                          description: The most traffic that the pool gets while others have room.
                          type: number
                        since:
                          description: When the limit last changed.
                          type: string
                        relapses:
                          description: How often the trouble came back while traffic was returning. Each
                            slows the return.
                          type: integer
                        rising:
                          description: Whether traffic has begun to return.
                          type: boolean
                        overloaded:
                          description: Whether load caused the limit. Shorttail reads this from an older
                            status and never sets it. Such a limit rises in steps.
                          type: boolean
                        retrieval:
                          description: True if slow searches of the vector index caused the limit. Other
                            pools then get no extra replicas.
                          type: boolean
                        mostlyLate:
                          type: boolean
                          description: True if most of the requests that the pool still gets are late.
                            Its traffic may then move even to a pool that is in breach.
                      required: *id030
                      type: object
                  required:
                  - region
                  - weight
                  type: object
                type: array
                description: Each region that is another cluster.
              rollout:
                description: 'The trial of the latest revision, with remediation.rollouts: RollBack.'
                properties:
                  revision:
                    description: The revision. The annotation shorttail.dev/promote takes this name.
                    type: string
                  generation:
                    description: The generation of the spec that it was tried with.
                    type: integer
                  phase:
                    enum:
                    - Trying
                    - Promoted
                    - RolledBack
                    type: string
                    description: How far it has got.
                  message:
                    type: string
                    description: Why, in a sentence.
                  ending:
                    description: What ended the trial, in one word.
                    enum:
                    - NoWorse
                    - Forced
                    - NothingServes
                    - Worse
                    - Stalled
                    - NoStart
                    - NoMetrics
                    type: string
                  detail:
                    type: string
                    description: What Kubernetes said, if the trial pod did not start.
                  pool:
                    type: string
                    description: The pool that has the trial pod.
                  borrowsReplica:
                    type: boolean
                    description: Whether the pool has given up a replica to make room for the trial pod.
                  since:
                    description: When the trial began.
                    type: string
                  failingSince:
                    type: string
                    description: Since when the trial pod has been unable to start, or to stay ready.
                  windows:
                    description: How many SLA windows have been counted.
                    type: integer
                  countedUntil:
                    type: string
                    description: When the last of them ended.
                  figures:
                    description: The counts for each enforced objective, and for errors.
                    items:
                      properties:
                        name:
                          description: The objective.
                          type: string
                        trial:
                          properties:
                            requests:
                              description: The requests that were counted.
                              type: integer
                            missed:
                              description: Those that provably missed the objective.
                              type: integer
                          required: &id031
                          - requests
                          - missed
                          type: object
                          description: The counts at the trial pod.
                        lastGood:
                          properties:
                            requests:
                              description: The requests that were counted.
                              type: integer
                            missed:
                              description: Those that provably missed the objective.
                              type: integer
                          required: *id031
                          type: object
                          description: The counts at the other pods of its pool, over the same time.
                      required:
                      - name
                      - trial
                      - lastGood
                      type: object
                    type: array
                required:
                - revision
                - generation
                - phase
                - since
                type: object
              decisions:
                description: The last ten decisions, oldest first.
                items:
                  properties:
                    time:
                      description: When it was made.
                      type: string
                    reason:
                      description: Why, in one word.
                      type: string
                    message:
                      description: What was done.
                      type: string
                  required:
                  - time
                  - reason
                  - message
                  type: object
                type: array
            type: object
