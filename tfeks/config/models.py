"""The stack configuration. docs/configuration.md is generated from these models."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from ..catalog import versions
from . import commands, limits, values
from . import fields as f
from .fields import Section
from .problems import Problem
from .source import Code


def _key(default: Any, description: str) -> Any:
    """A key with its default as a user would write it."""
    return Field(default=default, description=description)


def _range(low: int, high: int) -> BeforeValidator:
    return BeforeValidator(values.integer(low, high))


def _choice(*choices: str) -> BeforeValidator:
    return BeforeValidator(values.one_of(*choices))


def _path_or_false(value: object) -> str | bool | None:
    if value is None:
        return None
    if value is True:
        raise ValueError("is neither a folder nor false.")
    return False if str(value).lower() == "false" else values.text(value)


def _lines_or_path(value: object) -> str | tuple[str, ...]:
    return tuple(map(values.text, value)) if isinstance(value, list | tuple) else values.text(value)


def _flag_style(value: object) -> bool | str:
    try:
        return values.boolean(value)
    except ValueError:
        return values.one_of("argparse", "hydra", "true", "false")(value)


class GpuNodes(Section):
    instance_type: f.InstanceType = _key("g4dn.xlarge", "Instance type of the training nodes.")
    extra_instance_types: Annotated[tuple[f.InstanceType, ...], f.OneOrMore] = _key(
        [], "With `spot`: further types with as many GPUs, for when the first is sold out."
    )
    min_size: Annotated[int, _range(0, 450)] = _key(0, "Nodes that stay, and bill, when nothing runs.")
    max_size: Annotated[int, _range(1, 450)] = _key(4, "Most nodes at once.")
    spot: f.Flag = _key(False, "Use Spot instances. A reclaimed node costs no retry.")
    disk_gib: Annotated[int, _range(20, 16384)] = _key(100, "Root disk of each node.")
    zone: f.Zone | None = _key(None, "Zone of the training nodes. Unset: one that offers the type.")

    @property
    def instance_types(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.instance_type, *self.extra_instance_types)))


class SystemNodes(Section):
    instance_type: f.InstanceType = _key("t3.large", "Instance type of the CPU nodes that run the add-ons.")
    count: Annotated[int, _range(1, 450)] = _key(1, "Number of CPU nodes.")


class Existing(Section):
    context: f.Text = Field(description="The kubeconfig context of the cluster.")
    kubeconfig: f.Text | None = _key(None, "Path of the kubeconfig. Unset: `KUBECONFIG` or `~/.kube/config`.")


class Cluster(Section):
    version: Annotated[str, _choice(*versions.KUBERNETES), BeforeValidator(values.kubernetes_version)] = _key(
        versions.DEFAULT_KUBERNETES, f"Kubernetes version: {', '.join(versions.KUBERNETES)}."
    )
    gpu_nodes: GpuNodes = _key({}, "")
    system_nodes: SystemNodes = _key({}, "")
    admins: Annotated[tuple[f.Principal, ...], f.OneOrMore] = _key(
        [], "ARNs of more IAM roles and users with cluster admin."
    )
    api_access_cidrs: Annotated[tuple[f.Cidr, ...], f.OneOrMore, Field(min_length=1, max_length=40)] | None = _key(
        None, "IPv4 ranges that may reach the API endpoint. Unset: any."
    )
    existing: Existing | None = _key(None, "Run on this cluster and make no AWS resource.")
    namespace: f.Label = _key("training", "Namespace of the runs.")


class Storage(Section):
    size: f.Bytes = _key("100Gi", "Size of the claim. EFS ignores it and grows as needed.")
    on_destroy: Annotated[Literal["retain", "delete"], _choice("retain", "delete")] = _key(
        "retain", "`retain` or `delete`: what `pulumi destroy` does with the results."
    )
    file_system_id: f.FileSystemId | None = _key(None, "Use this retained EFS file system.")
    storage_class: f.ObjectName | None = _key(None, "Existing cluster: class of the claim. Unset: the default.")
    access_mode: Annotated[str, _choice("ReadWriteMany", "ReadWriteOnce")] = _key(
        "ReadWriteMany", "Existing cluster: `ReadWriteOnce` keeps all pods on one node."
    )
    claim_name: f.ObjectName | None = _key(None, "Existing cluster: use this claim, and its namespace as it is.")
    datasets: dict[f.DatasetName, f.S3Prefix] = _key({}, "`NAME: s3://bucket/prefix`, read-only at `/datasets/NAME`.")


class WorkerRequests(Section):
    cpu: f.Millicores = _key(2, "CPU that a worker reserves. In pod 0 the chief shares it.")
    memory: f.Bytes = _key("8Gi", "Memory that a worker reserves. In pod 0 the chief shares it.")


class WorkerLimits(Section):
    cpu: f.Millicores = _key(3, "Past this a worker is throttled.")
    memory: f.Bytes = _key("8Gi", "Past this a worker is killed.")


class ServerRequests(Section):
    cpu: f.Millicores = _key("500m", "CPU that the sidecar reserves, in every pod.")
    memory: f.Bytes = _key("2Gi", "Memory that the sidecar reserves, in every pod.")


class ServerLimits(Section):
    cpu: f.Millicores = _key(1, "Past this a parameter server is throttled.")
    memory: f.Bytes = _key("2Gi", "Past this a parameter server is killed.")


class WorkerResources(Section):
    requests: WorkerRequests = _key({}, "")
    limits: WorkerLimits = _key({}, "")


class ServerResources(Section):
    requests: ServerRequests = _key({}, "")
    limits: ServerLimits = _key({}, "")


class Worker(Section):
    replicas: Annotated[int, _range(1, limits.WORKERS)] = _key(2, "Number of workers, one to a pod.")
    gpus: Annotated[int, _range(0, 64)] = _key(1, "GPUs of each worker. 0: CPU only.")
    resources: WorkerResources = _key({}, "")
    command: f.Command | None = _key(None, "Overrides `training.command` for workers, but not for the chief.")


class ParameterServer(Section):
    replicas: Annotated[int, _range(0, limits.WORKERS)] = _key(1, "Number of servers, at most one to a worker.")
    resources: ServerResources = _key({}, "")
    command: f.Command | None = _key(None, "Overrides `training.command` for parameter servers.")


class Toleration(Section):
    key: f.LabelKey | None = None
    operator: Annotated[str, _choice("Equal", "Exists")] = "Equal"
    value: f.LabelValue | None = None
    effect: Annotated[str, _choice("NoSchedule", "PreferNoSchedule", "NoExecute")] | None = None
    toleration_seconds: Annotated[int, _range(0, 2**31 - 1)] | None = None


def _secret_name(value: Any) -> Any:
    return value["name"] if isinstance(value, dict) and list(value) == ["name"] else value


class Timeouts(Section):
    start: f.Seconds = _key("20m", "How long pods wait for a missing peer before the run fails.")
    stall: f.Seconds = _key("30m", "How long a run may show no progress before it is restarted.")
    finish: f.Seconds = _key("10m", "The longest that other workers may go on after the lead.")
    total: f.Seconds = _key("24h", "The longest that a run may take.")


class Training(Section):
    enabled: f.Flag = _key(True, "`false`: the cluster and the volume only.")
    name: f.RunName = _key("digits", "The first part of the run id.")
    strategy: Annotated[str, _choice("parameter-server", "keras", "all-reduce", "independent", "pytorch")] = _key(
        "parameter-server", "`parameter-server`, `keras`, `all-reduce`, `independent` or `pytorch`."
    )
    given_image: f.Image | None = Field(
        default=None,
        alias="image",
        description=f"Needs `python3` 3.9 or later. Unset: `{versions.TENSORFLOW_IMAGE}`, "
        f"or `{versions.PYTORCH_IMAGE}` under `pytorch`.",
    )
    source: Annotated[str | Literal[False] | None, BeforeValidator(_path_or_false)] = _key(
        None, "Folder with the code. Unset: the bundled example. `false`: the code is in the image."
    )
    command: f.Command = _key(["python", "train.py"], "A list of words, or one string that is split into words.")
    shell: f.Flag = _key(False, "`true`: the commands are text for `sh -e`.")
    setup: f.Text | None = _key(None, "Text for `sh -e` that runs once, before any task, such as a download.")
    requirements: Annotated[tuple[str, ...] | str, BeforeValidator(_lines_or_path)] = _key(
        [], "A list of pip requirements, or the path of a requirements file."
    )
    hyperparameters: dict[f.Text, f.Hyperparameter] = _key({}, "Scalars, lists and maps for the script.")
    hyperparameter_flags: Annotated[bool | str, BeforeValidator(_flag_style)] = _key(
        False, "Also append them to the command: `argparse`, `hydra`, or `true` for plain `--name=value`."
    )
    env: dict[f.EnvName, f.Text] = _key({}, "Environment variables.")
    secret_env: dict[f.EnvName, f.Secret] = _key({}, "Environment variables from Pulumi secrets.")
    worker: Worker = _key({}, "")
    parameter_server: ParameterServer = _key({}, "")
    node_selector: dict[f.LabelKey, f.LabelValue] = _key({}, "Existing cluster: labels that nodes must have.")
    tolerations: tuple[Toleration, ...] = _key([], "More Kubernetes tolerations.")
    image_pull_secrets: Annotated[tuple[Annotated[f.ObjectName, BeforeValidator(_secret_name)], ...], f.OneOrMore] = (
        _key([], "Names of Secrets in the namespace.")
    )
    backoff_limit: Annotated[int, _range(0, 100)] = _key(4, "Retries after a script's own failure or a stall.")
    restart_policy: Annotated[str, _choice("Never", "OnFailure")] = _key(
        "Never", "`Never` or `OnFailure`. Only `Never` lets Kubernetes overlook evictions."
    )
    success_policy: Annotated[str, _choice("Lead", "AllWorkers")] = _key(
        "Lead", "`AllWorkers`: a worker that does not exit 0 after the lead is a failure, and not only a warning."
    )
    timeouts: Timeouts = _key({}, "")
    wait: f.Flag = _key(False, "`pulumi up` waits for the run, and fails if it fails.")
    resume_from: f.RunId | None = _key(None, "Start from a copy of that run's checkpoints.")
    sweep: dict[f.Text, Annotated[tuple[f.Hyperparameter, ...], Field(min_length=1)]] = _key(
        {}, "`NAME: [values]`: one run for each combination."
    )
    budget_usd: f.Dollars | None = _key(None, "Cap on the cost of the training nodes, all trials together.")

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
        return wrapped(data) | {key: wrapped(data[key]) for key in ("worker", "parameterServer") if key in data}

    @property
    def role_commands(self) -> dict[str, tuple[str, ...]]:
        """Without the hyperparameter flags."""
        own = {"worker": self.worker.command}
        if self.servers:
            own |= {"chief": None, "ps": self.parameter_server.command}
        return {role: command or self.command for role, command in own.items()}

    @property
    def reduces_gradients(self) -> bool:
        """Whether TensorFlow's replicas must combine their gradients."""
        return self.strategy in ("all-reduce", "keras") or (bool(self.servers) and self.worker.gpus > 1)

    @property
    def image(self) -> str:
        default = versions.PYTORCH_IMAGE if self.strategy == "pytorch" else versions.TENSORFLOW_IMAGE
        return self.given_image or default

    @property
    def servers(self) -> int:
        return self.parameter_server.replicas if self.strategy == "parameter-server" else 0

    @property
    def containers(self) -> dict[str, WorkerResources | ServerResources]:
        """The resources of each container of a pod, by the key that sets them."""
        server = {"parameterServer": self.parameter_server.resources} if self.servers else {}
        return {"worker": self.worker.resources, **server}

    @property
    def trials(self) -> int:
        return math.prod(map(len, self.sweep.values())) if self.enabled else 0


class Ingress(Section):
    host: f.ObjectName = Field(description="The host name to serve.")
    class_name: f.ObjectName | None = _key(None, "The IngressClass of your ingress controller.")
    tls_secret: f.ObjectName | None = _key(None, "Name of the Secret with the certificate.")
    annotations: dict[f.LabelKey, f.Text] = _key({}, "For the controller, such as its authentication.")


class Tensorboard(Section):
    enabled: f.Flag = _key(False, "Run TensorBoard over all runs, on the CPU nodes.")
    image: f.Image | None = _key(
        None, f"Unset: `{versions.TENSORBOARD_IMAGE}`, or `training.image` on an existing cluster."
    )
    ingress: Ingress | None = _key(None, "Publish TensorBoard, which has no login of its own.")


class Ci(Section):
    github_repository: f.Repository | None = _key(None, "`owner/name`: makes the role for previews.")
    oidc_provider_arn: f.OidcProvider | None = _key(None, "The account's GitHub OIDC provider, if it has one.")


class Settings(Section):
    """The `tfeks:` keys of a stack."""

    cluster: Cluster = _key({}, "")
    storage: Storage = _key({}, "")
    training: Training = _key({}, "")
    tensorboard: Tensorboard = _key({}, "")
    ci: Ci = _key({}, "")


@dataclass(frozen=True)
class Config:
    """Checked settings, together with what they point at on disk."""

    root: Path  # the project folder
    region: str | None
    cluster: Cluster
    storage: Storage
    training: Training
    tensorboard: Tensorboard
    ci: Ci
    code: Code | None  # None: the code is in the image, or training is off
    requirements: tuple[str, ...]
    warnings: tuple[Problem, ...]
    constraints: tuple[str, ...] = ()  # from the `-c` files of the requirements
    encrypted: frozenset[str] = frozenset()  # secretEnv names whose values only Pulumi can read
    partial: bool = False  # Pulumi ESC may add values that are not seen here
