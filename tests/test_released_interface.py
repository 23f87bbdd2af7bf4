"""Every Python name, command and flag of the first release, as its users wrote them."""

import json
import shutil
import subprocess
import sys
from operator import attrgetter

import pytest
from typer.testing import CliRunner

from tests.stack import mocks
from tests.support import REPOSITORY
from tfeks.cli.main import application
from tfeks.errors import UsageError

RELEASED = REPOSITORY / "tests/fixtures/released"
RUN = "released-2bfd2636"
RESOURCES = "resources.requests.cpu resources.requests.memory resources.limits.cpu resources.limits.memory"
CONFIG = {
    "cluster": "version admins api_access_cidrs existing namespace system_nodes.instance_type system_nodes.count",
    "cluster.gpu_nodes": "instance_type extra_instance_types instance_types min_size max_size spot disk_gib zone",
    "storage": "size on_destroy file_system_id storage_class access_mode claim_name datasets",
    "training": "enabled name strategy given_image image source command requirements hyperparameters "
    "hyperparameter_flags env secret_env node_selector tolerations image_pull_secrets backoff_limit restart_policy "
    "timeouts.start timeouts.stall timeouts.total wait resume_from sweep budget_usd servers containers trials",
    "training.worker": f"replicas gpus command {RESOURCES}",
    "training.parameter_server": f"replicas command {RESOURCES}",
    "tensorboard": "enabled image ingress",
    "ci": "github_repository oidc_provider_arn",
    "code": "digest paths archive",
}
OWN_PROGRAM = """
from pathlib import Path
import pulumi
from infra.stack import Platform, Training, load_config

config = load_config(Path(__file__).parent)
platform = Platform("platform", config, opts=None)
training = Training("training", config, platform.provider, volumes=platform.volumes, needs=platform.ready, opts=None)
for name in "kubeconfig cluster_name file_system_id training_role_name ci_role_arn pinned".split():
    pulumi.export(name, getattr(platform, name))
pulumi.export("made", [training.claims[0].urn, training.jobs[0].urn, training.workload.runs[0].run.id])
"""
RELEASED_PROGRAM = """
from pathlib import Path
import pulumi
from infra.stack import deploy, load_config

for name, value in deploy(load_config(Path(__file__).parent)).items():
    pulumi.export(name, value)
"""


def test_infra_config():
    from infra.config import Config, ConfigError, Problem, from_pulumi, load, parse

    config = load(RELEASED / "project", "dev")
    assert isinstance(config, Config)
    for section, names in CONFIG.items():
        attrgetter(*names.split())(attrgetter(section)(config))
    assert (config.root, config.region, config.training.name) == (RELEASED / "project", "us-west-2", "released")
    assert (config.requirements, config.encrypted, config.partial) == ((), frozenset(), False)
    assert all(isinstance(each, Problem) for each in config.warnings)
    assert from_pulumi({"aws:region": "us-west-2"}, REPOSITORY) == parse({}, REPOSITORY, "us-west-2")
    with pytest.raises(ConfigError) as refusal:
        parse({"training": {"nmae": "x"}}, REPOSITORY, "us-west-2")
    (problem,) = refusal.value.problems
    assert problem == Problem(path="training.nmae", message=problem.message)


def test_infra_workload():
    from infra.config import load
    from infra.workload import Manifest, Run, RunObjects, Workload, build, runs

    config = load(RELEASED / "project", "dev")
    workload, (run,) = build(config), runs(config)
    (objects,) = workload.runs
    assert (type(workload), type(objects), type(run), Manifest()) == (Workload, RunObjects, Run, {})
    assert (run.id, run.trial, run.directory, objects.run) == (RUN, {}, f"/data/runs/{RUN}", run)
    assert run.settings == json.loads((RELEASED / "data/runs" / RUN / "run.json").read_text())["settings"]
    own = attrgetter("hyperparameters", "launch", "service", "network_policy", "job")(objects)
    assert [each["kind"] for each in own] == ["ConfigMap", "ConfigMap", "Service", "NetworkPolicy", "Job"]
    parts = attrgetter("namespace", "claims", "files", "generation", "tensorboard")(workload)
    assert all(each in workload.objects for part in (*parts, objects.supporting, own) for each in part)


def under_mocks(tmp_path, program):
    (tmp_path / "__main__.py").write_text(program)
    result = mocks.run(mocks.REGION | {"tfeks:ci": {"githubRepository": "acme/ml"}}, main=tmp_path / "__main__.py")
    assert result.refusal is None
    return result


def test_infra_stack_components(tmp_path):
    result = under_mocks(tmp_path, OWN_PROGRAM)
    assert all(result.outputs.values()) and len(result.outputs) == 7
    claim, job = result.one("kubernetes:PersistentVolumeClaim"), result.one("kubernetes:Job")
    assert result.outputs["made"] == [claim.urn, job.urn, "digits-6d665f93"]


def test_infra_stack_deploy_gives_every_released_output(tmp_path):
    names = "kubeconfig cluster_name file_system_id training_role_name ci_role_arn pinned namespace "
    names += "persistent_volume_claim job_name job_names config_map run_dir cost"
    outputs = under_mocks(tmp_path, RELEASED_PROGRAM).outputs
    assert [name for name in names.split() if not outputs.get(name)] == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-m", "infra.cli", "validate", "-C", RELEASED / "project", "-s", "dev"], RUN),
        (["-c", "from infra.cli.main import main; main()", "validate", "-C", RELEASED / "project", "-s", "dev"], RUN),
        (["-m", "infra.catalog.refresh", "--help"], "--region"),
    ],
)
def test_entry_points(arguments, words):
    assert words in subprocess.check_output([sys.executable, *arguments], cwd=REPOSITORY, text=True)


@pytest.fixture
def tfeks(tmp_path, monkeypatch):
    """Runs a command on the released project, moved to an existing cluster that has no kubeconfig."""
    shutil.copytree(RELEASED / "project", tmp_path, dirs_exist_ok=True)
    shutil.copytree(RELEASED / "data", tmp_path / "kept")
    with (tmp_path / "Pulumi.dev.yaml").open("a") as file:
        file.write("  tfeks:cluster: {existing: {context: none, kubeconfig: absent}}\n")
    (tmp_path / "preview.json").write_text('{"steps": [{"op": "same", "urn": "urn:pulumi:dev::tfeks::a:b:C::d"}]}')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))  # no pulumi
    return lambda words: CliRunner().invoke(application(), words.split())


COMMON = pytest.mark.parametrize("common", ["-s dev -C .", "--stack dev --cwd ."])


@COMMON
@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("validate --json", RUN),
        ("render --json", '"kind": "Job"'),
        ("cost --json --live", "worst_case_usd"),
        ("doctor --json", '"passed": false'),
        ("status released --local --data kept --json", '"stopped"'),
        ("status --local --data kept --metric step --ascending", RUN),
        ("status --local --data kept --metric step --descending", RUN),
        ("comment preview.json", "would change no resource"),
    ],
)
def test_commands_that_need_no_cluster(tfeks, command, common, words):
    assert words in tfeks(f"{command} {common}").stdout


@COMMON
@pytest.mark.parametrize(
    "command",
    [
        "logs released -f -t all",
        "logs --follow --task worker-1",
        "wait released --timeout 2h --json",
        "fetch released -o out --only model --only logs",
        "fetch --output out",
        "upload src data/src",
        "tensorboard --port 6006 --no-browser",
        "tensorboard --browser",
    ],
)
def test_commands_get_as_far_as_looking_for_the_cluster(tfeks, command, common):
    assert "cannot use the context none" in str(tfeks(f"{command} {common}").exception)


def test_init_and_run(tfeks, tmp_path):
    assert [tfeks(f"init {name} {flag} src").exit_code for name, flag in (("a", "-C"), ("b", "--cwd"))] == [0, 0]
    assert len(list(tmp_path.glob("src/[ab]/Pulumi.yaml"))) == 2
    error = tfeks(f"run -s dev -C src/a --data kept --python {sys.executable} --dataset images=src").exception
    assert isinstance(error, UsageError) and "images" in str(error)
