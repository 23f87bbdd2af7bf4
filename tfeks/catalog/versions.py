"""Every pinned image, and the Kubernetes versions and add-ons that a stack can have."""

from dataclasses import dataclass

# The official GPU images from 2.18 on ship a cuDNN that their own wheel cannot load, and train on the CPU.
TENSORFLOW_IMAGE = "tensorflow/tensorflow:2.17.0-gpu"
PYTORCH_IMAGE = "pytorch/pytorch:2.8.0-cuda12.6-cudnn9-runtime"

# What new projects get, written out in their stack files. The two above are implicit, and so part of run ids.
CURRENT_PYTHON = 12  # python:3.12 is not slim: it has git, gcc and libgomp
CURRENT_PYTORCH_IMAGE = "public.ecr.aws/deep-learning-containers/pytorch:2.12.1-cu130-amzn2023"
CURRENT_TENSORFLOW, CURRENT_KERAS = "2.22.1", "3.16.0"
TENSORFLOW_NUMPY = "<2.6"  # TensorFlow allows 2.6, but cannot be imported with it
CURRENT_NUMPY = "<2.5"  # the newest for Python 3.11 too, on which tests and local runs may stand in for 3.12
CURRENT_TENSORBOARD = "2.22.0"  # tf.summary and Keras's callback need it, and TensorFlow no longer brings it
CURRENT_CUDA_WHEELS = {"nvidia-cudnn-cu12": "9.29.0.40", "nvidia-nccl-cu12": "2.32.7"}  # `and-cuda` gives ranges

TENSORBOARD_IMAGE = "tensorflow/tensorflow:2.17.0"
SERVING_IMAGE = "tensorflow/serving:2.20.0"
TRANSFER_IMAGE = "python:3.12-slim"
KUEUE = "0.17.8"  # of the chart and the image; tests/go/kueue/go.mod has the same
KUEUE_CHART = "oci://registry.k8s.io/kueue/charts/kueue"
KUEUE_IMAGE = "registry.k8s.io/kueue/kueue"
DEVICE_PLUGIN_IMAGE = "nvcr.io/nvidia/k8s-device-plugin:v0.20.0"
_EFA_PLUGIN = "eks/aws-efa-k8s-device-plugin:v0.5.20"
# EKS's own registry has one account in the first regions, and another in each of these.
_EKS_ACCOUNTS = {
    "af-south-1": "877085696533",
    "ap-east-1": "800184023465",
    "ap-east-2": "533267051163",
    "ap-south-2": "900889452093",
    "ap-southeast-3": "296578399912",
    "ap-southeast-4": "491585149902",
    "ap-southeast-5": "151610086707",
    "ap-southeast-6": "333609536671",
    "ap-southeast-7": "121268973566",
    "ca-west-1": "761377655185",
    "cn-north-1": "918309763551",
    "cn-northwest-1": "961992271922",
    "eu-central-2": "900612956339",
    "eu-south-1": "590381155156",
    "eu-south-2": "455263428931",
    "il-central-1": "066635153087",
    "me-central-1": "759879836304",
    "me-south-1": "558608220178",
    "mx-central-1": "730335286997",
    "us-gov-east-1": "151742754352",
    "us-gov-west-1": "013241004608",
}

# EKS supplies their versions.
S3_DRIVER = "aws-mountpoint-s3-csi-driver"  # only with datasets
METRICS_SERVER = "metrics-server"  # only with a served model
ADDONS = ("vpc-cni", "kube-proxy", "coredns", "eks-pod-identity-agent", "aws-efs-csi-driver", S3_DRIVER, METRICS_SERVER)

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


DEFAULT_KUBERNETES = "1.36"
_AUTOSCALER = "registry.k8s.io/autoscaling/cluster-autoscaler"
KUBERNETES = {
    "1.34": Release("2026-12-02", True, f"{_AUTOSCALER}:v1.34.2"),
    "1.35": Release("2027-03-27", False, f"{_AUTOSCALER}:v1.35.2"),
    "1.36": Release("2027-08-02", False, f"{_AUTOSCALER}:v1.36.1"),
    "1.37": Release("2027-12-01", False, f"{_AUTOSCALER}:v1.37.0"),
}


def efa_plugin_image(region: str) -> str:
    domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
    return f"{_EKS_ACCOUNTS.get(region, '602401143452')}.dkr.ecr.{region}.{domain}/{_EFA_PLUGIN}"
