{{- $ports := dict "broker" (dict "kafka" 9092 "http" 8081) -}}
{{- if include "tarn.hasWAL" . }}{{ $_ := set $ports "wal" (dict "wal" 9094 "metrics" 8082) }}{{ end -}}
{{- if include "tarn.hasEtcd" . }}{{ $_ := set $ports "etcd" (dict "client" 2379 "peer" 2380 "metrics" 8084) }}{{ end -}}
{{- if include "tarn.hasWorkers" . }}{{ $_ := set $ports "tables" (dict "http" 8081) }}{{ end -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "tarn.metadata" (list . "" "broker") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    {{- include "tarn.selector" (list . "broker") | nindent 4 }}
  ports:
    - {name: kafka, port: 9092, targetPort: kafka}
    - {name: http, port: 8081, targetPort: http}
{{- range $component, $ports := $ports }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tarn.metadata" (list $ (print "-" $component) $component) | nindent 2 }}
    tarn/scrape: "true"
spec:
  clusterIP: None
  {{- /* A WAL node or a member becomes ready by being reached, and a draining broker still serves. */}}
  publishNotReadyAddresses: true
  selector:
    {{- include "tarn.selector" (list $ $component) | nindent 4 }}
  ports:
    {{- range $name, $port := $ports }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
    {{- end }}
{{- end }}
{{- if include "tarn.hasEtcd" . }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tarn.metadata" (list . "-etcd-client" "etcd") | nindent 2 }}
spec:
  selector:
    {{- include "tarn.selector" (list . "etcd") | nindent 4 }}
  ports:
    - {name: client, port: 2379, targetPort: client}
{{- end }}
