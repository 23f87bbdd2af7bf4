"""Curves, TensorBoard's files and progress, as a launcher reads them."""

import json
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import REPOSITORY, write_files
from tfeks.agent.coordinator import event_files, progress
from tfeks.agent.volume import curves, metrics

# Written by transformers 5.27, Lightning 2.6 and Keras 3.10. The figures below are those that each also printed.
EVENTS = REPOSITORY / "tests/fixtures/event-files"


def curves_of(rows):
    curves.add_rows(found := {}, rows)
    return found


def values(curve):
    return [point.value for point in curve.points]


@pytest.mark.parametrize(
    ("writer", "metric", "expected"),
    [
        ("transformers", "eval/accuracy", [0.9375, 0.984375, 0.984375]),
        ("lightning", "val_loss", [0.1948]),
        ("keras", "val_loss", [0.7335852, 0.6611351, 0.5964919]),
    ],
)
def test_a_frameworks_event_files_give_its_own_figures_and_the_metric_to_rank_by(writer, metric, expected):
    found = curves_of(
        row for path in event_files.find([EVENTS / writer], 0) for row in event_files.EventFile(path).new_rows()
    )
    assert (metrics.preferred(found), len(found[metric])) == (metric, 3)
    assert values(found[metric])[-len(expected) :] == pytest.approx(expected, abs=1e-4)
    assert not any(word in name for name in found for word in ("hp_metric", "histogram", "iterations", "args"))


def test_an_event_file_that_grows_byte_by_byte_gives_each_row_once(tmp_path):
    whole, path = EVENTS / "lightning/events.out.tfevents.1", tmp_path / "growing"
    file, rows = event_files.EventFile(path), []
    for size in range(whole.stat().st_size + 1):
        path.write_bytes(whole.read_bytes()[:size])
        rows += file.new_rows()
    assert rows == event_files.EventFile(whole).new_rows() != []


@given(st.integers(0, 900), st.binary(min_size=1, max_size=12))
def test_a_damaged_event_file_raises_nothing(tmp_path, at, damage):
    content = (EVENTS / "lightning/events.out.tfevents.1").read_bytes()
    (tmp_path / "damaged").write_bytes(content[:at] + damage + content[at + len(damage) :])
    json.dumps(
        {
            name: curve.as_json()
            for name, curve in curves_of(event_files.EventFile(tmp_path / "damaged").new_rows()).items()
        },
        allow_nan=False,
    )


def test_event_files_are_found_beside_a_large_dataset_and_those_that_came_with_the_code_are_not(tmp_path):
    write_files(tmp_path, {f"home/code/data/class-{number}/picture": "" for number in range(400)})
    for name in ("outputs/2026-01-01/12-00-00/tensorboard/version_0", "runs/committed"):
        shutil.copytree(EVENTS / "lightning", tmp_path / "home/code" / name, copy_function=shutil.copy)
    os.utime(tmp_path / "home/code/runs/committed/events.out.tfevents.1", (0, 0))
    assert [path.parent.name for path in event_files.find([tmp_path], 1)] == ["version_0"]


def test_lines_are_followed_through_a_torn_line_a_rewrite_and_a_restart(tmp_path):
    path = tmp_path / "metrics.jsonl"
    lines = curves.Lines(path)

    def after(text):
        path.write_text(text)
        while lines.read():
            pass
        return values(lines.curves["a"])

    first = '{"epoch": 0, "a": 1}\r\n[]\nnot JSON\n{"epoch": 1, "a": 2}\n'
    assert after(first + '{"epoch": 2, "a"') == [1, 2]
    assert after(first + '{"epoch": 2, "a": 3}\n{"epoch": 1, "a": 4}\n') == [1, 4]
    assert after('{"a": 5}\n' * 20) == [5] * 20


def test_a_long_curve_stays_small_and_keeps_its_rungs_and_its_ends():
    curve = curves_of({"step": step, "a": step} for step in range(1, 100_001))["a"]
    assert (len(curve), len(curve.points) < 400, values(curve)[0]) == (100_000, True, 1)
    assert curve.at_rungs() == [rung for rung in curves.RUNGS if rung <= 100_000]


@pytest.mark.parametrize(
    ("command", "hyperparameters", "rows", "expected"),
    [
        ("", {"epochs": 10}, [{"epoch": 1}, {"epoch": 2}], (2, 10, "epoch")),
        ("", {"num_epochs": 10}, [{"epoch": 0}, {"epoch": 1}], (2, 10, "epoch")),
        ("a.py --num_train_epochs 3", {}, [{"train/epoch": 0.5}], (0.5, 3, "epoch")),
        ("a.py trainer.max_epochs=4", {}, [{"epoch": 0}], (1, 4, "epoch")),
        ("", {}, [{"step": 30, "total_steps": 120}], (30, 120, "step")),
        ("", {"epochs": 100, "max_steps": 50}, [{"epoch": 1, "step": 25}], (25, 50, "step")),
        ("", {"warmup_steps": 50, "steps_per_epoch": 50, "max_steps": -1}, [{"step": 25}], None),
        ("", {"epochs": [1, 2], "steps": "many"}, [{"epoch": 1, "step": 1}], None),
        ("", {"steps": 10}, [{"step": 11}], None),
    ],
)
def test_progress_is_told_only_where_the_end_is_known(command, hyperparameters, rows, expected):
    settings = {"commands": {"worker": command.split()}, "hyperparameters": hyperparameters}
    assert progress.position(settings, curves_of(rows)) == expected


def test_time_left_leaves_out_the_start_and_what_a_resumed_run_had_done():
    pace = progress.Pace()
    ends = [
        pace.ends(progress.Position(done, 10, "epoch"), now) for done, now in ((5, 0), (6, 100), (6, 105), (7, 110))
    ]
    assert ends == [None, None, None, 140]
