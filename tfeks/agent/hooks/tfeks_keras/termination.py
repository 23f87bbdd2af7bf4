"""SIGTERM during a fit waits until every worker has come to the same batch and the checkpoint is written."""

from __future__ import annotations

import os
import signal
import sys
import threading
from typing import Any

asked = False
passed = False  # some worker has got it. What a script does next, such as stop early, must not reach a checkpoint
_previous: Any = None


def hold() -> None:
    global _previous
    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) is not _note:
        _previous = signal.signal(signal.SIGTERM, _note)


def _note(*_: object) -> None:
    global asked
    asked = True


def _restore() -> None:
    if signal.getsignal(signal.SIGTERM) is _note:
        signal.signal(signal.SIGTERM, _previous or signal.SIG_DFL)


def release() -> None:
    """The signal then does what it would have done."""
    global asked
    _restore()
    if asked:
        asked = False
        sys.stdout.flush()
        os.kill(os.getpid(), signal.SIGTERM)


os.register_at_fork(after_in_child=_restore)  # a pool ends its processes with it
