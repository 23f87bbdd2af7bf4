# Copy this over the project's Pulumi.dev.yaml.
config:
  aws:region: us-west-2
  tfeks:training:
    name: tfjob
    strategy: all-reduce
    source: examples/tfjob
    requirements: [tf-keras]
    env:
      TF_USE_LEGACY_KERAS: "1"
    hyperparameters:
      epochs: 5
    hyperparameterFlags: true
