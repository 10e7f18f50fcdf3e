apiVersion: v1
kind: ConfigMap
metadata: {{- include "shorttail.metadata" . | nindent 2 }}
data:
  settings.yaml: |
    {{- with .Values.prometheus }}
    {{- if gt (len (compact (list .bearerToken.secretName .bearerToken.useServiceAccount .basicAuth.secretName))) 1 }}
    {{- fail "Set only one of prometheus.bearerToken.secretName, .useServiceAccount and prometheus.basicAuth.secretName" }}
    {{- end }}
    prometheus:
      url: {{ required "Set prometheus.url to the address of your Prometheus" .url | toJson }}
      scrapeInterval: {{ toJson .scrapeInterval }}
      timeout: {{ toJson .timeout }}
      headers: {{ toJson .headers }}
      params: {{ toJson .params }}
      matchers: {{ toJson .matchers }}
      {{- if .bearerToken.secretName }}
      bearerTokenFile: /etc/shorttail/token/token
      {{- else if .bearerToken.useServiceAccount }}
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      {{- else if .basicAuth.secretName }}
      basicAuth:
        usernameFile: /etc/shorttail/basic/username
        passwordFile: /etc/shorttail/basic/password
      {{- end }}
      {{- if .tls.caSecretName }}
      caFile: /etc/shorttail/ca/ca.crt
      {{- end }}
      {{- if .tls.clientSecretName }}
      certFile: /etc/shorttail/client/tls.crt
      keyFile: /etc/shorttail/client/tls.key
      {{- end }}
    {{- end }}
    namespaces: {{ toJson .Values.namespaces }}
    lease: {namespace: {{ toJson .Release.Namespace }}, name: {{ include "shorttail.name" . | toJson }}}
    logFormat: {{ .Values.logFormat }}
    helperImage: {{ include "shorttail.image" . | toJson }}
    clusterDomain: {{ toJson .Values.clusterDomain }}
    podMonitors: {{ toJson .Values.podMonitors }}
    {{- if .Values.rbac.evictPods }}
    evictPods: true
    {{- end }}
