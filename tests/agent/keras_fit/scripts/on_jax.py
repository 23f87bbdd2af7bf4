"""Keras on JAX, where TensorFlow need not be installed. The arguments are the number of devices, and the cases."""

import os
import sys

os.environ |= {"KERAS_BACKEND": "jax", "XLA_FLAGS": f"--xla_force_host_platform_device_count={sys.argv[1]}"}

import keras
import numpy as np
from keras import layers, ops
from kit import INDEX, numbers, run_all, trained

X = np.random.default_rng(0).normal(size=(43, 4)).astype("float32")  # the last batch of 8 does not divide
Y = X.sum(axis=1, keepdims=True)


class Centre(layers.Layer):
    def call(self, x):
        self.add_loss(0.01 * ops.sum(x**2))
        return x - ops.mean(x, axis=0)


def regressor(*middle, loss="mse", **options):
    model = keras.Sequential([keras.Input((4,)), layers.Dense(5, "tanh"), *middle, layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.05, momentum=0.5), loss, metrics=["mae"], **options)
    return model


def layers_that_mix_rows_or_draw():
    model = regressor(layers.BatchNormalization(), layers.Dropout(0.3), Centre())
    result = trained(model, X, Y, 8, validation_split=0.2, sample_weight=np.abs(Y[:, 0]))
    result["figures"] += numbers(model.evaluate(X, Y, 8, verbose=0))
    if INDEX == 0:  # none of this may wait for the others
        result["figures"] += numbers(model.predict(X, verbose=0))
        regressor().set_weights(regressor().get_weights())
    return result


def callbacks_that_touch_the_model():
    model, seen = regressor(loss=lambda y, p: ops.sqrt(ops.mean((y - p) ** 2))), []

    class Shrink(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            self.model.set_weights([each * 0.99 for each in self.model.get_weights()])
            seen.append(float(logs["loss"]))

    result = trained(
        model, X, Y, 8, callbacks=[Shrink(), keras.callbacks.LearningRateScheduler(lambda n: 0.1 / (n + 1))]
    )
    return result | {"figures": result["figures"] + seen}


class Batches(keras.utils.PyDataset):
    loaded = []  # noqa: RUF012

    def __len__(self):
        return 6

    def __getitem__(self, index):
        self.loaded.append(index)
        return X[index * 8 : index * 8 + 8], Y[index * 8 : index * 8 + 8]


def py_dataset():
    forget = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: Batches.loaded.clear())
    return trained(regressor(), Batches(), callbacks=[forget]) | {"loaded": Batches.loaded}


def generator_in_long_executions():
    batches = ((X[n % 5 * 8 :][:8], Y[n % 5 * 8 :][:8]) for n in range(100))
    if "TFEKS_KERAS" in os.environ:  # what is read ahead must not change when the script fills its array again
        buffer = X[:8].copy()
        batches = (
            (np.add(x, 0, out=buffer if n > 1 else None), y) for n, (x, y) in enumerate(batches)
        )  # Keras keeps two
    return trained(regressor(steps_per_execution=2), batches, steps_per_epoch=4)


def dataset():
    import tensorflow as tf

    rows = tf.data.Dataset.range(len(X)).map(lambda n: (tf.gather(X, n), tf.gather(Y, n)))
    model = regressor()
    result = trained(model, rows.shuffle(43, seed=1).batch(8), validation_data=rows.batch(6))
    return result | {"ones": float(model(np.ones((1, 4)))[0, 0])}


def own_loop():
    return regressor().train_on_batch(X, Y)


def own_distribution():
    model = regressor()
    keras.distribution.set_distribution(keras.distribution.DataParallel())
    model.fit(X, Y)


run_all({name: globals()[name] for name in sys.argv[2:]})
