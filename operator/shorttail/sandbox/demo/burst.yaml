# Two small models that are alike but for the queue. Neither may add a replica.
apiVersion: shorttail.dev/v1alpha1
kind: AIDeployment
metadata: {name: burst-plain}
spec:
  sla: {objectives: [{metric: TimeToFirstToken, target: 750ms}]}
  model:
    engine: vLLM
    image: vllm/vllm-openai:v0.33.0
    source: burst
    args: [--max-num-seqs=8, --stream-interval=10]
    replicas: {min: 1, max: 1}
  routing:
    parentRefs: [{name: sandbox, namespace: default}]
    hostnames: [burst-plain.example.com]
---
apiVersion: shorttail.dev/v1alpha1
kind: AIDeployment
metadata: {name: burst-queue}
spec:
  sla: {objectives: [{metric: TimeToFirstToken, target: 750ms}]}
  model:
    engine: vLLM
    image: vllm/vllm-openai:v0.33.0
    source: burst
    args: [--max-num-seqs=8, --stream-interval=10]
    replicas: {min: 1, max: 1}
  frontDoor: {replicas: 1, queue: {}}
  routing:
    parentRefs: [{name: sandbox, namespace: default}]
    hostnames: [burst-queue.example.com]
