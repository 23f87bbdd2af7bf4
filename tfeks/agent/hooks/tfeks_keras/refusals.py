"""What `strategy: keras` cannot distribute, where that shows before any training."""

from __future__ import annotations

import re
import traceback
from typing import Any, NoReturn

from . import task

_OLDEST = (3, 10)
_STRATEGIES = ("MirroredStrategy", "MultiWorkerMirroredStrategy", "ParameterServerStrategy", "OneDeviceStrategy")


def check_keras(keras: Any) -> None:
    if tuple(map(int, re.findall(r"\d+", keras.__version__)[:2])) < _OLDEST:
        task.fail(
            f"strategy: keras needs Keras 3.10 or later, and this environment has {keras.__version__}. "
            "Use the default image, or add a newer keras to training.requirements."
        )
    if keras.backend.backend() not in ("tensorflow", "jax"):
        task.fail(
            f"strategy: keras needs the tensorflow or jax backend, and the script uses {keras.backend.backend()}. "
            "Change its KERAS_BACKEND, or use strategy: pytorch."
        )


def refuse_legacy(tf_keras: Any) -> None:
    """Importing it is harmless, and other libraries do."""

    def refuse(*_: Any, **__: Any) -> NoReturn:
        task.fail(
            "The script trains with tf-keras, and strategy: keras distributes only Keras 3. Unset "
            "TF_USE_LEGACY_KERAS, or use strategy: all-reduce with a MultiWorkerMirroredStrategy."
        )

    tf_keras.Model.fit = tf_keras.Model.train_on_batch = refuse


def refuse_strategies() -> None:
    import tensorflow as tf

    def refuse(self: Any, *_: Any, **__: Any) -> NoReturn:
        task.fail(
            f"The script creates its own {type(self).__name__}, but strategy: keras already uses every worker and "
            "GPU. Remove the strategy and its scope from the script, or use strategy: all-reduce."
        )

    for name in _STRATEGIES:
        getattr(tf.distribute, name).__init__ = refuse
    tf.distribute.experimental.MultiWorkerMirroredStrategy.__init__ = refuse
    tf.distribute.experimental.CentralStorageStrategy.__init__ = refuse


def check_callbacks(callbacks: list[Any]) -> None:
    if any(kind.__name__ == "BackupAndRestore" for callback in callbacks for kind in type(callback).__mro__):
        task.fail("Remove the BackupAndRestore callback: strategy: keras checkpoints and resumes fit by itself.")


def check_layers(model: Any) -> None:
    for layer in model._flatten_layers():
        if getattr(layer, "stateful", False) is True:
            task.fail(
                f"The layer {layer.name} is stateful: it remembers each row of a batch until the next, so its batches "
                "cannot be divided. Use one worker with one GPU."
            )


def refuse(cause: str) -> NoReturn:
    task.CHECKED.unlink(missing_ok=True)  # by an earlier fit
    task.fail(
        f"The workers might not train the model that one process would: {cause}. Use one worker with one GPU, or set "
        "`exact: false` to let each GPU compute on its own rows, unchecked."
    )


def refuse_division(kind: str, error: Exception) -> NoReturn:
    task.CHECKED.unlink(missing_ok=True)
    traceback.print_exception(type(error), error, error.__traceback__)
    other_way = ", or try `exact: false`" * task.EXACT
    task.fail(
        f"{kind}_step works on a whole batch, but fails when the batch is divided: {summary(error)}. The model must "
        f"take any number of rows. Otherwise use one worker with one GPU{other_way}."
    )


def summary(error: Exception) -> str:
    """On one line, without Keras's colours and its list of arguments."""
    text = re.sub(r"\x1b\[\d+m", "", str(error)).partition("Arguments received by")[0]
    return f"{type(error).__name__}: {' '.join(text.split())[:600]}".rstrip(".")
