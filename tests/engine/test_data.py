"""Only `pulumi destroy` with `onDestroy: delete` deletes the file system."""

from tests.engine.journal import assert_in_order, of_kind

OTHER = "fs-0123456789abcdef0"


def assert_volume_was_swapped(journal: list[dict]) -> None:
    users = ("Job", "PersistentVolumeClaim", "PersistentVolume")
    assert_in_order([entry for entry in journal if entry["op"] == "delete"], *users)
    for kind in users:
        assert [entry["op"] for entry in of_kind(journal, kind)] == ["delete", "create"]


def test_no_edit_deletes_a_file_system_that_destroy_would_delete(project):
    project.configure_eks(onDestroy="delete")
    (made,) = of_kind(project.update(), "FileSystem")

    # The second refusal also shows that the first has not erased what the stack remembers.
    for edit in ({"fileSystemId": OTHER}, {"cluster": {"existing": {"context": "kind"}}}):
        project.configure_eks(onDestroy="delete", **edit)
        done = project.up(check=False)
        assert done.returncode and f"would delete {made['id']}" in done.stdout

    project.configure_eks({"namespace": "other"}, onDestroy="delete")
    moved = project.update()
    assert_volume_was_swapped(moved)
    assert not any(entry["type"].startswith("aws:efs") for entry in moved)

    project.configure_eks({"namespace": "other"}, onDestroy="delete", fileSystemId=made["id"])
    assert project.update() == []

    project.configure_eks({"namespace": "other"}, fileSystemId=OTHER)
    switched = project.update()
    assert_volume_was_swapped(switched)
    mounted = [entry["inputs"]["fileSystemId"] for entry in of_kind(switched, "MountTarget") if entry["op"] == "create"]
    assert set(mounted) == {OTHER}

    project.destroy()
    assert of_kind(project.journal(), "FileSystem") == [made]
