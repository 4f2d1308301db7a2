{{/* Each of these gives a YAML map of flags, and tarn.args makes arguments of it. */}}

{{/* An empty value leaves its flag out, and a list repeats it. */}}
{{- define "tarn.args" -}}
{{- $flags := fromYaml . -}}
{{- with $flags.Error }}{{ fail . }}{{ end -}}
{{- $args := list -}}
{{- range $name, $value := $flags -}}
{{- range kindIs "slice" $value | ternary $value (list $value) -}}
{{- $text := kindIs "string" . | ternary . (toJson .) -}}
{{- if and $text (not (kindIs "invalid" .)) }}{{ $args = append $args (printf "--%s=%s" $name $text) }}{{ end -}}
{{- end -}}
{{- end -}}
{{- toYaml $args -}}
{{- end }}

{{- define "tarn.logFlags" }}
log-level: {{ .Values.logLevel }}
log-format: {{ .Values.logFormat }}
{{- end }}

{{/* Takes "wal" or "etcd". */}}
{{- define "tarn.internalTLSFlags" }}
{{ . }}-ca: /secrets/internal/ca.crt
{{ . }}-cert: /secrets/internal/tls.crt
{{ . }}-key: /secrets/internal/tls.key
{{- end }}

{{- define "tarn.etcdFlags" }}
{{- $outside := .Values.etcd.outside }}
{{- if $outside.endpoints }}
etcd: {{ join "," $outside.endpoints | quote }}
{{- if $outside.tlsSecret }}
etcd-ca: /secrets/etcd/ca.crt
{{- if $outside.clientCertificate }}
etcd-cert: /secrets/etcd/tls.crt
etcd-key: /secrets/etcd/tls.key
{{- end }}
{{- end }}
{{- if $outside.user }}
etcd-user: {{ quote $outside.user }}
etcd-password-file: /secrets/etcd-login/password
{{- end }}
{{- else }}
{{- /* The Service's address holds while DNS still caches those of replaced pods. */}}
etcd: {{ include "tarn.etcdMembers" (list . 2379) }},{{ include "tarn.host" (list . "-etcd-client") }}:2379
{{- if .Values.internalTLS.existingSecret }}{{ include "tarn.internalTLSFlags" "etcd" }}{{ end }}
{{- end }}
{{- end }}

{{/* What brokers and table workers share. */}}
{{- define "tarn.serverFlags" }}
{{- include "tarn.logFlags" . }}
http-addr: ":8081"
memory: $(MEMORY_LIMIT)
{{- with .Values.bucket }}{{ if .url }}
bucket: {{ trim .url | quote }}
s3-endpoint: {{ quote .endpoint }}
s3-region: {{ quote .region }}
s3-credentials: {{ if .credentialsFileKey }}file{{ else if .existingSecret }}env{{ else }}iam{{ end }}
{{- end }}{{ end }}
{{- with .Values.catalog }}
catalog: {{ quote .url }}
catalog-warehouse: {{ quote .warehouse }}
{{- if .clientID }}
catalog-client-id: {{ quote .clientID }}
catalog-client-secret-file: /secrets/catalog/client-secret
{{- else if .existingSecret }}
catalog-token-file: /secrets/catalog/token
{{- end }}
{{- end }}
{{- with .Values.auth }}{{ if .existingSecret }}
sasl: true
superuser: {{ quote .superuser }}
superuser-password-file: /secrets/auth/{{ .passwordKey }}
{{- end }}{{ end }}
{{- if .Values.tls.existingSecret }}
tls-cert: /secrets/tls/tls.crt
tls-key: /secrets/tls/tls.key
{{- end }}
{{- if .Values.auth.clientCASecret }}
tls-client-ca: /secrets/client-ca/ca.crt
{{- end }}
{{- end }}

{{/* The chart's flags with the user's laid over them. Takes (list FLAGS MAP…). */}}
{{- define "tarn.overlay" -}}
{{- $flags := first . | fromYaml -}}
{{- range rest . }}{{ range $name, $value := . }}{{ $_ := set $flags $name $value }}{{ end }}{{ end -}}
{{- toYaml $flags -}}
{{- end }}

{{/* How etcd and the WAL nodes are reached. */}}
{{- define "tarn.clusterFlags" }}
{{- include "tarn.etcdFlags" . }}
wal: {{ ternary "on" "off" .Values.wal.enabled | quote }}
{{- if and .Values.wal.enabled .Values.internalTLS.existingSecret }}{{ include "tarn.internalTLSFlags" "wal" }}{{ end }}
{{- end }}

{{- define "tarn.brokerFlags" }}
{{- include "tarn.serverFlags" . }}
kafka-addr: ":9092"
advertise: $(POD_NAME).{{ include "tarn.host" (list . "-broker") }}:9092
drain-timeout: {{ .Values.broker.drainSeconds }}s
{{- if .Values.evaluation.enabled }}
data-dir: /data/tarn
demo: {{ .Values.evaluation.demo }}
{{- else }}
{{- include "tarn.clusterFlags" . }}
node-id: $(POD_INDEX)
zone: $(ZONE)
table-worker: {{ not .Values.tableWorkers.replicas }}
{{- end }}
{{- $external := .Values.external }}
{{- if $external.enabled }}
{{- $host := $external.host | replace "{n}" "$(POD_INDEX)" | default "$(NODE_IP)" }}
{{- $port := eq $external.type "NodePort" | ternary (printf "%v+$(POD_INDEX)" $external.firstNodePort) $external.port }}
listener: external={{ include "tarn.externalProtocol" . }}://:9093?advertise={{ $host }}:{{ $port }}
{{- if $external.tlsSecret }}&cert=/secrets/external-tls/tls.crt&key=/secrets/external-tls/tls.key{{ end }}
{{- else if .Values.evaluation.enabled }}
{{- /* For kubectl port-forward. */}}
listener: external={{ include "tarn.protocol" . }}://127.0.0.1:9093?advertise=localhost:9093
{{- end }}
{{- end }}

{{- define "tarn.protocol" -}}
{{ if .Values.auth.existingSecret }}SASL_{{ end }}{{ if .Values.tls.existingSecret }}SSL{{ else }}PLAINTEXT{{ end }}
{{- end }}

{{- define "tarn.externalProtocol" -}}
{{ if .Values.auth.existingSecret }}SASL_{{ end }}{{ if or .Values.external.tlsSecret .Values.tls.existingSecret }}SSL{{ else }}PLAINTEXT{{ end }}
{{- end }}

{{/* How tarn's own commands reach the brokers, as the super user. */}}
{{- define "tarn.clientFlags" }}
server: {{ include "tarn.url" . }}
{{- with .Values.auth }}{{ if .existingSecret }}
user: {{ quote .superuser }}
password-file: /secrets/auth/{{ .passwordKey }}
{{- end }}{{ end }}
{{- with .Values.tls }}{{ if and .existingSecret .caKey }}
ca-file: /secrets/tls/{{ .caKey }}
{{- end }}{{ end }}
{{- end }}
