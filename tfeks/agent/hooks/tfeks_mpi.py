"""Lets a failed mpi4py script exit. It would wait in MPI_Finalize for ranks that are waiting for it."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from typing import Any, NoReturn

_status: Any = None


class _Exit(SystemExit):
    """Python tells exit handlers no status. But it reads the `code` of an uncaught SystemExit, with no caller."""

    def __getattribute__(self, name: str) -> Any:
        global _status
        value = super().__getattribute__(name)
        if name == "code" and sys._getframe().f_back is None:
            _status = value
        return value


def install() -> None:
    plain_exit = sys.exit

    def exit_(status: Any = None) -> NoReturn:
        if "mpi4py.MPI" in sys.modules and threading.current_thread() is threading.main_thread():
            raise _Exit(status)
        plain_exit(status)

    sys.exit = exit_
    atexit.register(_leave_if_failed)  # the first to be registered runs last


def _leave_if_failed() -> None:
    if "mpi4py.MPI" in sys.modules and (_uncaught() or _status not in (None, 0)):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(_status if isinstance(_status, int) and _status else 1)


def _uncaught() -> bool:
    """Libraries such as pytest set `last_traceback` too, but not to one that begins at the script's top."""
    traceback = getattr(sys, "last_traceback", None)
    return traceback is not None and traceback.tb_frame.f_code.co_name in ("<module>", "_run_module_as_main")
