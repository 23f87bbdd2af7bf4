"""Each field of a job reaches the run file, or is listed."""

import copy

import pytest

from tests.kubeflow.jobs import IMAGE, env, job, role, training, translate
from tfeks.config import ConfigError, tree

WORKER = "spec.tfReplicaSpecs.Worker.template.spec"
MAIN = f"{WORKER}.containers[0]"
GPUS = {"limits": {"nvidia.com/gpu": 2}}


@pytest.mark.parametrize(
    ("roles", "strategy", "tasks"),
    [
        ({"Worker": 1}, "independent", "worker-0"),
        ({"Chief": 1}, "independent", "worker-0"),
        ({"Worker": 2, "PS": 0}, "all-reduce", "worker-0 worker-1"),
        ({"Chief": 1, "Worker": 2}, "all-reduce", "worker-0 worker-1 worker-2"),
        ({"Worker": 1, "Evaluator": 1}, "all-reduce", "worker-0 evaluator-0"),
        ({"worker": 2, "ps": 2}, "parameter-server", "worker-0 worker-1 ps-0 ps-1"),
        ({"Master": 1, "Worker": 1, "PS": 3}, "parameter-server", "chief-0 worker-0 ps-0"),
        ({"Chief": 1, "Worker": 1, "PS": 1, "Evaluator": 1}, "parameter-server", "chief-0 worker-0 ps-0 evaluator-0"),
    ],
)
def test_a_tfjobs_roles_become_tasks(tmp_path, roles, strategy, tasks):
    keys, notes = translate(tmp_path, job(**{name: role(count) for name, count in roles.items()}))
    run = training(keys)
    assert (run.strategy, run.tasks, run.image, run.source) == (strategy, tasks.split(), IMAGE, False)
    assert run.has_chief == (len(roles) > 1 and bool({"Chief", "Master"} & roles.keys()))
    assert run.worker.gpus == 0
    assert ("spec.tfReplicaSpecs.PS.replicas" in notes) == (roles.get("PS", 0) > roles.get("Worker", 9))


def test_resources_follow_kubernetes_and_a_missing_limit_is_noted(tmp_path):
    worker = role(2, resources={"requests": {"memory": "12Gi"}, "limits": {"cpu": "1500m", "nvidia.com/gpu": "2"}})
    keys, notes = translate(tmp_path, job(Worker=worker, PS=role(resources={"limits": {"memory": "1Gi"}})))
    run = training(keys)
    size = {"cpu": "1500m", "memory": "12Gi"}
    assert (run.worker.gpus, run.worker.resources.filled().model_dump()) == (2, {"requests": size, "limits": size})
    assert run.parameter_server.resources.requests.memory == 2**30
    assert list(notes) == [f"{MAIN}.resources"]


def test_policies_carry_over(tmp_path):
    spec = {"successPolicy": "AllWorkers", "runPolicy": {"backoffLimit": 7, "activeDeadlineSeconds": 5400}}
    run = training(translate(tmp_path, job(spec=spec))[0])
    assert (run.success_policy, run.backoff_limit, run.timeouts.total) == ("AllWorkers", 7, 5400)
    assert training(translate(tmp_path, job(Worker=role(2, restart="Never")))[0]).backoff_limit == 0


def test_pytorchs_master_is_worker_0(tmp_path):
    roles = {"Master": role(resources=GPUS), "Worker": role(3, resources=GPUS)}
    keys, notes = translate(tmp_path, job("PyTorchJob", {"nprocPerNode": "2"}, **roles))
    run = training(keys)
    assert (run.strategy, run.worker.replicas, run.worker.gpus) == ("pytorch", 4, 2)
    assert (run.command, run.env, notes) == (("python", "/app/train.py"), {"PET_NPROC_PER_NODE": "2"}, {})


def mpi(command, slots=1, **worker):
    sshd = role(2, **{"command": ["/usr/sbin/sshd", "-D"]} | worker)
    return job("MPIJob", {"slotsPerWorker": slots}, Launcher=role(command=command), Worker=sshd)


@pytest.mark.parametrize(
    ("command", "variables"),
    [
        ("mpirun -np 2 --allow-run-as-root -bind-to none -x PATH -x A=b=c", {"A": "b=c"}),
        ("/opt/bin/mpiexec.hydra -n 2 -genv A b", {"A": "b"}),
        ("mpirun --mca pml ob1 -mca plm_rsh_agent ssh", {"OMPI_MCA_pml": "ob1"}),
        ("horovodrun --num-proc=2 --min-np 1", {}),
    ],
)
@pytest.mark.parametrize("in_shell", [False, True])
def test_mpirun_comes_off_the_command(tmp_path, command, variables, in_shell):
    words = [*command.split(), "python", "train.py", "-n", "5"]
    run = training(translate(tmp_path, mpi(["bash", "-c", " ".join(words)] if in_shell else words))[0])
    assert (run.strategy, run.worker.replicas, run.env) == ("mpi", 2, variables)
    assert run.role_commands == {"worker": ("python", "train.py", "-n", "5")}


@pytest.mark.parametrize(
    ("options", "slots", "gpus", "workers", "noted"),
    [
        ([], 1, 0, 2, False),
        ([], 3, 0, 6, True),
        (["-n", "5"], 3, 0, 5, True),
        ([], 2, 2, 2, False),
        ([], 1, 2, 2, True),
    ],
)
def test_the_number_of_ranks_stays_or_is_noted(tmp_path, options, slots, gpus, workers, noted):
    manifest = mpi(["mpirun", *options, "./solve"], slots, resources={"limits": {"nvidia.com/gpu": gpus}})
    keys, notes = translate(tmp_path, manifest)
    assert keys["worker"]["replicas"] == workers
    assert bool({"spec.mpiReplicaSpecs.Worker", "spec.mpiReplicaSpecs.Worker.replicas"} & notes.keys()) == noted


@pytest.mark.parametrize(
    "command",
    [
        None,
        ["./start.sh"],
        ["mpirun", "--novel", "x", "./solve"],
        ["mpirun", "-n", "1", "./a", ":", "./b"],
        ["sh", "-c", "cd /app && mpirun ./solve"],
    ],
)
def test_an_mpi_command_that_is_not_certain_is_asked_for(tmp_path, command):
    with pytest.raises(ConfigError, match=r"Launcher.*--command"):
        translate(tmp_path, mpi(command))
    assert translate(tmp_path, mpi(command), ["./solve"])[0]["command"] == ["./solve"]


def test_the_given_command_stands_for_the_entrypoint_alone(tmp_path):
    manifest = job(Worker=role(2, command=None, args=["--epochs", 3]), PS=role(command=["serve"]))
    with pytest.raises(ConfigError, match=r"containers\[0\]: has no command.*ENTRYPOINT.*--command"):
        translate(tmp_path, manifest)
    run = training(translate(tmp_path, manifest, ["python", "a.py"])[0])
    assert run.role_commands == {"worker": ("python", "a.py", "--epochs", "3"), "ps": ("serve",)}
    with pytest.raises(ConfigError, match="no effect"):
        translate(tmp_path, job(), ["python", "a.py"])


def rich():
    pod = {
        "volumes": [
            {"name": "data", "persistentVolumeClaim": {"claimName": "bird-songs"}},
            {"name": "settings", "configMap": {"name": "bird-settings"}},
            {"name": "node-disk", "hostPath": {"path": "/var/cache"}},
        ],
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 17}]}},
        "tolerations": [{"key": "reserved", "operator": "Exists"}],
        "initContainers": [{"name": "unpack", "image": "busybox:1", "command": ["tar", "xf"]}],
        "serviceAccountName": "ornithologist",
        "hostNetwork": True,
        "terminationGracePeriodSeconds": 11,
    }
    container = {
        "workingDir": "/srv/app",
        "imagePullPolicy": "Always",
        "env": [*env(MODE="fast"), {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "vault", "key": "entry"}}}],
        "volumeMounts": [
            {"name": "node-disk", "mountPath": "/cache"},
            {"name": "data", "mountPath": "/data"},
            {"name": "settings", "mountPath": "/etc/birds"},
        ],
        "securityContext": {"privileged": True},
        "livenessProbe": {"exec": {"command": ["check"]}},
    }
    metadata = {"labels": {"team": "aviary"}, "annotations": {"sidecar.istio.io/inject": "never"}}
    manifest = job(spec={"runPolicy": {"cleanPodPolicy": "All"}}, Worker=role(2, pod, metadata, **container))
    manifest["spec"]["tfReplicaSpecs"]["Worker"]["template"]["spec"]["containers"].append({"name": "shipper"})
    return manifest


def test_a_template_keeps_what_is_allowed_and_lists_the_rest(tmp_path):
    keys, notes = translate(tmp_path, rich())
    spec = training(keys).template["spec"]
    assert [each["name"] for each in spec["volumes"]] == ["imported-data", "settings"]
    assert spec["containers"][0]["volumeMounts"] == [
        {"name": "imported-data", "mountPath": "/mnt/data"},
        {"name": "settings", "mountPath": "/etc/birds"},
    ]
    assert "/mnt" in notes[f"{MAIN}.volumeMounts[1]"]
    assert "restricted" in notes[f"{WORKER}.volumes[2].hostPath"]


def test_no_value_is_dropped_silently(tmp_path):
    keys, notes = translate(tmp_path, rich())
    kept = [str(value) for _, value in tree.leaves(keys)] + [path for path, _ in tree.leaves(keys)]
    listed = [path.removesuffix(".hostPath") for path in notes]
    for path, value in tree.leaves(rich()["spec"], ("spec",)):
        if value is not None and path != f"{MAIN}.name":
            assert path.startswith(tuple(listed)) or any(each.endswith(str(value)) for each in kept), path


def maps(value, keys=()):
    if isinstance(value, dict):
        yield keys
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from maps(item, (*keys, key))


def changed(manifest, keys, change):
    holder = result = copy.deepcopy(manifest)
    for key in keys:
        holder = holder[key]
    change(holder)
    return result


def test_a_field_added_anywhere_is_kept_or_listed(tmp_path):
    for keys in maps(rich()):
        try:
            found, notes = translate(tmp_path, changed(rich(), keys, lambda holder: holder.update(novel="thing")))
        except ConfigError as error:
            assert "novel" in str(error)
        else:
            assert "novel" in str(found) or tree.join((*keys, "novel")).startswith(tuple(notes)), keys


@pytest.mark.parametrize("wrong", [None, 7, "text", ["a"], [{}], {"a": {}}])
def test_a_value_of_the_wrong_type_anywhere_is_an_error_or_a_run_file(tmp_path, wrong):
    outcomes = set()
    for keys in maps(rich()):
        names = []
        changed(rich(), keys, names.extend)
        for name in names:
            try:
                translate(tmp_path, changed(rich(), keys, lambda holder, name=name: holder.update({name: wrong})))
                outcomes.add("translated")
            except ConfigError as error:
                outcomes.add("refused" if error.problems[0].path else "refused without a path")
    assert outcomes == {"translated", "refused"}


def test_roles_share_one_template_and_the_workers_decide_where_it_runs(tmp_path):
    def mounting(claim, **pod):
        volumes = [{"name": "set", "persistentVolumeClaim": {"claimName": claim}}]
        return {"pod": {"volumes": volumes, **pod}, "volumeMounts": [{"name": "set", "mountPath": "/set"}]}

    server = role(**mounting("other", nodeSelector={"kind": "cpu"}), image="other:1", resources=GPUS)
    keys, notes = translate(tmp_path, job(PS=server, Worker=role(2, **mounting("ours"))))
    spec = training(keys).template["spec"]
    assert [each["name"] for each in spec["containers"]] == ["worker", "parameter-server"]
    assert (spec["volumes"][0]["persistentVolumeClaim"], "nodeSelector" in spec) == ({"claimName": "ours"}, False)
    ends = ["containers[0].image", "containers[0].resources", "nodeSelector", "volumes.set"]
    assert sorted(notes) == [f"spec.tfReplicaSpecs.PS.template.spec.{end}" for end in ends]


def test_names_that_only_kubeflow_makes_are_noted(tmp_path):
    index = {"fieldRef": {"fieldPath": "metadata.labels['training.kubeflow.org/replica-index']"}}
    variables = [*env(PEER="birds-master-0:80", MASTER_ADDR="birds-master-0"), {"name": "N", "valueFrom": index}]
    keys, notes = translate(tmp_path, job("PyTorchJob", Worker=role(2, env=variables)))
    assert list(keys["env"]) == ["PEER"]
    assert sorted(path.partition(".")[0] for path in notes) == ["env", "podTemplate", "spec"]


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        ("", "has no TFJob"),
        ("kind: TrainJob", "only TrainJob"),
        ("kind: TFJob\n---\nkind: MPIJob", "has 2 jobs"),
        ("kind: TFJob", "tfReplicaSpecs: has no role that trains"),
        (job(Wroker=role()), "Wroker: is no role of a TFJob"),
        (job(Chief=role(2)), "Chief.replicas: is more than 1"),
        (job(Chief=role(), PS=role()), "PS: needs a Worker"),
        (job(Worker=role(resources={"limits": {"memory": "8GB"}})), "limits.memory: has an unknown unit. Write 8Gi"),
    ],
)
def test_what_cannot_become_a_run_is_refused_with_its_cause(tmp_path, manifest, words):
    with pytest.raises(ConfigError) as caught:
        translate(tmp_path, manifest)
    assert words in str(caught.value)


def test_what_a_job_leaves_unsaid_keeps_its_meaning_or_gets_a_note(tmp_path):
    worker = role(2, pod={"nodeSelector": {"cloud.google.com/gke-accelerator": "a100"}}, resources=GPUS)
    keys, notes = translate(tmp_path, job(Worker=worker))
    assert (keys["backoffLimit"], "resources" in keys["worker"]) == (0, False)  # so it gets its share of a node
    assert "never starts" in notes["spec.tfReplicaSpecs.Worker.template.spec.nodeSelector"]
    assert "backoffLimit" not in translate(tmp_path, job("PyTorchJob"))[0]  # there Kubeflow retries too


def test_a_manifest_that_multiplies_itself_is_refused_by_the_limit(tmp_path):
    chain = {"E0": "x" * 10} | {f"E{number}": f"$(E{number - 1})" * 10 for number in range(1, 14)}
    many = {"E0": "x" * 50_000} | {f"E{number}": "$(E0)" for number in range(1, 99)}
    aliases = [f"    a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 9)}]" for n in range(12)]
    for manifest, limit in (
        (job(Worker=role(env=env(**chain))), "96 KiB"),
        (job(Worker=role(env=env(**many))), "1 MiB"),
        ("\n".join(["metadata:", "  annotations:", *aliases]), "20000 values"),
    ):
        with pytest.raises(ConfigError, match=limit):
            translate(tmp_path, manifest)
