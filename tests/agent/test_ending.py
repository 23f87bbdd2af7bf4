"""The end of a run: who may finish, and whose failure counts. test_files.py has what is kept."""

import os
import signal
import subprocess
import tarfile

import pytest

from tests.support import wait_for
from tfeks.agent.launcher.activity import QUIET_SECONDS

pytestmark = pytest.mark.slow
TWO = {"strategy": "all-reduce", "backoffLimit": 0}
AFTER_THE_LEAD = """
    if INDEX == 0:
        sys.exit(0)
    until("starts.worker-0")
    while Path("/proc", (RUN / "starts.worker-0").read_text().strip() or "1").exists():
        time.sleep(0.05)
    time.sleep(1.5)
"""


def late_warnings(run):
    return [warning for warning in run.record["warnings"] if "never connected" not in warning]


def test_worker_that_still_writes_finishes_after_the_lead(local):
    script = """
        with (RUN / f"shard-{INDEX}").open("w", buffering=1) as file:
            for part in range(15):
                file.write("part\\n")
                time.sleep(INDEX * 0.5)
    """
    local.configure(script, **TWO)
    assert local.run().returncode == 0
    assert (local.run_directory().text("shard-1"), late_warnings(local.run_directory())) == ("part\n" * 15, [])


def test_servers_are_stopped_with_a_note_once_the_workers_that_train_have_finished(local):
    script = """
        for step in range(6 if TASK == "worker-1" else 0):
            print("step", step)
            (RUN / "training").touch() if step == 1 else time.sleep(0.7)
        if TASK == "worker-1":
            os.kill(int((RUN / "starts.ps-0").read_text()), 0)
            sys.exit(print("done"))
        until("training" if ROLE == "chief" else "never")
    """
    local.configure(script)
    assert local.run().returncode == 0
    run = local.run_directory()
    assert (run.log("worker-1").split()[-1], late_warnings(run)) == ("done", [])
    assert all(f"stopped {task}, because chief-0 has finished" in run.log(task) for task in ("ps-0", "worker-0"))


def test_silent_worker_may_finish_and_one_that_only_serves_is_stopped(local):
    script = """
        import socket
        if INDEX in (1, 3):
            host, port = json.loads(os.environ["TF_CONFIG"])["cluster"]["worker"][INDEX].split(":")
            server = socket.create_server((host, int(port)))
        if INDEX == 1:
            signal.pause()
        if INDEX == 3:  # as the hook does for a worker that has computed gradients
            Path(os.environ["TFEKS_FACTS_FILE"]).open("a").write("trains\\n")
        if INDEX >= 2:
            time.sleep(%d + 8 * (INDEX == 3))
            Path("shard").write_text("late")
    """
    local.configure(script % (QUIET_SECONDS + 5), **TWO, worker={"replicas": 4})
    done, run = local.run(), local.run_directory()
    assert (done.returncode, late_warnings(run), run.text("outputs/worker-2/shard")) == (0, [], "late")
    assert run.text("outputs/worker-3/shard") == "late"
    assert "stopped worker-1, because worker-0 has finished" in run.log("worker-1")


def test_failure_just_before_the_leads_success_fails_the_attempt(local):
    # The child keeps worker 1's output open, which delays the report of its exit until after the lead's.
    script = """
        import subprocess
        os.mkfifo(RUN / "pipe") if INDEX else until("pipe")
        pipe = (RUN / "pipe").open("w" if INDEX else "r")
        if INDEX:
            subprocess.Popen(["sleep", "2"], env={}, start_new_session=True)
            os._exit(1)
        pipe.read()
    """
    local.configure(script, **TWO)
    done = local.run()
    assert (done.returncode, "worker-1 exited with status 1; no retry" in done.stdout) == (1, True)


def test_task_can_fail_the_run_without_a_retry_even_after_the_lead(local):
    script = AFTER_THE_LEAD + "    Path(os.environ['TFEKS_FATAL_FILE']).write_text('the weights differ.')"
    local.configure(script, strategy="all-reduce")
    done, record = local.run(), local.run_directory().record
    assert (done.returncode, record["reason"], record["attempts"]) == (1, "worker-1: the weights differ", 1)


def test_run_directory_has_the_code_and_its_commit_and_a_commit_restarts_nothing(local):
    def git(*words):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        return subprocess.check_output(["git", *identity, *words], cwd=local.directory, text=True).strip()

    local.configure("pass", strategy="independent", worker={"replicas": 1})
    job = local.rendered()[-1]
    git("init", "-q")
    git("add", "src")
    git("commit", "-qm", "first")
    assert (job["kind"], local.rendered()[-1]) == ("Job", job)
    for dirty in (False, True):
        assert local.run().returncode == 0
        run = local.run_directory()
        assert run.record["git"] == {"commit": git("rev-parse", "HEAD"), "dirty": dirty}
        with tarfile.open(run.path / "source.tar.gz") as code:
            assert code.extractfile("train.py").read() == (local.source / "train.py").read_bytes()
        local.configure("'edited'", strategy="independent", worker={"replicas": 1})


@pytest.mark.parametrize(
    "command",
    [
        "python train.py",
        "sh -c 'python train.py; echo after'",
        "sh -c 'trap : TERM; python train.py | tee log'",
        """python -c 'import os; os.system("python train.py")'""",
    ],
)
def test_sigterm_reaches_the_script_before_its_helpers(local, command):
    script = """
        import subprocess
        helper = subprocess.Popen(["sleep", "999"])
        signal.signal(signal.SIGTERM, lambda *_: (RUN / "stop").touch())
        (RUN / "ready").touch()
        until("stop")
        time.sleep(0.5)
        print("saving")
        (RUN / "helper").write_text(str(helper.poll()))
    """
    local.configure(script, command=command, strategy="independent", worker={"replicas": 1})
    run, process = local.run_directory(), local.start()
    wait_for((run.path / "ready").exists)
    os.kill(process.pid, signal.SIGTERM)
    process.wait()
    assert run.text("helper") == "None"
