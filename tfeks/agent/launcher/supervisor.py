"""Runs this container's tasks as the coordinator says, until the run has a result or the pod is stopped."""

from __future__ import annotations

import queue
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ...strategies.base import role
from .. import children, connections, layout, link
from ..coordinator.trial import Trial
from ..gpu import nvml
from ..gpu.check import GpuCheck
from ..launch import COORDINATOR, Launch
from ..link import Link, Message
from ..outcomes import Exit, Fatal, Result
from ..output import say
from .activity import QuietWatch, await_saves
from .masked_metrics import MaskedMetrics
from .recorder import Recorder
from .task import Task
from .workspace import Workspace, store_code

_GRACE_SECONDS = 25  # Kubernetes kills the container 30 s after SIGTERM
_SERVER_GRACE_SECONDS = 2  # TensorFlow's server.join() never runs a Python signal handler


class Supervisor:
    def __init__(
        self,
        spec: Launch,
        record: Recorder,
        workspace: Workspace,
        gpu_check: GpuCheck,
        trial: Trial,
        on_error: Callable[[OSError], None],
    ) -> None:
        """`on_error` ends the container, from any thread, for a volume that has failed."""
        self._on_error, self._trial = on_error, trial
        self._spec, self._record, self._workspace, self._gpu_check = spec, record, workspace, gpu_check
        self._is_lead = spec.lead in spec.tasks
        # Other threads and the signal handlers only queue work, and this thread does it.
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._stopping = False  # no Event: a second signal could interrupt the handler while that holds its lock
        self._tasks: dict[str, Task] = {}
        self._link: Link | None = None
        self._unlinked_since = time.monotonic()
        self._result: Result | None = None
        self._folders = workspace.folders
        self._metrics = MaskedMetrics(spec) if self._is_lead else None
        self._errand: threading.Thread | None = None  # an order that can take long
        self._quiet_watches: dict[str, QuietWatch] = {}
        self._sampler = nvml.Sampler() if spec.gpus and spec.container == "worker" else None
        self._sampled, self._silent_seconds = 0.0, 0
        self._ports = [spec.address(task)[1] for task in spec.group]
        self._old_connections = connections.on_ports(self._ports)

    def run(self) -> Result | None:
        """None if the pod was stopped before the run had a result."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_stop_signal)
        for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, lambda number, _: self._work.put(partial(self._forward, number)))
        self._gpu_check.when_done(lambda: self._work.put(self._gpu_check.require))
        try:
            self._connect()
            while not self._result and not self._stopping:
                with suppress(queue.Empty):
                    self._work.get(timeout=0.25 if self._quiet_watches else 1)()
                if time.monotonic() - self._sampled >= 0.9:
                    self._sampled = time.monotonic()
                    self._each_second()
                children.reap_orphans()
                self._report_quiet()
                if not self._link and not self._stopping:
                    self._wait_for_coordinator()
            self._result = self._result or self._record.result()  # SIGTERM also follows a success
            if not self._result:
                self._stop_gracefully()
            return self._result
        except Fatal as fatal:
            self._record.fail(fatal.reason, fatal.output)  # before the coordinator can take this for a loss
            return self._record.result()
        finally:
            self._kill_tasks()
            if self._link:
                self._link.close()  # a sidecar's process lives on
            self._leave_files()

    def _leave_files(self) -> None:
        """However the run ends, also when the script has emptied the run directory."""
        self._record.restore()
        store_code(self._spec)
        if self._metrics:
            self._metrics.finish()
        self._folders.keep_temporary_files()
        self._folders.put_away(self._spec.tasks)

    def _each_second(self) -> None:
        spec, worker = self._spec, f"worker-{self._spec.pod}"
        if self._metrics:
            self._metrics.update()
        if not self._link:
            return
        if self._errand and self._errand.is_alive():
            self._link.send("busy")
        self._report_traffic(self._link)
        if self._sampler and worker in self._tasks:
            self._link.send("gpus", task=worker, readings=self._sampler.read())
        self._silent_seconds += 1  # counted, not read from the clock, as this process may have been frozen too
        # Later than the lead's own limit for the volume, which is the likelier cause and names itself.
        if self._silent_seconds > spec.silence_limit * 1.5:
            raise Fatal(f"the launcher of {spec.lead} has not answered for {self._silent_seconds} s: it is frozen")

    def _report_traffic(self, source: Link) -> None:
        if any(gb := self._record.meter.take()):
            source.send("traffic", gb=gb)

    def _on_stop_signal(self, *_: object) -> None:
        self._stopping = True
        self._work.put(lambda: None)

    def _connect(self) -> None:
        spec = self._spec
        if not self._is_lead:

            def dial() -> None:
                found = link.dial(spec.address(COORDINATOR), spec.address(spec.tasks[0])[0])
                self._work.put(partial(self._join, found))

            threading.Thread(target=dial, daemon=True).start()
            return
        from ..coordinator.driver import Coordinator  # the other launchers start sooner without it
        from ..coordinator.group import Group

        group, (ours, theirs) = Group(spec.submission, self._record.note_traffic), socket.socketpair()
        group.admit(theirs)
        if spec.group != spec.tasks:
            group.accept(link.serve(spec.address(COORDINATOR)[1], loopback=bool(spec.local_ports)))
        self._join(Link(ours))
        coordinator = Coordinator(
            spec, self._record, group, self._folders, self._trial, self._lead_output, lambda: self._stopping
        )
        threading.Thread(target=coordinator.run, args=(self._on_error,), daemon=True).start()

    def _join(self, found: Link) -> None:
        self._link, self._silent_seconds = found, 0
        found.listen(lambda source, message: self._work.put(partial(self._handle, source, message)))

    def _wait_for_coordinator(self) -> None:
        spec = self._spec
        self._result = self._record.result()
        waited = time.monotonic() - self._unlinked_since
        if waited >= layout.SIGTERM_LAG_SECONDS:
            self._kill_tasks()
        late = waited >= spec.start_timeout
        if not self._result and late and not self._record.lead_is_alive():  # a live lead decides who is missing
            peer = f"{spec.lead} (pod {spec.id}-0)"
            raise Fatal(f"{peer} did not start within timeouts.start ({spec.start_timeout} s)")

    def _handle(self, source: Link, message: Message) -> None:
        kind, self._silent_seconds = message["type"], 0
        if self._stopping or kind == "ping":
            return
        if kind == "welcome":  # a connection alone proves nothing: the port of a dying lead can still take one
            self._kill_tasks()  # those that an earlier coordinator started
            source.send("hello", submission=self._spec.submission, tasks=self._spec.tasks)
            self._report_traffic(source)
        elif kind == "start":
            self._start(message["task"], message["attempt"], source)
        elif kind == "closed":
            self._on_closed()
        elif kind == "survey":
            self._report_facts(source)
        elif kind == "finish":
            self._watch_for_quiet()
        elif kind in ("prepare", "settle", "keep"):
            errand = {"prepare": self._prepare, "settle": self._settle, "keep": self._keep}[kind]
            self._errand = threading.Thread(target=self._run_errand, args=(errand, source), daemon=True)
            self._errand.start()
        else:
            if kind == "terminate":
                self._terminate_tasks(message["reason"])
            elif kind == "interrupt":
                self._interrupt_tasks()
            if kind != "stop":
                for task in self._tasks.values():
                    task.flush()
                self._report_facts(source)
            if kind != "report":
                self._kill_tasks()
            source.send("done")

    def _run_errand(self, errand: Callable[[], None], source: Link) -> None:
        def fail(fatal: Fatal) -> None:
            raise fatal

        try:
            errand()
        except Fatal as fatal:
            self._work.put(partial(fail, fatal))
        except OSError as error:
            self._on_error(error)
        else:
            self._report_traffic(source)
            source.send("done")

    def _prepare(self) -> None:
        self._folders.begin_attempt(first=not self._record.read().attempts)

    def _settle(self) -> None:
        """A script reports its metric and then saves, so the verdict on that metric would tear the checkpoint."""
        await_saves(lambda: [pid for task in list(self._tasks.values()) for pid in task.pids()], _GRACE_SECONDS)

    def _keep(self) -> None:
        self._gpu_check.require()  # a quick script must not succeed on the CPU before the check has ended
        self._folders.keep_temporary_files()
        if self._metrics:
            self._metrics.finish()

    def _start(self, name: str, attempt: int, source: Link) -> None:
        def report(ended: Exit, age: float) -> None:
            if not self._stopping:
                source.send("exit", exit=ended, age=age)

        if name in self._tasks:
            self._tasks[name].kill()
        if self._sampler:
            self._sampler.restart()
        self._folders.note_start(name, attempt)
        self._tasks[name] = Task(self._spec, name, attempt, self._workspace, report)

    def _report_facts(self, source: Link) -> None:
        # A short connection is gone by now, but one to a task's own port is usually still listed.
        by_script = "torchrun" not in str(self._spec.settings["commands"])
        used_ports = by_script and bool(connections.on_ports(self._ports) - self._old_connections)
        if self._spec.strategy.under_mpirun:  # those ports are then the launchers' own
            used_ports = (self._spec.scratch_dir / layout.MPI_JOINED_FILE).exists()
        for name, task in self._tasks.items():
            held = [f"holds {each.local} {each.remote} {each.by_script}" for each in connections.held_by(task.pids())]
            source.send("facts", task=name, facts=[*task.facts(), *held, *["joined"] * used_ports])

    def _watch_for_quiet(self) -> None:
        spec = self._spec
        for name, task in self._tasks.items():
            if role(name) != "ps" and task.running and spec.success_policy != "AllWorkers":
                self._quiet_watches[name] = task.watch_for_quiet(may_be_server=spec.is_replaceable(name))

    def _report_quiet(self) -> None:
        """A worker that is not made to wait for others has to exit by itself, however silent it is."""
        spec = self._spec

        def may_wait(name: str) -> bool:
            by_design = spec.success_policy == "Lead" or spec.is_replaceable(name) or role(name) == "evaluator"
            if by_design:
                return True
            # Under all-reduce a worker that trains listens too, and may only be waiting for an upload.
            return connections.is_listening(spec.address(name)[1]) and "trains" not in self._tasks[name].facts()

        if self._link and self._quiet_watches:
            quiet = [name for name, watch in self._quiet_watches.items() if watch.is_quiet() and may_wait(name)]
            self._link.send("quiet", tasks=quiet)

    def _on_closed(self) -> None:
        self._link, self._unlinked_since = None, time.monotonic()
        self._result = self._record.result()
        if self._result:
            return
        if self._is_lead:
            raise RuntimeError("the coordinator ended without a result")
        if self._spec.container == "worker":  # its tasks live on for now, as their own SIGTERM may be on its way
            say("lost pod 0; waiting for its replacement")
        else:  # a sidecar also loses it in an orderly shutdown
            self._kill_tasks()
        self._connect()

    def _lead_output(self) -> tuple[float, str]:
        task = self._tasks.get(self._spec.lead)
        return (task.output.last_seen, task.output.tail) if task else (0, "")

    def _forward(self, number: int) -> None:
        for task in self._tasks.values():
            task.forward(number)

    def _stop_gracefully(self) -> None:
        if self._link:
            self._link.send("leaving")
        self._interrupt_tasks()
        if self._is_lead:
            self._record.interrupt(self._lead_output()[1])

    def _interrupt_tasks(self) -> None:
        """With SIGTERM, so that a script can write a last checkpoint."""
        # The chief goes first: its last checkpoint may need the worker beside it.
        for task in sorted(self._tasks.values(), key=lambda task: role(task.name) != "chief"):
            task.terminate()
            serves = role(task.name) == "ps" or self._spec.is_replaceable(task.name)
            task.wait(_SERVER_GRACE_SECONDS if serves else _GRACE_SECONDS)

    def _terminate_tasks(self, reason: str) -> None:
        running = [task for task in self._tasks.values() if task.running]
        for task in running:
            task.terminate()
        deadline = time.monotonic() + _SERVER_GRACE_SECONDS
        for task in running:
            task.wait(deadline - time.monotonic())
            task.kill()
            task.output.note(f"stopped {task.name}, because {reason}")

    def _kill_tasks(self) -> None:
        for task in self._tasks.values():
            task.kill()
        self._tasks, self._quiet_watches = {}, {}
