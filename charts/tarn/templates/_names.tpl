{{/* At most 45 characters, which leaves a StatefulSet room for its revision label. */}}
{{- define "tarn.name" -}}
{{- $name := .Values.fullnameOverride | default (ternary .Release.Name (printf "%s-tarn" .Release.Name) (contains "tarn" .Release.Name)) | replace "." "-" -}}
{{- if regexMatch "^[0-9]" $name }}{{ $name = printf "tarn-%s" $name }}{{ end -}}
{{- if gt (len $name) 45 }}{{ $name = printf "%s-%s" (trunc 38 $name) (sha256sum $name | trunc 6) }}{{ end -}}
{{- $name -}}
{{- end }}

{{/* The DNS name of a Service. Takes (list $ SUFFIX). */}}
{{- define "tarn.host" -}}
{{- $ := first . -}}
{{ include "tarn.name" $ }}{{ last . }}.{{ $.Release.Namespace }}.svc.{{ $.Values.clusterDomain }}
{{- end }}

{{- define "tarn.url" -}}
{{ if .Values.tls.existingSecret }}https{{ else }}http{{ end }}://{{ include "tarn.host" (list . "") }}:8081
{{- end }}

{{- define "tarn.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (ternary (include "tarn.name" .) "default" .Values.serviceAccount.create) }}
{{- end }}

{{/* Every pod of the release. */}}
{{- define "tarn.release" -}}
app.kubernetes.io/name: tarn
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Selectors cannot change, so neither can this. Takes (list $ COMPONENT). */}}
{{- define "tarn.selector" -}}
{{ include "tarn.release" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* An object's name, namespace and labels. Takes (list $ SUFFIX COMPONENT). */}}
{{- define "tarn.metadata" -}}
{{- $ := first . -}}
name: {{ include "tarn.name" $ }}{{ index . 1 }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "tarn.selector" (list $ (last .)) | nindent 2 }}
  app.kubernetes.io/version: {{ $.Chart.AppVersion | trunc 63 | quote }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
  helm.sh/chart: {{ printf "%s-%s" $.Chart.Name $.Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{/* Each of these is "true" if the release has that part, and otherwise empty. */}}
{{- define "tarn.hasWAL" }}{{ if and .Values.wal.enabled (not .Values.evaluation.enabled) }}true{{ end }}{{ end }}
{{- define "tarn.hasEtcd" }}{{ if not (or .Values.etcd.outside.endpoints .Values.evaluation.enabled) }}true{{ end }}{{ end }}
{{- define "tarn.hasWorkers" }}{{ if and .Values.tableWorkers.replicas (not .Values.evaluation.enabled) }}true{{ end }}{{ end }}

{{/* The most brokers that there can be. */}}
{{- define "tarn.mostBrokers" -}}
{{- $broker := .Values.broker -}}
{{- if .Values.evaluation.enabled }}1
{{- else if or $broker.autoscaling.enabled (kindIs "invalid" $broker.replicas) }}{{ $broker.autoscaling.maxReplicas }}
{{- else }}{{ $broker.replicas }}
{{- end -}}
{{- end }}

{{/* The bundled etcd's members, as HOST:PORT,… Takes (list $ PORT). */}}
{{- define "tarn.etcdMembers" -}}
{{- $root := first . -}}
{{- $port := last . -}}
{{- range $n := until 3 -}}
{{ if $n }},{{ end }}{{ include "tarn.name" $root }}-etcd-{{ $n }}.{{ include "tarn.host" (list $root "-etcd") }}:{{ $port }}
{{- end -}}
{{- end }}
