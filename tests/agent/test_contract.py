"""What a training script gets."""

import json

import pytest

from tests.agent.helpers import framework
from tests.support import AWKWARD

pytestmark = pytest.mark.slow
DUMP = """
    hyperparameters = json.loads(Path(os.environ["TFEKS_HYPERPARAMETERS"]).read_text())
    seen = {"argv": sys.argv[1:], "env": dict(os.environ), "hyperparameters": hyperparameters, "files": os.listdir()}
    (RUN / f"{TASK}.partial").write_text(json.dumps(seen))
    (RUN / f"{TASK}.partial").rename(RUN / f"{TASK}.json")
    while len(list(RUN.glob("*-*.json"))) < int(os.environ["TASKS"]):
        time.sleep(0.05)
"""


def seen_by_tasks(local, tasks, **training):
    local.configure(DUMP, **training | {"env": {"TASKS": str(tasks), **training.get("env", {})}})
    done = local.run()
    assert done.returncode == 0, done.stderr
    return {path.stem: json.loads(path.read_text()) for path in local.run_directory().path.glob("*-*.json")}


def test_each_task_gets_the_same_cluster_and_its_own_place_in_it(local):
    seen = seen_by_tasks(local, 6, worker={"replicas": 3}, parameterServer={"replicas": 2})
    cluster = json.loads(seen["chief-0"]["env"]["TF_CONFIG"])["cluster"]
    assert {role: len(hosts) for role, hosts in cluster.items()} == {"chief": 1, "ps": 2, "worker": 3}
    assert len({host for hosts in cluster.values() for host in hosts}) == len(seen) == 6
    for name, task in seen.items():
        role, index = name.split("-")
        me = {"type": role, "index": int(index)}
        assert json.loads(task["env"]["TF_CONFIG"]) == {"cluster": cluster, "task": me, "environment": "cloud"}
        assert (task["env"]["TFEKS_WORKERS"], task["env"]["TFEKS_DATA_DIR"]) == ("3", str(local.data))
        assert task["files"] == ["train.py"]


def test_all_reduce_has_only_workers(local):
    seen = seen_by_tasks(local, 2, strategy="all-reduce")
    assert list(json.loads(seen["worker-1"]["env"]["TF_CONFIG"])["cluster"]) == ["worker"]


def test_independent_workers_get_no_tf_config_even_from_the_shell(local):
    local.env["TF_CONFIG"] = "{}"
    assert "TF_CONFIG" not in seen_by_tasks(local, 2, strategy="independent")["worker-1"]["env"]


def test_a_roles_own_command_replaces_the_common_one(local):
    commands = {"worker": {"command": "python train.py w"}, "parameterServer": {"command": "python train.py p"}}
    arguments = {name: task["argv"] for name, task in seen_by_tasks(local, 4, **commands).items()}
    assert arguments == {"chief-0": [], "ps-0": ["p"], "worker-0": ["w"], "worker-1": ["w"]}


def test_users_text_reaches_the_script_unchanged(local):
    named = {f"V{number}": text for number, text in enumerate(AWKWARD)}
    typed = named | {"z": [1, {"a": True}]}
    command = ["python", "train.py", *AWKWARD]
    task = seen_by_tasks(local, 4, command=command, env=named, hyperparameters=typed, hyperparameterFlags=True)["ps-0"]
    assert task["argv"] == [*AWKWARD, *(f"--{name}={text}" for name, text in named.items()), '--z=[1, {"a": true}]']
    assert named.items() <= task["env"].items()
    assert task["hyperparameters"] == typed


@pytest.mark.parametrize("role", [None, "worker", "parameterServer"])
def test_missing_program_fails_without_a_retry(local, role):
    misspelt = {"command": ["pyhton", "train.py"]}
    local.configure("until('never')", **({role: misspelt} if role else misspelt))
    done = local.run()
    assert (done.returncode, "cannot run 'pyhton'" in done.stdout) == (1, True)
    assert local.run_directory().record["attempts"] == 1


def test_secret_reaches_the_script_and_nothing_else(local):
    script = """
        token = os.environ["TOKEN"]
        for half in (token[:4], token[4:] + f" has {len(token)} characters"):
            os.write(1, half.encode())
            time.sleep(0.2)
        sys.exit(1)
    """
    local.configure(script, secretEnv={"TOKEN": {"secure": "unreadable"}}, backoffLimit=0)
    refused = local.run()
    assert (refused.returncode, "TOKEN is encrypted" in refused.stderr) == (2, True)
    local.env["TOKEN"] = "hunter2!"
    done = local.run()
    assert local.run_directory().record["last_output"] == "[secret] has 8 characters"
    written = [path.read_text(errors="replace") for path in local.data.rglob("*") if path.is_file()]
    assert not [text for text in (done.stdout, done.stderr, *written) if "hunter2" in text]


def test_resume_from_starts_with_a_copy_of_the_checkpoints(local):
    script = """
        (RUN / "checkpoints").mkdir(exist_ok=True)
        with (RUN / "checkpoints/state").open("a") as file:
            file.write("x" * (ROLE == "chief"))
    """
    local.configure(script)
    local.run()
    first = local.run_directory()
    local.configure(resumeFrom=first.path.name)
    assert local.run().returncode == 0
    assert (first.text("checkpoints/state"), local.run_directory().text("checkpoints/state")) == ("x", "xx")

    local.configure(resumeFrom="digits-00000000")
    done = local.run()
    assert (done.returncode, "digits-00000000 has no checkpoints" in done.stdout) == (1, True)


def test_only_workers_see_a_gpu_and_each_its_own(local, tmp_path):
    tools = framework(local, tmp_path, ["GPU"])
    seen = seen_by_tasks(local, 4, env={"PYTHONPATH": str(tools)})
    visible = {name: task["env"]["CUDA_VISIBLE_DEVICES"] for name, task in seen.items()}
    assert visible == {"chief-0": "", "ps-0": "", "worker-0": "0", "worker-1": "1"}


def test_driver_without_a_working_framework_fails_even_a_script_that_ends_first(local, tmp_path):
    tools = framework(local, tmp_path, [])
    with (tools / "tensorflow.py").open("a") as file:  # its import outlasts the chief
        file.write("import os, time\nwhile 'starts.chief-0' not in os.listdir(os.environ['TFEKS_RUN_DIR']):\n")
        file.write("    time.sleep(0.05)\ntime.sleep(1)\n")
    (tools / "sitecustomize.py").write_text("import ctypes\nctypes.CDLL = lambda name: None\n")  # the driver loads
    local.configure("pass", env={"PYTHONPATH": str(tools)})
    done, run = local.run(), local.run_directory()
    assert (done.returncode, run.record["status"], run.record["failures"]) == (1, "failed", 0)
    assert "asked for 1 GPU" in done.stdout
    assert run.starts("chief-0")  # the script did not wait for the check
