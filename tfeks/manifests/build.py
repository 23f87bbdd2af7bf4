"""Puts the objects together."""

from dataclasses import dataclass

from ..agent import layout
from ..config import Config, RunSpec
from . import files, job, namespace, team, volumes
from .common import Manifest, Server
from .identity import Run, runs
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
    namespace: list[Manifest]  # empty unless it is ours to make
    rules: list[Manifest]
    claims: list[Manifest]
    files: list[Manifest]  # the launcher and the code, which all runs share
    generation: list[Manifest]
    runs: list[RunObjects]
    tensorboard: Server | None
    queue: list[Manifest]
    team: list[Manifest]
    submitted_runs: Manifest
    watcher: Server
    serving: Server | None

    @property
    def objects(self) -> list[Manifest]:
        """In an order in which they can be applied."""
        per_run = [item for run in self.runs for item in (*run.supporting, run.job)]
        platform = [*self.namespace, *self.rules, *self.claims, *self.queue, *self.team, self.submitted_runs]
        servers = [item for server in (self.tensorboard, self.serving) if server for item in server.objects]
        return [*platform, *self.watcher.objects, *self.files, *self.generation, *per_run, *servers]


def run_objects(spec: RunSpec, *some: Run, shared_as: str = "") -> tuple[list[Manifest], list[RunObjects]]:
    """The files that the runs share, and each run's own objects. A run that is alone has the files for itself."""
    chosen = some or runs(spec)
    only = chosen[0] if len(some) == 1 or (chosen and not some and not spec.training.sweep) else None
    shared = only or shared_as or f"sweep{spec.platform.suffix}"
    launcher, code = files.launcher(spec, shared), files.code(spec, shared)

    def objects(run: Run) -> RunObjects:
        settings, origin = [files.hyperparameters(spec, run), files.launch(spec, run)], files.origin(spec, run)
        folders = {layout.LAUNCHER: launcher, layout.CONFIG: settings, layout.CODE: code, layout.ORIGIN: [origin]}
        network = job.service(spec, run), job.network_policy(spec, run)
        return RunObjects(run, settings[0], settings[1], origin, *network, job.job(spec, run, folders))

    return [*launcher, *code] if spec.training.enabled else [], [objects(run) for run in chosen]


def build(config: Config) -> Workload:
    files_of_all, each = run_objects(config.run)
    platform = config.run.platform
    return Workload(
        namespace=namespace.namespace(config),
        rules=namespace.rules(config),
        claims=volumes.claims(config),
        files=files_of_all,
        generation=[files.generation(config.run)] if each else [],
        runs=each,
        tensorboard=tensorboard_objects(config),
        queue=queue_objects(config),
        team=[team.platform_info(platform), *team.member_access(config)],
        submitted_runs=team.submitted_runs(platform),
        watcher=watcher_objects(platform),
        serving=serving_objects(config),
    )
