"""`diff`, on local runs."""

import json
import shutil

from tests.support import REPOSITORY


def settings(code, rate, script="train.py"):
    commands = {"worker": ["python", script, f"--rate={rate}"]}
    return {"code": code, "image": "same", "hyperparameters": {"rate": rate}, "commands": commands}


def test_diff_shows_what_differs_and_nothing_else(store, tfeks):
    old = {"same.py": b"1\n", "train.py": b"keep\nold\n", "gone.py": b"x\n"}
    new = {"same.py": b"1\n", "train.py": b"keep\nnew\x1b[2J\n", "blob": b"\0"}
    store("a-1", {"metrics.jsonl": '{"loss": 0.5}'}, old, settings=settings("x", 1))
    store("b-1", {"metrics.jsonl": '{"loss": 0.25, "f1": 1}'}, new, settings=settings("y", 1.0))
    table, *patches = tfeks("diff", "a", "b").split("\n\n")
    assert [row.split() for row in table.splitlines()] == [
        ["a-1", "b-1"],
        ["state", "succeeded", "succeeded"],
        ["hyperparameters.rate", "1", "1.0"],
        ["metrics.loss", "0.5", "0.25"],
        ["metrics.f1", "-", "1"],
    ]
    headings = ["blob: added (large or binary)", "gone.py: removed", "train.py: changed"]
    assert [patch.splitlines()[0] for patch in patches] == headings
    assert patches[-1].endswith(" keep\n-old\n+new\n")
    assert json.loads(tfeks("diff", "a", "b", "--json"))["settings"]["code"] == ["x", "y"]


def test_diff_shows_a_command_that_differs_in_more_than_its_flags(store, client):
    store("a", settings=settings("x", 1))
    store("b", settings=settings("x", 2, "other.py"))
    found = client.diff("a", "b")
    assert (list(found.settings), found.problems) == (["commands.worker", "hyperparameters.rate"], [])


def test_diff_never_takes_code_that_it_cannot_read_for_the_same(data, store, client):
    shutil.copytree(REPOSITORY / "tests/fixtures/released/data", data, dirs_exist_ok=True)
    store("a", code={"train.py": b""}, settings=settings("x", 1))
    store("damaged", {"source.tar.gz": "text"}, settings=settings("y", 1))
    store("empty")
    for run, words in (("released", "no source.tar.gz"), ("damaged", "is damaged"), ("empty", "no settings")):
        assert words in client.diff(run, "a").problems[0]


def test_large_files_with_changes_all_over_get_a_patch(store, client):
    lines = [b"%d\n" % (number % 997) for number in range(250_000)]
    changed = [b"new\n" if number % 100 == 50 else each for number, each in enumerate(lines)]
    for run, text in (("a", lines), ("b", changed)):
        store(run, code={"rows.txt": b"".join(text)}, settings={"code": run})
    (change,) = client.diff("a", "b").code
    assert change.patch.startswith("--- a/rows.txt\n+++ b/rows.txt\n@@ -48,7 +48,7 @@\n")
    assert change.patch.count("\n+new\n") == 2500
