spec:
  sla:
    objectives:
    - {metric: TimeToFirstToken, target: 750ms}
  model:
    engine: vLLM
    name: test
    image: vllm/vllm-openai:v0.33.0
    source: org/model
    gpus: 1
    replicas: {min: 1, max: 8}
rendered:
  annotations: {shorttail.dev/region: east}
  template:
    metadata:
      annotations: {prometheus.io/scrape: 'true', prometheus.io/port: '8000'}
      labels: {shorttail.dev/owner: chat, shorttail.dev/pool: chat-east}
    spec:
      containers:
      - name: engine
        image: vllm/vllm-openai:v0.33.0
        ports:
        - {name: http, containerPort: 8000}
        startupProbe:
          httpGet: {path: /health, port: http}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 900
        readinessProbe:
          httpGet: {path: /health, port: http}
          periodSeconds: 2
          timeoutSeconds: 5
        lifecycle:
          preStop:
            sleep: {seconds: 5}
        volumeMounts:
        - {name: shm, mountPath: /dev/shm}
        command: [vllm, serve]
        args: [org/model, --port=8000, --served-model-name=test, --shutdown-timeout=120]
        resources:
          limits: {nvidia.com/gpu: '1'}
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 135
      volumes:
      - name: shm
        emptyDir: {medium: Memory}
      tolerations:
      - {key: nvidia.com/gpu, operator: Exists}
      nodeSelector: {topology.kubernetes.io/region: east}
