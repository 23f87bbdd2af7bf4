"""`tfeks status --local`, which shares its reading, ranking and printing with the cluster's."""

import json
from datetime import datetime, timedelta, timezone

import pytest
from typer.testing import CliRunner

from tfeks.backends.status import RunStatus
from tfeks.cli.common import LOCAL_DATA
from tfeks.cli.main import application
from tfeks.cli.report import age, details, table
from tfeks.errors import UsageError


@pytest.fixture
def store(tmp_path):
    def make(run, metrics="", **record):
        folder = tmp_path / LOCAL_DATA / "runs" / run
        folder.mkdir(parents=True)
        (folder / "run.json").write_text(json.dumps({"format": 1, "status": "succeeded", "attempts": 1} | record))
        (folder / "metrics.jsonl").write_text(metrics if isinstance(metrics, str) else json.dumps(metrics))
        return folder

    return make


@pytest.fixture
def status(tmp_path):
    (tmp_path / "Pulumi.yaml").write_text("name: tfeks\nruntime: python\n")

    def invoke(*options):
        arguments = ["status", "--local", "-C", str(tmp_path), *options]
        result = CliRunner().invoke(application(("status",)), arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        if "--json" in options:
            return json.loads(result.stdout, parse_constant=pytest.fail)["runs"]
        return result.stdout

    return invoke


def test_a_row_has_state_attempts_age_and_latest_metrics(store, status):
    created = (datetime.now(timezone.utc) - timedelta(hours=3)).isoformat()
    store("digits-0a", '{"step": 1, "accuracy": 0.1}\n{"step": 600, "accuracy": 0.98}\n', attempts=2, created=created)
    assert status().splitlines()[1].split() == ["digits-0a", "succeeded", "2", "3h", "step=600", "accuracy=0.98"]


def test_metrics_survive_a_huge_file_a_torn_line_and_nan(store, status):
    lines = '{"step": 0, "early": 1}\n' + '{"step": 1, "loss": 2}\n' * 50_000
    store("a", lines + '{"accuracy": 0.5}\n[1]\n{"step": 9, "loss": NaN}\n{"step": 10, "lo')
    assert status("--json")[0]["metrics"] == {"step": 9, "loss": "nan", "accuracy": 0.5}


@pytest.fixture
def sweep(store):
    for run, accuracy, loss in (("a", 0.7, 0.1), ("b", 0.9, 0.3), ("c", 0.8, 0.2), ("nan", float("nan"), float("nan"))):
        store(run, {"accuracy": accuracy, "loss": loss}, trial={"rate": run})
    store("plain", {"accuracy": 0.99})


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ([], ["b", "c", "a"]),
        (["--metric", "loss"], ["a", "c", "b"]),
        (["--metric", "loss", "--descending"], ["b", "c", "a"]),
        (["--metric", "accuracy"], ["plain", "b", "c", "a"]),
    ],
)
def test_trials_are_ranked_best_first_and_nan_is_never_best(sweep, status, options, order):
    found = status("--json", *options)
    assert [(run["rank"], run["id"]) for run in found[: len(order)]] == list(enumerate(order, 1))
    assert {run["rank"] for run in found[len(order) :]} == {None}
    assert status(*options).splitlines()[1].split()[:2] == ["1", order[0]]


def test_an_unknown_metric_is_refused_with_the_known_ones(sweep, status):
    with pytest.raises(UsageError, match="accuracy, loss"):
        status("--metric", "acuracy")


@pytest.mark.parametrize(
    ("content", "words"),
    [('{"format": 2}', "Upgrade tfeks"), ('{"form', "not valid JSON"), ("[]", "not one that tfeks wrote")],
)
def test_a_bad_record_is_reported_and_hides_no_other_run(store, status, content, words):
    store("good")
    (store("bad") / "run.json").write_text(content)
    assert {run["id"]: run["state"] for run in status("--json")} == {"good": "succeeded", "bad": "unknown"}
    assert words in status()


def test_fields_of_the_wrong_type_are_left_out(store, status):
    store("a", attempts="many", created=7, trial=[1], settings="none")
    assert status().splitlines()[1].split() == ["a", "succeeded", "-", "-"]


def test_a_run_stopped_from_outside_is_not_shown_as_failed(store, status):
    store("stopped", status="failed", interrupted=True)
    store("failed", status="failed", interrupted=False)
    assert all(run["state"] == run["id"] for run in status("--json"))


def test_user_text_stays_text(store, status):
    hostile = "[bold]x[/red]\x1b[2J\x07\ud800"
    store("a", {hostile: hostile}, status="failed", reason=hostile, last_output=hostile, trial={hostile: hostile})
    for text in (status(), status("a")):
        assert "[bold]x[/red]" in text
        assert text.replace("\n", "").isprintable()


def test_a_run_is_named_by_its_id_or_a_unique_beginning(store, status):
    for run in ("digits-1a", "digits-1ab", "digits-2b"):
        store(run)
    assert [status(name, "--json")[0]["id"] for name in ("digits-1a", "digits-2")] == ["digits-1a", "digits-2b"]
    with pytest.raises(UsageError, match="2 runs begin with digits-1"):
        status("digits-1")
    with pytest.raises(UsageError, match=r"no run digitz-2b\. Did you mean digits-2b"):
        status("digitz-2b")


def test_data_names_another_folder(store, status, tmp_path):
    store("a")
    (tmp_path / LOCAL_DATA).rename(tmp_path / "elsewhere")
    assert "No runs yet" in status()
    assert status("--json", "--data", "elsewhere")[0]["id"] == "a"


@pytest.mark.parametrize(("seconds", "shown"), [(-99, "0s"), (1800, "30m"), (7 * 3600, "7h"), (5 * 86400, "5d")])
def test_age_has_one_unit(seconds, shown):
    assert age((datetime.now(timezone.utc) - timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")) == shown


def test_warnings_and_the_commit_are_shown(store, status):
    git = {"commit": "0123456789abcdef", "dirty": True}
    store("a", warnings=["no checkpoint was written", 7], git=git)
    assert "a: warning: no checkpoint was written." in status()
    assert "no checkpoint was written" in status("a")
    assert "0123456789abcdef, with uncommitted changes" in status("a")
    assert [(run["warnings"], run["git"]) for run in status("--json")] == [(["no checkpoint was written"], git)]


def test_a_failed_or_stopped_trial_ranks_below_every_finished_one(sweep, store, status):
    store("failed", {"accuracy": 0.95}, trial={"rate": 1}, status="failed")
    store("stopped", {"accuracy": 0.97}, trial={"rate": 2}, status="failed", interrupted=True)
    assert [run["id"] for run in status("--json") if run["rank"]] == ["b", "c", "a", "stopped", "failed"]


def test_owner_cost_and_who_stopped_it_are_shown(store, status):
    store("a", owner="ana", usd_per_hour=3, seconds=5400, status="failed", interrupted=True, reason="stopped by bo")
    store("b", owner=None, usd_per_hour=None, seconds=10)
    found = {run["id"]: (run["owner"], run["cost_usd"], run["queue_position"]) for run in status("--json")}
    assert found == {"a": ("ana", 4.5, None), "b": (None, None, None)}
    for text in (status(), status("a")):
        assert all(words in text for words in ("ana", "$4.50", "stopped by bo."))


def test_the_place_in_the_queue_is_shown():
    run = RunStatus("a", "waiting", queue_position=7)
    assert [row.split()[2] for row in table([run], None)] == ["QUEUE", "7"]
    assert "Place in queue:  7" in details(run)
