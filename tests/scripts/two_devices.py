"""Runs the bundled example with two CPU devices standing in for a worker's two GPUs."""

import example
import tensorflow as tf

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
print(strategy.num_replicas_in_sync, "replicas")
example.train(strategy, example.RUN_DIR, is_lead=True)
