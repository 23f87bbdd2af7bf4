"""`strategy: mpi` under `tfeks run`, with the real mpirun of each implementation."""

import json
import signal
import socket
import sys
import textwrap

import pytest

from tests import environments
from tests.agent.helpers import framework
from tests.support import AWKWARD, wait_for

pytestmark = pytest.mark.slow
WORLD = "from mpi4py import MPI\nworld = MPI.COMM_WORLD\n"


@pytest.fixture(params=["mpich", "openmpi"])
def python(request):
    return environments.python(request.param)


def configure(local, script, workers=3, **training):
    settings = {"strategy": "mpi", "backoffLimit": 0, "worker": {"replicas": workers, "gpus": 0}} | training
    local.configure(WORLD + textwrap.dedent(script), **settings)
    return local.run_directory()


def test_ranks_share_one_world_and_each_has_its_workers_log_folder_and_variables(local, python):
    script = """
        print(f"rank {world.rank} of {world.size} sums to {world.allreduce(world.rank + 1)}")
        Path("mine").write_text(json.dumps([TASK, os.environ["PLACE"], *sys.argv[1:]]))
    """
    run = configure(local, script, env={"PLACE": "at $TFEKS_INDEX"}, command=["python", "train.py", ":", *AWKWARD])
    done = local.run(python=python)
    assert (done.returncode, run.record["warnings"]) == (0, []), done.stderr
    for rank, folder in enumerate(["", "worker-1", "worker-2"]):
        assert run.log(f"worker-{rank}").splitlines()[1:] == [f"rank {rank} of 3 sums to 6"]
        assert json.loads(run.text(f"outputs/{folder}/mine")) == [f"worker-{rank}", f"at {rank}", ":", *AWKWARD]


def test_there_is_a_rank_for_each_gpu(local, python, tmp_path):
    tools = framework(local, tmp_path, ["GPU"])
    (tools / "nvidia-smi").write_text("#!/bin/sh\nfor n in 0 1 2 3; do echo GPU $n: T4; done\n")
    script = """
        gpu = os.environ["CUDA_VISIBLE_DEVICES"].split(",")[world.Split_type(MPI.COMM_TYPE_SHARED).rank]
        (RUN / "seen").write_text(json.dumps(world.allgather([INDEX, gpu, os.environ["OMP_NUM_THREADS"]])))
    """
    stack = {"cluster": {"gpuNodes": {"instanceType": "g4dn.12xlarge"}}}
    worker = {"gpus": 2, "resources": {"limits": {"cpu": 6}}}
    run = configure(local, script, worker=worker, env={"PYTHONPATH": str(tools)}, sections=stack)
    assert local.run(python=python).returncode == 0
    assert json.loads(run.text("seen")) == [[rank // 2, str(rank), "3"] for rank in range(4)]


@pytest.mark.parametrize(
    ("failure", "reason", "output"),
    [
        ("raise ValueError('bad batch')", "worker-1 exited with status 1", "bad batch"),
        ("sys.exit(3)", "worker-1 exited with status 3", ""),
        ("os.kill(os.getpid(), signal.SIGSEGV)", "worker-1 ", ""),
        ("world.Abort(5)", "exited with status 5", ""),
        ("os._exit(0)", "worker-", ""),
    ],
)
def test_a_rank_that_fails_while_others_wait_for_it_spends_a_retry(local, python, failure, reason, output):
    run = configure(local, f"world.barrier()\nif world.rank == 1: {failure}\ntime.sleep(600)")
    assert local.run(python=python).returncode == 1
    assert (run.record["failures"], run.record["restarts"]) == (1, 0)
    assert reason in run.record["reason"]
    assert output in run.record["last_output"]


def test_a_caught_exit_is_no_failure(local, python):
    configure(local, "try: sys.exit(2)\nexcept SystemExit as exit: print(exit.code)\nsys.exit(0)", workers=2)
    assert local.run(python=python).returncode == 0


@pytest.mark.parametrize("fault", ["rank killed", "pod 1 evicted", "pod 0 evicted"])
def test_a_loss_restarts_every_rank_without_a_retry(local, python, fault):
    script = """
        while world.allreduce(START) == 3:
            (RUN / f"looping.{TASK}").touch()
            time.sleep(0.05)
        print("sum", world.allreduce(START))
    """
    run = configure(local, script)
    process = local.start(python=python)
    wait_for(lambda: len(list(run.path.glob("looping.*"))) == 3)
    if fault == "rank killed":
        (victim,) = (each for each in local.processes() if each.pid == run.starts("worker-1")[0])
        victim.kill()
    else:
        local.launcher(int(fault[4])).terminate()
    assert process.wait() == 0
    assert (run.record["attempts"], run.record["failures"]) == (2, 0)
    assert all("sum 6" in run.log(f"worker-{rank}") for rank in range(3))


def test_rank_0_saves_after_sigterm_although_the_others_die_of_it(local, python):
    script = """
        if world.rank == 0:
            signal.signal(signal.SIGTERM, lambda *_: (time.sleep(5), (RUN / "saved").touch(), os._exit(0)))
        world.barrier()
        (RUN / "ready").touch()
        time.sleep(600)
    """
    run = configure(local, script, shell=True, command="python train.py; true")
    process = local.start(python=python)
    wait_for((run.path / "ready").exists)
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 130
    assert ((run.path / "saved").exists(), run.record["interrupted"]) == (True, True)


def test_a_program_that_never_joins_draws_the_warning(local, python):
    local.configure("time.sleep(1)", strategy="mpi")
    done = local.run(python=python)
    assert (done.returncode, "each trained alone. The program must call MPI_Init" in done.stderr) == (0, True)


def test_mpi4py_of_the_other_implementation_is_refused_before_it_runs_alone(local):
    run = configure(local, "", command=[str(environments.python("mpich")), "train.py"], backoffLimit=3)
    assert local.run(python=environments.python("openmpi")).returncode == 1
    assert "mpi4py uses MPICH, but" in run.record["reason"]
    assert (run.record["attempts"], run.starts("worker-0")) == (1, [])


def test_a_missing_mpirun_is_named_with_the_fix(local):
    local.env["PATH"] = ""
    run = configure(local, "", command=[sys.executable, "train.py"], backoffLimit=3)
    assert local.run().returncode == 1
    assert (run.record["attempts"], "Put mpich or openmpi in training.requirements" in run.record["reason"]) == (
        1,
        True,
    )


def test_no_port_of_the_launchers_takes_a_command(local, python):
    run = configure(local, "until('go')", workers=2)
    process = local.start(python=python)
    run.wait_for_start("worker-0", "worker-1")
    ours = [each for each in local.processes() if {"worker", "mpi-host"} & set(each.info["cmdline"])]
    ports = [c.laddr.port for each in ours for c in each.net_connections() if c.status == "LISTEN"]
    assert len(ports) == 2  # the coordinator's and the lead's, both in pod 0
    hello = {"type": "hello", "submission": run.record["submission"], "pod": 1, "tasks": []}
    order = {"type": "run", "pod": 1, "command": f"touch {run.path}/started"}
    for port in ports:
        for messages in ([order], [hello, order]):
            with socket.create_connection(("127.0.0.1", port), timeout=60) as stranger:
                stranger.sendall("".join(json.dumps(each) + "\n" for each in messages).encode())
                with stranger.makefile("rb") as answers:  # read until it hangs up
                    assert {json.loads(line)["type"] for line in answers} <= {"welcome"}
    (run.path / "go").touch()
    assert (process.wait(), run.record["attempts"], (run.path / "started").exists()) == (0, 1, False)
