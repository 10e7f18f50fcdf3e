{{- $secrets := include "shorttail.secrets" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "shorttail.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "shorttail.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "shorttail.labels" . | nindent 8 }}
      annotations:
        {{- $annotations := dict "prometheus.io/scrape" "true" "prometheus.io/port" "8080" }}
        {{- range $key, $value := .Values.podAnnotations }}
        {{- $_ := set $annotations $key $value }}
        {{- end }}
        {{- range $key, $value := $annotations }}
        {{ toJson $key }}: {{ include "shorttail.text" $value | toJson }}
        {{- end }}
        checksum/settings: {{ include (print .Template.BasePath "/settings.yaml") . | sha256sum }}
    spec:
      serviceAccountName: {{ include "shorttail.name" . }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      priorityClassName: {{ toJson .Values.priorityClassName }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "shorttail.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ include "shorttail.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [shorttail]
          args: [run, --config=/etc/shorttail/settings/settings.yaml, --health-port=8080]
          env:
            # The forecast's matrices are small, and idle threads would spin.
            - {name: OPENBLAS_NUM_THREADS, value: "1"}
            # Or else glibc keeps, for each thread, the most memory that it has ever used.
            - {name: MALLOC_ARENA_MAX, value: "1"}
            - {name: MALLOC_MMAP_THRESHOLD_, value: "1048576"}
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
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "shorttail.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "shorttail.selector" . | nindent 6 }}
{{- end }}
