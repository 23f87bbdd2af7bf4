"""Which Jobs an edit stops and starts, and in what order. The cluster has no node, so no pod runs."""

import shutil

import pytest

from tests.cluster.harness.settings import CONTEXT
from tests.engine.journal import assert_no_name_was_taken_twice
from tests.engine.project import Project


@pytest.fixture(autouse=True)
def kubeconfig(project):
    shutil.copy(project.cluster.kubeconfig, project.directory)


def configure(project: Project, **training) -> None:
    cluster = {"existing": {"context": CONTEXT, "kubeconfig": "kubeconfig"}}
    defaults = {"worker": {"replicas": 1}, "hyperparameters": {"rate": 1, "depth": 1}}
    project.configure({"tfeks:cluster": cluster, "tfeks:training": defaults | training})


def up(project: Project, **training) -> tuple[set[str], set[str]]:
    """The Jobs deleted and created. No name is taken twice, and all deletions come first."""
    configure(project, **training)
    done = len(project.journal())
    project.up()

    assert_no_name_was_taken_twice(project.journal())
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


def test_a_preview_warns_of_the_runs_that_would_stop(project):
    def warning(**training) -> str:
        configure(project, **training)
        return " ".join(
            each["message"] for each in project.preview()["diagnostics"] if "This update" in each["message"]
        )

    _, (job,) = up(project, secretEnv={"TOKEN": "old"})
    run = job.partition("/")[2]
    assert not warning(secretEnv={"TOKEN": "old"}, wait=True)
    assert f"interrupts the run {run}. " in warning(secretEnv={"TOKEN": "new"})
    assert f"stops the run {run}. " in warning(enabled=False)
    (project.directory / "kubeconfig").write_text("{}")
    assert f"stops the run {run} unless it has ended. " in warning(enabled=False)


def test_a_misspelt_context_is_refused_before_a_run_is_deleted(project):
    up(project)
    done = len(project.journal())
    project.configure({"tfeks:cluster": {"existing": {"context": "misspelt", "kubeconfig": "kubeconfig"}}})
    assert "cannot use the context misspelt" in project.up(check=False).stdout
    assert not [entry for entry in project.journal()[done:] if entry["op"] == "delete"]


def test_an_update_that_cannot_reach_the_cluster_leaves_the_stacks_memory(project):
    up(project)
    before = project.outputs()["pinned"]
    (project.directory / "kubeconfig").write_text("{}")
    with pytest.raises(AssertionError, match="cannot tell whether `tfeks submit` has started"):  # in the program
        up(project, hyperparameters={"rate": 2})
    with pytest.raises(AssertionError, match="unreachable"):  # the run is not new, so this is the provider's error
        up(project, backoffLimit=1)
    assert project.outputs()["pinned"] == before
