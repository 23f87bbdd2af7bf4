"""Trains a classifier of handwritten digits, under whichever strategy TF_CONFIG describes.

Data: E. Alpaydin and C. Kaynak, "Optical Recognition of Handwritten Digits", UCI Machine Learning
Repository, 1998 (CC BY 4.0). Each row has 64 pixels from 0 to 16, then the digit.
"""

import json
import os
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("GRPC_FAIL_FAST", "use_caller")  # lets the chief notice a lost worker

import keras
import numpy as np
import tensorflow as tf

HP = {
    "learning_rate": 0.003,
    "batch_size": 64,  # of one step, over all the GPUs that share it
    "hidden_units": 128,
    "steps": 1200,
    "steps_per_call": 50,  # each call to a worker costs a round trip
    "checkpoint_every": 200,
} | json.loads(Path(os.environ["TFEKS_HYPERPARAMETERS"]).read_text())
ROLE, INDEX = os.environ["TFEKS_ROLE"], int(os.environ["TFEKS_INDEX"])
RUN_DIR = Path(os.environ["TFEKS_RUN_DIR"])

rows = np.random.default_rng(0).permutation(np.loadtxt(Path(__file__).with_name("digits.csv.gz"), delimiter=","))
images, labels = (rows[:, :64] / 16).astype("float32"), rows[:, 64].astype("int64")
HELD_OUT = 360


def build_model() -> keras.Model:
    hidden = keras.layers.Dense(HP["hidden_units"], activation="relu")
    return keras.Sequential([keras.Input((64,)), hidden, keras.layers.Dense(10)])


def dataset(context: tf.distribute.InputContext) -> tf.data.Dataset:
    training_rows = tf.data.Dataset.from_tensor_slices((images[HELD_OUT:], labels[HELD_OUT:]))
    return training_rows.shuffle(len(rows)).repeat().batch(context.get_per_replica_batch_size(HP["batch_size"]))


def report(model: keras.Model, step: int, directory: Path, summaries: Any) -> None:
    accuracy = float(np.mean(np.argmax(model(images[:HELD_OUT]), axis=1) == labels[:HELD_OUT]))
    print(f"step {step}: accuracy {accuracy:.4f}")
    with (directory / "metrics.jsonl").open("a") as file:
        file.write(json.dumps({"step": step, "accuracy": accuracy}) + "\n")
    # tf.summary.scalar needs the tensorboard package, which newer TensorFlow does not bring.
    scalar = tf.compat.v1.Summary(value=[{"tag": "accuracy", "simple_value": accuracy}])
    with summaries.as_default():
        tf.summary.experimental.write_raw_pb(scalar.SerializeToString(), step)
    summaries.flush()


def train(strategy: tf.distribute.Strategy, directory: Path, is_lead: bool) -> None:
    with strategy.scope():
        model, optimizer = build_model(), keras.optimizers.Adam(HP["learning_rate"])
        optimizer.build(model.trainable_variables)
        # optimizer.iterations loses increments when workers race.
        step = tf.Variable(0, dtype=tf.int64, aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA)

    def replica_step(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(y, model(x, training=True))
            loss = tf.nn.compute_average_loss(losses)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    # Keras 3's model.fit does not run under these strategies, so the loop is our own.
    @tf.function
    def run_steps(batches: Any, count: tf.Tensor) -> None:
        loss = 0.0
        for _ in tf.range(count):
            loss = strategy.experimental_local_results(strategy.run(replica_step, next(batches)))[0]
        step.assign_add(count)
        tf.print("trained", count, "steps, loss", loss)  # appears in the log of the worker that did them

    coordinator, options = None, None
    if ROLE == "chief":
        coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
        distribute = tf.function(lambda: strategy.distribute_datasets_from_function(dataset))
        batches = iter(coordinator.create_per_worker_dataset(distribute))
        # Or servers write their own parts. With two servers, the short name /job:chief saves but cannot restore.
        options = tf.train.CheckpointOptions(experimental_io_device="/job:chief/replica:0/task:0")
    else:
        batches = iter(strategy.distribute_datasets_from_function(dataset))

    checkpoint = tf.train.Checkpoint(step=step, weights=[v.value for v in model.variables + optimizer.variables])
    checkpoints = tf.train.CheckpointManager(checkpoint, str(directory / "checkpoints"), max_to_keep=3)
    if checkpoints.latest_checkpoint:  # on every worker, or they would be at different steps
        checkpoint.restore(checkpoints.latest_checkpoint, options)
        print(f"resumed from step {int(step.numpy())}")

    plain = build_model()  # outside the strategy, to evaluate and to export
    summaries = tf.summary.create_file_writer(str(directory / "tensorboard")) if is_lead else None
    while True:
        todo = min(HP["checkpoint_every"], HP["steps"] - int(step.numpy()))
        for done in range(0, todo, HP["steps_per_call"]):
            arguments = (batches, tf.constant(min(HP["steps_per_call"], todo - done), tf.int64))
            coordinator.schedule(run_steps, arguments) if coordinator else run_steps(*arguments)
        if coordinator:
            coordinator.join()
        if is_lead:
            checkpoints.save(step.numpy(), options=options)
            plain.set_weights(model.get_weights())
            report(plain, int(step.numpy()), directory, summaries)
        if step.numpy() >= HP["steps"]:
            break

    if is_lead and not (directory / "model").exists():
        plain.export(str(directory / "model.partial"))  # m = tf.saved_model.load(path); m.serve(pixels) gives logits
        (directory / "model.partial").rename(directory / "model")
    if not coordinator:  # a worker that left before the export would take the lead down with it
        strategy.reduce("SUM", strategy.run(lambda: tf.constant(1.0)), axis=None)


def main() -> None:
    cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    jobs = cluster.cluster_spec().jobs
    if ROLE == "chief":
        train(tf.distribute.ParameterServerStrategy(cluster), RUN_DIR, is_lead=True)
    elif "ps" in jobs:
        tf.distribute.Server(cluster.cluster_spec(), job_name=ROLE, task_index=INDEX, protocol="grpc").join()
    elif jobs:
        train(tf.distribute.MultiWorkerMirroredStrategy(cluster), RUN_DIR, is_lead=INDEX == 0)
    else:  # independent: each worker trains a model of its own
        train(tf.distribute.MirroredStrategy(), RUN_DIR / f"worker-{INDEX}" if INDEX else RUN_DIR, is_lead=True)


if __name__ == "__main__":
    main()
