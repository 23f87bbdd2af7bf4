"""What one update chooses, the next ones keep: the cluster's name, its add-ons and its busy nodes."""

import re

import pytest

from tests.engine.standins.values import UNKNOWN
from tests.infra.mocks import REGION, Cloud, Result, first, run

pytestmark = pytest.mark.slow


def update(cloud: Cloud, **cluster) -> Result:
    return run(REGION | {"tfeks:cluster": cluster}, cloud)


def name(result: Result) -> str:
    return result.one("eks:Cluster")["name"]


def addons(result: Result) -> dict[str, str]:
    inputs = [each["inputs"] for each in result.state.values() if each["type"].endswith(":Addon")]
    return {each["addonName"]: each["addonVersion"] for each in inputs}


def test_each_new_stack_gets_a_name_of_its_own():
    names = {name(first()), name(run(REGION)), name(run(REGION, first().destroyed()))}
    assert len(names) == 3 and all(re.fullmatch(r"tfeks-dev-[0-9a-f]{6}", each) for each in names)
    assert first().one("aws:LogGroup")["name"] == f"/aws/eks/{name(first())}/cluster"


def test_a_preview_promises_no_name_that_the_update_will_not_use():
    assert name(run(REGION, preview=True)) == UNKNOWN
    assert name(run(REGION, first().deployed(), preview=True)) == name(first())


def test_an_update_changes_no_input_and_needs_no_further_rights():
    later = run(REGION, first().deployed(addon_build=2, caller="arn:aws:sts::123456789012:assumed-role/ci/run"))
    assert {urn: each.inputs for urn, each in later.resources.items()} == {
        urn: each.inputs for urn, each in first().resources.items()
    }
    asked = {token.rpartition(":")[2] for token, _ in later.invokes if token.startswith("aws:")}
    assert asked == {"getCallerIdentity", "getAvailabilityZones", "getInstanceTypeOfferings"}


@pytest.mark.parametrize("created", [("LogGroup",), ("LogGroup", "Cluster")])
def test_the_name_survives_a_first_update_that_failed(created):
    assert name(run(REGION, first().failed_after(*created))) == name(first())


def test_a_given_name_is_used_and_is_kept_when_the_key_is_removed():
    named = update(first().failed_after("LogGroup"), name="research")
    assert (
        name(named) == name(update(named.deployed())) == name(update(named.deployed(), name="research")) == "research"
    )


@pytest.mark.parametrize("failed", [False, True])
def test_a_name_that_would_replace_the_cluster_is_refused(failed):
    result = update(first().failed_after("Cluster") if failed else first().deployed(), name="research")
    assert f"cluster.name: research, but the cluster is called {name(first())}" in result.refusal
    assert not result.resources


def test_a_context_is_not_taken_for_the_name_of_a_new_cluster():
    elsewhere = run({"tfeks:cluster": {"existing": {"context": "kind"}}})
    assert name(run(REGION, Cloud(last_outputs=elsewhere.outputs))).startswith("tfeks-dev-")


def test_addons_take_the_defaults_of_a_new_kubernetes_version():
    cloud = first().deployed(addon_build=2)
    upgraded = update(cloud, version="1.37")
    assert addons(upgraded) == {each: cloud.getAddonVersion(each, "1.37")["version"] for each in addons(first())}


def test_an_override_changes_one_addon_and_outlives_its_key():
    given = {"vpc-cni": "v9.9.9-eksbuild.9"}
    overridden = update(first().deployed(addon_build=2), addonVersions=given)
    assert addons(overridden) == addons(update(overridden.deployed())) == addons(first()) | given


@pytest.mark.parametrize(("max_size", "desired", "warned"), [(8, 3, False), (2, 2, True)])
def test_a_new_max_size_keeps_the_busy_nodes_that_fit(max_size, desired, warned):
    resized = update(first().deployed(busy_nodes=3), gpuNodes={"maxSize": max_size})
    group = resized.one("eks:ManagedNodeGroup", "gpu")
    assert (group["scalingConfig"]["desiredSize"], group["ignoreScalingChanges"]) == (desired, False)
    assert any("will terminate 1" in each for each in resized.warnings) == warned
    later = update(resized.deployed(busy_nodes=1), gpuNodes={"maxSize": max_size})
    assert later.one("eks:ManagedNodeGroup", "gpu")["ignoreScalingChanges"]


@pytest.mark.parametrize("lookup", ["getCallerIdentity", "getAddonVersion", "getResources", "getOpenIdConnectProvider"])
def test_a_denied_lookup_is_refused_and_never_read_as_absence(lookup):
    result = run(REGION | {"tfeks:ci": {"githubRepository": "a/b"}}, Cloud(denied=(lookup,)))
    assert re.search("cannot look up .* AccessDenied", result.refusal) and not result.resources


@pytest.mark.parametrize("read", ["pulumi:pulumi:readStackOutputs", "pulumi:pulumi:readStackResourceOutputs"])
def test_a_failed_read_of_the_stack_is_tried_again_and_never_taken_for_a_new_stack(read):
    assert name(update(first().deployed(unreadable={read: 2}))) == name(first())
    with pytest.raises(OSError, match="failed to load checkpoint"):
        update(first().deployed(unreadable={read: 100}))
