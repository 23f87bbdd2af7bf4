"""What a stack costs. The estimate is a stack output, so it must not depend on today's date."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

from rich.filesize import decimal

from .agent import layout as paths
from .agent.coordinator import progress
from .agent.volume import mentions, traffic
from .agent.volume.versions import Summaries, is_within, overlap, uploaded
from .catalog import instances as catalog
from .catalog import versions
from .config import Config, RunSpec, placement
from .config.platform import AUTOSCALER_IDLE_SECONDS, pool_key
from .config.values import format_duration
from .text import count, line

_LEFT_OUT = (
    f"EFS traffic beyond reading your uploads (${traffic.READ_USD} a GB read and ${traffic.WRITE_USD} written, "
    "which budgetUsd does count)",
    "EFS storage and backups",
    "node disks",
    "data transfer and NAT processing",
    "the NAT gateway's public address",
    "logs",
    "taxes and discounts",
)


@dataclass(frozen=True)
class Item:
    when: Literal["idle", "training"]
    name: str
    count: int | None
    usd_each: float | None

    @property
    def usd_per_hour(self) -> float | None:
        return _cost(self.count, self.usd_each)


@dataclass(frozen=True)
class Estimate:
    """Dollars. None is unknown."""

    idle_usd_per_hour: float | None  # for as long as the stack exists
    training_usd_per_hour: float | None  # the GPU nodes that the runs occupy
    worst_case_usd: float | None  # those nodes, if every run lasts until it is stopped, and `data_usd`
    worst_case_node_hours: float | None
    budget_usd: float | None
    items: tuple[Item, ...]
    price_date: str
    price_region: str
    left_out: tuple[str, ...]
    notes: tuple[str, ...]
    data_usd: float | None = None  # for reading the uploads of known size from EFS

    def as_dict(self) -> dict[str, Any]:
        items = [vars(item) | {"usd_per_hour": item.usd_per_hour} for item in self.items]
        return vars(self) | {"items": items, "left_out": list(self.left_out), "notes": list(self.notes)}


def dollars(amount: float | None, places: int = 2) -> str:
    return "unknown" if amount is None else f"${amount:,.{places}f}"


def estimate(config: Config, prices: catalog.Prices | None = None, sizes: Summaries | None = None) -> Estimate:
    """`prices` replaces the catalog's, but not in a budget's deadline. `sizes` are of what is on the volume."""
    prices = prices or catalog.prices()
    if config.cluster.existing:
        everything = ("the existing cluster, whose nodes and prices tfeks does not know",)
        return Estimate(None, None, None, None, None, (), prices.date, prices.region, everything, ())

    layout = config.run.placement
    nodes = layout.nodes if config.training.enabled and not config.cluster.parked else 0
    node_type, price = _most_expensive(config.run.pool.instance_types, prices)
    idle = _idle_items(config, prices)
    training = Item("training", f"{_title(config, config.training.pool)}, {node_type}", nodes, price)
    hours = None if nodes is None else _node_seconds(config.run, nodes) / 3600
    worst, budget = _cost(hours, price), config.training.budget_usd
    reads = _reads(config.run, sizes or {}) if config.training.enabled and not config.cluster.parked else []
    known = [item.usd_per_hour for item in idle if item.usd_per_hour is not None]
    return Estimate(
        idle_usd_per_hour=round(sum(known), 4) if len(known) == len(idle) else None,
        training_usd_per_hour=training.usd_per_hour,
        worst_case_usd=_with_reads(config.run, worst, reads),
        worst_case_node_hours=None if hours is None else round(hours, 4),
        budget_usd=budget,
        items=(*idle, training),
        price_date=prices.date,
        price_region=prices.region,
        left_out=_LEFT_OUT,
        notes=(*_notes(config, layout, prices, worst), *(text for _, text in reads)),
        data_usd=round(sum(usd for usd, _ in reads), 4) if reads else None,
    )


def worst_case_usd(run: RunSpec, sizes: Summaries) -> float | None:
    """For the run's nodes and reads alone, if it lasts until it is stopped."""
    nodes = run.placement.nodes
    worst = None if nodes is None else _cost(_node_seconds(run, nodes) / 3600, run.placement.usd_per_node_hour)
    return _with_reads(run, worst, _reads(run, sizes))


def _with_reads(run: RunSpec, nodes_usd: float | None, reads: list[tuple[float, str]]) -> float | None:
    """The launchers end a run whose reads take it to its budget."""
    if nodes_usd is None:
        return None
    return round(max(min(nodes_usd + sum(usd for usd, _ in reads), run.training.budget_usd or math.inf), nodes_usd), 4)


def _reads(run: RunSpec, sizes: Summaries) -> list[tuple[float, str]]:
    """What reading each upload costs, and a sentence on that. Every worker is taken to read all, in every epoch."""
    if not sizes:
        return []
    training, found = run.training, []
    written = {"code": bool(run.code), "keys": training.model_dump(mode="json", exclude_unset=True, warnings=False)}
    text = mentions.text_of(written, run.code.archive if run.code else b"")
    named = [
        path for path in mentions.used(text, sizes, guess=False) if not any(overlap(path, each) for each in run.data)
    ]
    commands = {"commands": {"worker": training.role_commands["worker"]}}
    epochs = [
        progress.epochs(commands | {"hyperparameters": training.hyperparameters | each}) for each in training.points
    ]
    for path in (*run.data, *named):
        if is_within(path, paths.DATA) and (size := sizes.get(path) or uploaded(path, sizes))["files"]:
            once = traffic.usd(size["metered"] / traffic.GB)
            passes = training.trials if path in run.data else sum(each or 1 for each in epochs)
            times = training.worker.replicas * passes
            how = "once for each pod" if path in run.data else "in place, by each worker in each epoch"
            unknown = "" if path in run.data or all(epochs) else " The number of epochs is unknown, so one is counted."
            cost = f"{count(times, 'time')} {dollars(once)}"
            found.append((once * times, f"{line(path)} ({decimal(size['bytes'])}) is read {how}: {cost}.{unknown}"))
    return found


def _cost(amount: float | None, price: float | None) -> float | None:
    if amount == 0:  # nothing is rented, whatever its price
        return 0.0
    return None if amount is None or price is None else round(amount * price, 4)


def _most_expensive(types: tuple[str, ...], prices: catalog.Prices) -> tuple[str, float | None]:
    """AWS may launch any of the types, so if one has no price, the highest price is unknown."""
    name = max(types, key=lambda name: prices.usd_per_hour.get(name, math.inf))
    return name, prices.usd_per_hour.get(name)


def _idle_items(config: Config, prices: catalog.Prices) -> list[Item]:
    cluster, price = config.cluster, prices.usd_per_hour.get
    system = cluster.system_nodes
    items = [
        Item("idle", "EKS control plane", 1, price(catalog.EKS)),
        Item("idle", "NAT gateway", 1, price(catalog.NAT_GATEWAY)),
        Item("idle", f"System nodes, {system.instance_type}", system.count, price(system.instance_type)),
    ]
    if versions.KUBERNETES[cluster.version].extended_support:
        items.insert(1, Item("idle", f"Extended support for {cluster.version}", 1, price(catalog.EXTENDED_SUPPORT)))
    for pool, nodes in cluster.all_pools.items():
        if nodes.min_size:
            name, each = _most_expensive(nodes.instance_types, prices)
            items.append(Item("idle", f"{_title(config, pool)} kept by minSize, {name}", nodes.min_size, each))
    if config.serving.run:
        items.append(
            Item("idle", "Serving replicas at most, within the system nodes", config.serving.max_replicas, 0.0)
        )
    return [replace(item, count=0) for item in items] if cluster.parked else items


def _title(config: Config, pool: str) -> str:
    return f"Nodes of the pool {pool}" if pool in config.cluster.pools else "GPU nodes"


def _node_seconds(run: RunSpec, nodes: int) -> int:
    plan = run.placement
    busy = nodes * plan.rounds * plan.deadline_seconds
    if plan.waits_for_nodes and nodes and plan.sharing:
        # A Job's deadline includes its wait for a node. A trial holds one only until its pod's own deadline.
        trials, timeouts = run.training.trials, run.training.timeouts
        rounds = math.ceil(trials / (nodes * plan.sharing))
        busy = min(busy, min(nodes * rounds, trials) * (timeouts.total + timeouts.start))
    if run.training.prunes and plan.budget_seconds:
        busy = min(busy, nodes * plan.budget_seconds)
    return busy + nodes * run.pool.idle_seconds


def _notes(config: Config, layout: placement.Placement, prices: catalog.Prices, worst: float | None) -> tuple[str, ...]:
    training, nodes = config.training, config.run.pool
    notes = []
    if config.region and config.region != prices.region:
        notes.append(f"The stack is in {config.region}, where prices may differ.")
    if config.cluster.parked:
        notes.append("The stack is parked: nothing of it bills by the hour, but its stored data does.")
    elif not training.enabled:
        notes.append("Training is off.")
    elif layout.group == "system":
        notes.append("The run needs no GPU and fits the system nodes, so it adds no node.")
    elif nodes.min_size:
        notes.append("Runs first use the nodes that minSize keeps, so those count under both idle and training.")
    if config.serving.run and not config.cluster.parked:
        balancer = " A load balancer for its Ingress is not counted." if config.serving.ingress else ""
        notes.append(f"Serving is paid for through the system nodes, which have room for all its replicas.{balancer}")
    if nodes.keep_warm > AUTOSCALER_IDLE_SECONDS and layout.nodes:
        notes.append(
            f"The worst case includes keepWarm: each node waits {format_duration(nodes.keep_warm)} afterwards."
        )
    if nodes.spot:
        notes.append("Spot nodes are counted at the on-demand price, which is the most that they cost.")
    notes += [
        f"The reservation of {pool_key(name)} bills whether or not it is used, and is not in the idle cost. "
        "Runs on it are counted at the on-demand price."
        for name, pool in config.cluster.all_pools.items()
        if pool.capacity_reservation
    ]
    if training.budget_usd and worst and worst > round(training.budget_usd, 4):
        notes.append(
            "The worst case is above budgetUsd, which becomes a deadline at the catalog's lower prices. "
            "Lower budgetUsd to allow for that."
        )
    return tuple(notes)
