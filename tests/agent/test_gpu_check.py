"""The GPU check asks a framework that comes from the requirements, as it does the image's."""

import subprocess
import zipfile

import pytest

from tests import environments
from tests.agent.helpers import TENSORFLOW, framework
from tests.support import write_wheel
from tfeks.strategies import base

SEES = {
    "tensorflow": TENSORFLOW,
    "jax": "from unittest.mock import Mock\nnumpy, default_backend = Mock(), lambda: 'gpu' if {} else 'cpu'\n",
}


@pytest.mark.slow
@pytest.mark.parametrize(("sees", "status"), [({"tensorflow": False}, 1), ({"tensorflow": False, "jax": True}, 0)])
def test_framework_from_the_requirements_must_see_a_gpu(local, tmp_path, sees, status):
    tools = framework(local, tmp_path, ["GPU"])
    (tools / "tensorflow.py").unlink()
    (tools / "sitecustomize.py").write_text("import ctypes\nctypes.CDLL = lambda name: None\n")  # the driver loads
    with zipfile.ZipFile(write_wheel(local.source / "wheels", "frameworks"), "a") as wheel:
        for module, answer in sees.items():
            wheel.writestr(f"{module}/__init__.py", SEES[module].format(answer))
    local.configure(
        "pass",
        image="python:3.12",
        strategy="independent",
        worker={"replicas": 1},
        requirements=["--no-index", "--find-links wheels", "frameworks"],
        env={"PYTHONPATH": str(tools)},
    )
    done = local.run()
    assert (done.returncode, "tensorflow sees no GPU" in done.stderr) == (status, bool(status)), done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("error", "status"), [("no kernel image is available", 1), ("CUDA_ERROR_OUT_OF_MEMORY", 0)])
def test_a_gpu_without_kernels_fails_the_run_before_the_script_uses_it(local, tmp_path, error, status):
    tools = framework(local, tmp_path, ["GPU"])
    (tools / "sitecustomize.py").write_text("import ctypes\nctypes.CDLL = lambda name: None\n")
    with (tools / "tensorflow.py").open("a") as module:
        module.write(f"def matmul(*_):\n    __import__('time').sleep(2)\n    open('{tmp_path}/checked', 'w')\n")
        module.write(f"    raise RuntimeError({error!r})\n")
    script = f"import tensorflow; print('waited', Path('{tmp_path}/checked').exists())"
    local.configure(script, strategy="independent", worker={"replicas": 1}, env={"PYTHONPATH": str(tools)})
    done = local.run()
    assert (done.returncode, "cannot multiply two matrices" in done.stdout, "waited False" in done.stderr) == (
        status,
        bool(status),
        False,
    )
    assert (error if status else "waited True") in done.stderr


@pytest.mark.parametrize(
    ("known", "environment"),
    [
        pytest.param(base.TENSORFLOW, "default", marks=pytest.mark.slow),
        pytest.param(base.JAX, "jax", marks=pytest.mark.slow),
        pytest.param(base.TORCH, "torch", marks=pytest.mark.pytorch),
    ],
    ids=["tensorflow", "jax", "torch"],
)
def test_the_product_works_in_the_real_framework_on_a_cpu(known, environment):
    program = f"import {known.module}; {known.multiplies.replace('cuda', 'cpu')}"
    subprocess.run([environments.python(environment), "-c", program], check=True)
