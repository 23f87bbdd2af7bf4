"""What `status` says of where a Keras run's time goes."""

import pytest

from tfeks.agent.record import RunRecord
from tfeks.backends import status
from tfeks.cli import report


def shown(**figures):
    found = status.RunStatus("run")
    speed = {"examples_per_second": 1234.5, "input": 0.1, "communication": 0.2, "undivided": ""} | figures
    status._describe(found, RunRecord(speed=speed))
    return {label: text.strip() for label, _, text in (row.partition(":") for row in report.details(found))}


def test_shares_add_up_and_a_run_that_computes_gets_no_advice():
    rows = shown()
    assert rows["Speed"] == "1,234 examples a second: 10% waiting for input, 70% computing, 20% communicating"
    assert "To go faster" not in rows
    assert shown(communication=None, examples_per_second=0.25)["Speed"] == (
        "0.25 examples a second: 10% waiting for input, 90% computing and communicating"
    )


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        ({"input": 0.5}, "Give each more cores"),
        ({"input": 0.5, "undivided": "every worker \x1b[31mreads it"}, "since every worker reads it."),
        ({"input": 0.35, "communication": 0.6, "undivided": "every worker reads it"}, "Use a larger batch"),
    ],
)
def test_advice_is_about_the_largest_wait(figures, words):
    assert words in shown(**figures)["To go faster"]


@pytest.mark.parametrize("figures", [{"input": "NaN"}, {"communication": 2}, {"examples_per_second": None}])
def test_figures_that_a_script_has_spoilt_are_left_out(figures):
    assert "Speed" not in shown(**figures)
