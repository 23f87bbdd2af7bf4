"""Sweeps in `status`, and the commands' `--all`, on stored local runs."""

import json
import re
import shutil
import subprocess

import pytest

from tests.backends.support import store_run
from tests.cluster.commands import get
from tests.support import REPOSITORY, TFEKS, wait_for
from tfeks.backends.local import lock
from tfeks.backends.local.backend import LocalBackend
from tfeks.cli.screen import Screen
from tfeks.client import Client
from tfeks.text import plain


@pytest.fixture
def store(local):
    def make(run, sweep, scores, status="succeeded", metric="val_loss", **more):
        rows = "".join(json.dumps({"epoch": epoch, metric: each}) + "\n" for epoch, each in enumerate(scores, 1))
        named = {"sweeps": [{"id": f"a-sweep-{sweep}", "keys": ["x"]} | more.pop("search", {})]} if sweep else {}
        record = {"status": status, "trial": {"x": run}, "seconds": 600 * len(scores), "usd_per_hour": 6, "attempts": 1}
        store_run(local.data, run, {"metrics.jsonl": rows}, **record | {"created": f"202{sweep}-01-01"} | named | more)

    return make


@pytest.fixture
def two_sweeps(store):
    store("a-1", 1, [3, 2, 1.5, 1])
    store("a-2", 1, [4, 0.5], "pruned", reason="it fell behind")
    store("a-3", 1, [3, 2, 1, 0.8])
    for run, score in (("a-4", 7), ("a-5", 9)):
        store(run, 2, [5, score], metric="score", search={"metric": "score", "mode": "max"})


def shown(local, *words, status=0):
    done = local.in_process(words[0], "--local", *words[1:])
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def test_each_sweep_has_its_own_ranking_its_best_trial_and_what_pruning_saved(local, two_sweeps):
    found = json.loads(shown(local, "status", "--json"))
    assert [(run["id"], run["rank"]) for run in found["runs"]] == [
        *(("a-5", 1), ("a-4", 2)),
        *(("a-3", 1), ("a-1", 2), ("a-2", 3)),  # the pruned one has the lowest loss, and no model
    ]
    assert [(each["best"], each["saved_seconds"], each["saved_usd"]) for each in found["sweeps"]] == [
        ("a-5", None, None),
        ("a-3", 1200, 2),
    ]
    text = shown(local, "status")
    assert "Sweep a-sweep-1: 3 trials (2 succeeded, 1 pruned); $10.00.\nBest: a-3, with val_loss=0.8 at x=a-3." in text
    assert "saved about 17% of the trials' time: 20m, $2.00." in text


def test_a_sweep_with_no_success_has_no_best_trial(local, store):
    store("a-1", 1, [1], "pruned")
    store("a-2", 1, [0.5], "failed")
    assert "Best" not in shown(local, "status")


def test_a_trial_of_an_earlier_release_joins_the_sweep_that_has_its_settings(local, store):
    for run, sweep, code in (("a-1", 1, "same"), ("a-2", 0, "same"), ("a-3", 0, "other")):
        store(run, sweep, [1], settings={"code": code})
    assert [each["trials"] for each in json.loads(shown(local, "status", "--json"))["sweeps"]] == [
        ["a-1", "a-2"],
        ["a-3"],
    ]


def test_a_sweeps_curves_stand_side_by_side_on_one_scale(local, two_sweeps):
    local.env["COLUMNS"] = "100"
    lines = shown(local, "status", "a-sweep-1").partition("val_loss, by epoch:\n\n")[2].splitlines()
    assert lines[0].split() == ["a-3", "a-1", "a-2"]
    assert [re.findall(r"(\S+)│", lines[row]) for row in (1, 5)] == [["4"] * 3, ["0.5"] * 3]
    # Only the pruned trial begins at the top, and it ends a third of the way along.
    assert [bool(panel[:2].strip()) for panel in lines[1].split("│")[1:]] == [False, False, True]
    assert max(len(row.rpartition("│")[2].rstrip()) for row in lines[1:6]) in (8, 9)


@pytest.mark.parametrize("scores", [[1, 1], [1e-299, 1e299], [1, float("nan"), 2], [-1, "\x1b[2J", 1, None]])
def test_any_curve_can_be_drawn(local, store, scores):
    store("a-1", 1, [*scores, 1], metric="[bold]\x1b[2J")
    text = shown(local, "status", "a-1")
    assert "│" in text and text.replace("\n", "").isprintable()


def test_all_takes_a_sweep_by_its_id_and_runs_by_their_beginning(local, two_sweeps):
    assert "add --all" in shown(local, "wait", "a-", status=2) and "add --all" in shown(
        local, "rm", "a-sweep-1", status=2
    )
    assert "2 sweeps begin with" in shown(local, "wait", "a-sweep", "--all", status=2)
    assert "there is no run" in shown(local, "rm", "", "--all", "--yes", status=2)
    assert "a-2 was pruned: it fell behind." in shown(local, "wait", "a-", "--all")
    shown(local, "fetch", "a-sweep-2", "--all")
    assert sorted(path.name for path in local.directory.glob("results/a-*")) == ["a-4", "a-5"]
    assert "2 of a (succeeded), 1 of a (pruned)" in shown(local, "rm", "a-sweep-1", "--all", status=2)
    with lock.claim(local.data, "a-3"):
        assert "nothing was deleted" in shown(local, "rm", "a-sweep-1", "--all", "--yes", status=1)
    assert len(list(local.data.glob("runs/*"))) == 5
    shown(local, "rm", "a-sweep-1", "--all", "--yes")
    assert sorted(path.name for path in local.data.glob("runs/*")) == ["a-4", "a-5"]


def test_mine_keeps_the_callers_runs_and_pulumis(local, store, monkeypatch):
    for run, owner in (("a-1", "ada"), ("a-2", "bob"), ("a-3", None)):
        store(run, 1, [1], owner=owner)
    monkeypatch.setattr(LocalBackend, "user", lambda _: "ada")
    assert sorted(run["id"] for run in json.loads(shown(local, "status", "--mine", "--json"))["runs"]) == ["a-1", "a-3"]


def test_watch_reads_again_only_what_is_live_and_ends_with_it(local, two_sweeps, store, monkeypatch):
    monkeypatch.setattr("tfeks.backends.following.POLL_SECONDS", 0)
    store("a-6", 1, [1], "running")
    with lock.claim(local.data, "a-6"):
        statuses = Client(local.directory, local=True).watch("a-sweep-1")
        assert next(statuses).sweeps[0].best == "a-3"
        store("a-6", 1, [0.1])
        store("a-1", 1, [0.01])
    assert [status.sweeps[0].best for status in statuses] == ["a-6"]


def test_on_a_terminal_watch_fits_a_large_sweep_with_its_live_trial_and_its_curve(local, store, two_sweeps):
    for number in range(60):
        store(f"b-{number}", 3, [2, 1], "running" if number == 59 else "succeeded")
    with lock.claim(local.data, "b-59"), Client(local.directory, local=True) as client:
        lines = [*map(plain, Screen(client, False, True, None).lines(client.status(), height=30))]
    assert len(lines) <= 30 and "... and 48 more" in lines and not any("a-sweep-1" in text for text in lines)
    assert [text.split()[0] for text in lines if "b-59" in text] == ["60", "b-59"]


@pytest.mark.slow
def test_tensorboard_shows_local_runs_and_does_not_outlive_its_command(local):
    for run in ("a-1", "b-1"):
        shutil.copytree(REPOSITORY / "tests/fixtures/event-files/lightning", local.data / "runs" / run / "outputs")
    command = [*TFEKS, "tensorboard", "a-", "--local", "--port", "0"]
    with subprocess.Popen(command, cwd=local.directory, env=local.env, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            tags = wait_for(lambda: json.loads(get(f"{url}data/plugin/scalars/tags")))
        finally:
            process.kill()
    assert {run: "val_loss" in names for run, names in tags.items()} == {"a-1/outputs": True}
    wait_for(lambda: not local.processes(), "TensorBoard to end", timeout=30)
