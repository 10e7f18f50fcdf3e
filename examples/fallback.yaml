# A smaller model takes what the primary has no room for, while more of the primary loads.
apiVersion: shorttail.dev/v1alpha1
kind: AIDeployment
metadata: {name: assistant}
spec:
  sla:
    objectives:
      - {metric: TimeToFirstToken, target: 1s}
  model:
    name: assistant              # what clients send as "model"; the fallback serves it too
    engine: vLLM
    image: vllm/vllm-openai:v0.33.0
    source: Qwen/Qwen2.5-32B-Instruct
    gpus: 2
    replicas: {min: 1, max: 8}
  fallback:
    engine: vLLM
    image: vllm/vllm-openai:v0.33.0
    source: Qwen/Qwen2.5-7B-Instruct-AWQ
    gpus: 1
    replicas: {min: 1, max: 4}
    maxTrafficPercent: 30
  routing:
    parentRefs: [{name: sandbox, namespace: default}]
    hostnames: [assistant.example.com]
    timeout: 10m                 # for a whole answer
    primaryHeaders: [{name: x-plan, value: enterprise}]
    fallbackHeaders: [{name: x-task, value: autocomplete}]
