"""`tfeks comment` on what the real engine previews for this repository's program."""

import json
import re
import subprocess
import sys

import pytest

from tests.engine.control_plane import ControlPlane
from tests.engine.project import Project
from tfeks.pull_request.markdown import CLUSTER, FILE_SYSTEM

SECRET = "correct-horse-battery"
pytestmark = pytest.mark.xdist_group("comment")  # each pytest worker would deploy a stack of its own


def configure(project: Project, **sections: dict) -> None:
    base = {"training": {"hyperparameters": {"learning_rate": 0.001}, "secretEnv": {"TOKEN": SECRET}}, "storage": {}}
    merged = {name: base.get(name, {}) | sections.get(name, {}) for name in base | sections}
    project.configure({"aws:region": "us-west-2"} | {f"tfeks:{name}": value for name, value in merged.items()})


def tfeks(project: Project, *arguments: object) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "tfeks.cli", *arguments]
    return subprocess.run(command, cwd=project.directory, env=project.env, capture_output=True, text=True)


def comment(project: Project, *options: str, status: int = 0, **sections: dict) -> str:
    configure(project, **sections)
    file = project.directory / "preview.json"
    file.write_text(project.pulumi("preview", "--json", "--show-sames", *options, check=False).stdout)
    assert SECRET in file.read_text()  # so only the command keeps it out of the comment
    done = tfeks(project, "comment", file)
    assert done.returncode == status, done.stderr
    assert SECRET not in done.stdout
    return done.stdout


def line(text: str, word: str) -> str:
    [found] = [each for each in text.splitlines() if word in each]
    return found


def before_and_after(text: str, row: str) -> list[float]:
    return [float(amount) for amount in re.findall(r"\$([\d.]+)", line(text, row))]


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as cluster:
        project = Project(tmp_path_factory.mktemp("deployed"), cluster=cluster)
        configure(project)
        project.up()
        yield project


@pytest.fixture(scope="module")
def outputs(deployed):
    return deployed.outputs()


def test_no_change(deployed, outputs):
    text = comment(deployed)
    assert "would change no resource" in text
    assert "**" not in text
    assert before_and_after(text, "Worst case") == [round(outputs["cost"]["worst_case_usd"], 2)] * 2


def test_hyperparameter_stops_one_run_and_starts_another(deployed, outputs):
    text = comment(deployed, training={"hyperparameters": {"learning_rate": 0.01}})
    new = tfeks(deployed, "validate").stdout.split()[-1]
    assert outputs["job_name"] in line(text, "Stops")
    assert new in line(text, "Starts")
    assert "Resumes" not in text
    assert "None of them is replaced or deleted" in text


def test_more_workers_resume_the_same_run_at_twice_the_cost(deployed, outputs):
    text = comment(deployed, training={"worker": {"replicas": 4}})
    assert outputs["job_name"] in line(text, "Resumes")
    assert "Stops" not in text
    before, after = before_and_after(text, "Worst case")
    assert after == pytest.approx(2 * before, abs=0.02)


def test_instance_type_replaces_the_gpu_nodes_alone(deployed):
    text = comment(deployed, cluster={"gpuNodes": {"instanceType": "g5.xlarge"}})
    assert "`g4dn.xlarge` becomes `g5.xlarge`" in line(text, "The GPU nodes are replaced")
    assert not re.search("system nodes|The cluster is|Data is|Stops", text)
    before, after = before_and_after(text, "while training")
    assert after > before


def test_other_file_system_detaches_the_data(deployed, outputs):
    text = comment(deployed, storage={"fileSystemId": "fs-0123456789abcdef0"})
    assert outputs["file_system_id"] in line(text, "Data is detached")
    assert "Data is deleted" not in text


def test_handing_the_stack_its_own_file_system_raises_no_alarm(deployed, outputs):
    assert "**" not in comment(deployed, storage={"fileSystemId": outputs["file_system_id"]})


def test_giving_up_retention_is_pointed_out(deployed, outputs):
    text = comment(deployed, storage={"onDestroy": "delete"})
    assert outputs["file_system_id"] in line(text, "Data loses its protection")


def test_move_to_an_existing_cluster_deletes_the_cluster_and_its_nodes(deployed, outputs):
    kubeconfig = deployed.directory / "lab.json"
    kubeconfig.write_text(outputs["kubeconfig"])
    context = json.loads(outputs["kubeconfig"])["current-context"]
    text = comment(deployed, cluster={"existing": {"context": context, "kubeconfig": str(kubeconfig)}})
    for effect in ("The cluster is deleted", "GPU nodes are deleted", "system nodes are deleted", "Data is detached"):
        assert effect in text
    assert line(text, "Idle").endswith("| unknown |")


def test_providers_error_is_a_failed_preview(deployed):
    # The API server refuses two classes, and the provider asks it in a preview.
    ingress = {"host": "example.test", "className": "one", "annotations": {"kubernetes.io/ingress.class": "other"}}
    text = comment(deployed, status=1, tensorboard={"enabled": True, "ingress": ingress})
    assert "The preview failed" in text
    assert "Cost" not in text


def test_refused_configuration_is_a_failed_preview(deployed):
    text = comment(deployed, status=2, training={"worker": {"gpus": 2}})
    assert "The preview failed" in text
    assert "training.worker.gpus" in text


def test_first_preview_creates_everything_and_has_no_cost_before(tmp_path):
    text = comment(Project(tmp_path))
    assert "The cluster is created" in text
    assert "Starts" in text
    assert text.count("| not deployed | $") == 3
    assert not re.search("replaced|deleted|Stops", text)


def test_replacing_an_unretained_file_system_and_the_cluster_is_spelt_out(project):
    storage = {"onDestroy": "delete"}
    configure(project, storage=storage)
    project.up()
    doomed = [each for each in project.state() if each["type"] in (FILE_SYSTEM, CLUSTER)]
    text = comment(project, *(f"--replace={each['urn']}" for each in doomed), storage=storage)
    assert project.outputs()["file_system_id"] in line(text, "Data is deleted")
    assert "The cluster is replaced" in text
