"""Every pinned image and add-on version."""

from dataclasses import dataclass

# The official GPU images from 2.18 on ship a cuDNN that their own wheel cannot load, and train on the CPU.
TENSORFLOW_IMAGE = "tensorflow/tensorflow:2.17.0-gpu"
PYTORCH_IMAGE = "pytorch/pytorch:2.8.0-cuda12.6-cudnn9-runtime"
TENSORBOARD_IMAGE = "tensorflow/tensorflow:2.17.0"
TRANSFER_IMAGE = "python:3.12-slim"
DEVICE_PLUGIN_IMAGE = "nvcr.io/nvidia/k8s-device-plugin:v0.20.0"

# `aws eks describe-addon-versions --addon-name NAME --kubernetes-version VERSION` lists the choices.
ADDONS = {
    "vpc-cni": "v1.22.4-eksbuild.3",
    "eks-pod-identity-agent": "v1.3.10-eksbuild.3",
    "aws-efs-csi-driver": "v3.4.1-eksbuild.1",
    "aws-mountpoint-s3-csi-driver": "v2.7.0-eksbuild.1",
}

# Before this release, Keras 3 does not reduce gradients under MultiWorkerMirroredStrategy: each worker trains alone.
FIRST_SOUND_KERAS = "3.5.0"
# What replaces the default image's Keras. The newest cannot save a model on the NumPy 1 that its TensorFlow needs.
KERAS = "3.10.0"
# The Keras in the official image of a TensorFlow version: the one that was current when the image was built.
IMAGE_KERAS = {"2.17.0": "3.4.1"}

# The Python versions that a TensorFlow release has wheels for, from that release on.
TENSORFLOW_PYTHONS = {(2, 12): ">=3.9,<3.12", (2, 16): ">=3.9,<3.13", (2, 20): ">=3.10,<3.14"}


@dataclass(frozen=True)
class Release:
    """What goes with one Kubernetes version on EKS."""

    standard_support_ends: str  # ISO date
    extended_support: bool  # past that date when this table was written
    autoscaler_image: str
    kube_proxy: str
    coredns: str

    @property
    def addons(self) -> dict[str, str]:
        return ADDONS | {"kube-proxy": self.kube_proxy, "coredns": self.coredns}


DEFAULT_KUBERNETES = "1.36"
_AUTOSCALER = "registry.k8s.io/autoscaling/cluster-autoscaler"
KUBERNETES = {
    "1.34": Release("2026-12-02", True, f"{_AUTOSCALER}:v1.34.2", "v1.34.6-eksbuild.29", "v1.12.4-eksbuild.57"),
    "1.35": Release("2027-03-27", False, f"{_AUTOSCALER}:v1.35.2", "v1.35.3-eksbuild.29", "v1.13.2-eksbuild.50"),
    "1.36": Release("2027-08-02", False, f"{_AUTOSCALER}:v1.36.1", "v1.36.0-eksbuild.25", "v1.14.7-eksbuild.10"),
}
