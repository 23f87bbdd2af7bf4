"""A stack's configuration: a platform, and the run that Pulumi declares on it."""

import hashlib
import posixpath
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..agent import layout
from . import needs, script, share
from .fields import Section, key
from .placement import Placement, place
from .platform import Ci, Cluster, GpuNodes, HelperPods, PlatformInfo, PlatformSpec, Queue, Storage, Tensorboard
from .problems import Problem
from .run import TrainingSpec, WorkerResources
from .script import Script
from .serving import ServingSpec
from .source import Code


class Settings(Section):
    """The `tfeks:` keys of a stack."""

    cluster: Cluster = key({}, "")
    storage: Storage = key({}, "")
    training: TrainingSpec = key({}, "")
    queue: Queue = key({}, "")
    tensorboard: Tensorboard = key({}, "")
    serving: ServingSpec = key({}, "")
    ci: Ci = key({}, "")

    def platform(self, region: str | None) -> PlatformSpec:
        return PlatformSpec(region, self.cluster, self.storage, self.tensorboard, self.ci, self.queue, self.serving)

    def platform_info(self, stack: str) -> PlatformInfo:
        cluster, storage, training, queue = self.cluster, self.storage, self.training, self.queue
        suffix = f"-{hashlib.sha256(stack.encode()).hexdigest()[:6]}" if storage.claim_name else ""
        queued = bool(queue.name or not cluster.existing) if queue.enabled is None else queue.enabled
        helpers = HelperPods.model_construct(
            image=training.image if cluster.existing else None,
            image_pull_secrets=training.image_pull_secrets,
            node_selector=training.node_selector,
            tolerations=tuple(training.plain_tolerations),
        )
        return PlatformInfo.model_construct(
            stack=stack,
            namespace=cluster.namespace,
            suffix=suffix,
            claim=storage.claim_name or "training-data",
            single_node=storage.access_mode == "ReadWriteOnce",
            datasets=storage.datasets,
            existing=bool(cluster.existing),
            gpu_nodes=cluster.gpu_nodes,
            pools=cluster.pools,
            system_nodes=cluster.system_nodes,
            helpers=helpers,
            tensorboard_image=self.tensorboard.image,
            version=cluster.version,
            secrets=tuple(sorted(training.secret_env)),
            queue=(queue.name or f"tfeks{suffix}") if queued else None,
            owns_queue=not queue.name,
            quota=queue.quota,
            resources=needs.unusual(training),
        )


@dataclass(frozen=True)
class RunSpec:
    """A run or a sweep: its checked keys, what they point at on disk, and the platform that they were checked for."""

    training: TrainingSpec
    platform: PlatformInfo
    code: Code | None = None  # None: the code is in the image, or training is off
    requirements: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()  # from the requirements' `-c` files
    inferred: str = ""  # a line for the user on the keys that tfeks has filled in
    stored: bool = False  # it comes from run.json: its code and its values were checked when it was first submitted
    takes_share: bool = True  # False: the workers do not run on the platform's nodes

    @cached_property
    def placement(self) -> Placement:
        return place(self.training, self.platform)

    @cached_property
    def script(self) -> Script | None:
        """What the commands run. None if the code is in the image."""
        words = [word for command in self.training.role_commands.values() for word in command]
        return script.read(self.code, words) if self.code else None

    @cached_property
    def worker_resources(self) -> WorkerResources:
        """What a worker gets. `training` stays as it was written, since Jobs are compared by that."""
        written = self.training.worker.resources
        return share.worker_resources(self.training, self.platform) if self.takes_share else written.filled()

    @cached_property
    def data(self) -> list[str]:
        """`training.data` as pods see it, without what lies within another entry."""

        def whole(path: str) -> str:
            root = layout.DATASETS if path.partition("/")[0] in self.platform.datasets else layout.DATA
            return posixpath.join(root, path)

        paths = set(map(whole, self.training.data))
        return sorted(path for path in paths if not any(path.startswith(f"{other}/") for other in paths))

    @property
    def pool(self) -> GpuNodes:
        return self.platform.pool(self.training.pool)


@dataclass(frozen=True)
class Config:
    root: Path  # the project folder
    platform: PlatformSpec
    run: RunSpec
    warnings: tuple[Problem, ...] = ()
    encrypted: frozenset[str] = frozenset()  # secretEnv names whose values only Pulumi can read
    partial: bool = False  # Pulumi ESC may add values that are not seen here

    @property
    def region(self) -> str | None:
        return self.platform.region

    @property
    def cluster(self) -> Cluster:
        return self.platform.cluster

    @property
    def storage(self) -> Storage:
        return self.platform.storage

    @property
    def tensorboard(self) -> Tensorboard:
        return self.platform.tensorboard

    @property
    def serving(self) -> ServingSpec:
        return self.platform.serving

    @property
    def ci(self) -> Ci:
        return self.platform.ci

    @property
    def training(self) -> TrainingSpec:
        return self.run.training
