spec:
  sla:
    objectives:
    - {metric: TimeToFirstToken, target: 750ms}
  model:
    engine: vLLM
    name: test
    image: vllm/vllm-openai:v0.33.0
    source: org/model
    gpus: 2
    replicas: {min: 1, max: 8}
    args: [--dtype=half]
    cache: {claimName: models}
    huggingFaceToken: {name: hub}
    drain: 5m
    startupTimeout: 10m
    bucketEdges:
      timeToFirstToken: [750ms, 2s]
    podTemplate:
      spec: {priorityClassName: high}
  prewarm:
    requests:
    - prompt: Hi
      system: Be brief.
      body: {seed: 1}
  regions:
  - {name: east}
  retrieval: {index: docs}
rendered:
  annotations: {shorttail.dev/region: east, shorttail.dev/index: '{"host":"docs-read-east","port":5432,"near":[{"app":"db"}]}',
    shorttail.dev/template: 2c142e48, shorttail.dev/helper-image: 'helper:1'}
  template:
    metadata:
      annotations: {prometheus.io/scrape: 'true', prometheus.io/port: '8000'}
      labels: {shorttail.dev/owner: chat, shorttail.dev/pool: chat-east}
    spec:
      containers:
      - env:
        - {name: SHORTTAIL_REGION, value: east}
        - {name: SHORTTAIL_INDEX_HOST, value: docs-read-east}
        - {name: SHORTTAIL_INDEX_PORT, value: '5432'}
        - {name: HF_HOME, value: /model-cache/huggingface}
        - {name: VLLM_CACHE_ROOT, value: /model-cache/vllm}
        - {name: LLAMA_CACHE, value: /model-cache/llama.cpp}
        - name: HF_TOKEN
          valueFrom:
            secretKeyRef: {name: hub, key: token}
        name: engine
        image: vllm/vllm-openai:v0.33.0
        ports:
        - {name: http, containerPort: 8000}
        startupProbe:
          httpGet: {path: /warm, port: 15900}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 300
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
        command: [vllm, serve]
        args: [org/model, --port=8000, --served-model-name=test, --tensor-parallel-size=2, '--custom-histogram-buckets={"time_to_first_token":
            [0.75, 2.0]}', --shutdown-timeout=300, --dtype=half]
        resources:
          limits: {nvidia.com/gpu: '2'}
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 315
      volumes:
      - name: shm
        emptyDir: {medium: Memory}
      - name: model-cache
        persistentVolumeClaim: {claimName: models}
      tolerations:
      - {key: nvidia.com/gpu, operator: Exists}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db}
              topologyKey: topology.kubernetes.io/zone
      initContainers:
      - env:
        - {name: SHORTTAIL_REGION, value: east}
        - {name: SHORTTAIL_INDEX_HOST, value: docs-read-east}
        - {name: SHORTTAIL_INDEX_PORT, value: '5432'}
        name: warmup
        image: helper:1
        restartPolicy: Always
        command: [python3, -m, shorttail.warmup]
        args: ['8000', /health, '{"model": "test", "messages": [{"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Hi"}], "max_tokens": 8, "seed": 1}']
        resources:
          requests: {cpu: 10m, memory: 48Mi}
          limits: {memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop: [ALL]
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          seccompProfile: {type: RuntimeDefault}
      priorityClassName: high
      nodeSelector: {topology.kubernetes.io/region: east}
