# Generated from operator/shorttail/api by `make generate`.
# Read region labels, and count GPUs
- apiGroups: ['']
  resources: [nodes]
  verbs: [list, watch]
# Notice CRDs that are older than the operator
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get]
