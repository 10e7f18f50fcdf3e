{{- $secrets := include "shorttail.secrets" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "shorttail.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "shorttail.labels" . | nindent 4 }}
spec:
  # One writer at a time, also during an upgrade. Serving does not depend on it.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "shorttail.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "shorttail.labels" . | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
        checksum/settings: {{ include (print .Template.BasePath "/settings.yaml") . | sha256sum }}
    spec:
      serviceAccountName: {{ include "shorttail.name" . }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ include "shorttail.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [shorttail]
          args: [run, --config=/etc/shorttail/settings/settings.yaml, --health-port=8080]
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/shorttail/settings, readOnly: true}
            {{- range $directory, $_ := $secrets }}
            - {name: {{ $directory }}, mountPath: /etc/shorttail/{{ $directory }}, readOnly: true}
            {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ include "shorttail.name" . }}}
        {{- range $directory, $secret := $secrets }}
        - name: {{ $directory }}
          secret: {secretName: {{ $secret | quote }}}
        {{- end }}
