"""Refusals of a run, whatever its platform."""

import json
from collections.abc import Iterator

from ...strategies import STRATEGIES
from .. import commands, limits, pod_template, tree
from ..models import RunSpec
from ..problems import Problem, show
from ..sweep import Range
from . import Checks, requests_above_limits

checks = Checks[RunSpec]()


@checks.reads("training.worker.resources", "training.parameterServer", "training.strategy")
def _requests_within_limits(run: RunSpec) -> Iterator[Problem]:
    for role, resources in run.training.containers.items():
        yield from requests_above_limits(f"training.{role}", resources)


@checks.reads("training.worker.replicas", "training.parameterServer.replicas", "training.strategy")
def _servers(run: RunSpec) -> Iterator[Problem]:
    training = run.training
    if training.rules.has_servers and not 1 <= training.servers <= training.worker.replicas:
        yield Problem(
            "training.parameterServer.replicas",
            f"{training.servers}, but the parameter-server strategy needs from 1 to "
            f"{training.worker.replicas}: each runs beside a worker. Change it, or worker.replicas.",
        )


@checks.reads("training.chief", "training.evaluator", "training.strategy")
def _optional_roles(run: RunSpec) -> Iterator[Problem]:
    training = run.training
    for role, replicas in (("chief", training.chief.replicas), ("evaluator", training.evaluator.replicas)):
        if replicas and role not in training.rules.optional_roles:
            others = " or ".join(name for name, each in STRATEGIES.items() if role in each.optional_roles)
            yield Problem(f"training.{role}.replicas", f"1, but {training.strategy} has no {role}. Use {others}, or 0.")
    if training.evaluator.command and not training.evaluator.replicas:
        yield Problem("training.evaluator.command", "would never run. Set evaluator.replicas to 1, or remove it.")


@checks.reads("training.exact", "training.strategy")
def _exact(run: RunSpec) -> Iterator[Problem]:
    if not run.training.exact and not run.training.rules.distributes_script:
        cause = f"under {run.training.strategy} the script itself divides the work"
        yield Problem("training.exact", f"false, but {cause}. Remove it, or use `strategy: keras`.")


@checks.reads("training.nccl", "training.strategy")
def _nccl(run: RunSpec) -> Iterator[Problem]:
    if not run.training.nccl and not run.training.rules.distributes_script:
        cause = f"under {run.training.strategy} the script itself chooses how GPUs communicate"
        yield Problem("training.nccl", f"false, but {cause}. Remove it.")


@checks.reads("training.chief", "training.evaluator", "training.strategy", "training.source")
def _roles_of_the_example(run: RunSpec) -> Iterator[Problem]:
    training, fix = run.training, "Remove it, or name your own code in training.source."
    if training.source is None and training.evaluator.replicas and not training.evaluator.command:
        yield Problem("training.evaluator.replicas", f"1, but the bundled example has no evaluator. {fix}")
    if training.source is None and training.servers and not training.has_chief:
        yield Problem("training.chief.replicas", f"0, but the bundled example trains in its chief. {fix}")


@checks.reads("training.podTemplate", "training.env", "training.secretEnv", "training.source", "training.strategy")
def _pod_template(run: RunSpec) -> Iterator[Problem]:
    training = run.training
    context = pod_template.Context(
        {*training.env, *training.secret_env}, training.source is not False, training.servers
    )
    for keys, reason in pod_template.check(training.pod_template, context).refusals:
        yield Problem(tree.join(("training", "podTemplate", *keys)), reason)


@checks.reads("training.name", "training.worker.replicas")
def _pod_names(run: RunSpec) -> Iterator[Problem]:
    name = run.training.name
    longest = 63 - len(f"-1a2b3c4d-{run.training.worker.replicas - 1}-abcde")
    if len(name) > longest:
        yield Problem(
            "training.name",
            f"{show(name)} has {len(name)} characters, but its pod names leave room for {longest}. Shorten it.",
        )


@checks.reads("training.tolerations")
def _tolerations(run: RunSpec) -> Iterator[Problem]:
    for index, toleration in enumerate(run.training.tolerations):
        key = f"training.tolerations[{index}]"
        if toleration.operator == "Exists" and toleration.value:
            yield Problem(key, "has a value, which the operator Exists ignores. Remove it, or use Equal.")
        if toleration.operator == "Equal" and not toleration.key:
            yield Problem(key, "has no key. Give one, or use the operator Exists.")
        if toleration.toleration_seconds is not None and toleration.effect != "NoExecute":
            yield Problem(key, "has tolerationSeconds, which needs the effect NoExecute.")


@checks.reads("training.sweep", "training.search")
def _trials(run: RunSpec) -> Iterator[Problem]:
    training = run.training
    if training.search.samples:
        return
    if ranges := [name for name, each in training.sweep.items() if isinstance(each, Range)]:
        fix = "Set search.samples to the number of trials to draw, or list the values."
        yield Problem(f"training.sweep.{ranges[0]}", f"is a range. {fix}")
    elif training.trials > limits.TRIALS:
        fix = "Drop values, or draw some with search.samples."
        yield Problem("training.sweep", f"{training.trials} combinations, but the limit is {limits.TRIALS}. {fix}")


@checks.reads("training.env", "training.secretEnv", "training.hyperparameters", "training.sweep")
def _script_inputs(run: RunSpec) -> Iterator[Problem]:
    training = run.training
    for name in sorted(training.env.keys() & training.secret_env.keys()):
        yield Problem(f"training.env.{name}", "is also in secretEnv. Remove one.")
    parts = {
        "hyperparameters": training.hyperparameters,
        "sweep": training.sweep,
        "env": training.env,
        "command": training.role_commands,
        "setup": training.setup,
        "podTemplate": [training.pod_template] * 2,  # for the id, and for `retry`
        "requirements": (run.requirements, run.constraints),
    }
    sizes = {key: len(json.dumps(value)) for key, value in parts.items()}
    if training.hyperparameter_flags:
        sizes["hyperparameters"] += 3 * (sizes["hyperparameters"] + sizes["sweep"])  # once more for each role
    if sum(sizes.values()) > limits.SETTINGS_BYTES:
        yield Problem(
            f"training.{max(sizes, key=lambda key: sizes[key])}",
            f"makes the run's settings larger than {limits.SETTINGS_BYTES >> 10} KiB. Move data into `source`.",
        )


@checks.reads("training.command", "training.shell", "training.strategy", "training.worker", "training.parameterServer")
def _commands(run: RunSpec) -> Iterator[Problem]:
    training = run.training
    keys = {training.worker.command: "worker.", training.parameter_server.command: "parameterServer."}
    keys[training.evaluator.command] = "evaluator."
    has_flags = training.hyperparameter_flags and (training.hyperparameters or training.sweep)
    for command in dict.fromkeys(training.role_commands.values()):
        key = f"training.{keys.get(command, '')}command"
        try:
            commands.with_flags(command, ["--flag"] if has_flags else [])
        except ValueError as error:
            yield Problem(key, f"{show(command)} {error}")
        for name, reason in training.rules.refusals(command, training.worker.replicas, training.env):
            yield Problem(key if name == "command" else f"training.{name}", reason)


@checks.reads("training.secretEnv")
def _secret_sizes(run: RunSpec) -> Iterator[Problem]:
    sizes = {name: len(value.get_secret_value().encode()) for name, value in run.training.secret_env.items()}
    if max(sizes.values(), default=0) > limits.SECRET_BYTES or sum(sizes.values()) > 8 * limits.SECRET_BYTES:
        limit = f"{limits.SECRET_BYTES >> 10} KiB for one, and eight times that in all"
        yield Problem(f"training.secretEnv.{max(sizes, key=sizes.__getitem__)}", f"is too large. The limit is {limit}.")
