"""Refusals of a run that does not fit its platform's nodes, or its budget."""

import math
from collections.abc import Iterator

from ...catalog.instances import DISK, EFA, GPU, instances
from ...text import count
from .. import needs, placement
from ..models import RunSpec
from ..platform import pool_key
from ..problems import Problem
from ..values import format_duration, format_millicores, format_size
from . import Checks

checks = Checks[RunSpec]()
_OWN = {"cpu", "memory", GPU}
_FIT = (
    *("cluster.gpuNodes", "cluster.pools", "cluster.systemNodes", "cluster.existing", "queue"),
    *("training.enabled", "training.strategy", "training.pool", "training.sweep", "training.search"),
    *("training.worker.replicas", "training.worker.gpus", "training.worker.resources"),
    "training.parameterServer.resources.requests",
    "training.podTemplate",
)


@checks.reads("training.pool", "cluster.pools")
def _pool_exists(run: RunSpec) -> Iterator[Problem]:
    if run.training.pool not in run.platform.all_pools:
        fix = f"Use {' or '.join(run.platform.all_pools)}, or add it to cluster.pools and run `pulumi up`."
        yield Problem("training.pool", f"{run.training.pool} is not a pool of the stack. {fix}")


def _uses_a_pool(run: RunSpec) -> bool:
    return run.training.enabled and run.placement.label in run.platform.all_pools


@checks.reads(*_FIT)
def _pods_fit_a_node(run: RunSpec) -> Iterator[Problem]:
    training = run.training
    if not _uses_a_pool(run):
        return
    gpus, pod = training.worker.gpus, needs.of_pod(training, run.pool)
    with_sidecar = " with its parameter-server sidecar" if training.servers else ""
    with_sidecar = (
        " with its other containers" if "initContainers" in training.template.get("spec", {}) else with_sidecar
    )
    for shape in filter(None, run.pool.shapes):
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
                f"{gpus}, but {shape.name} has {count(shape.gpus, 'GPU')}. {fix} gpus to {shape.gpus}.",
            )
        for name, spell in (("cpu", format_millicores), ("memory", format_size)):
            if (asked := pod[name]) > (free := shape.offers[name]):
                yield Problem(
                    f"training.worker.resources.requests.{name}",
                    f"a pod{with_sidecar} requests {spell(asked)}, but {shape.name} has about {spell(free)} "
                    "allocatable. Request less, or use a larger instance type.",
                )
        # A node that is there may have what a device plugin of the user's own offers.
        for name in sorted((pod.keys() & shape.offers.keys() if run.pool.min_size else pod.keys()) - _OWN):
            if pod[name] > (free := shape.offers.get(name, 0)):
                has = (format_size(free) if name == DISK else free) or "none"
                fixes = {DISK: "Ask for less, or raise diskGiB.", EFA: "Remove it, and set the pool's `efa`."}
                cause = f"asks for more {name} than a new {shape.name} has, which is {has}, so no node would start"
                yield Problem("training.podTemplate", f"{cause}. {fixes.get(name, 'Remove it.')}")
        if needs.uses_efa(training, run.pool) and shape.efa and gpus <= shape.gpus and not pod[EFA]:
            yield Problem(
                "training.worker.gpus",
                f"{gpus}, but the {shape.gpus} GPUs of {shape.name} have {count(shape.efa, 'EFA device')}, which pods "
                f"cannot share. Use at least {math.ceil(shape.gpus / shape.efa)}, or a pool without `efa`.",
            )


@checks.reads(*_FIT)
def _runs_fit_the_group(run: RunSpec) -> Iterator[Problem]:
    training, nodes = run.training, run.pool
    group = run.placement.group
    per_node = run.placement.pods_per_node
    workers, pods = training.worker.replicas, training.worker.replicas * training.trials
    shares_gpus = training.trials > 1 and workers > 1 and not run.platform.queue
    if group == "existing" and shares_gpus and training.worker.gpus:
        per_node = per_node or 0  # cluster.gpuNodes is all that is known of that cluster's size
    elif not _uses_a_pool(run) or per_node == 0:
        return
    elif per_node is None:
        per_node = 8 // max(training.worker.gpus, 1) or 1  # no instance has more than 8 GPUs
    held = per_node * nodes.max_size
    holds = f"{pool_key(training.pool)} (maxSize {nodes.max_size} of {nodes.instance_type}) holds {held}"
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
            f"could each hold some GPUs and wait forever. {fix}, turn the queue on, or set worker.replicas to 1.",
        )


@checks.reads(*_FIT, "training.priority")
def _queue(run: RunSpec) -> Iterator[Problem]:
    training, platform = run.training, run.platform
    for name, pods in placement.pods_in_quota(training, platform).items():
        if pods < training.worker.replicas and training.enabled and run.placement.group != "system":
            yield Problem(
                "training.worker.replicas",
                f"{training.worker.replicas}, but queue.quota.{name} allows {count(pods, 'such pod')}, so the run "
                "would hold up the queue for ever. Ask for less, or raise the quota.",
            )
    for name in needs.unusual(training) if platform.queue and platform.owns_queue else ():
        if name not in platform.resources:
            cause = f"asks for {name}, which the queue does not know, so the run would hold it up for ever"
            yield Problem("training.podTemplate", f"{cause}. Name it in the stack's podTemplate, and run `pulumi up`.")
    if training.priority != "normal" and platform.queue and not platform.owns_queue:
        yield Problem(
            "training.priority", "cannot be set in the queue that queue.name names, which is not the stack's."
        )


@checks.reads("training.secretEnv", "training.notify")
def _secrets(run: RunSpec) -> Iterator[Problem]:
    training = run.training
    for name in sorted(training.secret_env.keys() - run.platform.secrets):
        fix = "Set it with `pulumi config set --secret --path`, and run `pulumi up`."
        yield Problem(f"training.secretEnv.{name}", f"is not among the deployed stack's secrets. {fix}")
    if training.notify and training.notify not in training.secret_env:
        yield Problem("training.notify", "names no entry of secretEnv. Put the URL there, and give its name here.")


@checks.reads(*_FIT, "training.budgetUsd")
def _budget(run: RunSpec) -> Iterator[Problem]:
    training, key = run.training, "training.budgetUsd"
    if training.budget_usd is None or not training.enabled:
        return
    plan = run.placement
    if plan.group != "system" and plan.usd_per_node_hour is None:
        types = " or ".join(run.pool.instance_types)
        what = "an existing cluster's nodes" if plan.group == "existing" else types
        yield Problem(key, f"{training.budget_usd:g}, but there is no price for {what}. Use timeouts.total instead.")
    elif plan.budget_seconds is not None and plan.budget_seconds < placement.STARTUP_SECONDS:
        seconds = (1 if training.prunes else plan.rounds) * placement.STARTUP_SECONDS + run.pool.idle_seconds
        least = math.ceil((plan.nodes or 0) * (plan.usd_per_node_hour or 0) * seconds / 36) / 100
        yield Problem(
            key,
            f"{training.budget_usd:g} cannot cover start-up: starting and releasing "
            f"{count(plan.nodes or 0, 'node')} takes {format_duration(seconds)}. Use more than {least:.2f}.",
        )
