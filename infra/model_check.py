"""An update fails before it rolls the server over to a run that has no model."""

from fnmatch import fnmatchcase
from functools import partial

import pulumi

from tfeks.config import Config, ServingSpec
from tfeks.errors import Failure
from tfeks.manifests import serving

from .previous import Previous, live
from .refusal import Refusal


def hooks(name: str, config: Config, previous: Previous) -> pulumi.ResourceHookBinding:
    """For the server's Deployment. The engine calls them only when it is about to change that, never in a preview."""
    hook = pulumi.ResourceHook(name, lambda _: _look_at_volume(config, previous))
    return pulumi.ResourceHookBinding(before_create=[hook], before_update=[hook])


def _look_at_volume(config: Config, previous: Previous) -> None:
    from tfeks.backends.kubernetes import transfer

    folder, _ = serving.model_files(config.serving)
    try:
        api = live.api(config, previous, config.cluster.namespace)
        if api is None:
            return
        volume = transfer.RemoteVolume(partial(transfer.connect, config.run.platform, api, lambda _: None))
        volume.fail_fast = True
        try:
            runs, names = volume.run_ids(), [each["name"] for each in volume.entries(folder)]
            for version in [name for name in names if name.isdecimal()]:
                names += [f"{version}/{each['name']}" for each in volume.entries(f"{folder}/{version}")]
        finally:
            volume.close()
    except Failure as error:
        pulumi.log.info(f"The volume is out of reach from here, so the server's pods will look for the model: {error}")
    else:
        require_model(config.serving, runs, names)


def require_model(spec: ServingSpec, runs: list[str], names: list[str]) -> None:
    """`runs` are those on the volume, and `names` the paths in the model's folder."""
    if spec.run not in runs:
        advice = "`tfeks status` lists the runs. One that is yet to train can be served when it has ended."
        raise Refusal("serving.run", f"the volume has no run {spec.run}, and so no model. {advice}")
    if not any(fnmatchcase(name, pattern) for name in names for pattern in serving.model_files(spec)[1]):
        advice = "If it is still training, run `tfeks wait` first. Otherwise its script must save a model there."
        raise pulumi.RunError(f"{serving.no_model(spec)} {advice}")
