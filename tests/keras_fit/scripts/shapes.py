"""Many kinds of fit, each of which must come out as it does in one process. The argument is the number of devices."""

import json
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * int(sys.argv[1]))
random = np.random.default_rng(0)
# In batches of 15 the shards are uneven, and the last batch has fewer rows than there are replicas.
X, Y = random.normal(size=(46, 4)).astype("float32"), random.integers(3, size=46)
WEIGHTS = random.uniform(0.1, 2, 46).astype("float32")
LOSS = "sparse_categorical_crossentropy"


def classifier(*middle, optimizer=None, loss=LOSS, **options):
    hidden = layers.Dense(5, "tanh", kernel_regularizer="l2")
    model = keras.Sequential([keras.Input((4,)), hidden, *middle, layers.Dense(3, "softmax")])
    model.compile(optimizer or keras.optimizers.SGD(0.1), loss, metrics=["accuracy"], **options)
    return model


def shuffled_arrays():
    model = classifier(optimizer=keras.optimizers.SGD(0.5, momentum=0.9, global_clipnorm=0.1))
    history = model.fit(X, Y, 15, 3, sample_weight=WEIGHTS, validation_split=0.3)
    return model, history, model.evaluate(X, Y, batch_size=15), model.predict(X, batch_size=15).tolist()


def stream_with_class_weights():
    model = classifier(optimizer=keras.optimizers.SGD(0.1, gradient_accumulation_steps=2), steps_per_execution=2)
    data = tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(46, seed=1).repeat().batch(15)
    return model, model.fit(data, epochs=2, steps_per_epoch=4, class_weight={0: 3.0, 1: 0.5, 2: 1.0})


def dictionaries_of_unknown_length():
    inputs = {"a": keras.Input((4,), name="a"), "b": keras.Input((1,), name="b")}
    joined = layers.Concatenate()([inputs["a"], inputs["b"]])
    kind, size = layers.Dense(3, "softmax", name="kind"), layers.Dense(1, name="size")
    model = keras.Model(inputs, {"kind": kind(joined), "size": size(joined)})
    losses = {"kind": LOSS, "size": keras.losses.MeanSquaredError(reduction="sum")}
    model.compile(keras.optimizers.SGD(0.01), losses, metrics={"size": [keras.metrics.RootMeanSquaredError()]})
    rows = ({"a": X, "b": X[:, :1]}, {"kind": Y, "size": WEIGHTS[:, None]})
    data = tf.data.Dataset.from_tensor_slices(rows).filter(lambda *_: True).batch(15)
    history = model.fit(data, epochs=2, validation_data=data).history
    # Not each output's loss, which Keras weights by the batch size only where a trace happens to know it.
    return model, history["loss"], history["val_loss"], history["val_size_root_mean_squared_error"]


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return X[index * 15 : index * 15 + 15], Y[index * 15 : index * 15 + 15]


def py_dataset_with_synchronized_normalization():
    model = classifier(layers.BatchNormalization(synchronized=True))
    return model, model.fit(Batches(workers=2), epochs=2, shuffle=False)


def masked_sequences():
    tokens = np.where(np.arange(4) <= Y[:, None], Y[:, None] + 1, 0)
    model = keras.Sequential([layers.Embedding(4, 3, mask_zero=True), layers.Dense(4, "softmax")])
    model.compile(keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.5)), LOSS)
    return model, model.fit(tokens, tokens[:, ::-1], batch_size=15, epochs=2)


class Pair(keras.Model):
    """Like a GAN: a step of its own, two optimizers and no call()."""

    def __init__(self):
        super().__init__()
        self.parts = [keras.Sequential([keras.Input((4,)), layers.Dense(4)]) for _ in range(2)]
        self.first, self.second = keras.optimizers.Adam(0.1), keras.optimizers.SGD(0.1)
        self.tracker = keras.metrics.Mean(name="error")

    def train_step(self, x):
        for part, optimizer in zip(self.parts, (self.first, self.second), strict=True):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(self.parts[1](self.parts[0](x)) - x))
            optimizer.apply(tape.gradient(loss, part.trainable_weights), part.trainable_weights)
        self.tracker.update_state(loss)
        return {"renamed": self.tracker.result()}


def own_step():
    model = Pair()
    model.compile()
    return model, model.fit(X, batch_size=15, epochs=2)


results = {}
for case in (
    shuffled_arrays,
    stream_with_class_weights,
    dictionaries_of_unknown_length,
    py_dataset_with_synchronized_normalization,
    masked_sequences,
    own_step,
):
    keras.utils.clear_session()
    keras.utils.set_random_seed(1)
    model, *figures = case()
    figures = [getattr(each, "history", each) for each in figures]
    results[case.__name__] = [
        float(n) for each in tf.nest.flatten([model.get_weights(), figures]) for n in np.ravel(each)
    ]
Path("result.json").write_text(json.dumps(results))
