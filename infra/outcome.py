"""Under `training.wait`, an update fails if one of its runs has."""

from collections.abc import Mapping
from contextlib import suppress

import pulumi
import pulumi_kubernetes as k8s

from tfeks.config import Config
from tfeks.errors import Failure
from tfeks.manifests import Manifest

from .previous import Previous, live


def fail_with_runs(config: Config, previous: Previous, jobs: Mapping[str, "k8s.batch.v1.Job"]) -> None:
    """`jobs` are by run id."""

    def check(statuses: list[Manifest | None]) -> None:
        failed = {run for run, status in zip(jobs, statuses, strict=True) if live.has_failed({"status": status or {}})}
        with suppress(Failure):  # then the state's verdict stands, which does not know what `tfeks retry` has done
            now = live.jobs(config, previous, config.cluster.namespace) if failed else None
            failed -= {job["metadata"]["name"] for job in now or () if not live.has_failed(job)}
        if failed:
            raise pulumi.RunError(f"Failed: {', '.join(sorted(failed))}. `tfeks status` says why.")

    pulumi.Output.all(*(job.status for job in jobs.values())).apply(check)
