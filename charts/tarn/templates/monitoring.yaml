{{- $monitoring := .Values.monitoring -}}
{{- $name := include "tarn.name" . -}}
{{- if $monitoring.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "tarn.metadata" (list . "" "monitoring") | nindent 2 }}
    {{- with $monitoring.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "tarn.release" . | nindent 6 }}
      tarn/scrape: "true"
  endpoints:
    {{- range $port := list "http" "metrics" }}
    - port: {{ $port }}
      interval: {{ $monitoring.serviceMonitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ $name }}}
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name]}
      {{- with $.Values.tls }}{{ if and .existingSecret (eq $port "http") }}
      scheme: https
      tlsConfig:
        serverName: {{ include "tarn.host" (list $ "") }}
        {{- if .caKey }}
        ca:
          secret: {name: {{ quote .existingSecret }}, key: {{ quote .caKey }}}
        {{- end }}
      {{- end }}{{ end }}
    {{- end }}
{{- end }}
{{- if $monitoring.rules.enabled }}
{{- $scope := printf "job=%q, namespace=%q" $name .Release.Namespace }}
{{- $spec := .Files.Get "files/alerts.yaml" | replace `job="tarn"` $scope | fromYaml }}
{{- $unknown := $monitoring.rules.disabled }}
{{- range $group := $spec.groups }}
{{- $kept := list }}
{{- range $group.rules }}
{{- $unknown = without $unknown .alert }}
{{- if not (has .alert $monitoring.rules.disabled) }}{{ $kept = append $kept . }}{{ end }}
{{- end }}
{{- $_ := set $group "rules" $kept }}
{{- end }}
{{- with $unknown }}{{ fail (printf "monitoring.rules.disabled: there is no alert %s" (first .)) }}{{ end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "tarn.metadata" (list . "" "monitoring") | nindent 2 }}
    {{- with $monitoring.rules.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tarn.metadata" (list . "-dashboard" "monitoring") | nindent 2 }}
    {{- with $monitoring.dashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  tarn.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
