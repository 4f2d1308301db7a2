# Small enough for one node with two cores.
broker: &small
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 384Mi}
tableWorkers: *small
wal: *small
etcd: *small
