"""`tfeks run` itself. tests/agent has what the launchers do under it."""

import json
import os
import signal
import sys

import pytest

from tests.cli.support import tfeks
from tests.support import RunDirectory, wait_for

LISTENS = """
    import socket
    signal.signal(signal.SIGTERM, signal.SIG_IGN if ROLE == "ps" else signal.SIG_DFL)
    host, port = json.loads(os.environ["TF_CONFIG"])["cluster"][ROLE][INDEX].split(":")
    (RUN / f"port.{port}").touch()
    until("listen")
    server = socket.create_server((host, int(port)))
    until("finish")
"""


def started(local, *arguments, run=None):
    run, process = run or local.run_directory(), local.start(*arguments)
    wait_for(lambda: len(list(run.path.glob("port.*"))) == 4, "every task")
    return run, process


def finish(run):
    (run.path / "listen").touch()
    (run.path / "finish").touch()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_interrupted_run_leaves_no_process_and_the_next_resumes(local, number):
    local.configure(LISTENS, backoffLimit=0)
    run, process = started(local)
    os.killpg(process.pid, number)
    assert process.wait() == (-number if number == signal.SIGKILL else 130)
    if number == signal.SIGKILL:  # then the launchers must notice by themselves
        wait_for(lambda: not local.processes(), "the launchers to stop")
    assert not local.processes()
    assert (run.record["status"], run.record["interrupted"]) == ("failed", True)
    finish(run)
    assert local.run().returncode == 0
    assert (run.record["status"], run.record["attempts"]) == ("succeeded", 2)


@pytest.mark.parametrize("start", ["exec", "command"], ids=["direct", "through a wrapper"])
@pytest.mark.slow
def test_launchers_stop_when_the_command_was_killed_before_they_were_up(local, tmp_path, start):
    local.configure(LISTENS)
    python = tmp_path / "python"
    python.write_text(f"""#!/bin/sh
        if [ -n "$TFEKS_POD_INDEX" ]; then
            touch {tmp_path}/held.$$
            until [ -e {tmp_path}/go ]; do sleep 0.05; done
        fi
        {start} {sys.executable} "$@"
        exit $?
    """)
    python.chmod(0o755)
    process = local.start(python=python)
    wait_for(lambda: list(tmp_path.glob("held.*")), "a launcher that is still starting")
    process.kill()
    process.wait()
    (tmp_path / "go").touch()
    wait_for(lambda: not local.processes(), "the launchers to stop")


@pytest.mark.slow
def test_two_runs_at_once_share_neither_ports_nor_a_directory(local, tmp_path):
    local.configure(LISTENS, backoffLimit=0)
    first, one = started(local)
    refused = local.run()
    assert (refused.returncode, "already training" in refused.stderr) == (1, True)
    second, two = started(local, "--data", tmp_path, run=RunDirectory(tmp_path / "runs" / first.path.name))
    assert len({path.name for run in (first, second) for path in run.path.glob("port.*")}) == 8
    finish(first)
    finish(second)
    assert (one.wait(), two.wait()) == (0, 0)


@pytest.mark.slow
def test_succeeded_run_does_not_train_again(local):
    local.configure("(RUN / 'model').mkdir(exist_ok=True)")
    first, second, run = local.run(), local.run(), local.run_directory()
    assert (second.returncode, second.stdout) == (0, first.stdout)
    assert str(run.path / "model") in second.stdout
    assert len(run.starts("chief-0")) == 1


@pytest.mark.slow
def test_tensorflows_routine_messages_stay_in_the_log_and_the_verdict_prints_once(local):
    noise = """\
2026-01-02 08:42:57.456313: E external/cuda_fft.cc:485] Unable to register cuFFT factory: Attempting to register
WARNING: All log messages before absl::InitializeLog() is called are written to STDERR
I0000 00:00:1798274587.500010   31850 eager_service_impl.cc:356] SessionOptions: device_count {
  key: "CPU"
}

"""
    news = ["loss: 0.5", "2026-01-02 08:42:58.1: W framework/op_kernel.cc:1840] OP_REQUIRES failed"]
    local.configure(f"print({noise + chr(10).join(news)!r})", strategy="independent")
    done = local.run()
    assert [line[11:] for line in done.stderr.splitlines() if line.startswith("[worker-0]")] == news
    assert noise in local.run_directory().log("worker-0")
    assert (done.stdout + done.stderr).count("succeeded") == 1


@pytest.mark.slow
def test_sweep_runs_every_trial_and_fails_if_one_does(local):
    script = 'sys.exit(json.loads(Path(os.environ["TFEKS_HYPERPARAMETERS"]).read_text())["status"])'
    local.configure(script, worker={"replicas": 1}, strategy="independent", sweep={"status": [1, 0]}, backoffLimit=0)
    assert local.run().returncode == 1
    assert [run.record["status"] for run in local.run_directories()] == ["failed", "succeeded"]


@pytest.mark.slow
def test_dataset_is_a_local_folder(local, tmp_path):
    script = "print(Path(os.environ['TFEKS_DATASETS_DIR'], 'words/a.txt').read_text())"
    local.configure(script, {"storage": {"datasets": {"words": "s3://bucket/words"}}})
    refused = local.run()
    assert (refused.returncode, "--dataset words=DIR" in refused.stderr) == (2, True)
    (tmp_path / "a.txt").write_text("from the laptop")
    assert local.run("--dataset", f"words={tmp_path}").returncode == 0
    assert "from the laptop" in local.run_directory().log("chief-0")


def test_run_json_of_a_later_format_is_left_alone(local):
    local.configure("pass")
    where = "-C", local.directory, "-s", "dev"
    run = RunDirectory(local.data / "runs" / json.loads(tfeks("validate", "--json", *where).stdout)["runs"][0])
    run.path.mkdir(parents=True)
    (run.path / "run.json").write_text(json.dumps({"format": 2}))
    done = tfeks("run", "--python", sys.executable, *where)
    assert (done.returncode, "has format 2" in done.stderr, run.record) == (1, True, {"format": 2})


@pytest.mark.parametrize("command", ["validate", "render", "run"])
def test_bad_configuration_exits_2_with_only_its_problems(local, command):
    local.configure(worker={"gpus": 2}, nmae="x")
    done = tfeks(command, "-C", local.directory, "-s", "dev")
    assert (done.returncode, done.stdout) == (2, "")
    assert [line.split(": ")[1] for line in done.stderr.splitlines()] == ["training.nmae", "training.worker.gpus"]


@pytest.mark.slow
def test_stop_ends_a_local_run(local):
    local.configure(LISTENS)
    run, process = started(local)
    assert "was stopped" in local.tfeks("stop", "--local", run.path.name).stdout
    assert process.wait() == 130
