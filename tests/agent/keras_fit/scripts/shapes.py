"""Many kinds of fit, each of which must come out as it does in one process.

The arguments are the number of devices, and the cases unless all are meant.
"""

import sys

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops
from kit import INDEX, numbers, run_all, trained, use_devices

use_devices(sys.argv[1])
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
    result = trained(model, X, Y, 15, epochs=3, sample_weight=WEIGHTS, validation_split=0.3)
    result["figures"] += numbers([model.evaluate(X, Y, batch_size=15), model.predict(X, batch_size=15)])
    return result


def stream_with_class_weights():
    model = classifier(optimizer=keras.optimizers.SGD(0.1, gradient_accumulation_steps=2), steps_per_execution=2)
    data = tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(46, seed=1).repeat().batch(15)
    return trained(model, data, steps_per_epoch=4, class_weight={0: 3.0, 1: 0.5, 2: 1.0})


def dictionaries_of_unknown_length():
    inputs = {"a": keras.Input((4,), name="a"), "b": keras.Input((1,), name="b")}
    joined = layers.Concatenate()([inputs["a"], inputs["b"]])
    kind, size = layers.Dense(3, "softmax", name="kind"), layers.Dense(1, name="size")
    model = keras.Model(inputs, {"kind": kind(joined), "size": size(joined)})
    losses = {"kind": LOSS, "size": keras.losses.MeanSquaredError(reduction="sum")}
    model.compile(keras.optimizers.SGD(0.01), losses, metrics={"size": [keras.metrics.RootMeanSquaredError()]})
    rows = ({"a": X, "b": X[:, :1]}, {"kind": Y, "size": WEIGHTS[:, None]})
    data = tf.data.Dataset.from_tensor_slices(rows).filter(lambda *_: True).batch(15)
    result = trained(model, data, validation_data=data)
    # Not each output's loss, which Keras weights by the batch size only where a trace happens to know it.
    names = ("loss", "val_loss", "val_size_root_mean_squared_error")
    return result | {"figures": numbers([model.history.history[name] for name in names])}


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return X[index * 15 : index * 15 + 15], Y[index * 15 : index * 15 + 15]


def py_dataset_with_synchronized_normalization():
    model = classifier(layers.BatchNormalization(synchronized=True))
    return trained(model, Batches(workers=2), shuffle=False)


def masked_sequences():
    tokens = np.where(np.arange(4) <= Y[:, None], Y[:, None] + 1, 0)
    model = keras.Sequential([layers.Embedding(4, 3, mask_zero=True), layers.Dense(4, "softmax")])
    model.compile(keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.5)), LOSS)
    return trained(model, tokens, tokens[:, ::-1], batch_size=15)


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
    return trained(model, X, batch_size=15)


def regressor(*middle, loss="mse", kind=keras.Sequential, outputs=1, **options):
    model = kind([keras.Input((4,)), layers.Dense(5, "tanh"), *middle, layers.Dense(outputs)])
    model.compile(keras.optimizers.SGD(0.1), loss, **options)
    return model


def batch_normalization_and_each_batchs_logs():
    model, seen = classifier(layers.BatchNormalization(momentum=0.5)), []
    watcher = keras.callbacks.LambdaCallback(on_train_batch_end=lambda _, logs: seen.append(dict(logs)))
    result = trained(model, X + 100 * (np.arange(4) == 0), Y, 15, callbacks=[watcher])
    return result | {"figures": result["figures"] + numbers(seen)}


def contrast(targets, outputs):
    logits = ops.matmul(outputs, ops.transpose(targets))
    return ops.sparse_categorical_crossentropy(ops.arange(ops.shape(logits)[0]), logits, from_logits=True)


def contrastive_loss():
    return trained(regressor(loss=contrast, outputs=4), X, X, 15)


class Worst(keras.metrics.Metric):
    def __init__(self):
        super().__init__(name="worst")
        self.worst = self.add_variable((), "zeros")

    def update_state(self, targets, outputs, sample_weight=None):
        self.worst.assign(ops.maximum(self.worst.value, ops.max(ops.abs(targets - outputs))))

    def result(self):
        return self.worst + 0  # plain Keras 3.16 would read a variable only after the validation


class StoredF1(keras.metrics.Metric):
    def __init__(self):
        super().__init__(name="f1")
        self.parts, self.f1 = [keras.metrics.Precision(), keras.metrics.Recall()], self.add_variable((), "zeros")

    def update_state(self, targets, outputs, sample_weight=None):
        precision, recall = (part(targets > 0, ops.cast(outputs > 0, "float32")) for part in self.parts)
        self.f1.assign(ops.divide_no_nan(2 * precision * recall, precision + recall))

    def result(self):
        return self.f1 + 0


def loss_and_metrics_of_the_whole_batch():
    def rmse(targets, outputs):
        return ops.sqrt(ops.mean(ops.square(targets - outputs)))

    def spread(targets, outputs):
        return ops.std(outputs)

    model = regressor(loss=rmse, metrics=[spread, Worst(), StoredF1()])
    return trained(model, X, X[:, :1], 15, validation_data=(X[:19], X[:19, 1:2]))


def masks_and_logits_reach_a_loss_of_the_scripts():
    tokens = np.where(np.arange(4) <= Y[:, None], Y[:, None] + 1, 0)
    sure = layers.Dense(4, "softmax", kernel_initializer=keras.initializers.RandomNormal(stddev=20))
    model = keras.Sequential([layers.Embedding(4, 3, mask_zero=True), layers.BatchNormalization(), sure])
    model.compile(keras.optimizers.SGD(1e-4), lambda *pair: keras.losses.sparse_categorical_crossentropy(*pair))
    return trained(model, tokens, tokens[:, ::-1], 15)


class WithPositions(layers.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.kinds, self.positions = (layers.Embedding(70_000, 1), *(layers.Embedding(4, 1) for _ in "ab"))

    def call(self, ids):
        return self.words(ids) + self.kinds(ops.zeros_like(ids)) + self.positions(ops.arange(ops.shape(ids)[1]))


def embeddings_under_adam():
    ids = np.random.default_rng(0).choice([0, 1, 2, 69_999], (46, 4))
    model = keras.Sequential([keras.Input((4,), dtype="int32"), WithPositions(), layers.Flatten(), layers.Dense(1)])
    model.compile("adam", "mse")
    result = trained(model, ids, X[:, :1], 15)
    return result | {"update": result["update"][:5] + result["update"][-20:]}


class Endpoint(layers.Layer):
    def __init__(self):
        super().__init__()
        self.worst, self.size = Worst(), keras.metrics.Mean(name="size")

    def call(self, x):
        self.add_loss(ops.mean(x**2))
        self.add_loss(0.01 * ops.sum(ops.abs(x)))
        self.worst.update_state(0.0, x)
        self.size.update_state(ops.mean(x))
        return x


def losses_and_metrics_inside_layers():
    model = regressor(layers.Dense(5, activity_regularizer="l1"), layers.BatchNormalization(), Endpoint())
    return trained(model, X, X[:, :1], 15, validation_split=0.2)


def activity_regularizer():
    return trained(regressor(layers.Dense(5, activity_regularizer="l2")), X, X[:, :1], 15)


class Towers(keras.Sequential):
    def train_step(self, data):
        with tf.GradientTape() as tape:
            loss = ops.mean(contrast(data[0], self(data[0]))) + ops.max(self(data[1]))
        gradients, _ = tf.clip_by_global_norm(tape.gradient(loss, self.trainable_weights), 0.1)
        self.optimizer.apply(gradients, self.trainable_weights)
        return {"contrast": loss}


def own_step_that_contrasts_and_clips():
    rows = tf.data.Dataset.from_tensor_slices(X[:40])
    return trained(regressor(kind=Towers, loss=None, outputs=4), tf.data.Dataset.zip(rows.batch(15), rows.batch(4)))


def gradient_penalty():
    """A gradient of a gradient, a batch size that is written in, and a counter that Keras does not know."""

    def train_step(x):
        with tf.GradientTape() as tape:
            with tf.GradientTape() as inner:
                inner.watch(x)
                scores = tf.square(model(tf.concat([x, tf.ones((15, 4)) - x], 0), training=True))
            loss = tf.reduce_mean(tf.square(inner.gradient(scores, x))) / steps.assign_add(1.0)
        model.optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return {"penalty": loss}

    model = regressor(layers.BatchNormalization(), loss=None)
    steps = tf.Variable(1.0, trainable=False)
    model.train_step = tf.function(train_step) if sys.argv[1] == "1" else train_step
    return trained(model, X[:45], batch_size=15)


class Lazy(keras.Model):
    """It has no call(), so only its first step builds it."""

    def __init__(self):
        super().__init__()
        self.part, self.unused = keras.Sequential([layers.Dense(2), layers.BatchNormalization()]), layers.StringLookup()
        self.calls = 0

    def train_step(self, x):
        self.calls += 1
        with tf.GradientTape() as tape:
            loss = ops.max(self.part(x, training=True)) / self.calls
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"top": loss}


def eager_step_with_a_python_counter():
    model = Lazy()
    model.compile(keras.optimizers.SGD(0.1), run_eagerly=True)
    return trained(model, X[:40], batch_size=15)


class Traced(keras.metrics.Sum):
    @tf.function
    def update_state(self, targets, outputs, sample_weight=None):
        self.total.assign(self.total + tf.reduce_sum(outputs))


def metric_with_its_own_tf_function():
    return trained(regressor(metrics=[Traced()]), X, X[:, :1], 15)


def adapted_statistics_that_differ():
    normalize = layers.Normalization()
    normalize.adapt(np.tile(X[:, :1], 5) + INDEX)
    model = regressor(normalize)
    model.fit(X, X[:, :1], 15, verbose=0)
    return {"update": numbers(model.get_weights()), "figures": numbers(model.predict(X, verbose=0))}


CASES = (
    shuffled_arrays,
    stream_with_class_weights,
    dictionaries_of_unknown_length,
    py_dataset_with_synchronized_normalization,
    masked_sequences,
    own_step,
    batch_normalization_and_each_batchs_logs,
    contrastive_loss,
    loss_and_metrics_of_the_whole_batch,
    masks_and_logits_reach_a_loss_of_the_scripts,
    embeddings_under_adam,
    losses_and_metrics_inside_layers,
    activity_regularizer,
    own_step_that_contrasts_and_clips,
    gradient_penalty,
    eager_step_with_a_python_counter,
    metric_with_its_own_tf_function,
    adapted_statistics_that_differ,
)
run_all({case.__name__: case for case in CASES if case.__name__ in sys.argv[2:] or not sys.argv[2:]})
