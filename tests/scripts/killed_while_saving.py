"""Runs the bundled example, and is killed once with its second checkpoint half written."""

import os
import signal

import example

killed = example.RUN_DIR / "killed"


def write(self, prefix, *arguments, original=example.tf.train.Checkpoint._write, **options):
    path = original(self, prefix, *arguments, **options)
    if str(prefix).endswith("-400") and not killed.exists():
        killed.touch()
        (data,) = example.RUN_DIR.glob("checkpoints/*-400.data-*")
        os.truncate(data, data.stat().st_size // 2)
        os.kill(os.getpid(), signal.SIGKILL)
    return path


example.tf.train.Checkpoint._write = write
example.main()
