# A queue keeps most of a burst on time, and lets batch work use the idle slots.
# There is no route: clients, an Ingress or a mesh call the Service assistant-door on port 8000.
apiVersion: shorttail.dev/v1alpha1
kind: AIDeployment
metadata: {name: assistant}
spec:
  sla:
    objectives:
      - {metric: TimeToFirstToken, target: 750ms}
  model:
    name: assistant
    engine: vLLM
    image: vllm/vllm-openai:v0.33.0
    source: Qwen/Qwen2.5-1.5B-Instruct
    gpus: 1
    replicas: {min: 1, max: 4}
  frontDoor:
    queue:
      maxWait: 30s
      classes:
        - {name: batch, headers: {x-tier: batch}, priority: 1, maxWait: 10m, maxSlotsPercent: 50}
