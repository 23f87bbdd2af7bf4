"""tfeks: distributed TensorFlow on EKS GPUs, from one Pulumi stack."""
