apiVersion: v1
kind: ServiceAccount
metadata: {{- include "shorttail.metadata" . | nindent 2 }}
{{- include "shorttail.role" (dict "root" . "scope" "cluster") }}
{{- include "shorttail.role" (dict "root" . "scope" "own" "namespace" .Release.Namespace) }}
{{- range .Values.namespaces | default (list "") }}
{{- include "shorttail.role" (dict "root" $ "scope" "watched" "namespace" .) }}
{{- if $.Values.rbac.evictPods }}
{{- include "shorttail.role" (dict "root" $ "scope" "evictpods" "namespace" .) }}
{{- end }}
{{- end }}
{{- $verbs := dict "view" "get, list, watch" "edit" "get, list, watch, create, update, patch, delete" }}
{{- range $role, $allowed := $verbs }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $.Release.Namespace }}-{{ include "shorttail.name" $ }}-{{ $role }}
  labels: {{- include "shorttail.labels" $ | nindent 4 }}
    {{- if $.Values.rbac.aggregateToDefaultRoles }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
    {{- end }}
rules:
  - {apiGroups: [shorttail.dev], resources: [aideployments, vectorindexes, gpubudgets], verbs: [{{ $allowed }}]}
{{- end }}
