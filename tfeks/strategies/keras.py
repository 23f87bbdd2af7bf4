"""An unchanged Keras 3 script under all-reduce. agent/site/tfeks_keras distributes it."""

from .all_reduce import AllReduce
from .base import TaskContext


class Keras(AllReduce):
    name = example = "keras"
    mirrors_lead = needs_startup_hook = True
    launcher_files = ("agent/site/*/*.py",)
    optional_roles = ()
    distributed_pattern = ""
    advice_when_alone = "The command must start a Python script that calls `model.fit`."

    def variables(self, task: TaskContext) -> dict[str, str]:
        # With random hashes each worker would build another vocabulary from list(set(words)).
        return super().variables(task) | {"TFEKS_KERAS": "1", "PYTHONHASHSEED": task.env.get("PYTHONHASHSEED", "0")}
