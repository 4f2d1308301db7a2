{{/* What values.schema.json cannot say, or could not say clearly. */}}
{{- define "tarn.check" -}}
{{- $v := .Values -}}
{{- $login := $v.auth.existingSecret -}}
{{- $outside := $v.etcd.outside -}}
{{- $faults := list -}}
{{- range list
  (list (not (or $v.bucket.url $v.evaluation.enabled))
    "set bucket.url to s3://NAME/PREFIX, or try Tarn in one pod with evaluation.enabled=true")
  (list (not (or $login $v.auth.disabled $v.evaluation.enabled))
    "set auth.existingSecret to a Secret with the super user's password, or let anyone in with auth.disabled=true")
  (list (and $login $v.auth.disabled)
    "auth.disabled=true contradicts auth.existingSecret: set one of them")
  (list (and $v.auth.clientCASecret (not (and $login $v.tls.existingSecret)))
    "auth.clientCASecret needs auth.existingSecret and tls.existingSecret")
  (list (and $v.bucket.credentialsFileKey (not $v.bucket.existingSecret))
    "bucket.credentialsFileKey needs bucket.existingSecret")
  (list (and $v.catalog.clientID (not $v.catalog.existingSecret))
    "catalog.clientID needs catalog.existingSecret, with the key client-secret")
  (list (ne (empty $outside.user) (empty $outside.passwordSecret))
    "etcd.outside.user and etcd.outside.passwordSecret go together")
  (list (and (or $outside.user $outside.tlsSecret) (not $outside.endpoints))
    "etcd.outside needs endpoints; the bundled etcd takes internalTLS.existingSecret")
  (list (and $v.evaluation.enabled (or $outside.endpoints $v.tableWorkers.replicas $v.broker.autoscaling.enabled $v.internalTLS.existingSecret (not $v.wal.enabled)))
    "evaluation.enabled runs one pod: it cannot have etcd.outside, tableWorkers, autoscaling, internalTLS or wal.enabled=false")
  (list (and $v.external.enabled (ne $v.external.type "NodePort") (not (contains "{n}" $v.external.host)))
    "external.host must give each broker a name of its own, such as broker-{n}.kafka.example.com")
  (list (and $v.external.enabled (eq $v.external.type "NodePort") (gt (add $v.external.firstNodePort (include "tarn.mostBrokers" .)) 65536))
    "external.firstNodePort leaves no port for the last broker")
  (list (and $v.external.enabled (hasKey ($v.broker.flags | default dict) "listener"))
    "broker.flags.listener would replace the listener of external.enabled: set one of them")
  (list (gt (int $v.broker.autoscaling.minReplicas) (int $v.broker.autoscaling.maxReplicas))
    "broker.autoscaling.minReplicas is above maxReplicas")
  (list (gt (include "tarn.mebibytes" $v.wal.capacity | mul 10) (include "tarn.mebibytes" $v.wal.storage.size | mul 9))
    "wal.capacity must be at most 90% of wal.storage.size")
  (list (lt (include "tarn.mebibytes" $v.wal.capacity | int) 64)
    "wal.capacity must be at least 64Mi")
-}}
{{- if first . }}{{ $faults = append $faults (last .) }}{{ end -}}
{{- end -}}
{{- if $faults }}{{ fail (printf "\n- %s" (join "\n- " $faults)) }}{{ end -}}
{{- end }}

{{/* Takes a whole number of Mi, Gi or Ti. */}}
{{- define "tarn.mebibytes" -}}
{{ mul (regexFind "^[0-9]+" .) (get (dict "Mi" 1 "Gi" 1024 "Ti" 1048576) (regexFind "[MGT]i$" .)) }}
{{- end }}
