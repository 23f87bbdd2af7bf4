"""`strategy: keras` against a hand-written all-reduce loop, and with one worker against plain `fit`."""

import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests import environments
from tests.keras_fit.workers import QUIET, free_addresses, variables

from .measure import Figures, interleave, report

SETS, TURNS = 2, 12  # sets of processes, and epochs of each
# A small convnet. Worker 0 waits for its turn before each epoch, and answers when it is ready for the next, so
# all the work between two epochs is counted.
COMMON = """
import os, sys, time, keras, numpy as np, tensorflow as tf
STEPS, BATCH = 32, 128
x = np.random.default_rng(0).random((STEPS * BATCH, 28, 28, 1), dtype="float32")
y = np.arange(len(x)) % 10
LOSS = keras.losses.sparse_categorical_crossentropy
def build():
    layers = [keras.Input(x.shape[1:])]
    for filters in (16, 32):
        layers += [keras.layers.Conv2D(filters, 3, activation="relu"), keras.layers.MaxPooling2D()]
    return keras.Sequential([*layers, keras.layers.Flatten(), keras.layers.Dense(10, "softmax")])
began = None
def take_turn(*_):
    global began
    if os.environ.get("TFEKS_INDEX", "0") == "0":
        if began:
            print(STEPS / (time.perf_counter() - began), flush=True)
        sys.stdin.readline()
        began = time.perf_counter()
"""
FIT = """
model = build()
model.compile("adam", LOSS)
model.fit(x, y, BATCH, 10**6, verbose=0, callbacks=[keras.callbacks.LambdaCallback(on_epoch_begin=take_turn)])
"""
LOOP = """
strategy = tf.distribute.MultiWorkerMirroredStrategy()
with strategy.scope():
    model, optimizer = build(), keras.optimizers.Adam()
    optimizer.build(model.trainable_variables)
def dataset(context):
    rows = tf.data.Dataset.from_tensor_slices((x, y)).shard(context.num_input_pipelines, context.input_pipeline_id)
    return rows.shuffle(len(x)).repeat().batch(context.get_per_replica_batch_size(BATCH)).prefetch(2)
def replica_step(x, y):
    with tf.GradientTape() as tape:
        loss = tf.nn.compute_average_loss(LOSS(y, model(x, training=True)))
    optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
step = tf.function(lambda batches: strategy.run(replica_step, next(batches)))
batches = iter(strategy.distribute_datasets_from_function(dataset))
while True:
    take_turn()
    for _ in range(STEPS):
        step(batches)
"""


class Side:
    def __init__(self, cleanup: ExitStack, script: str, workers: int, *, under_tfeks: bool) -> None:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        (folder / "train.py").write_text(COMMON + script)
        addresses = free_addresses(workers)
        processes = []
        for index in range(workers):
            own = variables(folder / "run", addresses, index)
            if not under_tfeks:
                own = {name: own[name] for name in ("TF_CONFIG", "TFEKS_INDEX")}
            process = subprocess.Popen(
                [environments.python("default"), "train.py"],
                cwd=folder,
                env=os.environ | QUIET | own,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
            )
            processes.append(cleanup.enter_context(process))
            cleanup.callback(process.kill)
        self._lead = processes[0]

    def turn(self) -> Figures:
        assert self._lead.stdin and self._lead.stdout
        self._lead.stdin.write(b"\n")
        return {"rate": float(self._lead.stdout.readline())}


def compare(title: str, baseline: str, workers: int, target: str) -> None:
    rates: dict[str, list[float]] = {"ours": [], "baseline": []}
    for _ in range(SETS):
        with ExitStack() as cleanup:
            ours = Side(cleanup, FIT, workers, under_tfeks=True)
            theirs = Side(cleanup, baseline, workers, under_tfeks=False)
            for name, samples in interleave(TURNS + 1, ours=ours.turn, baseline=theirs.turn).items():
                rates[name] += samples["rate"][1:]  # the first warms up
    report(title, rates["ours"], rates["baseline"], "steps/s", target)


def main() -> None:
    compare("Keras on two workers, against a hand-written loop", LOOP, 2, ">= 0.95")
    compare("Keras on one worker, against plain fit", FIT, 1, ">= 0.98")
