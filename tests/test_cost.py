"""Expected figures are worked out on paper, in the comments, from the round prices in `PRICES`."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from tfeks.catalog import instances as catalog
from tfeks.config import ConfigError, parse
from tfeks.cost import estimate
from tfeks.manifests import build

PRICES = {"g4dn.xlarge": 0.5, "g4dn.12xlarge": 4.0, "g5.xlarge": 1.0, "t3.large": 0.08, "m6i.xlarge": 0.2}
SERVICES = {"eks": 0.1, "eks-extended-support": 0.5, "nat-gateway": 0.045}


@pytest.fixture(autouse=True)
def round_prices(monkeypatch, tmp_path):
    """The real shapes at fixed prices, so that refreshing the catalog breaks no test."""
    for name, shape in catalog.instances().items():
        monkeypatch.setitem(catalog.instances(), name, replace(shape, usd_per_hour=PRICES.get(name)))
    file = tmp_path / "prices.json"
    file.write_text(json.dumps({"date": "2026-01-02", "region": "us-east-1", "services": SERVICES}))
    monkeypatch.setattr(catalog, "PRICES_FILE", file)


def config(nodes=None, cluster=None, region="us-east-1", **training):
    """With no queue. manifests/test_queue.py has the cost of queued trials."""
    cluster = {"gpuNodes": nodes or {}, **(cluster or {})}
    return parse(
        {"queue": {"enabled": False}, "cluster": cluster, "training": {"source": False, **training}}, Path(), region
    )


def figures(result):
    return result.idle_usd_per_hour, result.training_usd_per_hour, result.worst_case_usd


def deadlines(configuration):
    return {run.job["spec"]["activeDeadlineSeconds"] for run in build(configuration).runs}


def sweep(trials):
    return {"sweep": {"seed": list(range(trials))}, "worker": {"replicas": 1}}


def test_default_stack_is_two_nodes_for_a_day_and_their_release():
    # Idle: 0.10 + 0.045 + 0.08. Training: 2 x 0.50. Worst: 24.25 h x 1.00.
    result = estimate(config())
    assert figures(result) == (0.225, 1.0, 24.25)
    assert (result.price_date, result.price_region, result.notes) == ("2026-01-02", "us-east-1", ())


@pytest.mark.parametrize(
    ("worker", "per_hour"),
    [
        ({"replicas": 4}, 4.0),
        ({"replicas": 5}, 8.0),
        ({"replicas": 4, "gpus": 2}, 8.0),
        # 48 vCPUs hold two pods of 20.5, though the GPUs would do for four.
        ({"replicas": 4, "resources": {"requests": {"cpu": 20}, "limits": {"cpu": 20}}}, 8.0),
    ],
)
def test_workers_that_fit_one_node_pay_for_one(worker, per_hour):
    assert estimate(config({"instanceType": "g4dn.12xlarge"}, worker=worker)).training_usd_per_hour == per_hour


def test_kept_nodes_extra_system_nodes_and_extended_support_bill_when_idle():
    # 0.10 + 0.50 + 0.045 + 2 x 0.20 + 3 x 0.50
    cluster = {"version": "1.34", "systemNodes": {"instanceType": "m6i.xlarge", "count": 2}}
    result = estimate(config({"minSize": 3}, cluster))
    assert figures(result) == (2.545, 1.0, 24.25)
    assert sum(item.usd_per_hour for item in result.items if item.when == "idle") == pytest.approx(2.545)


def test_spot_is_counted_at_the_dearest_types_on_demand_price():
    result = estimate(config({"spot": True, "extraInstanceTypes": ["g5.xlarge"]}))
    assert figures(result) == (0.225, 2.0, 48.5)
    assert "Spot" in result.notes[0]


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ({"instanceType": "g6.xlarge"}, (0.225, None, None)),
        ({"instanceType": "g99.xlarge"}, (0.225, None, None)),
        ({"spot": True, "extraInstanceTypes": ["g6.xlarge"]}, (0.225, None, None)),
        ({"instanceType": "g6.xlarge", "minSize": 1}, (None, None, None)),
    ],
)
def test_missing_price_is_unknown_and_never_zero(nodes, expected):
    assert figures(estimate(config(nodes))) == expected


def test_existing_cluster_is_unknown_throughout():
    assert figures(estimate(config(cluster={"existing": {"context": "lab"}}))) == (None, None, None)


@pytest.mark.parametrize("instance_type", ["g4dn.xlarge", "g99.xlarge"])
def test_training_that_is_off_rents_no_node(instance_type):
    assert figures(estimate(config({"instanceType": instance_type}, enabled=False))) == (0.225, 0, 0)


def test_cpu_run_pays_for_nodes_only_if_the_system_nodes_cannot_hold_it():
    small = {"requests": {"cpu": "200m", "memory": "1Gi"}}
    fitting = config(strategy="all-reduce", worker={"gpus": 0, "resources": small})
    assert figures(estimate(fitting)) == (0.225, 0, 0)
    assert figures(estimate(config({"instanceType": "m6i.xlarge"}, worker={"gpus": 0}))) == (0.225, 0.4, 9.7)


@pytest.mark.parametrize(
    ("nodes", "trials", "worst"),
    [
        # A trial holds its place for 1 h 40 min + 20 min at most, and a node takes 15 min to go.
        ({}, 10, 10.5),  # (10 x 2 h + 4 x 0.25 h) x 0.50
        ({}, 2, 2.25),  # (2 x 2 h + 2 x 0.25 h) x 0.50
        ({"instanceType": "g4dn.12xlarge", "maxSize": 1}, 9, 25.0),  # (3 rounds x 2 h + 0.25 h) x 4.00
    ],
)
def test_queued_trials_are_bounded_by_their_own_timeout_and_not_the_queues(nodes, trials, worst):
    assert estimate(config(nodes, **sweep(trials), timeouts={"total": "100m"})).worst_case_usd == worst


def test_trials_of_several_workers_all_run_at_once():
    # 4 nodes x 0.50 x 24.25 h
    assert figures(estimate(config(sweep={"seed": [1, 2]}))) == (0.225, 2.0, 48.5)


@pytest.mark.parametrize(
    ("training", "deadline", "worst"),
    [
        ({"budgetUsd": 10}, 35_100, 10.0),  # 10 h at 1.00, less 15 min
        ({"budgetUsd": 10, "sweep": {"seed": [1, 2]}}, 17_100, 10.0),  # 5 h at 2.00, less 15 min
        ({"budgetUsd": 10, **sweep(12)}, 17_100, 10.0),
        ({"budgetUsd": 1000}, 86_400, 24.25),  # timeouts.total comes first
    ],
)
def test_budget_becomes_the_deadline_of_every_job(training, deadline, worst):
    assert deadlines(config(**training)) == {deadline}
    assert estimate(config(**training)).worst_case_usd == worst


def test_budget_that_cannot_cover_start_up_is_refused_with_one_that_can():
    # 25 min at 1.00 is 0.4167.
    with pytest.raises(ConfigError, match=r"training\.budgetUsd: .*start-up.* 0\.42"):
        config(budgetUsd=0.41)
    assert deadlines(config(budgetUsd=0.42)) == {612}


@pytest.mark.parametrize(
    "where", [{"nodes": {"instanceType": "g6.xlarge"}}, {"cluster": {"existing": {"context": "a"}}}]
)
def test_budget_without_a_price_is_refused(where):
    with pytest.raises(ConfigError, match=r"training\.budgetUsd: .*no price"):
        config(**where, budgetUsd=10)


@settings(deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.filter_too_much])
@given(
    cents=st.integers(1, 10**6),
    instance_type=st.sampled_from(["g4dn.xlarge", "g4dn.12xlarge", "g5.xlarge"]),
    min_size=st.integers(0, 8),
    workers=st.integers(1, 4),
    trials=st.integers(1, 12),
)
def test_worst_case_never_exceeds_the_budget(cents, instance_type, min_size, workers, trials):
    nodes = {"instanceType": instance_type, "minSize": min_size, "maxSize": 8}
    try:
        capped = config(nodes, budgetUsd=cents / 100, worker={"replicas": workers}, sweep={"seed": [*range(trials)]})
    except ConfigError:
        assume(False)
    assert 0 < estimate(capped).worst_case_usd <= cents / 100


def test_dearer_region_shows_that_the_budget_would_be_passed():
    # The deadline stays at 9.75 h, but the two nodes now cost 1.50.
    dearer = catalog.Prices("2026-03-04", "sa-east-1", PRICES | SERVICES | {"g4dn.xlarge": 0.75})
    result = estimate(config(region="sa-east-1", budgetUsd=10), dearer)
    assert (result.worst_case_usd, result.price_region) == (15.0, "sa-east-1")
    assert "above budgetUsd" in result.notes[0]


def test_prices_of_another_region_are_pointed_out():
    assert "eu-west-1" in estimate(config(region="eu-west-1")).notes[0]


def test_estimate_is_plain_json():
    exported = estimate(config()).as_dict()
    assert json.loads(json.dumps(exported)) == exported


APART = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "mine"}}}
LOADER = {"name": "loader", "image": "a", "resources": {"requests": {"cpu": 24}, "limits": {"cpu": 24}}}


def apart(label):
    rule = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}
    return {"metadata": {"labels": {"app": label}}, "spec": {"affinity": rule}}


@pytest.mark.parametrize(
    ("template", "nodes"),
    [
        ({}, 1),
        (apart("other"), 1),
        (apart("mine"), 4),
        (
            apart("mine")
            | {"spec": {"topologySpreadConstraints": [APART | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]}},
            4,
        ),
        ({"spec": {"initContainers": [LOADER | {"restartPolicy": "Always"}]}}, 4),
        ({"spec": {"initContainers": [LOADER]}}, 4),
        ({"spec": {"containers": [{"name": "worker", "resources": {"limits": {"ephemeral-storage": "300Gi"}}}]}}, 2),
    ],
)
def test_a_budget_counts_the_nodes_that_a_template_needs(template, nodes):
    trials = {"strategy": "independent", "worker": {"replicas": 1}, "sweep": {"k": [1, 2, 3, 4]}}
    stack = config({"instanceType": "g4dn.12xlarge"}, budgetUsd=20, podTemplate=template, **trials)
    seconds = build(stack).runs[0].job["spec"]["activeDeadlineSeconds"]
    assert nodes * 4.0 * (seconds + 900) / 3600 == estimate(stack).worst_case_usd == 20


def test_keep_warm_is_in_the_worst_case_and_comes_out_of_a_budget():
    # Two nodes at $0.50 wait 50 minutes longer.
    assert estimate(config({"keepWarm": "1h"})).worst_case_usd - estimate(config()).worst_case_usd == pytest.approx(
        50 / 60, abs=1e-3
    )
    assert build(config({"keepWarm": "1h"}, budgetUsd=10)).runs[0].job["spec"]["activeDeadlineSeconds"] == 36000 - 3900


@pytest.mark.parametrize(
    ("training", "usd", "worst"), [({}, 600, 624.25), ({"data": "a"}, 12, 36.25), ({"budgetUsd": 50}, 600, 50)]
)
def test_reading_an_upload_is_in_the_estimate(training, usd, worst):
    # 200 GB are $6, for each of two workers, in each of 50 epochs or just once.
    sizes = {f"/data/{name}": {"version": "0", "files": 1, "bytes": 2 * 10**11, "metered": 2 * 10**11} for name in "ab"}
    stack = config(source=False, hyperparameters={"epochs": 50, "images": "/data/a"}, **training)
    result = estimate(stack, sizes=sizes)
    assert (result.data_usd, result.worst_case_usd) == (usd, worst)
