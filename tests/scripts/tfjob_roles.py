"""Fits y = 3x under Kubeflow's conventions alone: TF_CONFIG, and a claim that is mounted at /results."""

import json
import os
import time
from pathlib import Path

import tensorflow as tf

RESULTS = Path("/results")
resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
role, index = resolver.task_type, resolver.task_id
print("token", os.environ["HUB_TOKEN"], "beside", os.path.realpath("train.py"))

if role in ("worker", "ps"):
    tf.distribute.Server(resolver.cluster_spec(), job_name=role, task_index=index, protocol="grpc").join()
elif role == "evaluator":
    while not (RESULTS / "trained").exists():
        time.sleep(0.2)
    slope = tf.Variable(0.0)
    tf.train.Checkpoint(slope=slope).read(str(RESULTS / "checkpoint")).assert_consumed()
    (RESULTS / "evaluation").write_text(json.dumps([float(slope), os.environ["HUB_TOKEN"]]))
else:
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        slope = tf.Variable(0.0)

    @tf.function
    def step():
        x = tf.random.uniform([32])
        slope.assign_sub(0.3 * tf.reduce_mean(2 * (slope * x - 3 * x) * x))
        tf.print("stepped")

    for _ in range(200):
        coordinator.schedule(step)
    coordinator.join()
    print("held by", slope.device)
    tf.train.Checkpoint(slope=slope).write(str(RESULTS / "checkpoint"))
    (RESULTS / "trained").touch()
