# Two regions behind one route, kept beside a vector index and warm for office hours.
apiVersion: shorttail.dev/v1alpha1
kind: AIDeployment
metadata: {name: answers}
spec:
  sla:
    objectives:
      - {metric: TimeToFirstToken, target: 1s}
      - {metric: InterTokenLatency, target: 75ms}
      - {metric: ErrorRate, maxErrorPercent: 1}
      - {metric: EndToEnd, target: 10s, action: Report}
    budget:                      # what the user waits for: these stages, then the first token
      target: 1500ms
      stages:
        - {name: retrieval, target: 100ms, histogram: retrieval_seconds}
        - {name: guardrail, target: 100ms, histogram: guardrail_seconds, parallelWith: retrieval}
  model:
    name: answers                # what clients send as "model"
    engine: vLLM
    image: vllm/vllm-openai:v0.33.0
    source: Qwen/Qwen2.5-32B-Instruct
    gpus: 2
    replicas: {min: 2, max: 8}   # over both regions
  regions:
    - {name: east}
    - {name: west, priority: 1}  # used when east is full or slow, once it has the index
  retrieval: {index: docs, colocation: Required}
  prewarm:
    timeZone: Europe/Dublin
    windows:
      - {name: office, days: [Mon, Tue, Wed, Thu, Fri], start: "08:00", end: "18:00", replicas: 4}
    forecast: {mode: Enabled, shortfallPercent: 1}
    requests:
      - {prompt: "Say hello.", maxTokens: 8}
  routing:
    parentRefs: [{name: sandbox, namespace: default}]
    hostnames: [answers.example.com]
---
apiVersion: shorttail.dev/v1alpha1
kind: VectorIndex
metadata: {name: docs}
spec:
  engine: pgvector
  primary: {service: docs-db, port: 5432}   # its region is read from its pods' nodes
---
# A throwaway database, in place of the one that you run.
apiVersion: apps/v1
kind: Deployment
metadata: {name: docs-db}
spec:
  selector:
    matchLabels: {app: docs-db}
  template:
    metadata:
      labels: {app: docs-db}
    spec:
      nodeSelector: {topology.kubernetes.io/region: east}
      containers:
        - name: postgres
          image: pgvector/pgvector:pg17
          env: [{name: POSTGRES_PASSWORD, value: example}]
          readinessProbe:
            tcpSocket: {port: 5432}
            periodSeconds: 2
---
apiVersion: v1
kind: Service
metadata: {name: docs-db}
spec:
  selector: {app: docs-db}
  ports: [{port: 5432}]
