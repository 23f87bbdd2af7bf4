"""Data-parallel training under MPI: each rank computes gradients in TensorFlow, and mpi4py averages them."""

import json
import os
from pathlib import Path

import numpy as np
import tensorflow as tf
from mpi4py import MPI

HP = {"learning_rate": 0.5, "batch_size": 64, "steps": 600, "checkpoint_every": 100}
HP |= json.loads(Path(os.environ["TFEKS_HYPERPARAMETERS"]).read_text())
RUN_DIR = Path(os.environ["TFEKS_RUN_DIR"])
HELD_OUT = 500
world = MPI.COMM_WORLD

if gpus := tf.config.list_physical_devices("GPU"):  # each rank of a pod takes one
    tf.config.set_visible_devices(gpus[world.Split_type(MPI.COMM_TYPE_SHARED).rank], "GPU")

random = np.random.default_rng(0)  # every rank makes the same points: are they inside the unit circle?
points = random.uniform(-1.25, 1.25, (4000, 2)).astype("float32")
labels = (np.linalg.norm(points, axis=1) < 1).astype("int64")
shapes = ((2, 64), (64,), (64, 2), (2,))
weights = [tf.Variable(random.normal(0, 0.3, shape).astype("float32")) for shape in shapes]


def logits(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.relu(x @ weights[0] + weights[1]) @ weights[2] + weights[3]


def save(step: int, path: Path) -> None:
    """A kill in the middle must leave the previous file whole."""
    path.parent.mkdir(exist_ok=True)
    np.savez(path.with_name("partial.npz"), step, *weights)
    path.with_name("partial.npz").replace(path)


checkpoint, step = RUN_DIR / "checkpoints" / "last.npz", 0
if checkpoint.exists():  # on every rank, or they would be at different steps
    saved_step, *values = np.load(checkpoint).values()
    step = int(saved_step)
    for weight, value in zip(weights, values):
        weight.assign(value)
    print(f"resumed from step {step}")

while step < HP["steps"]:
    batch = np.random.default_rng([step, world.rank]).integers(HELD_OUT, len(points), int(HP["batch_size"]))
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels[batch], logits(points[batch])))
    for weight, gradient in zip(weights, tape.gradient(loss, weights)):
        total = gradient.numpy()
        world.Allreduce(MPI.IN_PLACE, total)
        weight.assign_sub(HP["learning_rate"] * total / world.size)
    step += 1
    if world.rank == 0 and (step % HP["checkpoint_every"] == 0 or step == HP["steps"]):
        accuracy = float(np.mean(np.argmax(logits(points[:HELD_OUT]), axis=1) == labels[:HELD_OUT]))
        print(f"step {step}: accuracy {accuracy:.4f}")
        with (RUN_DIR / "metrics.jsonl").open("a") as file:
            file.write(json.dumps({"step": step, "accuracy": accuracy}) + "\n")
        save(step, checkpoint)

print(f"rank {world.rank} of {world.size} ends with weights {weights[3].numpy().tolist()}")
if world.rank == 0:
    save(step, RUN_DIR / "model" / "weights.npz")
