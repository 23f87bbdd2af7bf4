"""A value keeps the type and the spelling that it was written with, and a run that was right keeps its id."""

import json

import pytest

from tests.config import projects
from tfeks.backends.status import RunStatus
from tfeks.backends.sweeps import same_sweep
from tfeks.config import overrides, stackfile

READS = "import os, sys\nprint(open(os.environ['TFEKS_HYPERPARAMETERS']).read(), sys.argv)"
TYPED = """
    import argparse
    p = argparse.ArgumentParser()
    p.add_argument("--decay", type=float)
    p.add_argument("--steps", type=int)
    p.add_argument("--sizes", type=float, nargs="+")
    p.add_argument("--amp", action="store_true")
    p.add_argument("--version")
    p.parse_args()
"""


@pytest.mark.parametrize(
    ("written", "in_file", "word"),
    [
        ("1.0", "1.0", "1.0"),
        ("'1.0'", "1.0", "1.0"),
        ("1.10", "1.1", "1.10"),
        ("'1.10'", '"1.10"', "1.10"),
        ("'1234e56'", '"1234e56"', "1234e56"),
        ("'007'", '"007"', "007"),
        ("010", '"010"', "010"),
        ("1e20", "1e+20", "1e20"),
        ("1e3", "1000.0", "1000"),
        ("1.0e-7", "1e-07", "1e-07"),
        ("'0.001'", "0.001", "0.001"),
        ("'1e-3'", "0.001", "0.001"),
        ("'3'", "3", "3"),
        ("100_000", "100000", "100000"),
        ("'0.1234567890123456789'", '"0.1234567890123456789"', "0.1234567890123456789"),
        ("123456789012345678901234567890",) * 3,
        ("2026-01-01", '"2026-01-01"', "2026-01-01"),
        ("{a: [1.0]}", '{"a": [1.0]}', '{"a": [1.0]}'),
    ],
)
def test_value_arrives_as_written_from_the_stack_file_and_from_set(tmp_path, written, in_file, word):
    style = "hyperparameterFlags: argparse\n"
    (got,) = projects.settings(tmp_path, READS, f"{style}hyperparameters:\n  x: {written}")
    assert (json.dumps(got["hyperparameters"]["x"]), got["commands"]["worker"][2:]) == (in_file, [f"--x={word}"])
    given = overrides.read(None, [f"hyperparameters.x={written}"])
    assert repr(projects.settings(tmp_path, READS, style, overrides=given)) == repr([got])


def test_env_and_command_words_arrive_as_written(tmp_path):
    words = ["1.0", "1.10", "010", "1e-3", "True", "2026-01-01"]
    env = ", ".join(f"V{at}: {word}" for at, word in enumerate(words))
    (got,) = projects.settings(tmp_path, "", f"env: {{{env}}}\ncommand: [python, train.py, {', '.join(words)}]")
    assert list(got["env"].values()) == got["commands"]["worker"][2:] == words


def test_sweep_tells_an_integer_from_a_float(tmp_path):
    trials = projects.settings(tmp_path, READS, "sweep: {x: [1, 1.0]}")
    assert [json.dumps(each["hyperparameters"]) for each in trials] == ['{"x": 1}', '{"x": 1.0}']
    sweeps = [RunStatus("a-1", trial={"lr": 1}, settings=each) for each in trials]
    assert len(same_sweep(sweeps, sweeps[0])) == 1


def test_run_whose_script_got_the_same_values_keeps_its_settings(tmp_path):
    given = "hyperparameters: {decay: 0.0, steps: 1e3, sizes: [1.0, '0.50'], amp: false}"
    command = "command: [python, train.py, --decay, 1e-3, --version, 1.10]"
    config = projects.loaded(tmp_path, TYPED, f"hyperparameterFlags: argparse\n{given}")
    assert not config.warnings
    (got,) = projects.settings(tmp_path, TYPED, f"hyperparameterFlags: argparse\n{given}\n{command}")
    assert json.dumps(got["hyperparameters"]) == '{"amp": false, "decay": 0, "sizes": [1, 0.5], "steps": 1000}'
    assert (
        " ".join(got["commands"]["worker"][2:]) == "--decay 0.001 --version 1.10 --decay=0 --sizes 1 0.5 --steps=1000"
    )


def test_spelling_that_pulumi_would_lose_in_saving_the_file_is_warned_of(tmp_path):
    given = overrides.read(None, ["hyperparameters.d=1.0"])
    config = projects.loaded(tmp_path, READS, "hyperparameters: {a: 1.0, b: '1.0', c: 1e-3}", overrides=given)
    (warning,) = config.warnings
    assert (warning.path, "save 1.0 as 1." in warning.message) == ("training.hyperparameters.a", True)


@pytest.mark.parametrize(
    ("passed", "expected"),
    [
        ({"a": 1, "b": 8}, '{"a": 1.0, "b": "010"}'),
        ({"a": 1, "b": 8, "from_esc": 2}, '{"a": 1.0, "b": "010", "from_esc": 2}'),
        ({"a": 1, "b": 9}, '{"a": 1, "b": 9}'),
    ],
)
def test_engine_values_get_their_spelling_back_only_if_they_are_the_files(tmp_path, passed, expected):
    projects.write(tmp_path, "", "hyperparameters: {a: 1.0, b: 010}\nsecretEnv: {A: {secure: x}}")
    training = {"source": "src", "strategy": "independent", "worker": {"replicas": 1}, "secretEnv": {"A": "hunter2"}}
    values = {"tfeks:training": json.dumps(training | {"hyperparameters": passed})}
    restored = stackfile.as_written(values, tmp_path, "dev")["tfeks:training"]
    restored = json.loads(restored) if isinstance(restored, str) else restored
    assert (json.dumps(restored["hyperparameters"]), restored["secretEnv"]) == (expected, {"A": "hunter2"})
