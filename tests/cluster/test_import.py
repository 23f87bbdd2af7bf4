"""An imported TFJob on a real cluster, with its code, its claim and its Secret from the manifest."""

import json

import pytest

from tests.cluster.commands import tfeks
from tests.cluster.harness import access
from tests.kubeflow.jobs import job, role
from tests.support import SCRIPTS, RunDirectory


def test_a_tfjob_with_a_chief_a_server_workers_and_an_evaluator_trains(deployment):
    deployment.configure(enabled=False)
    deployment.project.up()
    results = access.make_volume(f"{deployment.namespace}-results")
    claim = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    claim["storageClassName"] = f"{deployment.namespace}-results"
    held = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "results"}, "spec": claim}
    deployment.kubectl("create", "--filename=-", stdin=json.dumps(held))
    deployment.kubectl("create", "configmap", "script", f"--from-file=train.py={SCRIPTS / 'tfjob_roles.py'}")
    deployment.kubectl("create", "secret", "generic", "hub", "--from-literal=token=hunter2hunter2")

    def replicas(count):
        volumes = [
            {"name": "code", "configMap": {"name": "script"}},
            {"name": "results", "persistentVolumeClaim": {"claimName": "results"}},
        ]
        return role(
            count,
            {"volumes": volumes},
            {"labels": {"team": "birds"}},
            restart="Never",
            name="tensorflow",
            image=access.TENSORFLOW_IMAGE,
            imagePullPolicy="Never",
            command=None,
            args=["train.py"],
            workingDir="/srv/app",
            env=[{"name": "HUB_TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "token"}}}],
            volumeMounts=[{"name": "code", "mountPath": "/srv/app"}, {"name": "results", "mountPath": "/results"}],
            resources={"requests": {"cpu": "50m", "memory": "256Mi"}, "limits": {"cpu": 2, "memory": "3Gi"}},
        )

    manifest = job(Chief=replicas(1), PS=replicas(1), Worker=replicas(2), Evaluator=replicas(1))
    (deployment.project.directory / "job.yaml").write_text(json.dumps(manifest))
    imported = tfeks(deployment, "import", "job.yaml", "--command", "python3")
    (deployment.project.directory / "run.yaml").write_text(imported.stdout)
    deployment.id = tfeks(deployment, "submit", "run.yaml").stdout.strip()
    tfeks(deployment, "wait")

    run = RunDirectory(deployment.volume / "runs" / deployment.id)
    assert json.loads((results / "evaluation").read_text()) == [pytest.approx(3, abs=0.01), "hunter2hunter2"]
    assert "held by /job:ps" in run.log("chief-0")
    steps = [run.log(f"worker-{index}").count("stepped") for index in (0, 1)]
    assert (sum(steps), min(steps) > 0, run.record["attempts"]) == (200, True, 1)
    for task in ("chief-0", "ps-0", "worker-1", "evaluator-0"):
        assert "token [secret] beside /srv/app/" in run.log(task)

    tfeks(deployment, "retry", deployment.id, "--from-scratch")
    again = deployment.job()["spec"]["template"]
    assert again["metadata"]["labels"]["team"] == "birds"
    assert {"imported-code", "results"} <= {each["name"] for each in again["spec"]["volumes"]}
