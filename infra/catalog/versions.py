"""Every pinned image and add-on version."""

from dataclasses import dataclass

# The official GPU images from 2.18 on ship a cuDNN that their own wheel cannot load, and train on the CPU.
TENSORFLOW_IMAGE = "tensorflow/tensorflow:2.17.0-gpu"
PYTORCH_IMAGE = "pytorch/pytorch:2.8.0-cuda12.6-cudnn9-runtime"
TENSORBOARD_IMAGE = "tensorflow/tensorflow:2.17.0"
TRANSFER_IMAGE = "python:3.12-slim"
DEVICE_PLUGIN_IMAGE = "nvcr.io/nvidia/k8s-device-plugin:v0.20.0"

# What a local environment pins beside a TensorFlow version: the Keras that was current when its image was built.
# The newest Keras cannot save a model on the NumPy 1 that this TensorFlow needs.
COMPANIONS = {"2.17.0": ("keras==3.4.1",)}

# The Python versions that a TensorFlow release has wheels for, from that release on.
TENSORFLOW_PYTHONS = {(2, 12): ">=3.9,<3.12", (2, 16): ">=3.9,<3.13", (2, 20): ">=3.10,<3.14"}


@dataclass(frozen=True)
class Release:
    """What goes with one Kubernetes version on EKS."""

    standard_support_ends: str  # ISO date
    extended_support: bool  # past that date when this table was written
    autoscaler_image: str


DEFAULT_KUBERNETES = "1.36"
KUBERNETES = {
    "1.34": Release("2026-12-02", True, "registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.2"),
    "1.35": Release("2027-03-27", False, "registry.k8s.io/autoscaling/cluster-autoscaler:v1.35.2"),
    "1.36": Release("2027-08-02", False, "registry.k8s.io/autoscaling/cluster-autoscaler:v1.36.1"),
}
