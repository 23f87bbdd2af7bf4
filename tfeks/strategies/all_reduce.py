"""TensorFlow's MultiWorkerMirroredStrategy, set up by the script from TF_CONFIG."""

import json

from .base import Strategy, TaskContext, index, role


class AllReduce(Strategy):
    name = "all-reduce"
    default_image = "tensorflow/tensorflow:2.17.0-gpu"
    frameworks = ("tensorflow",)
    distributed_pattern = r"distribute|TF_CONFIG|estimator"
    advice_when_alone = "For a Keras script use `strategy: keras`, and for separate models `strategy: independent`."

    def variables(self, task: TaskContext) -> dict[str, str]:
        cluster: dict[str, list[str]] = {}
        for peer, (host, port) in task.addresses.items():
            cluster.setdefault(role(peer), []).append(f"{host}:{port}")
        me = {"type": role(task.name), "index": index(task.name)}
        return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": me, "environment": "cloud"})}

    def reduces_keras_gradients(self, workers: int, gpus: int) -> bool:
        return workers > 1 or gpus > 1
