"""The life of one container, and the exit status that tells Kubernetes what happened."""

from __future__ import annotations

import os
import signal
import threading
import time
from contextlib import suppress

from . import layout, notify, workspace
from .gpu import GpuCheck
from .launch import Launch
from .output import say
from .state import Fatal, Record, Result
from .supervisor import Supervisor


class _Stopped(BaseException):
    """SIGTERM or SIGINT, at a time when no task is running."""


def main(container: str) -> int:
    spec = Launch.load(container)
    _stop_when_orphaned()
    try:
        _stop_on_signals()
        result = _run_and_notify(spec) if spec.tasks else None
        _stop_on_signals()
        if container != "worker":
            # A sidecar's status means nothing to the Job, and the kubelet would only start it again.
            while True:
                signal.pause()
    except _Stopped:
        return layout.TERMINATED if container == "worker" else 0
    if result is None:
        return layout.TERMINATED
    if not spec.local_ports:  # `tfeks run` says this itself, once
        say(f"{'succeeded' if result.succeeded else 'failed'}: {result.reason}")
        for warning in result.warnings:
            say(f"warning: {warning}")
    lines = ("succeeded", *result.warnings) if result.succeeded else (result.reason, result.output)
    _write_termination_message("\n".join(lines).strip())
    return 0 if result.succeeded else layout.FATAL


def _run_and_notify(spec: Launch) -> Result | None:
    record, is_lead, ended = Record(spec), spec.lead in spec.tasks, True
    try:
        return _run(spec, record)
    except _Stopped:
        _ignore_signals()
        with suppress(Fatal, OSError):
            if is_lead and record.get("status") == "running":  # it was still preparing
                record.interrupt("")
            # A pod cannot tell its Job's deadline from an eviction. That deadline also counts the wait for nodes.
            ended = is_lead and bool(record.stopped_by() or record.age() + spec.start_timeout >= spec.time_limit)
        raise
    finally:
        if spec.notify and ended and spec.container == "worker":
            _ignore_signals()  # the Job's end must not cut the message off
            with suppress(Fatal, OSError):
                if state := record.take_notification():
                    notify.post(spec, state)


def _run(spec: Launch, record: Record) -> Result | None:
    try:
        record.open()
        if result := record.result():
            return result
        if spec.lead in spec.tasks:
            record.keep_time()
        place = workspace.prepare(spec, record)
        result = record.result() or Supervisor(spec, record, place, GpuCheck(spec, place)).run()
    except Fatal as fatal:
        with suppress(Fatal):  # run.json itself may be the trouble
            record.fail(fatal.reason, fatal.output)
            return record.result()
        return Result(False, fatal.reason, fatal.output)
    except PermissionError as error:
        reason = f"cannot write {error.filename}. The volume must be writable by uid and gid {os.getuid()}"
        return Result(False, reason, "")
    if result is None:
        raise _Stopped
    return result


def _stop_on_signals() -> None:
    def stop(*_: object) -> None:
        raise _Stopped

    for number in (signal.SIGTERM, signal.SIGINT):  # PID 1 ignores a signal that it has no handler for
        signal.signal(number, stop)


def _ignore_signals() -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)


def _stop_when_orphaned() -> None:
    """If `tfeks run` is killed, its launchers stop too. In a pod the parent is always 0."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        while True:  # again and again, as a sidecar idles after the first
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.5)

    if parent:
        threading.Thread(target=watch, daemon=True).start()


def _write_termination_message(message: str) -> None:
    with suppress(OSError):  # no O_CREAT: outside a pod there is no such file, and there should be none
        file = os.open(os.environ.get("TFEKS_LOCAL_MESSAGE", "/dev/termination-log"), os.O_WRONLY | os.O_TRUNC)
        os.write(file, message.encode(errors="replace")[:4096])
        os.close(file)
