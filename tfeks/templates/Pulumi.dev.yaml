# Every key and its default: docs/reference/configuration.md in the tfeks repository
config:
  aws:region: us-west-2
  tfeks:training:
    name: $example
    strategy: $strategy
    image: $image
    source: src
    command: [python, train.py]
    requirements: [$requirements]
    hyperparameters:$hyperparameters
    timeouts:
      idleGpu: 30m  # fails a run whose GPUs do nothing for this long
    worker:
      replicas: 2
      gpus: 1
