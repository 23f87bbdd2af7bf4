"""Reading and following the logs of runs."""

import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfeks.agent.volume import folder
from tfeks.backends.local import lock
from tfeks.backends.logs import LogReader
from tfeks.backends.status import RunStatus


def logged(reader: LogReader, last=False) -> str:
    return "".join(reader.read(last=last))


def append(data: Path, run: str, task: str, content: bytes) -> None:
    (data / "runs" / run / "logs").mkdir(parents=True, exist_ok=True)
    with (data / "runs" / run / "logs" / f"{task}.log").open("ab") as file:
        file.write(content)


def test_following_waits_for_the_chief_and_prints_each_line_once_and_whole(data, volume):
    reader = LogReader(volume, [RunStatus("a", settings={"commands": {"chief": [], "worker": []}})], None)
    append(data, "a", "worker-0", b"not the lead\n")
    assert logged(reader) == ""
    append(data, "a", "chief-0", b"one\ncaf\xc3")
    assert logged(reader) == "one\n"
    append(data, "a", "chief-0", b"\xa9\r")
    assert logged(reader) == ""
    append(data, "a", "chief-0", b"\nno end")
    assert logged(reader, last=True) == "caf\u00e9\nno end\n"


def test_following_goes_on_in_a_new_pod_when_the_old_one_has_left(data, volume, processes):
    reader = LogReader(volume, [RunStatus("a")], None)
    append(data, "a", "worker-0", b"one\n")
    assert logged(reader) == "one\n"
    processes[0].kill()
    processes[0].wait()
    append(data, "a", "worker-0", b"two\n")
    assert logged(reader) == "two\n"


def test_logs_cannot_drive_the_terminal(data):
    append(data, "a", "worker-0", b"\x1b]0;title\x07\x1b[2J[bold]1%\r2%\x08\xc2\x9b\xff\n")
    assert logged(LogReader(folder.Folder(data), [RunStatus("a")], None)) == "[bold]1%\n2%\ufffd\n"


def test_lines_of_several_logs_say_whose_they_are(data):
    for run, task in (("a", "ps-0"), ("a", "worker-0"), ("b", "worker-0")):
        append(data, run, task, b"hello\n")
    text = logged(LogReader(folder.Folder(data), [RunStatus("a"), RunStatus("b")], "all"))
    assert text.splitlines() == ["[a ps-0] hello", "[a worker-0] hello", "[b worker-0] hello"]


def test_the_setup_log_comes_before_the_leads(data):
    append(data, "a", "chief-0", b"training\n")
    append(data, "a", "setup", b"downloading\n")
    assert logged(LogReader(folder.Folder(data), [RunStatus("a")], None)) == "[setup] downloading\ntraining\n"
    assert logged(LogReader(folder.Folder(data), [RunStatus("a")], "chief-0")) == "training\n"


def test_following_tells_each_restart_once_with_the_failing_tasks_lines(data, store, client, events):
    crash = {"time": "same", "event": "worker-1 exited with status 1", "output": "Traceback\nKeyError\x1b[2J"}
    history = [{"time": "earlier", "event": "pod 0 was lost"}, crash | {"number": 2}]
    store("a", {"logs/worker-0.log": "one\n"}, status="running", history=history)
    with lock.claim(data, "a"):
        logs = client.logs("a", follow=True)
        assert next(logs) == "one\n"
        history.append(crash | {"number": 3})
        store("a", status="failed", reason="no retry is left", last_output=crash["output"], history=history)
    assert list(logs) == []
    told = "a: worker-1 exited with status 1. The last output:\n  Traceback\n  KeyError"
    expected = ["a: pod 0 was lost.", told, "a is running", told, "a failed: no retry is left."]
    assert [event.message for event in events] == expected
    events.clear()
    assert list(client.logs("a", follow=True, tail=0)) == []
    assert [event.message.splitlines()[-1] for event in events] == ["  KeyError"]


def test_tail_reads_only_the_end_of_each_log(store, tfeks, monkeypatch):
    store("a", {"logs/worker-0.log": "old\n" * 10**6 + "one\ntwo", "logs/worker-1.log": "only\n"})
    offsets, log = [], folder.Folder.log
    monkeypatch.setattr(folder.Folder, "log", lambda *arguments: offsets.append(arguments[-1]) or log(*arguments))
    assert tfeks("logs", "--tail", "2") == "one\ntwo\n"
    assert min(offsets) == 4 * 10**6
    assert "[worker-1] only\n" in tfeks("logs", "--tail", "2", "--task", "all")


@given(st.text("a\r\n", max_size=12).map(str.encode), st.integers(0, 5))
def test_the_tail_is_the_last_lines_wherever_blocks_end(content, lines):
    def split(text):
        *whole, rest = folder.LINE_BREAK.split(text)
        return whole + [rest] * bool(rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(folder, "BLOCK", 3)
        offset = folder._start_of_last(io.BytesIO(content), lines)
    assert split(content[offset:]) == (split(content)[-lines:] if lines else [])
