door:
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
  frontDoor:
    cache:
      memoryMiB: 256
      semantic: {}
      valkey:
        url: redis://valkey:6379
        password: {name: valkey}
rendered:
  annotations: {shorttail.dev/template: 0407cb7e, shorttail.dev/helper-image: 'helper:1', shorttail.dev/tier: door}
  template:
    metadata:
      annotations: {prometheus.io/scrape: 'true', prometheus.io/port: '9090'}
      labels: {shorttail.dev/owner: chat, shorttail.dev/pool: chat-door}
    spec:
      containers:
      - name: door
        image: helper:1
        command: [python3, -m, shorttail.frontdoor]
        args: ['{"maxBodyMiB":16,"maxRequests":2000,"embeddingModel":"Xenova/all-MiniLM-L6-v2","cache":{"ttl":"10m","memoryMiB":256,"varyHeaders":[],"semantic":{"threshold":0.98,"logNearest":false,"logPrompts":false},"valkey":{"url":"redis://valkey:6379","password":{"name":"valkey","key":"token"}}},"name":"ns/chat","model":"test","upstreams":[{"pool":"chat-east","port":8000,"url":"http://chat-east:8000","fallback":false,"hosted":false,"source":"org/model","hedgeTo":{}}],"metricsPort":9090,"edges":{"TimeToFirstToken":[0.75]},"fallbackPercent":0.0,"drainSeconds":120.0}',
          /run/shorttail/secrets]
        env:
        - {name: HF_HOME, value: /run/shorttail/models}
        ports:
        - {name: pool-8000, containerPort: 8000}
        - {name: metrics, containerPort: 9090}
        readinessProbe:
          tcpSocket: {port: metrics}
          periodSeconds: 2
        lifecycle:
          preStop:
            sleep: {seconds: 5}
        resources:
          requests: {cpu: 250m, memory: 640Mi}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop: [ALL]
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
        - {name: secrets, mountPath: /run/shorttail/secrets}
        - {name: models, mountPath: /run/shorttail/models}
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 130
      volumes:
      - name: secrets
        projected:
          sources:
          - secret:
              name: valkey
              items:
              - {key: token, path: valkey}
      - name: models
        emptyDir: {}
      nodeSelector: {topology.kubernetes.io/region: east}
