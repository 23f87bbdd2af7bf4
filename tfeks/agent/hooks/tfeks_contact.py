"""Notes whether a task uses a framework, trains and connects, at the moment that it does. The coordinator's
contact.py lists the facts and judges them.
"""

from __future__ import annotations

import functools
import os
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import tfeks_imports

_FILE = os.environ["TFEKS_FACTS_FILE"]
_TRAINING_SECONDS = 10  # a step or two, as to size a batch, may come before connecting
_TORCHRUN = re.compile(r"torchrun$|torch/distributed/(run|launch)\.py$|torch\.distributed\.")
_JOINING = {
    "tensorflow.python.eager.context": ("Context.enable_collective_ops", "Context.set_server_def"),
    "tensorflow.python.training.server_lib": ("Server.__init__",),
    "jax._src.distributed": ("State.initialize",),
}
_noted: set[str] = set()
_making_group = False


def _note(fact: str) -> None:
    # torchrun's own process imports PyTorch and connects, whatever the script does.
    main = getattr(sys, "orig_argv", sys.argv)[2:3] if sys.argv[:1] == ["-m"] else sys.argv[:1]
    if fact not in _noted and not any(map(_TORCHRUN.search, main)):
        _noted.add(fact)
        with suppress(FileNotFoundError), open(_FILE, "a") as file:  # with /tmp emptied there are no facts at all
            file.write(f"{fact}\n")


def _precede(owner: Any, name: str, before: Callable[..., object]) -> Any:
    """Returns the plain function."""
    plain = getattr(owner, name)

    @functools.wraps(plain)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        before(*arguments)
        return plain(*arguments, **options)

    wrapper.autograph_info__ = None  # type: ignore[attr-defined]  # TensorFlow then does not rewrite it
    setattr(owner, name, wrapper)
    return plain


def install() -> None:
    for framework in ("tensorflow", "torch", "jax"):
        tfeks_imports.after(framework, lambda _: _note("framework"))
    for library in ("mpi4py.MPI", "horovod"):
        tfeks_imports.after(library, lambda _: _note("joined"))
    watchers: dict[str, Callable[[Any], None]] = {
        **{name: functools.partial(_watch_joining, methods) for name, methods in _JOINING.items()},
        "socket": _watch_sockets,
        "torch.distributed.distributed_c10d": _watch_process_groups,
        "torch.autograd": _watch_backward,
        "tensorflow.python.eager.backprop": _watch_gradient,
    }
    for name, watch in watchers.items():
        tfeks_imports.after(name, functools.partial(_carefully, watch))


def _carefully(watch: Callable[[Any], None], module: Any) -> None:
    try:
        watch(module)
    except AttributeError:  # a version whose connections could go unseen must not fail the run
        _note("joined")


def _watch_joining(methods: tuple[str, ...], module: Any) -> None:
    for owner, name in (method.split(".") for method in methods):
        _precede(getattr(module, owner), name, lambda *_: _note("joined"))


def _watch_sockets(module: Any) -> None:
    def dials(_: Any, address: Any = None) -> None:
        if isinstance(address, tuple) and address[1:]:
            here = str(address[0]).startswith("127.") or address[0] in ("localhost", "::1", "0.0.0.0", "")
            _note(f"{'dials-here' if here else 'dials'} {address[1]}")

    def listens(server: Any, *_: Any) -> None:
        with suppress(OSError):
            if isinstance(address := server.getsockname(), tuple):
                _note(f"listens {address[1]}")

    for name, before in (("connect", dials), ("connect_ex", dials), ("listen", listens)):
        _precede(module.socket, name, before)


def _watch_process_groups(module: Any) -> None:
    plain = module.init_process_group

    @functools.wraps(plain)
    def init_process_group(*arguments: Any, **options: Any) -> Any:
        global _making_group
        _making_group = True
        try:
            result = plain(*arguments, **options)
        finally:
            _making_group = False
        _note("rank later" if module.get_rank() else "rank first")
        return result

    module.init_process_group = init_process_group
    # As for RPC. A group's own store says nothing, since the group may have this process alone.
    _precede(
        sys.modules["torch.distributed"].TCPStore, "__init__", lambda *_: None if _making_group else _note("joined")
    )


def _watch_backward(module: Any) -> None:
    times: list[float] = []

    def step(*_: Any) -> None:
        times[1:] = [time.monotonic()]
        if times[-1] - times[0] >= _TRAINING_SECONDS:
            _note("trains")
            module.backward = plain

    plain = _precede(module, "backward", step)


def _watch_gradient(module: Any) -> None:
    """A tf.function calls it only while it is traced, so the first call starts a timer."""

    @functools.cache  # the wrapper stays, as another may have been put around it
    def start() -> None:
        import threading

        timer = threading.Timer(_TRAINING_SECONDS, _note, ["trains"])
        timer.daemon = True
        timer.start()

    _precede(module.GradientTape, "gradient", lambda *_: start())
