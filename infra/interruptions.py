"""A preview's warning that the update would stop a run."""

from collections.abc import Iterable, Sequence

import pulumi

from tfeks.config import Config, PlatformInfo
from tfeks.config.platform import GpuNodes
from tfeks.errors import Failure
from tfeks.manifests import Manifest, Workload

from .objects import address
from .previous import Previous, live

_ENDS = "This update ends {}. `tfeks retry` resumes a run from its checkpoint."


def warn_of_parking(config: Config, previous: Previous) -> None:
    if previous.jobs:
        _report(config, previous, list(previous.jobs.values()), set())
    if previous.platform:
        _report_submitted(_last_jobs(config, previous, previous.platform.namespace), _ENDS)


def warn(
    config: Config,
    previous: Previous,
    workload: Workload,
    jobs: Sequence[pulumi.CustomResource],
    submitted_runs: pulumi.CustomResource,
) -> None:
    async def compare() -> None:
        # In a preview, a resource has no id if the engine would create or replace it, for whatever reason.
        staying = {await job.id.future() for job in jobs}
        if going := [job for name, job in previous.jobs.items() if name not in staying]:
            _report(config, previous, going, {address(each.job) for each in workload.runs})
        if before := previous.platform:
            if not await submitted_runs.id.future():
                _report_submitted(_last_jobs(config, previous, before.namespace), _ENDS)
            elif change := _disruption(before, config.run.platform):
                message = f"This update changes {change}, which can interrupt {{}}."
                _report_submitted(_last_jobs(config, previous, before.namespace), message)

    pulumi.Output.all(compare())


def _last_jobs(config: Config, previous: Previous, namespace: str) -> list[Manifest] | None:
    """None if they cannot be seen from here. The warning then assumes the worst."""
    try:
        return None if live.moves_context(config, previous) else live.jobs(config, previous, namespace)
    except Failure:
        return None


def _report(config: Config, previous: Previous, jobs: list[Manifest], wanted: set[str]) -> None:
    found, doubt = _last_jobs(config, previous, jobs[0]["metadata"]["namespace"]), " unless it has ended"
    if found is not None:
        unfinished = {address(job) for job in found if not live.has_ended(job)}
        jobs, doubt = [job for job in jobs if address(job) in unfinished], ""
    if stopped := [job for job in jobs if address(job) not in wanted]:
        advice = "Its checkpoints are kept. To let it finish, run `tfeks wait` first."
        pulumi.log.warn(f"This update stops {_listed(stopped, 'more of its sweep')}{doubt}. {advice}")
    if restarted := [job for job in jobs if address(job) in wanted]:
        runs = _listed(restarted, "more of its sweep")
        pulumi.log.warn(f"This update interrupts {runs}{doubt}. It resumes from its last checkpoint.")


def _report_submitted(found: list[Manifest] | None, message: str) -> None:
    if found is None:
        pulumi.log.warn(message.format("any submitted runs"))
    elif jobs := [job for job in found if live.is_submitted(job) and not live.has_ended(job)]:
        pulumi.log.warn(message.format(f"what was submitted: {_listed(jobs, 'more')}"))


def _disruption(old: PlatformInfo, new: PlatformInfo) -> str:
    """Of what a submitted run's pods rely on. More nodes, secrets or datasets do no harm."""
    pools_stay = all(_only_grows(pool, new.all_pools.get(name)) for name, pool in old.all_pools.items())
    nodes = not pools_stay or (old.system_nodes, old.version) != (new.system_nodes, new.version)
    changes = {
        "the nodes": nodes and not new.existing,
        "the queue": old.queue and old.queue != new.queue,
        "the secrets": set(old.secrets) - set(new.secrets),
        "the datasets": old.datasets.items() - new.datasets.items(),
    }
    return " and ".join(name for name, changed in changes.items() if changed)


def _only_grows(old: GpuNodes, new: GpuNodes | None) -> bool:
    if new is None:
        return False
    grown = {
        "keep_warm": new.keep_warm,
        "max_size": max(old.max_size, new.max_size),
        "zones": new.zones if set(old.zones) <= set(new.zones) else old.zones,
        "on_demand_fallback": old.on_demand_fallback or new.on_demand_fallback,
    }
    return old.model_copy(update=grown) == new


def _listed(jobs: Iterable[Manifest], rest: str) -> str:
    first, *others = sorted(job["metadata"]["name"] for job in jobs)
    return f"the run {first}" + (f" and {len(others)} {rest}" if others else "")
