"""A wrong result is never a success, and a ranking describes the saved model."""

import json
import re

import pytest

from tests import environments
from tests.support import wait_for

pytestmark = pytest.mark.slow
ONE = {"strategy": "independent", "worker": {"replicas": 1}}
LATE = """
    Path("shard").write_text(TASK)
    if INDEX:
        while Path("/proc", str(until("starts.worker-0") or (RUN / "starts.worker-0").read_text().strip())).exists():
            time.sleep(0.05)
        time.sleep(1.5)
"""


def statuses(local):
    return json.loads(local.tfeks("status", "--local", "--json").stdout)["runs"]


@pytest.mark.parametrize(("policy", "status"), [(None, 1), ("Lead", 0), ("AllWorkers", 1)])
@pytest.mark.parametrize(
    ("ending", "finish", "words"),
    [
        ("sys.exit(3)", "10m", "worker-1 exited with status 3 after worker-0 had finished"),
        ("while True: pass", "3s", "worker-1 was still at work"),
    ],
    ids=["fails", "is cut off"],
)
def test_a_worker_that_ends_badly_after_the_lead(local, ending, finish, words, policy, status):
    retries = {"backoffLimit": 0 if "exit" in ending else 3}  # none could help a worker that needs more time
    policy = {"successPolicy": policy} if policy else {}
    local.configure(f"{LATE}        {ending}", strategy="all-reduce", timeouts={"finish": finish}, **retries, **policy)
    done, run = local.run(), local.run_directory()
    assert (done.returncode, run.record["attempts"], run.text("outputs/worker-1/shard")) == (status, 1, "worker-1")
    assert words in (run.record["reason"] if status else str(run.record["warnings"]))
    assert words in done.stdout + done.stderr


TRAINS_ALONE = {
    "default": """
        import keras, numpy as np
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        Path("begun").write_text(TASK)
        model.fit(np.ones((8, 2)), np.ones(8), epochs=10**9, verbose=0)
    """,
    "torch": """
        import torch
        weight = torch.ones(1, requires_grad=True)
        Path("begun").write_text(TASK)
        while True:
            weight.sum().backward()
            time.sleep(0.01)
    """,
}


@pytest.mark.parametrize(
    ("environment", "strategy", "advice"),
    [
        ("default", "all-reduce", "strategy: keras"),
        pytest.param("torch", "pytorch", "strategy: independent", marks=pytest.mark.pytorch),
    ],
)
def test_tasks_that_train_without_connecting_fail_long_before_their_end(local, environment, strategy, advice):
    local.configure(TRAINS_ALONE[environment], strategy=strategy, timeouts={"total": "100s"})
    done, run = local.run(python=environments.python(environment)), local.run_directory()
    assert (done.returncode, run.record["attempts"]) == (1, 1)
    assert "never connected" in done.stdout and advice in done.stdout
    assert (run.text("outputs/begun"), run.text("outputs/worker-1/begun")) == ("worker-0", "worker-1")


# The connection is reset, so that Linux forgets it at once.
MEETS = """
    import socket, struct, {module}
    host, port = json.loads(os.environ["TF_CONFIG"])["cluster"]["worker"][0].split(":")
    if INDEX == 0:
        server = socket.create_server((host, int(port) if {own_port} else 0))
        (RUN / "port.partial").write_text(str(server.getsockname()[1]))
        (RUN / "port.partial").rename(RUN / "port")
    if INDEX == {dialler}:
        until("port")
        with socket.create_connection((host, int((RUN / "port").read_text()))) as peer:
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        (RUN / "met").touch()
    until("met")
"""


@pytest.mark.parametrize("module", ["torch", "json"])
@pytest.mark.parametrize(("dialler", "own_port"), [(1, True), (1, False), (0, False)])
def test_the_shortest_connection_counts_and_only_a_framework_that_has_none_fails(local, module, dialler, own_port):
    local.configure(MEETS.format(module=module, dialler=dialler, own_port=own_port), strategy="all-reduce")
    (local.source / "torch.py").touch()
    done, run = local.run(), local.run_directory()
    assert (done.returncode, run.record["attempts"]) == (int(not dialler and module == "torch"), 1)
    told = [done.stdout + done.stderr, local.tfeks("status", "--local").stdout]
    assert ["never connected" in text and "strategy: keras" in text for text in told] == [not dialler] * 2


@pytest.mark.parametrize(
    ("last", "status"),
    [('"loss": NaN', 1), ('"val_loss": Infinity', 1), ('"loss": nan', 1), ('"loss": 0.5, "best_loss": Infinity', 0)],
)
def test_a_last_loss_that_is_not_finite_fails_the_run_without_a_retry(local, last, status):
    lines = f'{{"loss": NaN}}\n{{"loss": 1}}\n{{{last}}}\n{{"accuracy": 0.1}}\n'
    local.configure(f"(RUN / 'metrics.jsonl').write_text({lines!r}); Path('model.pt').write_text('w')", **ONE)
    done, run = local.run(), local.run_directory()
    assert (done.returncode, run.record["attempts"], run.text("outputs/model.pt")) == (status, 1, "w")
    assert ("diverged" in done.stdout) == bool(status)


def test_a_trial_that_diverged_does_not_win(local):
    script = """
        diverges = json.loads(Path(os.environ["TFEKS_HYPERPARAMETERS"]).read_text())["rate"] == 2
        lines = [{"val_accuracy": 0.6 + diverges / 10, "loss": 0.5}, *[{"loss": float("nan")}] * diverges]
        (RUN / "metrics.jsonl").write_text("".join(json.dumps(line) + "\\n" for line in lines))
    """
    local.configure(script, **ONE, sweep={"rate": [1, 2]})
    assert local.run().returncode == 1
    found = [(run["trial"]["rate"], run["state"], run["rank"]) for run in statuses(local)]
    assert found == [(1, "succeeded", 1), (2, "failed", None)]


FITS = """
    import keras, numpy as np
    way = json.loads(Path(os.environ["TFEKS_HYPERPARAMETERS"]).read_text())["way"]
    keras.utils.set_random_seed(0)
    x = np.random.normal(size=(300, 20)).astype("float32")
    y = (x[:, :3].sum(1) + np.random.normal(0, 0.8, 300) > 0).astype("float32")
    model = keras.Sequential([keras.Input((20,)), keras.layers.Dense(64, "relu"), keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(np.nan if way == "diverges" else 0.05, use_ema=way == "averages"), "bce")
    callbacks = {
        "stops early": [keras.callbacks.EarlyStopping(patience=5, restore_best_weights=True)],
        "loads": [keras.callbacks.ModelCheckpoint("best.weights.h5", save_best_only=True, save_weights_only=True)],
    }
    held_out = x[100:], y[100:]
    model.fit(x[:100], y[:100], 200, 10, verbose=0, validation_data=held_out, callbacks=callbacks.get(way))
    if way == "loads":
        model.load_weights("best.weights.h5")
    print("saved", model.evaluate(*held_out, batch_size=200, verbose=0), "last", model.history.history["val_loss"][-1])
"""


@pytest.mark.parametrize(("environment", "workers"), [("default", 1), ("tensorflow-newest", 2)])
def test_keras_trials_are_ranked_by_the_weights_that_were_saved(local, environment, workers):
    ways = ["stops early", "loads", "averages", "diverges"]
    local.configure(FITS, strategy="keras", worker={"replicas": workers}, sweep={"way": ways})
    assert local.run(python=environments.python(environment)).returncode == 1
    shown = {run["id"]: run for run in statuses(local)}
    *sound, diverged = local.run_directories()
    for run in sound:
        saved, last = map(float, re.search(r"saved (\S+) last (\S+)", run.log("worker-0")).groups())
        assert shown[run.path.name]["metrics"]["val_loss"] == pytest.approx(saved, rel=1e-4)
        assert saved != pytest.approx(last, rel=1e-3)
    assert (diverged.record["status"], diverged.record["attempts"]) == ("failed", 1)


@pytest.mark.parametrize(
    "training",
    [
        {"shell": True, "command": "python train.py | tee log"},
        {"command": ["sh", "-c", "python train.py 2>&1 | cat"]},
        {"setup": "python -c 'exit(3)' | cat", "command": "true"},
    ],
    ids=["shell", "own shell", "setup"],
)
def test_a_failure_before_a_pipe_fails_the_run(local, training):
    local.configure("sys.exit(3)", **ONE, **training, backoffLimit=0)
    done = local.run()
    assert (done.returncode, "exited with status 3" in done.stdout) == (1, True)


def test_text_with_a_pipe_still_means_what_it_does_in_sh(local):
    local.configure("pass", **ONE, shell=True, command="echo 'a\\tb' | cat; false | cat || echo $0")
    assert local.run().returncode == 0
    assert local.run_directory().log("worker-0").split("\n")[1:3] == ["a\tb", "sh"]


def test_a_secret_in_the_metrics_is_masked_in_every_output(local):
    script = """
        token = os.environ["TOKEN"]
        row = {"loss": 0.25, "key": f"Bearer {token}", token: 1, "pin": os.environ["PIN"]}
        (RUN / "metrics.jsonl").write_text(json.dumps(row) + "\\n")
        until("finish")
    """
    local.configure(script, **ONE, secretEnv={"TOKEN": 'QQ-"token"', "PIN": "QQ7"})
    run, process = local.run_directory(), local.start(capture=True)
    name = run.path.name

    def outputs():
        commands = (["status"], ["status", name], ["status", "--json"], ["diff", name, name], ["logs"])
        return "".join(local.tfeks(*command, "--local").stdout for command in commands)

    try:
        live = wait_for(lambda: "0.25" in (text := outputs()) and text)
    finally:
        (run.path / "finish").touch()
    ended = process.communicate()[0] + outputs() + local.tfeks("wait", "--local", "--json").stdout
    assert [("Bearer [secret]" in text, "QQ" in text) for text in (live, ended)] == [(True, False)] * 2
    assert (run.metrics[0]["loss"], "QQ" in run.text("metrics.jsonl")) == (0.25, False)
