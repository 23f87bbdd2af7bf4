"""`strategy: keras` where the input is the work. The model is next to nothing."""

import subprocess
import tempfile

from tests import environments

from .keras_sides import Side, around, compare, print_speed_up
from .measure import report

PICTURES = """
import sys, tensorflow as tf
for number in range(64):
    picture = tf.image.resize(tf.random.uniform((60, 80, 3), 0, 255), (375, 500))
    tf.io.write_file(f"{sys.argv[1]}/{number}.jpg", tf.io.encode_jpeg(tf.cast(picture, tf.uint8), quality=90))
"""
COMMON = """
import keras, numpy as np, tensorflow as tf
STEPS, BATCH, SHAPE = 48, 32 // PART, (96, 96, 3)
model = keras.Sequential([keras.Input(SHAPE), keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(1)])
model.compile("sgd", "mse")
"""
JPEG = """
def load(path):
    picture = tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), 3), (128, 128)) / 255
    return tf.image.random_brightness(tf.image.random_flip_left_right(tf.image.random_crop(picture, SHAPE)), 0.1), 0.0
files = tf.data.Dataset.from_tensor_slices([f"{folder}/{{n % 64}}.jpg" for n in range(STEPS * BATCH)])
fit(model, files{stages}.batch(BATCH).prefetch(tf.data.AUTOTUNE))
"""
ORDERS = {
    "shuffle, map": ".shuffle(256).map(load, tf.data.AUTOTUNE)",
    "map, shuffle": ".map(load, tf.data.AUTOTUNE).shuffle(256)",
}
PY_DATASET = """
class Batches(keras.utils.PyDataset):
    order = np.arange(STEPS * BATCH)
    def __len__(self):
        return STEPS
    def on_epoch_end(self):
        np.random.shuffle(self.order)
    def __getitem__(self, index):
        numbers = self.order[index * BATCH :][:BATCH]
        counted.extend(numbers)
        pictures = [np.sort(np.random.rand(*SHAPE).astype("float32"), axis=None, kind="stable") for _ in numbers]
        return np.reshape(pictures, (-1, *SHAPE)), np.zeros(BATCH, "float32")
fit(model, Batches())
"""
COUNTED = """
def load(number):
    counted.append(number)
    return np.zeros(SHAPE, "float32")
def example(number):
    return tf.ensure_shape(tf.numpy_function(load, [number], tf.float32), SHAPE), 0.0
fit(model, tf.data.Dataset.range(STEPS * BATCH).map(example).shuffle(256).batch(BATCH))
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([environments.python("default"), "-c", PICTURES, folder], check=True, capture_output=True)
        scripts = {f"JPEG ({name})": JPEG.format(folder=folder, stages=stages) for name, stages in ORDERS.items()}
        for name, script in (scripts | {"A slow PyDataset": PY_DATASET}).items():
            rates = compare(5, "rate", 2, **around(COMMON + script))
            report(f"{name} on two workers, against the limit", rates["ours"], rates["limit"], "epochs/s", ">= 0.9")
            print_speed_up(rates)
    for name, script in (("tf.data", COMMON + COUNTED), ("PyDataset", COMMON + PY_DATASET)):
        calls = compare(1, "calls", 1, ours=Side(script, 4, "1"), plain=Side(script))
        title = f"Input calls of {name} on four workers, against one process"
        report(title, calls["ours"], calls["plain"], "examples", "<= 1.1")
