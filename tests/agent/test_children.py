"""Finding and killing a script's descendants at the moments when /proc shows them least clearly."""

import os
import select
import subprocess
import sys
import time

import pytest

from tfeks.agent import children

pytestmark = pytest.mark.skipif(not os.path.exists("/proc"), reason="only Linux finds a process that left its group")


def test_daemon_is_found_and_killed_while_it_is_inside_exec(tmp_path):
    (tmp_path / "alive").touch()
    again = '[ -e alive ] && exec sh -c "$0" "$0"'
    script = f"import subprocess; subprocess.Popen({['sh', '-c', again, again]!r}, start_new_session=True)"
    child = children.Child([sys.executable, "-c", script], {"PATH": os.defpath}, tmp_path)
    try:
        assert child.wait() == 0
        assert sum(not child.pids() for _ in range(100)) == 0
        child.kill()
        assert select.select([child.output], [], [], 60)[0], "the daemon still holds the pipe"
        assert child.output.read() == b""
    finally:
        (tmp_path / "alive").unlink()
        child.output.close()


def test_daemon_is_found_when_it_forks_and_exits_during_the_search(monkeypatch):
    script = "import os\nos.read(0, 1)\nif pid := os.fork(): print(pid)\nelse: os.read(0, 1)"
    mark, read = children.new_mark({}), children._environment
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", script], env=os.environ | {children.MARK: mark}, **pipes) as daemon:

        def read_after_the_fork(pid, deadline):
            if pid == daemon.pid:
                daemon.stdin.write(b"x")
                daemon.wait()
            return read(pid, deadline)

        monkeypatch.setattr(children, "_environment", read_after_the_fork)
        monkeypatch.setattr(children, "_SEARCH_SECONDS", 240)
        assert children.marked(mark) == [int(daemon.stdout.readline())]


def test_process_without_variables_is_not_waited_for():
    with subprocess.Popen(["/bin/cat"], env={}, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as cat:
        cat.stdin.write(b"x")
        assert cat.stdout.read(1) == b"x"
        deadline = time.monotonic() + 60
        assert children._environment(cat.pid, deadline) == b""
        assert time.monotonic() < deadline
