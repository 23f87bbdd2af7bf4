"""No edit of the stack file deletes the runs. tests/engine/test_data.py shows the same on the real engine."""

import pytest

from tests.infra.mocks import REGION, Cloud, run

EXISTING = {"tfeks:cluster": {"existing": {"context": "kind"}}}
OTHER = "fs-0123456789abcdef0"


def storage(**keys) -> dict:
    return {"tfeks:storage": keys}


@pytest.mark.parametrize("on_destroy", ["retain", "delete"])
@pytest.mark.parametrize(
    ("base", "cluster", "keys"),
    [
        (REGION, {}, {"fileSystemId": OTHER}),
        (REGION, {"aws:region": "us-east-2"}, {}),
        (REGION, EXISTING, {}),
        (EXISTING, REGION | {"tfeks:cluster": {}}, {}),
        (EXISTING, {"tfeks:cluster": {"existing": {"context": "kind"}, "namespace": "other"}}, {}),
        (EXISTING, {"tfeks:cluster": {"existing": {"context": "other"}}}, {}),
        (EXISTING, {}, {"claimName": "training-data"}),
    ],
)
@pytest.mark.slow
def test_leaving_a_volume_is_refused_if_it_would_be_deleted_and_announced_if_not(base, cluster, keys, on_destroy):
    first = run(base | storage(onDestroy=on_destroy))
    # Asking for retain in the same edit is too late: the state still says delete.
    second = run(base | cluster | storage(onDestroy="retain", **keys), Cloud(last_outputs=first.outputs))
    volume = first.outputs["pinned"]["volume"]
    if on_destroy == "delete":
        assert volume in second.refusal and not second.resources
    else:
        assert second.refusal is None and any(volume in warning for warning in second.warnings)


@pytest.mark.parametrize("on_destroy", ["retain", "delete"])
@pytest.mark.parametrize(
    ("base", "kinds"),
    [(REGION, {"aws:FileSystem"}), (EXISTING, {"kubernetes:Namespace", "kubernetes:PersistentVolumeClaim"})],
)
def test_on_destroy_decides_what_is_kept(base, kinds, on_destroy):
    result = run(base | storage(onDestroy=on_destroy))
    kept = {each.kind for each in result.resources.values() if each.request.retainOnDelete} - {"aws:BackupPolicy"}
    assert kept == (kinds if on_destroy == "retain" else set())


def test_a_reused_file_system_shows_the_same_folder_and_is_backed_up():
    first = run(REGION)
    second = run(REGION | storage(fileSystemId=OTHER) | {"tfeks:cluster": {"namespace": "other"}})
    assert first.one("aws:FileSystem")["encrypted"] and not second.all("aws:FileSystem")
    assert second.one("aws:AccessPoint")["fileSystemId"] == OTHER
    assert second.one("aws:AccessPoint")["rootDirectory"] == first.one("aws:AccessPoint")["rootDirectory"]
    for result in (first, second):
        backups = result.one("aws:BackupPolicy")
        assert backups.inputs == {
            "fileSystemId": result.outputs["file_system_id"],
            "backupPolicy": {"status": "ENABLED"},
        }
        assert backups.request.retainOnDelete
        user = result.one("kubernetes:Job")["spec"]["template"]["spec"]["securityContext"]["runAsUser"]
        assert result.one("aws:AccessPoint")["rootDirectory"]["creationInfo"]["ownerUid"] == user


def test_taking_over_a_namespace_is_announced_once_and_never_done_with_a_given_claim():
    first = run(EXISTING)
    assert first.one("pulumi:kubernetes")["upsertExistingObjects"] == "true"
    assert any("takes it over" in warning for warning in first.warnings)
    assert not run(EXISTING, Cloud(last_outputs=first.outputs)).warnings
    shared = run(EXISTING | storage(claimName="ours"))
    assert shared.one("pulumi:kubernetes")["upsertExistingObjects"] == "false"
    assert not shared.warnings and not shared.all("kubernetes:Namespace")


@pytest.mark.parametrize("edit", [{"storageClass": "fast"}, {"accessMode": "ReadWriteOnce"}])
def test_an_edit_that_kubernetes_would_reject_is_refused_before_it_stops_the_run(edit):
    result = run(EXISTING | storage(**edit), Cloud(last_outputs=run(EXISTING).outputs))
    assert "cannot change" in result.refusal and not result.resources


def mount_options(result, driver: str) -> list[str]:
    volumes = [each["spec"] for each in result.all("kubernetes:PersistentVolume")]
    (options,) = (each["mountOptions"] for each in volumes if each["csi"]["driver"].startswith(driver))
    return options


def test_a_new_run_is_not_hidden_by_the_cache_of_missing_files():
    assert "lookupcache=positive" in mount_options(run(REGION), "efs")


@pytest.mark.parametrize("access", [True, False])
@pytest.mark.parametrize(("region", "options"), [("us-west-2", []), ("eu-west-1", ["region eu-west-1"])])
@pytest.mark.slow
def test_a_dataset_is_mounted_from_its_own_region_whoever_may_read_it(region, options, access):
    config = REGION | storage(datasets={"images": "s3://bucket/train"})
    first = run(config, Cloud(buckets={"bucket": region}, bucket_access=access))
    later = run(config, first.deployed(denied=("getBucket", "getRegions")))
    for result in (first, later):
        assert [each for each in mount_options(result, "s3") if each.startswith("region")] == options
    assert any("between regions" in each for each in first.warnings) == bool(options)


@pytest.mark.parametrize(("region", "cause"), [(None, "does not exist"), ("me-south-1", "none of this account's")])
def test_a_dataset_that_could_never_mount_is_refused(region, cause):
    result = run(REGION | storage(datasets={"images": "s3://bucket"}), Cloud(buckets={"bucket": region}))
    assert result.refusal.startswith("storage.datasets.images: ") and cause in result.refusal


def test_datasets_have_a_cache_whose_size_can_change_without_a_new_volume():
    def volume(**more):
        result = run(REGION | {"tfeks:storage": {"datasets": {"a": "s3://near/a", **more}}})
        return next(
            each["spec"] for each in result.all("kubernetes:PersistentVolume") if "prefix a/" in str(each.inputs)
        )

    alone, shared = volume(), volume(b="s3://near/b")
    assert alone["csi"] == shared["csi"] and alone["csi"]["volumeAttributes"]["cache"] == "emptyDir"
    assert {"metadata-ttl indefinite", "max-cache-size 16384"} <= set(alone["mountOptions"])
    assert "max-cache-size 8192" in shared["mountOptions"]
