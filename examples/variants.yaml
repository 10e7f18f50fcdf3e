# Two GPU types. H100s are filled first, and L40S pods stand in when those cannot be had.
apiVersion: shorttail.dev/v1alpha1
kind: AIDeployment
metadata: {name: assistant}
spec:
  sla:
    objectives:
      - {metric: TimeToFirstToken, target: 750ms}
  model:
    engine: vLLM
    image: vllm/vllm-openai:v0.33.0
    source: Qwen/Qwen2.5-32B-Instruct
    gpus: 1
    replicas: {min: 1, max: 12}
    variants:
      - {name: h100, nodeSelector: {nvidia.com/gpu.product: H100}, maxReplicas: 4}
      - name: l40s
        priority: 1
        gpus: 2
        nodeSelector: {nvidia.com/gpu.product: L40S}
        capacity: {requestsPerSecond: 1.2}
  routing:
    parentRefs: [{name: sandbox, namespace: default}]
    hostnames: [assistant.example.com]
  remediation: {pods: Replace, rollouts: RollBack}
