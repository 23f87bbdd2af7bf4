"""Sweeps under `tfeks run`, with real launchers."""

import json
import time

import pytest

from tests import environments
from tests.support import REPOSITORY, wait_for
from tfeks.agent.volume import sweeps
from tfeks.agent.volume.spending import Span

pytestmark = pytest.mark.slow
# It reports and then saves, slowly and in place. A trial that is behind goes on only once it has been told to.
SCRIPT = """
    import random
    given = json.loads(Path(os.environ["TFEKS_HYPERPARAMETERS"]).read_text())
    (RUN / "split").write_text(str(random.random()))
    saved = Path("checkpoint.pt")
    for epoch in range(json.loads(saved.read_text()) if saved.exists() else 0, given["epochs"]):
        with saved.open("w") as file:
            if INDEX == 0:
                with (RUN / "metrics.jsonl").open("a") as lines:
                    print(json.dumps({"epoch": epoch, "val_loss": given["x"] / (epoch + 1)}), file=lines)
            time.sleep(0.8 * (given["x"] > 2 and epoch == 1))
            file.write(str(epoch + 1))
        if given["x"] > 2 and epoch == 1:
            until("go on")
    if given["x"] == 1:
        until("go on")
    Path("model.txt").write_text("whole")
"""
KEYS = {"strategy": "independent", "worker": {"replicas": 1}, "hyperparameters": {"epochs": 7}}


def status(local, *words):
    return json.loads(local.in_process("status", "--local", "--json", *words).stdout)


def test_a_pruned_trial_keeps_a_whole_checkpoint_stays_pruned_and_can_be_retried_to_its_end(local):
    local.configure(SCRIPT, **KEYS, sweep={"x": [2, 3, 1.5]}, search={"earlyStop": True})
    done, (first, bad, best) = local.run(), local.run_directories()
    assert done.returncode == 0 and f"{bad.path.name} was pruned: its val_loss of 1.5 at report 2" in done.stdout
    assert [bad.record[key] for key in ("status", "attempts", "failures")] == ["pruned", 1, 0]
    assert (bad.text("outputs/checkpoint.pt"), bad.text("outputs/model.txt")) == ("2", "")
    assert len({run.text("split") for run in (first, bad, best)}) == 1
    found = status(local)
    assert [(run["id"], run["progress"]["done"]) for run in found["runs"]] == [
        (best.path.name, 7),
        (first.path.name, 7),
        (bad.path.name, 2),
    ]
    assert local.in_process("wait", "--local").returncode == 0
    assert "has already been pruned" in local.run().stderr
    assert "name it without --all" in local.in_process("retry", "--local", "digits", "--all").stderr

    (bad.path / "go on").touch()
    local.configure("sys.exit('edited since')")
    assert local.tfeks("retry", "--local", bad.path.name).stdout == f"{bad.path.name} succeeded.\n"
    assert ([row["epoch"] for row in bad.metrics], bad.text("outputs/model.txt")) == (list(range(7)), "whole")
    assert status(local)["sweeps"][0]["states"] == {"succeeded": 3}
    assert "was pruned" in local.tfeks("retry", "--local", bad.path.name, "--from-scratch").stdout
    local.in_process("rm", "--local", found["sweeps"][0]["id"], "--all", "--yes")
    assert (status(local)["runs"], list(local.data.glob(".tfeks/sweeps/*.json"))) == ([], [])


def test_every_independent_worker_of_a_pruned_trial_ends_and_without_early_stop_it_resumes(local):
    keys = KEYS | {"worker": {"replicas": 2}, "sweep": {"x": [2, 3]}}
    local.configure(SCRIPT, **keys, search={"earlyStop": True})
    assert local.run().returncode == 0
    first, bad = local.run_directories()
    assert (bad.record["status"], bad.text("outputs/worker-1/checkpoint.pt")) == ("pruned", "2")
    (bad.path / "go on").touch()
    local.configure(SCRIPT, **keys)
    assert (local.run().returncode, bad.record["status"], first.record["attempts"]) == (0, "succeeded", 1)


def test_other_commands_see_the_trials_that_wait_for_their_turn_and_stop_them_all(local):
    local.configure(SCRIPT, **KEYS, sweep={"x": [1, 2]})
    first, second = local.run_directories()
    with local.start() as training:
        wait_for(lambda: first.path.exists() and status(local)["runs"][0]["progress"], "some progress")
        assert [(run["state"], run["trial"]) for run in status(local)["runs"]] == [
            ("running", {"x": 1}),
            ("waiting", {"x": 2}),
        ]
        stopped = local.in_process("stop", "--local", "digits", "--all")
    assert (stopped.stdout.count("was stopped"), training.returncode, second.path.exists()) == (2, 130, False)
    with local.start():
        first.wait_for_start("worker-0", number=2)
        (first.path / "go on").touch()
        watched = local.in_process("status", "--local", "--watch").stdout
    assert "2 trials (2 succeeded)" in watched and "val_loss, by epoch" in watched


def test_a_trial_that_is_added_later_fails_before_it_trains_if_the_budget_is_spent(local):
    local.configure(SCRIPT, **KEYS, sweep={"x": [2]}, budgetUsd=1)
    assert local.run().returncode == 0
    with sweeps.editing(local.data, status(local)["sweeps"][0]["id"]) as entries:
        ((span,),) = (entry.spans for entry in entries.values())
        assert (span.nodes, span.usd_per_node_hour, abs(span.began - time.time()) < 600) == (1, 0.526, True)
        next(iter(entries.values())).spans = [Span(0, 5400, *span[2:])]  # as if it had run for 90 minutes, long ago
    local.configure(SCRIPT, **KEYS, sweep={"x": [2, 1.5]}, budgetUsd=1)
    done, (_, added) = local.run(), local.run_directories()
    assert (done.returncode, "used its budgetUsd of 1" in done.stdout, added.starts("worker-0")) == (1, True, [])
    local.configure(SCRIPT, **KEYS, sweep={"x": [2, 1.5]}, budgetUsd=2)
    assert (local.run().returncode, added.record["status"]) == (0, "succeeded")


def test_a_live_trial_ends_when_the_others_have_spent_the_budget(local):
    local.configure(SCRIPT, **KEYS, sweep={"x": [1]}, budgetUsd=1, timeouts={"stall": "10s"}, backoffLimit=100)
    run = local.run_directory()
    with local.start():
        run.wait_for_start("worker-0")
        with sweeps.editing(local.data, run.record["sweeps"][0]["id"]) as entries:
            entries["other"] = sweeps.Entry(spans=[Span(0, 7200, 1, 1, 0.526)])
    assert (run.record["status"], "used its budgetUsd" in run.record["reason"]) == ("failed", True)


def test_a_metric_that_nothing_reports_costs_one_trial_and_not_the_whole_sweep(local):
    local.configure(SCRIPT, **KEYS, sweep={"x": [2, 1.5]}, search={"earlyStop": True, "metric": "val_los"})
    done, (first, second) = local.run(), local.run_directories()
    assert (done.returncode, first.record["status"], second.starts("worker-0")) == (1, "succeeded", [])
    assert "Set search.metric to one of: val_loss" in second.record["reason"] in first.record["warnings"][0]


def test_a_run_that_had_succeeded_by_itself_is_ranked_in_a_sweep_that_includes_it(local):
    local.configure(SCRIPT, **KEYS, sweep={"x": [2, 1.5]})
    local.run("--set", "hyperparameters.x=1.5")
    done, (_, alone) = local.run(), local.run_directories()
    assert f"Best: {alone.path.name}, with val_loss=0.2143 at x=1.5." in done.stdout


def test_a_script_that_only_writes_event_files_is_ranked_drawn_and_given_its_progress(local):
    events = str(REPOSITORY / "tests/fixtures/event-files/transformers")
    script = f"import shutil; shutil.copytree({events!r}, 'out/runs/a', copy_function=shutil.copy)"
    local.configure(
        script,
        **KEYS | {"hyperparameters": {"num_train_epochs": 3}},
        sweep={"x": [1]},
        hyperparameterFlags=False,
        secretEnv={"KEY": "samples_per_second"},
    )
    assert local.run().returncode == 0
    (run,), ranking = status(local)["runs"], status(local)["ranking"]
    assert (run["rank"], ranking["metric"], run["metrics"]["eval/accuracy"]) == (1, "eval/accuracy", 0.984375)
    shown = local.in_process("status", "--local", run["id"]).stdout
    assert "epoch 3/3" in shown and "step 24" in shown and "samples_per_second" not in shown


TORCH = """
    import numpy as np, torch
    given = json.loads(Path(os.environ["TFEKS_HYPERPARAMETERS"]).read_text())
    if given["seeded"]:
        torch.manual_seed(1)
    weights = torch.nn.Linear(given["width"], 1).weight[0, 0].item() * given["width"] ** 0.5
    split = torch.utils.data.random_split(range(50), [25, 25])[0].indices
    (RUN / "drawn").write_text(json.dumps([weights, split, np.random.permutation(50).tolist()]))
    if given["seeded"]:
        torch.manual_seed(1)
        torch.nn.Linear(given["width"], 1)
        assert split == torch.randperm(50)[:25].tolist()
"""


@pytest.mark.pytorch
def test_pytorch_trials_share_their_split_but_not_their_weights_and_a_scripts_own_seed_wins(local):
    local.configure(TORCH, **KEYS, sweep={"width": [1, 4], "seeded": [False, True]}, search={"samples": 3, "seed": 1})
    assert local.run(python=environments.python("torch")).returncode == 0
    first, second = (
        json.loads(run.text("drawn")) for run in local.run_directories() if not run.record["trial"]["seeded"]
    )
    assert (first[0] != pytest.approx(second[0]), first[1:]) == (True, second[1:])
