# An installation needs bucket.url, and auth.existingSecret or auth.disabled=true.
# evaluation.enabled=true needs neither. docs/deploying.md has the steps.
# The chart makes no Secret: each one named here must exist in the release's namespace.

image:
  # Tarn publishes no image. Load the archive from `make dist` into the nodes
  # under this name, or push it and name your repository.
  repository: tarn
  # Default: the chart's appVersion.
  tag: ""
  # sha256:…, which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

bucket:
  # s3://NAME/PREFIX. The bucket must exist.
  url: ""
  # For a service other than Amazon's, such as http://minio.storage:9000.
  endpoint: ""
  region: ""
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Without one, pods
  # use their workload identity (see serviceAccount), or else their node's role.
  existingSecret: ""
  # Read this key of that Secret as an AWS credentials file instead. Only then
  # are new keys picked up without a restart.
  credentialsFileKey: ""

auth:
  # Let anyone who can connect do anything.
  disabled: false
  # A Secret with the super user's password. It turns on SASL, HTTP logins and ACLs.
  existingSecret: ""
  passwordKey: password
  superuser: admin
  # A Secret with ca.crt. A client certificate from that CA is then a login too.
  clientCASecret: ""

# TLS for Kafka clients and the HTTP port.
tls:
  # A Secret with tls.crt and tls.key, for NAME.NAMESPACE.svc.DOMAIN and
  # *.NAME-broker.NAMESPACE.svc.DOMAIN.
  existingSecret: ""
  # Its key that holds the CA; empty if that is a public one.
  caKey: ca.crt

# Mutual TLS to the WAL nodes and the bundled etcd.
internalTLS:
  # A Secret with ca.crt, tls.crt and tls.key, for use as server and as client, for
  # *.NAME-wal, *.NAME-etcd and NAME-etcd-client, each in NAMESPACE.svc.DOMAIN.
  # Whoever has a certificate from that CA can read and change everything.
  # Choose at installation: etcd's members remember how they reach each other.
  existingSecret: ""

catalog:
  # builtin, glue, or the URL of an Iceberg REST catalog.
  url: builtin
  warehouse: ""
  # For OAuth2.
  clientID: ""
  # A Secret with the key client-secret if clientID is set, and otherwise token.
  existingSecret: ""

# More flags for brokers and table workers alike, such as {gc-grace: 10m}.
flags: {}

logLevel: info
# json or text.
logFormat: json

# One pod that runs `tarn dev` on one volume, in place of a cluster. Without
# bucket.url the tables are on that volume too, where no query engine reaches them.
evaluation:
  enabled: false
  # Feed a sample table topic.
  demo: true
  storage:
    size: 10Gi
    storageClass: ""

broker:
  # null leaves the number to `kubectl scale` or an autoscaler of your own.
  replicas: 2
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 8
    # Of requests.cpu.
    targetCPUPercent: 70
  # How long a stopping broker tries to hand its partitions over.
  drainSeconds: 25
  # More flags for brokers, such as {auto-create-topics: false}.
  flags: {}
  resources:
    requests: {cpu: 250m, memory: 1Gi}
    # The memory limit is passed to --memory.
    limits: {memory: 1Gi}
  # wal, etcd and tableWorkers take these nine too.
  nodeSelector: {}
  tolerations: []
  # Replaces what spread.nodes gives.
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

tableWorkers:
  # 0 runs them inside the brokers; more, in a Deployment of their own.
  replicas: 0
  resources:
    requests: {cpu: 250m, memory: 1Gi}
    # The memory limit is passed to --memory.
    limits: {memory: 1Gi}

wal:
  # false acknowledges every write from the bucket. It cannot change later.
  enabled: true
  # Before you lower it, retire the highest nodes: see docs/deploying.md.
  replicas: 3
  # How much a node holds while the bucket is down. At most 90% of storage.size.
  capacity: 2Gi
  # Kubernetes lets no upgrade change these two.
  storage:
    size: 4Gi
    storageClass: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 512Mi}

etcd:
  # An etcd of your own, for Tarn alone, in place of the three bundled members.
  outside:
    # HOST:PORT
    endpoints: []
    # A Secret with ca.crt, and with tls.crt and tls.key if clientCertificate is true.
    tlsSecret: ""
    clientCertificate: true
    user: ""
    # A Secret with the key password.
    passwordSecret: ""
  # Kubernetes lets no upgrade change these two.
  storage:
    size: 8Gi
    storageClass: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

# Whether WAL nodes, and etcd's members, must be apart: preferred or required.
# Brokers and table workers always prefer it.
spread:
  zones: preferred
  nodes: preferred

# The Service for clients: Kafka's bootstrap on 9092, and HTTP on 8081.
service:
  annotations: {}

# Kafka for clients outside Kubernetes, through a Service for each broker.
# In host and in the annotations' values, {n} is the broker's number.
external:
  enabled: false
  # LoadBalancer, NodePort, or ClusterIP behind a gateway of your own.
  type: LoadBalancer
  # Such as broker-{n}.kafka.example.com. With NodePort it needs no {n}, and is
  # by default the address of the broker's node.
  host: ""
  port: 9093
  # With NodePort, broker n is at this port plus n.
  firstNodePort: 31090
  # A Secret with tls.crt and tls.key for these hosts. Default: tls.existingSecret.
  tlsSecret: ""
  annotations: {}
  # CIDRs that a LoadBalancer admits.
  sourceRanges: []

# Of brokers and table workers, the only pods that use the bucket.
serviceAccount:
  create: true
  # Default: the release's name.
  name: ""
  # Such as eks.amazonaws.com/role-arn.
  annotations: {}

# Closes the WAL nodes and etcd to all but the release's own pods.
networkPolicy:
  enabled: true
  # NetworkPolicy peers that may use the brokers. Empty admits all.
  clients: []
  # Peers that may scrape metrics. Empty admits all; but brokers serve theirs on
  # the HTTP port, which is open only to clients and to the peers listed here.
  monitoring: []

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  rules:
    enabled: false
    # Names of alerts to leave out.
    disabled: []
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# Where the platform assigns ids, as OpenShift does, set the three of them to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault

# NAME above. Default: the release's name, with -tarn unless that is in it.
fullnameOverride: ""
# DOMAIN above.
clusterDomain: cluster.local
