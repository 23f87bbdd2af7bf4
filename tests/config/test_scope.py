"""A key's declaration is all that the id, a retry and the pods need to know of it."""

from dataclasses import replace
from typing import Annotated

import pytest

from tests.support import REPOSITORY
from tfeks.config import fields as f
from tfeks.config import parse
from tfeks.config.fields import Section, key
from tfeks.config.run import TrainingSpec
from tfeks.config.scope import Scope, ScopedSection
from tfeks.manifests import runs

EVERYTHING = Scope(id=True, retry=True, pods=True)


class Mixup(Section):
    samples: int = key(8, "")
    seed: int = key(0, "")


class Profiler(ScopedSection):
    steps: Annotated[int, EVERYTHING] = key(0, "")
    title: Annotated[str, Scope(id=False, retry=False, pods=False)] = key("", "")


class Later(TrainingSpec):
    """As a later release might have it."""

    shuffle: Annotated[f.Flag, EVERYTHING] = key(True, "")
    scale: Annotated[f.Hyperparameter, EVERYTHING] = key(1, "")
    mixup: Annotated[Mixup, EVERYTHING] = key({}, "")
    profiler: Profiler = key({}, "")


def run_of(model, **keys):
    (run,) = runs(replace(parse({}, REPOSITORY, "us-west-2").run, training=model.model_validate(keys)))
    return run


@pytest.mark.parametrize("annotation", [int, Mixup])
@pytest.mark.parametrize("section", [TrainingSpec, Profiler])
def test_a_key_that_does_not_declare_is_an_error(section, annotation):
    with pytest.raises(TypeError, match=r"Forgetful\.new does not say .* Scope"):

        class Forgetful(section):
            new: annotation = key(0, "")


def test_a_hashed_key_that_a_retry_would_lose_is_an_error():
    with pytest.raises(TypeError, match="declare retry=True"):
        Scope(id=True, retry=False, pods=True)


@pytest.mark.parametrize("keys", [{}, {"shuffle": "true", "mixup": {"seed": 0}}, {"profiler": {"title": "x"}}])
def test_new_keys_at_their_defaults_change_no_id(keys):
    assert run_of(Later, **keys) == run_of(TrainingSpec)


@pytest.mark.parametrize(
    ("keys", "added"),
    [
        ({"shuffle": False}, {"shuffle": False}),
        ({"scale": True}, {"scale": True}),
        ({"mixup": {"seed": 1}}, {"mixup.seed": 1}),
        ({"profiler": {"steps": 5}}, {"profiler.steps": 5}),
    ],
)
def test_a_new_key_enters_the_id_by_its_declaration_alone(keys, added):
    before, after = run_of(TrainingSpec), run_of(Later, **keys)
    assert after.settings == before.settings | added
    assert after.id != before.id


def test_a_new_key_cannot_take_the_place_of_what_ids_hash_already():
    class Clashing(TrainingSpec):
        code: Annotated[str, EVERYTHING] = key("a", "")

    with pytest.raises(TypeError, match="code"):
        run_of(Clashing, code="b")


def test_a_retry_keeps_a_value_whose_default_has_changed_since():
    class Changed(Later):
        nccl: Annotated[f.Flag, Scope(id=False, retry=True, pods=True)] = key(False, "")
        mixup: Annotated[Mixup, EVERYTHING] = key({"samples": 16}, "")

    again = Changed.model_validate(Later().retry_keys())
    assert (again.nccl, again.mixup.samples) == (True, 8)


def test_the_pods_settings_have_only_what_was_set_and_concerns_them():
    keys = {"backoffLimit": 4, "shuffle": False, "worker": {"gpus": 0}, "chief": {}}
    assert Later.model_validate(keys | {"wait": True, "profiler": {"title": "x"}}).pod_settings() == keys
