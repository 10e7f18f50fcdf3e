{{- define "shorttail.name" -}}
{{- if contains "shorttail" .Release.Name -}}
{{- .Release.Name -}}
{{- else -}}
{{- printf "%s-shorttail" .Release.Name -}}
{{- end -}}
{{- end -}}

{{/* Helm reads numbers as floats, and toString would spell 4821907 as 4.821907e+06. */}}
{{- define "shorttail.text" -}}
{{ if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end }}
{{- end -}}

{{- define "shorttail.image" -}}
{{ .Values.image.repository }}:{{ include "shorttail.text" (.Values.image.tag | default .Chart.AppVersion) }}
{{- end -}}

{{- define "shorttail.selector" -}}
app.kubernetes.io/name: shorttail
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "shorttail.labels" -}}
{{ include "shorttail.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* The Secrets to mount, by their directory under /etc/shorttail. */}}
{{- define "shorttail.secrets" -}}
{{- with .Values.prometheus -}}
{{- $all := dict "token" .bearerToken.secretName "basic" .basicAuth.secretName "ca" .tls.caSecretName "client" .tls.clientSecretName -}}
{{- range $directory, $secret := $all }}
{{- if $secret }}
{{ $directory }}: {{ $secret | quote }}
{{- end }}
{{- end }}
{{- end -}}
{{- end -}}

{{/* Ends with the labels, so that more can follow. */}}
{{- define "shorttail.metadata" -}}
name: {{ include "shorttail.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "shorttail.labels" . | nindent 2 }}
{{- end -}}

{{- define "shorttail.moreLabels" -}}
{{- range $key, $value := . }}
    {{ toJson $key }}: {{ include "shorttail.text" $value | toJson }}
{{- end }}
{{- end -}}

{{/* A role with the generated rules of one scope, bound to the operator. */}}
{{- define "shorttail.role" -}}
{{- $kind := ternary "Role" "ClusterRole" (not (empty .namespace)) -}}
{{- $name := printf "%s-%s-%s" .root.Release.Namespace (include "shorttail.name" .root) .scope }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "shorttail.labels" .root | nindent 4 }}
rules: {{- .root.Files.Get (printf "generated/rules-%s.yaml" .scope) | nindent 2 }}
  {{- if eq .scope "watched" }}
  {{- range .root.Values.rbac.scaleTargets }}
  - {apiGroups: [{{ toJson .apiGroup }}], resources: [{{ printf "%s/scale" .resource | toJson }}], verbs: [get, patch]}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "shorttail.labels" .root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "shorttail.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}
