{{/* A rule that admits peers, or all if there are none. Takes (list PEERS PORT…). */}}
{{- define "tarn.admit" -}}
- ports:
    {{- range rest . }}
    - port: {{ . }}
    {{- end }}
  {{- with first . }}
  from:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- $policy := .Values.networkPolicy -}}
{{- if $policy.enabled -}}
{{- $own := list (dict "podSelector" (dict "matchLabels" (include "tarn.release" . | fromYaml))) -}}
{{- $clients := empty $policy.clients | ternary list (concat $own $policy.clients) -}}
{{- $broker := list (list $clients 9092 8081) -}}
{{- with $policy.monitoring }}{{ $broker = append $broker (list . 8081) }}{{ end -}}
{{- if .Values.external.enabled }}{{ $broker = append $broker (list list 9093) }}{{ end -}}
{{- $rules := dict "broker" $broker -}}
{{- if include "tarn.hasWAL" . }}{{ $_ := set $rules "wal" (list (list $own 9094) (list $policy.monitoring 8082)) }}{{ end -}}
{{- if include "tarn.hasEtcd" . }}{{ $_ := set $rules "etcd" (list (list $own 2379 2380) (list $policy.monitoring 8084)) }}{{ end -}}
{{- /* A worker's HTTP port serves the catalog and the registry too, so it is no more open than a broker's. */ -}}
{{- if include "tarn.hasWorkers" . }}{{ $_ := set $rules "tables" (list (list ($policy.monitoring | default $clients) 8081)) }}{{ end -}}
{{- range $component, $rules := $rules }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tarn.metadata" (list $ (print "-" $component) $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tarn.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $rules }}
    {{- include "tarn.admit" . | nindent 4 }}
    {{- end }}
{{- end }}
{{- end }}
