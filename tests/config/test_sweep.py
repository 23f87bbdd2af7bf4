"""Ranges, samples and the `search` keys."""

import json
import math

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.config.helpers import problems
from tests.manifests.helpers import config
from tfeks.config import load
from tfeks.config.sweep import Range
from tfeks.cost import estimate
from tfeks.manifests import build, runs

SWEEP = {"lr": {"min": 1e-5, "max": 0.1, "log": True}, "n": {"min": 1, "max": 8, "integer": True}, "a": ["x", "y"]}
ONE = {"source": False, "worker": {"replicas": 1}}


def trials(sweep=SWEEP, **search):
    return runs(config(training=ONE | {"sweep": sweep, "search": search}).run)


def test_what_is_drawn_never_changes_since_run_ids_hash_it():
    assert [run.trial for run in trials(samples=3)] == [
        {"a": "y", "lr": 7.88e-05, "n": 6},
        {"a": "x", "lr": 1.02e-05, "n": 7},
        {"a": "y", "lr": 0.0107, "n": 3},
    ]


def test_more_samples_keep_the_earlier_trials_and_all_their_objects():
    few, more = (build(config(training=ONE | {"sweep": SWEEP, "search": {"samples": n}})) for n in (2, 27))
    assert (len(more.runs), more.runs[:2], more.generation) == (27, few.runs, few.generation)


def test_a_key_keeps_its_values_when_another_is_added_and_a_seed_draws_others():
    alone = [run.trial["lr"] for run in trials({"lr": SWEEP["lr"]}, samples=5)]
    assert alone == [run.trial["lr"] for run in trials(samples=5)]
    assert not set(alone) & {run.trial["lr"] for run in trials(samples=5, seed=1)}


def test_draws_fill_their_scale_evenly():
    drawn = [run.trial for run in trials(samples=256)]
    decades = [sum(math.floor(math.log10(each["lr"])) == power for each in drawn) for power in range(-5, -1)]
    assert all(45 < count < 85 for count in decades)
    assert {each["n"] for each in drawn} == set(range(1, 9))


def test_no_trial_is_drawn_twice_and_a_small_space_gives_all_that_it_has():
    small = {"n": SWEEP["n"], "a": SWEEP["a"]}
    assert [len({run.id for run in trials(small, samples=n)}) for n in (15, 200)] == [15, 16]


@given(st.floats(1e-300, 1e14), st.floats(1e-9, 1e9), st.floats(0, 1, exclude_max=True), st.booleans())
def test_a_draw_stays_within_its_range(low, factor, share, log):
    high = min(low * (1 + factor), 1e15)
    assert low <= Range(low, high, log).at(share) <= high


def test_a_range_means_the_same_however_pulumi_or_a_person_spells_it(local):
    spellings = [
        "{min: 1e-5, max: 0.1, log: true}",
        '{min: "0.00001", max: "1E-1", log: "true"}',
        "{max: .1, min: 1.0e-05, log: yes}",
    ]
    found = set()
    for text in spellings:
        keys = f"{{source: false, sweep: {{lr: {text}}}, search: {{samples: '4'}}}}"
        (local.directory / "Pulumi.dev.yaml").write_text(
            f"config:\n  aws:region: us-west-2\n  tfeks:training: {keys}\n"
        )
        loaded = load(local.directory, "dev")
        found.add((tuple(run.id for run in runs(loaded.run)), loaded.warnings))
    assert [(len(ids), warnings) for ids, warnings in found] == [(4, ())]


@pytest.mark.parametrize(
    ("choices", "search", "words"),
    [
        ({"min": 0, "max": 1}, {}, "Set search.samples"),
        ({"min": 0}, {"samples": 2}, "both min and max"),
        ({"min": "small", "max": 1}, {"samples": 2}, "both min and max"),
        ({"min": True, "max": 2}, {"samples": 2}, "both min and max"),
        ({"min": 1, "max": 1}, {"samples": 2}, "not below its max"),
        ({"min": 0, "max": 1, "log": True}, {"samples": 2}, "not above 0"),
        ({"min": 0.5, "max": 4, "integer": True}, {"samples": 2}, "whole numbers"),
        ({"min": 0, "max": 1, "log": "maybe"}, {"samples": 2}, "neither true nor false"),
        ({"min": 0, "max": 1, "interger": True}, {"samples": 2}, "Did you mean integer"),
        ([1], {"samples": 257}, "from 1 to 256"),
        ([1], {"mode": "best"}, "min"),
        (list(range(300)), {}, "search.samples"),
    ],
)
def test_a_bad_range_or_search_is_refused_once_with_its_cause(choices, search, words):
    (message,) = problems({"training": ONE | {"sweep": {"x": choices}, "search": search}}).values()
    assert words in message


def test_search_without_a_sweep_is_pointed_out_unless_a_value_has_just_emptied_it():
    found = [config(training=ONE | {"search": {"samples": 3}} | more) for more in ({}, {"sweep": {}})]
    assert [(len(runs(each.run)), [w.path for w in each.warnings]) for each in found] == [
        (1, ["training.search"]),
        (1, []),
    ]


def test_with_early_stop_a_trial_may_use_what_the_others_leave_and_the_estimate_keeps_to_the_budget():
    keys = ONE | {"sweep": SWEEP, "budgetUsd": 20}
    shared, pooled = (config(training=keys | {"search": {"samples": 27, "earlyStop": on}}) for on in (False, True))
    assert (
        pooled.run.placement.deadline_seconds // shared.run.placement.deadline_seconds
        == shared.run.placement.rounds
        > 1
    )
    assert [19.9 < estimate(each).worst_case_usd <= 20 for each in (shared, pooled)] == [True, True]
    assert json.loads(build(pooled).runs[0].launch["data"]["launch.json"])["sweep"]["budget_usd"] == 20


@pytest.mark.parametrize(
    ("written", "path"),
    [
        ("sweep: {lr: {min:7777,max: 9}}", "sweep.lr.min"),
        ("sweep: {optimizer: [{lr: 1}, {lr:7777}]}", "sweep.optimizer[1].lr"),
        ("hyperparameters: {lr:7777}", "hyperparameters.lr"),
        ("secretEnv: {TOKEN:7777.a:7777}", "secretEnv.TOKEN"),
    ],
)
def test_a_colon_without_its_space_is_refused_and_the_value_is_not_shown(written, path):
    ((found, message),) = problems({"training": yaml.safe_load(written)}).items()
    assert (found, "space after" in message, "7777" in message) == (f"training.{path}", True, False)


def test_a_key_with_a_colon_and_a_value_stays_a_key():
    given = {"loss:weight": 2, "seed": None}
    assert config(training={"hyperparameters": given}).run.training.hyperparameters == given
