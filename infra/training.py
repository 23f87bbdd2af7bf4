"""What runs on the cluster: the PVC, and for each run its hyperparameter ConfigMap and its Job."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import cast

import pulumi
import pulumi_kubernetes as k8s

from tfeks.config import Config
from tfeks.manifests import Manifest, RunObjects, build, serving
from tfeks.manifests.common import Server
from tfeks.manifests.identity import digest
from tfeks.manifests.namespace import secret
from tfeks.manifests.queue import QUEUE_LABEL

from . import interruptions, migrations, model_check, outcome
from .objects import ObjectMaker, address
from .previous import kept_jobs, live, read_previous

Resources = Sequence[pulumi.Resource]
# Kubernetes refuses to change these, and the provider does not know it.
_IMMUTABLE = ["spec.completionMode", "spec.podFailurePolicy", "spec.successPolicy", "spec.backoffLimitPerIndex"]
# Lets the Job's own deadline, with its clearer message, pass before Pulumi's.
_GRACE_SECONDS = 600
_QUEUE_SECONDS = 30 * 86400


class Training(pulumi.ComponentResource):
    """Makes the objects of `tfeks.manifests.build(config)`, which `tfeks render` prints.

    `volumes` has the PersistentVolume of each statically bound claim, by the claim's name. `needs` is what pods
    cannot start or stop without: it is made before them and destroyed after them.
    """

    def __init__(
        self,
        name: str,
        config: Config,
        provider: k8s.Provider,
        *,
        volumes: Mapping[str, pulumi.Resource] | None = None,
        needs: Resources = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        self._previous = previous = read_previous()
        self._config = config = migrations.with_earlier_names(config, previous.objects)
        self.workload = workload = build(config)
        runs = [kept_jobs.as_declared(config.run, run, previous) for run in self._not_submitted(workload.runs)]
        super().__init__("tfeks:index:Training", name, None, opts)
        self._make = make = ObjectMaker(self, name, provider)
        # On EFS the data outlives the claim. Elsewhere it may go with the claim, which goes with its namespace.
        self._keeps_data = bool(config.cluster.existing) and config.storage.on_destroy == "retain"

        # The namespace, and what all runs in it share.
        self._namespace = namespace = make.each(workload.namespace, needs, retain_on_delete=self._keeps_data)
        rules = make.each(workload.rules, namespace)
        queue = make.in_order(workload.queue, [*needs, *namespace])
        secrets = make.each(filter(None, [secret(config)]), namespace)  # the SDK makes `stringData` a Pulumi secret
        files = make.each(kept_jobs.shared_files(workload.files, runs), namespace)
        generation = make.each(workload.generation, namespace)

        # The PVC that pods mount at /data, and one for each dataset.
        self.claims = [self._persistent_volume_claim(claim, volumes or {}) for claim in workload.claims]

        # The ConfigMap and the Job of the run, or of each trial of a sweep.
        self.jobs: dict[str, k8s.batch.v1.Job] = {}
        for run in runs:
            config_map = make(run.objects.hyperparameters, namespace)
            self.jobs[run.objects.run.id] = self._job(
                run,
                needs=[config_map, *needs, *rules, *queue, *files],
                # A claim cannot be deleted while a pod, even a finished one, refers to it.
                replaced_with=[*generation, *self.claims, *secrets],
            )
        self.job_name = workload.runs[0].run.id if workload.runs else None

        # What lets people submit runs without Pulumi. Deleting `submitted_runs` deletes their Jobs, so it goes first.
        make.each(workload.team, namespace)
        submitted_runs = make(workload.submitted_runs, [*needs, *rules, *queue, *secrets], replaced_with=self.claims)
        make(workload.watcher.deployment, [*needs, *make.each(workload.watcher.supporting, namespace)])

        if board := workload.tensorboard:
            make.each([*board.supporting, *board.following], [*needs, *rules])
            make(board.deployment, [*needs, *rules], replaced_with=self.claims[:1])
        if workload.serving:
            self._model_server(name, workload.serving, [*needs, *rules])
        self.serving_url = serving.url(config)

        if pulumi.runtime.is_dry_run():
            interruptions.warn(config, previous, workload, list(self.jobs.values()), submitted_runs)
        elif config.training.wait:
            outcome.fail_with_runs(config, previous, self.jobs)
        self.register_outputs({})

    def _persistent_volume_claim(self, claim: Manifest, volumes: Mapping[str, pulumi.Resource]) -> pulumi.Resource:
        # A volume that has lost its claim never binds again, so the two are replaced together.
        volume = volumes.get(claim["metadata"]["name"])
        bound = [volume] if volume else []
        return self._make(claim, self._namespace, replaced_with=bound, retain_on_delete=self._keeps_data)

    def _job(self, run: kept_jobs.DeclaredRun, needs: Resources, replaced_with: Resources) -> k8s.batch.v1.Job:
        objects, make = run.objects, self._make
        supporting = make.each([*run.own_files, objects.service, objects.network_policy], self._namespace)
        if run.origin:  # the first commit that had this code stands, or every later one would show as a change
            supporting.append(make(run.origin, self._namespace, ignore_changes=["data"]))
        waiting = _QUEUE_SECONDS if QUEUE_LABEL in objects.job["metadata"]["labels"] else 0
        limit = f"{objects.job['spec']['activeDeadlineSeconds'] + _GRACE_SECONDS + waiting}s"
        job = make(
            run.job,
            [*needs, *supporting],
            # Not the run id: under a new logical name Pulumi would create the new Job before it deletes the old.
            name=f"job-{digest(objects.run.trial)}" if objects.run.trial else "job",
            replaced_with=replaced_with,
            replace_on_changes=_IMMUTABLE,
            ignore_changes=["spec.suspend"],  # an update would otherwise unset it, and start a Job before its turn
            custom_timeouts=pulumi.CustomTimeouts(create=limit, update=limit),
        )
        return cast("k8s.batch.v1.Job", job)

    def _model_server(self, name: str, server: Server, needs: Resources) -> None:
        supporting = self._make.in_order(server.supporting, needs)
        # Under `training.wait`, one update can train a run and then serve it.
        training = [job for run, job in self.jobs.items() if run == self._config.serving.run]
        deployment = self._make(
            server.deployment,
            [*needs, *supporting, *self.claims, *training],
            replaced_with=self.claims[:1],
            hooks=model_check.hooks(f"{name}-model-check", self._config, self._previous),
        )
        self._make.in_order(server.following, [*needs, deployment])

    def _not_submitted(self, runs: list[RunObjects]) -> list[RunObjects]:
        """A run has one Job, and `tfeks submit` may have made it first."""
        new = {each.run.id for each in runs if address(each.job) not in self._previous.jobs}
        taken = live.submitted(self._config, self._previous, new) if new and self._previous.platform else set()
        for run in sorted(taken):
            pulumi.log.info(f"The run {run} has been submitted with `tfeks submit`, so this update leaves it alone.")
        return [each for each in runs if each.run.id not in taken]
