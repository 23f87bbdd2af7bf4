"""Any configuration is either rendered into valid objects, or refused by key path."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.manifests import schema
from tests.support import REPOSITORY, merged
from tfeks.config import ConfigError, load, parse
from tfeks.config.fields import sections_in
from tfeks.config.models import Settings
from tfeks.cost import estimate
from tfeks.manifests import build


def key_paths(section=Settings, prefix=()):
    for field in section.model_fields.values():
        yield (*prefix, field.alias)
        for inner in sections_in(field.annotation):
            yield from key_paths(inner, (*prefix, field.alias))


def some(**keys):
    return st.fixed_dictionaries({}, optional=keys)


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12)
scalars |= st.sampled_from(["8Gi", "500m", "1h", "g5.xlarge", "a" * 70, "s3://abc/d", "1.36", 1, 2, 0, "\ud800"])
anything = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)
words = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=8)
names = st.from_regex(r"[a-z]([-a-z0-9]{0,43}[a-z0-9])?", fullmatch=True)
plausible = some(
    cluster=some(namespace=names, gpuNodes=some(maxSize=st.integers(12, 450))),
    storage=some(datasets=st.dictionaries(st.sampled_from(["a", "A", "A_b"]), st.just("s3://abc/d"))),
    tensorboard=some(enabled=st.booleans()),
    training=some(
        name=names,
        strategy=st.sampled_from(["parameter-server", "all-reduce", "independent", "pytorch"]),
        command=st.lists(words, min_size=1, max_size=3),
        env=st.dictionaries(st.sampled_from(["A", "b_1", "NVIDIA_VISIBLE_DEVICES"]), words),
        hyperparameters=st.dictionaries(words, words | st.integers(), max_size=3),
        hyperparameterFlags=st.booleans(),
        restartPolicy=st.sampled_from(["never", "OnFailure"]),
        sweep=st.dictionaries(words, st.just([1, "x"]), max_size=1),
        worker=some(replicas=st.integers(1, 2), gpus=st.integers(0, 1)),
    ),
)


def rendered(raw):
    config = parse(raw, REPOSITORY, "us-west-2")
    estimate(config)
    return build(config).objects


@settings(max_examples=15)
@given(plausible)
def test_accepted_config_renders_valid_objects_with_legal_names(raw):
    objects = rendered(raw)
    assert len({(item["kind"], item["metadata"]["name"]) for item in objects}) == len(objects)
    for item in objects:
        schema.check(item, ["1.36"])


@pytest.mark.slow
@settings(max_examples=600)
@given(st.lists(st.tuples(st.sampled_from(list(key_paths())), anything), min_size=1, max_size=2))
def test_any_value_at_any_key_is_rendered_or_refused_by_its_path(changes):
    raw = {}
    for path, value in changes:
        for key in reversed(path):
            value = {key: value}
        raw = merged(raw, value)
    try:
        assert rendered(raw)
    except ConfigError as error:
        assert error.problems
        for problem in error.problems:
            assert problem.path.startswith((*Settings.model_fields, "tfeks:"))
            assert "\n" not in str(problem)


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from([*"[]{},:-?#|>\"'\t\n ", "\n    ", "&a ", "*a", "<<: ", "env: ", "1", "secure: ", "~"]))
)
def test_any_stack_file_is_read_or_refused_without_a_traceback(tmp_path_factory, pieces):
    directory = tmp_path_factory.getbasetemp() / "any-stack-file"
    directory.mkdir(exist_ok=True)
    (directory / "Pulumi.yaml").write_text("name: tfeks\n")
    (directory / "Pulumi.any.yaml").write_text("config:\n  aws:region: us-west-2\n  training:\n    " + "".join(pieces))
    try:
        assert load(directory, "any").region == "us-west-2"
    except ConfigError as error:
        assert all(problem.path and problem.message for problem in error.problems)
