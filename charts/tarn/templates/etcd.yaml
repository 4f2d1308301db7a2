{{- define "tarn.memberFlags" }}
{{- include "tarn.logFlags" . }}
{{- include "tarn.etcdFlags" . }}
data-dir: /data/etcd
addr: 0.0.0.0:2379
peer-addr: 0.0.0.0:2380
advertise: $(POD_NAME).{{ include "tarn.host" (list . "-etcd") }}:2380
peers: {{ include "tarn.etcdMembers" (list . 2380) }}
http-addr: ":8084"
{{- end }}

{{- if include "tarn.hasEtcd" . -}}
{{- $this := list . "etcd" .Values.etcd -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "tarn.metadata" (list . "-etcd" "etcd") | nindent 2 }}
spec:
  replicas: 3
  serviceName: {{ include "tarn.name" . }}-etcd
  {{- /* No member is ready without another. Upgrades still go one by one. */}}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "tarn.selector" (list . "etcd") | nindent 6 }}
  template:
    metadata:
      {{- include "tarn.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "tarn.pod" $this | nindent 6 }}
      {{- include "tarn.spread" $this | nindent 6 }}
      containers:
        - name: etcd
          args:
            - etcd
            {{- include "tarn.memberFlags" . | include "tarn.args" | nindent 12 }}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: metrics, containerPort: 8084}
          {{- include "tarn.probes" (list "metrics" false) | nindent 10 }}
          {{- include "tarn.container" $this | nindent 10 }}
      {{- with include "tarn.volumes" $this }}{{ . | nindent 6 }}{{ end }}
  {{- include "tarn.dataVolume" .Values.etcd.storage | nindent 2 }}
{{- end }}
