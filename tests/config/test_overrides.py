"""Run files and `--set`."""

import json

import pytest

from tfeks.config import ConfigError, load, overrides

STACK = {"enabled": False, "hyperparameters": {"a": 1, "b": 2}, "sweep": {"lr": [1, 2]}, "worker": {"replicas": 1}}


@pytest.fixture
def training(local):
    local.configure(**STACK)
    return lambda *settings, file=None: load(local.directory, overrides=overrides.read(file, settings)).training


def test_set_lies_over_the_file_and_that_over_the_stack(training, tmp_path):
    (tmp_path / "run.yaml").write_text("name: filed\nhyperparameters: {b: 3, c: 4}\n")
    found = training("hyperparameters.c=.5", "training.worker.gpus=0", file=tmp_path / "run.yaml")
    assert (found.enabled, found.name, found.worker.replicas, found.worker.gpus) == (True, "filed", 1, 0)
    assert found.hyperparameters == {"a": 1, "b": 3, "c": 0.5}


def test_given_hyperparameter_is_not_overruled_by_the_stacks_sweep(training):
    assert (training("hyperparameters.lr=3").sweep, training("sweep=~").sweep) == ({}, {})
    assert training("sweep.lr=[3, 4]").sweep == {"lr": (3, 4)}


@pytest.mark.parametrize("text", ["a: b", "x # y", "a=b,c", "*", "[unclosed", ""])
def test_text_stays_text(training, text):
    found = training(f"hyperparameters.x={text}", "env.A=1.10", "env.B=[1]")
    assert (found.hyperparameters["x"], found.env) == (text, {"A": "1.10", "B": "[1]"})


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("name", "KEY.PATH=VALUE"),
        ("a..b=1", "KEY.PATH"),
        ("nmae=x", "Did you mean name"),
        ("secretEnv.A=hunter2", "--secret"),
    ],
)
def test_bad_option_is_refused(training, option, words):
    with pytest.raises(ConfigError, match=words) as caught:
        training(option)
    assert "hunter2" not in str(caught.value)


@pytest.mark.slow
def test_every_command_takes_both_and_means_the_same_run(local):
    local.configure("pass", enabled=False, strategy="independent", worker={"replicas": 1})
    (local.directory / "run.yaml").write_text("name: filed\n")
    given = ("run.yaml", "--set", "hyperparameters.a=1")
    (run_id,) = json.loads(local.in_process("validate", "--json", *given).stdout)["runs"]
    assert json.loads(local.in_process("render", "--json", *given).stdout)["items"][-1]["metadata"]["name"] == run_id
    assert json.loads(local.in_process("cost", "--json", *given).stdout)["worst_case_usd"] > 0
    assert local.run(*given).stdout.startswith(f"{run_id} succeeded")
