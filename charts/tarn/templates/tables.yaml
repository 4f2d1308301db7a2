{{- if include "tarn.hasWorkers" . -}}
{{- $this := list . "tables" .Values.tableWorkers -}}
{{- $flags := print (include "tarn.serverFlags" .) (include "tarn.etcdFlags" .) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tarn.metadata" (list . "-tables" "tables") | nindent 2 }}
spec:
  replicas: {{ .Values.tableWorkers.replicas }}
  selector:
    matchLabels:
      {{- include "tarn.selector" (list . "tables") | nindent 6 }}
  template:
    metadata:
      {{- include "tarn.podMetadata" $this | nindent 6 }}
    spec:
      serviceAccountName: {{ include "tarn.serviceAccount" . }}
      {{- include "tarn.pod" $this | nindent 6 }}
      {{- include "tarn.spread" $this | nindent 6 }}
      containers:
        - name: tables
          args:
            - tabletopic
            {{- include "tarn.overlay" (list $flags .Values.flags) | include "tarn.args" | nindent 12 }}
          ports:
            - {name: http, containerPort: 8081}
          {{- include "tarn.probes" (list "http" .Values.tls.existingSecret) | nindent 10 }}
          {{- include "tarn.container" $this | nindent 10 }}
      {{- with include "tarn.volumes" $this }}{{ . | nindent 6 }}{{ end }}
{{- end }}
