# Generated from operator/shorttail/api by `make generate`.
# Read what is asked for
- apiGroups: [shorttail.dev]
  resources: [aideployments, vectorindexes]
  verbs: [list, watch]
# Report
- apiGroups: [shorttail.dev]
  resources: [aideployments/status, vectorindexes/status]
  verbs: [patch]
# Read how GPUs are shared
- apiGroups: [shorttail.dev]
  resources: [gpubudgets]
  verbs: [list, watch]
# Report who has the GPUs
- apiGroups: [shorttail.dev]
  resources: [gpubudgets/status]
  verbs: [patch]
# Run the pools
- apiGroups: [apps]
  resources: [deployments]
  verbs: [list, watch, create, patch, delete]
# Size your workloads
- apiGroups: [apps]
  resources: [deployments/scale, statefulsets/scale]
  verbs: [patch]
# Size your LeaderWorkerSets
- apiGroups: [leaderworkerset.x-k8s.io]
  resources: [leaderworkersets/scale]
  verbs: [get, patch]
# Run an index's read replicas
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [list, watch, create, patch, delete]
# Give each pool, replica and region an address
- apiGroups: ['']
  resources: [services]
  verbs: [list, watch, create, patch, delete]
# Have node drains take one pod at a time
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch, create, patch, delete]
# Join metrics to pools, and time cold starts
- apiGroups: ['']
  resources: [pods]
  verbs: [list, watch]
# See what can take traffic, and lead reads to one region of a Service
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch, create, patch, delete]
# Move traffic
- apiGroups: [gateway.networking.k8s.io]
  resources: [httproutes]
  verbs: [list, watch, create, patch, delete]
# Check that a Gateway exists
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways]
  verbs: [list, watch]
# Have the pools scraped
- apiGroups: [monitoring.coreos.com]
  resources: [podmonitors]
  verbs: [list, watch, create, patch, delete]
# Notice another scaler
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list, watch]
# Notice another scaler
- apiGroups: [keda.sh]
  resources: [scaledobjects]
  verbs: [list, watch]
# Record decisions, and find why a replica has no pod
- apiGroups: ['']
  resources: [events]
  verbs: [create, list]
