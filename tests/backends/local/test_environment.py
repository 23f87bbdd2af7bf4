import pytest

from tfeks.backends.local.environment import requirement
from tfeks.config.run import TrainingSpec
from tfeks.errors import UsageError


@pytest.mark.parametrize(
    ("image", "package"),
    [
        ("tensorflow/tensorflow:2.17.0-gpu", "tensorflow==2.17.0"),
        ("registry.example.com/tensorflow-training:2.18-gpu-py310-ec2", "tensorflow==2.18.*"),
        ("pytorch/pytorch:2.8.0-cuda12.6-cudnn9-runtime", "torch==2.8.0"),
    ],
)
def test_environment_has_the_framework_version_of_the_image(image, package):
    assert requirement(TrainingSpec(image=image), cuda=False)[0] == package


def test_image_of_unknown_content_asks_for_python():
    with pytest.raises(UsageError, match="--python"):
        requirement(TrainingSpec(image="me/mine:1"), cuda=False)
