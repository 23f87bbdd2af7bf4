"""Nothing that a script writes is lost, whatever ends or restarts it."""

import os
import shutil
import signal

import pytest

from tests import environments
from tests.support import REPOSITORY, contents, wait_for

pytestmark = pytest.mark.slow
ONE = {"strategy": "independent", "worker": {"replicas": 1}, "backoffLimit": 0}
TWO = {"strategy": "all-reduce", "backoffLimit": 0}
APPENDS = """
    done = Path("ckpt/next")
    done.parent.mkdir(exist_ok=True)
    for row in range(int(done.read_text()) if done.exists() else 0, 10):
        print(row)
        with open("predictions.csv", "a") as file:
            file.write(f"row{row}\\n")
        done.write_text(str(row + 1))
        if row == 7:
            (RUN / "paused").touch()
            until("never")
"""
ROWS = "".join(f"row{row}\n" for row in range(10))


def fetched(local):
    done = local.tfeks("fetch", "--local")
    assert done.returncode == 0, done.stderr
    return local.directory / done.stdout.strip()


def test_large_checkpoints_and_many_small_files_do_not_push_out_the_final_model(local):
    script = """
        def put(path, size):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            open(path, "wb").truncate(size)
        for step in (500, 1000, 1500):
            put(f"out/checkpoint-{step}/optimizer.pt", 876_038_394)
        for number in range(10_001):
            put(f"data/{number}", 1)
        put("out/final/model.safetensors", 437_958_648)
    """
    local.configure(script, **ONE)
    done, run = local.run(), local.run_directory()
    assert (done.returncode, run.record["warnings"]) == (0, [])
    sizes = [path.stat().st_size for path in (run.path / "outputs").rglob("*") if path.is_file()]
    assert sorted(sizes) == [1] * 10_001 + [437_958_648] + [876_038_394] * 3


@pytest.mark.parametrize("ending", ["stopped", "vanished"])
def test_a_relative_checkpoint_resumes_and_appended_rows_stay(local, ending):
    local.configure(APPENDS, **ONE)
    run, process = local.run_directory(), local.start()
    wait_for((run.path / "paused").exists)
    for victim in [process] if ending == "stopped" else local.processes():
        victim.send_signal(signal.SIGTERM if ending == "stopped" else signal.SIGKILL)
    process.wait()
    assert contents(fetched(local) / "outputs") == {"ckpt/next": "8", "predictions.csv": ROWS[:40]}
    (run.path / "never").touch()
    assert local.run().returncode == 0
    assert contents(run.path / "outputs") == {"ckpt/next": "10", "predictions.csv": ROWS}
    assert [int(line) for line in run.log("worker-0").splitlines() if line.isdecimal()] == list(range(10))


def test_outputs_of_the_last_release_are_resumed_from_and_none_is_lost(local):
    released = REPOSITORY / "tests/fixtures/released/with-outputs"
    shutil.copytree(released / "project", local.directory, dirs_exist_ok=True)
    shutil.copytree(released / "data", local.data)
    run = local.run_directory()
    before = contents(run.path / "outputs")
    assert before["rows.csv"] == "0 0\n0 1\n"
    assert local.run().returncode == 0
    rows = {f"{'worker-1/' * index}rows.csv": "".join(f"{index} {row}\n" for row in range(4)) for index in (0, 1)}
    assert contents(run.path / "outputs") == before | rows | {"step": "4"}


@pytest.mark.parametrize("status", [0, 1])
def test_each_task_keeps_its_own_files_and_no_unchanged_source(local, status):
    script = f"""
        import helper
        Path("plots").mkdir()
        Path("plots/same.txt").write_text("same")
        Path("mine.txt").write_text(TASK)
        Path("../above.txt").write_text("above")
        Path("shipped.txt").write_text("changed")
        (RUN / f"wrote.{{TASK}}").touch()
        if ROLE != "chief":
            until("never")
        for task in ("worker-0", "worker-1", "ps-0"):
            until(f"wrote.{{task}}")
        sys.exit({status})
    """
    local.configure(script, backoffLimit=0)
    (local.source / "shipped.txt").write_text("as shipped")
    (local.source / "helper.py").touch()
    assert local.run().returncode == status
    same = {"plots/same.txt": "same", "shipped.txt": "changed", "_outside/home/above.txt": "above"}
    others = ("worker-0", "worker-1", "ps-0")
    expected = same | {"mine.txt": "chief-0"} | {f"{task}/mine.txt": task for task in others}
    expected |= {f"{task}/{name}": text for task in others for name, text in same.items() if status}
    assert contents(local.run_directory().path / "outputs") == expected


def test_every_task_reads_what_the_lead_saves_and_writes_only_its_own(local):
    script = """
        import subprocess
        if INDEX == 0:
            Path("ckpt").mkdir(exist_ok=True)
            Path("ckpt/new").write_text(f"state {START}")
            os.replace("ckpt/new", "ckpt/last")
            Path(f"ckpt/only-{START}").touch()
            Path("ckpt/only-1").unlink() if START > 1 else Path("log").write_text("the lead's\\n")
            with open("shipped.txt", "a") as file:
                file.write("lead\\n")
            (RUN / f"saved.{START}").touch()
            until(f"read.{START}")
            sys.exit(START == 1)
        until(f"saved.{START}")
        if START > 1:  # a program that is not Python finds what was there at the start
            assert subprocess.check_output(["cat", "log", "ckpt/last"]) == b"the lead's\\nstate 2"
        assert os.path.exists("ckpt/last") and Path("ckpt/last").read_text() == f"state {START}"
        assert sorted(os.listdir("ckpt")) == ["last", f"only-{START}"]
        assert Path("shipped.txt").read_text() == "header\\n" + "lead\\n" * START
        for name in ("log", "shipped.txt") * (START > 1):
            with open(name, "a") as file:
                file.write("mine\\n")
        (RUN / f"read.{START}").touch()
    """
    local.configure(script, **TWO | {"backoffLimit": 1})
    (local.source / "shipped.txt").write_text("header\n")
    done = local.run()
    assert done.returncode == 0, done.stderr
    assert contents(local.run_directory().path / "outputs") == {
        "ckpt/last": "state 2",
        "ckpt/only-2": "",
        "log": "the lead's\n",
        "shipped.txt": "header\nlead\nlead\n",
        "worker-1/log": "mine\n",
        "worker-1/shipped.txt": "header\nmine\n",
    }


def test_keras_workers_keep_files_of_the_same_name_and_each_attempt_starts_clean(local):
    script = """
        import keras, numpy as np
        os.mkdir("out")
        Path(f"out/sample-{START}.txt").write_text("drawn")
        Path("out/log").write_text(f"start {START}")
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(np.ones((8, 2)), np.ones(8), batch_size=4, verbose=0)
        if START == 1:
            until("never") if INDEX else os.kill(os.getpid(), signal.SIGKILL)
        model.save("final.keras")
        Path("predictions.csv").write_text(TASK)
    """
    local.configure(script, strategy="keras", backoffLimit=0)
    done, run = local.run(python=environments.python("default")), local.run_directory()
    assert done.returncode == 0, done.stderr
    kept = contents(run.path / "outputs")
    assert kept.pop("final.keras")
    samples = {f"out/sample-{start}.txt": "drawn" for start in (1, 2)}
    assert kept == samples | {
        "out/log": "start 2",
        "predictions.csv": "worker-0",
        "worker-1/predictions.csv": "worker-1",
    }
    assert contents(run.path / "attempts") == {"1/out/log": "start 1", "1/worker-1/out/log": "start 1"}


def test_independent_workers_whose_shares_have_changed_do_not_resume_from_the_old_ones(local):
    script = """
        open("rows", "a").write(f"{INDEX} of " + os.environ["TFEKS_WORKERS"])
        (RUN / f"wrote.{INDEX}").touch()
        for index in range(int(os.environ["TFEKS_WORKERS"])):
            until(f"wrote.{index}")
        sys.exit(INDEX == 2)
    """
    for replicas, status in ((3, 1), (2, 0)):
        local.configure(script, **ONE | {"worker": {"replicas": replicas}})
        assert local.run().returncode == status
    run = local.run_directory()
    assert contents(run.path / "outputs") == {"rows": "0 of 2", "worker-1/rows": "1 of 2"}
    assert sorted(contents(run.path / "attempts").values()) == [f"{index} of 3" for index in range(3)]


def test_the_lead_merges_the_others_parts_and_they_stay_deleted(local):
    script = """
        import glob
        for epoch in range(2):
            Path(f"part-{epoch}-{INDEX}").write_text(f"{epoch}{INDEX} ")
            (RUN / f"wrote.{epoch}.{INDEX}").touch()
            if INDEX == 0:
                until(f"wrote.{epoch}.1")
                for part in sorted(glob.glob("part-*")):
                    open("merged", "a").write(Path(part).read_text())
                    os.remove(part)
                (RUN / f"merged.{epoch}").touch()
            until(f"merged.{epoch}")
    """
    local.configure(script, **TWO)
    assert local.run().returncode == 0
    assert contents(local.run_directory().path / "outputs") == {"merged": "00 01 10 11 "}


@pytest.mark.pytorch
def test_pytorch_ranks_share_a_sharded_checkpoint_and_never_save_over_each_other(local):
    script = """
        import torch, torch.distributed as dist, torch.distributed.checkpoint as sharded
        dist.init_process_group("gloo")
        state = {f"w{number}": torch.full((99,), float(number)) for number in range(4)}
        sharded.save(state, checkpoint_id="ckpt")
        loaded = {name: torch.zeros(99) for name in state}
        sharded.load(loaded, checkpoint_id="ckpt")
        assert all(torch.equal(state[name], loaded[name]) for name in state)
        INDEX or torch.save("the lead's", "mine.pt")
        dist.barrier()
        assert torch.load("mine.pt") == "the lead's"
        dist.barrier()
        INDEX and torch.save("another's", "mine.pt")
        dist.barrier()
        assert torch.load("mine.pt") == ["the lead's", "another's"][INDEX]
        dist.destroy_process_group()
    """
    local.configure(script, strategy="pytorch", backoffLimit=0)
    done = local.run(python=environments.python("torch"))
    assert done.returncode == 0, done.stderr
    shards = {"ckpt/.metadata", "ckpt/__0_0.distcp", "worker-1/ckpt/__1_0.distcp"}
    assert contents(local.run_directory().path / "outputs").keys() == shards | {"mine.pt", "worker-1/mine.pt"}


def test_a_saver_in_the_background_may_finish(local):
    saver = "for i in 1 2 3; do echo part$i >> model.bin; sleep 1; done"
    local.configure(f"import subprocess; subprocess.Popen(['sh', '-c', {saver!r}])", **ONE)
    assert local.run().returncode == 0
    assert local.run_directory().text("outputs/model.bin") == "part1\npart2\npart3\n"


def test_a_saver_in_the_background_that_is_cut_off_fails_the_run(local):
    saver = "while true; do echo part >> model.bin; sleep 0.2; done"
    script = f"import subprocess; subprocess.Popen(['sh', '-c', {saver!r}])"
    local.configure(script, **ONE | {"backoffLimit": 3}, timeouts={"finish": "2s"})
    done, run = local.run(), local.run_directory()
    assert (done.returncode, "still at work" in done.stdout, run.record["attempts"]) == (1, True, 1)
    assert run.text("outputs/model.bin").startswith("part\n")


def test_a_script_may_empty_its_run_directory(local):
    script = """
        import shutil
        print("before")
        shutil.rmtree(RUN)
        os.makedirs(RUN / "model")
        import helper
        (RUN / "model/weights").write_text("w")
        Path("note").write_text("n")
        print("trained")
    """
    local.configure(script, **ONE, timeouts={"total": "20s"})
    (local.source / "helper.py").touch()
    done, run = local.run(), local.run_directory()
    assert (done.returncode, run.record["status"], run.record["attempts"]) == (0, "succeeded", 1)
    assert (run.text("model/weights"), run.text("outputs/note")) == ("w", "n")
    assert run.log("worker-0").split("\n")[1:] == ["before", "trained", ""]
    assert (run.path / "source.tar.gz").exists()


def test_a_run_whose_directory_was_deleted_by_hand_starts_afresh(local):
    local.configure("open('count', 'a').write('x'); sys.exit(1)", **ONE)
    run = local.run_directory()
    for _ in range(2):
        shutil.rmtree(run.path, ignore_errors=True)
        assert (local.run().returncode, run.text("outputs/count"), run.record["attempts"]) == (1, "x", 1)


def test_fetch_brings_what_links_within_the_run_lead_to(local):
    script = """
        os.mkdir("ckpt-3")
        Path("ckpt-3/weights.bin").write_text("weights")
        os.symlink(os.path.abspath("ckpt-3/weights.bin"), "best.bin")
        os.symlink("train.py", "script")
        (RUN / "checkpoints/step-3").mkdir(parents=True)
        (RUN / "checkpoints/step-3/w").write_text("w")
        os.symlink("checkpoints/step-3", RUN / "model")
    """
    local.configure(script, **ONE)
    assert local.run().returncode == 0
    got = contents(fetched(local))
    assert (got["model/w"], got["outputs/best.bin"]) == ("w", "weights")
    assert got["outputs/script"] == (local.source / "train.py").read_text()
    assert local.tfeks("fetch", "--local", "--only", "model", "-o", "part").returncode == 0
    assert os.listdir(local.directory / "part" / local.run_directory().path.name / "model") == ["w"]
