# No GPU outside the windows. Between them the Service has no endpoint, so requests are refused.
apiVersion: shorttail.dev/v1alpha1
kind: AIDeployment
metadata: {name: internal-tools}
spec:
  sla:
    objectives:
      - {metric: TimeToFirstToken, target: 1s}
  model:
    engine: vLLM
    image: vllm/vllm-openai:v0.33.0
    source: Qwen/Qwen2.5-1.5B-Instruct
    gpus: 1
    replicas: {min: 0, max: 6}
  prewarm:
    timeZone: America/New_York
    windows:
      - {name: office, days: [Mon, Tue, Wed, Thu, Fri], start: "08:30", end: "18:00", replicas: 2}
      - {name: night-batch, days: [Sun], start: "23:00", end: "02:00", replicas: 1}
      - {name: launch, date: "2030-03-12", start: "09:00", end: "13:00", replicas: 6}
