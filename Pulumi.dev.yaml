# Every key and its default: docs/reference/configuration.md
config:
  aws:region: us-west-2
  tfeks:cluster:
    gpuNodes:
      instanceType: g4dn.xlarge
      maxSize: 4
  tfeks:training:
    name: digits
    strategy: parameter-server
    worker:
      replicas: 2
      gpus: 1
