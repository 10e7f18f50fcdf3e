# Generated from operator/shorttail/api by `make generate`.
# Have one writer
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
