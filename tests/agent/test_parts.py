"""The launcher's parts that need no process."""

import os
import sys
import threading
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfeks.agent import record
from tfeks.agent.launcher.activity import checkpoints_of, fingerprint
from tfeks.agent.launcher.recorder import Recorder
from tfeks.agent.launcher.supervisor import Supervisor
from tfeks.agent.masking import SHORTEST, Redactor
from tfeks.agent.record import RunRecord

text = st.text("ab\n", max_size=6).map(str.encode)


@given(st.lists(text.filter(bool), min_size=1, max_size=3), st.lists(text))
def test_redaction_does_not_depend_on_how_output_is_split(secrets, chunks):
    streaming = Redactor(secrets)
    streamed = b"".join(map(streaming.feed, chunks)) + streaming.feed(b"", last=True)
    assert streamed == Redactor(secrets).feed(b"".join(chunks), last=True)
    assert not set(secrets) & set(streamed.split(b"\n"))
    assert not any(secret in streamed for secret in secrets if len(secret) >= SHORTEST)


def test_progress_check_sees_changes_in_a_large_directory_without_walking_it(tmp_path, monkeypatch):
    for folder in range(30):
        (tmp_path / f"samples/{folder}").mkdir(parents=True)
        for number in range(300):
            (tmp_path / f"samples/{folder}/{number}").touch()
    (tmp_path / "metrics.jsonl").touch()
    looks = []
    monkeypatch.setattr(os, "lstat", lambda path, lstat=os.lstat: looks.append(path) or lstat(path))
    seen = {fingerprint(tmp_path)}
    assert 0 < len(looks) < 1500
    for name in ("metrics.jsonl", "samples/3/new"):
        (tmp_path / name).write_text("x")
        seen.add(fingerprint(tmp_path))
    assert len(seen) == 3


def test_a_checkpoint_in_the_working_folder_is_progress_and_a_log_is_not(tmp_path):
    (tmp_path / "work/ckpt").mkdir(parents=True)
    seen = [checkpoints_of(tmp_path / "run", tmp_path / "work")]
    for name in ("train.log", "ckpt/last", "model.pt"):
        (tmp_path / "work" / name).write_text("x")
        seen.append(checkpoints_of(tmp_path / "run", tmp_path / "work"))
    assert (seen[0] == seen[1], len(set(seen))) == (True, 3)


def test_launchers_own_logs_are_no_progress(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/worker-1.log").touch()
    before = fingerprint(tmp_path)
    (tmp_path / "logs/worker-1.log").write_text("still here")
    assert fingerprint(tmp_path) == before


def test_gpu_figures_count_every_sample_between_two_writes(tmp_path):
    record, state = (
        Recorder(
            SimpleNamespace(run_dir=tmp_path, private_dir=tmp_path, secret_values=[], sweep=None, usd_per_hour=None)
        ),
        RunRecord(),
    )
    for samples in ([(90, 1000), (60, 9000), (30, 2000)], [(20, 4000), (0, 3000)]):
        for percent, used_mib in samples:
            record.note_gpus(percent, used_mib, 16384)
        record._account(state, going_on=True)
    lately, whole = {"percent": 10, "used_mib": 4000}, {"mean_percent": 40, "peak_mib": 9000}
    assert state.gpu == {**lately, **whole, "samples": 5, "total_mib": 16384}


def test_second_stop_signal_may_arrive_at_any_line_of_the_firsts_handler():
    handler, lines = Supervisor(*(MagicMock() for _ in range(6)))._on_stop_signal, []

    def interrupt(frame, *_):
        lines.append(frame.f_lineno)
        handler()
        return interrupt

    thread = threading.Thread(target=lambda: (sys.settrace(interrupt), handler(), sys.settrace(None)), daemon=True)
    thread.start()
    thread.join(30)
    assert (thread.is_alive(), bool(lines)) == (False, True)


def test_a_launcher_that_only_reads_the_record_does_not_wait_for_its_lock(tmp_path, monkeypatch):
    run_dir = tmp_path / "runs/a"
    record.write(run_dir, record.RunRecord("a", "running", submission="job"))
    known = {"run_dir": run_dir, "private_dir": record.private_dir(run_dir), "submission": "job", "lead": "worker-0"}
    recorder = Recorder(SimpleNamespace(**known, secret_values=[], sweep=None, usd_per_hour=None))
    monkeypatch.setattr("tfeks.agent.launcher.recorder.locked", lambda _: pytest.fail("it took the lock"))
    assert [recorder.open(), recorder.result(), recorder.take_notification(), recorder.restore()] == [None] * 4
