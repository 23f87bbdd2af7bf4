"""The keys of a run, which lives for hours. docs/reference/configuration.md is generated from these models."""

import itertools
import math
import re
from functools import cached_property
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from ..strategies import STRATEGIES, Strategy
from . import commands, limits, pod_template, values
from . import fields as f
from .fields import Section, between, key, one_of
from .scope import Scope, ScopedSection
from .sweep import Choices, Range, Search, points

_HOW_IT_RUNS = Scope(id=False, retry=True, pods=True)  # and not what it computes
_IN_COMMANDS = Scope(id=("commands",), retry=False, pods=True)
_INFERRED = "[inferred](../guides/code.md#what-tfeks-infers)"


def _path_or_false(value: object) -> str | bool | None:
    if value is None:
        return None
    if value is True:
        raise ValueError("is neither a folder nor false.")
    return False if str(value).lower() == "false" else values.text(value)


def _lines_or_path(value: object) -> str | tuple[str, ...]:
    return tuple(map(values.text, value)) if isinstance(value, list | tuple) else values.text(value)


def _data_path(value: object) -> str:
    path = PurePosixPath(text := values.text(value).strip())
    if re.match(r"\w+://", text):
        raise ValueError("is a URL. Put it in storage.datasets, and give its name here.")
    parts = path.parts[2:] if path.is_absolute() else path.parts
    is_outside = path.is_absolute() and path.parts[:2] not in (("/", "data"), ("/", "datasets"))
    if is_outside or ".." in parts or text.startswith("~") or not text.isprintable():
        raise ValueError("is not on the volume. Run `tfeks upload`, and give the path that it prints.")
    if parts[:1] in ((), (".tfeks",)) or (parts[0] == "runs" and not parts[2:]):
        raise ValueError("would hide tfeks's own files. Name a file or a folder of data.")
    if "*" in text:
        raise ValueError("is a pattern. Name the folder, or list the files.")
    return str(path)


def _flag_style(value: object) -> bool | str:
    try:
        return values.boolean(value)
    except ValueError:
        return values.one_of("argparse", "click", "absl", "hydra", "true", "false")(value)


class WorkerRequests(Section):
    cpu: f.Millicores = key(
        2,
        "CPU that a worker reserves. In pod 0 the chief and the evaluator share it. "
        "Unset: [its share of the node](#cpu-and-memory), if that is more.",
    )
    memory: f.Bytes = key("8Gi", "Memory that a worker reserves. Unset: its share of the node, if that is more.")


class WorkerLimits(Section):
    cpu: f.Millicores = key(3, "Past this a worker is throttled. Unset: its share of the node, if that is more.")
    memory: f.Bytes = key("8Gi", "Past this a worker is killed. Unset: its share of the node, if that is more.")


class ServerRequests(Section):
    cpu: f.Millicores = key("500m", "CPU that the sidecar reserves, in every pod.")
    memory: f.Bytes = key("2Gi", "Memory that the sidecar reserves, in every pod.")


class ServerLimits(Section):
    cpu: f.Millicores = key(1, "Past this a parameter server is throttled.")
    memory: f.Bytes = key("2Gi", "Past this a parameter server is killed.")


class WorkerResources(Section):
    requests: WorkerRequests = key({}, "")
    limits: WorkerLimits = key({}, "")

    def filled(self, requests: dict[str, int] | None = None, limits: dict[str, int] | None = None) -> "WorkerResources":
        """What the user has not set rises to these amounts, and gives way to what the user has set."""
        new_requests, new_limits = dict(self.requests), dict(self.limits)
        for name in ("cpu", "memory"):
            if name not in self.requests.model_fields_set:
                new_requests[name] = max(new_requests[name], (requests or {}).get(name, 0))
            if name not in self.limits.model_fields_set:
                new_limits[name] = max(new_limits[name], (limits or {}).get(name, 0), new_requests[name])
            elif name not in self.requests.model_fields_set:
                new_requests[name] = min(new_requests[name], new_limits[name])
        return WorkerResources.model_construct(
            requests=self.requests.model_copy(update=new_requests), limits=self.limits.model_copy(update=new_limits)
        )


class ServerResources(Section):
    requests: ServerRequests = key({}, "")
    limits: ServerLimits = key({}, "")


def _written_resources(worker: "Worker") -> dict[str, Any]:
    """What is unset stays so in a retry, and fits the nodes that the pool has by then."""
    return worker.resources.model_dump(mode="json", exclude_unset=True)


class Worker(ScopedSection):
    replicas: Annotated[int, between(1, limits.WORKERS), _HOW_IT_RUNS] = key(
        2, f"Number of workers, one to a pod. Unset: may be {_INFERRED}."
    )
    gpus: Annotated[int, between(0, 64), _HOW_IT_RUNS] = key(1, "GPUs of each worker. 0: CPU only.")
    resources: Annotated[WorkerResources, Scope(id=False, retry=_written_resources, pods=True)] = key({}, "")
    command: Annotated[f.Command | None, _IN_COMMANDS] = key(
        None, "Overrides `training.command` for workers, but not for the chief."
    )


class ParameterServer(ScopedSection):
    replicas: Annotated[int, between(0, limits.WORKERS), _HOW_IT_RUNS] = key(
        1, "Number of servers, at most one to a worker."
    )
    resources: Annotated[ServerResources, _HOW_IT_RUNS] = key({}, "")
    command: Annotated[f.Command | None, _IN_COMMANDS] = key(
        None, "Overrides `training.command` for parameter servers."
    )


class Chief(ScopedSection):
    replicas: Annotated[
        Annotated[int, between(0, 1)] | None, Scope(id=("commands", "workerIsChief"), retry=True, pods=True)
    ] = key(None, "0 or 1. Unset: 1 under `parameter-server`. Under `all-reduce`, 1 makes worker 0 the chief.")


class Evaluator(ScopedSection):
    replicas: Annotated[int, between(0, 1), Scope(id=("commands",), retry=True, pods=True)] = key(
        0, "1: TensorFlow's `evaluator` task runs in pod 0, without a GPU."
    )
    command: Annotated[f.Command | None, _IN_COMMANDS] = key(None, "Overrides `training.command` for the evaluator.")


class Toleration(Section):
    key: f.LabelKey | None = None
    operator: Annotated[str, one_of("Equal", "Exists")] = "Equal"
    value: f.LabelValue | None = None
    effect: Annotated[str, one_of("NoSchedule", "PreferNoSchedule", "NoExecute")] | None = None
    toleration_seconds: Annotated[int, between(0, 2**31 - 1)] | None = None


def _secret_name(value: Any) -> Any:
    return value["name"] if isinstance(value, dict) and list(value) == ["name"] else value


class Timeouts(Section):
    start: f.Seconds = key("20m", "How long pods wait for a missing peer before the run fails.")
    stall: f.Seconds = key("30m", "How long a run may show no progress before it is restarted.")
    finish: f.Seconds = key("10m", "The longest that other workers may go on after the lead.")
    idle_gpu: f.Seconds | None = key(None, "Fail a run whose GPUs do nothing for this long. Unset: only warn.")
    total: f.Seconds = key("24h", "The longest that a run may take.")


def _secret_names(training: "TrainingSpec") -> dict[str, str]:
    return dict.fromkeys(sorted(training.secret_env), "")


class TrainingSpec(ScopedSection):
    enabled: Annotated[f.Flag, Scope(id=False, retry=False, pods=False)] = key(
        True, "`false`: Pulumi declares no run. `tfeks run` and `submit` still do."
    )
    name: Annotated[f.RunName, Scope(id=("name",), retry=True, pods=True)] = key(
        "digits", f"The first part of the run id. Unset: may be {_INFERRED}."
    )
    strategy: Annotated[str, one_of(*STRATEGIES), Scope(id=("strategy",), retry=True, pods=True)] = key(
        "parameter-server", f"One of `{'`, `'.join(STRATEGIES)}`. Unset: may be {_INFERRED}."
    )
    exact: Annotated[f.Flag, Scope(id=("inexact",), retry=False, pods=True)] = key(
        True, "`false`: under `keras`, [each GPU uses only its rows](../guides/keras.md#without-exact), unchecked."
    )
    nccl: Annotated[f.Flag, _HOW_IT_RUNS] = key(
        True, "`false`: under `keras` on TensorFlow, use [ring all-reduce](../guides/keras.md#speed), not NCCL."
    )
    given_image: Annotated[f.Image | None, Scope(id=("image",), retry=lambda training: training.image, pods=True)] = (
        Field(
            default=None,
            alias="image",
            description="Needs `python3` 3.9 or later. Unset: [the strategy's](../guides/packages.md#images), "
            f"unless it is {_INFERRED}.",
        )
    )
    source: Annotated[
        str | Literal[False] | None, BeforeValidator(_path_or_false), Scope(id=("code",), retry=False, pods=False)
    ] = key(None, "Folder with the code. Unset: the bundled example. `false`: the code is in the image.")
    command: Annotated[f.Command, _IN_COMMANDS] = key(
        ["python", "train.py"], "A list of words, or one string that is split into words."
    )
    shell: Annotated[f.Flag, _IN_COMMANDS] = key(False, "`true`: the commands are text for `sh -e`.")
    setup: Annotated[f.Text | None, Scope(id=("setup",), retry=False, pods=True)] = key(
        None, "Text for `sh -e` that runs once, before any task, such as a download."
    )
    requirements: Annotated[
        tuple[str, ...] | str,
        BeforeValidator(_lines_or_path),
        Scope(id=("requirements", "constraints"), retry=False, pods=False),
    ] = key(
        [],
        "A list of pip requirements, or the path of a requirements file, pyproject.toml or uv.lock. "
        f"Unset: may be {_INFERRED}.",
    )
    hyperparameters: Annotated[
        dict[f.Text, f.Hyperparameter], Scope(id=("hyperparameters",), retry=False, pods=False)
    ] = key({}, "Scalars, lists and maps for the script.")
    hyperparameter_flags: Annotated[bool | str, BeforeValidator(_flag_style), _IN_COMMANDS] = key(
        False,
        "Also append them to the command: `argparse`, `click`, `absl`, `hydra`, or `true` for plain `--name=value`. "
        f"Unset: may be {_INFERRED}.",
    )
    env: Annotated[dict[f.EnvName, f.Text], Scope(id=("env",), retry=False, pods=True)] = key(
        {}, "Environment variables."
    )
    secret_env: Annotated[dict[f.EnvName, f.Secret], Scope(id=False, retry=_secret_names, pods=True)] = key(
        {}, "Environment variables from Pulumi secrets."
    )
    data: Annotated[tuple[Annotated[str, BeforeValidator(_data_path)], ...], f.OneOrMore, _HOW_IT_RUNS] = key(
        [],
        "Paths on the volume, and dataset names, that each pod [copies to its disk](../guides/data.md#read-it-fast).",
    )
    worker: Worker = key({}, "")
    parameter_server: ParameterServer = key({}, "")
    chief: Chief = key({}, "")
    evaluator: Evaluator = key({}, "")
    pod_template: Annotated[dict[f.Text, Any], Scope(id=("podTemplate",), retry=True, pods=True)] = key(
        {}, "Volumes, labels, affinity and more: see [Pod templates](#pod-templates)."
    )
    pool: Annotated[f.Label, _HOW_IT_RUNS] = key(
        "gpu", "The node pool: `gpu`, which is `cluster.gpuNodes`, or one of `cluster.pools`."
    )
    node_selector: Annotated[dict[f.LabelKey, f.LabelValue], _HOW_IT_RUNS] = key(
        {}, "Existing cluster: labels that nodes must have."
    )
    tolerations: Annotated[tuple[Toleration, ...], _HOW_IT_RUNS] = key([], "More Kubernetes tolerations.")
    image_pull_secrets: Annotated[
        tuple[Annotated[f.ObjectName, BeforeValidator(_secret_name)], ...], f.OneOrMore, _HOW_IT_RUNS
    ] = key([], "Names of Secrets in the namespace.")
    backoff_limit: Annotated[int, between(0, 100), _HOW_IT_RUNS] = key(
        4, "Retries after a script's own failure or a stall."
    )
    restart_policy: Annotated[str, one_of("Never", "OnFailure"), _HOW_IT_RUNS] = key(
        "Never", "`Never` or `OnFailure`. Only `Never` keeps evictions from counting as failures."
    )
    success_policy: Annotated[Annotated[str, one_of("Lead", "AllWorkers")] | None, _HOW_IT_RUNS] = key(
        None,
        "Unset: a worker that fails or is cut off after the lead [fails the attempt](recovery.md#the-end-of-a-run). "
        "`Lead`: only the lead counts. `AllWorkers`: workers that only wait must exit 0 too.",
    )
    timeouts: Annotated[Timeouts, _HOW_IT_RUNS] = key({}, "")
    priority: Annotated[str, one_of("low", "normal", "high"), _HOW_IT_RUNS] = key(
        "normal", "`low`, `normal` or `high`: the place in the queue. No run is stopped for another."
    )
    notify: Annotated[f.EnvName | None, _HOW_IT_RUNS] = key(
        None, "Name of a `secretEnv` entry with a webhook's URL, for a message at the end."
    )
    wait: Annotated[f.Flag, Scope(id=False, retry=False, pods=False)] = key(
        False, "`pulumi up` waits for the run, and fails if it fails."
    )
    resume_from: Annotated[f.RunId | None, Scope(id=("resumeFrom",), retry=False, pods=True)] = key(
        None, "Start from a copy of that run's checkpoints."
    )
    sweep: Annotated[dict[f.Text, Choices], Scope(id=("hyperparameters",), retry=False, pods=False)] = key(
        {},
        "`NAME: [values]`, or `NAME: {min: 1e-5, max: 0.1}` with optional `log` and `integer`: "
        "see [Sweeps](../guides/sweeps.md).",
    )
    search: Search = key({}, "")
    budget_usd: Annotated[f.Dollars | None, _HOW_IT_RUNS] = key(
        None, "Cap on the cost of the training nodes and of their reads and writes on EFS, all trials together."
    )

    @model_validator(mode="before")
    @classmethod
    def _commands_for_the_shell(cls, data: Any) -> Any:
        def wrapped(section: Any) -> Any:
            command = section.get("command") if isinstance(section, dict) else None
            return (
                {**section, "command": commands.in_shell(command)} if command and isinstance(command, str) else section
            )

        if not isinstance(data, dict) or str(data.get("shell")).strip().lower() not in values.TRUE:
            return data
        roles = ("worker", "parameterServer", "evaluator")
        return wrapped(data) | {key: wrapped(data[key]) for key in roles if key in data}

    @property
    def role_commands(self) -> dict[str, tuple[str, ...]]:
        """Without the hyperparameter flags."""
        own = {"worker": self.worker.command}
        if self.servers:
            own |= ({"chief": None} if self.has_chief else {}) | {"ps": self.parameter_server.command}
        if self.evaluator.replicas:
            own["evaluator"] = self.evaluator.command
        return {role: command or self.command for role, command in own.items()}

    @property
    def rules(self) -> Strategy:
        return STRATEGIES[self.strategy]

    @property
    def image(self) -> str:
        return self.given_image or self.rules.default_image

    @property
    def servers(self) -> int:
        return self.parameter_server.replicas if self.rules.has_servers else 0

    @property
    def has_chief(self) -> bool:
        return self.rules.has_servers if self.chief.replicas is None else bool(self.chief.replicas)

    @property
    def tasks(self) -> list[str]:
        return self.rules.tasks(self.worker.replicas, self.servers, self.role_commands)

    @property
    def template(self) -> dict[str, Any]:
        """`podTemplate`, with its values as Kubernetes wants them."""
        return pod_template.check(self.pod_template).template

    @property
    def plain_tolerations(self) -> list[dict[str, Any]]:
        return [item.model_dump(by_alias=True, exclude_none=True) for item in self.tolerations]

    @property
    def containers(self) -> dict[str, WorkerResources | ServerResources]:
        """The resources of each container of a pod, by the key that sets them, before a worker gets its share."""
        server = {"parameterServer": self.parameter_server.resources} if self.servers else {}
        return {"worker": self.worker.resources.filled(), **server}

    @cached_property
    def points(self) -> list[dict[str, Any]]:
        """The swept values of each trial. A grid past the limit, which is refused, is not listed to its end."""
        return list(itertools.islice(points(self.sweep, self.search), limits.TRIALS + 1))

    @property
    def swept(self) -> dict[str, tuple[Any, ...]]:
        """The values that each swept key can have."""
        return {
            name: tuple(dict.fromkeys(point[name] for point in self.points)) if isinstance(each, Range) else each
            for name, each in self.sweep.items()
        }

    @property
    def prunes(self) -> bool:
        return bool(self.sweep) and self.search.early_stop

    @property
    def trials(self) -> int:
        if not self.enabled:
            return 0
        return len(self.points) if self.search.samples else math.prod(map(len, self.swept.values()))
