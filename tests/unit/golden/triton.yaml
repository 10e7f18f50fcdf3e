spec:
  sla:
    objectives:
    - {metric: TimeToFirstToken, target: 750ms}
  model:
    engine: Triton
    name: test
    image: triton
    gpus: 1
    replicas: {min: 1, max: 8}
    command: [tritonserver]
rendered:
  annotations: {shorttail.dev/region: east}
  template:
    metadata:
      annotations: {prometheus.io/scrape: 'true', prometheus.io/port: '8002'}
      labels: {shorttail.dev/owner: chat, shorttail.dev/pool: chat-east}
    spec:
      containers:
      - name: engine
        image: triton
        ports:
        - {name: http, containerPort: 8000}
        - {name: metrics, containerPort: 8002}
        startupProbe:
          httpGet: {path: /v2/health/ready, port: http}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 900
        readinessProbe:
          httpGet: {path: /v2/health/ready, port: http}
          periodSeconds: 2
          timeoutSeconds: 5
        lifecycle:
          preStop:
            sleep: {seconds: 125}
        volumeMounts:
        - {name: shm, mountPath: /dev/shm}
        command: [tritonserver]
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
