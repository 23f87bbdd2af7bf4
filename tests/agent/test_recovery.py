"""Faults under `tfeks run`: the real launchers, with small scripts."""

import json
import os
import signal
import socket
import time
from contextlib import contextmanager

import psutil
import pytest

from tests.support import wait_for
from tfeks.agent.coordinator.policy import MAX_RESTARTS
from tfeks.agent.launch import COORDINATOR

pytestmark = pytest.mark.slow
ALL = ("chief-0", "ps-0", "worker-0", "worker-1")
# As in TensorFlow, a task that loses the peer it is connected to exits 1 at once, just as for a bug.
CONNECTED = """
    import socket
    cluster = json.loads(os.environ["TF_CONFIG"])["cluster"]
    host, port = (cluster.get("ps") or cluster["worker"][1:])[0].split(":")
    if TASK == ("ps-0" if "ps" in cluster else "worker-1"):
        server = socket.create_server((host, int(port)))
        accepted = server.accept()
    elif TASK == ("chief-0" if "ps" in cluster else "worker-0"):
        while (peer := socket.socket()).connect_ex((host, int(port))):
            time.sleep(0.05)
        (RUN / f"connected.{START}").touch()
        sys.exit(0 if START > 1 else not peer.recv(1))
    until("never" if "ps" in cluster or START == 1 else "connected.2")
"""


def counts(run):
    return tuple(run.record[key] for key in ("status", "attempts", "failures", "restarts"))


@pytest.mark.parametrize(
    ("strategy", "victim"),
    [
        pytest.param("parameter-server", lambda local: local.task("ps-0"), id="server"),
        pytest.param("parameter-server", lambda local: local.task("chief-0"), id="chief"),
        pytest.param("parameter-server", lambda local: local.launcher(0, "parameter-server"), id="sidecar"),
        pytest.param("parameter-server", lambda local: local.launcher(0), id="coordinator"),
        pytest.param("all-reduce", lambda local: local.task("worker-1"), id="all-reduce peer"),
        pytest.param("all-reduce", lambda local: local.launcher(1), id="all-reduce pod"),
    ],
)
def test_killed_peer_restarts_every_task_without_a_retry(local, strategy, victim):
    local.configure(CONNECTED, strategy=strategy, backoffLimit=0)
    run, process = local.run_directory(), local.start()
    tasks = ALL if strategy == "parameter-server" else ALL[2:]
    run.wait_for_start(*tasks)
    wait_for((run.path / "connected.1").exists)
    victim(local).kill()
    assert process.wait() == 0
    assert counts(run) == ("succeeded", 2, 0, 1)
    # A server that outlived its chief would keep that chief's copy of the model.
    assert [run.log(task).count("tfeks: attempt") for task in tasks] == [2] * len(tasks)


@pytest.mark.parametrize("victim", [lambda local: local.task("worker-1"), lambda local: local.launcher(1)])
def test_lost_worker_rejoins_while_the_others_go_on(local, victim):
    local.configure("until('finish' if ROLE == 'chief' else 'never')", backoffLimit=0)
    run, process = local.run_directory(), local.start()
    run.wait_for_start(*ALL)
    victim(local).kill()
    run.wait_for_start("worker-1", number=2)
    (run.path / "finish").touch()
    assert process.wait() == 0
    assert [len(run.starts(task)) for task in ALL] == [1, 1, 1, 2]
    assert counts(run) == ("succeeded", 1, 0, 1)


@pytest.mark.parametrize("strategy", ["parameter-server", "all-reduce"])
def test_failure_of_every_task_at_once_spends_one_retry(local, strategy):
    local.configure("sys.exit(START == 1)", strategy=strategy, backoffLimit=1)
    assert local.run().returncode == 0
    assert counts(local.run_directory()) == ("succeeded", 2, 1, 0)


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("print('why'); sys.exit(78)", "exited with status 78"),
        ("print('why'); sys.exit(1) if ROLE == 'ps' else until('never')", "ps-0 exited with status 1"),
        ("print('why'); os.kill(os.getpid(), 9) if ROLE == 'ps' else until('never')", "ps-0 was killed by SIGKILL"),
    ],
)
def test_script_that_always_fails_gets_its_retries_and_no_more(local, script, reason):
    local.configure(script, backoffLimit=2)
    done, run = local.run(), local.run_directory()
    assert done.returncode == 1
    assert (run.record["status"], run.record["attempts"], run.record["last_output"]) == ("failed", 3, "why")
    assert reason in run.record["reason"]
    assert reason in done.stdout


def test_failed_run_gets_new_retries_when_it_is_submitted_again(local):
    local.configure("sys.exit(START < 3)", strategy="all-reduce", worker={"replicas": 1}, backoffLimit=1)
    assert [local.run().returncode for _ in range(2)] == [1, 0]
    assert counts(local.run_directory()) == ("succeeded", 3, 0, 0)


@pytest.mark.slow
@pytest.mark.parametrize(("progress", "status"), [(True, "succeeded"), (False, "failed")])
def test_restarts_after_losses_are_bounded_only_without_a_new_checkpoint(local, progress, status):
    script = f"""
        if {progress}:
            (RUN / "checkpoints" / str(START)).mkdir(parents=True)
        if START <= {MAX_RESTARTS + 1}:
            os.kill(os.getpid(), signal.SIGKILL)
    """
    local.configure(script, strategy="all-reduce", worker={"replicas": 1}, backoffLimit=100)
    local.run()
    assert counts(local.run_directory()) == (status, MAX_RESTARTS + 1 + progress, 0, MAX_RESTARTS + 1)


def test_stall_restarts_every_task_and_spends_a_retry(local):
    script = """
        while ROLE != "chief":
            if START == 1:  # later, a worker that prints would be waited for
                print("only the lead's output counts")
            time.sleep(0.2)
        if START == 1:
            os.kill(os.getpid(), signal.SIGSTOP)
    """
    local.configure(script, backoffLimit=1, timeouts={"stall": "5s"})
    assert local.run().returncode == 0
    run = local.run_directory()
    assert counts(run) == ("succeeded", 2, 1, 0)
    assert [run.log(task).count("tfeks: attempt") for task in ALL] == [2] * 4


@pytest.mark.parametrize("sign", ["os.write(2, b'\\r42%')", "file.write(b'x')"], ids=["progress bar", "nested file"])
def test_any_sign_of_life_is_progress(local, sign):
    script = f"""
        (RUN / "logs/deep").mkdir(parents=True)
        file = (RUN / "logs/deep/events").open("wb", buffering=0)
        for _ in range(40):
            {sign}
            time.sleep(0.25)
    """
    local.configure(script, strategy="all-reduce", worker={"replicas": 1}, backoffLimit=0, timeouts={"stall": "4s"})
    assert local.run().returncode == 0


def test_exit_0_on_sigterm_is_no_success(local):
    script = """
        signal.signal(signal.SIGTERM, lambda *_: sys.exit((RUN / f"saved.{TASK}").touch()))
        (RUN / f"ready.{TASK}").touch()
        START > 1 or until("never")
    """
    local.configure(script, backoffLimit=0)
    run, process = local.run_directory(), local.start()
    wait_for((run.path / "ready.chief-0").exists)
    local.launcher(0).terminate()
    assert process.wait() == 0
    assert (run.path / "saved.chief-0").exists()
    assert counts(run) == ("succeeded", 2, 0, 1)


def test_lead_keeps_its_peers_while_it_writes_a_last_checkpoint(local):
    script = """
        def save(*_):
            time.sleep(2)
            for peer in ("ps-0", "worker-0"):
                os.kill(int((RUN / f"starts.{peer}").read_text()), 0)
            sys.exit((RUN / "saved").touch())
        if ROLE == "chief":
            signal.signal(signal.SIGTERM, save)
            (RUN / "ready").touch()
        until("never")
    """
    local.configure(script)
    run, process = local.run_directory(), local.start()
    run.wait_for_start(*ALL)
    wait_for((run.path / "ready").exists)
    process.terminate()
    process.wait()
    assert (run.path / "saved").exists()


@contextmanager
def evicted_and_not_yet_replaced(local, pod):
    """Gives the run directory of two workers. The one that is left saves on SIGTERM."""
    script = f"""
        if INDEX != {pod}:
            signal.signal(signal.SIGTERM, lambda *_: sys.exit((RUN / "saved").touch()))
        (RUN / f"ready.{{INDEX}}").touch()
        START > 1 or until("never")
    """
    local.configure(script, strategy="all-reduce", backoffLimit=0)
    run, process = local.run_directory(), local.start()
    wait_for(lambda: len(list(run.path.glob("ready.*"))) == 2)
    launcher = local.launcher(pod)
    process.send_signal(signal.SIGSTOP)  # it would replace the launcher at once
    try:
        launcher.terminate()
        wait_for(lambda: launcher.status() == psutil.STATUS_ZOMBIE)
        yield run
    finally:
        process.send_signal(signal.SIGCONT)
    assert process.wait() == 0


@pytest.mark.parametrize("first", [0, 1])
def test_stop_that_reaches_one_pod_late_still_allows_its_last_checkpoint(local, first):
    with evicted_and_not_yet_replaced(local, first) as run:
        time.sleep(0.5)
        local.launcher(1 - first).terminate()
        wait_for(lambda: not psutil.pid_exists(run.starts(f"worker-{1 - first}")[0]))
        assert (run.path / "saved").exists()


def test_port_of_a_dying_lead_is_not_taken_for_its_replacement(local):
    """An exiting process closes its sockets one by one, so its port can take a connection that it never answers."""
    with evicted_and_not_yet_replaced(local, 0) as run:
        launcher = local.launcher(1)
        port = json.loads(launcher.environ()["TFEKS_LOCAL_PORTS"])[COORDINATOR]
        with socket.create_server(("127.0.0.1", port)) as server:
            server.accept()[0].close()
            server.accept()[0].close()  # it dials again only when it has dealt with the first
        launcher.terminate()
        wait_for(lambda: not psutil.pid_exists(run.starts("worker-1")[0]))
        assert (run.path / "saved").exists()


@pytest.mark.parametrize("pod", [0, 1])
def test_script_is_killed_before_its_evicted_peer_is_replaced(local, pod):
    with evicted_and_not_yet_replaced(local, pod) as run:
        wait_for(lambda: not psutil.pid_exists(run.starts(f"worker-{1 - pod}")[0]))
    assert counts(run) == ("succeeded", 2, 0, 1)


def test_total_timeout_ends_the_run(local):
    local.configure("until('never')", timeouts={"total": "3s"})
    done = local.run()
    assert (done.returncode, "timeouts.total" in done.stdout) == (1, True)


def test_independent_workers_retry_alone_and_must_all_succeed(local):
    script = """
        while INDEX == 1 and not json.loads((RUN / "run.json").read_text())["finished"]:
            time.sleep(0.05)
        sys.exit(INDEX == 1 and START == 1)
    """
    local.configure(script, strategy="independent", backoffLimit=0)
    run = local.run_directory()
    assert (local.run().returncode, run.record["status"]) == (1, "failed")
    assert (local.run().returncode, run.record["status"]) == (0, "succeeded")
    assert [len(run.starts(task)) for task in ALL[2:]] == [1, 2]


@pytest.mark.skipif(not os.path.exists("/proc"), reason="only Linux can find a process that left its group")
def test_restart_kills_what_the_script_moved_out_of_its_process_group(local):
    script = """
        import subprocess
        if START == 1:
            (RUN / "daemon").write_text(str(subprocess.Popen(["sleep", "999"], start_new_session=True).pid))
            sys.exit(1)
        command = Path("/proc", (RUN / "daemon").read_text(), "cmdline")
        try:
            sys.exit(command.read_text() or 0)
        except (FileNotFoundError, ProcessLookupError):  # it can be reaped at any moment
            pass
    """
    local.configure(script, strategy="all-reduce", worker={"replicas": 1}, backoffLimit=1)
    result = local.run()
    assert result.returncode == 0, result.stdout + result.stderr


def test_other_signals_reach_the_script(local):
    script = "signal.signal(signal.SIGUSR1, lambda *_: sys.exit(0)); (RUN / 'ready').touch(); until('never')"
    local.configure(script, strategy="independent", worker={"replicas": 1}, backoffLimit=0)
    run, process = local.run_directory(), local.start()
    wait_for((run.path / "ready").exists)
    local.launcher(0).send_signal(signal.SIGUSR1)
    assert process.wait() == 0
