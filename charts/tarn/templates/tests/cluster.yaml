{{- $this := list . "test" (merge (dict "resources" (dict "requests" (dict "cpu" "50m" "memory" "64Mi") "limits" (dict "memory" "256Mi"))) (omit .Values.broker "resources")) -}}
{{- $client := include "tarn.clientFlags" . | include "tarn.args" | fromYamlArray -}}
{{- $topic := "tarn-helm-test" -}}
{{- $steps := list
  (concat (list "create" "topic" "create" $topic "--if-not-exists") $client)
  (concat (list "produce" "topic" "produce" $topic "hello") $client)
  (concat (list "consume" "topic" "consume" $topic "--count=1" "--follow") $client)
  (concat (list "delete" "topic" "delete" $topic) $client)
-}}
{{- if not .Values.evaluation.enabled -}}
{{- $flags := include "tarn.overlay" (list (print (include "tarn.serverFlags" .) (include "tarn.clusterFlags" .)) .Values.flags (omit .Values.broker.flags "listener")) -}}
{{- $steps = prepend $steps (concat (list "check" "check") (include "tarn.args" $flags | fromYamlArray)) -}}
{{- end -}}
apiVersion: v1
kind: Pod
metadata:
  {{- include "tarn.metadata" (list . "-test" "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  restartPolicy: Never
  activeDeadlineSeconds: 240
  serviceAccountName: {{ include "tarn.serviceAccount" . }}
  {{- include "tarn.pod" $this | nindent 2 }}
  {{- /* The image has no shell, so each step is a container: its name, then its arguments. */}}
  initContainers:
    {{- range $steps }}
    - name: {{ first . }}
      args:
        {{- rest . | toYaml | nindent 8 }}
      {{- include "tarn.container" $this | nindent 6 }}
    {{- end }}
  containers:
    - name: status
      args:
        {{- prepend $client "status" | toYaml | nindent 8 }}
      {{- include "tarn.container" $this | nindent 6 }}
  {{- with include "tarn.volumes" $this }}{{ . | nindent 2 }}{{ end }}
