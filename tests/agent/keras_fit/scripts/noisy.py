"""Good models whose numbers are rough or random, which the check must let pass and leave as they were."""

import random
import sys

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from kit import INDEX, numbers, run_all, trained

IMAGES = np.random.default_rng(0).normal(size=(32, 8, 8, 3)).astype("float32")
LABELS = np.arange(32) % 10


def deep(policy):
    keras.config.set_dtype_policy(policy)
    blocks = [[layers.Conv2D(8, 3, padding="same"), layers.BatchNormalization(), layers.ReLU()] for _ in range(6)]
    head = [layers.MaxPooling2D(), layers.Flatten(), layers.Dense(10, "softmax", dtype="float32")]
    model = keras.Sequential([keras.Input((8, 8, 3)), *(layer for block in blocks for layer in block), *head])
    model.compile("sgd", "sparse_categorical_crossentropy", metrics=["accuracy"])
    keras.config.set_dtype_policy("float32")
    return trained(model, IMAGES, LABELS, 16, epochs=1)


def loss_scale():
    """These gradients fit 16 bits only in their true size."""
    dense = layers.Dense(1, kernel_initializer="zeros", dtype="mixed_float16")
    model = keras.Sequential([keras.Input((1,)), dense])
    model.compile(keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.0)), "mae")
    model.fit(np.array([[3.0], [0.0]]), np.ones(2), verbose=0)
    return float(model.optimizer.dynamic_scale.numpy())


class Denoiser(keras.Sequential):
    """Its loss is right only if every replica has drawn the same noise for the whole batch."""

    def train_step(self, x):
        noise = tf.random.normal(tf.shape(x)) + keras.random.normal(tf.shape(x)) + random.random() + np.random.rand()
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(self(noise, training=True) - noise))
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"error": loss}


def denoiser():
    model = Denoiser([keras.Input((8, 8, 3)), layers.Dense(3, kernel_initializer="identity")])
    model.compile("sgd")
    alone = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: INDEX or keras.random.normal(()))
    return trained(model, IMAGES, batch_size=16, callbacks=[alone])


def random_layers(*, checked):
    """Also gives the state that a check could have touched."""
    noise = [layers.RandomFlip(), layers.GaussianNoise(0.1), layers.Lambda(lambda x: tf.nn.dropout(x, 0.2))]
    rest = [layers.Flatten(), layers.Dense(4), layers.BatchNormalization(), layers.Dropout(0.5), layers.Dense(1)]
    model = keras.Sequential([keras.Input((8, 8, 3)), *noise, *rest])
    model.compile("adam", "mse", metrics=["mae"])
    check = sys.modules["tfeks_keras.on_tensorflow.check"]
    sys.modules["tfeks_keras.seeds"]._source.seed(0)  # which stands for the system's entropy
    plain, check.check = check.check, check.check if checked else lambda *_: None
    result = trained(model, IMAGES, LABELS, 16)
    check.check = plain
    variables = numbers([each.numpy() for each in model.variables + model.optimizer.variables])
    return [result, variables, random.random(), np.random.rand(), np.random.default_rng().random()]


run_all(
    {
        "float16": lambda: deep("mixed_float16"),
        "bfloat16": lambda: deep("bfloat16"),
        "loss scale": loss_scale,
        "denoiser": denoiser,
        "checked": lambda: random_layers(checked=True),
        "unchecked": lambda: random_layers(checked=False),
    }
)
