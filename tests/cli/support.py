"""The command in this process, which spares a test the start of an interpreter."""

import io
import subprocess
from contextlib import redirect_stderr, redirect_stdout

import pytest

from tfeks.cli import main


def tfeks(*arguments) -> subprocess.CompletedProcess[str]:
    argv, out, err = ["tfeks", *map(str, arguments)], io.StringIO(), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
        patch.setattr("sys.argv", argv)
        patch.setattr(main.signal, "signal", lambda *_: None)
        with pytest.raises(SystemExit) as ended:
            main.main()
    return subprocess.CompletedProcess(argv, ended.value.code, out.getvalue(), err.getvalue())
