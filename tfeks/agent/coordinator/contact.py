"""Whether a run's tasks train together, from facts about each.

A task's own processes write these down as they happen (hooks/tfeks_contact.py), so none can be missed:

    framework         it has imported TensorFlow, PyTorch or JAX
    trains            it has been computing gradients for a while
    joined            it has set up its framework's distribution
    rank first|later  one of its processes has that place in a PyTorch process group
    listens PORT, dials PORT, dials-here PORT     with Python's sockets; the last on loopback

Its launcher adds `holds LOCAL REMOTE BY_SCRIPT` for each open connection. That covers other programs, but only as
evidence for a connection: Linux forgets one that was reset, as happens when both ends close at the same moment.
"""

from __future__ import annotations

from collections.abc import Mapping

from ...strategies.base import index, role
from .state import Rules

Facts = Mapping[str, frozenset[str]]


def peers(rules: Rules) -> list[str]:
    return [task for task in rules.group[1:] if role(task) != "evaluator"]


def are_connected(rules: Rules, facts: Facts) -> bool:
    # With a first rank of its own, a task is a group by itself.
    if any("joined" in own or ("rank later" in own and "rank first" not in own) for own in facts.values()):
        return True
    rows = [(task, *fact.split()) for task, own in facts.items() for fact in own]
    holders = {(row[2], row[3]): row[0] for row in rows if row[1] == "holds"}
    listeners = [(row[0], row[2]) for row in rows if row[1] == "listens"]
    listeners += [(task, str(port)) for task, port in rules.ports.items()]

    def reaches_another(task: str, kind: str, *words: str) -> bool:
        if kind == "holds":
            return words[2] == "True" and holders.get((words[1], words[0]), task) != task
        if kind not in ("dials", "dials-here"):
            return False
        others = [other for other, port in listeners if port == words[0] and other != task]
        return any(kind == "dials" or rules.one_host or index(other) == index(task) for other in others)

    return any(reaches_another(*row) for row in rows)


def all_train(rules: Rules, facts: Facts) -> bool:
    return all("trains" in facts.get(task, ()) for task in rules.group if role(task) in ("chief", "worker"))


def had_to_connect(rules: Rules, facts: Facts) -> bool:
    return rules.must_connect or any("framework" in facts.get(task, ()) for task in (rules.lead, *peers(rules)))


def reason(rules: Rules) -> str:
    return f"the tasks never connected to each other, so each trained alone. {rules.advice_when_alone.rstrip('.')}"
