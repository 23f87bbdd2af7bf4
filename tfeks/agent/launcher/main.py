"""The life of one container, and the exit status that tells Kubernetes what happened."""

from __future__ import annotations

import os
import signal
import threading
import time
from contextlib import suppress
from typing import NoReturn

from .. import children, layout, notify, storage
from ..coordinator.trial import Trial
from ..gpu.check import GpuCheck
from ..launch import Launch
from ..outcomes import Fatal, Result
from ..output import say
from . import data, settling, staging, workspace
from .recorder import Recorder
from .supervisor import Supervisor

_giving_up = threading.Lock()


class _Stopped(BaseException):
    """SIGTERM or SIGINT, at a time when no task is running."""


def main(container: str) -> int:
    spec = Launch.load(container)
    signals = _note_signals()
    _stop_when_orphaned()
    try:
        _stop_on_signals()
        result = _run_and_notify(spec) if spec.tasks else None
        _ignore_signals()  # the Job's end follows the result at once
        if container != "worker":
            # A sidecar's status means nothing to the Job, and the kubelet would only start it again.
            while os.read(signals, 1)[0] not in (signal.SIGTERM, signal.SIGINT):
                pass
            return 0
    except _Stopped:
        return layout.TERMINATED if container == "worker" else 0
    if result is None:
        return layout.TERMINATED
    if not spec.local_ports:  # `tfeks run` says this itself, once
        say(f"{result.status}: {result.reason}")
        for warning in result.warnings:
            say(f"warning: {warning}")
    lines = {"succeeded": ("succeeded", *result.warnings), "pruned": ("pruned", result.reason)}
    _write_termination_message("\n".join(lines.get(result.status, (result.reason, result.output))).strip())
    return layout.FATAL if result.status == "failed" else 0


def make_places() -> int:
    try:
        staging.make_places()
    except Fatal as fatal:
        say(f"failed: {fatal.reason}")
        _write_termination_message(fatal.reason)
        return layout.FATAL
    return 0


def _run_and_notify(spec: Launch) -> Result | None:
    record, is_lead, ended = Recorder(spec), spec.lead in spec.tasks, True
    try:
        return _run(spec, record)
    except _Stopped:
        _ignore_signals()
        with suppress(Fatal, OSError):
            if is_lead and record.read().status == "running":  # it was still preparing
                record.interrupt("")
            # A pod cannot tell its Job's deadline from an eviction. That deadline also counts the wait for nodes.
            ended = is_lead and bool(record.stopped_by() or record.age() + spec.start_timeout >= spec.time_limit)
        raise
    finally:
        with _giving_up:  # another thread may be doing that, and then has the last word
            pass
        if spec.notify and ended and spec.container == "worker":
            _ignore_signals()  # the Job's end must not cut the message off
            with suppress(Fatal, OSError):
                if run := record.take_notification():
                    notify.post(spec.notify, os.environ[spec.notify], run.as_json())


def _run(spec: Launch, record: Recorder) -> Result | None:
    def on_error(error: OSError) -> NoReturn:
        _give_up(spec, record, storage.explain(error))

    silent = f"the volume has not answered for {spec.silence_limit} s, or a frozen launcher holds the run's lock"
    storage.on_hang(spec.silence_limit, lambda: _give_up(spec, record, silent))
    try:
        record.open()
        if result := record.result():
            return Result("failed", reason, "") if (reason := data.outdated(spec, record)) else result
        workspace.store_code(spec)  # for `retry`, even if its sweep does not let it start
        trial = Trial(spec, record)
        trial.begin()
        if spec.lead in spec.tasks:
            record.keep_time(trial.note_time, on_error)
        place = workspace.prepare(spec, record)
        if result := record.result():
            place.folders.put_away(spec.tasks)
        else:
            gpu_check = GpuCheck(spec, place.environment, place.folders.directory(spec.tasks[0]))
            result = Supervisor(spec, record, place, gpu_check, trial, on_error).run()
        if record.traffic_usd:
            trial.note_time()
        if result and record.has_ended_the_run:
            with suppress(OSError):  # every file is in place, and some may be there twice
                settling.settle(spec)
    except Fatal as fatal:
        with suppress(Fatal, OSError):  # run.json itself may be the trouble
            record.fail(fatal.reason, fatal.output)
            return record.result()
        return Result("failed", fatal.reason, fatal.output)
    except OSError as error:
        on_error(error)
    if result is None:
        raise _Stopped
    return result


def _give_up(spec: Launch, record: Recorder, reason: str) -> NoReturn:
    """From any thread, while others may be stuck on the volume. The exit status tells the Job if run.json cannot."""

    turn: list[bool] = []  # whether it is this launcher's turn to notify, if run.json can tell

    def try_to_record() -> None:
        record.free_reserve()
        with suppress(Fatal, OSError):
            record.fail(reason, "")
            turn.append(record.take_notification() is not None)

    _giving_up.acquire()  # a second thread waits here for the exit
    _write_termination_message(reason)
    recorder = threading.Thread(target=try_to_record, daemon=True)
    recorder.start()
    children.kill_all()
    recorder.join(3)
    say(f"failed: {reason}")
    if spec.notify and (turn[0] if turn else "worker-0" in spec.tasks):
        notify.post(spec.notify, os.environ[spec.notify], {"id": spec.id, "status": "failed", "reason": reason})
    os._exit(layout.FATAL)


def _note_signals() -> int:
    """A pipe with the number of each signal, so that none is lost, whichever handler it meets."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    return reading


def _stop_on_signals() -> None:
    def stop(*_: object) -> None:
        raise _Stopped

    for number in (signal.SIGTERM, signal.SIGINT):  # PID 1 ignores a signal that it has no handler for
        signal.signal(number, stop)


def _ignore_signals() -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)  # with SIG_IGN, one that is already on its way prints a traceback


def _stop_when_orphaned() -> None:
    """If `tfeks run` is killed, its launchers stop too.

    It names itself, as the parent may be another process: `tfeks run` can die before a launcher is up, and `--python`
    can be a wrapper. The parent is watched as well, since a dead process keeps its id until it is reaped.
    """
    owner, parent = os.environ.get("TFEKS_LOCAL_OWNER"), os.getppid()

    def watch(pid: int) -> None:
        with suppress(ProcessLookupError):
            while os.getppid() == parent:
                os.kill(pid, 0)
                time.sleep(0.5)
        while True:  # again and again, as Python drops what a handler raises inside a finalizer
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.5)

    if owner:
        threading.Thread(target=watch, args=(int(owner),), daemon=True).start()


def _write_termination_message(message: str) -> None:
    with suppress(OSError):  # no O_CREAT: outside a pod there is no such file, and there should be none
        file = os.open(os.environ.get("TFEKS_LOCAL_MESSAGE", "/dev/termination-log"), os.O_WRONLY | os.O_TRUNC)
        os.write(file, message.encode(errors="replace")[:4096])
        os.close(file)
