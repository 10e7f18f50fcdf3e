# Generated from operator/shorttail/api by `make generate`.
# Replace a bad pod
- apiGroups: ['']
  resources: [pods/eviction]
  verbs: [create]
