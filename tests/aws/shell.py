"""Runs the commands of a step, so that Ctrl-C or the step's limit ends them cleanly."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

_CANCEL_SECONDS = 30 * 60  # Pulumi first finishes what it has begun, such as a control plane


class StepFailed(Exception):
    pass


class Shell:
    def __init__(self, folder: Path, variables: dict[str, str]) -> None:
        self.folder, self.deadline, self._environment = folder, 0.0, os.environ | variables
        self.log = folder / "commands.log"

    def tfeks(self, *words: str, check: bool = True) -> str:
        return self._run([sys.executable, "-m", "tfeks.cli", *words], f"tfeks {words[0]}", check)

    def pulumi(self, *words: str, check: bool = True) -> str:
        return self._run(["pulumi", "--non-interactive", "--color=never", *words], f"pulumi {words[0]}", check)

    def pause(self, waiting_for: str) -> None:
        if time.monotonic() > self.deadline:
            raise StepFailed(f"gave up waiting for {waiting_for}")
        time.sleep(3)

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
            output, errors = process.communicate(timeout=max(self.deadline - time.monotonic(), 0))
        except (KeyboardInterrupt, subprocess.TimeoutExpired) as cause:
            process.send_signal(signal.SIGINT)
            try:
                output, errors = process.communicate(timeout=_CANCEL_SECONDS)
            finally:
                process.kill()
            if isinstance(cause, KeyboardInterrupt):
                raise
            raise StepFailed(f"`{name}` did not end in time:\n{(output + errors)[-1500:]}") from None
        finally:
            with self.log.open("a") as log:
                log.write(f"$ {name}\n{output}{errors}\n")
        if check and process.returncode:
            raise StepFailed(f"`{name}` exited with {process.returncode}:\n{(output + errors)[-1500:]}")
        return output
