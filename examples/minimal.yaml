# The smallest resource: no gateway, no regions, no PromQL.
# Clients reach it at the Service `helpdesk`, port 8000.
apiVersion: shorttail.dev/v1alpha1
kind: AIDeployment
metadata: {name: helpdesk}
spec:
  sla:
    objectives:
      - {metric: TimeToFirstToken, target: 750ms}   # percentile defaults to 95
  model:
    engine: vLLM
    image: vllm/vllm-openai:v0.33.0
    source: Qwen/Qwen2.5-1.5B-Instruct
    gpus: 1
    replicas: {min: 1, max: 4}
