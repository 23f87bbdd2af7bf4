"""TensorFlow's MultiWorkerMirroredStrategy, set up by the script from TF_CONFIG."""

import json

from .base import TENSORFLOW, Framework, Strategy, TaskContext, index, role


class AllReduce(Strategy):
    name = "all-reduce"
    default_image = "tensorflow/tensorflow:2.17.0-gpu"
    frameworks: tuple[Framework, ...] = (TENSORFLOW,)
    optional_roles: tuple[str, ...] = ("chief", "evaluator")
    distributed_pattern = r"distribute|TF_CONFIG|estimator"
    advice_when_alone = "For a Keras script use `strategy: keras`, and for separate models `strategy: independent`."

    def variables(self, task: TaskContext) -> dict[str, str]:
        def seen_as(name: str) -> tuple[str, int]:
            if task.worker_is_chief and role(name) == "worker":
                return ("worker", index(name) - 1) if index(name) else ("chief", 0)
            return role(name), index(name)

        cluster: dict[str, list[str]] = {}
        for peer, (host, port) in task.addresses.items():
            if role(peer) != "evaluator" or peer == task.name:  # it starts no server, and the others would wait for one
                cluster.setdefault(seen_as(peer)[0], []).append(f"{host}:{port}")
        me = dict(zip(("type", "index"), seen_as(task.name)))
        return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": me, "environment": "cloud"})}

    def reduces_keras_gradients(self, workers: int, gpus: int) -> bool:
        return workers > 1 or gpus > 1
