"""Faults of the volume, of launchers and of scripts that would otherwise bill until the deadline."""

import base64
import contextlib
import errno
import fcntl
import json
import re
import signal
from urllib.parse import quote

import psutil
import pytest

from tests.support import wait_for
from tfeks.agent import masking, record, storage
from tfeks.config import ConfigError, load

pytestmark = pytest.mark.slow
BUSY = "\nwhile True: print('step'); time.sleep(0.2)"
QUICK = {"strategy": "all-reduce", "timeouts": {"stall": "10s"}, "backoffLimit": 0}


def started(local, *tasks, **options):
    run, process = local.run_directory(), local.start(**options)
    run.wait_for_start(*tasks)
    return run, process


@contextlib.contextmanager
def record_locked(local, run):
    with (local.data / ".tfeks" / run.path.name / "record.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def test_workers_that_are_lost_together_count_once_against_the_bound(local):
    script = """
        if ROLE == "worker" and START == 1 and INDEX < 52:
            until("go")
            os.kill(os.getpid(), signal.SIGKILL)
        until("finish") if ROLE == "chief" else signal.pause()
    """
    existing = {"cluster": {"existing": {"context": "none"}}}
    local.configure(script, existing, worker={"replicas": 64}, backoffLimit=0)
    run, process = started(local, *(f"worker-{number}" for number in range(64)))
    (run.path / "go").touch()
    run.wait_for_start(*(f"worker-{number}" for number in range(52)), number=2)
    (run.path / "finish").touch()
    assert (process.wait(), run.record["restarts"], run.record["attempts"]) == (0, 52, 1)


def test_volume_that_hangs_ends_the_run_and_is_named(local):
    local.configure(BUSY, **QUICK)
    run, process = started(local, "worker-0", "worker-1", capture=True)
    with record_locked(local, run):  # blocks the launchers as a silent server would
        assert "failed: the volume has not answered for 10 s" in process.communicate()[0]


def test_frozen_launcher_of_the_lead_ends_the_run_and_is_named(local):
    local.configure(BUSY, **QUICK)
    run, process = started(local, "worker-0", "worker-1")
    with record_locked(local, run):  # so that it is not frozen while it holds this
        local.launcher(0).suspend()
    assert (process.wait(), "it is frozen" in run.record["reason"]) == (1, True)


def test_sidecar_whose_sigterm_comes_with_the_result_does_not_wait_to_be_killed(local):
    local.configure("signal.pause()", worker={"replicas": 1})
    run, process = started(local, "chief-0", "ps-0", "worker-0")
    lead, sidecar = local.launcher(0), local.launcher(0, "parameter-server")
    with record_locked(local, run):
        lead.suspend()
        sidecar.suspend()
        (run.path / "run.json").write_text(json.dumps(run.record | {"status": "failed", "reason": "on purpose"}))
    psutil.Process(process.pid).suspend()  # it would kill the sidecar in the end, as the kubelet does
    sidecar.terminate()
    sidecar.resume()
    wait_for(lambda: sidecar.status() == psutil.STATUS_ZOMBIE, "the sidecar's exit", timeout=60)
    lead.terminate()
    lead.resume()
    psutil.Process(process.pid).resume()
    assert (process.wait(), run.record["reason"]) == (1, "on purpose")


@pytest.mark.parametrize("times", [1, 2])
def test_one_stale_handle_is_retried(tmp_path, monkeypatch, times):
    errors = [OSError(errno.ESTALE, "Stale file handle")] * times

    def read(_):
        if errors:
            raise errors.pop()
        return {"format": 1}

    monkeypatch.setattr(record, "_load", read)
    if times == 1:
        assert record.read_json(tmp_path) == {"format": 1}
    else:
        with pytest.raises(OSError) as caught:
            record.read_json(tmp_path)
        assert "Stale file handle" in storage.explain(caught.value)


def test_chief_whose_workers_have_all_exited_is_ended_and_told_why(local):
    local.configure("ROLE == 'worker' and sys.exit(0)" + BUSY, timeouts={"finish": "2s"})
    done = local.run()
    assert (done.returncode, "every worker has exited with status 0" in done.stdout) == (1, True)


def test_independent_workers_each_have_their_own_retries(local):
    existing = {"cluster": {"existing": {"context": "none"}}}
    local.configure("sys.exit(START == 1)", existing, strategy="independent", worker={"replicas": 6}, backoffLimit=1)
    assert (local.run().returncode, local.run_directory().record["failures"]) == (0, 6)


def test_work_that_was_split_among_more_workers_is_not_taken_as_done(local):
    script = """
        while INDEX == 2 and len(json.loads((RUN / "run.json").read_text())["finished"]) < 2:
            time.sleep(0.05)
        sys.exit(INDEX == 2)
    """
    for replicas, status in ((3, 1), (2, 0)):
        local.configure(script, strategy="independent", worker={"replicas": replicas}, backoffLimit=0)
        assert local.run().returncode == status
    assert [len(local.run_directory().starts(f"worker-{number}")) for number in range(2)] == [2, 2]


def test_secret_is_masked_however_it_is_printed_and_a_short_one_as_a_whole_word(local):
    script = """
        token = os.environ["TOKEN"]
        print(token, repr(token), json.dumps({"t": token}), token.encode(), dict(t=token), *token.splitlines(), sep="|")
        print("a1 b1", os.environ["PIN"])
        Path(os.environ["TFEKS_FATAL_FILE"]).write_text(token)
    """
    secrets = {"TOKEN": 'QQfirst\'lïne\nQQsecond\\"line"', "PIN": "1"}
    local.configure(script, strategy="independent", worker={"replicas": 1}, secretEnv=secrets)
    done, run = local.run(), local.run_directory()
    assert "QQ" not in done.stdout + done.stderr + run.log("worker-0") + run.text("run.json")
    assert "a1 b1 [secret]" in run.log("worker-0")


@pytest.mark.parametrize("before", ["", "u:", "user:", "u"])
def test_secret_is_masked_within_a_url_and_within_base64(before):
    secret = "p@ss/word+ünï=2"
    mask = masking.Redactor(masking.spellings([secret])).mask
    assert mask(f"https://host/?key={quote(secret, safe='')}&x") == "https://host/?key=[secret]&x"
    assert re.fullmatch(r".{0,7}\[secret].{0,4}", mask(base64.b64encode(f"{before}{secret}".encode()).decode()))


def test_large_key_is_masked_line_by_line():
    key = "\n".join(f"line-{number:04}-" + "x" * 50 for number in range(200))
    masked = masking.Redactor(masking.spellings([key])).feed(f"{key!r} {key}".encode(), last=True)
    assert b"line" not in masked


@pytest.mark.parametrize(
    "line",
    [
        "A: 18446744073709551615",
        "A: *18446744073709551615",
        "A: !18446744073709551615 x",
        "A=18446744073709551615: x",
        "A: " + "18446744073709551615" * 4000,
    ],
)
def test_validate_refuses_a_bad_secret_without_repeating_it(local, line):
    text = f"config:\n  aws:region: us-west-2\n  tfeks:training:\n    secretEnv:\n      {line}\n"
    (local.directory / "Pulumi.dev.yaml").write_text(text)
    with pytest.raises(ConfigError) as caught:
        load(local.directory)
    assert "1844" not in str(caught.value)


def test_sigterm_just_after_a_success_changes_nothing(local):
    local.configure("until('finish')", strategy="independent", worker={"replicas": 1})
    run = local.run_directory()
    process = local.start(capture=True)
    run.wait_for_start("worker-0")
    launcher = local.launcher(0)
    (run.path / "finish").touch()
    while run.record["status"] != "succeeded":
        pass

    def gone():
        with contextlib.suppress(psutil.NoSuchProcess):
            for _ in range(2000):
                launcher.send_signal(signal.SIGTERM)
            return False
        return True

    wait_for(gone)
    output = process.communicate()[0]
    assert (process.returncode, "Traceback" in output) == (0, False), output
