"""Input pipelines, each with the number of examples that this process has loaded in its last epoch.

The arguments are the cases, unless all are meant.
"""

import os
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from kit import INDEX, run_all, trained

Dataset = tf.data.Dataset
ROWS, BATCH = 46, 15  # uneven shares, and a last batch with one row
X = np.random.default_rng(0).normal(size=(ROWS, 4)).astype("float32")
Y = X.sum(axis=1, keepdims=True)
loaded = []


def fetch(number):
    loaded.extend(np.ravel(number).tolist())
    return X[number]


def load(number):
    x = tf.ensure_shape(tf.numpy_function(fetch, [number], tf.float32), [*number.shape, 4])
    return x, tf.gather(Y, number)


def fit(data, *front, loss="mse", steps_per_execution=1, **options):
    model = keras.Sequential([*(front or [keras.Input((4,))]), layers.Dense(3, "tanh"), layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.05), loss, steps_per_execution=steps_per_execution)
    forget = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: loaded.clear())
    return trained(model, data, callbacks=[forget], **options) | {"loaded": list(loaded)}


def numbers():
    return Dataset.range(ROWS)


def shuffle_map_batch():
    return fit(numbers().shuffle(ROWS).map(load, tf.data.AUTOTUNE).batch(BATCH).prefetch(2))


def map_shuffle_batch():
    """The script has looked at the data before, and fits twice: the shuffle goes on from there."""
    data = numbers().map(load).shuffle(20).batch(BATCH).map(lambda x, y: (x / 2, y))
    next(iter(data))
    fit(data, epochs=1)
    return fit(data)


def map_after_batch_that_mixes_rows():
    data = numbers().shuffle(ROWS).batch(BATCH).map(load).map(lambda x, y: (x - tf.reverse(x, [0]) / 2, y))
    return fit(data)


def batches_shuffled_and_maps_in_a_loop():
    data = numbers().map(load)
    for factor in (2.0, 3.0):
        data = data.map(lambda x, y: (tf.tanh(x) * factor, y))  # noqa: B023
    return fit(data.batch(BATCH).shuffle(4).skip(0))


def loss_of_the_whole_batch():
    data = numbers().map(load).shuffle(ROWS).batch(BATCH)
    return fit(data, loss=lambda y, p: keras.ops.sqrt(keras.ops.mean((y - p) ** 2)))


def zipped_dictionary():
    pairs = Dataset.zip({"x": numbers().map(lambda n: load(n)[0]), "y": Dataset.from_tensor_slices(Y)})
    return fit(pairs.shuffle(ROWS).map(lambda pair: (pair["x"], pair["y"])).batch(BATCH))


def uneven(number):
    x, y = load(number)
    return x[: number % 4 + 1, None], y


def padded():
    data = numbers().map(uneven).shuffle(ROWS).padded_batch(BATCH, padding_values=(1.0, 0.0))
    return fit(data, keras.Input((None, 1)), layers.GlobalAveragePooling1D())


def ragged():
    data = numbers().map(uneven).map(lambda x, y: (x[:, 0], y)).ragged_batch(BATCH)
    return fit(data.map(lambda x, y: (x.to_tensor(shape=(None, 4)), y)))


def stream_in_long_executions():
    data = numbers().map(load).shuffle(ROWS).repeat().batch(8, drop_remainder=True).map(lambda x, y: (x * 0.5, y))
    validation = numbers().map(load).batch(8)
    return fit(data, steps_per_execution=4, steps_per_epoch=8, validation_data=validation, validation_steps=4)


def parse(record):
    return load(tf.strings.to_number(record, tf.int64))


def records():
    """Only worker 0's files have these records."""
    for part in range(2):
        with tf.io.TFRecordWriter(f"{part}.tfrecord") as writer:
            for number in range(part, ROWS, 2):
                writer.write(b"broken" if INDEX else str(number).encode())
    files = Dataset.list_files("*.tfrecord")
    return fit(files.interleave(tf.data.TFRecordDataset, 2).map(parse).shuffle(ROWS).batch(BATCH))


def image_folders():
    """Each worker has its own copy. Those that it has no need to read are emptied."""
    for number in range(ROWS):
        path = Path(f"images/{number % 2}/{number:02}.png").absolute()
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = np.uint8(X[number].reshape(2, 2, 1) * 20 + 100)
        path.write_bytes(b"" if INDEX else tf.io.encode_png(pixels).numpy())
    data = keras.utils.image_dataset_from_directory(
        os.path.abspath("images"), "inferred", "binary", None, "grayscale", BATCH, (2, 2), seed=1, verbose=False
    )
    scale = layers.Rescaling(0.01)
    return fit(data.map(lambda x, y: (scale(x), y)), keras.Input((2, 2, 1)), layers.Flatten())


def windows_of_a_series():
    data = keras.utils.timeseries_dataset_from_array(np.tile(X, (9, 1)), np.tile(Y, (9, 1)), 2, batch_size=200)
    return fit(data, keras.Input((2, 4)), layers.GlobalAveragePooling1D())


def filtered():
    return fit(numbers().map(load).filter(lambda x, _: x[0] > -1).batch(BATCH))


def map_with_another_list_on_each_worker():
    order = np.roll(np.arange(ROWS), INDEX)
    return fit(numbers().map(lambda n: load(tf.gather(order, n))).shuffle(ROWS).batch(BATCH))


def counting(number):
    calls = iter(range(10**6))
    return lambda _: load(tf.ensure_shape(tf.numpy_function(lambda: next(calls) % number, [], tf.int64), ()))


def map_that_counts():
    return fit(numbers().shuffle(ROWS).map(counting(ROWS)).batch(BATCH))


def map_that_counts_before_a_shuffle():
    return fit(numbers().map(counting(ROWS)).shuffle(ROWS).batch(BATCH))


class Batches(keras.utils.PyDataset):
    def __init__(self, **options):
        super().__init__(**options)
        self.order = np.arange(ROWS)

    def __len__(self):
        return 10

    def __getitem__(self, index):
        rows = self.order[index * 5 : index * 5 + 5]
        return fetch(rows).astype("float64"), Y[rows]


class Reshuffled(Batches):
    def on_epoch_end(self):
        np.random.shuffle(self.order)


class Stateful(Batches):
    position = -1

    def __getitem__(self, index):
        self.position += 1
        return super().__getitem__(self.position % 10)


class Unruly(Batches):
    """From its second epoch on, each worker has another order, in a place where nothing shows it."""

    def on_epoch_end(self):
        self.ends = getattr(self, "ends", 0) + 1

    def __getitem__(self, index):
        return super().__getitem__((index + INDEX * (getattr(self, "ends", 0) > 1)) % 10)


class Thrifty(Batches):
    """It fills one array again and again."""

    buffer = np.zeros((5, 4), "float32")

    def __getitem__(self, index):
        x, y = super().__getitem__(index)
        self.buffer[: len(x)] = x
        return self.buffer[: len(x)], y


def py_dataset():
    return fit(Thrifty() if "TFEKS_KERAS" in os.environ else Batches())  # plain TensorFlow may not copy it


def py_dataset_that_reshuffles_in_threads():
    return fit(Reshuffled(workers=2), shuffle=False)


def py_dataset_in_processes():
    return fit(Reshuffled(workers=2, use_multiprocessing=True), shuffle=False)


def py_dataset_that_counts():
    return fit(Stateful(), shuffle=False)


def py_dataset_that_drifts_apart():
    return fit(Unruly(), shuffle=False)


CASES = (
    shuffle_map_batch,
    map_shuffle_batch,
    map_after_batch_that_mixes_rows,
    batches_shuffled_and_maps_in_a_loop,
    loss_of_the_whole_batch,
    zipped_dictionary,
    padded,
    ragged,
    stream_in_long_executions,
    records,
    image_folders,
    windows_of_a_series,
    filtered,
    py_dataset,
    py_dataset_that_reshuffles_in_threads,
    py_dataset_in_processes,
    py_dataset_that_counts,
    py_dataset_that_drifts_apart,
    map_that_counts,
    map_that_counts_before_a_shuffle,
    map_with_another_list_on_each_worker,
)
run_all({case.__name__: case for case in CASES if case.__name__ in sys.argv[1:] or not sys.argv[1:]})
