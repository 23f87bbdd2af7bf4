"""Which Jobs an edit stops and starts, and in what order. The cluster exists in the stack's state alone."""

import json

import pytest

from tests.engine.project import Project

KUBECONFIG = {
    "clusters": [{"name": "nowhere", "cluster": {"server": "https://nowhere.invalid"}}],
    "contexts": [{"name": "nowhere", "context": {"cluster": "nowhere"}}],
}


@pytest.fixture
def project(tmp_path):
    (tmp_path / "kubeconfig").write_text(json.dumps(KUBECONFIG))
    return Project(tmp_path)


def up(project: Project, **training) -> tuple[set[str], set[str]]:
    """The Jobs deleted and created. No name is taken twice, and all deletions come first."""
    cluster = {"existing": {"context": "nowhere", "kubeconfig": "kubeconfig"}}
    defaults = {"worker": {"replicas": 1}, "hyperparameters": {"rate": 1, "depth": 1}}
    project.configure({"tfeks:cluster": cluster, "tfeks:training": defaults | training})
    done = len(project.journal())
    project.up()

    live = set()
    for entry in project.journal():
        identity = entry["type"], entry["id"]
        assert (identity in live) == (entry["op"] != "create"), entry["urn"]
        live = live - {identity} if entry["op"] == "delete" else live | {identity}
    jobs = [entry for entry in project.journal()[done:] if entry["type"].endswith(":Job")]
    deleted, created = ([entry for entry in jobs if entry["op"] == op] for op in ("delete", "create"))
    assert all(old["finished"] <= new["started"] for old in deleted for new in created)
    return {entry["id"] for entry in deleted}, {entry["id"] for entry in created}


def test_a_run_is_gone_before_its_successor_starts(project):
    _, first = up(project)
    deleted, second = up(project, hyperparameters={"rate": 2})
    assert deleted == first and second and second != first
    assert up(project, hyperparameters={"rate": 2}, backoffLimit=1) == (second, second)
    assert up(project, hyperparameters={"rate": 2}, backoffLimit=1, secretEnv={"TOKEN": "old"}) == (second, second)
    assert up(project, hyperparameters={"rate": 2}, backoffLimit=1, secretEnv={"TOKEN": "new"}) == (second, second)


def test_sweeps_come_grow_change_and_go_without_a_clash_of_names(project):
    _, single = up(project)
    deleted, by_rate = up(project, sweep={"rate": [1, 2]})
    assert deleted == single < by_rate

    deleted, added = up(project, sweep={"rate": [0, 1, 2]})
    assert not deleted and len(added) == 1

    deleted, by_depth = up(project, sweep={"depth": [1, 2]})
    assert deleted == by_rate | added and single < by_depth
    assert up(project) == (by_depth, single)
    assert project.changes() == []


def test_an_update_that_fails_in_the_provider_leaves_the_stacks_memory(project):
    up(project)
    before = project.outputs()["pinned"]
    (project.directory / "kubeconfig").write_text("{}")
    with pytest.raises(AssertionError, match="unreachable"):
        up(project, hyperparameters={"rate": 2})
    assert project.outputs()["pinned"] == before
