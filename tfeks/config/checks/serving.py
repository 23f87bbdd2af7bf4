"""Refusals of a served model."""

import math
from collections.abc import Iterator

from ...text import count
from .. import placement
from ..models import Config
from ..problems import Problem
from . import Checks, requests_above_limits

checks = Checks[Config]()


@checks.reads("serving.minReplicas", "serving.maxReplicas")
def _replicas(config: Config) -> Iterator[Problem]:
    serving = config.serving
    if serving.min_replicas > serving.max_replicas:
        yield Problem(
            "serving.minReplicas", f"{serving.min_replicas}, but maxReplicas is {serving.max_replicas}. Raise that."
        )


@checks.reads("serving.resources")
def _resources(config: Config) -> Iterator[Problem]:
    yield from requests_above_limits("serving", config.serving.resources)


@checks.reads("serving", "storage.accessMode", "training.worker.gpus")
def _volume(config: Config) -> Iterator[Problem]:
    if config.serving.run and config.run.platform.single_node and config.training.worker.gpus:
        yield Problem(
            "serving.run",
            "is set, but the server would hold the ReadWriteOnce volume on a node that may have no GPU. "
            "Use a ReadWriteMany volume.",
        )


@checks.reads("serving", "cluster.systemNodes", "cluster.existing")
def _fits_the_system_nodes(config: Config) -> Iterator[Problem]:
    """Their number is fixed, so a replica that does not fit would wait for ever."""
    serving, nodes = config.serving, config.cluster.system_nodes
    room = placement.room_for_servers(serving, nodes) if serving.run and not config.cluster.existing else None
    if room is None:
        return
    first, further = room
    needed = serving.max_replicas + 1
    if not further:
        fix = "Request less, or use a larger cluster.systemNodes.instanceType."
        yield Problem("serving.resources.requests", f"a replica does not fit a {nodes.instance_type}. {fix}")
    elif (held := first + further * (nodes.count - 1)) < needed:
        enough = 1 + math.ceil((needed - first) / further)
        yield Problem(
            "serving.maxReplicas",
            f"{serving.max_replicas}, and a rollover needs one more, but the system nodes have room for "
            f"{count(held, 'replica')}. Raise cluster.systemNodes.count to {enough}, or ask for less.",
        )
