# What the team in docs/tutorial.md runs before it has Shorttail: one model in two regions, and a
# route that sends all traffic to the first.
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
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: chat-west}
spec:
  selector:
    matchLabels: {app: chat-west}
  template:
    metadata:
      labels: {app: chat-west}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8000"}
    spec:
      nodeSelector: {topology.kubernetes.io/region: west}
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
metadata: {name: chat-west}
spec:
  selector: {app: chat-west}
  ports: [{port: 8000}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: chat}
spec:
  parentRefs: [{name: sandbox, namespace: default}]
  hostnames: [chat.example.com]
  rules:
    - matches: [{path: {type: PathPrefix, value: /}}]
      backendRefs:
        - {name: chat-east, port: 8000, weight: 100}
        - {name: chat-west, port: 8000, weight: 0}
