"""Puts the objects together."""

from dataclasses import dataclass

from ..agent import layout
from ..config import Config, RunSpec
from . import files, job, team, volumes
from .common import Manifest
from .identity import Run, runs
from .namespace import namespace_objects
from .queue import queue_objects
from .serving import serving_objects
from .tensorboard import tensorboard_objects
from .watcher import watcher_objects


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
    queue: list[Manifest]
    team: list[Manifest]
    submitted_runs: Manifest
    watcher: list[Manifest]
    serving: list[Manifest]

    @property
    def objects(self) -> list[Manifest]:
        """In an order in which they can be applied."""
        per_run = [item for run in self.runs for item in (*run.supporting, run.job)]
        platform = [*self.namespace, *self.claims, *self.queue, *self.team, self.submitted_runs, *self.watcher]
        return [*platform, *self.files, *self.generation, *per_run, *self.tensorboard, *self.serving]


def run_objects(spec: RunSpec, only: Run | None = None) -> tuple[list[Manifest], list[RunObjects]]:
    """The files that the runs share, and each run's own objects. With `only`, just that run, which shares nothing."""
    chosen = [only] if only else runs(spec)
    only = only or (chosen[0] if chosen and not spec.training.sweep else None)
    launcher, code = files.launcher(spec, only), files.code(spec, only)

    def objects(run: Run) -> RunObjects:
        settings, origin = [files.hyperparameters(spec, run), files.launch(spec, run)], files.origin(spec, run)
        folders = {layout.LAUNCHER: launcher, layout.CONFIG: settings, layout.CODE: code, layout.ORIGIN: [origin]}
        network = job.service(spec, run), job.network_policy(spec, run)
        return RunObjects(run, settings[0], settings[1], origin, *network, job.job(spec, run, folders))

    return [*launcher, *code] if spec.training.enabled else [], [objects(run) for run in chosen]


def build(config: Config) -> Workload:
    shared, each = run_objects(config.run)
    generation = [files.generation(config.run)] if each else []
    access = [team.platform_info(config.run.platform), *team.member_access(config)]
    added = tensorboard_objects(config), queue_objects(config), access, team.submitted_runs(config.run.platform)
    return Workload(
        namespace_objects(config),
        volumes.claims(config),
        shared,
        generation,
        each,
        *added,
        watcher_objects(config.run.platform),
        serving_objects(config),
    )
