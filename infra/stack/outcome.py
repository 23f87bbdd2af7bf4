"""Under `training.wait`, an update fails if one of its runs has."""

from typing import cast

import pulumi
import pulumi_kubernetes as k8s

from tfeks.manifests import Manifest

from . import live
from .training import Training


def fail_with_runs(training: Training, namespace: str) -> None:
    def check(statuses: list[Manifest | None]) -> None:
        ended = zip(training.declared, statuses, strict=True)
        failed = {each.run.id for each, status in ended if live.has_failed({"status": status or {}})}
        if failed:  # Pulumi's state does not know what `tfeks retry` has done since
            failed -= {job["metadata"]["name"] for job in live.jobs(namespace) or () if not live.has_failed(job)}
        if failed:
            raise pulumi.RunError(f"Failed: {', '.join(sorted(failed))}. `tfeks status` says why.")

    pulumi.Output.all(*(cast(k8s.batch.v1.Job, job).status for job in training.jobs)).apply(check)
