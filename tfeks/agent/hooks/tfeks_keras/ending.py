"""What happens when the script's process ends, which depends on whether it ends well."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from . import task

interrupted = False  # an exception left fit or evaluate, so other workers may still be inside
_exit_status: Any = None
_joined = False


def watch(*, outermost: bool) -> None:
    """Python does not tell exit handlers the status."""
    plain_exit = sys.exit

    def exit_(status: Any = None) -> NoReturn:
        global _exit_status
        _exit_status = status
        plain_exit(status)

    sys.exit = exit_
    if outermost and os.getsid(0) == os.getpid():  # the task's whole command, rather than one line of a shell script
        atexit.register(_require_fit, os.getpid())


def on_success(finish: Callable[[], None]) -> None:
    global _joined
    _joined = True
    atexit.register(_end, finish)


def _failed() -> bool:
    return hasattr(sys, "last_value") or _exit_status not in (None, 0)


def leave_if_failed() -> None:
    if _failed() and task.is_worker():
        task.leave(_exit_status if isinstance(_exit_status, int) and _exit_status else 1)


def _end(finish: Callable[[], None]) -> None:
    if interrupted:
        leave_if_failed()
    if _failed() or not task.is_worker():
        return
    try:
        finish()
    except BaseException:  # Python would print it and still exit 0
        sys.excepthook(*sys.exc_info())
        task.leave(1)


def _require_fit(pid: int) -> None:
    if pid != os.getpid() or _joined or _failed() or task.WORKERS == 1:
        return
    if not (task.STATE_DIR / "progress").exists():  # or a subprocess did the training
        task.fail(
            "The script ended without calling fit on a Keras model, so every worker did the same work alone. Use "
            "strategy: independent, or all-reduce for a tf.distribute loop of your own."
        )
