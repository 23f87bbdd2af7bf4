"""Each example is loaded once, and the workers still get the batches of one process."""

import re

import pytest

from tests import environments
from tests.agent.keras_fit.workers import SCRIPTS, Attempt, assert_as_one_process

pytestmark = pytest.mark.slow
ROWS = list(range(46))
UNCOUNTED = ("image_folders", "windows_of_a_series", "stream_in_long_executions", "py_dataset_in_processes")
SOME = ("map_shuffle_batch", "padded", "records", "image_folders", "py_dataset_that_reshuffles_in_threads")
CAUSES = {
    "windows_of_a_series": "as far as its `batch`",
    "filtered": "as far as its `filter`",
    "py_dataset_that_counts": "worker 0 makes every batch, because Stateful.__getitem__",
    "py_dataset_that_drifts_apart": "worker 0 makes every batch, because Unruly.__getitem__",
    "map_that_counts": "worker 0 makes every batch, because a `map` gives other results in later calls",
    "map_that_counts_before_a_shuffle": "every worker runs the whole pipeline",
    "map_with_another_list_on_each_worker": "a `map` gives other results on other workers",
}


def by_case(log):
    return dict(re.findall(r"(?ms)^case (\w+)$(.*?)(?=^case |\Z)", log))


@pytest.mark.parametrize(("environment", "workers", "cases"), [("default", 2, ()), ("tensorflow-newest", 3, SOME)])
def test_each_example_is_loaded_once_or_the_log_says_why_not(tmp_path, environment, workers, cases):
    python, script = environments.python(environment), SCRIPTS / "inputs.py"
    (plain,) = Attempt(tmp_path / "plain", python, script, *cases, workers=0).results
    attempt = Attempt(tmp_path, python, script, *cases, workers=workers)
    results, logs = attempt.results, by_case(attempt.logs[0])
    for case, expected in plain.items():
        if case != "map_that_counts_before_a_shuffle":  # whose shuffle is one pass ahead
            assert_as_one_process(results[0][case], expected, case)
        loads = [result[case]["loaded"] for result in results]
        if case in CAUSES:
            assert CAUSES[case] in logs[case]
            assert sorted(loads[0]) == sorted(expected["loaded"]), case
            continue
        assert "tfeks:" not in logs[case]
        if case not in UNCOUNTED:
            repeated = 5 * (case == "py_dataset_that_reshuffles_in_threads")  # one worker makes worker 0's first batch
            everyones = [number for each in loads for number in each]
            assert (sorted(set(everyones)), len(everyones)) == (ROWS, len(ROWS) + repeated), case
            assert all(loads), case


def test_workers_augment_with_numbers_of_their_own_and_broadcast_nothing(tmp_path):
    attempt = Attempt(tmp_path, environments.python("default"), SCRIPTS / "augmented.py")
    first, second = attempt.results
    assert all("a broken file" in result.pop("broken_example") for result in (first, second))
    assert "tfeks:" not in attempt.logs[0]
    for case in first:
        for ours, theirs in zip(first[case]["epochs"], second[case]["epochs"], strict=True):
            numbers, draws = zip(*ours, *theirs, strict=True)
            assert (sorted(numbers), len(set(draws))) == (list(range(48)), 48), case
        assert first[case]["after"] == second[case]["after"], case
        handed_out = 0.25 * (case in ("keras_layer_after_batch", "py_dataset"))  # half of every other batch
        assert max(first[case]["sent"], second[case]["sent"]) < handed_out + 0.05, case
