{{- $external := .Values.external -}}
{{- if $external.enabled -}}
{{- range $n := include "tarn.mostBrokers" . | int | until }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tarn.metadata" (list $ (printf "-external-%d" $n) "broker") | nindent 2 }}
  {{- with $external.annotations }}
  annotations:
    {{- range $key, $value := . }}
    {{ quote $key }}: {{ replace "{n}" (toString $n) $value | quote }}
    {{- end }}
  {{- end }}
spec:
  type: {{ $external.type }}
  publishNotReadyAddresses: true
  {{- if and (eq $external.type "LoadBalancer") $external.sourceRanges }}
  loadBalancerSourceRanges:
    {{- toYaml $external.sourceRanges | nindent 4 }}
  {{- end }}
  selector:
    {{- include "tarn.selector" (list $ "broker") | nindent 4 }}
    apps.kubernetes.io/pod-index: {{ quote $n }}
  ports:
    - name: kafka
      port: {{ $external.port }}
      targetPort: external
      {{- if eq $external.type "NodePort" }}
      nodePort: {{ add $external.firstNodePort $n }}
      {{- end }}
{{- end }}
{{- end }}
