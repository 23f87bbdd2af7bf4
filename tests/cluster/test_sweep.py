"""A sweep that is larger than its quota, in real Kueue."""

import json

import pytest

from tests.cluster.harness import extensions
from tests.cluster.members import Member
from tests.support import RunDirectory, wait_for

# The lower x, the better. It resumes by itself, and waits at its second and its fourth epoch until it is let go.
SCRIPT = """
    x = json.loads(Path(os.environ["TFEKS_HYPERPARAMETERS"]).read_text())["x"]
    saved = Path("checkpoint")
    for epoch in range(int(saved.read_text()) if saved.exists() else 0, 7):
        if epoch == 1:
            until("start")
        if epoch == 3:
            until("finish")
        saved.write_text(str(epoch + 1))
        with (RUN / "metrics.jsonl").open("a") as file:
            print(json.dumps({"epoch": epoch, "val_loss": x + 1 / (epoch + 1)}), file=file)
"""
TRAINING = {
    "name": "search",
    "strategy": "independent",
    "worker": {"replicas": 1, "resources": {"requests": {"cpu": 1, "memory": "100Mi"}}},
    "search": {"earlyStop": True},
}


def let(run, *gates):
    run.path.mkdir(parents=True, exist_ok=True)
    run.path.chmod(0o777)
    for gate in gates:
        (run.path / gate).touch()


def ends_as(run, status):
    wait_for(lambda: run.record.get("status") == status, f"{run.path.name} to be {status}")


@pytest.fixture
def ada(deployment):
    extensions.start_kueue()
    member = Member(deployment, "ada")
    sections = {"queue": {"enabled": True, "quota": {"cpu": 1}}, "cluster": {"members": [member.name]}}
    deployment.configure(SCRIPT, sections, **TRAINING)
    return member


def test_it_prunes_survives_an_eviction_and_a_stop_and_is_ranked_after_its_jobs_have_gone(deployment, ada):
    def status(*words):
        return json.loads(ada.tfeks("status", "--json", *words).stdout)

    def gone(*jobs):
        deployment.kubectl("delete", "jobs", *jobs, "--cascade=foreground")  # as an hour after their end

    # Pulumi's two trials, one after the other: the second is pruned, and its Job completes.
    deployment.configure(sweep={"x": [2]})
    first = deployment.up()
    wait_for(lambda: first.metrics)
    deployment.configure(sweep={"x": [2, 5]})
    deployment.project.up()
    declared = json.loads(deployment.tfeks("validate", "--json").stdout)["runs"]
    bad = RunDirectory(deployment.volume / "runs" / declared[1])
    let(bad, "start")
    let(first, "start", "finish")
    assert f"{declared[1]} was pruned" in ada.tfeks("wait").stdout
    assert (bad.record["failures"], deployment.get("job", declared[1])["status"]["succeeded"]) == (0, 1)

    # A member adds three. Whichever comes first is evicted, and then all are stopped.
    submitted = ada.tfeks("submit", "--set=sweep.x=[2, 5, 1, 3, 4]")
    assert "was pruned" in submitted.stderr
    best, *worse = added = [RunDirectory(deployment.volume / "runs" / run) for run in submitted.stdout.split()[2:]]
    live = wait_for(lambda: next((run for run in added if run.metrics), None))
    deployment.id = live.path.name
    deployment.evict(0)
    live.wait_for_start("worker-0", number=2)
    (sweep,) = status("--mine")["sweeps"]
    assert sweep["states"] == {"succeeded": 1, "pruned": 1, "running": 1, "waiting": 2}
    assert ada.tfeks("stop", sweep["id"], "--all").stdout.count("was stopped") == 3
    assert sum(bool(run.starts("worker-0")) for run in added) == 1

    gone(*(run.path.name for run in added[1:]))
    for run in added:
        let(run, "start")
    let(best, "finish")
    assert sorted(ada.tfeks("retry", "search", "--all").stdout.split()) == sorted(run.path.name for run in added)
    assert ada.tfeks("wait", "search", "--all").stdout.count("was pruned") == 3
    assert [row["epoch"] for row in best.metrics] == list(range(7))
    assert [run.record["failures"] for run in added] == [0, 0, 0]

    let(bad, "finish")
    ada.tfeks("retry", bad.path.name)
    ends_as(bad, "succeeded")
    gone("--selector=tfeks.io/run")
    found = status()
    ranked = [(run["id"], run["rank"], run["state"]) for run in found["runs"]]
    order = enumerate((best, first, bad, *worse), 1)
    assert ranked == [(run.path.name, rank, "succeeded" if rank < 4 else "pruned") for rank, run in order]
    assert (found["sweeps"][0]["best"], found["sweeps"][0]["id"]) == (best.path.name, sweep["id"])
    assert ada.tfeks("submit", "--set=sweep.x=[1, 3, 4]").stderr.count("Nothing has changed") == 3
    wait_for(lambda: "tfeks-submit" not in deployment.kubectl("get", "configmaps"), "the shared files to go")
    ada.tfeks("rm", "search", "--all", "--yes")
    assert not list(deployment.volume.glob("runs/*"))
