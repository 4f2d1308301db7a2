# Amazon EKS in three zones, with the bucket reached through a role (IRSA).
# Give the role eks-policy.json, and let the ServiceAccount NAMESPACE/tarn assume it.
# With EKS Pod Identity, associate the role with that ServiceAccount and drop the annotation.
image:
  repository: REGISTRY/tarn

bucket:
  url: s3://streams/tarn
  region: eu-west-1

serviceAccount:
  name: tarn
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/tarn

auth:
  existingSecret: tarn-admin
tls:
  existingSecret: tarn-tls
internalTLS:
  existingSecret: tarn-internal

spread:
  zones: required
  nodes: required

broker:
  replicas: 3
  resources:
    requests: {cpu: "2", memory: 4Gi}
    limits: {memory: 4Gi}

# A class of the EBS CSI driver with volumeBindingMode: WaitForFirstConsumer.
wal:
  storage: {storageClass: gp3}
etcd:
  storage: {storageClass: gp3}

# An internal load balancer for each broker, named by external-dns.
external:
  enabled: true
  host: broker-{n}.kafka.example.com
  annotations:
    service.beta.kubernetes.io/aws-load-balancer-type: external
    service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip
    service.beta.kubernetes.io/aws-load-balancer-scheme: internal
    external-dns.alpha.kubernetes.io/hostname: broker-{n}.kafka.example.com
