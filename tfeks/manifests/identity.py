"""What makes a run that run. Stored directories are named by this id, so its inputs must never change."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

from ..agent.layout import DATA
from ..agent.record import Sweep
from ..config import RunSpec, commands, pod_template
from ..config.flags.delivery import Delivery


@dataclass(frozen=True)
class Run:
    id: str
    trial: dict[str, Any]  # the swept values; empty outside a sweep
    settings: dict[str, Any]  # all that decides the result
    sweep: Sweep | None = None

    @property
    def directory(self) -> str:
        return f"{DATA}/runs/{self.id}"


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:8]


def runs(spec: RunSpec) -> tuple[Run, ...]:
    training = spec.training
    if not training.enabled:
        return ()
    search, name = training.search, f"{training.name}-sweep-{sweep_id(spec)}"
    sweep = Sweep(name, sorted(training.sweep), search.metric, search.mode, search.early_stop, training.budget_usd)
    return tuple(replace(_run(spec, point), sweep=sweep if point else None) for point in training.points)


def sweep_id(spec: RunSpec) -> str:
    """Stands for the swept keys and for all that the trials share, but for none of the swept values."""
    sweep = spec.training.sweep
    return digest([sorted(sweep), _run(spec, dict.fromkeys(sweep)).id]) if sweep else "none"


def _run(spec: RunSpec, trial: dict[str, Any]) -> Run:
    """The id is made of what the keys declare in their `Scope`, and of nothing else."""
    training, (always, when_set) = spec.training, _entries(spec, trial)
    named = {name for scope in training.scopes().values() if isinstance(scope.id, tuple) for name in scope.id}
    entries = always | {name: value for name, value in when_set.items() if value}
    # Unlike `|`, dict() refuses a key that has the name of an entry.
    settings = dict(**{name: value for name, value in entries.items() if name in named}, **training.id_settings())
    name = settings.pop("name")
    return Run(f"{name}-{digest(settings)}", {key: always["hyperparameters"][key] for key in trial}, settings)


def _entries(spec: RunSpec, trial: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The forms in which ids hash the keys that name them. A new key needs none: it declares `id=True`."""
    training, delivery = spec.training, Delivery.of(spec)
    given = sorted((training.hyperparameters | trial).items())
    flags = [word for name, value in given for word in delivery.words(name, value)]
    always = {
        "name": training.name,
        "code": spec.code.digest if spec.code else None,
        "image": training.image,
        "commands": {
            role: commands.with_flags(delivery.command(command), flags)
            for role, command in training.role_commands.items()
        },
        "requirements": list(spec.requirements),
        "hyperparameters": {name: delivery.entry(name, value) for name, value in given},
        "env": dict(sorted(training.env.items())),
        "strategy": training.strategy,
        "resumeFrom": training.resume_from,
    }
    when_set = {
        "setup": training.setup,
        "constraints": list(spec.constraints),
        "workerIsChief": training.has_chief and not training.servers,
        "inexact": not training.exact,
        "podTemplate": pod_template.inputs(training.template),
    }
    return always, when_set
