"""The pull-request comment. All text from a user or from the state must pass through `literal`."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from ..config import Config, Problem
from ..config.values import format_duration
from ..cost import dollars, estimate
from ..manifests import runs
from ..manifests.common import GROUP_LABEL
from .preview import CHANGES, Preview, PreviewStep, at

JOB = "kubernetes:batch/v1:Job"
CLAIM = "kubernetes:core/v1:PersistentVolumeClaim"
CLUSTER = "aws:eks/cluster:Cluster"
NODE_GROUP = "aws:eks/nodeGroup:NodeGroup"
FILE_SYSTEM = "aws:efs/fileSystem:FileSystem"
ACCESS_POINT = "aws:efs/accessPoint:AccessPoint"
_ROLLING_UPDATE_INPUTS = {"version", "releaseVersion", "launchTemplate"}
_COSTS = {
    "idle_usd_per_hour": "Idle, an hour",
    "training_usd_per_hour": "GPU nodes while training, an hour",
    "worst_case_usd": "Worst case for training",
}
# These keep a large sweep within the 65,536 characters of a comment.
_MAX_ITEMS, _MAX_TEXT = 20, 300


def literal(value: object) -> str:
    """A code span, in which GitHub acts on no markup, link, mention or HTML."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(value))
    text = text if len(text) <= _MAX_TEXT else text[:_MAX_TEXT] + "..."
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"


def failure(stack: str, problems: Iterable[Problem]) -> str:
    """Pulumi's own errors may quote a secret, and GitHub masks those in logs but not in comments."""
    advice = _bullets(map(literal, problems)) or "The errors are in the workflow's log."
    return _page(stack, "**The preview failed**, so what this change would do is unknown.", advice)


def summary(stack: str, preview: Preview, config: Config) -> str:
    counts = Counter(step.op for step in preview.steps if step.op in CHANGES)
    if not counts:
        effects = ["`pulumi up` would change no resource. No run starts or stops."]
    else:
        tally = ", ".join(f"{counts[op]} to {op}" for op in CHANGES if counts[op])
        effects = [
            f"`pulumi up` would change resources: {tally}.",
            "#### Runs",
            _bullets(_runs(preview, config)) or "No run starts or stops.",
        ]
    losses = _bullets([*_data(preview), *_cluster(preview, config), *_nodes(preview)])
    if counts or losses:
        effects += ["#### Data, cluster and nodes", losses or "None of them is replaced or deleted."]
    return _page(stack, *effects, "#### Cost", _cost(preview, config))


def _page(stack: str, *blocks: str) -> str:
    return "\n\n".join((f"### Preview of stack {literal(stack)}", *blocks))


def _bullets(lines: Iterable[str]) -> str:
    items = list(lines)
    if len(items) > _MAX_ITEMS:
        items[_MAX_ITEMS:] = [f"and {len(items) - _MAX_ITEMS} more"]
    return "\n".join(f"- {item}" for item in items)


def _name(state: object) -> str:
    return str(at(state, "inputs/metadata/name") or at(state, "id"))


def _runs(preview: Preview, config: Config) -> Iterator[str]:
    jobs, trials = preview.of(JOB), {run.id: run.trial for run in runs(config.run) if run.trial}
    old, new = {_name(job.old) for job in jobs if job.deletes}, {_name(job.new) for job in jobs if job.creates}

    def listed(names: set[str]) -> str:
        shown = [
            literal(name) + (f" ({literal(json.dumps(trials[name], ensure_ascii=False))})" if name in trials else "")
            for name in sorted(names)[:_MAX_ITEMS]
        ]
        return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if len(names) > len(shown) else "")

    if old - new:
        yield f"**Stops**, if still running: {listed(old - new)}."
    if new - old:
        yield f"**Starts**: {listed(new - old)}. A run that trained before goes on from its checkpoint."
    if old & new:
        yield f"**Resumes** from its checkpoint in new pods, unless it has succeeded: {listed(old & new)}."
    deadlines: dict[int, set[str]] = {}
    for job in jobs:
        before, after = (at(state, "inputs/spec/activeDeadlineSeconds") for state in (job.old, job.new))
        if job.op == "update" and before != after and isinstance(after, int | float):
            deadlines.setdefault(int(after), set()).add(_name(job.new))
    for seconds, names in deadlines.items():
        yield f"Gets a deadline of {format_duration(seconds)} from its start: {listed(names)}."


def _data(preview: Preview) -> Iterator[str]:
    # A claim with a volumeName is bound to EFS or S3, and deleting it loses no data.
    claims = [step for step in preview.of(CLAIM) if not at(step.old, "inputs/spec/volumeName")]
    for step in (*preview.of(FILE_SYSTEM), *claims):
        kept = step.old.get("retainOnDelete")
        what = f"file system {literal(step.old.get('id'))}"
        if step.type == CLAIM:
            what = f"volume claim {literal(_name(step.old))}"
        if step.deletes and kept:
            yield f"**Data is detached.** The {what} is kept, and still bills, but leaves the stack."
        elif step.deletes:
            yield f"**Data is deleted.** The {what} goes, with every checkpoint and result on it."
        elif kept and step.op in ("same", "update") and not step.new.get("retainOnDelete"):
            yield f"**Data loses its protection.** `pulumi destroy` would then delete the {what}."
    points = preview.of(ACCESS_POINT)
    left = {at(step.old, "inputs/fileSystemId") for step in points if step.deletes}
    taken = {at(step.new, "inputs/fileSystemId") for step in points if step.creates}
    if left and taken and left != taken:
        yield f"**Runs move to another file system**, and no longer see what is on {literal(left.pop())}."


def _outcome(steps: list[PreviewStep]) -> str | None:
    removed, made = any(step.deletes for step in steps), any(step.creates for step in steps)
    return ("replaced" if made else "deleted") if removed else ("created" if made else None)


def _cluster(preview: Preview, config: Config) -> Iterator[str]:
    steps = preview.of(CLUSTER)
    outcome = _outcome(steps)
    if outcome == "created":
        yield "The cluster is created."
    elif outcome and config.cluster.parked:
        yield "**The stack is parked.** Its cluster is deleted, with all that runs on it. Its data stays."
    elif outcome:
        yield f"**The cluster is {outcome}**, with all that runs on it."
    elif upgraded := [step for step in steps if "version" in step.differing]:
        yield f"The cluster moves to Kubernetes {literal(at(upgraded[0].new, 'inputs/version'))}, in place."


def _nodes(preview: Preview) -> Iterator[str]:
    groups: dict[str, list[PreviewStep]] = {}
    for step in preview.of(NODE_GROUP):
        labels = at(step.new or step.old, "inputs/labels")
        label = str(labels.get(GROUP_LABEL, "system")) if isinstance(labels, dict) else "system"
        groups.setdefault({"gpu": "GPU", "system": "system"}.get(label) or literal(label), []).append(step)
    for group, steps in sorted(groups.items()):
        old = next((at(step.old, "inputs/instanceTypes") for step in steps if step.deletes), None)
        new = next((at(step.new, "inputs/instanceTypes") for step in steps if step.creates), None)
        outcome, interrupted = _outcome(steps), "A run on them is interrupted, and resumes from its checkpoint."
        if outcome and any(step.op in ("same", "update") for step in steps):  # a zone or the fallback comes or goes
            if any(step.creates for step in steps):
                yield f"The {group} pool gets another node group, of {_types(new)}."
            if any(step.deletes for step in steps):
                yield f"**Some {group} nodes are deleted**, with their node group. {interrupted}"
        elif outcome == "created":
            yield f"The {group} node group is created, of {_types(new)}."
        elif outcome == "deleted":
            yield f"**The {group} nodes are deleted.**"
        elif outcome:
            change = f": {_types(old)} becomes {_types(new)}" if old != new else ""
            yield f"**The {group} nodes are replaced**{change}. {interrupted}"
        if any(step.op == "update" and _ROLLING_UPDATE_INPUTS.intersection(step.differing) for step in steps):
            yield f"**The {group} nodes are replaced** one by one, for an update. {interrupted}"


def _types(names: object) -> str:
    return literal(", ".join(map(str, names)) if isinstance(names, list) else "unknown")


def _cost(preview: Preview, config: Config) -> str:
    after = estimate(config)
    rows = ["| | Before | After |", "|---|--:|--:|"]
    for key, title in _COSTS.items():
        stored = at(preview.deployed, f"cost/{key}")
        before = dollars(stored if isinstance(stored, int | float) else None)
        # Pulumi ESC may add settings that the stack file does not show.
        then = dollars(None if config.partial else getattr(after, key))
        rows.append(f"| {title} | {'not deployed' if preview.deployed is None else before} | {then} |")
    source = f"On-demand prices of {after.price_date} in {after.price_region}."
    return "\n".join(rows) + "\n\n" + " ".join((source, *after.notes, f"Left out: {'; '.join(after.left_out)}."))
