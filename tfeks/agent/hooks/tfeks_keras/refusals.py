"""What `strategy: keras` cannot distribute, where that shows before any training."""

from __future__ import annotations

import re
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
    if keras.backend.backend() != "tensorflow":
        task.fail(
            f"strategy: keras needs the tensorflow backend, and the script uses {keras.backend.backend()}. "
            "Remove its setting of KERAS_BACKEND."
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
