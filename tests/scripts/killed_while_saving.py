"""Runs the bundled example, and is killed once with its second checkpoint half written."""

import os
import signal

import example

killed = example.RUN_DIR / "killed"


def record_state(manager, original=example.tf.train.CheckpointManager._record_state):
    """The last thing that a save does, once the data is written."""
    if manager.latest_checkpoint.endswith("-400") and not killed.exists():
        killed.touch()
        (data,) = example.RUN_DIR.glob("checkpoints/*-400.data-*")
        os.truncate(data, data.stat().st_size // 2)
        os.kill(os.getpid(), signal.SIGKILL)
    original(manager)


example.tf.train.CheckpointManager._record_state = record_state
example.main()
