"""Data-parallel JAX on made-up data: each batch is sharded over the devices of all processes."""

import json
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.distributed.initialize(  # it reads JAX_COORDINATOR_ADDRESS itself
    num_processes=int(os.environ["JAX_NUM_PROCESSES"]),
    process_id=int(os.environ["JAX_PROCESS_ID"]),
    cluster_detection_method="deactivate",
)

HP = {"learning_rate": 0.5, "batch_size": 64, "steps": 600, "checkpoint_every": 100}  # the batch is one device's
HP |= json.loads(Path(os.environ["TFEKS_HYPERPARAMETERS"]).read_text())
RUN_DIR = Path(os.environ["TFEKS_RUN_DIR"])
HELD_OUT = 500
RANK = jax.process_index()
mesh = Mesh(np.array(jax.devices()), "data")
replicated, sharded = NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("data"))

random = np.random.default_rng(0)  # every process makes the same points: are they inside the unit circle?
points = random.uniform(-1.25, 1.25, (4000, 2)).astype("float32")
labels = (np.linalg.norm(points, axis=1) < 1).astype("int32")
values = [random.normal(0, 0.3, shape).astype("float32") for shape in ((2, 64), (64,), (64, 2), (2,))]


def logits(weights: list[Any], x: Any) -> Any:
    return jax.nn.relu(x @ weights[0] + weights[1]) @ weights[2] + weights[3]


def loss(weights: list[Any], x: Any, y: Any) -> Any:
    return -(jax.nn.log_softmax(logits(weights, x)) * jax.nn.one_hot(y, 2)).sum(axis=1).mean()


def descend(weights: list[Any], x: Any, y: Any) -> list[Any]:
    return [weight - HP["learning_rate"] * gradient for weight, gradient in zip(weights, jax.grad(loss)(weights, x, y))]


def save(step: int, values: list[Any], path: Path) -> None:
    """A kill in the middle must leave the previous file whole."""
    path.parent.mkdir(exist_ok=True)
    np.savez(path.with_name("partial.npz"), step, *values)
    path.with_name("partial.npz").replace(path)


checkpoint, step = RUN_DIR / "checkpoints" / "last.npz", 0
if checkpoint.exists():  # in every process, or they would be at different steps
    saved_step, *values = np.load(checkpoint).values()
    step = int(saved_step)
    print(f"resumed from step {step}")

weights = [jax.make_array_from_process_local_data(replicated, value) for value in values]
update = jax.jit(descend, out_shardings=replicated)
while step < HP["steps"]:
    rows = int(HP["batch_size"]) * jax.local_device_count()
    batch = np.random.default_rng([step, RANK]).integers(HELD_OUT, len(points), rows)
    weights = update(weights, *(jax.make_array_from_process_local_data(sharded, a[batch]) for a in (points, labels)))
    step += 1
    if step % HP["checkpoint_every"] == 0 or step == HP["steps"]:
        values = [np.asarray(weight) for weight in weights]
        if RANK == 0:
            accuracy = float(np.mean(np.argmax(logits(values, points[:HELD_OUT]), axis=1) == labels[:HELD_OUT]))
            print(f"step {step}: accuracy {accuracy:.4f}")
            with (RUN_DIR / "metrics.jsonl").open("a") as file:
                file.write(json.dumps({"step": step, "accuracy": accuracy}) + "\n")
            save(step, values, checkpoint)

print(f"rank {RANK} of {jax.process_count()} ends with weights {values[3].tolist()}")
if RANK == 0:
    save(step, values, RUN_DIR / "model" / "weights.npz")
