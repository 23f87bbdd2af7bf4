"""Puts the objects together."""

from dataclasses import dataclass

from ..config import Config, capacity
from ..agent import layout
from . import files, job, volumes
from .common import Manifest
from .identity import Run, runs
from .namespace import namespace_objects
from .tensorboard import tensorboard_objects


@dataclass(frozen=True)
class RunObjects:
    run: Run
    hyperparameters: Manifest
    launch: Manifest
    origin: Manifest
    service: Manifest
    network_policy: Manifest
    job: Manifest

    @property
    def supporting(self) -> list[Manifest]:
        return [self.hyperparameters, self.launch, self.origin, self.service, self.network_policy]


@dataclass(frozen=True)
class Workload:
    namespace: list[Manifest]  # the Namespace itself first, if it is ours to make
    claims: list[Manifest]
    files: list[Manifest]  # the launcher and the code, which all runs share
    generation: list[Manifest]
    runs: list[RunObjects]
    tensorboard: list[Manifest]

    @property
    def objects(self) -> list[Manifest]:
        """In an order in which they can be applied."""
        per_run = [item for run in self.runs for item in (*run.supporting, run.job)]
        return [*self.namespace, *self.claims, *self.files, *self.generation, *per_run, *self.tensorboard]


def build(config: Config) -> Workload:
    plan = capacity.plan(config.cluster, config.training)
    launcher, code = files.launcher(config), files.code(config)

    def objects(run: Run) -> RunObjects:
        hyperparameters, launch = files.hyperparameters(config, run), files.launch(config, run)
        folders = {layout.LAUNCHER: [launcher], layout.CONFIG: [hyperparameters, launch], layout.CODE: code}
        origin = files.origin(config, run)
        folders[layout.ORIGIN] = [origin]
        service, policy = job.service(config, run), job.network_policy(config, run)
        return RunObjects(run, hyperparameters, launch, origin, service, policy, job.job(config, plan, run, folders))

    return Workload(
        namespace=namespace_objects(config),
        claims=volumes.claims(config),
        files=[launcher, *code] if config.training.enabled else [],
        generation=[files.generation(config)] if config.training.enabled else [],
        runs=[objects(run) for run in runs(config)],
        tensorboard=tensorboard_objects(config),
    )
