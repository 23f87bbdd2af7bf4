"""Refusals that involve more than one key."""

import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from packaging.version import Version

from ..catalog import versions
from ..catalog.instances import instances
from ..agent.spec import COORDINATOR_PORT
from . import capacity, commands, limits, requirements
from .models import Config
from .problems import Problem, show
from .values import format_duration, format_millicores, format_size

Check = Callable[[Config], Iterator[Problem]]
_CHECKS: list[tuple[tuple[str, ...], Check]] = []
_FIT = (
    *("cluster.gpuNodes", "cluster.systemNodes", "cluster.existing"),
    *("training.enabled", "training.strategy", "training.sweep"),
    *("training.worker.replicas", "training.worker.gpus", "training.worker.resources.requests"),
    "training.parameterServer.resources.requests",
)
_TORCHRUN_ALONE = re.compile(
    r"(?:torchrun|torch\.distributed\.run)(?:(?!\.py).)*? "
    r"(--standalone|--nnodes[= ]1(?!\S)|--(?:rdzv[-_]endpoint|master[-_]addr)[= ](?:localhost|127\.0\.0\.1))",
    re.DOTALL,
)


def problems(config: Config, broken: list[str]) -> Iterator[Problem]:
    """Runs each check that reads none of the `broken` keys, for which `config` holds mere defaults."""
    for reads, check in _CHECKS:
        if not any(key.startswith(path) or path.startswith(key) for key in reads for path in broken):
            yield from check(config)


def _reads(*keys: str) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        _CHECKS.append((keys, check))
        return check

    return register


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


@_reads("cluster.gpuNodes", "aws:region")
def _node_group(config: Config) -> Iterator[Problem]:
    nodes, key = config.cluster.gpu_nodes, "cluster.gpuNodes"
    if nodes.min_size > nodes.max_size:
        yield Problem(f"{key}.minSize", f"{nodes.min_size}, but maxSize is {nodes.max_size}. Lower it.")
    if nodes.zone and config.region and nodes.zone[:-1] != config.region:
        yield Problem(f"{key}.zone", f"{nodes.zone} is not in {config.region}. Use one of that region's zones.")
    if nodes.extra_instance_types and not nodes.spot:
        yield Problem(f"{key}.extraInstanceTypes", "is only for Spot nodes. Set spot to true, or remove it.")
    first = instances().get(nodes.instance_type)
    for name in nodes.extra_instance_types:
        other = instances().get(name)
        if first and other and other.gpus != first.gpus:
            yield Problem(
                f"{key}.extraInstanceTypes",
                f"{name} has {_count(other.gpus, 'GPU')}, but {first.name} has {first.gpus}. "
                "Use types with the same number of GPUs.",
            )


@_reads("cluster.systemNodes", "cluster.existing")
def _system_nodes(config: Config) -> Iterator[Problem]:
    nodes = config.cluster.system_nodes
    shape = instances().get(nodes.instance_type)
    if shape and not config.cluster.existing and shape.free_pods * nodes.count < 8:
        yield Problem(
            "cluster.systemNodes.instanceType",
            f"{shape.name} holds too few pods for the add-ons. Use t3.large, or raise count.",
        )


@_reads("cluster.existing")
def _keys_match_the_kind_of_cluster(config: Config) -> Iterator[Problem]:
    storage = config.storage
    given: dict[str, Any]
    if config.cluster.existing:
        fix = "needs AWS resources, and cluster.existing makes none. Remove one of the two."
        given = {
            "storage.fileSystemId": storage.file_system_id,
            "storage.datasets": storage.datasets,
            "ci.githubRepository": config.ci.github_repository,
        }
    else:
        fix = "is only for cluster.existing; the cluster that tfeks makes uses EFS. Remove it."
        given = {
            "storage.storageClass": storage.storage_class,
            "storage.claimName": storage.claim_name,
            "storage.accessMode": storage.access_mode == "ReadWriteOnce" and storage.access_mode,
        }
    yield from (Problem(key, f"{show(value)} {fix}") for key, value in given.items() if value)


@_reads("storage", "tensorboard", "training.worker.gpus", "cluster.namespace")
def _volume(config: Config) -> Iterator[Problem]:
    storage = config.storage
    if storage.claim_name and storage.storage_class:
        yield Problem("storage.storageClass", "cannot apply to the claim that claimName names. Remove one.")
    if storage.access_mode == "ReadWriteOnce" and config.tensorboard.enabled and config.training.worker.gpus:
        yield Problem(
            "tensorboard.enabled",
            "true, but TensorBoard would hold the ReadWriteOnce volume on a node that may have no GPU. "
            "Use a ReadWriteMany volume, or turn TensorBoard off.",
        )
    if config.cluster.namespace.startswith("kube-"):
        yield Problem("cluster.namespace", f"{config.cluster.namespace} is reserved. Drop the kube- prefix.")


@_reads("training.worker.resources", "training.parameterServer", "training.strategy")
def _requests_within_limits(config: Config) -> Iterator[Problem]:
    for role, resources in config.training.containers.items():
        for name, spell in (("cpu", format_millicores), ("memory", format_size)):
            request, limit = getattr(resources.requests, name), getattr(resources.limits, name)
            if request > limit:
                yield Problem(
                    f"training.{role}.resources.requests.{name}",
                    f"{spell(request)}, but the limit is {spell(limit)}. Raise limits.{name}, or lower the request.",
                )


@_reads("training.worker.replicas", "training.parameterServer.replicas", "training.strategy")
def _servers(config: Config) -> Iterator[Problem]:
    training = config.training
    if training.strategy == "parameter-server" and not 1 <= training.servers <= training.worker.replicas:
        yield Problem(
            "training.parameterServer.replicas",
            f"{training.servers}, but the parameter-server strategy needs from 1 to "
            f"{training.worker.replicas}: each runs beside a worker. Change it, or worker.replicas.",
        )


@_reads("training.name", "training.worker.replicas")
def _pod_names(config: Config) -> Iterator[Problem]:
    name = config.training.name
    longest = 63 - len(f"-1a2b3c4d-{config.training.worker.replicas - 1}-abcde")
    if len(name) > longest:
        yield Problem(
            "training.name",
            f"{show(name)} has {len(name)} characters, but its pod names leave room for {longest}. Shorten it.",
        )


@_reads("training.tolerations")
def _tolerations(config: Config) -> Iterator[Problem]:
    for index, toleration in enumerate(config.training.tolerations):
        key = f"training.tolerations[{index}]"
        if toleration.operator == "Exists" and toleration.value:
            yield Problem(key, "has a value, which the operator Exists ignores. Remove it, or use Equal.")
        if toleration.operator == "Equal" and not toleration.key:
            yield Problem(key, "has no key. Give one, or use the operator Exists.")
        if toleration.toleration_seconds is not None and toleration.effect != "NoExecute":
            yield Problem(key, "has tolerationSeconds, which needs the effect NoExecute.")


@_reads("training.env", "training.secretEnv", "training.hyperparameters", "training.sweep")
def _script_inputs(config: Config) -> Iterator[Problem]:
    training = config.training
    for name in sorted(training.env.keys() & training.secret_env.keys()):
        yield Problem(f"training.env.{name}", "is also in secretEnv. Remove one.")
    for name, options in training.sweep.items():
        if len({json.dumps(option) for option in options}) < len(options):
            yield Problem(f"training.sweep.{name}", f"{show(options)} has a value twice. Remove the repeat.")
    if training.trials > limits.TRIALS:
        yield Problem(
            "training.sweep",
            f"{training.trials} combinations, but the limit is {limits.TRIALS}. Drop values.",
        )
    parts = {
        "hyperparameters": training.hyperparameters,
        "sweep": training.sweep,
        "env": training.env,
        "command": training.role_commands,
        "setup": training.setup,
        "requirements": (config.requirements, config.constraints),
    }
    sizes = {key: len(json.dumps(value)) for key, value in parts.items()}
    if training.hyperparameter_flags:
        sizes["hyperparameters"] += 3 * (sizes["hyperparameters"] + sizes["sweep"])  # once more for each role
    if sum(sizes.values()) > limits.SETTINGS_BYTES:
        yield Problem(
            f"training.{max(sizes, key=lambda key: sizes[key])}",
            f"makes the run's settings larger than {limits.SETTINGS_BYTES >> 10} KiB. Move data into `source`.",
        )


@_reads("training.command", "training.shell", "training.strategy", "training.worker", "training.parameterServer")
def _commands(config: Config) -> Iterator[Problem]:
    training = config.training
    keys = {training.worker.command: "worker.", training.parameter_server.command: "parameterServer."}
    has_flags = training.hyperparameter_flags and (training.hyperparameters or training.sweep)
    for command in dict.fromkeys(training.role_commands.values()):
        key = f"training.{keys.get(command, '')}command"
        try:
            commands.with_flags(command, ["--flag"] if has_flags else [])
        except ValueError as error:
            yield Problem(key, f"{show(command)} {error}")
        alone = _TORCHRUN_ALONE.search(" ".join(command))
        if alone and training.strategy == "pytorch" and training.worker.replicas > 1:
            yield Problem(
                key,
                f"has torchrun's {alone[1]}, which keeps the {training.worker.replicas} workers apart. "
                "Remove it, since tfeks tells torchrun its peers, or set worker.replicas to 1.",
            )


@_reads("training.env", "training.strategy")
def _master_port(config: Config) -> Iterator[Problem]:
    for name in ("MASTER_PORT", "PET_MASTER_PORT") if config.training.strategy == "pytorch" else ():
        port = config.training.env.get(name, "29500")
        if not (port.isdecimal() and 1024 <= int(port) < 2**16 and int(port) != COORDINATOR_PORT):
            yield Problem(f"training.env.{name}", f"{show(port)} is not a port that a task can open. Remove it.")


@_reads("training.requirements", "training.strategy", "training.worker.gpus", "training.env")
def _keras_reduces_gradients(config: Config) -> Iterator[Problem]:
    allowed = requirements.specifier((*config.requirements, *config.constraints), "keras")
    named = [each.version.removesuffix(".*") for each in allowed if each.operator != "==="]
    versions_allowed = map(
        Version, allowed.filter([*named, "3.4.1", versions.FIRST_SOUND_KERAS, versions.KERAS, "3.99"])
    )
    newest = max(versions_allowed, default=None)
    legacy = config.training.env.get("TF_USE_LEGACY_KERAS", "").lower() in ("1", "true")
    if (
        config.training.reduces_gradients
        and not legacy
        and newest
        and Version("3") <= newest < Version(versions.FIRST_SOUND_KERAS)
    ):
        yield Problem(
            "training.requirements",
            f"keras{allowed} does not combine the workers' gradients, so each would train a model of its own. "
            f"Use keras=={versions.KERAS}.",
        )


@_reads(*_FIT)
def _pods_fit_a_node(config: Config) -> Iterator[Problem]:
    training = config.training
    if not training.enabled or capacity.plan(config.cluster, training).group != "gpu":
        return
    gpus, (cpu, memory) = training.worker.gpus, capacity.pod_requests(training)
    with_sidecar = " with its parameter-server sidecar" if training.servers else ""
    for shape in filter(None, map(instances().get, config.cluster.gpu_nodes.instance_types)):
        if gpus > shape.gpus:
            family = shape.name.partition(".")[0] + "."
            larger = [other for other in instances().values() if other.gpus >= gpus]
            best = min(
                larger,
                key=lambda i: (not i.name.startswith(family), i.usd_per_hour or math.inf),
                default=None,
            )
            fix = f"Use {best.name}, or set" if best else "Set"
            yield Problem(
                "training.worker.gpus",
                f"{gpus}, but {shape.name} has {_count(shape.gpus, 'GPU')}. {fix} gpus to {shape.gpus}.",
            )
        for name, asked, free, spell in (
            ("cpu", cpu, shape.free_millicores, format_millicores),
            ("memory", memory, shape.free_mib * 2**20, format_size),
        ):
            if asked > free:
                yield Problem(
                    f"training.worker.resources.requests.{name}",
                    f"a pod{with_sidecar} requests {spell(asked)}, but {shape.name} has about {spell(free)} "
                    "allocatable. Request less, or use a larger instance type.",
                )


@_reads(*_FIT)
def _runs_fit_the_group(config: Config) -> Iterator[Problem]:
    training, nodes = config.training, config.cluster.gpu_nodes
    group = capacity.plan(config.cluster, training).group
    per_node = capacity.gpu_group_pods_per_node(config.cluster, training)
    workers, pods = training.worker.replicas, training.worker.replicas * training.trials
    shares_gpus = training.trials > 1 and workers > 1
    if group == "existing" and shares_gpus and training.worker.gpus:
        per_node = per_node or 0  # cluster.gpuNodes is all that is known of that cluster's size
    elif group != "gpu" or not training.enabled or per_node == 0:
        return
    elif per_node is None:
        per_node = 8 // max(training.worker.gpus, 1) or 1  # no instance has more than 8 GPUs
    held = per_node * nodes.max_size
    holds = f"cluster.gpuNodes (maxSize {nodes.max_size} of {nodes.instance_type}) holds {held}"
    if group == "gpu" and workers > held:
        yield Problem(
            "training.worker.replicas",
            f"{workers}, but {holds}. Raise maxSize to {math.ceil(workers / per_node)}, or use fewer workers.",
        )
    elif shares_gpus and pods > held:
        fix = "Describe your cluster's GPU nodes there" if group == "existing" else "Raise maxSize"
        yield Problem(
            "training.sweep",
            f"{training.trials} trials of {workers} workers need {pods} pods at once, but {holds}, so trials "
            f"could each hold some GPUs and wait forever. {fix}, drop values, or set worker.replicas to 1.",
        )


@_reads(*_FIT, "training.budgetUsd")
def _budget(config: Config) -> Iterator[Problem]:
    training, key = config.training, "training.budgetUsd"
    if training.budget_usd is None or not training.enabled:
        return
    plan = capacity.plan(config.cluster, training)
    if plan.group != "system" and plan.usd_per_node_hour is None:
        types = " or ".join(config.cluster.gpu_nodes.instance_types)
        what = "an existing cluster's nodes" if plan.group == "existing" else types
        yield Problem(key, f"{training.budget_usd:g}, but there is no price for {what}. Use timeouts.total instead.")
    elif plan.budget_seconds is not None and plan.budget_seconds < capacity.STARTUP_SECONDS:
        seconds = capacity.STARTUP_SECONDS + capacity.IDLE_SECONDS
        least = math.ceil((plan.nodes or 0) * (plan.usd_per_node_hour or 0) * seconds / 36) / 100
        yield Problem(
            key,
            f"{training.budget_usd:g} cannot cover start-up: starting and releasing "
            f"{_count(plan.nodes or 0, 'node')} takes {format_duration(seconds)}. Use more than {least:.2f}.",
        )
