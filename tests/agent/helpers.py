"""GPUs for a machine that has none, and launchers with a part replaced."""

import sys

TENSORFLOW = """\
from unittest.mock import Mock
config, random, matmul, tanh = Mock(list_physical_devices=lambda _: {}), Mock(), Mock(), Mock()
"""
_PATCH = """\
import os, runpy, sys
from pathlib import Path
del sys.argv[0]
sys.path.insert(0, str(Path(sys.argv[0]).parents[2]))
{}
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def framework(local, tmp_path, sees):
    """Two GPUs for `tfeks run` to hand out, and a TensorFlow that reports `sees`."""
    tools = tmp_path / "tools"
    tools.mkdir()
    (tools / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: T4'; echo 'GPU 1: T4'\n")
    (tools / "nvidia-smi").chmod(0o755)
    (tools / "tensorflow.py").write_text(TENSORFLOW.format(sees))
    local.env["PATH"] = f"{tools}:{local.env['PATH']}"
    del local.env["CUDA_VISIBLE_DEVICES"]
    return tools


def patched_launcher(folder, code):
    """A Python for `tfeks run` whose launchers run `code` first."""
    (folder / "patch.py").write_text(_PATCH.format(code))
    launcher = f'case "$5" in */__main__.py) exec {sys.executable} -I {folder}/patch.py "$5" "$6";; esac'
    (folder / "python").write_text(f'#!/bin/sh\n{launcher}\nexec {sys.executable} "$@"\n')
    (folder / "python").chmod(0o755)
    return folder / "python"
