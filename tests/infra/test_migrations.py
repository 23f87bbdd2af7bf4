"""Today's program on the states that earlier releases really stored. tests/engine/test_upgrade.py has the engine."""

import pytest
from tfeks.infra.previous import Previous, kept_jobs

from tests.infra.edits import BASE, EDITS, NOT_FOR_PODS
from tests.infra.mocks import run, stored
from tests.support import REPOSITORY, merged
from tfeks.config import parse
from tfeks.manifests import build

STACKS = sorted(path.stem for path in (REPOSITORY / "tests/fixtures/states").glob("*.json"))


def of_type(cloud, ending: str) -> list[dict]:
    return [each["outputs"] for each in cloud.state.values() if each["type"].endswith(ending)]


@pytest.mark.parametrize("name", STACKS)
def test_an_upgrade_drops_nothing_and_keeps_the_job_and_the_outputs(name):
    values, cloud = stored(name)
    result = run(values, cloud)
    # Mocks shorten a URN's types, and make none of the eks components' children.
    before = {(each["type"], urn.split("::")[-1]) for urn, each in cloud.state.items() if "$eks:" not in urn}
    dropped = before - {(each.request.type, each.request.name) for each in result.resources.values()}
    assert [name for _, name in dropped if "configmap-tfeks-watcher" not in name] == []  # it gets today's code
    (job,) = of_type(cloud, ":Job")
    assert result.one("kubernetes:Job")["spec"]["template"] == job["__inputs"]["spec"]["template"]
    names = ("cluster_name", "job_name", "run_dir", "config_map", "namespace", "persistent_volume_claim")
    assert {key: result.outputs[key] for key in names} == {key: cloud.last_outputs[key] for key in names}


def test_a_stack_that_pinned_neither_keeps_its_cluster_name_and_its_addons():
    values, cloud = stored("0.1-plain")
    assert not {"cluster_name", "addons"} & cloud.last_outputs["pinned"].keys()
    installed = {each["addonName"]: each["addonVersion"] for each in of_type(cloud, ":Addon")}
    assert run(values, cloud).outputs["pinned"]["addons"] == installed
    cloud.state.clear()  # as after a refresh that has found the cluster gone
    assert run(values, cloud).one("eks:Cluster")["name"] == "tfeks-dev"


def test_a_stack_on_a_shared_claim_keeps_names_that_a_new_one_would_give_a_suffix():
    values, cloud = stored("0.1-on-a-claim")
    upgraded, new = (run(values, each).one("kubernetes:ServiceAccount", "-training") for each in (cloud, None))
    assert upgraded["metadata"]["name"] == "training" != new["metadata"]["name"]


def is_kept(name: str, edit: dict) -> bool:
    _, cloud = stored(name)
    config = parse(merged(BASE, edit), REPOSITORY, "us-west-2")
    previous = Previous(cloud.last_outputs, cloud.state)
    declared, (old,) = kept_jobs.as_declared(config.run, build(config).runs[0], previous), previous.jobs.values()
    assert declared.job["metadata"]["name"] == old["metadata"]["name"]
    return declared.job["spec"]["template"] == old["spec"]["template"]


@pytest.mark.parametrize("name", ["0.1-plain", "0.2-plain"])
def test_an_old_job_gets_new_pods_only_for_a_change_that_concerns_them(name):
    assert [edit for edit in [*EDITS, NOT_FOR_PODS] if is_kept(name, edit)] == [NOT_FOR_PODS]
