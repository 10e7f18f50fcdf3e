{{- /* As templates, because Helm never upgrades what is in a chart's crds/ folder. */ -}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "generated/shorttail.dev_*.yaml" }}
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
