# Two models share four GPUs. When both are busy, chat gets the GPUs first.
apiVersion: shorttail.dev/v1alpha1
kind: GPUBudget
metadata:
  name: shared
spec:
  gpus: 4
  spare: Warm
  members:
    - {name: shared-chat, maxGPUs: 3}
    - {name: shared-summaries, priority: 1}
---
apiVersion: shorttail.dev/v1alpha1
kind: AIDeployment
metadata:
  name: shared-chat
spec:
  sla:
    objectives:
      - {metric: TimeToFirstToken, target: 750ms}
  model:
    engine: vLLM
    image: vllm/vllm-openai:v0.33.0
    source: Qwen/Qwen2.5-7B-Instruct
    gpus: 1
    replicas: {min: 1, max: 4}
---
apiVersion: shorttail.dev/v1alpha1
kind: AIDeployment
metadata:
  name: shared-summaries
spec:
  sla:
    objectives:
      - {metric: TimeToFirstToken, target: 5s}
  model:
    engine: vLLM
    image: vllm/vllm-openai:v0.33.0
    source: Qwen/Qwen2.5-1.5B-Instruct
    gpus: 1
    replicas: {min: 1, max: 4}
