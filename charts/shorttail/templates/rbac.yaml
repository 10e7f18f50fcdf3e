apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "shorttail.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "shorttail.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "shorttail.name" . }}
  labels: {{- include "shorttail.labels" . | nindent 4 }}
rules: {{- .Files.Get "generated/rules.yaml" | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "shorttail.name" . }}
  labels: {{- include "shorttail.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "shorttail.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "shorttail.name" . }}
    namespace: {{ .Release.Namespace }}
