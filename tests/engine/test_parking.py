"""Parking removes all that bills by the hour, and unparking finds the data where it was."""

import json
import subprocess
import sys

from tests.engine.control_plane import ControlPlane
from tests.engine.journal import assert_in_order, of_kind
from tests.engine.project import Project, standing_in_for_eks


def tfeks(project: Project, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "tfeks.cli", *arguments]
    return subprocess.run(command, cwd=project.directory, env=project.env, capture_output=True, text=True)


def mounted(cluster: ControlPlane) -> tuple[str, str]:
    """The file system with its access point, and the folder on it in which the Job looks for its run."""
    (volume,), (job,) = cluster.get("pv")["items"], cluster.get("jobs", "--namespace=training")["items"]
    variables = {each["name"]: each.get("value") for each in job["spec"]["template"]["spec"]["containers"][0]["env"]}
    return volume["spec"]["csi"]["volumeHandle"], variables["TFEKS_RUN_DIR"]


def test_a_parked_stack_comes_back_with_its_runs_even_if_destroy_would_delete_them(project, tmp_path):
    project.configure_eks(onDestroy="delete")
    project.up()
    before, outputs = mounted(project.cluster), project.outputs()

    project.configure_eks({"parked": True}, onDestroy="delete")
    preview = project.preview("--show-sames")
    assert any(f"stops the run {outputs['job_name']}." in each["message"] for each in preview["diagnostics"])
    (tmp_path / "preview.json").write_text(json.dumps(preview))
    comment = tfeks(project, "comment", str(tmp_path / "preview.json")).stdout
    assert "**The stack is parked.**" in comment and "| Idle, an hour | $0.23 | $0.00 |" in comment
    assert "Data is" not in comment

    parking = project.update()
    assert {entry["op"] for entry in parking} == {"delete"}
    assert_in_order(parking, "Job", "PersistentVolumeClaim", "NodeGroup", "Route", "NatGateway", "Eip")
    assert_in_order(parking, "SecurityGroupIngressRule", "Cluster")
    status = tfeks(project, "status")
    assert status.returncode == 1 and "dev is parked" in status.stderr

    with ControlPlane(tmp_path) as fresh:
        project.env |= standing_in_for_eks(fresh.kubeconfig)
        project.configure_eks({"parked": False}, onDestroy="delete")
        unparking = project.update()
        assert mounted(fresh) == before
    assert {entry["urn"] for entry in unparking} == {entry["urn"] for entry in parking}
    assert not any(entry["type"].startswith("aws:efs") for entry in (*parking, *unparking))
    assert of_kind(unparking, "Cluster")[0]["id"] == outputs["cluster_name"]
