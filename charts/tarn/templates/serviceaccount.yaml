{{- if .Values.serviceAccount.create -}}
{{- $metadata := include "tarn.metadata" (list . "" "broker") | fromYaml -}}
{{- $_ := set $metadata "name" (include "tarn.serviceAccount" .) -}}
{{- with .Values.serviceAccount.annotations }}{{ $_ := set $metadata "annotations" . }}{{ end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $metadata | nindent 2 }}
automountServiceAccountToken: false
{{- end }}
