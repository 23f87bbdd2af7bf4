"""An update fails before it rolls the server over to a run that has no model."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial

import pulumi
from pulumi.runtime import mocks, settings

from tfeks.config import Config
from tfeks.errors import Failure
from tfeks.manifests import Manifest, serving

from . import live
from .upgrades import Previous, address


def once_checked(
    config: Config, deployment: Manifest, previous: Previous, after: Sequence[pulumi.CustomResource]
) -> Manifest:
    """The Deployment, held back until `after` exists and the volume has been looked at. A preview starts no pod."""
    unchanged = previous.deployments.get(address(deployment), {}).get("spec") == deployment["spec"]
    if unchanged or pulumi.runtime.is_dry_run() or isinstance(settings.get_monitor(), mocks.MockMonitor):
        return deployment

    def spec(_: object) -> object:
        _require_model(config)
        return deployment["spec"]

    return deployment | {"spec": pulumi.Output.all(*(each.id for each in after)).apply(spec)}


def _require_model(config: Config) -> None:
    """If the volume is out of reach from here, the server's own pods make the same check."""
    from tfeks.backends.kubernetes import transfer

    api = live.api(config)
    if api is None:
        return
    folder, patterns = serving.model_files(config.serving)
    volume = transfer.RemoteVolume(partial(transfer.connect, config.run.platform, api, lambda _: None))
    volume.fail_fast = True
    try:
        known, names = volume.run_ids(), [each["name"] for each in volume.entries(folder)]
        for version in [name for name in names if name.isdecimal()]:
            names += [f"{version}/{each['name']}" for each in volume.entries(f"{folder}/{version}")]
    except Failure:
        return
    finally:
        volume.close()
    if config.serving.run not in known:
        advice = "`tfeks status` lists the runs. One that is yet to train can be served when it has ended."
        raise pulumi.RunError(f"serving.run: the volume has no run {config.serving.run}, and so no model. {advice}")
    if not any(fnmatchcase(name, pattern) for name in names for pattern in patterns):
        advice = "If it is still training, run `tfeks wait` first. Otherwise its script must save a model there."
        raise pulumi.RunError(f"{serving.no_model(config.serving)} {advice}")
