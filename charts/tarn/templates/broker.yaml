{{- include "tarn.check" . -}}
{{- $broker := .Values.broker -}}
{{- $evaluation := .Values.evaluation.enabled -}}
{{- $this := list . "broker" $broker -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- /* The evaluation pod has a volume, and no upgrade can add or remove one: hence its own name. */}}
  {{- include "tarn.metadata" (list . (ternary "-dev" "-broker" $evaluation) "broker") | nindent 2 }}
spec:
  {{- if $evaluation }}
  replicas: 1
  {{- else if not (or $broker.autoscaling.enabled (kindIs "invalid" $broker.replicas)) }}
  replicas: {{ $broker.replicas }}
  {{- end }}
  serviceName: {{ include "tarn.name" . }}-broker
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "tarn.selector" (list . "broker") | nindent 6 }}
  template:
    metadata:
      {{- include "tarn.podMetadata" $this | nindent 6 }}
    spec:
      serviceAccountName: {{ include "tarn.serviceAccount" . }}
      terminationGracePeriodSeconds: {{ add $broker.drainSeconds 15 }}
      {{- include "tarn.pod" $this | nindent 6 }}
      {{- include "tarn.spread" $this | nindent 6 }}
      containers:
        - name: broker
          args:
            - {{ ternary "dev" "broker" $evaluation }}
            {{- include "tarn.overlay" (list (include "tarn.brokerFlags" .) .Values.flags $broker.flags) | include "tarn.args" | nindent 12 }}
          ports:
            - {name: kafka, containerPort: 9092}
            - {name: http, containerPort: 8081}
            {{- if .Values.external.enabled }}
            - {name: external, containerPort: 9093}
            {{- end }}
          lifecycle:
            {{- /* The Service stops sending clients here before the ports close. */}}
            preStop: {sleep: {seconds: 3}}
          {{- include "tarn.probes" (list "http" .Values.tls.existingSecret) | nindent 10 }}
          {{- include "tarn.container" $this | nindent 10 }}
      {{- with include "tarn.volumes" $this }}{{ . | nindent 6 }}{{ end }}
  {{- if $evaluation }}
  {{- include "tarn.dataVolume" .Values.evaluation.storage | nindent 2 }}
  {{- end }}
{{- if $broker.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "tarn.metadata" (list . "-broker" "broker") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: {{ include "tarn.name" . }}-broker}
  minReplicas: {{ $broker.autoscaling.minReplicas }}
  maxReplicas: {{ $broker.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $broker.autoscaling.targetCPUPercent }}}
  behavior:
    scaleDown:
      policies:
        - {type: Pods, value: 1, periodSeconds: 60}
{{- end }}
