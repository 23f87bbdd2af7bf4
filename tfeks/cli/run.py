"""`tfeks run`."""

import fcntl
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from ..config import Config
from ..agent import record, spec
from ..manifests import RunObjects, Workload, build
from .common import HERE, LOCAL_DATA, CwdOption, Failure, StackOption, UsageError, load_config, say
from ..backends.local import environment, machine, pods
from ..backends.local.job import LocalJob

DataOption = Annotated[Path | None, typer.Option(help=f"The folder that stands for /data. Default: {LOCAL_DATA}.")]
PythonOption = Annotated[str | None, typer.Option(help="The interpreter that stands for the image's `python`.")]
DatasetOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=DIR", help="The folder that stands for a dataset. Default: datasets/NAME under --data."),
]


def command(
    stack: StackOption = None,
    cwd: CwdOption = HERE,
    data: DataOption = None,
    python: PythonOption = None,
    dataset: DatasetOption = None,
) -> None:
    """Train on this machine, with the Job's own commands and files."""
    config = load_config(cwd, stack, need_region=False)
    if not config.training.enabled:
        raise UsageError("training.enabled is false, so there is nothing to run.")
    workload = build(config)
    host = _host(config, cwd, data, python, dataset or [])
    try:
        failures = [run.run.id for run in workload.runs if not _train(config, workload, run, host)]
    except KeyboardInterrupt:
        say("Stopped. The same command resumes from the last checkpoint.")
        raise typer.Exit(130) from None
    if failures:
        raise typer.Exit(1)


def _host(config: Config, cwd: Path, data: Path | None, python: str | None, datasets: list[str]) -> pods.Host:
    training = config.training
    data = Path(os.path.abspath(cwd / data)) if data else config.root / LOCAL_DATA
    folders, secrets = _datasets(config, cwd, data, datasets), _secrets(config)
    needed = training.worker.replicas * training.worker.gpus
    gpus = machine.gpus() if needed else []
    if len(gpus) < needed:
        say(f"The workers ask for {needed} GPU(s) and this machine has {len(gpus)}, so they train on the CPU.")
        gpus = []
    interpreter = environment.given(python, cwd) if python else environment.built(training, cuda=bool(gpus))
    return pods.Host(interpreter, data, folders, secrets, gpus, config.root)


def _datasets(config: Config, cwd: Path, data: Path, options: list[str]) -> dict[str, Path]:
    folders = {name: data / "datasets" / name for name in config.storage.datasets}
    for option in options:
        name, _, path = option.partition("=")
        if name not in folders or not path:
            raise UsageError(f"--dataset {option}: use NAME=DIR, with a NAME from storage.datasets.")
        folders[name] = Path(os.path.abspath(cwd / os.path.expanduser(path)))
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
    given = config.training.secret_env
    return {name: os.environ[name] if name in config.encrypted else given[name].get_secret_value() for name in given}


def _train(config: Config, workload: Workload, objects: RunObjects, host: pods.Host) -> bool:
    run, training = objects.run, config.training
    run_dir = host.data / "runs" / run.id
    with ExitStack() as cleanup:
        _claim(host.data / ".tfeks" / run.id / "local.lock", run_dir, cleanup)
        failure = None
        if _state(run_dir).get("status") == "succeeded":
            say(f"{run.id} has already succeeded, so it does not train again.")
        else:
            tasks = spec.all_tasks(training.worker.replicas, training.servers)
            swept = "".join(f", {name}={value}" for name, value in run.trial.items())
            say(f"Starting {run.id}{swept}: {', '.join(tasks)}", "cyan")
            root = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tfeks-")))
            ports = machine.reserve_ports([spec.COORDINATOR, *tasks], cleanup)
            containers = pods.containers(objects.job, [*workload.files, *objects.supporting], host, ports, root)
            failure = LocalJob(objects.job, containers).run()
    _report(run.id, run_dir, failure)
    return failure is None


def _claim(lock: Path, run_dir: Path, cleanup: ExitStack) -> None:
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        fcntl.flock(cleanup.enter_context(lock.open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise Failure(f"another `tfeks run` is already training in {run_dir}. Wait, or use another --data.") from None


def _state(run_dir: Path) -> dict[str, Any]:
    try:
        return record.read(run_dir)
    except record.Fatal as fatal:
        raise Failure(f"{fatal.reason}.") from None


def _report(run_id: str, run_dir: Path, failure: str | None) -> None:
    reason, _, output = (failure or "").partition("\n")
    if output:
        say(f"The last output:\n{output}")
    print(f"{run_id} succeeded." if failure is None else f"{run_id} failed: {reason}")
    lines = {"metrics": _last_line(run_dir / "metrics.jsonl")}
    lines |= {name: str(run_dir / name) for name in ("model", "outputs", "logs") if (run_dir / name).exists()}
    for name, value in lines.items():
        if value:
            print(f"  {name + ':':9}{value}", flush=True)
    for warning in _state(run_dir).get("warnings", ()):
        say(f"warning: {warning}", "yellow")


def _last_line(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 4096, 0))
        return file.read().decode(errors="replace").strip().rpartition("\n")[2]
