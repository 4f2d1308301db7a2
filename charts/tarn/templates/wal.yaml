{{- define "tarn.walFlags" }}
{{- include "tarn.logFlags" . }}
data-dir: /data/wal
capacity: {{ .Values.wal.capacity }}
addr: ":9094"
advertise: $(POD_NAME).{{ include "tarn.host" (list . "-wal") }}:9094
http-addr: ":8082"
zone: $(ZONE)
{{- end }}

{{- if include "tarn.hasWAL" . -}}
{{- $this := list . "wal" .Values.wal -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "tarn.metadata" (list . "-wal" "wal") | nindent 2 }}
spec:
  replicas: {{ .Values.wal.replicas }}
  serviceName: {{ include "tarn.name" . }}-wal
  {{- /* After a power failure no node is ready until all have started. Upgrades still go one by one. */}}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "tarn.selector" (list . "wal") | nindent 6 }}
  template:
    metadata:
      {{- include "tarn.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "tarn.pod" $this | nindent 6 }}
      {{- include "tarn.spread" $this | nindent 6 }}
      containers:
        - name: wal
          args:
            - wal
            {{- include "tarn.walFlags" . | include "tarn.args" | nindent 12 }}
          ports:
            - {name: wal, containerPort: 9094}
            - {name: metrics, containerPort: 8082}
          {{- include "tarn.probes" (list "metrics" false) | nindent 10 }}
          {{- include "tarn.container" $this | nindent 10 }}
      {{- with include "tarn.volumes" $this }}{{ . | nindent 6 }}{{ end }}
  {{- include "tarn.dataVolume" .Values.wal.storage | nindent 2 }}
{{- end }}
