"""TensorFlow's optional roles, and strategies that come as one file."""

import json
import shutil

import pytest

from tests.support import REPOSITORY, RunDirectory

pytestmark = pytest.mark.slow
REPORT = """
    (RUN / f"{TASK}.partial").write_text(os.environ["TF_CONFIG"])
    (RUN / f"{TASK}.partial").rename(RUN / f"{TASK}.json")
    while ROLE == "ps" or len(list(RUN.glob("*-*.json"))) < %d:
        time.sleep(0.05)
"""


def configs(local, tasks, **training):
    local.configure(REPORT % tasks, **training)
    done = local.run()
    assert done.returncode == 0, done.stderr
    return {path.stem: json.loads(path.read_text()) for path in local.run_directory().path.glob("*-*.json")}


def sizes(config):
    return {role: len(addresses) for role, addresses in config["cluster"].items()}


def test_parameter_servers_without_a_chief_end_with_worker_0(local):
    seen = configs(local, 3, chief={"replicas": 0})
    assert sorted(seen) == ["ps-0", "worker-0", "worker-1"]
    assert all(sizes(config) == {"worker": 2, "ps": 1} for config in seen.values())


def test_under_all_reduce_worker_0_can_be_the_chief(local):
    seen = configs(local, 2, strategy="all-reduce", chief={"replicas": 1})
    assert [seen[f"worker-{n}"]["task"] for n in (0, 1)] == [{"type": role, "index": 0} for role in ("chief", "worker")]
    assert seen["worker-0"]["cluster"] == seen["worker-1"]["cluster"]


def test_no_task_but_the_evaluator_waits_for_the_evaluator(local):
    seen = configs(local, 3, strategy="all-reduce", evaluator={"replicas": 1})
    assert seen["evaluator-0"]["task"] == {"type": "evaluator", "index": 0}
    assert (sizes(seen["evaluator-0"]), sizes(seen["worker-1"])) == ({"worker": 2, "evaluator": 1}, {"worker": 2})


def test_the_evaluator_may_finish_after_the_lead(local):
    script = """
        if ROLE == "evaluator":
            until("trained")
            time.sleep(2)
            (RUN / "evaluated").touch()
        (RUN / "trained").touch()
    """
    local.configure(script, strategy="all-reduce", worker={"replicas": 1}, evaluator={"replicas": 1})
    assert local.run().returncode == 0
    assert (local.run_directory().path / "evaluated").exists()


def test_an_evaluator_that_fails_fails_the_run(local):
    script = "sys.exit(3) if ROLE == 'evaluator' else time.sleep(600)"
    local.configure(script, strategy="all-reduce", evaluator={"replicas": 1}, backoffLimit=0)
    done = local.run()
    assert (done.returncode, "evaluator-0" in local.run_directory().record["reason"]) == (1, True)


def test_a_new_strategy_is_one_new_file(local, tmp_path):
    shutil.copytree(REPOSITORY / "tfeks", tmp_path / "copy/tfeks")
    (tmp_path / "copy/tfeks/strategies/ring.py").write_text(
        "from .base import Strategy\n"
        "class Ring(Strategy):\n"
        "    name, default_image = 'ring', 'ring:1'\n"
        "    def variables(self, task):\n"
        "        return {'RING_SIZE': str(len(task.addresses))}\n"
    )
    local.env["PYTHONPATH"] = str(tmp_path / "copy")
    local.configure("print('size', os.environ['RING_SIZE'])", strategy="ring", worker={"replicas": 3})
    done = local.run()
    assert done.returncode == 0, done.stderr
    (run,) = (local.data / "runs").iterdir()
    assert "size 3" in RunDirectory(run).log("worker-0")
