image:
  # Where you pushed the image that the Dockerfile builds.
  repository: shorttail
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads, and the others stand by.
replicas: 2
# The namespaces to watch, with a Role in each. Empty means all, with a ClusterRole.
namespaces: []
# JSON or Text.
logFormat: JSON

crds:
  # Upgraded with the release, and kept when it is removed. Turn off in all releases but one.
  install: true
rbac:
  # Let whoever may view or edit a namespace do so with Shorttail's resources too.
  aggregateToDefaultRoles: true
  # Let the operator evict pods in the watched namespaces, for remediation.pods: Replace.
  evictPods: false
  # More kinds that model.workloads may scale, such as {apiGroup: argoproj.io, resource: rollouts}.
  scaleTargets: []

prometheus:
  # The query API's base address, with any path prefix. Required.
  url: ""
  # How often Prometheus scrapes the model pods. Load is measured over four of these.
  scrapeInterval: 15s
  # For each query.
  timeout: 10s
  # Sent with every query, such as {X-Scope-OrgID: team-a} for Mimir.
  headers: {}
  # Added to every query's URL, such as {latency_offset: 1s} for VictoriaMetrics.
  params: {}
  # Label values added to every selector, such as {cluster: prod-east} in a shared store.
  matchers: {}
  # The Secrets below are mounted from the release's namespace, and may be rotated in place.
  bearerToken:
    # A Secret with the key `token`.
    secretName: ""
    # Send the operator's own ServiceAccount token, as OpenShift and kube-rbac-proxy expect.
    useServiceAccount: false
  basicAuth:
    # A Secret with the keys `username` and `password`.
    secretName: ""
  tls:
    # A Secret with the key `ca.crt`.
    caSecretName: ""
    # A Secret with the keys `tls.crt` and `tls.key`.
    clientSecretName: ""

podMonitors:
  # Create a PodMonitor for each resource's managed pools, where that CRD exists.
  enabled: true
  # Must match the Prometheus's podMonitorSelector: {release: NAME} for kube-prometheus-stack.
  labels: {}

# For read addresses that lead to a Service with no selector.
clusterDomain: cluster.local

serviceMonitor:
  # Have Prometheus Operator scrape the operator. Its pods also carry prometheus.io annotations.
  enabled: false
  labels: {}
alerts:
  # A PrometheusRule with the rules in files/alerts.yaml.
  enabled: false
  labels: {}
dashboard:
  # A ConfigMap that Grafana's sidecar picks up by its labels.
  enabled: false
  labels: {grafana_dashboard: "1"}
networkPolicy:
  enabled: false
  # NetworkPolicy peers that may reach /metrics and /healthz. Empty means none.
  from: []
  # Egress rules, for DNS, the API server, Prometheus and fallback pods. Empty leaves egress open.
  egress: []

resources:
  requests: {cpu: 100m, memory: 192Mi}
  limits: {memory: 512Mi}
podAnnotations: {}
priorityClassName: ""
affinity: {}
nodeSelector: {}
tolerations: []
