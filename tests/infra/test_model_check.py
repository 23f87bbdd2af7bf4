"""What serving adds to a stack, and what an update asks of the run first. tests/cluster has the engine call that."""

import pulumi
import pytest
from tfeks.infra.model_check import require_model

from tests.infra.mocks import REGION, first, run
from tfeks.config import ServingSpec

RUN = "digits-1a2b3c4d"


def test_a_numbered_version_counts_only_with_a_saved_model_in_it():
    with pytest.raises(pulumi.RunError, match="has no model/saved_model"):
        require_model(ServingSpec(run=RUN), [RUN], ["3"])
    require_model(ServingSpec(run=RUN), [RUN], ["3", "3/saved_model.pb"])


def test_the_engine_is_told_to_check_before_it_makes_or_changes_the_server():
    result = run({"tfeks:cluster": {"existing": {"context": "kind"}}, "tfeks:serving": {"run": RUN}})
    hooks = result.one("kubernetes:Deployment", "serving").request.hooks
    assert list(hooks.before_create) == list(hooks.before_update) == ["training-model-check"]


@pytest.mark.slow
def test_a_stack_that_serves_nothing_gains_nothing():
    plain, served = first(), run(REGION | {"tfeks:serving": {"run": RUN}})
    assert set(plain.resources) < set(served.resources)
    added = sorted(served.resources[urn].kind.partition(":")[2] for urn in served.resources.keys() - plain.resources)
    assert added == ["Addon", "Deployment", "HorizontalPodAutoscaler", "NetworkPolicy", "Service"]
    assert served.outputs.keys() - plain.outputs.keys() == {"serving_url"}
    assert served.outputs["job_name"] == plain.outputs["job_name"]
