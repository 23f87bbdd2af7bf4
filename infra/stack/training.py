"""The namespace, the claims, the runs and TensorBoard, on any cluster."""

from collections.abc import Mapping, Sequence

import pulumi
import pulumi_kubernetes as k8s

from tfeks.config import Config
from tfeks.manifests import Manifest, RunObjects, build
from tfeks.manifests.identity import digest
from tfeks.manifests.namespace import secret

from .objects import Submitter
from .upgrades import Previous, Submission, address

# Kubernetes refuses to change these, and the provider does not know it.
_IMMUTABLE = ["spec.completionMode", "spec.podFailurePolicy", "spec.successPolicy"]
# Lets the Job's own deadline, with its clearer message, pass before Pulumi's.
_GRACE_SECONDS = 600


class Training(pulumi.ComponentResource):
    """Submits `workload.build(config)`.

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
        self.workload = workload = build(config)
        self._submit = submit = Submitter(self, name, provider)
        # On EFS the data outlives the claim. Elsewhere it may go with the claim, which goes with its namespace.
        keep = bool(config.cluster.existing) and config.storage.on_destroy == "retain"

        namespace = [
            submit(item, needs, retain_on_delete=keep) for item in workload.namespace if item["kind"] == "Namespace"
        ]
        rules = [submit(item, namespace) for item in workload.namespace if item["kind"] != "Namespace"]

        def claim(item: Manifest) -> pulumi.Resource:
            # A volume that has lost its claim never binds again, so the two are replaced together.
            volume = (volumes or {}).get(item["metadata"]["name"])
            return submit(item, namespace, replaced_with=[volume] if volume else [], retain_on_delete=keep)

        self.claims = [claim(item) for item in workload.claims]
        hidden = secret(config)
        secrets = [submit(hidden, namespace)] if hidden else []  # the SDK makes `stringData` a Pulumi secret
        self.previous = Previous()
        submissions = [self.previous.submission(config.run, objects) for objects in workload.runs]
        earlier = [item for submission in submissions for item in submission.files]
        files = [
            submit(item, namespace) for item in {address(item): item for item in (*earlier, *workload.files)}.values()
        ]
        generation = [submit(item, namespace) for item in workload.generation]

        # A claim cannot be deleted while a pod, even a finished one, refers to it.
        self.jobs = [
            self._run(objects, submission, namespace, [*needs, *rules, *files], [*generation, *self.claims, *secrets])
            for objects, submission in zip(workload.runs, submissions, strict=True)
        ]
        for item in workload.tensorboard:
            submit(item, [*needs, *rules], replaced_with=self.claims[:1] if item["kind"] == "Deployment" else [])
        self.register_outputs({})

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
        limit = f"{objects.job['spec']['activeDeadlineSeconds'] + _GRACE_SECONDS}s"
        return self._submit(
            submission.job,
            [*needs, *supporting],
            # Not the run id: under a new logical name Pulumi would create the new Job before it deletes the old.
            name=f"job-{digest(objects.run.trial)}" if objects.run.trial else "job",
            replaced_with=replaced_with,
            replace_on_changes=_IMMUTABLE,
            custom_timeouts=pulumi.CustomTimeouts(create=limit, update=limit),
        )
