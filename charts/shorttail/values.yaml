image:
  # Where you pushed the image that the Dockerfile builds.
  repository: shorttail
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

prometheus:
  # The query API's base address, with any path prefix. Required.
  url: ""
  # How often Prometheus scrapes the model pods. Load is measured over four of these.
  scrapeInterval: 15s
  # For each query.
  timeout: 10s
  # Sent with every query, such as {X-Scope-OrgID: team-a} for Mimir.
  headers: {}
  # Added to every query's URL, such as {partial_response: "false"} for Thanos.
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

resources:
  requests: {cpu: 100m, memory: 192Mi}
  limits: {memory: 512Mi}
nodeSelector: {}
tolerations: []
