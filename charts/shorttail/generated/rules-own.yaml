# Generated from operator/shorttail/api by `make generate`.
# Read how GPUs are shared
- apiGroups: [shorttail.dev]
  resources: [gpubudgets]
  verbs: [list, watch]
# Report who has the GPUs
- apiGroups: [shorttail.dev]
  resources: [gpubudgets/status]
  verbs: [patch]
# Record that a GPUBudget is short
- apiGroups: ['']
  resources: [events]
  verbs: [create]
# Have one writer
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
