"""Runs the commands of a step, so that Ctrl-C or the step's limit ends them cleanly."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

_CANCEL_SECONDS = 30 * 60  # Pulumi first finishes what it has begun, such as a control plane


class StepFailed(Exception):
    pass


class Shell:
    def __init__(self, folder: Path, variables: dict[str, str]) -> None:
        self.folder, self.deadline, self._environment = folder, 0.0, os.environ | variables
        self.log = folder / "commands.log"
        self.is_interrupted = False  # a flag, since an exception could come while a command starts, and orphan it

    def tfeks(self, *words: str, check: bool = True) -> str:
        return self._run([sys.executable, "-m", "tfeks.cli", *words], f"tfeks {words[0]}", check)

    def pulumi(self, *words: str, check: bool = True) -> str:
        return self._run(["pulumi", "--non-interactive", "--color=never", *words], f"pulumi {words[0]}", check)

    def pause(self, waiting_for: str) -> None:
        if self._must_stop():
            raise StepFailed(f"gave up waiting for {waiting_for}")
        time.sleep(3)

    def _must_stop(self) -> bool:
        return self.is_interrupted or time.monotonic() > self.deadline

    def _run(self, command: list[str], name: str, check: bool) -> str:
        # In a session of its own it gets one interrupt, from here. A second would make Pulumi abandon its state.
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        try:
            process = subprocess.Popen(
                command, cwd=self.folder, env=self._environment, start_new_session=True, text=True, **pipes
            )
        except FileNotFoundError:
            raise StepFailed(f"{command[0]} is not installed") from None
        output = errors = ""
        try:
            while not self._must_stop():
                with suppress(subprocess.TimeoutExpired):
                    output, errors = process.communicate(timeout=0.2)
                    break
            else:
                process.send_signal(signal.SIGINT)
                output, errors = process.communicate(timeout=_CANCEL_SECONDS)
                raise StepFailed(f"`{name}` did not end in time:\n{(output + errors)[-1500:]}")
        finally:
            process.kill()
            with self.log.open("a") as log:
                log.write(f"$ {name}\n{output}{errors}\n")
        if check and process.returncode:
            raise StepFailed(f"`{name}` exited with {process.returncode}:\n{(output + errors)[-1500:]}")
        return output
