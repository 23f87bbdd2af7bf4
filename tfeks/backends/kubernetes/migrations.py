"""What lets the commands use the Jobs of earlier releases, which outlast `pulumi up`."""

from ...manifests import Manifest
from ...manifests.template import own_containers


def drop_from_scratch(pod: Manifest) -> None:
    """`retry --from-scratch` once left this variable in the Job, whose launcher would start over again."""
    for container in own_containers(pod):
        container["env"] = [each for each in container["env"] if each["name"] != "TFEKS_FROM_SCRATCH"]
