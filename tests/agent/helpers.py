"""GPUs for a machine that has none."""


def framework(local, tmp_path, sees):
    """Two GPUs for `tfeks run` to hand out, and a TensorFlow that reports `sees`."""
    tools = tmp_path / "tools"
    tools.mkdir()
    (tools / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: T4'; echo 'GPU 1: T4'\n")
    (tools / "nvidia-smi").chmod(0o755)
    (tools / "tensorflow.py").write_text(f"class config:\n    list_physical_devices = lambda _: {sees}\n")
    local.env["PATH"] = f"{tools}:{local.env['PATH']}"
    del local.env["CUDA_VISIBLE_DEVICES"]
    return tools
