"""Runs the Keras example with a fixed seed. Worker 1 is killed once, at the start of the fifth epoch."""

import os
import runpy
import signal
from pathlib import Path

import keras


def on_epoch_begin(self, epoch, logs=None):
    if epoch == 4 and os.environ.get("TFEKS_INDEX") == "1":
        killed = Path(os.environ["TFEKS_RUN_DIR"], "killed")
        if not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)


keras.callbacks.History.on_epoch_begin = on_epoch_begin
keras.utils.set_random_seed(0)
script = runpy.run_path(str(Path(__file__).with_name("example.py")))
print("loss:", script["loss"])
print("weights:", sum(float(abs(weight).sum()) for weight in script["model"].get_weights()))
