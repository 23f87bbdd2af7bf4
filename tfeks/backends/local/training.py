"""Trains a stack's runs on this machine, with the Job's own commands and files."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ...agent import layout, record
from ...agent.launch import COORDINATOR
from ...agent.record import RunRecord
from ...agent.volume.folder import Folder
from ...config import Config, RunSpec
from ...errors import Failure, UsageError
from ...manifests import Manifest, Run, run_objects
from .. import data as data_checks
from ..base import OnProgress, Progress
from . import bytecode, environment, machine, pods, recipes
from .job import LocalJob
from .lock import claim, line_up
from .loopback import Confinement

_OPTIONS = "local.json"  # in a run's private folder: the --python and --dataset that it had, for `retry`


def host(
    config: Config, data: Path, python: Path | None, datasets: Mapping[str, Path], progress: OnProgress
) -> pods.LocalHost:
    """What this machine offers in place of the cluster. Without `python`, an environment like the image's is built."""
    training = config.training
    folders, secrets = _datasets(config, data, datasets), _secrets(config)
    needed = training.worker.replicas * training.worker.gpus
    gpus = machine.gpus() if needed else []
    if len(gpus) < needed:
        progress(
            Progress(f"The workers ask for {needed} GPU(s) and this machine has {len(gpus)}, so they train on the CPU.")
        )
        gpus = []
    options = json.dumps({"python": python, "datasets": dict(datasets)}, default=str)
    python, variables = _stand_in(config.run, python, bool(gpus), progress)
    return pods.LocalHost(python, data, folders, secrets, gpus, config.root, variables, options)


def as_before(
    platform: Config, spec: RunSpec, run: str, data: Path, progress: OnProgress
) -> tuple[Config, pods.LocalHost]:
    """For a stored run, with the Python and the datasets that it had. Of its secrets it has only the names."""
    path, known = data / ".tfeks" / run / _OPTIONS, platform.training.secret_env
    options = json.loads(path.read_bytes()) if path.exists() else {"python": None, "datasets": {}}
    secrets = {name: known.get(name, value) for name, value in spec.training.secret_env.items()}
    spec = replace(spec, training=spec.training.model_copy(update={"secret_env": secrets}))
    unseen = frozenset(name for name, value in secrets.items() if not value.get_secret_value())
    config = replace(platform, run=spec, encrypted=unseen)
    datasets = {name: Path(folder) for name, folder in options["datasets"].items()}
    return config, host(config, data, options["python"] and Path(options["python"]), datasets, progress)


def _stand_in(run: RunSpec, python: Path | None, cuda: bool, progress: OnProgress) -> tuple[Path, dict[str, str]]:
    provided, libraries = "", []
    if not python:
        recipe = recipes.of_run(run, cuda=cuda)
        python, provided = environment.built(recipe, progress), recipe.provided
        libraries = environment.cuda_libraries(python) if cuda else []
    elif run.requirements and recipes.takes_own_framework(run.training.image):
        provided = recipes.provided_by(environment.modules(python), run)
    variables = {"TFEKS_LOCAL_PROVIDED": provided} if provided else {}
    if libraries:
        paths = [*map(str, libraries), os.environ.get("LD_LIBRARY_PATH")]
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))
    return python, variables


def _datasets(config: Config, data: Path, given: Mapping[str, Path]) -> dict[str, Path]:
    for name in given.keys() - config.storage.datasets.keys():
        raise UsageError(f"--dataset {name}: use NAME=DIR, with a NAME from storage.datasets.")
    folders = {name: given.get(name, data / "datasets" / name) for name in config.storage.datasets}
    for name, folder in folders.items():
        if not folder.is_dir():
            raise UsageError(f"storage.datasets.{name}: {folder} is not a folder. Pass --dataset {name}=DIR.")
    return folders


def _secrets(config: Config) -> dict[str, str]:
    for name in sorted(config.encrypted - os.environ.keys()):
        raise UsageError(
            f"training.secretEnv.{name} is encrypted, so tfeks cannot see it. Give it in the environment: "
            f'export {name}="$(pulumi config get --path training.secretEnv.{name})"'
        )
    given = {name: value.get_secret_value() for name, value in config.training.secret_env.items()}
    return {name: value or os.environ.get(name, "") for name, value in given.items()}


def check_data(spec: RunSpec, host: pods.LocalHost, runs: Sequence[Run]) -> None:
    volume, records = Folder(host.data, host.datasets), {run.id: _record(host.data / "runs" / run.id) for run in runs}
    measured = data_checks.measure(volume, [*spec.data, *data_checks.listed(records)])
    data_checks.require(spec, measured, local=True)
    data_checks.refuse_changed(volume, records, measured, local=True)


def train(
    config: Config, host: pods.LocalHost, progress: OnProgress, output: Callable[[bytes], object], *some: Run
) -> Iterator[tuple[str, str | None]]:
    """One run after another. Yields each id with why it failed: a reason on one line, then the last output."""
    files, runs = run_objects(replace(config.run, takes_share=False), *some)
    check_data(config.run, host, [each.run for each in runs])
    if absent := _only_in_a_cluster(config.training.template):
        progress(Progress(f"training.podTemplate: a local run has no {', '.join(absent)}.", warning=True))
    trials = {run.id: {"trial": run.trial, "sweep": run.sweep._asdict()} for each in runs if (run := each.run).sweep}
    with line_up(host.data, trials if len(trials) == len(runs) else {}) as claimed:
        for objects in runs:
            run, failure = objects.run, None
            with claim(host.data, run.id), ExitStack() as cleanup:
                claimed()
                if (stored := _record(host.data / "runs" / run.id)).is_done_in(run.sweep):
                    ended = "been pruned" if stored.status == "pruned" else "succeeded"
                    progress(Progress(f"{run.id} has already {ended}, so it does not train again."))
                    if run.sweep:
                        Folder(host.data).join([run.id], run.sweep._asdict())
                else:
                    swept = "".join(f", {name}={value}" for name, value in run.trial.items())
                    progress(Progress(f"Starting {run.id}{swept}: {', '.join(config.training.tasks)}"))
                    (host.data / ".tfeks" / run.id / _OPTIONS).write_text(host.options)
                    root = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tfeks-")))
                    ports = machine.reserve_ports([COORDINATOR, *config.training.tasks], cleanup)
                    containers = pods.containers(objects.job, [*files, *objects.supporting], host, ports, root)
                    bytecode.supply(root / layout.LAUNCHER.lstrip("/"), host.python)
                    failure = LocalJob(objects.job, containers, Confinement(ports.values(), cleanup), output).run()
            yield run.id, failure


def _only_in_a_cluster(template: Manifest) -> list[str]:
    spec = template.get("spec", {})
    containers = spec.get("containers", [])
    used = {
        key for each in (spec, *containers, *(v for each in containers for v in each.get("env", ()))) for key in each
    }
    return [key for key in ("volumeMounts", "initContainers", "workingDir", "envFrom", "valueFrom") if key in used]


def _record(run_dir: Path) -> RunRecord:
    try:
        return record.read(run_dir) or RunRecord()
    except record.Unreadable as error:
        raise Failure(f"{run_dir}/{error}.") from None
