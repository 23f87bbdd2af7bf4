"""Only `pulumi destroy` with `onDestroy: delete` deletes the file system."""

from tests.engine.project import Project
from tests.engine.test_eks_path import assert_in_order

OTHER = "fs-0123456789abcdef0"


def configure(project: Project, cluster: dict | None = None, **storage: str) -> None:
    project.configure({"aws:region": "us-west-2", "tfeks:cluster": cluster or {}, "tfeks:storage": storage})


def up(project: Project) -> list[dict]:
    done = len(project.journal())
    project.up()
    return project.journal()[done:]


def of_kind(journal: list[dict], kind: str) -> list[dict]:
    return [entry for entry in journal if entry["type"].endswith(f":{kind}")]


def assert_volume_was_swapped(journal: list[dict]) -> None:
    users = ("Job", "PersistentVolumeClaim", "PersistentVolume")
    assert_in_order([entry for entry in journal if entry["op"] == "delete"], *users)
    for kind in users:
        assert [entry["op"] for entry in of_kind(journal, kind)] == ["delete", "create"]


def test_no_edit_deletes_a_file_system_that_destroy_would_delete(project):
    configure(project, onDestroy="delete")
    (made,) = of_kind(up(project), "FileSystem")

    # The second refusal also shows that the first has not erased what the stack remembers.
    for edit in ({"fileSystemId": OTHER}, {"cluster": {"existing": {"context": "kind"}}}):
        configure(project, onDestroy="delete", **edit)
        done = project.up(check=False)
        assert done.returncode and f"would delete {made['id']}" in done.stdout

    configure(project, {"namespace": "other"}, onDestroy="delete")
    moved = up(project)
    assert_volume_was_swapped(moved)
    assert not any(entry["type"].startswith("aws:efs") for entry in moved)

    configure(project, {"namespace": "other"}, onDestroy="delete", fileSystemId=made["id"])
    assert up(project) == []

    configure(project, {"namespace": "other"}, fileSystemId=OTHER)
    switched = up(project)
    assert_volume_was_swapped(switched)
    mounted = [entry["inputs"]["fileSystemId"] for entry in of_kind(switched, "MountTarget") if entry["op"] == "create"]
    assert set(mounted) == {OTHER}

    project.destroy()
    assert of_kind(project.journal(), "FileSystem") == [made]
