"""What the check before a fit adds to the time from two workers' start to the end of their first step."""

import functools
import io
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

from tests import environments
from tests.agent.keras_fit.workers import Attempt

from .measure import Figures, interleave, report

SCRIPT = """
import json, sys, time, keras, numpy as np
from keras import layers
if sys.argv[2] == "False":
    sys.modules["tfeks_keras.on_tensorflow.check"].check = lambda *_: None
if sys.argv[1] == "ResNet-50":
    model = keras.applications.ResNet50(weights=None, input_shape=(64, 64, 3), classes=10)
else:
    stack = [keras.Input((64, 64, 3))]
    for filters in (16, 32):
        stack += [layers.Conv2D(filters, 3), layers.BatchNormalization(), layers.ReLU(), layers.MaxPooling2D()]
    model = keras.Sequential([*stack, layers.Flatten(), layers.Dense(10, "softmax")])
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
end = lambda batch, logs: json.dump(time.time(), open("result.json", "w"))
x, y = np.random.rand(64, 64, 64, 3), np.arange(64) % 10
model.fit(x, y, 64, verbose=0, callbacks=[keras.callbacks.LambdaCallback(on_train_batch_end=end)])
sys.modules["tfeks_keras.result"]._last.clear()  # no export
"""


def first_step(model: str, checked: bool) -> Figures:
    python = environments.python("default")
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        began = time.time()
        return {"seconds": max(Attempt(Path(folder), python, "-c", SCRIPT, model, checked).results) - began}


def main() -> None:
    for model, rounds in (("a small convnet", 21), ("ResNet-50", 5)):
        sides = {str(checked): functools.partial(first_step, model, checked) for checked in (True, False)}
        samples = interleave(rounds, **sides)
        title = f"Time to first step of {model}, with the check and without"
        report(title, samples["True"]["seconds"], samples["False"]["seconds"], "s", "<= 1.1")
