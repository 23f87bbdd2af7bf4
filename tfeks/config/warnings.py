"""Warnings: what is allowed, but probably not what the user wants."""

import re
from collections.abc import Iterator
from typing import Any

from ..catalog import versions
from ..catalog.instances import instances
from . import kernels, script_warnings
from .models import Config, RunSpec
from .platform import GpuNodes, pool_key
from .problems import Problem, nearest


def platform_warnings(config: Config) -> Iterator[Problem]:
    return iter(()) if config.cluster.existing else _cluster(config)


def run_warnings(run: RunSpec, raw: dict[str, Any]) -> Iterator[Problem]:
    if run.training.enabled:
        yield from _training(run)
    yield from script_warnings.warnings(run, raw)


def _unknown_type(key: str, name: str) -> Iterator[Problem]:
    if name not in instances():
        yield Problem(
            key,
            f"{name} is not in the catalog (the nearest is {nearest(name, instances()) or 'far off'}), "
            "so its size is not checked and its price is unknown.",
        )


def _pool(nodes: GpuNodes, key: str, parked: bool) -> Iterator[Problem]:
    yield from _unknown_type(f"{key}.instanceType", nodes.instance_type)
    for name in nodes.extra_instance_types:
        yield from _unknown_type(f"{key}.extraInstanceTypes", name)
    if nodes.min_size and not parked:
        yield Problem(f"{key}.minSize", f"{nodes.min_size}: those nodes bill even when nothing runs.")
    if nodes.capacity_reservation and not nodes.zone:
        yield Problem(f"{key}.zone", "is not set, but nodes start only in the reservation's. `tfeks doctor` names it.")


def _cluster(config: Config) -> Iterator[Problem]:
    cluster = config.cluster
    if cluster.parked:
        yield Problem("cluster.parked", "true: the stack keeps its data, but has no cluster and starts no run.")
    for name, nodes in cluster.all_pools.items():
        yield from _pool(nodes, pool_key(name), cluster.parked)
    yield from _unknown_type("cluster.systemNodes.instanceType", cluster.system_nodes.instance_type)
    if versions.KUBERNETES[cluster.version].extended_support:
        yield Problem(
            "cluster.version",
            f"{cluster.version} has left standard support and costs extra. Use {versions.DEFAULT_KUBERNETES}.",
        )
    if config.training.node_selector:
        yield Problem("training.nodeSelector", "the stack's nodes must have these labels, or no pod starts.")
    if config.training.template.get("spec", {}).get("nodeSelector"):
        yield Problem(
            "training.podTemplate", "the stack's nodes must have its nodeSelector's labels, or no pod starts."
        )


def _training(run: RunSpec) -> Iterator[Problem]:
    training = run.training
    gpus, command = training.worker.gpus, training.worker.command or training.command
    on_gpu_group = run.placement.group == "gpu"
    shape = instances().get(run.pool.instance_type) if on_gpu_group else None
    if shape and shape.gpus and not gpus:
        named = training.pool in run.platform.pools
        reason = f"training.pool is {training.pool}" if named else "the pods do not fit the system nodes"
        yield Problem(
            "training.worker.gpus",
            f"0, but {reason}, so on EKS they would rent {shape.name} and leave its GPUs idle. "
            f"Set {pool_key(training.pool)}.instanceType to a CPU type such as m6i.xlarge.",
        )
    yield from kernels.image_warnings(run)
    if training.strategy == "pytorch" and gpus > 1 and not re.search(r"torchrun|torch\.distributed", str(command)):
        yield Problem("training.command", f"starts one process for {gpus} GPUs. Use [torchrun, train.py].")
    if training.search.model_fields_set and "sweep" not in training.model_fields_set:
        yield Problem("training.search", "has no effect without a sweep. Remove it, or add training.sweep.")
    if training.priority != "normal" and not run.platform.queue:
        yield Problem("training.priority", "has no effect without a queue. Set queue.enabled.")
