{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: v1
kind: Service
metadata: {{- include "shorttail.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "shorttail.selector" . | nindent 4 }}
  ports: [{name: http, port: 8080}]
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "shorttail.metadata" . | nindent 2 }}
  {{- include "shorttail.moreLabels" .Values.serviceMonitor.labels }}
spec:
  selector:
    matchLabels: {{- include "shorttail.selector" . | nindent 6 }}
  endpoints:
    # Peers in other clusters take figures that are three intervals old for stale.
    - {port: http, interval: {{ toJson .Values.prometheus.scrapeInterval }}}
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "shorttail.metadata" . | nindent 2 }}
  {{- include "shorttail.moreLabels" .Values.alerts.labels }}
{{- /* Or else one shard's series would hide that another has none. */}}
{{- $own := printf "absent(shorttail_leader{namespace=%q})" .Release.Namespace }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "absent(shorttail_leader)" $own | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "shorttail.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "shorttail.labels" . | nindent 4 }}
  {{- include "shorttail.moreLabels" .Values.dashboard.labels }}
data:
  shorttail.json: {{ .Files.Get "generated/dashboard.json" | toJson }}
{{- end }}
