"""What the providers did in an update, and in what order, from the engine's event log."""

import json
from pathlib import Path

_OPERATIONS = {
    "create": "create",
    "create-replacement": "create",
    "update": "update",
    "delete": "delete",
    "delete-replaced": "delete",
}


def read(log: Path, after: int) -> list[dict]:
    """`started` and `finished` are not times, but places in the log that count on from `after`."""
    entries, started = [], {}
    for place, line in enumerate(log.read_text().splitlines(), after + 1):
        event = json.loads(line)
        if step := event.get("resourcePreEvent", {}).get("metadata"):
            started[step["op"], step["urn"]] = place
        elif (step := event.get("resOutputsEvent", {}).get("metadata")) and step["op"] in _OPERATIONS:
            operation, urn = _OPERATIONS[step["op"]], step["urn"]
            state = step["old" if operation == "delete" else "new"]
            retained = operation == "delete" and state.get("retainOnDelete")
            if state.get("custom") and not retained and not step["type"].startswith("pulumi:"):
                entry = {"op": operation, "urn": urn, "name": urn.split("::", 3)[3], "type": step["type"]}
                entry |= {"id": state["id"], "inputs": state["inputs"]}
                entries.append(entry | {"started": started[step["op"], urn], "finished": place})
    return entries


def assert_no_name_was_taken_twice(journal: list[dict]) -> None:
    """From 4.29 the Kubernetes provider refuses to create an object that exists. The one here overwrites it."""
    freed: dict[tuple[str, str], float] = {}
    for entry in journal:
        identity = entry["type"], entry["id"]
        if entry["op"] == "create" and entry["type"].startswith("kubernetes:"):
            assert freed.get(identity, 0) < entry["started"], entry["urn"]
        freed[identity] = entry["finished"] if entry["op"] == "delete" else float("inf")


def assert_in_order(journal: list[dict], *kinds: str) -> None:
    """All of each kind (a type, or one resource's name) are finished before any of the next is begun."""
    groups = [[each for each in journal if kind in (each["type"].rpartition(":")[2], each["name"])] for kind in kinds]
    for kind, earlier, later in zip(kinds, groups, groups[1:], strict=False):
        assert max(entry["finished"] for entry in earlier) <= min(entry["started"] for entry in later), kind


def of_kind(journal: list[dict], kind: str) -> list[dict]:
    return [entry for entry in journal if entry["type"].endswith(f":{kind}")]
