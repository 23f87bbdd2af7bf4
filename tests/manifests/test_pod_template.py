"""`podTemplate` adds to a run's pods, and cannot take from them."""

import pytest

from tests.config.helpers import problems
from tests.manifests import schema
from tests.manifests.helpers import workload
from tests.support import merged

FROM_SECRET = {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "vault", "key": "entry"}}}
SPREAD = {"weight": 1, "podAffinityTerm": {"topologyKey": "kubernetes.io/hostname"}}
TEMPLATE = {
    "metadata": {"labels": {"team": "birds"}, "annotations": {"sidecar.istio.io/inject": False}},
    "spec": {
        "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [SPREAD]}},
        "tolerations": [{"key": "reserved", "operator": "Exists"}],
        "volumes": [{"name": "songs", "persistentVolumeClaim": {"claimName": "songs"}}],
        "initContainers": [{"name": "unpack", "image": "busybox:1", "command": ["sleep", 1]}],
        "containers": [
            {
                "name": "worker",
                "workingDir": "/app",
                "imagePullPolicy": "Always",
                "env": [FROM_SECRET],
                "volumeMounts": [{"name": "songs", "mountPath": "/mnt/songs"}],
            },
            {"name": "parameter-server", "env": [{"name": "THREADS", "value": 2}]},
        ],
    },
}


def run(template):
    return workload(source=False, podTemplate=template).runs[0]


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return all(any(holds(each, item) for each in whole) for item in part)
    return whole == part


def test_the_pod_keeps_all_of_its_own_and_gains_the_templates():
    job, plain = run(TEMPLATE).job, run({})
    schema.check(job)
    pod = job["spec"]["template"]
    assert holds(pod["spec"]["containers"], TEMPLATE["spec"]["containers"][:1])
    assert holds(pod["spec"], {key: TEMPLATE["spec"][key] for key in ("affinity", "tolerations", "volumes")})
    assert pod["metadata"]["annotations"]["sidecar.istio.io/inject"] == "false"
    first, server = pod["spec"]["initContainers"]
    assert (first["command"], first["securityContext"]) == (["sleep", "1"], server["securityContext"])
    assert server["env"][-1] == {"name": "THREADS", "value": "2"}

    same_run = merged(TEMPLATE, {"spec": {"volumes": None, "initContainers": None, "containers": None}})
    assert run(same_run).run.id == plain.run.id
    ours, both = (each.job["spec"]["template"]["spec"] for each in (plain, run(same_run)))
    assert holds(both, {key: value for key, value in ours.items() if key != "volumes"})
    assert [each["name"] for each in both["volumes"]] == [each["name"] for each in ours["volumes"]]


@pytest.mark.parametrize(
    "spec",
    [
        {"volumes": [{"name": "songs", "persistentVolumeClaim": {"claimName": "other"}}]},
        {"containers": [TEMPLATE["spec"]["containers"][0] | {"workingDir": "/other"}]},
        {"initContainers": []},
    ],
)
def test_what_the_script_reads_is_part_of_the_id(spec):
    assert run(merged(TEMPLATE, {"spec": spec})).run.id != run(TEMPLATE).run.id


def worker(**fields):
    return {"spec": {"containers": [{"name": "worker", **fields}]}}


@pytest.mark.parametrize(
    ("template", "path", "words"),
    [
        ({"spec": {"hostNetwork": True}}, "spec.hostNetwork", "restricted"),
        ({"spec": {"volumes": [{"name": "a", "hostPath": {"path": "/"}}]}}, "spec.volumes[0].hostPath", "restricted"),
        ({"spec": {"volumes": [{"name": "data", "emptyDir": {}}]}}, "spec.volumes[0].name", "own volumes"),
        ({"spec": {"securityContext": {"runAsUser": 0}}}, "spec.securityContext.runAsUser", "1000"),
        ({"spec": {"subdomain": "x"}}, "spec.subdomain", "launcher"),
        ({"spec": {"restartPolicy": "Never"}}, "spec.restartPolicy", "training.restartPolicy"),
        ({"spec": {"afinity": {}}}, "spec.afinity", "Did you mean affinity?"),
        ({"spec": {"containers": [{"name": "tensorflow"}]}}, "spec.containers[0].name", "worker or parameter-server"),
        ({"spec": {"containers": {"name": "worker"}}}, "spec.containers", "not a list"),
        ({"spec": {"initContainers": [{"name": "a"}]}}, "spec.initContainers[0].image", "required"),
        ({"metadata": {"labels": {"tfeks.io/run": "x"}}}, "metadata.labels.tfeks.io/run", "belongs to tfeks"),
        (worker(command=["x"]), "spec.containers[0].command", "training.command"),
        (worker(livenessProbe={"exec": {}}), "spec.containers[0].livenessProbe", "launcher"),
        (worker(workingDir="/app"), "spec.containers[0].workingDir", "source: false"),
        (worker(env=[{"name": "TF_CONFIG", "value": "x"}]), "spec.containers[0].env[0].name", "set by tfeks"),
        (worker(env=[{"name": "TAKEN", "value": "x"}]), "spec.containers[0].env[0]", "also in training.env"),
        (worker(securityContext={"privileged": True}), "spec.containers[0].securityContext.privileged", "restricted"),
        (worker(resources={"limits": {"cpu": 9}}), "spec.containers[0].resources.limits.cpu", "worker.resources"),
        (worker(volumeMounts=[{"name": "a", "mountPath": "/a"}]), "spec.containers[0].volumeMounts[0]", "no volume"),
        *(
            (
                worker(volumeMounts=[{"name": "scratch", "mountPath": at}]),
                "spec.containers[0].volumeMounts[0].mountPath",
                "way",
            )
            for at in ("/", "/data/", "/mnt/../tmp", "/tfeks/pod/x", "/data/runs/x", "//dev")
        ),
    ],
)
def test_what_would_break_the_run_is_refused_by_key_path(template, path, words):
    found = problems({"training": {"podTemplate": template, "env": {"TAKEN": "1"}}})
    assert list(found) == [f"training.podTemplate.{path}"]
    assert words in found[f"training.podTemplate.{path}"]
