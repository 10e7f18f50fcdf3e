# A front door times what clients feel, and answers repeated questions from its cache.
apiVersion: shorttail.dev/v1alpha1
kind: AIDeployment
metadata: {name: faq}
spec:
  sla:
    objectives:
      - {metric: TimeToFirstToken, target: 600ms}   # any target: the front door puts an edge there
  model:
    name: faq
    engine: vLLM
    image: vllm/vllm-openai:v0.33.0
    source: Qwen/Qwen2.5-1.5B-Instruct
    gpus: 1
    replicas: {min: 1, max: 4}
  frontDoor:
    maxOutputTokens: 1024
    cache:
      ttl: 1h
      warm:
        questions: ["What are your opening hours?"]
  routing:
    parentRefs: [{name: sandbox, namespace: default}]
    hostnames: [faq.example.com]
