"""A preview's warning that the update would stop a run."""

import json
from collections.abc import Iterable

import pulumi

from tfeks.manifests import Manifest

from . import history
from .training import Training
from .upgrades import address


def warn(training: Training) -> None:
    async def compare() -> list[Manifest]:
        # In a preview, a resource has no id if the engine would create or replace it, for whatever reason.
        staying = {await job.id.future() for job in training.jobs}
        return [job for name, job in training.previous.jobs.items() if name not in staying]

    going: pulumi.Output[list[Manifest]] = pulumi.Output.from_input(compare())
    going.apply(lambda jobs: _report(jobs, {address(each.job) for each in training.workload.runs}))


def _report(jobs: list[Manifest], wanted: set[str]) -> None:
    if not jobs:
        return
    try:
        jobs, doubt = _unfinished(jobs), ""
    except Exception:  # a preview must work for someone who cannot reach the cluster
        doubt = " unless it has ended"
    if stopped := [job for job in jobs if address(job) not in wanted]:
        advice = "Its checkpoints are kept. To let it finish, run `tfeks wait` first."
        pulumi.log.warn(f"This update stops {_listed(stopped)}{doubt}. {advice}")
    if restarted := [job for job in jobs if address(job) in wanted]:
        pulumi.log.warn(f"This update interrupts {_listed(restarted)}{doubt}. It resumes from its last checkpoint.")


def _listed(jobs: Iterable[Manifest]) -> str:
    first, *others = sorted(job["metadata"]["name"] for job in jobs)
    return f"the run {first}" + (f" and {len(others)} more of its sweep" if others else "")


def _unfinished(jobs: list[Manifest]) -> list[Manifest]:
    """Asks the cluster of the last update, which the configuration may no longer name."""
    from kubernetes import client, config  # slow to import, and most previews have no Job to ask about

    from tfeks.backends.kubernetes.api import Api

    last, configuration = history.last_update()["outputs"], client.Configuration()
    options = {"client_configuration": configuration, "persist_config": False}
    if last[history.OUTPUT].get("region"):
        config.load_kube_config_from_dict(json.loads(last["kubeconfig"]), **options)
    else:
        config.load_kube_config(last["kubeconfig"] or None, last["cluster_name"], **options)
    api = Api(configuration, jobs[0]["metadata"]["namespace"])
    live = [api.get(f"jobs/{job['metadata']['name']}") for job in jobs]
    return [job for job in live if job and not _has_ended(job)]


def _has_ended(job: Manifest) -> bool:
    conditions = job["status"].get("conditions", ())
    return any(each["type"] in ("Complete", "Failed") and each["status"] == "True" for each in conditions)
