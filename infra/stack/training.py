"""The namespace, the claims, the runs, TensorBoard and the model's server, on any cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pulumi
import pulumi_kubernetes as k8s

from tfeks.config import Config
from tfeks.manifests import Manifest, RunObjects, build
from tfeks.manifests.identity import digest
from tfeks.manifests.namespace import secret
from tfeks.manifests.queue import QUEUE_LABEL
from tfeks.manifests.serving import url as serving_url

from . import live, serving
from .objects import Submitter
from .upgrades import Previous, Submission, address

# Kubernetes refuses to change these, and the provider does not know it.
_IMMUTABLE = ["spec.completionMode", "spec.podFailurePolicy", "spec.successPolicy", "spec.backoffLimitPerIndex"]
# Lets the Job's own deadline, with its clearer message, pass before Pulumi's.
_GRACE_SECONDS = 600
_QUEUE_SECONDS = 30 * 86400


class Training(pulumi.ComponentResource):
    """Submits `tfeks.manifests.build(config)`.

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
        needs: Sequence[pulumi.Resource] = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("tfeks:index:Training", name, None, opts)
        self.previous = Previous()
        if self.previous.has_plain_names:  # new names would take the service account from its pods
            platform = config.run.platform.model_copy(update={"suffix": ""})
            config = replace(config, run=replace(config.run, platform=platform))
        self.workload = workload = build(config)
        self.serving_url = serving_url(config)
        self._submit = submit = Submitter(self, name, provider)
        # On EFS the data outlives the claim. Elsewhere it may go with the claim, which goes with its namespace.
        keep = bool(config.cluster.existing) and config.storage.on_destroy == "retain"

        namespace = [
            submit(item, needs, retain_on_delete=keep) for item in workload.namespace if item["kind"] == "Namespace"
        ]
        rules = [submit(item, namespace) for item in workload.namespace if item["kind"] != "Namespace"]

        def claim(item: Manifest) -> pulumi.CustomResource:
            # A volume that has lost its claim never binds again, so the two are replaced together.
            volume = (volumes or {}).get(item["metadata"]["name"])
            return submit(item, namespace, replaced_with=[volume] if volume else [], retain_on_delete=keep)

        self.claims = [claim(item) for item in workload.claims]
        hidden = secret(config)
        secrets = [submit(hidden, namespace)] if hidden else []  # the SDK makes `stringData` a Pulumi secret
        for item in workload.team:
            submit(item, namespace)
        *rights, watcher = workload.watcher
        submit(watcher, [*needs, *(submit(item, namespace) for item in rights)])
        queue: list[pulumi.Resource] = []
        for item in workload.queue:  # each refers to the ones before it
            queue.append(submit(item, [*needs, *namespace, *queue]))
        # Deleting this deletes the submitted Jobs, so it goes before all that their pods use.
        self.submitted_runs = submit(
            workload.submitted_runs, [*needs, *rules, *queue, *secrets], replaced_with=self.claims
        )

        self.declared = declared = self._without_submitted(workload.runs, config.cluster.namespace)
        submissions = [self.previous.submission(config.run, objects) for objects in declared]
        shared = workload.files if declared else []
        earlier = [item for submission in submissions for item in submission.files]
        files = [submit(item, namespace) for item in {address(item): item for item in (*earlier, *shared)}.values()]
        generation = [submit(item, namespace) for item in workload.generation]

        # A claim cannot be deleted while a pod, even a finished one, refers to it.
        self.jobs = [
            self._run(
                objects, submission, namespace, [*needs, *rules, *queue, *files], [*generation, *self.claims, *secrets]
            )
            for objects, submission in zip(declared, submissions, strict=True)
        ]
        for item in workload.tensorboard:
            submit(item, [*needs, *rules], replaced_with=self.claims[:1] if item["kind"] == "Deployment" else [])
        self._serve(config, [*needs, *rules])
        self.register_outputs({})

    def _serve(self, config: Config, needs: Sequence[pulumi.Resource]) -> None:
        # Under `training.wait`, one update can train a run and then serve it.
        own = [job for job, each in zip(self.jobs, self.declared, strict=True) if each.run.id == config.serving.run]
        made: list[pulumi.CustomResource] = []
        for item in self.workload.serving:
            if item["kind"] == "Deployment":
                item = serving.once_checked(config, item, self.previous, [*made, *self.claims, *own])
                made.append(self._submit(item, [*needs, *made], replaced_with=self.claims[:1]))
            else:
                made.append(self._submit(item, [*needs, *made]))

    def _without_submitted(self, runs: list[RunObjects], namespace: str) -> list[RunObjects]:
        """A run has one Job, and `tfeks submit` may have made it first."""
        new = {each.run.id for each in runs if address(each.job) not in self.previous.jobs}
        found = live.jobs(namespace) if new and self.previous.platform else None
        taken = new & {job["metadata"]["name"] for job in found or () if live.is_submitted(job)}
        for run in sorted(taken):
            pulumi.log.info(f"The run {run} has been submitted with `tfeks submit`, so this update leaves it alone.")
        return [each for each in runs if each.run.id not in taken]

    def _run(
        self,
        objects: RunObjects,
        submission: Submission,
        namespace: Sequence[pulumi.Resource],
        needs: Sequence[pulumi.Resource],
        replaced_with: Sequence[pulumi.Resource],
    ) -> pulumi.CustomResource:
        supporting = [
            # The first commit that had this code stands, or every later one would show as a change.
            self._submit(item, namespace, ignore_changes=["data"] if item is objects.origin else None)
            for item in submission.supporting
        ]
        waiting = _QUEUE_SECONDS if QUEUE_LABEL in objects.job["metadata"]["labels"] else 0
        limit = f"{objects.job['spec']['activeDeadlineSeconds'] + _GRACE_SECONDS + waiting}s"
        return self._submit(
            submission.job,
            [*needs, *supporting],
            # Not the run id: under a new logical name Pulumi would create the new Job before it deletes the old.
            name=f"job-{digest(objects.run.trial)}" if objects.run.trial else "job",
            replaced_with=replaced_with,
            replace_on_changes=_IMMUTABLE,
            custom_timeouts=pulumi.CustomTimeouts(create=limit, update=limit),
        )
