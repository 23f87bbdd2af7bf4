"""run.json as a type, and the end that a Job adds to it."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support import REPOSITORY
from tfeks.agent import record
from tfeks.agent.record import RunRecord
from tfeks.agent.volume import earlier, metrics
from tfeks.agent.volume.work import WorkFolder

T1, T2, T3 = (f"2026-01-0{day}T00:00:00+00:00" for day in (1, 2, 3))
ENDING = {"status": "failed", "reason": "out of time", "submission": "job", "submitted": T2, "created": T2}


@pytest.mark.parametrize(
    "path", sorted(REPOSITORY.glob("tests/fixtures/released/**/run.json")), ids=lambda p: p.parent.name
)
def test_every_field_of_a_released_record_is_written_back_and_so_is_a_later_one(path):
    stored = json.loads(path.read_text()) | {"new": [1]}
    assert stored.items() <= RunRecord.of(stored).as_json().items()


@pytest.mark.parametrize(
    ("before", "reason"),
    [
        (None, "out of time"),
        (RunRecord(status="running", submission="job", started=T2), "out of time"),
        (RunRecord(status="failed", reason="evicted", interrupted=True, submission="job", started=T2), "out of time"),
        (RunRecord(status="failed", reason="a bug", submission="job", started=T2), "a bug"),
        (RunRecord(status="failed", reason="a bug", submission="earlier", started=T1), "out of time"),
        (RunRecord(status="failed", reason="a bug", submission="later", started=T3), "a bug"),
        (RunRecord(status="running", submission="later", started=T3), ""),
        (RunRecord(status="succeeded", reason="done", submission="earlier", started=T1), "done"),
    ],
)
def test_a_jobs_end_overrules_only_what_no_launcher_has_decided_since(before, reason):
    after = record.ended(before, ENDING)
    assert after.reason == reason
    assert record.ended(after, ENDING) == after


@pytest.mark.parametrize("cut_after", range(4))
def test_starting_over_is_never_a_success_halfway_and_the_next_call_completes_it(tmp_path, monkeypatch, cut_after):
    run_dir, renames = tmp_path / "runs/a", []
    old = RunRecord("a", "succeeded", submission="job", started=T1, settings={"code": "x"})
    record.write(run_dir, old)
    folder = WorkFolder(run_dir, "worker-0")
    folder.write_note({"place": "", "given": {}, "moved": []})
    for path in (run_dir / "model/w", run_dir / "checkpoints/c", folder.root / "home/code/ckpt"):
        path.parent.mkdir(parents=True)
        path.write_text("old")

    def rename(path, target, plain=Path.rename):
        renames.append(path)
        if len(renames) == cut_after + 1:
            raise KeyboardInterrupt
        return plain(path, target)

    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(KeyboardInterrupt):
        earlier.set_aside(run_dir, old)
    assert record.read(run_dir).status == "failed"
    new = earlier.set_aside(run_dir, record.read(run_dir))
    (kept,) = (run_dir / "earlier").iterdir()
    assert [(kept / name).read_text() for name in ("model/w", "checkpoints/c", "outputs/ckpt")] == ["old"] * 3
    assert replace(record.read(kept), updated=None) == replace(old, updated=None)
    assert (sorted(path.name for path in run_dir.iterdir()), folder.root.exists()) == (["earlier", "run.json"], False)
    assert (new.settings, new.starting_over, record.ended(new, ENDING) == new) == (old.settings, None, True)


def test_the_figures_of_an_earlier_keras_model_do_not_stand_for_a_later_one(tmp_path):
    rows = [{"fit": 1, "epoch": 1, "val_loss": "nan"}, {"test": 1}, {"fit": 2, "epoch": 1, "loss": 2}]
    (tmp_path / "metrics").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert metrics.latest(tmp_path / "metrics") == {"test": 1, "fit": 2, "epoch": 1, "loss": 2}
