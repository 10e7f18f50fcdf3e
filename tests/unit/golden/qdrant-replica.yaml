index:
  engine: Qdrant
  primary: {service: db}
  readReplicas:
    podTemplate:
      spec:
        containers:
        - {name: main, image: qdrant}
rendered:
  annotations: {shorttail.dev/template: 9a0bf8b2, shorttail.dev/helper-image: 'helper:1', shorttail.dev/region: west}
  template:
    spec:
      containers:
      - readinessProbe:
          httpGet: {path: /readyz, port: 6333}
          periodSeconds: 2
        env:
        - {name: SHORTTAIL_REGION, value: west}
        - {name: SHORTTAIL_PRIMARY_HOST, value: db}
        - {name: SHORTTAIL_PRIMARY_PORT, value: '5432'}
        name: main
        image: qdrant
      nodeSelector: {topology.kubernetes.io/region: west}
    metadata:
      labels: {shorttail.dev/owner: chat, shorttail.dev/replica: chat-replica-west}
