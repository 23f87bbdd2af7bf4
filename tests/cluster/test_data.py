"""`training.data`, versions and an image's own folder, in real pods."""

import json

from tests.cluster.commands import runs, submit, tfeks
from tests.support import RunDirectory, wait_for, write_files

SCRIPT = """
    files = {str(path): path.read_text() for path in [*Path("/data/images").rglob("*.txt"), Path("/data/labels.csv")]}
    try:
        Path("/data/images/lost").touch()
    except OSError as error:
        files["error"] = error.strerror
    (RUN / f"{TASK}.json").write_text(json.dumps(files))
    until("changed")
    (RUN / f"{TASK}.later").write_text(Path("/data/images/a/1.txt").read_text() + Path("/data/labels.csv").read_text())
"""


def test_declared_data_is_read_from_the_pods_own_copy_and_has_a_version(deployment):
    submit(deployment, SCRIPT, enabled=False, worker={"replicas": 2})
    write_files(deployment.project.directory, {"images/a/1.txt": "one", "images/2.txt": "two", "labels.csv": "x"})
    for name in ("images", "labels.csv"):
        tfeks(deployment, "upload", name)
    deployment.configure(data=["images", "/data/labels.csv"])
    small = {"spec": {"containers": [{"name": "worker", "resources": {"limits": {"ephemeral-storage": "2"}}}]}}
    assert (
        "a pod has room for" in tfeks(deployment, "submit", f"--set=podTemplate={json.dumps(small)}", status=1).stderr
    )

    run = RunDirectory(deployment.volume / "runs" / tfeks(deployment, "submit").stdout.strip())
    expected = {"/data/images/a/1.txt": "one", "/data/images/2.txt": "two", "/data/labels.csv": "x"}
    for task in ("worker-0", "worker-1"):
        assert json.loads(wait_for(lambda task=task: run.text(f"{task}.json"))) == expected | {
            "error": "Read-only file system"
        }
    write_files(deployment.project.directory, {"labels.csv": "y"})
    assert "has not ended" in tfeks(deployment, "upload", "labels.csv", status=1).stderr
    write_files(
        deployment.volume, {"images/a/1.txt": "behind its back", "labels.csv": "z", f"runs/{run.path.name}/changed": ""}
    )
    tfeks(deployment, "wait")
    assert run.text("worker-0.later") == run.text("worker-1.later") == "onex"

    assert "its data has changed" in tfeks(deployment, "submit", status=1).stderr
    deployment.kubectl("delete", "job", run.path.name, "--cascade=foreground")
    deployment.configure(enabled=True)
    deployment.apply()  # as Pulumi would, which cannot look at the volume
    assert deployment.outcome()[0] == "Failed" and "its data has changed" in deployment.termination_messages()
    assert run.record["status"] == "succeeded"


def test_missing_data_fails_the_run_and_makes_nothing_on_the_volume(deployment):
    (deployment.id,) = submit(deployment, "pass", data=["imgaes"])
    assert deployment.outcome() == ("Failed", "PodFailurePolicy")
    assert "there is no /data/imgaes" in runs(deployment)[0]["reason"]
    assert not (deployment.volume / "imgaes").exists()


def test_code_in_an_image_can_write_beside_itself(deployment):
    script = "cat passwd >copy; echo new >default/made; ls ../usr/bin/env >found; ! echo 2>/dev/null >>passwd"
    template = {"spec": {"containers": [{"name": "worker", "workingDir": "/etc"}]}}
    (deployment.id,) = submit(deployment, source=False, command=["sh", "-ec", script], podTemplate=template)
    assert deployment.completes()
    outputs = deployment.volume / "runs" / deployment.id / "outputs"
    assert sorted(str(path.relative_to(outputs)) for path in outputs.rglob("*")) == [
        "copy",
        "default",
        "default/made",
        "found",
    ]
    assert (outputs / "copy").read_text().startswith("root:")
