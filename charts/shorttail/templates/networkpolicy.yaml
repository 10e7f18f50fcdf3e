{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "shorttail.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "shorttail.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  {{- with .from }}
  ingress: [{from: {{ toJson . }}, ports: [{port: http}]}]
  {{- end }}
  {{- with .egress }}
  egress: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}
