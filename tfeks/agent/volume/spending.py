"""What a sweep has cost at most, from the times at which its trials ran."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Span(NamedTuple):
    """A stretch of time in which a trial's lead had its pod."""

    began: float
    ended: float
    nodes: float  # the trial's share
    most_nodes: int  # of the pool, for such trials
    usd_per_node_hour: float
    idle_seconds: float = 15 * 60  # a node also bills while it boots, waits for the next run, and drains
    traffic_usd: float = 0


def usd(spans: Mapping[str, Sequence[Span]]) -> float:
    """`spans` are by trial. One holds its nodes until they could have been released, unless the pool is full anyway.

    Trials share a node, but do not move together when others end. So those that are left may each hold one.
    """
    held = [(run, span) for run, own in spans.items() for span in own]
    changes = [(span.began, 1, run, span) for run, span in held]
    changes += [(span.ended + span.idle_seconds, -1, run, span) for run, span in held]
    counts: Counter[str] = Counter()
    live: dict[str, Span] = {}
    total = rate = peak = before = 0.0
    for time, change, run, span in sorted(changes):
        total, before = total + rate * (time - before) / 3600, time
        counts[run] += change
        live[run] = span
        if not counts[run]:
            del live[run]
        peak = max(peak, sum(each.nodes for each in live.values())) if live else 0
        apart = sum(math.ceil(each.nodes) for each in live.values())
        nodes = min(math.ceil(round(peak, 2)), apart, max((each.most_nodes for each in live.values()), default=0))
        rate = nodes * max((each.usd_per_node_hour for each in live.values()), default=0)
    return total + sum(span.traffic_usd for _, span in held)
