"""Under `training.wait`, an update fails if one of its runs has."""

from typing import cast

import pulumi
import pulumi_kubernetes as k8s

from . import live
from .training import Training


def fail_with_runs(training: Training, namespace: str) -> None:
    def check(statuses: list[k8s.batch.v1.outputs.JobStatus | None]) -> None:
        failed = {
            each.run.id
            for each, status in zip(training.declared, statuses, strict=True)
            if status and any(item.type == "Failed" and item.status == "True" for item in status.conditions or ())
        }
        if failed:  # Pulumi's state does not know what `tfeks retry` has done since
            failed -= {job["metadata"]["name"] for job in live.jobs(namespace) or () if not live.has_failed(job)}
        if failed:
            raise pulumi.RunError(f"Failed: {', '.join(sorted(failed))}. `tfeks status` says why.")

    pulumi.Output.all(*(cast(k8s.batch.v1.Job, job).status for job in training.jobs)).apply(check)
