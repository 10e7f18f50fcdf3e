spec:
  sla:
    objectives:
    - {metric: TimeToFirstToken, target: 750ms}
  model:
    engine: SGLang
    name: test
    image: lmsysorg/sglang:v1.0.1
    source: org/model
    gpus: 2
    replicas: {min: 1, max: 8}
    cache: {hostPath: /models}
rendered:
  annotations: {shorttail.dev/region: east}
  template:
    metadata:
      annotations: {prometheus.io/scrape: 'true', prometheus.io/port: '30000'}
      labels: {shorttail.dev/owner: chat, shorttail.dev/pool: chat-east}
    spec:
      containers:
      - name: engine
        image: lmsysorg/sglang:v1.0.1
        ports:
        - {name: http, containerPort: 30000}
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
        - {name: model-cache, mountPath: /model-cache}
        command: [python3, -m, sglang.launch_server]
        args: [--model-path=org/model, --host=0.0.0.0, --port=30000, --served-model-name=test, --enable-metrics,
          --tp-size=2]
        env:
        - {name: HF_HOME, value: /model-cache/huggingface}
        - {name: VLLM_CACHE_ROOT, value: /model-cache/vllm}
        - {name: LLAMA_CACHE, value: /model-cache/llama.cpp}
        resources:
          limits: {nvidia.com/gpu: '2'}
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 135
      volumes:
      - name: shm
        emptyDir: {medium: Memory}
      - name: model-cache
        hostPath: {path: /models, type: DirectoryOrCreate}
      tolerations:
      - {key: nvidia.com/gpu, operator: Exists}
      nodeSelector: {topology.kubernetes.io/region: east}
