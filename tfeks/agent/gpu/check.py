"""The GPU check. TensorFlow falls back to the CPU with only a warning, and the GPU would bill for nothing."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from pathlib import Path

from ...strategies.base import JAX, TENSORFLOW, TORCH
from .. import layout
from ..children import Child
from ..launch import Launch
from ..masking import Redactor
from ..outcomes import Fatal
from ..output import tail_text
from . import probe

_LEAST_SECONDS = 300


class GpuCheck:
    """Imports the framework beside the script, not before it, so that a healthy node loses no time."""

    def __init__(self, spec: Launch, environment: dict[str, str], directory: Path | None) -> None:
        self._spec = spec
        self._done = threading.Event()
        self._failure: str | None = None
        if not spec.gpus or spec.container != "worker":
            self._done.set()
            return
        python, frameworks = spec.interpreter, list(spec.strategy.frameworks)
        if TENSORFLOW in frameworks and TORCH in frameworks:  # any script, so also JAX with a CPU build of those
            frameworks.append(JAX)
        expressions = json.dumps({each.module: [each.sees_gpu, each.multiplies] for each in frameworks})
        command = [python, probe.__file__, str(spec.scratch_dir / layout.GPU_CHECK_FILE), expressions]
        variables = {name: value for each in frameworks for name, value in each.check_env.items()}
        try:
            child = Child(command, environment | variables, directory)
        except OSError as error:
            raise Fatal(f"cannot run {python!r}: {error.strerror}. Check training.command") from None
        child.kill_after(max(spec.start_timeout, _LEAST_SECONDS))  # a broken driver can hang
        first = child.output.readline()
        threading.Thread(target=self._finish, args=(child, first), daemon=True).start()
        if first.decode(errors="replace").strip() != probe.DRIVER_FOUND:
            self.require()  # the check will almost surely fail, so the script should not even start

    def _finish(self, child: Child, first: bytes) -> None:
        with child.output:
            output = first + child.output.read()[-2000:]
        if child.wait():
            self._failure = tail_text(Redactor(self._spec.secret_values).feed(output, last=True))
        self._done.set()

    def when_done(self, callback: Callable[[], None]) -> None:
        def wait() -> None:
            self._done.wait()
            callback()

        threading.Thread(target=wait, daemon=True).start()

    def passes(self) -> bool:
        self._done.wait()
        return self._failure is None

    def require(self) -> None:
        if not self.passes():
            spec = self._spec
            if probe.CANNOT_COMPUTE in (self._failure or ""):
                fix = "It may have no kernels for this model. Use a newer build, or a pool of other GPUs"
                raise Fatal(f"the framework of worker-{spec.pod} {probe.CANNOT_COMPUTE}. {fix}", self._failure or "")
            raise Fatal(
                f"worker-{spec.pod} asked for {spec.gpus} GPU(s), but its framework sees none. Check that the node has "
                f"a GPU and that {spec.settings['image']} has matching CUDA libraries, or set worker.gpus to 0",
                self._failure or "",
            )
