"""Warnings that a script will not get, or not do, what its user has in mind."""

import re
from collections.abc import Iterator
from typing import Any

from ..strategies import TaskContext
from . import values
from .models import RunSpec
from .problems import Problem, show
from .tree import leaves


def warnings(run: RunSpec, raw: dict[str, Any]) -> Iterator[Problem]:
    yield from _respelt_numbers(raw)
    if run.training.enabled:
        for check in (
            _not_distributed,
            _booleans,
            _environment,
            _starved_gpus,
            _left_out_packages,
        ):
            yield from check(run)


def _respelt_numbers(raw: dict[str, Any]) -> Iterator[Problem]:
    for path, value in leaves(raw):
        if path.startswith(("training.hyperparameters.", "training.sweep.")) and isinstance(value, str):
            number = values.hyperparameter(value)
            if type(number) in (int, float) and show(number) != value:
                yield Problem(path, f"{show(value)} becomes the number {number}. To keep it as text, add a letter.")


def _not_distributed(run: RunSpec) -> Iterator[Problem]:
    training = run.training
    sign = training.rules.distributed_pattern
    if "chief" in training.role_commands and training.success_policy == "AllWorkers":
        yield Problem("training.successPolicy", "AllWorkers, but workers that serve a chief never exit. Use Lead.")
    if not sign or not run.code or len(training.tasks) - training.evaluator.replicas == 1:
        return
    text = run.code.python_text
    if re.search(r"\b(keras|tensorflow|torch|jax|mpi4py)\b", text) and not re.search(sign, text):
        fix = "Use `strategy: independent` with one worker, or distribute the script."
        if "mpi4py" in text or "horovod" in text:
            fix = "Use `strategy: mpi`."
        elif "keras" in text and ".fit(" in text:
            fix = "Use `strategy: keras`."
        elif "torch.distributed" in text:
            fix = "Use `strategy: pytorch`."
        yield Problem(
            "training.strategy",
            f"{training.strategy}, but nothing in training.source sets that up. Tasks that train alone fail. {fix}",
        )


def _booleans(run: RunSpec) -> Iterator[Problem]:
    training = run.training
    options = {name: [value] for name, value in training.hyperparameters.items()} | training.sweep
    for name, candidates in options.items():
        key = f"training.{'sweep' if name in training.sweep else 'hyperparameters'}.{name}"
        if training.hyperparameter_flags is True and any(isinstance(value, bool) for value in candidates):
            yield Problem(
                key,
                f"becomes --{name}=true or --{name}=false. argparse reads both as true with type=bool, and refuses "
                "both with store_true. For such a script use `hyperparameterFlags: argparse`.",
            )
        on_by_default = rf"--{re.escape(name)}['\"][^)]*(default\s*=\s*True|store_false)"
        omitted = training.hyperparameter_flags == "argparse" and any(value is False for value in candidates)
        if omitted and run.code and re.search(on_by_default, run.code.python_text):
            yield Problem(key, f"false leaves --{name} out, which the script takes as true. Use its negative flag.")


def _environment(run: RunSpec) -> Iterator[Problem]:
    training = run.training
    lead = TaskContext(training.tasks[0], dict.fromkeys(training.tasks, ("", 0)), 0, dict.fromkeys(training.env, "own"))
    replaced = {name for name, value in training.rules.variables(lead).items() if value != "own"}
    for name in (*training.env, *training.secret_env):
        key = f"training.{'env' if name in training.env else 'secretEnv'}.{name}"
        if name in replaced:
            yield Problem(key, "is ignored: tfeks sets it, to give each task its place in the run. Remove it.")
        elif re.search(rf"\$[{{(]?{name}\b", training.env.get(name, "")):
            yield Problem(key, f"keeps ${name} as text. To extend the variable, export it in a `shell: true` command.")


def _starved_gpus(run: RunSpec) -> Iterator[Problem]:
    gpus, cpu = run.training.worker.gpus, run.worker_resources.limits.cpu
    if cpu < 2000 * gpus:
        yield Problem(
            "training.worker.resources.limits.cpu",
            f"{values.format_millicores(cpu)} leaves each GPU under two cores for loading its "
            f"data, so it would mostly wait. Use at least {2 * gpus}.",
        )


def _left_out_packages(run: RunSpec) -> Iterator[Problem]:
    for package, rule in run.code.ignored_packages if run.code else ():
        yield Problem(
            "training.source",
            f"the Python package {package} is left out by the rule {rule}. To ship it, put `!{package}/` in a "
            ".tfeksignore in the source folder; to leave it out quietly, put it there without the `!`.",
        )
