# The demo's resources. Times are short so that the story takes minutes, not a working day.
apiVersion: shorttail.dev/v1alpha1
kind: AIDeployment
metadata: {name: answers}
spec:
  sla:
    window: 12s
    objectives:
      - {metric: TimeToFirstToken, target: 750ms}
  model:
    name: answers
    engine: vLLM
    image: vllm/vllm-openai:v0.33.0
    source: Qwen/Qwen2.5-7B-Instruct
    args: [--sim-cold-start=6s, --max-num-seqs=32]
    gpus: 1
    replicas: {min: 1, max: 6}
    capacity: {requestsPerSecond: 3.5}
  regions:
    - {name: east}
    - {name: west, priority: 1}
  retrieval: {index: docs, colocation: Required}
  routing:
    parentRefs: [{name: sandbox, namespace: default}]
    hostnames: [answers.example.com]
---
apiVersion: shorttail.dev/v1alpha1
kind: VectorIndex
metadata: {name: docs}
spec:
  engine: pgvector
  primary: {service: docs-east}
  copies: [{service: docs-west}]
