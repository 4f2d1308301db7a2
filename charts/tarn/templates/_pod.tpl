{{/* These take (list $ COMPONENT VALUES), where VALUES are the component's. */}}

{{/* No version among the labels, so that an upgrade restarts only what it changes. */}}
{{- define "tarn.podMetadata" -}}
{{- $ := first . }}{{ $own := last . -}}
labels:
  {{- merge (include "tarn.selector" (list $ (index . 1)) | fromYaml) ($own.podLabels | default dict) | toYaml | nindent 2 }}
{{- with $own.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "tarn.pod" -}}
{{- $ := first . }}{{ $own := last . -}}
automountServiceAccountToken: false
{{- /* Tarn reads TARN_* variables, and Kubernetes would make some from Services' names. */}}
enableServiceLinks: false
securityContext:
  {{- toYaml $.Values.podSecurityContext | nindent 2 }}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $own $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "tarn.spread" -}}
{{- $ := first . }}{{ $own := last . -}}
{{- $keepsData := has (index . 1) (list "wal" "etcd") -}}
{{- $peers := dict "matchLabels" (include "tarn.selector" (list $ (index . 1)) | fromYaml) -}}
{{- $apart := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $peers -}}
topologySpreadConstraints:
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    {{- if and $keepsData (eq $.Values.spread.zones "required") }}
    minDomains: 3
    whenUnsatisfiable: DoNotSchedule
    {{- else }}
    whenUnsatisfiable: ScheduleAnyway
    {{- end }}
    labelSelector:
      {{- toYaml $peers | nindent 6 }}
affinity:
  {{- if $own.affinity }}
  {{- toYaml $own.affinity | nindent 2 }}
  {{- else if and $keepsData (eq $.Values.spread.nodes "required") }}
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      {{- list $apart | toYaml | nindent 6 }}
  {{- else }}
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      {{- list (dict "weight" 100 "podAffinityTerm" $apart) | toYaml | nindent 6 }}
  {{- end }}
{{- end }}

{{- define "tarn.container" -}}
{{- $ := first . }}{{ $own := last . }}{{ $image := $.Values.image -}}
{{- /* A tag of digits in a values file is a float, which would print with an exponent. */ -}}
{{- $tag := $image.tag | default $.Chart.AppVersion | toJson | trimAll `"` -}}
image: {{ printf "%s%s" $image.repository (empty $image.digest | ternary (printf ":%s" $tag) (printf "@%s" $image.digest)) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources:
  {{- toYaml $own.resources | nindent 2 }}
env:
  - name: POD_NAME
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
  - name: POD_INDEX
    valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
  - name: NODE_IP
    valueFrom: {fieldRef: {fieldPath: status.hostIP}}
  {{- /* Kubernetes copies this label from the node since 1.35. Before that, it is empty. */}}
  - name: ZONE
    valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}
  - name: MEMORY_LIMIT
    valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}
  {{- if not (has (index . 1) (list "wal" "etcd")) }}
  {{- with include "tarn.bucketEnv" $ }}{{ . | nindent 2 }}{{ end }}
  {{- end }}
  {{- if eq (index . 1) "wal" }}
  {{- /* Variables and not arguments, so that `kubectl exec … tarn wal status` has them too. */}}
  {{- range $flag, $value := omit (include "tarn.clusterFlags" $ | fromYaml) "wal" }}
  - name: TARN_{{ $flag | upper | replace "-" "_" }}
    value: {{ quote $value }}
  {{- end }}
  {{- end }}
  {{- with $own.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- $mounts := $own.extraVolumeMounts | default list }}
{{- range $name, $_ := include "tarn.secrets" . | fromYaml }}
{{- $mounts = append $mounts (dict "name" $name "mountPath" (printf "/secrets/%s" $name) "readOnly" true) }}
{{- end }}
{{- if or (has (index . 1) (list "wal" "etcd")) (and $.Values.evaluation.enabled (eq (index . 1) "broker")) }}
{{- $mounts = append $mounts (dict "name" "data" "mountPath" "/data") }}
{{- end }}
{{- with $mounts }}
volumeMounts:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Whole Secrets and no subPath, so that Kubernetes updates the files. */}}
{{- define "tarn.volumes" -}}
{{- $volumes := (last .).extraVolumes | default list }}
{{- range $name, $secret := include "tarn.secrets" . | fromYaml }}
{{- $volumes = append $volumes (dict "name" $name "secret" (dict "secretName" $secret "defaultMode" 288)) }}
{{- end }}
{{- with $volumes -}}
volumes:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The Secrets that a component mounts, by their folder in /secrets. */}}
{{- define "tarn.secrets" -}}
{{- $v := (first .).Values }}{{ $component := index . 1 -}}
{{- $all := dict "internal" $v.internalTLS.existingSecret -}}
{{- if ne $component "etcd" -}}
{{- $_ := merge $all (dict "etcd" $v.etcd.outside.tlsSecret "etcd-login" $v.etcd.outside.passwordSecret) -}}
{{- end -}}
{{- if not (has $component (list "wal" "etcd")) -}}
{{- $_ := merge $all (dict "auth" $v.auth.existingSecret "client-ca" $v.auth.clientCASecret "tls" $v.tls.existingSecret "catalog" $v.catalog.existingSecret) -}}
{{- if $v.bucket.credentialsFileKey }}{{ $_ := set $all "bucket" $v.bucket.existingSecret }}{{ end -}}
{{- end -}}
{{- if and $v.external.enabled (eq $component "broker") }}{{ $_ := set $all "external-tls" $v.external.tlsSecret }}{{ end -}}
{{- range $name, $secret := $all }}{{ if $secret }}
{{ $name }}: {{ quote $secret }}
{{- end }}{{ end -}}
{{- end }}

{{- define "tarn.bucketEnv" -}}
{{- with .Values.bucket -}}
{{- if .credentialsFileKey -}}
- name: AWS_SHARED_CREDENTIALS_FILE
  value: /secrets/bucket/{{ .credentialsFileKey }}
{{- else if .existingSecret -}}
- name: AWS_ACCESS_KEY_ID
  valueFrom: {secretKeyRef: {name: {{ quote .existingSecret }}, key: AWS_ACCESS_KEY_ID}}
- name: AWS_SECRET_ACCESS_KEY
  valueFrom: {secretKeyRef: {name: {{ quote .existingSecret }}, key: AWS_SECRET_ACCESS_KEY}}
{{- end -}}
{{- end -}}
{{- end }}

{{/*
/healthz answers from the start and depends on nothing else, so no probe kills a
pod that waits for etcd or the bucket. Takes (list PORT USES-TLS).
*/}}
{{- define "tarn.probes" -}}
{{- $scheme := empty (last .) | ternary "HTTP" "HTTPS" -}}
livenessProbe:
  httpGet: {path: /healthz, port: {{ first . }}, scheme: {{ $scheme }}}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: {{ first . }}, scheme: {{ $scheme }}}
  periodSeconds: 2
  timeoutSeconds: 3
  failureThreshold: 3
{{- end }}

{{/* Takes a component's storage values. It has no labels, because it cannot change. */}}
{{- define "tarn.dataVolume" -}}
volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: data
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .storageClass }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests:
          storage: {{ .size }}
{{- end }}
