{{- $present := dict "broker" (not .Values.evaluation.enabled) "wal" (include "tarn.hasWAL" .) "etcd" (include "tarn.hasEtcd" .) -}}
{{- range $component, $there := $present }}{{ if $there }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tarn.metadata" (list $ (print "-" $component) $component) | nindent 2 }}
spec:
  maxUnavailable: 1
  {{- if eq $component "broker" }}
  {{- /* A WAL node or a member that is not ready may still hold a copy that counts. A broker holds none. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels:
      {{- include "tarn.selector" (list $ $component) | nindent 6 }}
{{- end }}{{ end }}
