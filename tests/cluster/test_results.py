"""What only real pods and Jobs show of a run's files and of its record."""

import filecmp
import json
import os
import signal
import subprocess
import sys

import pytest

from tests import environments
from tests.cluster.harness import access
from tests.cluster.members import Member
from tests.support import RunDirectory, contents, wait_for
from tests.tools import call

SMALL = {"resources": {"requests": {"cpu": "50m", "memory": "100Mi"}}}
ONE = {"strategy": "independent", "worker": {"replicas": 1, **SMALL}, "backoffLimit": 0}
NOWHERE = "--set=nodeSelector.no=such"
# It has nothing of tfeks, and saves a large model once the test has let it finish.
PYTORCH = """
import os, time, torch, torch.distributed as dist

dist.init_process_group("gloo")
torch.manual_seed(0)
model, start = torch.nn.Linear(4, 1), 0
if os.path.exists("ckpt/last.pt"):
    state = torch.load("ckpt/last.pt")
    model.load_state_dict(state["model"])
    start = state["step"]
print("rank", dist.get_rank(), "starts at", start)
parallel = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for step in range(start, 20):
    torch.manual_seed(2 * step + dist.get_rank())
    optimizer.zero_grad()
    parallel(torch.randn(8, 4)).square().mean().backward()
    optimizer.step()
    if dist.get_rank() == 0:
        os.makedirs("ckpt", exist_ok=True)
        torch.save({"model": model.state_dict(), "step": step + 1}, "ckpt/new.pt")
        os.replace("ckpt/new.pt", "ckpt/last.pt")
    dist.barrier()
    if step == 9 and os.environ.get("PAUSE"):
        print("paused")
        time.sleep(600)
print("weights", torch.load("ckpt/last.pt")["model"]["weight"].tolist())
if dist.get_rank() == 0 and os.environ.get("PAUSE"):
    torch.save({"model": model.state_dict(), "table": torch.arange(250_000_000)}, "model.pt")
dist.barrier()
dist.destroy_process_group()
"""


def tfeks(deployment, *arguments, status=0):
    done = deployment.tfeks(*arguments)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr * bool(status)


def platform(deployment, script, sections=None, **training):
    deployment.configure(script, sections, **ONE | training, enabled=False)
    access.apply(*json.loads(tfeks(deployment, "render", "--json"))["items"])


def submit(deployment, *arguments):
    ids = tfeks(deployment, "submit", *arguments).split()
    return [RunDirectory(deployment.volume / "runs" / each) for each in ids]


def expire(deployment, *runs):
    """Waits for their Jobs to end, and removes them as Kubernetes does an hour later."""
    for run in runs:
        deployment.id = run.path.name
        deployment.outcome()
        deployment.kubectl("patch", "job", deployment.id, '--patch={"spec": {"ttlSecondsAfterFinished": 0}}')
        wait_for(lambda: deployment.id not in deployment.kubectl("get", "jobs"))


def shown(deployment):
    return json.loads(tfeks(deployment, "status", "--json"))["runs"]


def interfered(deployment, function, action, *arguments):
    """Runs a command, with a Python statement just before it calls a function of the backend."""
    module, _, name = f"tfeks.backends.kubernetes.{function}".rpartition(":")
    program = f"""
import os, subprocess, sys, {module} as module
from tfeks.cli.main import main
plain = module.{name}
def before(*arguments, **options):
    {action}
    return plain(*arguments, **options)
module.{name} = before
main()
"""
    where = {"cwd": deployment.project.directory, "env": deployment.project.env}
    return subprocess.run([sys.executable, "-c", program, *arguments], **where, capture_output=True, text=True)


def test_evicted_pytorch_script_resumes_on_both_ranks_and_its_2_gb_model_is_fetched(deployment, tmp_path):
    python = environments.python("torch")
    deployment.source.mkdir()
    (deployment.source / "train.py").write_text(PYTORCH)
    training = {"command": "/data/torch/bin/python train.py", "env": {"PAUSE": "1"}, "backoffLimit": 0}
    deployment.configure(strategy="pytorch", **training)
    call("cp", "--archive", "--link", python.parents[1], deployment.volume / "torch")
    run = deployment.apply()
    wait_for(lambda: all("paused" in run.log(f"worker-{rank}") for rank in (0, 1)))
    for index in (0, 1):
        deployment.evict(index)
    assert deployment.completes()

    plain = [python, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    alone = call("env", "-C", tmp_path, "GLOO_SOCKET_IFNAME=lo", *plain, deployment.source / "train.py")
    for rank in (0, 1):
        log = run.log(f"worker-{rank}")
        assert f"rank {rank} starts at 10" in log
        assert log.rpartition("weights")[2].strip() in alone
    fetched = deployment.project.directory / tfeks(deployment, "fetch").strip() / "outputs"
    assert sorted(str(path.relative_to(fetched)) for path in fetched.rglob("*.*")) == ["ckpt/last.pt", "model.pt"]
    assert (fetched / "model.pt").stat().st_size > 2 * 10**9
    assert filecmp.cmp(fetched / "model.pt", run.path / "outputs/model.pt", shallow=False)
    for folder in (fetched, run.path / "outputs"):
        (folder / "model.pt").unlink()


def test_files_in_the_home_and_in_tmp_outlast_the_pod_and_caches_do_not(deployment):
    script = """
        kept = ["~/home.pt", "../parent.pt", "/tmp/saved/tmp.pt", "here.pt"]
        for name in (*kept, "~/.cache/hub/x", "~/.netrc", os.environ["TFEKS_SCRATCH_DIR"] + "/x"):
            (path := Path(name).expanduser()).parent.mkdir(parents=True, exist_ok=True)
            with path.open("a") as file:
                file.write(str(START))
        (RUN / "wrote").touch()
        START > 1 or until("never")
    """
    deployment.configure(script, **ONE)
    run = deployment.apply()
    wait_for((run.path / "wrote").exists)
    deployment.evict(0)
    assert deployment.completes()
    names = ("here.pt", "_outside/home/home.pt", "_outside/home/parent.pt", "_outside/tmp/saved/tmp.pt")
    assert contents(run.path / "outputs") == dict.fromkeys(names, "12")


def test_rows_outlast_a_stop_a_killed_pod_an_emptied_run_directory_and_the_script_itself(deployment):
    script = """
        import shutil, subprocess
        with open("rows", "a") as file:
            file.write(f"{START} ")
        (RUN / f"wrote.{START}").touch()
        START == 3 or until("never")
        shutil.rmtree(RUN)
        subprocess.Popen(["sh", "-c", "sleep 2; echo late >> rows"])
    """
    platform(deployment, script, backoffLimit=1)
    (run,) = submit(deployment)
    deployment.id = run.path.name
    wait_for((run.path / "wrote.1").exists)
    tfeks(deployment, "stop", deployment.id)
    tfeks(deployment, "retry", deployment.id)
    wait_for((run.path / "wrote.2").exists)
    os.kill(deployment.processes(0, "worker")[0][0], signal.SIGKILL)  # as with its node, it can do nothing more
    assert deployment.completes()
    assert (contents(run.path / "outputs"), run.record["attempts"]) == ({"rows": "1 2 3 late\n"}, 3)


def test_a_sweep_is_ranked_awaited_and_fetched_alike_while_its_jobs_expire(deployment):
    script = """
        loss = json.loads(Path(os.environ["TFEKS_HYPERPARAMETERS"]).read_text())["loss"]
        (RUN / "metrics.jsonl").write_text(json.dumps({"loss": loss}))
        sys.exit(loss == 3)
    """
    platform(deployment, script)
    best, failed, worst = submit(deployment, "--set=sweep.loss=[1, 3, 9]")

    def told():
        said = tfeks(deployment, "wait", status=1), tfeks(deployment, "fetch").count("results/")
        return *said, [run | {"updated": None} for run in shown(deployment)]

    tfeks(deployment, "wait", status=1)
    first = told()
    assert (first[1], [run["id"] for run in first[2]]) == (3, [run.path.name for run in (best, worst, failed)])
    for runs in ([best, failed], [worst]):
        expire(deployment, *runs)
        assert told() == first


def test_a_bad_image_and_a_deadline_stay_failures_with_their_causes_after_the_job(deployment):
    platform(deployment, "until('never')")
    (image,) = submit(deployment, "--set=image=127.0.0.1:1/absent:1", "--set=timeouts.start=25s")
    (late,) = submit(deployment, "--set=timeouts.total=15s")
    expire(deployment, image, late)
    for _ in range(2):  # first from the ledger, then from the volume
        found = {run["id"]: (run["state"], run["reason"]) for run in shown(deployment)}
        assert found[image.path.name][0] == found[late.path.name][0] == "failed"
        assert "cannot pull the image" in found[image.path.name][1]
        assert "timeouts.total" in found[late.path.name][1]
        assert not [key for key in deployment.get("configmap", "tfeks-runs")["data"] if key.startswith(".end.")]
    assert tfeks(deployment, "wait", status=1).count(" failed: ") == 2


def test_from_scratch_holds_when_its_job_is_stopped_before_it_starts(deployment):
    script = """
        if not (RUN / "model").exists():
            (RUN / "model").write_text(name := os.urandom(8).hex())
            (RUN / f"shard-{name}").touch()
        open("log", "a").write("x")
    """
    platform(deployment, script, nodeSelector={deployment.namespace: "yes"})
    access.kubectl("label", "node", access.NODE, f"{deployment.namespace}=yes")
    (run,) = submit(deployment)
    tfeks(deployment, "wait")
    old = run.text("model")
    fetched = deployment.project.directory / tfeks(deployment, "fetch").strip()
    access.kubectl("label", "node", access.NODE, f"{deployment.namespace}-")
    tfeks(deployment, "retry", run.path.name, "--from-scratch")
    tfeks(deployment, "stop", run.path.name)
    access.kubectl("label", "node", access.NODE, f"{deployment.namespace}=yes")
    tfeks(deployment, "retry", run.path.name)
    tfeks(deployment, "wait")
    assert (run.text("model") not in ("", old), run.text("outputs/log")) == (True, "x")
    assert [path.read_text() for path in run.path.glob("earlier/*/model")] == [old]
    tfeks(deployment, "fetch")
    assert contents(fetched) == contents(run.path)


def test_a_retry_that_is_interrupted_keeps_a_run_that_never_started(deployment):
    platform(deployment, "pass")
    (run,) = submit(deployment, NOWHERE)
    deployment.kubectl("patch", "job", run.path.name, '--patch={"spec": {"activeDeadlineSeconds": 1}}')
    deployment.id = run.path.name
    deployment.outcome()
    assert interfered(
        deployment, "submitting:submit", f"os.kill(os.getpid(), {int(signal.SIGKILL)})", "retry", "d"
    ).returncode
    assert [(each["id"], each["state"]) for each in shown(deployment)] == [(run.path.name, "failed")]
    tfeks(deployment, "retry", run.path.name)
    assert shown(deployment)[0]["state"] == "waiting"


@pytest.mark.parametrize("moment", ["transfer:RemoteVolume.remove", "submitting:delete"])
def test_rm_never_harms_a_run_that_is_submitted_again_meanwhile(deployment, moment):
    platform(deployment, "until('finish') if Path(os.environ['TFEKS_DATA_DIR'], 'again').exists() else sys.exit(1)")
    (run,) = submit(deployment)
    tfeks(deployment, "wait", status=1)
    (deployment.volume / "again").touch()
    # The other command gets as far as it can: until it has made the Job, or says that it waits.
    other = "subprocess.Popen([sys.executable, '-m', 'tfeks.cli', 'submit'], stdout=-3, stderr=open('said', 'w'))"
    action = f"{other}\n    while not open('said').read(): __import__('time').sleep(0.1)"
    removal = interfered(deployment, moment, action, "rm", run.path.name, "--yes")
    wait_for(lambda: "Submitted" in (deployment.project.directory / "said").read_text())
    assert removal.returncode == 0 or "nothing was deleted" in removal.stderr
    wait_for(lambda: run.record.get("status") == "running" and run.record["starts"], timeout=60)
    (run.path / "finish").touch()
    tfeks(deployment, "wait")
    assert run.record["attempts"] == (2 if removal.returncode else 1)


def test_rm_refuses_what_a_waiting_run_resumes_from_and_removes_pulumis_run_whole(deployment):
    deployment.configure("(RUN / 'checkpoints/last').mkdir(parents=True)", **ONE)
    run = deployment.apply()
    assert deployment.completes()
    (later,) = submit(deployment, NOWHERE, f"--set=resumeFrom={run.path.name}")
    assert "resumes from" in tfeks(deployment, "rm", run.path.name, "--yes", status=1)
    tfeks(deployment, "stop", later.path.name)
    tfeks(deployment, "rm", run.path.name, "--yes")
    assert [(each["id"], each["state"]) for each in shown(deployment)] == [(later.path.name, "stopped")]


def test_without_an_id_each_member_means_their_own_runs(deployment):
    ada, bob = (Member(deployment, name) for name in ("ada", "bob"))
    script = "sys.exit(os.environ['TFEKS_RUN_ID'].startswith('bob'))"
    platform(deployment, script, {"cluster": {"members": [ada.name, bob.name]}})
    hers, his = ada.submit("ada"), bob.submit("bob")
    deployment.configure(enabled=True, nodeSelector={"no": "such"})
    deployment.apply()  # the stack's own run, which is neither's
    for _ in range(2):
        assert ada.tfeks("wait", "--timeout=2m").stdout == f"{hers.path.name} succeeded.\n"
        assert bob.tfeks("wait", "--timeout=2m", status=1).stdout.startswith(f"{his.path.name} failed")
        assert ada.tfeks("fetch").stdout == f"results/{hers.path.name}\n"
        deployment.kubectl("delete", "jobs", hers.path.name, his.path.name, "--ignore-not-found")
