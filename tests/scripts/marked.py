"""Runs the bundled example with each worker's images marked in a pixel that is blank in all the data.

The weights from those pixels start at zero, so they move only if that worker's gradients reach the model.
"""

import example
import numpy as np
import tensorflow as tf

BLANK = [0, 32, 39]  # worker 0's, worker 1's, and nobody's
models = []


def build_model(original=example.build_model):
    models.append(original())
    kernel = models[-1].weights[0]
    kernel.assign(np.where(np.isin(np.arange(64), BLANK)[:, None], 0, kernel.numpy()))
    return models[-1]


def dataset(context, original=example.dataset):
    on_chief = example.ROLE == "chief"
    worker = tf.distribute.coordinator.experimental_get_current_worker_index() if on_chief else example.INDEX
    mark = tf.one_hot(tf.gather(BLANK, worker), 64) / 100
    return original(context).map(lambda images, labels: (images + mark, labels))


example.build_model, example.dataset = build_model, dataset
example.main()
print("marks:", *np.abs(models[0].weights[0].numpy()[BLANK]).sum(axis=1))
