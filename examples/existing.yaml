# Deployments that a team already runs stay theirs: Shorttail writes only their scale.
# This one starts in Observe mode, which shows what it would do. Remove `mode` to let it act.
apiVersion: shorttail.dev/v1alpha1
kind: AIDeployment
metadata: {name: chat}
spec:
  mode: Observe
  sla:
    window: 2m
    objectives:
      - {metric: TimeToFirstToken, percentile: 95, target: 1s}
  model:
    engine: vLLM
    existing:
      - {deployment: chat-east, service: chat-east, port: 8000, region: east}
    replicas: {min: 1, max: 8}
    capacity: {requestsPerSecond: 2}   # per replica within the SLA; learned when left out
  routing:
    parentRefs: [{name: sandbox, namespace: default}]
    hostnames: [chat.example.com]
---
# What the team already has. It leaves out `replicas`, so that GitOps does not undo the scaling.
apiVersion: apps/v1
kind: Deployment
metadata: {name: chat-east}
spec:
  selector:
    matchLabels: {app: chat-east}
  template:
    metadata:
      labels: {app: chat-east}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8000"}
    spec:
      nodeSelector: {topology.kubernetes.io/region: east}
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.33.0
          args: [Qwen/Qwen2.5-1.5B-Instruct, --served-model-name=chat]
          readinessProbe:
            httpGet: {path: /health, port: 8000}
            periodSeconds: 2
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: v1
kind: Service
metadata: {name: chat-east}
spec:
  selector: {app: chat-east}
  ports: [{port: 8000}]
