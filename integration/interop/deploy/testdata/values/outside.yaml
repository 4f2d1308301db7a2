# Nothing with a disk: no WAL, and an etcd and a catalog of the user's own.
bucket: {url: s3://streams/tarn, endpoint: "http://minio.storage:9000", existingSecret: keys}
auth: {disabled: true}
wal: {enabled: false}
etcd:
  outside: {endpoints: ["a:2379", "b:2379"], tlsSecret: etcd-tls, user: tarn, passwordSecret: etcd-login}
catalog: {url: "https://catalog.example.com/api", existingSecret: catalog}
broker: {replicas: null}
serviceAccount: {create: false, name: theirs}
networkPolicy: {enabled: false}
podSecurityContext: {runAsUser: null, runAsGroup: null, fsGroup: null}
