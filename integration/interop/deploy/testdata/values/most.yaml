image:
  repository: registry.example.com:5000/tarn
  digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
  pullSecrets: [pull]
bucket: {url: s3://streams/tarn, region: eu-west-1, existingSecret: keys, credentialsFileKey: credentials}
auth: {existingSecret: admin, passwordKey: secret, superuser: "o'brien: #1", clientCASecret: clients}
tls: {existingSecret: tls}
internalTLS: {existingSecret: internal}
catalog: {url: "https://catalog.example.com/api", warehouse: "yes", clientID: tarn, existingSecret: catalog}
flags: {gc-grace: 10m, catalog-header: ["A=1", "B=2"]}
broker:
  autoscaling: {enabled: true, maxReplicas: 12}
  flags: {auto-create-topics: false, flush-bytes: 16000000, log-level: debug}
  nodeSelector: {pool: streams}
  tolerations: [{key: streams, operator: Exists}]
  priorityClassName: system-cluster-critical
  podLabels: {team: data, app.kubernetes.io/component: ignored}
  podAnnotations: {note: "1"}
  extraEnv: [{name: SSL_CERT_DIR, value: /roots}]
  extraVolumes: [{name: roots, configMap: {name: roots}}]
  extraVolumeMounts: [{name: roots, mountPath: /roots}]
tableWorkers: {replicas: 2}
wal:
  replicas: 4
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: In, values: [fast]}]}]
spread: {zones: required, nodes: required}
service: {annotations: {note: "1"}}
external: {enabled: true, type: NodePort, tlsSecret: public}
networkPolicy:
  clients: [{namespaceSelector: {matchLabels: {team: data}}}]
  monitoring: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
monitoring:
  serviceMonitor: {enabled: true, labels: {release: prometheus}}
  rules: {enabled: true, disabled: [TarnProduceSlow], labels: {release: prometheus}}
  dashboard: {enabled: true}
clusterDomain: example.internal
