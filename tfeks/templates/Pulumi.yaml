name: tfeks
description: Distributed TensorFlow on EKS GPUs
runtime:
  name: python
  options:
    virtualenv: .venv
config:
  # Nothing may land on whatever cluster the laptop's kubeconfig points at.
  pulumi:disable-default-providers:
    value: [kubernetes]
