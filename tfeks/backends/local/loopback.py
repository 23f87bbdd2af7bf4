"""Keeps other hosts from the servers that a local run starts. TensorFlow's and PyTorch's listen on every interface,
whatever address they are given, and TensorFlow's run any graph that they are sent.

Linux can hold each `listen` call of a process and its descendants until another process has answered: see
seccomp_unotify(2). The socket is confined in that pause, so it is never open to others.
"""

import ctypes
import fcntl
import os
import platform
import re
import select
import socket
import struct
import sys
import threading
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
FALLBACK_VARIABLE = "TFEKS_LOOPBACK"  # has agent/hooks/tfeks_loopback.py do it instead
# The architecture's id, and the numbers of `listen` and `seccomp`.
_SYSCALLS = {"x86_64": (0xC000003E, 50, 317), "aarch64": (0xC00000B7, 201, 277)}
_PIDFD_OPEN, _PIDFD_GETFD, _NO_NEW_PRIVS = 434, 438, 38
_SET_FILTER, _NEW_LISTENER, _SPEC_ALLOW, _NOTIFY, _ALLOW = 1, 8, 4, 0x7FC00000, 0x7FFF0000
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_CALL, _ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06  # classic BPF
_BIND_TO_DEVICE, _ATTACH_FILTER, _DEVICE_TYPE, _LOOPBACK_TYPE = 25, 26, 2**32 - 0x1000 + 28, 772


class Confinement:
    """Processes that are started through `call` are confined, if `works`. `ports` are only ever dialled on loopback."""

    def __init__(self, ports: Collection[int], cleanup: ExitStack) -> None:
        self._ports = ports
        self._thread = cleanup.enter_context(ThreadPoolExecutor(1))  # the filter holds for one thread's children
        listener = self._thread.submit(_install).result()
        self.works = listener is not None
        if listener is not None:
            closed, close = os.pipe()
            cleanup.callback(os.close, close)
            threading.Thread(target=self._answer_calls, args=(listener, closed), daemon=True).start()

    def call(self, start: Callable[[], T]) -> T:
        return self._thread.submit(start).result()

    def _answer_calls(self, listener: int, closed: int) -> None:
        waiting = select.poll()
        for descriptor in (listener, closed):
            waiting.register(descriptor, select.POLLIN)
        while dict(waiting.poll()) == {listener: select.POLLIN}:
            with suppress(OSError):  # the caller has been killed
                fcntl.ioctl(listener, _RECEIVE, call := bytearray(_CALL.size))
                identifier, thread, _, _, _, _, descriptor, *_ = _CALL.unpack(call)
                try:
                    self._confine(thread, descriptor)
                    answer = _ANSWER.pack(identifier, 0, 0, _CONTINUE)
                except OSError as error:
                    answer = _ANSWER.pack(identifier, 0, -(error.errno or 1), 0)
                fcntl.ioctl(listener, _SEND, answer)
        os.close(listener)
        os.close(closed)

    def _confine(self, thread: int, descriptor: int) -> None:
        (process,) = re.findall(r"^Tgid:\s*(\d+)", Path(f"/proc/{thread}/status").read_text(errors="replace"), re.M)
        with socket.socket(fileno=_duplicate(int(process), descriptor)) as server:
            if server.family not in (socket.AF_INET, socket.AF_INET6):
                return
            # This machine may still dial it by its own name, as JAX and NCCL do.
            only_local = _Program(
                (_LOAD, 0, 0, _DEVICE_TYPE), (_IF_EQUAL, 0, 1, _LOOPBACK_TYPE), *_returns(2**32 - 1, 0)
            )
            server.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, only_local.header)
            if server.getsockname()[1] in self._ports:  # and `ss` shows this
                with suppress(PermissionError):
                    server.setsockopt(socket.SOL_SOCKET, _BIND_TO_DEVICE, b"lo")


class _Program:
    def __init__(self, *steps: tuple[int, int, int, int]) -> None:
        self._code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
        self.header = struct.pack("HP", len(steps), ctypes.addressof(self._code))


def _returns(*values: int) -> list[tuple[int, int, int, int]]:
    return [(_RETURN, 0, 0, value) for value in values]


def _syscall(*arguments: int | bytes) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    if (result := int(ctypes.CDLL(None, use_errno=True).syscall(*words))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _duplicate(process: int, descriptor: int) -> int:
    handle = _syscall(_PIDFD_OPEN, process, 0)
    try:
        return _syscall(_PIDFD_GETFD, handle, descriptor, 0)
    finally:
        os.close(handle)


def _install() -> int | None:
    """The descriptor on which this thread's `listen` calls arrive. None where that is not to be had."""
    if not sys.platform.startswith("linux") or platform.machine() not in _SYSCALLS:
        return None
    architecture, listen, seccomp = _SYSCALLS[platform.machine()]
    is_listen = (_LOAD, 0, 0, 4), (_IF_EQUAL, 0, 3, architecture), (_LOAD, 0, 0, 0), (_IF_EQUAL, 0, 1, listen)
    program = _Program(*is_listen, *_returns(_NOTIFY, _ALLOW))
    try:
        with socket.socket() as trial:  # a container may forbid this, and Linux before 5.6 lacks it
            os.close(_duplicate(os.getpid(), trial.fileno()))
        scope = Path("/proc/sys/kernel/yama/ptrace_scope")
        if scope.exists() and int(scope.read_text()) > 1:  # then it works on no other process
            return None
        ctypes.CDLL(None).prctl(_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        return _syscall(seccomp, _SET_FILTER, _NEW_LISTENER | _SPEC_ALLOW, program.header)
    except OSError:
        return None
