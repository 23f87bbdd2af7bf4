"""An unchanged Keras 3 script under all-reduce. agent/hooks/tfeks_keras distributes it."""

from .all_reduce import AllReduce
from .base import JAX, TENSORFLOW, TaskContext


class Keras(AllReduce):
    name = example = "keras"
    distributes_script = True
    frameworks = (TENSORFLOW, JAX)
    optional_roles = ()
    distributed_pattern = ""
    advice_when_alone = "The command must start a Python script that calls `model.fit`, and keep PYTHONPATH."

    def variables(self, task: TaskContext) -> dict[str, str]:
        # With random hashes each worker would build another vocabulary from list(set(words)).
        hashes = {"PYTHONHASHSEED": task.env.get("PYTHONHASHSEED", "0")}
        own = {"TFEKS_KERAS": "inexact" if task.inexact else "1", "TFEKS_KERAS_GPUS": str(task.gpus)}
        return super().variables(task) | hashes | own | ({} if task.nccl else {"TFEKS_KERAS_RING": "1"})
