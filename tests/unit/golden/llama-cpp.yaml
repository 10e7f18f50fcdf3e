spec:
  sla:
    objectives:
    - {metric: TimeToFirstToken, target: 750ms}
  model:
    engine: llama.cpp
    name: test
    image: llama.cpp:server
    source: org/model
    replicas: {min: 1, max: 8}
rendered:
  annotations: {shorttail.dev/region: east}
  template:
    metadata:
      annotations: {prometheus.io/scrape: 'true', prometheus.io/port: '8080'}
      labels: {shorttail.dev/owner: chat, shorttail.dev/pool: chat-east}
    spec:
      containers:
      - name: engine
        image: llama.cpp:server
        ports:
        - {name: http, containerPort: 8080}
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
            sleep: {seconds: 125}
        volumeMounts:
        - {name: shm, mountPath: /dev/shm}
        args: [--hf-repo, org/model, --alias, test, --host, 0.0.0.0, --port, '8080', --metrics]
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 135
      volumes:
      - name: shm
        emptyDir: {medium: Memory}
      nodeSelector: {topology.kubernetes.io/region: east}
