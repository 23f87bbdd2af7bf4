"""An ordinary Keras script: it tells two interleaved spirals apart. Under `strategy: keras` it runs on every worker."""

import keras
import numpy as np

random = np.random.default_rng(0)
labels = random.integers(2, size=6000)
radii = random.uniform(0.2, 2, len(labels))
angles = 3 * radii + np.pi * labels + random.normal(0, 0.3, len(labels))
points = np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=1).astype("float32")

model = keras.Sequential(
    [
        keras.Input((2,)),
        keras.layers.Dense(64, activation="relu"),
        keras.layers.Dense(64, activation="relu"),
        keras.layers.Dense(2, activation="softmax"),
    ]
)
model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(points[1000:], labels[1000:], batch_size=128, epochs=10, validation_split=0.1)

loss, accuracy = model.evaluate(points[:1000], labels[:1000], batch_size=250)
print(f"held-out accuracy {accuracy:.4f}")
model.save("spirals.keras")
