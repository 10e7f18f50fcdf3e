{{- define "shorttail.name" -}}
{{- if contains "shorttail" .Release.Name -}}
{{- .Release.Name -}}
{{- else -}}
{{- printf "%s-shorttail" .Release.Name -}}
{{- end -}}
{{- end -}}

{{- define "shorttail.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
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
